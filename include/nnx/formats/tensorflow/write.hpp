#pragma once

#include <nnx/formats/common/prepare_output.hpp>
#include <nnx/formats/tensorflow/graph_def_builder.hpp>
#include <nnx/io/location.hpp>

namespace nnx::formats::tensorflow {

/// Writes a frozen GraphDef: text if the path ends in `.pbtxt`, and otherwise binary.
inline void write_graph_file(tensorflow_graph model, const destination& unguarded_output, report& conversion_report) {
  note_unstored_content(model.info, /*stores_native_content=*/false, /*stores_metadata=*/false, conversion_report);
  const destination output = protect_source(model.info, unguarded_output, conversion_report);
  conversion_report.target_ops = op_count(model);
  conversion_report.weight_bytes = weight_bytes(model);
  graph_def_builder builder;
  conversion_report.renamed_ports.append(builder.assign_node_names(model));
  const auto never_override = [](node_id /*source*/) { return false; };
  if (output.path() && has_extension(*output.path(), ".meta"))
    fail("nnx reads checkpoints but does not write them; write a SavedModel with --trainable");
  if (output.path() && has_extension(*output.path(), ".pbtxt")) {
    builder.add_graph(model, never_override);
    return output.write([&](sink& out) { proto::encode_text(builder.result, out); });
  }
  proto::field_stream nodes;
  builder.add_graph(model, never_override, [&](const node_def& node) { nodes.add(graph_def::node_field, node); });
  const proto::message node_fields{nodes.finish()};
  proto::encoder encoded_nodes(node_fields, {});
  proto::encoder encoded_remainder(builder.result, graph_def::schema());
  if (const size_t byte_count = encoded_nodes.size() + encoded_remainder.size(); byte_count >= proto::max_message_size)
    fail("the GraphDef has ", byte_count, " bytes, but cannot reach 2 GB; write a SavedModel, with --to saved_model");
  output.write([&](sink& out) {
    encoded_nodes.write_to(out);
    encoded_remainder.write_to(out);
  });
}

}  // namespace nnx::formats::tensorflow

#pragma once

#include <nnx/formats/common/serializer.hpp>
#include <nnx/formats/onnx/graph_writer.hpp>
#include <nnx/formats/onnx/overridable_initializers.hpp>
#include <nnx/version.hpp>

namespace nnx::formats::onnx {

/// Builds the `ModelProto`, with the lowest IR version that its content allows. See `graph_writer` for `relocate`.
inline model_proto encode_model(const onnx_graph& main_graph, const tensor_visitor& relocate) {
  const model_header default_header{.opsets = {{"", default_opset}}};
  const model_header* native_header = onnx_traits::get_header(main_graph.info);
  const model_header& header = native_header != nullptr ? *native_header : default_header;
  model_proto model = header.model;
  if (model.producer_name.empty()) {
    model.producer_name = "nnx";
    model.producer_version = version;
  }
  model.doc_string = main_graph.info.description;
  model.metadata.resize(main_graph.info.metadata.size());
  for (size_t i = 0; i < model.metadata.size(); ++i)
    std::tie(model.metadata[i].key, model.metadata[i].value) = main_graph.info.metadata[i];

  graph_writer writer(header, relocate);
  model.graph = writer.write_main_graph(main_graph);
  model.ir_version = std::max(model.ir_version, writer.min_ir_version);
  if (header.model.graph) model.graph->unknown_fields.append(header.model.graph->unknown_fields);

  if (!writer.has_function_calls) model.functions.clear();
  for (function_proto& function : model.functions) {
    for_each_tensor(function.nodes, relocate);
    model.ir_version = std::max(model.ir_version, get_min_ir_version(function));
  }
  // The bodies of functions may use any domain that the source imported.
  for (const auto& [domain, opset] : header.opsets) {
    if (domain.empty() || writer.has_function_calls) writer.used_opsets.emplace(domain, opset);
  }
  model.opsets.clear();
  for (const auto& [domain, opset] : writer.used_opsets) {
    model.opsets.push_back({{}, domain, opset});
    model.ir_version = std::max(model.ir_version, get_min_ir_version(domain, opset));
  }
  return model;
}

/// Writes the model, and its weights to `NAME.data` beside it.
inline void write_with_external_data(const onnx_graph& main_graph, const destination& output,
                                     report& conversion_report) {
  require(output.path().has_value(), "a model with external data must be written to a path");
  const std::filesystem::path data_path = follow_symlinks(*output.path()).native() + ".data";
  const auto get_data_path = [&](const std::filesystem::path& path) {
    return path.parent_path() / data_path.filename();
  };
  staged_pair files(*output.path(), get_data_path, output.guard);
  const model_proto model = encode_model(main_graph, external_data_writer(data_path.filename(), files.companion()));
  proto::encoder(model, model_proto::schema()).write_to(files.model());
  files.commit();
  conversion_report.note("the weights are in " + quote(data_path.native()));
}

inline void write_model(onnx_graph main_graph, const destination& output, report& conversion_report,
                        bool external_data) {
  expose_overridable_initializers(main_graph);
  for_each_graph(main_graph, [&](onnx_graph& scope) {
    const bool is_main = &scope == &main_graph;
    separate_outputs(scope, op::make_standard("Identity", default_opset), is_main);
  });
  for (port_change& change : assign_names(main_graph)) conversion_report.renamed_ports.push_back(std::move(change));
  conversion_report.target_ops = op_count(main_graph);
  conversion_report.weight_bytes = weight_bytes(main_graph);
  if (!external_data) {
    const model_proto model = encode_model(main_graph, [](tensor_proto& /*message*/) {});
    proto::encoder encoder(model, model_proto::schema());
    if (encoder.size() < proto::max_message_size) return output.write([&](sink& file) { encoder.write_to(file); });
  }
  write_with_external_data(main_graph, output, conversion_report);
}

}  // namespace nnx::formats::onnx

#pragma once

#include <nnx/formats/common/inlining.hpp>
#include <nnx/formats/onnx/external_data.hpp>
#include <nnx/formats/onnx/graph_reader.hpp>

namespace nnx::formats::onnx {

/// The node count after all function calls are inlined. `estimator` throws for recursion or an excessive count.
inline int64_t count_inlined_nodes(const vec<node_proto>& nodes, const model_header& header,
                                   inline_size_estimator& estimator) {
  int64_t node_count = std::ssize(nodes);
  const auto count_nested = [&](std::string_view name, const vec<node_proto>& nested) {
    node_count +=
        estimator.estimate_size(&nested, name, [&] { return count_inlined_nodes(nested, header, estimator); });
  };
  const auto count_bodies = [&](const vec<attribute_proto>& attributes) {
    for (const attribute_proto& attribute : attributes) {
      for (const graph_proto& body : attribute.g) count_nested(body.name, body.nodes);
      for (const graph_proto& body : attribute.graphs) count_nested(body.name, body.nodes);
    }
  };
  for (const node_proto& node : nodes) {
    count_bodies(node.attributes);
    const function_proto* function = header.find_function(node.domain, node.op_type, node.overload);
    if (function == nullptr) continue;
    count_nested(function->name, function->nodes);
    count_bodies(function->default_attributes);
  }
  return node_count;
}

inline model_proto decode_model(const blob& content) {
  try {
    model_proto model = proto::decode<model_proto>(content);
    require(model.graph.has_value(), "the model has no graph");
    return model;
  } catch (const error&) {
    throw_if_detected(detect_unsupported_file_type(content));
    throw;
  }
}

/// The result always has the standard domain. A model may omit that only if it predates opsets, which means opset 1,
/// or if its graph has no standard op.
inline opset_map read_model_opsets(const model_proto& model) {
  constexpr int64_t first_ir_version_with_opsets = 3;
  opset_map opsets = decode_opsets(model.opsets);
  if (model.ir_version < first_ir_version_with_opsets) opsets.emplace("", 1);
  if (opsets.contains("")) return opsets;
  for (const node_proto& node : model.graph->nodes) {
    if (normalize_domain(node.domain).empty())
      fail("opset_import has no version for the standard op ", quote(node.op_type), "; the file may be truncated");
  }
  opsets.emplace("", default_opset);
  return opsets;
}

/// Before IR version 4, every initializer had to be an input too, so none is meant to be overridden.
inline void record_overridable_initializers(const graph_proto& main_graph, model_header& header) {
  constexpr int64_t first_ir_version = 4;
  if (header.model.ir_version < first_ir_version) return;
  name_pool initializers;
  for (const tensor_proto& initializer : main_graph.initializers) initializers.reserve(initializer.name);
  for (const sparse_tensor_proto& sparse : main_graph.sparse_initializers) initializers.reserve(sparse.values.name);
  for (const value_info_proto& input : main_graph.inputs) {
    header.declared_inputs.push_back(input.name);
    if (initializers.contains(input.name)) header.overridable_initializers.push_back(input.name);
  }
}

/// Describes what a conversion to another format drops.
inline vec<std::string> list_native_content(const model_header& header) {
  vec<std::string> content;
  if (!header.model.training_info.empty()) content.emplace_back(training_info_description);
  if (!header.overridable_initializers.empty())
    content.push_back(describe_overridable_initializers(header.overridable_initializers.size()));
  if (!header.annotations.empty()) content.emplace_back("the doc strings and metadata of nodes and tensors");
  return content;
}

inline onnx_graph read_model(const source& input) {
  const blob content = input.content();
  const auto header = std::make_shared<model_header>();
  header->model = decode_model(content);
  model_proto& model = header->model;
  const vec<std::filesystem::path> data_files = attach_external_data(model, input);
  header->opsets = read_model_opsets(model);
  for (size_t i = 0; i < model.functions.size(); ++i) header->function_indices.emplace(model.functions[i].name, i);
  inline_size_estimator estimator;
  count_inlined_nodes(model.graph->nodes, *header, estimator);

  graph_proto main_graph = std::exchange(*model.graph, {});
  for (const value_info_proto& info : main_graph.outputs) header->ports.emplace(info.name, info);
  for (const value_info_proto& info : main_graph.inputs) header->ports.emplace(info.name, info);
  model.graph->unknown_fields = main_graph.unknown_fields;
  record_overridable_initializers(main_graph, *header);

  onnx_graph result = graph_reader(header, header->opsets, &header->annotations).read_graph(main_graph);
  result.info.native_content = list_native_content(*header);
  if (const int64_t opset = header->opsets.at(""); opset > newest_opset) {
    result.info.notes.push_back(cat("opset ", opset, " is newer than nnx, which takes each op whose inputs and ",
                                    "attributes it knows to mean what it does in opset ", newest_opset));
  }
  result.info.description = model.doc_string;
  result.info.files = data_files;
  for (const string_pair& entry : model.metadata)
    result.info.metadata.emplace_back(entry.key.value_or(""), entry.value.value_or(""));
  result.info.native_format = onnx_traits::name;
  result.info.native_data = header;
  content.release_pages();
  return result;
}

}  // namespace nnx::formats::onnx

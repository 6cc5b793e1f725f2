#pragma once

#include <nnx/formats/onnx/graph_reader.hpp>
#include <nnx/formats/onnx/import/rule.hpp>

/// Inlines calls of model-local functions.
namespace nnx::formats::onnx {

/// The attribute `name` of `caller`, or else the called function's default for it, or null.
inline const attribute_proto* find_call_attribute(const op& caller, std::string_view name) {
  if (const attribute_proto* provided = caller.find_attribute(name)) return provided;
  for (const attribute_proto& default_attribute : caller.extra_fields->function->default_attributes) {
    if (default_attribute.name == name) return &default_attribute;
  }
  return nullptr;
}

/// Replaces each attribute reference in `nodes` by the value that `caller` supplies, or removes it if there is none.
inline void bind_attributes(vec<node_proto>& nodes, const op& caller) {
  for (node_proto& node : nodes) {
    vec<attribute_proto> bound_attributes;
    for (attribute_proto& attribute : node.attributes) {
      for (graph_proto& body : attribute.g) bind_attributes(body.nodes, caller);
      for (graph_proto& body : attribute.graphs) bind_attributes(body.nodes, caller);
      const attribute_proto* resolved =
          attribute.ref_attr_name.empty() ? &attribute : find_call_attribute(caller, attribute.ref_attr_name);
      if (resolved != nullptr) bound_attributes.emplace_back(*resolved).name = attribute.name;
    }
    node.attributes = std::move(bound_attributes);
  }
}

/// The body of the function that `caller` calls, with the attributes of that call.
inline onnx_graph instantiate_function(const op& caller) {
  const function_proto& function = *caller.extra_fields->function;
  graph_proto message;
  message.nodes = function.nodes;
  bind_attributes(message.nodes, caller);
  for (const std::string& name : function.inputs) message.inputs.emplace_back().name = name;
  for (const std::string& name : function.outputs) message.outputs.emplace_back().name = name;
  onnx_graph body = graph_reader(caller.extra_fields->header, decode_opsets(function.opsets)).read_graph(message);
  // The function's value names would collide between calls, and errors should name the call.
  for (const node_id id : body.nodes()) {
    body[id].source = nullptr;
    for (output_slot& slot : body[id].outputs) slot.name.clear();
  }
  return body;
}

inline values import_function_call(const source_node& node) {
  const function_proto& function = *node.op.extra_fields->function;
  if (!node.bodies().empty())
    decline("nnx cannot inline the function ", quote(function.name), ", which takes a graph attribute");
  if (node.size() > function.inputs.size())
    fail("the call has ", count_of(node.size(), "input"), ", but the function ", quote(function.name), " has ",
         function.inputs.size());
  node.set_preservation(preservation_policy::never);
  const onnx_graph body = instantiate_function(node.op);
  nnx::detail::importer<onnx_traits> body_importer(body, node.owner(), node.preserves_source_ops);
  for (size_t i = 0; i < body.inputs().size(); ++i) body_importer.bind(body.inputs()[i].value, node[i]);
  body_importer.import_pending_nodes();
  values results;
  for (const port& output : body.outputs()) results.push_back(body_importer[output.value]);
  return results;
}

}  // namespace nnx::formats::onnx

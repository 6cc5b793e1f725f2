#pragma once

#include <nnx/formats/onnx/import/control.hpp>

/// The import rules of sequences and optionals.
namespace nnx::formats::onnx {

/// Imports `node` as `operation` on the same inputs. The source op is never preserved, because the core ops eliminate
/// a sequence or an optional whose elements are known.
inline values import_container_op(const source_node& node, const nnx::op& operation) {
  node.set_preservation(preservation_policy::never);
  return node.owner().add(operation, node.inputs());
}

inline values import_sequence_map(const source_node& node) {
  node.set_preservation(preservation_policy::always);
  const core_graph& body = get_body(node, "body");
  values empty_sequences;
  for (const port& output : body.outputs()) {
    if (output.declared_type.element == element_type::unknown)
      decline("the body declares no element type for its output ", quote(output.name));
    empty_sequences.push_back(make_sequence(node.owner(), output.declared_type.element, {}));
  }
  return counted_loop(make(ops::sequence_length{}, {node[0]}), empty_sequences, [&](value iteration, values sequences) {
    values arguments;
    for (const value& input : node.inputs())
      arguments.push_back(input.known().is_tensor() ? input : make(ops::sequence_at{}, {input, iteration}));
    const values results = clone_into(iteration.owner(), body, append_captures(arguments, node));
    for (size_t i = 0; i < results.size(); ++i) sequences[i] = make(ops::sequence_insert{}, {sequences[i], results[i]});
    return sequences;
  });
}

inline values import_split_to_sequence(const source_node& node) {
  const value split = node[1];
  const bool keep_dims = node.op.get_bool("keepdims", true);
  if (!keep_dims && split && split.rank() == 0) decline("runtimes disagree on keepdims=0 with a scalar split");
  return import_container_op(node, ops::sequence_split{node[0].axis(node.op.get_int("axis", 0)), keep_dims});
}

inline values import_optional(const source_node& node) {
  const attribute_proto* declared = node.op.find_attribute("type");
  require(node[0] || (declared != nullptr && !declared->tp.empty()), "Optional needs an input or the attribute 'type'");
  const tensor_type type = node[0] ? node[0].known().type() : decode_type(declared->tp.back());
  return node.owner().add(ops::optional_make{type.element, type.kind == value_kind::sequence}, node.inputs());
}

inline bool is_optional(value x) {
  return x && (x.known().kind == value_kind::optional || x.known().kind == value_kind::optional_sequence);
}

/// From opset 18 on, the input may also be a tensor or a sequence, or be absent.
inline values import_optional_has_element(const source_node& node) {
  if (is_optional(node[0])) return import_container_op(node, ops::optional_has{});
  return {node.owner().constant(tensor::scalar<bool>(!!node[0]))};
}

inline values import_optional_get_element(const source_node& node) {
  return is_optional(node[0]) ? import_container_op(node, ops::optional_get{})
                              : import_container_op(node, ops::identity{});
}

inline void add_sequence_rules(import_table& table) {
  table.add({
      {"SequenceMap", import_sequence_map},
      {"SplitToSequence", import_split_to_sequence},
      {"Optional", import_optional},
      {"OptionalHasElement", import_optional_has_element},
      {"OptionalGetElement", import_optional_get_element},
      {"SequenceEmpty",
       [](const source_node& node) {
         return import_container_op(node, ops::sequence_make{node.op.get_element_type("dtype", element_type::f32)});
       }},
      {"SequenceConstruct",
       [](const source_node& node) { return import_container_op(node, ops::sequence_make{node[0].element()}); }},
      {"SequenceAt", [](const source_node& node) { return import_container_op(node, ops::sequence_at{}); }},
      {"SequenceInsert", [](const source_node& node) { return import_container_op(node, ops::sequence_insert{}); }},
      {"SequenceErase", [](const source_node& node) { return import_container_op(node, ops::sequence_erase{}); }},
      {"SequenceLength", [](const source_node& node) { return import_container_op(node, ops::sequence_length{}); }},
      {"ConcatFromSequence",
       [](const source_node& node) {
         return import_container_op(node, ops::sequence_concat{node.op.get_int("axis"), node.op.get_bool("new_axis")});
       }},
  });
}

}  // namespace nnx::formats::onnx

#pragma once

#include <nnx/formats/tflite/traits.hpp>

/// Helpers for the passes that match and add builtin ops in a `tflite_graph`.
namespace nnx::formats::tflite {

/// Whether a node is a builtin op that passes may rewrite. A quantized op from a source file is excluded, so that its
/// integer results are preserved.
inline bool is_builtin(const tflite_node& current) {
  return current.kind == role::op && !current.op.is_custom && (current.op.version == 0 || !current.op.is_quantized());
}

/// Whether a node is such an op, and its name is among the space-separated `names`.
inline bool is_builtin(const tflite_node& current, std::string_view names) {
  return is_builtin(current) && is_one_of(current.op.name, names);
}

/// Adds a node with one output of type `output_type`, and returns that output.
inline value_id add_builtin_op(tflite_graph& scope, op operation, value_ids inputs, const tensor_type& output_type,
                               const source_location_ptr& location = nullptr) {
  const node_id added = scope.add(
      {.op = std::move(operation), .inputs = std::move(inputs), .outputs = {{{}, output_type}}, .source = location});
  return {added, 0};
}

inline value_id add_i32_list(tflite_graph& scope, const integers& elements) {
  return scope.add_constant(tensor::list(elements).as(element_type::i32));
}

inline op make_i32_shape_op() { return {"SHAPE", {{"type", get_type_code(element_type::i32)}}}; }

/// An op whose first `data_input_count` inputs and whose output all have `parameters`, which may be null.
inline op make_data_movement_op(std::string_view name, const quantization_ptr& parameters,
                                size_t data_input_count = 1) {
  if (!parameters) return {name};
  return make_quantized_op(name, quantization_list(data_input_count, parameters), {parameters});
}

}  // namespace nnx::formats::tflite

#pragma once

#include <algorithm>
#include <nnx/formats/tflite/builtin_nodes.hpp>

/// If only the shape operand of a RESHAPE changes between two calls, LiteRT does not prepare its consumers again, and
/// they use the previous shape. A shape that is computed only from other shapes is not affected.
namespace nnx::formats::tflite {

/// Returns the values of `shape`, read back from the dimensions of an empty tensor. Resizing that tensor makes LiteRT
/// prepare the later ops again.
inline value_id add_shape_readback(tflite_graph& scope, value_id shape) {
  const tensor_type shape_type = scope[shape].known.type();
  const tensor_type extended_type{element_type::i32, make_unknown_dims(1)};
  // A size may be -1, so 1 is added. A leading dimension of 0 makes the tensor empty.
  const value_id sizes = add_builtin_op(scope, {"ADD"}, {shape, add_i32_list(scope, {1})}, shape_type);
  const value_id empty_shape =
      add_builtin_op(scope, {"CONCATENATION"}, {add_i32_list(scope, {0}), sizes}, extended_type);
  tensor_type empty_type{element_type::f32};
  if (shape_type.is_static()) empty_type.optional_shape = make_unknown_dims(shape_type.size(0).value() + 1);
  const value_id empty_tensor =
      add_builtin_op(scope, {"FILL"}, {empty_shape, scope.add_constant(tensor::scalar(0.0F))}, empty_type);
  const value_id actual_shape = add_builtin_op(scope, make_i32_shape_op(), {empty_tensor}, extended_type);
  const value_id actual_sizes =
      add_builtin_op(scope, {"SLICE"}, {actual_shape, add_i32_list(scope, {1}), add_i32_list(scope, {-1})}, shape_type);
  return add_builtin_op(scope, {"SUB"}, {actual_sizes, add_i32_list(scope, {1})}, shape_type);
}

/// Adds that readback to each RESHAPE whose shape depends on the values of the graph's inputs.
inline void refresh_computed_shapes(tflite_graph& scope, bool is_body) {
  vec<bool> depends_on_input_values(scope.size());
  const auto is_dependent = [&](value_id input) { return input && depends_on_input_values[input.node]; };
  for (node_id id = 0; id < depends_on_input_values.size(); ++id) {
    const value_ids inputs = scope[id].inputs;
    depends_on_input_values[id] =
        scope[id].kind == role::input || (!is_builtin(scope[id], "SHAPE") && std::ranges::any_of(inputs, is_dependent));
    if (!is_builtin(scope[id], "RESHAPE") || inputs.size() < 2 || !is_dependent(inputs[1])) continue;
    // `guard_branch` passes the shapes of a branch's operands as inputs, and those change only with the operands.
    if (is_body && scope[inputs[1].node].kind == role::input) continue;
    scope.set_input({id, 1}, add_shape_readback(scope, inputs[1]));
  }
  scope.compact();
}

}  // namespace nnx::formats::tflite

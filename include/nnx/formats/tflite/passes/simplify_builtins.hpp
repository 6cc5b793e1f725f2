#pragma once

#include <nnx/formats/tflite/builtin_nodes.hpp>

/// Peephole optimizations of an exported graph.
namespace nnx::formats::tflite {

/// The `activation_code` that is equivalent to a node, or `none`.
inline int get_equivalent_activation(const tflite_node& current) {
  if (is_builtin(current, "RELU")) return activation_code::relu;
  if (is_builtin(current, "RELU_N1_TO_1")) return activation_code::relu_n1_to_1;
  if (is_builtin(current, "RELU6")) return activation_code::relu6;
  return activation_code::none;
}

/// Replaces an activation op by the fused activation option of its producer.
inline void fuse_activations(tflite_graph& scope) {
  constexpr std::string_view ops_with_activation =
      "CONV_2D DEPTHWISE_CONV_2D CONV_3D FULLY_CONNECTED ADD SUB MUL DIV AVERAGE_POOL_2D MAX_POOL_2D";
  for (const node_id id : scope.ops()) {
    const int activation = get_equivalent_activation(scope[id]);
    if (activation == activation_code::none) continue;
    const value_id input = scope[id].inputs[0];
    tflite_node& producer = scope[input.node];
    if (scope[input].use_count != 1 || !is_builtin(producer, ops_with_activation) ||
        producer.op.get_activation() != activation_code::none)
      continue;
    producer.op.set_option({"activation", activation});
    scope[input].name = scope[id].outputs[0].name;
    scope.replace_uses({id, 0}, input);
    scope.erase_if_unused(id);
  }
  scope.compact();
}

/// Merges consecutive reshapes, which rank reduction puts before and after each op, and removes those without effect.
/// A reshape whose shape is a graph input is preserved, since workarounds/branches.hpp relies on it.
inline void merge_reshapes(tflite_graph& scope) {
  const auto is_mergeable = [&](node_id id) {
    if (!is_builtin(scope[id], "RESHAPE")) return false;
    const value_id shape = scope[id].inputs.size() < 2 ? value_id() : scope[id].inputs[1];
    return !shape || scope[shape.node].kind != role::input;
  };
  for (const node_id id : scope.ops()) {
    if (!is_mergeable(id)) continue;
    if (const node_id producer = scope[id].inputs[0].node; is_mergeable(producer))
      scope.set_input({id, 0}, scope[producer].inputs[0]);
    const value_id input = scope[id].inputs[0];
    if (scope[input].known.has_rank() && scope[input].known.optional_shape == scope[id].outputs[0].known.optional_shape)
      scope.replace_uses({id, 0}, input);
  }
  scope.eliminate_dead_nodes();
}

/// Bypasses a lossless cast whose consumer is another cast.
inline void merge_casts(tflite_graph& scope) {
  const auto is_unquantized_cast = [&](node_id id) {
    return is_builtin(scope[id], "CAST") && !scope[id].op.is_quantized();
  };
  for (const node_id id : scope.ops()) {
    if (!is_unquantized_cast(id) || !is_unquantized_cast(scope[id].inputs[0].node)) continue;
    const value_id intermediate = scope[id].inputs[0];
    const value_id x = scope[intermediate.node].inputs[0];
    const element_type input_type = scope[x].known.element;
    const element_type intermediate_type = scope[intermediate].known.element;
    if (!is_lossless_cast(intermediate_type, input_type)) continue;
    if (input_type == scope[id].outputs[0].known.element) {
      scope.replace_uses({id, 0}, x);
    } else if (is_float(input_type) == is_float(intermediate_type) && input_type != element_type::boolean) {
      scope.set_input({id, 0}, x);
    }
  }
  scope.eliminate_dead_nodes();
}

}  // namespace nnx::formats::tflite

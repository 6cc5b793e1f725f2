#pragma once

#include <algorithm>
#include <nnx/formats/tflite/passes/move_quantize_ops.hpp>

/// QUANTIZE converts `x / scale` to int32 before it saturates, so a huge value saturates to the wrong end of the range.
namespace nnx::formats::tflite {

/// The largest magnitude in a small float32 constant, or infinity for any other value.
inline double get_constant_magnitude(const fact& info) {
  if (!info.constant || !info.is_small() || info.element != element_type::f32) return HUGE_VAL;
  double bound = 0;
  for (const double element : info.constant.to_vector<double>()) bound = std::max(bound, std::abs(element));
  return bound;
}

/// An upper bound on the magnitude of a node's float outputs. `bounds` has those of the earlier nodes.
inline double infer_magnitude_bound(const tflite_graph& scope, const tflite_node& current, const vec<double>& bounds) {
  constexpr std::string_view bounded_by_six = "COS LOGISTIC RELU6 SIGN SIN SOFTMAX TANH";
  constexpr std::string_view bounded_by_input = "ABS AVERAGE_POOL_2D ELU GELU HARD_SWISH MEAN NEG RESIZE_BILINEAR";
  if (current.kind != role::op) return get_constant_magnitude(current.outputs[0].known);
  if (!is_builtin(current)) return HUGE_VAL;
  const std::string_view name = current.op.name;
  const auto get_input_bound = [&](size_t index) { return bounds[current.inputs[index].node]; };
  if (is_one_of(name, "DEQUANTIZE CAST")) {
    const element_type input_type = scope[current.inputs[0]].known.element;
    const quantization_ptr parameters = current.op.get_input_quantization(0);
    const double scale = parameters ? std::ranges::max(parameters->scales) : 1;
    return is_float(input_type) ? HUGE_VAL : std::ldexp(scale, bit_width(input_type));
  }
  if (is_one_of(name, bounded_by_six) || current.op.get_activation() == activation_code::relu6) return 6;
  if (is_one_of(name, bounded_by_input)) return get_input_bound(0);
  if (is_one_of(name, "ADD SUB")) return get_input_bound(0) + get_input_bound(1);
  if (name == "MUL") return get_input_bound(0) * get_input_bound(1);
  const integers selected_inputs = get_selected_inputs(current);
  double bound = selected_inputs.empty() ? HUGE_VAL : 0;
  for (const int64_t index : selected_inputs) bound = std::max(bound, get_input_bound(index));
  return bound;
}

/// Clamps the input of each QUANTIZE to the output's range, unless it is known to be too small to overflow.
inline void clamp_before_quantize(tflite_graph& scope) {
  constexpr double max_level = 1 << 30;
  const quantized_graph graph(scope);
  vec<double> bounds(scope.size(), HUGE_VAL);
  for (node_id id = 0; id < bounds.size(); ++id) {
    if (scope[id].outputs.empty()) continue;
    const double bound = infer_magnitude_bound(scope, scope[id], bounds);
    bounds[id] = std::isnan(bound) ? HUGE_VAL : bound;
    if (!graph.is_float_quantize(id)) continue;
    const quantized_type output_type = graph.get_output_type(id);
    if (bounds[scope[id].inputs[0].node] < max_level * output_type.get_scale()) continue;
    const auto insert_clamp = [&](std::string_view op_name, double limit) {
      const value_id x = scope[id].inputs[0];
      const value_id limit_constant = scope.add_constant(tensor::scalar(limit).as(element_type::f32));
      scope.set_input({id, 0},
                      add_builtin_op(scope, op_name, {x, limit_constant}, scope[x].known.type(), scope[id].source));
    };
    insert_clamp("MINIMUM", output_type.get_range().high);
    // A huge negative value converts to the lowest int32, which wraps around only if the zero point is negative.
    if (output_type.get_zero_point() < 0) insert_clamp("MAXIMUM", output_type.get_range().low);
  }
  scope.compact();
}

}  // namespace nnx::formats::tflite

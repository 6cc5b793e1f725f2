#pragma once

#include <nnx/formats/tflite/passes/quantized_graph.hpp>

/// Moves QUANTIZE and DEQUANTIZE across selection ops: ops such as RESHAPE or MAXIMUM, whose output elements are copies
/// of input elements. Quantization commutes with those.
namespace nnx::formats::tflite {

/// The indices of the inputs whose elements a float selection op copies. Empty for any other node.
inline integers get_selected_inputs(const tflite_node& current) {
  constexpr std::string_view unary_selection_ops =
      "RESHAPE TRANSPOSE SLICE STRIDED_SLICE GATHER TILE BROADCAST_TO PAD MIRROR_PAD SPLIT_V MAX_POOL_2D REDUCE_MAX "
      "REDUCE_MIN RESIZE_NEAREST_NEIGHBOR DEPTH_TO_SPACE SPACE_TO_DEPTH RELU RELU6 RELU_N1_TO_1";
  const std::string_view name = current.op.name;
  if (!is_builtin(current) || current.op.is_quantized() || current.outputs[0].known.element != element_type::f32)
    return {};
  if (is_one_of(name, "CONCATENATION MAXIMUM MINIMUM")) return make_index_range(0, std::ssize(current.inputs));
  if (name == "PADV2") return {0, 2};
  if (name == "SPLIT") return {1};
  return is_one_of(name, unary_selection_ops) ? integers{0} : integers();
}

/// Quantizes `input`, an operand of node `consumer`, if it is a scalar constant that is exact in `type`. The lowest
/// float, as the padding of a max pool, may saturate instead.
inline quantized_value try_quantize_exactly(const quantized_graph& graph, node_id consumer, value_id input,
                                            const quantized_type& type) {
  const std::optional<double> scalar = graph.get_scalar(input);
  if (!scalar) return {};
  const tensor quantized_scalar = type.quantize(graph.get_constant(input));
  const std::optional<node_id> next = graph.find_single_consumer({consumer, 0});
  const bool is_max_pool_padding = graph.scope[consumer].op.name == "PADV2" && *scalar <= type.get_range().low &&
                                   next && is_builtin(graph.scope[*next], "MAX_POOL_2D") &&
                                   *scalar == std::numeric_limits<float>::lowest();
  const bool is_exact = static_cast<float>(type.parameters->dequantize(quantized_scalar.item<int64_t>())) == *scalar;
  if (!is_exact && !is_max_pool_padding) return {};
  return {type, graph.scope.add_constant(quantized_scalar)};
}

/// If node `id` is a selection op whose inputs are all dequantized from one quantized type, makes it compute in that
/// type and dequantizes its outputs.
inline void sink_dequantize(const quantized_graph& graph, node_id id) {
  const tflite_node& current = graph.scope[id];
  const integers input_indices = get_selected_inputs(current);
  if (input_indices.empty()) return;
  const quantized_value first = graph.find_quantized_source(current.inputs[input_indices[0]]);
  if (!first || !first.parameters->is_per_tensor() || !graph.has_kernel(current, first.element)) return;
  // A limit other than 0, such as 6, may lie between two quantization levels.
  if (current.op.get_activation() > activation_code::relu || is_one_of(current.op.name, "RELU6 RELU_N1_TO_1")) return;
  // RELU's integer kernel also requantizes, so it is fused with a QUANTIZE that follows.
  const std::optional<node_id> consumer = graph.find_single_consumer({id, 0});
  if (current.op.name == "RELU" && consumer && graph.is_quantized_op(*consumer, "QUANTIZE")) return;
  vec<quantized_value> operands(current.inputs.size());
  for (const int64_t index : input_indices) {
    operands[index] = graph.find_quantized_source(current.inputs[index]);
    if (!operands[index]) operands[index] = try_quantize_exactly(graph, id, current.inputs[index], first);
    if (!operands[index] || operands[index] != first) return;
  }
  tflite_node prototype = current;
  // Delegates lack PADV2. PAD fills with the zero point.
  if (prototype.op.name == "PADV2" && graph.get_scalar(operands.back().id) == first.get_zero_point()) {
    prototype.op.name = "PAD";
    prototype.inputs.pop_back();
    operands.pop_back();
  }
  const node_id integer_node = graph.add_integer_node(std::move(prototype), operands, first).node;
  for (std::uint32_t port = 0; port < current.outputs.size(); ++port) {
    if (current.outputs[port].use_count > 0)
      graph.replace_value({id, port}, graph.add_dequantize({first, {integer_node, port}}, current.source));
  }
}

/// Whether a node only clamps its input to limits that saturation to `type` enforces anyway.
inline bool is_implied_by_saturation(const quantized_graph& graph, const tflite_node& current,
                                     const quantized_type& type) {
  const std::string_view name = current.op.name;
  // Values beyond these round to the lowest or the highest level.
  const double low = type.get_range().low + type.get_scale() / 2;
  const double high = type.get_range().high - type.get_scale() / 2;
  if (name == "MAXIMUM") return graph.get_scalar(current.inputs[1]).value_or(HUGE_VAL) < low;
  if (name == "MINIMUM") return graph.get_scalar(current.inputs[1]).value_or(-HUGE_VAL) > high;
  if (name == "RELU_N1_TO_1") return type.overflows_activation_limits();
  return low > 0 && (name == "RELU" || (name == "RELU6" && high < 6));
}

/// For a MUL by a positive scalar: quantizes the input with the output's scale divided by that scalar.
inline value_id hoist_quantize_above_scaling(const quantized_graph& graph, const tflite_node& multiply,
                                             const quantized_type& output_type) {
  const double input_scale = output_type.get_scale() / *graph.get_scalar(multiply.inputs[1]);
  const quantized_type input_type = make_quantized_type(output_type.element, input_scale, output_type.get_zero_point());
  const quantized_value factor = graph.add_quantized_scalar(multiply.inputs[1], output_type.element);
  if (!factor || !std::isnormal(input_type.parameters->scales[0])) return {};
  const quantized_value x = graph.add_quantize(multiply.inputs[0], input_type, multiply.source);
  return graph.add_integer_node(multiply, {x, factor}, output_type);
}

/// Computes the output of the float node `id` in `output_type` by quantizing its inputs instead. Returns no value if
/// that could change the result.
inline value_id hoist_quantize(const quantized_graph& graph, node_id id, const quantized_type& output_type) {
  const tflite_node& current = graph.scope[id];
  if (is_builtin(current, "MUL") && current.op.get_activation() == activation_code::none &&
      graph.get_scalar(current.inputs[1]) > 0 && graph.has_kernel(current, output_type.element))
    return hoist_quantize_above_scaling(graph, current, output_type);
  const integers input_indices = get_selected_inputs(current);
  if (input_indices.empty() || current.outputs.size() > 1 || !graph.has_kernel(current, output_type.element)) return {};
  const value_id x = current.inputs[0];
  // This would quantize a whole float table on each call.
  if (current.op.name == "GATHER" && !graph.get_constant(x) && !graph.find_quantized_source(x)) return {};
  if (is_implied_by_saturation(graph, current, output_type) &&
      graph.scope[x].known.optional_shape == current.outputs[0].known.optional_shape)
    return graph.add_quantize(x, output_type, current.source).id;
  vec<quantized_value> operands(current.inputs.size());
  for (const int64_t index : input_indices)
    operands[index] = graph.add_quantize(current.inputs[index], output_type, current.source);
  return graph.add_integer_node(current, operands, output_type);
}

}  // namespace nnx::formats::tflite

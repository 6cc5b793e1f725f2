#pragma once

#include <nnx/formats/caffe2/import/rule.hpp>
#include <nnx/ops/quantization.hpp>

/// An Int8 op is imported as its float op, with dequantize ops before it and a quantize op after it.
namespace nnx::formats::caffe2 {

inline const quantization& get_input_quantization(const source_node& node, size_t index) {
  const std::optional<quantization>& parameters = node.op.input_quantizations[index];
  if (!parameters) decline("the scale of Int8 input ", index, " is set at run time; the model does not state it");
  return *parameters;
}

/// Quantizes `results[0]` to uint8 with the op's output scale and zero point.
inline values quantize_result(const source_node& node, values results) {
  const std::optional<quantization> parameters = node.op.get_output_quantization();
  if (!parameters) decline("Y_scale is missing, so the output scale depends on the op's engine");
  const float scale = parameters->scales[0];
  const int64_t zero_point = parameters->zero_points[0];
  if (!(scale > 0)) fail("Y_scale is ", scale, "; expected a positive number");
  if (zero_point < 0 || zero_point > UINT8_MAX) fail("Y_zero_point is ", zero_point, "; expected 0 to ", UINT8_MAX);
  node.set_preservation(preservation_policy::always);
  results[0] = make_quantize(results[0], *parameters, element_type::u8);
  return results;
}

/// The kernels add the int32 bias directly to their accumulators, so they ignore the scale that its blob declares.
inline quantization get_bias_quantization(const source_node& node) {
  return {{get_input_quantization(node, 0).scales[0] * get_input_quantization(node, 1).scales[0]}, {0}};
}

/// Derives the float op from the name: `Int8ConvRelu` is `Conv` and then `Relu`.
inline values import_int8_op(const source_node& node) {
  constexpr std::string_view int8_prefix = "Int8";
  constexpr std::string_view relu_suffix = "Relu";
  if (node.op.get_bool("dequantize_output")) decline("nnx does not support dequantize_output=1");
  std::string_view float_op_type = std::string_view(node.op.type).substr(int8_prefix.size());
  const bool has_fused_relu = float_op_type.ends_with(relu_suffix) && !is_one_of(float_op_type, "Relu LeakyRelu");
  if (has_fused_relu) float_op_type.remove_suffix(relu_suffix.size());
  const bool has_weights = float_op_type.starts_with("Conv") || float_op_type == "FC";
  const bool are_all_inputs_int8 = has_weights || is_one_of(float_op_type, "Add Sum Concat");
  values inputs = node.inputs();
  for (size_t i = 0; i < inputs.size() && (i == 0 || are_all_inputs_int8); ++i) {
    const bool is_bias = has_weights && i == 2;
    inputs[i] = make_dequantize(node[i], is_bias ? get_bias_quantization(node) : get_input_quantization(node, i));
  }
  values results = (*imports().find(float_op_type))(node.with_inputs(inputs));
  if (has_fused_relu) results[0] = ops::relu(results[0]);
  return quantize_result(node, results);
}

inline values import_int8_dequantize(const source_node& node) {
  node.set_preservation(preservation_policy::always);
  return {make_dequantize(node[0], get_input_quantization(node, 0))};
}

inline void add_quantization_rules(import_table& table) {
  constexpr std::string_view op_types =
      "Int8Add Int8AddRelu Int8AveragePool Int8AveragePoolRelu Int8ChannelShuffle Int8Concat Int8Conv Int8ConvRelu "
      "Int8ConvTranspose Int8FC Int8Flatten Int8LeakyRelu Int8MaxPool Int8MaxPoolRelu Int8Relu Int8Reshape "
      "Int8ResizeNearest Int8RoIAlign Int8Sigmoid Int8Slice Int8Softmax Int8Sum Int8SumRelu Int8Transpose";
  for (const std::string_view op_type : split_text(op_types, ' ')) table.add({{op_type, import_int8_op}});
  table.add({{"Int8Quantize", [](const source_node& node) { return quantize_result(node, {node[0]}); }},
             {"Int8Dequantize", import_int8_dequantize}});
}

}  // namespace nnx::formats::caffe2

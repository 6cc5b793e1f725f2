#pragma once

#include <nnx/formats/onnx/import/block_quantized.hpp>
#include <nnx/formats/onnx/import/linear.hpp>
#include <nnx/formats/onnx/import/quantization.hpp>

/// The `com.microsoft` ops that ONNX Runtime's quantizers produce.
namespace nnx::formats::onnx::microsoft {

/// Quantizes `y` with the scale in input `scale_index` and the zero point after it. An absent zero point is a 0 of the
/// first input's type.
inline values quantize_output(const source_node& node, value y, size_t scale_index) {
  const value zero_point = node[scale_index + 1];
  return {make_quantize_linear(y, node[scale_index], zero_point ? zero_point : make_scalar_like(node[0], 0))};
}

/// Imports a QLinear op with one operand, where `compute` builds the float op.
template <class Function>
values import_qlinear_unary(const source_node& node, const Function& compute) {
  constexpr size_t output_scale_index = 3;
  return quantize_output(node, compute(dequantize_input(node, 0)), output_scale_index);
}

template <const ops::binary& Op>
values import_qlinear_binary(const source_node& node) {
  constexpr size_t output_scale_index = 6;
  return quantize_output(node, Op(dequantize_input(node, 0), dequantize_input(node, 3)), output_scale_index);
}

inline values import_qlinear_sigmoid(const source_node& node) {
  return import_qlinear_unary(node, [](value x) { return ops::sigmoid(x); });
}

inline values import_qlinear_leaky_relu(const source_node& node) {
  return import_qlinear_unary(node, [&](value x) { return make(ops::leaky_relu{node.op.real("alpha", 0.01F)}, {x}); });
}

/// Imports QLinearAveragePool and QLinearGlobalAveragePool.
inline values import_qlinear_pool(const source_node& node) {
  const int64_t channel_axis = node.op.get_bool("channels_last") ? -1 : 1;
  const bool is_global = node.op.type() == "QLinearGlobalAveragePool";
  return import_qlinear_unary(node, [&](value input) {
    const value x = move_axis(input, channel_axis, 1);
    return move_axis(is_global ? reduce_spatial_axes(reducer::mean, x) : make_average_pool(node.op, x), 1,
                     channel_axis);
  });
}

/// The attribute `opset` selects the semantics of Softmax, which before opset 13 spans all axes from `axis` on.
inline values import_qlinear_softmax(const source_node& node) {
  return import_qlinear_unary(node, [&](value x) {
    const int64_t axis = x.axis(node.op.get_int("axis", -1));
    if (node.op.get_int("opset") >= 13 || axis == x.rank() - 1) return make(ops::softmax{axis}, {x});
    return make_dynamic_reshape(make(ops::softmax{1}, {flatten_to_matrix(x, axis)}), {make_shape(x)});
  });
}

inline values import_qlinear_concat(const source_node& node) {
  const value y_scale = node[0];
  const value y_zero_point = node[1];
  values operands;
  for (size_t index = 2; index < node.size(); index += 3) operands.push_back(dequantize_input(node, index));
  return {make_quantize_linear(make_concat(operands, node.op.get_int("axis")), y_scale, y_zero_point)};
}

inline values import_qlinear_where(const source_node& node) {
  const value condition = node[0];
  const value y_scale = node[7];
  const value y_zero_point = node[8];
  return {make_quantize_linear(where(condition, dequantize_input(node, 1), dequantize_input(node, 4)), y_scale,
                               y_zero_point)};
}

/// The result is float if there is no output scale.
inline values import_qgemm(const source_node& node) {
  constexpr size_t output_scale_index = 7;
  const value a_scale = node[1];
  const value b_scale = node[4];
  const value quantized_bias = node[6];
  const ops::matmul matmul{node.op.get_bool("transA"), node.op.get_bool("transB")};
  const value b = dequantize_input(node, 3, matmul.transpose_b ? 0 : 1);
  const value bias = quantized_bias ? make_dequantize_linear(quantized_bias, a_scale * b_scale, {}, -1) : value();
  const value y = multiply_unless_one(make(matmul, {dequantize_input(node, 0), b, bias}), node.op.real("alpha", 1));
  return node[output_scale_index] ? quantize_output(node, y, output_scale_index) : values{y};
}

inline values import_dynamic_quantize_matmul(const source_node& node) {
  const values quantized_input = make_dynamic_quantize(node[0]);
  const value a = quantized_input[0];
  const value a_scale = quantized_input[1];
  const value a_zero_point = quantized_input[2];
  const value b = node[1];
  const value b_scale = node[2];
  const value b_zero_point = node[3];
  const value bias = node[4];
  const value y =
      cast_to(make_integer_matmul(a, a_zero_point, b, b_zero_point), element_type::f32) * (a_scale * b_scale);
  return {add_if_present(y, bias)};
}

inline values import_matmul_integer_to_float(const source_node& node) {
  const value a = node[0];
  const value b = node[1];
  const value a_scale = node[2];
  const value b_scale = node[3];
  const value a_zero_point = node[4];
  const value b_zero_point = node[5];
  const value bias = node[6];
  const value row_scales = a_scale.rank() == 1 && a_scale.size(0) != 1 ? make_unsqueeze(a_scale, {1}) : a_scale;
  const value y =
      cast_to(make_integer_matmul(a, a_zero_point, b, b_zero_point), a_scale.element()) * (row_scales * b_scale);
  return {add_if_present(y, bias)};
}

inline void add_quantized_rules(import_table& table) {
  table.add({
      {"com.microsoft.DequantizeLinear", import_dequantize},
      {"com.microsoft.DynamicQuantizeMatMul", import_dynamic_quantize_matmul},
      {"com.microsoft.GatherBlockQuantized", import_gather_block_quantized},
      {"com.microsoft.MatMulIntegerToFloat", import_matmul_integer_to_float},
      {"com.microsoft.MatMulNBits", import_matmul_n_bits},
      {"com.microsoft.QGemm", import_qgemm},
      {"com.microsoft.QLinearAdd", import_qlinear_binary<ops::add>},
      {"com.microsoft.QLinearAveragePool", import_qlinear_pool},
      {"com.microsoft.QLinearConcat", import_qlinear_concat},
      {"com.microsoft.QLinearGlobalAveragePool", import_qlinear_pool},
      {"com.microsoft.QLinearLeakyRelu", import_qlinear_leaky_relu},
      {"com.microsoft.QLinearMul", import_qlinear_binary<ops::mul>},
      {"com.microsoft.QLinearSigmoid", import_qlinear_sigmoid},
      {"com.microsoft.QLinearSoftmax", import_qlinear_softmax},
      {"com.microsoft.QLinearWhere", import_qlinear_where},
      {"com.microsoft.QuantizeLinear", import_quantize},
  });
}

}  // namespace nnx::formats::onnx::microsoft

#pragma once

#include <nnx/formats/onnx/import/sliding_window.hpp>

namespace nnx::formats::onnx {

/// A `scale` with one element applies to the whole tensor, whatever `axis` is.
inline granularity make_granularity(value x, value scale, int64_t axis, int64_t block_size = 0) {
  return block_size == 0 && product(scale.shape()) == 1 ? granularity{} : granularity{x.axis(axis), block_size};
}

inline value make_dequantize_linear(value x, value scale, value zero_point, int64_t axis = 0) {
  return make(ops::dequantize{make_granularity(x, scale, axis)}, {x, scale, zero_point});
}

/// Quantizes with a single scale.
inline value make_quantize_linear(value x, value scale, value zero_point) {
  return make(ops::quantize{}, {x, scale, zero_point});
}

/// Dequantizes input `index` with the scale and the zero point in the next two inputs, as the QLinear ops list them.
inline value dequantize_input(const source_node& node, size_t index, int64_t axis = 0) {
  return make_dequantize_linear(node[index], node[index + 1], node[index + 2], axis);
}

/// The granularity of a QuantizeLinear or DequantizeLinear node.
inline granularity read_granularity(const source_node& node) {
  return make_granularity(node[0], node[1], node.op.get_int("axis", 1), node.op.get_int("block_size", 0));
}

inline values import_quantize(const source_node& node) {
  const value x = node[0];
  const value scale = node[1];
  const ops::quantize quantize{read_granularity(node)};
  const element_type precision = node.op.get_element_type("precision", scale.element());
  if (precision != scale.element() || x.element() != scale.element())
    node.set_preservation(preservation_policy::always);
  const value zero_point =
      node[2] ? node[2] : make_zeros_like(scale, node.op.get_element_type("output_dtype", element_type::u8));
  return {make(quantize, {x, cast_to(scale, precision), zero_point})};
}

inline values import_dequantize(const source_node& node) {
  const value scale = node[1];
  const value zero_point = node[2];
  const ops::dequantize dequantize{read_granularity(node)};
  return {make(dequantize,
               {node[0], cast_to(scale, node.op.get_element_type("output_dtype", scale.element())), zero_point})};
}

/// Returns the outputs of DynamicQuantizeLinear: the uint8 tensor, its scale and its zero point.
inline values make_dynamic_quantize(value x) {
  const integers axes = make_index_range(0, x.rank());
  const value minimum = ops::min(reduced(reducer::min, x, axes, /*keep_dims=*/false), 0.0);
  const value range = ops::max(reduced(reducer::max, x, axes, /*keep_dims=*/false), 0.0) - minimum;
  const value scale = where(range > 0, range / 255, make_scalar_like(x, 1));
  const value zero_point = cast_to(ops::round(clipped(-minimum / scale, 0, 255)), element_type::u8);
  return {make_quantize_linear(x, scale, zero_point), scale, zero_point};
}

/// Returns `x - zero_point` in int32. A 1-D `zero_point` applies along `axis`.
inline value subtract_zero_point(value x, value zero_point, int64_t axis) {
  const value one = x.owner().make_scalar(1, element_type::i32);
  if (!zero_point) return make_dequantize_linear(x, one, {});
  if (zero_point.rank() > 1 || !zero_point.known().is_static())
    return cast_to(x, element_type::i32) - cast_to(zero_point, element_type::i32);
  const value ones = x.owner().constant(make_splat_tensor(one.element(), zero_point.sizes(), one.constant().bytes()));
  return make_dequantize_linear(x, ones, zero_point, axis);
}

/// The zero points may be per row of `a` and per column of `b`.
inline value make_integer_matmul(value a, value a_zero_point, value b, value b_zero_point) {
  return matrix_product(subtract_zero_point(a, a_zero_point, -2), subtract_zero_point(b, b_zero_point, -1));
}

inline values import_matmul_integer(const source_node& node) {
  const value a_zero_point = node[2];
  const value b_zero_point = node[3];
  return {make_integer_matmul(node[0], a_zero_point, node[1], b_zero_point)};
}

inline values import_conv_integer(const source_node& node) {
  const value x = node[0];
  const value filter = node[1];
  const value x_zero_point = node[2];
  const value filter_zero_point = node[3];
  return {make_conv(node.op, subtract_zero_point(x, x_zero_point, 0), subtract_zero_point(filter, filter_zero_point, 0),
                    {})};
}

inline values import_qlinear_conv(const source_node& node) {
  const value x_scale = node[1];
  const value filter_scale = node[4];
  const value y_scale = node[6];
  const value y_zero_point = node[7];
  const value quantized_bias = node[8];
  const value bias = quantized_bias ? make_dequantize_linear(quantized_bias, x_scale * filter_scale, {}) : value();
  const value y = make_conv(node.op, dequantize_input(node, 0), dequantize_input(node, 3), bias);
  return {make_quantize_linear(y, y_scale, y_zero_point)};
}

inline values import_qlinear_matmul(const source_node& node) {
  const value a = node[0];
  const value a_scale = node[1];
  const value a_zero_point = node[2];
  const value b = node[3];
  const value b_scale = node[4];
  const value b_zero_point = node[5];
  const value y_scale = node[6];
  const value y_zero_point = node[7];
  if (a_scale.rank() > 1 || b_scale.rank() > 1)
    decline("a_scale is ", a_scale.known().type(), " and b_scale is ", b_scale.known().type(),
            "; nnx supports ranks 0 and 1");
  const value y = matrix_product(make_dequantize_linear(a, promote_to_f32(a_scale), a_zero_point, -2),
                                 make_dequantize_linear(b, promote_to_f32(b_scale), b_zero_point, -1));
  return {make(ops::quantize{make_granularity(y, y_scale, -2)}, {y, promote_to_f32(y_scale), y_zero_point})};
}

inline void add_quantization_rules(import_table& table) {
  table.add({
      {"QuantizeLinear", import_quantize},
      {"DequantizeLinear", import_dequantize},
      {"ConvInteger", import_conv_integer},
      {"MatMulInteger", import_matmul_integer},
      {"QLinearConv", import_qlinear_conv},
      {"QLinearMatMul", import_qlinear_matmul},
      {"DynamicQuantizeLinear", [](const source_node& node) { return make_dynamic_quantize(node[0]); }},
  });
}

}  // namespace nnx::formats::onnx

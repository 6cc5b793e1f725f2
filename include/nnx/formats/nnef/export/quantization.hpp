#pragma once

#include <nnx/formats/nnef/export/rule.hpp>

namespace nnx::formats::nnef {

/// Writes quantization as float arithmetic. Quantized weights become float constants, and a quantize-dequantize pair
/// becomes rounding and saturation in f32. `match_exported_rounding` recognizes the latter on import.
inline values export_dequantize(const target_node& node) {
  const auto& dequantize = node.op<ops::dequantize>();
  const value quantized = node[0];
  const value scales = node[1];
  const value zero_points = node[2];
  if (quantized.is_constant()) {
    const tensors inputs{quantized.constant(), scales.constant(), zero_points ? zero_points.constant() : tensor()};
    const value weights = node.owner().constant(fold_op(dequantize, inputs, node.output().known().type()));
    name_if_unnamed(weights, get_value_name(quantized));
    return {weights};
  }
  const value x = strip_fake_quantization(node.output());
  if (!x || x.element() != element_type::f32 || bit_width(quantized.element()) > 16) return dequantize.decompose(node);
  name_if_unnamed(node.output(), get_value_name(quantized));
  const value scale = dequantize.granularity.broadcast_parameter(scales, x);
  const value zero_point = zero_points
                               ? dequantize.granularity.broadcast_parameter(cast_to(zero_points, element_type::f32), x)
                               : make_scalar_like(x, 0);
  // NNEF's `round` does not round ties to even. With h = x / (2 * scale), floor(h + 0.25) + ceil(h - 0.25) is exactly
  // x / scale, rounded with ties to even. So the saturation bounds are halved too.
  const auto [quantized_min, quantized_max] = get_integer_range(quantized.element());
  const value low = (static_cast<double>(quantized_min) - zero_point) * 0.5;
  const value high = (static_cast<double>(quantized_max) - zero_point) * 0.5;
  const value halved = x / (scale * 2);
  const value saturated =
      low.rank() == 0 ? make(ops::clip{}, {halved, low, high}) : ops::min(ops::max(halved, low), high);
  return {(ops::floor(saturated + 0.25) + ops::ceil(saturated - 0.25)) * scale};
}

/// Writes quantized weights, or a quantize-dequantize pair, as an entry of `graph.quant`. `node` is a `dequantize`.
inline values export_as_annotation(const target_node& node) {
  const std::optional<quantization> parameters = get_quantization(node.output());
  const value quantized = node[0];
  const element_type storage_type = quantized.element();
  value x = quantized.is_constant() ? quantized : strip_fake_quantization(node.output());
  if (!parameters || !x || !is_computable(storage_type) || bit_width(storage_type) > 32)
    return node.op<ops::dequantize>().decompose(node);
  check_storable(node.output().known());
  for (const float scale : parameters->scales) make_scalar_literal(scale);  // declines a scale that has no literal
  // Saturation at zero may be a fused ReLU. A runtime may ignore the entry, so the ReLU must also be an op.
  if (!quantized.is_constant() && parameters->is_per_tensor() &&
      get_representable_range(*parameters, storage_type).low == 0 && infer_bounds(x).low < 0)
    x = make_saturation(x, *parameters, storage_type);
  name_if_unnamed(node.output(), get_value_name(quantized));
  integers parameter_shape(parameters->is_per_tensor() ? 0 : parameters->axis + 1, 1);
  if (!parameter_shape.empty()) parameter_shape.back() = std::ssize(parameters->scales);
  const op annotation(
      "zero_point_linear_quantize",
      {{"bits", bit_width(storage_type)}, {"signed", is_signed_integer(storage_type)}, {"symmetric", false}},
      op_category::annotation);
  return node.emit(annotation, {x, node.owner().constant(tensor::of(parameter_shape, parameters->zero_points)),
                                node.owner().constant(tensor::of(parameter_shape, parameters->scales))});
}

inline values export_quantize(const target_node& node) {
  // The exporter folds a declined node whose inputs are constants.
  if (node[0].is_constant()) decline("NNEF has no quantize op, and this one must be constant-folded");
  return node.op<ops::quantize>().decompose(node);
}

inline void add_quantization_rules(export_table& table) {
  table.add({{"quantize", export_quantize}, {"dequantize", export_dequantize}});
}

}  // namespace nnx::formats::nnef

#pragma once

#include <nnx/formats/tflite/export/rule.hpp>

/// Quantize and dequantize ops become QUANTIZE and DEQUANTIZE. `integer_fusion` later fuses those with the ops between
/// them. If a rule here declines, the op is decomposed into arithmetic.
namespace nnx::formats::tflite {

/// The parameters of the quantize or dequantize op that produces `y`, whose integers are of `storage_type`. Declines if
/// TFLite cannot represent them.
inline quantization_ptr get_supported_quantization(value y, element_type storage_type) {
  const std::optional<quantization> parameters = get_quantization(y);
  if (!parameters) decline("TFLite requires constant f32 scales, per tensor or along one axis");
  for (const float scale : parameters->scales) {
    if (!std::isnormal(scale) || scale < 0)
      decline("a quantization scale is ", scale, "; TFLite requires a positive normal float");
  }
  const bool is_wide_and_symmetric =
      is_signed_integer(storage_type) && bit_width(storage_type) > 8 && parameters->is_symmetric();
  if (storage_type != element_type::i8 && storage_type != element_type::u8 && !is_wide_and_symmetric)
    decline("the quantized type is ", storage_type,
            "; TFLite requires i8, u8, or a wider signed type with zero point 0");
  return std::make_shared<const quantization>(*parameters);
}

inline void check_quantized_activation(element_type storage_type, const quantization& parameters) {
  if (bit_width(storage_type) <= 16 && parameters.is_per_tensor()) return;
  decline("the activation is ", storage_type, " with ", count_of(parameters.scales.size(), "scale"),
          "; TFLite requires 8 or 16 bits and 1 scale");
}

inline values export_quantize(const target_node& node) {
  const value x = node[0];
  const element_type storage_type = node.output().element();
  const quantization_ptr parameters = get_supported_quantization(node.output(), storage_type);
  if (x.element() != element_type::f32) decline("the input of QUANTIZE is ", x.element(), "; TFLite requires f32");
  if (x.is_constant()) decline("the quantization of a constant to ", storage_type, " must be folded");
  check_quantized_activation(storage_type, *parameters);
  return node.emit(make_quantized_op("QUANTIZE", {}, {parameters}), {x});
}

/// DEQUANTIZE has no kernel for a constant of more than 8 bits. `integer_fusion` makes such a constant a layer's bias,
/// or folds it to floats.
inline values export_dequantize(const target_node& node) {
  const value x = node[0];
  const quantization_ptr parameters = get_supported_quantization(node.output(), x.element());
  if (!x.is_constant()) check_quantized_activation(x.element(), *parameters);
  return node.emit(make_quantized_op("DEQUANTIZE", {parameters}, {}), {x});
}

inline void add_quantization_rules(export_table& table) {
  table.add({{"quantize", export_quantize}, {"dequantize", export_dequantize}});
}

}  // namespace nnx::formats::tflite

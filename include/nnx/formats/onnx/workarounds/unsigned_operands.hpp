#pragma once

#include <algorithm>
#include <map>
#include <nnx/eval/packed_tensors.hpp>
#include <nnx/formats/onnx/workarounds/qdq_patterns.hpp>

/// Stores int8 tensors as uint8, with 128 added to the values and the zero points. The dequantized values are
/// unchanged.
namespace nnx::formats::onnx {

/// Converts int8 operands of an exported graph to uint8. A value with several consumers is converted once.
class unsigned_converter {
 public:
  explicit unsigned_converter(graph_editor& editor) : editor_(editor), scope_(editor.scope) {}

  /// Converts one input of node `id`. An absent zero point is created with `zero_point_shape`.
  void convert_operand(node_id id, size_t index, size_t zero_point_index, const integers& zero_point_shape = {}) {
    editor_.set_input(id, index, make_unsigned(editor_.get_input(id, index)));
    convert_zero_point(id, zero_point_index, zero_point_shape);
  }

  /// Converts the int8 input of a DequantizeLinear node.
  void convert_dequantize(node_id id) {
    if (!convert_quantize_pair(id)) convert_operand(id, 0, zero_point_input, get_zero_point_shape(id));
  }

  /// Converts the QuantizeLinear node before DequantizeLinear node `id`, if only such nodes read its result.
  bool convert_quantize_pair(node_id id) {
    const value_id quantized = editor_.get_input(id, 0);
    if (!editor_.has_type(quantized.node, "QuantizeLinear")) return false;
    const vec<use> uses = scope_.get_uses(quantized);
    const auto is_dequantized = [&](use consumer) {
      return consumer.input == 0 && editor_.has_type(consumer.node, "DequantizeLinear");
    };
    if (uses.size() != scope_[quantized].use_count || !std::ranges::all_of(uses, is_dequantized)) return false;
    convert_zero_point(quantized.node, zero_point_input, get_zero_point_shape(quantized.node));
    scope_[quantized.node].op.attributes.erase_if(
        [](const attribute_proto& attribute) { return attribute.name == "output_dtype"; });
    scope_[quantized].known.element = element_type::u8;
    for (const use consumer : uses)
      convert_zero_point(consumer.node, zero_point_input, get_zero_point_shape(consumer.node));
    return true;
  }

 private:
  static constexpr std::uint8_t unsigned_offset = 128;
  /// Of QuantizeLinear and DequantizeLinear.
  static constexpr size_t zero_point_input = 2;

  integers get_zero_point_shape(node_id id) const {
    const fact& scale = editor_.get_input_info(id, 1);
    return scale.is_static() ? scale.sizes() : integers();
  }

  void convert_zero_point(node_id id, size_t index, const integers& shape) {
    const value_id zero_point = editor_.get_input(id, index);
    editor_.set_input(id, index,
                      zero_point
                          ? make_unsigned(zero_point)
                          : scope_.add_constant(tensor::of(shape, vec<std::uint8_t>(product(shape), unsigned_offset))));
  }

  value_id make_unsigned(value_id x) {
    value_id& result = converted_[x.key()];
    if (result) return result;
    const fact& info = scope_[x].known;
    const tensor_type unsigned_type{element_type::u8, info.optional_shape};
    // Captured weights stay in the outer graph, stored once. ONNX Runtime folds the casts when it loads the model.
    if (info.constant && (scope_[x.node].kind == role::constant || info.is_small()))
      return result = scope_.add_constant(convert_signedness(info.constant, /*is_signed=*/false),
                                          scope_[x].use_count == 1 ? scope_[x].name : "");
    const auto add_cast = [&](value_id input, const tensor_type& type) {
      return editor_.add_op("Cast", {input}, type, {attribute("to", encode_element_type(type.element))});
    };
    const tensor_type wide_type{element_type::i32, info.optional_shape};
    const value_id addend = scope_.add_constant(tensor::scalar(std::int32_t{unsigned_offset}));
    return result = add_cast(editor_.add_op("Add", {add_cast(x, wide_type), addend}, wide_type), unsigned_type);
  }

  graph_editor& editor_;
  onnx_graph& scope_;
  std::map<std::uint64_t, value_id> converted_;
};

/// Whether the sum of two products of `weights` with uint8 values can exceed 16 bits.
inline bool can_saturate(const fact& weights) {
  constexpr int max_safe_magnitude = 64;  // 2 * 255 * 64 is below 2^15
  if (weights.element != element_type::i8) return false;
  if (!weights.constant) return true;
  const blob& bytes = weights.constant.bytes();
  const auto is_large = [](char weight) { return std::abs(static_cast<std::int8_t>(weight)) > max_safe_magnitude; };
  for (size_t offset = 0; offset < bytes.size(); offset += bytes.block_size()) {
    const blob block = bytes.slice(offset, std::min(bytes.block_size(), bytes.size() - offset)).materialize();
    const bool has_large = std::ranges::any_of(block.text(), is_large);
    block.release_pages();
    if (has_large) return true;
  }
  return false;
}

/// The depthwise kernels widen each product, so they do not saturate.
inline bool is_depthwise(const op& convolution, const fact& weights) {
  return weights.has_rank() && weights.rank() > 2 && weights.size(1) == 1 &&
         weights.size(0) == convolution.get_int("group", 1) && weights.size(0) != 1;
}

/// The input indices of an integer op's weights and of their zero point.
struct integer_weights_operand {
  std::string_view op_type;
  size_t index;
  size_t zero_point_index;
};

inline constexpr integer_weights_operand integer_weights_operands[] = {
    {"ConvInteger", 1, 3},          {"DynamicQuantizeLSTM", 1, 9},
    {"DynamicQuantizeLSTM", 2, 11}, {"DynamicQuantizeMatMul", 1, 3},
    {"MatMulInteger", 1, 3},        {"MatMulIntegerToFloat", 1, 5},
    {"QAttention", 1, 7},           {"QGemm", 3, 5},
    {"QLinearConv", 3, 5},          {"QLinearMatMul", 3, 5},
};

/// On x86 without VNNI, the uint8 x int8 kernels add pairs of products in 16 bits with saturation. The uint8 x uint8
/// kernels are exact. Returns whether node `id` was affected.
inline bool avoid_saturating_kernel(graph_editor& editor, unsigned_converter& converter, node_id id) {
  const op& operation = editor.scope[id].op;
  if (editor.has_type(id, "Conv Gemm MatMul")) {
    const std::optional<node_id> weights = find_dequantize_producer(editor, editor.get_input(id, 1));
    const std::optional<node_id> activations = find_dequantize_producer(editor, editor.get_input(id, 0));
    if (!weights || !activations || bit_width(editor.get_input_info(*activations, 0).element) > 8) return false;
    if (is_depthwise(operation, editor.get_input_info(id, 1)) || !can_saturate(editor.get_input_info(*weights, 0)))
      return false;
    converter.convert_dequantize(*weights);
    return true;
  }
  // The int8 x int8 kernels are exact too.
  if (editor.get_input_info(id, 0).element == element_type::i8) return false;
  bool is_affected = false;
  for (const integer_weights_operand& operand : integer_weights_operands) {
    if (operation.type() != operand.op_type) continue;
    const fact& weights = editor.get_input_info(id, operand.index);
    if (operand.op_type == "QLinearConv" && is_depthwise(operation, weights)) continue;
    // Both matrices of an LSTM must have one type.
    const bool needs_conversion =
        operand.op_type == "DynamicQuantizeLSTM" ? weights.element == element_type::i8 : can_saturate(weights);
    if (!needs_conversion) continue;
    converter.convert_operand(id, operand.index, operand.zero_point_index);
    is_affected = true;
  }
  return is_affected;
}

/// From opset 21 on, ONNX Runtime copies an int8 DequantizeLinear past a following reshape with `output_dtype` set to
/// int8, changes the copy's zero point to uint8, and then rejects the model. It adds such a reshape to a MatMul itself.
inline void avoid_output_dtype_conflict(graph_editor& editor, unsigned_converter& converter, node_id id) {
  constexpr int64_t first_opset_with_output_dtype = 21;
  if (editor.opset < first_opset_with_output_dtype) return;
  const fact& input = editor.get_input_info(id, 0);
  const bool is_batched_matmul = editor.has_type(id, "MatMul") && (!input.has_rank() || input.rank() != 2);
  if (!is_batched_matmul && !editor.has_type(id, qdq_transparent_ops)) return;
  const node_id dequantize = editor.get_input(id, 0).node;
  if (!editor.has_type(dequantize, "DequantizeLinear") || !is_per_tensor(editor, dequantize)) return;
  const fact& quantized = editor.get_input_info(dequantize, 0);
  if (quantized.element == element_type::i8 && !quantized.constant && !converter.convert_quantize_pair(dequantize))
    editor.insert_fusion_barrier(id, 0);
}

}  // namespace nnx::formats::onnx

#pragma once

#include <algorithm>
#include <cmath>
#include <nnx/formats/onnx/workarounds/qdq_patterns.hpp>

/// ONNX Runtime replaces DequantizeLinear, an op and QuantizeLinear by an integer kernel without checking all that the
/// kernel assumes. These rewrites block that fusion where it would fail or compute something else.
namespace nnx::formats::onnx {

/// Whether the scales of DequantizeLinear node `weights` run along the output channels of `layer`.
inline bool is_scaled_per_output_channel(const graph_editor& editor, node_id layer, node_id weights) {
  const op& dequantize = editor.scope[weights].op;
  const fact& stored_info = editor.get_input_info(weights, 0);
  const bool is_convolution = editor.has_type(layer, "Conv");
  if (dequantize.get_int("block_size", 0) != 0 || !stored_info.has_rank() ||
      (!is_convolution && stored_info.rank() != 2))
    return false;
  int64_t axis = is_convolution || editor.scope[layer].op.get_bool("transB") ? 0 : 1;
  for (node_id id = editor.get_input(layer, 1).node; id != weights; id = editor.get_input(id, 0).node) {
    const integers permutation = editor.scope[id].op.get_ints("perm");
    if (axis >= std::ssize(permutation)) return false;
    axis = permutation[axis];
  }
  return axis == stored_info.axis(dequantize.get_int("axis", 1));
}

/// The bias input of a layer, or the addend that ONNX Runtime makes its bias.
inline value_id find_bias(const graph_editor& editor, node_id layer) {
  if (const value_id bias = editor.get_input(layer, 2)) return bias;
  const std::optional<node_id> add_node = editor.find_single_consumer({layer, 0});
  if (!add_node || editor.has_type(layer, "Conv") || !editor.has_type(*add_node, "Add Sum")) return {};
  return editor.get_input(*add_node, editor.get_input(*add_node, 0).node == layer ? 1 : 0);
}

/// Whether `bias` fits the kernel's int32 accumulator, whose scale is the product of the scales of the DequantizeLinear
/// nodes `input` and `weights`.
inline bool fits_accumulator(const graph_editor& editor, value_id bias, node_id input, node_id weights) {
  constexpr double max_bias = 0x1p31 - 0x1p27;  // leaves 2^27 for the sum of products
  constexpr double scale_tolerance = 1e-4;
  const std::optional<node_id> dequantize = find_dequantize_producer(editor, bias);
  const fact& stored_info = dequantize ? editor.get_input_info(*dequantize, 0) : editor.scope[bias].known;
  if (dequantize ? stored_info.element != element_type::i32 : !stored_info.constant) return true;
  const vec<double> input_scales = get_scales(editor, input);
  const vec<double> weight_scales = get_scales(editor, weights);
  const vec<double> bias_scales = dequantize ? get_scales(editor, *dequantize) : vec<double>{1};
  if (!stored_info.constant || input_scales.empty() || weight_scales.empty() || bias_scales.empty()) return false;
  if (dequantize && !all_equal(get_zero_points(editor, *dequantize), 0)) return false;
  const vec<double> elements = stored_info.constant.to_vector<double>();
  for (size_t i = 0; i < std::max(elements.size(), weight_scales.size()) && !elements.empty(); ++i) {
    const double ratio =
        bias_scales[i % bias_scales.size()] / (input_scales[0] * weight_scales[i % weight_scales.size()]);
    const double element = elements[i % elements.size()];
    if (dequantize && element != 0 && !(std::abs(ratio - 1) <= scale_tolerance)) return false;
    if (!(std::abs(element * ratio) <= max_bias)) return false;
  }
  return true;
}

/// Whether ONNX Runtime's fusion preserves the result of `layer`, whose first input is DequantizeLinear node `input`.
inline bool is_layer_fusion_safe(const graph_editor& editor, node_id layer, node_id input) {
  const std::optional<node_id> weights = find_dequantize_producer(editor, editor.get_input(layer, 1));
  // ONNX Runtime rounds the float weights of a layer between quantized tensors to 8 bits.
  if (!weights) return !find_quantize_consumer(editor, layer, "Add BatchNormalization Clip Mul Relu Sum");
  const bool is_convolution = editor.has_type(layer, "Conv ConvTranspose");
  const std::optional<node_id> output =
      find_quantize_consumer(editor, layer, is_convolution ? "Clip Relu" : "Add Clip Relu");
  if (is_convolution && !output) return true;
  if (!is_per_tensor(editor, input) || (output && !is_per_tensor(editor, *output))) return false;
  if (!editor.has_type(layer, "ConvTranspose") && !is_per_tensor(editor, *weights) &&
      !is_scaled_per_output_channel(editor, layer, *weights)) {
    return false;
  }
  const value_id bias = find_bias(editor, layer);
  return !bias || fits_accumulator(editor, bias, input, *weights);
}

/// Whether the kernel for node `id` can requantize from the scales of `inputs` to that of `output`.
inline bool are_scale_ratios_supported(const graph_editor& editor, node_id id, const vec<node_id>& inputs,
                                       node_id output) {
  // Add and Mul convert to int32 before they saturate. The pools check their ratio and throw.
  constexpr double max_arithmetic_ratio = 0x1p13;
  constexpr double max_pool_ratio = 0x1p7;
  const vec<double> output_scales = get_scales(editor, output);
  if (output_scales.empty()) return true;
  double max_scale = 0;
  double scale_product = 1;
  for (const node_id input : inputs) {
    const vec<double> scales = get_scales(editor, input);
    if (scales.empty()) return true;
    max_scale = std::max(max_scale, scales[0]);
    scale_product *= scales[0];
  }
  const double ratio = (editor.has_type(id, "Mul") ? scale_product : max_scale) / output_scales[0];
  if (editor.has_type(id, "Add Mul")) return ratio <= max_arithmetic_ratio;
  return !editor.has_type(id, "AveragePool GlobalAveragePool") ||
         (ratio <= max_pool_ratio && ratio * max_pool_ratio >= 1);
}

inline void block_unsafe_layer_fusion(graph_editor& editor, node_id id) {
  if (!editor.has_type(id, "Conv ConvTranspose Gemm MatMul")) return;
  const std::optional<node_id> input = find_dequantize_producer(editor, editor.get_input(id, 0));
  if (input && !is_layer_fusion_safe(editor, id, *input)) editor.insert_fusion_barrier(id, 0);
}

/// These kernels take one scale for each tensor. QLinearAveragePool has no dilations, and divides a partial window
/// of `ceil_mode` by the whole kernel size.
inline void block_unsafe_op_fusion(graph_editor& editor, node_id id) {
  if (!editor.has_type(id, "Add AveragePool Concat GlobalAveragePool LeakyRelu Mul Sigmoid Softmax Where")) return;
  const std::optional<node_id> output = find_quantize_consumer(editor, id);
  if (!output) return;
  vec<node_id> inputs;
  size_t last_index = 0;
  for (size_t index = 0; index < editor.scope[id].inputs.size(); ++index) {
    if (const std::optional<node_id> input = find_dequantize_producer(editor, editor.get_input(id, index))) {
      inputs.push_back(*input);
      last_index = index;
    }
  }
  if (inputs.empty() || (inputs.size() < editor.scope[id].inputs.size() && !editor.has_type(id, "Where"))) return;
  const op& operation = editor.scope[id].op;
  const auto has_one_scale = [&](node_id quantization_node) { return is_per_tensor(editor, quantization_node); };
  const bool is_safe = has_one_scale(*output) && std::ranges::all_of(inputs, has_one_scale) &&
                       !operation.has_attribute("dilations") &&
                       !(operation.get_bool("ceil_mode") && operation.get_bool("count_include_pad")) &&
                       are_scale_ratios_supported(editor, id, inputs, *output);
  if (!is_safe) editor.insert_fusion_barrier(id, last_index);
}

/// ONNX Runtime merges two consecutive quantize-dequantize pairs into one pair with a third scale.
inline void block_requantization_merge(graph_editor& editor, node_id id) {
  if (!editor.has_type(id, "QuantizeLinear") || !is_per_tensor(editor, id)) return;
  const std::optional<node_id> input = find_dequantize_producer(editor, editor.get_input(id, 0));
  const value_id quantized{id, 0};
  if (!input || !editor.has_type(editor.get_input(*input, 0).node, "QuantizeLinear") ||
      editor.get_input_info(*input, 0).element != editor.scope[quantized].known.element ||
      editor.scope.get_uses(quantized).empty()) {
    return;
  }
  if (get_scales(editor, *input) != get_scales(editor, id) ||
      get_zero_points(editor, *input) != get_zero_points(editor, id)) {
    editor.insert_fusion_barrier(id, 0);
  }
}

/// ONNX Runtime aborts when it copies a DequantizeLinear past a reshape whose result a subgraph captures.
inline void block_propagation_into_captures(graph_editor& editor, node_id id) {
  const size_t input_count = editor.scope[id].inputs.size();
  for (size_t index = input_count - editor.scope[id].captures; index < input_count; ++index) {
    const value_id captured = editor.get_input(id, index);
    if (editor.has_type(captured.node, qdq_transparent_ops) && find_dequantize_producer(editor, captured))
      editor.insert_fusion_barrier(id, index);
  }
}

}  // namespace nnx::formats::onnx

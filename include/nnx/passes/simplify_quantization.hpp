#pragma once

#include <cmath>
#include <nnx/analysis/permutations.hpp>
#include <nnx/analysis/quantization.hpp>
#include <nnx/passes/rule_helpers.hpp>

/// Rules for quantize and dequantize ops. None of them changes how a value is rounded.
namespace nnx::rules {

/// Whether `x` is an 8-bit tensor minus its zero point, written as a `dequantize` to int32 with a scale of 1.
inline bool is_centered_8_bit(value x) {
  return x.get_producer_as<ops::dequantize>() != nullptr && x.element() == element_type::i32 &&
         bit_width(x.input(0).element()) == 8 && is_filled_with(x.input(1), 1);
}

/// Rewrites `quantize(dequantize(x))` as `x`, if both ops have the same parameters and that is exact.
struct cancel_requantization {
  static constexpr std::string_view op_names = "quantize";

  patch operator()(const node_call& node) const {
    constexpr int max_exact_bit_width = 16;
    if (node.as<ops::quantize>() == nullptr) return {};
    const std::optional<quantization> parameters = get_dequantization(node[0]);
    if (!parameters || parameters != get_quantization(node.output())) return {};
    const value x = node[0].input(0);
    if (x.element() != node.output().element() || bit_width(x.element()) > max_exact_bit_width) return {};
    const auto is_normal = [](float scale) { return std::isnormal(scale); };
    return std::ranges::all_of(parameters->scales, is_normal) ? patch{x} : patch{};
  }
};

/// Moves a view or a transpose of quantized weights before their `dequantize`, so that the layer reads that op
/// directly. It matches every `op_kind::view`, so it has no `op_names`.
struct rearrange_quantized_weights {
  patch operator()(const node_call& node) const {
    const auto* transpose = node.as<ops::transpose>();
    const value weights = node[0];
    if ((transpose == nullptr && !is_view(node.output())) || !is_quantized_constant(weights)) return {};
    const value quantized = weights.input(0);
    if (bit_width(quantized.element()) < 8) return {};
    if (transpose == nullptr) return make_patch(reshape_quantized_weights(weights, node.output().sizes()));
    return {make_dequantize(make_transpose(quantized, transpose->permutation),
                            get_dequantization(weights)->permute_axis(transpose->permutation))};
  }
};

/// Computes an 8-bit layer in float32, which every target supports, if its int32 result is cast to float32 anyway. The
/// scales still come after the layer, so the sums are exact as long as float32 can represent them.
struct compute_integer_layer_in_f32 {
  static constexpr std::string_view op_names = "cast";

  patch operator()(const node_call& node) const {
    const value layer = node[0];
    if (node.as<ops::cast>() == nullptr || node.output().element() != element_type::f32 || !has_one_use(layer))
      return {};
    const value x = layer.input(0);
    const value weights = layer.input(1);
    const value bias = layer.input(2);
    if (!is_centered_8_bit(x) || !is_centered_8_bit(weights) || bias ||
        !get_output_channel_axis(layer.producer().op, /*weight_rank=*/2))
      return {};
    return {make(layer.producer().op, {dequantize_to_f32(x), dequantize_to_f32(weights)})};
  }

 private:
  /// The type of a `dequantize` op's scale is the type of its result.
  static value dequantize_to_f32(value centered) {
    const value scale = centered.owner().constant(centered.input(1).constant().as(element_type::f32));
    return make(centered.producer().op, {centered.input(0), scale, centered.input(2)});
  }
};

}  // namespace nnx::rules

#pragma once

#include <nnx/analysis/permutations.hpp>
#include <nnx/analysis/quantization.hpp>
#include <nnx/legalize/reduce_rank.hpp>
#include <nnx/ops/all.hpp>

/// Import and export helpers that several formats share. Most describe ops of TensorFlow, which TFLite has adopted.
namespace nnx::lowering {

inline value cast_to_i64(value x) { return cast_to(x, element_type::i64); }

inline value cast_to_i32(value x) { return cast_to(x, element_type::i32); }

inline value make_i32_list(const call& node, const integers& elements) {
  return cast_to_i32(node.owner().make_i64_list(elements));
}

inline value make_i32_scalar(const call& node, int64_t element) {
  return reshape_to_scalar(make_i32_list(node, {element}));
}

/// Transposes weights in their storage type, before any cast or dequantize op. Layers that share their weights also
/// share the result.
inline value transpose_weights(value x, const integers& permutation) {
  if (x.get_producer_as<ops::cast>() != nullptr && x.input(0).is_constant())
    return cast_to(transpose_weights(x.input(0), permutation), x.element());
  if (is_quantized_constant(x) && bit_width(x.input(0).element()) >= 8) {
    return make_dequantize(transpose_weights(x.input(0), permutation),
                           get_dequantization(x)->permute_axis(permutation));
  }
  if (!x.is_constant()) return make_transpose(x, permutation);
  if (is_identity_permutation(remove_unit_axes(permutation, x.shape())))
    return x.owner().constant(x.constant().with_shape(permute(x.sizes(), permutation)));
  for (const use consumer : x.owner().target().get_uses(x.id())) {
    const value existing(x.owner(), {consumer.node, 0});
    const auto* transpose = existing.get_producer_as<ops::transpose>();
    if (transpose != nullptr && existing.is_constant() && transpose->permutation == permutation) return existing;
  }
  return make_transpose(x, permutation);
}

inline value to_channels_first(value x) { return move_axis(x, -1, 1); }

/// The input index of each output element in TensorFlow's nearest-neighbor resize. TensorFlow multiplies by a scale
/// where `ops::resize` divides by its reciprocal, so the two can round a tie differently.
inline integers get_nearest_indices(int64_t input_size, int64_t output_size, bool align_corners, bool half_pixel) {
  const int64_t corner_offset = align_corners && output_size > 1 ? 1 : 0;
  const float scale = static_cast<float>(input_size - corner_offset) / static_cast<float>(output_size - corner_offset);
  integers indices(check_list_length(output_size));
  for (int64_t i = 0; i < output_size; ++i) {
    const float position = (static_cast<float>(i) + (half_pixel ? 0.5F : 0.0F)) * scale;
    const float rounded = align_corners ? std::round(position) : std::floor(position);
    indices[i] = std::min(static_cast<int64_t>(rounded), input_size - 1);
  }
  return indices;
}

/// The core op for TensorFlow's resize with the attributes `align_corners` and `half_pixel_centers`.
inline ops::resize make_resize_op(interpolation mode, bool align_corners, bool half_pixel) {
  ops::resize resize{mode, alignment::asymmetric, rounding::round_prefer_floor};
  if (half_pixel) resize.align = alignment::half_pixel;
  if (align_corners) resize.align = alignment::align_corners;
  if (mode == interpolation::nearest)
    resize.nearest = align_corners || half_pixel ? rounding::round_prefer_ceil : rounding::floor;
  return resize;
}

}  // namespace nnx::lowering

#pragma once

#include <bit>
#include <cmath>
#include <nnx/analysis/quantization.hpp>
#include <nnx/eval/packed_tensors.hpp>
#include <nnx/passes/fold_constants.hpp>

/// Symmetric int8 quantization of weights. Large weights are processed block by block, so they are never fully loaded.
namespace nnx::detail {

/// Quantized weights lie in [-127, 127].
inline constexpr double max_quantized_weight = 127;

/// Rows `first` to `first + count` of axis 0, in memory as float32.
inline tensor read_float_rows(const tensor& weights, size_t first, size_t count) {
  tensor_region region{integers(weights.rank()), weights.shape()};
  region.start[0] = static_cast<int64_t>(first);
  region.sizes[0] = static_cast<int64_t>(count);
  return read_float_region(weights, region);
}

/// Rounds to the nearest integer, with ties to even. `x` must be in the range of int8.
inline std::int8_t round_to_int8(float x) {
  constexpr float shift = 0x1.8p23F;  // the sum has the integer in its lowest bits
  return static_cast<std::int8_t>(std::bit_cast<std::int32_t>(x + shift));
}

/// Returns `weights` as int8, with one of `scales` for each index of `axis`, or one in all, and a zero point of 0. They
/// are quantized as they are read, and must not exceed `max_quantized_weight` times their scale.
inline tensor quantize_lazily(const tensor& weights, const vec<float>& scales, int64_t axis) {
  if (weights.element_count() == 0) return {element_type::i8, weights.shape(), {}};
  const size_t row_size = weights.element_count() / weights.shape()[0];
  const size_t run_size = product(std::span(weights.shape()).subspan(axis + 1));
  const auto quantize_rows = [=](size_t first, size_t count) {
    const tensor rows = read_float_rows(weights, first, count);
    const tensor_buffer result(element_type::i8, rows.shape());
    const auto* input = rows.data<float>();
    auto* __restrict output = result.data<std::int8_t>();
    const size_t channel_count = scales.size();
    const float* channel_scales = scales.data();
    const bool is_innermost = run_size == 1 && axis != 0 && channel_count > 1;
    const size_t step = is_innermost ? channel_count : run_size;
    for (size_t offset = 0; offset < count * row_size; offset += step, input += step, output += step) {
      if (is_innermost) {
        for (size_t i = 0; i < step; ++i) output[i] = round_to_int8(input[i] / channel_scales[i]);
      } else {
        const float scale = channel_scales[(first * row_size + offset) / run_size % channel_count];
        for (size_t i = 0; i < step; ++i) output[i] = round_to_int8(input[i] / scale);
      }
    }
    return result.result().bytes();
  };
  const size_t rows_per_block = get_rows_per_block(weights);
  if (std::cmp_less_equal(weights.shape()[0], rows_per_block))
    return {element_type::i8, weights.shape(), quantize_rows(0, weights.shape()[0])};
  return make_lazy_tensor(element_type::i8, weights.shape(), row_size, rows_per_block, weights, quantize_rows);
}

/// Raises each of `maxima` to the largest magnitude of its channel. `rows` starts at the element `first_offset`, and
/// has runs of `run_size` elements of one channel. Magnitudes are compared as bits, so that NaN is the largest.
inline void update_max_magnitudes(const tensor& rows, size_t first_offset, size_t run_size, vec<std::int32_t>& maxima) {
  const auto get_magnitude_bits = [](float x) { return std::bit_cast<std::int32_t>(x) & INT32_MAX; };
  const auto* input = rows.data<float>();
  const size_t count = rows.element_count();
  const size_t channel_count = maxima.size();
  const bool is_innermost = run_size == 1 && first_offset % channel_count == 0 && count % channel_count == 0;
  const size_t step = is_innermost ? channel_count : run_size;
  std::int32_t* output = maxima.data();
  for (size_t offset = 0; offset < count; offset += step, input += step) {
    if (is_innermost) {
      for (size_t i = 0; i < step; ++i) output[i] = std::max(output[i], get_magnitude_bits(input[i]));
    } else {
      std::int32_t& maximum = output[(first_offset + offset) / run_size % channel_count];
      for (size_t i = 0; i < step; ++i) maximum = std::max(maximum, get_magnitude_bits(input[i]));
    }
  }
}

/// The largest absolute value at each index of `axis`, or that of the whole tensor if there is no `axis`.
inline vec<float> compute_max_magnitudes(const tensor& weights, std::optional<int64_t> axis) {
  vec<float> magnitudes(axis ? weights.shape()[*axis] : 1);
  if (weights.element_count() == 0) return magnitudes;
  const size_t row_count = weights.shape()[0];
  const size_t row_size = weights.element_count() / row_count;
  const size_t run_size = product(std::span(weights.shape()).subspan(axis.value_or(0) + 1));
  const size_t rows_per_block = get_rows_per_block(weights);
  const size_t task_count = std::clamp<size_t>(row_count / rows_per_block, 1, get_max_thread_count());
  vec<vec<std::int32_t>> maxima(task_count, vec<std::int32_t>(magnitudes.size()));
  parallel_for(task_count, [&](size_t task) {
    for (size_t first = task * rows_per_block; first < row_count; first += task_count * rows_per_block) {
      throw_if_stopped();
      update_max_magnitudes(read_float_rows(weights, first, std::min(rows_per_block, row_count - first)),
                            first * row_size, run_size, maxima[task]);
    }
  });
  for (size_t i = 0; i < magnitudes.size(); ++i) {
    for (const vec<std::int32_t>& partial : maxima) maxima[0][i] = std::max(maxima[0][i], partial[i]);
    magnitudes[i] = std::bit_cast<float>(maxima[0][i]);
  }
  return magnitudes;
}

/// Returns the `dequantize` of symmetric int8 weights, the form that integer kernels take. `max_magnitudes` has one
/// entry for each index of `axis`, or one in all. Returns no value if an entry is not finite.
inline value make_quantized_weights(value weights, vec<float> max_magnitudes, int64_t axis,
                                    bool dynamic_range = false) {
  constexpr float min_scale = 1e-12F;
  quantization parameters{std::move(max_magnitudes), {}, axis};
  parameters.zero_points.resize(parameters.scales.size());
  for (float& scale : parameters.scales) {
    if (!std::isfinite(scale)) return {};
    scale = std::max(static_cast<float>(scale / max_quantized_weight), min_scale);
  }
  const value quantized = weights.owner().constant(quantize_lazily(weights.constant(), parameters.scales, axis));
  name_if_unnamed(quantized, get_value_name(weights));
  return make_dequantize(quantized, parameters, dynamic_range);
}

/// Folds the casts of weights that are stored in a narrower type, so that they become float32 constants.
inline void fold_weight_casts(core_graph& model) {
  constexpr size_t unlimited = SIZE_MAX / 2;  // `fold_constants` adds to `total_limit`, which must not overflow
  fold_constants{.growth_limit = unlimited, .widening_limit = unlimited, .total_limit = unlimited}(model);
}

}  // namespace nnx::detail

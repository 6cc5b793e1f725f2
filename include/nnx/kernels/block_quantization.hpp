#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <cstdint>
#include <cstring>
#include <nnx/support/namespaces.hpp>
#include <utility>

/// Chooses the scale and zero point of a block of 4-bit weights, and rounds the block.
namespace nnx::kernel {

inline constexpr float max_int4_level = 15;
inline constexpr float middle_int4_level = 8;

/// The values `(level - zero_point) * scale` that a block can hold.
struct block_grid {
  float scale = 1;
  float zero_point = middle_int4_level;
  float max_level = max_int4_level;

  /// The level nearest to `weight`, which must be finite.
  int find_level(float weight) const {
    return static_cast<int>(std::min(std::max(weight / scale + (zero_point + 0.5F), 0.0F), max_level));
  }
  float dequantize(int level) const { return (static_cast<float>(level) - zero_point) * scale; }
};

/// Sums of squares, each weighted by the importance of its column.
struct rounding_loss {
  double error = 0;
  double signal = 0;
};

// GCC's and Clang's vector types. No compiler vectorizes float reductions by itself without -ffast-math.
using float_lanes = float __attribute__((vector_size(16)));
using integer_lanes = std::int32_t __attribute__((vector_size(16)));
inline constexpr int lane_count = 4;

inline float_lanes load_lanes(const float* data) {
  float_lanes lanes;
  std::memcpy(&lanes, data, sizeof(lanes));
  return lanes;
}

/// Clamps `x` and rounds it down. NaN becomes `low`, which must not be negative.
inline integer_lanes truncate_lanes(float_lanes x, float_lanes low = float_lanes{},
                                    float_lanes high = float_lanes{} + max_int4_level) {
  x = x > low ? x : low;
  return __builtin_convertvector(x < high ? x : high, integer_lanes);
}

inline float_lanes to_float_lanes(integer_lanes x) { return __builtin_convertvector(x, float_lanes); }

/// The lowest and the highest of 0 and the weights.
inline std::pair<float, float> find_block_range(const float* weights, int64_t count) {
  float_lanes lows{};
  float_lanes highs{};
  for (int64_t i = 0; i < count; i += lane_count) {
    const float_lanes x = load_lanes(weights + i);
    lows = x < lows ? x : lows;
    highs = x > highs ? x : highs;
  }
  return {std::min({lows[0], lows[1], lows[2], lows[3]}), std::max({highs[0], highs[1], highs[2], highs[3]})};
}

/// Returns the grid with the least squared error, weighted by `importance`, among four candidates around the one that
/// just covers the block. Each candidate's scale is refitted to its levels by least squares, which brings the error
/// within 1% of an exhaustive search's. The result's scale is a positive bfloat16 number. Adds to `loss`, whose signal
/// is not finite unless all weights are. `count` is a multiple of `lane_count`.
inline block_grid search_block_grid(const float* weights, const float* importance, int64_t count, bool is_symmetric,
                                    rounding_loss& loss) {
  constexpr float min_step = 1e-30F;
  constexpr float bias = 16;  // makes each difference from the zero point positive, so that truncation rounds it
  // Each lane is one candidate. A factor above 1 clips the extreme weights, for a finer grid.
  constexpr float_lanes factors{0.91F, 0.97F, 1.02F, 1.08F};
  const auto [low, high] = find_block_range(weights, count);
  const float symmetric_step = std::max(high / (max_int4_level - middle_int4_level), -low / middle_int4_level);
  const float step = std::max(min_step, is_symmetric ? symmetric_step : high / max_int4_level - low / max_int4_level);
  // The search counts in steps, so that no square overflows or underflows.
  const float inverse_step = 1 / step;
  const float center = is_symmetric ? 0 : (high + low) / 2 * inverse_step;
  const float_lanes zero_points = to_float_lanes(truncate_lanes(middle_int4_level - center * factors));
  const float_lanes lowest = bias - zero_points;
  const float_lanes highest = lowest + max_int4_level;
  float_lanes correlations{};
  float_lanes energies{};
  float_lanes signals{};
  for (int64_t i = 0; i < count; i += lane_count) {
    const float_lanes x = load_lanes(weights + i) * inverse_step;
    const float_lanes column_importance = load_lanes(importance + i);
    signals += x * x * column_importance;
    const auto add_weight = [&](float weight, float weight_importance) {
      const float_lanes levels =
          to_float_lanes(truncate_lanes(weight * factors + (bias + 0.5F), lowest, highest)) - bias;
      const float_lanes weighted_levels = levels * weight_importance;
      correlations += weighted_levels * weight;
      energies += weighted_levels * levels;
    };
#pragma GCC unroll 4
    for (int lane = 0; lane < lane_count; ++lane) add_weight(x[lane], column_importance[lane]);
  }
  const float_lanes scales = correlations / (energies + min_step);
  const float_lanes gains = scales * correlations;
  int best = 0;
  for (int lane = 1; lane < lane_count; ++lane) best = gains[lane] > gains[best] ? lane : best;
  const double signal = signals[0] + signals[1] + signals[2] + signals[3];
  loss.signal += signal * step * step;
  loss.error += (signal - gains[best]) * step * step;
  return {static_cast<float>(Eigen::bfloat16(std::max(min_step, scales[best] * step))), zero_points[best]};
}

/// Writes the levels of a block, two to a byte. `count` is a multiple of `lane_count`.
inline void round_block(const float* weights, int64_t count, block_grid grid, std::byte* output) {
  const float inverse_scale = 1 / grid.scale;
  for (int64_t i = 0; i < count; i += lane_count) {
    const integer_lanes levels = truncate_lanes(load_lanes(weights + i) * inverse_scale + (grid.zero_point + 0.5F));
    *output++ = static_cast<std::byte>(levels[0] | levels[1] << 4);
    *output++ = static_cast<std::byte>(levels[2] | levels[3] << 4);
  }
}

}  // namespace nnx::kernel

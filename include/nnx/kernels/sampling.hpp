#pragma once

#include <cmath>
#include <nnx/graph/integers.hpp>
#include <utility>

namespace nnx::detail {

/// Returns the weight of a sample at `distance` in Keys's cubic convolution with the coefficient `a`.
inline double compute_cubic_weight(double distance, double a) {
  const double d = std::abs(distance);
  if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? ((a * d - 5 * a) * d + 8 * a) * d - 4 * a : 0;
}

}  // namespace nnx::detail

namespace nnx::kernel {

/// The units of work to compute one term of a sample, in addition to one unit per channel.
inline constexpr int64_t sample_overhead = 8;

/// An interpolated sample, as pairs of a flat input index and its weight.
using weighted_indices = vec<std::pair<int64_t, double>>;

/// Extends the sample `outer` by one inner axis of `size` elements, along which the sample is `inner`.
inline weighted_indices combine_sample_axes(const weighted_indices& outer, int64_t size,
                                            const weighted_indices& inner) {
  weighted_indices combined;
  combined.reserve(check_list_length(std::ssize(outer) * std::ssize(inner)));
  for (const auto& [base, weight] : outer) {
    for (const auto& [index, factor] : inner) combined.emplace_back(base * size + index, weight * factor);
  }
  return combined;
}

/// Evaluates the sample `terms` on `plane`.
inline double compute_weighted_sum(const double* plane, const weighted_indices& terms) {
  double sum = 0;
  for (const auto& [index, weight] : terms) sum += plane[index] * weight;
  return sum;
}

}  // namespace nnx::kernel

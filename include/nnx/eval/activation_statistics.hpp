#pragma once

#include <bit>
#include <cmath>
#include <nnx/analysis/quantization.hpp>
#include <numeric>

/// Statistics of a float32 tensor over many evaluations. Their size does not depend on the number of samples.
namespace nnx::detail {

/// Calls `visit(channel, elements)` for each run of elements of `content` that have the same index on `axis`.
template <class Visit>
void for_each_channel_run(const tensor& content, std::optional<int64_t> axis, const Visit& visit) {
  const tensor aligned = content.as(element_type::f32);
  const float* data = aligned.data<float>();
  const float* end = data + content.element_count();
  const int64_t channel_count = axis ? content.shape()[*axis] : 1;
  const int64_t run_size = product(std::span(content.shape()).subspan(axis ? *axis + 1 : 0));
  while (data != end) {
    for (int64_t channel = 0; channel < channel_count; ++channel, data += run_size)
      visit(channel, std::span(data, run_size));
  }
}

/// Returns the smallest interval that contains `range` and `elements`. It is unbounded if an element is NaN.
inline interval extend_range(const interval& range, std::span<const float> elements) {
  float low = 0;
  float high = 0;
  bool has_nan = false;
  for (const float element : elements) {
    low = element < low ? element : low;
    high = element > high ? element : high;
    has_nan |= std::isnan(element);
  }
  return has_nan ? interval() : interval{std::min<double>(range.low, low), std::max<double>(range.high, high)};
}

/// The range and the power of each channel. Every range includes 0.
struct channel_statistics {
  int64_t axis = 0;
  vec<interval> ranges{};
  vec<double> square_sums{};
  /// The number of elements of each channel so far.
  int64_t count = 0;

  void update(const tensor& content) {
    ranges.resize(content.shape()[axis], {0, 0});
    square_sums.resize(ranges.size());
    count += content.element_count() / std::max<int64_t>(std::ssize(ranges), 1);
    for_each_channel_run(content, axis, [&](int64_t channel, std::span<const float> elements) {
      ranges[channel] = extend_range(ranges[channel], elements);
      square_sums[channel] += std::inner_product(elements.begin(), elements.end(), elements.begin(), 0.0F);
    });
  }
};

/// Chooses the range that a tensor is quantized to. Every range includes 0, which padding needs.
class range_observer {
 public:
  /// Records only the minimum and the maximum.
  range_observer() = default;

  /// Also records a histogram, in which an element at index `i` of `axis` counts `importance[i]` times.
  range_observer(std::optional<int64_t> axis, vec<double> importance)
      : axis_(axis), importance_(std::move(importance)), histogram_(2 * bins_per_sign) {}

  void update(const tensor& content) {
    double* histogram = histogram_.data();
    for_each_channel_run(content, axis_, [&](int64_t channel, std::span<const float> elements) {
      bounds_ = extend_range(bounds_, elements);
      if (histogram_.empty()) return;
      const double weight = importance_[channel];
      for (const float element : elements) histogram[std::bit_cast<std::uint32_t>(element) >> dropped_bits] += weight;
    });
  }

  /// Returns the range that excludes `100 - percentile` percent of the elements at each end.
  interval find_percentile_range(double percentile) const {
    if (histogram_.empty() || !bounds_.is_finite()) return bounds_;
    const double outlier_count = sum_bins(0, histogram_.size()) * (1 - percentile / 100);
    const auto find_limit = [&](size_t first_bin, double bound) {
      size_t bin = bins_per_sign - 1;
      double count = histogram_[first_bin + bin];
      while (bin > 0 && count <= outlier_count) count += histogram_[first_bin + --bin];
      return bin == 0 ? 0 : std::min(get_bin_start(bin + 1), bound);
    };
    return {-find_limit(bins_per_sign, -bounds_.low), find_limit(0, bounds_.high)};
  }

  /// Returns the range with the least sum of squared errors from rounding to 8 bits and from clipping.
  interval find_least_error_range() const {
    constexpr double step_count = 255;
    if (histogram_.empty() || !bounds_.is_finite()) return bounds_;
    // The first bin of each sign holds the zeros, which are exact.
    const double rounded_count = sum_bins(1, bins_per_sign) + sum_bins(bins_per_sign + 1, histogram_.size());
    const vec<range_limit> upper_limits = list_limits(0, bounds_.high);
    interval best_range = bounds_;
    double min_error = HUGE_VAL;
    for (const range_limit& lower : list_limits(bins_per_sign, -bounds_.low)) {
      for (const range_limit& upper : upper_limits) {
        const double step = (lower.magnitude + upper.magnitude) / step_count;
        const double squared_error = rounded_count * step * step / 12 + lower.clipping_error + upper.clipping_error;
        if (squared_error >= min_error) continue;
        min_error = squared_error;
        best_range = {-lower.magnitude, upper.magnitude};
      }
    }
    return best_range;
  }

 private:
  /// A bin is the sign, the exponent and four bits of the mantissa, so the bounds need not be known in advance.
  static constexpr unsigned dropped_bits = 19;
  static constexpr size_t bins_per_sign = size_t{1} << (31 - dropped_bits);

  struct range_limit {
    double magnitude;
    double clipping_error;
  };

  static double get_bin_start(size_t bin) {
    return std::bit_cast<float>(static_cast<std::uint32_t>(bin << dropped_bits));
  }

  double sum_bins(size_t first, size_t end) const {
    return std::accumulate(histogram_.begin() + first, histogram_.begin() + end, 0.0);
  }

  /// The candidates for one end of the range, in descending order from `bound`.
  vec<range_limit> list_limits(size_t first_bin, double bound) const {
    constexpr size_t candidate_count = 64;
    constexpr double candidate_ratio = 0.97;
    // Clipping errors have one sign and hit the most informative elements, so they do not average out.
    constexpr double clipping_penalty = 4;
    const size_t last_bin = std::bit_cast<std::uint32_t>(static_cast<float>(std::abs(bound))) >> dropped_bits;
    vec<range_limit> limits;
    for (double limit = bound; limits.size() < candidate_count; limit *= candidate_ratio) {
      double squared_error = 0;
      for (size_t bin = last_bin; bin > 0 && get_bin_start(bin + 1) > limit; --bin) {
        const double excess = std::min(get_bin_start(bin + 1), bound) - limit;
        squared_error += histogram_[first_bin + bin] * excess * excess;
      }
      limits.push_back({limit, clipping_penalty * squared_error});
    }
    return limits;
  }

  std::optional<int64_t> axis_;
  vec<double> importance_;
  vec<double> histogram_;
  interval bounds_{0, 0};
};

}  // namespace nnx::detail

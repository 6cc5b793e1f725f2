#pragma once

#include <algorithm>
#include <cmath>
#include <nnx/ops/matmul.hpp>
#include <nnx/ops/slicing.hpp>
#include <numbers>

namespace nnx::detail {

/// The parameters of a discrete Fourier transform.
struct fourier_plan {
  /// The length of the signal, which is truncated or padded with zeros to it.
  int64_t length;
  bool inverse;
  /// Whether the spectrum holds only the `length / 2 + 1` non-redundant bins of a real signal.
  bool one_sided;
};

/// Builds a discrete Fourier transform as one matrix product. `x` is [..., samples, components], with 1 component for
/// real data and 2 for complex data.
inline value make_fourier_transform(value x, const fourier_plan& plan) {
  constexpr int64_t max_length = 4096;
  if (plan.length < 1 || plan.length > max_length)
    decline("the Fourier transform has length ", plan.length,
            "; nnx lowers it to a matrix product, for lengths from 1 to ", max_length);
  const bool is_real_output = plan.inverse && plan.one_sided;
  const int64_t one_sided_length = plan.length / 2 + 1;
  const int64_t sample_count = std::min(x.size(-2).value(), is_real_output ? one_sided_length : plan.length);
  const int64_t component_count = x.size(-1).value();
  if (component_count != 1 && component_count != 2)
    fail("the last axis of the signal has size ", component_count, "; expected 1 (real) or 2 (complex)");
  const int64_t bin_count = plan.one_sided && !plan.inverse ? one_sided_length : plan.length;
  const int64_t output_component_count = is_real_output ? 1 : 2;
  // cos(2 * pi * i / (4 * length)), so that adding `length` to `i` is a quarter turn. Zeros must be exact: otherwise
  // their sign would decide whether the angle of a real bin is pi or -pi.
  constexpr double zero_tolerance = 1e-12;
  vec<double> cosines;
  for (int64_t i = 0; i < 4 * plan.length; ++i) {
    const double cosine = std::cos(std::numbers::pi / 2 * static_cast<double>(i) / static_cast<double>(plan.length));
    cosines.push_back(std::abs(cosine) < zero_tolerance ? 0 : cosine);
  }
  const int64_t column_count = bin_count * output_component_count;
  const auto generate_weights = [=, element = x.element()](size_t first, size_t count) {
    vec<double> elements;
    for (auto index = static_cast<int64_t>(first); elements.size() < count; ++index) {
      const int64_t sample = index / column_count / component_count;
      // The interior bins of a one-sided spectrum also represent their complex conjugates.
      const double weight = (is_real_output && sample != 0 && 2 * sample != plan.length ? 2 : 1) /
                            (plan.inverse ? static_cast<double>(plan.length) : 1);
      const int64_t phase = sample * (index % column_count / output_component_count) % plan.length;
      const int64_t quarter_turns = index / column_count % component_count - index % output_component_count;
      // The 8 quarter turns keep the table index non-negative.
      elements.push_back(
          weight * cosines[((plan.inverse ? 4 : -4) * phase + (8 + quarter_turns) * plan.length) % (4 * plan.length)]);
    }
    return tensor::list(elements).as(element).bytes();
  };
  const value flat_signal =
      make_dynamic_reshape(make_slice(x, -2, 0, sample_count), {make_shape(x, 0, -2), sample_count * component_count});
  const value weights = x.owner().constant(
      make_lazy_constant(x.element(), {sample_count * component_count, column_count}, 0, generate_weights));
  return make_dynamic_reshape(matrix_product(flat_signal, weights),
                              {make_shape(x, 0, -2), bin_count, output_component_count});
}

}  // namespace nnx::detail

#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <nnx/ops/quantization.hpp>
#include <optional>
#include <string_view>

namespace nnx::ops {

/// `fake_quantize(x, in_low, in_high, out_low, out_high)` rounds `x` to one of `levels` evenly spaced values in
/// [`in_low`, `in_high`], and returns the corresponding value in [`out_low`, `out_high`]. The operands have one
/// floating-point type and broadcast. Where a `quantize` and a `dequantize` op are equivalent, the builder adds those
/// instead.
struct fake_quantize {
  static constexpr std::string_view name = "fake_quantize";
  static constexpr op_kind kind = op_kind::elementwise;
  /// The number of quantization levels, at least 2.
  int64_t levels = 256;

  void attributes(attribute_visitor& visit) { visit("levels", levels); }

  facts infer(const operands& in) const {
    if (in.size() != 5) fail("fake_quantize: the input count is ", in.size(), "; expected 5");
    if (levels < 2) fail("fake_quantize: levels is ", levels, "; expected at least 2");
    return {{get_common_element_type(in), get_broadcast_shape(in)}};
  }

  values decompose(const call& in) const {
    const value x = in[0];
    const value in_low = in[1];
    const value in_high = in[2];
    const value out_low = in[3];
    const value out_high = in[4];
    const auto max_level = static_cast<double>(levels - 1);
    const value in_range =
        round((x - in_low) / (in_high - in_low) * max_level) / max_level * (out_high - out_low) + out_low;
    return {where(x <= min(in_low, in_high), out_low, where(x > max(in_low, in_high), out_high, in_range))};
  }

  values fold(const call& in) const {
    constexpr int64_t int8_level_count = 256;
    if (in.size() != 5 || in[0].element() != element_type::f32 || levels < 2 || levels > int8_level_count) return {};
    std::optional<quantization> input_parameters = find_quantization(in[0], in[1], in[2]);
    std::optional<quantization> output_parameters = find_quantization(in[0], in[3], in[4]);
    if (!input_parameters || !output_parameters) return {};
    // Use signed integers with the middle level at zero, which integer kernels require of weights.
    for (quantization* parameters : {&*input_parameters, &*output_parameters}) {
      for (int64_t& zero_point : parameters->zero_points) zero_point -= levels / 2;
    }
    const value bounded = levels == int8_level_count ? in[0] : min(max(in[0], in[1]), in[2]);
    return {make_dequantize(make_quantize(bounded, *input_parameters, element_type::i8), *output_parameters)};
  }

 private:
  /// Returns the quantization parameters for the range [`low`, `high`]. Returns nothing unless the range is constant,
  /// varies along at most one axis, and has zero as one of its levels.
  std::optional<quantization> find_quantization(value x, value low, value high) const {
    constexpr double rounding_tolerance = 1e-4;
    if (!low.is_constant() || !high.is_constant() || !x.known().has_rank()) return std::nullopt;
    const tensor spans = run_node(sub, {high.constant(), low.constant()})[0];
    const vec<double> lows = kernel::broadcast_to(low.constant().materialize(), spans.shape()).to_vector<double>();
    if (spans.rank() > x.rank() || spans.element_count() == 0) return std::nullopt;
    quantization parameters;
    if (spans.element_count() > 1) {
      const auto* max_size = std::ranges::max_element(spans.shape());
      parameters.axis = x.axis(max_size - spans.shape().end());
      if (x.size(parameters.axis) != spans.element_count() || *max_size != spans.element_count()) return std::nullopt;
    }
    for (const double span : spans.to_vector<double>()) {
      const double scale = span / static_cast<double>(levels - 1);
      const double zero_point = -lows[parameters.scales.size()] / scale;
      const bool is_valid_zero_point = std::abs(zero_point - std::round(zero_point)) <= rounding_tolerance &&
                                       zero_point > -0.5 && zero_point < static_cast<double>(levels) - 0.5;
      if (!is_valid_zero_point || scale < std::numeric_limits<float>::min()) return std::nullopt;
      parameters.scales.push_back(static_cast<float>(scale));
      parameters.zero_points.push_back(std::llround(zero_point));
    }
    return parameters;
  }
};

}  // namespace nnx::ops

#pragma once

#include <algorithm>
#include <cmath>
#include <nnx/ops/shape.hpp>
#include <numbers>
#include <string_view>

namespace nnx::ops {

/// `relu(x)` is `max(x, 0)`, elementwise, for a numeric `x`. It propagates NaN.
inline constexpr unary relu{"relu", detail::make_numeric_loops([](auto x) { return x > 0 || std::isnan(x) ? x : 0; }),
                            [](value x) { return max(x, 0.0); }};
/// `sigmoid(x)` is `1 / (1 + exp(-x))`, elementwise, for a floating-point `x`.
inline constexpr unary sigmoid{"sigmoid", detail::make_float_loops([](auto x) { return 1 / (1 + std::exp(-x)); }),
                               [](value x) { return 1 / (1 + exp(-x)); }};
/// `silu(x)` is `x * sigmoid(x)`, elementwise, for a floating-point `x`. It is also known as swish.
inline constexpr unary silu{"silu", detail::make_float_loops([](auto x) { return x / (1 + std::exp(-x)); }),
                            [](value x) { return x * sigmoid(x); }};

/// `softplus(x)` is `log(1 + exp(x))`, elementwise, for a floating-point `x`. It is computed in a form that does not
/// overflow.
inline constexpr unary softplus{
    "softplus", detail::make_float_loops([](auto x) { return (x > 0 ? x : 0) + std::log1p(std::exp(-std::abs(x))); }),
    [](value x) { return relu(x) + log(1 + exp(-abs(x))); }};

/// `clip(x, low?, high?)` is `min(max(x, low), high)`, elementwise. The operands have one numeric type and broadcast.
/// An omitted bound does not apply; where `low` exceeds `high`, the result is `high`.
struct clip {
  static constexpr std::string_view name = "clip";
  static constexpr op_kind kind = op_kind::elementwise;

  facts infer(const operands& in) const {
    fact result(get_common_element_type(in), get_broadcast_shape(in));
    if (in.size() == 2) map_symbols(in, result, [](const dims& x) { return x[0] + x[1] - minimum(x[0], x[1]); });
    return {result};
  }
  values decompose(const call& in) const {
    const value low = in[1];
    const value high = in[2];
    const value bounded_below = low ? max(in[0], low) : in[0];
    return {high ? min(bounded_below, high) : bounded_below};
  }
};

}  // namespace nnx::ops

namespace nnx {

/// Clips `x` to the range [`low`, `high`].
inline value clipped(value x, double low, double high) {
  return make(ops::clip{}, {x, make_scalar_like(x, low), make_scalar_like(x, high)});
}

/// The type rule of an op whose inputs have one floating-point type and whose output has the type and shape of its
/// first input.
inline facts same_float_type(const operands& in) {
  if (!is_float(detail::get_common_element_type(in)))
    decline("the input type is ", in[0].element, "; expected a floating-point type");
  return {in[0].type()};
}
}  // namespace nnx

namespace nnx::ops {

/// `hard_sigmoid(x)` is `clip(x * slope + offset, 0, 1)`, elementwise, for a floating-point `x`.
struct hard_sigmoid {
  static constexpr std::string_view name = "hard_sigmoid";
  static constexpr op_kind kind = op_kind::elementwise;
  /// The slope of the linear segment.
  float slope = 1.0F / 6;
  /// The result at `x = 0`.
  float offset = 0.5F;

  void attributes(attribute_visitor& visit) { visit("slope", slope)("offset", offset); }
  facts infer(const operands& in) const { return same_float_type(in); }
  values decompose(const call& in) const { return {clipped(in[0] * slope + offset, 0, 1)}; }
};

/// `hard_swish(x)` is `x * clip(x / 6 + 0.5, 0, 1)`, elementwise, for a floating-point `x`.
inline constexpr unary hard_swish{
    "hard_swish", detail::make_float_loops([](auto x) { return x * std::clamp<decltype(x)>(x / 6 + 0.5F, 0, 1); }),
    [](value x) { return x * make(hard_sigmoid{}, {x}); }};

/// `prelu(x, slope)` is `x * slope` where `x` is negative, and `x` elsewhere. The operands have one numeric type and
/// broadcast, so a per-channel slope for an NCHW input has the shape [channels, 1, 1].
struct prelu {
  static constexpr std::string_view name = "prelu";
  static constexpr op_kind kind = op_kind::elementwise;

  facts infer(const operands& in) const { return {{get_common_element_type(in), get_broadcast_shape(in)}}; }
  values decompose(const call& in) const { return {where(in[0] < 0, in[0] * in[1], in[0])}; }
};

/// `leaky_relu(x)` is `x * slope` where `x` is negative, and `x` elsewhere, for a floating-point `x`.
struct leaky_relu {
  static constexpr std::string_view name = "leaky_relu";
  static constexpr op_kind kind = op_kind::elementwise;
  /// The factor for negative inputs.
  float slope = 0;

  void attributes(attribute_visitor& visit) { visit("slope", slope); }
  facts infer(const operands& in) const { return same_float_type(in); }
  values decompose(const call& in) const { return {make(prelu{}, {in[0], make_scalar_like(in[0], slope)})}; }
};

/// `elu(x)` is `alpha * (exp(x) - 1)` where `x` is negative, and `x` elsewhere, for a floating-point `x`.
struct elu {
  static constexpr std::string_view name = "elu";
  static constexpr op_kind kind = op_kind::elementwise;
  /// The factor for negative inputs.
  float alpha = 1;

  void attributes(attribute_visitor& visit) { visit("alpha", alpha); }
  facts infer(const operands& in) const { return same_float_type(in); }
  values decompose(const call& in) const { return {where(in[0] < 0, (exp(in[0]) - 1) * alpha, in[0])}; }
};

/// `gelu(x)` is `x * (1 + erf(x / sqrt(2))) / 2`, elementwise, for a floating-point `x`.
struct gelu {
  static constexpr std::string_view name = "gelu";
  static constexpr op_kind kind = op_kind::elementwise;
  static constexpr double tanh_scale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  static constexpr double cubic_weight = 0.044715;
  /// Whether to compute `x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2` instead. nnx treats the two as
  /// different functions and never substitutes one for the other. Text form: `tanh_form`.
  bool use_tanh_approximation = false;

  void attributes(attribute_visitor& visit) { visit("tanh_form", use_tanh_approximation); }
  facts infer(const operands& in) const { return same_float_type(in); }
  /// The order of the ops matches the patterns that runtimes recognize and fuse.
  values decompose(const call& in) const {
    const value x = in[0];
    if (!use_tanh_approximation) return {x * (erf(x / std::numbers::sqrt2) + 1) * 0.5};
    const value half = x * 0.5;
    return {half * (tanh((x + pow(x, 3) * cubic_weight) * tanh_scale) + 1)};
  }
};

}  // namespace nnx::ops

#pragma once

#include <cmath>
#include <nnx/ops/activation.hpp>
#include <nnx/ops/normalization.hpp>
#include <nnx/passes/rule_helpers.hpp>
#include <numbers>

/// Rules that replace the decomposed form of a composite op, as exporters write it, by that op.
namespace nnx::rules {

/// Whether `actual` equals `expected` to about the precision of float32.
inline bool is_close(double actual, double expected) {
  constexpr double relative_tolerance = 1e-6;
  return std::abs(actual - expected) <= relative_tolerance * std::abs(expected);
}

/// A value as `coefficient * factors[0] * factors[1] * ...`, however its products and quotients are nested.
struct factorization {
  explicit factorization(value y) { collect_factors(y, 0); }

  bool matches(double expected_coefficient, const values& expected_factors) const {
    return is_close(coefficient, expected_coefficient) && factors == expected_factors;
  }

  double coefficient = 1;
  values factors;

 private:
  /// A constant of a higher rank could broadcast the result, so it counts as a factor.
  static std::optional<double> get_coefficient(value x) {
    return x.is_constant() && x.rank() <= 1 ? x.get_scalar() : std::nullopt;
  }

  void collect_factors(value y, int depth) {
    constexpr int max_depth = 4;
    const bool can_expand = depth == 0 || (depth < max_depth && has_one_use(y));
    if (const auto multiplier = get_coefficient(y)) {
      coefficient *= *multiplier;
    } else if (can_expand && ops::mul.made(y)) {
      collect_factors(y.input(0), depth + 1);
      collect_factors(y.input(1), depth + 1);
    } else if (const auto divisor = can_expand && ops::div.made(y) ? get_coefficient(y.input(1)) : std::nullopt) {
      coefficient /= *divisor;
      collect_factors(y.input(0), depth + 1);
    } else {
      factors.push_back(y);
    }
  }
};

/// Returns `x` if `y` is `x + addend` and has one use.
inline value match_scalar_addition(value y, double addend) {
  for (size_t i = 0; i < 2 && has_one_use(y) && ops::add.made(y); ++i) {
    if (const auto scalar = y.input(i).get_scalar(); scalar && is_close(*scalar, addend)) return y.input(1 - i);
  }
  return {};
}

/// Recognizes GELU, SiLU and hard-swish, which have the form `x * gate(x)`, and hard-sigmoid.
struct recognize_activations {
  static constexpr std::string_view op_names = "mul div";

  patch operator()(const node_call& node) const {
    const value y = node.output();
    if ((!ops::mul.made(y) && !ops::div.made(y)) || !is_float(y.element())) return {};
    const auto [coefficient, factors] = factorization(y);
    for (size_t i = 0; i < 2 && factors.size() == 2; ++i) {
      const value x = factors[i];
      const value gate = factors[1 - i];
      if (!has_one_use(gate) || !has_same_shape(x, y)) continue;
      if (is_close(coefficient, 1) && ops::sigmoid.made(gate) && gate.input(0) == x) return {ops::silu(x)};
      if (is_hard_sigmoid(gate, coefficient, x)) return {ops::hard_swish(x)};
      // GELU is `0.5 * x * (1 + curve)`, where the curve is `erf(x / sqrt(2))` or its approximation by `tanh`.
      const value curve = is_close(coefficient, 0.5) ? match_scalar_addition(gate, 1) : value();
      if (!has_one_use(curve)) continue;
      if (ops::erf.made(curve) && factorization(curve.input(0)).matches(1 / std::numbers::sqrt2, {x}))
        return {make(ops::gelu{}, {x})};
      if (ops::tanh.made(curve) && is_gelu_polynomial(factorization(curve.input(0)), x))
        return {make(ops::gelu{.use_tanh_approximation = true}, {x})};
    }
    const value x = factors.size() == 1 ? match_shifted_relu6(factors[0]) : value();
    if (!x || !is_close(coefficient, 1.0 / 6) || !has_same_shape(x, y)) return {};
    return {make(ops::hard_sigmoid{}, {x})};
  }

 private:
  /// Returns `x` if `gate` is `clip(x + 3, 0, 6)`.
  static value match_shifted_relu6(value gate) {
    const bool is_relu6 = get_single_use_producer<ops::clip>(gate) != nullptr && gate.input(1).get_scalar() == 0 &&
                          gate.input(2).get_scalar() == 6;
    return is_relu6 ? match_scalar_addition(gate.input(0), 3) : value();
  }

  /// Whether `coefficient * gate` is `clip(x + 3, 0, 6) / 6`.
  static bool is_hard_sigmoid(value gate, double coefficient, value x) {
    if (const auto* sigmoid = gate.get_producer_as<ops::hard_sigmoid>()) {
      return is_close(coefficient, 1) && is_close(sigmoid->slope, 1.0 / 6) && sigmoid->offset == 0.5F &&
             gate.input(0) == x;
    }
    return is_close(coefficient, 1.0 / 6) && match_shifted_relu6(gate) == x;
  }

  /// Whether `argument` is `sqrt(2 / pi) * (x + 0.044715 * x^3)`.
  static bool is_gelu_polynomial(const factorization& argument, value x) {
    if (!is_close(argument.coefficient, ops::gelu::tanh_scale) || argument.factors.size() != 1) return false;
    const value sum = argument.factors[0];
    if (!ops::add.made(sum) || (sum.input(0) != x && sum.input(1) != x)) return false;
    const factorization cubic_term(sum.input(sum.input(0) == x ? 1 : 0));
    const value power = cubic_term.factors.size() == 1 ? cubic_term.factors[0] : value();
    const bool uses_pow = ops::pow.made(power) && power.input(0) == x && power.input(1).get_scalar() == 3;
    return cubic_term.matches(ops::gelu::cubic_weight, uses_pow ? values{power} : values{x, x, x});
  }
};

/// Returns the first reduced axis, if `y` has one use and is a mean over trailing axes with `keep_dims`.
inline std::optional<int64_t> match_trailing_mean(value y) {
  const auto* mean = get_single_use_producer<ops::reduce>(y);
  if (mean == nullptr || mean->function != reducer::mean || !mean->keep_dims || mean->axes.empty()) return std::nullopt;
  const int64_t first_axis = y.rank() - std::ssize(mean->axes);
  return std::ranges::min(mean->axes) == first_axis ? std::optional(first_axis) : std::nullopt;
}

struct mean_square {
  /// The first reduced axis.
  int64_t axis;
  float epsilon;
  /// The number of inputs through which the square reads its operand.
  std::uint32_t use_count;
};

/// Matches `sum`, which may be absent, against `mean(x^2) + epsilon` over trailing axes.
inline std::optional<mean_square> match_mean_square(value x, value sum) {
  if (!has_one_use(sum) || !ops::add.made(sum) || sum.rank() != x.rank()) return std::nullopt;
  const size_t mean_index = sum.input(0).is_constant() ? 1 : 0;
  const auto axis = match_trailing_mean(sum.input(mean_index));
  const auto epsilon = sum.input(1 - mean_index).get_scalar();
  if (!axis || !epsilon) return std::nullopt;
  const value square = sum.input(mean_index).input(0);
  const bool uses_pow = ops::pow.made(square) && square.input(1).get_scalar() == 2;
  const bool uses_mul = ops::mul.made(square) && square.input(1) == x;
  if (!(uses_pow || uses_mul) || square.input(0) != x || !has_one_use(square)) return std::nullopt;
  return mean_square{*axis, static_cast<float>(*epsilon), uses_pow ? 1U : 2U};
}

/// Recognizes `(x - mean(x)) / sqrt(mean((x - mean(x))^2) + epsilon)` over trailing axes, and then its scale and bias.
struct recognize_layer_norm {
  static constexpr std::string_view op_names = "div mul add";

  patch operator()(const node_call& node) const {
    const value y = node.output();
    if (y.element() != element_type::f32) return {};
    if (ops::div.made(y)) return recognize_standardization(node[0], node[1]);
    for (size_t i = 0; i < 2 && (ops::mul.made(y) || ops::add.made(y)); ++i) {
      const value normalized = node[i];
      const value operand = node[1 - i];
      const auto* norm = get_single_use_producer<ops::layer_norm>(normalized);
      if (norm == nullptr) continue;
      const value scale = normalized.input(1);
      const value bias = normalized.input(2);
      if (bias || !operand.is_constant()) continue;
      if (operand.shape() != dims(normalized.shape().begin() + norm->axis, normalized.shape().end())) continue;
      if (ops::add.made(y)) return {make(*norm, {normalized.input(0), scale, operand})};
      if (!scale) return {make(*norm, {normalized.input(0), operand})};
    }
    return {};
  }

 private:
  static patch recognize_standardization(value centered, value deviation) {
    if (!ops::sub.made(centered) || !ops::sqrt.made(deviation) || !has_one_use(deviation)) return {};
    const value x = centered.input(0);
    const value mean = centered.input(1);
    const auto variance = match_mean_square(centered, deviation.input(0));
    if (!variance || match_trailing_mean(mean) != variance->axis || mean.input(0) != x) return {};
    // Only the division and the square may read `centered`.
    if (centered.use_count() != 1 + variance->use_count) return {};
    return {make(ops::layer_norm{variance->axis, variance->epsilon}, {x})};
  }
};

/// Recognizes `x / sqrt(mean(x^2) + epsilon)` over trailing axes, also as a product with a reciprocal or a power, and
/// then its scale.
struct recognize_rms_norm {
  static constexpr std::string_view op_names = "div mul";

  patch operator()(const node_call& node) const {
    const value y = node.output();
    if (y.element() != element_type::f32) return {};
    if (ops::div.made(y)) return recognize_normalization(node[0], match_square_root(node[1]));
    for (size_t i = 0; i < 2 && ops::mul.made(y); ++i) {
      const value x = node[i];
      const value factor = node[1 - i];
      const auto* norm = get_single_use_producer<ops::rms_norm>(x);
      if (norm != nullptr && !x.input(1) && factor.shape() == dims(x.shape().begin() + norm->axis, x.shape().end()))
        return {make(*norm, {x.input(0), factor})};
      if (patch normalized = recognize_normalization(x, match_inverse_square_root(factor)); !normalized.empty())
        return normalized;
    }
    return {};
  }

 private:
  static value match_square_root(value y) { return has_one_use(y) && ops::sqrt.made(y) ? y.input(0) : value(); }

  static value match_inverse_square_root(value y) {
    if (!has_one_use(y)) return {};
    if (ops::reciprocal.made(y)) return match_square_root(y.input(0));
    if (ops::div.made(y) && y.input(0).get_scalar() == 1) return match_square_root(y.input(1));
    return ops::pow.made(y) && y.input(1).get_scalar() == -0.5 ? y.input(0) : value();
  }

  static patch recognize_normalization(value x, value sum) {
    const auto statistic = match_mean_square(x, sum);
    return statistic ? patch{make(ops::rms_norm{statistic->axis, statistic->epsilon}, {x})} : patch{};
  }
};

}  // namespace nnx::rules

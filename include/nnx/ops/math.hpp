#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <nnx/ops/arithmetic.hpp>

namespace nnx::ops {

/// `abs(x)` is the absolute value of a numeric `x`, elementwise.
inline constexpr unary abs{
    .function = "abs",
    .loops = detail::make_float_loops([](auto x) { return std::abs(x); }) | detail::make_integer_loops([](auto x) {
               return x > 0 ? x : static_cast<decltype(x)>(0 - static_cast<std::uint64_t>(x));
             }),
    .symbolic_rule = [](const dim& x) {
      if (x.is_non_negative()) return x;
      return x.is_static() ? -x : dim::unknown();
    }};
/// `sign(x)` is -1, 0 or 1 according to the sign of a numeric `x`, elementwise. It propagates NaN.
inline constexpr unary sign{"sign", detail::make_numeric_loops([](auto x) {
                              if (x == 0 || std::isnan(x)) return x;
                              return static_cast<decltype(x)>(x > 0 ? 1 : -1);
                            })};
/// `floor(x)` rounds a floating-point `x` toward negative infinity, elementwise.
inline constexpr unary floor{"floor", detail::make_float_loops([](auto x) { return std::floor(x); })};
/// `ceil(x)` rounds a floating-point `x` toward positive infinity, elementwise.
inline constexpr unary ceil{"ceil", detail::make_float_loops([](auto x) { return std::ceil(x); }),
                            [](value x) { return -floor(-x); }};

/// `round(x)` rounds a floating-point `x` to the nearest integer, elementwise, with ties to even.
inline constexpr unary round{"round", detail::make_float_loops([](auto x) { return std::nearbyint(x); }), [](value x) {
                               const value lower = floor(x);
                               const value fraction = x - lower;
                               const value is_odd = lower - floor(lower * 0.5) * 2 > 0.5;
                               return where(logical_or(fraction > 0.5, logical_and(fraction >= 0.5, is_odd)), lower + 1,
                                            lower);
                             }};

/// `sqrt(x)` is the square root of a floating-point `x`, elementwise.
inline constexpr unary sqrt{"sqrt", detail::make_float_loops([](auto x) { return std::sqrt(x); })};
/// `reciprocal(x)` is `1 / x`, elementwise, for a floating-point `x`.
inline constexpr unary reciprocal{"reciprocal", detail::make_float_loops([](auto x) { return 1 / x; }),
                                  [](value x) { return 1 / x; }};
/// `exp(x)` is the natural exponential of a floating-point `x`, elementwise.
inline constexpr unary exp{"exp", detail::make_float_loops([](auto x) { return std::exp(x); })};
/// `log(x)` is the natural logarithm of a floating-point `x`, elementwise.
inline constexpr unary log{"log", detail::make_float_loops([](auto x) { return std::log(x); })};
/// `sin(x)` is the sine of a floating-point `x` in radians, elementwise.
inline constexpr unary sin{"sin", detail::make_float_loops([](auto x) { return std::sin(x); })};
/// `cos(x)` is the cosine of a floating-point `x` in radians, elementwise.
inline constexpr unary cos{"cos", detail::make_float_loops([](auto x) { return std::cos(x); })};
/// `tan(x)` is the tangent of a floating-point `x` in radians, elementwise.
inline constexpr unary tan{"tan", detail::make_float_loops([](auto x) { return std::tan(x); }),
                           [](value x) { return sin(x) / cos(x); }};
/// `asin(x)` is the arcsine of a floating-point `x`, elementwise.
inline constexpr unary asin{"asin", detail::make_float_loops([](auto x) { return std::asin(x); })};
/// `acos(x)` is the arccosine of a floating-point `x`, elementwise.
inline constexpr unary acos{"acos", detail::make_float_loops([](auto x) { return std::acos(x); })};
/// `atan(x)` is the arctangent of a floating-point `x`, elementwise.
inline constexpr unary atan{"atan", detail::make_float_loops([](auto x) { return std::atan(x); })};
/// `tanh(x)` is the hyperbolic tangent of a floating-point `x`, elementwise.
inline constexpr unary tanh{"tanh", detail::make_float_loops([](auto x) { return std::tanh(x); })};
/// `cosh(x)` is the hyperbolic cosine of a floating-point `x`, elementwise.
inline constexpr unary cosh{"cosh", detail::make_float_loops([](auto x) { return std::cosh(x); }),
                            [](value x) { return exp(x) * 0.5 + exp(-x) * 0.5; }};
/// `sinh(x)` is the hyperbolic sine of a floating-point `x`, elementwise.
inline constexpr unary sinh{"sinh", detail::make_float_loops([](auto x) { return std::sinh(x); }),
                            [](value x) { return tanh(x) * cosh(x); }};

/// Builds `log(1 + x)` from other ops. It compensates for the rounding error of the sum, so it is accurate near zero.
inline value log1p(value x) {
  const value sum = x + 1;
  const value y = log(sum) * (x / (sum - 1));
  if (x.element() == element_type::f64) return where(equal(sum, 1.0), x, y);
  // XNNPACK's logarithm has no relative accuracy near 1. Below this, three terms of the series are exact in float32.
  constexpr double series_limit = 1.0 / 128;
  return where(abs(x) < series_limit, x * (1 - x * (0.5 - x / 3)), y);
}

/// `asinh(x)` is the inverse hyperbolic sine of a floating-point `x`, elementwise.
inline constexpr unary asinh{"asinh", detail::make_float_loops([](auto x) { return std::asinh(x); }), [](value x) {
                               // Above this, asinh(x) is log(2 * x) to within rounding.
                               constexpr double large_threshold = 1e8;
                               const value magnitude = abs(x);
                               const value small_result = log1p(magnitude + x * x / (sqrt(x * x + 1) + 1));
                               return sign(x) *
                                      where(magnitude > large_threshold, log(magnitude) + std::log(2), small_result);
                             }};
/// `acosh(x)` is the inverse hyperbolic cosine of a floating-point `x`, elementwise.
inline constexpr unary acosh{"acosh", detail::make_float_loops([](auto x) { return std::acosh(x); }),
                             [](value x) { return log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)); }};
/// `atanh(x)` is the inverse hyperbolic tangent of a floating-point `x`, elementwise.
inline constexpr unary atanh{"atanh", detail::make_float_loops([](auto x) { return std::atanh(x); }),
                             [](value x) { return (log1p(x) - log1p(-x)) * 0.5; }};

/// `is_nan(x)` tests whether each element of a floating-point `x` is NaN. The output is boolean.
inline constexpr unary is_nan{.function = "is_nan",
                              .loops = detail::make_float_loops([](auto x) { return std::isnan(x); }),
                              .expansion = [](value x) { return logical_not(equal(x, x)); },
                              .is_predicate = true};

/// `erf(x)` is the Gauss error function of a floating-point `x`, elementwise. For a target that lacks it, it is
/// approximated to within 3e-7.
inline constexpr unary erf{
    .function = "erf",
    .loops = detail::make_float_loops([](auto x) { return std::erf(x); }),
    .expansion =
        [](value x) {
          if (x.element() == element_type::f64)
            decline("erf: the input type is f64, but the decomposition is accurate to float32 only");
          // erf(x) = tanh(x * p(x^2)). Unlike a form with 1 - exp(...), this keeps its relative accuracy near zero.
          // Beyond |x| = 4, erf(x) rounds to 1 or -1 in float32.
          constexpr std::array<double, 7> coefficients{1.12837933,      0.102767852,    -0.000188627225,
                                                       -0.000622641837, 8.87008962e-05, -5.83738492e-06,
                                                       1.51188546e-07};
          const value bounded = max(min(x, 4.0), -4.0);
          const value square = bounded * bounded;
          value sum = make_scalar_like(x, coefficients.back());
          for (size_t power = coefficients.size() - 1; power-- > 0;) sum = square * sum + coefficients[power];
          return tanh(bounded * sum);
        },
    .approximation_note = "erf is written as the tanh of a polynomial, which is within 3e-7 of it"};

}  // namespace nnx::ops

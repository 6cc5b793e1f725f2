#pragma once

#include <cmath>
#include <concepts>
#include <cstdint>
#include <nnx/ops/elementwise.hpp>
#include <string_view>
#include <type_traits>
#include <utility>

namespace nnx {
namespace detail {

// Rules for symbolic elements. A boolean result is 0, 1 or unknown.

inline dim infer_unknown_boolean(const dim& /*a*/, const dim& /*b*/) { return dim::unknown(); }
inline dim infer_less(const dim& a, const dim& b) {
  if ((b - a - 1).is_non_negative()) return 1;
  return (a - b).is_non_negative() ? dim(0) : dim::unknown();
}
inline dim infer_equal(const dim& a, const dim& b) {
  if (a == b) return 1;
  return infer_less(a, b) == 1 || infer_less(b, a) == 1 ? dim(0) : dim::unknown();
}
inline dim infer_quotient(const dim& a, const dim& b) {
  if (const auto exact = divide_exactly(a, b)) return *exact;
  return a.is_non_negative() && b.is_static() ? floor_divide(a, b.value()) : dim::unknown_integer();
}
inline dim infer_remainder(const dim& a, const dim& b) {
  if (divide_exactly(a, b)) return 0;
  return a.is_non_negative() && b.is_non_negative() ? dim::unknown() : dim::unknown_integer();
}

/// Rounds toward zero. The minimum value divided by -1 wraps around instead of overflowing.
template <class Integer>
Integer divide_integers(Integer a, Integer b) {
  if (b == 0) fail("integer division of ", a, " by zero");
  return std::is_signed_v<Integer> && b == Integer(-1) ? static_cast<Integer>(0 - static_cast<std::uint64_t>(a))
                                                       : a / b;
}

template <class T>
T compute_truncated_remainder(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<std::uint64_t>(a) - static_cast<std::uint64_t>(divide_integers(a, b)) * b);
  } else {
    return std::fmod(a, b);
  }
}

/// Exponentiation by squaring, which wraps around on overflow.
template <class Integer>
Integer compute_integer_power(Integer base, Integer exponent) {
  if (std::cmp_less(exponent, 0))
    return truncate_to_integer<Integer>(std::pow(static_cast<double>(base), static_cast<double>(exponent)));
  std::uint64_t result = 1;
  for (auto factor = static_cast<std::uint64_t>(base); exponent != 0; exponent /= 2, factor *= factor) {
    if (exponent % 2 != 0) result *= factor;
  }
  return static_cast<Integer>(result);
}

template <class Function>
constexpr ops::binary make_comparison_op(std::string_view name, Function function,
                                         dim (*symbolic_rule)(const dim&, const dim&),
                                         value (*expansion)(value, value) = nullptr) {
  return {.function = name,
          .loops = make_numeric_loops(function),
          .symbolic_rule = symbolic_rule,
          .expansion = expansion,
          .is_predicate = true};
}

/// Returns loops for all numeric types, in which integer overflow wraps around.
template <class Function>
constexpr auto make_wrapping_loops(Function function) {
  return make_float_loops(function) | make_unsigned_loops(function);
}

}  // namespace detail

namespace ops {

/// `add(a, b)` is `a + b`, elementwise. The operands have one numeric type and broadcast. Integers wrap around.
inline constexpr binary add{"add", detail::make_wrapping_loops([](auto a, auto b) { return a + b; }),
                            [](const dim& a, const dim& b) { return a + b; }};
/// `sub(a, b)` is `a - b`, elementwise. The operands have one numeric type and broadcast. Integers wrap around.
inline constexpr binary sub{"sub", detail::make_wrapping_loops([](auto a, auto b) { return a - b; }),
                            [](const dim& a, const dim& b) { return a - b; }};
/// `mul(a, b)` is `a * b`, elementwise. The operands have one numeric type and broadcast. Integers wrap around.
inline constexpr binary mul{"mul", detail::make_wrapping_loops([](auto a, auto b) { return a * b; }),
                            [](const dim& a, const dim& b) { return a * b; }};
/// `div(a, b)` is `a / b`, elementwise. The operands have one numeric type and broadcast. Integer division rounds
/// toward zero, and is an error if `b` is zero.
inline constexpr binary div{
    "div", detail::make_float_loops([](auto a, auto b) {
             return a / b;
           }) | detail::make_integer_loops([](auto a, auto b) { return detail::divide_integers(a, b); }),
    detail::infer_quotient};
/// `pow(a, b)` raises `a` to the power `b`, elementwise. The operands have one numeric type and broadcast.
inline constexpr binary pow{
    "pow", detail::make_float_loops([](auto a, auto b) { return b == 2 ? a * a : std::pow(a, b); }) |
               detail::make_integer_loops([](auto a, auto b) { return detail::compute_integer_power(a, b); })};
/// `neg(x)` is `-x`, elementwise, for a numeric `x`.
inline constexpr unary neg{.function = "neg",
                           .loops = detail::make_wrapping_loops([](auto x) { return -x; }),
                           .symbolic_rule = [](const dim& x) { return -x; }};

/// `not(x)` is the logical negation of a boolean `x`, elementwise.
inline constexpr unary logical_not{
    .function = "not",
    .loops = detail::make_unsigned_loops([](auto x) { return x == 0; }),
    .is_predicate = true,
    .symbolic_rule = [](const dim& x) { return x.is_static() ? dim(x == 0) : dim::unknown(); }};
/// `and(a, b)` is the logical conjunction, elementwise. The operands are boolean and broadcast.
inline constexpr binary logical_and{
    .function = "and",
    .loops = detail::make_unsigned_loops([](auto a, auto b) { return a != 0 && b != 0; }),
    .symbolic_rule = [](const dim& a, const dim& b) { return a == 0 || b == 0 ? dim(0) : dim::unknown(); },
    .is_predicate = true};
/// `or(a, b)` is the logical disjunction, elementwise. The operands are boolean and broadcast.
inline constexpr binary logical_or{
    .function = "or",
    .loops = detail::make_unsigned_loops([](auto a, auto b) { return a != 0 || b != 0; }),
    .symbolic_rule = [](const dim& a, const dim& b) { return a == 1 || b == 1 ? dim(1) : dim::unknown(); },
    .is_predicate = true};
/// `xor(a, b)` is the logical exclusive or, elementwise. The operands are boolean and broadcast.
inline constexpr binary logical_xor{
    .function = "xor",
    .loops = detail::make_unsigned_loops([](auto a, auto b) { return (a != 0) != (b != 0); }),
    .symbolic_rule = detail::infer_unknown_boolean,
    .expansion = [](value a, value b) { return logical_and(logical_or(a, b), logical_not(logical_and(a, b))); },
    .is_predicate = true};

/// `equal(a, b)` is `a == b`, elementwise. The operands have one type and broadcast. The output is boolean.
inline constexpr binary equal =
    detail::make_comparison_op("equal", [](auto a, auto b) { return a == b; }, detail::infer_equal);
/// `less(a, b)` is `a < b`, elementwise. The operands have one type and broadcast. The output is boolean.
inline constexpr binary less =
    detail::make_comparison_op("less", [](auto a, auto b) { return a < b; }, detail::infer_less);
/// `greater(a, b)` is `a > b`, elementwise. The operands have one type and broadcast. The output is boolean.
inline constexpr binary greater = detail::make_comparison_op(
    "greater", [](auto a, auto b) { return a > b; },
    [](const dim& a, const dim& b) { return detail::infer_less(b, a); }, [](value a, value b) { return less(b, a); });
/// `less_equal(a, b)` is `a <= b`, elementwise. The operands have one type and broadcast. The output is boolean.
inline constexpr binary less_equal = detail::make_comparison_op(
    "less_equal", [](auto a, auto b) { return a <= b; },
    [](const dim& a, const dim& b) { return detail::infer_less(a, b + 1); },
    [](value a, value b) { return logical_or(less(a, b), equal(a, b)); });
/// `greater_equal(a, b)` is `a >= b`, elementwise. The operands have one type and broadcast. The output is boolean.
inline constexpr binary greater_equal = detail::make_comparison_op(
    "greater_equal", [](auto a, auto b) { return a >= b; },
    [](const dim& a, const dim& b) { return detail::infer_less(b, a + 1); },
    [](value a, value b) { return less_equal(b, a); });

/// `min(a, b)` is the elementwise minimum. The operands have one numeric type and broadcast. It propagates NaN.
inline constexpr binary min{
    "min", detail::make_numeric_loops([](auto a, auto b) { return a < b || std::isnan(a) ? a : b; }),
    [](const dim& a, const dim& b) { return minimum(a, b); }, [](value a, value b) { return where(less(a, b), a, b); }};
/// `max(a, b)` is the elementwise maximum. The operands have one numeric type and broadcast. It propagates NaN.
inline constexpr binary max{"max",
                            detail::make_numeric_loops([](auto a, auto b) { return a > b || std::isnan(a) ? a : b; }),
                            [](const dim& a, const dim& b) { return a + b - minimum(a, b); },
                            [](value a, value b) { return where(less(b, a), a, b); }};

/// `bit_not(x)` is the bitwise complement of an integer `x`, elementwise.
inline constexpr unary bit_not{"bit_not", detail::make_unsigned_loops([](auto x) { return ~x; })};
/// `bit_and(a, b)` is `a & b`, elementwise. The operands have one integer type and broadcast.
inline constexpr binary bit_and{"bit_and", detail::make_unsigned_loops([](auto a, auto b) { return a & b; })};
/// `bit_or(a, b)` is the bitwise or, elementwise. The operands have one integer type and broadcast.
inline constexpr binary bit_or{"bit_or", detail::make_unsigned_loops([](auto a, auto b) { return a | b; })};
/// `bit_xor(a, b)` is `a ^ b`, elementwise. The operands have one integer type and broadcast.
inline constexpr binary bit_xor{"bit_xor", detail::make_unsigned_loops([](auto a, auto b) { return a ^ b; })};
/// `shift_left(a, b)` is `a << b`, elementwise. The operands have one unsigned integer type and broadcast. A shift by
/// the bit width or more gives 0.
inline constexpr binary shift_left{
    "shift_left", detail::make_unsigned_loops([](std::uint64_t a, std::uint64_t b) { return b < 64 ? a << b : 0; })};
/// `shift_right(a, b)` is `a >> b`, elementwise. The operands have one unsigned integer type and broadcast. A shift by
/// the bit width or more gives 0.
inline constexpr binary shift_right{
    "shift_right", detail::make_unsigned_loops([](std::uint64_t a, std::uint64_t b) { return b < 64 ? a >> b : 0; })};

}  // namespace ops

namespace detail {

/// The operands of an operator on `value`s: two values, or a value and a number that is converted to its element type.
template <class A, class B>
concept value_operands = (std::same_as<A, value> && (std::same_as<B, value> || std::is_arithmetic_v<B>)) ||
                         (std::is_arithmetic_v<A> && std::same_as<B, value>);

}  // namespace detail

// clang-format off
/// Builds `ops::add`. In each binary operator, one operand may be a number, which takes the other's element type.
template <class A, class B> requires detail::value_operands<A, B> value operator+(A a, B b) { return ops::add(a, b); }
/// Builds `ops::sub`.
template <class A, class B> requires detail::value_operands<A, B> value operator-(A a, B b) { return ops::sub(a, b); }
/// Builds `ops::mul`.
template <class A, class B> requires detail::value_operands<A, B> value operator*(A a, B b) { return ops::mul(a, b); }
/// Builds `ops::div`.
template <class A, class B> requires detail::value_operands<A, B> value operator/(A a, B b) { return ops::div(a, b); }
/// Builds `ops::less`.
template <class A, class B> requires detail::value_operands<A, B> value operator<(A a, B b) { return ops::less(a, b); }
/// Builds `ops::greater`.
template <class A, class B> requires detail::value_operands<A, B> value operator>(A a, B b) { return ops::greater(a, b); }
/// Builds `ops::less_equal`.
template <class A, class B> requires detail::value_operands<A, B> value operator<=(A a, B b) { return ops::less_equal(a, b); }
/// Builds `ops::greater_equal`.
template <class A, class B> requires detail::value_operands<A, B> value operator>=(A a, B b) { return ops::greater_equal(a, b); }
// clang-format on

/// Builds `ops::neg`.
inline value operator-(value x) { return ops::neg(x); }

namespace ops {

/// `trunc_mod(a, b)` is the elementwise remainder with the sign of `a`, as in C. The operands have one numeric type and
/// broadcast.
inline constexpr binary trunc_mod{
    "trunc_mod", detail::make_numeric_loops([](auto a, auto b) { return detail::compute_truncated_remainder(a, b); }),
    detail::infer_remainder};

/// `floor_mod(a, b)` is the elementwise remainder with the sign of `b`, as in Python. The operands have one numeric
/// type and broadcast.
inline constexpr binary floor_mod{
    "floor_mod", detail::make_numeric_loops([](auto a, auto b) {
      const auto remainder = detail::compute_truncated_remainder(a, b);
      return remainder != 0 && (remainder > 0) != (b > 0) ? remainder + b : remainder;
    }),
    detail::infer_remainder, [](value a, value b) {
      const value remainder = trunc_mod(a, b);
      return where(logical_or(logical_and(remainder < 0, b > 0), logical_and(remainder > 0, b < 0)), remainder + b,
                   remainder);
    }};

}  // namespace ops
}  // namespace nnx

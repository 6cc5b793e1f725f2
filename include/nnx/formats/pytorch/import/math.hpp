#pragma once

#include <nnx/formats/pytorch/import/rule.hpp>
#include <numbers>

/// Elementwise functions of one tensor.
namespace nnx::formats::pytorch {

/// Applies the core op `Op` in the type of the result, to which an integer input is converted.
template <const ops::unary& Op>
value import_unary(const source_node& node) {
  return Op(node.cast_to_result(node.self()));
}

/// The input in the type of the result, but at least `f32`, so that a formula of several ops rounds only once.
inline value get_wide_input(const source_node& node) { return promote_to_f32(node.cast_to_result(node.self())); }

template <value (*Formula)(value)>
value import_formula(const source_node& node) {
  return node.cast_to_result(Formula(get_wide_input(node)));
}

/// Rounding leaves integers unchanged.
template <const auto& Round>
value import_rounding(const source_node& node) {
  return is_float(node.self().element()) ? Round(node.self()) : node.self();
}

template <value (*Predicate)(value)>
value import_float_test(const source_node& node) {
  return Predicate(cast_to(node.self(), promote_types(node.self().element(), element_type::f32)));
}

inline value make_trunc(value x) { return where(x < 0, ops::ceil(x), ops::floor(x)); }
inline value make_fraction(value x) { return x - make_trunc(x); }
inline value make_rsqrt(value x) { return ops::reciprocal(ops::sqrt(x)); }
inline value make_expm1(value x) { return lowering::import_expm1(call(x.owner(), {x}))[0]; }

inline value make_exp2(value x) { return ops::pow(2.0, x); }
inline value make_log2(value x) { return ops::log(x) / std::numbers::ln2; }
inline value make_log10(value x) { return ops::log(x) / std::numbers::ln10; }
inline value make_square(value x) { return x * x; }
inline value convert_to_radians(value x) { return x * (std::numbers::pi / 180); }
inline value convert_to_degrees(value x) { return x * (180 / std::numbers::pi); }
inline value make_sinc(value x) {
  return where(ops::equal(x, 0.0), make_scalar_like(x, 1), ops::sin(x * std::numbers::pi) / (x * std::numbers::pi));
}

inline value make_log1p(value x) { return lowering::import_log1p(call(x.owner(), {x}))[0]; }
inline value is_nan(value x) { return ops::is_nan(x); }
inline value is_infinite(value x) { return ops::equal(ops::abs(x), HUGE_VAL); }
inline value is_finite(value x) { return ops::abs(x) < HUGE_VAL; }
inline value is_positive_infinity(value x) { return ops::equal(x, HUGE_VAL); }
inline value is_negative_infinity(value x) { return ops::equal(x, -HUGE_VAL); }
/// The reciprocal reveals the sign of a zero.
inline value has_sign_bit(value x) { return ops::logical_or(x < 0, 1 / x < 0); }

inline value cast_to_bool(value x) { return cast_to(x, element_type::boolean); }

inline value import_round_to_decimals(const source_node& node) {
  const int64_t decimals = node.get_int("decimals");
  const double factor = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  const value x = get_wide_input(node);
  return node.cast_to_result(decimals < 0 ? ops::round(x / factor) * factor : ops::round(x * factor) / factor);
}

inline double get_largest_finite(element_type element) {
  constexpr double largest_f16 = 65504;
  constexpr double largest_bf16 = 0x1.fep127;
  if (element == element_type::f16) return largest_f16;
  if (element == element_type::bf16) return largest_bf16;
  return element == element_type::f32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
}

inline value import_nan_to_num(const source_node& node) {
  const value x = node.self();
  node.ignore("nan posinf neginf");
  if (!is_float(x.element())) return x;
  const double largest = get_largest_finite(x.element());
  value y = where(ops::is_nan(x), make_scalar_like(x, node.get_double("nan", 0)), x);
  y = where(is_positive_infinity(x), make_scalar_like(x, node.get_double("posinf", largest)), y);
  return where(is_negative_infinity(x), make_scalar_like(x, node.get_double("neginf", -largest)), y);
}

inline value import_logit(const source_node& node) {
  const double epsilon = node.get_double("eps", -1);
  const value x = epsilon < 0 ? get_wide_input(node) : clipped(get_wide_input(node), epsilon, 1 - epsilon);
  return node.cast_to_result(ops::log(x / (1 - x)));
}

inline value import_bitwise_not(const source_node& node) {
  return node.self().element() == element_type::boolean ? ops::logical_not(node.self()) : ops::bit_not(node.self());
}

inline void add_math_rules(import_table& table) {
  add_overloads(
      table, {
                 {"abs absolute", import_unary<ops::abs>},
                 {"acos arccos", import_unary<ops::acos>},
                 {"acosh arccosh", import_unary<ops::acosh>},
                 {"asin arcsin", import_unary<ops::asin>},
                 {"asinh arcsinh", import_unary<ops::asinh>},
                 {"atan arctan", import_unary<ops::atan>},
                 {"atanh arctanh", import_unary<ops::atanh>},
                 {"cos", import_unary<ops::cos>},
                 {"cosh", import_unary<ops::cosh>},
                 {"erf special_erf", import_unary<ops::erf>},
                 {"exp", import_unary<ops::exp>},
                 {"log", import_unary<ops::log>},
                 {"neg negative", import_unary<ops::neg>},
                 {"reciprocal", import_unary<ops::reciprocal>},
                 {"sign sgn", import_unary<ops::sign>},
                 {"sin", import_unary<ops::sin>},
                 {"sinh", import_unary<ops::sinh>},
                 {"sqrt", import_unary<ops::sqrt>},
                 {"tan", import_unary<ops::tan>},
                 {"tanh", import_unary<ops::tanh>},
                 {"deg2rad", import_formula<convert_to_radians>},
                 {"exp2 special_exp2", import_formula<make_exp2>},
                 {"expm1 special_expm1", import_formula<make_expm1>},
                 {"frac", import_formula<make_fraction>},
                 {"log10", import_formula<make_log10>},
                 {"log1p special_log1p", import_formula<make_log1p>},
                 {"log2", import_formula<make_log2>},
                 {"rad2deg", import_formula<convert_to_degrees>},
                 {"rsqrt", import_formula<make_rsqrt>},
                 {"sinc special_sinc", import_formula<make_sinc>},
                 {"square", import_formula<make_square>},
                 {"ceil", import_rounding<ops::ceil>},
                 {"floor", import_rounding<ops::floor>},
                 {"round", import_rounding<ops::round>},
                 {"trunc fix", import_rounding<make_trunc>},
                 {"isfinite", import_float_test<is_finite>},
                 {"isinf", import_float_test<is_infinite>},
                 {"isnan", import_float_test<is_nan>},
                 {"isneginf", import_float_test<is_negative_infinity>},
                 {"isposinf", import_float_test<is_positive_infinity>},
                 {"signbit", import_float_test<has_sign_bit>},
                 {"round.decimals", import_round_to_decimals},
                 {"nan_to_num", import_nan_to_num},
                 {"logit special_logit", import_logit},
                 {"bitwise_not", import_bitwise_not},
                 {"logical_not", [](const source_node& node) { return ops::logical_not(cast_to_bool(node.self())); }},
             });
}

}  // namespace nnx::formats::pytorch

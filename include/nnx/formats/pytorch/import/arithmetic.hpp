#pragma once

#include <nnx/formats/pytorch/import/math.hpp>

/// Elementwise functions of several operands, each of which may be a tensor or a Python number.
namespace nnx::formats::pytorch {

/// The first two arguments, in their promoted type.
inline std::pair<value, value> get_operand_pair(const source_node& node) {
  const element_type element = node.get_compute_type({node.get_name(0), node.get_name(1)});
  return {node.get_as(node.get_name(0), element), node.get_as(node.get_name(1), element)};
}

template <const auto& Function>
value import_binary(const source_node& node) {
  const auto [a, b] = get_operand_pair(node);
  return node.cast_to_result(Function(a, b));
}

/// For an op that is `BooleanOp` on booleans, and `Op` on numbers.
template <const ops::binary& Op, const ops::binary& BooleanOp>
value import_binary_or_logical(const source_node& node) {
  const auto [a, b] = get_operand_pair(node);
  return node.cast_to_result(a.element() == element_type::boolean ? BooleanOp(a, b) : Op(a, b));
}

/// Few targets order booleans.
template <const ops::binary& Op>
value import_ordering(const source_node& node) {
  const auto [a, b] = get_operand_pair(node);
  return a.element() == element_type::boolean ? Op(lowering::cast_to_i32(a), lowering::cast_to_i32(b)) : Op(a, b);
}

template <const ops::binary& Op>
value import_logical(const source_node& node) {
  return Op(cast_to_bool(node.self()), cast_to_bool(node["other"]));
}

/// Returns `x` times the number `name`, whose default is 1.
inline value scale_by(const source_node& node, std::string_view name, value x) {
  return node.has_default(name, 1) ? x : x * node.get_as(name, x.element());
}

inline value import_add(const source_node& node) {
  const auto [a, b] = get_operand_pair(node);
  return node.cast_to_result(a.element() == element_type::boolean ? ops::logical_or(a, b)
                                                                  : a + scale_by(node, "alpha", b));
}

template <bool IsReversed>
value import_subtract(const source_node& node) {
  const auto [a, b] = get_operand_pair(node);
  return node.cast_to_result(IsReversed ? b - scale_by(node, "alpha", a) : a - scale_by(node, "alpha", b));
}

/// As in Python, a float quotient follows from the remainder: 1 // 0.1 is 9, although 1 / 0.1 rounds to 10.
inline value make_python_floor_divide(value a, value b) {
  if (!is_float(a.element())) return make_floor_quotient(a, b);
  const value quotient = ops::round((a - ops::floor_mod(a, b)) / b);
  return b.get_scalar().value_or(0) != 0 ? quotient : where(ops::equal(b, 0.0), a / b, quotient);
}

inline value import_divide(const source_node& node) {
  const auto [a, b] = get_operand_pair(node);
  if (!node.has("rounding_mode")) return node.cast_to_result(a / b);
  if (node.get_choice("rounding_mode", "trunc floor") == 1) return node.cast_to_result(make_python_floor_divide(a, b));
  return node.cast_to_result(is_float(a.element()) ? make_trunc(a / b) : a / b);
}

inline value make_power(value base, value exponent) {
  const std::optional<double> number = exponent.rank() == 0 ? exponent.get_scalar() : std::nullopt;
  if (number == 1) return base;
  if (number == 0.5) return ops::sqrt(base);
  return number == -0.5 ? make_rsqrt(base) : ops::pow(base, exponent);
}

inline value make_not_equal(value a, value b) { return ops::logical_not(ops::equal(a, b)); }
inline value make_atan2(value y, value x) { return lowering::import_atan2(call(y.owner(), {y, x}))[0]; }
inline value make_copysign(value a, value b) { return where(has_sign_bit(b), -ops::abs(a), ops::abs(a)); }
inline value make_xlogy(value a, value b) { return where(ops::equal(a, 0.0), make_scalar_like(a, 0), a * ops::log(b)); }
inline value make_heaviside(value a, value b) { return where(ops::equal(a, 0.0), b, cast_to(a > 0, a.element())); }

/// The ratio keeps the squares from overflowing.
inline value make_hypot(value a, value b) {
  const value larger = ops::max(ops::abs(a), ops::abs(b));
  const value ratio = ops::min(ops::abs(a), ops::abs(b)) / where(larger > 0, larger, make_scalar_like(a, 1));
  return larger * ops::sqrt(ratio * ratio + 1);
}

inline value make_log_add_exp(value a, value b) {
  // Equal infinities have no difference.
  const value distance = where(ops::equal(a, b), make_scalar_like(a, 0), ops::abs(a - b));
  return ops::max(a, b) + ops::log1p(ops::exp(-distance));
}

/// As `Op`, but a NaN operand yields the other one.
template <const ops::binary& Op>
value make_nan_ignoring(value a, value b) {
  return is_float(a.element()) ? where(ops::is_nan(a), b, where(ops::is_nan(b), a, Op(a, b))) : Op(a, b);
}

/// `2^count` for counts from 0 to `max_count`. Any other count gives `fallback`.
inline value make_power_of_two(value count, int64_t max_count, int64_t fallback) {
  integers powers;
  for (int64_t i = 0; i <= max_count; ++i) powers.push_back(static_cast<int64_t>(std::uint64_t{1} << i));
  powers.push_back(fallback);
  const value index = cast_to_i64(count);
  return make_gather(count.owner().make_i64_list(powers), 0, clipped(index, -1, static_cast<double>(max_count + 1)));
}

inline value make_left_shift(value x, value count) {
  return x * cast_to(make_power_of_two(count, bit_width(x.element()) - 1, 0), x.element());
}

/// An arithmetic shift. 2^63 is not an `i64`, so a longer shift takes a second division.
inline value make_right_shift(value x, value count) {
  constexpr int64_t max_count = 62;
  const value divisor = make_power_of_two(count, max_count, int64_t{1} << max_count);
  const value quotient = make_floor_quotient(cast_to_i64(x), divisor);
  const value is_longer = ops::logical_or(cast_to_i64(count) < 0, cast_to_i64(count) > max_count);
  return cast_to(is_longer.get_scalar() == 0 ? quotient : make_floor_quotient(quotient, cast_to_i64(is_longer) + 1),
                 x.element());
}

inline value import_clamp(const source_node& node) {
  const value low = node.get_as_result("min");
  const value high = node.get_as_result("max");
  const value x = node.cast_to_result(node.self());
  return make(ops::clip{}, {x, low, high});
}

inline value import_where(const source_node& node) {
  return where(cast_to_bool(node["condition"]), node.get_as_result("self"), node.get_as_result("other"));
}

inline value import_lerp(const source_node& node) {
  const element_type element = node.get_compute_type({"self", "end", "weight"});
  const value start = node.get_as("self", element);
  const value end = node.get_as("end", element);
  const value weight = node.get_as("weight", element);
  // Each form is exact at its own end.
  return node.cast_to_result(
      where(ops::abs(weight) < 0.5, start + weight * (end - start), end - (end - start) * (1 - weight)));
}

/// `self + value * Op(tensor1, tensor2)`
template <const ops::binary& Op>
value import_add_scaled(const source_node& node) {
  const element_type element = node.get_compute_type({"self", "tensor1", "tensor2", "value"});
  const value term = Op(scale_by(node, "value", node.get_as("tensor1", element)), node.get_as("tensor2", element));
  return node.cast_to_result(node.get_as("self", element) + term);
}

inline value import_is_close(const source_node& node) {
  const element_type element = promote_types(node.self().element(), element_type::f32);
  const value a = node.get_as("self", element);
  const value b = node.get_as("other", element);
  const value distance = ops::abs(a - b);
  const value tolerance = ops::abs(b) * node.get_double("rtol", 1e-5) + node.get_double("atol", 1e-8);
  const value is_close =
      ops::logical_or(ops::equal(a, b), ops::logical_and(is_finite(distance), distance <= tolerance));
  return node.get_bool("equal_nan") ? ops::logical_or(is_close, ops::logical_and(ops::is_nan(a), ops::is_nan(b)))
                                    : is_close;
}

inline void add_arithmetic_rules(import_table& table) {
  add_overloads(
      table,
      {
          {"add.Tensor add.Scalar", import_add},
          {"sub.Tensor sub.Scalar subtract.Tensor subtract.Scalar", import_subtract<false>},
          {"rsub.Tensor rsub.Scalar", import_subtract<true>},
          {"mul.Tensor mul.Scalar multiply.Tensor multiply.Scalar",
           import_binary_or_logical<ops::mul, ops::logical_and>},
          {"div.Tensor div.Scalar div.Tensor_mode div.Scalar_mode divide.Tensor divide.Scalar divide.Tensor_mode "
           "divide.Scalar_mode true_divide.Tensor true_divide.Scalar",
           import_divide},
          {"floor_divide floor_divide.Scalar", import_binary<make_python_floor_divide>},
          {"remainder.Tensor remainder.Scalar remainder.Scalar_Tensor", import_binary<ops::floor_mod>},
          {"fmod.Tensor fmod.Scalar", import_binary<ops::trunc_mod>},
          {"pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar float_power.Tensor_Tensor float_power.Tensor_Scalar "
           "float_power.Scalar",
           import_binary<make_power>},
          {"maximum max.other", import_binary_or_logical<ops::max, ops::logical_or>},
          {"minimum min.other", import_binary_or_logical<ops::min, ops::logical_and>},
          {"fmax", import_binary<make_nan_ignoring<ops::max>>},
          {"fmin", import_binary<make_nan_ignoring<ops::min>>},
          {"atan2 arctan2", import_binary<make_atan2>},
          {"copysign.Tensor copysign.Scalar", import_binary<make_copysign>},
          {"heaviside", import_binary<make_heaviside>},
          {"hypot", import_binary<make_hypot>},
          {"logaddexp", import_binary<make_log_add_exp>},
          {"xlogy.Tensor xlogy.Scalar_Self xlogy.Scalar_Other", import_binary<make_xlogy>},
          {"eq.Tensor eq.Scalar", import_binary<ops::equal>},
          {"ne.Tensor ne.Scalar not_equal.Tensor not_equal.Scalar", import_binary<make_not_equal>},
          {"lt.Tensor lt.Scalar less.Tensor less.Scalar", import_ordering<ops::less>},
          {"le.Tensor le.Scalar less_equal.Tensor less_equal.Scalar", import_ordering<ops::less_equal>},
          {"gt.Tensor gt.Scalar greater.Tensor greater.Scalar", import_ordering<ops::greater>},
          {"ge.Tensor ge.Scalar greater_equal.Tensor greater_equal.Scalar", import_ordering<ops::greater_equal>},
          {"logical_and", import_logical<ops::logical_and>},
          {"logical_or", import_logical<ops::logical_or>},
          {"logical_xor", import_logical<ops::logical_xor>},
          {"bitwise_and.Tensor bitwise_and.Scalar bitwise_and.Scalar_Tensor __and__.Tensor __and__.Scalar",
           import_binary_or_logical<ops::bit_and, ops::logical_and>},
          {"bitwise_or.Tensor bitwise_or.Scalar bitwise_or.Scalar_Tensor __or__.Tensor __or__.Scalar",
           import_binary_or_logical<ops::bit_or, ops::logical_or>},
          {"bitwise_xor.Tensor bitwise_xor.Scalar bitwise_xor.Scalar_Tensor __xor__.Tensor __xor__.Scalar",
           import_binary_or_logical<ops::bit_xor, ops::logical_xor>},
          {"bitwise_left_shift.Tensor bitwise_left_shift.Tensor_Scalar bitwise_left_shift.Scalar_Tensor "
           "__lshift__.Tensor __lshift__.Scalar",
           import_binary<make_left_shift>},
          {"bitwise_right_shift.Tensor bitwise_right_shift.Tensor_Scalar bitwise_right_shift.Scalar_Tensor "
           "__rshift__.Tensor __rshift__.Scalar",
           import_binary<make_right_shift>},
          {"clamp clamp.Tensor clip clip.Tensor clamp_min clamp_min.Tensor clamp_max clamp_max.Tensor", import_clamp},
          {"where.self where.Scalar where.ScalarSelf where.ScalarOther", import_where},
          {"masked_fill.Scalar masked_fill.Tensor",
           [](const source_node& node) { return where(node["mask"], node.get_as_result("value"), node.self()); }},
          {"lerp.Scalar lerp.Tensor", import_lerp},
          {"addcmul", import_add_scaled<ops::mul>},
          {"addcdiv", import_add_scaled<ops::div>},
          {"isclose", import_is_close},
      });
}

}  // namespace nnx::formats::pytorch

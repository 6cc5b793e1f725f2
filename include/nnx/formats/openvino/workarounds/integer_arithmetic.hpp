#pragma once

#include <nnx/formats/openvino/workarounds/integers.hpp>

/// The CPU plugin adds, multiplies and compares integers in i32, but computes divisions, powers, reductions and matrix
/// products in f32. These workarounds compute them exactly.
namespace nnx::formats::openvino {

inline bool has_wide_integers(const target_node& node) {
  return is_integer(node[0].element()) && bit_width(node[0].element()) >= 32;
}

/// Divides u32 tensors with a signed division: the quotient is `(a / 2) / b * 2`, plus 1 if the remainder is at least
/// `b`. For a `b` whose highest bit is set, the first term is 0.
inline value divide_unsigned(value a, value b) {
  if (a.element() == element_type::u64)
    decline("OpenVINO's CPU plugin holds integers in 32 bits, and the divided u64 can have its high bits set");
  const value divisor = cast_to_i32(b);
  const value half_quotient = cast_to_i32(ops::shift_right(a, 1)) / divisor * cast_to_i32(divisor > 0);
  const value quotient = cast_to(half_quotient * 2, a.element());
  return quotient + cast_to(a - quotient * b >= b, a.element());
}

/// Divide is inexact for a dividend above 2^24. Dividing its remainder again leaves an error of at most 1, which a last
/// step removes.
inline values correct_integer_division(const target_node& node) {
  if (!has_wide_integers(node)) return {};
  const value a = node[0];
  const value b = node[1];
  if (has_operand_with_sign_bit(node)) return {divide_unsigned(a, b)};
  if (is_exact_in_f32(a)) return {};
  if (is_unsigned_integer(a.element())) return compute_in_type(node, a.element(), element_type::i32);
  const op divide = make_op("Divide", 1, {{"m_pythondiv", false}});
  const value estimate = make_layer(divide, {a, b}, node.output().known());
  const value refined = estimate + make_layer(divide, {a - estimate * b, b}, node.output().known());
  const value remainder = (a - refined * b) * ops::sign(a);
  const auto to_integer = [&](value condition) { return cast_to(condition, a.element()); };
  const value correction = to_integer(remainder >= ops::abs(b)) - to_integer(remainder < 0);
  return {refined + correction * ops::sign(a) * ops::sign(b)};
}

/// Derives the remainder from the exact quotient, unless f32 represents both operands exactly.
inline values correct_integer_remainder(const target_node& node) {
  const value a = node[0];
  const value b = node[1];
  if (!has_wide_integers(node) || (is_exact_in_f32(a) && is_exact_in_f32(b) && !has_operand_with_sign_bit(node)))
    return {};
  const bool has_divisor_sign = node.node().op.name() == "floor_mod" && is_signed_integer(a.element());
  return has_divisor_sign ? ops::floor_mod.decompose(node) : values{a - a / b * b};
}

/// Exponentiation by squaring, over the low five bits of the exponent. With an exponent outside [0, 31], only a base of
/// 0, 1 or -1 has a power that is a 32-bit integer, and it depends only on the exponent's parity.
inline values lower_integer_power(const target_node& node) {
  constexpr int max_exponent = 31;
  if (!has_wide_integers(node)) return {};
  const value base = cast_to_i32(node[0]);
  const value exponent = cast_to_i32(node[1]);
  const interval range = estimate_interval(node[1]);
  // A larger exponent acts as 30 or 31.
  const value bits = range.high > max_exponent
                         ? where(exponent > max_exponent, ops::bit_or(exponent, max_exponent - 1), exponent)
                         : exponent;
  value result = make_scalar_like(base, 1);
  value square = base;
  for (int bit = 1; bit == 1 || (bit <= max_exponent && (range.low < 0 || bit <= range.high)); bit *= 2) {
    const value is_set = ops::min(ops::bit_and(bits, bit), 1);
    if (is_set.get_scalar() != 0 || bit == 1)
      result = result * (is_set.get_scalar() == 1 && is_set.rank() == 0 ? square : (square - 1) * is_set + 1);
    square = square * square;
  }
  // A negative exponent gives 0, unless the base is 1 or -1.
  if (range.low < 0) result = result * cast_to_i32(ops::logical_or(exponent >= 0, ops::equal(ops::abs(base), 1)));
  return {cast_to(result, node[0].element())};
}

/// Replaces a reduction that f32 cannot compute exactly by CumSum or TopK, which have integer kernels.
inline values reduce_integers_exactly(const target_node& node) {
  constexpr int64_t max_product_rank = 5;
  const auto& reduce = node.op<ops::reduce>();
  value x = node[0];
  if (!has_wide_integers(node) || reduce.axes.empty()) return {};
  if (reduce.function == reducer::product) return x.rank() > max_product_rank ? reduce.decompose(node) : values();
  if (reduce.function == reducer::mean) {
    value count = node.owner().make_i64_list({1});
    for (const int64_t axis : reduce.axes) count = count * make_dim(x, axis);
    return {reduced(reducer::sum, x, reduce.axes, reduce.keep_dims) /
            cast_to(reshape_to_scalar(ops::max(count, 1)), x.element())};
  }
  const bool is_sum = reduce.function == reducer::sum;
  const double term_count = is_sum ? interval_inference{HUGE_VAL, {}}.count_terms(node) : 1;
  if (estimate_interval(x).get_magnitude() * term_count <= max_exact_f32_integer) return {};
  const value identity = node.owner().constant(kernel::get_identity_element(reduce.function, element_type::i32));
  x = cast_to_i32(x);
  for (const int64_t axis : reduce.axes) {
    // An axis that may be empty gets one more element.
    if (!x.size(axis).is_static() || x.size(axis) == 0)
      x = make_concat({x, make_expand(identity, {make_shape(x, 0, axis), 1, make_shape(x, axis + 1)})}, axis);
    if (is_sum) {
      x = make_gather(make(ops::cumulate{.function = reducer::sum, .axis = axis, .reverse = true}, {x}), axis,
                      integers{0});
    } else {
      x = make(ops::top_k{.axis = axis, .largest = reduce.function == reducer::max},
               {x, node.owner().make_i64_list({1})});
    }
  }
  return {cast_to(reduce.keep_dims ? x : make_squeeze(x, reduce.axes), node[0].element())};
}

/// The number of bits that the elements of `x` need, including a sign bit if they can be negative.
inline int count_significant_bits(value x) {
  const interval range = estimate_interval(x);
  const auto bit_count = static_cast<int>(std::ceil(std::log2(std::max(range.high + 1, -range.low))));
  return std::clamp(bit_count + (range.low < 0 ? 1 : 0), 1, 32);
}

/// Splits the low `bit_count` bits of `x` into f32 digits of `digit_width` bits, least significant first. The most
/// significant digit carries the sign.
inline values split_into_digits(value x, int bit_count, int digit_width) {
  values digits;
  for (int shift = 0; shift < bit_count; shift += digit_width) {
    const bool is_last = shift + digit_width >= bit_count;
    const double mask = (is_last ? -1 : std::exp2(digit_width) - 1) * std::exp2(shift);
    const value digit = cast_to(mask == -1 ? x : ops::bit_and(cast_to_i32(x), mask), element_type::f32);
    digits.push_back(shift == 0 ? digit : digit * std::exp2(-shift));
  }
  return digits;
}

/// Applies a matrix product or a convolution to digits of its operands, which are narrow enough for the sums to be
/// exact in f32, and combines the partial results in i32.
inline values multiply_by_digits(const target_node& node) {
  // The size that is assumed for a dynamic axis of the sum.
  constexpr double max_dynamic_term_count = 0x1p16;
  if (!has_wide_integers(node)) return {};
  const value a = node[0];
  const value b = node[1];
  const value bias = node[2];
  const double term_count = interval_inference{max_dynamic_term_count, {}}.count_terms(node);
  const int product_width =
      std::numeric_limits<float>::digits - static_cast<int>(std::ceil(std::log2(std::max(term_count, 1.0))));
  if (product_width < 2) decline("OpenVINO's CPU plugin cannot add ", term_count, " integer products exactly");
  const int a_bit_count = count_significant_bits(a);
  const int b_bit_count = count_significant_bits(b);
  // `b` is usually the weights, so it is not split unless that is necessary.
  const int b_width = b_bit_count < product_width - 1 ? b_bit_count : product_width / 2;
  const int a_width = product_width - b_width;
  const values a_digits = split_into_digits(a, a_bit_count, a_width);
  const values b_digits = split_into_digits(b, b_bit_count, b_width);
  value sum;
  for (int i = 0; i < std::ssize(a_digits); ++i) {
    for (int j = 0; j < std::ssize(b_digits) && i * a_width + j * b_width < 32; ++j) {
      const int shift = i * a_width + j * b_width;
      value term = cast_to_i32(make(node.node().op, {a_digits[i], b_digits[j]}));
      if (shift > 0) term = term * (shift == 31 ? INT32_MIN : 1 << shift);
      sum = sum ? sum + term : term;
    }
  }
  sum = cast_to(sum, a.element());
  if (!bias) return {sum};
  return {sum + (node.as<ops::matmul>() != nullptr ? bias : align_with_axis(bias, 1, sum.rank()))};
}

}  // namespace nnx::formats::openvino

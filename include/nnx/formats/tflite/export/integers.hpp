#pragma once

#include <bit>
#include <nnx/formats/tflite/export/rule.hpp>

/// Exact lowerings of the integer ops that LiteRT has no kernel for.
namespace nnx::formats::tflite {

/// Applies a bitwise op to both 32-bit halves of its 64-bit operands.
inline value compute_on_halves(const node_call& node) {
  values halves;
  for (const value& x : node.inputs()) {
    dims shape = x.shape();
    shape.push_back(2);
    halves.push_back(x.is_constant()
                         ? x.owner().constant(tensor(element_type::i32, get_static_sizes(shape), x.constant().bytes()))
                         : make_builtin_op("BITCAST", {x}, {element_type::i32, shape}));
  }
  return make_builtin_op("BITCAST", {make(node.node().op, halves)}, node.output().known().type());
}

/// On int32. The mean of `a` and `b`, rounded down, is `(a & b) + ((a ^ b) >> 1)`. No step overflows.
inline value make_bit_and(value a, value b) {
  const double mask = b.get_scalar().value_or(-1);
  if (mask >= 0 && mask < INT32_MAX && std::has_single_bit(static_cast<std::uint32_t>(mask + 1)))
    return ops::floor_mod(a, b + 1);
  const auto halve = [](value x) {
    return make_builtin_op("RIGHT_SHIFT", {x, make_scalar_like(x, 1)}, x.known().type());
  };
  const value mean = halve(a) + halve(b) + ops::floor_mod(a, 2) * ops::floor_mod(b, 2);
  return mean - halve(ops::bit_xor(a, b));
}

inline values export_bitwise_op(const target_node& node) {
  const value a = node[0];
  const value b = node[1];
  if (bit_width(a.element()) == 64) return {compute_on_halves(node)};
  if (a.element() != element_type::i32) return compute_in_type(node, a.element(), element_type::i32);
  if (ops::bit_xor.made(node.output())) return emit(node, "BITWISE_XOR", {a, b});
  const value common_bits = a.is_constant() ? make_bit_and(b, a) : make_bit_and(a, b);
  return {ops::bit_and.made(node.output()) ? common_bits : ops::bit_xor(ops::bit_xor(a, b), common_bits)};
}

/// The unsigned shift `count` as an int64 of at most `limit`.
inline value make_shift_count(value count, int64_t limit) {
  const value signed_count = cast_to_i64(count);
  const value bound = make_scalar_like(signed_count, static_cast<double>(limit));
  return where(signed_count < 0, bound, ops::min(signed_count, bound));
}

/// `1 << exponent` in int64, for an exponent from 0 to 64.
inline value make_power_of_two(value exponent) {
  integers powers;
  for (std::uint64_t power = 1; power != 0; power *= 2) powers.push_back(static_cast<int64_t>(power));
  powers.push_back(0);
  return make_gather(exponent.owner().make_i64_list(powers), 0, exponent);
}

inline values export_shift_left(const target_node& node) {
  const element_type type = node[0].element();
  return {cast_to(cast_to_i64(node[0]) * make_power_of_two(make_shift_count(node[1], bit_width(type))), type)};
}

/// RIGHT_SHIFT has only an int32 kernel, which fills with the sign bit.
inline values export_shift_right(const target_node& node) {
  const element_type type = node[0].element();
  if (type != element_type::u32 && type != element_type::u64) return emit(node, "RIGHT_SHIFT", node.inputs());
  const value x = cast_to_i64(node[0]);
  const value count = make_shift_count(node[1], bit_width(type));
  if (type == element_type::u32) return {cast_to(x / make_power_of_two(count), type)};
  // After a shift by one, the value is not negative as an int64.
  const value half = (x - ops::floor_mod(x, 2)) / 2 - cast_to_i64(x < 0) * -0x1p63;
  const value shifted = half / make_power_of_two(clipped(count - 1, 0, 62)) * cast_to_i64(count < 64);
  return {cast_to(where(count > 0, shifted, x), type)};
}

/// Divides int64 values. Each step estimates the rest of the quotient in float32, which gains 22 bits, and subtracts
/// its exact product. FLOOR_MOD makes the dividend a multiple of the divisor first, so the last estimate is exact.
inline value make_long_division(value dividend, value divisor) {
  constexpr int step_count = 3;
  constexpr double max_estimate = 0x1.fffffep62;
  value remainder = dividend - ops::trunc_mod(dividend, divisor);
  value quotient;
  for (int step = 0; step < step_count; ++step) {
    const value ratio = cast_to(remainder, element_type::f32) / cast_to(divisor, element_type::f32);
    const value estimate = cast_to_i64(clipped(ops::round(ratio), -max_estimate, max_estimate));
    quotient = quotient ? quotient + estimate : estimate;
    remainder = remainder - estimate * divisor;
  }
  return quotient;
}

/// Lowers the sign of int64, divisions of int64 and uint32, and the casts and comparisons of uint64, whose only kernel
/// is BITCAST. With those casts, the legalizer computes the ops that ignore signedness in int64.
inline values lower_wide_integer_op(const target_node& node) {
  using enum element_type;
  if (!node[0]) return {};
  const std::string_view name = node.node().op.name();
  const element_type type = node[0].element();
  const element_type output_type = node.output().element();
  if (name == "div" && (type == i64 || type == u32))
    return {cast_to(make_long_division(cast_to_i64(node[0]), cast_to_i64(node[1])), type)};
  if (name == "sign" && type == i64) return compute_in_type(node, i64, f32);  // the cast keeps the sign
  if (type == u64 && is_one_of(name, "less less_equal greater greater_equal min max top_k"))
    return compare_in_signed_type(node, i64);
  if (name != "cast" || type == output_type || is_float(type) || is_float(output_type)) return {};
  if (type == u64) return {cast_to(make(ops::bit_cast{i64}, {node[0]}), output_type)};
  return output_type == u64 ? make_all(ops::bit_cast{u64}, {cast_to_i64(node[0])}) : values();
}

inline void add_integer_rules(export_table& table) {
  table.add({
      {"bit_and", export_bitwise_op},
      {"bit_or", export_bitwise_op},
      {"bit_xor", export_bitwise_op},
      {"shift_left", export_shift_left},
      {"shift_right", export_shift_right},
  });
}

}  // namespace nnx::formats::tflite

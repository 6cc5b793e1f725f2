#pragma once

#include <nnx/formats/openvino/workarounds/integer_intervals.hpp>

/// Workarounds for the CPU plugin's representation of integers. It holds them in 32 bits at most, treats unsigned ones
/// as signed, saturates 8-bit results and does not wrap 16-bit ones.
namespace nnx::formats::openvino {

inline value cast_to_i32(value x) { return cast_to(x, element_type::i32); }

inline bool has_operand_with_sign_bit(const target_node& node) {
  return std::ranges::any_of(node.inputs(), [](const value& x) { return x && may_set_sign_bit(x); });
}

/// Arithmetic on 8 and 16 bits is computed in 32 bits, and the cast back wraps the result.
inline values widen_narrow_integers(const target_node& node) {
  const element_type type = node[0].element();
  if (!is_integer(type) || bit_width(type) >= 32) return {};
  return compute_in_type(node, type,
                         node.node().op.name().starts_with("shift") ? element_type::u32 : element_type::i32);
}

/// A Convert to a 16-bit integer keeps all 32 bits, so the value is wrapped explicitly.
inline values wrap_cast_to_16_bits(const target_node& node) {
  const element_type type = node.output().element();
  if (!is_integer(node[0].element()) || !is_integer(type) || bit_width(type) != 16) return {};
  const interval range = get_type_interval(type);
  if (range.contains(estimate_interval(node[0]))) return {};
  return {cast_to(ops::bit_and(cast_to_i32(node[0]) - range.low, 0xFFFF) + range.low, type)};
}

/// A Convert to boolean clamps the absolute value, which gives false for NaN and for the lowest integer.
inline values compare_instead_of_cast_to_bool(const target_node& node) {
  if (node.output().element() != element_type::boolean || bit_width(node[0].element()) < 16) return {};
  return {ops::logical_not(ops::equal(node[0], 0.0))};
}

/// The plugin clamps a u32 constant to INT32_MAX at load time. An op that ignores signedness is written in i32 instead.
inline values reinterpret_u32_constants(const target_node& node) {
  const auto is_clamped = [](const value& x) {
    return x.is_constant() && x.element() == element_type::u32 && may_set_sign_bit(x);
  };
  if (!std::ranges::any_of(node.inputs(), is_clamped) || !detail::is_sign_agnostic(node.node().op)) return {};
  return compute_in_type(node, element_type::u32, element_type::i32);
}

/// An unsigned integer whose highest bit is set would become a negative float.
inline values cast_unsigned_to_float(const target_node& node) {
  const value x = node[0];
  if (!is_float(node.output().element()) || !may_set_sign_bit(x)) return {};
  const value signed_value = cast_to(cast_to_i32(x), element_type::f32);
  return {cast_to(where(signed_value < 0, signed_value + std::exp2(bit_width(x.element())), signed_value),
                  node.output().element())};
}

/// For ops that compare their operands.
inline values compare_unsigned_as_signed(const target_node& node) {
  const element_type type = node[0].element();
  const auto* reduce = node.as<ops::reduce>();
  const auto scatter_mode = get_scatter_mode(node);
  if (!is_unsigned_integer(type) || (reduce != nullptr && !is_extremum(reduce->function)) ||
      (scatter_mode && scatter_mode != scatter_reduction::max && scatter_mode != scatter_reduction::min) ||
      !has_operand_with_sign_bit(node))
    return {};
  return compare_in_signed_type(node, element_type::i32);
}

/// The plugin takes a shift count modulo 32, and its right shift is arithmetic even for unsigned integers.
inline values mask_shift(const target_node& node) {
  const value x = node[0];
  const value count = node[1];
  const bool is_left = node.node().op.name() == "shift_left";
  const auto make_shift = [&](const char* type, value input) {
    return make_layer(make_op(type, 15), {input, count},
                      {input.element(), broadcast_shapes(input.shape(), count.shape())});
  };
  const bool extends_sign = !is_left && may_set_sign_bit(x);
  const bool is_count_valid = interval{0, 31}.contains(estimate_interval(count));
  if (!extends_sign && is_count_valid) return {};
  if (extends_sign && x.element() == element_type::u64)
    decline("OpenVINO's CPU plugin holds integers in 32 bits, and the shifted u64 can have its high bits set");
  value y = make_shift(is_left ? "BitwiseLeftShift" : "BitwiseRightShift", x);
  // The mask is UINT32_MAX >> count.
  if (extends_sign) y = ops::bit_and(y, make_shift("BitwiseRightShift", make_scalar_like(y, INT32_MAX)) * 2 + 1);
  return {is_count_valid ? y : y * cast_to(count < 32, y.element())};
}

/// ReLU and Sign compute integers in f32, as does any layer that is fused with them. Maximum and Minimum replace them.
inline values avoid_float_activations(const target_node& node) {
  const value x = node[0];
  if (!is_integer(x.element())) return {};
  const std::string_view op_name = node.node().op.name();
  const bool is_unsigned = is_unsigned_integer(x.element());
  if (op_name == "sign") return {ops::min(is_unsigned ? x : ops::max(x, -1), 1)};
  if (is_unsigned) return {x};
  return op_name == "relu" ? values{ops::max(x, 0.0)} : values();
}

}  // namespace nnx::formats::openvino

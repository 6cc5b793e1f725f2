#pragma once

#include <nnx/formats/tflite/import/rule.hpp>
#include <nnx/legalize/lowering/import_packed_weights.hpp>

namespace nnx::formats::tflite {

template <const auto& Function>
values import_as(const source_node& node) {
  return make_all(Function, node.inputs());
}

/// The range is nudged so that zero is exactly representable, and ties round up.
inline values import_fake_quant(const source_node& node) {
  const auto max_level = static_cast<float>(std::exp2(node.op.get_int("bits")) - 1);
  const float low = node.op.real("min");
  const float scale = (node.op.real("max") - low) / max_level;
  const float zero_point = std::round(std::clamp(-low / scale, 0.0F, max_level));
  const float nudged_low = -zero_point * scale;
  const value shifted = clipped(node[0], nudged_low, (max_level - zero_point) * scale) + zero_point * scale;
  return {ops::floor(shifted * (1 / scale) + 0.5) * scale - zero_point * scale};
}

/// A float that is outside an integer type's range saturates. Integers wrap around, as in the core.
inline values import_cast(const source_node& node) {
  const element_type type = node.op.output_types[0];
  if (!is_float(node[0].element()) || !is_integer(type)) return {cast_to(node[0], type)};
  const double limit = std::exp2(bit_width(type) - (is_signed_integer(type) ? 1 : 0));
  const double lowest = is_signed_integer(type) ? -limit : 0;
  if (const interval bounds = infer_bounds(node[0]); bounds.low >= lowest && bounds.high < limit)
    return {cast_to(node[0], type)};
  const value x = promote_to_f32(node[0]);
  if (is_lossless_cast(x.element(), type)) return {cast_to(clipped(x, lowest, limit - 1), type)};
  // The type's maximum is not exactly representable as a float.
  const double highest =
      x.element() == element_type::f64 ? std::nextafter(limit, 0.0) : std::nextafter(static_cast<float>(limit), 0.0F);
  const value maximum = node.owner().constant(kernel::get_identity_element(reducer::min, type));
  return {where(x < limit, cast_to(clipped(x, lowest, highest), type), maximum)};
}

/// The kernel divides in float64, so `1 // 0.1F` is 9, although the float32 quotient rounds to 10.
inline values import_floor_div(const source_node& node) {
  const value quotient = (node[0] - ops::floor_mod(node[0], node[1])) / node[1];
  return {is_float(quotient.element()) ? ops::round(quotient) : quotient};
}

inline values import_bitcast(const source_node& node) {
  const element_type output_type = node.op.output_types[0];
  if (bit_width(node[0].element()) != bit_width(output_type))
    decline("BITCAST from ", node[0].element(), " to ", output_type,
            " changes the bit width, which nnx does not support");
  return make_all(ops::bit_cast{output_type}, {node[0]});
}

inline void add_elementwise_rules(import_table& table) {
  using namespace ops;
  table.add({
      {"ABS", import_as<ops::abs>},
      {"ADD", import_as<add>},
      {"BITWISE_XOR", import_as<ops::bit_xor>},
      {"CEIL", import_as<ops::ceil>},
      {"COS", import_as<ops::cos>},
      {"DIV", import_as<ops::div>},
      {"EQUAL", import_as<ops::equal>},
      {"EXP", import_as<ops::exp>},
      {"FLOOR", import_as<ops::floor>},
      {"FLOOR_MOD", import_as<floor_mod>},
      {"GREATER", import_as<ops::greater>},
      {"GREATER_EQUAL", import_as<ops::greater_equal>},
      {"HARD_SWISH", import_as<hard_swish>},
      {"LESS", import_as<ops::less>},
      {"LESS_EQUAL", import_as<ops::less_equal>},
      {"LOG", import_as<ops::log>},
      {"LOGICAL_AND", import_as<ops::logical_and>},
      {"LOGICAL_NOT", import_as<ops::logical_not>},
      {"LOGICAL_OR", import_as<ops::logical_or>},
      {"LOGISTIC", import_as<sigmoid>},
      {"MAXIMUM", import_as<ops::max>},
      {"MINIMUM", import_as<ops::min>},
      {"MUL", import_multiply<tflite_traits>},
      {"NEG", import_as<neg>},
      {"POW", import_as<ops::pow>},
      {"RELU", import_as<relu>},
      {"ROUND", import_as<ops::round>},
      {"SIGN", import_as<sign>},
      {"SIN", import_as<ops::sin>},
      {"SQRT", import_as<ops::sqrt>},
      {"SUB", import_as<sub>},
      {"TANH", import_as<ops::tanh>},
      {"ATAN2", import_without_options<import_atan2>},
      {"RIGHT_SHIFT", import_without_options<import_right_shift>},
      {"FAKE_QUANT", import_fake_quant},
      {"SELECT", import_without_options<import_select>},
      {"SELECT_V2", [](const source_node& node) { return values{where(node[0], node[1], node[2])}; }},
      {"NOT_EQUAL", [](const source_node& node) { return values{ops::logical_not(ops::equal(node[0], node[1]))}; }},
      {"FLOOR_DIV", import_floor_div},
      {"RSQRT", [](const source_node& node) { return values{reciprocal(ops::sqrt(node[0]))}; }},
      {"SQUARE", [](const source_node& node) { return values{node[0] * node[0]}; }},
      {"SQUARED_DIFFERENCE", [](const source_node& node) { return values{ops::pow(node[0] - node[1], 2)}; }},
      {"RELU6", [](const source_node& node) { return values{clipped(node[0], 0, 6)}; }},
      {"RELU_N1_TO_1", [](const source_node& node) { return values{clipped(node[0], -1, 1)}; }},
      {"RELU_0_TO_1", [](const source_node& node) { return values{clipped(node[0], 0, 1)}; }},
      {"LEAKY_RELU", [](const source_node& node) { return make_all(leaky_relu{node.op.real("alpha")}, {node[0]}); }},
      {"PRELU", [](const source_node& node) { return make_all(prelu{}, node.inputs()); }},
      {"ELU", [](const source_node& node) { return make_all(elu{}, {node[0]}); }},
      {"GELU", [](const source_node& node) { return make_all(gelu{node.op.get_bool("tanh_form")}, {node[0]}); }},
      {"CAST", import_cast},
      {"BITCAST", import_bitcast},
      // `apply_import_rule` adds the quantize and dequantize ops.
      {"QUANTIZE", [](const source_node& node) { return values{node[0]}; }},
      {"DEQUANTIZE", [](const source_node& node) { return values{cast_to(node[0], element_type::f32)}; }},
      {"ADD_N", import_without_options<import_add_n>},
  });
}

}  // namespace nnx::formats::tflite

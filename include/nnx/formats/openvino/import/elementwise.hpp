#pragma once

#include <nnx/formats/openvino/import/saturation.hpp>
#include <nnx/legalize/lowering/import_packed_weights.hpp>

namespace nnx::formats::openvino {

inline values import_squared_difference(const source_node& node) { return {ops::pow(node[0] - node[1], 2)}; }

/// Whether `x` is a small tensor, such as a shape, whose elements are all known to be non-negative.
inline bool has_non_negative_elements(value x) {
  return x.known().is_small() && std::ranges::all_of(x.known().elements(), &dim::is_non_negative);
}

inline values import_divide(const source_node& node) {
  const value dividend = node[0];
  const value divisor = node[1];
  if (is_8_bit_integer(dividend.element()) && !(dividend.known().is_static() && divisor.known().is_static())) {
    decline("the operands are ", dividend.known().type(), " and ", divisor.known().type(),
            "; OpenVINO truncates an 8-bit quotient for static shapes and rounds it for dynamic ones; fix the inputs' "
            "shapes with --shape");
  }
  const bool rounds_down = is_signed_integer(dividend.element()) && node.op.get_bool("m_pythondiv", true);
  if (rounds_down && !(has_non_negative_elements(dividend) && has_non_negative_elements(divisor)))
    return {lowering::make_floor_divide(dividend, divisor)};
  return {dividend / divisor};
}

/// A slope of rank 1 applies per channel if its length equals the channel count. Otherwise it broadcasts as in NumPy.
inline values import_prelu(const source_node& node) {
  const value x = node[0];
  const value slope = node[1];
  if (const auto scalar_slope = slope.get_scalar(); scalar_slope && is_float(x.element()))
    return {make(ops::leaky_relu{static_cast<float>(*scalar_slope)}, {x})};
  const bool is_per_channel = slope.rank() == 1 && x.rank() > 2 && x.size(1).value() == slope.size(0).value();
  return {make(ops::prelu{}, {x, is_per_channel ? align_with_axis(slope, 1, x.rank()) : slope})};
}

inline values import_clamp(const source_node& node) {
  const value x = node[0];
  // The bounds need double precision for integer tensors.
  const double low = parse_float("min", node.op.get_string("min"));
  const double high = parse_float("max", node.op.get_string("max"));
  if (is_float(x.element())) return {clipped(x, low, high)};
  const auto type_min = kernel::get_identity_element(reducer::max, x.element()).item<double>();
  const auto type_max = kernel::get_identity_element(reducer::min, x.element()).item<double>();
  return {clipped(x, std::max(std::ceil(low), type_min), std::min(std::floor(high), type_max))};
}

inline values import_round(const source_node& node) {
  const value x = node[0];
  if (!is_float(x.element())) return {x};
  if (node.op.get_choice("mode", "half_to_even half_away_from_zero") == 0) return {ops::round(x)};
  const value magnitude = ops::abs(x);
  const value integer_part = ops::floor(magnitude);
  return {where(magnitude - integer_part >= 0.5, integer_part + 1, integer_part) * ops::sign(x)};
}

/// A sign that is not detected is compared with NaN, which equals nothing.
inline values import_is_inf(const source_node& node) {
  const value is_positive = ops::equal(node[0], node.op.get_bool("detect_positive", true) ? HUGE_VAL : NAN);
  const value is_negative = ops::equal(node[0], node.op.get_bool("detect_negative", true) ? -HUGE_VAL : NAN);
  return {ops::logical_or(is_positive, is_negative)};
}

/// Floor and Ceiling leave integers unchanged.
template <const auto& Op>
values import_rounding(const source_node& node) {
  return {is_float(node[0].element()) ? Op(node[0]) : node[0]};
}

/// OpenVINO's bitwise layers also accept booleans, for which the core has logical ops.
template <const auto& IntegerOp, const auto& BooleanOp>
values import_bitwise(const source_node& node) {
  return make_all(node[0].element() == element_type::boolean ? BooleanOp : IntegerOp, node.inputs());
}

/// The writer inserts `Maximum(x, x)` and `BitwiseOr(x, x)` as fusion barriers, which the importer removes.
template <import_rule::pointer Rule>
values import_unless_barrier(const source_node& node) {
  return node[0].id() == node[1].id() ? values{node[0]} : Rule(node);
}

template <const auto& Op>
values import_shift(const source_node& node) {
  if (!is_unsigned_integer(node[0].element()))
    decline("the element type is ", node[0].element(), "; nnx shifts only unsigned integers");
  return {Op(node[0], node[1])};
}

inline values import_selu(const source_node& node) {
  const auto alpha = node[1].constant().item<float>();
  const value lambda = node[2];
  return {make(ops::elu{alpha}, {node[0]}) * reshape_to_scalar(lambda)};
}

inline values import_swish(const source_node& node) {
  const value x = node[0];
  const value beta = node[1];
  return {!beta || beta.get_scalar() == 1 ? ops::silu(x) : x * ops::sigmoid(x * beta)};
}

inline values import_hard_sigmoid(const source_node& node) {
  return make_all(
      ops::hard_sigmoid{.slope = node[1].constant().item<float>(), .offset = node[2].constant().item<float>()},
      {node[0]});
}

inline void add_elementwise_imports(import_table& table) {
  table.add({
      {"Abs", import_saturating<import_as<ops::abs>>},
      {"Acos", import_as<ops::acos>},
      {"Acosh", import_as<ops::acosh>},
      {"Add", import_saturating<import_as<ops::add>>},
      {"Asin", import_as<ops::asin>},
      {"Asinh", import_as<ops::asinh>},
      {"Atan", import_as<ops::atan>},
      {"Atanh", import_as<ops::atanh>},
      {"Cos", import_as<ops::cos>},
      {"Cosh", import_as<ops::cosh>},
      {"Equal", import_as<ops::equal>},
      {"Erf", import_as<ops::erf>},
      {"Exp", import_as<ops::exp>},
      {"FloorMod", import_as<ops::floor_mod>},
      {"Greater", import_as<ops::greater>},
      {"GreaterEqual", import_as<ops::greater_equal>},
      {"HSwish", import_as<ops::hard_swish>},
      {"IsNaN", import_as<ops::is_nan>},
      {"Less", import_as<ops::less>},
      {"LessEqual", import_as<ops::less_equal>},
      {"Log", import_as<ops::log>},
      {"LogicalAnd", import_as<ops::logical_and>},
      {"LogicalNot", import_as<ops::logical_not>},
      {"LogicalOr", import_as<ops::logical_or>},
      {"LogicalXor", import_as<ops::logical_xor>},
      {"Maximum", import_unless_barrier<import_as<ops::max>>},
      {"Minimum", import_as<ops::min>},
      {"Mod", import_as<ops::trunc_mod>},
      {"Multiply", import_saturating<lowering::import_multiply<openvino_traits>>},
      {"Negative", import_saturating<import_as<ops::neg>>},
      {"Power", import_saturating<import_as<ops::pow>>},
      {"ReLU", import_as<ops::relu>},
      {"Sigmoid", import_as<ops::sigmoid>},
      {"Sign", import_as<ops::sign>},
      {"Sin", import_as<ops::sin>},
      {"Sinh", import_as<ops::sinh>},
      {"SoftPlus", import_as<ops::softplus>},
      {"Sqrt", import_as<ops::sqrt>},
      {"Subtract", import_saturating<import_as<ops::sub>>},
      {"Tan", import_as<ops::tan>},
      {"Tanh", import_as<ops::tanh>},
      {"Xor", import_as<ops::logical_xor>},
      {"Floor", import_rounding<ops::floor>},
      {"Ceiling", import_rounding<ops::ceil>},
      {"BitwiseAnd", import_bitwise<ops::bit_and, ops::logical_and>},
      {"BitwiseOr", import_unless_barrier<import_bitwise<ops::bit_or, ops::logical_or>>},
      {"BitwiseXor", import_bitwise<ops::bit_xor, ops::logical_xor>},
      {"BitwiseNot", import_bitwise<ops::bit_not, ops::logical_not>},
      {"Divide", import_divide},
      {"PReLU", import_prelu},
      {"Clamp", import_clamp},
      {"Round", import_round},
      {"IsInf", import_is_inf},
      {"BitwiseLeftShift", import_shift<ops::shift_left>},
      {"BitwiseRightShift", import_shift<ops::shift_right>},
      {"Identity", [](const source_node& node) { return make_all(ops::identity{}, {node[0]}); }},
      {"Select", [](const source_node& node) { return make_all(ops::select{}, node.inputs()); }},
      {"Convert",
       [](const source_node& node) { return values{cast_to(node[0], node.op.get_element_type("destination_type"))}; }},
      {"ConvertLike", [](const source_node& node) { return values{cast_to(node[0], node[1].element())}; }},
      {"NotEqual", [](const source_node& node) { return values{ops::logical_not(ops::equal(node[0], node[1]))}; }},
      {"IsFinite", [](const source_node& node) { return values{ops::abs(node[0]) < HUGE_VAL}; }},
      {"SquaredDifference", import_unless_8_bit<import_squared_difference>},
      {"Elu", [](const source_node& node) { return make_all(ops::elu{node.op.real("alpha")}, {node[0]}); }},
      {"Selu", import_selu},
      {"Gelu",
       [](const source_node& node) {
         return make_all(ops::gelu{node.op.get_choice("approximation_mode", "erf tanh") == 1}, {node[0]});
       }},
      {"Mish", [](const source_node& node) { return values{node[0] * ops::tanh(ops::softplus(node[0]))}; }},
      {"SoftSign",
       [](const source_node& node) { return values{apply_gate_function(node[0], gate_function::softsign)}; }},
      {"Swish", import_swish},
      {"HSigmoid", [](const source_node& node) { return make_all(ops::hard_sigmoid{}, {node[0]}); }},
      {"HardSigmoid", import_hard_sigmoid},
      {"FakeQuantize",
       [](const source_node& node) { return make_all(ops::fake_quantize{node.op.get_int("levels")}, node.inputs()); }},
  });
}

}  // namespace nnx::formats::openvino

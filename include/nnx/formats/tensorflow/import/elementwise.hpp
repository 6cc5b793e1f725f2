#pragma once

#include <nnx/formats/tensorflow/import/rule.hpp>

namespace nnx::formats::tensorflow {

inline constexpr double selu_scale = 1.0507009873554805;
inline constexpr double selu_alpha = 1.6732632423543772;

inline value make_is_infinite(value x) { return ops::equal(ops::abs(x), HUGE_VAL); }

/// Where `1 - erf(x)` would lose precision to cancellation, this uses the continued fraction of the tail.
inline values import_erfc(const source_node& node) {
  if (node[0].element() == element_type::f64) decline("the input is f64; nnx computes erfc only to float32 accuracy");
  constexpr int term_count = 24;
  constexpr double tail_start = 1.5;
  const value x = ops::max(promote_to_f32(node[0]), tail_start);
  value fraction = x;
  for (int term = term_count; term > 0; --term) fraction = x + 0.5 * term / fraction;
  const value tail = ops::exp(-x * x) * std::numbers::inv_sqrtpi / fraction;
  return {where(node[0] > tail_start, cast_to(tail, node[0].element()), 1 - ops::erf(node[0]))};
}

/// Multiplies by a power of two. The distance is clamped to the type's width, as TensorFlow does.
inline values import_left_shift(const source_node& node) {
  const int bit_count = bit_width(node[0].element());
  integers powers;
  for (int shift = 0; shift < bit_count; ++shift) powers.push_back(static_cast<int64_t>(std::uint64_t{1} << shift));
  return {cast_to(cast_to_i64(node[0]) * make_gather(node.owner().make_i64_list(powers), 0,
                                                     clipped(cast_to_i64(node[1]), 0, bit_count - 1)),
                  node[0].element())};
}

inline values import_cast(const source_node& node) {
  const element_type target_type = node.op.get_type("DstT");
  if (node.op.get_bool("Truncate") && is_float(target_type) && bit_width(target_type) < bit_width(node[0].element()))
    decline("Truncate is true for a cast from ", node[0].element(), " to ", target_type,
            "; nnx has no truncating cast");
  return {cast_to(node[0], target_type)};
}

/// With `incompatible_shape_error=false`, operands that do not broadcast give one scalar.
inline value import_equal(const source_node& node) {
  const bool allows_mismatch =
      !node.op.get_bool("incompatible_shape_error", true) && node[0].known().has_rank() && node[1].known().has_rank();
  for (int64_t axis = 1; allows_mismatch && axis <= std::min(node[0].rank(), node[1].rank()); ++axis) {
    if (!broadcast(node[0].size(-axis), node[1].size(-axis))) return node.owner().make_scalar(0, element_type::boolean);
  }
  return ops::equal(node[0], node[1]);
}

inline values import_bias_add(const source_node& node) {
  return {node[0] +
          (node.op.get_string("data_format", "") == "NCHW" ? align_with_axis(node[1], 1, node[0].rank()) : node[1])};
}

inline void add_arithmetic_rules(import_table& table) {
  add_for_each_op(table, "Add AddV2", import_as<ops::add>);
  add_for_each_op(table, "Div RealDiv", import_as<ops::div>);
  add_for_each_op(table, "Mod TruncateMod", import_as<ops::trunc_mod>);
  add_for_each_op(table, "AddN AccumulateNV2", import_without_attributes<import_add_n>);
  add_for_each_op(table, "BiasAdd BiasAddV1", import_bias_add);
  add_for_each_op(table, "Inv Reciprocal", import_as<ops::reciprocal>);
  add_for_each_op(table, "Identity ReadVariableOp", [](const source_node& node) { return values{node[0]}; });
  add_for_each_op(table, "Rint Round", [](const source_node& node) {
    return values{is_float(node[0].element()) ? ops::round(node[0]) : node[0]};
  });
  table.add({
      {"Sub", import_as<ops::sub>},
      {"Mul", import_as<ops::mul>},
      {"Pow", import_as<ops::pow>},
      {"Neg", import_as<ops::neg>},
      {"Abs", import_as<ops::abs>},
      {"Sign", import_as<ops::sign>},
      {"Floor", import_as<ops::floor>},
      {"Ceil", import_as<ops::ceil>},
      {"Maximum", import_as<ops::max>},
      {"Minimum", import_as<ops::min>},
      {"FloorMod", import_as<ops::floor_mod>},
      {"BitwiseAnd", import_as<ops::bit_and>},
      {"BitwiseOr", import_as<ops::bit_or>},
      {"BitwiseXor", import_as<ops::bit_xor>},
      {"Invert", import_as<ops::bit_not>},
      {"LeftShift", import_left_shift},
      {"RightShift",
       [](const source_node& node) {
         if (bit_width(node[0].element()) > 32)
           decline("the input is ", node[0].element(), "; nnx supports right shifts of at most 32 bits");
         return import_right_shift(node);
       }},
      {"Cast", import_cast},
      {"Bitcast",
       [](const source_node& node) {
         if (bit_width(node[0].element()) != bit_width(node.op.get_type("type")))
           decline("nnx has no bit cast between ", node[0].element(), " and ", node.op.get_type("type"),
                   ", which differ in width");
         return make_all(ops::bit_cast{node.op.get_type("type")}, {node[0]});
       }},
      {"FloorDiv", [](const source_node& node) { return values{make_floor_divide(node[0], node[1])}; }},
      {"TruncateDiv",
       [](const source_node& node) {
         const value quotient = node[0] / node[1];
         return values{is_float(quotient.element()) ? where(quotient < 0, ops::ceil(quotient), ops::floor(quotient))
                                                    : quotient};
       }},
      {"DivNoNan",
       [](const source_node& node) {
         return values{where(ops::equal(node[1], 0.0), make_scalar_like(node[0], 0), node[0] / node[1])};
       }},
      {"MulNoNan",
       [](const source_node& node) {
         return values{where(ops::equal(node[1], 0.0), make_scalar_like(node[0], 0), node[0] * node[1])};
       }},
      {"Xdivy",
       [](const source_node& node) {
         return values{where(ops::equal(node[0], 0.0), make_scalar_like(node[0], 0), node[0] / node[1])};
       }},
      {"Xlogy",
       [](const source_node& node) {
         return values{where(ops::equal(node[0], 0.0), make_scalar_like(node[0], 0), node[0] * ops::log(node[1]))};
       }},
      {"Xlog1py",
       [](const source_node& node) {
         return values{where(ops::equal(node[0], 0.0), make_scalar_like(node[0], 0), node[0] * ops::log1p(node[1]))};
       }},
      {"Square", [](const source_node& node) { return values{node[0] * node[0]}; }},
      {"SquaredDifference",
       [](const source_node& node) {
         const value difference = node[0] - node[1];
         return values{is_float(difference.element()) ? ops::pow(difference, 2) : difference * difference};
       }},
      {"ClipByValue", [](const source_node& node) { return values{ops::max(ops::min(node[0], node[2]), node[1])}; }},
  });
}

inline void add_logic_rules(import_table& table) {
  table.add({
      {"Equal", [](const source_node& node) { return values{import_equal(node)}; }},
      {"Less", import_as<ops::less>},
      {"LessEqual", import_as<ops::less_equal>},
      {"Greater", import_as<ops::greater>},
      {"GreaterEqual", import_as<ops::greater_equal>},
      {"LogicalAnd", import_as<ops::logical_and>},
      {"LogicalOr", import_as<ops::logical_or>},
      {"LogicalNot", import_as<ops::logical_not>},
      {"IsNan", import_as<ops::is_nan>},
      {"Select", import_without_attributes<import_select>},
      {"SelectV2", [](const source_node& node) { return values{where(node[0], node[1], node[2])}; }},
      {"NotEqual", [](const source_node& node) { return values{ops::logical_not(import_equal(node))}; }},
      {"ApproximateEqual",
       [](const source_node& node) { return values{ops::abs(node[0] - node[1]) < node.op.real("tolerance", 1e-5F)}; }},
      {"IsInf", [](const source_node& node) { return values{make_is_infinite(node[0])}; }},
      {"IsFinite", [](const source_node& node) { return values{ops::abs(node[0]) < HUGE_VAL}; }},
  });
}

inline void add_function_rules(import_table& table) {
  table.add({
      {"Sqrt", import_as<ops::sqrt>},
      {"Exp", import_as<ops::exp>},
      {"Log", import_as<ops::log>},
      {"Sin", import_as<ops::sin>},
      {"Cos", import_as<ops::cos>},
      {"Tan", import_as<ops::tan>},
      {"Asin", import_as<ops::asin>},
      {"Acos", import_as<ops::acos>},
      {"Atan", import_as<ops::atan>},
      {"Sinh", import_as<ops::sinh>},
      {"Cosh", import_as<ops::cosh>},
      {"Tanh", import_as<ops::tanh>},
      {"Asinh", import_as<ops::asinh>},
      {"Acosh", import_as<ops::acosh>},
      {"Atanh", import_as<ops::atanh>},
      {"Erf", import_as<ops::erf>},
      {"Relu", import_as<ops::relu>},
      {"Sigmoid", import_as<ops::sigmoid>},
      {"Softplus", import_as<ops::softplus>},
      {"Atan2", import_without_attributes<import_atan2>},
      {"Erfc", import_erfc},
      {"Expm1", import_without_attributes<import_expm1>},
      {"Log1p", import_without_attributes<import_log1p>},
      {"Rsqrt", [](const source_node& node) { return values{ops::reciprocal(ops::sqrt(node[0]))}; }},
      {"Relu6", [](const source_node& node) { return values{clipped(node[0], 0, 6)}; }},
      {"LeakyRelu",
       [](const source_node& node) { return make_all(ops::leaky_relu{node.op.real("alpha", 0.2F)}, {node[0]}); }},
      {"Elu", [](const source_node& node) { return make_all(ops::elu{}, {node[0]}); }},
      {"Selu",
       [](const source_node& node) {
         return values{make(ops::elu{static_cast<float>(selu_alpha)}, {node[0]}) * selu_scale};
       }},
      {"Softsign",
       [](const source_node& node) { return values{apply_gate_function(node[0], gate_function::softsign)}; }},
  });
}

}  // namespace nnx::formats::tensorflow

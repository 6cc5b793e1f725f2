#pragma once

#include <nnx/formats/nnef/export/rule.hpp>

namespace nnx::formats::nnef {

/// f32 represents every integer up to this magnitude exactly.
inline constexpr int64_t max_exact_f32_integer = int64_t{1} << 24U;

/// Whether f32 represents every value that `x` can have exactly.
inline bool is_exact_in_f32(value x) {
  if (is_lossless_cast(element_type::f32, x.element())) return true;
  if (!x.is_constant() || !x.known().is_small()) return false;
  return std::ranges::all_of(x.constant().to_vector<double>(),
                             [](double number) { return std::abs(number) < max_exact_f32_integer; });
}

/// Computes an op that only compares or selects its integer or boolean inputs in f32. Declines if that is inexact.
inline values lower_via_f32(const target_node& node) {
  values inputs = node.inputs();
  for (value& input : inputs) {
    if (!input) continue;
    if (!is_exact_in_f32(input)) throw_non_float_operand(input.element());
    input = cast_to(input, element_type::f32);
  }
  return {cast_to(make(node.node().op, inputs), node.output().element())};
}

// These three export an op that has the same name in the core dialect and in NNEF.

inline values export_arithmetic_op(const target_node& node) {
  return emit_float_op(node, node.node().op.name(), align_inputs_with_output(node));
}
inline values export_logical_op(const target_node& node) {
  return emit(node, node.node().op.name(), align_inputs_with_output(node));
}
/// For an op whose results depend only on comparisons, so that it is also exact on integers in f32.
inline values export_order_based_op(const target_node& node) {
  return is_float(node[0].element()) ? export_arithmetic_op(node) : lower_via_f32(node);
}

inline values export_comparison(const target_node& node, std::string_view name) {
  if (is_float(node[0].element())) return emit(node, name, align_inputs_with_output(node));
  // Rounding is monotonic, so the result is exact if one operand is.
  if (!is_exact_in_f32(node[0]) && !is_exact_in_f32(node[1])) throw_non_float_operand(node[0].element());
  return make_all(node.node().op, {cast_to(node[0], element_type::f32), cast_to(node[1], element_type::f32)});
}

/// Whether the producer of the float tensor `x` guarantees integer values.
inline bool is_integer_valued(value x) {
  return ops::floor.made(x) || ops::ceil.made(x) ||
         (ops::mul.made(x) && ops::sign.made(x.input(0)) && ops::floor.made(x.input(1)));
}

inline values export_cast(const target_node& node) {
  const value x = node[0];
  const element_type from = x.element();
  const element_type to = node.output().element();
  check_storable(x.known());
  check_storable(node.output().known());
  if (get_type_name(from) == get_type_name(to)) {
    if (is_integer(to) && !is_lossless_cast(to, from) && (bit_width(to) < 32 || !is_signed_integer(to)))
      decline("NNEF has one integer type, so it cannot express the wraparound of a cast from ", from, " to ", to);
    if (x.is_constant()) return {x.owner().constant(x.constant().as(to))};
    return emit(node, "copy", {x});
  }
  if (to == element_type::boolean) return {ops::logical_not(ops::equal(cast_to(x, element_type::f32), 0.0))};
  if (from == element_type::boolean)
    return {cast_to(where(x, x.owner().make_scalar(1, element_type::f32), x.owner().make_scalar(0, element_type::f32)),
                    to)};
  // The specification rounds down, but the runtimes round toward zero. After truncation, both give the same result.
  if (is_float(from) && !is_integer_valued(x)) return {cast_to(ops::sign(x) * ops::floor(ops::abs(x)), to)};
  return emit(node, "cast", {x});
}

inline values export_clip(const target_node& node) {
  if (!is_float(node[0].element())) return lower_via_f32(node);
  const auto low = node[1].get_scalar();
  const auto high = node[2].get_scalar();
  // `clamp` and the core op give different results if `low` exceeds `high`.
  if (low && high && *low <= *high) return emit(node, "clamp", align_inputs_with_output(node));
  return node.op<ops::clip>().decompose(node);
}

inline values export_leaky_relu(const target_node& node) {
  return emit_float_op(node, "leaky_relu", {node[0]},
                       {{"alpha", make_scalar_literal(node.op<ops::leaky_relu>().slope)}});
}

inline values export_elu(const target_node& node) {
  return emit_float_op(node, "elu", {node[0]}, {{"alpha", make_scalar_literal(node.op<ops::elu>().alpha)}});
}

inline void add_elementwise_rules(export_table& table) {
  for (const std::string_view name :
       {"abs",   "acos", "acosh", "add", "asin", "asinh",   "atan", "atanh", "ceil", "cos", "cosh", "div", "exp",
        "floor", "log",  "mul",   "neg", "pow",  "sigmoid", "sin",  "sinh",  "sqrt", "sub", "tan",  "tanh"}) {
    table.add({{name, export_arithmetic_op}});
  }
  table.add({
      {"and", export_logical_op},
      {"or", export_logical_op},
      {"not", export_logical_op},
      {"select", export_logical_op},
      {"min", export_order_based_op},
      {"max", export_order_based_op},
      {"relu", export_order_based_op},
      {"sign", export_order_based_op},
      {"cast", export_cast},
      {"clip", export_clip},
      {"leaky_relu", export_leaky_relu},
      {"elu", export_elu},
      {"identity", [](const target_node& node) { return values{node[0]}; }},
      {"reciprocal", [](const target_node& node) { return emit_float_op(node, "rcp", {node[0]}); }},
      {"equal", [](const target_node& node) { return export_comparison(node, "eq"); }},
      {"less", [](const target_node& node) { return export_comparison(node, "lt"); }},
      {"greater", [](const target_node& node) { return export_comparison(node, "gt"); }},
      {"less_equal", [](const target_node& node) { return export_comparison(node, "le"); }},
      {"greater_equal", [](const target_node& node) { return export_comparison(node, "ge"); }},
  });
}

}  // namespace nnx::formats::nnef

#pragma once

#include <nnx/formats/nnef/import/rule.hpp>
#include <numbers>

namespace nnx::formats::nnef {

/// The rule for an op that is the core op `Op`, apart from the alignment of broadcast shapes.
template <const auto& Op>
values import_elementwise(const source_node& node) {
  return make_all(Op, align_inputs(node));
}

/// NNEF's `round`, which rounds ties toward positive infinity.
inline value round_half_up(value x) { return ops::floor(x + 0.5); }

/// NNEF's `clamp`, in which `low` takes precedence if it exceeds `high`.
inline value clamp_to_bounds(value x, value low, value high) {
  const auto low_scalar = low.get_scalar();
  const auto high_scalar = high.get_scalar();
  if (low_scalar && high_scalar && *low_scalar <= *high_scalar) return make(ops::clip{}, {x, low, high});
  return ops::max(ops::min(x, high), low);
}

inline value make_base2_logarithm(value x) { return ops::log(x) / std::numbers::ln2; }

// Some runtimes deviate from the specification for `round` and `gelu`, so these two are expanded even from NNEF to
// NNEF.

inline values import_round(const source_node& node) {
  node.set_preservation(preservation_policy::never);
  return {round_half_up(node[0])};
}

inline values import_gelu(const source_node& node) {
  node.set_preservation(preservation_policy::never);
  // The specification defines GELU by its sigmoid approximation.
  constexpr double sigmoid_coefficient = 1.702;
  return {node[0] * ops::sigmoid(node[0] * sigmoid_coefficient)};
}

inline values import_add_n(const source_node& node) {
  value sum;
  for (const value& addend : align_inputs(node)) sum = sum ? sum + addend : addend;
  return {sum ? sum : node.owner().make_scalar(0, element_type::f32)};
}

inline values import_copy_n(const source_node& node) {
  return values(std::min<size_t>(node.op.get_int("times"), node.output_count), node[0]);
}

inline values import_clamp(const source_node& node) {
  const values inputs = align_inputs(node);
  return {clamp_to_bounds(inputs[0], inputs[1], inputs[2])};
}

inline values import_selu(const source_node& node) {
  return {make(ops::elu{node.op.real("alpha")}, {node[0]}) * node.op.real("lambda")};
}

inline void add_elementwise_rules(import_table& table) {
  table.add({
      {"abs", import_elementwise<ops::abs>},
      {"acos", import_elementwise<ops::acos>},
      {"acosh", import_elementwise<ops::acosh>},
      {"add", import_elementwise<ops::add>},
      {"and", import_elementwise<ops::logical_and>},
      {"asin", import_elementwise<ops::asin>},
      {"asinh", import_elementwise<ops::asinh>},
      {"atan", import_elementwise<ops::atan>},
      {"atanh", import_elementwise<ops::atanh>},
      {"ceil", import_elementwise<ops::ceil>},
      {"cos", import_elementwise<ops::cos>},
      {"cosh", import_elementwise<ops::cosh>},
      {"div", import_elementwise<ops::div>},
      {"eq", import_elementwise<ops::equal>},
      {"exp", import_elementwise<ops::exp>},
      {"floor", import_elementwise<ops::floor>},
      {"ge", import_elementwise<ops::greater_equal>},
      {"gt", import_elementwise<ops::greater>},
      {"le", import_elementwise<ops::less_equal>},
      {"log", import_elementwise<ops::log>},
      {"lt", import_elementwise<ops::less>},
      {"max", import_elementwise<ops::max>},
      {"min", import_elementwise<ops::min>},
      {"neg", import_elementwise<ops::neg>},
      {"not", import_elementwise<ops::logical_not>},
      {"or", import_elementwise<ops::logical_or>},
      {"pow", import_elementwise<ops::pow>},
      {"rcp", import_elementwise<ops::reciprocal>},
      {"relu", import_elementwise<ops::relu>},
      {"sigmoid", import_elementwise<ops::sigmoid>},
      {"sign", import_elementwise<ops::sign>},
      {"silu", import_elementwise<ops::silu>},
      {"sin", import_elementwise<ops::sin>},
      {"sinh", import_elementwise<ops::sinh>},
      {"softplus", import_elementwise<ops::softplus>},
      {"sqrt", import_elementwise<ops::sqrt>},
      {"sub", import_elementwise<ops::sub>},
      {"tan", import_elementwise<ops::tan>},
      {"tanh", import_elementwise<ops::tanh>},
      {"add_n", import_add_n},
      {"clamp", import_clamp},
      {"copy_n", import_copy_n},
      {"gelu", import_gelu},
      {"round", import_round},
      {"selu", import_selu},
      {"copy", [](const source_node& node) { return make_all(ops::identity{}, {node[0]}); }},
      {"cast", [](const source_node& node) { return make_all(ops::cast{node.op.type_argument}, {node[0]}); }},
      {"select", [](const source_node& node) { return make_all(ops::select{}, align_inputs(node)); }},
      {"prelu", [](const source_node& node) { return make_all(ops::prelu{}, align_inputs(node)); }},
      {"ne", [](const source_node& node) { return values{ops::logical_not(import_elementwise<ops::equal>(node)[0])}; }},
      {"sqr", [](const source_node& node) { return values{node[0] * node[0]}; }},
      {"rsqr", [](const source_node& node) { return values{ops::reciprocal(node[0] * node[0])}; }},
      {"rsqrt", [](const source_node& node) { return values{ops::reciprocal(ops::sqrt(node[0]))}; }},
      {"log2", [](const source_node& node) { return values{make_base2_logarithm(node[0])}; }},
      {"softabs",
       [](const source_node& node) { return values{ops::sqrt(node[0] * node[0] + node.op.real("epsilon"))}; }},
      {"leaky_relu",
       [](const source_node& node) { return make_all(ops::leaky_relu{node.op.real("alpha")}, {node[0]}); }},
      {"elu", [](const source_node& node) { return make_all(ops::elu{node.op.real("alpha")}, {node[0]}); }},
  });
}

}  // namespace nnx::formats::nnef

#pragma once

#include <algorithm>
#include <nnx/formats/caffe2/export/rule.hpp>

namespace nnx::formats::caffe2 {

/// A core op, and the Caffe2 op with the same inputs and meaning.
struct equivalent_op {
  std::string_view core_name;
  std::string_view op_type;
  std::string_view element_types = float_types;
};

/// The binary ops broadcast as in NumPy.
inline constexpr auto equivalent_ops = std::to_array<equivalent_op>({
    // clang-format off
    {"abs", "Abs"}, {"acos", "Acos"}, {"asin", "Asin"}, {"atan", "Atan"}, {"ceil", "Ceil"}, {"cos", "Cos"},
    {"cosh", "Cosh"}, {"erf", "Erf"}, {"exp", "Exp"}, {"floor", "Floor"}, {"log", "Log"}, {"reciprocal", "Reciprocal"},
    {"relu", "Relu"}, {"sigmoid", "Sigmoid"}, {"sin", "Sin"}, {"sinh", "Sinh"}, {"sqrt", "Sqrt"}, {"silu", "Swish"},
    {"tan", "Tan"}, {"tanh", "Tanh"},
    {"neg", "Negative", numeric_types}, {"sign", "Sign", numeric_types}, {"add", "Add", numeric_types},
    {"sub", "Sub", numeric_types}, {"mul", "Mul", numeric_types}, {"div", "Div", numeric_types},
    {"equal", "EQ", comparable_types}, {"less", "LT", comparable_types}, {"less_equal", "LE", comparable_types},
    {"greater", "GT", comparable_types}, {"greater_equal", "GE", comparable_types},
    {"not", "Not", "bool"}, {"and", "And", "bool"}, {"or", "Or", "bool"}, {"xor", "Xor", "bool"},
    // clang-format on
});

inline values export_equivalent_op(const target_node& node) {
  const auto* row = std::ranges::find(equivalent_ops, node.node().op.name(), &equivalent_op::core_name);
  return lower_to_op(node, op(row->op_type), node.inputs(), row->element_types);
}

/// The node's inputs, expanded to its output shape, for a Caffe2 op that does not broadcast.
inline values broadcast_inputs(const target_node& node) {
  values inputs = node.inputs();
  for (value& input : inputs) input = broadcast_to(input, node.output().shape());
  return inputs;
}

inline values export_min_or_max(const target_node& node) {
  const bool is_max = ops::max.made(node.output());
  const value a = node[0];
  const value b = node[1];
  if (a.element() != element_type::f32) return {where(is_max ? a > b : a < b, a, b)};
  if (const std::optional<double> bound = b.get_scalar(); bound && a.shape() == node.output().shape())
    return lower_to_op(node, op("Clip").set(is_max ? "min" : "max", *bound), {a});
  return lower_to_op(node, op(is_max ? "Max" : "Min"), broadcast_inputs(node));
}

inline values export_clip(const target_node& node) {
  const value x = node[0];
  const std::optional<double> low = node[1].get_scalar();
  const std::optional<double> high = node[2].get_scalar();
  if (!low || !high || *low > *high || x.element() != element_type::f32 || x.shape() != node.output().shape())
    return ops::clip{}.decompose(node);
  return lower_to_op(node, op("Clip").set("min", *low).set("max", *high), {x});
}

inline values export_pow(const target_node& node) {
  const value base = node[0];
  if (const std::optional<double> exponent = node[1].get_scalar(); exponent && base.shape() == node.output().shape())
    return lower_to_op(node, op("Pow").set("exponent", *exponent), {base});
  return lower_to_op(node, op("Pow"), broadcast_inputs(node));
}

inline values export_select(const target_node& node) {
  require_element_type(node.output().element(), comparable_types, "Where");
  return lower_to_op(node, op("Where"), broadcast_inputs(node), "bool");
}

inline values export_cast(const target_node& node) {
  const element_type target_type = node.output().element();
  require_element_type(target_type, blob_types, "Cast");
  return lower_to_op(node, op("Cast").set("to", to_data_type(target_type)), node.inputs(), blob_types);
}

inline values export_prelu(const target_node& node) {
  const value x = node[0];
  const value slopes = node[1];
  const bool is_per_channel = x.rank() > 1 && x.shape() == node.output().shape() &&
                              product(slopes.shape()) == x.size(1) &&
                              unsqueeze_to_rank(slopes, x.rank()).size(1) == x.size(1);
  if (!is_per_channel) return ops::prelu{}.decompose(node);
  return lower_to_op(node, op("PRelu"), {x, make_reshape(slopes, {-1})});
}

inline values export_elu(const target_node& node) {
  return lower_to_op(node, op("Elu").set("alpha", node.op<ops::elu>().alpha), node.inputs());
}

inline values export_gelu(const target_node& node) {
  return lower_to_op(node, op("Gelu").set("fast_gelu", node.op<ops::gelu>().use_tanh_approximation), node.inputs());
}

inline values export_leaky_relu(const target_node& node) {
  return lower_to_op(node, op("LeakyRelu").set("alpha", node.op<ops::leaky_relu>().slope), node.inputs());
}

inline void add_elementwise_rules(export_table& table) {
  for (const equivalent_op& row : equivalent_ops) table.add({{row.core_name, export_equivalent_op}});
  table.add({
      {"cast", export_cast},
      {"clip", export_clip},
      {"elu", export_elu},
      {"gelu", export_gelu},
      {"leaky_relu", export_leaky_relu},
      {"max", export_min_or_max},
      {"min", export_min_or_max},
      {"pow", export_pow},
      {"prelu", export_prelu},
      {"select", export_select},
  });
}

}  // namespace nnx::formats::caffe2

#pragma once

#include <nnx/formats/tensorflow/export/rule.hpp>

namespace nnx::formats::tensorflow {

/// TensorFlow clamps the shift distance to the type's width, where the core op returns zero.
inline values export_shift(const target_node& node, std::string_view name) {
  return {where(node[1] < bit_width(node[0].element()), make_op(name, node.inputs(), {node.output().known().type()})[0],
                make_scalar_like(node[0], 0))};
}

/// Whether `x` has rank 2 or more, and size 1 on every axis but the last.
inline bool is_row_vector(value x) { return x.rank() > 1 && product(x.shape()) == x.size(-1); }

/// Grappler fuses an AddV2 of a row vector into the preceding layer, whose kernel then requires that operand to have
/// rank 1. So such an operand is squeezed, or the sum is written as AddN.
inline values export_add(const target_node& node) {
  values inputs = node.inputs();
  const auto is_computed_row = [](value x) { return !x.is_constant() && x.known().is_static() && is_row_vector(x); };
  if (is_float(node[0].element()) && is_computed_row(node[0]) && is_computed_row(node[1]) &&
      node[0].shape() == node[1].shape())
    return emit(node, "AddN", inputs, {{"N", int64_t{2}}});
  for (size_t index = 0; index < 2 && node.output().known().has_rank(); ++index) {
    const value row = inputs[index];
    if (is_row_vector(row) && row.rank() <= inputs[1 - index].rank())
      inputs[index] = make_squeeze(row, make_index_range(0, row.rank() - 1));
  }
  return emit(node, "AddV2", inputs);
}

inline values export_clip(const target_node& node) {
  const bool is_relu6 = is_float(node[0].element()) && node[1].get_scalar() == 0 && node[2].get_scalar() == 6 &&
                        node[1].rank() == 0 && node[2].rank() == 0;
  return is_relu6 ? emit(node, "Relu6", {node[0]}) : node.op<ops::clip>().decompose(node);
}

inline values export_pow(const target_node& node) {
  if (node[1].get_scalar() == 2 && node[1].rank() == 0) return emit(node, "Square", {node[0]});
  if (is_float(node[0].element())) return emit(node, "Pow", node.inputs());
  // The kernel fails on a negative exponent. The integer result of one is 0, unless the base is 1 or -1.
  const value power = make_op("Pow", {node[0], ops::abs(node[1])}, {node.output().known().type()})[0];
  return {where(ops::logical_and(node[1] < 0, ops::abs(node[0]) > 1), make_scalar_like(power, 0), power)};
}

inline values export_cast(const target_node& node) {
  if (!is_computable(node[0].element())) decline("TensorFlow has no cast of ", node[0].element());
  return node[0].element() == node.output().element() ? values{node[0]} : emit(node, "Cast", {node[0]});
}

inline values export_bit_cast(const target_node& node) {
  if (node.output().element() == element_type::boolean) decline("TensorFlow does not cast bits to booleans");
  return node[0].element() == element_type::boolean ? values{cast_to(node[0], node.output().element())}
                                                    : emit(node, "Bitcast", {node[0]});
}

inline void add_elementwise_rules(export_table& table) {
  table.add({
      {"add", export_add},
      {"sub", "Sub"},
      {"mul", "Mul"},
      {"min", "Minimum"},
      {"max", "Maximum"},
      {"floor_mod", "FloorMod"},
      {"neg", "Neg"},
      {"abs", "Abs"},
      {"sign", "Sign"},
      {"relu", "Relu"},
      {"not", "LogicalNot"},
      {"and", "LogicalAnd"},
      {"or", "LogicalOr"},
      {"xor", "NotEqual"},
      {"equal", "Equal"},
      {"less", "Less"},
      {"greater", "Greater"},
      {"less_equal", "LessEqual"},
      {"greater_equal", "GreaterEqual"},
      {"select", "SelectV2"},
      {"bit_not", "Invert"},
      {"bit_and", "BitwiseAnd"},
      {"bit_or", "BitwiseOr"},
      {"bit_xor", "BitwiseXor"},

      {"floor", "Floor"},
      {"ceil", "Ceil"},
      {"round", "Round"},
      {"sqrt", "Sqrt"},
      {"reciprocal", "Reciprocal"},
      {"exp", "Exp"},
      {"log", "Log"},
      {"sin", "Sin"},
      {"cos", "Cos"},
      {"tan", "Tan"},
      {"asin", "Asin"},
      {"acos", "Acos"},
      {"atan", "Atan"},
      {"sinh", "Sinh"},
      {"cosh", "Cosh"},
      {"tanh", "Tanh"},
      {"asinh", "Asinh"},
      {"acosh", "Acosh"},
      {"atanh", "Atanh"},
      {"erf", "Erf"},
      {"is_nan", "IsNan"},
      {"sigmoid", "Sigmoid"},
      {"softplus", "Softplus"},
      {"pow", export_pow},
      {"clip", export_clip},
      {"cast", export_cast},
      {"bit_cast", export_bit_cast},
      {"random",
       [](const target_node& node) {
         return emit(node, node.op<ops::random>().normal ? "RandomStandardNormal" : "RandomUniform", {node[0]});
       }},
      {"identity", [](const target_node& node) { return values{node[0]}; }},
      {"div",
       [](const target_node& node) {
         return emit(node, is_float(node[0].element()) ? "RealDiv" : "Div", node.inputs());
       }},
      {"trunc_mod",
       [](const target_node& node) {
         return emit(node, node[0].element() == element_type::u64 ? "FloorMod" : "Mod", node.inputs());
       }},
      {"shift_left", [](const target_node& node) { return export_shift(node, "LeftShift"); }},
      {"shift_right", [](const target_node& node) { return export_shift(node, "RightShift"); }},
      {"leaky_relu",
       [](const target_node& node) {
         // oneDNN computes max(x, slope * x), and drops the slope when it fuses this op with a sum.
         const auto& leaky_relu = node.op<ops::leaky_relu>();
         return leaky_relu.slope > 1 || ops::add.made(node[0])
                    ? leaky_relu.decompose(node)
                    : emit(node, "LeakyRelu", {node[0]}, {{"alpha", leaky_relu.slope}});
       }},
      {"elu",
       [](const target_node& node) {
         return node.op<ops::elu>().alpha == 1 ? emit(node, "Elu", {node[0]}) : node.op<ops::elu>().decompose(node);
       }},
  });
}

}  // namespace nnx::formats::tensorflow

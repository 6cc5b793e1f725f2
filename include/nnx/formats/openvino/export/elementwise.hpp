#pragma once

#include <nnx/formats/openvino/export/rule.hpp>

namespace nnx::formats::openvino {

/// Integer division truncates in the core, whereas Divide rounds down by default.
inline values export_div(const target_node& node) {
  return emit(node, "Divide", 1, node.inputs(),
              is_float(node[0].element()) ? attribute_list() : attribute_list{{"m_pythondiv", false}});
}

/// Clamp is used for floats with finite, constant, scalar bounds that do not broadcast the input.
inline values export_clip(const target_node& node) {
  const value x = node[0];
  const auto low = node[1].get_scalar();
  const auto high = node[2].get_scalar();
  const bool has_finite_bounds = low && high && *low <= *high && !std::isinf(*low) && !std::isinf(*high);
  if (!has_finite_bounds || !is_float(x.element()) || x.known().optional_shape != node.output().known().optional_shape)
    return ops::clip{}.decompose(node);
  return emit(node, "Clamp", 1, {x}, {{"min", *low}, {"max", *high}});
}

/// The slope gets the input's rank, because PReLU applies a slope of rank 1 per channel.
inline values export_prelu(const target_node& node) {
  const value x = node[0];
  const value slope = node[1];
  if (x.shape() != node.output().shape())
    decline("PReLU cannot broadcast its input from ", x.shape(), " to ", node.output().shape());
  if (!is_float(x.element())) decline("the element type is ", x.element(), "; PReLU supports only floats");
  return emit(node, "PReLU", 1, {x, unsqueeze_to_rank(slope, x.rank())});
}

inline values export_hard_sigmoid(const target_node& node) {
  const auto& activation = node.op<ops::hard_sigmoid>();
  const value x = node[0];
  if (activation.slope == ops::hard_sigmoid{}.slope && activation.offset == ops::hard_sigmoid{}.offset)
    return emit(node, "HSigmoid", 5, {x});
  return emit(node, "HardSigmoid", 1,
              {x, make_scalar_like(x, activation.slope), make_scalar_like(x, activation.offset)});
}

/// No layer reinterprets bits, but a cast between integers of one width wraps around to the same result.
inline values export_bit_cast(const target_node& node) {
  const element_type from = node[0].element();
  const element_type to = node.output().element();
  if (from != to && (is_float(from) || is_float(to) || bit_width(to) > 32))
    decline("OpenVINO cannot reinterpret ", from, " as ", to, "; nnx does so for integers of up to 32 bits");
  return {cast_to(node[0], to)};
}

inline void add_elementwise_exports(export_table& table) {
  table.add({
      {"abs", "Abs", 1},
      {"acos", "Acos", 1},
      {"acosh", "Acosh", 4},
      {"add", "Add", 1},
      {"and", "LogicalAnd", 1},
      {"asin", "Asin", 1},
      {"asinh", "Asinh", 4},
      {"atan", "Atan", 1},
      {"atanh", "Atanh", 4},
      {"bit_and", "BitwiseAnd", 13},
      {"bit_not", "BitwiseNot", 13},
      {"bit_or", "BitwiseOr", 13},
      {"bit_xor", "BitwiseXor", 13},
      {"ceil", "Ceiling", 1},
      {"cos", "Cos", 1},
      {"cosh", "Cosh", 1},
      {"equal", "Equal", 1},
      {"erf", "Erf", 1},
      {"exp", "Exp", 1},
      {"floor", "Floor", 1},
      {"greater", "Greater", 1},
      {"greater_equal", "GreaterEqual", 1},
      {"hard_swish", "HSwish", 4},
      {"is_nan", "IsNaN", 10},
      {"less", "Less", 1},
      {"less_equal", "LessEqual", 1},
      {"log", "Log", 1},
      {"max", "Maximum", 1},
      {"min", "Minimum", 1},
      {"mul", "Multiply", 1},
      {"neg", "Negative", 1},
      {"not", "LogicalNot", 1},
      {"or", "LogicalOr", 1},
      {"pow", "Power", 1},
      {"relu", "ReLU", 1},
      {"select", "Select", 1},
      {"shift_left", "BitwiseLeftShift", 15},
      {"shift_right", "BitwiseRightShift", 15},
      {"sigmoid", "Sigmoid", 1},
      {"sign", "Sign", 1},
      {"silu", "Swish", 4},
      {"sin", "Sin", 1},
      {"sinh", "Sinh", 1},
      {"softplus", "SoftPlus", 4},
      {"sqrt", "Sqrt", 1},
      {"sub", "Subtract", 1},
      {"tan", "Tan", 1},
      {"tanh", "Tanh", 1},
      {"xor", "LogicalXor", 2},
      {"div", export_div},
      {"trunc_mod", "Mod", 1},
      {"floor_mod", "FloorMod", 1},
      {"bit_cast", export_bit_cast},
      {"clip", export_clip},
      {"prelu", export_prelu},
      {"hard_sigmoid", export_hard_sigmoid},

      {"identity", [](const target_node& node) { return values{node[0]}; }},
      {"round", [](const target_node& node) { return emit(node, "Round", 5, {node[0]}, {{"mode", "half_to_even"}}); }},
      {"cast",
       [](const target_node& node) {
         return emit(node, "Convert", 1, {node[0]}, {{"destination_type", node.output().element()}});
       }},
      {"elu",
       [](const target_node& node) { return emit(node, "Elu", 1, {node[0]}, {{"alpha", node.op<ops::elu>().alpha}}); }},
      {"leaky_relu",
       [](const target_node& node) {
         return emit(node, "PReLU", 1, {node[0], make_scalar_like(node[0], node.op<ops::leaky_relu>().slope)});
       }},
      {"gelu",
       [](const target_node& node) {
         return emit(node, "Gelu", 7, {node[0]},
                     {{"approximation_mode", node.op<ops::gelu>().use_tanh_approximation ? "TANH" : "ERF"}});
       }},
  });
}

}  // namespace nnx::formats::openvino

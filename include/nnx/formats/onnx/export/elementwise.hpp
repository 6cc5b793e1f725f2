#pragma once

#include <nnx/formats/onnx/export/rule.hpp>
#include <nnx/formats/onnx/workarounds/kernel_limits.hpp>

namespace nnx::formats::onnx {

inline values export_clip(const target_node& node) {
  const value x = node[0];
  const auto make_scalar_bound = [&](value bound) {
    if (!bound || !bound.known().has_rank() || bound.rank() == 0) return bound;
    if (product(bound.shape()) != 1 || bound.rank() > x.rank())
      decline("Clip takes scalar bounds, but a bound has the shape ", bound.shape());
    return reshape_to_scalar(bound);
  };
  return node.emit("Clip", {x, make_scalar_bound(node[1]), make_scalar_bound(node[2])});
}

inline values export_prelu(const target_node& node) {
  const value x = node[0];
  const value slope = node[1];
  if (x.known().has_rank() && slope.known().has_rank() && !are_compatible(x.known(), node.output().known()))
    decline("PRelu cannot broadcast its input of shape ", x.shape(), " to a slope of shape ", slope.shape());
  return node.emit_equivalent("PRelu");
}

inline values export_floor_mod(const target_node& node) {
  if (is_float(node[0].element()) && node.opset < 28)
    decline("Mod on ", node[0].element(), " has the sign of the dividend in opset ", node.opset,
            ", not of the divisor");
  return node.emit_equivalent("Mod");
}

inline values export_bit_cast(const target_node& node) {
  const element_type target_type = node.output().element();
  // ONNX Runtime's BitCast takes no booleans, whose bits are those of the 8-bit integers 0 and 1.
  if (node[0].element() == element_type::boolean || target_type == element_type::boolean)
    return {cast_to(node[0], target_type)};
  return node.emit_equivalent("BitCast", {attribute("to", encode_element_type(target_type))});
}

inline values export_random(const target_node& node) {
  const auto& random = node.op<ops::random>();
  return node.emit(random.normal ? "RandomNormalLike" : "RandomUniformLike",
                   {make_expand(node.call.owner().make_scalar(0, random.element), {node[0]})});
}

inline void add_elementwise_rules(export_table& table) {
  table.add({
      {"random", export_random},
      {"abs", "Abs"},
      {"acos", "Acos"},
      {"acosh", "Acosh"},
      {"add", "Add"},
      {"and", "And"},
      {"asin", "Asin"},
      {"asinh", "Asinh"},
      {"atan", "Atan"},
      {"atanh", "Atanh"},
      {"bit_and", "BitwiseAnd"},
      {"bit_not", "BitwiseNot"},
      {"bit_or", "BitwiseOr"},
      {"bit_xor", "BitwiseXor"},
      {"ceil", "Ceil"},
      {"cos", "Cos"},
      {"cosh", "Cosh"},
      {"div", "Div"},
      {"equal", "Equal"},
      {"erf", "Erf"},
      {"exp", "Exp"},
      {"floor", "Floor"},
      {"greater", "Greater"},
      {"greater_equal", "GreaterOrEqual"},
      {"hard_swish", "HardSwish"},
      {"identity", "Identity"},
      {"is_nan", "IsNaN"},
      {"less", "Less"},
      {"less_equal", "LessOrEqual"},
      {"log", "Log"},
      {"max", "Max"},
      {"min", "Min"},
      {"mul", "Mul"},
      {"neg", "Neg"},
      {"not", "Not"},
      {"or", "Or"},
      {"pow", "Pow"},
      {"reciprocal", "Reciprocal"},
      {"relu", "Relu"},
      {"round", "Round"},
      {"select", "Where"},
      {"sigmoid", export_sigmoid},
      {"sign", "Sign"},
      // ONNX Runtime has no kernel for Swish.
      {"silu", [](const target_node& node) { return ops::silu.decompose(node.call); }},
      {"sin", "Sin"},
      {"sinh", "Sinh"},
      {"softplus", "Softplus"},
      {"sqrt", "Sqrt"},
      {"sub", "Sub"},
      {"tan", "Tan"},
      {"tanh", "Tanh"},
      {"xor", "Xor"},
      {"clip", export_clip},
      {"prelu", export_prelu},
      {"floor_mod", export_floor_mod},
      {"trunc_mod", [](const target_node& node) { return node.emit_equivalent("Mod", {attribute("fmod", 1)}); }},
      {"shift_left",
       [](const target_node& node) { return node.emit_equivalent("BitShift", {attribute("direction", "LEFT")}); }},
      {"shift_right",
       [](const target_node& node) { return node.emit_equivalent("BitShift", {attribute("direction", "RIGHT")}); }},
      {"cast",
       [](const target_node& node) {
         return node.emit_equivalent("Cast", {attribute("to", encode_element_type(node.output().element()))});
       }},
      {"bit_cast", export_bit_cast},
      {"elu",
       [](const target_node& node) {
         return node.emit_equivalent("Elu", {attribute("alpha", node.op<ops::elu>().alpha)});
       }},
      {"leaky_relu",
       [](const target_node& node) {
         return node.emit_equivalent("LeakyRelu", {attribute("alpha", node.op<ops::leaky_relu>().slope)});
       }},
      {"gelu",
       [](const target_node& node) {
         return node.emit_equivalent(
             "Gelu", {attribute("approximate", node.op<ops::gelu>().use_tanh_approximation ? "tanh" : "none")});
       }},
      {"hard_sigmoid",
       [](const target_node& node) {
         const auto& hard_sigmoid = node.op<ops::hard_sigmoid>();
         return node.emit_equivalent("HardSigmoid",
                                     {attribute("alpha", hard_sigmoid.slope), attribute("beta", hard_sigmoid.offset)});
       }},
  });
}

}  // namespace nnx::formats::onnx

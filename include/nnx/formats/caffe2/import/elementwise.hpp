#pragma once

#include <nnx/formats/caffe2/import/rule.hpp>

namespace nnx::formats::caffe2 {

/// Input 1 of a binary op, reshaped for NumPy broadcasting. With the legacy argument `broadcast`, its first axis lines
/// up with `axis` or `axis_str` of input 0. If both are absent, the last axes line up, as in NumPy.
inline value align_second_operand(const source_node& node) {
  const value operand = node[1];
  if (!node.op.get_bool("broadcast")) return operand;
  if (product(operand.shape()) == 1) return reshape_to_scalar(operand);
  int64_t axis = node.op.get_int("axis", -1);
  if (const std::string axis_letter = node.op.get_string("axis_str", ""); !axis_letter.empty()) {
    const std::string order = node.op.get_string("order", "NCHW");
    if (!order.contains(axis_letter)) fail("axis_str is ", quote(axis_letter), "; expected a letter of ", quote(order));
    axis = static_cast<int64_t>(order.find(axis_letter));
  }
  return axis == -1 ? operand : align_at_axis(operand, axis, node[0]);
}

template <const ops::binary& Function>
values import_binary(const source_node& node) {
  return {Function(node[0], align_second_operand(node))};
}

template <const ops::unary& Function>
values import_unary(const source_node& node) {
  return {Function(node[0])};
}

/// Combines all inputs with `function`, from left to right.
inline value combine_inputs(const source_node& node, const ops::binary& function) {
  value result = node[0];
  for (const value& operand : node.inputs(1)) result = function(result, operand);
  return result;
}

inline values import_copy(const source_node& node) { return {node[0]}; }

inline values import_clip(const source_node& node) {
  const auto make_bound = [&](std::string_view name) {
    return node.op.has(name) ? make_scalar_like(node[0], node.op.real(name)) : value();
  };
  return {make(ops::clip{}, {node[0], make_bound("min"), make_bound("max")})};
}

/// The argument `to` is the number or the name of a `TensorProto.DataType`.
inline values import_cast(const source_node& node) {
  const argument* target_type = node.op.find("to");
  if (target_type == nullptr || !target_type->string_value)
    return {cast_to(node[0], from_data_type(node.op.get_int("to", to_data_type(element_type::f32))))};
  constexpr std::string_view data_type_names =
      "undefined float int32 byte string bool uint8 int8 uint16 int16 int64 zero_collision_hash float16 double";
  const size_t number = op::find_choice("to", to_lower_case(node.op.get_string("to")), data_type_names);
  return {cast_to(node[0], from_data_type(static_cast<int64_t>(number)))};
}

inline values import_dropout(const source_node& node) {
  if (node.op.get_bool("is_test")) return {node[0]};
  if (const float ratio = node.op.real("ratio", 0.5F); ratio != 0)
    decline("is_test is not set and ratio is ", ratio, ", so the op drops elements at random");
  return {node[0]};
}

inline values import_hard_sigmoid(const source_node& node) {
  return make_all(ops::hard_sigmoid{node.op.real("alpha", 0.2F), node.op.real("beta", 0.5F)}, {node[0]});
}

inline values import_pow(const source_node& node) {
  const value exponent = node[1] ? align_second_operand(node) : make_scalar_like(node[0], node.op.real("exponent", 0));
  return {ops::pow(node[0], exponent)};
}

inline values import_prelu(const source_node& node) {
  const value x = node[0];
  const value slopes = node[1];
  const value aligned_slopes = product(slopes.shape()) == 1
                                   ? reshape_to_scalar(slopes)
                                   : align_at_axis(make_reshape(slopes, {-1}), get_channel_axis(node), x);
  return {make(ops::prelu{}, {x, aligned_slopes})};
}

/// The defaults are the constants of the SELU paper.
inline values import_selu(const source_node& node) {
  return {make(ops::elu{node.op.real("alpha", 1.6732632F)}, {node[0]}) * node.op.real("scale", 1.050701F)};
}

inline values import_where(const source_node& node) {
  const value if_true = node[1];
  const value if_false = node[2];
  const value condition = node.op.get_bool("broadcast_on_rows") ? align_at_axis(node[0], 0, if_true) : node[0];
  return {where(condition, if_true, if_false)};
}

inline void add_elementwise_rules(import_table& table) {
  table.add({
      // clang-format off
      {"Abs", import_unary<ops::abs>}, {"Acos", import_unary<ops::acos>}, {"Asin", import_unary<ops::asin>},
      {"Atan", import_unary<ops::atan>}, {"Ceil", import_unary<ops::ceil>}, {"Cos", import_unary<ops::cos>},
      {"Cosh", import_unary<ops::cosh>}, {"Erf", import_unary<ops::erf>}, {"Exp", import_unary<ops::exp>},
      {"Floor", import_unary<ops::floor>}, {"Log", import_unary<ops::log>}, {"Negative", import_unary<ops::neg>},
      {"Not", import_unary<ops::logical_not>}, {"Reciprocal", import_unary<ops::reciprocal>},
      {"Relu", import_unary<ops::relu>}, {"Sigmoid", import_unary<ops::sigmoid>}, {"Sign", import_unary<ops::sign>},
      {"Sin", import_unary<ops::sin>}, {"Sinh", import_unary<ops::sinh>}, {"Softplus", import_unary<ops::softplus>},
      {"Sqrt", import_unary<ops::sqrt>}, {"Swish", import_unary<ops::silu>}, {"Tan", import_unary<ops::tan>},
      {"Tanh", import_unary<ops::tanh>},

      {"Add", import_binary<ops::add>}, {"Sub", import_binary<ops::sub>}, {"Mul", import_binary<ops::mul>},
      {"Div", import_binary<ops::div>}, {"EQ", import_binary<ops::equal>}, {"LT", import_binary<ops::less>},
      {"LE", import_binary<ops::less_equal>}, {"GT", import_binary<ops::greater>},
      {"GE", import_binary<ops::greater_equal>}, {"And", import_binary<ops::logical_and>},
      {"Or", import_binary<ops::logical_or>}, {"Xor", import_binary<ops::logical_xor>},

      {"Alias", import_copy}, {"Copy", import_copy}, {"CopyCPUToGPU", import_copy}, {"CopyGPUToCPU", import_copy},
      {"CopyFromCPUInput", import_copy}, {"EnsureCPUOutput", import_copy}, {"StopGradient", import_copy},
      // clang-format on
  });
  table.add({
      {"Cast", import_cast},
      {"Clip", import_clip},
      {"Dropout", import_dropout},
      {"Elu", [](const source_node& node) { return make_all(ops::elu{node.op.real("alpha", 1)}, {node[0]}); }},
      {"Gelu", [](const source_node& node) { return make_all(ops::gelu{node.op.get_bool("fast_gelu")}, {node[0]}); }},
      {"HardSigmoid", import_hard_sigmoid},
      {"IsNaN", [](const source_node& node) { return values{cast_to(ops::is_nan(node[0]), element_type::u8)}; }},
      {"LeakyRelu",
       [](const source_node& node) { return make_all(ops::leaky_relu{node.op.real("alpha", 0.01F)}, {node[0]}); }},
      {"Max", [](const source_node& node) { return values{combine_inputs(node, ops::max)}; }},
      {"Mean",
       [](const source_node& node) {
         return values{combine_inputs(node, ops::add) / static_cast<double>(node.size())};
       }},
      {"Min", [](const source_node& node) { return values{combine_inputs(node, ops::min)}; }},
      {"NE", [](const source_node& node) { return values{ops::logical_not(import_binary<ops::equal>(node)[0])}; }},
      {"PRelu", import_prelu},
      {"Pow", import_pow},
      {"Rsqrt", [](const source_node& node) { return values{1 / ops::sqrt(node[0])}; }},
      {"Scale", [](const source_node& node) { return values{node[0] * node.op.real("scale", 1)}; }},
      {"Selu", import_selu},
      {"Softsign", [](const source_node& node) { return values{node[0] / (ops::abs(node[0]) + 1)}; }},
      {"Sqr", [](const source_node& node) { return values{node[0] * node[0]}; }},
      {"Sum", [](const source_node& node) { return values{combine_inputs(node, ops::add)}; }},
      {"Where", import_where},
  });
}

}  // namespace nnx::formats::caffe2

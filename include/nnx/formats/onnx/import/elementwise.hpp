#pragma once

#include <nnx/formats/onnx/import/rule.hpp>
#include <nnx/legalize/lowering/import_math.hpp>

namespace nnx::formats::onnx {

/// Before opset 7, `broadcast=1` with `axis` aligns the second operand at that axis of the first.
inline value get_second_operand(const source_node& node) {
  if (node.op.version >= 7 || !node.op.has_attribute("axis") || !node.op.get_bool("broadcast")) return node[1];
  return make_unsqueeze(node[1],
                        make_index_range(node[1].rank(), node[0].rank() - node[0].axis(node.op.get_int("axis"))));
}

template <const ops::binary& Op>
values import_binary(const source_node& node) {
  return {Op(node[0], get_second_operand(node))};
}

/// Applies `function` to all `operands`, from left to right.
inline value fold_operands(const ops::binary& function, const values& operands) {
  value result = operands[0];
  for (size_t i = 1; i < operands.size(); ++i) result = function(result, operands[i]);
  return result;
}

inline values import_pow(const source_node& node) {
  const value base = node[0];
  const value exponent = get_second_operand(node);
  const element_type compute_type =
      is_integer(base.element()) && is_float(exponent.element()) ? element_type::f64 : base.element();
  return {cast_to(ops::pow(cast_to(base, compute_type), cast_to(exponent, compute_type)), base.element())};
}

/// `saturate` and `round_mode` apply only to the floating-point types of 8 bits or fewer.
inline values import_cast_to(const source_node& node, element_type target_type) {
  if (!is_computable(target_type) && is_float(target_type)) {
    const bool saturate = node.op.get_bool("saturate", true);
    const std::string round_mode = node.op.get_string("round_mode", "up");
    if (!saturate || round_mode != "up") {
      decline("saturate is ", saturate ? 1 : 0, " and round_mode is ", quote(round_mode), "; nnx casts to ",
              target_type, " only with 1 and 'up'");
    }
  }
  return {make(ops::cast{target_type}, {node[0]})};
}

inline values import_cast(const source_node& node) {
  if (node.op.version < 6) decline("the opset is ", node.op.version, "; nnx supports Cast from opset 6 on");
  return import_cast_to(node, decode_element_type(node.op.get_int("to")));
}

inline values import_clip(const source_node& node) {
  if (node.op.version >= 11) return {make(ops::clip{}, {node[0], node[1], node[2]})};
  const auto make_bound = [&](std::string_view key) {
    return node.op.has_attribute(key) ? make_scalar_like(node[0], node.op.real(key, 0)) : value();
  };
  return {make(ops::clip{}, {node[0], make_bound("min"), make_bound("max")})};
}

/// Before opset 7, a 1-D slope applies to the channel axis.
inline values import_prelu(const source_node& node) {
  const value x = node[0];
  const value slope = node[1];
  const bool is_per_channel = node.op.version < 7 && slope.rank() == 1 && x.rank() > 1;
  return {make(ops::prelu{}, {x, is_per_channel ? align_with_axis(slope, 1, x.rank()) : slope})};
}

inline values import_is_inf(const source_node& node) {
  const value x = promote_to_f32(node[0]);
  const bool detects_positive = node.op.get_bool("detect_positive", true);
  if (!node.op.get_bool("detect_negative", true))
    return {detects_positive ? ops::equal(x, HUGE_VAL) : make_zeros_like(x, element_type::boolean)};
  return {detects_positive ? ops::equal(ops::abs(x), HUGE_VAL) : ops::equal(x, -HUGE_VAL)};
}

inline values import_shrink(const source_node& node) {
  const value x = is_float(node[0].element()) ? node[0] : cast_to(node[0], element_type::f64);
  const float bias = node.op.real("bias", 0);
  const float threshold = node.op.real("lambd", 0.5F);
  return {cast_to(where(x < -threshold, x + bias, where(x > threshold, x - bias, make_scalar_like(x, 0))),
                  node[0].element())};
}

inline values import_dropout(const source_node& node) {
  const value ratio = node[1];
  const value training_mode = node[2];
  if (training_mode && training_mode.constant().item<int64_t>() != 0 && ratio.get_scalar() != 0)
    decline("training_mode is true and ratio is not the constant 0, so Dropout is random");
  node.set_preservation(preservation_policy::never);
  values results{make(ops::identity{}, {node[0]})};
  if (node.required_output_count > 1) {
    if (node.op.version < 12)
      decline("the mask output of Dropout is undefined in opset ", node.op.version,
              "; nnx supports it from opset 12 on");
    results.push_back(make_expand(node.owner().constant(tensor::scalar(true)), {make_shape(node[0])}));
  }
  return results;
}

/// The core shifts unsigned integers. A negative count is a large unsigned one, which has the effect that ONNX
/// specifies.
inline values import_bit_shift(const source_node& node) {
  const bool shifts_left = node.op.get_choice("direction", "RIGHT LEFT") == 1;
  const value x = node[0];
  const ops::binary& shift = shifts_left ? ops::shift_left : ops::shift_right;
  if (!is_signed_integer(x.element())) return make_all(shift, node.inputs());
  const auto unsigned_type = parse_element_type(cat("u", bit_width(x.element()))).value_or(element_type::u64);
  const auto shift_bits = [&](value bits) {
    return cast_to(shift(cast_to(bits, unsigned_type), cast_to(node[1], unsigned_type)), x.element());
  };
  if (shifts_left) return {shift_bits(x)};
  // Complementing a negative number before and after the shift fills it with ones.
  const value sign_bits = -cast_to(x < 0, x.element());
  return {ops::bit_xor(shift_bits(ops::bit_xor(x, sign_bits)), sign_bits)};
}

inline value make_gelu(const op& operation, value x) {
  return make(ops::gelu{.use_tanh_approximation = operation.get_choice("approximate", "none tanh") == 1}, {x});
}

inline value make_swish(const op& operation, value x) { return x * ops::sigmoid(x * operation.real("alpha", 1)); }

inline void add_elementwise_rules(import_table& table) {
  table.add({
      {"Abs", import_as<ops::abs>},
      {"Acos", import_as<ops::acos>},
      {"Acosh", import_as<ops::acosh>},
      {"Asin", import_as<ops::asin>},
      {"Asinh", import_as<ops::asinh>},
      {"Atan", import_as<ops::atan>},
      {"Atanh", import_as<ops::atanh>},
      {"BitwiseNot", import_as<ops::bit_not>},
      {"Ceil", import_as<ops::ceil>},
      {"Cos", import_as<ops::cos>},
      {"Cosh", import_as<ops::cosh>},
      {"Erf", import_as<ops::erf>},
      {"Exp", import_as<ops::exp>},
      {"Floor", import_as<ops::floor>},
      {"HardSwish", import_as<ops::hard_swish>},
      {"IsNaN", import_as<ops::is_nan>},
      {"Log", import_as<ops::log>},
      {"Neg", import_as<ops::neg>},
      {"Not", import_as<ops::logical_not>},
      {"Reciprocal", import_as<ops::reciprocal>},
      {"Relu", import_as<ops::relu>},
      {"Round", import_as<ops::round>},
      {"Sigmoid", import_as<ops::sigmoid>},
      {"Sign", import_as<ops::sign>},
      {"Sin", import_as<ops::sin>},
      {"Sinh", import_as<ops::sinh>},
      {"Softplus", import_as<ops::softplus>},
      {"Sqrt", import_as<ops::sqrt>},
      {"Tan", import_as<ops::tan>},
      {"Tanh", import_as<ops::tanh>},
      {"Add", import_binary<ops::add>},
      {"Sub", import_binary<ops::sub>},
      {"Mul", import_binary<ops::mul>},
      {"Div", import_binary<ops::div>},
      {"And", import_binary<ops::logical_and>},
      {"Or", import_binary<ops::logical_or>},
      {"Xor", import_binary<ops::logical_xor>},
      {"BitwiseAnd", import_binary<ops::bit_and>},
      {"BitwiseOr", import_binary<ops::bit_or>},
      {"BitwiseXor", import_binary<ops::bit_xor>},
      {"Equal", import_binary<ops::equal>},
      {"Less", import_binary<ops::less>},
      {"Greater", import_binary<ops::greater>},
      {"LessOrEqual", import_binary<ops::less_equal>},
      {"GreaterOrEqual", import_binary<ops::greater_equal>},
      {"Pow", import_pow},
      {"Cast", import_cast},
      {"Clip", import_clip},
      {"PRelu", import_prelu},
      {"IsInf", import_is_inf},
      {"Shrink", import_shrink},
      {"Dropout", import_dropout},
      {"Identity", [](const source_node& node) { return make_all(ops::identity{}, {node[0]}); }},
      {"Where", [](const source_node& node) { return make_all(ops::select{}, node.inputs()); }},
      {"CastLike", [](const source_node& node) { return import_cast_to(node, node[1].element()); }},
      {"BitCast",
       [](const source_node& node) {
         return make_all(ops::bit_cast{decode_element_type(node.op.get_int("to"))}, {node[0]});
       }},
      {"Mod",
       [](const source_node& node) {
         return make_all(node.op.get_bool("fmod") ? ops::trunc_mod : ops::floor_mod, node.inputs());
       }},
      {"BitShift", import_bit_shift},
      {"Expm1", [](const source_node& node) { return lowering::import_expm1(node); }},
      {"Log1p", [](const source_node& node) { return lowering::import_log1p(node); }},
      {"Max", [](const source_node& node) { return values{fold_operands(ops::max, node.inputs())}; }},
      {"Min", [](const source_node& node) { return values{fold_operands(ops::min, node.inputs())}; }},
      {"Sum", [](const source_node& node) { return values{fold_operands(ops::add, node.inputs())}; }},
      {"Mean",
       [](const source_node& node) {
         return values{fold_operands(ops::add, node.inputs()) / static_cast<double>(node.size())};
       }},
      {"Elu", [](const source_node& node) { return make_all(ops::elu{node.op.real("alpha", 1)}, {node[0]}); }},
      {"LeakyRelu",
       [](const source_node& node) { return make_all(ops::leaky_relu{node.op.real("alpha", 0.01F)}, {node[0]}); }},
      {"HardSigmoid",
       [](const source_node& node) {
         return make_all(ops::hard_sigmoid{node.op.real("alpha", 0.2F), node.op.real("beta", 0.5F)}, {node[0]});
       }},
      {"Gelu", [](const source_node& node) { return values{make_gelu(node.op, node[0])}; }},
      {"GeGLU",
       [](const source_node& node) {
         return values{
             cast_to(make_gelu(node.op, promote_to_f32(node[0])) * promote_to_f32(node[1]), node[0].element())};
       }},
      {"Selu",
       [](const source_node& node) {
         return values{make(ops::elu{node.op.real("alpha", 1.67326319F)}, {node[0]}) *
                       node.op.real("gamma", 1.05070102F)};
       }},
      {"Celu",
       [](const source_node& node) {
         const float alpha = node.op.real("alpha", 1);
         return values{ops::relu(node[0]) + ops::min((ops::exp(node[0] / alpha) - 1) * alpha, 0.0)};
       }},
      {"Mish", [](const source_node& node) { return values{node[0] * ops::tanh(ops::softplus(node[0]))}; }},
      {"Softsign",
       [](const source_node& node) { return values{apply_gate_function(node[0], gate_function::softsign)}; }},
      {"ThresholdedRelu",
       [](const source_node& node) {
         return values{apply_gate_function(node[0], gate_function::thresholded_relu, node.op.real("alpha", 1))};
       }},
      {"Swish", [](const source_node& node) { return values{make_swish(node.op, node[0])}; }},
      {"SwiGLU",
       [](const source_node& node) {
         // ONNX Runtime has no kernel for it, and fails on its function body.
         node.set_preservation(preservation_policy::never);
         return values{make_swish(node.op, node[0]) * node[1]};
       }},
  });
}

}  // namespace nnx::formats::onnx

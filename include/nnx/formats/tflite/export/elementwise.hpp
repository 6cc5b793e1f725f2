#pragma once

#include <algorithm>
#include <nnx/formats/tflite/export/rule.hpp>

namespace nnx::formats::tflite {

inline bool may_be_negative(value x) {
  if (!x.is_constant()) return true;
  return std::ranges::any_of(x.to_integers(), [](int64_t element) { return element < 0; });
}

inline bool is_size_or_i32_constant(const dim& size) {
  return size.is_static() ? std::in_range<int32_t>(size.value()) : size.is_non_negative() || !size.get_label().empty();
}

/// Whether `x` is a list of dimensions, or is computed from dimensions and so fits in 32 bits as they do.
inline bool is_size_list(value x) {
  // This bounds the search, so that the export stays linear in the number of nodes.
  constexpr size_t max_visited_count = 64;
  values visited{x};
  for (size_t i = 0; i < visited.size(); ++i) {
    const value current = visited[i];
    if (current.known().is_small() && std::ranges::all_of(current.known().elements(), is_size_or_i32_constant))
      continue;
    if (i >= max_visited_count || current.producer().kind != role::op || !current.known().is_small()) return false;
    const std::string_view name = current.producer().op.name();
    if (name == "shape_of") continue;
    if (is_one_of(name, "neg abs div gather slice reshape squeeze unsqueeze")) {
      visited.push_back(current.input(0));
    } else if (is_one_of(name, "add sub min max concat floor_mod trunc_mod")) {
      visited.append(call(x.owner(), current.producer()).inputs());
    } else {
      return false;
    }
  }
  return true;
}

/// Several ops have no int64 kernel, but their results on dimensions are the same in int32.
inline values narrow_size_arithmetic(const node_call& node) {
  const bool can_narrow =
      is_one_of(node.node().op.name(), "div pow sign bit_and bit_or bit_xor shift_right arg_reduce") &&
      node[0].element() == element_type::i64 && std::ranges::all_of(node.inputs(), is_size_list);
  return can_narrow ? compute_in_type(node, element_type::i64, element_type::i32) : values();
}

inline values export_abs(const target_node& node) {
  const value x = node[0];
  if (is_unsigned_integer(x.element())) return {x};
  if (x.element() == element_type::i64) return {ops::max(x, -x)};
  return emit(node, "ABS", {x});
}

inline values export_trunc_mod(const target_node& node) {
  if (is_integer(node[0].element())) {
    // The result of FLOOR_MOD has the divisor's sign. Absolute values, as below, would overflow at the lowest integer.
    const value remainder = make_builtin_op("FLOOR_MOD", node.inputs(), node.output().known());
    const value needs_correction =
        ops::logical_and(ops::logical_xor(node[0] < 0, node[1] < 0), ops::logical_not(ops::equal(remainder, 0.0)));
    return {where(needs_correction, remainder - node[1], remainder)};
  }
  const value remainder = make_builtin_op("FLOOR_MOD", {ops::abs(node[0]), ops::abs(node[1])}, node.output().known());
  return {where(node[0] < 0, -remainder, remainder)};
}

inline values export_pow(const target_node& node) {
  const value base = node[0];
  const value exponent = node[1];
  if (exponent.get_scalar() == 2 && exponent.rank() == 0) return {base * base};
  if (!is_signed_integer(base.element()) || !may_be_negative(exponent)) return emit(node, "POW", node.inputs());
  // POW fails on a negative integer exponent. The power is then 0, unless the base is 1 or -1.
  const value is_negative = exponent < 0;
  const value power =
      make_builtin_op("POW", {base, where(is_negative, ops::floor_mod(exponent, 2), exponent)}, node.output().known());
  return {
      where(ops::logical_and(is_negative, ops::logical_or(base > 1, base < -1)), make_scalar_like(power, 0), power)};
}

/// Softplus is `relu(x) + log(1 + t)` with `t = exp(-|x|)`. The sum `1 + t` loses a small `t`, and XNNPACK's LOG has
/// only absolute accuracy near 1. So the logarithm is computed as `2 * atanh(z)` with `z = t / (2 + t)`, by a
/// polynomial with a relative error of 3e-7.
inline values export_softplus(const target_node& node) {
  constexpr std::array coefficients{1.99999967, 0.66675978, 0.395900596, 0.342224538};
  if (values promoted = compute_in_f32(node); !promoted.empty()) return promoted;
  const value t = ops::exp(-ops::abs(node[0]));
  const value z = t / (t + 2);
  const value square = z * z;
  value sum = make_scalar_like(z, coefficients.back());
  for (size_t power = coefficients.size() - 1; power-- > 0;) sum = square * sum + coefficients.at(power);
  return {ops::relu(node[0]) + z * sum};
}

/// The `tanh(softplus(x))` of Mish equals `n / (n + 2)` with `n = exp(x) * (exp(x) + 2)`. In float32 that is 1 for
/// `x >= 20`, so `x` is clamped to avoid overflow.
inline values export_tanh(const target_node& node) {
  if (!ops::softplus.made(node[0]) || node[0].element() != element_type::f32) return emit(node, "TANH", {node[0]});
  const value power = ops::exp(ops::min(node[0].input(0), 20));
  const value numerator = power * (power + 2);
  return {numerator / (numerator + 2)};
}

inline values export_clip(const target_node& node) {
  const value x = node[0];
  const value low = node[1];
  const value high = node[2];
  if (x.element() == element_type::f32 && low && high && low.rank() == 0 && high.rank() == 0) {
    if (low.get_scalar() == 0 && high.get_scalar() == 6) return emit(node, "RELU6", {x});
    if (low.get_scalar() == -1 && high.get_scalar() == 1) return emit(node, "RELU_N1_TO_1", {x});
  }
  return node.op<ops::clip>().decompose(node);
}

/// `x / sqrt(y)` becomes `x * RSQRT(y)`. In a normalization `y` is much smaller than `x`, and MUL is faster than DIV.
inline values export_div(const target_node& node) {
  if (!ops::sqrt.made(node[1]) || node[1].use_count() > 1) return emit(node, "DIV", node.inputs());
  return {node[0] * make_builtin_op("RSQRT", {node[1].input(0)}, node[1].known())};
}

/// Computes `RELU6(6 * slope * x + 6 * offset) / 6`, where RELU6 fuses into the ADD. The default slope is 1/6.
inline values export_hard_sigmoid(const target_node& node) {
  if (values promoted = compute_in_f32(node); !promoted.empty()) return promoted;
  const auto& hard_sigmoid = node.op<ops::hard_sigmoid>();
  const value scaled = hard_sigmoid.slope == ops::hard_sigmoid().slope ? node[0] : node[0] * (hard_sigmoid.slope * 6);
  return {clipped(scaled + hard_sigmoid.offset * 6, 0, 6) * (1.0 / 6)};
}

inline values export_cast(const target_node& node) {
  const value x = node[0];
  const element_type output_type = node.output().element();
  if (x.element() == output_type) return {x};
  // Delegates recognize float16 weights by a DEQUANTIZE.
  const bool is_f16_weight = x.element() == element_type::f16 && output_type == element_type::f32 && x.is_constant();
  return emit(node, is_f16_weight ? "DEQUANTIZE" : "CAST", {x});
}

inline values export_prelu(const target_node& node) {
  const auto& prelu = node.op<ops::prelu>();
  const value x = node[0];
  const value slope = node[1];
  if (!is_float(x.element()) || x.element() == element_type::f64) return prelu.decompose(node);
  const bool is_per_channel = is_weight(slope) && slope.rank() > 0 && x.rank() == 4 &&
                              x.shape() == node.output().shape() && product(slope.shape()) == slope.size(-1) &&
                              slope.size(-1) == x.size(-1);
  if (slope.get_scalar() && slope.rank() <= x.rank())
    return make_all(ops::leaky_relu{static_cast<float>(*slope.get_scalar())}, {x});
  // The decomposition has no integer kernel, so a quantized slope of any shape uses PRELU.
  const bool is_quantized =
      is_quantized_constant(slope) && x.rank() <= max_portable_rank && x.shape() == node.output().shape();
  return is_per_channel || is_quantized ? emit(node, "PRELU", node.inputs()) : prelu.decompose(node);
}

/// A scalar of the type of `x` with every bit set.
inline value make_all_ones(value x) { return x.owner().constant(tensor::scalar(int64_t{-1}).as(x.element())); }

inline value make_atan2(value y, value x) { return make_builtin_op("ATAN2", {y, x}, y.known()); }

/// `sqrt(1 - x * x)`, factored to stay accurate near 1 and -1.
inline value make_complement_root(value x) { return ops::sqrt((1 - x) * (1 + x)); }

inline void add_elementwise_rules(export_table& table) {
  table.add({
      {"abs", export_abs},
      {"softplus", export_softplus},
      {"add", "ADD"},
      {"sub", "SUB"},
      {"mul", "MUL"},
      {"div", export_div},
      {"hard_sigmoid", export_hard_sigmoid},
      {"neg", "NEG"},
      {"min", "MINIMUM"},
      {"max", "MAXIMUM"},
      {"floor_mod", "FLOOR_MOD"},
      {"sign", "SIGN"},
      {"not", "LOGICAL_NOT"},
      {"and", "LOGICAL_AND"},
      {"or", "LOGICAL_OR"},
      {"xor", "NOT_EQUAL"},
      {"equal", "EQUAL"},
      {"less", "LESS"},
      {"greater", "GREATER"},
      {"less_equal", "LESS_EQUAL"},
      {"greater_equal", "GREATER_EQUAL"},
      {"select", "SELECT_V2"},
      {"floor", "FLOOR"},
      {"ceil", "CEIL"},
      {"round", "ROUND"},
      {"sqrt", "SQRT"},
      {"exp", "EXP"},
      {"log", "LOG"},
      {"sin", "SIN"},
      {"cos", "COS"},
      {"tanh", export_tanh},
      {"relu", "RELU"},
      {"sigmoid", "LOGISTIC"},
      {"hard_swish", "HARD_SWISH"},
      {"trunc_mod", export_trunc_mod},
      {"pow", export_pow},
      {"clip", export_clip},
      {"cast", export_cast},
      {"bit_cast", "BITCAST"},
      {"identity", [](const target_node& node) { return values{node[0]}; }},
      {"bit_not", [](const target_node& node) { return values{make_all_ones(node[0]) - node[0]}; }},
      {"atan",
       [](const target_node& node) {
         return values{make_atan2(node[0], make_expand(make_scalar_like(node[0], 1), {make_shape(node[0])}))};
       }},
      {"asin", [](const target_node& node) { return values{make_atan2(node[0], make_complement_root(node[0]))}; }},
      {"acos", [](const target_node& node) { return values{make_atan2(make_complement_root(node[0]), node[0])}; }},
      {"gelu",
       [](const target_node& node) {
         return emit(node, "GELU", {node[0]}, {{"tanh_form", node.op<ops::gelu>().use_tanh_approximation}});
       }},
      {"leaky_relu",
       [](const target_node& node) {
         return emit(node, "LEAKY_RELU", {node[0]}, {{"alpha", node.op<ops::leaky_relu>().slope}});
       }},
      {"elu",
       [](const target_node& node) {
         return node.op<ops::elu>().alpha == 1 ? emit(node, "ELU", {node[0]}) : node.op<ops::elu>().decompose(node);
       }},
      {"prelu", export_prelu},
  });
}

}  // namespace nnx::formats::tflite

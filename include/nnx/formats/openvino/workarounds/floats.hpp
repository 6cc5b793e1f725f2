#pragma once

#include <nnx/analysis/downstream_uses.hpp>
#include <nnx/formats/openvino/export/rule.hpp>

/// Workarounds for floating-point layers that the CPU plugin computes inexactly or incorrectly.
namespace nnx::formats::openvino {

/// The number of significant bits in an f32.
inline constexpr int f32_precision = 24;

/// Whether an error of one ULP in input `input_index` of its producer can change `result` by a discrete step.
inline bool is_discontinuous(value result, size_t input_index) {
  const nnx::op& operation = result.producer().op;
  const auto* cast = operation.as<ops::cast>();
  const bool is_quantization_scale = operation.as<ops::quantize>() != nullptr && input_index == 1;
  return (cast != nullptr && is_integer(cast->to)) || is_quantization_scale ||
         is_one_of(operation.name(), "floor ceil round trunc_mod floor_mod equal");
}

/// Rounds the f32 tensor `x` to `bit_count` significant bits, ties to even, by Veltkamp's splitting.
inline value round_significand(value x, int bit_count) {
  const value scaled = x * (std::exp2(f32_precision - bit_count) + 1);
  return scaled - (scaled - x);
}

/// Whether `x` is a constant scalar whose magnitude is a power of two.
inline bool is_power_of_two(value x) {
  int exponent = 0;
  return std::abs(std::frexp(x.get_scalar().value_or(0), &exponent)) == 0.5;
}

/// The plugin computes f64 as f32, and clamps f64 constants to the finite range when it converts them. So an op with
/// such a constant is written in f32.
inline values narrow_f64(const target_node& node) {
  const auto is_f64_constant = [](const value& x) { return x && x.element() == element_type::f64 && x.is_constant(); };
  if (!std::ranges::any_of(node.inputs(), is_f64_constant) || !node.bodies().empty() || node.as<ops::cast>() != nullptr)
    return {};
  return compute_in_type(node, element_type::f64, element_type::f32);
}

/// Corrects the plugin's quotient by its remainder. The remainder is exact, because both factors of
/// `quotient * divisor` are split into terms of 12 significant bits.
inline value make_exact_quotient(value dividend, value divisor, const tensor_type& type) {
  const auto divide = [&](value x) { return make_layer(make_op("Divide", 1), {x, divisor}, type); };
  const auto split_significand = [](value x) {
    const value high = round_significand(x, f32_precision / 2);
    return values{high, x - high};
  };
  const value estimate = divide(dividend);
  const values divisor_terms = split_significand(divisor);
  value remainder = dividend;
  for (const value& term : split_significand(estimate))
    remainder = remainder - term * divisor_terms[0] - term * divisor_terms[1];
  const value corrected = estimate + divide(remainder);
  return where(ops::abs(corrected) < HUGE_VAL, corrected, estimate);
}

/// The plugin multiplies by the reciprocal of the divisor, so that 41 / 41 is less than 1. It computes the reciprocal
/// of a constant in the constant's type, where that can overflow.
inline values correct_float_division(const target_node& node) {
  const element_type type = node[0].element();
  if (!is_float(type)) return {};
  const auto is_transparent = [](value result) {
    const op_kind kind = result.producer().op.kind();
    return kind != op_kind::other && kind != op_kind::non_foldable;
  };
  const bool must_be_exact = !is_power_of_two(node[1]) && reaches_use(node.output(), is_discontinuous, is_transparent);
  const double magnitude = std::abs(node[1].get_scalar().value_or(1));
  const bool is_reciprocal_normal =
      !std::isfinite(magnitude) || magnitude == 0 || (magnitude >= 0x1p-126 && magnitude <= 0x1p126);
  if (!must_be_exact && is_reciprocal_normal && type == element_type::f32) return {};
  value dividend = cast_to(node[0], element_type::f32);
  value divisor = cast_to(node[1], element_type::f32);
  if (!is_reciprocal_normal && type != element_type::f64) {
    // This factor moves any finite f32 divisor into [2^-126, 2^126].
    const double factor = magnitude < 1 ? 0x1p24 : 0.25;
    dividend = dividend * factor;
    divisor = divisor * factor;
  }
  const tensor_type quotient_type{element_type::f32, node.output().known().optional_shape};
  return {cast_to(must_be_exact ? make_exact_quotient(dividend, divisor, quotient_type) : dividend / divisor, type)};
}

/// The remainder of two finite, non-negative f32 tensors, by binary long division. Each subtraction in it is exact.
inline value make_long_division_remainder(const target_node& node, value dividend, value divisor) {
  // An upper bound for the difference between two f32 exponents.
  constexpr int max_iteration_count = 280;
  // Finds the largest `divisor * 2^n` that does not exceed the dividend.
  value multiple = divisor;
  for (const int exponent : {64, 64, 64, 64, 32, 16, 8, 4, 2, 1}) {
    const value scaled = multiple * std::exp2(exponent);
    multiple = where(scaled <= dividend, scaled, multiple);
  }
  builder& outer = node.owner();
  vec<core_graph> bodies(1);
  builder body(bodies[0], folding::small, &outer);
  body.input({}, {element_type::i64, dims{}});
  body.input({}, {element_type::boolean, dims{}});
  const value remainder = body.input({}, dividend.known().type());
  const value subtrahend = body.input({}, multiple.known().type());
  const value next_remainder = where(remainder >= subtrahend, remainder - subtrahend, remainder);
  body.output({}, reduced(reducer::max, make_reshape(next_remainder >= divisor, {-1}), {0}, /*keep_dims=*/false));
  body.output({}, next_remainder);
  body.output({}, ops::max(subtrahend * 0.5, divisor));
  values inputs{make_i64_scalar(node, max_iteration_count), outer.constant(tensor::scalar(true)), dividend, multiple};
  inputs.append(body.get_captures());
  bodies[0].eliminate_dead_nodes();
  return outer.add(ops::loop{.carried_count = 2}, inputs, std::move(bodies), body.get_captures().size())[0];
}

/// Mod computes `a - trunc(a / b) * b`, which rounds twice unless `b` is a power of two.
inline values compute_float_remainder(const target_node& node) {
  const value a = node[0];
  const value b = node[1];
  const element_type type = a.element();
  if (!is_float(type) || (is_power_of_two(b) && std::abs(*b.get_scalar()) >= 1)) return {};
  if (type != element_type::f32) return compute_in_type(node, type, element_type::f32);
  if (node.node().op.name() == "floor_mod") return ops::floor_mod.decompose(node);
  if (node.output().known().has_rank() && node.output().rank() > max_dynamic_broadcast_rank)
    return reduce_rank(node, max_dynamic_broadcast_rank);
  const value is_defined = ops::logical_and(ops::abs(a) < HUGE_VAL, ops::abs(b) > 0);
  const value dividend = where(is_defined, ops::abs(a), make_scalar_like(a, 0));
  const value divisor = where(is_defined, ops::abs(b), make_scalar_like(b, 1));
  const value remainder = make_long_division_remainder(node, dividend, divisor);
  return {where(is_defined, remainder * ops::sign(a), make_scalar_like(a, NAN))};
}

/// SoftPlus has an absolute error of 2e-6, which exceeds its value for large negative inputs. There the result comes
/// from the Taylor series of `log(1 + t)` with `t = exp(x)`. The Mish pattern is exempt, so that the runtime fuses it.
inline values correct_softplus_tail(const target_node& node) {
  constexpr double series_threshold = -3.5;
  const core_graph& scope = node.owner().target();
  const auto find_only_consumer = [&](value_id x, std::string_view op_name) {
    const vec<use> uses = x ? scope.get_uses(x) : vec<use>();
    const bool is_match = uses.size() == 1 && scope[x].use_count == 1 && scope[uses[0].node].op.name() == op_name;
    return is_match ? value_id{uses[0].node, 0} : value_id();
  };
  if (find_only_consumer(find_only_consumer(node.output().id(), "tanh"), "mul")) return {};
  const value x = node[0];
  const value t = ops::exp(x);
  return {where(x < series_threshold, t + t * t * (t * (1.0 / 3) - 0.5),
                make_layer(make_op("SoftPlus", 4), {x}, node.output().known()))};
}

/// IsNaN returns true for every element when it is fused with adjacent layers.
inline values compare_instead_of_is_nan(const target_node& node) {
  return {ops::logical_not(ops::equal(node[0], node[0]))};
}

/// ReduceMax starts from the lowest finite number, so it never returns -inf. Halving the input and doubling the result
/// turns that start value into -inf. The same applies to ReduceMin and +inf. Two common cases are exempt: a nonempty
/// activation, which is assumed to be finite, and the maximum that a softmax subtracts.
inline values preserve_reduced_infinities(const target_node& node) {
  const auto& reduce = node.op<ops::reduce>();
  const value input = node[0];
  if (!is_extremum(reduce.function) || !is_float(input.element()) || reduce.axes.empty()) return {};
  value base = input;
  while (is_view(base)) base = base.input(0);
  const bool is_activation = is_one_of(base.producer().op.name(), "conv matmul relu sigmoid tanh silu gelu softmax");
  const core_graph& scope = node.owner().target();
  const vec<use> uses = scope.get_uses(node.output().id());
  const auto subtracts_from_input = [&](use consumer) {
    return scope[consumer.node].op.name() == "sub" && scope[consumer.node].inputs[0] == input.id();
  };
  const bool is_softmax_offset =
      uses.size() == node.output().use_count() && !uses.empty() && std::ranges::all_of(uses, subtracts_from_input);
  if ((is_activation && input.known().is_static() && !input.shape().contains(0)) || is_softmax_offset) return {};
  const op operation =
      make_op(reduce.function == reducer::max ? "ReduceMax" : "ReduceMin", 1, {{"keep_dims", reduce.keep_dims}});
  const value x = cast_to(input, element_type::f32);
  const value half = make_layer(operation, {x * 0.5, node.owner().make_i64_list(reduce.axes)},
                                {x.element(), node.output().known().optional_shape});
  return {cast_to(half + half, input.element())};
}

/// Fusions lose the axes that broadcasting adds: some treat any constant of one element as a scalar, and the attention
/// fusion does not adjust the axis of its softmax. So an operand that may be fused is unsqueezed to the output's rank.
inline values align_ranks(const target_node& node) {
  if (!node.output().known().has_rank()) return {};
  values inputs = node.inputs();
  const bool has_scalar = std::ranges::any_of(inputs, [](const value& x) { return x.get_scalar().has_value(); });
  for (value& x : inputs) {
    if (x.is_constant() || x.element() == element_type::boolean) continue;
    const bool may_be_fused =
        is_float(x.element()) && x.producer().kind == role::op && x.get_producer_as<ops::cast>() == nullptr &&
        (x.producer().op.kind() == op_kind::elementwise || is_one_of(x.producer().op.name(), "matmul softmax"));
    if (has_scalar || may_be_fused) x = unsqueeze_to_rank(x, node.output().rank());
  }
  return inputs == node.inputs() ? values() : make_all(node.node().op, inputs);
}

}  // namespace nnx::formats::openvino

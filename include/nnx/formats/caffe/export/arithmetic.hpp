#pragma once

#include <cmath>
#include <nnx/formats/caffe/export/rule.hpp>

namespace nnx::formats::caffe {

/// The expression `base * scale + shift`.
struct affine_form {
  value base;
  double scale = 1;
  double shift = 0;

  /// If the producer of `base` is a negation or arithmetic with a scalar constant, merges it into this form and
  /// returns true.
  bool absorb_producer() {
    if (ops::neg.made(base)) return substitute_base(base.input(0), -1, 0);
    const bool is_additive = ops::add.made(base) || ops::sub.made(base);
    if (!is_additive && !ops::mul.made(base) && !ops::div.made(base)) return false;
    const bool is_scalar_first = !base.input(1).get_scalar();
    const value operand = base.input(is_scalar_first ? 1 : 0);
    const std::optional<double> scalar = base.input(is_scalar_first ? 0 : 1).get_scalar();
    if (!scalar) return false;
    if (ops::mul.made(base)) return substitute_base(operand, *scalar, 0);
    if (ops::div.made(base)) return !is_scalar_first && substitute_base(operand, 1 / *scalar, 0);
    const double sign = ops::sub.made(base) ? -1 : 1;
    return is_scalar_first ? substitute_base(operand, sign, *scalar) : substitute_base(operand, 1, sign * *scalar);
  }

 private:
  /// Replaces `base` by `new_base * factor + offset`, unless that broadcasts or the coefficients exceed float32.
  bool substitute_base(value new_base, double factor, double offset) {
    const affine_form merged{new_base, scale * factor, shift + scale * offset};
    if (new_base.known().optional_shape != base.known().optional_shape ||
        !std::isnormal(static_cast<float>(merged.scale)) || !std::isfinite(static_cast<float>(merged.shift)))
      return false;
    *this = merged;
    return true;
  }
};

/// Merges the chain of scalar arithmetic that ends in `x`.
inline affine_form match_affine_form(value x) {
  // Every node of a chain is matched, so an unbounded length would take quadratic time.
  constexpr int max_chain_length = 16;
  affine_form form{x};
  for (int length = 0; length < max_chain_length; ++length) {
    if (!form.absorb_producer()) break;
  }
  return form;
}

/// A Power layer, which computes `(base * scale + shift) ^ power`.
inline value make_power_layer(const affine_form& form, double power = 1) {
  text_message parameters;
  parameters.set_if(power != 1, "power", static_cast<float>(power));
  parameters.set_if(form.scale != 1, "scale", static_cast<float>(form.scale));
  parameters.set_if(form.shift != 0, "shift", static_cast<float>(form.shift));
  return make_layer(make_op("Power", "power", parameters), {form.base}, form.base.shape());
}

/// Eltwise does not broadcast, so `a` and `b` are first expanded to `shape`.
inline value make_eltwise_layer(const text_message& parameters, value a, value b, const dims& shape) {
  return make_layer(make_op("Eltwise", "eltwise", parameters), {broadcast_to(a, shape), broadcast_to(b, shape)}, shape);
}

/// The second operand of a Scale or a Bias layer. `content` has the sizes of adjacent result axes, starting at `axis`.
struct broadcast_operand {
  value content;
  int64_t axis = 0;

  /// Removes the leading and trailing unit axes of `operand`, and expands those in between.
  broadcast_operand(value operand, const dims& result_shape) {
    integers sizes = operand.sizes();
    while (!sizes.empty() && sizes.front() == 1) sizes.erase(sizes.begin());
    if (!sizes.empty()) axis = std::ssize(result_shape) - std::ssize(sizes);
    while (!sizes.empty() && sizes.back() == 1) sizes.pop_back();
    const dim* first_size = result_shape.begin() + axis;
    content = broadcast_to(make_reshape(operand, sizes), {first_size, first_size + sizes.size()});
  }

  /// `is_blob` is false if the operand is a bottom, whose rank Caffe knows without `num_axes`.
  text_message make_parameters(bool is_blob) const {
    return text_message()
        .set_if(axis != 1, "axis", axis)
        .set_if(is_blob && content.rank() != 1, "num_axes", content.rank());
  }
};

/// The operands of the commutative op that produces `y`, ordered for a Scale or a Bias layer. The first has the shape
/// of `y` if either does. Subject to that, a constant comes second, where it can be a blob.
inline std::pair<value, value> order_operands(value y) {
  const value a = y.input(0);
  const value b = y.input(1);
  const bool a_has_result_shape = a.shape() == y.shape();
  const bool b_has_result_shape = b.shape() == y.shape();
  const bool should_swap =
      a_has_result_shape != b_has_result_shape ? b_has_result_shape : a.is_constant() && !b.is_constant();
  return should_swap ? std::pair{b, a} : std::pair{a, b};
}

/// A Scale layer for `x * operand` if `is_product`, and otherwise a Bias layer for `x + operand`.
inline value make_scale_or_bias_layer(bool is_product, value x, value operand, const dims& shape) {
  const broadcast_operand aligned(operand, shape);
  const bool is_blob = operand.is_constant() && !shape.empty();
  const text_message parameters = aligned.make_parameters(is_blob);
  const op layer = is_product ? make_op("Scale", "scale", parameters) : make_op("Bias", "bias", parameters);
  return is_blob ? make_layer(layer, {broadcast_to(x, shape)}, shape, {aligned.content})
                 : make_layer(layer, {broadcast_to(x, shape), aligned.content}, shape);
}

/// One Scale layer for `product + offset`, if `product` has a constant factor and `offset` is a constant of the same
/// shape. Otherwise returns no value.
inline value fuse_scale_and_bias(value product, value offset) {
  if (!ops::mul.made(product) || !offset.is_constant() || offset.get_scalar()) return {};
  const auto [x, factor] = order_operands(product);
  if (!factor.is_constant() || factor.shape() != offset.shape() || x.shape() != product.shape()) return {};
  const broadcast_operand aligned_factor(factor, x.shape());
  const broadcast_operand aligned_offset(offset, x.shape());
  const text_message parameters = aligned_factor.make_parameters(/*is_blob=*/true).set("bias_term", true);
  return make_layer(make_op("Scale", "scale", parameters), {x}, x.shape(),
                    {aligned_factor.content, aligned_offset.content});
}

inline values export_add_or_mul(const target_node& node) {
  const value y = node.output();
  const bool is_product = ops::mul.made(y);
  if (const affine_form form = match_affine_form(y); form.base != y) return {make_power_layer(form)};
  const auto [x, operand] = order_operands(y);
  if (const value fused = is_product ? value() : fuse_scale_and_bias(x, operand)) return {fused};
  if (operand.shape() != y.shape() || (operand.is_constant() && y.rank() > 0))
    return {make_scale_or_bias_layer(is_product, x, operand, y.shape())};
  return {make_eltwise_layer(text_message().set("operation", is_product ? "PROD" : "SUM"), x, operand, y.shape())};
}

/// Applies a unary `operation`. A constant `x` is folded at once, so that the result can be a layer's blob.
inline value apply_or_fold(const nnx::op& operation, value x) {
  return x.is_constant() ? x.owner().constant(run_node(operation, {x.constant()})[0]) : make(operation, {x});
}

inline values export_sub(const target_node& node) {
  if (const affine_form form = match_affine_form(node.output()); form.base != node.output())
    return {make_power_layer(form)};
  const value a = node[0];
  const value b = node[1];
  if (a.shape() != b.shape() || b.is_constant()) return {a + apply_or_fold(ops::neg, b)};
  return {make_eltwise_layer(text_message().set("operation", "SUM").set("coeff", integers{1, -1}), a, b, a.shape())};
}

inline values export_div(const target_node& node) {
  if (const affine_form form = match_affine_form(node.output()); form.base != node.output())
    return {make_power_layer(form)};
  return {node[0] * apply_or_fold(ops::reciprocal, node[1])};
}

inline values export_pow(const target_node& node) {
  const std::optional<double> exponent = node[1].get_scalar();
  if (!exponent) decline("Caffe's Power needs a constant scalar exponent, but it is a tensor ", node[1].known().type());
  return {make_reshape(make_power_layer(match_affine_form(node[0]), *exponent), node.output().sizes())};
}

inline values export_max(const target_node& node) {
  const auto [first, second] = order_operands(node.output());
  const value x = broadcast_to(first, node.output().shape());
  const std::optional<double> scalar = second.get_scalar();
  if (scalar == 0) return {ops::relu(x)};
  // A Power layer with a scale of 0 broadcasts the scalar without storing a blob.
  const value other = scalar ? make_power_layer({.base = x, .scale = 0, .shift = *scalar}) : second;
  return {make_eltwise_layer(text_message().set("operation", "MAX"), x, other, x.shape())};
}

inline values export_min(const target_node& node) {
  return {-ops::max(apply_or_fold(ops::neg, node[0]), apply_or_fold(ops::neg, node[1]))};
}

inline void add_arithmetic_rules(export_table& table) {
  table.add({
      {"add", export_add_or_mul},
      {"mul", export_add_or_mul},
      {"sub", export_sub},
      {"div", export_div},
      {"pow", export_pow},
      {"max", export_max},
      {"min", export_min},
      {"neg", [](const target_node& node) { return values{make_power_layer(match_affine_form(node.output()))}; }},
      {"sqrt", [](const target_node& node) { return values{make_power_layer(match_affine_form(node[0]), 0.5)}; }},
      {"reciprocal", [](const target_node& node) { return values{make_power_layer(match_affine_form(node[0]), -1)}; }},
  });
}

}  // namespace nnx::formats::caffe

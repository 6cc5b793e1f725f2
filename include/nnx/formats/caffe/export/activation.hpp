#pragma once

#include <cmath>
#include <nnx/formats/caffe/export/arithmetic.hpp>

namespace nnx::formats::caffe {

/// A comparison in the form `left > right`, or its negation. Caffe has no boolean tensors, so a comparison is exported
/// only as part of the cast or the select that consumes it.
struct comparison {
  value left;
  value right;
  bool is_negated = false;

  explicit comparison(value condition) {
    const bool is_swapped = ops::less.made(condition) || ops::greater_equal.made(condition);
    is_negated = ops::less_equal.made(condition) || ops::greater_equal.made(condition);
    if (!is_swapped && !is_negated && !ops::greater.made(condition)) {
      decline("Caffe has no tensors of type ", condition.element(),
              "; a cast or a select can take only the result of <, <=, > or >=");
    }
    left = condition.input(is_swapped ? 1 : 0);
    right = condition.input(is_swapped ? 0 : 1);
    require_blob_type(left.known());
  }

  /// 1 where the comparison holds, and 0 elsewhere.
  value make_mask() const { return is_negated ? 1 - make_threshold() : make_threshold(); }
  /// 0 where the comparison holds, and 1 elsewhere.
  value make_inverse_mask() const { return is_negated ? make_threshold() : 1 - make_threshold(); }

 private:
  /// A Threshold layer that computes `left > right`.
  value make_threshold() const {
    const std::optional<double> scalar = right.rank() <= left.rank() ? right.get_scalar() : std::nullopt;
    const value x = scalar ? left : left - right;
    const double threshold = scalar.value_or(0);
    const text_message parameters = text_message().set_if(threshold != 0, "threshold", static_cast<float>(threshold));
    return make_layer(make_op("Threshold", "threshold", parameters), {x}, x.shape());
  }
};

inline values export_cast(const target_node& node) {
  return {node[0].element() == element_type::f32 ? node[0] : comparison(node[0]).make_mask()};
}

inline values export_sign(const target_node& node) {
  return {comparison(node[0] > 0).make_mask() - comparison(node[0] < 0).make_mask()};
}

/// Returns the leaky ReLU or the ELU of `x` that equals `negative_branch` for negative `x`, or no value.
inline value match_activation(value x, value negative_branch) {
  const affine_form form = match_affine_form(negative_branch);
  if (form.base == x && form.shift == 0) return make(ops::leaky_relu{static_cast<float>(form.scale)}, {x});
  const bool is_elu = ops::exp.made(form.base) && form.base.input(0) == x && form.shift == -form.scale;
  return is_elu ? make(ops::elu{static_cast<float>(form.scale)}, {x}) : value();
}

/// Exports a select as an activation if it is one, and otherwise as a sum of masked branches.
inline values export_select(const target_node& node) {
  const comparison condition(node[0]);
  const value if_true = node[1];
  const value if_false = node[2];
  const bool is_right_zero = condition.right.get_scalar() == 0;
  if (is_right_zero || condition.left.get_scalar() == 0) {
    const value x = is_right_zero ? condition.left : condition.right;
    const bool holds_if_positive = is_right_zero != condition.is_negated;
    const value positive_branch = holds_if_positive ? if_true : if_false;
    const value negative_branch = holds_if_positive ? if_false : if_true;
    if (positive_branch == x && x.shape() == node.output().shape()) {
      if (const value activation = match_activation(x, negative_branch)) return {activation};
    }
  }
  // 0 times infinity is NaN, so each branch must be finite wherever the compared values are.
  for (const value& branch : {if_true, if_false}) {
    const value base = match_affine_form(branch).base;
    const std::optional<double> scalar = branch.get_scalar();
    if (base != condition.left && base != condition.right && !(scalar && std::isfinite(*scalar)))
      decline("Caffe has no select; each branch must be a finite scalar or an affine function of a compared value");
  }
  if (if_false.get_scalar() == 0 && if_false.rank() <= node[0].rank()) return {condition.make_mask() * if_true};
  return {condition.make_mask() * if_true + condition.make_inverse_mask() * if_false};
}

inline values export_prelu(const target_node& node) {
  const value x = node[0];
  const value slopes = node[1];
  if (x.shape() != node.output().shape())
    decline("PReLU cannot broadcast its bottom of shape ", x.shape(), " to slopes of shape ", slopes.shape());
  if (const std::optional<double> slope = slopes.get_scalar())
    return {make(ops::leaky_relu{static_cast<float>(*slope)}, {x})};
  const broadcast_operand aligned_slopes(slopes, x.shape());
  if (slopes.is_constant() && aligned_slopes.axis == 1 && aligned_slopes.content.rank() == 1)
    return {make_layer(make_op("PReLU"), {x}, x.shape(), {aligned_slopes.content})};
  return {ops::relu(x) - ops::relu(-x) * slopes};
}

inline values export_activation(const target_node& node, op layer) {
  return {make_layer(std::move(layer), {node[0]}, node.output().shape())};
}

inline values export_elu(const target_node& node) {
  return export_activation(node, make_op("ELU", "elu", text_message().set("alpha", node.op<ops::elu>().alpha)));
}

inline values export_leaky_relu(const target_node& node) {
  const float slope = node.op<ops::leaky_relu>().slope;
  return export_activation(node, make_op("ReLU", "relu", text_message().set("negative_slope", slope)));
}

inline void add_activation_rules(export_table& table) {
  table.add({
      {"abs", [](const target_node& node) { return export_activation(node, make_op("AbsVal")); }},
      {"cast", export_cast},
      {"elu", export_elu},
      {"exp", [](const target_node& node) { return export_activation(node, make_op("Exp")); }},
      {"leaky_relu", export_leaky_relu},
      {"log", [](const target_node& node) { return export_activation(node, make_op("Log")); }},
      {"prelu", export_prelu},
      {"relu", [](const target_node& node) { return export_activation(node, make_op("ReLU")); }},
      {"select", export_select},
      {"sigmoid", [](const target_node& node) { return export_activation(node, make_op("Sigmoid")); }},
      {"sign", export_sign},
      {"softplus", [](const target_node& node) { return export_activation(node, make_op("BNLL")); }},
      {"tanh", [](const target_node& node) { return export_activation(node, make_op("TanH")); }},
  });
}

}  // namespace nnx::formats::caffe

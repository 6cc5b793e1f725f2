#pragma once

#include <nnx/formats/tensorflow/workarounds/graph_analysis.hpp>

/// The rewrites of Grappler's constant folding and arithmetic optimizer that can change a result. Each predicate tells
/// whether its rewrite matches the edge from `producer` to `consumer`, or a constant operand.
namespace nnx::formats::tensorflow::grappler {

/// `(1 - p) + epsilon` becomes `(1 + epsilon) - p`, and a tree of sums is reordered by the operands' shapes.
inline bool reassociates_sum(const graph_analysis& analysis, node_id producer, node_id consumer) {
  return analysis.is_op(consumer, additive_ops) &&
         (analysis.is_op(producer, additive_ops) || analysis.is_op(producer, "Neg") ||
          (analysis.is_op(producer, "BiasAdd") && analysis.has_constant_input(consumer)));
}

/// `(x * a) * b` becomes `x * (a * b)`, which rounds differently and can overflow.
inline bool reassociates_product(const graph_analysis& analysis, node_id producer, node_id consumer) {
  return analysis.is_op(consumer, multiplicative_ops) && analysis.is_op(producer, multiplicative_ops) &&
         (analysis.is_rounding_sensitive(consumer) ||
          (analysis.has_constant_input(producer) && analysis.has_constant_input(consumer)) ||
          analysis.has_extreme_constant(producer) || analysis.has_extreme_constant(consumer));
}

/// `x * a + x * b` becomes `x * (a + b)`, and `x / sqrt(y)` becomes `x * rsqrt(y)`.
inline bool changes_rounding(const graph_analysis& analysis, node_id producer, node_id consumer) {
  if (!analysis.is_rounding_sensitive(consumer)) return false;
  const value_ids& terms = analysis[consumer].inputs;
  const auto is_product = [&](value_id term) { return analysis.is_op(term.node, multiplicative_ops); };
  if (analysis.is_op(consumer, "RealDiv")) return analysis.is_op(producer, "Sqrt");
  return analysis.is_op(consumer, "AddV2 AddN") && std::ranges::all_of(terms, is_product);
}

/// A constant factor before or after a convolution moves into the filter. nnx has already folded the safe cases.
inline bool folds_factor_into_filter(const graph_analysis& analysis, node_id producer, node_id consumer) {
  const auto is_scaling = [&](node_id id) {
    return analysis.is_op(id, multiplicative_ops) && analysis.has_constant_input(id);
  };
  if (!analysis.is_convolution(consumer)) return analysis.is_convolution(producer) && is_scaling(consumer);
  while (analysis.is_op(producer, "Reshape Transpose Cast")) producer = analysis[producer].inputs[0].node;
  return is_scaling(producer);
}

/// `log(1 + x)` becomes `log1p(x)` and `exp(x) - 1` becomes `expm1(x)`, which differ where the source cancels to zero.
inline bool removes_cancellation(const graph_analysis& analysis, node_id producer, node_id consumer) {
  return (analysis.is_op(consumer, "Log") && analysis.is_op(producer, "AddV2") &&
          analysis.has_constant_input(producer)) ||
         (analysis.is_op(consumer, "Sub") && analysis.is_op(producer, "Exp") && analysis.has_constant_input(consumer));
}

/// `argmax(f(x))` becomes `argmax(x)` even if `f` maps several values to one, and `max(f(x))` becomes `f(max(x))` even
/// if the axis is empty.
inline bool swaps_monotonic_function(const graph_analysis& analysis, node_id producer, node_id consumer) {
  return analysis.is_op(consumer, "ArgMax ArgMin Max Min UnsortedSegmentMin") &&
         analysis.is_op(producer,
                        "Acos Acosh Asin Asinh Atan Atanh Ceil Elu Erf Exp Floor Log Neg Relu Relu6 Sigmoid Sign Sinh "
                        "Softplus Sqrt Tanh");
}

/// `not (a < b)` becomes `a >= b`, which differs for NaN.
inline bool inverts_comparison(const graph_analysis& analysis, node_id producer, node_id consumer) {
  return analysis.is_op(consumer, "LogicalNot") && analysis.is_op(producer, "Less LessEqual Greater GreaterEqual") &&
         is_float(analysis[producer].op.get_type("T"));
}

/// `square(a - b)` becomes SquaredDifference and `0 - x` becomes Neg, which have no kernel for uint64.
inline bool is_unsigned_difference(const graph_analysis& analysis, node_id id) {
  return analysis.is_op(id, "Sub") && analysis.get_output(id).element == element_type::u64;
}

/// `x / c` becomes `x * (1 / c)`, so `floor(41 / 41)` is 0.
inline bool inverts_divisor(const graph_analysis& analysis, use constant) {
  return analysis.is_op(constant.node, "RealDiv") && constant.input == 1 &&
         (analysis.is_rounding_sensitive(constant.node) || analysis.has_extreme_constant(constant.node));
}

/// `pow(x, 2)` becomes `square(x)`, even if the exponent broadcasts `x`.
inline bool drops_exponent_shape(const graph_analysis& analysis, use constant) {
  return analysis.is_op(constant.node, "Pow") && constant.input == 1 &&
         analysis.get_input(constant.node, 0).optional_shape != analysis.get_output(constant.node).optional_shape;
}

}  // namespace nnx::formats::tensorflow::grappler

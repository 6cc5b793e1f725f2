#pragma once

#include <nnx/formats/tensorflow/workarounds/graph_analysis.hpp>

/// The patterns that Grappler's remapper replaces by a fused kernel, although they compute something else.
namespace nnx::formats::tensorflow::grappler {

/// Returns the convolution or matrix product that is `producer`, or that `producer` adds a bias to or scales.
inline std::optional<node_id> find_fusable_layer(const graph_analysis& analysis, node_id producer) {
  if (analysis.is_layer(producer)) return producer;
  if (!analysis.is_op(producer, "BiasAdd Mul RealDiv")) return std::nullopt;
  for (const value_id input : analysis[producer].inputs) {
    if (analysis.is_layer(input.node)) return input.node;
  }
  return std::nullopt;
}

/// A fused kernel returns its layer's shape, even if an addend or a factor broadcasts that to a larger one.
inline bool drops_broadcast_of_layer(const graph_analysis& analysis, node_id producer, node_id consumer) {
  return analysis.is_op(consumer, "AddV2 Mul RealDiv") && find_fusable_layer(analysis, producer) &&
         analysis.get_output(producer).optional_shape != analysis.get_output(consumer).optional_shape;
}

/// A fused matrix product crashes, or skips its addend, if its inner dimension is 0.
inline bool fuses_empty_product(const graph_analysis& analysis, node_id producer, node_id consumer) {
  if (!analysis.is_op(producer, "MatMul BatchMatMulV2") || !analysis.is_op(consumer, "AddV2 BiasAdd Mul RealDiv"))
    return false;
  const op& matmul_op = analysis[producer].op;
  const auto is_positive = [&](size_t input, int64_t axis) {
    const fact& operand = analysis.get_input(producer, input);
    return operand.has_rank() && operand.rank() >= 2 && operand.size(axis).is_static() && operand.size(axis) != 0;
  };
  return !is_positive(0, matmul_op.get_bool("transpose_a") || matmul_op.get_bool("adj_x") ? -2 : -1) &&
         !is_positive(1, matmul_op.get_bool("transpose_b") || matmul_op.get_bool("adj_y") ? -1 : -2);
}

/// `max(x, x * alpha)` becomes LeakyRelu, even if `alpha` exceeds 1 or has a higher rank than `x`.
inline bool fuses_invalid_leaky_relu(const graph_analysis& analysis, node_id producer, node_id consumer) {
  if (!analysis.is_op(consumer, "Maximum") || !analysis.is_op(producer, multiplicative_ops) ||
      !analysis.has_constant_input(producer))
    return false;
  const size_t constant_index = analysis.is_foldable(analysis[producer].inputs[0].node) ? 0 : 1;
  const value_id x = analysis[producer].inputs[1 - constant_index];
  const tensor& alpha = analysis.get_input(producer, constant_index).constant;
  // oneDNN also loses the slope when it fuses LeakyRelu with a sum.
  const bool is_valid = analysis.is_op(producer, "Mul") && alpha && alpha.rank() == 0 && alpha.item<double>() <= 1 &&
                        !analysis.is_op(x.node, additive_ops);
  return analysis[consumer].inputs.contains(x) && !is_valid;
}

/// The pattern of GELU matches its constants to within 0.001, and the fused kernel then uses the exact ones.
inline bool is_near_gelu_constant(const graph_analysis& analysis, use constant) {
  constexpr double max_harmless_deviation = 2e-5;
  constexpr double max_matched_deviation = 2.5e-3;
  constexpr std::array gelu_constants{0.044715, 0.5, std::numbers::sqrt2 / 2, 0.797884, 1.0, std::numbers::sqrt2,
                                      2.0,      3.0};
  const tensor& content = analysis.get_input(constant.node, constant.input).constant;
  if (!analysis.is_op(constant.node, "AddV2 Mul Pow RealDiv") || !content || content.element_count() != 1) return false;
  return std::ranges::any_of(gelu_constants, [&](double gelu_constant) {
    const double deviation = std::abs(content.item<double>() - gelu_constant);
    return deviation > max_harmless_deviation && deviation < max_matched_deviation;
  });
}

}  // namespace nnx::formats::tensorflow::grappler

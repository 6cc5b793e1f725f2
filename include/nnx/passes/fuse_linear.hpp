#pragma once

#include <nnx/analysis/permutations.hpp>
#include <nnx/analysis/quantization.hpp>
#include <nnx/ops/convolution.hpp>
#include <nnx/ops/normalization.hpp>
#include <nnx/passes/rule_helpers.hpp>
#include <nnx/passes/weight_ranges.hpp>

/// Rules that fuse adjacent ops into a convolution or a matrix product.
namespace nnx::rules {

/// Whether `y` is the result of a convolution, a transposed convolution or a matrix product on floats of at least 32
/// bits. In 16 bits, scaled weights would round and overflow differently.
inline bool is_linear_layer(value y) {
  const bool has_weights = y.get_producer_as<ops::conv>() != nullptr ||
                           y.get_producer_as<ops::conv_transpose>() != nullptr ||
                           y.get_producer_as<ops::matmul>() != nullptr;
  return has_weights && is_float(y.element()) && bit_width(y.element()) >= 32;
}

/// Builds the layer that produces `y` with other weights and another bias. It keeps its source location, so that
/// messages and patterns still refer to the layer and not to the op that was fused into it.
inline value rebuild_layer(value y, value weights, value bias) {
  y.owner().source = y.producer().source;
  return make(y.producer().op, {y.input(0), weights, bias});
}

/// Folds a scale and an offset for each output channel into the layer that produces a value.
class linear_layer {
 public:
  explicit linear_layer(value output) : output_(output) {}

  /// Whether the value has one use, and is the result of a linear layer with no bias or a constant one.
  explicit operator bool() const {
    if (!is_linear_layer(output_) || !has_one_use(output_) || !output_.known().has_rank()) return false;
    return get_weights().rank() >= 2 && output_.input(0).rank() >= 2 && (!get_bias() || is_weight(get_bias()));
  }

  int64_t get_channel_axis() const {
    return output_.get_producer_as<ops::matmul>() != nullptr ? output_.rank() - 1 : 1;
  }

  /// Returns `operand` as a vector with one element for each output channel. Returns no value unless `operand` is a
  /// constant that, broadcast against the output, varies along the channel axis only.
  value make_channel_vector(value operand) const {
    if (!is_weight(operand) || operand.rank() > output_.rank()) return {};
    const int64_t channel_count = output_.size(get_channel_axis()).value();
    const int64_t operand_axis = get_channel_axis() - (output_.rank() - operand.rank());
    const int64_t element_count = product(operand.sizes());
    if (element_count == 1) return make_expand(reshape_to_scalar(operand), {channel_count});
    if (element_count != channel_count || operand_axis < 0 || operand.size(operand_axis) != channel_count) return {};
    return make_reshape(operand, {channel_count});
  }

  /// Returns a layer that computes `output * factor + offset`. Either channel vector may be absent. Returns no value if
  /// the new weights or bias would lose range or precision.
  value fold_affine(value factor, value offset) const {
    value weights = get_weights();
    value bias = get_bias();
    if (factor) {
      // Shared weights would be stored twice.
      if (!is_weight(weights) || !has_one_use(weights) || !can_absorb_factor(output_, factor)) return {};
      weights = scale_weights(weights, factor);
      if (bias) bias = bias * factor;
    }
    if (offset && !factor && bias && is_lost_in_sum(offset, bias)) return {};
    if (offset) bias = bias ? bias + offset : offset;
    return rebuild_layer(output_, weights, bias);
  }

 private:
  value get_weights() const { return output_.input(1); }
  value get_bias() const { return output_.input(2); }

  value scale_weights(value weights, value factor) const {
    if (const auto* matmul = output_.get_producer_as<ops::matmul>())
      return weights * (matmul->transpose_b ? make_unsqueeze(factor, {1}) : factor);
    const auto* conv_transpose = output_.get_producer_as<ops::conv_transpose>();
    if (conv_transpose == nullptr) return weights * align_with_axis(factor, 0, weights.rank());
    // These weights have the shape [input channels, output channels / groups, kernel...].
    const int64_t groups = conv_transpose->groups;
    const integers shape = weights.sizes();
    const value grouped = make_reshape(weights, {groups, shape[0] / groups, shape[1], -1});
    return make_reshape(grouped * make_reshape(factor, {groups, 1, shape[1], 1}), shape);
  }

  value output_;
};

/// Folds a batch normalization with constant parameters into the layer before it.
struct fold_batch_norm {
  static constexpr std::string_view op_names = "batch_norm";

  patch operator()(const node_call& node) const {
    const auto* norm = node.as<ops::batch_norm>();
    if (norm == nullptr) return {};
    const linear_layer layer(node[0]);
    if (!layer || layer.get_channel_axis() != 1 || !std::ranges::all_of(node.inputs(1), &value::is_constant)) return {};
    const auto [factor, offset] = norm->make_scale_and_offset(node);
    return make_patch(layer.fold_affine(factor, offset));
  }
};

/// Folds the addition, subtraction, multiplication or division by a per-channel constant into the layer before it.
struct fold_scale_and_bias {
  static constexpr std::string_view op_names = "add sub mul div";

  patch operator()(const node_call& node) const {
    const value y = node.output();
    const bool is_commutative = ops::add.made(y) || ops::mul.made(y);
    if (!is_commutative && !ops::sub.made(y) && !ops::div.made(y)) return {};
    for (size_t layer_index = 0; layer_index < (is_commutative ? 2 : 1); ++layer_index) {
      const linear_layer layer(node[layer_index]);
      const value operand = layer ? layer.make_channel_vector(node[1 - layer_index]) : value();
      if (!operand) continue;
      if (ops::add.made(y)) return make_patch(layer.fold_affine({}, operand));
      if (ops::sub.made(y)) return make_patch(layer.fold_affine({}, -operand));
      return make_patch(layer.fold_affine(ops::mul.made(y) ? operand : ops::reciprocal(operand), {}));
    }
    return {};
  }
};

/// Inserts `max(x, x)` between a layer and an adjacent constant factor that would overflow or underflow its weights.
/// Runtimes fold such a factor into the weights without checking the range, but none folds across `max(x, x)`.
struct isolate_extreme_factor {
  static constexpr std::string_view op_names = "mul div conv conv_transpose matmul";

  patch operator()(const node_call& node) const {
    const value y = node.output();
    for (size_t i = 0; i < 2 && is_mul_or_div(y); ++i) {
      if (is_linear_layer(node[i]) && is_extreme_factor(node[i], y, 1 - i)) return insert_barrier(node, i);
    }
    const value x = node[0];
    if (!is_linear_layer(y) || !is_mul_or_div(x)) return {};
    return is_extreme_factor(y, x, 0) || is_extreme_factor(y, x, 1) ? insert_barrier(node, 0) : patch{};
  }

 private:
  static bool is_mul_or_div(value y) { return ops::mul.made(y) || ops::div.made(y); }

  static patch insert_barrier(const node_call& node, size_t input_index) {
    values inputs = node.inputs();
    inputs[input_index] = ops::max(inputs[input_index], inputs[input_index]);
    return {make(node.node().op, inputs)};
  }

  /// Whether input `factor_index` of `scaled`, a product or a quotient, is a constant that `layer` cannot absorb.
  static bool is_extreme_factor(value layer, value scaled, size_t factor_index) {
    constexpr int64_t max_channel_count = int64_t{1} << 20U;
    const value operand = scaled.input(factor_index);
    const bool is_division = ops::div.made(scaled);
    if (!operand.is_constant() || operand.constant().element_count() > max_channel_count) return false;
    if ((is_division && factor_index == 0) || !is_weight(layer.input(1))) return false;
    return !can_absorb_factor(layer, is_division ? ops::reciprocal(operand) : operand);
  }
};

/// Fuses into a product of two matrices: any addend as its bias, and a transposed operand as its transpose attribute.
struct fuse_gemm {
  static constexpr std::string_view op_names = "matmul add";

  patch operator()(const node_call& node) const {
    if (const auto* matmul = node.as<ops::matmul>()) return absorb_transposes(node, *matmul);
    if (!ops::add.made(node.output()) || !is_float(node.output().element())) return {};
    for (size_t i = 0; i < 2; ++i) {
      const value y = node[i];
      const value addend = node[1 - i];
      if (get_single_use_producer<ops::matmul>(y) == nullptr) continue;
      if (!y.input(2) && has_matrix_operands(y) && has_same_shape(y, node.output()))
        return {rebuild_layer(y, y.input(1), addend)};
    }
    return {};
  }

 private:
  static bool has_matrix_operands(value y) { return y.input(0).rank() == 2 && y.input(1).rank() == 2; }

  static patch absorb_transposes(const node_call& node, ops::matmul matmul) {
    if (!has_matrix_operands(node.output()) || !is_float(node.output().element())) return {};
    values inputs = node.inputs();
    for (size_t i = 0; i < 2; ++i) {
      const auto* transpose = inputs[i].get_producer_as<ops::transpose>();
      if (transpose == nullptr || is_identity_permutation(transpose->permutation)) continue;
      inputs[i] = inputs[i].input(0);
      bool& is_transposed = i == 0 ? matmul.transpose_a : matmul.transpose_b;
      is_transposed = !is_transposed;
    }
    return inputs == node.inputs() ? patch{} : patch{make(matmul, inputs)};
  }
};

/// Reshapes a constant bias of one row to a vector, as integer kernels and fully connected layers require.
struct flatten_row_bias {
  static constexpr std::string_view op_names = "matmul";

  patch operator()(const node_call& node) const {
    const value bias = node[2];
    if (node.as<ops::matmul>() == nullptr || !bias || bias.rank() < 2 || product(bias.shape()) != bias.size(-1))
      return {};
    const integers sizes{bias.size(-1).value()};
    if (!bias.is_constant() && !is_quantized_constant(bias)) return {};
    const value vector = bias.is_constant() ? make_reshape(bias, sizes) : reshape_quantized_weights(bias, sizes);
    return vector ? patch{make(node.node().op, {node[0], node[1], vector})} : patch{};
  }
};

/// Rewrites `view(matmul(view(x), matrix, bias))` as a product of two matrices, which runtimes fuse with its bias.
/// It matches every `op_kind::view`, so it has no `op_names`.
struct flatten_matmul {
  patch operator()(const node_call& node) const {
    const value y = node[0];
    const auto* matmul = is_view(node.output()) ? get_single_use_producer<ops::matmul>(y) : nullptr;
    if (matmul == nullptr || matmul->transpose_a) return {};
    const value x = y.input(0);
    const value weights = y.input(1);
    const value bias = y.input(2);
    if (y.rank() < 3 || weights.rank() != 2 || !bias || bias.rank() != 1) return {};
    if (!has_one_use(x) || !is_view(x) || !x.known().is_static()) return {};
    y.owner().source = y.producer().source;
    return {make_reshape(make(*matmul, {flatten_to_matrix(x, x.rank() - 1), weights, bias}), node.output().sizes())};
  }
};

}  // namespace nnx::rules

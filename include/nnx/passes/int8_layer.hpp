#pragma once

#include <nnx/analysis/quantization.hpp>
#include <nnx/eval/lazy_folding.hpp>
#include <nnx/passes/rewrite.hpp>

namespace nnx::detail {

/// Whether `node` is a layer with constant weights, which get one scale for each output channel.
inline bool has_constant_weights(const node_call& node) {
  const value weights = node[1];
  return weights.is_constant() && get_output_channel_axis(node.node().op, weights.rank()) &&
         (node.as<ops::matmul>() == nullptr || weights.rank() == 2);
}

/// A convolution or a matrix product, viewed as a matrix with one row for each output channel. Column
/// `channel * tap_count + tap` of a row belongs to that input channel of the row's group.
struct int8_layer {
  /// Returns nothing unless `node` is such a layer and the only use of its weights, which may then be adjusted for it.
  static std::optional<int8_layer> find(const node_call& node) {
    const auto* conv = node.as<ops::conv>();
    const auto* matmul = node.as<ops::matmul>();
    if ((conv == nullptr && (matmul == nullptr || matmul->transpose_a)) || !has_constant_weights(node) ||
        !has_one_use(node[1]) || !node[0].known().has_rank() || node[1].constant().element_count() == 0)
      return std::nullopt;
    const integers shape = node[1].sizes();
    const int64_t row_axis = *get_output_channel_axis(node.node().op, node[1].rank());
    return int8_layer{.node = node,
                      .channel_axis = conv != nullptr ? 1 : node[0].rank() - 1,
                      .row_axis = row_axis,
                      .row_count = shape[row_axis],
                      .group_count = conv != nullptr ? conv->groups : 1,
                      .channels_per_group = shape[1 - row_axis],
                      .tap_count = product(std::span(shape).subspan(2))};
  }

  node_call node;
  /// Of the input and of the output.
  int64_t channel_axis;
  /// The output channel axis of the stored weights.
  int64_t row_axis;
  int64_t row_count;
  int64_t group_count;
  int64_t channels_per_group;
  /// The number of elements in a convolution's window.
  int64_t tap_count;

  int64_t get_column_count() const { return channels_per_group * tap_count; }
  int64_t get_input_channel_count() const { return channels_per_group * group_count; }
  int64_t get_first_channel(int64_t row) const { return row / (row_count / group_count) * channels_per_group; }
  bool is_depthwise() const { return group_count > 1 && channels_per_group == 1 && row_count == group_count; }

  /// The matrix, in memory.
  tensor read_matrix() const {
    const tensor weights = node[1].constant().as(element_type::f32);
    return row_axis == 0 ? weights.with_shape({row_count, get_column_count()}) : kernel::transpose(weights, {1, 0});
  }

  /// The inverse of `read_matrix`, for any element type.
  tensor restore_layout(const tensor& matrix) const {
    return row_axis == 0 ? matrix.with_shape(node[1].sizes()) : kernel::transpose(matrix, {1, 0});
  }

  /// For each input channel, the sum of its squared weights, by which the layer amplifies that channel's noise.
  vec<double> compute_channel_gains() const {
    const tensor matrix = read_matrix();
    const float* weight = matrix.data<float>();
    vec<double> gains(get_input_channel_count());
    for (int64_t row = 0; row < row_count; ++row) {
      for (double& gain : std::span(gains).subspan(get_first_channel(row), channels_per_group)) {
        for (int64_t tap = 0; tap < tap_count; ++tap, ++weight) gain += double{*weight} * *weight;
      }
    }
    return gains;
  }
};

}  // namespace nnx::detail

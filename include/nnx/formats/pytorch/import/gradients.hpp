#pragma once

#include <nnx/formats/pytorch/import/normalization.hpp>
#include <nnx/formats/pytorch/import/pooling.hpp>

/// The backward ops of Core ATen, which a program has if it computes gradients.
namespace nnx::formats::pytorch {

/// Multiplies each of the last two axes of the gradient by the matrix [output size, input size] of its pooling.
inline value spread_gradient(
    const source_node& node,
    function_ref<value(size_t spatial_axis, value input_size, value output_size)> make_matrix) {
  value gradient = node["grad_output"];
  for (const int64_t axis : {-2, -1}) {
    const value matrix = make_matrix(axis + 2, make_dim(node["self"], axis), make_dim(gradient, axis));
    gradient = move_axis(matrix_product(move_axis(gradient, axis, -1), matrix), -1, axis);
  }
  return gradient;
}

inline value import_adaptive_average_pool_gradient(const source_node& node) {
  return spread_gradient(node, [&](size_t /*axis*/, value input_size, value output_size) {
    return make_adaptive_average_matrix(input_size, output_size, node.get_result_type());
  });
}

inline value import_average_pool_gradient(const source_node& node) {
  const window pool = get_pooling_window(node);
  const bool counts_padding = node.get_bool("count_include_pad");
  const value gradient = spread_gradient(node, [&](size_t axis, value input_size, value output_size) {
    const value starts = make_unsqueeze(make_range(output_size), {1}) * pool.strides[axis] - pool.before[axis];
    const window_bounds bounds{starts, ops::min(starts + pool.size[axis], input_size + pool.after[axis])};
    const value membership = bounds.make_membership(input_size, node.get_result_type());
    if (node.has("divisor_override")) return membership;
    return membership /
           (counts_padding ? node.cast_to_result(bounds.ends - starts) : reduced(reducer::sum, membership, {1}));
  });
  return node.has("divisor_override") ? gradient / node.get_as_result("divisor_override") : gradient;
}

inline value import_max_pool_gradient(const source_node& node) {
  node.ignore("kernel_size stride padding dilation ceil_mode");
  return make_unpooling(node["grad_output"], node["indices"], make_shape(node["self"], -2), scatter_reduction::add);
}

/// The gradient of the filter of the convolution from `x` to the tensor whose gradient is `gradient`. It is itself a
/// convolution, in which the batch and the channels are swapped, and so are the strides and the dilations.
inline value make_filter_gradient(value x, value gradient, window filter_window, int64_t groups) {
  const value channels = make_dim(x, 1) / groups;
  const value images = merge_axes(swap_axes(split_axis(x, 1, {groups, channels}), 0, 2), 1, 3);
  const integers filter_size =
      std::exchange(filter_window.size, get_static_sizes({gradient.shape().begin() + 2, gradient.shape().end()}));
  std::swap(filter_window.strides, filter_window.dilations);
  value y = swap_axes(make(ops::conv{filter_window, groups}, {images, swap_axes(gradient, 0, 1)}), 0, 1);
  for (int64_t axis = 2; axis < y.rank(); ++axis) y = slice_axis(y, axis, 0, filter_size[axis - 2]);
  return y;
}

inline values import_convolution_gradient(const source_node& node) {
  node.ignore("bias_sizes output_padding output_mask");
  const value gradient = node["grad_output"];
  const value x = node["input"];
  const value filter = node["weight"];
  const window filter_window = get_filter_window(node, filter);
  const int64_t groups = node.get_int("groups");
  const value bias_gradient = reduced(reducer::sum, gradient, list_non_channel_axes(gradient), /*keep_dims=*/false);
  if (node.get_bool("transposed")) {
    value input_gradient = make(ops::conv{filter_window, groups}, {gradient, filter});
    for (int64_t axis = 2; axis < x.rank(); ++axis)
      input_gradient = slice_axis(input_gradient, axis, 0, make_dim(x, axis));
    return {input_gradient, make_filter_gradient(gradient, x, filter_window, groups), bias_gradient};
  }
  integers output_padding;
  for (int64_t axis = 0; axis + 2 < x.rank(); ++axis) {
    const dim covered_size =
        (gradient.size(axis + 2) - 1) * filter_window.strides[axis] + filter_window.get_effective_kernel_size(axis);
    output_padding.push_back(
        (x.size(axis + 2) + filter_window.before[axis] + filter_window.after[axis] - covered_size).value());
  }
  return {make_conv_transpose(gradient, filter, {}, filter_window, output_padding, groups),
          make_filter_gradient(x, gradient, filter_window, groups), bias_gradient};
}

inline value import_embedding_gradient(const source_node& node) {
  const value indices = flatten(cast_to_i64(node["indices"]));
  const value row_count = node.get_size("num_weights");
  const value rows = merge_axes(node["grad_output"], 0, node["indices"].rank());
  const auto sum_by_index = [&](value updates) {
    return scatter_along_axis(make_filled(rows, 0, {row_count, make_dim(updates, 1)}), 0, indices, updates,
                              scatter_reduction::add);
  };
  const value weights = node.cast_to_result(make_unsqueeze(make_not_equal(indices, node.get_size("padding_idx")), {1}));
  const value sums = sum_by_index(rows * weights);
  return node.get_bool("scale_grad_by_freq") ? sums / ops::max(sum_by_index(weights), 1.0) : sums;
}

/// The gradient of a standardization over `axes`, from its result `normalized` and the gradient of that result.
inline value make_standardization_gradient(value gradient, value normalized, value inverse_deviation,
                                           const integers& axes) {
  return (gradient - reduced(reducer::mean, gradient, axes) -
          normalized * reduced(reducer::mean, gradient * normalized, axes)) *
         inverse_deviation;
}

inline values import_layer_norm_gradient(const source_node& node) {
  node.ignore("bias output_mask");
  const value gradient = node["grad_out"];
  const value normalized = (node["input"] - node["mean"]) * node["rstd"];
  const int64_t axis = get_first_normalized_axis(node);
  const value weighted = node.has("weight") ? gradient * node["weight"] : gradient;
  const integers outer_axes = make_index_range(0, axis);
  return {make_standardization_gradient(weighted, normalized, node["rstd"], make_index_range(axis, gradient.rank())),
          reduced(reducer::sum, gradient * normalized, outer_axes, /*keep_dims=*/false),
          reduced(reducer::sum, gradient, outer_axes, /*keep_dims=*/false)};
}

inline values import_group_norm_gradient(const source_node& node) {
  node.ignore("N C HxW output_mask");
  const value gradient = node["grad_out"];
  const int64_t group_count = node.get_int("group");
  const value inverse_deviation = make_unsqueeze(node["rstd"], {2});
  const value normalized =
      (split_channel_groups(node["input"], group_count) - make_unsqueeze(node["mean"], {2})) * inverse_deviation;
  const value weighted = node.has("weight") ? gradient * align_with_axis(node["weight"], 1, gradient.rank()) : gradient;
  const integers axes = list_non_channel_axes(gradient);
  return {reshape_like(make_standardization_gradient(split_channel_groups(weighted, group_count), normalized,
                                                     inverse_deviation, {2}),
                       gradient),
          reduced(reducer::sum, gradient * reshape_like(normalized, gradient), axes, /*keep_dims=*/false),
          reduced(reducer::sum, gradient, axes, /*keep_dims=*/false)};
}

inline void add_gradient_rules(import_table& table) {
  add_overloads(table, {
                           {"_adaptive_avg_pool2d_backward", import_adaptive_average_pool_gradient},
                           {"avg_pool2d_backward", import_average_pool_gradient},
                           {"max_pool2d_with_indices_backward", import_max_pool_gradient},
                           {"convolution_backward", import_convolution_gradient},
                           {"embedding_dense_backward", import_embedding_gradient},
                           {"native_layer_norm_backward", import_layer_norm_gradient},
                           {"native_group_norm_backward", import_group_norm_gradient},
                       });
}

}  // namespace nnx::formats::pytorch

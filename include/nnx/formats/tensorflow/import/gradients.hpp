#pragma once

#include <nnx/formats/tensorflow/import/elementwise.hpp>
#include <nnx/formats/tensorflow/import/layers.hpp>
#include <nnx/formats/tensorflow/import/shape.hpp>

/// The ops that `tf.gradients` adds, expressed by forward ops.
namespace nnx::formats::tensorflow {

/// A tensor of shape `sizes` in which each element is its own flat index.
inline value make_flat_indices(value sizes) {
  return make_dynamic_reshape(make_range(reduced(reducer::product, sizes, {0})), {sizes});
}

/// A tensor of shape `sizes` in which the elements of `gradient` are summed at `flat_indices`, and the others are zero.
inline value scatter_gradient(value gradient, value flat_indices, value sizes) {
  const value zeros = make_expand(make_scalar_like(gradient, 0), {reduced(reducer::product, sizes, {0})});
  return make_dynamic_reshape(make(ops::scatter_nd{scatter_reduction::add},
                                   {zeros, make_reshape(flat_indices, {-1, 1}), make_reshape(gradient, {-1})}),
                              {sizes});
}

inline values import_strided_slice_gradient(const source_node& node) {
  const value sizes = cast_to_i64(node[0]);
  const value gradient = node[4];
  return {scatter_gradient(gradient, apply_strided_slice(node, make_flat_indices(sizes)), sizes)};
}

inline values import_mirror_pad_gradient(const source_node& node) {
  const value gradient = node[0];
  const value paddings = node[1];
  const value sizes = make_shape(gradient) - make_sum(cast_to_i64(paddings), {1});
  const ops::pad mirror{get_mirror_mode(node.op)};
  return {scatter_gradient(gradient, make(mirror, {make_flat_indices(sizes), convert_pad_pairs(paddings)}), sizes)};
}

/// If a window has several equal maxima, the first receives the gradient.
inline values import_max_pool_gradient(const source_node& node) {
  const image_layout layout(node.op);
  const value x = layout.to_core(node[0]);
  const value gradient = node[2];
  const window window = layout.make_pool_window(node[3], node[4]);
  const value flat_indices = make_all(ops::max_pool{window.resolve_padding(x.shape()), /*with_indices=*/true}, {x})[1];
  return {layout.from_core(scatter_gradient(layout.to_core(gradient), flat_indices, make_shape(x)))};
}

/// Each output's gradient is divided equally among the input elements that it averaged.
inline values import_average_pool_gradient(const source_node& node) {
  const image_layout layout(node.op);
  const value gradient = layout.to_core(node[1]);
  const dims spatial_dims = layout.get_spatial_axes(node[0].known().elements());
  const window window = layout.make_pool_window();
  integers plane_shape{1, 1};
  plane_shape.append(get_static_sizes(spatial_dims));
  const value factors =
      node.owner().constant(ops::average_pool{window}.make_correction_factors(plane_shape, gradient.element()));
  const value uniform_filter = make_expand(make_scalar_like(gradient, 1 / static_cast<double>(product(window.size))),
                                           {make_dim(gradient, 1), 1, node.owner().make_i64_list(window.size)});
  return {layout.from_core(make_transposed_convolution(gradient * factors, uniform_filter, {}, window, spatial_dims,
                                                       gradient.size(1).value()))};
}

/// A convolution of the input with the gradient, in which the batch axis acts as the channel axis, and the strides and
/// the dilations are exchanged.
inline values import_filter_gradient(const source_node& node) {
  const image_layout layout(node.op);
  const integers filter_shape = get_static_sizes(node[1].known().elements());
  if (filter_shape.size() < 3) fail("filter_sizes is ", filter_shape, "; expected at least 3 entries");
  const value x = layout.to_core(node[0]);
  const value gradient = layout.to_core(node[2]);
  if (gradient.rank() < 3) fail("out_backprop has rank ", gradient.rank(), "; expected at least 3");
  const integers kernel_size(filter_shape.begin(), filter_shape.end() - 2);
  const window forward = require_explicit_padding(layout.make_filter_window(kernel_size).resolve_padding(x.shape()));
  const int64_t group_size = is_depthwise(node) ? 1 : std::max<int64_t>(filter_shape[kernel_size.size()], 1);
  const int64_t groups = x.size(1).value() / group_size;
  integers permutation = make_index_range(0, x.rank() + 1);
  std::swap(permutation[0], permutation[2]);
  const value images = make_dynamic_reshape(
      make_transpose(make_dynamic_reshape(x, {make_dim(x, 0), groups, group_size, make_shape(x, 2)}), permutation),
      {group_size, make_dim(x, 0) * groups, make_shape(x, 2)});
  const window backward{get_static_sizes({gradient.shape().begin() + 2, gradient.shape().end()}), forward.dilations,
                        forward.strides, forward.before, forward.after};
  value sums = make(ops::conv{backward, groups}, {images, move_axis(gradient, 1, 0)});
  for (int64_t axis = 0; axis < std::ssize(kernel_size); ++axis)
    sums = make_slice(sums, axis + 2, 0, kernel_size[axis]);
  return {make_reshape(move_axis(move_axis(sums, 0, -1), 0, -1), filter_shape)};
}

inline values import_lrn_gradient(const source_node& node) {
  const value gradient = node[0];
  const value x = node[1];
  const value y = node[2];
  const int64_t radius = node.op.get_int("depth_radius", 5);
  if (radius < 0 || radius >= INT32_MAX) fail("depth_radius is ", radius, "; expected 0 to ", INT32_MAX - 1);
  const auto sum_over_window = [&](value terms) {
    return import_add_n(call(node.owner(), make_window_slices(make_pad(terms, {radius}, {radius}),
                                                              window{{2 * radius + 1}}.completed())))[0];
  };
  const float alpha = node.op.real("alpha", 1);
  const float beta = node.op.real("beta", 0.5F);
  const value norm = sum_over_window(x * x) * alpha + node.op.real("bias", 1);
  return {gradient * ops::pow(norm, -beta) - x * sum_over_window(gradient * y / norm) * (2 * alpha * beta)};
}

/// Returns the gradients of the input, the scale and the offset.
inline values import_batch_norm_gradient(const source_node& node) {
  const bool is_training = node.op.get_bool("is_training", true);
  const batch_norm_input input(node.op, node[1]);
  const value gradient = promote_to_f32(node[0]);
  const value scale = node[2];
  const value mean = node[3];
  const value variance = node[4];
  const value centered = input.x - (is_training ? input.make_channel_mean(input.x) : input.align_with_channels(mean));
  const value deviation =
      ops::sqrt((is_training ? input.make_channel_mean(centered * centered) : input.align_with_channels(variance)) +
                get_epsilon(node));
  const value normalized = centered / deviation;
  const value unscaled_gradient = is_training ? gradient - input.make_channel_mean(gradient) -
                                                    normalized * input.make_channel_mean(gradient * normalized)
                                              : gradient;
  return {cast_to(unscaled_gradient * input.align_with_channels(scale) / deviation, node[0].element()),
          make_sum(gradient * normalized, input.reduced_axes), make_sum(gradient, input.reduced_axes)};
}

/// Returns, for each of two shapes, the axes along which it is broadcast.
inline values import_broadcast_axes(const source_node& node) {
  std::array<dims, 2> shapes{node[0].known().elements(), node[1].known().elements()};
  const size_t rank = std::max(shapes[0].size(), shapes[1].size());
  const bool are_equal = shapes[0] == shapes[1];
  for (dims& shape : shapes) shape.insert_all(shape.begin(), dims(rank - shape.size(), 1));
  values results;
  for (size_t shape_index = 0; shape_index < 2; ++shape_index) {
    integers axes;
    for (int64_t axis = 0; std::cmp_less(axis, rank) && !are_equal; ++axis) {
      const dim& size = shapes[shape_index][axis];
      const dim& other_size = shapes[1 - shape_index][axis];
      if (!size.is_static() && size != other_size && other_size != 1) {
        decline_dynamic_shape("whether dynamic dimension ", size, " is broadcast to ", other_size,
                              " is known only at run time");
      }
      if (size == 1) axes.push_back(axis);
    }
    results.push_back(cast_to(node.owner().make_i64_list(axes), node[0].element()));
  }
  return results;
}

inline void add_gradient_rules(import_table& table) {
  add_for_each_op(table, "MaxPoolGrad MaxPoolGradV2 MaxPool3DGrad", import_max_pool_gradient);
  add_for_each_op(table, "AvgPoolGrad AvgPool3DGrad", import_average_pool_gradient);
  add_for_each_op(table, "Conv2DBackpropFilter Conv3DBackpropFilterV2 DepthwiseConv2dNativeBackpropFilter",
                  import_filter_gradient);
  add_for_each_op(table, "FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3", import_batch_norm_gradient);
  // The inputs of these ops are the forward op's output, and then the gradient.
  add_for_each_op(table, "InvGrad ReciprocalGrad",
                  [](const source_node& node) { return values{-node[1] * node[0] * node[0]}; });
  table.add({
      {"SigmoidGrad", [](const source_node& node) { return values{node[1] * node[0] * (1 - node[0])}; }},
      {"TanhGrad", [](const source_node& node) { return values{node[1] * (1 - node[0] * node[0])}; }},
      {"SqrtGrad", [](const source_node& node) { return values{node[1] * 0.5 / node[0]}; }},
      {"RsqrtGrad", [](const source_node& node) { return values{node[1] * node[0] * (node[0] * node[0]) * -0.5}; }},
  });
  // The inputs of these ops are the gradient, and then the forward op's input (its output for Elu and Selu).
  table.add({
      {"ReluGrad", [](const source_node& node) { return values{mask_with_zeros(node[1] > 0, node[0])}; }},
      {"Relu6Grad",
       [](const source_node& node) {
         return values{mask_with_zeros(ops::logical_and(node[1] > 0, node[1] < 6), node[0])};
       }},
      {"LeakyReluGrad",
       [](const source_node& node) {
         return values{where(node[1] > 0, node[0], node[0] * node.op.real("alpha", 0.2F))};
       }},
      {"EluGrad", [](const source_node& node) { return values{where(node[1] < 0, node[0] * (node[1] + 1), node[0])}; }},
      {"SeluGrad",
       [](const source_node& node) {
         return values{node[0] *
                       where(node[1] < 0, node[1] + selu_scale * selu_alpha, make_scalar_like(node[1], selu_scale))};
       }},
      {"SoftplusGrad", [](const source_node& node) { return values{node[0] * ops::sigmoid(node[1])}; }},
      {"SoftsignGrad", [](const source_node& node) { return values{node[0] / ops::pow(ops::abs(node[1]) + 1, 2)}; }},
      {"BiasAddGrad",
       [](const source_node& node) {
         return values{make_sum(node[0], batch_norm_input(node.op, node[0]).reduced_axes)};
       }},
      {"LRNGrad", import_lrn_gradient},
      {"MirrorPadGrad", import_mirror_pad_gradient},
      {"StridedSliceGrad", import_strided_slice_gradient},
      {"BroadcastGradientArgs", import_broadcast_axes},
  });
}

}  // namespace nnx::formats::tensorflow

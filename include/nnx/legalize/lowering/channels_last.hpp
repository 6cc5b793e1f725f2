#pragma once

#include <nnx/legalize/lowering/common.hpp>

/// Rewrites layout-dependent ops into the channels-last forms that TensorFlow and TFLite have. This runs before
/// `optimize_layout`, which then removes most of the transposes that it adds.
namespace nnx::lowering {

/// Whether the padding of `window` is VALID or SAME, the only kinds that the target's ops have.
inline bool has_builtin_padding(const window& window, const dims& input_shape) {
  if (window.mode != padding::explicit_pads) return window.mode == padding::same_upper;
  nnx::window same = window;
  same.mode = padding::same_upper;
  same = same.resolve_padding(input_shape);
  const bool is_same =
      same.mode == padding::explicit_pads && same.before == window.before && same.after == window.after;
  return !window.ceil_mode && (!window.is_padded() || is_same);
}

/// Computes a 1-D convolution or pool as a 2-D one of height 1.
template <class Op>
value apply_as_2d(Op operation, values inputs) {
  constexpr int64_t height_axis = 2;
  operation.window = prepend_unit_axis(operation.window);
  // The data and the weights get the new axis. The bias does not.
  for (size_t i = 0; i < std::min<size_t>(inputs.size(), 2); ++i) inputs[i] = make_unsqueeze(inputs[i], {height_axis});
  return make_squeeze(make(operation, inputs), {height_axis});
}

inline value lower_conv(const ops::conv& conv, const call& node) {
  const value x = node[0];
  const value weights = node[1];
  const value bias = node[2];
  if (conv.window.rank() == 1) return apply_as_2d(conv, node.inputs());
  if (conv.window.rank() > 3) decline("conv has ", conv.window.rank(), " spatial axes; the target's maximum is 3");
  if (conv.window.rank() == 3 && conv.groups > 1) {
    const values group_weights = make_even_split(weights, 0, conv.groups);
    const values group_biases = bias ? make_even_split(bias, 0, conv.groups) : values(conv.groups);
    values groups = make_even_split(x, 1, conv.groups);
    for (int64_t i = 0; i < conv.groups; ++i)
      groups[i] = make(ops::conv{conv.window}, {groups[i], group_weights[i], group_biases[i]});
    return make_concat(groups, 1);
  }
  const window window = conv.window.without_ceil_mode(x.shape());
  if (has_builtin_padding(window, x.shape()))
    return wrap_as_channels_last(ops::conv{window, conv.groups}, node.inputs());
  return wrap_as_channels_last(ops::conv{window.without_padding(), conv.groups},
                               {make_window_padding(x, window), weights, bias});
}

/// Computes a transposed convolution as a convolution with spatially reversed weights, over the input with
/// `stride - 1` zeros after each element.
inline value lower_conv_transpose_by_dilation(const ops::conv_transpose& conv, const call& node) {
  value x = node[0];
  value weights = node[1];
  const value bias = node[2];
  const value grouped =
      make_dynamic_reshape(weights, {conv.groups, make_dim(weights, 0) / conv.groups, make_shape(weights, 1)});
  weights = make_dynamic_reshape(move_axis(grouped, 2, 1), {-1, make_dim(grouped, 1), make_shape(weights, 2)});
  integers pads_begin;
  integers pads_end;
  for (int64_t i = 0; i < std::ssize(conv.output_padding); ++i) {
    const int64_t axis = i + 2;
    const int64_t zero_count = conv.window.strides[i] - 1;
    weights = make_reverse(weights, axis);
    if (zero_count > 0) {
      const value rows =
          make_dynamic_reshape(x, {make_axes_product(x, 0, axis + 1), 1, make_axes_product(x, axis + 1, x.rank())});
      x = make_dynamic_reshape(make_pad(rows, {0, 0}, {zero_count, 0}),
                               {make_shape(x, 0, axis), make_dim(x, axis) * (zero_count + 1), make_shape(x, axis + 1)});
    }
    const int64_t full_padding = conv.window.get_effective_kernel_size(i) - 1;
    pads_begin.push_back(full_padding - conv.window.before[i]);
    pads_end.push_back(full_padding - conv.window.after[i] + conv.output_padding[i] - zero_count);
  }
  return make(ops::conv{window{.size = conv.window.size, .dilations = conv.window.dilations}.completed(), conv.groups},
              {make_pad(x, pads_begin, pads_end), weights, bias});
}

inline value lower_conv_transpose(ops::conv_transpose conv, const call& node) {
  if (conv.groups > 1 || conv.window.rank() > 3 || !all_equal(conv.window.dilations, 1))
    return lower_conv_transpose_by_dilation(conv, node);
  if (conv.window.rank() == 1) {
    conv.output_padding.insert(conv.output_padding.begin(), 0);
    return apply_as_2d(conv, node.inputs());
  }
  if (!all_equal(conv.output_padding, 0)) return conv.decompose(node)[0];
  const value uncropped =
      wrap_as_channels_last(ops::conv_transpose{conv.window.without_padding(), conv.output_padding}, node.inputs());
  // The padding of a transposed convolution crops its output, as a pad with negative amounts does.
  for (int64_t& amount : conv.window.before) amount = -amount;
  for (int64_t& amount : conv.window.after) amount = -amount;
  return make_pad(uncropped, conv.window.before, conv.window.after);
}

inline value lower_max_pool(const ops::max_pool& pool, value x, size_t max_pool_rank) {
  if (pool.with_indices) decline("max_pool has with_indices set; the target has no such op");
  if (pool.window.rank() == 1) return apply_as_2d(pool, {x});
  const window window = pool.window.without_ceil_mode(x.shape());
  const bool has_kernel = window.rank() <= max_pool_rank && all_equal(window.dilations, 1);
  if (has_kernel && has_builtin_padding(window, x.shape())) return wrap_as_channels_last(ops::max_pool{window}, {x});
  // XNNPACK pads only with zeros, the default. After a ReLU, they do not change the maximum.
  const value fill_value = ops::relu.made(x) ? value() : make_scalar_like(x, std::numeric_limits<float>::lowest());
  const value padded = make_window_padding(x, window, fill_value);
  if (has_kernel) return wrap_as_channels_last(ops::max_pool{window.without_padding()}, {padded});
  value maximum;
  for (const value& slice : make_window_slices(padded, window)) maximum = maximum ? ops::max(maximum, slice) : slice;
  return maximum;
}

inline value lower_average_pool(const ops::average_pool& pool, const call& node, size_t max_pool_rank) {
  const value x = node[0];
  if (pool.window.rank() == 1) return apply_as_2d(pool, {x});
  if (pool.window.rank() > max_pool_rank || !all_equal(pool.window.dilations, 1)) return pool.decompose(node)[0];
  const window window = pool.window.without_ceil_mode(x.shape());
  if ((!pool.count_include_pad || !window.is_padded()) && has_builtin_padding(window, x.shape()))
    return wrap_as_channels_last(ops::average_pool{window}, {x});
  return pool.compute_with_padding(
      x, [&](value padded) { return wrap_as_channels_last(ops::average_pool{window.without_padding()}, {padded}); });
}

/// The attributes of the target's resize ops.
struct resize_attributes {
  bool align_corners = false;
  bool half_pixel = false;
};

/// Whether the target's resize with `attributes` samples exactly the positions that the `ops::resize` in `node` does.
inline bool is_equivalent_resize(const node_call& node, resize_attributes attributes) {
  const auto [align_corners, half_pixel] = attributes;
  const auto& resize = *node.as<ops::resize>();
  const value x = node[0];
  const value y = node.output();
  const value scales = node[2];
  const ops::resize candidate = make_resize_op(resize.mode, align_corners, half_pixel);
  for (const int64_t axis : {2, 3}) {
    if (!x.size(axis).is_static() || !y.size(axis).is_static()) {
      // The positions cannot be compared, so the scale must be one for which they agree at every size.
      const float scale = scales ? scales.constant().to_vector<float>()[axis] : 0;
      const bool is_exact = resize.mode == interpolation::linear ? scale == std::floor(scale)
                                                                 : scale == 1 || scale == 2 || scale == 4 || scale == 8;
      if (!is_exact || resize.antialias || resize.align != candidate.align) return false;
      if (resize.mode == interpolation::nearest && (align_corners || resize.nearest != candidate.nearest)) return false;
      continue;
    }
    const int64_t input_size = x.size(axis).value();
    const int64_t output_size = y.size(axis).value();
    if (resize.is_runtime_dependent(node, axis, output_size)) return false;
    const axis_samples samples =
        resize.get_axis_samples(axis, input_size, output_size, ops::resize::get_axis_scale(node, axis, output_size));
    const float size_ratio = static_cast<float>(output_size) / static_cast<float>(input_size);
    const bool is_equivalent =
        resize.mode == interpolation::nearest
            ? samples.indices[0] == get_nearest_indices(input_size, output_size, align_corners, half_pixel)
            : samples == candidate.get_axis_samples(axis, input_size, output_size, size_ratio);
    if (!is_equivalent) return false;
  }
  return true;
}

inline value lower_resize(const ops::resize& resize, const node_call& node) {
  const value x = node[0];
  const value sizes = node[1];
  const value scales = node[2];
  const value y = node.output();
  const bool is_spatial_2d = x.rank() == 4 && x.size(0) == y.size(0) && x.size(1) == y.size(1);
  if (!is_spatial_2d || resize.mode == interpolation::cubic || resize.align == alignment::tf_crop_and_resize)
    return resize.decompose(node)[0];
  const auto make_output_size = [&](int64_t axis) -> size_segment {
    if (y.size(axis).is_static()) return y.size(axis).value();
    return sizes ? make_slice(sizes, 0, axis, axis + 1)
                 : make_dim(x, axis) * scales.constant().to_vector<float>()[axis];
  };
  for (const resize_attributes attributes :
       {resize_attributes{}, resize_attributes{.half_pixel = true}, resize_attributes{.align_corners = true}}) {
    if (!is_equivalent_resize(node, attributes)) continue;
    const value output_shape =
        make_size_list(node.owner(), {make_shape(x, 0, 2), make_output_size(2), make_output_size(3)});
    return wrap_as_channels_last(make_resize_op(resize.mode, attributes.align_corners, attributes.half_pixel),
                                 {x, output_shape});
  }
  return resize.decompose(node)[0];
}

/// Returns the result of `node` in terms of channels-last ops. Returns no value if its op does not depend on the layout
/// or already has the target's. The target's pooling ops have at most `max_pool_rank` spatial axes.
inline value lower_layout(const node_call& node, size_t max_pool_rank = 2) {
  const value x = node[0];
  if (const auto* conv = node.as<ops::conv>()) return lower_conv(*conv, node);
  if (const auto* conv = node.as<ops::conv_transpose>()) return lower_conv_transpose(*conv, node);
  if (const auto* pool = node.as<ops::max_pool>()) return lower_max_pool(*pool, x, max_pool_rank);
  if (const auto* pool = node.as<ops::average_pool>()) return lower_average_pool(*pool, node, max_pool_rank);
  if (const auto* resize = node.as<ops::resize>()) return lower_resize(*resize, node);
  const auto* depth_to_space = node.as<ops::depth_to_space>();
  const auto* norm = node.as<ops::local_response_norm>();
  const bool has_kernel = (depth_to_space != nullptr && !depth_to_space->channels_outermost) ||
                          node.as<ops::space_to_depth>() != nullptr ||
                          (norm != nullptr && norm->size % 2 == 1 && x.rank() == 4);
  if (has_kernel) return wrap_as_channels_last(node.node().op, node.inputs());
  const auto* softmax = node.as<ops::softmax>();
  if (softmax == nullptr || softmax->axis == x.axis(-1)) return {};
  const value y = make(ops::softmax{x.axis(-1), softmax->logarithmic}, {move_axis(x, softmax->axis, -1)});
  return move_axis(y, -1, softmax->axis);
}

}  // namespace nnx::lowering

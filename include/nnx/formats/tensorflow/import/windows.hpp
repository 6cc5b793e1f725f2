#pragma once

#include <nnx/formats/tensorflow/import/rule.hpp>

namespace nnx::formats::tensorflow {

/// Converts a node's images between its `data_format` and the core's channels-first layout, and reads its window.
class image_layout {
 public:
  explicit image_layout(const op& operation) : op_(&operation) {
    const std::string format = operation.get_string("data_format", "");
    if (format == "NCHW_VECT_C") decline("nnx does not support the data_format NCHW_VECT_C");
    is_channels_first_ = format.starts_with("NC") || format == "CHANNELS_FIRST";
  }

  value to_core(value x) const { return is_channels_first_ ? x : to_channels_first(x); }
  value from_core(value y) const { return is_channels_first_ ? y : move_axis(y, 1, -1); }
  int64_t get_channel_axis(value x) const { return is_channels_first_ ? 1 : x.axis(-1); }

  /// Given one entry for each axis, returns those of the spatial axes.
  template <class Entry>
  vec<Entry> get_spatial_axes(const vec<Entry>& entries) const {
    if (entries.size() < 3) fail("a per-axis list has length ", entries.size(), "; expected at least 3 for an image");
    return is_channels_first_ ? vec<Entry>(entries.begin() + 2, entries.end())
                              : vec<Entry>(entries.begin() + 1, entries.end() - 1);
  }

  /// The same for a window's sizes, strides or dilations, which must be 1 on the other two axes.
  integers get_window_axes(const integers& entries) const {
    if (entries.empty()) return {};
    if (entries[0] != 1 || entries[is_channels_first_ ? 1 : entries.size() - 1] != 1)
      decline("a window parameter is ", entries, "; nnx supports only 1 on the batch axis and the channel axis");
    return get_spatial_axes(entries);
  }

  /// `kernel_size` has only the spatial axes. `strides` and `dilations` have all axes, or are empty.
  window make_window(integers kernel_size, const integers& strides, const integers& dilations) const {
    const std::string mode = op_->get_string("padding");
    if (!is_one_of(mode, "SAME VALID EXPLICIT")) fail("padding is ", quote(mode), "; expected SAME, VALID or EXPLICIT");
    window result{.size = std::move(kernel_size),
                  .strides = get_window_axes(strides),
                  .dilations = get_window_axes(dilations),
                  .mode = mode == "SAME" ? padding::same_upper : padding::explicit_pads};
    if (mode == "EXPLICIT") {
      for (size_t i = 0; const int64_t amount : op_->get_ints("explicit_paddings"))
        (i++ % 2 == 0 ? result.before : result.after).push_back(amount);
      result.before = get_spatial_axes(result.before);
      result.after = get_spatial_axes(result.after);
    }
    result = result.completed();
    result.validate(std::ssize(result.size) + 2);
    return result;
  }

  window make_filter_window(integers kernel_size) const {
    return make_window(std::move(kernel_size), op_->get_ints("strides"), op_->get_ints("dilations"));
  }

  /// The V2 ops have `ksize` and `strides` as inputs. If those are absent, they are attributes.
  window make_pool_window(value ksize = {}, value strides = {}) const {
    if (ksize) return make_window(get_window_axes(ksize.to_integers()), strides.to_integers(), {});
    return make_window(get_window_axes(op_->get_ints("ksize")), op_->get_ints("strides"), {});
  }

 private:
  const op* op_;
  bool is_channels_first_ = false;
};

/// Returns `resolved`, a result of `resolve_padding`, or declines if its pads depend on dynamic dimensions.
inline window require_explicit_padding(window resolved) {
  if (resolved.mode != padding::explicit_pads)
    decline_dynamic_shape("padding SAME needs static spatial dimensions for this op");
  return resolved;
}

inline bool is_depthwise(const source_node& node) { return node.op.name.starts_with("Depthwise"); }

/// Transposes a filter from [spatial..., input channels, output channels] to the core's layout. The output channels of
/// a depthwise filter are its last two axes.
inline value convert_filter(const source_node& node, value filter) {
  if (filter.rank() < 3) fail("the filter has rank ", filter.rank(), "; expected at least 3");
  if (is_depthwise(node))
    filter = make_dynamic_reshape(filter, {make_shape(filter, 0, 2), 1, make_dim(filter, 2) * make_dim(filter, 3)});
  integers permutation{filter.rank() - 1, filter.rank() - 2};
  permutation.append(make_index_range(0, filter.rank() - 2));
  return make_transpose(filter, permutation);
}

inline values import_convolution(const source_node& node) {
  const image_layout layout(node.op);
  const value source_filter = node[1];
  const value filter = convert_filter(node, source_filter);
  const window window = layout.make_filter_window(kernel::get_spatial_sizes(filter.sizes()));
  if (node[0].rank() != filter.rank())
    decline("the input has rank ", node[0].rank(), "; nnx supports one batch axis, and so rank ", filter.rank());
  const value x = layout.to_core(node[0]);
  dim channel_count = x.size(1).is_static() ? x.size(1) : filter.size(1);
  if (is_depthwise(node)) channel_count = source_filter.size(2);
  const int64_t groups = channel_count.value() / std::max<int64_t>(filter.size(1).value(), 1);
  return {layout.from_core(make(ops::conv{window.resolve_padding(x.shape()), groups}, {x, filter}))};
}

/// The BackpropInput ops. Their first input is the output's shape, or only its spatial dimensions.
inline values import_transposed_convolution(const source_node& node) {
  const image_layout layout(node.op);
  const value source_filter = node[1];
  const value x = node[2];
  const value filter = convert_filter(node, source_filter);
  const dims output_sizes = node[0].known().elements();
  const bool has_all_axes = std::ssize(output_sizes) == filter.rank();
  dim channel_count = filter.size(1);
  if (is_depthwise(node)) {
    channel_count = source_filter.size(2);
  } else if (has_all_axes) {
    channel_count = output_sizes[layout.get_channel_axis(x)];
  }
  const int64_t groups =
      channel_count.is_static() ? channel_count.value() / std::max<int64_t>(filter.size(1).value(), 1) : 1;
  const window window = layout.make_filter_window(kernel::get_spatial_sizes(filter.sizes()));
  return {layout.from_core(
      make_transposed_convolution(layout.to_core(x), filter, {}, window,
                                  has_all_axes ? layout.get_spatial_axes(output_sizes) : output_sizes, groups))};
}

template <class Pool>
values import_pool(const source_node& node) {
  const image_layout layout(node.op);
  const value x = layout.to_core(node[0]);
  const window window = layout.make_pool_window(node[1], node[2]);
  return {layout.from_core(make(Pool{window.resolve_padding(x.shape())}, {x}))};
}

/// The core's indices are flat in NCHW order. TensorFlow's are flat in NHWC order, and include the batch axis only with
/// `include_batch_in_index`.
inline values import_max_pool_with_argmax(const source_node& node) {
  const value x = to_channels_first(node[0]);
  const window window = image_layout(node.op).make_pool_window().resolve_padding(x.shape());
  const values pooled = make_all(ops::max_pool{window, /*with_indices=*/true}, {x});
  // Not every target has 64-bit division.
  const bool fits_i32 = x.known().is_static() && product(x.sizes()) <= INT32_MAX;
  const value core_index = fits_i32 ? cast_to_i32(pooled[1]) : pooled[1];
  const value area = cast_to(make_axes_product(x, 2, 4), core_index.element());
  const value channel_count = cast_to(make_dim(x, 1), core_index.element());
  const value plane_index = core_index / area;
  const value batch_index = plane_index / channel_count;
  value index = (core_index - plane_index * area) * channel_count + (plane_index - batch_index * channel_count);
  if (node.op.get_bool("include_batch_in_index")) index = index + batch_index * area * channel_count;
  return {move_axis(pooled[0], 1, -1),
          cast_to(move_axis(index, 1, -1), node.op.get_type("Targmax", element_type::i64))};
}

/// One strided slice of the node's padded input for each kernel position, in channels-first layout.
inline values make_kernel_slices(const source_node& node, const integers& kernel_size, value pad_value) {
  const value x = to_channels_first(node[0]);
  const window window =
      require_explicit_padding(image_layout(node.op)
                                   .make_window(kernel_size, node.op.get_ints("strides"), node.op.get_ints("rates"))
                                   .resolve_padding(x.shape()));
  return make_window_slices(make_pad(x, window.before, window.after, pad_mode::constant, pad_value), window);
}

/// Grayscale morphological dilation: the maximum of the input plus the filter over each window.
inline values import_dilation(const source_node& node) {
  const integers filter_shape = node[1].sizes();
  const value addends = make_reshape(node[1], {-1, filter_shape[2], 1, 1});
  const value pad_value = node.owner().constant(kernel::get_identity_element(reducer::max, node[0].element()));
  value maximum;
  for (int64_t i = 0; const value& slice : make_kernel_slices(node, {filter_shape[0], filter_shape[1]}, pad_value)) {
    const value sum = slice + make_gather_item(addends, 0, i++);
    maximum = maximum ? ops::max(maximum, sum) : sum;
  }
  return {move_axis(maximum, 1, -1)};
}

inline values import_image_patches(const source_node& node) {
  const integers kernel_size = image_layout(node.op).get_window_axes(node.op.get_ints("ksizes"));
  return {move_axis(make_concat(make_kernel_slices(node, kernel_size, {}), 1), 1, -1)};
}

inline void add_window_rules(import_table& table) {
  add_for_each_op(table, "Conv Conv2D Conv3D DepthwiseConv2dNative", import_convolution);
  add_for_each_op(table, "Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput",
                  import_transposed_convolution);
  add_for_each_op(table, "MaxPool MaxPoolV2 MaxPool3D", import_pool<ops::max_pool>);
  add_for_each_op(table, "AvgPool AvgPool3D", import_pool<ops::average_pool>);
  table.add({
      {"MaxPoolWithArgmax", import_max_pool_with_argmax},
      {"Dilation2D", import_dilation},
      {"ExtractImagePatches", import_image_patches},
  });
}

}  // namespace nnx::formats::tensorflow

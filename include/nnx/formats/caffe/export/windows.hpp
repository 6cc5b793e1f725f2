#pragma once

#include <nnx/formats/caffe/export/rule.hpp>

/// Caffe pads both ends of an axis equally, and its pools use ceil mode. So these rules increase the padding by whole
/// strides until the layer computes every required output, and then crop the extra outputs.
namespace nnx::formats::caffe {

/// Writes one value per spatial axis: as one field `name` if all are equal, as `STEM_h` and `STEM_w` if there are two
/// and `stem` is not empty, and otherwise as a repeated field `name`.
inline void set_spatial_values(text_message& parameters, std::string_view name, std::string_view stem,
                               const integers& numbers, int64_t default_value) {
  if (all_equal(numbers, numbers[0])) {
    parameters.set_if(numbers[0] != default_value, name, numbers[0]);
  } else if (numbers.size() == 2 && !stem.empty()) {
    parameters.set(cat(stem, "_h"), numbers[0]).set(cat(stem, "_w"), numbers[1]);
  } else {
    parameters.set(name, numbers);
  }
}

inline void set_window_parameters(text_message& parameters, const window& window) {
  set_spatial_values(parameters, "kernel_size", "kernel", window.size, 0);
  set_spatial_values(parameters, "stride", "stride", window.strides, 1);
  set_spatial_values(parameters, "pad", "pad", window.before, 0);
  set_spatial_values(parameters, "dilation", "", window.dilations, 1);
}

/// A window with equal padding at both ends, whose outputs include those of a node's window.
struct symmetric_window {
  nnx::window window;
  /// For each spatial axis, the number of extra outputs before the node's first one.
  integers crop_offsets;

  symmetric_window(const target_node& node, const nnx::window& original, bool ceil_mode)
      : window(original.with_explicit_padding(node[0].sizes())), crop_offsets(window.rank()) {
    const integers input_sizes = kernel::get_spatial_sizes(node[0].sizes());
    const integers output_sizes = kernel::get_spatial_sizes(node.output().sizes());
    window.ceil_mode = ceil_mode;
    for (size_t axis = 0; axis < window.rank(); ++axis) {
      const int64_t stride = window.strides[axis];
      const int64_t required_end_padding = (output_sizes[axis] - 1) * stride + window.get_effective_kernel_size(axis) -
                                           input_sizes[axis] - window.before[axis];
      const int64_t missing_padding = required_end_padding - window.before[axis] - (ceil_mode ? stride - 1 : 0);
      crop_offsets[axis] = missing_padding > 0 ? (missing_padding + stride - 1) / stride : 0;
      window.before[axis] += crop_offsets[axis] * stride;
      window.after[axis] = window.before[axis];
    }
  }
};

/// `type` is Convolution or Deconvolution.
inline value make_convolution_layer(const target_node& node, std::string_view type, const window& window,
                                    int64_t groups, const dims& top_shape) {
  const value filter = node[1];
  const value bias = node[2];
  text_message parameters;
  parameters.set("num_output", top_shape[1].value()).set_if(!bias, "bias_term", false);
  parameters.set_if(groups != 1, "group", groups);
  set_window_parameters(parameters, window);
  return make_layer(make_op(type, "convolution", parameters), {node[0]}, top_shape, {filter, bias});
}

inline values export_conv(const target_node& node) {
  const auto& conv = node.op<ops::conv>();
  const integers output_sizes = node.output().sizes();
  const symmetric_window symmetric(node, conv.window, /*ceil_mode=*/false);
  const dims top_shape = symmetric.window.get_output_shape(node[0].known(), output_sizes[1]);
  const value top = make_convolution_layer(node, "Convolution", symmetric.window, conv.groups, top_shape);
  return {make_crop(top, symmetric.crop_offsets, kernel::get_spatial_sizes(output_sizes))};
}

/// The padding of a transposed convolution crops its output. The layer gets the smaller pad of each axis, and a slice
/// does the rest.
inline values export_conv_transpose(const target_node& node) {
  const auto& conv = node.op<ops::conv_transpose>();
  window layer_window = conv.window;
  integers crop_offsets;
  dims top_shape = node.output().shape();
  for (size_t axis = 0; axis < layer_window.rank(); ++axis) {
    const int64_t pad_begin = conv.window.before[axis];
    const int64_t pad_end = conv.window.after[axis] - conv.output_padding[axis];
    if (pad_end < 0) return conv.decompose(node);
    const int64_t layer_pad = std::min(pad_begin, pad_end);
    layer_window.before[axis] = layer_pad;
    crop_offsets.push_back(pad_begin - layer_pad);
    top_shape[axis + 2] = top_shape[axis + 2] + ((pad_begin - layer_pad) + (pad_end - layer_pad));
  }
  const value top = make_convolution_layer(node, "Deconvolution", layer_window, conv.groups, top_shape);
  return {make_crop(top, crop_offsets, kernel::get_spatial_sizes(node.output().sizes()))};
}

/// A Pooling layer that is cropped to the node's output, or no value if Caffe does not support the window. An average
/// uses Caffe's divisors, which count the padding.
inline value make_pooling_layer(const target_node& node, std::string_view method, const symmetric_window& symmetric) {
  const window& window = symmetric.window;
  if (window.rank() != 2 || !all_equal(window.dilations, 1)) return {};
  const integers output_sizes = kernel::get_spatial_sizes(node.output().sizes());
  dims top_shape = node[0].shape();
  for (size_t axis = 0; axis < 2; ++axis) {
    dim& size = top_shape[axis + 2];
    // Caffe drops a last window that starts past the input only if the layer has padding.
    size = window.is_padded() ? window.get_output_size(axis, size)
                              : ceil_divide(size - window.size[axis], window.strides[axis]) + 1;
    if (window.before[axis] >= window.size[axis] || size.value() < symmetric.crop_offsets[axis] + output_sizes[axis])
      return {};
  }
  text_message parameters = text_message().set("pool", method);
  set_window_parameters(parameters, window);
  const value top = make_layer(make_op("Pooling", "pooling", parameters), {node[0]}, top_shape);
  return make_crop(top, symmetric.crop_offsets, output_sizes);
}

/// Lowers a 1-D pool to a 2-D pool of height 1.
template <class Pool>
values lower_1d_pool(Pool pool, value x) {
  pool.window = prepend_unit_axis(pool.window);
  return {make_squeeze(make(pool, {make_unsqueeze(x, {2})}), {2})};
}

inline values export_max_pool(const target_node& node) {
  const auto& pool = node.op<ops::max_pool>();
  if (pool.with_indices) decline("Caffe has no integer tensors for the indices of a max pool");
  if (pool.window.rank() == 1) return lower_1d_pool(pool, node[0]);
  if (const value y = make_pooling_layer(node, "MAX", symmetric_window(node, pool.window, /*ceil_mode=*/true)))
    return {y};
  return {max_pool_by_slices(node, pool.window.with_explicit_padding(node[0].sizes()))};
}

/// For each output along spatial `axis`, the divisor of a layer with `layer_window`, divided by the node's divisor.
inline vec<float> compute_divisor_ratios(const target_node& node, const window& layer_window, size_t axis) {
  const auto& pool = node.op<ops::average_pool>();
  const window window = pool.window.resolve_padding(node[0].shape());
  const int64_t input_size = node[0].sizes()[axis + 2];
  const int64_t output_size = check_list_length(node.output().sizes()[axis + 2]);
  vec<float> ratios;
  for (int64_t i = 0; i < output_size; ++i) {
    const int64_t start = i * window.strides[axis] - window.before[axis];
    const auto get_end = [&](int64_t pad_end) { return std::min(start + window.size[axis], input_size + pad_end); };
    const int64_t layer_divisor = get_end(layer_window.after[axis]) - start;
    const int64_t node_divisor =
        pool.count_include_pad ? get_end(window.after[axis]) - start : get_end(0) - std::max<int64_t>(start, 0);
    ratios.push_back(static_cast<float>(layer_divisor) / static_cast<float>(std::max<int64_t>(node_divisor, 1)));
  }
  return ratios;
}

inline values export_average_pool(const target_node& node) {
  const auto& pool = node.op<ops::average_pool>();
  if (pool.window.rank() == 1) return lower_1d_pool(pool, node[0]);
  const symmetric_window symmetric(node, pool.window, /*ceil_mode=*/true);
  const value y = make_pooling_layer(node, "AVE", symmetric);
  if (!y) return pool.decompose(node);
  vec<float> factors;
  const vec<float> column_ratios = compute_divisor_ratios(node, symmetric.window, 1);
  for (const float row_ratio : compute_divisor_ratios(node, symmetric.window, 0)) {
    for (const float column_ratio : column_ratios) factors.push_back(row_ratio * column_ratio);
  }
  if (factors == vec<float>(factors.size(), 1)) return {y};
  return {y * node.owner().constant(tensor::of(kernel::get_spatial_sizes(y.sizes()), factors))};
}

inline void add_window_rules(export_table& table) {
  table.add({{"conv", export_conv},
             {"conv_transpose", export_conv_transpose},
             {"max_pool", export_max_pool},
             {"average_pool", export_average_pool}});
}

}  // namespace nnx::formats::caffe

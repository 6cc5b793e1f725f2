#pragma once

#include <nnx/formats/caffe/import/rule.hpp>

/// Convolution, pooling and resizing layers.
namespace nnx::formats::caffe {

/// One value per spatial axis: from the fields `STEM_h` and `STEM_w`, or from the repeated field `name`, which has one
/// value per axis or one for all.
inline integers read_spatial_values(const text_message& parameters, std::string_view name, std::string_view stem,
                                    size_t spatial_rank, int64_t default_value) {
  const std::string height_name = cat(stem, "_h");
  const std::string width_name = cat(stem, "_w");
  if (parameters.has(height_name) || parameters.has(width_name))
    return {parameters.get_int(height_name, default_value), parameters.get_int(width_name, default_value)};
  integers numbers = parameters.get_ints(name);
  if (numbers.size() > 1) return numbers;
  return integers(spatial_rank, numbers.empty() ? default_value : numbers[0]);
}

inline window read_window(const text_message& parameters, value x) {
  if (x.rank() < 3) fail("the bottom has rank ", x.rank(), "; expected at least 3");
  if (const int64_t channel_axis = parameters.get_int("axis", 1); x.axis(channel_axis) != 1)
    decline("axis is ", channel_axis, "; nnx supports only channels on axis 1");
  const auto spatial_rank = static_cast<size_t>(x.rank() - 2);
  const integers pads = read_spatial_values(parameters, "pad", "pad", spatial_rank, 0);
  // DeepLab's fork calls the dilation `hole`.
  const std::string_view dilation_name = parameters.has("hole") ? "hole" : "dilation";
  window window{.size = read_spatial_values(parameters, "kernel_size", "kernel", spatial_rank, 0),
                .strides = read_spatial_values(parameters, "stride", "stride", spatial_rank, 1),
                .dilations = read_spatial_values(parameters, dilation_name, dilation_name, spatial_rank, 1),
                .before = pads,
                .after = pads};
  window.validate(x.rank());
  return window;
}

/// Applies the same filter to every bottom.
inline values make_convolutions(const source_layer& layer, int64_t default_groups, bool is_transposed) {
  const text_message parameters = layer.get_parameters("convolution");
  const int64_t groups = parameters.get_positive_int("group", default_groups);
  const window window = read_window(parameters, layer[0]);
  const dim& input_channels = layer[0].size(1);
  const dim output_channels = parameters.get_positive_int("num_output");
  dims filter_shape = is_transposed ? dims{input_channels, floor_divide(output_channels, groups)}
                                    : dims{output_channels, floor_divide(input_channels, groups)};
  filter_shape.append(to_dims(window.size));
  const value filter = layer.read_blob(filter_shape);
  const value bias = parameters.get_bool("bias_term", true) ? layer.read_blob({output_channels}) : value();
  values tops;
  for (const value& x : layer.inputs()) {
    tops.push_back(is_transposed ? make_conv_transpose(x, filter, bias, window, integers(window.rank()), groups)
                                 : make(ops::conv{window, groups}, {x, filter, bias}));
  }
  return tops;
}

inline values import_convolution(const source_layer& layer) {
  return make_convolutions(layer, /*default_groups=*/1, /*is_transposed=*/false);
}

inline values import_deconvolution(const source_layer& layer) {
  return make_convolutions(layer, /*default_groups=*/1, /*is_transposed=*/true);
}

/// One fork's depthwise layer has no `group` field and another's uses it, so it defaults to the channel count.
inline values import_depthwise_convolution(const source_layer& layer) {
  return make_convolutions(layer, /*default_groups=*/layer[0].size(1).value(), /*is_transposed=*/false);
}

inline std::string_view read_pool_method(const text_message& parameters) {
  return parameters.get_enum("pool", "MAX AVE STOCHASTIC", "MAX");
}

/// With `with_mask`, a max pool has a second result: the index of each maximum within its channel's plane.
inline values make_pooling(value x, std::string_view method, const window& window, bool with_mask = false) {
  if (method == "STOCHASTIC") decline("pool is STOCHASTIC, which Caffe runs only on GPUs; nnx supports MAX and AVE");
  const bool is_max_pool = method == "MAX";
  values results = is_max_pool ? make_all(ops::max_pool{window, with_mask}, {x})
                               : make_all(ops::average_pool{.window = window, .count_include_pad = true}, {x});
  const integers empty_counts = window.ceil_mode && !window.is_padded() ? count_empty_windows(window, x) : integers();
  results[0] = append_empty_windows(results[0], empty_counts, is_max_pool);
  if (results.size() == 1) return results;
  // The core op returns indices into the whole input. An empty window has the index -1.
  const value mask = cast_to_f32(ops::trunc_mod(results[1], make_dim(x, 2) * make_dim(x, 3)));
  results[1] = all_equal(empty_counts, 0)
                   ? mask
                   : make_pad(mask, {0, 0}, empty_counts, pad_mode::constant, make_scalar_like(mask, -1));
  return results;
}

inline values import_pooling(const source_layer& layer) {
  const text_message parameters = layer.get_parameters("pooling");
  const value x = layer[0];
  const std::string_view method = read_pool_method(parameters);
  const bool with_mask = layer.required_top_count > 1;
  if (with_mask) layer.preserve_source_op();
  if (parameters.get_bool("global_pooling")) {
    if (with_mask || method == "STOCHASTIC")
      return make_pooling(x, method, window{kernel::get_spatial_sizes(x.sizes())}.completed(), with_mask);
    return {reduced(method == "MAX" ? reducer::max : reducer::mean, x, make_index_range(2, x.rank()))};
  }
  window window = read_window(parameters, x);
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    if (window.before[axis] >= window.size[axis])
      fail("pad is ", window.before, "; expected less than the kernel size ", window.size);
  }
  window.ceil_mode = parameters.get_enum("round_mode", "CEIL FLOOR", "CEIL") == "CEIL" &&
                     parameters.get_bool("ceil_mode", true) && !all_equal(window.strides, 1);
  return make_pooling(x, method, window, with_mask);
}

/// Spatial pyramid pooling: concatenates pools to 1x1, 2x2, 4x4 and more bins.
inline values import_spp(const source_layer& layer) {
  // Level `i` has 2^i bins per axis, which must fit in an `int`.
  constexpr int64_t max_level_count = 30;
  const text_message parameters = layer.get_parameters("spp");
  const value x = layer[0];
  const int64_t level_count = parameters.get_positive_int("pyramid_height");
  if (level_count > max_level_count) fail("pyramid_height is ", level_count, "; the maximum is ", max_level_count);
  if (x.rank() != 4) fail("the bottom has rank ", x.rank(), "; expected 4");
  values levels;
  for (int64_t bin_count = 1; std::ssize(levels) < level_count; bin_count *= 2) {
    window window{.ceil_mode = true};
    for (const int64_t axis : {2, 3}) {
      const int64_t input_size = x.size(axis).value();
      const int64_t kernel_size = (input_size + bin_count - 1) / bin_count;
      window.size.push_back(kernel_size);
      window.before.push_back((kernel_size * bin_count - input_size + 1) / 2);
    }
    window.strides = window.size;
    window.after = window.before;
    const value pooled = make_pooling(x, read_pool_method(parameters), window.completed())[0];
    levels.push_back(level_count == 1 ? pooled : flatten_to_matrix(pooled, 1));
  }
  return {make_concat(levels, 1)};
}

inline values import_im2col(const source_layer& layer) {
  layer.preserve_source_op();
  const window window = read_window(layer.get_parameters("convolution"), layer[0]);
  const value patches = make_stack(make_window_slices(make_pad(layer[0], window.before, window.after), window), 2);
  return {reshape_axes(patches, 1, 3, {-1})};
}

/// SegNet's Upsample, which scatters the first bottom to the indices in a max pool's mask.
inline values import_max_unpool(const source_layer& layer, const text_message& parameters) {
  const value x = layer[0];
  const value mask = layer[1];
  const auto get_output_size = [&](int64_t axis, std::string_view suffix) {
    if (parameters.has(cat("upsample_", suffix))) return parameters.get_positive_int(cat("upsample_", suffix));
    const int64_t scale = parameters.get_positive_int(cat("scale_", suffix), parameters.get_int("scale", 2));
    return checked_multiply(x.size(axis).value(), scale) - (parameters.get_bool(cat("pad_out_", suffix)) ? 1 : 0);
  };
  const int64_t height = get_output_size(2, "h");
  const int64_t width = get_output_size(3, "w");
  const auto flatten_planes = [](value image) { return reshape_axes(image, 2, 4, {-1}); };
  const value zeros = make_expand(make_scalar_like(x, 0), {make_shape(x, 0, 2), checked_multiply(height, width)});
  const value planes = make(ops::scatter_elements{2}, {zeros, cast_to_index(flatten_planes(mask)), flatten_planes(x)});
  return {reshape_axes(planes, 2, 3, {height, width})};
}

/// With one bottom, Upsample is the nearest-neighbor layer of the YOLO forks.
inline values import_upsample(const source_layer& layer) {
  const text_message parameters = layer.get_parameters("upsample");
  const float scale = parameters.real("scale", 2);
  if (layer[1]) return import_max_unpool(layer, parameters);
  return {make_nearest_upsample(layer[0], parameters.real("scale_h", scale), parameters.real("scale_w", scale))};
}

/// The output height and width of an Interp layer whose cropped input is `x`.
inline value make_interp_sizes(const source_layer& layer, const text_message& parameters, value x) {
  if (parameters.has("shrink_factor") || parameters.has("zoom_factor")) {
    const int64_t shrink_factor = parameters.get_positive_int("shrink_factor", 1);
    const int64_t zoom_factor = parameters.get_positive_int("zoom_factor", 1);
    return (make_shape(x, 2) - 1) / shrink_factor * zoom_factor + 1;
  }
  if (const value reference = layer[1]) return make_shape(reference, 2);
  return layer.owner().make_i64_list({parameters.get_positive_int("height"), parameters.get_positive_int("width")});
}

/// DeepLab's and PSPNet's bilinear resize, with aligned corners. Its pads can only crop.
inline values import_interp(const source_layer& layer) {
  const text_message parameters = layer.get_parameters("interp");
  const int64_t pad_begin = parameters.get_int("pad_beg", 0);
  const int64_t pad_end = parameters.get_int("pad_end", 0);
  if (pad_begin > 0 || pad_end > 0)
    fail("pad_beg is ", pad_begin, " and pad_end is ", pad_end, "; expected values of at most 0");
  value x = layer[0];
  if (x.rank() != 4) fail("the bottom has rank ", x.rank(), "; expected 4");
  if (pad_begin != 0 || pad_end != 0) x = make_pad(x, {pad_begin, pad_begin}, {pad_end, pad_end});
  const value sizes = make_interp_sizes(layer, parameters, x);
  return {make(ops::resize{interpolation::linear, alignment::align_corners},
               {x, make_size_list(layer.owner(), {make_shape(x, 0, 2), sizes})})};
}

inline void add_window_rules(import_table& table) {
  table.add({{"Convolution", import_convolution},
             {"Deconvolution", import_deconvolution},
             {"ConvolutionDepthwise", import_depthwise_convolution},
             {"DepthwiseConvolution", import_depthwise_convolution},
             {"Im2col", import_im2col},
             {"Interp", import_interp},
             {"Pooling", import_pooling},
             {"SPP", import_spp},
             {"Upsample", import_upsample}});
}

}  // namespace nnx::formats::caffe

#pragma once

#include <nnx/formats/openvino/import/rule.hpp>
#include <nnx/legalize/lowering/channels_last.hpp>

/// Import rules for convolutions and pools.
namespace nnx::formats::openvino {

/// Reads `strides`, `auto_pad` and the pads.
inline window read_window(const source_node& node, integers kernel_shape, integers dilations) {
  window result{std::move(kernel_shape), node.op.get_ints("strides"), std::move(dilations)};
  const std::string auto_pad = node.op.get_string("auto_pad", "explicit");
  op::find_choice("auto_pad", auto_pad, "explicit same_upper same_lower valid notset");
  if (auto_pad == "same_upper") result.mode = padding::same_upper;
  if (auto_pad == "same_lower") result.mode = padding::same_lower;
  if (auto_pad == "explicit" || auto_pad == "notset") {
    result.before = node.op.get_ints("pads_begin");
    result.after = node.op.get_ints("pads_end");
  }
  return result.completed();
}

/// Returns the filter in the core's layout, and the group count. OpenVINO's grouped filters have a leading group axis.
inline std::pair<value, int64_t> get_filter_and_groups(const source_node& node) {
  const value filter = node[1];
  if (!to_lower_case(node.op.type).starts_with("group")) return {filter, 1};
  const auto merge_group_axis = [](value x) {
    return make_dynamic_reshape(x, {make_dim(x, 0) * make_dim(x, 1), make_shape(x, 2)});
  };
  // Compressed weights are reshaped before their cast, so that they stay compressed.
  const bool is_cast = filter.get_producer_as<ops::cast>() != nullptr;
  return {is_cast ? cast_to(merge_group_axis(filter.input(0)), filter.element()) : merge_group_axis(filter),
          filter.size(0).value()};
}

inline window read_convolution_window(const source_node& node, value filter) {
  if (filter.rank() < 3) fail("the filter has rank ", filter.rank(), "; expected at least 3");
  return read_window(node, kernel::get_spatial_sizes(filter.sizes()), node.op.get_ints("dilations"));
}

inline values import_convolution(const source_node& node) {
  const auto [filter, groups] = get_filter_and_groups(node);
  return make_all(ops::conv{read_convolution_window(node, filter), groups}, {node[0], filter});
}

inline values import_deformable_convolution(const source_node& node) {
  const value x = node[0];
  const value offsets = node[1];
  const value filter = node[2];
  const value mask = node[3];
  if (!node.op.get_bool("bilinear_interpolation_pad"))
    decline("bilinear_interpolation_pad is false; nnx supports only interpolation with zeros outside the input");
  nnx::window window = read_convolution_window(node, filter);
  if (window.mode != padding::explicit_pads)
    window = window.with_explicit_padding(get_static_sizes(get_single_channel_shape(x)));
  return make_all(ops::deform_conv{window, node.op.get_int("group", 1), node.op.get_int("deformable_group", 1)},
                  {x, filter, offsets, {}, mask});
}

/// `auto_pad` crops the output only if the optional input `output_shape` is present. For an odd amount, `same_upper`
/// crops more at the beginning.
inline values import_backprop_data(const source_node& node) {
  const value x = node[0];
  const value output_shape = node[2];
  const auto [filter, groups] = get_filter_and_groups(node);
  nnx::window window = read_convolution_window(node, filter);
  const padding mode = std::exchange(window.mode, padding::explicit_pads);
  integers output_padding =
      node.op.has_attribute("output_padding") ? node.op.get_ints("output_padding") : integers(window.rank());
  for (int64_t axis = 0; output_shape && axis < std::ssize(window.size); ++axis) {
    const dim uncropped_size = (x.size(axis + 2) - 1) * window.strides[axis] + window.get_effective_kernel_size(axis);
    const int64_t excess = (uncropped_size - output_shape.known().elements()[axis]).value();
    const int64_t total_crop = std::max<int64_t>(checked_add(excess, std::exchange(output_padding[axis], 0)), 0);
    if (mode != padding::explicit_pads)
      window.before[axis] = mode == padding::same_lower ? total_crop / 2 : total_crop - total_crop / 2;
    window.after[axis] = checked_subtract(excess, window.before[axis]);
  }
  return {make_conv_transpose(x, filter, {}, window, output_padding, groups)};
}

/// The rounding type "ceil" keeps a last window that starts past the input, whereas the core op drops it.
inline void require_last_window_inside(const window& window, value x) {
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t kernel_size = window.get_effective_kernel_size(axis);
    if (window.strides[axis] + window.after[axis] <= kernel_size) continue;
    const dim size = x.shape()[axis + 2].value();
    const dim padded_size = size + window.before[axis] + window.after[axis];
    if (ceil_divide(padded_size - kernel_size, window.strides[axis]) + 1 != window.get_output_size(axis, size)) {
      decline("with rounding_type 'ceil', the last window on axis ", axis + 2, " of size ", size,
              " lies outside the input, where the result is undefined");
    }
  }
}

/// The layer has the attribute `dilations` from `first_dilated_opset` on.
inline window read_pool_window(const source_node& node, int64_t first_dilated_opset) {
  enum class rounding_type : std::uint8_t { floor, ceil, ceil_torch };
  const bool has_dilations = node.op.get_opset() >= first_dilated_opset;
  window result =
      read_window(node, node.op.get_ints("kernel"), has_dilations ? node.op.get_ints("dilations") : integers());
  result.validate(node[0].rank());
  const auto mode = static_cast<rounding_type>(node.op.get_choice("rounding_type", "floor ceil ceil_torch"));
  result.ceil_mode = mode != rounding_type::floor && result.mode == padding::explicit_pads;
  if (result.ceil_mode && mode == rounding_type::ceil) require_last_window_inside(result, node[0]);
  return result;
}

/// The indices are offsets into the input, flattened from `axis` on.
inline values import_max_pool(const source_node& node) {
  const value x = node[0];
  const ops::max_pool pool{.window = read_pool_window(node, /*first_dilated_opset=*/8),
                           .with_indices = node.required_output_count > 1};
  values results = make_all(pool, {x});
  if (results.size() == 1) return results;
  value indices = results[1];
  if (const int64_t axis = x.axis(node.op.get_int("axis", 0)); axis > 0)
    indices = ops::trunc_mod(indices, make_axes_product(x, axis, x.rank()));
  return {results[0], cast_to(indices, node.op.get_element_type("index_element_type", element_type::i64))};
}

/// If the divisor includes the padding, it also includes the padding that rounding up adds.
inline values import_average_pool(const source_node& node) {
  const bool count_include_pad = !node.op.get_bool("exclude-pad", true);
  nnx::window window = read_pool_window(node, /*first_dilated_opset=*/16);
  if (count_include_pad && window.ceil_mode)
    window = window.with_explicit_padding(get_static_sizes(get_single_channel_shape(node[0])));
  return make_all(ops::average_pool{window, count_include_pad}, {node[0]});
}

inline values import_adaptive_pool(const source_node& node, reducer function) {
  constexpr int64_t max_output_size = 4096;  // each output position can take a slice and a reduction
  value x = node[0];
  const integers output_shape = node[1].to_integers();
  if (std::ssize(output_shape) != x.rank() - 2)
    fail("output_shape is ", output_shape, "; expected one size for each of the ", x.rank() - 2, " spatial axes");
  if (all_equal(output_shape, 1)) return {reduced(function, x, make_index_range(2, x.rank()))};
  for (int64_t axis = 2; axis < x.rank(); ++axis) {
    const int64_t input_size = x.size(axis).value();
    const int64_t output_size = output_shape[axis - 2];
    if (output_size < 1 || output_size > max_output_size)
      decline("output_shape is ", output_shape, "; nnx supports sizes from 1 to ", max_output_size);
    if (input_size % output_size == 0) {
      x = make_dynamic_reshape(
          x, {make_shape(x, 0, axis), output_size, input_size / output_size, make_shape(x, axis + 1)});
      x = reduced(function, x, {axis + 1}, /*keep_dims=*/false);
      continue;
    }
    values bins;
    for (int64_t i = 0; i < output_size; ++i) {
      const int64_t start = i * input_size / output_size;
      const int64_t end = ((i + 1) * input_size + output_size - 1) / output_size;
      bins.push_back(reduced(function, make_slice(x, axis, start, end), {axis}));
    }
    x = make_concat(bins, axis);
  }
  return {x};
}

inline values import_image_patches(const source_node& node) {
  nnx::window window = read_window(node, node.op.get_ints("sizes"), node.op.get_ints("rates"));
  window.validate(node[0].rank());
  if (window.mode != padding::explicit_pads) window = window.with_explicit_padding(node[0].sizes());
  return {make_concat(make_window_slices(make_pad(node[0], window.before, window.after), window), 1)};
}

inline void add_window_imports(import_table& table) {
  table.add({
      {"DeformableConvolution", import_deformable_convolution},
      {"Convolution", import_convolution},
      {"GroupConvolution", import_convolution},
      {"ConvolutionBackpropData", import_backprop_data},
      {"GroupConvolutionBackpropData", import_backprop_data},
      {"MaxPool", import_max_pool},
      {"AvgPool", import_average_pool},
      {"ExtractImagePatches", import_image_patches},
      {"AdaptiveAvgPool", [](const source_node& node) { return import_adaptive_pool(node, reducer::mean); }},
      {"AdaptiveMaxPool", [](const source_node& node) { return import_adaptive_pool(node, reducer::max); }},
  });
}

}  // namespace nnx::formats::openvino

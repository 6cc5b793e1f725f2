#pragma once

#include <bit>
#include <nnx/legalize/lowering/common.hpp>

/// Imports TensorFlow's and TFLite's convolutions, resizes and normalization.
namespace nnx::lowering {

inline void check_convolution_ranks(value x, value filter) {
  if (filter.rank() != x.rank() || x.rank() < 4 || x.rank() > 5)
    fail("the input has rank ", x.rank(), " and the filter has rank ", filter.rank(), "; expected 4 or 5 for both");
}

/// `x` and `filter` have the core's layout. The number of groups is the input's channel count divided by the filter's,
/// or `declared_groups` if the input's channel count is dynamic.
inline value make_convolution(value x, value filter, value bias, const window& window, int64_t declared_groups = 1) {
  const int64_t channels_per_group = filter.size(1).value();
  if (channels_per_group <= 0) fail("the filter has ", channels_per_group, " input channels; expected at least 1");
  check_convolution_ranks(x, filter);
  const int64_t groups = x.size(1).is_static() ? x.size(1).value() / channels_per_group : declared_groups;
  return make(ops::conv{window.resolve_padding(x.shape()), groups}, {x, filter, bias});
}

/// A transposed convolution whose output has the spatial dimensions `output_sizes`. `window` is that of the forward
/// convolution, which maps the output's shape to the input's.
inline value make_transposed_convolution(value x, value filter, value bias, window window, const dims& output_sizes,
                                         int64_t groups = 1) {
  check_convolution_ranks(x, filter);
  const bool is_same = window.mode == padding::same_upper;
  window.mode = padding::explicit_pads;
  for (int64_t axis = 0; axis < std::ssize(window.size); ++axis) {
    const dim unpadded_size = (x.size(axis + 2) - 1) * window.strides[axis] + window.get_effective_kernel_size(axis);
    const int64_t total_padding = (unpadded_size - output_sizes[axis]).value();
    if (is_same) window.before[axis] = std::max<int64_t>(total_padding, 0) / 2;
    window.after[axis] = checked_subtract(total_padding, window.before[axis]);
  }
  return make_conv_transpose(x, filter, bias, window, integers(window.rank()), groups);
}

/// Whether a nearest-neighbor resize is certain to have no tie that the core and TensorFlow round differently.
inline bool has_no_nearest_ties(const dim& input_size, const dim& output_size, bool align_corners, bool half_pixel) {
  const std::optional<dim> ratio = divide_exactly(output_size, input_size);
  if (!ratio || !ratio->is_static() || ratio->value() <= 0) return false;
  const bool is_power_of_two = std::has_single_bit(static_cast<std::uint64_t>(ratio->value()));
  return *ratio == 1 || half_pixel || (!align_corners && is_power_of_two);
}

/// `get_nearest_indices` for sizes that are known only at run time. Each size is a list of one element.
inline value make_nearest_indices(value input_size, value output_size, bool align_corners, bool half_pixel) {
  const auto cast_to_f32 = [](value x) { return cast_to(x, element_type::f32); };
  const value scale = align_corners ? cast_to_f32(input_size - 1) / ops::max(cast_to_f32(output_size - 1), 1.0)
                                    : cast_to_f32(input_size) / cast_to_f32(output_size);
  const value output_indices = cast_to_f32(make_range(output_size));
  const value positions = (half_pixel ? output_indices + 0.5 : output_indices) * scale;
  const value floors = ops::floor(positions);
  const value rounded = align_corners ? floors + cast_to_f32(positions - floors >= 0.5) : floors;
  return cast_to_i32(ops::min(rounded, cast_to_f32(input_size - 1)));
}

/// The inputs are a channels-last image and its new height and width. A nearest-neighbor resize becomes two gathers if
/// `ops::resize` might select other elements.
inline values import_resize(const call& node, interpolation mode, bool align_corners, bool half_pixel) {
  if (align_corners && half_pixel) decline("align_corners and half_pixel_centers are both true; expected at most one");
  const value image = node[0];
  const value sizes = node[1];
  const ops::resize resize = make_resize_op(mode, align_corners, half_pixel);
  const value x = to_channels_first(image);
  value gathered = image;
  if (mode == interpolation::nearest && sizes.is_constant() && x.size(2).is_static() && x.size(3).is_static()) {
    bool matches_core_op = true;
    for (const int64_t axis : {1, 2}) {
      const int64_t input_size = image.size(axis).value();
      const int64_t output_size = sizes.to_integers()[axis - 1];
      const integers indices = get_nearest_indices(input_size, output_size, align_corners, half_pixel);
      const float scale = static_cast<float>(output_size) / static_cast<float>(input_size);
      matches_core_op &= indices == resize.get_axis_samples(axis, input_size, output_size, scale).indices[0];
      gathered = make_gather(gathered, axis, indices);
    }
    if (!matches_core_op) return {gathered};
  } else if (mode == interpolation::nearest) {
    const value i64_sizes = cast_to_i64(sizes);
    const dims output_sizes = i64_sizes.known().elements();
    if (output_sizes.size() != 2)
      fail("size has ", output_sizes.size(), " elements; expected 2, the height and the width");
    if (!has_no_nearest_ties(x.size(2), output_sizes[0], align_corners, half_pixel) ||
        !has_no_nearest_ties(x.size(3), output_sizes[1], align_corners, half_pixel)) {
      for (const int64_t axis : {1, 2}) {
        const value output_size = make_slice(i64_sizes, 0, axis - 1, axis);
        const value indices = make_nearest_indices(make_dim(image, axis), output_size, align_corners, half_pixel);
        gathered = make_gather(gathered, axis, indices);
      }
      return {gathered};
    }
  }
  const value output_shape = make_size_list(node.owner(), {make_shape(x, 0, 2), cast_to_i64(sizes)});
  return {move_axis(make(resize, {x, output_shape}), 1, -1)};
}

/// `image` has its channels last. `alpha` multiplies the sum of the squares, whereas the core's multiplies their mean.
inline value make_local_response_norm(value image, int64_t radius, double alpha, double beta, double bias) {
  const int64_t size = checked_add(checked_multiply(2, radius), 1);
  return apply_channels_last(ops::local_response_norm{size, static_cast<float>(alpha) * static_cast<float>(size),
                                                      static_cast<float>(beta), static_cast<float>(bias)},
                             {image});
}

}  // namespace nnx::lowering

#pragma once

#include <cstdint>
#include <nnx/ops/convolution.hpp>
#include <nnx/ops/normalization.hpp>
#include <nnx/ops/sampling.hpp>
#include <span>
#include <string_view>

namespace nnx::ops {

/// `deform_conv(x, filter, offsets, bias?, mask?)` is a deformable convolution: a `conv` in which each element of the
/// window is displaced by an offset, and is read by linear interpolation with zeros outside `x`. All operands have one
/// floating-point type.
///
/// - `x`, `filter`, `bias`: as for `conv`
/// - `offsets`: [batch, offset groups * window elements * spatial rank, output spatial...]. The offsets of one element
/// are in the order of the axes: (y, x) in 2-D.
/// - `mask`: [batch, offset groups * window elements, output spatial...], a factor for each sample
///
/// The output is [batch, output channels, output spatial...].
struct deform_conv {
  static constexpr std::string_view name = "deform_conv";
  /// The kernel size, strides, dilations and padding. The padding must be explicit.
  nnx::window window{};
  /// The number of channel groups that are convolved independently.
  int64_t groups = 1;
  /// The number of input channel groups that have their own offsets and mask.
  int64_t offset_groups = 1;

  void attributes(attribute_visitor& visit) {
    window.attributes(visit);
    visit("groups", groups)("offset_groups", offset_groups);
    window = window.completed();
  }

  facts infer(const operands& in) const {
    if (!is_float(get_common_element_type(in)))
      fail("deform_conv: the input type is ", in[0].element, "; expected floating point");
    if (window.mode != padding::explicit_pads)
      fail("deform_conv: the padding mode is ", window.mode, "; expected explicit padding");
    const facts results = conv{window, groups}.infer(operands({&in[0], &in[1], in.has(3) ? &in[3] : nullptr}));
    const dim channel_count = in[1].size(1) * groups;
    if (offset_groups < 1 || (channel_count.is_static() && channel_count.value() % offset_groups != 0))
      fail("deform_conv: offset_groups is ", offset_groups, "; expected a divisor of the ", channel_count, " channels");
    const auto check_samples = [&](const fact& operand, std::string_view description, int64_t values_per_sample) {
      tensor_type expected = results[0].type();
      dims shape = expected.shape();
      shape[1] = dim(offset_groups) * product(window.size) * values_per_sample;
      expected.optional_shape = shape;
      if (!are_compatible(operand, expected))
        fail("deform_conv: the shape of ", description, " is ", operand.shape(), "; expected ", shape);
    };
    check_samples(in[2], "offsets", std::ssize(window.size));
    if (in.has(4)) check_samples(in[4], "mask", 1);
    return results;
  }

  dim count_macs(const operands& in, const fact& output) const { return conv{window, groups}.count_macs(in, output); }

  /// Samples all windows with `grid_sample`, as additional channels, and applies a pointwise convolution to those.
  values decompose(const call& in) const {
    const value x = promote_to_f32(in[0]);
    const value filter = in[1];
    const value offsets = promote_to_f32(in[2]);
    const value bias = in[3];
    const value mask = in[4];
    const int64_t element_count = product(window.size);
    // Each offset group is an image, and its samples are stacked along the first spatial axis.
    const value image_count = make_dim(x, 0) * offset_groups;
    const value channel_count = make_dim(filter, 1) * groups;
    const value images = make_dynamic_reshape(x, {image_count, channel_count / offset_groups, make_shape(x, 2)});
    const value stacked_sizes =
        make_size_list(in.owner(), {make_dim(offsets, 2) * element_count, make_shape(offsets, 3)});
    const value split_offsets =
        make_dynamic_reshape(offsets, {image_count, element_count, window.rank(), make_shape(offsets, 2)});
    values coordinates;
    for (int64_t axis = std::ssize(window.size); axis-- > 0;) {
      const value coordinate = make_gather_item(split_offsets, 2, axis) + make_window_coordinates(offsets, axis);
      coordinates.push_back((coordinate * 2 + 1) / make_scalar_dim(x, axis + 2, x.element()) - 1);
    }
    const value grid = make_dynamic_reshape(make_stack(coordinates, -1), {image_count, stacked_sizes, window.rank()});
    value samples = cast_to(make(grid_sample{}, {images, grid}), filter.element());
    if (mask) samples = samples * make_dynamic_reshape(mask, {image_count, 1, stacked_sizes});
    const integers ones(window.rank(), 1);
    const value columns =
        make_dynamic_reshape(samples, {make_dim(x, 0), channel_count * element_count, make_shape(offsets, 2)});
    const value pointwise_filter = make_dynamic_reshape(
        filter, {make_dim(filter, 0), make_dim(filter, 1) * element_count, in.owner().make_i64_list(ones)});
    return {make(conv{nnx::window{ones}.completed(), groups}, {columns, pointwise_filter, bias})};
  }

 private:
  /// The coordinates along the spatial `axis` that a plain convolution reads. They broadcast to [window elements,
  /// output spatial...].
  value make_window_coordinates(value offsets, int64_t axis) const {
    const int64_t inner_count = product(std::span(window.size).subspan(axis + 1));
    integers starts(product(window.size));
    for (int64_t i = 0; i < std::ssize(starts); ++i)
      starts[i] = i / inner_count % window.size[axis] * window.dilations[axis] - window.before[axis];
    const value positions = cast_to(make_range(make_dim(offsets, axis + 2)), offsets.element()) * window.strides[axis];
    const value first_window = offsets.owner().constant(tensor::list(starts).as(offsets.element()));
    return align_with_axis(first_window, 1, offsets.rank()) + align_with_axis(positions, axis + 2, offsets.rank());
  }
};

}  // namespace nnx::ops

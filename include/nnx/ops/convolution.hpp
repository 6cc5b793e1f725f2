#pragma once

#include <algorithm>
#include <nnx/kernels/gemm.hpp>
#include <nnx/kernels/im2col.hpp>
#include <nnx/ops/matmul.hpp>
#include <nnx/ops/window.hpp>
#include <span>
#include <string_view>
#include <utility>

namespace nnx {
namespace detail {

/// Adds the bias of a convolution, if it has one, to axis 1 of `y`.
inline tensor add_convolution_bias(const tensor& y, const kernel_call& in) {
  if (!in.has(2)) return y;
  const tensor& bias = in[2];
  integers shape(y.rank() - 1, 1);
  shape[0] = bias.element_count();
  return run_node(ops::add, {y, bias.as(y.element()).with_shape(shape)})[0];
}

/// Checks the filter and the bias of a convolution against its attributes and its input.
inline void check_filter(const operands& in, const window& window, int64_t groups, const dim& in_channels,
                         const dim& out_channels) {
  const fact& filter = in[1];
  window.validate(filter.rank());
  for (size_t axis = 0; axis < window.rank(); ++axis)
    require_same_size(window.size[axis], filter.shape()[axis + 2], "the sizes of the window and the filter");
  if (groups < 1 || (filter.size(0).is_static() && filter.size(0).value() % groups != 0))
    fail("groups is ", groups, "; expected a positive divisor of axis 0 of the filter shape ", filter.shape());
  if (in[0].has_rank()) require_same_size(in[0].size(1), in_channels, "the channels of the input and the filter");
  if (in.has(2) && !are_compatible(in[2], {in[2].element, dims{out_channels}}))
    fail("the bias has shape ", in[2].shape(), "; expected [", out_channels, "]");
}

}  // namespace detail

namespace ops {

/// `conv(x, filter, bias?)` is a convolution (cross-correlation) over one or more spatial axes. All operands have one
/// numeric type.
///
/// - `x`: [batch, input channels, spatial...]
/// - `filter`: [output channels, input channels / groups, window size...], which is OIHW in 2-D
/// - `bias`: [output channels]
///
/// The output is [batch, output channels, spatial...].
struct conv {
  static constexpr std::string_view name = "conv";
  /// The kernel size, strides, dilations and padding. `window.size` must equal the spatial shape of `filter`.
  nnx::window window{};
  /// The number of channel groups that are convolved independently. For a depthwise convolution it is the number of
  /// input channels.
  int64_t groups = 1;

  void attributes(attribute_visitor& visit) {
    window.attributes(visit);
    visit("groups", groups);
    window = window.completed();
  }

  facts infer(const operands& in) const {
    detail::check_filter(in, window, groups, in[1].size(1) * groups, in[1].size(0));
    return {{get_common_element_type(in), window.get_output_shape(in[0], in[1].size(0))}};
  }

  dim count_macs(const operands& in, const fact& output) const {
    return product(output.shape()) * product(std::span(in[1].shape()).subspan(1));
  }

  tensors run(const kernel_call& in) const {
    const element_type type = kernel::get_window_compute_type(in[0].element());
    const tensor x = in[0].as(type);
    const tensor filter = in[1].as(type);
    const tensor_buffer out(type, in.output_shape());
    const nnx::window resolved_window = window.resolve_padding(to_dims(x.shape()));
    const integers input_sizes = kernel::get_spatial_sizes(x.shape());
    const integers output_sizes = kernel::get_spatial_sizes(in.output_shape());
    const int64_t width = kernel::get_copy_width(type);
    const int64_t channels = filter.shape()[1];
    const int64_t depth = channels * product(resolved_window.size);
    const int64_t filter_count = filter.shape()[0] / groups;
    const int64_t area = product(input_sizes);
    const int64_t position_count = product(output_sizes);
    const bool is_pointwise = depth == channels && !resolved_window.is_padded() && input_sizes == output_sizes;
    const int64_t block_size =
        is_pointwise ? position_count : std::min(position_count, kernel::get_column_block_size(depth));
    const tensor_buffer block(type, {is_pointwise ? 0 : depth, block_size});
    const auto im2col = type == element_type::f32 ? kernel::im2col<float> : kernel::im2col<double>;
    for (int64_t first = 0; first < position_count; first += block_size) {
      const int64_t count = std::min(block_size, position_count - first);
      const integers indices = is_pointwise ? integers()
                                            : kernel::compute_window_indices(get_window_geometry(resolved_window),
                                                                             input_sizes, output_sizes, first, count);
      for (int64_t batch_group = 0; batch_group < x.shape()[0] * groups; ++batch_group) {
        const std::byte* planes = x.data<std::byte>() + batch_group * channels * area * width;
        if (!is_pointwise) im2col(planes, channels, area, indices, block.data());
        kernel::multiply_matrices(
            type, filter_count, count, depth,
            {filter.data<std::byte>() + batch_group % groups * filter_count * depth * width, depth},
            {is_pointwise ? planes : block.data(), count}, /*b_transposed=*/false,
            out.data() + (batch_group * filter_count * position_count + first) * width, position_count);
      }
    }
    return {add_convolution_bias(out.result(), in)};
  }
};

/// `conv_transpose(x, filter, bias?)` is a transposed convolution: the gradient of `conv` with respect to its input.
/// All operands have one numeric type.
///
/// - `x`: [batch, input channels, spatial...]
/// - `filter`: [input channels, output channels / groups, window size...], which is IOHW in 2-D
/// - `bias`: [output channels]
///
/// The output is [batch, output channels, spatial...]. Each spatial size is `(input - 1) * stride + effective kernel
/// size - before - after + output_padding`.
struct conv_transpose {
  static constexpr std::string_view name = "conv_transpose";
  /// The kernel size, strides, dilations and padding. The padding must be explicit, and is cropped from the output.
  nnx::window window{};
  /// The number of elements appended to each spatial axis of the output, by default 0. Text form: `extra`.
  integers output_padding{};
  /// The number of channel groups that are convolved independently.
  int64_t groups = 1;

  void attributes(attribute_visitor& visit) {
    window.attributes(visit);
    visit("extra", output_padding)("groups", groups);
    window = window.completed();
    if (output_padding.empty()) output_padding.resize(window.rank());
  }

  facts infer(const operands& in) const {
    detail::check_filter(in, window, groups, in[1].size(0), in[1].size(1) * groups);
    if (window.mode != padding::explicit_pads)
      fail("conv_transpose: the padding mode is ", window.mode, "; expected explicit padding");
    if (output_padding.size() != window.rank())
      fail("conv_transpose: the output padding is ", output_padding, "; expected ", count_of(window.rank(), "value"));
    dims shape = in[0].has_rank() ? in[0].shape() : make_unknown_dims(in[1].rank());
    window.validate(std::ssize(shape));
    shape[1] = in[1].size(1) * groups;
    for (size_t axis = 0; axis < window.rank(); ++axis) {
      shape[axis + 2] = (shape[axis + 2] - 1) * window.strides[axis] +
                        (window.get_effective_kernel_size(axis) - window.before[axis] - window.after[axis]) +
                        output_padding[axis];
    }
    return {{get_common_element_type(in), std::move(shape)}};
  }

  dim count_macs(const operands& in, const fact& /*output*/) const {
    return product(in[0].shape()) * product(std::span(in[1].shape()).subspan(1));
  }

  tensors run(const kernel_call& in) const {
    const element_type type = kernel::get_window_compute_type(in[0].element());
    const tensor x = in[0].as(type);
    const int64_t channels = x.shape()[1] / groups;
    const int64_t filter_count = in[1].shape()[1];
    const int64_t rows = filter_count * product(window.size);
    const tensor filter = kernel::transpose(in[1].with_shape({groups, channels, rows}), {0, 2, 1}).as(type);
    const tensor_buffer out(type, in.output_shape());
    out.fill_zeros();
    const integers input_sizes = kernel::get_spatial_sizes(x.shape());
    const integers output_sizes = kernel::get_spatial_sizes(in.output_shape());
    const int64_t width = kernel::get_copy_width(type);
    const int64_t position_count = product(input_sizes);
    const int64_t block_size = std::min(position_count, kernel::get_column_block_size(rows));
    const tensor_buffer block(type, {rows, block_size});
    const auto col2im = type == element_type::f32 ? kernel::col2im<float> : kernel::col2im<double>;
    for (int64_t first = 0; first < position_count; first += block_size) {
      const int64_t count = std::min(block_size, position_count - first);
      const integers indices =
          kernel::compute_window_indices(get_window_geometry(window), output_sizes, input_sizes, first, count);
      for (int64_t batch_group = 0; batch_group < x.shape()[0] * groups; ++batch_group) {
        kernel::multiply_matrices(
            type, rows, count, channels,
            {filter.data<std::byte>() + batch_group % groups * rows * channels * width, channels},
            {x.data<std::byte>() + (batch_group * channels * position_count + first) * width, position_count},
            /*b_transposed=*/false, block.data(), count);
        col2im(block.data(), filter_count, product(output_sizes), indices,
               out.data() + batch_group * filter_count * product(output_sizes) * width);
      }
    }
    return {add_convolution_bias(out.result(), in)};
  }

  /// Eliminates `output_padding`, which some runtimes lack: it crops less, and appends any remainder with a `pad` op.
  values decompose(const call& in) const {
    if (all_equal(output_padding, 0)) return {};
    conv_transpose inner = *this;
    integers zero_padding(output_padding.size());
    for (size_t axis = 0; axis < output_padding.size(); ++axis) {
      zero_padding[axis] = std::max<int64_t>(checked_subtract(output_padding[axis], window.after[axis]), 0);
      inner.window.after[axis] =
          checked_subtract(inner.window.after[axis] + zero_padding[axis], std::exchange(inner.output_padding[axis], 0));
    }
    const value y = make_pad(make(inner, {in[0], in[1]}), integers(output_padding.size()), zero_padding);
    const value bias = in[2];
    return {bias ? y + align_with_axis(bias, 1, y.rank()) : y};
  }
};

}  // namespace ops

/// Builds `ops::conv_transpose`. `window` may have negative padding, which extends the output with zeros before `bias`
/// is added.
inline value make_conv_transpose(value x, value filter, value bias, window window, integers output_padding,
                                 int64_t groups) {
  if (window.before.size() != output_padding.size() || window.after.size() != output_padding.size())
    fail("conv_transpose: the paddings ", window.before, " and ", window.after, " must each have ",
         count_of(output_padding.size(), "value"));
  integers zero_padding(output_padding.size());
  for (size_t axis = 0; axis < output_padding.size(); ++axis) {
    zero_padding[axis] = std::max<int64_t>(detail::checked_subtract(0, window.before[axis]), 0);
    window.before[axis] += zero_padding[axis];
    output_padding[axis] = detail::checked_add(output_padding[axis],
                                               std::max<int64_t>(detail::checked_subtract(0, window.after[axis]), 0));
    window.after[axis] = std::max<int64_t>(window.after[axis], 0);
  }
  const ops::conv_transpose operation{std::move(window), std::move(output_padding), groups};
  if (detail::all_equal(zero_padding, 0)) return make(operation, {x, filter, bias});
  const value y = make_pad(make(operation, {x, filter}), zero_padding, integers(zero_padding.size()));
  return bias ? y + align_with_axis(bias, 1, y.rank()) : y;
}

}  // namespace nnx

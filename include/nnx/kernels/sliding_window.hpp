#pragma once

#include <algorithm>
#include <nnx/kernels/strided.hpp>
#include <span>

/// Index computations that convolution and pooling kernels share.
namespace nnx::kernel {

/// A sliding window with explicit padding. Each list has one value per spatial axis.
struct window_geometry {
  integers size;
  integers strides;
  integers dilations;
  integers pads_begin;
  integers pads_end;
};

/// The index of a window element that lies in the padding.
inline constexpr int64_t in_padding = -1;
/// The index of a window element beyond the end padding, which only `ceil_mode` produces.
inline constexpr int64_t past_padding = -2;

/// Returns a row-major [window elements, `count`] table for the `count` output positions from `first`. Each entry is
/// the flat spatial index of the input element to read, `in_padding` or `past_padding`.
inline integers compute_window_indices(const window_geometry& window, const integers& input, const integers& output,
                                       int64_t first, int64_t count) {
  const size_t last = window.size.size() - 1;
  const integers output_strides = get_dense_strides(output);
  integers indices(checked_multiply(product(window.size), count));
  integers window_index(window.size.size());
  for (int64_t* next = indices.data(); next != indices.data() + indices.size(); advance(window_index, window.size)) {
    for (int64_t position = first; position < first + count;) {
      int64_t row = 0;
      int64_t outer_status = 0;
      const auto get_coordinate = [&](size_t axis, int64_t index) {
        return index * window.strides[axis] + window_index[axis] * window.dilations[axis] - window.pads_begin[axis];
      };
      const auto get_padding_status = [&](size_t axis, int64_t coordinate) {
        if (coordinate >= input[axis] + window.pads_end[axis]) return past_padding;
        return coordinate < 0 || coordinate >= input[axis] ? in_padding : 0;
      };
      for (size_t axis = 0; axis < last; ++axis) {
        const int64_t coordinate = get_coordinate(axis, position / output_strides[axis] % output[axis]);
        outer_status = std::min(outer_status, get_padding_status(axis, coordinate));
        row = (row + coordinate) * input[axis + 1];
      }
      for (int64_t column = position % output[last]; column < output[last] && position < first + count;
           ++column, ++position) {
        const int64_t coordinate = get_coordinate(last, column);
        const int64_t status = std::min(outer_status, get_padding_status(last, coordinate));
        *next++ = status < 0 ? status : row + coordinate;
      }
    }
  }
  return indices;
}

/// Returns `shape` without its batch and channel axes.
inline integers get_spatial_sizes(const integers& shape) {
  if (shape.size() < 2) fail("the shape ", shape, " has no batch and channel axes");
  return {shape.begin() + 2, shape.end()};
}

/// Returns the type in which window kernels compute: `f32`, or else `f64`, which represents sums of 8-bit products
/// exactly.
inline element_type get_window_compute_type(element_type stored) {
  return get_compute_type(stored) == element_type::f32 ? element_type::f32 : element_type::f64;
}

/// Calls `reduce_window(plane, indices, stride, plane_start, output_index)` for each output element of a pooling op on
/// `x`. `plane` is one channel of one image, and begins at the flat index `plane_start`. Every `stride`-th element of
/// `indices` belongs to the window, and is encoded as in `compute_window_indices`.
template <class T, class Reduce>
void for_each_window(const tensor& x, const window_geometry& window, const integers& output_shape,
                     const Reduce& reduce_window) {
  constexpr int64_t max_index_count = 1 << 20;
  constexpr int64_t max_block_size = 1024;
  const int64_t block_size = std::clamp<int64_t>(max_index_count / product(window.size), 1, max_block_size);
  const integers input_sizes = get_spatial_sizes(x.shape());
  const integers output_sizes = get_spatial_sizes(output_shape);
  const int64_t area = product(input_sizes);
  const int64_t position_count = product(output_sizes);
  for (int64_t first = 0; first < position_count; first += block_size) {
    const int64_t count = std::min(block_size, position_count - first);
    const integers indices = compute_window_indices(window, input_sizes, output_sizes, first, count);
    for (int64_t plane = 0; plane < output_shape[0] * output_shape[1]; ++plane) {
      const T* data = x.data<T>() + plane * area;
      for (int64_t i = 0; i < count; ++i)
        reduce_window(data, std::span(indices).subspan(i), count, plane * area, plane * position_count + first + i);
    }
  }
}

}  // namespace nnx::kernel

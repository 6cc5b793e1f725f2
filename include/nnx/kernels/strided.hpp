#pragma once

#include <algorithm>
#include <cstring>
#include <nnx/graph/tensor_type.hpp>
#include <nnx/kernels/strided_loop.hpp>
#include <nnx/kernels/transpose_tiles.hpp>

/// Kernels that copy elements. They depend on strides and element sizes, not on the element type.
namespace nnx::kernel {

/// Returns the size of `element` in bytes. Throws `unsupported` unless it has 8 to 64 bits.
inline int64_t get_copy_width(element_type element) {
  if (bit_width(element) < 8 || bit_width(element) > 64)
    decline("nnx cannot rearrange elements of type ", element, "; expected a type of 8 to 64 bits");
  return bit_width(element) / 8;
}

/// Copies the elements of `shape` between two strided arrays. The strides are in elements.
inline void strided_copy(const integers& shape, element_type element, std::byte* destination,
                         const integers& destination_strides, const std::byte* source, const integers& source_strides) {
  const int64_t width = get_copy_width(element);
  strided_loop loop(shape, {destination_strides, source_strides});
  const auto columns = loop.take_innermost();
  if (columns.steps[0] == 1 && columns.steps[1] == 1) {
    loop.for_each([&](const auto& offsets) {
      std::memcpy(destination + offsets[0] * width, source + offsets[1] * width, columns.size * width);
    });
    return;
  }
  const auto rows = loop.take_contiguous_level(1);
  if (width == 4 && columns.size < tile_size && columns.steps[0] == 1 && rows.size % tile_size == 0) {
    strided_loop outer_loop = loop;
    if (const auto groups = outer_loop.take_innermost();
        groups.steps[0] == columns.size && groups.size % tile_size == 0)
      return outer_loop.for_each([&](const auto& offsets) {
        transpose_grouped(destination + offsets[0] * width, source + offsets[1] * width, rows, groups, columns);
      });
  }
  auto* copy = copy_plane<8>;
  if (width == 1) copy = copy_plane<1>;
  if (width == 2) copy = copy_plane<2>;
  if (width == 4) copy = copy_plane<4>;
  loop.for_each(
      [&](const auto& offsets) { copy(destination + offsets[0] * width, source + offsets[1] * width, rows, columns); });
}

/// Returns a dense tensor of `shape` with the elements of `x` at `offset` plus multiples of `strides`.
inline tensor strided_read(const tensor& x, const integers& shape, const integers& strides, int64_t offset = 0) {
  const tensor_buffer out(x.element(), shape);
  if (out.element_count() == 0) return out.result();
  const std::byte* start = x.data<std::byte>() + offset * get_copy_width(x.element());
  strided_copy(shape, x.element(), out.data(), get_dense_strides(shape), start, strides);
  return out.result();
}

inline tensor broadcast_to(const tensor& x, const integers& shape) {
  return x.shape() == shape ? x : strided_read(x, shape, get_broadcast_strides(x.shape(), shape.size()));
}

inline tensor transpose(const tensor& x, const integers& permutation) {
  return strided_read(x, permute(x.shape(), permutation), permute(get_dense_strides(x.shape()), permutation));
}

/// Returns the slices of `x` at `indices` along `axis`. The index -1 yields a slice filled with the scalar
/// `fill_value`.
inline tensor take(const tensor& x, int64_t axis, const integers& indices, const tensor& fill_value = {}) {
  const axis_extents layout(x.shape(), axis);
  integers shape = x.shape();
  shape[axis] = std::ssize(indices);
  const tensor_buffer out(x.element(), shape);
  if (out.element_count() == 0) return out.result();
  const int64_t slice_bytes = layout.inner * get_copy_width(x.element());
  const tensor fill_slice = fill_value ? broadcast_to(fill_value.with_shape({}), {layout.inner}) : tensor();
  const auto* source = x.data<std::byte>();
  std::byte* destination = out.data();
  for (int64_t outer = 0; outer < layout.outer; ++outer) {
    for (const int64_t index : indices) {
      destination =
          std::copy_n(index < 0 ? fill_slice.data<std::byte>() : source + (outer * layout.length + index) * slice_bytes,
                      slice_bytes, destination);
    }
  }
  return out.result();
}

/// Returns the type in which kernels compute on `stored` elements: `f32`, `f64`, `i64` or `u64`. `run_op` converts the
/// results back.
inline element_type get_compute_type(element_type stored) {
  using enum element_type;
  if (!is_computable(stored)) decline("nnx cannot compute with elements of type ", stored);
  if (stored == f64 || stored == u64) return stored;
  return is_float(stored) ? f32 : i64;
}

}  // namespace nnx::kernel

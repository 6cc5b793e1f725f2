#pragma once

#include <algorithm>
#include <nnx/kernels/strided.hpp>
#include <numeric>

/// Reads rectangular regions of stored tensors while keeping little of a large tensor resident in memory.
namespace nnx::detail {

/// A rectangular region of a tensor: its first index and its size along each axis.
struct tensor_region {
  integers start;
  integers sizes;

  /// Returns the region of an operand of `shape` that broadcasts to this region.
  tensor_region get_broadcast_source(const integers& shape) const {
    tensor_region region{{start.end() - shape.size(), start.end()}, {sizes.end() - shape.size(), sizes.end()}};
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] != 1) continue;
      region.start[axis] = 0;
      region.sizes[axis] = 1;
    }
    return region;
  }

  /// Returns the element offset of `start` in a tensor with `strides`.
  int64_t get_offset(const integers& strides) const {
    return std::inner_product(start.begin(), start.end(), strides.begin(), int64_t{0});
  }
};

/// Returns the first axis whose size is not 1, or else the last axis.
inline int64_t find_outermost_axis(const integers& shape) {
  int64_t axis = 0;
  while (axis + 1 < std::ssize(shape) && shape[axis] == 1) ++axis;
  return axis;
}

/// The size in bytes of the largest tensor whose pages stay resident between reads.
inline constexpr size_t max_mapped_size = size_t{16} << 20U;

/// Whether `x` is stored, not lazy, and no larger than `max_mapped_size`.
inline bool is_within_mapping_limit(const tensor& x) {
  return !x.bytes().is_lazy() && x.byte_size() <= max_mapped_size;
}

/// Returns the bytes of `x` from the first element of `region` to its last.
inline blob get_region_span(const tensor& x, const tensor_region& region) {
  const integers strides = kernel::get_dense_strides(x.shape());
  int64_t length = 1;
  for (size_t axis = 0; axis < strides.size(); ++axis) length += (region.sizes[axis] - 1) * strides[axis];
  return x.bytes().slice(region.get_offset(strides) * byte_width(x.element()), length * byte_width(x.element()));
}

/// Copies `region` of `x` to `destination`, transposed by `permutation`, and releases the pages that are no longer
/// needed.
inline void copy_region(const tensor& x, const tensor_region& region, const integers& permutation,
                        std::byte* destination) {
  const integers strides = kernel::get_dense_strides(x.shape());
  const integers sizes = permute(region.sizes, permutation);
  const blob span = get_region_span(x, region).materialize();
  kernel::strided_copy(sizes, x.element(), destination, kernel::get_dense_strides(sizes), span.bytes().data(),
                       permute(strides, permutation));
  if (!is_within_mapping_limit(x) || span.size() == byte_size(x.element(), sizes)) {
    span.release_pages();
  } else if (region.get_offset(strides) * byte_width(x.element()) + span.size() == x.byte_size()) {
    x.bytes().release_pages();
  }
}

/// Reads `region` directly from the file of `x`, one contiguous run at a time. Returns false if a read fails or the
/// runs are too short for this to be efficient.
inline bool try_read_contiguous_runs(const tensor& x, const tensor_region& region, std::byte* destination) {
  constexpr size_t min_run_bytes = 1024;
  const integers strides = kernel::get_dense_strides(x.shape());
  const size_t width = byte_width(x.element());
  const blob span = get_region_span(x, region);
  kernel::strided_loop loop(region.sizes, {kernel::get_dense_strides(region.sizes), strides});
  const auto run = loop.take_innermost();
  bool succeeded = run.steps[1] == 1 && run.size * width >= min_run_bytes;
  if (succeeded)
    loop.for_each([&](const auto& offsets) {
      succeeded = succeeded && span.read_into(offsets[1] * width, {destination + offsets[0] * width, run.size * width});
    });
  return succeeded;
}

/// Returns `region` of `x`: a view if it is contiguous, and otherwise a copy.
inline tensor read_region(const tensor& x, tensor_region region) {
  if (const blob span = get_region_span(x, region); span.size() == byte_size(x.element(), region.sizes))
    return {x.element(), region.sizes, span};
  const tensor_buffer out(x.element(), region.sizes);
  if (!is_within_mapping_limit(x) && try_read_contiguous_runs(x, region, out.data())) return out.result();
  const int64_t axis = find_outermost_axis(region.sizes);
  const int64_t end = region.start[axis] + region.sizes[axis];
  const size_t stride = kernel::get_dense_strides(x.shape())[axis] * byte_width(x.element());
  const auto step =
      static_cast<int64_t>(std::max<size_t>(std::max(max_mapped_size / 4, x.bytes().block_size()) / stride, 1));
  std::byte* destination = out.data();
  for (int64_t& index = region.start[axis]; index < end; index += step) {
    region.sizes[axis] = std::min(step, end - index);
    copy_region(x, region, make_index_range(0, x.rank()), destination);
    destination += byte_size(x.element(), region.sizes);
  }
  return out.result();
}

}  // namespace nnx::detail

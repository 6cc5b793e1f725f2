#pragma once

#include <algorithm>
#include <nnx/graph/integers.hpp>

/// Converts between images and the column matrices that express a convolution as a matrix product.
namespace nnx::kernel {

/// Returns the number of window positions to process at once, so that a column matrix of `row_count` rows stays in the
/// cache.
inline int64_t get_column_block_size(int64_t row_count) {
  constexpr int64_t cached_element_count = int64_t{1} << 18;
  constexpr int64_t efficient_column_count = 256;
  row_count = std::max<int64_t>(row_count, 1);
  return std::max(std::clamp<int64_t>(max_list_length / row_count, 1, efficient_column_count),
                  cached_element_count / row_count);
}

/// Copies the elements at `indices` of each of `channels` planes of `area` elements to `block`. A negative index yields
/// zero.
template <class T>
void im2col(const std::byte* planes, int64_t channels, int64_t area, const integers& indices, std::byte* block) {
  T* out = reinterpret_cast<T*>(block);
  for (int64_t channel = 0; channel < channels; ++channel) {
    const T* plane = reinterpret_cast<const T*>(planes) + channel * area;
    for (const int64_t index : indices) *out++ = index < 0 ? T{} : plane[index];
  }
}

/// The transpose of `im2col`: adds the elements of `block` to the planes at `indices`, skipping negative indices.
template <class T>
void col2im(const std::byte* block, int64_t channels, int64_t area, const integers& indices, std::byte* planes) {
  const T* in = reinterpret_cast<const T*>(block);
  for (int64_t channel = 0; channel < channels; ++channel) {
    T* plane = reinterpret_cast<T*>(planes) + channel * area;
    for (const int64_t index : indices) {
      if (index >= 0) plane[index] += *in;
      ++in;
    }
  }
}

}  // namespace nnx::kernel

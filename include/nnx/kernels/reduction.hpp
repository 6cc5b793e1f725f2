#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <nnx/kernels/elementwise.hpp>

namespace nnx::kernel {

/// Reduces the middle axis of `x`, viewed as [`outer`, `length`, `inner`], with `loop`. The reduction is pairwise,
/// which limits the rounding error and uses the vectorized inner loops.
inline tensor reduce_middle_axis(const tensor& x, int64_t outer, int64_t length, int64_t inner, binary_loop loop) {
  const int64_t row_bytes = inner * get_copy_width(x.element());
  const tensor_buffer out(x.element(), {outer, inner});
  const tensor_buffer scratch(x.element(), {(length + 1) / 2, inner});
  for (int64_t i = 0; i < outer; ++i) {
    const std::byte* source = x.data<std::byte>() + i * length * row_bytes;
    for (int64_t remaining = length; remaining > 1; remaining = (remaining + 1) / 2, source = scratch.data()) {
      loop(source, 1, source + (remaining + 1) / 2 * row_bytes, 1, scratch.data(), remaining / 2 * inner);
      if (remaining % 2 != 0 && source != scratch.data())
        std::copy_n(source + remaining / 2 * row_bytes, row_bytes, scratch.data() + remaining / 2 * row_bytes);
    }
    std::copy_n(source, row_bytes, out.data() + i * row_bytes);
  }
  return out.result();
}

/// Returns a less-than comparator on the flat indices of the elements of `x`. NaN compares greater than all numbers.
inline std::function<bool(int64_t, int64_t)> make_element_comparator(const tensor& x) {
  if (is_float(x.element())) {
    return [elements = x.to_vector<double>()](int64_t a, int64_t b) {
      return elements[a] < elements[b] || (std::isnan(elements[b]) && !std::isnan(elements[a]));
    };
  }
  // Flipping the sign bit makes the signed comparison order unsigned values.
  const int64_t sign_flip = x.element() == element_type::u64 ? INT64_MIN : 0;
  return [elements = x.to_vector<int64_t>(), sign_flip](int64_t a, int64_t b) {
    return (elements[a] ^ sign_flip) < (elements[b] ^ sign_flip);
  };
}

}  // namespace nnx::kernel

#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <cstdint>
#include <nnx/graph/element_type.hpp>
#include <nnx/support/parallel.hpp>

/// General matrix multiplication.
namespace nnx::kernel {

/// A row-major matrix inside a larger buffer. `row_stride` is in elements.
struct matrix_view {
  const std::byte* data;
  int64_t row_stride;
};

/// The unblocked implementation of `multiply_matrices`, for any element type.
template <class T>
void multiply_naive(int64_t m, int64_t n, int64_t k, matrix_view a, matrix_view b, bool b_transposed, std::byte* out,
                    int64_t out_stride) {
  const auto* left = reinterpret_cast<const T*>(a.data);
  const auto* right = reinterpret_cast<const T*>(b.data);
  const int64_t depth_step = b_transposed ? 1 : b.row_stride;
  const int64_t column_step = b_transposed ? b.row_stride : 1;
  for (int64_t i = 0; i < m; ++i) {
    T* row = reinterpret_cast<T*>(out) + i * out_stride;
    std::fill_n(row, n, T{});
    for (int64_t d = 0; d < k; ++d) {
      const T factor = left[i * a.row_stride + d];
      for (int64_t j = 0; j < n; ++j) row[j] += factor * right[d * depth_step + j * column_step];
    }
  }
}

/// Calls Eigen's internal GEMM kernel directly: `a * b` would instantiate three more kernels and add a second of
/// compile time. The kernel is column-major, so it computes the transposed product.
template <int OrderOfB>
void multiply_blocked(int64_t m, int64_t n, int64_t k, matrix_view a, matrix_view b, std::byte* out,
                      int64_t out_stride) {
  using namespace Eigen::internal;
  auto* result = reinterpret_cast<float*>(out);
  for (int64_t row = 0; row < m; ++row) std::fill_n(result + row * out_stride, n, 0.0F);
  gemm_blocking_space<Eigen::ColMajor, float, float, Eigen::Dynamic, Eigen::Dynamic, Eigen::Dynamic> blocking(n, m, k,
                                                                                                              1, true);
  general_matrix_matrix_product<Eigen::Index, float, OrderOfB, false, float, Eigen::ColMajor, false, Eigen::ColMajor,
                                1>::run(n, m, k, reinterpret_cast<const float*>(b.data), b.row_stride,
                                        reinterpret_cast<const float*>(a.data), a.row_stride, result, 1, out_stride,
                                        1.0F, blocking, nullptr);
}

/// Computes `out[m,n] = a[m,k] * b`, where `b` is stored as [k,n] or, with `b_transposed`, as [n,k]. `type` is a
/// compute type. Only `f32` uses Eigen; the 64-bit types are too infrequent to justify its compile time.
inline void multiply_matrices(element_type type, int64_t m, int64_t n, int64_t k, matrix_view a, matrix_view b,
                              bool b_transposed, std::byte* out, int64_t out_stride) {
  if (type != element_type::f32 || m * n * k == 0 || (m == 1 && !b_transposed)) {
    auto* naive = multiply_naive<std::uint64_t>;
    if (type == element_type::f32) naive = multiply_naive<float>;
    if (type == element_type::f64) naive = multiply_naive<double>;
    naive(m, n, k, a, b, b_transposed, out, out_stride);
    return;
  }
  const auto blocked = b_transposed ? multiply_blocked<Eigen::RowMajor> : multiply_blocked<Eigen::ColMajor>;
  // Split the longer output axis into tasks. The split does not depend on the thread count, so neither does rounding.
  constexpr int64_t min_macs_per_task = int64_t{4} << 20U;
  constexpr int64_t max_task_count = 4;
  constexpr int64_t vector_width = 8;
  const int64_t length = std::max(m, n);
  const int64_t task_count = std::clamp<int64_t>(m * n * k / min_macs_per_task, 1, max_task_count);
  const int64_t step = (length / task_count / vector_width + 1) * vector_width;
  parallel_for((length + step - 1) / step, [&](size_t task) {
    const int64_t first = static_cast<int64_t>(task) * step;
    const int64_t count = std::min(step, length - first);
    const auto get_offset = [&](int64_t stride) { return first * stride * int64_t{sizeof(float)}; };
    if (m > n) {
      blocked(count, n, k, {a.data + get_offset(a.row_stride), a.row_stride}, b, out + get_offset(out_stride),
              out_stride);
    } else {
      blocked(m, count, k, a, {b.data + get_offset(b_transposed ? b.row_stride : 1), b.row_stride}, out + get_offset(1),
              out_stride);
    }
  });
}

}  // namespace nnx::kernel

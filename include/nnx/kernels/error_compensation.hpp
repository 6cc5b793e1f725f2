#pragma once

#include <algorithm>
#include <cmath>
#include <nnx/graph/integers.hpp>
#include <nnx/kernels/block_quantization.hpp>
#include <nnx/kernels/gemm.hpp>
#include <numeric>

/// Rounds a layer's weights so that the error of its output is small, as GPTQ does. The columns are rounded one at a
/// time, and each makes up for the errors of the earlier ones, as far as their inputs are correlated.
namespace nnx::kernel {

inline matrix_view view_floats(const float* data, int64_t row_stride) {
  return {reinterpret_cast<const std::byte*>(data), row_stride};
}

/// `multiply_matrices` for float32 and a dense result.
inline void multiply_floats(int64_t m, int64_t n, int64_t k, matrix_view a, matrix_view b, bool b_transposed,
                            float* out) {
  multiply_matrices(element_type::f32, m, n, k, a, b, b_transposed, reinterpret_cast<std::byte*>(out), n);
}

/// Accumulates the sum of `x * transpose(x)` over a layer's input vectors `x`.
class input_moments {
 public:
  explicit input_moments(int64_t vector_size) : size(vector_size), sums_(size * size), batch_(size * batch_capacity) {}

  const int64_t size;
  int64_t vector_count = 0;

  void add_vectors(const float* vectors, int64_t count) {
    for (; count > 0; --count, vectors += size, ++vector_count) {
      float* column = batch_.data() + batch_size_;
      for (int64_t i = 0; i < size; ++i) column[i * batch_capacity] = vectors[i];
      if (++batch_size_ == batch_capacity) flush();
    }
  }

  /// Whether every vector so far was finite, and no sum has overflowed.
  bool is_finite() {
    flush();
    for (int64_t i = 0; i < size; ++i) {
      if (!std::isfinite(sums_[i * size + i])) return false;
    }
    return true;
  }

  /// Returns the matrix, of which only the lower triangle is valid.
  vec<float> take_sums() {
    flush();
    return std::move(sums_);
  }

 private:
  /// Not a power of two, so that a column of the batch does not fall into one cache set.
  static constexpr int64_t batch_capacity = 272;

  void flush() {
    constexpr int64_t panel_size = 128;
    parallel_for((size + panel_size - 1) / panel_size, [&](size_t panel) {
      const int64_t first = static_cast<int64_t>(panel) * panel_size;
      const int64_t end = std::min(first + panel_size, size);
      vec<float> products((end - first) * end);
      multiply_floats(end - first, end, batch_size_,
                      view_floats(batch_.data() + first * batch_capacity, batch_capacity),
                      view_floats(batch_.data(), batch_capacity), /*b_transposed=*/true, products.data());
      for (int64_t row = first; row < end; ++row) {
        float* sums = sums_.data() + row * size;
        std::transform(sums, sums + row + 1, products.data() + (row - first) * end, sums, std::plus());
      }
    });
    batch_size_ = 0;
  }

  vec<float> sums_;
  /// The vectors that are not yet in `sums_`, as columns.
  vec<float> batch_;
  int64_t batch_size_ = 0;
};

/// With the moments factored as `L * transpose(L)`, the output error of a row with the weight errors `e` is the sum of
/// `(e * L)[k]^2`. Term `k` depends only on the columns from `k` on, so rounding from the last column to the first can
/// minimize each term in turn.
class error_compensator {
 public:
  explicit error_compensator(input_moments& moments) : size_(moments.size), importance_(size_) {
    const vec<float> sums = moments.take_sums();
    for (int64_t i = 0; i < size_; ++i) importance_[i] = sums[i * size_ + i];
    const double mean = std::accumulate(importance_.begin(), importance_.end(), 0.0) / static_cast<double>(size_);
    const double unit = mean > 0 ? mean : 1;
    for (float& diagonal : importance_) diagonal = static_cast<float>(diagonal / unit);
    // The columns with the largest inputs are rounded first, while most others can still compensate for them.
    order_ = argsort(size_, [&](int64_t a, int64_t b) { return importance_[a] < importance_[b]; });
    add_damping(moments.vector_count);
    factor_.resize(size_ * size_);
    for (int64_t row = 0; row < size_; ++row) {
      for (int64_t column = 0; column < row; ++column) {
        const auto [low, high] = std::minmax(order_[row], order_[column]);
        factor_[row * size_ + column] = static_cast<float>(sums[high * size_ + low] / unit);
      }
      factor_[row * size_ + row] = importance_[order_[row]];
    }
    factor_in_place();
  }

  /// The relative mean square of each column's input.
  const vec<float>& get_importance() const { return importance_; }

  /// Rounds `row_count` rows to their `grids`, which have one entry for each block. Writes one level to each byte
  /// of `output`, and returns the squared output error.
  double round_rows(const float* weights, int64_t row_count, const block_grid* grids, int64_t block_size,
                    std::uint8_t* output) const {
    const int64_t block_count = size_ / block_size;
    vec<float> errors(size_ * row_count);
    vec<float> carried(panel_size * row_count);
    vec<float> local(row_count);
    // The errors of the columns from `first` to `last`, as they affect `count` columns from `target` on.
    const auto propagate_errors = [&](int64_t target, int64_t count, int64_t first, int64_t last, vec<float>& result) {
      multiply_floats(count, row_count, last - first, view_floats(factor_.data() + target * size_ + first, size_),
                      view_floats(errors.data() + first * row_count, row_count), /*b_transposed=*/false, result.data());
    };
    double loss = 0;
    for (int64_t end = size_; end > 0; end -= panel_size) {
      const int64_t begin = std::max<int64_t>(end - panel_size, 0);
      propagate_errors(begin, end - begin, end, size_, carried);
      for (int64_t k = end; k-- > begin;) {
        propagate_errors(k, 1, k + 1, end, local);
        const int64_t column = order_[k];
        const int64_t block = column / block_size;
        const float pivot = factor_[k * size_ + k];
        for (int64_t row = 0; row < row_count; ++row) {
          const block_grid& grid = grids[row * block_count + block];
          const int64_t index = row * size_ + column;
          const float target = weights[index] + (carried[(k - begin) * row_count + row] + local[row]) / pivot;
          const int level = grid.find_level(target);
          const double residual = (target - grid.dequantize(level)) * pivot;
          errors[k * row_count + row] = weights[index] - grid.dequantize(level);
          loss += residual * residual;
          output[index] = static_cast<std::uint8_t>(level);
        }
      }
    }
    return loss;
  }

 private:
  static constexpr int64_t panel_size = 32;

  /// Raises the diagonal, more so if there are few vectors, since their correlations are then mostly chance. A term
  /// that is relative to each entry keeps a few huge inputs from drowning the others.
  void add_damping(int64_t vector_count) {
    constexpr float min_ratio = 0.01F;
    constexpr float min_diagonal = 1e-6F;
    const float ratio =
        std::clamp(static_cast<float>(size_) / static_cast<float>(4 * vector_count + 1), min_ratio, 1.0F);
    const float offset = std::max(importance_[order_[size_ / 2]] * ratio, min_diagonal);
    for (float& diagonal : importance_) diagonal += diagonal * ratio + offset;
  }

  /// The Cholesky factorization, a panel of columns at a time. It leaves `L` in the lower triangle and its transpose in
  /// the upper one.
  void factor_in_place() {
    constexpr float min_pivot_ratio = 1e-3F;  // the damping guarantees more, except for rounding errors
    float* factor = factor_.data();
    vec<float> known(size_ * panel_size);
    for (int64_t begin = 0; begin < size_; begin += panel_size) {
      throw_if_stopped();
      const int64_t width = std::min(panel_size, size_ - begin);
      const matrix_view finished = view_floats(factor + begin * size_, size_);
      multiply_floats(size_ - begin, width, begin, finished, finished, /*b_transposed=*/true, known.data());
      for (int64_t row = begin; row < size_; ++row) {
        float* entries = factor + row * size_;
        for (int64_t column = begin; column < std::min(begin + width, row + 1); ++column) {
          const float* pivot_row = factor + column * size_;
          const float rest = entries[column] - std::inner_product(entries + begin, entries + column, pivot_row + begin,
                                                                  known[(row - begin) * width + column - begin]);
          entries[column] =
              column < row ? rest / pivot_row[column] : std::sqrt(std::max(rest, entries[column] * min_pivot_ratio));
          factor[column * size_ + row] = entries[column];
        }
      }
    }
  }

  int64_t size_;
  vec<float> importance_;
  /// The columns by ascending importance, which is the order of `factor_`.
  integers order_;
  vec<float> factor_;
};

}  // namespace nnx::kernel

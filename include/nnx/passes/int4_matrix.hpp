#pragma once

#include <nnx/eval/quantized_matrix.hpp>
#include <nnx/kernels/error_compensation.hpp>

/// Rounds one matrix of weights to 4-bit blocks.
namespace nnx::detail {

/// Reads stored weights as a float32 matrix with one row for each output channel, a cache-sized tile at a time.
class weight_tiles {
 public:
  weight_tiles(tensor stored, bool is_transposed) : stored_(std::move(stored)), is_transposed_(is_transposed) {}

  int64_t get_row_count() const { return stored_.shape()[is_transposed_ ? 1 : 0]; }
  int64_t get_column_count() const { return stored_.shape()[is_transposed_ ? 0 : 1]; }
  const tensor& get_stored() const { return stored_; }

  /// The number of rows to visit at once. For transposed weights, that makes each read from the file a page or more.
  int64_t get_band_size() const {
    constexpr int64_t transposed_band_size = 1024;
    if (is_transposed_) return transposed_band_size;
    return static_cast<int64_t>(get_rows_per_block(stored_));
  }

  tensor read_tile(int64_t first_row, int64_t row_count, int64_t first_column, int64_t column_count) const {
    if (!is_transposed_) return read_float_region(stored_, {{first_row, first_column}, {row_count, column_count}});
    return kernel::transpose(read_float_region(stored_, {{first_column, first_row}, {column_count, row_count}}),
                             {1, 0});
  }

  /// Calls `visit(weights, row, column)` for each block of these rows. `row` counts from `first_row`.
  template <class Visit>
  void visit_blocks(int64_t first_row, int64_t row_count, int64_t block_size, const Visit& visit) const {
    constexpr int64_t min_tile_width = 64;
    const int64_t column_count = get_column_count();
    const int64_t tile_width = is_transposed_ ? std::max(block_size, min_tile_width) : column_count;
    for (int64_t first_column = 0; first_column < column_count; first_column += tile_width) {
      throw_if_stopped();
      const int64_t width = std::min(tile_width, column_count - first_column);
      const tensor tile = read_tile(first_row, row_count, first_column, width);
      const auto* weights = tile.data<float>();
      for (int64_t row = 0; row < row_count; ++row) {
        for (int64_t column = 0; column < width; column += block_size)
          visit(weights + row * width + column, row, first_column + column);
      }
    }
  }

 private:
  tensor stored_;
  bool is_transposed_;
};

/// The result of rounding a matrix.
struct int4_matrix {
  quantized_matrix matrix{};
  /// The squared error relative to the squared result, or NaN if a weight is not finite.
  double relative_error = 0;
};

class int4_quantizer {
 public:
  /// `block_size` is a power of two that divides the column count.
  int4_quantizer(weight_tiles weights, int64_t block_size, bool is_symmetric)
      : weights_(std::move(weights)),
        block_size_(block_size),
        is_symmetric_(is_symmetric),
        grid_shape_{weights_.get_row_count(), weights_.get_column_count() / block_size} {}

  /// Rounds each weight to its nearest level. Only the grids are computed now; the levels are a lazy constant.
  int4_matrix round_to_nearest() {
    const kernel::rounding_loss loss = search_grids(vec<float>(weights_.get_column_count(), 1));
    const size_t row_size = weights_.get_column_count() / 2;
    const auto round_rows = [quantizer = *this, row_size](size_t first_row, size_t row_count) {
      std::byte* output = nullptr;
      blob levels = blob::allocate(row_count * row_size, output);
      const auto first = static_cast<int64_t>(first_row);
      const auto count = static_cast<int64_t>(row_count);
      const vec<kernel::block_grid> grids = quantizer.read_grids(first, count);
      const int64_t block_size = quantizer.block_size_;
      const int64_t column_count = quantizer.weights_.get_column_count();
      quantizer.weights_.visit_blocks(first, count, block_size, [&](const float* block, int64_t row, int64_t column) {
        const int64_t index = row * column_count + column;
        kernel::round_block(block, block_size, grids[index / block_size], output + index / 2);
      });
      return levels;
    };
    return make_result(make_lazy_tensor(element_type::u4, get_shape(), row_size, weights_.get_band_size(),
                                        weights_.get_stored(), round_rows),
                       loss);
  }

  /// Rounds the weights so that the layer's output changes least for inputs like those of `compensator`.
  int4_matrix round_with_compensation(const kernel::error_compensator& compensator) {
    constexpr int64_t band_size = 128;
    kernel::rounding_loss loss = search_grids(compensator.get_importance());
    if (!std::isfinite(loss.signal)) return make_result({}, loss);
    const int64_t column_count = weights_.get_column_count();
    const tensor_buffer levels(element_type::u4, get_shape());
    std::byte* output = levels.fill_zeros().data();
    const auto round_band = [&](int64_t first, int64_t count) {
      const tensor rows = weights_.read_tile(first, count, 0, column_count);
      vec<std::uint8_t> codes(count * column_count);
      const double error =
          compensator.round_rows(rows.data<float>(), count, read_grids(first, count).data(), block_size_, codes.data());
      for (size_t i = 0; i < codes.size(); ++i) write_packed_code(output, first * column_count + i, 4, codes[i]);
      return kernel::rounding_loss{error};
    };
    loss.error = sum_over_bands(band_size, round_band).error;
    return make_result(levels.result(), loss);
  }

 private:
  integers get_shape() const { return {weights_.get_row_count(), weights_.get_column_count()}; }

  /// Calls `job(first_row, row_count)` on several threads. The sum does not depend on their number.
  kernel::rounding_loss sum_over_bands(int64_t band_size,
                                       function_ref<kernel::rounding_loss(int64_t, int64_t)> job) const {
    const int64_t row_count = weights_.get_row_count();
    vec<kernel::rounding_loss> losses(count_blocks(row_count, band_size));
    parallel_for(losses.size(), [&](size_t band) {
      const int64_t first = static_cast<int64_t>(band) * band_size;
      losses[band] = job(first, std::min(band_size, row_count - first));
    });
    kernel::rounding_loss total;
    for (const kernel::rounding_loss& loss : losses) total = {total.error + loss.error, total.signal + loss.signal};
    return total;
  }

  /// The grids stay in memory until the model is written, at two and a half bytes for each block.
  kernel::rounding_loss search_grids(const vec<float>& importance) {
    const tensor_buffer scales(element_type::bf16, grid_shape_);
    const tensor_buffer zero_points(element_type::u4, grid_shape_);
    auto* scale_data = reinterpret_cast<Eigen::bfloat16*>(scales.data());
    std::byte* zero_point_data = zero_points.fill_zeros().data();
    scales_ = scales.result();
    zero_points_ = zero_points.result();
    const int64_t column_count = weights_.get_column_count();
    // With an even number of rows, no two threads write to one byte.
    return sum_over_bands((weights_.get_band_size() + 1) / 2 * 2, [&](int64_t first, int64_t count) {
      kernel::rounding_loss loss;
      weights_.visit_blocks(first, count, block_size_, [&](const float* block, int64_t row, int64_t column) {
        const kernel::block_grid grid =
            kernel::search_block_grid(block, importance.data() + column, block_size_, is_symmetric_, loss);
        const int64_t index = ((first + row) * column_count + column) / block_size_;
        scale_data[index] = Eigen::bfloat16(grid.scale);
        write_packed_code(zero_point_data, index, 4, static_cast<unsigned>(grid.zero_point));
      });
      return loss;
    });
  }

  vec<kernel::block_grid> read_grids(int64_t first_row, int64_t row_count) const {
    const auto* scales = reinterpret_cast<const Eigen::bfloat16*>(scales_.data<std::byte>());
    const auto* zero_points = zero_points_.data<std::byte>();
    vec<kernel::block_grid> grids(row_count * grid_shape_[1]);
    int64_t index = first_row * grid_shape_[1];
    for (kernel::block_grid& grid : grids) {
      grid = {static_cast<float>(scales[index]), static_cast<float>(read_packed_code(zero_points, index, 4))};
      ++index;
    }
    return grids;
  }

  int4_matrix make_result(const tensor& levels, const kernel::rounding_loss& loss) const {
    if (!std::isfinite(loss.signal)) return {.relative_error = NAN};
    const quantized_matrix matrix{levels, cast_lazily(scales_, element_type::f32),
                                  is_symmetric_ ? tensor() : zero_points_, block_size_};
    return {matrix.with_signedness(is_symmetric_), loss.signal > 0 ? loss.error / loss.signal : 0};
  }

  weight_tiles weights_;
  int64_t block_size_;
  bool is_symmetric_;
  integers grid_shape_;
  tensor scales_;
  tensor zero_points_;
};

}  // namespace nnx::detail

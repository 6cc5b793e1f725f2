#pragma once

#include <nnx/analysis/permutations.hpp>
#include <nnx/eval/packed_tensors.hpp>
#include <nnx/ops/quantization.hpp>

namespace nnx::detail {

/// Quantized weights in the form that every runtime's kernels derive theirs from: one row for each output channel or
/// table entry, divided into blocks. One scale per row or per tensor is a block that spans the row.
struct quantized_matrix {
  /// [rows, columns], of integers with at most 8 bits.
  tensor levels{};
  /// [rows, blocks], of floats.
  tensor scales{};
  /// [rows, blocks], of the type of `levels`. Absent if each is the middle of that type's range: 0 or 2^(bits-1).
  tensor zero_points{};
  int64_t block_size = 0;

  int64_t get_row_count() const { return levels.shape()[0]; }
  int64_t get_column_count() const { return levels.shape()[1]; }
  int64_t get_block_count() const { return scales.shape()[1]; }
  int get_bit_width() const { return bit_width(levels.element()); }

  /// The same real values, stored as signed or as unsigned integers.
  quantized_matrix with_signedness(bool is_signed) const {
    return {convert_signedness(levels, is_signed), scales, convert_signedness(zero_points, is_signed), block_size};
  }

  /// The same real values in blocks that kernels accept, whose size is a power of two from 16 to 256. Returns nothing
  /// if the blocks cannot be divided that way.
  std::optional<quantized_matrix> with_kernel_block_size() const {
    constexpr int64_t min_size = 16;
    constexpr int64_t max_size = 256;
    constexpr int64_t padded_size = 32;
    int64_t size = std::min(block_size & -block_size, max_size);
    if (size < min_size && get_block_count() > 1) return std::nullopt;
    if (size < min_size) size = padded_size;
    const int64_t block_count = count_blocks(get_column_count(), size);
    const int64_t repeat_count = count_blocks(block_size, size);
    return quantized_matrix{levels, resize_columns(scales, block_count, repeat_count),
                            resize_columns(zero_points, block_count, repeat_count), size};
  }
};

/// The data of `x` if it is a constant, possibly behind views. Otherwise an absent tensor.
inline tensor find_viewed_constant(value x) {
  if (!x || !x.known().is_static()) return {};
  value source = x;
  while (!source.is_constant() && is_view(source)) source = source.input(0);
  return source.is_constant() ? source.constant().with_shape(x.sizes()) : tensor();
}

/// Whether each of the narrow integers `zero_points` is the middle of its type's range.
inline bool are_centered(const tensor& zero_points) {
  const auto bits = static_cast<unsigned>(bit_width(zero_points.element()));
  const unsigned middle = is_signed_integer(zero_points.element()) ? 0 : 1U << (bits - 1);
  const blob bytes = zero_points.bytes().materialize();
  const std::byte* data = bytes.bytes().data();
  const size_t count = zero_points.element_count();
  size_t index = 0;
  while (index < count && read_packed_code(data, index, bits) == middle) ++index;
  bytes.release_pages();
  return index == count;
}

/// Finds the `dequantize` op behind the matrix `x`, through casts, transposes and views that cancel. Flips
/// `column_axis` for each transpose.
inline value find_dequantized_matrix(value x, int64_t& column_axis) {
  if (!x || !x.known().is_static() || x.rank() != 2) return {};
  dims shape = x.shape();
  for (; is_float(x.element()); x = x.input(0)) {
    const bool has_same_shape = x.known().optional_shape == shape;
    if (x.get_producer_as<ops::dequantize>() != nullptr) return has_same_shape ? x : value();
    const auto* transpose = x.get_producer_as<ops::transpose>();
    if (transpose != nullptr && has_same_shape) {
      shape = permute(shape, transpose->permutation);
      column_axis = transpose->permutation[column_axis];
    } else if (!is_view(x) && x.get_producer_as<ops::cast>() == nullptr) {
      break;
    }
  }
  return {};
}

/// Reads the operands of the `dequantize` op that produces `y`, whose axis `column_axis` becomes the columns. Returns
/// nothing unless they are a constant matrix of narrow integers whose blocks lie along that axis.
inline std::optional<quantized_matrix> read_quantized_matrix(value y, int64_t column_axis) {
  const granularity& layout = y.get_producer_as<ops::dequantize>()->granularity;
  const tensor levels = find_viewed_constant(y.input(0));
  const tensor scales = find_viewed_constant(y.input(1));
  const tensor zero_points = find_viewed_constant(y.input(2));
  if (!levels || !scales || (y.input(2) && !zero_points) || levels.rank() != 2 || levels.element_count() == 0 ||
      !is_integer(levels.element()) || bit_width(levels.element()) > 8 || !is_float(scales.element()) ||
      (zero_points && zero_points.element() != levels.element()))
    return std::nullopt;
  const auto orient = [&](const tensor& x) { return column_axis == 1 ? x : transpose_matrix(x); };
  quantized_matrix matrix{.levels = orient(levels), .block_size = layout.block_size};
  const int64_t row_count = matrix.get_row_count();
  const auto read_parameter = [&](const tensor& x) -> tensor {
    if (layout.block_size != 0) {
      integers expected_shape = levels.shape();
      expected_shape[column_axis] = count_blocks(expected_shape[column_axis], layout.block_size);
      return layout.axis == column_axis && x.shape() == expected_shape ? orient(x) : tensor();
    }
    if (x.element_count() == 1)
      return resize_columns(x.with_shape({1, 1}), row_count, row_count).with_shape({row_count, 1});
    return layout.axis != column_axis && x.element_count() == row_count ? x.with_shape({row_count, 1}) : tensor();
  };
  if (layout.block_size < 0) return std::nullopt;
  if (layout.block_size == 0 || layout.block_size > matrix.get_column_count())
    matrix.block_size = matrix.get_column_count();
  matrix.scales = read_parameter(scales);
  if (!matrix.scales) return std::nullopt;
  if (zero_points && !are_centered(zero_points)) {
    matrix.zero_points = read_parameter(zero_points);
    if (!matrix.zero_points) return std::nullopt;
  } else if (!zero_points && is_unsigned_integer(levels.element())) {
    matrix.zero_points = make_filled_tensor(levels.element(), matrix.scales.shape(), std::byte{0});
  }
  return matrix;
}

}  // namespace nnx::detail

#pragma once

#include <nnx/eval/lazy_folding.hpp>

/// Lazy transforms of constants, including those whose elements are narrower than a byte.
namespace nnx::detail {

/// The number of blocks that cover `size` elements. The last one may be incomplete.
inline int64_t count_blocks(int64_t size, int64_t block_size) {
  return size / block_size + (size % block_size > 0 ? 1 : 0);
}

/// The bits of element `index` of a tensor with `bits` bits per element, at most 8.
inline unsigned read_packed_code(const std::byte* data, size_t index, unsigned bits) {
  return (std::to_integer<unsigned>(data[index * bits / 8]) >> (index * bits % 8)) & ((1U << bits) - 1);
}

/// Sets such an element, whose bits must be zero.
inline void write_packed_code(std::byte* data, size_t index, unsigned bits, unsigned code) {
  data[index * bits / 8] |= static_cast<std::byte>((code & ((1U << bits) - 1)) << (index * bits % 8));
}

/// A tensor whose bytes `generate` computes in units of `unit_size` bytes. The last unit may be incomplete. A small
/// tensor is computed at once.
inline tensor make_lazy_tensor(element_type element, const integers& shape, size_t unit_size, size_t units_per_block,
                               const tensor& source, lazy_buffer::row_generator generate) {
  constexpr size_t max_eager_size = 4096;
  const size_t size = byte_size(element, shape);
  const blob bytes(std::make_shared<lazy_buffer>(unit_size, std::max<size_t>(units_per_block, 1),
                                                 source.bytes().cost() + 1, std::move(generate)),
                   size);
  return {element, shape, size <= max_eager_size ? bytes.clone() : bytes};
}

inline tensor cast_lazily(const tensor& x, element_type element) {
  return x.element() == element ? x : fold_op(ops::cast{element}, {x}, {element, to_dims(x.shape())});
}

/// The integer type of 2, 4 or 8 bits.
inline element_type get_narrow_integer_type(int64_t bits, bool is_signed) {
  using enum element_type;
  if (bits == 2) return is_signed ? i2 : u2;
  if (bits == 4) return is_signed ? i4 : u4;
  if (bits != 8) decline("bits is ", bits, "; nnx supports 2, 4 and 8");
  return is_signed ? i8 : u8;
}

/// A byte in which each element of such a type has only its top bit set.
inline std::byte get_sign_mask(element_type element) {
  const int bits = bit_width(element);
  return static_cast<std::byte>((0xff / ((1 << bits) - 1)) << (bits - 1));
}

/// Converts narrow integers to the signed or the unsigned type of their width, by adding or subtracting half of its
/// range. Levels and zero points that are both converted keep their dequantized values.
inline tensor convert_signedness(const tensor& x, bool is_signed) {
  if (!x || is_signed_integer(x.element()) == is_signed) return x;
  const auto flip_sign_bits = [bytes = x.bytes(), mask = get_sign_mask(x.element())](size_t offset, size_t size) {
    const blob block = bytes.slice(offset, size).materialize();
    std::byte* output = nullptr;
    blob flipped = blob::allocate(size, output);
    const std::byte local_mask = mask;  // a store through `output` may alias the capture
    for (const std::byte element : block.bytes()) *output++ = element ^ local_mask;
    block.release_pages();
    return flipped;
  };
  return make_lazy_tensor(get_narrow_integer_type(bit_width(x.element()), is_signed), x.shape(), 1,
                          x.bytes().block_size(), x, flip_sign_bits);
}

/// Returns `matrix` with `column_count` columns, in which each column of the original occurs `repeat_count` times. The
/// rows are cropped, or padded with zeros.
inline tensor resize_columns(const tensor& matrix, int64_t column_count, int64_t repeat_count = 1) {
  if (!matrix || (matrix.shape()[1] == column_count && repeat_count == 1)) return matrix;
  constexpr int64_t rows_per_unit = 8;  // these end at a byte boundary, whatever the type
  const auto resize_rows = [=](size_t first_unit, size_t unit_count) {
    const element_type element = matrix.element();
    const auto bits = static_cast<unsigned>(bit_width(element));
    const size_t width = byte_width(element);
    const int64_t source_count = matrix.shape()[1];
    const int64_t first_row = static_cast<int64_t>(first_unit) * rows_per_unit;
    const int64_t row_count = std::min(static_cast<int64_t>(unit_count) * rows_per_unit, matrix.shape()[0] - first_row);
    const blob source =
        matrix.bytes()
            .slice(byte_size(element, {first_row, source_count}), byte_size(element, {row_count, source_count}))
            .materialize();
    const tensor_buffer result(element, {row_count, column_count});
    const std::byte* input = source.bytes().data();
    std::byte* output = result.fill_zeros().data();
    for (int64_t row = 0; row < row_count; ++row) {
      for (int64_t column = 0; column < std::min(column_count, source_count * repeat_count); ++column) {
        const size_t from = row * source_count + column / repeat_count;
        const size_t to = row * column_count + column;
        if (width == 0) write_packed_code(output, to, bits, read_packed_code(input, from, bits));
        std::copy_n(input + from * width, width, output + to * width);
      }
    }
    source.release_pages();
    return result.result().bytes();
  };
  const size_t unit_size = byte_size(matrix.element(), {rows_per_unit, column_count});
  return make_lazy_tensor(matrix.element(), {matrix.shape()[0], column_count}, unit_size,
                          matrix.bytes().block_size() / unit_size, matrix, resize_rows);
}

inline tensor transpose_matrix(const tensor& matrix) {
  if (!matrix) return {};
  const auto bits = static_cast<unsigned>(bit_width(matrix.element()));
  if (bits >= 8) return fold_transpose(matrix, {1, 0});
  const integers shape{matrix.shape()[1], matrix.shape()[0]};
  const auto transpose_all = [=](size_t /*first*/, size_t /*count*/) {
    const blob source = matrix.bytes().materialize();
    const tensor_buffer result(matrix.element(), shape);
    const std::byte* input = source.bytes().data();
    std::byte* output = result.fill_zeros().data();
    const size_t row_count = shape[0];
    const size_t column_count = shape[1];
    for (size_t row = 0; row < row_count; ++row) {
      for (size_t column = 0; column < column_count; ++column)
        write_packed_code(output, row * column_count + column, bits,
                          read_packed_code(input, column * row_count + row, bits));
    }
    source.release_pages();
    return result.result().bytes();
  };
  return make_lazy_tensor(matrix.element(), shape, matrix.byte_size(), 1, matrix, transpose_all);
}

/// A tensor of narrow integers in which every byte is `pattern`.
inline tensor make_filled_tensor(element_type element, const integers& shape, std::byte pattern) {
  const auto size = static_cast<int64_t>(byte_size(element, shape));
  return {element, shape, make_splat_tensor(element_type::u8, {size}, blob::copy({&pattern, 1})).bytes()};
}

/// The number of rows (indices of axis 0) to process at once, such that they stay in the cache.
inline size_t get_rows_per_block(const tensor& weights) {
  const size_t byte_count = std::max<size_t>(weights.byte_size(), 1);
  return std::max<size_t>(weights.bytes().block_size() * weights.shape()[0] / byte_count, 1);
}

/// Copies `region` of `weights` into memory as float32, and releases their mapped pages.
inline tensor read_float_region(const tensor& weights, const tensor_region& region) {
  const tensor stored = blockwise_buffer::get_region(weights, region);
  const tensor copy(stored.element(), stored.shape(), stored.bytes().clone());
  stored.bytes().release_pages();
  return copy.as(element_type::f32);
}

/// Whether the largest finite magnitude is 0, or is a normal float16 number even when multiplied by `headroom`.
inline bool is_in_f16_range(const tensor& content, float headroom = 1) {
  constexpr float max_f16 = 65504;
  constexpr float min_normal_f16 = 0x1p-14F;
  float max_magnitude = 0;
  for_each_block(cast_lazily(content, element_type::f32), [&](const tensor& block) {
    for (const float element : std::span(block.data<float>(), block.element_count()))
      max_magnitude = std::abs(element) > max_magnitude && !std::isinf(element) ? std::abs(element) : max_magnitude;
  });
  return max_magnitude * headroom <= max_f16 && (max_magnitude == 0 || max_magnitude >= min_normal_f16);
}

}  // namespace nnx::detail

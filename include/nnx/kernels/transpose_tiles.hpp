#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <nnx/kernels/strided_loop.hpp>

/// Cache-blocked inner loops of `strided_copy`. In each `level`, operand 0 is the destination and operand 1 the source.
namespace nnx::kernel {

/// The number of rows and of columns in a tile.
inline constexpr int64_t tile_size = 16;

/// Transposes one tile of 4-byte elements. The fixed size and the stack buffers let the compiler use vector shuffles.
/// Strides and offsets are in bytes. The source is prefetched at `prefetch_offset`, because the hardware prefetcher
/// does not predict these strides.
inline void transpose_tile(std::byte* destination, int64_t destination_stride, const std::byte* source,
                           const int64_t* line_offsets, int64_t prefetch_offset) {
  std::uint32_t source_tile[tile_size][tile_size];
  std::uint32_t transposed_tile[tile_size][tile_size];
  for (int64_t line = 0; line < tile_size; ++line) {
    __builtin_prefetch(source + line_offsets[line] + prefetch_offset, 0, 2);
    std::memcpy(source_tile[line], source + line_offsets[line], sizeof source_tile[0]);
  }
  for (int64_t line = 0; line < tile_size; ++line) {
    for (int64_t i = 0; i < tile_size; ++i) transposed_tile[line][i] = source_tile[i][line];
  }
  for (int64_t line = 0; line < tile_size; ++line)
    std::memcpy(destination + line * destination_stride, transposed_tile[line], sizeof source_tile[0]);
}

/// Copies a 2-D plane of `Width`-byte elements tile by tile, so that a transposition stays in the cache.
template <size_t Width>
void copy_plane(std::byte* destination, const std::byte* source, strided_loop::level rows,
                strided_loop::level columns) {
  constexpr int64_t width = Width;
  constexpr int64_t tile = tile_size;
  const bool is_transposition = Width == 4 && rows.steps[1] == 1 && columns.steps[0] == 1;
  int64_t line_offsets[tile]{};
  for (int64_t line = 0; line < tile && is_transposition; ++line) line_offsets[line] = line * columns.steps[1] * width;
  const int64_t block_width = rows.size == 1 ? columns.size : tile;
  // Within a band of rows, the source is read contiguously while the destination's cache lines stay resident.
  constexpr int64_t band_height = 8 * tile;
  for (int64_t band_start = 0; band_start < rows.size; band_start += band_height) {
    for (int64_t left = 0; left < columns.size; left += block_width) {
      const int64_t right = std::min(left + block_width, columns.size);
      const int64_t prefetch_offset =
          right + 2 * tile <= columns.size ? (2 * tile * columns.steps[1] + tile - 1) * width : 0;
      for (int64_t top = band_start; top < std::min(band_start + band_height, rows.size); top += tile) {
        if (is_transposition && top + tile <= rows.size && right - left == tile) {
          transpose_tile(destination + (top * rows.steps[0] + left) * width, rows.steps[0] * width,
                         source + (top + left * columns.steps[1]) * width, line_offsets, prefetch_offset);
          continue;
        }
        for (int64_t row = top; row < std::min(top + tile, rows.size); ++row) {
          for (int64_t column = left; column < right; ++column) {
            std::memcpy(destination + (row * rows.steps[0] + column * columns.steps[0]) * width,
                        source + (row * rows.steps[1] + column * columns.steps[1]) * width, Width);
          }
        }
      }
    }
  }
}

/// Transposes 4-byte elements in full tiles when the innermost axis of the destination, `columns`, is shorter than a
/// tile, as the spatial axes of a filter are. Each tile then extends across the next outer axis, `groups`.
inline void transpose_grouped(std::byte* destination, const std::byte* source, strided_loop::level rows,
                              strided_loop::level groups, strided_loop::level columns) {
  constexpr int64_t width = 4;
  constexpr int64_t prefetch_group_count = 4;
  int64_t line_offsets[tile_size];
  for (int64_t left = 0; left < groups.size * columns.size; left += tile_size) {
    for (int64_t line = 0; line < tile_size; ++line)
      line_offsets[line] =
          width * ((left + line) / columns.size * groups.steps[1] + (left + line) % columns.size * columns.steps[1]);
    const bool can_prefetch = (left + tile_size) / columns.size + prefetch_group_count < groups.size;
    for (int64_t top = 0; top < rows.size; top += tile_size)
      transpose_tile(destination + width * (top * rows.steps[0] + left), width * rows.steps[0], source + width * top,
                     line_offsets, can_prefetch ? width * (prefetch_group_count * groups.steps[1] + tile_size - 1) : 0);
  }
}

}  // namespace nnx::kernel

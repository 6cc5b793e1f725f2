#pragma once

#include <nnx/graph/tensor.hpp>

/// Splat and sparse constants. They are materialized block by block, because the expanded size can far exceed the
/// stored size.
namespace nnx::detail {

/// `generate(first, count)` returns consecutive elements. `stored_size` is the number of bytes that the file has for
/// them all.
inline tensor make_lazy_constant(element_type element, const integers& shape, size_t stored_size,
                                 lazy_buffer::row_generator generate) {
  constexpr size_t max_eager_size = 4096;
  constexpr size_t max_plausible_ratio = 64;
  const size_t size = byte_size(element, shape);
  const size_t width = byte_width(element);
  if (width == 0 || bit_width(element) < 8) decline("nnx cannot fill a tensor with elements of type ", element);
  if (size <= max_eager_size) return {element, shape, generate(0, size / width)};
  const auto store = std::make_shared<lazy_buffer>(width, stream_block_size / width, 1, std::move(generate));
  store->is_expanded = size / max_plausible_ratio > stored_size;
  if (store->is_expanded && size > max_expanded_bytes)
    fail("a splat or sparse constant of ", element, shape, " expands to ", size, " bytes; the maximum is ",
         max_expanded_bytes);
  return {element, shape, blob(store, size)};
}

/// The `stored` elements, followed by repetitions of the last one. All zeros if there are none.
inline tensor make_splat_tensor(element_type element, const integers& shape, const blob& stored = {}) {
  const size_t width = byte_width(element);
  if (!stored.empty() && (width == 0 || stored.size() % width != 0))
    fail("constant data size (", stored.size(), " bytes) is not a multiple of the element size (", width, " bytes)");
  return make_lazy_constant(
      element, shape, stored.size(), [prefix = stored.materialize(), width](size_t first, size_t count) {
        std::byte* out = nullptr;
        blob block = blob::allocate(count * width, out);
        const byte_span prefix_bytes = prefix.bytes();
        if (prefix_bytes.empty() || count == 0) {
          std::fill_n(out, count * width, std::byte{0});
          return block;
        }
        const size_t source_offset = std::min(first * width, prefix_bytes.size() - width);
        const size_t copied_size = std::min(prefix_bytes.size() - source_offset, block.size());
        std::copy_n(&prefix_bytes[source_offset], copied_size, out);
        const size_t last_element_offset = copied_size - width;
        // Each copy doubles the run of repeated elements.
        for (size_t filled_size = copied_size; filled_size < block.size();
             filled_size += filled_size - last_element_offset)
          std::copy_n(out + last_element_offset,
                      std::min(filled_size - last_element_offset, block.size() - filled_size), out + filled_size);
        return block;
      });
}

/// All zeros, except for one of `entries` at each of `flat_indices`.
inline tensor make_sparse_tensor(element_type element, const integers& shape, const integers& flat_indices,
                                 const blob& entries) {
  const size_t width = byte_width(element);
  if (flat_indices.size() * width != entries.size())
    fail("a sparse tensor of ", element, " has ", flat_indices.size(), " indices, but ", entries.size(),
         " bytes of values");
  const integers order =
      argsort(flat_indices.size(), [&](int64_t a, int64_t b) { return flat_indices[a] < flat_indices[b]; });
  const auto fill = [=, sorted_indices = permute(flat_indices, order), stored_entries = entries.materialize()](
                        size_t first, size_t count) {
    const tensor_buffer block(element, {static_cast<int64_t>(count)});
    block.fill_zeros();
    const int64_t* next = std::lower_bound(sorted_indices.begin(), sorted_indices.end(), static_cast<int64_t>(first));
    for (; next != sorted_indices.end() && static_cast<size_t>(*next) < first + count; ++next)
      std::copy_n(&stored_entries.bytes()[order[next - sorted_indices.begin()] * width], width,
                  block.data() + (*next - first) * width);
    return block.result().bytes();
  };
  return make_lazy_constant(element, shape, entries.size(), fill);
}

}  // namespace nnx::detail

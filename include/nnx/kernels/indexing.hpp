#pragma once

#include <nnx/kernels/strided_loop.hpp>
#include <span>
#include <utility>

/// Converts the index operands of gather and scatter ops to flat indices.
namespace nnx::kernel {

/// Converts `index`, which counts from the end if negative, to the range [0, `size`). Throws `error` if it is out of
/// range.
inline int64_t checked_index(int64_t index, int64_t size) {
  if (index < -size || index >= size) fail("index ", index, " is out of range for an axis of size ", size);
  return index < 0 ? index + size : index;
}

/// Returns the flat index in a tensor of `shape` that each element of `indices` selects, as in `gather_elements`.
inline integers compute_element_indices(const integers& shape, const tensor& indices, int64_t axis) {
  const integers strides = get_dense_strides(shape);
  integers flat_indices = indices.to_vector<int64_t>();
  integers coordinates(shape.size());
  for (int64_t& flat_index : flat_indices) {
    flat_index = checked_index(flat_index, shape[axis]) * strides[axis];
    for (int64_t other = 0; other < std::ssize(shape); ++other) {
      if (other != axis) flat_index += checked_index(coordinates[other], shape[other]) * strides[other];
    }
    advance(coordinates, indices.shape());
  }
  return flat_indices;
}

/// Returns the row that each coordinate tuple in the last axis of `indices` selects, as in `gather_nd`.
inline integers compute_row_indices(const integers& shape, const tensor& indices, int64_t batch_rank) {
  const int64_t tuple_size = indices.shape().back();
  const integers components = indices.to_vector<int64_t>();
  const int64_t tuple_count = product(std::span(indices.shape()).first(indices.rank() - 1));
  integers rows(tuple_size == 0 ? check_list_length(tuple_count) : tuple_count);
  const int64_t batch_count = product(std::span(shape).first(batch_rank));
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    rows[i] = i / (std::ssize(rows) / batch_count);
    for (int64_t k = 0; k < tuple_size; ++k) {
      rows[i] = rows[i] * shape[batch_rank + k] + checked_index(components[i * tuple_size + k], shape[batch_rank + k]);
    }
  }
  return rows;
}

/// Returns `x` as a matrix whose rows are the indexed axes, and the rows that `indices` selects.
inline std::pair<tensor, integers> get_matrix_and_row_indices(const tensor& x, const tensor& indices,
                                                              int64_t batch_rank) {
  const std::span<const int64_t> shape = x.shape();
  const int64_t indexed_rank = batch_rank + indices.shape().back();
  return {x.with_shape({product(shape.first(indexed_rank)), product(shape.subspan(indexed_rank))}),
          compute_row_indices(x.shape(), indices, batch_rank)};
}

}  // namespace nnx::kernel

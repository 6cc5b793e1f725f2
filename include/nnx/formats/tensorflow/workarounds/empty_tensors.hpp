#pragma once

#include <nnx/legalize/reduce_rank.hpp>

namespace nnx::formats::tensorflow {

/// The scatter kernels fail if there are indices but the updates are empty. Returns the three inputs of a scatter, with
/// `indices` and `updates` cut to zero rows at run time if the updated slices have no elements.
inline values drop_indices_of_empty_updates(value x, value indices, value updates) {
  const int64_t index_depth = indices.size(-1).value();
  if (product(std::span(x.shape()).subspan(index_depth)).is_static()) return {x, indices, updates};
  const value row_count =
      make_axes_product(indices, 0, indices.rank() - 1) * ops::min(make_axes_product(x, index_depth, x.rank()), 1.0);
  return {x, make_slice(make_reshape(indices, {-1, index_depth}), 0, 0, row_count),
          make_dynamic_reshape(updates, {row_count, make_shape(x, index_depth)})};
}

/// ArgMax and ArgMin fail on an empty axis, which ONNX's Hardmax allows, so this pads such an axis to size 1. A pad
/// that adds no elements does not copy its input.
inline value pad_empty_axis(value x, int64_t axis) {
  if (x.size(axis).is_static() && x.size(axis) != 0) return x;
  vec<size_segment> pads(2 * x.rank(), 0);
  pads[x.rank() + axis] = 1 - make_dim(x, axis);
  return make(ops::pad{}, {x, clipped(make_size_list(x.owner(), pads), 0, 1)});
}

}  // namespace nnx::formats::tensorflow

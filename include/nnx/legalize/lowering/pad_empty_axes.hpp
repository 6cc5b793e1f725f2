#pragma once

#include <nnx/ops/activation.hpp>
#include <nnx/ops/pad.hpp>

/// For kernels that fail on an empty tensor.
namespace nnx::lowering {

inline bool may_be_zero(const dim& size) { return !(size - 1).is_non_negative(); }

/// Pads each empty axis in the range [`begin_axis`, `end_axis`) with zeros to `min_size`. That is a list of one
/// element, 0 or 1, and is 1 if it is omitted.
inline value pad_empty_axes(value x, int64_t begin_axis, int64_t end_axis, value min_size = {}) {
  dims shape = x.shape();
  for (int64_t axis = begin_axis; axis < end_axis; ++axis) {
    if (may_be_zero(shape[axis])) shape[axis] = dim::unknown();
  }
  if (shape == x.shape()) return x;
  builder& build = x.owner();
  const value sizes = make_shape(x, begin_axis, end_axis);
  const value pads = make_size_list(
      build, {build.make_i64_list(integers(x.rank() + begin_axis, 0)), min_size ? min_size - sizes : 1 - sizes,
              build.make_i64_list(integers(x.rank() - end_axis, 0))});
  // An unknown size is simpler than the inferred expression.
  return build.add_typed(ops::pad{}, {x, make(ops::clip{}, {pads, make_scalar_like(pads, 0)})},
                         {{x.element(), shape}})[0];
}

}  // namespace nnx::lowering

#pragma once

#include <nnx/ops/slicing.hpp>

namespace nnx::formats::tensorflow {

/// TensorFlow's shape inference evaluates a StridedSlice of a shape vector with its own code, which fails to load the
/// graph unless `0 <= begin <= end <= length`. Returns an equivalent value that meets this, or an absent value if the
/// node already does.
inline value normalize_shape_slice(const node_call& node) {
  const auto& slice = *node.as<ops::slice>();
  const value x = node[0];
  if (!can_hold_dims(x.known()) || x.rank() != 1 || !x.known().is_static() || slice.axes.size() != 1 ||
      !node[1].is_constant() || !node[2].is_constant())
    return {};
  const int64_t start = node[1].to_integers()[0];
  const int64_t end = node[2].to_integers()[0];
  const slice_range range(x.size(0).value(), start, end, slice.steps[0]);
  if (range.step > 0) {
    const bool is_normalized = range.first == start && range.end() == end && range.step == slice.steps[0];
    return is_normalized ? value() : make_slice(x, 0, range.first, range.end(), range.step);
  }
  if (!x.known().is_small()) return {};
  integers indices;
  for (int64_t i = 0; i < range.count; ++i) indices.push_back(range.first + i * range.step);
  return make_gather(x, 0, indices);
}

}  // namespace nnx::formats::tensorflow

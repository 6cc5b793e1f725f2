#pragma once

#include <nnx/legalize/reduce_rank.hpp>

/// An elementwise kernel merges the adjacent axes that each input either has or broadcasts, and fails if more than five
/// remain.
namespace nnx::formats::tensorflow {

/// An upper bound on the number of axes that remain after merging. A dynamic dimension that differs from the output's
/// may or may not be 1, so it counts as a separate axis.
inline int count_broadcast_axes(const node_call& node) {
  const value y = node.output();
  int axis_count = 0;
  vec<bool> last_pattern;
  for (const int64_t axis : remove_unit_axes(make_index_range(0, y.rank()), y.shape())) {
    vec<bool> pattern;
    bool is_pattern_known = true;
    for (const value& x : node.inputs()) {
      const dim size = x && axis >= y.rank() - x.rank() ? x.size(axis - y.rank()) : dim(1);
      pattern.push_back(size == 1);
      is_pattern_known = is_pattern_known && (size == 1 || size == y.size(axis));
    }
    if (!is_pattern_known) pattern.clear();
    if (pattern != std::exchange(last_pattern, pattern) || !is_pattern_known) ++axis_count;
  }
  return axis_count;
}

/// Recomputes an elementwise node whose broadcast exceeds that limit. Returns no values for any other node.
inline values limit_broadcast_rank(const node_call& node) {
  constexpr int max_rank = 5;
  if (node.node().op.kind() != op_kind::elementwise || node.as<ops::clip>() != nullptr ||
      !node.output().known().has_rank() || node.output().rank() <= max_rank || count_broadcast_axes(node) <= max_rank)
    return {};
  const values operands = node.inputs();
  if (std::ranges::all_of(operands, [](const value& x) { return x.known().is_static(); }))
    return reduce_rank(node, max_rank);
  // With dynamic dimensions, every input is expanded to the output's shape and flattened.
  value broadcast_first = node[0];
  for (const value& x : node.inputs(1)) broadcast_first = make_expand(broadcast_first, {make_shape(x)});
  values inputs{make_reshape(broadcast_first, {-1})};
  for (const value& x : node.inputs(1))
    inputs.push_back(make_reshape(make_expand(x, {make_shape(broadcast_first)}), {-1}));
  return {make_dynamic_reshape(make(node.node().op, inputs), {make_shape(broadcast_first)})};
}

}  // namespace nnx::formats::tensorflow

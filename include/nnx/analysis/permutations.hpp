#pragma once

#include <algorithm>
#include <array>
#include <nnx/ops/channels_last.hpp>
#include <nnx/ops/shape.hpp>
#include <optional>
#include <span>
#include <utility>

/// Determines how a permutation of axes commutes with a reshape.
namespace nnx::detail {

/// Returns `permutation` without the axes that have size 1 in `shape`.
inline integers remove_unit_axes(integers permutation, const dims& shape) {
  permutation.erase_if([&](int64_t axis) { return shape[axis] == 1; });
  return permutation;
}

/// Partitions the axes of two shapes with equal element counts into groups: the shortest runs of axes that hold the
/// same elements in both. Returns the group index of each axis of `a` and of `b`; it is -1 for a unit axis.
inline std::pair<integers, integers> find_axis_groups(const dims& a, const dims& b) {
  const std::array<const dims*, 2> shapes{&a, &b};
  const std::array<integers, 2> axes{remove_unit_axes(make_index_range(0, std::ssize(a)), a),
                                     remove_unit_axes(make_index_range(0, std::ssize(b)), b)};
  std::array<integers, 2> groups{integers(a.size(), -1), integers(b.size(), -1)};
  std::array<size_t, 2> next{};
  std::array<dim, 2> group_sizes{1, 1};
  for (int64_t group = 0; next[0] < axes[0].size() || next[1] < axes[1].size();) {
    const bool are_static = group_sizes[0].is_static() && group_sizes[1].is_static();
    const bool is_first_smaller = are_static ? group_sizes[0].value() <= group_sizes[1].value()
                                             : divide_exactly(group_sizes[1], group_sizes[0]).has_value();
    const size_t operand = next[1] == axes[1].size() || (is_first_smaller && next[0] < axes[0].size()) ? 0 : 1;
    const int64_t axis = axes[operand][next[operand]++];
    groups[operand][axis] = group;
    group_sizes[operand] = group_sizes[operand] * (*shapes[operand])[axis];
    if (group_sizes[0] != group_sizes[1]) continue;
    group_sizes = {1, 1};
    ++group;
  }
  return {groups[0], groups[1]};
}

/// Returns the permutation of the shape `to` that gives the same element order as the shape `from` transposed by
/// `permutation`. Returns nothing if `permutation` splits or reorders the axes of a group.
inline std::optional<integers> propagate_permutation_through_view(const dims& from, const dims& to,
                                                                  const integers& permutation) {
  if (from.contains(0) || to.contains(0)) return std::nullopt;
  const auto [from_groups, to_groups] = find_axis_groups(from, to);
  const integers non_unit_axes = remove_unit_axes(permutation, from);
  if (is_identity_permutation(non_unit_axes)) return make_index_range(0, std::ssize(to));
  integers result;
  integers visited_groups;
  for (size_t i = 0; i < non_unit_axes.size(); ++i) {
    const int64_t group = from_groups[non_unit_axes[i]];
    if (i > 0 && group == from_groups[non_unit_axes[i - 1]] && non_unit_axes[i] > non_unit_axes[i - 1]) continue;
    if (visited_groups.contains(group)) return std::nullopt;
    visited_groups.push_back(group);
    for (int64_t axis = 0; axis < std::ssize(to); ++axis) {
      if (to_groups[axis] == group) result.push_back(axis);
    }
  }
  // A unit axis can be inserted anywhere. A leading one stays in front, a trailing one follows the highest axis, and
  // any other precedes the next axis.
  for (int64_t axis = std::ssize(to); axis-- > 0;) {
    if (result.contains(axis)) continue;
    if (product(std::span(to).first(axis)) == 1) {
      result.insert(result.begin(), axis);
    } else if (axis + 1 == std::ssize(to)) {
      result.insert(std::ranges::max_element(result) + 1, axis);
    } else {
      result.insert(std::ranges::find(result, axis + 1), axis);
    }
  }
  return result;
}

/// Whether `make_constant_view` can reshape a value of shape `from` to the shape `to`.
inline bool has_constant_view(const dims& from, const dims& to) {
  return is_static(to) || find_constant_reshape_sizes({{}, from}, to);
}

/// Reshapes `x` to `shape` with constant sizes. Returns an omitted value if the sizes must be computed at run time.
inline value make_constant_view(value x, const dims& shape) {
  if (x.known().optional_shape == shape) return x;
  if (is_static(shape)) return make_reshape(x, get_static_sizes(shape));
  const auto sizes = find_constant_reshape_sizes(x.known(), shape);
  return sizes ? make(ops::reshape{.zero_copies_dim = true}, {x, x.owner().make_i64_list(*sizes)}) : value();
}

/// Whether `x` is produced by an op that only changes the shape.
inline bool is_view(value x) { return x.producer().kind == role::op && x.producer().op.kind() == op_kind::view; }

}  // namespace nnx::detail

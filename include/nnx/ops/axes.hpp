#pragma once

#include <nnx/ir/builder.hpp>
#include <string_view>

/// Helpers that type rules use to check and transform axes and dimensions.
namespace nnx {

namespace detail {

/// Throws `error` unless `axis` is in [0, `rank`). The axis attributes of core ops are not negative.
inline void check_axis(int64_t axis, int64_t rank) {
  if (axis < 0 || axis >= rank) fail("axis ", axis, " is out of range for rank ", rank);
}

/// Returns, for each of `rank` axes, whether it is in `axes`. Throws `error` for an invalid or repeated axis.
inline vec<bool> make_axis_mask(const integers& axes, int64_t rank) {
  vec<bool> mask(rank);
  for (const int64_t axis : axes) {
    check_axis(axis, rank);
    if (mask[axis]) fail("axis ", axis, " is listed twice");
    mask[axis] = true;
  }
  return mask;
}

}  // namespace detail

/// Converts each of `axes`, which count from the end if negative, to the range [0, `rank`).
inline integers normalize_axes(integers axes, int64_t rank) {
  for (int64_t& axis : axes) axis = tensor_type::normalize_axis(axis, rank);
  return axes;
}

namespace detail {

/// Implements `reorder` for an op with one `axis` attribute.
template <class Op>
values permute_axis_attribute(Op operation, const call& in, const integers& permutation) {
  operation.axis = invert_permutation(permutation)[operation.axis];
  return make_all(operation, in.inputs());
}

/// Returns `shape` without `axes` or, with `keep_dims`, with size 1 at `axes`.
inline dims get_reduced_shape(const dims& shape, const integers& axes, bool keep_dims) {
  const vec<bool> is_reduced = make_axis_mask(axes, std::ssize(shape));
  dims result;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (keep_dims || !is_reduced[axis]) result.push_back(is_reduced[axis] ? 1 : shape[axis]);
  }
  return result;
}

/// Throws `error` unless `operand` has the rank `expected`. `description` names the operand in the message.
inline void check_operand_rank(const fact& operand, int64_t expected, std::string_view description) {
  if (operand.rank() != expected) fail(description, " has rank ", operand.rank(), "; expected ", expected);
}

/// Throws `error` if `a` and `b` are static and differ. `description` names both in the message.
inline void require_same_size(const dim& a, const dim& b, std::string_view description) {
  if (a.is_static() && b.is_static() && a != b) fail(description, " differ: ", a, " and ", b);
}

/// Converts an element of a shape operand to a dimension. A symbolic element that may be negative, such as the -1 of a
/// reshape, becomes unknown.
inline dim to_size(const dim& element) {
  return element.is_static() || element.is_non_negative() ? element : dim::unknown();
}

}  // namespace detail

}  // namespace nnx

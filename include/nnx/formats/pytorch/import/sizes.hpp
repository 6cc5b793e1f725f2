#pragma once

#include <nnx/legalize/lowering/common.hpp>
#include <nnx/legalize/lowering/import_math.hpp>
#include <nnx/ops/all.hpp>

/// Helpers for sizes that may be computed at run time. One size is an `i64` list of one element.
namespace nnx::formats::pytorch {

using lowering::cast_to_i64;
using size_list = vec<size_segment>;

/// Converts a number of rank 0 to a list of one element. It undoes the reshape that ends each rule for numbers.
inline value to_one_element_list(value x) {
  const bool is_reshaped_list =
      x.get_producer_as<ops::reshape>() != nullptr && x.input(0).known().optional_shape == dims{1};
  return is_reshaped_list ? x.input(0) : make_reshape(x, {1});
}

inline size_segment to_size_segment(value x) {
  return x.is_constant() ? size_segment(x.constant().item<int64_t>()) : cast_to_i64(to_one_element_list(x));
}

/// What is known of a segment of one size.
inline dim to_dim(const size_segment& size) { return size.list ? size.list.known().elements()[0] : dim(size.number); }

/// Integer division that rounds down. It keeps the symbolic value of a size where it can.
inline value make_floor_quotient(value a, value b) {
  constexpr int64_t max_shift = 1 << 20;
  const std::optional<double> divisor = b.get_scalar();
  if (divisor > 0 && a.known().symbolic_elements && a.known().symbolic_elements->size() == 1) {
    // Truncation equals the floor once the dividend is shifted to be non-negative.
    for (int64_t shift = 0; shift <= max_shift; shift = 2 * shift + 1) {
      if ((to_dim(a) + dim(b.constant().item<int64_t>()) * shift).is_non_negative())
        return shift == 0 ? a / b : (a + b * shift) / b - shift;
    }
  }
  return is_unsigned_integer(a.element()) ? a / b : lowering::make_floor_divide(a, b);
}

inline value flatten(value x) {
  return x.rank() == 1 ? x : make_dynamic_reshape(x, {make_axes_product(x, 0, x.rank())});
}

/// Merges the axes [`first`, `last`) of `x` into one.
inline value merge_axes(value x, int64_t first, int64_t last) {
  return last == first + 1 ? x
                           : make_dynamic_reshape(
                                 x, {make_shape(x, 0, first), make_axes_product(x, first, last), make_shape(x, last)});
}

/// Replaces `axis` of `x` by axes with `sizes`.
inline value split_axis(value x, int64_t axis, size_list sizes) {
  sizes.insert(sizes.begin(), make_shape(x, 0, axis));
  sizes.emplace_back(make_shape(x, axis + 1));
  return make_dynamic_reshape(x, sizes);
}

inline value reshape_like(value x, value prototype) {
  return x.shape() == prototype.shape() ? x : make_dynamic_reshape(x, {make_shape(prototype)});
}

/// Broadcasts `x` against the list `shape`. Leading axes of size 1 that `shape` lacks are dropped, as in an assignment.
inline value broadcast_to(value x, value shape) {
  const dims sizes = shape.known().elements();
  x = make_squeeze(x, make_index_range(0, x.rank() - std::ssize(sizes)));
  return x.shape() == sizes ? x : make_expand(x, {shape});
}

inline value broadcast_like(value x, value prototype) { return broadcast_to(x, make_shape(prototype)); }

/// Broadcasts all of `list` to their common shape.
inline values broadcast_together(values list) {
  value prototype = list[0];
  for (const value& x : list) {
    if (broadcast_shapes(prototype.shape(), x.shape()) != prototype.shape())
      prototype = make_expand(prototype, {make_shape(x)});
  }
  for (value& x : list) x = broadcast_like(x, prototype);
  return list;
}

/// A tensor of the type of `prototype` and the shape `sizes`, filled with `number`.
inline value make_filled(value prototype, double number, const size_list& sizes) {
  return make_expand(make_scalar_like(prototype, number), sizes);
}
inline value make_filled_like(value prototype, double number) {
  return broadcast_like(make_scalar_like(prototype, number), prototype);
}

/// The indices of `axis` of `x`, in a shape that broadcasts along that axis.
inline value make_axis_indices(value x, int64_t axis) {
  return align_with_axis(make_range(make_dim(x, axis)), x.axis(axis), x.rank());
}

/// The indices [window, element] of `count` windows of `size` elements.
inline value make_window_indices(value count, int64_t size, int64_t step, int64_t dilation = 1) {
  const value offsets = make_range(count.owner().make_i64_list({size})) * dilation;
  return make_unsqueeze(make_range(count) * step, {1}) + offsets;
}

inline integers list_axes(value x) { return make_index_range(0, x.rank()); }

inline value swap_axes(value x, int64_t first, int64_t second) {
  integers permutation = list_axes(x);
  std::swap(permutation[x.axis(first)], permutation[x.axis(second)]);
  return make_transpose(x, permutation);
}

/// Transposes `x` so that each of `sources` becomes the corresponding one of `destinations`.
inline value move_axes(value x, const integers& sources, const integers& destinations) {
  if (sources.size() != destinations.size()) fail("cannot move the axes ", sources, " to ", destinations);
  const vec<bool> is_moved = make_axis_mask(normalize_axes(sources, x.rank()), x.rank());
  const vec<bool> is_destination = make_axis_mask(normalize_axes(destinations, x.rank()), x.rank());
  integers permutation(x.rank());
  for (size_t i = 0; i < sources.size(); ++i) permutation[x.axis(destinations[i])] = x.axis(sources[i]);
  for (int64_t axis = 0, next = 0; axis < x.rank(); ++axis) {
    if (is_destination[axis]) continue;
    while (is_moved[next]) ++next;
    permutation[axis] = next++;
  }
  return make_transpose(x, permutation);
}

/// Counts the true elements of `mask` along its last axis.
inline value count_along_last_axis(value mask) {
  return cast_to_i64(reduced(reducer::sum, lowering::cast_to_i32(mask), {-1}, /*keep_dims=*/false));
}

}  // namespace nnx::formats::pytorch

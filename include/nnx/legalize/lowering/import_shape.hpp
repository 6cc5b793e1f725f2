#pragma once

#include <nnx/legalize/lowering/common.hpp>

/// Imports TensorFlow's and TFLite's slice, pad and data movement ops.
namespace nnx::lowering {

/// If `requested_axes` is empty, every axis of size 1 is removed.
inline values import_squeeze(const call& node, const integers& requested_axes) {
  const value x = node[0];
  integers axes = requested_axes;
  for (int64_t axis = 0; requested_axes.empty() && axis < x.rank(); ++axis) {
    if (x.size(axis).value() == 1) axes.push_back(axis);
  }
  return {make_squeeze(x, axes)};
}

/// Element `index` of a rank-1 tensor, as a list of one element.
inline value get_list_entry(value list, int64_t index) { return make_slice(list, 0, index, index + 1); }

/// A size of -1 selects up to the end of its axis.
inline values import_slice(const call& node) {
  const value x = node[0];
  const value starts = cast_to_i64(node[1]);
  const value sizes = cast_to_i64(node[2]);
  const value ends = where(sizes < 0, node.owner().constant(tensor::scalar(slice_to_end)), starts + sizes);
  return make_all(ops::slice{make_index_range(0, x.rank()), integers(x.rank(), 1)}, {x, starts, ends});
}

/// The masks of a strided slice. Bit `i` refers to entry `i` of the bounds, which is not axis `i` after an ellipsis or
/// a new axis.
struct slice_masks {
  int64_t begin, end, ellipsis, new_axis, shrink;
  /// TFLite's `offset`: each end is a distance from the clamped start, and the end mask has no effect.
  bool has_relative_ends = false;
};

/// Slices `axis` from `start`, clamped to the axis, to that position plus `length`.
inline value slice_by_length(value x, int64_t axis, value start, value length, int64_t step) {
  const value size = make_dim(x, axis);
  // The start is clamped to [0, size] in a forward slice, and to [-1, size - 1] in a backward one.
  const double min_start = step > 0 ? 0 : -1;
  const value first = ops::min(ops::max(where(start < 0, start + size, start), min_start), size + min_start);
  const value end = first + length;
  return make_slice(x, axis, first, where(end < 0, x.owner().make_i64_list({slice_to_start}), end), step);
}

inline value make_strided_slice(value x, value starts, value ends, const integers& steps, const slice_masks& masks) {
  constexpr int64_t mask_bit_count = 32;
  const auto has_bit = [](int64_t mask, int64_t index) { return index < mask_bit_count && ((mask >> index) & 1) != 0; };
  int64_t ellipsis_rank = x.rank();
  for (int64_t i = 0; i < std::ssize(steps); ++i) {
    if (!has_bit(masks.ellipsis, i) && !has_bit(masks.new_axis, i)) --ellipsis_rank;
  }
  for (int64_t i = 0, axis = 0; i < std::ssize(steps); ++i) {
    const bool is_forward = steps[i] > 0;
    const bool ignores_start = has_bit(masks.begin, i);
    const bool ignores_end = has_bit(masks.end, i);
    const int64_t default_start = is_forward ? 0 : -1;
    const int64_t default_end = is_forward ? slice_to_end : slice_to_start;
    if (has_bit(masks.ellipsis, i)) {
      axis += std::exchange(ellipsis_rank, 0);
    } else if (has_bit(masks.new_axis, i)) {
      x = make_unsqueeze(x, {axis++});
    } else if (has_bit(masks.shrink, i)) {
      x = make_gather(x, axis, ignores_start ? make_scalar_like(starts, 0) : make_gather_item(starts, 0, i));
    } else if (masks.has_relative_ends) {
      const value start = ignores_start ? x.owner().make_i64_list({default_start}) : get_list_entry(starts, i);
      x = slice_by_length(x, axis++, start, get_list_entry(ends, i), steps[i]);
    } else {
      const size_segment start = ignores_start ? size_segment(default_start) : get_list_entry(starts, i);
      size_segment end = ignores_end ? size_segment(default_end) : get_list_entry(ends, i);
      // A backward slice that starts before the axis is empty, whereas `ops::slice` would select the first element.
      if (!is_forward && start.list) {
        const value end_list = make_size_list(x.owner(), {end});
        end = where(start.list < -make_dim(x, axis), make_scalar_like(end_list, 0), end_list);
      }
      if (steps[i] != 1 || !ignores_start || !ignores_end) x = make_slice(x, axis, start, end, steps[i]);
      ++axis;
    }
  }
  return x;
}

/// One of the sizes may be -1, which stands for the remainder of the axis.
inline values import_split_v(const call& node) {
  const value x = node[0];
  const int64_t axis = x.axis(node[2].constant().item<int64_t>());
  integers sizes = node[1].to_integers();
  if (int64_t* remainder = std::ranges::find(sizes, -1); remainder != sizes.end()) {
    *remainder = 0;
    *remainder = checked_subtract(x.size(axis).value(), std::ranges::fold_left(sizes, int64_t{0}, checked_add));
  }
  return make_all(ops::split{axis, sizes}, {x});
}

inline values make_unstack(value x, int64_t axis, int64_t count) {
  values slices = make_even_split(x, axis, count);
  for (value& slice : slices) slice = make_squeeze(slice, {axis});
  return slices;
}

/// Converts padding from one `[begin, end]` pair for each axis to the core's form: all begins, then all ends.
inline value convert_pad_pairs(value pairs) { return make_reshape(make_transpose(cast_to_i64(pairs), {1, 0}), {-1}); }

inline values import_pad(const call& node) {
  const value fill_value = node[2];
  return make_all(ops::pad{},
                  {node[0], convert_pad_pairs(node[1]), fill_value ? reshape_to_scalar(fill_value) : value()});
}

inline values import_space_to_batch(const call& node) {
  const integers block_shape = node[1].to_integers();
  const value paddings = node[2];
  const int64_t spatial_rank = std::ssize(block_shape);
  const value all_paddings = make_pad(paddings, {1, 0}, {node[0].rank() - spatial_rank - 1, 0});
  const value x = make(ops::pad{}, {node[0], convert_pad_pairs(all_paddings)});
  // Each spatial axis is split into [size / block, block], and the block axes move in front of the batch axis.
  vec<size_segment> split_shape{make_dim(x, 0)};
  vec<size_segment> output_shape{make_dim(x, 0) * product(block_shape)};
  integers block_axes;
  integers outer_axes{0};
  for (int64_t i = 0; i < spatial_rank; ++i) {
    output_shape.emplace_back(make_dim(x, i + 1) / block_shape[i]);
    split_shape.append({output_shape.back(), block_shape[i]});
    outer_axes.push_back(2 * i + 1);
    block_axes.push_back(2 * i + 2);
  }
  split_shape.emplace_back(make_shape(x, spatial_rank + 1));
  output_shape.emplace_back(make_shape(x, spatial_rank + 1));
  integers permutation = block_axes;
  permutation.append(outer_axes);
  permutation.append(make_index_range(2 * spatial_rank + 1, x.rank() + spatial_rank));
  return {make_dynamic_reshape(make_transpose(make_dynamic_reshape(x, split_shape), permutation), output_shape)};
}

inline values import_batch_to_space(const call& node) {
  const value x = node[0];
  const integers block_shape = node[1].to_integers();
  const int64_t spatial_rank = std::ssize(block_shape);
  // The batch axis is split into [block..., batch], and each block axis moves behind its spatial axis.
  const value batch_size = make_dim(x, 0) / product(block_shape);
  vec<size_segment> uncropped_shape{batch_size};
  integers permutation{spatial_rank};
  for (int64_t i = 0; i < spatial_rank; ++i) {
    uncropped_shape.emplace_back(make_dim(x, i + 1) * block_shape[i]);
    permutation.append({spatial_rank + 1 + i, i});
  }
  uncropped_shape.emplace_back(make_shape(x, spatial_rank + 1));
  permutation.append(make_index_range(2 * spatial_rank + 1, x.rank() + spatial_rank));
  const value split = make_dynamic_reshape(x, {node.owner().make_i64_list(block_shape), batch_size, make_shape(x, 1)});
  const value uncropped = make_dynamic_reshape(make_transpose(split, permutation), uncropped_shape);
  const value crops = cast_to_i64(node[2]);
  return make_all(ops::slice{make_index_range(1, spatial_rank + 1), integers(spatial_rank, 1)},
                  {uncropped, make_gather_item(crops, 1, 0),
                   make_shape(uncropped, 1, spatial_rank + 1) - make_gather_item(crops, 1, 1)});
}

/// The shape that results from broadcasting two shapes.
inline values import_broadcast_args(const call& node) {
  const value a = node[0];
  const value b = node[1];
  const int64_t rank = std::max(a.size(0).value(), b.size(0).value());
  const auto pad_to_rank = [&](value shape) {
    return make_pad(shape, {rank - shape.size(0).value()}, {0}, pad_mode::constant, make_scalar_like(shape, 1));
  };
  return {where(ops::equal(pad_to_rank(a), 1.0), pad_to_rank(b), pad_to_rank(a))};
}

inline values import_reverse(const call& node) {
  value x = node[0];
  for (const int64_t axis : node[1].to_integers()) x = make_reverse(x, axis);
  return {x};
}

inline value make_zeros_like(value x) { return make_expand(make_scalar_like(x, 0), {make_shape(x)}); }

}  // namespace nnx::lowering

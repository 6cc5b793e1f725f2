#pragma once

#include <nnx/analysis/permutations.hpp>
#include <nnx/ops/activation.hpp>
#include <nnx/ops/indexing.hpp>
#include <nnx/ops/matmul.hpp>
#include <nnx/ops/normalization.hpp>
#include <nnx/ops/reduction.hpp>
#include <nnx/ops/slicing.hpp>
#include <nnx/support/function_ref.hpp>

/// Computes a node at a lower rank, if the runtime's kernel has a maximum rank.
namespace nnx::detail {

/// Merges adjacent axes on which the same inputs are broadcast. If more than `max_rank` axes remain, it expands each
/// input to the output shape and flattens it.
inline values merge_elementwise_axes(const node_call& node, int64_t max_rank) {
  const value y = node.output();
  values inputs = node.inputs();
  for (value& x : inputs) x = unsqueeze_to_rank(x, y.rank());
  integers group_starts;
  vec<bool> previous_is_broadcast;
  for (const int64_t axis : remove_unit_axes(make_index_range(0, y.rank()), y.shape())) {
    vec<bool> is_broadcast;
    for (const value& x : inputs) {
      if (x.size(axis) != 1 && x.size(axis) != y.size(axis))
        decline("the runtime broadcasts up to rank ", max_rank, ", and axis ", axis, " has a dynamic dimension");
      is_broadcast.push_back(x.size(axis) == 1);
    }
    if (is_broadcast != std::exchange(previous_is_broadcast, is_broadcast)) group_starts.push_back(axis);
  }
  group_starts.push_back(y.rank());
  vec<size_segment> shape;
  for (int64_t axis = 0; axis < y.rank(); ++axis) {
    const value* source = std::ranges::find_if(inputs, [&](const value& x) { return x.size(axis) == y.size(axis); });
    shape.emplace_back(make_dim(*source, axis));
  }
  for (value& x : inputs) {
    vec<size_segment> merged;
    for (size_t i = 0; i + 1 < group_starts.size(); ++i)
      merged.emplace_back(make_axes_product(x, group_starts[i], group_starts[i + 1]));
    x = std::ssize(merged) <= max_rank ? make_dynamic_reshape(x, merged) : make_reshape(make_expand(x, shape), {-1});
  }
  return {make_dynamic_reshape(make(node.node().op, inputs), shape)};
}

/// Reshapes `x` to rank 3: the axes before `axis` merged, `axis` itself, and the axes after it merged.
inline value merge_around_axis(value x, int64_t axis) {
  return make_dynamic_reshape(
      x, {make_axes_product(x, 0, axis), make_dim(x, axis), make_axes_product(x, axis + 1, x.rank())});
}

/// Undoes `merge_around_axis(x, axis)` for `y`, whose second axis may have another size.
inline value unmerge_around_axis(value y, value x, int64_t axis) {
  return make_dynamic_reshape(y, {make_shape(x, 0, axis), make_dim(y, 1), make_shape(x, axis + 1)});
}

/// Applies `transform`, which works on axis 1 of a rank-3 tensor, to `axis` of `x`.
inline value transform_axis(value x, int64_t axis, function_ref<value(value)> transform) {
  return unmerge_around_axis(transform(merge_around_axis(x, axis)), x, axis);
}

/// Computes `operation`, which works on one `axis` of its first `data_input_count` inputs, at rank 3.
template <class Op>
values apply_around_axis(const node_call& node, Op operation, size_t data_input_count = 1) {
  const int64_t axis = std::exchange(operation.axis, 1);
  values inputs = node.inputs();
  for (size_t i = 0; i < data_input_count; ++i) inputs[i] = merge_around_axis(inputs[i], axis);
  values results = make_all(operation, inputs);
  for (value& y : results) y = unmerge_around_axis(y, node[0], axis);
  return results;
}

/// Computes a transpose as a sequence of transposes that each move one axis, and so have rank 4 at most once merged.
inline value transpose_each_axis(value x, const integers& permutation) {
  integers current_axes = make_index_range(0, x.rank());
  for (int64_t axis = 0; axis < std::ssize(permutation); ++axis) {
    const int64_t* position = std::ranges::find(current_axes, permutation[axis]);
    x = move_axis(x, position - current_axes.begin(), axis);
    current_axes.erase(position);
    current_axes.insert(current_axes.begin() + axis, permutation[axis]);
  }
  return x;
}

/// Removes unit axes and merges the axes that stay adjacent. If more than `max_rank` remain, it moves one axis at a
/// time. Returns no values if the transpose has at most `max_rank` axes and none to merge.
inline values merge_transpose_axes(value x, const integers& permutation, int64_t max_rank) {
  const integers output_axes = remove_unit_axes(permutation, x.shape());
  const auto reshape_to_output = [&](value y) {
    return make_dynamic_reshape(y, {make_gather(make_shape(x), 0, permutation)});
  };
  if (is_identity_permutation(output_axes)) return {reshape_to_output(x)};
  const integers input_axes = sort_integers(output_axes);
  // The first input axis of each group of axes that stay adjacent, in the order of the output.
  integers group_starts;
  for (size_t i = 0; i < output_axes.size(); ++i) {
    const int64_t* position = std::ranges::find(input_axes, output_axes[i]);
    const bool continues_group = i > 0 && position != input_axes.begin() && position[-1] == output_axes[i - 1];
    if (!continues_group) group_starts.push_back(output_axes[i]);
  }
  if (std::ssize(group_starts) > max_rank) return {transpose_each_axis(x, permutation)};
  if (group_starts.size() == permutation.size()) return {};
  integers bounds = sort_integers(group_starts);
  bounds.push_back(x.rank());
  vec<size_segment> merged_shape;
  integers merged_permutation;
  for (size_t i = 0; i < group_starts.size(); ++i) {
    merged_shape.emplace_back(make_axes_product(x, bounds[i], bounds[i + 1]));
    merged_permutation.push_back(std::ranges::find(bounds, group_starts[i]) - bounds.begin());
  }
  return {reshape_to_output(make_transpose(make_dynamic_reshape(x, merged_shape), merged_permutation))};
}

/// Reduces each range of adjacent axes as axis 1 of a rank-3 tensor. An integer mean is divided only once, at the end.
inline value reduce_each_axis_range(value x, const ops::reduce& reduce) {
  const bool is_integer_mean = reduce.function == reducer::mean && !is_float(x.element());
  value y = x;
  value inner_count = x.owner().make_i64_list({1});
  vec<size_segment> shape;
  for (int64_t end = x.rank(), start = 0; end > 0; end = start) {
    const bool is_reduced = reduce.axes.contains(end - 1);
    for (start = end - 1; start > 0 && reduce.axes.contains(start - 1) == is_reduced;) --start;
    if (is_reduced) {
      y = make_dynamic_reshape(y, {make_axes_product(x, 0, start), make_axes_product(x, start, end), inner_count});
      y = reduced(is_integer_mean ? reducer::sum : reduce.function, y, {1});
      if (reduce.keep_dims) shape.insert(shape.begin(), x.owner().make_i64_list(integers(end - start, 1)));
    } else {
      inner_count = inner_count * make_axes_product(x, start, end);
      shape.insert(shape.begin(), make_shape(x, start, end));
    }
  }
  if (is_integer_mean)
    y = y / cast_to(reduced(reducer::product, make_gather(make_shape(x), 0, reduce.axes), {0}), x.element());
  return make_dynamic_reshape(y, shape);
}

/// Computes a matrix product with one batch axis. If the second operand is a single matrix, the batch axes are merged
/// into the rows of the first operand instead.
inline values merge_batch_axes(const node_call& node, const ops::matmul& matmul) {
  const value a = node[0];
  const value b = node[1];
  const value bias = node[2];
  const bool can_merge_into_rows = b.rank() == 2 && !matmul.transpose_a;
  if (a.rank() == 1 || b.rank() == 1 || (bias && (!can_merge_into_rows || bias.rank() > 1)))
    return matmul.decompose(node);
  if (can_merge_into_rows) {
    const value y =
        make(matmul, {make_dynamic_reshape(a, {make_axes_product(a, 0, a.rank() - 1), make_dim(a, -1)}), b, bias});
    return {make_dynamic_reshape(y, {make_shape(a, 0, -1), make_dim(y, 1)})};
  }
  const auto broadcast_batch = [](value x, value other) { return make_expand(x, {make_shape(other, 0, -2), 1, 1}); };
  const auto merge_batch = [](value x) {
    return make_dynamic_reshape(x, {make_axes_product(x, 0, x.rank() - 2), make_shape(x, -2)});
  };
  const value broadcast_a = broadcast_batch(a, b);
  const value y = make(matmul, {merge_batch(broadcast_a), merge_batch(b.rank() == 2 ? b : broadcast_batch(b, a))});
  return {make_dynamic_reshape(y, {make_shape(broadcast_a, 0, -2), make_shape(y, 1)})};
}

inline value slice_each_axis(const node_call& node, const ops::slice& slice) {
  value x = node[0];
  const value starts = node[1];
  const value ends = node[2];
  for (int64_t i = 0; i < std::ssize(slice.axes); ++i) {
    const auto get_bound = [&](value bounds) { return make_slice(bounds, 0, i, i + 1); };
    x = transform_axis(x, slice.axes[i], [&](value merged) {
      return make_slice(merged, 1, get_bound(starts), get_bound(ends), slice.steps[i]);
    });
  }
  return x;
}

inline value pad_each_axis(const node_call& node, const ops::pad& pad) {
  value x = node[0];
  const value pads = node[1];
  const value fill_value = node[2];
  const int64_t rank = x.rank();
  for (int64_t axis = 0; axis < rank; ++axis) {
    const value pad_begin = make_slice(pads, 0, axis, axis + 1);
    const value pad_end = make_slice(pads, 0, rank + axis, rank + axis + 1);
    if (pad_begin.get_scalar() == 0 && pad_end.get_scalar() == 0) continue;
    const value amounts = make_size_list(node.owner(), {0, pad_begin, 0, 0, pad_end, 0});
    x = transform_axis(x, axis, [&](value merged) { return make(pad, {merged, amounts, fill_value}); });
  }
  return x;
}

inline value tile_each_axis(value x, value repeats) {
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const value count = make_slice(repeats, 0, axis, axis + 1);
    if (count.get_scalar() == 1) continue;
    x = transform_axis(
        x, axis, [&](value merged) { return make(ops::tile{}, {merged, make_size_list(x.owner(), {1, count, 1})}); });
  }
  return x;
}

/// Computes a gather on a rank-3 tensor with rank-1 indices.
inline value gather_by_index_list(value x, int64_t axis, value indices) {
  const value y = make_gather(merge_around_axis(x, axis), 1, make_reshape(indices, {-1}));
  return make_dynamic_reshape(y, {make_shape(x, 0, axis), make_shape(indices), make_shape(x, axis + 1)});
}

/// Computes the results of `node` with ops of rank `max_rank` at most. Returns no values if its op has no such form.
inline values reduce_rank(const node_call& node, int64_t max_rank) {
  if (node.node().op.kind() == op_kind::elementwise)
    return node.as<ops::clip>() == nullptr ? merge_elementwise_axes(node, max_rank) : values();
  // The forms below have rank 3, except that of a transpose, which has rank 4.
  if (max_rank < 3) return {};
  if (const auto* transpose = node.as<ops::transpose>())
    return max_rank < 4 ? values() : merge_transpose_axes(node[0], transpose->permutation, max_rank);
  if (const auto* matmul = node.as<ops::matmul>()) return merge_batch_axes(node, *matmul);
  if (const auto* reduce = node.as<ops::reduce>()) return {reduce_each_axis_range(node[0], *reduce)};
  if (const auto* slice = node.as<ops::slice>()) return {slice_each_axis(node, *slice)};
  if (const auto* pad = node.as<ops::pad>()) return {pad_each_axis(node, *pad)};
  if (node.as<ops::tile>() != nullptr) return {tile_each_axis(node[0], node[1])};
  if (const auto* gather = node.as<ops::gather>()) return {gather_by_index_list(node[0], gather->axis, node[1])};
  if (const auto* concat = node.as<ops::concat>()) return apply_around_axis(node, *concat, node.size());
  if (const auto* split = node.as<ops::split>()) return apply_around_axis(node, *split);
  if (const auto* softmax = node.as<ops::softmax>()) return apply_around_axis(node, *softmax);
  if (const auto* cumulate = node.as<ops::cumulate>()) return apply_around_axis(node, *cumulate);
  if (const auto* top_k = node.as<ops::top_k>()) return apply_around_axis(node, *top_k);
  const auto* arg_reduce = node.as<ops::arg_reduce>();
  if (arg_reduce == nullptr) return {};
  ops::arg_reduce with_keep_dims = *arg_reduce;
  with_keep_dims.keep_dims = true;
  const value y = apply_around_axis(node, with_keep_dims)[0];
  return {arg_reduce->keep_dims ? y : make_squeeze(y, {arg_reduce->axis})};
}

}  // namespace nnx::detail

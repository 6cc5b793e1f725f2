#pragma once

#include <nnx/legalize/lowering/common.hpp>
#include <numbers>

/// Imports TensorFlow's and TFLite's arithmetic, reduction and indexing ops.
namespace nnx::lowering {

inline value make_floor_divide(value a, value b) {
  return is_float(a.element()) ? ops::floor(a / b) : (a - ops::floor_mod(a, b)) / b;
}

/// `exp(x) - 1`, without the cancellation near zero.
inline values import_expm1(const call& node) {
  const value tanh_half = ops::tanh(node[0] * 0.5);
  return {where(ops::abs(node[0]) < 1, tanh_half * 2 / (1 - tanh_half), ops::exp(node[0]) - 1)};
}

inline values import_log1p(const call& node) {
  return {where(ops::equal(node[0], HUGE_VAL), node[0], ops::log1p(node[0]))};
}

/// An arithmetic shift, as a floor division by a power of two. The shift count is clamped to the type's width.
inline values import_right_shift(const call& node) {
  const value x = node[0];
  const value shift_count = node[1];
  integers powers{1};
  while (std::ssize(powers) < std::min(bit_width(x.element()), 32)) powers.push_back(2 * powers.back());
  const value divisor = make_gather(node.owner().make_i64_list(powers), 0,
                                    clipped(cast_to_i64(shift_count), 0, static_cast<double>(powers.size() - 1)));
  return {cast_to(make_floor_divide(cast_to_i64(x), divisor), x.element())};
}

/// A condition of rank 1 selects along the first axis.
inline values import_select(const call& node) {
  const value condition = node[0];
  const value if_true = node[1];
  const value if_false = node[2];
  return {where(condition.rank() == 1 ? align_with_axis(condition, 0, if_true.rank()) : condition, if_true, if_false)};
}

inline values import_atan2(const call& node) {
  const value y = node[0];
  const value x = node[1];
  // The reciprocal reveals the sign of a zero.
  const auto has_sign_bit = [](value operand) { return ops::logical_or(operand < 0, 1 / operand < 0); };
  const value signed_pi =
      where(has_sign_bit(y), make_scalar_like(y, -std::numbers::pi), make_scalar_like(y, std::numbers::pi));
  const value angle = where(ops::equal(y, 0.0), y, ops::atan(y / x));
  return {where(has_sign_bit(x), angle + signed_pi, angle)};
}

inline values import_add_n(const call& node) {
  value sum = node[0];
  for (const value& term : node.inputs(1)) sum = sum + term;
  return {sum};
}

inline values import_gather(const call& node, int64_t axis, int64_t batch_rank) {
  const value x = node[0];
  const value indices = node[1];
  axis = x.axis(axis);
  if (batch_rank < 0) batch_rank += indices.rank();
  if (batch_rank == 0) return {make_gather(x, axis, indices)};
  value y =
      make(ops::gather_nd{batch_rank}, {move_axis(x, axis, batch_rank), make_unsqueeze(cast_to_i64(indices), {-1})});
  // The axes between the batch axes and `axis` belong before the axes that come from `indices`.
  for (int64_t i = 0; i < axis - batch_rank; ++i) y = move_axis(y, indices.rank() + i, batch_rank + i);
  return {y};
}

inline values import_one_hot(const call& node, int64_t axis) {
  const value indices = node[0];
  const value depth = node[1];
  const value on_value = node[2];
  const value off_value = node[3];
  axis = tensor_type::normalize_axis(axis, indices.rank() + 1);
  const value positions = align_with_axis(make_range(cast_to_i64(depth)), axis, indices.rank() + 1);
  return {where(ops::equal(make_unsqueeze(cast_to_i64(indices), {axis}), positions), reshape_to_scalar(on_value),
                reshape_to_scalar(off_value))};
}

inline values import_sparse_to_dense(const call& node) {
  const value indices = node[0].rank() < 2 ? make_reshape(node[0], {-1, 1}) : node[0];
  const value output_shape = node[1];
  const value sparse_values = node[2];
  const value default_value = node[3];
  return make_all(ops::scatter_nd{}, {make_expand(reshape_to_scalar(default_value), {cast_to_i64(output_shape)}),
                                      cast_to_i64(indices), make_expand(sparse_values, {make_dim(indices, 0)})});
}

inline reducer to_reducer(scatter_reduction mode) {
  switch (mode) {
    case scatter_reduction::add: return reducer::sum;
    case scatter_reduction::mul: return reducer::product;
    case scatter_reduction::max: return reducer::max;
    default: return reducer::min;
  }
}

/// Reduces the rows of `data` that have the same segment id. Rows with a negative id go to an extra segment, which is
/// then sliced off.
inline values reduce_segments(value data, value segment_ids, value segment_count, scatter_reduction mode) {
  value identity = data.owner().constant(kernel::get_identity_element(to_reducer(mode), data.element()));
  // An empty segment's minimum or maximum is the largest finite magnitude, not infinity.
  if (is_float(data.element()))
    identity = clipped(identity, std::numeric_limits<float>::lowest(), std::numeric_limits<float>::max());
  const value count = make_reshape(cast_to_i64(segment_count), {1});
  const value indices = where(segment_ids < 0, reshape_to_scalar(count), cast_to_i64(segment_ids));
  const value initial = make_expand(identity, {count + 1, make_shape(data, segment_ids.rank())});
  return {make_slice(make(ops::scatter_nd{mode}, {initial, make_unsqueeze(indices, {-1}), data}), 0, 0, count)};
}

template <scatter_reduction Mode>
values import_unsorted_segments(const call& node) {
  return reduce_segments(node[0], node[1], node[2], Mode);
}

/// The segment ids are sorted, so the last one determines the segment count.
inline values import_segment_sum(const call& node) {
  const value segment_ids = node[1];
  return reduce_segments(node[0], segment_ids, make_gather_item(segment_ids, 0, -1) + 1, scatter_reduction::add);
}

inline values import_reverse_sequence(const call& node, int64_t time_axis, int64_t batch_axis) {
  const value x = node[0];
  const int64_t rank = x.rank();
  time_axis = x.axis(time_axis);
  const value steps = align_with_axis(make_range(make_dim(x, time_axis)), time_axis, rank);
  const value lengths = align_with_axis(cast_to_i64(node[1]), x.axis(batch_axis), rank);
  return make_all(ops::gather_elements{time_axis},
                  {x, make_expand(where(steps < lengths, lengths - 1 - steps, steps), {make_shape(x)})});
}

/// Returns `matrices` with `diagonal` on the diagonal of its last two axes, whose sizes are `row_count` and
/// `column_count`. `matrices` is broadcast.
inline values set_matrix_diagonal(value diagonal, value matrices, value row_count, value column_count) {
  const value columns = make_range(column_count);
  const value row = make_gather(diagonal, -1, ops::min(columns, reshape_to_scalar(make_dim(diagonal, -1)) - 1));
  return {where(ops::equal(make_unsqueeze(make_range(row_count), {1}), columns), make_unsqueeze(row, {-2}), matrices)};
}

inline values import_scatter(const call& node) {
  const value indices = node[0];
  const value updates = node[1];
  const value shape = node[2];
  return make_all(ops::scatter_nd{scatter_reduction::add},
                  {make_expand(make_scalar_like(updates, 0), {cast_to_i64(shape)}), cast_to_i64(indices), updates});
}

inline values import_where(const call& node) { return {make_transpose(make(ops::nonzero{}, {node[0]}), {1, 0})}; }

/// `axis_list` is a constant, and may contain an axis more than once.
inline value reduce_over_axes(reducer function, value x, value axis_list, bool keep_dims) {
  integers axes = sort_integers(normalize_axes(axis_list.to_integers(), x.rank()));
  axes.erase(std::ranges::unique(axes).begin(), axes.end());
  return reduced(function, x, axes, keep_dims);
}

/// Appends zeros to axis 0 of `rows`, so that its size is `row_count`.
inline value pad_rows_to_count(value rows, value row_count) {
  const value zeros = make_expand(make_scalar_like(rows, 0), {row_count, make_shape(rows, 1)});
  return make_dynamic_reshape(make_slice(make_concat({rows, zeros}, 0), 0, 0, row_count),
                              {row_count, make_shape(rows, 1)});
}

/// The indices of the boxes that non-maximum suppression selects, by descending score. `score_threshold` is optional.
inline value make_nms_indices(value boxes, value scores, value max_output_count, value iou_threshold,
                              value score_threshold) {
  constexpr int64_t box_index_column = 2;
  const value rows =
      make(ops::suppress_boxes{},
           {unsqueeze_to_rank(boxes, 3), unsqueeze_to_rank(scores, 3), make_reshape(cast_to_i64(max_output_count), {1}),
            make_reshape(iou_threshold, {1}), score_threshold ? make_reshape(score_threshold, {1}) : value()});
  return make_gather_item(rows, 1, box_index_column);
}

}  // namespace nnx::lowering

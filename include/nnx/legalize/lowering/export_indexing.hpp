#pragma once

#include <nnx/legalize/lowering/channels_last.hpp>
#include <nnx/support/function_ref.hpp>

/// Lowerings for core ops that take or return indices.
namespace nnx::lowering {

/// Returns `indices` as int32 with the size of the indexed axis added to each negative one, which the target does not
/// accept. `sizes` is one size, or one for each position on the last axis of `indices`.
inline value normalize_indices(value indices, value sizes) {
  if (indices.is_constant() && sizes.is_constant()) {
    integers elements = indices.to_integers();
    const integers axis_sizes = sizes.to_integers();
    for (size_t i = 0; i < elements.size(); ++i) {
      if (elements[i] < 0) elements[i] += axis_sizes[i % axis_sizes.size()];
    }
    return indices.owner().constant(tensor::of(indices.sizes(), elements).as(element_type::i32));
  }
  const value i32_indices = cast_to_i32(indices);
  const bool is_non_negative =
      indices.get_producer_as<ops::arg_reduce>() != nullptr || indices.get_producer_as<ops::top_k>() != nullptr;
  return is_non_negative ? i32_indices : where(i32_indices < 0, i32_indices + cast_to_i32(sizes), i32_indices);
}

/// Converts the `indices` of `gather_elements` on `gather_axis` to indices into the flattened `x`.
inline value make_flat_element_indices(value x, value indices, int64_t gather_axis) {
  value offsets;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const value coordinates = axis == gather_axis
                                  ? normalize_indices(indices, reshape_to_scalar(make_dim(x, axis)))
                                  : align_with_axis(cast_to_i32(make_range(make_dim(indices, axis))), axis, x.rank());
    offsets = offsets ? offsets * make_scalar_dim(x, axis, element_type::i32) + coordinates : coordinates;
  }
  return offsets;
}

/// Converts the index tuples of `gather_nd` to indices into `x` with its batch axes and indexed axes merged into one.
inline value make_flat_row_indices(value x, value indices, int64_t batch_rank) {
  const int64_t tuple_size = indices.size(-1).value();
  const value tuples = normalize_indices(indices, make_shape(x, batch_rank, batch_rank + tuple_size));
  value offsets;
  for (int64_t axis = 0; axis < batch_rank + tuple_size; ++axis) {
    const value coordinates =
        axis < batch_rank ? align_with_axis(cast_to_i32(make_range(make_dim(x, axis))), axis, indices.rank() - 1)
                          : make_gather_item(tuples, -1, axis - batch_rank);
    offsets = offsets ? offsets * make_scalar_dim(x, axis, element_type::i32) + coordinates : coordinates;
  }
  return offsets;
}

/// Merges the first `axis_count` axes of `x` into one.
inline value flatten_leading_axes(value x, int64_t axis_count) {
  return make_dynamic_reshape(x, {make_axes_product(x, 0, axis_count), make_shape(x, axis_count)});
}

/// Lowers `gather_elements` or `gather_nd` to a `gather` on axis 0.
inline values lower_to_flat_gather(const node_call& node) {
  const value x = node[0];
  const value indices = node[1];
  if (const auto* gather = node.as<ops::gather_elements>())
    return {make_gather(make_reshape(x, {-1}), 0, make_flat_element_indices(x, indices, gather->axis))};
  const int64_t batch_rank = node.as<ops::gather_nd>()->batch_rank;
  return {make_gather(flatten_leading_axes(x, batch_rank + indices.size(-1).value()), 0,
                      make_flat_row_indices(x, indices, batch_rank))};
}

/// Lowers `top_k`. `make_top_k({x, k}, types)` adds the target's op, which returns the largest elements on the last
/// axis and their int32 indices.
inline values lower_top_k(const node_call& node, function_ref<values(const values&, const facts&)> make_top_k) {
  const auto& top_k = *node.as<ops::top_k>();
  const value k = node[1];
  // Its own inverse. For integers, `-1 - x` reverses the order without overflow.
  const auto reverse_order_if_smallest = [&](value x) {
    if (top_k.largest) return x;
    return is_float(x.element()) ? -x : -1 - x;
  };
  const value x = reverse_order_if_smallest(move_axis(node[0], top_k.axis, -1));
  dims shape = x.shape();
  shape.back() = node.output().size(top_k.axis);
  const values results =
      make_top_k({x, reshape_to_scalar(cast_to_i32(k))}, {{x.element(), shape}, {element_type::i32, shape}});
  return {reverse_order_if_smallest(move_axis(results[0], -1, top_k.axis)),
          cast_to_i64(move_axis(results[1], -1, top_k.axis))};
}

/// Computes the maxima and their indices with one comparison for each window position, because no kernel returns the
/// indices.
inline values lower_max_pool_with_indices(const node_call& node) {
  const value x = node[0];
  const window window =
      node.as<ops::max_pool>()->window.with_explicit_padding(get_static_sizes(get_single_channel_shape(x)));
  const value flat_indices = make_dynamic_reshape(make_range(make_axes_product(x, 0, x.rank())), {make_shape(x)});
  const values candidates = make_window_slices(
      make_pad(x, window.before, window.after, pad_mode::constant, make_scalar_like(x, -HUGE_VAL)), window);
  const values candidate_indices = make_window_slices(make_pad(flat_indices, window.before, window.after), window);
  value maxima = candidates[0];
  value indices = candidate_indices[0];
  for (size_t i = 1; i < candidates.size(); ++i) {
    const value new_maxima = ops::max(maxima, candidates[i]);
    indices = where(candidates[i] > maxima, candidate_indices[i], indices);
    maxima = new_maxima;
  }
  return {maxima, indices};
}

/// Lowers `suppress_boxes` to one non-maximum suppression for each image and class. `make_nms(corners, scores)` adds
/// the target's op, which returns the indices of the selected boxes.
inline values lower_nms_per_class(const node_call& node, function_ref<value(value, value)> make_nms) {
  constexpr int64_t max_op_count = 1024;
  const value boxes = node[0];
  const value scores = node[1];
  const int64_t batch_size = scores.size(0).value();
  const int64_t class_count = scores.size(1).value();
  const int64_t nms_count = batch_size * class_count;
  if (nms_count > max_op_count || nms_count == 0) {
    decline("the target needs one non-maximum suppression for each image and class, and there are ", nms_count,
            "; expected 1 to ", max_op_count);
  }
  value corners = boxes;
  if (node.as<ops::suppress_boxes>()->centered) {
    const values split = make_even_split(boxes, 2, 2);
    const value centers = split[0];
    const value sizes = split[1];
    corners = make_concat({centers - sizes * 0.5, centers + sizes * 0.5}, 2);
  }
  values rows;
  for (int64_t i = 0; i < nms_count; ++i) {
    const int64_t image_index = i / class_count;
    const int64_t class_index = i % class_count;
    const value box_indices = make_nms(make_gather_item(corners, 0, image_index),
                                       make_gather_item(make_gather_item(scores, 0, image_index), 0, class_index));
    // Each row of the result is [image index, class index, box index].
    rows.push_back(make_unsqueeze(box_indices, {1}) * node.owner().make_i64_list({0, 0, 1}) +
                   node.owner().make_i64_list({image_index, class_index, 0}));
  }
  return {make_concat(rows, 0)};
}

}  // namespace nnx::lowering

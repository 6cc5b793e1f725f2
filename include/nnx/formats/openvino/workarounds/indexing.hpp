#pragma once

#include <nnx/formats/openvino/export/sampling.hpp>
#include <nnx/formats/openvino/workarounds/integer_intervals.hpp>

/// Workarounds for layers that select, broadcast or move elements.
namespace nnx::formats::openvino {

/// Pad reads its value only once, at load time, and as an f32. Any value that this would change is inserted by a
/// select.
inline values select_pad_value(const target_node& node) {
  const value x = node[0];
  const value pads = node[1];
  const value pad_value = node[2];
  if (node.op<ops::pad>().mode != pad_mode::constant || !pad_value) return {};
  if (pad_value.is_constant() && (!is_integer(pad_value.element()) || is_exact_in_f32(pad_value))) return {};
  const value is_input =
      make(ops::pad{}, {make_expand(node.owner().constant(tensor::scalar(true)), {make_shape(x)}), pads});
  return {where(is_input, make(ops::pad{}, {x, pads}), reshape_to_scalar(pad_value))};
}

/// The plugin fails to load a Select between booleans.
inline values lower_boolean_select(const target_node& node) {
  const value condition = node[0];
  const value if_true = node[1];
  const value if_false = node[2];
  if (if_true.element() != element_type::boolean) return {};
  return {
      ops::logical_or(ops::logical_and(condition, if_true), ops::logical_and(ops::logical_not(condition), if_false))};
}

/// Merges axes, so that no operand is broadcast to a dynamic shape above `max_dynamic_broadcast_rank`.
inline values limit_dynamic_broadcast_rank(const target_node& node) {
  const fact& result = node.output().known();
  if (!result.has_rank() || result.rank() <= max_dynamic_broadcast_rank || result.is_static()) return {};
  const bool is_expand = node.as<ops::expand>() != nullptr;
  if (!is_expand && node.node().op.kind() != op_kind::elementwise) return {};
  const auto is_broadcast = [&](const value& x) { return x && x.shape() != result.shape() && product(x.shape()) != 1; };
  if (!is_expand && std::ranges::none_of(node.inputs(), is_broadcast)) return {};
  // From rank 8 on, such graphs return uninitialized memory even if the op is reshaped.
  if (result.rank() > max_dynamic_broadcast_rank + 1) {
    decline_dynamic_shape("OpenVINO's CPU plugin cannot broadcast to a dynamic shape of rank ", result.rank());
  }
  return reduce_rank(node, max_dynamic_broadcast_rank);
}

/// Range takes its length from the absolute distance between start and limit, so a range that should be empty has
/// elements. Clamping the limit to the start prevents that.
inline values clamp_range_limit(const target_node& node) {
  const value start = reshape_to_scalar(node[0]);
  value limit = reshape_to_scalar(node[1]);
  const value step = reshape_to_scalar(node[2]);
  const auto constant_step = step.get_scalar();
  if (constant_step > 0 && is_integer(start.element()) &&
      (limit.known().elements()[0] - start.known().elements()[0]).is_non_negative())
    return {};
  if (constant_step) {
    limit = *constant_step > 0 ? ops::max(limit, start) : ops::min(limit, start);
  } else {
    limit = where(step > 0, ops::max(limit, start), ops::min(limit, start));
  }
  return emit(node, "Range", 4, {start, limit, step}, {{"output_type", start.element()}});
}

/// See `saturate_i64_input`.
inline values saturate_slice_bounds(const target_node& node) {
  const values inputs{node[0], saturate_i64_input(node[1]), saturate_i64_input(node[2])};
  return inputs == node.inputs() ? values() : make_all(node.node().op, inputs);
}

/// The runtime's shape inference assumes that the longest input gives the longest slice. That is false if the lower
/// bound counts from the end of the axis and the upper bound from its beginning. So such a lower bound is computed from
/// the dimension.
inline values compute_slice_start(const target_node& node) {
  const auto& slice = node.op<ops::slice>();
  if (!node[1].is_constant() || !node[2].is_constant()) return {};
  const integers starts = node[1].to_integers();
  const integers ends = node[2].to_integers();
  const auto shrinks_as_input_grows = [&](int64_t i) {
    const auto [lower, upper] = slice.steps[i] > 0 ? std::pair(starts[i], ends[i]) : std::pair(ends[i], starts[i]);
    return !node[0].size(slice.axes[i]).is_static() && lower < 0 && lower > -INT32_MAX && upper >= 0 &&
           upper < INT32_MAX;
  };
  if (!std::ranges::any_of(make_index_range(0, std::ssize(starts)), shrinks_as_input_grows)) return {};
  value x = node[0];
  for (int64_t i = 0; i < std::ssize(starts); ++i) {
    const int64_t axis = slice.axes[i];
    const value size = make_dim(x, axis);
    if (!shrinks_as_input_grows(i)) {
      x = make_slice(x, axis, starts[i], ends[i], slice.steps[i]);
    } else if (slice.steps[i] > 0) {
      x = make_slice(x, axis, ops::max(size + starts[i], 0.0), ends[i], slice.steps[i]);
    } else {
      // A backward slice is a forward slice of the reversed axis.
      x = make_slice(make_reverse(x, axis), axis, ops::max(size - (starts[i] + 1), 0.0), -1 - ends[i],
                     -std::max(slice.steps[i], -slice_to_end));
    }
  }
  return {x};
}

/// With computed repeats or a dynamic shape, Tile is correct only up to rank 3.
inline values tile_axis_by_axis(const target_node& node) {
  const value x = node[0];
  const value repeats = node[1];
  if ((repeats.is_constant() && x.known().is_static()) || !x.known().has_rank() || x.rank() <= 3) return {};
  return {tile_each_axis(x, cast_to(repeats, element_type::i64))};
}

/// GatherElements requires the data and the indices to have equal sizes on all but the gathered axis. The runtime
/// removes a Slice that crops the data to those sizes, so a Gather crops it.
inline values crop_gathered_data(const target_node& node) {
  const int64_t gathered_axis = node.op<ops::gather_elements>().axis;
  value data = node[0];
  const value indices = node[1];
  for (int64_t axis = 0; axis < data.rank(); ++axis) {
    if (axis != gathered_axis && data.size(axis) != indices.size(axis))
      data = make_gather(data, axis, make_range(make_dim(indices, axis)));
  }
  return emit(node, "GatherElements", 6, {data, indices}, {{"axis", gathered_axis}});
}

/// ROIAlign divides by the number of samples, which is zero for an empty box if the sampling ratio is adaptive. Such a
/// box is replaced by a unit box, and its result by zeros.
inline values mask_empty_boxes(const target_node& node) {
  const auto& align = node.op<ops::roi_align>();
  const value boxes = node[1];
  const value batch_indices = node[2];
  if (align.sampling_ratio > 0 || !align.half_pixel) return {};
  const value extent = make_slice(boxes, 1, 2, 4) - make_slice(boxes, 1, 0, 2);
  const value has_area = ops::min(make_slice(extent, 1, 0, 1), make_slice(extent, 1, 1, 2)) > 0;
  const value unit_box = node.owner().constant(tensor::list(vec<float>{0, 0, 1, 1}).as(boxes.element()));
  const value y = make_layer(make_roi_align_op(align), {node[0], where(has_area, boxes, unit_box), batch_indices},
                             node.output().known());
  return {where(make_unsqueeze(has_area, {2, 3}), y, make_scalar_like(y, 0))};
}

}  // namespace nnx::formats::openvino

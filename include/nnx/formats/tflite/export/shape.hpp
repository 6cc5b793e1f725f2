#pragma once

#include <algorithm>
#include <nnx/formats/tflite/export/rule.hpp>

namespace nnx::formats::tflite {

inline values export_view(const target_node& node) {
  const fact& y = node.output().known();
  if (y.has_rank() && y.optional_shape == node[0].known().optional_shape) return {node[0]};
  const std::optional<integers> sizes = get_reshape_sizes(y);
  return emit(node, "RESHAPE", {node[0], sizes ? make_i32_list(node, *sizes) : cast_to_i32(compute_view_sizes(node))});
}

inline values export_transpose(const target_node& node) {
  constexpr int64_t max_rank = 6;
  const integers& permutation = node.op<ops::transpose>().permutation;
  if (std::ssize(permutation) > max_portable_rank ||
      is_identity_permutation(remove_unit_axes(permutation, node[0].shape()))) {
    if (values merged = merge_transpose_axes(node[0], permutation, max_rank); !merged.empty()) return merged;
  }
  return emit(node, "TRANSPOSE", {node[0], make_i32_list(node, permutation)});
}

inline values export_static_slice(const target_node& node) {
  integers begins;
  integers ends;
  integers steps;
  int64_t end_mask = 0;
  for (const slice_range& range :
       node.op<ops::slice>().get_ranges(node[0].sizes(), node[1].to_integers(), node[2].to_integers())) {
    // A negative end would count from the end of the axis.
    if (range.end() < 0) end_mask |= int64_t{1} << begins.size();
    begins.push_back(range.first);
    ends.push_back(range.end());
    steps.push_back(range.step);
  }
  if (all_equal(steps, 1))
    return emit(node, "SLICE", {node[0], make_i32_list(node, begins), make_i32_list(node, node.output().sizes())});
  return emit(node, "STRIDED_SLICE",
              {node[0], make_i32_list(node, begins), make_i32_list(node, ends), make_i32_list(node, steps)},
              {{"end_mask", end_mask}});
}

inline values export_slice(const target_node& node) {
  const value x = node[0];
  if (x.rank() > max_portable_rank) return reduce_rank(node, max_portable_rank);
  if (x.known().is_static() && node[1].is_constant() && node[2].is_constant()) return export_static_slice(node);
  const strided_slice_operands bounds(node);
  return emit(node, "STRIDED_SLICE", bounds.inputs,
              {{"begin_mask", bounds.full_axis_mask}, {"end_mask", bounds.full_axis_mask}});
}

inline values export_pad(const target_node& node) {
  const pad_mode mode = node.op<ops::pad>().mode;
  const value x = node[0];
  const int64_t rank = x.rank();
  if (rank == 0) return {x};
  if (rank > max_portable_rank) return reduce_rank(node, max_portable_rank);
  const value paddings = cast_to_i32(make_transpose(make_reshape(node[1], {2, rank}), {1, 0}));
  const integers amounts = node[1].is_constant() ? node[1].to_integers() : integers();
  const auto get_mode_name = [&] { return split_text(get_enum_names(mode), ' ')[std::to_underlying(mode)]; };
  if (amounts.empty() && mode != pad_mode::constant)
    decline("pad mode ", get_mode_name(), " needs constant amounts in TFLite");
  const bool is_mirror = mode == pad_mode::reflect || mode == pad_mode::symmetric;
  if (mode != pad_mode::constant && !is_mirror)
    decline("the pad mode is ", get_mode_name(), "; TFLite supports constant, reflect and symmetric");
  for (int64_t i = 0; i < std::ssize(amounts); ++i) {
    const dim& size = x.size(i % rank);
    if (amounts[i] < 0) decline("the pad amount of axis ", i % rank, " is ", amounts[i], "; TFLite's minimum is 0");
    if (is_mirror && amounts[i] > 0 && size.is_static() && amounts[i] >= size.value())
      decline("the pad amount of axis ", i % rank, " is ", amounts[i], "; MIRROR_PAD requires less than the size ",
              size);
  }
  if (is_mirror) return emit(node, "MIRROR_PAD", {x, paddings}, {{"symmetric", mode == pad_mode::symmetric}});
  // Computed amounts may be negative, unless they are from the clip that `crop_then_pad` or `pad_empty_axes` adds.
  if (amounts.empty() && node[1].get_producer_as<ops::clip>() == nullptr) return crop_then_pad(node);
  const value fill_value = node[2];
  return !fill_value || fill_value.get_scalar() == 0
             ? emit(node, "PAD", {x, paddings})
             : emit(node, "PADV2", {x, paddings, reshape_to_scalar(fill_value)});
}

inline values export_expand(const target_node& node) {
  const fact& y = node.output().known();
  if (y.has_rank() && y.optional_shape == node[0].known().optional_shape) return {node[0]};
  if (y.is_static()) {
    const value x = unsqueeze_to_rank(node[0], y.rank());
    integers repeats = y.sizes();
    for (int64_t axis = 0; axis < y.rank() && x.known().is_static(); ++axis) repeats[axis] /= x.size(axis).value();
    return x.known().is_static() ? make_all(ops::tile{}, {x, node.owner().make_i64_list(repeats)})
                                 : emit(node, "BROADCAST_TO", {x, make_i32_list(node, repeats)});
  }
  const value sizes = cast_to_i32(node[1]);
  const tensor_type shape_type{element_type::i32, y.has_rank() ? dims{y.rank()} : make_unknown_dims(1)};
  return emit(node, "BROADCAST_TO",
              {node[0], node[0].rank() == 0 ? sizes
                                            : make_builtin_op("BROADCAST_ARGS",
                                                              {cast_to_i32(make_shape(node[0])), sizes}, shape_type)});
}

inline values export_concat(const target_node& node) {
  const int64_t axis = node.op<ops::concat>().axis;
  values inputs = node.inputs();
  inputs.erase_if([&](const value& input) { return input.known().has_rank() && input.size(axis) == 0; });
  if (inputs.size() <= 1) return {inputs.empty() ? node[0] : inputs[0]};
  return emit(node, "CONCATENATION", inputs, {{"axis", axis}});
}

inline values export_split(const target_node& node) {
  const auto& split = node.op<ops::split>();
  const dims output_sizes = split.get_part_sizes(node[0].size(split.axis));
  if (output_sizes.contains(0)) decline("the split sizes are ", output_sizes, "; TFLite requires positive sizes");
  const bool is_even = split.even || std::ranges::count(output_sizes, output_sizes[0]) == std::ssize(output_sizes);
  // Only SPLIT_V has an int64 kernel.
  if (is_even && node[0].element() != element_type::i64)
    return emit(node, "SPLIT", {make_i32_scalar(node, split.axis), node[0]}, {{"parts", output_sizes.size()}});
  return emit(node, "SPLIT_V",
              {node[0], make_i32_list(node, get_static_sizes(output_sizes)), make_i32_scalar(node, split.axis)},
              {{"parts", output_sizes.size()}});
}

inline values export_shape_of(const target_node& node) {
  const auto& axis_range = node.op<ops::shape_of>();
  if (axis_range.start == 0 && axis_range.end >= static_cast<int64_t>(max_tensor_rank))
    return emit(node, "SHAPE", {node[0]}, {{"type", get_type_code(element_type::i64)}});
  return {make_slice(make_shape(node[0]), 0, axis_range.start, axis_range.end)};
}

/// RANGE fails if its step points away from its limit, so such a limit is clamped to the start.
inline values export_range(const target_node& node) {
  const value start = reshape_to_scalar(node[0]);
  const value step = reshape_to_scalar(node[2]);
  value limit = reshape_to_scalar(node[1]);
  const bool is_limit_after_start = step.get_scalar() > 0 && can_hold_dims(limit.known()) &&
                                    (limit.known().elements()[0] - start.known().elements()[0]).is_non_negative();
  if (!step.is_constant()) {
    limit = where(step > 0, ops::max(limit, start), ops::min(limit, start));
  } else if (!is_limit_after_start) {
    limit = step.get_scalar() > 0 ? ops::max(limit, start) : ops::min(limit, start);
  }
  return emit(node, "RANGE", {start, limit, step});
}

inline void add_shape_rules(export_table& table) {
  table.add({
      {"reshape", export_view},
      {"squeeze", export_view},
      {"unsqueeze", export_view},
      {"shape_of", export_shape_of},
      {"transpose", export_transpose},
      {"slice", export_slice},
      {"pad", export_pad},
      {"expand", export_expand},
      {"concat", export_concat},
      {"split", export_split},
      {"range", export_range},
      {"tile",
       [](const target_node& node) {
         return node[0].rank() == 0 ? values{node[0]} : emit(node, "TILE", {node[0], cast_to_i32(node[1])});
       }},
  });
}

}  // namespace nnx::formats::tflite

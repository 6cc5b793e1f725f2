#pragma once

#include <nnx/formats/tensorflow/export/rule.hpp>
#include <nnx/formats/tensorflow/workarounds/shape_inference.hpp>

namespace nnx::formats::tensorflow {

inline values export_view(const target_node& node) {
  const fact& y = node.output().known();
  if (y.has_rank() && y.optional_shape == node[0].known().optional_shape) return {node[0]};
  const std::optional<integers> sizes = get_reshape_sizes(y);
  return emit(node, "Reshape", {node[0], sizes ? make_i32_list(node, *sizes) : cast_to_i32(compute_view_sizes(node))});
}

inline values export_slice(const target_node& node) {
  if (node[0].rank() == 0) return {node[0]};
  if (const value normalized = normalize_shape_slice(node)) return {normalized};
  const strided_slice_operands bounds(node);
  return emit(node, "StridedSlice", bounds.inputs,
              {{"begin_mask", bounds.full_axis_mask}, {"end_mask", bounds.full_axis_mask}});
}

inline values export_pad(const target_node& node) {
  const pad_mode mode = node.op<ops::pad>().mode;
  const int64_t rank = node[0].rank();
  const bool is_mirror = mode == pad_mode::reflect || mode == pad_mode::symmetric;
  if (rank == 0) return {node[0]};
  if (mode != pad_mode::constant && !is_mirror)
    decline("TensorFlow supports only the pad modes constant, reflect and symmetric");
  const value pads = node[1];
  // The result of `crop_then_pad` has clipped pads, which are known to be non-negative.
  if (!is_mirror && !pads.is_constant() && pads.get_producer_as<ops::clip>() == nullptr) return crop_then_pad(node);
  for (int64_t i = 0; const int64_t amount : is_mirror || pads.is_constant() ? pads.to_integers() : integers()) {
    const dim& size = node[0].size(i++ % rank);
    if (amount < 0) decline("a pad is ", amount, "; TensorFlow does not support negative pads");
    if (is_mirror && amount > 0 && size.is_static() && amount >= size.value())
      decline("a mirror pad is ", amount, "; TensorFlow needs it to be less than the axis size, ", size);
  }
  const value pairs = cast_to_i32(make_transpose(make_reshape(pads, {2, rank}), {1, 0}));
  if (is_mirror)
    return emit(node, "MirrorPad", {node[0], pairs}, {{"mode", mode == pad_mode::reflect ? "REFLECT" : "SYMMETRIC"}});
  // Always PadV2: oneDNN merges a Pad incorrectly into a convolution that it has fused with a sum.
  return emit(node, "PadV2", {node[0], pairs, node[2] ? reshape_to_scalar(node[2]) : make_scalar_like(node[0], 0)});
}

inline values export_expand(const target_node& node) {
  constexpr int64_t max_broadcast_rank = 5;  // of BroadcastTo's kernel
  const fact& y = node.output().known();
  if (y.has_rank() && y.optional_shape == node[0].known().optional_shape) return {node[0]};
  if (node[0].rank() == 0) return emit(node, "BroadcastTo", {node[0], cast_to_i32(node[1])});
  const value x = unsqueeze_to_rank(node[0], y.rank());
  const value target_shape =
      make_pad(node[1], {y.rank() - node[1].size(0).value()}, {0}, pad_mode::constant, make_scalar_like(node[1], 1));
  const value input_shape = make_shape(x);
  if (y.rank() > max_broadcast_rank)
    return make_all(ops::tile{},
                    {x, where(ops::equal(input_shape, 1.0), target_shape, make_scalar_like(target_shape, 1))});
  return emit(node, "BroadcastTo",
              {x, y.is_static() ? make_i32_list(node, y.sizes())
                                : cast_to_i32(where(ops::equal(input_shape, 1.0), target_shape, input_shape))});
}

inline values export_concat(const target_node& node) {
  if (node.size() == 1) return {node[0]};
  values inputs = node.inputs();
  inputs.push_back(make_i32_scalar(node, node.op<ops::concat>().axis));
  return emit(node, "ConcatV2", inputs, {{"N", static_cast<int64_t>(node.size())}});
}

inline values export_split(const target_node& node) {
  const auto& split = node.op<ops::split>();
  const dims lengths = split.get_part_sizes(node[0].size(split.axis));
  const vec<named_attribute> attributes{{"num_split", std::ssize(lengths)}};
  if (split.even) return emit(node, "Split", {make_i32_scalar(node, split.axis), node[0]}, attributes);
  return emit(node, "SplitV",
              {node[0], node.owner().make_i64_list(get_static_sizes(lengths)), make_i32_scalar(node, split.axis)},
              attributes);
}

inline values export_shape_of(const target_node& node) {
  const auto& shape_of = node.op<ops::shape_of>();
  if (shape_of.start == 0 && shape_of.end >= static_cast<int64_t>(max_tensor_rank))
    return emit(node, "Shape", {node[0]});
  return {make_slice(make_shape(node[0]), 0, shape_of.start, shape_of.end)};
}

/// If the limit is before the start, the kernel fails, but the core op returns an empty tensor. So the limit is
/// clamped.
inline values export_range(const target_node& node) {
  const value start = reshape_to_scalar(node[0]);
  const value limit = reshape_to_scalar(node[1]);
  const value step = reshape_to_scalar(node[2]);
  const value ascending_limit = ops::max(start, limit);
  const value clamped_limit =
      node[2].get_scalar() > 0 ? ascending_limit : where(step > 0, ascending_limit, ops::min(start, limit));
  return emit(node, "Range", {start, clamped_limit, step});
}

inline void add_shape_rules(export_table& table) {
  table.add({
      {"reshape", export_view},
      {"squeeze", export_view},
      {"unsqueeze", export_view},
      {"shape_of", export_shape_of},
      {"slice", export_slice},
      {"pad", export_pad},
      {"expand", export_expand},
      {"concat", export_concat},
      {"split", export_split},
      {"range", export_range},
      {"tile",
       [](const target_node& node) {
         return node[0].rank() == 0 ? values{node[0]} : emit(node, "Tile", {node[0], cast_to_i32(node[1])});
       }},
      {"transpose",
       [](const target_node& node) {
         if (node[0].is_constant()) decline("the transpose of a constant is left to constant folding");
         return emit(node, "Transpose", {node[0], make_i32_list(node, node.op<ops::transpose>().permutation)});
       }},
  });
}

}  // namespace nnx::formats::tensorflow

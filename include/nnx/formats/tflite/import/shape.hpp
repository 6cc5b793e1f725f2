#pragma once

#include <nnx/formats/tflite/import/rule.hpp>

namespace nnx::formats::tflite {

/// The shape is input 1 if that has rank 1. Otherwise it is an option, in which `[0]` means a scalar.
inline values import_reshape(const source_node& node) {
  if (node[1] && node[1].rank() == 1) return {make_dynamic_reshape(node[0], {cast_to_i64(node[1])})};
  const integers sizes = node.op.get_ints("shape");
  return {make_reshape(node[0], sizes == integers{0} ? integers() : sizes)};
}

inline values import_strided_slice(const source_node& node) {
  const value begins = node[1];
  const value ends = node[2];
  const value strides = node[3];
  return {make_strided_slice(
      node[0], cast_to_i64(begins), cast_to_i64(ends), strides.to_integers(),
      {node.op.get_int("begin_mask", 0), node.op.get_int("end_mask", 0), node.op.get_int("ellipsis_mask", 0),
       node.op.get_int("new_axis_mask", 0), node.op.get_int("shrink_mask", 0), node.op.get_bool("offset")})};
}

inline void add_shape_rules(import_table& table) {
  table.add({
      {"RESHAPE", import_reshape},
      {"SQUEEZE", [](const source_node& node) { return import_squeeze(node, node.op.get_ints("axes")); }},
      {"SLICE", import_without_options<import_slice>},
      {"STRIDED_SLICE", import_strided_slice},
      {"SPLIT_V", import_without_options<import_split_v>},
      {"UNPACK",
       [](const source_node& node) {
         return make_unstack(node[0], node.op.get_int("axis", 0), static_cast<int64_t>(node.output_count));
       }},
      {"PAD", import_without_options<import_pad>},
      {"PADV2", import_without_options<import_pad>},
      {"SPACE_TO_BATCH_ND", import_without_options<import_space_to_batch>},
      {"BATCH_TO_SPACE_ND", import_without_options<import_batch_to_space>},
      {"BROADCAST_ARGS", import_without_options<import_broadcast_args>},
      {"MIRROR_PAD",
       [](const source_node& node) {
         return make_all(ops::pad{node.op.get_bool("symmetric") ? pad_mode::symmetric : pad_mode::reflect},
                         {node[0], convert_pad_pairs(node[1])});
       }},
      {"EXPAND_DIMS", [](const source_node& node) { return values{make_unsqueeze(node[0], node[1].to_integers())}; }},
      {"TRANSPOSE",
       [](const source_node& node) {
         return values{make_transpose(node[0], normalize_axes(node[1].to_integers(), node[0].rank()))};
       }},
      {"CONCATENATION",
       [](const source_node& node) { return values{make_concat(node.inputs(), node.op.get_int("axis", 0))}; }},
      {"PACK", [](const source_node& node) { return values{make_stack(node.inputs(), node.op.get_int("axis", 0))}; }},
      {"SPLIT",
       [](const source_node& node) {
         return make_even_split(node[1], node[0].constant().item<int64_t>(), static_cast<int64_t>(node.output_count));
       }},
      {"TILE", [](const source_node& node) { return make_all(ops::tile{}, {node[0], cast_to_i64(node[1])}); }},
      {"BROADCAST_TO", [](const source_node& node) { return values{make_expand(node[0], {cast_to_i64(node[1])})}; }},
      {"FILL", [](const source_node& node) { return values{make_expand(node[1], {cast_to_i64(node[0])})}; }},
      {"ZEROS_LIKE", [](const source_node& node) { return values{make_zeros_like(node[0])}; }},
      {"SHAPE", [](const source_node& node) { return values{cast_to(make_shape(node[0]), node.op.output_types[0])}; }},
      {"RANK",
       [](const source_node& node) {
         return values{node.owner().constant(tensor::scalar(static_cast<int32_t>(node[0].rank())))};
       }},
      {"RANGE", [](const source_node& node) { return make_all(ops::range{}, node.inputs()); }},
      {"DEPTH_TO_SPACE",
       [](const source_node& node) {
         return values{apply_channels_last(ops::depth_to_space{node.op.get_int("block", 0)}, {node[0]})};
       }},
      {"SPACE_TO_DEPTH",
       [](const source_node& node) {
         return values{apply_channels_last(ops::space_to_depth{node.op.get_int("block", 0)}, {node[0]})};
       }},
      {"REVERSE_V2", import_without_options<import_reverse>},
  });
}

}  // namespace nnx::formats::tflite

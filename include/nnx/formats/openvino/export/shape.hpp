#pragma once

#include <nnx/formats/openvino/export/rule.hpp>

namespace nnx::formats::openvino {

/// A range of dimensions is selected with Gather, because the runtime propagates dimensions through Gather at load
/// time, but not through Slice.
inline values export_shape_of(const target_node& node) {
  const auto& shape_of = node.op<ops::shape_of>();
  const value x = node[0];
  const bool has_rank = x.known().has_rank();
  if (shape_of.start == 0 && shape_of.end >= (has_rank ? x.rank() : int64_t{max_tensor_rank}))
    return emit(node, "ShapeOf", 3, {x}, {{"output_type", element_type::i64}});
  if (!has_rank) return {make_slice(make_shape(x), 0, shape_of.start, shape_of.end)};
  const slice_range axes(x.rank(), shape_of.start, shape_of.end, 1);
  return {make_gather(make_shape(x), 0, make_index_range(axes.first, axes.first + axes.count))};
}

inline values export_slice(const target_node& node) {
  const auto& slice = node.op<ops::slice>();
  const value starts = node[1];
  const value ends = node[2];
  if (slice.axes.empty()) return {node[0]};
  return emit(node, "Slice", 8,
              {node[0], cast_to(starts, element_type::i64), cast_to(ends, element_type::i64),
               node.owner().make_i64_list(slice.steps), node.owner().make_i64_list(slice.axes)});
}

inline values export_split(const target_node& node) {
  const auto& split = node.op<ops::split>();
  if (split.even && split.sizes.empty())
    return emit(node, "Split", 1, {node[0], make_i64_scalar(node, split.axis)}, {{"num_splits", split.part_count}});
  const dims lengths = split.get_part_sizes(node[0].size(split.axis));
  if (!is_static(lengths) || lengths.contains(0)) return split.decompose(node);
  return emit(node, "VariadicSplit", 1,
              {node[0], make_i64_scalar(node, split.axis), node.owner().make_i64_list(get_static_sizes(lengths))});
}

/// Negative pads need opset 12.
inline values export_pad(const target_node& node) {
  const pad_mode mode = node.op<ops::pad>().mode;
  const value x = node[0];
  const value pads = node[1];
  const value pad_value = node[2];
  if (mode == pad_mode::wrap) decline("Pad does not support mode 'wrap'");
  const int64_t rank = x.rank();
  const bool mirrors = mode == pad_mode::reflect || mode == pad_mode::symmetric;
  const integers constant_pads = pads.is_constant() ? pads.to_integers() : integers();
  bool may_crop = !pads.is_constant();
  for (int64_t i = 0; i < std::ssize(constant_pads); ++i) {
    const int64_t pad = constant_pads[i];
    const dim& size = x.size(i % rank);
    may_crop |= pad < 0;
    if (mode != pad_mode::constant && pad < 0)
      decline("pads is ", constant_pads, "; in mode '", mode, "', Pad applies negative pads last instead of first");
    if (mirrors && size.is_static() && pad > size.value() - (mode == pad_mode::reflect ? 1 : 0))
      decline("axis ", i % rank, " of size ", size, " is padded by ", pad,
              "; Pad cannot mirror an axis more than once");
  }
  values inputs{x, make_slice(pads, 0, 0, rank), make_slice(pads, 0, rank, 2 * rank)};
  if (mode == pad_mode::constant) inputs.push_back(pad_value ? reshape_to_scalar(pad_value) : make_scalar_like(x, 0));
  return emit(node, "Pad", may_crop ? 12 : 1, inputs, {{"pad_mode", to_text(mode)}});
}

inline std::string_view get_reduction_name(scatter_reduction mode) {
  return split_text(reduction_names, ' ')[std::to_underlying(mode)];
}

inline values export_scatter_elements(const target_node& node) {
  const auto& scatter = node.op<ops::scatter_elements>();
  return emit(node, "ScatterElementsUpdate", 12, {node[0], node[1], node[2], make_i64_scalar(node, scatter.axis)},
              {{"reduction", get_reduction_name(scatter.mode)}, {"use_init_val", true}});
}

inline values export_scatter_nd(const target_node& node) {
  const scatter_reduction mode = node.op<ops::scatter_nd>().mode;
  if (mode == scatter_reduction::none) return emit(node, "ScatterNDUpdate", 4, node.inputs());
  return emit(node, "ScatterNDUpdate", 15, node.inputs(), {{"reduction", get_reduction_name(mode)}});
}

inline values export_range(const target_node& node) {
  return emit(node, "Range", 4, {reshape_to_scalar(node[0]), reshape_to_scalar(node[1]), reshape_to_scalar(node[2])},
              {{"output_type", node[0].element()}});
}

inline values export_depth_to_space(const target_node& node) {
  const auto& operation = node.op<ops::depth_to_space>();
  return emit(
      node, "DepthToSpace", 1, {node[0]},
      {{"block_size", operation.block_size}, {"mode", operation.channels_outermost ? "depth_first" : "blocks_first"}});
}

/// Emits a layer whose second input is `axes`. With an empty list the core op is the identity, whereas Squeeze would
/// remove every axis of size 1.
inline values emit_with_axes(const target_node& node, std::string_view type, const integers& axes) {
  return axes.empty() ? values{node[0]} : emit(node, type, 1, {node[0], node.owner().make_i64_list(axes)});
}

inline void add_shape_exports(export_table& table) {
  table.add({
      {"tile", "Tile", 1},
      {"shape_of", export_shape_of},
      {"slice", export_slice},
      {"split", export_split},
      {"pad", export_pad},
      {"range", export_range},
      {"scatter_elements", export_scatter_elements},
      {"scatter_nd", export_scatter_nd},
      {"depth_to_space", export_depth_to_space},
      {"squeeze",
       [](const target_node& node) { return emit_with_axes(node, "Squeeze", node.op<ops::squeeze>().axes); }},
      {"unsqueeze",
       [](const target_node& node) { return emit_with_axes(node, "Unsqueeze", node.op<ops::unsqueeze>().axes); }},
      {"transpose",
       [](const target_node& node) {
         return emit_with_axes(node, "Transpose", node.op<ops::transpose>().permutation);
       }},
      {"reshape",
       [](const target_node& node) {
         return emit(node, "Reshape", 1, node.inputs(), {{"special_zero", node.op<ops::reshape>().zero_copies_dim}});
       }},
      {"expand",
       [](const target_node& node) { return emit(node, "Broadcast", 3, node.inputs(), {{"mode", "bidirectional"}}); }},
      {"concat",
       [](const target_node& node) {
         return emit(node, "Concat", 1, node.inputs(), {{"axis", node.op<ops::concat>().axis}});
       }},
      {"gather",
       [](const target_node& node) {
         return emit(node, "Gather", 8, {node[0], node[1], make_i64_scalar(node, node.op<ops::gather>().axis)},
                     {{"batch_dims", 0}});
       }},
      {"gather_elements",
       [](const target_node& node) {
         return emit(node, "GatherElements", 6, node.inputs(), {{"axis", node.op<ops::gather_elements>().axis}});
       }},
      {"gather_nd",
       [](const target_node& node) {
         return emit(node, "GatherND", 8, node.inputs(), {{"batch_dims", node.op<ops::gather_nd>().batch_rank}});
       }},
      {"nonzero",
       [](const target_node& node) {
         return emit(node, "NonZero", 3, {node[0]}, {{"output_type", element_type::i64}});
       }},
      {"space_to_depth",
       [](const target_node& node) {
         return emit(node, "SpaceToDepth", 1, {node[0]},
                     {{"block_size", node.op<ops::space_to_depth>().block_size}, {"mode", "blocks_first"}});
       }},
  });
}

}  // namespace nnx::formats::openvino

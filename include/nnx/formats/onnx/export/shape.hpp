#pragma once

#include <nnx/formats/onnx/export/rule.hpp>
#include <nnx/formats/onnx/workarounds/kernel_limits.hpp>

namespace nnx::formats::onnx {

/// Shape has `start` and `end` from opset 15 on.
inline values export_shape_of(const target_node& node) {
  const auto& shape = node.op<ops::shape_of>();
  const value x = node[0];
  const bool includes_last_axis = shape.end >= (x.known().has_rank() ? x.rank() : int64_t{max_tensor_rank});
  if (node.opset < 15 && (shape.start != 0 || !includes_last_axis))
    return {make_slice(make_shape(x), 0, shape.start, shape.end)};
  attribute_builder attributes;
  attributes.add_unless_default("start", shape.start, 0);
  if (!includes_last_axis) attributes.add("end", shape.end);
  return node.emit_equivalent("Shape", attributes);
}

/// Reshape has `allowzero` from opset 14 on. Before that, computed sizes are assumed not to be 0.
inline values export_reshape(const target_node& node) {
  const value x = node[0];
  const value shape = node[1];
  const dims requested = shape.known().is_small() ? shape.known().elements() : make_unknown_dims(1);
  const bool may_have_zero = requested.contains(dim(0)) || (!is_static(requested) && node.opset >= 14);
  const bool allow_zero = may_have_zero && !node.op<ops::reshape>().zero_copies_dim;
  const value sizes = hide_sizes_of_empty_reshape(x, cast_to(shape, element_type::i64));
  return node.emit("Reshape", {x, sizes}, attribute_builder().add_unless_default("allowzero", allow_zero, false));
}

inline values export_expand(const target_node& node) {
  const value x = node[0];
  const bool is_fill =
      x.is_constant() && x.rank() == 0 && is_computable(x.element()) && x.element() != element_type::bf16;
  const value sizes = cast_to(node[1], element_type::i64);
  return is_fill ? node.emit("ConstantOfShape", {sizes}, {attribute("value", x.constant().with_shape({1}))})
                 : node.emit("Expand", {x, sizes});
}

inline values export_slice(const target_node& node) {
  const auto& slice = node.op<ops::slice>();
  const value starts = node[1];
  const auto make_index_list = [&](const integers& numbers) {
    return cast_to(node.make_i64_list(numbers), starts.element());
  };
  value ends = cast_to(node[2], starts.element());
  if (ends.is_constant()) {
    // With a negative step, an end of INT32_MAX or more selects nothing, but ONNX Runtime then slices to the start.
    integers bounds = ends.to_integers();
    for (size_t i = 0; i < bounds.size(); ++i) {
      if (slice.steps[i] < 0 && bounds[i] >= INT32_MAX) bounds[i] = -1;
    }
    if (bounds != ends.to_integers()) ends = make_index_list(bounds);
  }
  return node.emit("Slice", {node[0], starts, ends, make_index_list(slice.axes),
                             all_equal(slice.steps, 1) ? value() : make_index_list(slice.steps)});
}

inline values export_split(const target_node& node) {
  const auto& split = node.op<ops::split>();
  const dims lengths = split.get_part_sizes(node[0].size(split.axis));
  attribute_list attributes{attribute("axis", split.axis)};
  if (is_static(lengths))
    return node.emit_with_list("Split", "split", get_static_sizes(lengths), 13, std::move(attributes));
  if (!split.even || node.opset >= 18) attributes.push_back(attribute("num_outputs", split.part_count));
  return node.emit_equivalent("Split", std::move(attributes));
}

inline values export_pad(const target_node& node) {
  const value x = node[0];
  const value pads = node[1];
  const value fill = node[2];
  const pad_mode mode = node.op<ops::pad>().mode;
  if (mode == pad_mode::symmetric || (mode == pad_mode::wrap && node.opset < 19))
    decline("Pad has no ", mode, " mode in opset ", node.opset);
  const integers amounts = pads.is_constant() && mode == pad_mode::reflect ? pads.to_integers() : integers();
  for (int64_t i = 0; i < std::ssize(amounts); ++i) {
    const dim& size = x.size(i % x.rank());
    if (amounts[i] > 0 && size.is_static() && amounts[i] >= size.value())
      decline("reflect padding is ", amounts[i], "; ONNX Runtime requires less than the axis size ", size);
  }
  return node.emit("Pad", {x, cast_to(pads, element_type::i64), fill}, {attribute("mode", to_text(mode))});
}

inline values export_scatter(const target_node& node, std::string_view type, scatter_reduction mode,
                             attribute_builder attributes) {
  if (mode >= scatter_reduction::max && node.opset < 18)
    decline(type, " has no ", mode, " reduction in opset ", node.opset);
  const value indices = type == "ScatterND" ? cast_to(node[1], element_type::i64) : node[1];
  const value updates = node[2];
  return node.emit(type, {node[0], indices, updates},
                   attributes.add_unless_default("reduction", to_text(mode), "none"));
}

inline void add_shape_rules(export_table& table) {
  table.add({
      {"range", "Range"},
      {"tile", "Tile"},
      {"nonzero", "NonZero"},
      {"shape_of", export_shape_of},
      {"reshape", export_reshape},
      {"expand", export_expand},
      {"slice", export_slice},
      {"split", export_split},
      {"pad", export_pad},
      {"squeeze",
       [](const target_node& node) {
         return node.emit_with_list("Squeeze", "axes", node.op<ops::squeeze>().axes, 13);
       }},
      {"unsqueeze",
       [](const target_node& node) {
         return node.emit_with_list("Unsqueeze", "axes", node.op<ops::unsqueeze>().axes, 13);
       }},
      {"transpose",
       [](const target_node& node) {
         return node.emit_equivalent(
             "Transpose", attribute_builder().add_unless_default("perm", node.op<ops::transpose>().permutation, {}));
       }},
      {"concat",
       [](const target_node& node) {
         return node.emit_equivalent("Concat", {attribute("axis", node.op<ops::concat>().axis)});
       }},
      {"gather",
       [](const target_node& node) {
         return node.emit_equivalent("Gather", {attribute("axis", node.op<ops::gather>().axis)});
       }},
      {"gather_elements",
       [](const target_node& node) {
         return node.emit_equivalent("GatherElements", {attribute("axis", node.op<ops::gather_elements>().axis)});
       }},
      {"gather_nd",
       [](const target_node& node) {
         return node.emit(
             "GatherND", {node[0], cast_to(node[1], element_type::i64)},
             attribute_builder().add_unless_default("batch_dims", node.op<ops::gather_nd>().batch_rank, 0));
       }},
      {"scatter_nd",
       [](const target_node& node) { return export_scatter(node, "ScatterND", node.op<ops::scatter_nd>().mode, {}); }},
      {"scatter_elements",
       [](const target_node& node) {
         const auto& scatter = node.op<ops::scatter_elements>();
         return export_scatter(node, "ScatterElements", scatter.mode, attribute_builder().add("axis", scatter.axis));
       }},
      {"space_to_depth",
       [](const target_node& node) {
         return node.emit_equivalent("SpaceToDepth",
                                     {attribute("blocksize", node.op<ops::space_to_depth>().block_size)});
       }},
      {"depth_to_space",
       [](const target_node& node) {
         const auto& depth_to_space = node.op<ops::depth_to_space>();
         return node.emit_equivalent("DepthToSpace",
                                     {attribute("blocksize", depth_to_space.block_size),
                                      attribute("mode", depth_to_space.channels_outermost ? "CRD" : "DCR")});
       }},
  });
}

}  // namespace nnx::formats::onnx

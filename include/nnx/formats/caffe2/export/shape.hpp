#pragma once

#include <nnx/formats/caffe2/export/rule.hpp>
#include <nnx/legalize/lowering/export_indexing.hpp>

namespace nnx::formats::caffe2 {

/// An unchanged batch size is written as 0, which copies it, so that the net still accepts another batch size.
inline values export_view(const target_node& node) {
  const value x = node[0];
  integers sizes = node.output().sizes();
  if (sizes == x.sizes()) return {x};
  if (sizes.empty())
    return lower_to_op(node, op("Squeeze").set("dims", make_index_range(0, x.rank())), {x}, blob_types);
  if (x.rank() > 0 && x.size(0) == sizes[0]) sizes[0] = 0;
  op operation = op("Reshape").set("shape", sizes);
  operation.needs_extra_output = true;
  return lower_to_op(node, operation, {x}, blob_types);
}

inline bool is_narrower_than_i32(value x) {
  return x.element() == element_type::boolean || (is_integer(x.element()) && bit_width(x.element()) < 32);
}

/// Casts input 0 to int32 and the result back, for a data movement op without kernels for narrower types.
inline values compute_in_i32(const target_node& node) {
  values inputs = node.inputs();
  inputs[0] = cast_to(node[0], element_type::i32);
  return {cast_to(make(node.node().op, inputs), node[0].element())};
}

inline values export_transpose(const target_node& node) {
  const value x = node[0];
  if (x.rank() < 2) return {x};
  if (is_narrower_than_i32(x)) return compute_in_i32(node);
  return lower_to_op(node, op("Transpose").set("axes", node.op<ops::transpose>().permutation), {x}, numeric_types);
}

inline values export_expand(const target_node& node) {
  if (is_narrower_than_i32(node[0])) return compute_in_i32(node);
  return lower_to_op(node, op("Expand"), {node[0], node.owner().make_i64_list(node.output().sizes())}, numeric_types);
}

inline values export_concat(const target_node& node) {
  values inputs = node.inputs();
  inputs.erase_if([](const value& input) { return product(input.shape()) == 0; });
  op operation = op("Concat").set("axis", node.op<ops::concat>().axis);
  operation.needs_extra_output = true;
  return lower_to_op(node, operation, inputs, blob_types);
}

inline values export_split(const target_node& node) {
  const auto& split = node.op<ops::split>();
  const integers lengths = get_static_sizes(split.get_part_sizes(node[0].size(split.axis)));
  return lower_to_op(node, op("Split").set("axis", split.axis).set("split", lengths), node.inputs(), blob_types);
}

/// Caffe2's Slice handles one axis at a time and has no steps, so a strided axis becomes a gather.
inline values export_slice(const target_node& node) {
  value x = node[0];
  const vec<slice_range> ranges =
      node.op<ops::slice>().get_ranges(x.sizes(), node[1].to_integers(), node[2].to_integers());
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const slice_range& range = ranges[axis];
    if (range.step != 1) {
      integers indices = make_index_range(0, range.count);
      for (int64_t& index : indices) index = range.first + index * range.step;
      x = make_gather(x, axis, indices);
    } else if (x.size(axis) != range.count) {
      // An end of -1 is the end of its axis.
      integers starts(x.rank(), 0);
      integers ends(x.rank(), -1);
      dims shape = x.shape();
      starts[axis] = range.first;
      ends[axis] = range.end();
      shape[axis] = range.count;
      const op slice = op("Slice").set("starts", starts).set("ends", ends);
      x = make_target_op<caffe2_traits>(slice, {x}, {{x.element(), shape}})[0];
    }
  }
  return {x};
}

inline values export_gather(const target_node& node) {
  const value x = node[0];
  const int64_t axis = node.op<ops::gather>().axis;
  const value indices = lowering::normalize_indices(node[1], reshape_to_scalar(make_dim(x, axis)));
  return lower_to_op(node, op("Gather").set("axis", axis), {x, indices}, blob_types);
}

inline values export_as_flat_gather(const target_node& node) { return lowering::lower_to_flat_gather(node); }

/// PadImage extends only the height and the width of a float32 image. `pads` holds the begin pads and then the end
/// pads.
inline bool can_use_pad_image(value x, const integers& pads, pad_mode mode) {
  if (x.rank() != 4 || x.element() != element_type::f32) return false;
  if (mode != pad_mode::constant && mode != pad_mode::reflect && mode != pad_mode::edge) return false;
  for (size_t axis = 0; axis < 4; ++axis) {
    for (const int64_t pad : {pads[axis], pads[4 + axis]}) {
      const bool is_supported = axis < 2 ? pad == 0 : pad >= 0 && (mode != pad_mode::reflect || pad < x.sizes()[axis]);
      if (!is_supported) return false;
    }
  }
  return true;
}

inline values export_pad(const target_node& node) {
  const auto& pad = node.op<ops::pad>();
  const value x = node[0];
  const integers pads = node[1].to_integers();
  const value fill_value = node[2];
  if ((fill_value && !fill_value.get_scalar()) || !can_use_pad_image(x, pads, pad.mode))
    return pad.mode == pad_mode::constant ? values{pad_by_concat(x, pads, fill_value)} : pad.decompose(node);
  const integers spatial_pads = permute(pads, {2, 3, 6, 7});
  op operation("PadImage");
  operation.set("pads", spatial_pads).set("mode", to_text(pad.mode)).set("value", fill_value.get_scalar().value_or(0));
  return lower_to_op(node, operation, {x});
}

inline values export_resize(const target_node& node) {
  const integers repeats = get_resize_repeats(node);
  if (repeats.size() != 4 || repeats[0] != 1 || repeats[1] != 1)
    decline("the scales are ", repeats, "; ResizeNearest scales only the last two axes of a tensor of rank 4");
  op operation("ResizeNearest");
  operation.set("height_scale", static_cast<float>(repeats[2])).set("width_scale", static_cast<float>(repeats[3]));
  return lower_to_op(node, operation, {node[0]});
}

inline void add_shape_rules(export_table& table) {
  table.add({{"identity", export_view},
             {"reshape", export_view},
             {"squeeze", export_view},
             {"unsqueeze", export_view},
             {"transpose", export_transpose},
             {"expand", export_expand},
             {"concat", export_concat},
             {"split", export_split},
             {"slice", export_slice},
             {"gather", export_gather},
             {"gather_elements", export_as_flat_gather},
             {"gather_nd", export_as_flat_gather},
             {"pad", export_pad},
             {"resize", export_resize}});
}

}  // namespace nnx::formats::caffe2

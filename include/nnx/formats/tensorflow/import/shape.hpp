#pragma once

#include <nnx/formats/tensorflow/import/rule.hpp>

namespace nnx::formats::tensorflow {

/// Slices `x` by the node's `begin`, `end` and `strides` inputs and its mask attributes.
inline value apply_strided_slice(const source_node& node, value x) {
  const value begin = node[1];
  const value end = node[2];
  const value strides = node[3];
  const int64_t shrink_mask = node.op.get_int("shrink_axis_mask", 0);
  // TensorFlow ignores begin_mask for an axis that is indexed and not sliced.
  return make_strided_slice(x, cast_to_i64(begin), cast_to_i64(end), strides.to_integers(),
                            {node.op.get_int("begin_mask", 0) & ~shrink_mask, node.op.get_int("end_mask", 0),
                             node.op.get_int("ellipsis_mask", 0), node.op.get_int("new_axis_mask", 0), shrink_mask});
}

/// A node's outputs end at the last one that is used, so their full count comes from the attribute `key`.
inline int64_t get_output_count(const source_node& node, std::string_view key) {
  constexpr int64_t max_split_count = 1 << 16;
  const int64_t count = node.op.get_int(key);
  if (count > max_split_count) decline(key, " is ", count, "; the maximum is ", max_split_count);
  return count;
}

inline pad_mode get_mirror_mode(const op& operation) {
  return operation.get_string("mode") == "SYMMETRIC" ? pad_mode::symmetric : pad_mode::reflect;
}

inline values import_shapes(const source_node& node) {
  values shapes;
  for (const value& x : node.inputs())
    shapes.push_back(cast_to(make_shape(x), node.op.get_type("out_type", element_type::i32)));
  return shapes;
}

inline value apply_in_data_format(const source_node& node, const nnx::op& operation) {
  const std::string format = node.op.get_string("data_format", "NHWC");
  if (format != "NHWC" && format != "NCHW") decline("data_format is ", quote(format), "; nnx supports NHWC and NCHW");
  return format == "NCHW" ? make(operation, {node[0]}) : apply_channels_last(operation, {node[0]});
}

/// SpaceToBatch and BatchToSpace have one `block_size` attribute for both spatial axes.
template <values (*Rule)(const call&)>
values import_with_square_blocks(const source_node& node) {
  return Rule(
      call(node.owner(), {node[0], node.owner().make_i64_list(integers(2, node.op.get_int("block_size"))), node[1]}));
}

inline values import_roll(const source_node& node) {
  value x = node[0];
  const value shifts = make_reshape(cast_to_i64(node[1]), {-1});
  for (int64_t i = 0; const int64_t axis : node[2].to_integers()) {
    const value split_index = ops::floor_mod(-get_list_entry(shifts, i++), ops::max(make_dim(x, axis), 1.0));
    x = make_dynamic_reshape(
        make_concat({make_slice(x, axis, split_index, slice_to_end), make_slice(x, axis, 0, split_index)}, axis),
        {make_shape(x)});
  }
  return {x};
}

/// The offset of each input within a concatenation, which its gradient uses.
inline values import_concat_offsets(const source_node& node) {
  integers one_hot(node[1].size(0).value());
  one_hot[tensor_type::normalize_axis(get_constant_int(node[0]), std::ssize(one_hot))] = 1;
  const value axis_mask = cast_to(node.owner().make_i64_list(one_hot), node[1].element());
  values offsets{axis_mask * 0};
  for (const value& shape : node.inputs(1)) offsets.push_back(offsets.back() + shape * axis_mask);
  return offsets;
}

inline values import_lin_space(const source_node& node) {
  const value start = node[0];
  const value stop = node[1];
  const value count = node[2];
  const value steps = cast_to(make_range(cast_to_i64(count)), start.element());
  return {start + steps * ((stop - start) / ops::max(cast_to(count, start.element()) - 1, 1.0))};
}

template <bool Normal>
values import_random(const source_node& node) {
  return make_all(ops::random{node.op.get_type("dtype"), Normal}, {cast_to_i64(node[0])});
}

inline void add_shape_rules(import_table& table) {
  add_for_each_op(table, "Shape ShapeN VariableShape", import_shapes);
  add_for_each_op(table, "Pad PadV2", import_without_attributes<import_pad>);
  add_for_each_op(table, "Transpose ConjugateTranspose", [](const source_node& node) {
    return values{make_transpose(node[0], normalize_axes(node[1].to_integers(), std::ssize(node[1].to_integers())))};
  });
  table.add({
      {"Slice", import_without_attributes<import_slice>},
      {"SplitV", import_without_attributes<import_split_v>},
      {"ReverseV2", import_without_attributes<import_reverse>},
      {"BroadcastArgs", import_without_attributes<import_broadcast_args>},
      {"SpaceToBatchND", import_without_attributes<import_space_to_batch>},
      {"BatchToSpaceND", import_without_attributes<import_batch_to_space>},
      {"SpaceToBatch", import_with_square_blocks<import_space_to_batch>},
      {"BatchToSpace", import_with_square_blocks<import_batch_to_space>},
      {"Roll", import_roll},
      {"RandomUniform", import_random<false>},
      {"RandomStandardNormal", import_random<true>},
      {"ConcatOffset", import_concat_offsets},
      {"LinSpace", import_lin_space},
      {"StridedSlice", [](const source_node& node) { return values{apply_strided_slice(node, node[0])}; }},
      {"Reshape",
       [](const source_node& node) {
         return values{make_dynamic_reshape(
             node[0], {make_reshape(cast_to_i64(node[1]), {node[1].rank() == 0 ? 1 : node[1].size(0).value()})})};
       }},
      {"Squeeze", [](const source_node& node) { return import_squeeze(node, node.op.get_ints("squeeze_dims")); }},
      {"ExpandDims", [](const source_node& node) { return values{make_unsqueeze(node[0], node[1].to_integers())}; }},
      {"Concat",
       [](const source_node& node) { return values{make_concat(node.inputs(1), get_constant_int(node[0]))}; }},
      {"ConcatV2",
       [](const source_node& node) {
         values inputs = node.inputs();
         const value axis = inputs.back();
         inputs.pop_back();
         return values{make_concat(inputs, get_constant_int(axis))};
       }},
      {"Pack", [](const source_node& node) { return values{make_stack(node.inputs(), node.op.get_int("axis", 0))}; }},
      {"Unpack",
       [](const source_node& node) {
         return make_unstack(node[0], node.op.get_int("axis", 0), get_output_count(node, "num"));
       }},
      {"Split",
       [](const source_node& node) {
         return make_even_split(node[1], get_constant_int(node[0]), get_output_count(node, "num_split"));
       }},
      {"MirrorPad",
       [](const source_node& node) {
         return make_all(ops::pad{get_mirror_mode(node.op)}, {node[0], convert_pad_pairs(node[1])});
       }},
      {"Tile", [](const source_node& node) { return make_all(ops::tile{}, {node[0], cast_to_i64(node[1])}); }},
      {"BroadcastTo", [](const source_node& node) { return values{make_expand(node[0], {cast_to_i64(node[1])})}; }},
      {"Fill",
       [](const source_node& node) { return values{make_expand(reshape_to_scalar(node[1]), {cast_to_i64(node[0])})}; }},
      {"ZerosLike", [](const source_node& node) { return values{make_zeros_like(node[0])}; }},
      {"OnesLike", [](const source_node& node) { return values{make_full_like(node[0], 1)}; }},
      {"Size",
       [](const source_node& node) {
         return values{cast_to(reshape_to_scalar(make_axes_product(node[0], 0, node[0].rank())),
                               node.op.get_type("out_type", element_type::i32))};
       }},
      {"Rank", [](const source_node& node) { return values{make_i32_scalar(node, node[0].rank())}; }},
      {"Range",
       [](const source_node& node) {
         return make_all(ops::range{},
                         {reshape_to_scalar(node[0]), reshape_to_scalar(node[1]), reshape_to_scalar(node[2])});
       }},
      {"DepthToSpace",
       [](const source_node& node) {
         return values{apply_in_data_format(node, ops::depth_to_space{node.op.get_int("block_size")})};
       }},
      {"SpaceToDepth",
       [](const source_node& node) {
         return values{apply_in_data_format(node, ops::space_to_depth{node.op.get_int("block_size")})};
       }},
      {"InvertPermutation",
       [](const source_node& node) {
         make_axis_mask(node[0].to_integers(), node[0].size(0).value());  // throws unless it is a permutation
         return values{
             cast_to(node.owner().make_i64_list(invert_permutation(node[0].to_integers())), node[0].element())};
       }},
  });
}

}  // namespace nnx::formats::tensorflow

#pragma once

#include <nnx/formats/caffe2/import/rule.hpp>
#include <nnx/ops/control.hpp>

namespace nnx::formats::caffe2 {

/// The axis of a Concat or a Split. Its default is the channel axis of a rank-4 tensor in the op's `order`.
inline int64_t get_concat_axis(const source_node& node, int64_t rank) {
  if (node.op.is_int8() && !node.op.has("axis") && !node.op.has("order"))
    decline("an Int8 op needs the argument axis or order, but has neither");
  return tensor_type::normalize_axis(node.op.get_int("axis", has_channels_last(node.op) ? 3 : 1), rank);
}

/// Output 1 lists the size of each input along the axis.
inline values import_concat(const source_node& node) {
  const bool adds_axis = node.op.get_bool("add_axis");
  const int64_t axis = get_concat_axis(node, node[0].rank() + (adds_axis ? 1 : 0));
  const value y = adds_axis ? make_stack(node.inputs(), axis) : make_concat(node.inputs(), axis);
  if (node.required_output_count == 1) return {y};
  vec<size_segment> sizes;
  for (const value& input : node.inputs()) sizes.push_back(adds_axis ? size_segment(1) : make_dim(input, axis));
  return {y, cast_to(make_size_list(node.owner(), sizes), element_type::i32)};
}

/// The integers of the optional constant input `index`, or else of the argument `name`.
inline integers get_input_or_argument(const source_node& node, size_t index, std::string_view name) {
  return node[index] ? node[index].to_integers() : node.op.get_ints(name);
}

/// Here `add_axis` removes the axis, as the inverse of a Concat with `add_axis`.
inline values import_split(const source_node& node) {
  const value x = node[0];
  const int64_t axis = get_concat_axis(node, x.rank());
  const integers sizes = get_input_or_argument(node, 1, "split");
  values outputs = sizes.empty() ? make_even_split(x, axis, static_cast<int64_t>(node.output_count))
                                 : make_all(ops::split{axis, sizes}, {x});
  if (node.op.get_bool("add_axis")) {
    for (value& output : outputs) output = make_squeeze(output, {axis});
  }
  return outputs;
}

/// Output 1 is the old shape, with the element type of the new shape.
inline values import_reshape(const source_node& node) {
  const value x = node[0];
  const value shape_input = node[1];
  const value shape = shape_input ? cast_to_index(shape_input) : node.owner().make_i64_list(node.op.get_ints("shape"));
  const value y = make(ops::reshape{.zero_copies_dim = true}, {x, shape});
  if (node.required_output_count <= 1) return {y};
  return {y, cast_to(make_shape(x), shape_input ? shape_input.element() : element_type::i64)};
}

inline values import_flatten(const source_node& node) {
  const value x = node[0];
  const int64_t axis = node.op.get_int("axis", 1);
  return {flatten_to_matrix(x, axis == x.rank() ? axis : x.axis(axis))};
}

/// In Caffe2, -1 is the end of the axis, so a negative bound is one less than the core op's.
inline integers convert_slice_bounds(integers bounds) {
  for (int64_t& bound : bounds) {
    if (bound < 0) bound = bound == -1 ? slice_to_end : bound + 1;
  }
  return bounds;
}

inline values import_slice(const source_node& node) {
  const integers starts = convert_slice_bounds(get_input_or_argument(node, 1, "starts"));
  const integers ends = convert_slice_bounds(get_input_or_argument(node, 2, "ends"));
  if (starts.size() != ends.size())
    fail("ends has ", count_of(ends.size(), "value"), "; expected ", starts.size(), ", as many as starts");
  value x = node[0];
  for (int64_t axis = 0; axis < std::ssize(starts); ++axis) {
    if (starts[axis] != 0 || ends[axis] != slice_to_end) x = make_slice(x, axis, starts[axis], ends[axis]);
  }
  return {x};
}

/// The default permutation reverses the axes.
inline values import_transpose(const source_node& node) {
  integers permutation = node.op.get_ints("axes");
  if (permutation.empty()) {
    for (int64_t axis = node[0].rank() - 1; axis >= 0; --axis) permutation.push_back(axis);
  }
  return {make(ops::transpose{permutation}, {node[0]})};
}

/// The optional inputs 1 and 2 override the arguments `tiles` and `axis`.
inline values import_tile(const source_node& node) {
  const value x = node[0];
  const int64_t tile_count = node[1] ? node[1].to_integers()[0] : node.op.get_int("tiles", 1);
  const int64_t axis = node[2] ? node[2].to_integers()[0] : node.op.get_int("axis", 0);
  integers repeats(x.rank(), 1);
  repeats[x.axis(axis)] = tile_count;
  return {make(ops::tile{}, {x, node.owner().make_i64_list(repeats)})};
}

inline values import_gather(const source_node& node) {
  if (node.op.get_bool("match_outer")) decline("nnx does not support match_outer=1");
  const value indices = node[1];
  return {make_gather(node[0], node.op.type == "BatchGather" ? 1 : node.op.get_int("axis", 0), indices)};
}

/// The leading sizes of a ConstantFill: its argument `shape`, or the shape or the content of input 0.
inline value make_fill_shape(const source_node& node) {
  if (!node[0]) return node.owner().make_i64_list(node.op.get_ints("shape"));
  return node.op.get_bool("input_as_shape") ? cast_to_index(node[0]) : make_shape(node[0]);
}

/// The fill value is the optional input 1, or else the argument `value`, whose type is the default of `dtype`.
inline values import_constant_fill(const source_node& node) {
  const argument* value_argument = node.op.find("value");
  const bool has_int_value = value_argument != nullptr && value_argument->int_value;
  const element_type default_element = has_int_value ? element_type::i64 : element_type::f32;
  const element_type element = from_data_type(node.op.get_int("dtype", to_data_type(default_element)));
  const tensor scalar =
      has_int_value ? tensor::scalar(*value_argument->int_value) : tensor::scalar(node.op.real("value", 0));
  const value sizes = make_fill_shape(node);
  return {make_expand(node[1] ? reshape_to_scalar(node[1]) : node.owner().constant(scalar.as(element)),
                      {sizes, node.owner().make_i64_list(node.op.get_ints("extra_shape"))})};
}

inline values import_shape(const source_node& node) {
  const integers axes = node.op.get_ints("axes");
  return {axes.empty() ? make_shape(node[0]) : make_gather(make_shape(node[0]), 0, axes)};
}

/// A size of -1 keeps the input's size, as 1 does.
inline values import_expand(const source_node& node) {
  const value shape = node[1];
  return {make_expand(node[0], {ops::abs(cast_to_index(shape))})};
}

inline values import_is_empty(const source_node& node) {
  const value element_count = reduced(reducer::product, make_shape(node[0]), {0}, /*keep_dims=*/false);
  return {ops::equal(element_count, 0.0)};
}

inline values import_channel_shuffle(const source_node& node) {
  return {make_channel_shuffle(node[0], get_channel_axis(node), node.op.get_int("group", 1))};
}

inline values import_if(const source_node& node) {
  node.set_preservation(preservation_policy::never);
  values inputs = node.inputs_and_captures();
  inputs[0] = reshape_to_scalar(node[0]);
  return node.owner().add(ops::branch{}, inputs, node.bodies(), node.captures().size());
}

inline void add_shape_rules(import_table& table) {
  table.add({
      {"BatchGather", import_gather},
      {"ChannelShuffle", import_channel_shuffle},
      {"Concat", import_concat},
      {"ConstantFill", import_constant_fill},
      {"DepthConcat", import_concat},
      {"DepthSplit", import_split},
      {"Expand", import_expand},
      {"ExpandDims",
       [](const source_node& node) {
         return values{make_unsqueeze(node[0], sort_integers(node.op.get_ints("dims")))};
       }},
      {"Flatten", import_flatten},
      {"FlattenToVec", [](const source_node& node) { return values{make_reshape(node[0], {-1})}; }},
      {"Gather", import_gather},
      {"If", import_if},
      {"IsEmpty", import_is_empty},
      {"NCHW2NHWC", [](const source_node& node) { return values{move_axis(node[0], 1, -1)}; }},
      {"NHWC2NCHW", [](const source_node& node) { return values{move_axis(node[0], -1, 1)}; }},
      {"Reshape", import_reshape},
      {"ResizeLike",
       [](const source_node& node) { return values{make_dynamic_reshape(node[0], {make_shape(node[1])})}; }},
      {"Shape", import_shape},
      {"Slice", import_slice},
      {"Split", import_split},
      {"Squeeze",
       [](const source_node& node) { return values{make_squeeze(node[0], sort_integers(node.op.get_ints("dims")))}; }},
      {"Tile", import_tile},
      {"Transpose", import_transpose},
  });
}

}  // namespace nnx::formats::caffe2

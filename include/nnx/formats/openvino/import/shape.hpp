#pragma once

#include <nnx/formats/openvino/import/rule.hpp>

namespace nnx::formats::openvino {

/// A listed axis whose size is not 1 remains.
inline values import_squeeze(const source_node& node) {
  integers axes = node[1] ? get_axes_input(node, 1) : integers();
  if (axes.empty()) return lowering::import_squeeze(node, {});
  axes.erase_if([&](int64_t axis) {
    const dim& size = node[0].size(axis);
    return (size.is_static() || node.op.get_bool("allow_axis_skip")) && size.value() != 1;
  });
  return {make_squeeze(node[0], axes)};
}

/// An empty permutation reverses the axes.
inline values import_transpose(const source_node& node) {
  integers permutation = node[1].to_integers();
  if (permutation.empty()) {
    permutation = make_index_range(0, node[0].rank());
    std::ranges::reverse(permutation);
  }
  make_axis_mask(permutation, std::ssize(permutation));  // throws for an invalid permutation
  return {make_transpose(node[0], permutation)};
}

inline values import_broadcast(const source_node& node) {
  const value target_shape = node[1];
  const bool has_axes_mapping = node.op.get_choice("mode", "numpy bidirectional explicit none") >= 2;
  if (!has_axes_mapping) return {make_expand(node[0], {make_i64_vector(target_shape)})};
  integers new_axes = make_index_range(0, target_shape.size(0).value());
  const integers axes_mapping = node[2].to_integers();
  new_axes.erase_if([&](int64_t axis) { return axes_mapping.contains(axis); });
  return {make_expand(make_unsqueeze(node[0], new_axes), {make_i64_vector(target_shape)})};
}

/// The data's shape and the repeats are padded with leading ones to the same length.
inline values import_tile(const source_node& node) {
  const value repeats = node[1];
  const int64_t repeat_count = repeats.size(0).value();
  const int64_t rank = std::max(node[0].rank(), repeat_count);
  const value x = unsqueeze_to_rank(node[0], rank);
  const value leading_ones = node.owner().make_i64_list(integers(rank - repeat_count, 1));
  return make_all(ops::tile{}, {x, make_size_list(node.owner(), {leading_ones, cast_to_i64(repeats)})});
}

/// Whether `x` is known to have no fractional part.
inline bool is_integral(value x) {
  while (is_view(x) || (x.get_producer_as<ops::cast>() != nullptr && is_float(x.element()))) x = x.input(0);
  return !is_float(x.element()) || is_one_of(x.producer().op.name(), "floor ceil round") ||
         (x.get_scalar() && *x.get_scalar() == std::floor(*x.get_scalar()));
}

/// No other runtime reproduces the sequence of a seed.
inline values import_random_uniform(const source_node& node) {
  // A preserved op would be folded like a deterministic one.
  node.set_preservation(preservation_policy::never);
  for (const std::string_view key : {"global_seed", "op_seed"}) {
    if (const int64_t seed = node.op.get_int(key, 0); seed != 0) decline(key, " is ", seed, "; expected 0");
  }
  const value low = reshape_to_scalar(node[1]);
  const value high = reshape_to_scalar(node[2]);
  const ops::random random{node.op.get_element_type("output_type", low.element())};
  return {make(random, {cast_to(node[0], element_type::i64)}) * (high - low) + low};
}

inline values import_range(const source_node& node) {
  const element_type type = node.op.get_element_type("output_type", node[0].element());
  if (is_integer(type) && !std::ranges::all_of(node.inputs(), is_integral)) {
    decline("a Range of ", type,
            " has an operand that can have a fraction, which OpenVINO truncates if it is a "
            "constant and rounds otherwise; convert the operands to integers, or the result from floats");
  }
  values scalars;
  for (const value& input : node.inputs()) scalars.push_back(reshape_to_scalar(cast_to(input, type)));
  return make_all(ops::range{}, scalars);
}

inline values import_strided_slice(const source_node& node) {
  // The IR has each mask as a list of zeros and ones.
  const auto get_mask = [&](std::string_view name) {
    const integers bits = node.op.get_ints(name);
    int64_t mask = 0;
    for (size_t i = 0; i < std::min(bits.size(), max_tensor_rank); ++i) mask |= int64_t{bits[i] != 0 ? 1 : 0} << i;
    return mask;
  };
  const value starts = node[1];
  const value ends = node[2];
  const integers steps = node[3] ? node[3].to_integers() : integers(starts.size(0).value(), 1);
  return {lowering::make_strided_slice(node[0], cast_to_i64(starts), cast_to_i64(ends), steps,
                                       {get_mask("begin_mask"), get_mask("end_mask"), get_mask("ellipsis_mask"),
                                        get_mask("new_axis_mask"), get_mask("shrink_axis_mask")})};
}

inline values import_slice(const source_node& node) {
  const value starts = node[1];
  const value ends = node[2];
  const integers steps = node[3].to_integers();
  const integers axes = node[4] ? get_axes_input(node, 4) : make_index_range(0, std::ssize(steps));
  return make_all(ops::slice{axes, steps}, {node[0], cast_to_i64(starts), cast_to_i64(ends)});
}

inline values import_split(const source_node& node) {
  const int64_t split_count = node.op.get_int("num_splits");
  if (std::cmp_not_equal(split_count, node.output_count))
    fail("num_splits is ", split_count, ", but the layer has ", count_of(node.output_count, "output"));
  return make_even_split(node[0], get_axis_input(node, 1), split_count);
}

inline values import_variadic_split(const source_node& node) {
  const value x = node[0];
  const int64_t axis = get_axis_input(node, 1);
  value lengths = node[2];
  if (lengths.is_constant() && (x.size(axis).is_static() || !lengths.to_integers().contains(-1)))
    return lowering::import_split_v(call(node.owner(), {x, lengths, node[1]}));
  // A length of -1 stands for the remainder of the axis. The sum of the lengths includes that -1.
  lengths = cast_to_i64(lengths);
  lengths = where(lengths < 0, make_dim(x, axis) - reduced(reducer::sum, lengths, {0}) - 1, lengths);
  values results;
  value start = node.owner().make_i64_list({0});
  for (int64_t i = 0; std::cmp_less(i, node.output_count); ++i) {
    const value end = start + make_slice(lengths, 0, i, i + 1);
    results.push_back(make_slice(x, axis, start, end));
    start = end;
  }
  return results;
}

inline values import_pad(const source_node& node) {
  const auto mode = static_cast<pad_mode>(node.op.get_choice("pad_mode", "constant reflect symmetric edge"));
  const value pads = make_concat({cast_to_i64(node[1]), cast_to_i64(node[2])}, 0);
  const value pad_value = mode == pad_mode::constant && node[3] ? reshape_to_scalar(node[3]) : value();
  // OpenVINO pads first and crops afterwards, which matters if the padding is copied from the input.
  if (mode != pad_mode::constant && pads.is_constant() &&
      std::ranges::any_of(pads.to_integers(), [](int64_t pad) { return pad < 0; }))
    return make_all(ops::pad{}, {make(ops::pad{mode}, {node[0], ops::max(pads, 0.0)}), ops::min(pads, 0.0)});
  return make_all(ops::pad{mode}, {node[0], pads, pad_value});
}

/// Converts the operands of SpaceToBatch or BatchToSpace to TensorFlow's form, which omits the batch axis and has the
/// pads or crops as pairs.
inline call make_tensorflow_block_operands(const source_node& node) {
  const auto drop_batch_axis = [](value list) { return make_slice(cast_to_i64(list), 0, 1, slice_to_end); };
  const value block_shape = drop_batch_axis(node[1]);
  const value pads = make_stack({drop_batch_axis(node[2]), drop_batch_axis(node[3])}, 1);
  return {node.owner(), {node[0], block_shape, pads}};
}

/// Reads the mode of DepthToSpace or SpaceToDepth, and checks the input's rank.
inline bool is_depth_first(const source_node& node) {
  if (node[0].rank() != 4) decline("the input has rank ", node[0].rank(), "; nnx supports only rank 4");
  return node.op.get_choice("mode", "blocks_first depth_first") == 1;
}

inline values import_space_to_depth(const source_node& node) {
  const int64_t block_size = node.op.get_int("block_size", 1);
  const bool needs_shuffle = is_depth_first(node);
  const value y = make(ops::space_to_depth{block_size}, {node[0]});
  return {needs_shuffle ? make_channel_shuffle(y, 1, checked_multiply(block_size, block_size)) : y};
}

inline values import_roll(const source_node& node) {
  value x = node[0];
  const integers axes = get_axes_input(node, 2);
  const value shifts = make_expand(cast_to_i64(node[1]), {axes.size()});
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const int64_t axis = axes[i];
    const value size = make_dim(x, axis);
    const value pivot = size - ops::floor_mod(make_slice(shifts, 0, i, i + 1), size);
    const value rotated = make_concat({make_slice(x, axis, pivot, slice_to_end), make_slice(x, axis, 0, pivot)}, axis);
    // The reshape restores the dimension, which shape inference loses in the slices.
    x = make_dynamic_reshape(rotated, {make_shape(x)});
  }
  return {x};
}

inline values import_reverse(const source_node& node) {
  const bool is_mask = node.op.get_choice("mode", "index mask") == 1;
  const value axes = is_mask ? node.owner().constant(run_node(ops::nonzero{}, {node[1].constant()})[0]) : node[1];
  return lowering::import_reverse(call(node.owner(), {node[0], axes}));
}

inline values import_eye(const source_node& node) {
  const value row_count = make_i64_vector(node[0]);
  const value column_count = make_i64_vector(node[1]);
  const value diagonal_index = node[2];
  const value batch_shape = node[3];
  const value diagonal_columns = make_unsqueeze(make_range(row_count), {1}) + make_i64_vector(diagonal_index);
  const value matrix =
      cast_to(ops::equal(diagonal_columns, make_range(column_count)), node.op.get_element_type("output_type"));
  return {batch_shape ? make_expand(matrix, {cast_to_i64(batch_shape), row_count, column_count}) : matrix};
}

inline void add_shape_imports(import_table& table) {
  table.add({
      {"Squeeze", import_squeeze},
      {"Transpose", import_transpose},
      {"Broadcast", import_broadcast},
      {"Tile", import_tile},
      {"Range", import_range},
      {"RandomUniform", import_random_uniform},
      {"StridedSlice", import_strided_slice},
      {"Slice", import_slice},
      {"VariadicSplit", import_variadic_split},
      {"Pad", import_pad},
      {"SpaceToDepth", import_space_to_depth},
      {"Roll", import_roll},
      {"Reverse", import_reverse},
      {"Eye", import_eye},
      {"ShapeOf",
       [](const source_node& node) {
         return values{cast_to(make_shape(node[0]), node.op.get_element_type("output_type", element_type::i64))};
       }},
      {"Reshape",
       [](const source_node& node) {
         return make_all(ops::reshape{node.op.get_bool("special_zero")},
                         {node[0], node[1].known().has_rank() ? make_i64_vector(node[1]) : cast_to_i64(node[1])});
       }},
      {"Unsqueeze", [](const source_node& node) { return values{make_unsqueeze(node[0], node[1].to_integers())}; }},
      {"Concat", [](const source_node& node) { return values{make_concat(node.inputs(), node.op.get_int("axis"))}; }},
      {"Split", import_split},
      {"SpaceToBatch",
       [](const source_node& node) { return lowering::import_space_to_batch(make_tensorflow_block_operands(node)); }},
      {"BatchToSpace",
       [](const source_node& node) { return lowering::import_batch_to_space(make_tensorflow_block_operands(node)); }},
      {"DepthToSpace",
       [](const source_node& node) {
         return make_all(ops::depth_to_space{node.op.get_int("block_size", 1), is_depth_first(node)}, {node[0]});
       }},
      {"ShuffleChannels",
       [](const source_node& node) {
         return values{
             make_channel_shuffle(node[0], node[0].axis(node.op.get_int("axis", 1)), node.op.get_int("group", 1))};
       }},
  });
}

}  // namespace nnx::formats::openvino

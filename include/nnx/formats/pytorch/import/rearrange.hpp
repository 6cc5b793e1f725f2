#pragma once

#include <nnx/formats/pytorch/import/arithmetic.hpp>
#include <nnx/formats/pytorch/import/views.hpp>
#include <nnx/formats/pytorch/import/write_back.hpp>

/// Ops that copy elements to new positions, which depend only on the sizes.
namespace nnx::formats::pytorch {

inline values get_promoted_tensors(const source_node& node) {
  values parts = node.get_tensors("tensors");
  for (value& part : parts) part = node.cast_to_result(part);
  return parts;
}

inline value concatenate(const values& parts, int64_t axis) {
  // PyTorch ignores a tensor of the shape [0], whatever the rank of the others is.
  values non_empty_parts = parts;
  non_empty_parts.erase_if([&](const value& part) { return part.shape() == dims{0}; });
  if (non_empty_parts.empty()) return parts[0];
  const value first = non_empty_parts[0];
  non_empty_parts.erase_if([&](const value& part) { return part.size(axis) == 0; });
  return non_empty_parts.empty() ? first : make_concat(non_empty_parts, axis);
}

inline value import_vertical_stack(const source_node& node) {
  values parts = get_promoted_tensors(node);
  for (value& part : parts) part = unsqueeze_to_rank(part, 2);
  return concatenate(parts, 0);
}

inline value import_horizontal_stack(const source_node& node) {
  values parts = get_promoted_tensors(node);
  for (value& part : parts) part = unsqueeze_to_rank(part, 1);
  return concatenate(parts, parts[0].rank() == 1 ? 0 : 1);
}

inline value import_repeat(const source_node& node) {
  size_list repeats = node.get_sizes(node.get_name(1));
  const value x = unsqueeze_to_rank(node.self(), std::ssize(repeats));
  repeats.insert_all(repeats.begin(), size_list(x.rank() - repeats.size(), size_segment(1)));
  const auto is_one = [](const size_segment& count) { return to_dim(count) == 1; };
  return std::ranges::all_of(repeats, is_one) ? x : make(ops::tile{}, {x, make_size_list(node.owner(), repeats)});
}

/// Each index `i` of `repeats`, `repeats[i]` times.
inline value make_repeated_indices(value repeats) {
  const value counts = cast_to_i64(repeats);
  const value positions = make_unsqueeze(make_range(reduced(reducer::sum, counts, {0})), {1});
  return count_along_last_axis(make(ops::cumulate{}, {counts}) <= positions);
}

inline value import_repeat_interleave(const source_node& node) {
  node.ignore("output_size");
  if (!node.has("self")) return node.cast_to_result(make_repeated_indices(node["repeats"]));
  const value x = node.has("dim") ? node.self() : flatten(node.self());
  const int64_t axis = x.axis(node.get_int("dim", 0));
  if (product(node["repeats"].shape()) != 1) return make_gather(x, axis, make_repeated_indices(node["repeats"]));
  size_list sizes(x.rank() - axis, size_segment(1));
  sizes[0] = node.get_size("repeats");
  return merge_axes(make_expand(make_unsqueeze(x, {axis + 1}), sizes), axis, axis + 2);
}

inline value import_flip(const source_node& node) {
  value x = node.self();
  for (const int64_t axis : node.get_ints("dims")) x = x.rank() == 0 ? x : make_reverse(x, axis);
  return x;
}

inline value import_rotate(const source_node& node) {
  const integers axes = node.has("dims") ? node.get_ints("dims") : integers{0, 1};
  value x = node.self();
  for (int64_t turn = 0; turn < (node.get_int("k", 1) % 4 + 4) % 4; ++turn)
    x = swap_axes(make_reverse(x, axes[1]), axes[0], axes[1]);
  return x;
}

inline value import_roll(const source_node& node) {
  const size_list shifts = node.get_sizes("shifts");
  const integers axes = node.get_ints("dims");
  value x = axes.empty() ? flatten(node.self()) : node.self();
  for (size_t i = 0; i < shifts.size(); ++i) {
    const int64_t axis = axes.empty() ? 0 : axes[i];
    const value start = ops::floor_mod(-make_size_list(node.owner(), {shifts[i]}), ops::max(make_dim(x, axis), 1.0));
    if (to_dim(start) != 0)
      x = reshape_like(make_concat({make_slice(x, axis, start, slice_to_end), make_slice(x, axis, 0, start)}, axis), x);
  }
  return reshape_like(x, node.self());
}

/// The argument `name` has a pair of amounts for each padded axis, starting with the last axis.
inline value make_padding(const source_node& node, std::string_view name, pad_mode mode) {
  value x = node.self();
  const size_list pairs = node.get_sizes(name);
  if (pairs.size() % 2 != 0 || std::ssize(pairs) > 2 * x.rank())
    fail(name, " has ", count_of(pairs.size(), "amount"), "; expected 2 for each of at most ", x.rank(), " axes");
  size_list amounts(2 * x.rank(), size_segment(0));
  for (size_t i = 0; i < pairs.size(); ++i) amounts[(i % 2 + 1) * x.rank() - 1 - i / 2] = pairs[i];
  const value list = make_size_list(node.owner(), amounts);
  const value fill_value = node.get_as_result("value");
  const dims known_amounts = list.known().elements();
  if (known_amounts == dims(known_amounts.size(), 0)) return x;
  const bool may_crop = !std::ranges::all_of(known_amounts, [](const dim& amount) { return amount.is_non_negative(); });
  if (mode == pad_mode::constant || mode == pad_mode::wrap || !may_crop)
    return make(ops::pad{mode}, {x, list, mode == pad_mode::constant ? fill_value : value()});
  // The core op crops first, but PyTorch pads from the whole input.
  x = make(ops::pad{mode}, {x, ops::max(list, 0.0)});
  return make(ops::pad{}, {x, ops::min(list, 0.0)});
}

inline value import_pad(const source_node& node) {
  constexpr std::array modes{pad_mode::constant, pad_mode::reflect, pad_mode::edge, pad_mode::wrap};
  return make_padding(node, "pad", modes[node.get_choice("mode", "constant reflect replicate circular")]);
}

/// `IsKept` compares the offset of an element's diagonal with the argument `diagonal`.
template <const ops::binary& IsKept>
value import_triangle(const source_node& node) {
  const value x = node.self();
  const value last_columns = make_axis_indices(x, -2) + reshape_to_scalar(node.get_size("diagonal", 0));
  return where(IsKept(make_axis_indices(x, -1), last_columns), x, make_scalar_like(x, 0));
}

inline value embed_diagonal(value x, int64_t offset) {
  const value size = make_dim(x, -1) + std::abs(static_cast<double>(offset));
  return write_through_view(make_filled(x, 0, {make_shape(x, 0, -1), size, size}), x,
                            [&](value matrices) { return make_diagonal(matrices, offset, -2, -1); });
}

inline value import_diag_embed(const source_node& node) {
  return move_axes(embed_diagonal(node.self(), node.get_int("offset", 0)), {-2, -1},
                   {node.get_int("dim1", -2), node.get_int("dim2", -1)});
}

inline value import_diag(const source_node& node) {
  const int64_t offset = node.get_int("diagonal", 0);
  return node.self().rank() == 1 ? embed_diagonal(node.self(), offset) : make_diagonal(node.self(), offset, 0, 1);
}

inline value import_fill_diagonal(const source_node& node) {
  if (node.self().rank() != 2) decline("the input has rank ", node.self().rank(), "; nnx supports only matrices");
  return where(ops::equal(make_axis_indices(node.self(), 0), make_axis_indices(node.self(), 1)),
               node.get_as_result("fill_value"), node.self());
}

inline value import_pixel_shuffle(const source_node& node) {
  const value x = node.self();
  const value y = make(ops::depth_to_space{node.get_int("upscale_factor"), /*channels_outermost=*/true},
                       {merge_axes(x, 0, x.axis(-3))});
  return x.rank() == 4 ? y : split_axis(y, 0, {make_shape(x, 0, -3)});
}

inline value import_pixel_unshuffle(const source_node& node) {
  const value x = node.self();
  const int64_t factor = node.get_int("downscale_factor");
  const value height = make_dim(x, -2) / factor;
  const value width = make_dim(x, -1) / factor;
  const value blocks = make_dynamic_reshape(x, {make_axes_product(x, 0, x.axis(-2)), height, factor, width, factor});
  return make_dynamic_reshape(
      make_transpose(blocks, {0, 2, 4, 1, 3}),
      {make_shape(x, 0, -3), make_dim(x, -3) * checked_multiply(factor, factor), height, width});
}

inline value import_diff(const source_node& node) {
  const int64_t axis = node.get_axis("dim", -1);
  const int64_t order = node.get_int("n", 1);
  if (order > max_nesting_depth) decline("n is ", order, "; the limit is ", max_nesting_depth);
  values parts{node.get_as_result("prepend"), node.cast_to_result(node.self()), node.get_as_result("append")};
  parts.erase_if([](const value& part) { return !part; });
  value x = order == 0 ? node.self() : make_concat(parts, axis);
  const ops::binary& difference = x.element() == element_type::boolean ? ops::logical_xor : ops::sub;
  for (int64_t i = 0; i < order; ++i) x = difference(make_slice(x, axis, 1, slice_to_end), make_slice(x, axis, 0, -1));
  return x;
}

inline void add_rearrangement_rules(import_table& table) {
  add_overloads(
      table,
      {
          {"cat concat concatenate",
           [](const source_node& node) { return concatenate(get_promoted_tensors(node), node.get_int("dim", 0)); }},
          {"stack",
           [](const source_node& node) { return make_stack(get_promoted_tensors(node), node.get_int("dim", 0)); }},
          {"vstack row_stack", import_vertical_stack},
          {"hstack", import_horizontal_stack},
          {"repeat tile", import_repeat},
          {"repeat_interleave.Tensor repeat_interleave.self_Tensor repeat_interleave.self_int",
           import_repeat_interleave},
          {"flip", import_flip},
          {"fliplr", [](const source_node& node) { return make_reverse(node.self(), 1); }},
          {"flipud", [](const source_node& node) { return make_reverse(node.self(), 0); }},
          {"rot90", import_rotate},
          {"roll", import_roll},
          {"pad constant_pad_nd", import_pad},
          {"reflection_pad1d reflection_pad2d reflection_pad3d",
           [](const source_node& node) { return make_padding(node, "padding", pad_mode::reflect); }},
          {"replication_pad1d replication_pad2d replication_pad3d",
           [](const source_node& node) { return make_padding(node, "padding", pad_mode::edge); }},
          {"tril", import_triangle<ops::less_equal>},
          {"triu", import_triangle<ops::greater_equal>},
          {"diag_embed", import_diag_embed},
          {"diag", import_diag},
          {"fill_diagonal", import_fill_diagonal},
          {"pixel_shuffle", import_pixel_shuffle},
          {"pixel_unshuffle", import_pixel_unshuffle},
          {"channel_shuffle native_channel_shuffle",
           [](const source_node& node) { return make_channel_shuffle(node.self(), 1, node.get_int("groups")); }},
          {"diff", import_diff},
          {"slice_scatter", import_view_scatter<import_slice>},
          {"select_scatter", import_view_scatter<import_select>},
          {"diagonal_scatter", import_view_scatter<import_diagonal>},
          {"as_strided_scatter", import_view_scatter<import_as_strided>},
      });
}

}  // namespace nnx::formats::pytorch

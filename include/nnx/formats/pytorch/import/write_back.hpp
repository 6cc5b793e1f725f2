#pragma once

#include <nnx/formats/pytorch/import/rule.hpp>

/// Writes through a view, by inverting the core ops that the view's import rule builds.
namespace nnx::formats::pytorch {

/// The inverse of `make_gather`: `x` with `updates` written to, or combined with, the slices at `indices`.
inline value scatter_along_axis(value x, int64_t axis, value indices, value updates,
                                scatter_reduction mode = scatter_reduction::none) {
  const value rows = move_axis(merge_axes(updates, axis, axis + indices.rank()), axis, 0);
  const value coordinates = make_unsqueeze(flatten(cast_to_i64(indices)), {1});
  return move_axis(make(ops::scatter_nd{mode}, {move_axis(x, axis, 0), coordinates, rows}), 0, axis);
}

/// Replaces the elements of `axis` from `start` on by `updates`. `start` is interpreted as in a slice.
inline value replace_range(value x, int64_t axis, const size_segment& start, value updates) {
  const value prefix = make_slice(x, axis, 0, start);
  const value suffix = make_slice(x, axis, make_dim(prefix, axis) + make_dim(updates, axis), slice_to_end);
  values parts{prefix, updates, suffix};
  parts.erase_if([&](const value& part) { return part.size(axis) == 0; });
  return parts.empty() ? x : reshape_like(make_concat(parts, axis), x);
}

/// Returns the first input of the op that produces `view`, changed so that the op would produce `updated`.
inline value invert_view_op(value view, value updated) {
  const value x = view.input(0);
  // The reader has checked that an expand repeats no element.
  if (view.producer().op.kind() == op_kind::view || view.get_producer_as<ops::expand>() != nullptr)
    return reshape_like(updated, x);
  if (view.get_producer_as<ops::bit_cast>() != nullptr) return make(ops::bit_cast{x.element()}, {updated});
  if (const auto* transpose = view.get_producer_as<ops::transpose>())
    return make_transpose(updated, invert_permutation(transpose->permutation));
  if (const auto* split = view.get_producer_as<ops::split>()) {
    const int64_t start = std::accumulate(split->sizes.begin(), split->sizes.begin() + view.id().port, int64_t{0});
    return replace_range(x, split->axis, start, updated);
  }
  if (const auto* gather = view.get_producer_as<ops::gather>()) {
    const int64_t axis = gather->axis;
    if (view.input(1).rank() > 0) return scatter_along_axis(x, axis, view.input(1), updated);
    return replace_range(x, axis, to_size_segment(view.input(1)), make_unsqueeze(updated, {axis}));
  }
  if (const auto* slice = view.get_producer_as<ops::slice>()) {
    const int64_t axis = slice->axes[0];
    const int64_t step = slice->steps[0];
    if (step == 1) return replace_range(x, axis, view.input(1), updated);
    return scatter_along_axis(x, axis, make_slice(make_range(make_dim(x, axis)), 0, view.input(1), view.input(2), step),
                              updated);
  }
  decline("nnx cannot write through a view that needs the op ", quote(view.producer().op.name()));
}

/// Returns `base` with the elements that `make_view` selects replaced by `updated`.
inline value write_through_view(value base, value updated, function_ref<value(value)> make_view) {
  // The view of a constant would be folded, so the ops are built on a stand-in.
  const value stand_in = base.owner().add_typed(ops::identity{}, {base}, {base.known().type()})[0];
  value view = make_view(stand_in);
  updated = broadcast_like(cast_to(updated, view.element()), view);
  for (; view != stand_in; view = view.input(0)) updated = invert_view_op(view, updated);
  return updated;
}

/// The node with `input` as its input `index`.
inline source_node replace_input(const source_node& node, size_t index, value input) {
  values inputs = node.inputs();
  inputs[index] = input;
  return source_node(node.with_inputs(std::move(inputs)));
}

inline value import_write_back(const import_rule& view_rule, const source_node& node) {
  const write_back& target = *node.op.write_back;
  const values inputs = node.inputs();
  return write_through_view(inputs[target.base_index], inputs.back(), [&](value base) {
    return view_rule(replace_input(node, target.base_index, base))[target.view_index];
  });
}

/// Imports an op such as `slice_scatter`, which has the arguments of its view op and `src`.
template <value (*ViewRule)(const source_node&)>
value import_view_scatter(const source_node& node) {
  return write_through_view(node.self(), node["src"],
                            [&](value base) { return ViewRule(replace_input(node, 0, base)); });
}

}  // namespace nnx::formats::pytorch

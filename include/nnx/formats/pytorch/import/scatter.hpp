#pragma once

#include <nnx/formats/pytorch/import/arithmetic.hpp>
#include <nnx/formats/pytorch/import/indexing.hpp>
#include <nnx/formats/pytorch/import/views.hpp>
#include <nnx/formats/pytorch/import/write_back.hpp>

/// Ops that write or accumulate elements at computed indices.
namespace nnx::formats::pytorch {

inline value import_index_put(const source_node& node) {
  const value x = node.self();
  const value updates = node.get_as_result("values");
  const values list = node.get_tensors("indices");
  const bool accumulates = node.get_bool("accumulate");
  if (accumulates && x.element() == element_type::boolean) decline("nnx does not accumulate booleans");
  // One mask and one value need no shape that depends on the data.
  const value last = list.back();
  if (last && is_index_mask(last) && std::ranges::count(list, value()) + 1 == std::ssize(list) &&
      product(updates.shape()) == 1) {
    const value mask =
        make_unsqueeze(cast_to_bool(last), make_index_range(last.rank(), x.rank() + 1 - std::ssize(list)));
    return where(mask, accumulates ? x + reshape_to_scalar(updates) : reshape_to_scalar(updates), x);
  }
  const advanced_index index(list);
  const value rows =
      move_axes(broadcast_like(updates, index.gather(x)), index.get_result_axes(), index.get_gathered_axes());
  const ops::scatter_nd scatter{accumulates ? scatter_reduction::add : scatter_reduction::none};
  // The leading axis lets scalar indices take the same path.
  const int64_t index_rank = index.indices[0].rank();
  return index.move_from_front(make(
      scatter,
      {index.move_to_front(x), merge_axes(index.make_coordinates(), 0, index_rank), merge_axes(rows, 0, index_rank)}));
}

/// The argument `src` or `value`, in the shape of `indices`. PyTorch ignores any further elements of `src`.
inline value get_scatter_updates(const source_node& node, value indices) {
  if (node.has("value") || node["src"].rank() == 0)
    return broadcast_like(node.get_as_result(node.has("value") ? "value" : "src"), indices);
  value updates = node["src"];
  for (const int64_t axis : list_axes(indices)) updates = slice_axis(updates, axis, 0, make_dim(indices, axis));
  return updates;
}

inline value import_scatter(const source_node& node) {
  ops::scatter_elements scatter{node.get_axis("dim"),
                                node.op.name == "scatter_add" ? scatter_reduction::add : scatter_reduction::none};
  if (node.has("reduce"))
    scatter.mode = node.get_choice("reduce", "add multiply") == 0 ? scatter_reduction::add : scatter_reduction::mul;
  const value indices = unsqueeze_to_rank(node["index"], 1);
  return make(scatter, {node.self(), indices, get_scatter_updates(node, indices)});
}

inline value import_scatter_reduce(const source_node& node) {
  using enum scatter_reduction;
  constexpr std::array modes{add, add, mul, max, min};
  const size_t choice = node.get_choice("reduce", "mean sum prod amax amin");
  const bool includes_self = node.get_bool("include_self", true);
  const value indices = unsqueeze_to_rank(node["index"], 1);
  const auto scatter = [&](scatter_reduction mode, value x, value updates) {
    return make(ops::scatter_elements{node.get_axis("dim"), mode}, {x, indices, broadcast_like(updates, indices)});
  };
  const value x = node.self();
  const value identity =
      node.owner().constant(kernel::get_identity_element(lowering::to_reducer(modes[choice]), x.element()));
  const value y =
      scatter(modes[choice], includes_self ? x : scatter(none, x, identity), get_scatter_updates(node, indices));
  if (choice != 0) return y;
  const value counts = ops::max(scatter(add, make_filled_like(x, includes_self ? 1 : 0), make_scalar_like(x, 1)), 1.0);
  return is_float(x.element()) ? y / counts : make_floor_quotient(y, counts);
}

/// Imports `index_copy`, `index_fill` and `index_add`.
template <scatter_reduction Mode>
value import_index_write(const source_node& node) {
  const int64_t axis = node.get_axis("dim");
  const value indices = flatten(node["index"]);
  const value updates = scale_by(node, "alpha", node.get_as_result(node.has("value") ? "value" : "source"));
  return scatter_along_axis(node.self(), axis, indices,
                            broadcast_like(updates, make_gather(node.self(), axis, indices)), Mode);
}

inline value import_masked_scatter(const source_node& node) {
  const values operands = broadcast_together({node.self(), node["mask"]});
  const value x = operands[0];
  const value mask = operands[1];
  // The extra first element serves the positions before the first true one, even if `source` is empty.
  const value source = make_concat({make_filled(x, 0, {1}), flatten(node["source"])}, 0);
  const value positions = make(ops::cumulate{}, {lowering::cast_to_i32(flatten(mask))});
  return where(mask, reshape_like(make_gather(source, 0, positions), x), x);
}

/// Only the first result is computed. The others serve the gradient.
inline value import_embedding_bag(const source_node& node) {
  enum class bag_mode : std::uint8_t { sum, mean, max };
  const int64_t mode_number = node.get_int("mode", 0);
  if (mode_number < 0 || mode_number > 2) fail("mode is ", mode_number, "; expected 0, 1 or 2");
  const auto mode = static_cast<bag_mode>(mode_number);
  const value weight = node["weight"];
  const value indices = cast_to_i64(node["indices"]);
  const value offsets = cast_to_i64(node["offsets"]);
  const value bag_count = make_dim(offsets, 0) - (node.get_bool("include_last_offset") ? 1 : 0);
  value rows = make_gather(weight, 0, indices);
  if (node.has("per_sample_weights")) rows = rows * make_unsqueeze(node["per_sample_weights"], {1});
  value bags = count_along_last_axis(offsets <= make_unsqueeze(make_range(make_dim(indices, 0)), {1})) - 1;
  if (node.has("padding_idx")) {
    // Only `embedding_bag` counts a negative index from the end.
    value padding_index = node.get_size("padding_idx");
    if (node.op.name == "embedding_bag.padding_idx") padding_index = ops::floor_mod(padding_index, make_dim(weight, 0));
    bags = where(ops::equal(indices, padding_index), bag_count, bags);
  }
  const auto reduce_bags = [&](value x, scatter_reduction reduction) {
    return lowering::reduce_segments(x, bags, bag_count, reduction)[0];
  };
  const value y = reduce_bags(rows, mode == bag_mode::max ? scatter_reduction::max : scatter_reduction::add);
  if (mode == bag_mode::sum) return y;
  const value counts = reduce_bags(make_filled(weight, 1, {make_dim(indices, 0), 1}), scatter_reduction::add);
  return mode == bag_mode::mean ? y / ops::max(counts, 1.0) : where(counts > 0, y, make_scalar_like(y, 0));
}

inline value import_bincount(const source_node& node) {
  const value x = cast_to_i64(node.self());
  const value bin_count = reduced(reducer::max, make_concat({x + 1, node.get_size("minlength", 0)}, 0), {0});
  const value weights =
      node.has("weights") ? node.get_as_result("weights") : lowering::cast_to_i32(make_filled_like(x, 1));
  return node.cast_to_result(
      scatter_along_axis(make_filled(weights, 0, {bin_count}), 0, x, weights, scatter_reduction::add));
}

inline value import_histogram(const source_node& node) {
  const int64_t bin_count = node.get_int("bins", 100);
  const double low = node.get_double("min", 0);
  const double high = node.get_double("max", 0);
  if (low == high) decline("min and max are both ", low, "; nnx needs an explicit range");
  const value x = cast_to(flatten(node.self()), promote_types(node.self().element(), element_type::f32));
  const value bins = clipped((x - low) * bin_count / (high - low), 0, static_cast<double>(bin_count - 1));
  const value weights = node.cast_to_result(ops::logical_and(x >= low, x <= high));
  return scatter_along_axis(make_filled(weights, 0, {bin_count}), 0, cast_to_i64(bins), weights,
                            scatter_reduction::add);
}

inline void add_scatter_rules(import_table& table) {
  add_overloads(
      table,
      {
          {"index_put _unsafe_index_put", import_index_put},
          {"scatter.src scatter.value scatter.reduce scatter.value_reduce scatter_add", accept_scalar<import_scatter>},
          {"scatter_reduce.two", accept_scalar<import_scatter_reduce>},
          {"index_copy index_fill.int_Scalar index_fill.int_Tensor",
           accept_scalar<import_index_write<scatter_reduction::none>>},
          {"index_add", accept_scalar<import_index_write<scatter_reduction::add>>},
          {"masked_scatter", import_masked_scatter},
          {"embedding_bag embedding_bag.padding_idx _embedding_bag _embedding_bag_forward_only", import_embedding_bag},
          {"bincount", import_bincount},
          {"histc", import_histogram},
      });
}

}  // namespace nnx::formats::pytorch

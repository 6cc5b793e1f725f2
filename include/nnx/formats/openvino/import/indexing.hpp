#pragma once

#include <nnx/formats/openvino/conventions.hpp>
#include <nnx/formats/openvino/import/saturation.hpp>

/// Import rules for gathers, scatters and reductions.
namespace nnx::formats::openvino {

/// Whether `indices` is a constant that is in range for an axis of `size` elements.
inline bool are_valid_indices(value indices, const dim& size, bool allows_negative) {
  if (!indices.is_constant()) return false;
  // A dynamic axis is assumed to have a first and a last element.
  const int64_t limit = size.is_static() ? size.value() : 1;
  return std::ranges::all_of(indices.to_integers(),
                             [&](int64_t index) { return index < limit && index >= (allows_negative ? -limit : 0); });
}

/// An index that is out of range yields zeros. Before opset 8, so does a negative index.
inline values import_gather(const source_node& node) {
  const value data = node[0];
  value indices = node[1];
  const int64_t axis = get_axis_input(node, 2);
  const int64_t batch_dims = node.op.get_int("batch_dims", 0);
  const bool allows_negative = node.op.get_opset() >= 8;
  if (are_valid_indices(indices, data.size(axis), allows_negative))
    return lowering::import_gather(node, axis, batch_dims);
  if (bit_width(indices.element()) < 32 || !is_signed_integer(indices.element())) indices = cast_to_i64(indices);
  const value size = make_scalar_dim(data, axis, indices.element());
  const value is_valid =
      ops::logical_and(indices < size, indices >= (allows_negative ? -size : make_scalar_like(size, 0)));
  const value safe_indices = where(is_valid, indices, make_scalar_like(indices, 0));
  const value y = lowering::import_gather(call(node.owner(), {data, safe_indices}), axis, batch_dims)[0];
  const int64_t batch_rank = batch_dims < 0 ? batch_dims + indices.rank() : batch_dims;
  integers data_axes = make_index_range(batch_rank, axis);
  data_axes.append(make_index_range(axis + indices.rank() - batch_rank, y.rank()));
  return {where(make_unsqueeze(is_valid, data_axes), y, make_scalar_like(y, 0))};
}

/// Before opset 8, the batch axes of the result are flattened into one.
inline values import_gather_nd(const source_node& node) {
  const int64_t batch_rank = node.op.get_int("batch_dims", 0);
  const value y = make(ops::gather_nd{batch_rank}, node.inputs());
  return {node.op.get_opset() < 8 && batch_rank > 1 ? make_dynamic_reshape(y, {-1, make_shape(y, batch_rank)}) : y};
}

inline scatter_reduction get_scatter_reduction(const source_node& node) {
  return static_cast<scatter_reduction>(node.op.get_choice("reduction", reduction_names));
}

inline values import_scatter_elements(const source_node& node) {
  const scatter_reduction reduction = get_scatter_reduction(node);
  if (reduction != scatter_reduction::none && !node.op.get_bool("use_init_val", true))
    op::throw_unread_attribute("use_init_val", "false");
  return make_all(ops::scatter_elements{get_axis_input(node, 3), reduction}, {node[0], node[1], node[2]});
}

inline values import_scatter_nd(const source_node& node) {
  const value updates = node[2];
  if (node.op.get_string("reduction", "") == "sub")
    return make_all(ops::scatter_nd{scatter_reduction::add}, {node[0], node[1], -updates});
  return make_all(ops::scatter_nd{get_scatter_reduction(node)}, node.inputs());
}

/// Returns `x` with its slices at `indices` along `axis` replaced by `updates`.
inline value scatter_slices(value x, int64_t axis, value indices, value updates) {
  const value index_column = make_reshape(cast_to_i64(indices), {-1, 1});
  const value slices =
      make_dynamic_reshape(updates, {make_shape(x, 0, axis), make_dim(index_column, 0), make_shape(x, axis + 1)});
  return move_axis(make(ops::scatter_nd{}, {move_axis(x, axis, 0), index_column, move_axis(slices, axis, 0)}), 0, axis);
}

/// Applies the slice to a tensor of flat element offsets, and scatters the updates to the selected offsets.
inline values import_slice_scatter(const source_node& node) {
  const value data = node[0];
  const value updates = node[1];
  const value starts = node[2];
  const value ends = node[3];
  const integers steps = node[4].to_integers();
  const ops::slice slice{node[5] ? get_axes_input(node, 5) : make_index_range(0, std::ssize(steps)), steps};
  const value flat_data = make_reshape(data, {-1});
  const value all_offsets = make_dynamic_reshape(make_range(make_dim(flat_data, 0)), {make_shape(data)});
  const value offsets = make(slice, {all_offsets, cast_to_i64(starts), cast_to_i64(ends)});
  return {make_dynamic_reshape(scatter_slices(flat_data, 0, offsets, updates), {make_shape(data)})};
}

inline values import_embedding_bag(const source_node& node) {
  const value per_sample_weights = node[2];
  value rows = make_gather(node[0], 0, node[1]);
  const auto function = static_cast<reducer>(node.op.get_choice("reduction", "sum mean"));
  if (per_sample_weights) rows = rows * make_unsqueeze(per_sample_weights, make_index_range(2, rows.rank()));
  return {reduced(function, rows, {1}, /*keep_dims=*/false)};
}

inline values import_one_hot(const source_node& node) {
  const value indices = node[0];
  const value depth = node[1];
  values inputs = node.inputs();
  if (node.op.get_choice("negative_indices_mode", "ignore_negative normalize") == 1)
    inputs[0] = where(indices < 0, indices + reshape_to_scalar(cast_to(depth, indices.element())), indices);
  return lowering::import_one_hot(call(node.owner(), inputs), node.op.get_int("axis"));
}

inline values import_top_k(const source_node& node) {
  const value x = node[0];
  const int64_t axis = x.axis(node.op.get_int("axis"));
  const value k = ops::min(make_i64_vector(node[1]), make_dim(x, axis));
  const values results =
      make_all(ops::top_k{.axis = axis, .largest = node.op.get_choice("mode", "max min") == 0}, {x, k});
  value elements = results[0];
  value indices = results[1];
  const bool sorts_by_index = node.op.get_choice("sort", "value none index") == 2;
  if (sorts_by_index) {
    indices = make(ops::top_k{.axis = axis, .largest = false}, {indices, k});
    elements = make(ops::gather_elements{axis}, {x, indices});
  }
  return {elements, cast_to(indices, node.op.get_element_type("index_element_type", element_type::i32))};
}

/// The results are the unique elements, their indices, the inverse indices and the counts.
inline values import_unique(const source_node& node) {
  constexpr size_t counts_index = 3;
  const bool has_axis = !!node[1];
  values results = make_all(ops::unique{has_axis ? get_axis_input(node, 1) : 0, node.op.get_bool("sorted", true)},
                            {has_axis ? node[0] : make_reshape(node[0], {-1})});
  for (size_t i = 1; i < results.size(); ++i) {
    const std::string_view name = i == counts_index ? "count_element_type" : "index_element_type";
    results[i] = cast_to(results[i], node.op.get_element_type(name, element_type::i64));
  }
  return results;
}

/// The bucket index is the number of boundaries below the element.
inline values import_bucketize(const source_node& node) {
  const value x = make_unsqueeze(cast_to(node[0], element_type::f64), {-1});
  const value boundaries = cast_to(node[1], element_type::f64);
  const value is_above = node.op.get_bool("with_right_bound", true) ? x > boundaries : x >= boundaries;
  const element_type index_type = node.op.get_element_type("output_type", element_type::i64);
  return {reduced(reducer::sum, cast_to(is_above, index_type), {-1}, /*keep_dims=*/false)};
}

/// Reduces `x` with the axes and the `keep_dims` of `node`.
inline value make_reduction(const source_node& node, reducer function, value x) {
  return lowering::reduce_over_axes(function, x, node[1], node.op.get_bool("keep_dims"));
}

template <reducer Function>
values import_reduce(const source_node& node) {
  return {make_reduction(node, Function, node[0])};
}

inline void add_indexing_imports(import_table& table) {
  table.add({
      {"GatherND", import_gather_nd},
      {"ScatterElementsUpdate", import_scatter_elements},
      {"ScatterNDUpdate", import_scatter_nd},
      {"SliceScatter", import_slice_scatter},
      {"EmbeddingBagPacked", import_embedding_bag},
      {"EmbeddingBagPackedSum", import_embedding_bag},
      {"OneHot", import_one_hot},
      {"TopK", import_top_k},
      {"Unique", import_unique},
      {"Bucketize", import_bucketize},
      {"ReduceSum", import_saturating<import_reduce<reducer::sum>>},
      {"ReduceMean", import_unless_8_bit<import_reduce<reducer::mean>>},
      {"ReduceProd", import_saturating<import_reduce<reducer::product>>},
      {"ReduceMax", import_reduce<reducer::max>},
      {"ReduceMin", import_reduce<reducer::min>},
      {"ReduceLogicalOr", import_reduce<reducer::max>},
      {"ReduceLogicalAnd", import_reduce<reducer::min>},
      {"ReduceL1",
       [](const source_node& node) { return values{make_reduction(node, reducer::sum, ops::abs(node[0]))}; }},
      {"ReduceL2",
       [](const source_node& node) {
         return values{ops::sqrt(make_reduction(node, reducer::sum, node[0] * node[0]))};
       }},
      {"Gather", import_gather},
      {"GatherElements",
       [](const source_node& node) {
         return make_all(ops::gather_elements{node[0].axis(node.op.get_int("axis"))}, node.inputs());
       }},
      {"ScatterUpdate",
       [](const source_node& node) {
         return values{scatter_slices(node[0], get_axis_input(node, 3), node[1], node[2])};
       }},
      {"NonZero",
       [](const source_node& node) {
         return values{
             cast_to(make(ops::nonzero{}, {node[0]}), node.op.get_element_type("output_type", element_type::i64))};
       }},
      {"ReverseSequence",
       [](const source_node& node) {
         return lowering::import_reverse_sequence(node, node.op.get_int("seq_axis", 1),
                                                  node.op.get_int("batch_axis", 0));
       }},
      {"CumSum",
       [](const source_node& node) {
         return make_all(ops::cumulate{reducer::sum, node[1] ? get_axis_input(node, 1) : 0,
                                       node.op.get_bool("exclusive"), node.op.get_bool("reverse")},
                         {node[0]});
       }},
  });
}

}  // namespace nnx::formats::openvino

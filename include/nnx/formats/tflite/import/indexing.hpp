#pragma once

#include <nnx/formats/tflite/import/rule.hpp>

namespace nnx::formats::tflite {

/// The start indices are clamped so that the update lies inside the operand.
inline values import_dynamic_update_slice(const source_node& node) {
  const value operand = node[0];
  const value update = node[1];
  const value starts = node[2];
  const value update_shape = make_shape(update);
  const value max_starts = make_shape(operand) - update_shape;
  const value clamped_starts = ops::min(ops::max(cast_to_i64(starts), 0.0), max_starts);
  const value pads = make_concat({clamped_starts, max_starts - clamped_starts}, 0);
  const value is_updated =
      make(ops::pad{}, {make_expand(node.owner().make_scalar(1, element_type::f32), {update_shape}), pads}) > 0;
  return {where(is_updated, make(ops::pad{}, {update, pads}), operand)};
}

/// The constant axis in input 1, normalized for the rank of input 0.
inline int64_t get_axis_input(const source_node& node) { return node[0].axis(node[1].constant().item<int64_t>()); }

template <reducer Function>
values import_reduce(const source_node& node) {
  return {reduce_over_axes(Function, node[0], node[1], node.op.get_bool("keep_dims"))};
}

template <bool Largest>
values import_arg_reduce(const source_node& node) {
  return {cast_to(make(ops::arg_reduce{Largest, get_axis_input(node)}, {node[0]}), node.op.output_types[0])};
}

inline void add_indexing_rules(import_table& table) {
  table.add({
      {"GATHER",
       [](const source_node& node) {
         return import_gather(node, node.op.get_int("axis", 0), node.op.get_int("batch_axes", 0));
       }},
      {"ONE_HOT", [](const source_node& node) { return import_one_hot(node, node.op.get_int("axis", 0)); }},
      {"SPARSE_TO_DENSE", import_without_options<import_sparse_to_dense>},
      {"REVERSE_SEQUENCE",
       [](const source_node& node) {
         return import_reverse_sequence(node, node.op.get_int("time_axis", 0), node.op.get_int("batch_axis", 0));
       }},
      {"DYNAMIC_UPDATE_SLICE", import_dynamic_update_slice},
      {"UNSORTED_SEGMENT_SUM", import_without_options<import_unsorted_segments<scatter_reduction::add>>},
      {"UNSORTED_SEGMENT_PROD", import_without_options<import_unsorted_segments<scatter_reduction::mul>>},
      {"UNSORTED_SEGMENT_MAX", import_without_options<import_unsorted_segments<scatter_reduction::max>>},
      {"UNSORTED_SEGMENT_MIN", import_without_options<import_unsorted_segments<scatter_reduction::min>>},
      {"SUM", import_reduce<reducer::sum>},
      {"MEAN", import_reduce<reducer::mean>},
      {"REDUCE_PROD", import_reduce<reducer::product>},
      {"REDUCE_MAX", import_reduce<reducer::max>},
      {"REDUCE_MIN", import_reduce<reducer::min>},
      {"REDUCE_ANY", import_reduce<reducer::max>},
      {"REDUCE_ALL", import_reduce<reducer::min>},
      {"ARG_MAX", import_arg_reduce<true>},
      {"ARG_MIN", import_arg_reduce<false>},
      {"SEGMENT_SUM", import_without_options<import_segment_sum>},
      {"EMBEDDING_LOOKUP", [](const source_node& node) { return values{make_gather(node[1], 0, node[0])}; }},
      {"GATHER_ND",
       [](const source_node& node) { return make_all(ops::gather_nd{}, {node[0], cast_to_i64(node[1])}); }},
      {"SCATTER_ND", import_without_options<import_scatter>},
      {"WHERE", import_without_options<import_where>},
      {"MATRIX_DIAG",
       [](const source_node& node) {
         return set_matrix_diagonal(node[0], make_scalar_like(node[0], 0), make_dim(node[0], -1),
                                    make_dim(node[0], -1));
       }},
      {"MATRIX_SET_DIAG",
       [](const source_node& node) {
         return set_matrix_diagonal(node[1], node[0], make_dim(node[0], -2), make_dim(node[0], -1));
       }},
      {"CUMSUM",
       [](const source_node& node) {
         return make_all(ops::cumulate{reducer::sum, get_axis_input(node), node.op.get_bool("exclusive"),
                                       node.op.get_bool("reverse")},
                         {node[0]});
       }},
      {"TOPK_V2",
       [](const source_node& node) {
         const values top = make_all(ops::top_k{node[0].axis(-1)}, {node[0], make_reshape(cast_to_i64(node[1]), {1})});
         return values{top[0], cast_to(top[1], node.op.output_types[1])};
       }},
      {"UNIQUE",
       [](const source_node& node) {
         const values results = make_all(ops::unique{.axis = 0, .sorted = false}, {node[0]});
         const value inverse_indices = results[2];
         return values{results[0], cast_to(inverse_indices, node.op.output_types[1])};
       }},
  });
}

}  // namespace nnx::formats::tflite

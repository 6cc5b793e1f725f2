#pragma once

#include <nnx/formats/onnx/import/rule.hpp>
#include <nnx/legalize/lowering/import_math.hpp>

namespace nnx::formats::onnx {

/// The attribute `axis`, normalized for the first input. A non-negative axis does not need a known rank.
inline int64_t get_axis(const source_node& node, int64_t default_value) {
  const int64_t axis = node.op.get_int("axis", default_value);
  return axis >= 0 && !node[0].known().has_rank() ? axis : node[0].axis(axis);
}

/// Applies `scatter` with the node's `reduction`. A mean includes the original element, and rounds integers down.
template <class Scatter>
values import_scatter(const source_node& node, Scatter scatter) {
  if (node.op.get_string("reduction", "none") != "mean") {
    scatter.mode = get_enum(node.op, "reduction", scatter_reduction::none);
    return make_all(scatter, node.inputs());
  }
  scatter.mode = scatter_reduction::add;
  const element_type type = node[0].element();
  const auto widen = [&](value x) {
    if (!is_integer(type) || bit_width(type) == 64) return promote_to_f32(x);
    return cast_to(x, bit_width(type) < 32 ? element_type::i32 : element_type::i64);
  };
  const value sums = make(scatter, {widen(node[0]), node[1], widen(node[2])});
  const auto make_ones = [&](value x) { return make_expand(make_scalar_like(sums, 1), {make_shape(x)}); };
  const value counts = make(scatter, {make_ones(node[0]), node[1], make_ones(node[2])});
  return {cast_to(is_float(type) ? sums / counts : lowering::make_floor_divide(sums, counts), type)};
}

inline values import_scatter_elements(const source_node& node) {
  return import_scatter(node, ops::scatter_elements{get_axis(node, 0)});
}

inline values import_one_hot(const source_node& node) {
  const value depth = reshape_to_scalar(cast_to(node[1], element_type::i64));
  const int64_t rank = node[0].rank() + 1;
  const int64_t axis = tensor_type::normalize_axis(node.op.get_int("axis", -1), rank);
  const value indices = make_unsqueeze(cast_to(node[0], element_type::i64), {axis});
  const value classes = align_with_axis(make_range(depth), axis, rank);
  // A negative index counts from the end.
  const value is_hot = ops::logical_or(ops::equal(indices, classes), ops::equal(indices, classes - depth));
  const value off_on_values = node[2];
  return {where(is_hot, make_gather_item(off_on_values, 0, 1), make_gather_item(off_on_values, 0, 0))};
}

inline values import_compress(const source_node& node) {
  const value condition = node[1];
  const value indices = make_squeeze(make(ops::nonzero{}, {condition}), {0});
  return {node.op.has_attribute("axis") ? make_gather(node[0], node.op.get_int("axis"), indices)
                                        : make_gather(make_reshape(node[0], {-1}), 0, indices)};
}

inline values import_reverse_sequence(const source_node& node) {
  const int64_t rank = node[0].rank();
  const int64_t time_axis = node[0].axis(node.op.get_int("time_axis", 0));
  const value time_steps = align_with_axis(make_range(make_dim(node[0], time_axis)), time_axis, rank);
  const value lengths = align_with_axis(node[1], node[0].axis(node.op.get_int("batch_axis", 1)), rank);
  const value source_indices =
      make_expand(where(time_steps < lengths, lengths - 1 - time_steps, time_steps), {make_shape(node[0])});
  return {make(ops::gather_elements{time_axis}, {node[0], source_indices})};
}

inline values import_tensor_scatter(const source_node& node) {
  const value cache = node[0];
  const value update = node[1];
  const value write_offsets = node[2];
  const int64_t axis = cache.axis(node.op.get_int("axis", -2));
  value indices = align_with_axis(make_range(make_dim(update, axis)), axis, cache.rank());
  if (write_offsets) indices = indices + align_with_axis(write_offsets, 0, cache.rank());
  const bool is_circular = node.op.get_choice("mode", "linear circular") == 1;
  if (is_circular) indices = ops::floor_mod(indices, make_dim(cache, axis));
  return {make(ops::scatter_elements{axis}, {cache, make_expand(indices, {make_shape(update)}), update})};
}

inline values import_unique(const source_node& node) {
  const bool sorted = node.op.get_bool("sorted", true);
  return node.op.has_attribute("axis") ? make_all(ops::unique{get_axis(node, 0), sorted}, {node[0]})
                                       : make_all(ops::unique{0, sorted}, {make_reshape(node[0], {-1})});
}

inline values import_top_k(const source_node& node) {
  const value k = node.op.version < 10 ? node.owner().make_i64_list({node.op.get_int("k")}) : node[1];
  return make_all(ops::top_k{node[0].axis(node.op.get_int("axis", -1)), node.op.get_bool("largest", true)},
                  {node[0], k});
}

inline void add_indexing_rules(import_table& table) {
  table.add({
      {"Scatter", import_scatter_elements},
      {"ScatterElements", import_scatter_elements},
      {"OneHot", import_one_hot},
      {"Compress", import_compress},
      {"ReverseSequence", import_reverse_sequence},
      {"TensorScatter", import_tensor_scatter},
      {"Unique", import_unique},
      {"TopK", import_top_k},
      {"Gather", [](const source_node& node) { return make_all(ops::gather{get_axis(node, 0)}, node.inputs()); }},
      {"GatherElements",
       [](const source_node& node) { return make_all(ops::gather_elements{get_axis(node, 0)}, node.inputs()); }},
      {"GatherND",
       [](const source_node& node) {
         return make_all(ops::gather_nd{node.op.get_int("batch_dims", 0)}, node.inputs());
       }},
      {"ScatterND", [](const source_node& node) { return import_scatter(node, ops::scatter_nd{}); }},
      {"NonZero", [](const source_node& node) { return make_all(ops::nonzero{}, {node[0]}); }},
      {"NonMaxSuppression",
       [](const source_node& node) {
         return make_all(ops::suppress_boxes{node.op.get_bool("center_point_box")}, node.inputs());
       }},
  });
}

}  // namespace nnx::formats::onnx

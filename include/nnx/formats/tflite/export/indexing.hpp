#pragma once

#include <array>
#include <nnx/formats/tflite/workarounds/empty_axes.hpp>

namespace nnx::formats::tflite {

inline values export_gather(const target_node& node) {
  const int64_t axis = node.op<ops::gather>().axis;
  // More delegates support SLICE than GATHER.
  if (node[1].rank() == 0 && node[1].is_constant()) {
    const auto index = node[1].constant().item<int64_t>();
    return {make_squeeze(make_slice(node[0], axis, index, index == -1 ? slice_to_end : index + 1), {axis})};
  }
  return emit(node, "GATHER", {node[0], normalize_indices(node[1], reshape_to_scalar(make_dim(node[0], axis)))},
              {{"axis", axis}});
}

/// Lowers a scatter to a segment reduction. The first `row_rank` axes of `x` are flattened to rows, and `row_indices`
/// has the destination row of each update. The updates are appended to the rows, and each destination is one segment.
inline value lower_scatter(value x, int64_t row_rank, value row_indices, value updates, scatter_reduction mode) {
  // Indexed by `scatter_reduction`.
  constexpr std::array op_names{"UNSORTED_SEGMENT_MAX", "UNSORTED_SEGMENT_SUM", "UNSORTED_SEGMENT_PROD",
                                "UNSORTED_SEGMENT_MAX", "UNSORTED_SEGMENT_MIN"};
  const value rows = flatten_leading_axes(x, row_rank);
  const value destinations = make_reshape(row_indices, {-1});
  const value candidates =
      make_concat({rows, make_dynamic_reshape(updates, {make_dim(destinations, 0), make_shape(x, row_rank)})}, 0);
  const value segment_ids = make_concat({cast_to_i32(make_range(make_dim(rows, 0))), destinations}, 0);
  const auto make_segment_op = [&](value data, const tensor_type& type) {
    return make_builtin_op(op_names.at(std::to_underlying(mode)), {data, segment_ids, cast_to_i32(make_dim(rows, 0))},
                           type);
  };
  if (mode != scatter_reduction::none) {
    const value reduced_rows = make_segment_op(candidates, rows.known());
    return make_dynamic_reshape(reduced_rows, {make_shape(x)});
  }
  // Without a reduction, each row becomes its last candidate.
  const value last_indices =
      make_segment_op(cast_to_i32(make_range(make_dim(candidates, 0))), {element_type::i32, dims{rows.size(0)}});
  const value selected_rows = make_gather(candidates, 0, last_indices);
  return make_dynamic_reshape(selected_rows, {make_shape(x)});
}

inline values export_scatter_elements(const target_node& node) {
  const auto& scatter = node.op<ops::scatter_elements>();
  const value x = node[0];
  const value indices = node[1];
  const value updates = node[2];
  return {lower_scatter(x, x.rank(), make_flat_element_indices(x, indices, scatter.axis), updates, scatter.mode)};
}

inline values export_scatter_nd(const target_node& node) {
  const value x = node[0];
  const value indices = node[1];
  const value updates = node[2];
  return {lower_scatter(x, indices.size(-1).value(), make_flat_row_indices(x, indices, 0), updates,
                        node.op<ops::scatter_nd>().mode)};
}

inline values export_reduce(const target_node& node) {
  // Indexed by `reducer`.
  constexpr std::array op_names{"SUM", "MEAN", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN"};
  const auto& reduce = node.op<ops::reduce>();
  if (reduce.axes.empty()) return {node[0]};
  const std::string_view name = op_names.at(std::to_underlying(reduce.function));
  const option_list options{{"keep_dims", reduce.keep_dims}};
  if (const value result = guard_empty_extremum(node, name, options)) return {result};
  return emit(node, name, {node[0], make_i32_list(node, reduce.axes)}, options);
}

inline values export_arg_reduce(const target_node& node) {
  const auto& arg_reduce = node.op<ops::arg_reduce>();
  if (arg_reduce.select_last_index)
    decline("select_last_index is true; TFLite's ARG_MAX and ARG_MIN select the first index");
  if (arg_reduce.keep_dims)
    return {make_unsqueeze(make(ops::arg_reduce{arg_reduce.largest, arg_reduce.axis}, {node[0]}), {arg_reduce.axis})};
  // The kernel fails on an empty axis. Decompositions such as that of Hardmax reduce one, and ignore the result.
  const value x = pad_empty_axes(node[0], arg_reduce.axis, arg_reduce.axis + 1);
  return emit(node, arg_reduce.largest ? "ARG_MAX" : "ARG_MIN", {x, make_i32_scalar(node, arg_reduce.axis)},
              {{"type", get_type_code(element_type::i64)}});
}

inline values export_top_k(const target_node& node) {
  return lower_top_k(node, [&](const values& inputs, const facts& types) {
    return make_target_op<tflite_traits>({"TOPK_V2"}, inputs, types);
  });
}

inline values export_cumulate(const target_node& node) {
  const auto& scan = node.op<ops::cumulate>();
  if (scan.function != reducer::sum)
    decline("the function is ", split_text(get_enum_names(scan.function), ' ')[std::to_underlying(scan.function)],
            "; TFLite's only cumulative reduction is sum");
  return emit(node, "CUMSUM", {node[0], make_i32_scalar(node, scan.axis)},
              {{"exclusive", scan.exclusive}, {"reverse", scan.reverse}});
}

inline values export_nonzero(const target_node& node) {
  const value mask = cast_to(unsqueeze_to_rank(node[0], 1), element_type::boolean);
  return {make_transpose(
      make_builtin_op("WHERE", {mask}, {element_type::i64, dims{node.output().size(1), mask.rank()}}), {1, 0})};
}

inline values export_random(const target_node& node) {
  if (node.output().element() != element_type::f32)
    decline("the output type is ", node.output().element(), "; TFLite's random ops produce only f32");
  return emit(node, node.op<ops::random>().normal ? "RANDOM_STANDARD_NORMAL" : "RANDOM_UNIFORM",
              {cast_to_i32(node[0])});
}

inline void add_indexing_rules(export_table& table) {
  table.add({
      {"gather", export_gather},
      {"reduce", export_reduce},
      {"arg_reduce", export_arg_reduce},
      {"top_k", export_top_k},
      {"cumulate", export_cumulate},
      {"nonzero", export_nonzero},
      {"random", export_random},
      {"gather_elements", [](const target_node& node) { return lower_to_flat_gather(node); }},
      {"gather_nd", [](const target_node& node) { return lower_to_flat_gather(node); }},
      {"scatter_elements", export_scatter_elements},
      {"scatter_nd", export_scatter_nd},
  });
}

}  // namespace nnx::formats::tflite

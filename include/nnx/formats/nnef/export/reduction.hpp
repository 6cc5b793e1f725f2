#pragma once

#include <nnx/formats/nnef/export/elementwise.hpp>

/// Export rules for reductions and normalizations. NNEF's reductions always keep the reduced axes.
namespace nnx::formats::nnef {

inline values export_reduce(const target_node& node) {
  // Indexed by `reducer`.
  constexpr std::array<std::string_view, 5> op_names{"sum_reduce", "mean_reduce", "", "max_reduce", "min_reduce"};
  const auto& reduce = node.op<ops::reduce>();
  if (reduce.axes.empty()) return {node[0]};
  if (reduce.function == reducer::product) decline("NNEF has no product reduction");
  if (!reduce.keep_dims) return {make_squeeze(reduced(reduce.function, node[0], reduce.axes), reduce.axes)};
  const bool is_extremum = reduce.function == reducer::max || reduce.function == reducer::min;
  if (is_extremum && !is_float(node[0].element())) return lower_via_f32(node);
  return emit_float_op(node, op_names[std::to_underlying(reduce.function)], {node[0]},
                       {{"axes", sort_integers(reduce.axes)}});
}

inline values export_arg_reduce(const target_node& node) {
  const auto& reduce = node.op<ops::arg_reduce>();
  if (reduce.select_last_index)
    decline("select_last_index is true, but NNEF returns the first index of equal elements");
  if (!is_float(node[0].element())) return lower_via_f32(node);
  if (!reduce.keep_dims) {
    ops::arg_reduce rank_preserving = reduce;
    rank_preserving.keep_dims = true;
    return {make_squeeze(make(rank_preserving, {node[0]}), {reduce.axis})};
  }
  return emit(node, reduce.largest ? "argmax_reduce" : "argmin_reduce", {node[0]}, {{"axes", integers{reduce.axis}}});
}

inline values export_softmax(const target_node& node) {
  const auto& softmax = node.op<ops::softmax>();
  if (softmax.logarithmic) decline("NNEF has no logarithmic softmax");
  return emit(node, "softmax", {node[0]}, {{"axes", integers{softmax.axis}}});
}

inline values export_batch_norm(const target_node& node) {
  const value scale = node[1];
  const value offset = node[2];
  const value mean = node[3];
  const value variance = node[4];
  return emit(node, "batch_normalization",
              {node[0], reshape_to_channel_axis(mean), reshape_to_channel_axis(variance),
               reshape_to_channel_axis(offset), reshape_to_channel_axis(scale)},
              {{"epsilon", make_scalar_literal(node.op<ops::batch_norm>().epsilon)}});
}

inline values export_local_response_norm(const target_node& node) {
  const auto& norm = node.op<ops::local_response_norm>();
  integers window_size(node[0].rank(), 1);
  window_size[node[0].axis(1)] = norm.size;
  return emit(node, "local_response_normalization", {node[0]},
              {{"size", window_size},
               {"alpha", make_scalar_literal(norm.alpha)},
               {"beta", make_scalar_literal(norm.beta)},
               {"bias", make_scalar_literal(norm.bias)}});
}

inline void add_reduction_rules(export_table& table) {
  table.add({{"reduce", export_reduce},
             {"arg_reduce", export_arg_reduce},
             {"softmax", export_softmax},
             {"batch_norm", export_batch_norm},
             {"local_response_norm", export_local_response_norm}});
}

}  // namespace nnx::formats::nnef

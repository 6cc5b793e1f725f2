#pragma once

#include <nnx/formats/openvino/export/rule.hpp>

namespace nnx::formats::openvino {

inline values export_reduce(const target_node& node) {
  // In the order of `reducer`.
  constexpr std::array<std::string_view, 5> types{"ReduceSum", "ReduceMean", "ReduceProd", "ReduceMax", "ReduceMin"};
  const auto& reduce = node.op<ops::reduce>();
  if (reduce.axes.empty()) return {node[0]};
  std::string_view type = types[std::to_underlying(reduce.function)];
  if (node[0].element() == element_type::boolean) {
    const bool is_conjunction = reduce.function == reducer::min || reduce.function == reducer::product;
    type = is_conjunction ? "ReduceLogicalAnd" : "ReduceLogicalOr";
  }
  return emit(node, type, 1, {node[0], node.owner().make_i64_list(reduce.axes)}, {{"keep_dims", reduce.keep_dims}});
}

inline values export_top_k(const target_node& node) {
  const auto& top_k = node.op<ops::top_k>();
  return emit(node, "TopK", 11, {node[0], reshape_to_scalar(node[1])},
              {{"axis", top_k.axis},
               {"mode", top_k.largest ? "max" : "min"},
               {"sort", "value"},
               {"index_element_type", element_type::i64},
               {"stable", true}});
}

inline values export_arg_reduce(const target_node& node) {
  const auto& reduce = node.op<ops::arg_reduce>();
  if (reduce.select_last_index) return reduce.decompose(node);
  const value indices =
      make_all(ops::top_k{reduce.axis, reduce.largest}, {node[0], node.owner().make_i64_list({1})})[1];
  return {reduce.keep_dims ? indices : make_squeeze(indices, {reduce.axis})};
}

inline values export_cumulate(const target_node& node) {
  const auto& cumulate = node.op<ops::cumulate>();
  if (cumulate.function != reducer::sum) return {};
  return emit(node, "CumSum", 3, {node[0], make_i64_scalar(node, cumulate.axis)},
              {{"exclusive", cumulate.exclusive}, {"reverse", cumulate.reverse}});
}

inline values export_unique(const target_node& node) {
  const auto& unique = node.op<ops::unique>();
  values inputs{node[0]};
  if (node[0].rank() > 1) inputs.push_back(make_i64_scalar(node, unique.axis));
  return emit(node, "Unique", 10, inputs,
              {{"sorted", unique.sorted},
               {"index_element_type", element_type::i64},
               {"count_element_type", element_type::i64}});
}

/// Normalizes `x` to zero mean and unit variance over the axes from `first_axis` on.
inline value make_mvn_layer(value x, int64_t first_axis, float epsilon) {
  if (first_axis >= x.rank())
    decline("the first normalized axis is ", first_axis, "; MVN requires one below the rank ", x.rank());
  return make_layer(make_op("MVN", 6, {{"eps", epsilon}, {"normalize_variance", true}, {"eps_mode", "INSIDE_SQRT"}}),
                    {x, x.owner().make_i64_list(make_index_range(first_axis, x.rank()))}, x.known().type());
}

inline values export_layer_norm(const target_node& node) {
  const auto& norm = node.op<ops::layer_norm>();
  const value scale = node[1];
  const value bias = node[2];
  value y = make_mvn_layer(node[0], norm.axis, norm.epsilon);
  if (scale) y = y * scale;
  return {bias ? y + bias : y};
}

inline values export_instance_norm(const target_node& node) {
  const value scale = node[1];
  const value bias = node[2];
  const value y = make_mvn_layer(node[0], 2, node.op<ops::instance_norm>().epsilon);
  return {y * align_with_axis(scale, 1, y.rank()) + align_with_axis(bias, 1, y.rank())};
}

inline values export_local_response_norm(const target_node& node) {
  const auto& norm = node.op<ops::local_response_norm>();
  if (!is_lrn_well_defined(norm))
    decline("size is ", norm.size, " and bias is ", norm.bias, "; LRN requires an odd size and an integral bias");
  if (node[0].rank() != 4) decline("the input has rank ", node[0].rank(), "; LRN supports only rank 4");
  return emit(node, "LRN", 1, {node[0], node.owner().make_i64_list({1})},
              {{"alpha", norm.alpha}, {"beta", norm.beta}, {"bias", norm.bias}, {"size", norm.size}});
}

inline values export_softmax(const target_node& node) {
  const auto& softmax = node.op<ops::softmax>();
  return emit(node, softmax.logarithmic ? "LogSoftmax" : "SoftMax", softmax.logarithmic ? 5 : 8, {node[0]},
              {{"axis", softmax.axis}});
}

inline void add_reduction_exports(export_table& table) {
  table.add({
      {"reduce", export_reduce},
      {"arg_reduce", export_arg_reduce},
      {"cumulate", export_cumulate},
      {"unique", export_unique},
      {"layer_norm", export_layer_norm},
      {"instance_norm", export_instance_norm},
      {"local_response_norm", export_local_response_norm},
      {"softmax", export_softmax},
      {"top_k", export_top_k},
  });
}

}  // namespace nnx::formats::openvino

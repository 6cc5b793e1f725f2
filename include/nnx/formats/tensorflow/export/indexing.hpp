#pragma once

#include <nnx/formats/tensorflow/export/shape.hpp>
#include <nnx/formats/tensorflow/workarounds/empty_tensors.hpp>

namespace nnx::formats::tensorflow {

inline values export_scatter(const target_node& node) {
  // Indexed by `scatter_reduction`. TensorFlow has no scatter that multiplies.
  constexpr std::array op_names{"TensorScatterUpdate", "TensorScatterAdd", "", "TensorScatterMax", "TensorScatterMin"};
  constexpr int64_t max_index_depth = 7;
  const value x = node[0];
  const value indices = node[1];
  const value updates = node[2];
  const scatter_reduction mode = node.op<ops::scatter_nd>().mode;
  const int64_t index_depth = indices.size(-1).value();
  if (updates.shape().contains(0)) return {x};
  if (index_depth < 1 || index_depth > max_index_depth)
    decline("the index tuples have length ", index_depth, "; TensorFlow's scatter supports 1 to ", max_index_depth);
  if (mode == scatter_reduction::mul) {
    const value rows = flatten_leading_axes(x, index_depth);
    const value factors =
        make_op("UnsortedSegmentProd",
                {updates, make_flat_row_indices(x, indices, 0), make_scalar_dim(rows, 0, element_type::i32)},
                {rows.known().type()})[0];
    return {make_dynamic_reshape(rows * factors, {make_shape(x)})};
  }
  return emit(node, op_names.at(std::to_underlying(mode)),
              drop_indices_of_empty_updates(x, normalize_indices(indices, make_shape(x, 0, index_depth)), updates));
}

inline values export_scatter_elements(const target_node& node) {
  const auto& scatter = node.op<ops::scatter_elements>();
  const value flat_indices = make_reshape(make_flat_element_indices(node[0], node[1], scatter.axis), {-1, 1});
  return {make_dynamic_reshape(
      make(ops::scatter_nd{scatter.mode}, {make_reshape(node[0], {-1}), flat_indices, make_reshape(node[2], {-1})}),
      {make_shape(node[0])})};
}

inline values export_reduce(const target_node& node) {
  constexpr std::array op_names{"Sum", "Mean", "Prod", "Max", "Min"};  // indexed by `reducer`
  const auto& reduce = node.op<ops::reduce>();
  if (reduce.axes.empty()) return {node[0]};
  return emit(node, op_names.at(std::to_underlying(reduce.function)), {node[0], make_i32_list(node, reduce.axes)},
              {{"keep_dims", reduce.keep_dims}});
}

inline values export_arg_reduce(const target_node& node) {
  const auto& arg_reduce = node.op<ops::arg_reduce>();
  if (arg_reduce.select_last_index)
    decline("select_last_index is true; TensorFlow returns the first of equal elements");
  if (arg_reduce.keep_dims)
    return {make_unsqueeze(make(ops::arg_reduce{arg_reduce.largest, arg_reduce.axis}, {node[0]}), {arg_reduce.axis})};
  return emit(node, arg_reduce.largest ? "ArgMax" : "ArgMin",
              {pad_empty_axis(node[0], arg_reduce.axis), make_i32_scalar(node, arg_reduce.axis)});
}

inline values export_cumulative_reduce(const target_node& node) {
  const auto& cumulative = node.op<ops::cumulate>();
  if (cumulative.function != reducer::sum && cumulative.function != reducer::product)
    decline("TensorFlow has no cumulative reduction other than a sum or a product");
  return emit(node, cumulative.function == reducer::sum ? "Cumsum" : "Cumprod",
              {node[0], make_i32_scalar(node, cumulative.axis)},
              {{"exclusive", cumulative.exclusive}, {"reverse", cumulative.reverse}});
}

inline values export_unique(const target_node& node) {
  const auto& unique = node.op<ops::unique>();
  if (unique.sorted) decline("sorted is true; TensorFlow returns unique elements only in order of first occurrence");
  const auto get_i32_type = [&](std::uint32_t output) { return fact(element_type::i32, node.output(output).shape()); };
  const values results = make_op("UniqueWithCountsV2", {node[0], node.owner().make_i64_list({unique.axis})},
                                 {node.output().known(), get_i32_type(2), get_i32_type(3)});
  const value inverse_indices = results[1];
  const value counts = results[2];
  const value first_indices = make_op(
      "UnsortedSegmentMin",
      {make_range(make_shape(inverse_indices)), inverse_indices, cast_to_i32(reshape_to_scalar(make_shape(counts)))},
      {node.output(1).known().type()})[0];
  return {results[0], first_indices, cast_to_i64(inverse_indices), cast_to_i64(counts)};
}

inline values export_nonzero(const target_node& node) {
  const value mask = cast_to(unsqueeze_to_rank(node[0], 1), element_type::boolean);
  return {make_transpose(
      make_op("Where", {mask}, {fact(element_type::i64, dims{node.output().size(1), mask.rank()})})[0], {1, 0})};
}

inline values export_nms(const target_node& node) {
  const value max_count = node[2];
  const value iou_threshold = node[3];
  const value score_threshold = node[4];
  if (iou_threshold && iou_threshold.is_constant()) {
    const auto threshold = iou_threshold.get_scalar();
    if (const bool is_in_range = threshold >= 0 && threshold <= 1; !is_in_range)
      decline("iou_threshold is ", threshold ? to_text(*threshold) : "not a scalar", "; TensorFlow requires 0 to 1");
  }
  const auto make_scalar_operand = [&](value operand, double default_value) {
    return operand ? reshape_to_scalar(operand) : make_scalar_like(node[1], default_value);
  };
  const value max_output_size =
      max_count ? cast_to_i32(clipped(reshape_to_scalar(max_count), 0, INT32_MAX)) : make_i32_scalar(node, 0);
  return lower_nms_per_class(node, [&](value corners, value scores) {
    return cast_to_i64(make_op("NonMaxSuppressionV3",
                               {corners, scores, max_output_size, make_scalar_operand(iou_threshold, 0),
                                make_scalar_operand(score_threshold, -HUGE_VAL)},
                               {fact(element_type::i32, make_unknown_dims(1))})[0]);
  });
}

inline void add_indexing_rules(export_table& table) {
  table.add({
      {"scatter_nd", export_scatter},
      {"scatter_elements", export_scatter_elements},
      {"reduce", export_reduce},
      {"arg_reduce", export_arg_reduce},
      {"cumulate", export_cumulative_reduce},
      {"unique", export_unique},
      {"nonzero", export_nonzero},
      {"suppress_boxes", export_nms},
      {"gather_elements", [](const target_node& node) { return lower_to_flat_gather(node); }},
      {"gather_nd", [](const target_node& node) { return lower_to_flat_gather(node); }},
      {"top_k",
       [](const target_node& node) {
         if (!node.op<ops::top_k>().largest && node[0].element() == element_type::u64)
           decline("largest is false and the input is u64; TensorFlow finds only the largest elements of that type");
         return lower_top_k(node,
                            [](const values& inputs, const facts& types) { return make_op("TopKV2", inputs, types); });
       }},
      {"gather",
       [](const target_node& node) {
         const int64_t axis = node.op<ops::gather>().axis;
         return emit(node, "GatherV2",
                     {node[0], normalize_indices(node[1], reshape_to_scalar(make_dim(node[0], axis))),
                      make_i32_scalar(node, axis)});
       }},
  });
}

}  // namespace nnx::formats::tensorflow

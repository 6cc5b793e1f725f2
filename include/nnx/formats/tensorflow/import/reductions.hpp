#pragma once

#include <nnx/formats/tensorflow/import/rule.hpp>

namespace nnx::formats::tensorflow {

template <reducer Function>
values import_reduce(const source_node& node) {
  return {reduce_over_axes(Function, node[0], node[1], node.op.get_bool("keep_dims"))};
}

template <reducer Function>
values import_cumulative_reduce(const source_node& node) {
  const int64_t axis = node[0].axis(get_constant_int(node[1]));
  return make_all(ops::cumulate{Function, axis, node.op.get_bool("exclusive"), node.op.get_bool("reverse")}, {node[0]});
}

template <bool Largest>
values import_arg_reduce(const source_node& node) {
  const int64_t axis = node[0].axis(get_constant_int(node[1]));
  return {cast_to(make(ops::arg_reduce{Largest, axis}, {node[0]}), node.op.get_type("output_type", element_type::i64))};
}

/// An empty segment gets the lowest or highest value of the element type. Among the float types, the shared rule has
/// that value only for float32.
template <scatter_reduction Mode>
values import_unsorted_segment_extremum(const source_node& node) {
  if (is_float(node[0].element()) && node[0].element() != element_type::f32)
    decline("the data is ", node[0].element(), "; nnx supports this op for f32 and integers");
  return import_unsorted_segments<Mode>(node);
}

/// The number of rows in each segment, shaped to broadcast against the reduced `rows`.
inline value count_segment_rows(value rows, value segment_ids, value segment_count) {
  const value sizes = reduce_segments(make_expand(make_scalar_like(rows, 1), {make_shape(segment_ids)}), segment_ids,
                                      segment_count, scatter_reduction::add)[0];
  return align_with_axis(sizes, 0, rows.rank());
}

inline scatter_reduction get_segment_reduction(std::string_view op_name) {
  if (op_name.contains("Max")) return scatter_reduction::max;
  if (op_name.contains("Min")) return scatter_reduction::min;
  return op_name.contains("Prod") ? scatter_reduction::mul : scatter_reduction::add;
}

/// For the ops with sorted `segment_ids`, whose name contains their function. An empty segment is 0, or 1 for a
/// product. If `segment_count` is absent, the last id determines it.
inline values reduce_sorted_segments(std::string_view op_name, value rows, value segment_ids, value segment_count) {
  if (!segment_count) segment_count = make_gather_item(segment_ids, 0, -1) + 1;
  const value result = reduce_segments(rows, segment_ids, segment_count, get_segment_reduction(op_name))[0];
  if (op_name.contains("Sum") || op_name.contains("Prod")) return {result};
  const value sizes = count_segment_rows(rows, segment_ids, segment_count);
  if (op_name.contains("Max") || op_name.contains("Min")) return {mask_with_zeros(sizes > 0, result)};
  return {result / (op_name.contains("Mean") ? ops::max(sizes, 1.0) : ops::sqrt(ops::max(sizes, 1.0)))};
}

inline values import_sparse_segments(const source_node& node) {
  const value data = node[0];
  const value indices = node[1];
  const value segment_ids = node[2];
  const value segment_count = node[3];
  return reduce_sorted_segments(node.op.name, make_gather(data, 0, indices), segment_ids, segment_count);
}

/// TopK has `k` as an attribute, and TopKV2 as an input.
inline values import_top_k(const source_node& node) {
  const values top =
      make_all(ops::top_k{node[0].axis(-1)},
               {node[0], node[1] ? make_count(node[1]) : node.owner().make_i64_list({node.op.get_int("k")})});
  return {top[0], cast_to(top[1], node.op.get_type("index_type", element_type::i32))};
}

inline values import_unique(const source_node& node) {
  const values results = make_all(ops::unique{.axis = 0, .sorted = false}, {node[0]});
  const value inverse_indices = results[2];
  const value counts = results[3];
  const element_type index_type = node.op.get_type("out_idx", element_type::i32);
  return {results[0], cast_to(inverse_indices, index_type), cast_to(counts, index_type)};
}

/// Values past the last bin are ignored.
inline values import_bin_count(const source_node& node) {
  const value bin_count = node[1];
  const value input_weights = node[2];
  if (node.op.name == "DenseBincount" && node[0].rank() != 1)
    decline("the input has rank ", node[0].rank(), "; nnx supports only rank 1");
  const value ids = make_reshape(cast_to_i64(node[0]), {-1});
  const value weights = product(input_weights.shape()) == 0
                            ? make_expand(make_scalar_like(input_weights, 1), {make_shape(ids)})
                            : make_reshape(input_weights, {-1});
  const value bins = where(ids < cast_to_i64(bin_count), ids, make_scalar_like(ids, -1));
  if (!node.op.get_bool("binary_output")) return reduce_segments(weights, bins, bin_count, scatter_reduction::add);
  return {ops::min(count_segment_rows(weights, bins, bin_count), 1.0)};
}

/// LowerBound and UpperBound: counts the sorted inputs that precede each query.
inline values import_search_sorted(const source_node& node) {
  const value sorted_inputs = make_unsqueeze(node[0], {1});
  const value queries = make_unsqueeze(node[1], {2});
  const value precedes = node.op.name == "LowerBound" ? sorted_inputs < queries : sorted_inputs <= queries;
  return {make_sum(cast_to(precedes, node.op.get_type("out_type", element_type::i32)), {2})};
}

inline values import_bucketize(const source_node& node) {
  const value x = cast_to(node[0], node[0].element() == element_type::f32 ? element_type::f32 : element_type::f64);
  const value boundaries = cast_to(node.owner().constant(tensor::list(node.op.get_floats("boundaries"))), x.element());
  return {make_sum(cast_to_i32(boundaries <= make_unsqueeze(x, {-1})), {-1})};
}

inline void add_reduction_rules(import_table& table) {
  add_for_each_op(table, "Max Any", import_reduce<reducer::max>);
  add_for_each_op(table, "Min All", import_reduce<reducer::min>);
  add_for_each_op(table, "TopK TopKV2", import_top_k);
  add_for_each_op(table, "Unique UniqueWithCounts", import_unique);
  add_for_each_op(table, "Bincount DenseBincount", import_bin_count);
  add_for_each_op(table, "LowerBound UpperBound", import_search_sorted);
  add_for_each_op(table, "SegmentSum SegmentMean SegmentProd SegmentMax SegmentMin",
                  [](const source_node& node) { return reduce_sorted_segments(node.op.name, node[0], node[1], {}); });
  add_for_each_op(table,
                  "SparseSegmentSum SparseSegmentMean SparseSegmentSqrtN SparseSegmentSumWithNumSegments "
                  "SparseSegmentMeanWithNumSegments SparseSegmentSqrtNWithNumSegments",
                  import_sparse_segments);
  table.add({
      {"Sum", import_reduce<reducer::sum>},
      {"Mean", import_reduce<reducer::mean>},
      {"Prod", import_reduce<reducer::product>},
      {"Cumsum", import_cumulative_reduce<reducer::sum>},
      {"Cumprod", import_cumulative_reduce<reducer::product>},
      {"ArgMax", import_arg_reduce<true>},
      {"ArgMin", import_arg_reduce<false>},
      {"UnsortedSegmentSum", import_without_attributes<import_unsorted_segments<scatter_reduction::add>>},
      {"UnsortedSegmentProd", import_without_attributes<import_unsorted_segments<scatter_reduction::mul>>},
      {"UnsortedSegmentMax", import_unsorted_segment_extremum<scatter_reduction::max>},
      {"UnsortedSegmentMin", import_unsorted_segment_extremum<scatter_reduction::min>},
      {"Bucketize", import_bucketize},
      {"L2Loss",
       [](const source_node& node) {
         return values{make_sum(node[0] * node[0], make_index_range(0, node[0].rank())) * 0.5};
       }},
      {"EuclideanNorm",
       [](const source_node& node) {
         return values{
             ops::sqrt(reduce_over_axes(reducer::sum, node[0] * node[0], node[1], node.op.get_bool("keep_dims")))};
       }},
  });
}

}  // namespace nnx::formats::tensorflow

#pragma once

#include <nnx/formats/caffe2/import/rule.hpp>

/// Matrix products, normalizations and reductions.
namespace nnx::formats::caffe2 {

/// Flattens `x` to a matrix whose columns are the axes from the argument `axis_name` on.
inline value flatten_at_axis_argument(const source_node& node, value x, std::string_view axis_name) {
  return flatten_to_matrix(x, x.axis(node.op.get_int(axis_name, 1)));
}

inline values import_fully_connected(const source_node& node) {
  const value x = node[0];
  const value weights = node[1];
  const value bias = node[2];
  const weight_layout layout =
      node.op.type == "FCTransposed" ? weight_layout::input_output : weight_layout::output_input;
  return {make_inner_product(x, x.axis(node.op.get_int("axis", 1)), flatten_at_axis_argument(node, weights, "axis_w"),
                             make_reshape(bias, {-1}), layout)};
}

inline values import_matmul(const source_node& node) {
  const value a = flatten_at_axis_argument(node, node[0], "axis_a");
  const value b = flatten_at_axis_argument(node, node[1], "axis_b");
  return {make(ops::matmul{node.op.get_bool("trans_a"), node.op.get_bool("trans_b")}, {a, b})};
}

/// Caffe2 does not transpose a vector, and the product of two vectors has the shape [1].
inline values import_batch_matmul(const source_node& node) {
  const value a = node[0];
  const value b = node[1];
  const ops::matmul matmul{.transpose_a = node.op.get_bool("trans_a") && a.rank() > 1,
                           .transpose_b = node.op.get_bool("trans_b") && b.rank() > 1};
  const value y = make(matmul, {a, b});
  return {y.rank() == 0 ? make_unsqueeze(y, {0}) : y};
}

/// Caffe2 normalizes jointly over all the axes from `axis` on.
inline values import_softmax(const source_node& node) {
  const value x = node[0];
  const int64_t axis = x.axis(node.op.get_int("axis", 1));
  if (product(std::span(x.shape()).subspan(axis + 1)) == 1) return {make(ops::softmax{axis}, {x})};
  return {make_dynamic_reshape(make(ops::softmax{1}, {flatten_to_matrix(x, axis)}), {make_shape(x)})};
}

inline float read_epsilon(const source_node& node) { return node.op.real("epsilon", 1e-5F); }

inline values import_batch_norm(const source_node& node) {
  if (!node.op.get_bool("is_test")) decline("is_test is not set, so the op updates its statistics for training");
  return apply_channels_first(node, ops::batch_norm{read_epsilon(node)});
}

inline values import_instance_norm(const source_node& node) {
  return apply_channels_first(node, ops::instance_norm{read_epsilon(node)});
}

/// `x * scale + bias`, where inputs 1 and 2 are the scale and the bias, with one element per index of `axis`.
inline value apply_channel_affine(const source_node& node, value x, int64_t axis) {
  const value scale = node[1];
  const value bias = node[2];
  return x * align_at_axis(scale, axis, x) + align_at_axis(bias, axis, x);
}

inline values import_affine_channel(const source_node& node) {
  return {apply_channel_affine(node, node[0], get_channel_axis(node))};
}

inline values import_group_norm(const source_node& node) {
  const value x = to_channels_first(node, node[0]);
  const value groups = make_dynamic_reshape(x, {make_dim(x, 0), node.op.get_int("group", 32), -1});
  const value standardized = make_standardization(groups, {2}, read_epsilon(node));
  return {to_source_layout(node, apply_channel_affine(node, make_dynamic_reshape(standardized, {make_shape(x)}), 1))};
}

inline values import_layer_norm(const source_node& node) {
  const value x = node[0];
  const int64_t axis = x.axis(node.op.get_int("axis", 1));
  value scale;
  value bias;
  if (node.op.get_bool("elementwise_affine")) {
    scale = make_dynamic_reshape(node[1], {make_shape(x, axis)});
    bias = make_dynamic_reshape(node[2], {make_shape(x, axis)});
  }
  return {make(ops::layer_norm{axis, read_epsilon(node)}, {x, scale, bias})};
}

inline values import_lrn(const source_node& node) {
  const int64_t size = node.op.get_int("size", 0);
  if (size % 2 != 1) fail("size is ", size, "; expected a positive odd number");
  return apply_channels_first(
      node, ops::local_response_norm{size, node.op.real("alpha", 0), node.op.real("beta", 0), node.op.real("bias", 1)});
}

inline values import_elementwise_linear(const source_node& node) {
  const value x = node[0];
  const value scale = node[1];
  const value bias = node[2];
  const value sizes = make_shape(x, x.axis(node.op.get_int("axis", 1)));
  return {x * make_dynamic_reshape(scale, {sizes}) + make_dynamic_reshape(bias, {sizes})};
}

inline values import_normalize(const source_node& node) {
  // Caffe2's lower bound on the divisor.
  constexpr double min_norm = 1e-12;
  const value x = node[0];
  const value l2_norm = ops::sqrt(reduced(reducer::sum, x * x, {x.axis(node.op.get_int("axis", -1))}));
  return {x / ops::max(l2_norm, min_norm)};
}

/// ReduceSum and its relatives. By default they reduce all axes.
template <reducer Function>
values import_reduce(const source_node& node) {
  const int64_t rank = node[0].rank();
  const integers listed_axes = node.op.get_ints("axes");
  const integers axes =
      listed_axes.empty() ? make_index_range(0, rank) : sort_integers(normalize_axes(listed_axes, rank));
  return {reduced(Function, node[0], axes, node.op.get_bool("keepdims", true))};
}

/// ReduceFrontSum, ReduceBackSum and their relatives, which reduce the first or the last `num_reduce_dim` axes.
template <reducer Function>
values import_reduce_front_or_back(const source_node& node) {
  if (node[1]) decline("nnx does not support input 1 of this op, which gives a length for each reduction");
  const int64_t rank = node[0].rank();
  const int64_t axis_count = node.op.get_int("num_reduce_dim", 1);
  if (axis_count < 0 || axis_count > rank) fail("num_reduce_dim is ", axis_count, "; expected 0 to ", rank);
  const int64_t first_axis = node.op.type.starts_with("ReduceFront") ? 0 : rank - axis_count;
  return {reduced(Function, node[0], make_index_range(first_axis, first_axis + axis_count), /*keep_dims=*/false)};
}

inline values import_arg_reduce(const source_node& node) {
  const ops::arg_reduce arg_reduce{.largest = node.op.type == "ArgMax",
                                   .axis = node[0].axis(node.op.get_int("axis", -1)),
                                   .keep_dims = node.op.get_bool("keepdims", true)};
  return {make(arg_reduce, {node[0]})};
}

/// `k` is the optional input 1, or else an argument.
inline values import_top_k(const source_node& node) {
  const value x = node[0];
  const int64_t axis = x.axis(node.op.get_int("axis", -1));
  const value k =
      node[1] ? make_reshape(cast_to_index(node[1]), {1}) : node.owner().make_i64_list({node.op.get_int("k", -1)});
  if (k.is_constant() && x.size(axis).is_static() && k.to_integers()[0] > x.size(axis).value()) {
    decline("k is ", k.to_integers()[0], ", but the axis has size ", x.size(axis),
            "; nnx does not support the padding that Caffe2 then adds");
  }
  return make_all(ops::top_k{axis}, {x, k});
}

/// Sums consecutive segments of `rows`. Segment `i` has `lengths[i]` rows.
inline value make_segment_sum(value rows, value lengths) {
  const value segment_ends = make(ops::cumulate{}, {cast_to_index(lengths)});
  // A row's segment index is the number of segments that end at or before it.
  const value row_indices = make_unsqueeze(make_range(make_dim(rows, 0)), {1});
  const value segment_indices = reduced(reducer::sum, cast_to_index(segment_ends <= row_indices), {1});
  const value zeros = make_expand(make_scalar_like(rows, 0), {make_dim(lengths, 0), make_shape(rows, 1)});
  return make(ops::scatter_nd{scatter_reduction::add}, {zeros, segment_indices, rows});
}

inline values import_lengths_sum(const source_node& node) {
  const value lengths = node[1];
  return {make_segment_sum(node[0], lengths)};
}

inline values import_sparse_lengths_sum(const source_node& node) {
  const value indices = node[1];
  const value lengths = node[2];
  return {make_segment_sum(make_gather(node[0], 0, indices), lengths)};
}

inline void add_layer_rules(import_table& table) {
  table.add({
      {"AffineChannel", import_affine_channel},
      {"ArgMax", import_arg_reduce},
      {"ArgMin", import_arg_reduce},
      {"BatchMatMul", import_batch_matmul},
      {"ElementwiseLinear", import_elementwise_linear},
      {"FC", import_fully_connected},
      {"FCTransposed", import_fully_connected},
      {"GroupNorm", import_group_norm},
      {"InstanceNorm", import_instance_norm},
      {"LRN", import_lrn},
      {"LayerNorm", import_layer_norm},
      {"LengthsSum", import_lengths_sum},
      {"MatMul", import_matmul},
      {"Normalize", import_normalize},
      {"ReduceBackMax", import_reduce_front_or_back<reducer::max>},
      {"ReduceBackMean", import_reduce_front_or_back<reducer::mean>},
      {"ReduceBackSum", import_reduce_front_or_back<reducer::sum>},
      {"ReduceFrontMax", import_reduce_front_or_back<reducer::max>},
      {"ReduceFrontMean", import_reduce_front_or_back<reducer::mean>},
      {"ReduceFrontSum", import_reduce_front_or_back<reducer::sum>},
      {"ReduceMax", import_reduce<reducer::max>},
      {"ReduceMean", import_reduce<reducer::mean>},
      {"ReduceMin", import_reduce<reducer::min>},
      {"ReduceSum", import_reduce<reducer::sum>},
      {"Softmax", import_softmax},
      {"SparseLengthsSum", import_sparse_lengths_sum},
      {"SpatialBN", import_batch_norm},
      {"TopK", import_top_k},
  });
}

}  // namespace nnx::formats::caffe2

#pragma once

#include <algorithm>
#include <nnx/formats/caffe/export/rule.hpp>

/// Matrix products, normalizations and reductions.
namespace nnx::formats::caffe {

inline values export_matmul(const target_node& node) {
  const auto& matmul = node.op<ops::matmul>();
  const value x = node[0];
  const value weights = node[1];
  const value bias = node[2];
  const integers output_sizes = node.output().sizes();
  const bool has_row_bias = bias && bias.is_constant() && bias.rank() > 0 && !output_sizes.empty() &&
                            bias.size(-1) == output_sizes.back() && product(bias.shape()) == output_sizes.back();
  if (x.rank() == 1 || weights.rank() == 1 || matmul.transpose_a || (bias && !has_row_bias))
    return matmul.decompose(node);
  if (weights.rank() > 2 || !weights.is_constant()) {
    decline("InnerProduct needs a constant matrix, but the second operand is a ",
            weights.is_constant() ? "constant" : "computed", " tensor of shape ", weights.shape());
  }
  text_message parameters;
  parameters.set("num_output", output_sizes.back()).set_if(!has_row_bias, "bias_term", false);
  parameters.set_if(x.rank() != 2, "axis", x.rank() - 1);
  // The weights are transposed here, because many tools that read Caffe models ignore the `transpose` field.
  const values blobs{matmul.transpose_b ? weights : make_transpose(weights, {1, 0}),
                     bias ? make_reshape(bias, {output_sizes.back()}) : value()};
  return {make_layer(make_op("InnerProduct", "inner_product", parameters), {x}, node.output().shape(), blobs)};
}

inline values export_batch_norm(const target_node& node) {
  // `constant` declines if its value is computed at run time.
  for (const value& parameter : node.inputs(1)) parameter.constant();
  const auto [scale, offset] = node.op<ops::batch_norm>().make_scale_and_offset(node);
  const op layer = make_op("Scale", "scale", text_message().set("bias_term", true));
  return {make_layer(layer, {node[0]}, node.output().shape(), {scale, offset})};
}

inline values export_lrn(const target_node& node) {
  const auto& norm = node.op<ops::local_response_norm>();
  if (norm.size % 2 == 0) decline("size is ", norm.size, "; Caffe's LRN needs an odd size");
  if (node[0].rank() != 4) decline("the input has rank ", node[0].rank(), "; Caffe's LRN needs rank 4");
  text_message parameters;
  parameters.set("local_size", norm.size).set("alpha", norm.alpha).set("beta", norm.beta).set("k", norm.bias);
  return {make_layer(make_op("LRN", "lrn", parameters), {node[0]}, node.output().shape())};
}

inline values export_softmax(const target_node& node) {
  const auto& softmax = node.op<ops::softmax>();
  if (softmax.logarithmic) return softmax.decompose(node);
  const text_message parameters = text_message().set_if(softmax.axis != 1, "axis", softmax.axis);
  return {make_layer(make_op("Softmax", "softmax", parameters), {node[0]}, node.output().shape())};
}

/// Reduces the axes in [`first`, `end`) to size 1 with a Pooling layer. `function` is the maximum, mean or sum.
inline value reduce_by_pooling(value x, reducer function, int64_t first, int64_t end) {
  integers output_sizes = x.sizes();
  std::fill(output_sizes.begin() + first, output_sizes.begin() + end, 1);
  const integers collapsed_sizes = collapse_around_axes(x, first, end);
  const int64_t outer_size = collapsed_sizes[0];
  const int64_t reduced_size = collapsed_sizes[1];
  const int64_t inner_size = collapsed_sizes[2];
  text_message parameters = text_message().set("pool", function == reducer::max ? "MAX" : "AVE");
  value pooled;
  if (x.rank() == 4 && first == 2 && end == 4) {
    parameters.set("global_pooling", true);
    pooled = make_layer(make_op("Pooling", "pooling", parameters), {x}, to_dims(output_sizes));
  } else {
    parameters.set("kernel_h", reduced_size).set("kernel_w", 1);
    const value image = make_reshape(x, {1, outer_size, reduced_size, inner_size});
    pooled = make_layer(make_op("Pooling", "pooling", parameters), {image}, {1, outer_size, 1, inner_size});
  }
  return make_reshape(function == reducer::sum ? pooled * static_cast<double>(reduced_size) : pooled, output_sizes);
}

/// Pools each range of adjacent reduced axes in turn.
inline values export_reduce(const target_node& node) {
  const auto& reduce = node.op<ops::reduce>();
  if (reduce.function == reducer::product) return reduce.decompose(node);
  if (reduce.function == reducer::min) return {-reduced(reducer::max, -node[0], reduce.axes, reduce.keep_dims)};
  value x = node[0];
  const vec<bool> is_reduced = make_axis_mask(reduce.axes, x.rank());
  for (int64_t first = 0; first < x.rank();) {
    int64_t end = first;
    while (end < x.rank() && is_reduced[end]) ++end;
    if (end > first) x = reduce_by_pooling(x, reduce.function, first, end);
    first = end + 1;
  }
  return {make_reshape(x, node.output().sizes())};
}

inline void add_layer_rules(export_table& table) {
  table.add({{"batch_norm", export_batch_norm},
             {"local_response_norm", export_lrn},
             {"matmul", export_matmul},
             {"reduce", export_reduce},
             {"softmax", export_softmax}});
}

}  // namespace nnx::formats::caffe

#pragma once

#include <algorithm>
#include <nnx/formats/caffe2/export/rule.hpp>
#include <nnx/ops/roi_pool.hpp>
#include <nnx/ops/sampling.hpp>

/// Convolutions, pools, matrix products, normalizations and reductions.
namespace nnx::formats::caffe2 {

inline constexpr size_t max_window_rank = 3;

/// An op with the arguments for `window`, whose padding must be explicit.
inline op make_window_op(std::string_view op_type, const window& window) {
  if (window.rank() > max_window_rank)
    decline("the window has ", window.rank(), " spatial axes; the maximum in Caffe2 is ", max_window_rank);
  integers pads = window.before;
  pads.append(window.after);
  op operation(op_type);
  operation.set("kernels", window.size).set("strides", window.strides).set("pads", pads);
  if (!all_equal(window.dilations, 1)) operation.set("dilations", window.dilations);
  return operation;
}

inline values export_conv(const target_node& node) {
  const auto& conv = node.op<ops::conv>();
  const window window = conv.window.with_explicit_padding(node[0].sizes());
  return lower_to_op(node, make_window_op("Conv", window).set("group", conv.groups), node.inputs());
}

inline values export_conv_transpose(const target_node& node) {
  const auto& conv = node.op<ops::conv_transpose>();
  if (conv.window.rank() > 2)
    decline("the window has ", conv.window.rank(), " spatial axes; the maximum for ConvTranspose is 2");
  if (!all_equal(conv.window.dilations, 1))
    decline("dilations is ", conv.window.dilations, "; ConvTranspose supports only 1");
  if (conv.window.rank() == 1) {
    const ops::conv_transpose conv_2d{prepend_unit_axis(conv.window), {0, conv.output_padding[0]}, conv.groups};
    const value x = make_unsqueeze(node[0], {2});
    const value filter = make_unsqueeze(node[1], {2});
    const value bias = node[2];
    return {make_squeeze(make(conv_2d, {x, filter, bias}), {2})};
  }
  // The end pad crops the output, and the output padding extends it, so one offsets the other.
  window window = conv.window;
  for (size_t axis = 0; axis < 2; ++axis) {
    window.after[axis] -= conv.output_padding[axis];
    if (window.after[axis] < 0) return conv.decompose(node);
  }
  return lower_to_op(node, make_window_op("ConvTranspose", window).set("group", conv.groups), node.inputs());
}

/// Caffe2's pools have no dilation, and each pad must be smaller than the kernel.
inline bool is_supported_pool_window(const window& window) {
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    if (std::max(window.before[axis], window.after[axis]) >= window.size[axis]) return false;
  }
  return window.rank() <= max_window_rank && all_equal(window.dilations, 1);
}

inline values export_max_pool(const target_node& node) {
  const auto& pool = node.op<ops::max_pool>();
  if (pool.with_indices) decline("Caffe2's MaxPool has no output for the indices");
  const window window = pool.window.with_explicit_padding(node[0].sizes());
  if (!is_supported_pool_window(window)) return {max_pool_by_slices(node, window)};
  return lower_to_op(node, make_window_op("MaxPool", window), node.inputs());
}

inline values export_average_pool(const target_node& node) {
  const auto& pool = node.op<ops::average_pool>();
  const value x = node[0];
  const window window = pool.window.with_explicit_padding(x.sizes());
  if (!is_supported_pool_window(window)) return pool.decompose(node);
  const op operation = make_window_op("AveragePool", window).set("count_include_pad", pool.count_include_pad);
  const value y = lower_to_op(node, operation, {x})[0];
  // Caffe2's divisor also counts the padding that ceil mode adds, and the core op's does not.
  const bool has_ceil_mode_padding =
      !std::ranges::equal(window.after, pool.window.resolve_padding(x.shape()).after, std::less_equal());
  if (!pool.count_include_pad || !has_ceil_mode_padding) return {y};
  return {y * node.owner().constant(pool.make_correction_factors(x.sizes(), element_type::f32))};
}

/// Whether `y` comes from a matmul with a weight matrix, and with either no bias or one per output column.
inline bool is_fully_connected(value y) {
  const auto* matmul = y.get_producer_as<ops::matmul>();
  const value bias = y.input(2);
  return matmul != nullptr && !matmul->transpose_a && y.input(0).rank() > 1 && y.input(1).rank() == 2 &&
         (!bias || (bias.rank() > 0 && bias.size(-1) == y.size(-1) && product(bias.shape()) == y.size(-1)));
}

inline values export_matmul(const target_node& node) {
  const auto& matmul = node.op<ops::matmul>();
  const value a = node[0];
  const value b = node[1];
  const value bias = node[2];
  if (bias && is_fully_connected(node.output())) {
    const op operation = op(matmul.transpose_b ? "FC" : "FCTransposed").set("axis", a.rank() - 1);
    return lower_to_op(node, operation, {a, b, make_reshape(bias, {-1})});
  }
  if (bias || a.rank() == 1 || b.rank() == 1) return matmul.decompose(node);
  op operation("BatchMatMul");
  operation.set("trans_a", matmul.transpose_a).set("trans_b", matmul.transpose_b).set("broadcast", true);
  return lower_to_op(node, operation, {a, b});
}

/// Caffe2 normalizes jointly over all the axes from `axis` on, so the axis is moved last unless the later ones are 1.
inline values export_softmax(const target_node& node) {
  const auto& softmax = node.op<ops::softmax>();
  if (softmax.logarithmic) return softmax.decompose(node);
  const value x = node[0];
  const int64_t inner_size = collapse_around_axes(x, softmax.axis, softmax.axis + 1).back();
  if (inner_size == 1) return lower_to_op(node, op("Softmax").set("axis", softmax.axis), {x});
  return {move_axis(make(ops::softmax{x.rank() - 1}, {move_axis(x, softmax.axis, -1)}), -1, softmax.axis)};
}

inline values export_batch_norm(const target_node& node) {
  for (const value& parameter : node.inputs(1)) require_element_type(parameter.element(), float_types, "SpatialBN");
  const float epsilon = node.op<ops::batch_norm>().epsilon;
  if (epsilon <= 0) decline("epsilon is ", epsilon, "; SpatialBN needs a positive value");
  return lower_to_op(node, op("SpatialBN").set("is_test", true).set("epsilon", epsilon), node.inputs());
}

inline values export_lrn(const target_node& node) {
  const auto& norm = node.op<ops::local_response_norm>();
  if (norm.size % 2 == 0) decline("size is ", norm.size, "; Caffe2's LRN needs an odd size");
  if (node[0].rank() != 4) decline("the input has rank ", node[0].rank(), "; Caffe2's LRN needs rank 4");
  if (norm.alpha <= 0 || norm.beta <= 0)
    decline("alpha is ", norm.alpha, " and beta is ", norm.beta, "; Caffe2's LRN needs positive values");
  op operation("LRN");
  operation.set("size", norm.size).set("alpha", norm.alpha).set("beta", norm.beta).set("bias", norm.bias);
  return lower_to_op(node, operation, node.inputs());
}

inline values export_reduce(const target_node& node) {
  const auto& reduce = node.op<ops::reduce>();
  if (reduce.axes.empty()) return {node[0]};
  if (reduce.function == reducer::product) return reduce.decompose(node);
  // By `reducer`. Caffe2 has no product.
  constexpr std::array<std::string_view, 5> op_types{"ReduceSum", "ReduceMean", "", "ReduceMax", "ReduceMin"};
  op operation(op_types[std::to_underlying(reduce.function)]);
  operation.set("axes", sort_integers(reduce.axes)).set("keepdims", reduce.keep_dims);
  return lower_to_op(node, operation, node.inputs(), reduce.function == reducer::mean ? float_types : numeric_types);
}

inline values export_arg_reduce(const target_node& node) {
  const auto& reduce = node.op<ops::arg_reduce>();
  if (reduce.select_last_index) return reduce.decompose(node);
  op operation(reduce.largest ? "ArgMax" : "ArgMin");
  operation.set("axis", reduce.axis).set("keepdims", reduce.keep_dims);
  return lower_to_op(node, operation, node.inputs(), numeric_types);
}

/// Caffe2 selects only the largest values, so the smallest are the negated largest of `-x`.
inline values export_top_k(const target_node& node) {
  const auto& top_k = node.op<ops::top_k>();
  const value x = node[0];
  const value k = node[1];
  if (top_k.largest) return lower_to_op(node, op("TopK").set("axis", top_k.axis).set("k", k.to_integers()[0]), {x});
  const values results = make_all(ops::top_k{top_k.axis}, {-x, k});
  return {-results[0], results[1]};
}

inline values export_roi_align(const target_node& node) {
  const auto& align = node.op<ops::roi_align>();
  if (align.use_max_pooling) decline("Caffe2's RoIAlign has no max mode; it only averages");
  op operation("RoIAlign");
  operation.set("pooled_h", align.height).set("pooled_w", align.width).set("spatial_scale", align.scale);
  operation.set("sampling_ratio", align.sampling_ratio).set("aligned", align.half_pixel);
  const value boxes = node[1];
  const value image_indices = node[2];
  const value regions = make_concat({make_unsqueeze(cast_to(image_indices, boxes.element()), {1}), boxes}, 1);
  return lower_to_op(node, operation, {node[0], regions});
}

inline values export_roi_pool(const target_node& node) {
  const auto& pool = node.op<ops::roi_pool>();
  op operation("RoIPool");
  operation.set("pooled_h", pool.height).set("pooled_w", pool.width).set("spatial_scale", pool.scale);
  operation.set("is_test", true);
  return lower_to_op(node, operation, node.inputs());
}

inline void add_layer_rules(export_table& table) {
  table.add({{"conv", export_conv},
             {"conv_transpose", export_conv_transpose},
             {"max_pool", export_max_pool},
             {"average_pool", export_average_pool},
             {"matmul", export_matmul},
             {"softmax", export_softmax},
             {"batch_norm", export_batch_norm},
             {"local_response_norm", export_lrn},
             {"reduce", export_reduce},
             {"arg_reduce", export_arg_reduce},
             {"top_k", export_top_k},
             {"roi_align", export_roi_align},
             {"roi_pool", export_roi_pool}});
}

}  // namespace nnx::formats::caffe2

#pragma once

#include <nnx/formats/nnef/import/windows.hpp>

/// Import rules for convolution, matrix products and resampling.
namespace nnx::formats::nnef {

/// The value of `groups` that means one group for each channel.
inline constexpr int64_t depthwise_groups = 0;

/// Converts a bias with one element, or one for each channel, to a vector. Returns no value for a bias of zero.
inline value make_bias_vector(value bias, const dim& channel_count) {
  if (!bias || bias.get_scalar() == 0) return {};
  return product(bias.shape()) == 1 ? make_expand(reshape_to_scalar(bias), {channel_count.value()})
                                    : make_reshape(bias, {channel_count.value()});
}

inline integers get_filter_size(value filter) {
  if (filter.rank() < 3) fail("filter has rank ", filter.rank(), "; expected at least 3");
  return kernel::get_spatial_sizes(filter.sizes());
}

/// NNEF's `conv`, with the window attributes of `operation`.
inline value lower_conv(const op& operation, value x, value filter, value bias, int64_t groups) {
  nnx::window window = read_window(operation, get_filter_size(filter), x.shape());
  x = extract_padding(x, window, read_border(operation));
  if (groups == depthwise_groups) groups = x.size(1).value();
  return make(ops::conv{window, groups}, {x, filter, make_bias_vector(bias, filter.size(0))});
}

/// NNEF's `deconv`, with the window attributes of `operation`.
inline value lower_deconv(const op& operation, value x, value filter, value bias, int64_t groups) {
  const reverse_window reverse(operation, x, get_filter_size(filter));
  const integers output_shape = operation.get_ints("output_shape");
  if (groups == depthwise_groups) groups = output_shape.empty() ? x.size(1).value() : output_shape[1];
  return make_conv_transpose(reverse.input, filter, make_bias_vector(bias, filter.size(1) * groups), reverse.window,
                             reverse.output_padding, groups);
}

inline values import_conv(const source_node& node) {
  const value filter = node[1];
  const value bias = node[2];
  return {lower_conv(node.op, node[0], filter, bias, node.op.get_int("groups"))};
}

inline values import_deconv(const source_node& node) {
  const value filter = node[1];
  const value bias = node[2];
  return {lower_deconv(node.op, node[0], filter, bias, node.op.get_int("groups"))};
}

inline values import_separable_conv(const source_node& node) {
  const value plane_filter = node[1];
  const value point_filter = node[2];
  const value bias = node[3];
  const value depthwise = lower_conv(node.op, node[0], plane_filter, {}, depthwise_groups);
  return {lower_conv(op(), depthwise, point_filter, bias, node.op.get_int("groups"))};
}

inline values import_separable_deconv(const source_node& node) {
  const value plane_filter = node[1];
  const value point_filter = node[2];
  const value bias = node[3];
  const value pointwise = lower_deconv(op(), node[0], point_filter, {}, node.op.get_int("groups"));
  return {lower_deconv(node.op, pointwise, plane_filter, bias, depthwise_groups)};
}

inline void check_matrix_ranks(value a, value b) {
  if (a.rank() < 2 || a.rank() != b.rank())
    fail("the operands have ranks ", a.rank(), " and ", b.rank(), "; expected equal ranks of at least 2");
}

inline values import_matmul(const source_node& node) {
  check_matrix_ranks(node[0], node[1]);
  return make_all(ops::matmul{node.op.get_bool("transposeA"), node.op.get_bool("transposeB")}, node.inputs());
}

inline values import_linear(const source_node& node) {
  const value x = node[0];
  const value filter = node[1];
  const value bias = node[2];
  check_matrix_ranks(x, filter);
  return {dense(x, filter, bias.get_scalar() == 0 ? value() : append_unit_axes(bias, x.rank()))};
}

/// The attribute `factor`, which has one integer for each spatial axis.
inline integers read_factors(const source_node& node) {
  integers factors = node.op.get_ints("factor");
  if (std::ssize(factors) + 2 != node[0].rank())
    fail("factor is ", factors, "; expected one item for each spatial axis of an input of rank ", node[0].rank());
  for (const int64_t factor : factors) {
    if (factor <= 0 || factor > INT32_MAX) fail("factor is ", factors, "; expected positive 32-bit integers");
  }
  return factors;
}

inline value upsample_by_factors(value x, const integers& factors, const ops::resize& method) {
  vec<float> scales{1, 1};
  scales.append(factors.begin(), factors.end());
  return make(method, {x, {}, x.owner().constant(tensor::list(scales))});
}

inline values import_nearest_upsample(const source_node& node) {
  return {upsample_by_factors(node[0], read_factors(node),
                              {interpolation::nearest, alignment::asymmetric, rounding::floor})};
}

inline values import_multilinear_upsample(const source_node& node) {
  const integers factors = read_factors(node);
  const std::string method = node.op.get_string("method");
  // The methods are in the order of `alignment`.
  const std::optional<size_t> method_index = find_word_index("symmetric asymmetric aligned", method);
  if (!method_index) fail("method is ", quote(method), "; expected symmetric, asymmetric or aligned");
  const ops::resize linear{interpolation::linear, static_cast<alignment>(*method_index)};
  const pad_mode mode = read_border(node.op);
  // The core op replicates the edge, and `aligned` never samples outside the input.
  if (mode == pad_mode::edge || mode == pad_mode::symmetric || method == "aligned")
    return {upsample_by_factors(node[0], factors, linear)};
  // For another border, pad by one element, and crop the elements that it becomes.
  const integers pads(factors.size(), 1);
  integers crop;
  for (const int64_t factor : factors) crop.push_back(-factor);
  return {make_pad(upsample_by_factors(make_pad(node[0], pads, pads, mode), factors, linear), crop, crop)};
}

inline values import_nearest_downsample(const source_node& node) {
  const integers factors = read_factors(node);
  return make_window_slices(node[0], window{.size = integers(factors.size(), 1), .strides = factors}.completed());
}

inline values import_area_downsample(const source_node& node) {
  const integers factors = read_factors(node);
  return make_all(ops::average_pool{window{.size = factors, .strides = factors}.completed()}, {node[0]});
}

inline void add_layer_rules(import_table& table) {
  table.add({{"conv", import_conv},
             {"deconv", import_deconv},
             {"separable_conv", import_separable_conv},
             {"separable_deconv", import_separable_deconv},
             {"matmul", import_matmul},
             {"linear", import_linear},
             {"nearest_upsample", import_nearest_upsample},
             {"multilinear_upsample", import_multilinear_upsample},
             {"nearest_downsample", import_nearest_downsample},
             {"area_downsample", import_area_downsample}});
}

}  // namespace nnx::formats::nnef

#pragma once

#include <nnx/formats/nnef/export/elementwise.hpp>

/// Export rules for convolution, pooling, matrix products and resizing.
namespace nnx::formats::nnef {

inline attribute_list make_window_attributes(const window& window) {
  return {{"padding", make_padding_attribute(window.before, window.after)},
          {"stride", window.strides},
          {"dilation", window.dilations}};
}

/// `name` is `conv` or `deconv`.
inline values emit_convolution(const target_node& node, std::string_view name, const window& window, int64_t groups) {
  attribute_list attributes = make_window_attributes(window);
  attributes.emplace_back("groups", groups);
  values inputs{node[0], node[1]};
  if (const value bias = node[2]) inputs.push_back(reshape_to_channel_axis(bias));
  return emit_float_op(node, name, std::move(inputs), std::move(attributes));
}

inline values export_conv(const target_node& node) {
  const auto& conv = node.op<ops::conv>();
  return emit_convolution(node, "conv", conv.window.with_explicit_padding(node[0].sizes()), conv.groups);
}

inline values export_conv_transpose(const target_node& node) {
  const auto& conv = node.op<ops::conv_transpose>();
  // The runtimes disagree on whether the elements that `output_shape` adds get the bias.
  if (!all_equal(conv.output_padding, 0)) return conv.decompose(node);
  return emit_convolution(node, "deconv", conv.window, conv.groups);
}

/// NNEF's pooling windows include the batch and channel axes. `border` is always written, since its default pads
/// with zeros.
inline values emit_pool(const target_node& node, std::string_view name, window window, const char* border) {
  for (integers* list : {&window.size, &window.strides, &window.dilations}) list->insert_all(list->begin(), {1, 1});
  for (integers* list : {&window.before, &window.after}) list->insert_all(list->begin(), {0, 0});
  attribute_list attributes{{"size", window.size}, {"border", border}};
  attributes.append(make_window_attributes(window));
  return emit_float_op(node, name, {node[0]}, std::move(attributes));
}

inline values export_max_pool(const target_node& node) {
  const auto& pool = node.op<ops::max_pool>();
  if (pool.with_indices) decline("NNEF's max_pool_with_index gives indices into the window, not into the input");
  if (!is_float(node[0].element())) return lower_via_f32(node);
  return emit_pool(node, "max_pool", pool.window.with_explicit_padding(node[0].sizes()), "ignore");
}

inline values export_average_pool(const target_node& node) {
  const auto& pool = node.op<ops::average_pool>();
  const window declared = pool.window.resolve_padding(node[0].shape());
  // In ceil mode, the last window can extend past the declared padding. `effective` includes that excess.
  const window effective = declared.with_explicit_padding(node[0].sizes());
  window excess = declared.without_padding();
  for (size_t axis = 0; axis < effective.rank(); ++axis)
    excess.after[axis] = std::max<int64_t>(effective.after[axis] - declared.after[axis], 0);
  if (!pool.count_include_pad || all_equal(excess.after, 0))
    return emit_pool(node, "avg_pool", effective, pool.count_include_pad ? "constant" : "ignore");
  // The divisor counts the declared padding but not the excess, so the declared padding becomes a separate op.
  return make_all(ops::average_pool{excess}, {make_pad(node[0], declared.before, declared.after)});
}

inline values export_matmul(const target_node& node) {
  const auto& matmul = node.op<ops::matmul>();
  const value a = node[0];
  const value b = node[1];
  const value bias = node[2];
  const value output = node.output();
  const int64_t rank = output.rank();
  if (a.rank() == 1 || b.rank() == 1) return matmul.decompose(node);
  const bool has_row_bias =
      bias && product(bias.shape()) == output.size(-1) && bias.rank() > 0 && bias.size(-1) == output.size(-1);
  if (rank == 2 && matmul.transpose_b && !matmul.transpose_a && has_row_bias)
    return emit_float_op(node, "linear", {a, b, prepend_unit_axes(bias, 2)});
  if (bias) return matmul.decompose(node);
  const auto get_batch_size = [](value x) { return product(std::span(x.shape()).first(x.rank() - 2)); };
  const dim batch_size = get_batch_size(output);
  if (b.rank() == 2 && batch_size != 1 && !matmul.transpose_a)
    return {make_reshape(make(matmul, {flatten_to_matrix(a, a.rank() - 1), b}), output.sizes())};
  // Some runtimes do not broadcast the batch axes.
  const auto broadcast_batch_axes = [&](value x) {
    return get_batch_size(x) == batch_size ? prepend_unit_axes(x, rank)
                                           : make_expand(x, {make_shape(output, 0, -2), 1, 1});
  };
  attribute_list attributes;
  if (matmul.transpose_a) attributes.emplace_back("transposeA", true);
  if (matmul.transpose_b) attributes.emplace_back("transposeB", true);
  return emit_float_op(node, "matmul", {broadcast_batch_axes(a), broadcast_batch_axes(b)}, std::move(attributes));
}

/// Emits an upsampling op if it reads the same input positions with the same weights as the `resize`.
inline values export_resize(const target_node& node) {
  const auto& resize = node.op<ops::resize>();
  const integers input_shape = node[0].sizes();
  const integers output_shape = node.output().sizes();
  check_storable(node[0].known());
  const bool is_nearest = resize.mode == interpolation::nearest;
  const ops::resize upsample = is_nearest ? ops::resize{resize.mode, alignment::asymmetric, rounding::floor}
                                          : ops::resize{interpolation::linear};
  integers factors;
  for (int64_t axis = 0; axis < std::ssize(input_shape); ++axis) {
    const int64_t input_size = input_shape[axis];
    const int64_t output_size = output_shape[axis];
    const int64_t factor = output_size / input_size;
    const bool is_spatial = axis >= 2;
    const auto get_samples = [&](const ops::resize& method, float scale) {
      return method.get_axis_samples(axis, input_size, output_size, scale);
    };
    const bool is_equivalent = factor * input_size == output_size && (is_spatial || factor == 1) &&
                               resize.align != alignment::tf_crop_and_resize &&
                               get_samples(resize, ops::resize::get_axis_scale(node, axis, output_size)) ==
                                   get_samples(upsample, static_cast<float>(factor));
    if (!is_equivalent)
      decline("no NNEF upsampling op matches this resize of axis ", axis, " from ", input_size, " to ", output_size);
    if (is_spatial) factors.push_back(factor);
  }
  if (factors.empty() || (!is_nearest && factors.size() != 2))
    decline("the resize has ", factors.size(), " spatial axes; NNEF's runtimes interpolate only over 2");
  if (is_nearest) return emit_float_op(node, "nearest_upsample", {node[0]}, {{"factor", factors}});
  return emit_float_op(node, "multilinear_upsample", {node[0]},
                       {{"factor", factors}, {"method", "symmetric"}, {"border", "replicate"}});
}

inline void add_layer_rules(export_table& table) {
  table.add({{"conv", export_conv},
             {"conv_transpose", export_conv_transpose},
             {"max_pool", export_max_pool},
             {"average_pool", export_average_pool},
             {"matmul", export_matmul},
             {"resize", export_resize}});
}

}  // namespace nnx::formats::nnef

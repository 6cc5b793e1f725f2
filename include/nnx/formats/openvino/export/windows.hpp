#pragma once

#include <nnx/formats/openvino/export/rule.hpp>
#include <nnx/legalize/lowering/channels_last.hpp>

/// Export rules for convolutions, pools and matrix products.
namespace nnx::formats::openvino {

inline attribute_list make_window_attributes(const window& window) {
  constexpr size_t max_spatial_rank = 3;
  if (window.rank() > max_spatial_rank)
    decline("the window has ", window.rank(), " spatial axes; OpenVINO supports at most ", max_spatial_rank);
  return {{"strides", window.strides},
          {"pads_begin", window.before},
          {"pads_end", window.after},
          {"auto_pad", window.mode == padding::explicit_pads ? "explicit" : to_text(window.mode)}};
}

inline value add_channel_bias(value y, value bias) {
  return bias ? y + unsqueeze_to_rank(align_with_axis(bias, 1, y.rank()), y.rank()) : y;
}

/// `type` is the layer for one group. With more groups, the filter gets a leading group axis. The bias becomes an Add.
inline values make_convolution_layer(const target_node& node, const std::string& type, const window& window,
                                     int64_t groups, const attribute_list& extra_attributes = {}) {
  value filter = node[1];
  const value bias = node[2];
  attribute_list attributes = make_window_attributes(window);
  attributes.emplace_back("dilations", window.dilations);
  attributes.append(extra_attributes);
  if (groups != 1) filter = make_dynamic_reshape(filter, {groups, make_dim(filter, 0) / groups, make_shape(filter, 1)});
  const value y =
      make_layer(make_op(groups == 1 ? type : "Group" + type, 1, attributes), {node[0], filter}, node.output().known());
  return {add_channel_bias(y, bias)};
}

inline values export_deform_conv(const target_node& node) {
  const auto& conv = node.op<ops::deform_conv>();
  const value bias = node[3];
  if (conv.window.rank() != 2)
    decline("the window has ", conv.window.rank(), " spatial axes; DeformableConvolution supports only 2");
  attribute_list attributes = make_window_attributes(conv.window);
  attributes.append({{"dilations", conv.window.dilations},
                     {"group", conv.groups},
                     {"deformable_group", conv.offset_groups},
                     {"bilinear_interpolation_pad", true}});
  const value offsets = node[2];
  const value mask = node[4];
  return {add_channel_bias(make_layer(make_op("DeformableConvolution", 8, attributes),
                                      {node[0], offsets, node[1], mask}, node.output().known()),
                           bias)};
}

inline values export_conv(const target_node& node) {
  const auto& conv = node.op<ops::conv>();
  return make_convolution_layer(node, "Convolution",
                                node[0].known().has_rank() ? conv.window.resolve_padding(node[0].shape()) : conv.window,
                                conv.groups);
}

inline values export_conv_transpose(const target_node& node) {
  const auto& conv = node.op<ops::conv_transpose>();
  for (size_t axis = 0; axis < conv.output_padding.size(); ++axis) {
    if (conv.output_padding[axis] < 0 || conv.output_padding[axis] >= conv.window.strides[axis]) {
      decline("output_padding is ", conv.output_padding, "; OpenVINO requires non-negative values below the strides ",
              conv.window.strides);
    }
  }
  return make_convolution_layer(node, "ConvolutionBackpropData", conv.window, conv.groups,
                                {{"output_padding", conv.output_padding}});
}

/// Only opset 14 has the core's `ceil_mode`, which drops a window that starts past the input. So for static spatial
/// sizes, `ceil_mode` becomes explicit padding, unless that would change the divisor of an average.
inline window resolve_pool_window(value x, const window& original, bool count_include_pad) {
  window result = original.resolve_padding(x.shape());
  if (result.ceil_mode && is_static(dims(x.shape().begin() + 2, x.shape().end()))) {
    const window explicit_window = result.with_explicit_padding(get_static_sizes(get_single_channel_shape(x)));
    bool adds_padding = false;
    for (size_t axis = 0; axis < result.rank(); ++axis)
      adds_padding |= explicit_window.after[axis] > result.after[axis];
    if (!count_include_pad || !adds_padding) result = explicit_window;
  }
  for (size_t axis = 0; axis < result.rank(); ++axis) {
    if (std::max(result.before[axis], result.after[axis]) >= result.size[axis]) {
      decline("the pads are ", result.before, " and ", result.after, "; OpenVINO requires pads below the kernel shape ",
              result.size);
    }
  }
  return result;
}

inline attribute_list make_pool_attributes(const window& window) {
  attribute_list attributes = make_window_attributes(window);
  attributes.append({{"kernel", window.size}, {"rounding_type", window.ceil_mode ? "ceil_torch" : "floor"}});
  return attributes;
}

/// Applies the node's pool to `x`, whose batch size may differ from that of the node's input.
inline values make_max_pool_layer(const target_node& node, value x) {
  const auto& pool = node.op<ops::max_pool>();
  const nnx::window window = resolve_pool_window(x, pool.window, /*count_include_pad=*/false);
  attribute_list attributes = make_pool_attributes(window);
  dims shape = node.output().shape();
  shape[0] = x.size(0);
  if (!pool.with_indices && !window.ceil_mode && all_equal(window.dilations, 1))
    return {make_layer(make_op("MaxPool", 1, attributes), {x}, {x.element(), shape})};
  attributes.append({{"dilations", window.dilations}, {"index_element_type", element_type::i64}, {"axis", 0}});
  return make_target_op<openvino_traits>(make_op("MaxPool", window.ceil_mode ? 14 : 8, attributes), {x},
                                         {{x.element(), shape}, {element_type::i64, shape}});
}

/// Applies the node's pool to `x`, whose batch size may differ from that of the node's input.
inline values make_average_pool_layer(const target_node& node, value x) {
  const auto& pool = node.op<ops::average_pool>();
  const nnx::window window = resolve_pool_window(x, pool.window, pool.count_include_pad);
  if (!all_equal(window.dilations, 1)) decline("dilations is ", window.dilations, "; AvgPool supports only 1");
  if (window.ceil_mode && pool.count_include_pad && window.is_padded()) {
    decline("with ceil_mode, AvgPool cannot count the pads ", window.before, " and ", window.after,
            " without also counting the padding that rounding up adds");
  }
  attribute_list attributes = make_pool_attributes(window);
  attributes.emplace_back("exclude-pad", !pool.count_include_pad || !window.is_padded());
  dims shape = node.output().shape();
  shape[0] = x.size(0);
  return {make_layer(make_op("AvgPool", window.ceil_mode ? 14 : 1, attributes), {x}, {x.element(), shape})};
}

inline values export_matmul(const target_node& node) {
  const auto& matmul = node.op<ops::matmul>();
  const value bias = node[2];
  if (bias) return matmul.decompose(node);
  return emit(node, "MatMul", 1, node.inputs(),
              {{"transpose_a", matmul.transpose_a}, {"transpose_b", matmul.transpose_b}});
}

inline void add_window_exports(export_table& table) {
  table.add({
      {"conv", export_conv},
      {"conv_transpose", export_conv_transpose},
      {"deform_conv", export_deform_conv},
      {"max_pool", [](const target_node& node) { return make_max_pool_layer(node, node[0]); }},
      {"average_pool", [](const target_node& node) { return make_average_pool_layer(node, node[0]); }},
      {"matmul", export_matmul},
  });
}

}  // namespace nnx::formats::openvino

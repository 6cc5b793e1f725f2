#pragma once

#include <nnx/formats/tensorflow/export/rule.hpp>

namespace nnx::formats::tensorflow {

/// TensorFlow's pools have up to three spatial axes.
inline constexpr size_t max_pooled_axis_count = 3;

/// Adds a 1 for the batch axis and for the channel axis to a window's sizes, strides or dilations.
inline integers add_batch_and_channel_axes(integers entries) {
  entries.insert(entries.begin(), 1);
  entries.push_back(1);
  return entries;
}

inline vec<named_attribute> make_window_attributes(const window& window) {
  return {{"padding", window.is_padded() ? "SAME" : "VALID"}, {"strides", add_batch_and_channel_axes(window.strides)}};
}

/// Transposes a core filter from [a, b, spatial...] to TensorFlow's [spatial..., b, a].
inline value make_spatial_first_filter(value filter) {
  integers permutation = make_index_range(2, filter.rank());
  permutation.append({1, 0});
  return transpose_weights(filter, permutation);
}

/// Emits the op `name`, followed by `add_op_name` if the node has a bias as its third input.
inline values emit_with_bias(const target_node& node, std::string_view name, const values& inputs,
                             const vec<named_attribute>& attributes, std::string_view add_op_name = "BiasAdd") {
  const value bias = node[2];
  if (!bias) return emit(node, name, inputs, attributes);
  return emit(node, add_op_name, {make_op(name, inputs, {node.output().known().type()}, attributes)[0], bias});
}

/// Inserts zeros between the elements of a spatial-first `filter`, for Conv3D, whose CPU kernel has no dilation.
inline value dilate_filter(value filter, const window& window) {
  for (int64_t axis = 0; axis < std::ssize(window.size); ++axis) {
    if (window.dilations[axis] == 1) continue;
    integers source_indices(check_list_length(window.get_effective_kernel_size(axis)), window.size[axis]);
    for (int64_t position = 0; position < window.size[axis]; ++position)
      source_indices[position * window.dilations[axis]] = position;
    filter = make_gather(make_concat({filter, make_expand(make_scalar_like(filter, 0), {make_shape(filter)})}, axis),
                         axis, source_indices);
  }
  return filter;
}

inline values export_conv(const target_node& node, const ops::conv& conv) {
  const window& window = conv.window;
  const value filter = make_spatial_first_filter(node[1]);
  vec<named_attribute> attributes = make_window_attributes(window);
  if (window.rank() == 3) return emit_with_bias(node, "Conv3D", {node[0], dilate_filter(filter, window)}, attributes);
  // The depthwise CPU kernel needs equal strides and no dilation.
  if (conv.groups > 1 && node[1].size(1) == 1 && all_equal(window.dilations, 1) &&
      window.strides[0] == window.strides[1]) {
    const integers shape{window.size[0], window.size[1], conv.groups, node[1].size(0).value() / conv.groups};
    return emit_with_bias(node, "DepthwiseConv2dNative", {node[0], make_reshape(filter, shape)}, attributes);
  }
  attributes.emplace_back("dilations", add_batch_and_channel_axes(window.dilations));
  // Without oneDNN, TensorFlow fuses Conv2D and BiasAdd into a kernel that has no groups.
  return emit_with_bias(node, "Conv2D", {node[0], filter}, attributes, conv.groups > 1 ? "AddV2" : "BiasAdd");
}

inline values export_conv_transpose(const target_node& node, const window& window) {
  return emit_with_bias(node, window.rank() == 2 ? "Conv2DBackpropInput" : "Conv3DBackpropInputV2",
                        {make_unpadded_output_shape(node, window), make_spatial_first_filter(node[1]), node[0]},
                        make_window_attributes(window));
}

inline values export_pool(const target_node& node, const std::string& name, const window& window) {
  vec<named_attribute> attributes = make_window_attributes(window);
  attributes.emplace_back("ksize", add_batch_and_channel_axes(window.size));
  return emit(node, window.rank() == 3 ? name + "3D" : name, {node[0]}, attributes);
}

inline values export_channels_last(const target_node& node) {
  const nnx::op& inner = node.op<ops::channels_last>().inner;
  if (const auto* conv = inner.as<ops::conv>()) return export_conv(node, *conv);
  if (const auto* conv = inner.as<ops::conv_transpose>()) return export_conv_transpose(node, conv->window);
  if (const auto* pool = inner.as<ops::max_pool>()) return export_pool(node, "MaxPool", pool->window);
  if (const auto* pool = inner.as<ops::average_pool>()) return export_pool(node, "AvgPool", pool->window);
  // These two ops require a block size of at least 2.
  if (const auto* block_op = inner.as<ops::depth_to_space>())
    return block_op->block_size == 1 ? values{node[0]}
                                     : emit(node, "DepthToSpace", {node[0]}, {{"block_size", block_op->block_size}});
  if (const auto* block_op = inner.as<ops::space_to_depth>())
    return block_op->block_size == 1 ? values{node[0]}
                                     : emit(node, "SpaceToDepth", {node[0]}, {{"block_size", block_op->block_size}});
  if (const auto* resize = inner.as<ops::resize>()) {
    return emit(node, resize->mode == interpolation::nearest ? "ResizeNearestNeighbor" : "ResizeBilinear",
                {node[0], cast_to_i32(make_slice(node[1], 0, 2, 4))},
                {{"align_corners", resize->align == alignment::align_corners},
                 {"half_pixel_centers", resize->align == alignment::half_pixel}});
  }
  const auto* norm = inner.as<ops::local_response_norm>();
  if (norm == nullptr) return {};
  return emit(node, "LRN", {node[0]},
              {{"depth_radius", norm->size / 2},
               {"bias", norm->bias},
               {"alpha", norm->alpha / static_cast<float>(norm->size)},
               {"beta", norm->beta}});
}

inline values export_matmul(const target_node& node) {
  const auto& matmul = node.op<ops::matmul>();
  if (node[0].rank() == 1 || node[1].rank() == 1 || (node[2] && node[2].shape() != dims{node.output().size(-1)}))
    return matmul.decompose(node);

  if (node.output().rank() == 2)
    return emit_with_bias(node, "MatMul", {node[0], node[1]},
                          {{"transpose_a", matmul.transpose_a}, {"transpose_b", matmul.transpose_b}});
  return emit_with_bias(node, "BatchMatMulV2", {node[0], node[1]},
                        {{"adj_x", matmul.transpose_a}, {"adj_y", matmul.transpose_b}});
}

inline values export_by_layout_change(const target_node& node) {
  const value lowered = lower_layout(node, max_pooled_axis_count);
  return lowered ? values{lowered} : values{};
}

/// Checks the element type before the layout changes, so that a node without a kernel can still be decomposed.
inline values export_layer(const target_node& node, std::string_view op_name) {
  const values fitted = fit_to_kernel(node, cpu_kernels.runtime_name, cpu_kernels.find_constraints(op_name),
                                      node.inputs(), node.output());
  return fitted.empty() ? export_by_layout_change(node) : fitted;
}

inline bool is_3d_image(value x) { return x.rank() > 4; }

inline void add_layer_rules(export_table& table) {
  table.add({
      {"conv", [](const target_node& node) { return export_layer(node, is_3d_image(node[0]) ? "Conv3D" : "Conv2D"); }},
      {"conv_transpose",
       [](const target_node& node) {
         return export_layer(node, is_3d_image(node[0]) ? "Conv3DBackpropInputV2" : "Conv2DBackpropInput");
       }},
      {"average_pool",
       [](const target_node& node) { return export_layer(node, is_3d_image(node[0]) ? "AvgPool3D" : "AvgPool"); }},
      {"local_response_norm", [](const target_node& node) { return export_layer(node, "LRN"); }},
      {"resize",
       [](const target_node& node) {
         return export_layer(
             node, node.op<ops::resize>().mode == interpolation::nearest ? "ResizeNearestNeighbor" : "ResizeBilinear");
       }},
      {"depth_to_space", [](const target_node& node) { return export_layer(node, "DepthToSpace"); }},
      {"space_to_depth", [](const target_node& node) { return export_layer(node, "SpaceToDepth"); }},
      {"channels_last", export_channels_last},
      {"matmul", export_matmul},
      {"max_pool",
       [](const target_node& node) {
         return node.op<ops::max_pool>().with_indices
                    ? lower_max_pool_with_indices(node)
                    : export_layer(node, is_3d_image(node[0]) ? "MaxPool3D" : "MaxPool");
       }},
      {"softmax",
       [](const target_node& node) {
         const values lowered = export_by_layout_change(node);
         return lowered.empty() ? emit(node, node.op<ops::softmax>().logarithmic ? "LogSoftmax" : "Softmax", {node[0]})
                                : lowered;
       }},
  });
}

}  // namespace nnx::formats::tensorflow

#pragma once

#include <nnx/analysis/quantization.hpp>
#include <nnx/formats/onnx/export/rule.hpp>
#include <nnx/formats/onnx/workarounds/kernel_limits.hpp>
#include <nnx/formats/onnx/workarounds/same_padding.hpp>
#include <nnx/ops/roi_pool.hpp>

namespace nnx::formats::onnx {

inline attribute_builder make_window_attributes(const window& geometry) {
  attribute_builder attributes;
  attributes.add("kernel_shape", geometry.size);
  attributes.add("strides", geometry.strides);
  attributes.add_unless_default("dilations", geometry.dilations, integers(geometry.rank(), 1));
  attributes.add_unless_default("ceil_mode", geometry.ceil_mode, false);
  if (geometry.mode != padding::explicit_pads)
    return attributes.add("auto_pad", geometry.mode == padding::same_upper ? "SAME_UPPER" : "SAME_LOWER");
  integers pads = geometry.before;
  pads.append(geometry.after);
  return attributes.add("pads", pads);
}

/// Replaces `same_*` padding by explicit pads if the shape of `x` determines them.
inline window resolve_window(const window& geometry, value x) {
  return x.known().has_rank() ? geometry.resolve_padding(x.shape()) : geometry;
}

/// Resolves a pool's padding, and clears `ceil_mode` if it adds no output element: shape inference in older versions
/// of ONNX also counts a window that starts in the padding.
inline window legalize_pool_window(const target_node& node, const window& original) {
  const value x = node[0];
  if (!has_pool_kernel(x.known()) && !is_source_op(node.call, "AveragePool") && !is_source_op(node.call, "MaxPool"))
    decline("ONNX Runtime has no pooling kernel for the shape ", x.shape());
  window geometry = resolve_window(original, x);
  window floor_geometry = geometry;
  floor_geometry.ceil_mode = false;
  bool needs_ceil_mode = !x.known().has_rank();
  for (size_t axis = 0; axis < geometry.rank() && geometry.ceil_mode && !needs_ceil_mode; ++axis) {
    const dim& size = x.shape()[axis + 2];
    needs_ceil_mode =
        !size.is_static() ||
        size.value() + geometry.before[axis] + geometry.after[axis] < geometry.get_effective_kernel_size(axis) ||
        geometry.get_output_size(axis, size) != floor_geometry.get_output_size(axis, size);
  }
  for (size_t axis = 0; axis < geometry.rank(); ++axis) {
    const int64_t max_pad = std::max(geometry.before[axis], geometry.after[axis]);
    if (max_pad >= geometry.size[axis])
      decline("a pool's padding is ", max_pad, "; ONNX Runtime requires less than the kernel size ",
              geometry.size[axis]);
  }
  geometry.ceil_mode = geometry.ceil_mode && needs_ceil_mode;
  return geometry;
}

inline values export_conv(const target_node& node) {
  const auto& conv = node.op<ops::conv>();
  const window geometry = resolve_window(conv.window, node[0]);
  if (is_same_padding_runtime_dependent(geometry, node[0].known())) return pad_explicitly(node.call, geometry);
  return node.emit_equivalent("Conv", make_window_attributes(geometry).add("group", conv.groups));
}

inline values export_conv_transpose(const target_node& node) {
  const auto& conv = node.op<ops::conv_transpose>();
  for (size_t axis = 0; axis < conv.output_padding.size(); ++axis) {
    if (conv.output_padding[axis] < 0 || conv.output_padding[axis] >= conv.window.strides[axis]) {
      decline("output_padding is ", conv.output_padding,
              "; ConvTranspose requires at least 0 and less than the strides ", conv.window.strides);
    }
  }
  attribute_builder attributes = make_window_attributes(conv.window);
  attributes.add("group", conv.groups);
  attributes.add_unless_default("output_padding", conv.output_padding, integers(conv.output_padding.size()));
  return node.emit_equivalent("ConvTranspose", attributes);
}

inline values export_deform_conv(const target_node& node) {
  const auto& conv = node.op<ops::deform_conv>();
  if (conv.window.rank() != 2)
    decline("the window has ", conv.window.rank(), " spatial axes; ONNX Runtime's DeformConv supports only 2");
  return node.emit_equivalent(
      "DeformConv",
      make_window_attributes(conv.window).add("group", conv.groups).add("offset_group", conv.offset_groups));
}

inline values export_average_pool(const target_node& node) {
  const auto& pool = node.op<ops::average_pool>();
  const window geometry = legalize_pool_window(node, pool.window);
  if (is_same_padding_runtime_dependent(geometry, node[0].known())) return pad_explicitly(node.call, geometry);
  return node.emit_equivalent("AveragePool", make_window_attributes(geometry).add_unless_default(
                                                 "count_include_pad", pool.count_include_pad, false));
}

inline values export_max_pool(const target_node& node) {
  const window geometry = legalize_pool_window(node, node.op<ops::max_pool>().window);
  if (is_same_padding_runtime_dependent(geometry, node[0].known())) return pad_explicitly(node.call, geometry);
  return node.emit_equivalent("MaxPool", make_window_attributes(geometry));
}

inline values export_matmul(const target_node& node) {
  const auto& matmul = node.op<ops::matmul>();
  const value a = node[0];
  const value b = node[1];
  const value bias = node[2];
  if (!bias && !matmul.transpose_a && !matmul.transpose_b) return node.emit_equivalent("MatMul");
  if (a.rank() != 2 || b.rank() != 2 || !is_float(a.element())) return matmul.decompose(node.call);
  attribute_builder attributes;
  attributes.add_unless_default("transA", matmul.transpose_a, false);
  attributes.add_unless_default("transB", matmul.transpose_b, false);
  return node.emit_equivalent("Gemm", attributes);
}

inline values export_resize(const target_node& node) {
  const auto& resize = node.op<ops::resize>();
  const value sizes = node[1];
  const value scales = node[2];
  require_resize_kernel(node, resize);
  if (sizes && scales) decline("Resize takes sizes or scales, not both");
  if ((resize.align == alignment::tf_half_pixel_for_nn && node.opset >= 13) ||
      (resize.align == alignment::half_pixel_symmetric && node.opset < 19)) {
    decline("Resize has no ", resize.align, " mode in opset ", node.opset);
  }
  // Before opset 13, `roi` and `scales` are required inputs, so an unused one is an empty tensor.
  const auto make_optional_floats = [&](const vec<float>& numbers) {
    return numbers.empty() && node.opset >= 13 ? value() : node.call.owner().constant(tensor::list(numbers));
  };
  attribute_builder attributes;
  attributes.add("mode", to_text(resize.mode));
  attributes.add("coordinate_transformation_mode", to_text(resize.align));
  attributes.add_unless_default("nearest_mode", to_text(resize.nearest), "round_prefer_floor");
  attributes.add_unless_default("cubic_coeff_a", resize.cubic_a, -0.75F);
  attributes.add_unless_default("exclude_outside", resize.exclude_outside, false);
  attributes.add_unless_default("antialias", resize.antialias, false);
  attributes.add_unless_default("extrapolation_value", resize.extrapolation_value, 0);
  return node.emit("Resize",
                   {node[0], make_optional_floats(resize.region), scales ? scales : make_optional_floats({}), sizes},
                   attributes);
}

inline values export_grid_sample(const target_node& node) {
  const auto& sample = node.op<ops::grid_sample>();
  if (node.opset < 20 && node[0].rank() != 4)
    decline("the input has rank ", node[0].rank(), "; GridSample takes only rank 4 in opset ", node.opset);
  // Before opset 20, the modes are named "bilinear" and "bicubic".
  const std::string mode =
      (node.opset < 20 && sample.mode != interpolation::nearest ? "bi" : "") + to_text(sample.mode);
  return node.emit_equivalent("GridSample",
                              {attribute("mode", mode), attribute("padding_mode", to_text(sample.padding_mode)),
                               attribute("align_corners", sample.align_corners)});
}

inline values export_roi_align(const target_node& node) {
  const auto& align = node.op<ops::roi_align>();
  attribute_builder attributes;
  attributes.add("output_height", align.height);
  attributes.add("output_width", align.width);
  attributes.add("sampling_ratio", align.sampling_ratio);
  attributes.add("spatial_scale", align.scale);
  attributes.add("mode", align.use_max_pooling ? "max" : "avg");
  if (align.half_pixel || node.opset >= 16)
    attributes.add("coordinate_transformation_mode", align.half_pixel ? "half_pixel" : "output_half_pixel");
  return node.emit_equivalent("RoiAlign", attributes);
}

inline values export_roi_pool(const target_node& node) {
  const auto& pool = node.op<ops::roi_pool>();
  return node.emit_equivalent("MaxRoiPool", {attribute("pooled_shape", integers{pool.height, pool.width}),
                                             attribute("spatial_scale", pool.scale)});
}

/// `type` is QuantizeLinear or DequantizeLinear.
inline values export_quantization(const target_node& node, std::string_view type, const nnx::granularity& granularity) {
  const value x = node[0];
  const value scale = node[1];
  const value zero_point = node[2];
  // A 16-bit layer has an int64 bias, but DequantizeLinear takes at most int32.
  if (x.element() == element_type::i64 && is_quantized_constant(node.output())) {
    const tensor i32_bias = x.constant().as(element_type::i32);
    if (are_identical(i32_bias.as(element_type::i64), x.constant()))
      return {make_dequantize(node.call.owner().constant(i32_bias), *get_quantization(node.output()))};
  }
  if (granularity.block_size == 0 && product(scale.shape()) == 1)
    return node.emit(type, {x, reshape_to_scalar(scale), zero_point ? reshape_to_scalar(zero_point) : value()});
  return node.emit_equivalent(
      type,
      attribute_builder().add("axis", granularity.axis).add_unless_default("block_size", granularity.block_size, 0));
}

inline void add_layer_rules(export_table& table) {
  table.add({
      {"conv", export_conv},
      {"conv_transpose", export_conv_transpose},
      {"deform_conv", export_deform_conv},
      {"average_pool", export_average_pool},
      {"matmul", export_matmul},
      {"resize", export_resize},
      {"grid_sample", export_grid_sample},
      {"roi_align", export_roi_align},
      {"roi_pool", export_roi_pool},
      {"max_pool", export_max_pool},
      {"suppress_boxes",
       [](const target_node& node) {
         return node.emit_equivalent("NonMaxSuppression",
                                     {attribute("center_point_box", node.op<ops::suppress_boxes>().centered)});
       }},
      {"quantize",
       [](const target_node& node) {
         return export_quantization(node, "QuantizeLinear", node.op<ops::quantize>().granularity);
       }},
      {"dequantize",
       [](const target_node& node) {
         return export_quantization(node, "DequantizeLinear", node.op<ops::dequantize>().granularity);
       }},
  });
}

}  // namespace nnx::formats::onnx

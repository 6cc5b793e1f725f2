#pragma once

#include <nnx/formats/openvino/conventions.hpp>
#include <nnx/formats/openvino/import/rule.hpp>

namespace nnx::formats::openvino {

/// Reads the attributes of Interpolate, except for its rounding mode.
inline ops::resize make_resize_op(const source_node& node) {
  constexpr float default_cubic_coefficient = -0.75F;
  constexpr float pillow_cubic_coefficient = -0.5F;
  const std::string mode = node.op.get_string("mode", "nearest");
  op::find_choice("mode", mode, "nearest linear linear_onnx cubic bilinear_pillow bicubic_pillow");
  ops::resize resize{interpolation::nearest};
  if (mode != "nearest") resize.mode = mode.contains("cubic") ? interpolation::cubic : interpolation::linear;
  resize.cubic_a = node.op.real("cube_coeff", default_cubic_coefficient);
  if (mode == "linear" && node.op.get_bool("antialias"))
    decline("OpenVINO's kernels disagree on mode 'linear' with antialias=true");
  if (mode == "bicubic_pillow" && resize.cubic_a != pillow_cubic_coefficient) {
    decline("cube_coeff is ", resize.cubic_a, "; in mode 'bicubic_pillow', OpenVINO's kernels agree only on ",
            pillow_cubic_coefficient);
  }
  if (mode.ends_with("pillow")) {
    resize.antialias = resize.exclude_outside = true;
  } else if (node.op.get_opset() < 4) {
    resize.align = node.op.get_bool("align_corners", true) ? alignment::align_corners : alignment::asymmetric;
  } else {
    resize.align = get_enum_attribute<alignment>(node, "coordinate_transformation_mode");
  }
  return resize;
}

/// The mode "simple", which is the only one in opset 1, rounds up when it downsamples and down when it upsamples.
inline rounding get_nearest_rounding(const source_node& node, const dims& input_shape, const dims& output_shape,
                                     const integers& axes) {
  if (node.op.get_opset() >= 4 && node.op.get_string("nearest_mode", "") != "simple")
    return get_enum_attribute<rounding>(node, "nearest_mode");
  bool upsamples = false;
  bool downsamples = false;
  for (const int64_t axis : axes) {
    const dim growth = output_shape[axis] - input_shape[axis];
    if (growth == 0) continue;
    const bool grows = growth.is_non_negative() || growth.value() > 0;
    upsamples |= grows;
    downsamples |= !grows;
  }
  if (upsamples && downsamples) {
    decline("nearest_mode 'simple' from ", input_shape, " to ", output_shape,
            " rounds up on some axes and down on others, which nnx does not support");
  }
  return downsamples ? rounding::ceil : rounding::floor;
}

/// The runtime adds an epsilon to each scale before it rounds the output size down. Returns the resulting shape, or an
/// absent value if that is the shape of `y`, the core op's result for `x`.
inline value make_runtime_output_shape(value x, value y, const vec<float>& scales, const integers& axes) {
  constexpr float scale_epsilon = 1e-6F;
  vec<size_segment> sizes;
  bool differs = false;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    sizes.emplace_back(make_dim(y, axis));
    if (!x.size(axis).is_static() || !axes.contains(axis)) continue;
    const auto size =
        detail::truncate_to_integer<int64_t>(static_cast<float>(x.size(axis).value()) * (scales[axis] + scale_epsilon));
    sizes.back() = size;
    differs |= y.size(axis) != size;
  }
  return differs ? make_size_list(x.owner(), sizes) : value();
}

inline integers get_interpolate_axes(const source_node& node, size_t axes_index) {
  if (node.op.get_opset() < 4) return normalize_axes(node.op.get_ints("axes"), node[0].rank());
  return node[axes_index] ? get_axes_input(node, axes_index) : make_index_range(0, node[0].rank());
}

/// In opset 4, the inputs are the data, sizes, scales and axes. Opset 11 has one input for either sizes or scales.
inline values import_interpolate(const source_node& node) {
  const auto get_pads = [&](std::string_view name) {
    integers pads = node.op.get_ints(name);
    pads.resize(node[0].rank());
    return pads;
  };
  value x = make_pad(node[0], get_pads("pads_begin"), get_pads("pads_end"));
  const size_t scales_index = node.op.get_opset() < 11 ? 2 : 1;
  const integers axes = get_interpolate_axes(node, scales_index + 1);
  ops::resize resize = make_resize_op(node);
  value sizes;
  value scales;
  if (node.op.get_choice("shape_calculation_mode", "sizes scales") == 0) {
    sizes = expand_to_all_axes(cast_to_i64(node[1]), axes, make_shape(x));
  } else {
    scales = expand_to_all_axes(cast_to(node[scales_index], element_type::f32), axes,
                                node.owner().constant(tensor::list(vec<float>(x.rank(), 1))));
    if (scales.is_constant())
      sizes = make_runtime_output_shape(x, make(resize, {x, {}, scales}), scales.constant().to_vector<float>(), axes);
  }
  const value y = make(resize, {x, sizes, scales});
  if (resize.mode != interpolation::nearest) return {y};
  // The rounding mode depends on the shape of `y`, so the op is built again.
  resize.nearest = get_nearest_rounding(node, x.shape(), y.shape(), axes);
  for (const int64_t axis : axes) {
    if (const auto indices = find_deviating_nearest_indices(resize, x.size(axis), y.size(axis))) {
      x = make_gather(x, axis, *indices);
      sizes = make_shape(y);
      scales = {};
    }
  }
  return {make(resize, {x, sizes, scales})};
}

inline values import_grid_sample(const source_node& node) {
  constexpr std::array modes{interpolation::linear, interpolation::cubic, interpolation::nearest};
  return make_all(
      ops::grid_sample{modes[node.op.get_choice("mode", "bilinear bicubic nearest")],
                       get_enum_attribute<grid_padding>(node, "padding_mode"), node.op.get_bool("align_corners")},
      node.inputs());
}

inline void add_sampling_imports(import_table& table) {
  table.add({{"Interpolate", import_interpolate}, {"GridSample", import_grid_sample}});
}

}  // namespace nnx::formats::openvino

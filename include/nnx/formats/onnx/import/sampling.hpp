#pragma once

#include <algorithm>
#include <nnx/formats/onnx/import/rule.hpp>
#include <nnx/ops/roi_pool.hpp>

namespace nnx::formats::onnx {

/// "bilinear" and "bicubic" are the older names of "linear" and "cubic".
inline interpolation get_interpolation(const op& operation, std::string_view default_mode) {
  const std::string mode = operation.get_string("mode", default_mode);
  const std::string name = mode.starts_with("bi") ? mode.substr(2) : mode;
  return static_cast<interpolation>(op::find_choice("mode", name, get_enum_names(interpolation{})));
}

/// Builds `resize` on `inputs`, which are the tensor, sizes and scales. ONNX Runtime copies the input if the shape does
/// not change, even if the scales or a crop region move the sample positions. This does the same, and declines where
/// that depends on dynamic dimensions.
inline values import_resampling(const source_node& node, const ops::resize& resize, const values& inputs) {
  const value y = make(resize, inputs);
  const value x = inputs[0];
  const value scales = inputs[2];
  if (!x.known().has_rank() || (resize.region.empty() && !scales.is_constant())) return {y};
  const vec<float> factors = scales.is_constant() ? scales.constant().to_vector<float>() : vec<float>();
  if (resize.region.empty() && std::ranges::all_of(factors, [](float factor) { return factor == 1; })) return {y};
  if (x.shape() == y.shape()) {
    node.set_preservation(preservation_policy::always);
    return {make(ops::identity{}, {x})};
  }
  for (int64_t axis = 0; !resize.region.empty() && axis < x.rank(); ++axis) {
    const bool is_cropped = resize.region[axis] != 0 || resize.region[x.rank() + axis] != 1;
    const bool are_sizes_known = x.size(axis).is_static() && y.size(axis).is_static();
    if (is_cropped && (factors.empty() ? !are_sizes_known || x.size(axis) == y.size(axis) : factors[axis] == 1))
      decline("runtimes disagree on a crop region for axis ", axis, ", whose size ", x.size(axis), " may not change");
  }
  // With a larger scale, only a dimension of 1 keeps its size, and interpolation copies that too.
  constexpr float min_enlarging_scale = 1.5F;
  const auto may_keep_size = [](float factor) { return factor >= 1 && factor < min_enlarging_scale; };
  if (!factors.empty() && are_compatible(x.known(), y.known()) && std::ranges::all_of(factors, may_keep_size))
    decline_dynamic_shape("runtimes disagree on the scales [", join(factors, ","),
                          "], which leave the shape of a small input unchanged");
  return {y};
}

/// Imports Upsample, and Resize of opset 10, whose nearest mode rounds up on the axes that it downsamples.
inline values import_upsample(const source_node& node) {
  vec<float> attribute_scales = node.op.get_floats("scales");
  if (node.op.has_attribute("height_scale"))
    attribute_scales = {1, 1, node.op.real("height_scale", 1), node.op.real("width_scale", 1)};
  const value scales = node[1] ? node[1] : node.owner().constant(tensor::list(attribute_scales));
  ops::resize operation{get_interpolation(node.op, "nearest"), alignment::asymmetric, rounding::floor};
  if (operation.mode == interpolation::nearest && node.op.name == "Resize") {
    const vec<float> factors = scales.constant().to_vector<float>();
    const bool downsamples = std::ranges::any_of(factors, [](float factor) { return factor < 1; });
    const bool upsamples = std::ranges::any_of(factors, [](float factor) { return factor > 1; });
    if (downsamples && upsamples)
      decline("the scales [", join(factors, ","),
              "] both upsample and downsample, for which a nearest Resize of opset 10 rounds differently");
    if (downsamples) operation.nearest = rounding::ceil;
  }
  return import_resampling(node, operation, {node[0], {}, scales});
}

/// Extends Resize's `roi`, which has the starts and then the ends for `axes`, to all axes of a tensor of `rank`.
inline vec<float> expand_crop_region(const vec<float>& roi, const integers& axes, int64_t rank) {
  if (roi.size() != 2 * axes.size())
    fail("roi has ", count_of(roi.size(), "element"), "; expected 2 for each of the axes ", axes);
  vec<float> region(rank, 0);
  region.resize(2 * rank, 1);
  for (size_t i = 0; i < axes.size(); ++i) {
    region[axes[i]] = roi[i];
    region[rank + axes[i]] = roi[axes.size() + i];
  }
  return region;
}

inline values import_resize(const source_node& node) {
  enum class aspect_ratio_policy : std::uint8_t { stretch, not_larger, not_smaller };
  if (node.op.version < 11) return import_upsample(node);
  const value x = node[0];
  const value roi = node[1];
  ops::resize resize{.mode = get_interpolation(node.op, "nearest"),
                     .align = get_enum(node.op, "coordinate_transformation_mode", alignment::half_pixel),
                     .nearest = get_enum(node.op, "nearest_mode", rounding::round_prefer_floor),
                     .cubic_a = node.op.real("cubic_coeff_a", -0.75F),
                     .exclude_outside = node.op.get_bool("exclude_outside"),
                     .antialias = node.op.get_bool("antialias"),
                     .region = {},
                     .extrapolation_value = node.op.real("extrapolation_value", 0)};
  const integers axes = get_axes_or_all(node.op, x);
  if (resize.align == alignment::tf_crop_and_resize)
    resize.region = expand_crop_region(roi.constant().to_vector<float>(), axes, x.rank());
  value sizes = omit_if_empty(node[3]);
  value scales = sizes ? value() : omit_if_empty(node[2]);
  const auto policy = static_cast<aspect_ratio_policy>(
      node.op.get_choice("keep_aspect_ratio_policy", "stretch not_larger not_smaller"));
  if (sizes && policy != aspect_ratio_policy::stretch) {
    const value input_sizes = cast_to(make_gather(make_shape(x), 0, axes), element_type::f32);
    const reducer function = policy == aspect_ratio_policy::not_larger ? reducer::min : reducer::max;
    const value common_scale = reduced(function, cast_to(sizes, element_type::f32) / input_sizes, {0});
    sizes = cast_to(ops::floor(input_sizes * common_scale + 0.5), element_type::i64);
    scales = make_expand(common_scale, {axes.size()});
    node.set_preservation(preservation_policy::always);
  }
  const value ones = node.owner().constant(tensor::list(vec<float>(x.rank(), 1)));
  if (sizes && node.op.has_attribute("axes")) sizes = expand_to_all_axes(sizes, axes, make_shape(x));
  return import_resampling(node, resize, {x, sizes, expand_to_all_axes(scales, axes, ones)});
}

/// Multiplies the homogeneous coordinates of each output position, normalized to [-1, 1], by `theta`.
inline values import_affine_grid(const source_node& node) {
  const value theta = node[0];
  const integers size = node[1].to_integers();
  if (size.size() != 4 && size.size() != 5) fail("size is ", size, "; expected 4 or 5 elements");
  const integers spatial_sizes = kernel::get_spatial_sizes(size);
  const vec<size_segment> grid_shape(spatial_sizes.begin(), spatial_sizes.end());
  const bool align_corners = node.op.get_bool("align_corners");
  values coordinates;
  for (int64_t axis = std::ssize(spatial_sizes); axis-- > 0;) {
    const auto length = static_cast<double>(spatial_sizes[axis]);
    const value indices = cast_to(make_range(node.owner().make_i64_list({spatial_sizes[axis]})), theta.element());
    const value positions =
        align_corners ? indices * (2 / std::max(length - 1, 1.0)) - 1 : (indices * 2 + 1) / length - 1;
    coordinates.push_back(make_expand(align_with_axis(positions, axis, std::ssize(spatial_sizes)), grid_shape));
  }
  coordinates.push_back(make_expand(make_scalar_like(theta, 1), grid_shape));
  const value points = make_reshape(make_stack(coordinates, -1), {1, -1, std::ssize(coordinates)});
  return {make_dynamic_reshape(dense(points, theta),
                               {make_dim(theta, 0), node.owner().make_i64_list(spatial_sizes), spatial_sizes.size()})};
}

inline values import_roi_align(const source_node& node) {
  const bool half_pixel = node.op.version >= 16 &&
                          node.op.get_choice("coordinate_transformation_mode", "half_pixel output_half_pixel") == 0;
  const bool use_max_pooling = node.op.get_choice("mode", "avg max") == 1;
  return make_all(ops::roi_align{node.op.get_int("output_height", 1), node.op.get_int("output_width", 1),
                                 node.op.get_int("sampling_ratio", 0), node.op.real("spatial_scale", 1), half_pixel,
                                 use_max_pooling},
                  node.inputs());
}

inline values import_roi_pool(const source_node& node) {
  const integers pooled_shape = node.op.get_ints("pooled_shape");
  if (pooled_shape.size() != 2) fail("pooled_shape is ", pooled_shape, "; expected a height and a width");
  return make_all(ops::roi_pool{pooled_shape[0], pooled_shape[1], node.op.real("spatial_scale", 1)}, node.inputs());
}

inline values import_grid_sample(const source_node& node) {
  return make_all(
      ops::grid_sample{get_interpolation(node.op, "linear"), get_enum(node.op, "padding_mode", grid_padding::zeros),
                       node.op.get_bool("align_corners")},
      node.inputs());
}

inline void add_sampling_rules(import_table& table) {
  table.add({{"Upsample", import_upsample},
             {"Resize", import_resize},
             {"AffineGrid", import_affine_grid},
             {"RoiAlign", import_roi_align},
             {"MaxRoiPool", import_roi_pool},
             {"GridSample", import_grid_sample}});
}

}  // namespace nnx::formats::onnx

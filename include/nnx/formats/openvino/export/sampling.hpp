#pragma once

#include <nnx/formats/openvino/export/rule.hpp>

/// Export rules for ops that interpolate an image.
namespace nnx::formats::openvino {

/// Declines a resize that Interpolate does not compute exactly as the core op does.
inline void require_interpolate_support(const target_node& node) {
  const auto& resize = node.op<ops::resize>();
  const value x = node[0];
  const value y = node.output();
  if (resize.antialias) decline("Interpolate does not support antialias=true");
  if (resize.exclude_outside) decline("Interpolate does not support exclude_outside=true");
  if (resize.align == alignment::tf_crop_and_resize || resize.align == alignment::half_pixel_symmetric)
    decline("Interpolate does not support the coordinate transformation ", resize.align);
  if (node[1] && node[2]) decline("the resize has both sizes and scales; Interpolate takes only one of them");
  if (x.element() != element_type::f32 && x.element() != element_type::f16)
    decline("the element type is ", x.element(), "; Interpolate supports f32 and f16");
  const int64_t rank = x.rank();
  const vec<float> scales = node[2].is_constant() ? node[2].constant().to_vector<float>() : vec<float>();
  for (int64_t axis = 0; axis < std::min<int64_t>(rank, 2); ++axis) {
    if (x.size(axis) != y.size(axis) || (!scales.empty() && scales[axis] != 1))
      decline("axis ", axis, " is resized; Interpolate supports only the spatial axes");
  }
  if (rank != 4 && (rank != 5 || resize.mode == interpolation::cubic))
    decline("the input has rank ", rank, "; Interpolate supports rank 4, and rank 5 unless the mode is cubic");
  for (int64_t axis = 2; axis < std::ssize(scales); ++axis) {
    // The runtime adds an epsilon to the scale before it rounds the output size down.
    const dim& size = x.size(axis);
    if (size.is_static() && static_cast<float>(size.value()) * scales[axis] != static_cast<float>(y.size(axis).value()))
      decline("size ", size, " times scale ", scales[axis],
              " is not an integer, and Interpolate rounds it differently");
  }
  for (int64_t axis = 2; axis < rank; ++axis) {
    if (find_deviating_nearest_indices(resize, x.size(axis), y.size(axis)))
      decline("from size ", x.size(axis), " to ", y.size(axis), ", Interpolate rounds a tie in the other direction");
  }
}

inline values export_resize(const target_node& node) {
  require_interpolate_support(node);
  const auto& resize = node.op<ops::resize>();
  const value sizes = node[1];
  const value scales = node[2];
  const integers axes = make_index_range(2, node[0].rank());
  const integers zero_pads(node[0].rank());
  return emit(node, "Interpolate", 11,
              {node[0], make_gather(sizes ? sizes : scales, 0, axes), node.owner().make_i64_list(axes)},
              {{"mode", resize.mode == interpolation::linear ? "linear_onnx" : to_text(resize.mode)},
               {"shape_calculation_mode", sizes ? "sizes" : "scales"},
               {"coordinate_transformation_mode", to_text(resize.align)},
               {"nearest_mode", to_text(resize.nearest)},
               {"cube_coeff", resize.cubic_a},
               {"antialias", false},
               {"pads_begin", zero_pads},
               {"pads_end", zero_pads}});
}

inline values export_grid_sample(const target_node& node) {
  // In the order of `interpolation`.
  constexpr std::array<std::string_view, 3> mode_names{"nearest", "bilinear", "bicubic"};
  const auto& sample = node.op<ops::grid_sample>();
  if (node[0].rank() != 4) decline("the input has rank ", node[0].rank(), "; GridSample supports only rank 4");
  return emit(node, "GridSample", 9, node.inputs(),
              {{"align_corners", sample.align_corners},
               {"mode", mode_names[std::to_underlying(sample.mode)]},
               {"padding_mode", to_text(sample.padding_mode)}});
}

inline op make_roi_align_op(const ops::roi_align& align) {
  if (align.use_max_pooling)
    decline("in mode 'max', ROIAlign returns the largest interpolated sample instead of the largest weighted neighbor");
  return make_op("ROIAlign", 9,
                 {{"pooled_h", align.height},
                  {"pooled_w", align.width},
                  {"sampling_ratio", align.sampling_ratio},
                  {"spatial_scale", align.scale},
                  {"mode", "avg"},
                  {"aligned_mode", align.half_pixel ? "half_pixel_for_nn" : "asymmetric"}});
}

inline values export_roi_align(const target_node& node) {
  return node.emit(make_roi_align_op(node.op<ops::roi_align>()), node.inputs());
}

inline void add_sampling_exports(export_table& table) {
  table.add({{"resize", export_resize}, {"grid_sample", export_grid_sample}, {"roi_align", export_roi_align}});
}

}  // namespace nnx::formats::openvino

#pragma once

#include <nnx/formats/pytorch/import/pooling.hpp>

/// Interpolation, and torchvision's detection ops.
namespace nnx::formats::pytorch {

/// One spatial axis of an `upsample_*` op.
struct resized_dimension {
  value input_size;
  value output_size;
  /// The factor that the caller gave, if it differs from the ratio of the sizes. The coordinates then follow it.
  std::optional<double> scale{};
};

/// `floor(size * scale)`
inline value make_scaled_size(value size, double scale) {
  for (int64_t denominator = 1; denominator <= 256; denominator *= 2) {
    const double numerator = scale * static_cast<double>(denominator);
    if (numerator == std::floor(numerator)) return denominator == 1 ? size * numerator : size * numerator / denominator;
  }
  return cast_to_i64(cast_to(size, element_type::f64) * scale);
}

inline vec<resized_dimension> get_resized_dimensions(const source_node& node) {
  const int64_t rank = get_spatial_rank(node);
  const size_list sizes = node.get_sizes("output_size");
  const vec<double> factors = node.read_attribute<vec<double>>("scale_factors").value_or(vec<double>());
  vec<resized_dimension> dimensions;
  for (int64_t i = 0; i < rank; ++i) {
    const std::string scale_name = rank == 1 ? "scales" : std::string("scales_") + "dhw"[3 - rank + i];
    const double scale = factors.empty() ? node.get_double(scale_name, 0) : factors[i];
    const value input_size = make_dim(node.self(), i + 2);
    const value output_size =
        sizes.empty() ? make_scaled_size(input_size, scale) : make_size_list(node.owner(), {sizes[i]});
    const bool is_static_ratio =
        input_size.is_constant() && output_size.get_scalar() == *input_size.get_scalar() * scale;
    const bool is_ratio =
        is_static_ratio || (scale == std::floor(scale) && to_dim(input_size * scale) == to_dim(output_size));
    dimensions.push_back({input_size, output_size, scale > 0 && !is_ratio ? std::optional(scale) : std::nullopt});
  }
  return dimensions;
}

inline value make_resized_shape(value x, const vec<resized_dimension>& dimensions) {
  size_list sizes{make_shape(x, 0, 2)};
  for (const resized_dimension& dimension : dimensions) sizes.emplace_back(dimension.output_size);
  return make_size_list(x.owner(), sizes);
}

/// Whether `ops::resize` is certain to select the same elements. It divides by the scale where PyTorch multiplies by
/// its reciprocal, so the two can round a tie differently.
inline bool has_no_ties(const resized_dimension& dimension, bool is_centered) {
  const std::optional<dim> ratio = divide_exactly(to_dim(dimension.output_size), to_dim(dimension.input_size));
  if (dimension.scale || !ratio || !ratio->is_static()) return false;
  const auto factor = static_cast<double>(ratio->value());
  return is_centered || static_cast<float>(1 / factor) * factor >= 1;
}

template <bool IsCentered>
value import_nearest_upsample(const source_node& node) {
  const vec<resized_dimension> dimensions = get_resized_dimensions(node);
  value x = node.self();
  if (std::ranges::all_of(dimensions,
                          [](const resized_dimension& dimension) { return has_no_ties(dimension, IsCentered); }))
    return make(lowering::make_resize_op(interpolation::nearest, /*align_corners=*/false, IsCentered),
                {x, make_resized_shape(x, dimensions)});
  const auto cast_to_f32 = [](value operand) { return cast_to(operand, element_type::f32); };
  for (int64_t axis = 2; axis < x.rank(); ++axis) {
    const auto& [input_size, output_size, scale] = dimensions[axis - 2];
    if (to_dim(input_size) == to_dim(output_size)) continue;
    const value step = scale ? node.owner().make_scalar(1 / *scale, element_type::f32)
                             : cast_to_f32(input_size) / cast_to_f32(output_size);
    const value positions = (cast_to_f32(make_range(output_size)) + (IsCentered ? 0.5 : 0)) * step;
    x = make_gather(x, axis, make_clamped_index(ops::floor(positions), cast_to_f32(input_size)));
  }
  return x;
}

template <interpolation Mode, bool Antialias = false>
value import_filtered_upsample(const source_node& node) {
  const vec<resized_dimension> dimensions = get_resized_dimensions(node);
  const bool align_corners = node.get_bool("align_corners");
  if (Antialias && align_corners) decline("nnx does not support antialias together with align_corners");
  // The antialiasing kernels follow Pillow, whose cubic filter differs.
  const ops::resize resize{.mode = Mode,
                           .align = align_corners ? alignment::align_corners : alignment::half_pixel,
                           .cubic_a = Antialias ? -0.5F : -0.75F,
                           .exclude_outside = Antialias,
                           .antialias = Antialias};
  const value x = node.self();
  const auto follows_scale = [&](const resized_dimension& dimension) {
    // PyTorch's linear kernel copies an axis that keeps its size.
    const bool is_copied =
        Mode == interpolation::linear && !Antialias && to_dim(dimension.input_size) == to_dim(dimension.output_size);
    return dimension.scale && !align_corners && !is_copied;
  };
  const value shape = make_resized_shape(x, dimensions);
  if (std::ranges::none_of(dimensions, follows_scale)) return make(resize, {x, shape});
  values scales{node.owner().constant(tensor::list(vec<float>{1, 1}))};
  for (const resized_dimension& dimension : dimensions) {
    const value ratio =
        cast_to(dimension.output_size, element_type::f32) / cast_to(dimension.input_size, element_type::f32);
    const std::optional<dim> exact_ratio = divide_exactly(to_dim(dimension.output_size), to_dim(dimension.input_size));
    if (follows_scale(dimension)) {
      scales.push_back(make_filled(ratio, *dimension.scale, {1}));
    } else {
      scales.push_back(exact_ratio && exact_ratio->is_static()
                           ? make_filled(ratio, static_cast<double>(exact_ratio->value()), {1})
                           : ratio);
    }
  }
  return make(resize, {x, shape, make_concat(scales, 0)});
}

/// The enumerator of `choices` whose index is the integer argument `name`.
template <class Enum>
Enum get_numbered_choice(const source_node& node, std::string_view name, const std::array<Enum, 3>& choices) {
  const int64_t index = node.get_int(name);
  if (index < 0 || index >= std::ssize(choices)) decline(name, " is ", index, "; expected 0, 1 or 2");
  return choices[index];
}

inline value import_grid_sample(const source_node& node) {
  const ops::grid_sample sample{
      get_numbered_choice(node, "interpolation_mode",
                          std::array{interpolation::linear, interpolation::nearest, interpolation::cubic}),
      get_numbered_choice(node, "padding_mode",
                          std::array{grid_padding::zeros, grid_padding::border, grid_padding::reflection}),
      node.get_bool("align_corners")};
  return make(sample, {node.get_as_result("input"), node.get_as_result("grid")});
}

/// Multiplies the homogeneous coordinates of each output position, normalized to [-1, 1], by `theta`.
inline value import_affine_grid(const source_node& node) {
  const value theta = node.self();
  const value sizes = make_slice(make_size_list(node.owner(), node.get_sizes("size")), 0, 2, slice_to_end);
  const int64_t rank = sizes.size(0).value();
  values coordinates;
  for (int64_t axis = rank; axis-- > 0;) {
    const value size = make_gather_item(sizes, 0, axis);
    const value divisor = node.get_bool("align_corners") ? ops::max(size - 1, 1.0) : size;
    const value positions = node.cast_to_result(make_range(size) * 2 - (size - 1)) / node.cast_to_result(divisor);
    coordinates.push_back(broadcast_to(align_with_axis(positions, axis, rank), sizes));
  }
  coordinates.push_back(make_filled(theta, 1, {sizes}));
  const value points = make_unsqueeze(merge_axes(make_stack(coordinates, -1), 0, rank), {0});
  return split_axis(dense(points, theta), 1, {sizes});
}

inline value import_nms(const source_node& node) {
  const value boxes = node["dets"];
  const value box_limit = node.owner().make_i64_list({INT32_MAX});
  return lowering::make_nms_indices(boxes, node["scores"], boxes.size(0).is_static() ? make_dim(boxes, 0) : box_limit,
                                    node.get_as("iou_threshold", element_type::f32), {});
}

/// Each row of `rois` has an index into the batch, and then a box.
inline value import_roi_align(const source_node& node) {
  const ops::roi_align align{node.get_int("pooled_height"), node.get_int("pooled_width"),
                             std::max<int64_t>(node.get_int("sampling_ratio"), 0), node.real("spatial_scale"),
                             node.get_bool("aligned")};
  const value regions = node["rois"];
  return make(align,
              {node.self(), make_slice(regions, 1, 1, slice_to_end), cast_to_i64(make_gather_item(regions, 1, 0))});
}

inline value import_roi_pool(const source_node& node) {
  return make(ops::roi_pool{node.get_int("pooled_height"), node.get_int("pooled_width"), node.real("spatial_scale")},
              {node.self(), node["rois"]});
}

inline void add_sampling_rules(import_table& table) {
  add_overloads(
      table,
      {
          {"upsample_nearest1d upsample_nearest1d.vec upsample_nearest2d upsample_nearest2d.vec upsample_nearest3d "
           "upsample_nearest3d.vec",
           import_nearest_upsample<false>},
          {"_upsample_nearest_exact1d _upsample_nearest_exact1d.vec _upsample_nearest_exact2d "
           "_upsample_nearest_exact2d.vec _upsample_nearest_exact3d _upsample_nearest_exact3d.vec",
           import_nearest_upsample<true>},
          {"upsample_linear1d upsample_linear1d.vec upsample_bilinear2d upsample_bilinear2d.vec upsample_trilinear3d "
           "upsample_trilinear3d.vec",
           import_filtered_upsample<interpolation::linear>},
          {"upsample_bicubic2d upsample_bicubic2d.vec", import_filtered_upsample<interpolation::cubic>},
          {"_upsample_bilinear2d_aa _upsample_bilinear2d_aa.vec",
           import_filtered_upsample<interpolation::linear, true>},
          {"_upsample_bicubic2d_aa _upsample_bicubic2d_aa.vec", import_filtered_upsample<interpolation::cubic, true>},
          {"grid_sampler grid_sampler_2d grid_sampler_3d", import_grid_sample},
          {"affine_grid_generator", import_affine_grid},
          {"torchvision.nms", import_nms},
          {"torchvision.roi_align", import_roi_align},
          {"torchvision.roi_pool", import_roi_pool},
      });
}

}  // namespace nnx::formats::pytorch

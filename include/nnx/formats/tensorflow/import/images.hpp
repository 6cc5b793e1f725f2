#pragma once

#include <nnx/formats/tensorflow/import/rule.hpp>
#include <nnx/support/function_ref.hpp>

namespace nnx::formats::tensorflow {

/// Only nearest-neighbor resizing keeps the input's element type. The other modes return float32.
template <interpolation Mode>
values import_resize_as(const source_node& node) {
  const value x = Mode == interpolation::nearest ? node[0] : cast_to(node[0], element_type::f32);
  return import_resize(call(node.owner(), {x, node[1]}), Mode, node.op.get_bool("align_corners"),
                       node.op.get_bool("half_pixel_centers"));
}

/// The four input indices and weights of each output along one axis. TensorFlow takes the weights from a lookup table,
/// which rounds each position to a multiple of 1/1024.
inline axis_samples compute_bicubic_samples(int64_t input_size, int64_t output_size, bool align_corners,
                                            bool half_pixel_centers) {
  constexpr float table_size = 1024;
  constexpr int sample_count = 4;
  const double cubic_coefficient = half_pixel_centers ? -0.5 : -0.75;
  const int64_t corner_offset = align_corners && output_size > 1 ? 1 : 0;
  const float scale = static_cast<float>(input_size - corner_offset) / static_cast<float>(output_size - corner_offset);
  axis_samples samples{vec<integers>(sample_count), vec<vec<double>>(sample_count)};
  for (int64_t i = 0; i < output_size; ++i) {
    const float position =
        half_pixel_centers ? (static_cast<float>(i) + 0.5F) * scale - 0.5F : static_cast<float>(i) * scale;
    const double fraction = std::nearbyint((position - std::floor(position)) * table_size) / table_size;
    double weight_sum = 0;
    for (int k = 0; k < sample_count; ++k) {
      const int64_t index = static_cast<int64_t>(std::floor(position)) + k - 1;
      const int64_t clamped_index = samples.indices[k].push_back(std::clamp<int64_t>(index, 0, input_size - 1));
      const bool is_excluded = half_pixel_centers && clamped_index != index;
      weight_sum +=
          samples.weights[k].push_back(is_excluded ? 0 : compute_cubic_weight(k - 1 - fraction, cubic_coefficient));
    }
    for (vec<double>& weights : samples.weights) weights.back() /= weight_sum;
  }
  return samples;
}

inline values import_bicubic(const source_node& node) {
  constexpr int64_t max_output_size = 1 << 20;
  value x = cast_to(node[0], element_type::f32);
  for (const int64_t axis : {1, 2}) {
    const int64_t output_size = node[1].to_integers()[axis - 1];
    const int64_t input_size = x.size(axis).value();
    if (input_size <= 0 || output_size <= 0 || output_size > max_output_size) {
      fail("axis ", axis, " is resized from ", input_size, " to ", output_size,
           "; expected a positive input size and an output size of 1 to ", max_output_size);
    }
    x = make_resampling(x, axis,
                        compute_bicubic_samples(input_size, output_size, node.op.get_bool("align_corners"),
                                                node.op.get_bool("half_pixel_centers")));
  }
  return {x};
}

/// The sample coordinates of a CropAndResize along one image axis. They broadcast to [boxes, rows, columns].
struct crop_axis {
  /// `axis` is 0 for the rows and 1 for the columns.
  crop_axis(const source_node& node, int64_t axis) {
    const value image = node[0];
    const value boxes = node[1];
    const int64_t crop_size = node[3].to_integers()[axis];
    const value max_index = cast_to(make_dim(image, axis + 1), element_type::f32) - 1;
    const value start = make_slice(boxes, 1, axis, axis + 1);
    const value end = make_slice(boxes, 1, axis + 2, axis + 3);
    const value steps = cast_to(make_range(node.owner().make_i64_list({crop_size})), element_type::f32);
    const value unmasked =
        make_unsqueeze(crop_size > 1 ? start * max_index + steps * ((end - start) * max_index / (crop_size - 1))
                                     : (start + end) * 0.5 * max_index,
                       {2 - axis});
    is_inside = ops::logical_and(unmasked >= 0, unmasked <= max_index);
    coordinates = mask_with_zeros(is_inside, unmasked);
  }

  /// Zero where the sample is outside the image.
  value coordinates;
  value is_inside;
};

inline values import_crop_and_resize(const source_node& node) {
  const value image = node[0];
  const value box_indices = node[2];
  const crop_axis rows(node, 0);
  const crop_axis columns(node, 1);
  const value pixels =
      make_dynamic_reshape(cast_to(image, element_type::f32), {make_axes_product(image, 0, 3), make_dim(image, 3)});
  const value first_row = make_unsqueeze(cast_to_i64(box_indices), {1, 2}) * make_dim(image, 1);
  const auto gather_pixels = [&](value y, value x) {
    return make_gather(pixels, 0, (first_row + cast_to_i64(y)) * make_dim(image, 2) + cast_to_i64(x));
  };
  const auto interpolate = [](value coordinates, function_ref<value(value)> sample) {
    const value lower_index = ops::floor(coordinates);
    const value lower_sample = sample(lower_index);
    return lower_sample +
           (sample(ops::ceil(coordinates)) - lower_sample) * make_unsqueeze(coordinates - lower_index, {3});
  };
  const auto sample_row = [&](value y) {
    return interpolate(columns.coordinates, [&](value x) { return gather_pixels(y, x); });
  };
  const value crops = node.op.get_string("method", "bilinear") == "nearest"
                          ? gather_pixels(ops::floor(rows.coordinates + 0.5), ops::floor(columns.coordinates + 0.5))
                          : interpolate(rows.coordinates, sample_row);
  return {where(make_unsqueeze(ops::logical_and(rows.is_inside, columns.is_inside), {3}), crops,
                make_scalar_like(crops, node.op.real("extrapolation_value", 0)))};
}

/// All five versions of NonMaxSuppression. Each adds inputs or outputs to the previous one.
inline values import_nms(const source_node& node) {
  const value boxes = node[0];
  const value scores = node[1];
  const value max_output_size = node[2];
  const value score_threshold = node[4];
  const value soft_nms_sigma = node[5];
  if (soft_nms_sigma && soft_nms_sigma.get_scalar() != 0)
    decline("soft_nms_sigma is not the constant 0; nnx does not support soft suppression");
  const auto to_f32 = [](value x) { return x ? cast_to(x, element_type::f32) : x; };
  const value iou_threshold =
      node[3] ? to_f32(node[3]) : node.owner().make_scalar(node.op.real("iou_threshold", 0.5F), element_type::f32);
  const value selected =
      make_nms_indices(to_f32(boxes), to_f32(scores), max_output_size, iou_threshold, to_f32(score_threshold));
  const auto pad_output = [&](value rows) {
    return node.op.get_bool("pad_to_max_output_size") ? pad_rows_to_count(rows, make_count(max_output_size)) : rows;
  };
  values results{cast_to_i32(pad_output(selected)), make_scalar_dim(selected, 0, element_type::i32)};
  if (soft_nms_sigma) results.insert(results.begin() + 1, pad_output(make_gather(scores, 0, selected)));
  return results;
}

/// Suppresses boxes within each class. Returns each image's best boxes, their scores, their classes and their count.
inline values import_combined_nms(const source_node& node) {
  constexpr double suppressed_score = std::numeric_limits<float>::lowest();
  const value scores = move_axis(node[1], 2, 1);
  const value boxes = move_axis(node[0], 2, 1);
  const value max_size_per_class = node[2];
  const value max_total_size = node[3];
  const value iou_threshold = node[4];
  const value score_threshold = node[5];
  const value box_count = make_dim(scores, 2);
  // If each class has its own boxes, each pair of an image and a class is suppressed as a separate batch entry.
  const bool shares_boxes = boxes.size(1).value() == 1;
  const value batched_scores =
      shares_boxes ? scores : make_dynamic_reshape(scores, {make_axes_product(scores, 0, 2), 1, box_count});
  const value selected =
      make(ops::suppress_boxes{},
           {make_dynamic_reshape(boxes, {make_dim(batched_scores, 0), box_count, 4}), batched_scores,
            make_count(max_size_per_class), make_reshape(iou_threshold, {1}), make_reshape(score_threshold, {1})});
  const value selected_scores = make(ops::scatter_nd{}, {make_full_like(batched_scores, suppressed_score), selected,
                                                         make(ops::gather_nd{}, {batched_scores, selected})});
  const value output_size =
      node.op.get_bool("pad_per_class")
          ? ops::min(make_count(max_total_size), make_count(max_size_per_class) * make_dim(scores, 1))
          : make_count(max_total_size);
  const value batch_size = make_dim(scores, 0);
  const value candidates =
      make_concat({make_dynamic_reshape(selected_scores, {batch_size, make_axes_product(scores, 1, 3)}),
                   make_expand(make_scalar_like(selected_scores, suppressed_score), {batch_size, output_size})},
                  1);
  const values top = make_all(ops::top_k{1}, {candidates, output_size});
  const value top_scores = top[0];
  const value is_valid = top_scores > suppressed_score;
  const value indices = mask_with_zeros(is_valid, top[1]);
  const value classes = indices / box_count;
  value top_boxes =
      make(ops::gather_nd{1}, {make_dynamic_reshape(boxes, {batch_size, make_axes_product(boxes, 1, 3), 4}),
                               make_unsqueeze(shares_boxes ? indices - classes * box_count : indices, {2})});
  if (node.op.get_bool("clip_boxes", true)) top_boxes = clipped(top_boxes, 0, 1);
  return {mask_with_zeros(make_unsqueeze(is_valid, {2}), top_boxes), mask_with_zeros(is_valid, top_scores),
          cast_to(classes, element_type::f32), make_sum(cast_to_i32(is_valid), {1})};
}

inline void add_image_rules(import_table& table) {
  add_for_each_op(table,
                  "NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4 NonMaxSuppressionV5",
                  import_nms);
  table.add({
      {"ResizeBilinear", import_resize_as<interpolation::linear>},
      {"ResizeNearestNeighbor", import_resize_as<interpolation::nearest>},
      {"ResizeBicubic", import_bicubic},
      {"CropAndResize", import_crop_and_resize},
      {"CombinedNonMaxSuppression", import_combined_nms},
      {"AdjustContrastv2",
       [](const source_node& node) {
         const value mean = reduced(reducer::mean, node[0], {-3, -2});
         return values{(node[0] - mean) * cast_to(node[1], node[0].element()) + mean};
       }},
  });
}

}  // namespace nnx::formats::tensorflow

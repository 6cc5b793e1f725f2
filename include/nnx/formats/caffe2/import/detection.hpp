#pragma once

#include <cmath>
#include <nnx/formats/caffe2/import/rule.hpp>

/// Detectron's ops. A box is its left, top, right and bottom edges, in pixels. Each row of the input `im_info` is an
/// image's height, width and scale.
namespace nnx::formats::caffe2 {

inline value make_f32_list(const source_node& node, const vec<float>& numbers) {
  return node.owner().constant(tensor::list(numbers));
}

/// With `legacy_plus_one`, a box includes its right and bottom edges, so its width is `right - left + 1`. Returns that
/// 1, or else 0.
inline float read_size_offset(const source_node& node) {
  if (node.op.get_bool("rotated")) decline("nnx does not support rotated=1");
  return node.op.get_bool("legacy_plus_one", true) ? 1 : 0;
}

/// What to add to a box to make its right and bottom edges exclusive.
inline value make_edge_offsets(const source_node& node) {
  const float size_offset = read_size_offset(node);
  return make_f32_list(node, {0, 0, size_offset, size_offset});
}

/// Applies the regression `deltas` to `boxes`, and clips the result to `image_size`, which is a width and a height.
inline value decode_boxes(const source_node& node, value boxes, value deltas, value image_size) {
  constexpr float unbounded = std::numeric_limits<float>::max();
  // Detectron's BBOX_XFORM_CLIP.
  const float max_log_scale = std::log(1000.0F / 16);
  const float size_offset = read_size_offset(node);
  const values corners = make_even_split(boxes, -1, 2);
  const value sizes = corners[1] - corners[0] + size_offset;
  const value clipped_deltas =
      ops::min(deltas, make_f32_list(node, {unbounded, unbounded, max_log_scale, max_log_scale}));
  const value decoded = decode_anchors(corners[0] + sizes * 0.5, sizes, clipped_deltas) - make_edge_offsets(node);
  return ops::max(ops::min(decoded, make_concat({image_size, image_size}, image_size.rank() - 1) - size_offset), 0.0);
}

/// Non-maximum suppression over batches of boxes with one score each. Each result row is a batch index, the class 0 and
/// a box index. A `max_box_count` that is not positive means no limit.
inline value make_nms(const source_node& node, value boxes, value scores, int64_t max_box_count, float iou_threshold,
                      float score_threshold) {
  return make(ops::suppress_boxes{}, {boxes + make_edge_offsets(node), make_unsqueeze(scores, {1}),
                                      node.owner().make_i64_list({max_box_count > 0 ? max_box_count : INT32_MAX}),
                                      make_f32_list(node, {iou_threshold}), make_f32_list(node, {score_threshold})});
}

/// Drops the class from each row of `make_nms`, which leaves indices for `gather_nd`.
inline value make_selected_indices(value nms_rows) { return make_gather(nms_rows, 1, integers{0, 2}); }

/// The width and the height from `im_info` of shape [n, 1, 3].
inline value make_image_size(value image_info) { return make_gather(image_info, 2, integers{1, 0}); }

/// Shifts each of `anchors` to each position of `feature_map`. The result has the shape [anchors * height * width, 4].
inline value make_anchor_grid(const source_node& node, value anchors, value feature_map) {
  const float stride = 1 / node.op.real("spatial_scale", 1.0F / 16);
  const auto make_shifts = [&](int64_t axis) {
    return align_with_axis(cast_to_f32(make_range(make_dim(feature_map, axis))) * stride, axis, 5);
  };
  const value shifts =
      make_shifts(2) * make_f32_list(node, {0, 1, 0, 1}) + make_shifts(3) * make_f32_list(node, {1, 0, 1, 0});
  return make_reshape(make_unsqueeze(anchors, {1, 2}) + shifts, {-1, 4});
}

/// Returns the regions, each with its image index first, and their scores.
inline values import_generate_proposals(const source_node& node) {
  const value score_map = node[0];
  const value delta_map = node[1];
  const value base_anchors = node[3];
  if (base_anchors.size(1) != 4)
    decline("each anchor has ", base_anchors.size(1), " values; nnx supports 4, and no rotated boxes");
  const value batch_size = make_dim(score_map, 0);
  const value anchors = make_anchor_grid(node, base_anchors, score_map);
  const value deltas_by_anchor = make_dynamic_reshape(delta_map, {batch_size, make_dim(base_anchors, 0), 4, -1});
  const value deltas = make_dynamic_reshape(make_transpose(deltas_by_anchor, {0, 1, 3, 2}), {batch_size, -1, 4});
  const value scores = flatten_to_matrix(score_map, 1);
  const int64_t max_candidate_count = node.op.get_int("pre_nms_topN", 6000);
  const values top_k =
      make_all(ops::top_k{1},
               {scores, ops::min(make_dim(scores, 1), max_candidate_count > 0 ? max_candidate_count : INT32_MAX)});
  const value top_scores = top_k[0];
  const value top_indices = top_k[1];
  const value image_info = make_unsqueeze(node[2], {1});
  const value image_size = make_image_size(image_info);
  const value boxes =
      decode_boxes(node, make_gather(anchors, 0, top_indices),
                   make(ops::gather_nd{1}, {deltas, make_unsqueeze(top_indices, {2})}), ops::floor(image_size));

  // A box that is too small, or whose center is outside the image, gets a score that suppression discards.
  constexpr float invalid_score = std::numeric_limits<float>::lowest();
  const values corners = make_even_split(boxes, 2, 2);
  const value sizes = corners[1] - corners[0] + read_size_offset(node);
  const value is_axis_valid = ops::logical_and(sizes >= make_slice(image_info, 2, 2, 3) * node.op.real("min_size", 16),
                                               corners[0] + sizes * 0.5 < image_size);
  const value valid_scores =
      where(ops::logical_and(make_gather_item(is_axis_valid, 2, 0), make_gather_item(is_axis_valid, 2, 1)), top_scores,
            make_scalar_like(scores, invalid_score));
  const value nms_rows = make_nms(node, boxes, valid_scores, node.op.get_int("post_nms_topN", 300),
                                  node.op.real("nms_thresh", 0.7F), invalid_score);
  const value selected = make_selected_indices(nms_rows);
  return {make_concat({cast_to_f32(make_slice(nms_rows, 1, 0, 1)), make(ops::gather_nd{}, {boxes, selected})}, 1),
          make(ops::gather_nd{}, {top_scores, selected})};
}

/// A region is an image index and a box, or only a box in image 0. Returns each region's image index.
inline value make_image_indices(value regions) {
  if (regions.size(1) == 5) return cast_to_index(make_gather_item(regions, 1, 0));
  if (regions.size(1) != 4) decline("each region has ", regions.size(1), " values; nnx supports 4 or 5");
  return make_expand(regions.owner().make_i64_list({0}), {make_dim(regions, 0)});
}

inline value make_region_boxes(value regions) { return regions.size(1) == 4 ? regions : make_slice(regions, 1, 1, 5); }

/// Returns the decoded boxes, and the number of regions in each image.
inline values import_bbox_transform(const source_node& node) {
  const value regions = node[0];
  const value class_deltas = node[1];
  const value image_info = node[2];
  const value image_indices = make_image_indices(regions);
  const value region_info = make_unsqueeze(make_gather(image_info, 0, image_indices), {1});
  const value scale = make_slice(region_info, 2, 2, 3);
  const value image_size = ops::floor(make_image_size(region_info) / scale + 0.5);
  const value weights = make_f32_list(node, node.op.has("weights") ? node.op.get_floats("weights") : vec<float>{1});
  const value deltas = make_dynamic_reshape(class_deltas, {-1, make_dim(class_deltas, 1) / 4, 4}) / weights;
  const value decoded = decode_boxes(node, make_unsqueeze(make_region_boxes(regions), {1}) / scale, deltas, image_size);
  const value boxes = make_dynamic_reshape(node.op.get_bool("apply_scale", true) ? decoded * scale : decoded,
                                           {-1, make_dim(class_deltas, 1)});
  if (node.required_output_count == 1) return {boxes};
  const value is_in_image = ops::equal(make_unsqueeze(make_range(make_dim(image_info, 0)), {1}), image_indices);
  return {boxes, reduced(reducer::sum, cast_to_f32(is_in_image), {1}, /*keep_dims=*/false)};
}

/// Returns the scores, boxes and classes of the detections, sorted by class and then by descending score, and their
/// count. Class 0 is the background, which is skipped.
inline values import_box_with_nms_limit(const source_node& node) {
  const value batch_splits = node[2];
  if (node.op.get_bool("soft_nms_enabled")) decline("nnx does not support soft_nms_enabled=1");
  if (batch_splits && batch_splits.size(0) != 1)
    decline("input 2 lists ", batch_splits.size(0), " images; nnx supports this op for 1 image");
  if (node.op.get_bool("cls_agnostic_bbox_reg")) decline("nnx does not support cls_agnostic_bbox_reg=1");
  if (!node.op.get_bool("input_boxes_include_bg_cls", true))
    decline("nnx does not support input_boxes_include_bg_cls=0");
  const int64_t class_count = node[0].size(1).value();
  const value scores = make_transpose(make_slice(make_reshape(node[0], {-1, class_count}), 1, 1, class_count), {1, 0});
  const value boxes =
      make_transpose(make_slice(make_reshape(node[1], {-1, class_count, 4}), 1, 1, class_count), {1, 0, 2});
  const int64_t max_detection_count = node.op.get_int("detections_per_im", 100);
  value selected = make_selected_indices(make_nms(node, boxes, scores, max_detection_count, node.op.real("nms", 0.3F),
                                                  node.op.real("score_thresh", 0.05F)));
  if (max_detection_count > 0) {
    // Keeps the highest scores of all classes. Sorting their indices restores the order by class.
    const value count = ops::min(make_dim(selected, 0), static_cast<double>(max_detection_count));
    const value top_indices = make_all(ops::top_k{}, {make(ops::gather_nd{}, {scores, selected}), count})[1];
    selected = make_gather(selected, 0, make_all(ops::top_k{.largest = false}, {top_indices, count})[0]);
  }
  const value labels = cast_to_f32(make_gather_item(selected, 1, 0));
  return {make(ops::gather_nd{}, {scores, selected}), make(ops::gather_nd{}, {boxes, selected}),
          node.op.get_bool("output_classes_include_bg_cls", true) ? labels + 1 : labels,
          cast_to_f32(make_dim(selected, 0))};
}

inline values import_roi_align(const source_node& node) {
  const value regions = node[1];
  const ops::roi_align roi_align{.height = node.op.get_int("pooled_h", 1),
                                 .width = node.op.get_int("pooled_w", 1),
                                 .sampling_ratio = std::max<int64_t>(node.op.get_int("sampling_ratio", -1), 0),
                                 .scale = node.op.real("spatial_scale", 1),
                                 .half_pixel = node.op.get_bool("aligned")};
  const value image_indices = make_image_indices(regions);
  const value y = make(roi_align, {to_channels_first(node, node[0]), make_region_boxes(regions), image_indices});
  return {to_source_layout(node, y)};
}

inline values import_roi_pool(const source_node& node) {
  return apply_channels_first(node, ops::roi_pool{node.op.get_int("pooled_h", 1), node.op.get_int("pooled_w", 1),
                                                  node.op.real("spatial_scale", 1)});
}

inline void add_detection_rules(import_table& table) {
  table.add({{"BBoxTransform", import_bbox_transform},
             {"BoxWithNMSLimit", import_box_with_nms_limit},
             {"GenerateProposals", import_generate_proposals},
             {"GenerateProposalsCPP", import_generate_proposals},
             {"RoIAlign", import_roi_align},
             {"RoIPool", import_roi_pool}});
}

}  // namespace nnx::formats::caffe2

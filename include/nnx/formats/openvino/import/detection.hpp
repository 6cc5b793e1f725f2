#pragma once

#include <nnx/formats/openvino/conventions.hpp>
#include <nnx/formats/openvino/import/rule.hpp>

namespace nnx::formats::openvino {

/// Reads the attributes that PriorBox and PriorBoxClustered share.
inline ops::prior_boxes make_prior_boxes_op(const source_node& node, float step_y, float step_x) {
  ops::prior_boxes priors{
      .step_y = step_y, .step_x = step_x, .offset = node.op.real("offset", 0), .clip = node.op.get_bool("clip")};
  if (node.op.has_attribute("variance")) priors.variances = node.op.get_floats("variance");
  return priors;
}

/// Supports the prior boxes of Caffe's SSD.
inline values import_prior_box(const source_node& node) {
  for (const std::string_view name : {"fixed_size", "density"}) {
    if (node.op.has_attribute(name)) op::throw_unread_attribute(name, quote(node.op.get_raw_text(name)));
  }
  for (const std::string_view name : {"scale_all_sizes", "min_max_aspect_ratios_order"}) {
    if (!node.op.get_bool(name, true)) op::throw_unread_attribute(name, "false");
  }
  const float step = node.op.real("step", 0);
  ops::prior_boxes priors = make_prior_boxes_op(node, step, step);
  if (step == 0) priors.offset = 0.5F;  // without a step, the runtime centers the boxes in their cells
  priors.add_ssd_boxes(node.op.get_floats("min_size"), node.op.get_floats("max_size"),
                       node.op.get_floats("aspect_ratio"), node.op.get_bool("flip"));
  return make_all(priors, {node[0], node[1]});
}

inline values import_prior_box_clustered(const source_node& node) {
  const auto get_step = [&](std::string_view name) {
    const float step = node.op.real(name, 0);
    return step != 0 ? step : node.op.real("step", 0);
  };
  ops::prior_boxes priors = make_prior_boxes_op(node, get_step("step_h"), get_step("step_w"));
  if ((priors.step_y == 0) != (priors.step_x == 0))
    decline("step_h is ", priors.step_y, " and step_w is ", priors.step_x, "; expected both or neither to be 0");
  priors.clip = node.op.get_bool("clip", true);
  const vec<float> widths = node.op.get_floats("width");
  const vec<float> heights = node.op.get_floats("height");
  if (widths.size() != heights.size())
    fail("height has ", heights.size(), " elements; expected ", widths.size(), ", one for each width");
  for (size_t i = 0; i < widths.size(); ++i) priors.add_box(widths[i], heights[i]);
  return make_all(priors, {node[0], node[1]});
}

/// Supports the detector of Caffe's SSD. The output is padded to the maximum number of detections, and a row whose
/// image index is -1 follows the last detection.
inline values import_detection_output(const source_node& node) {
  if (node[3]) decline("the layer has ", node.size(), " inputs; nnx supports only the one-stage form, with 3");
  if (!node.op.get_bool("normalized")) op::throw_unread_attribute("normalized", "false");
  if (node.op.get_bool("decrease_label_id")) op::throw_unread_attribute("decrease_label_id", "true");
  const value scores = node[1];
  const value priors = node[2];
  const int64_t prior_count = priors.size(2).value() / box_coordinate_count;
  if (prior_count <= 0) fail("the prior boxes have shape ", priors.shape(), "; expected at least one box");
  const ops::detection_output detector{
      .class_count = scores.size(1).value() / prior_count,
      .background_class = node.op.get_int("background_label_id", 0),
      .shared_boxes = node.op.get_bool("share_location", true),
      .coding = static_cast<box_coding>(
          node.op.get_choice("code_type", "caffe.priorboxparameter.corner caffe.priorboxparameter.center_size")),
      .uses_variances = !node.op.get_bool("variance_encoded_in_target"),
      .score_threshold = node.op.real("confidence_threshold", 0),
      .iou_threshold = node.op.real("nms_threshold"),
      .max_candidate_count = node.op.get_int("top_k", -1),
      .max_detection_count = node.op.get_ints("keep_top_k").front(),
      .clip_before_nms = node.op.get_bool("clip_before_nms"),
      .clip_after_nms = node.op.get_bool("clip_after_nms")};
  const value rows = make(detector, node.inputs());
  const value terminator =
      node.owner().constant(tensor::of<float>({1, detection_row_size}, {-1, 0, 0, 0, 0, 0, 0}).as(rows.element()));
  const value row_count = make_dim(node[0], 0) * count_detection_rows(detector, prior_count);
  return {unsqueeze_to_rank(lowering::pad_rows_to_count(make_concat({rows, terminator}, 0), row_count), 4)};
}

/// Unlike the core op, the runtime also suppresses a box whose IoU equals the threshold. So the threshold is lowered by
/// one ULP.
inline values import_non_max_suppression(const source_node& node) {
  const value boxes = node[0];
  const value max_box_count = node[2];
  const value score_threshold = node[4];
  const value soft_nms_sigma = node[5];
  if (node.op.get_opset() < 5)
    decline("the opset is ", node.op.get_opset(), "; nnx supports this layer from opset 5 on");
  if (soft_nms_sigma && soft_nms_sigma.get_scalar() != 0)
    decline("soft_nms_sigma is not the constant 0; nnx does not support soft NMS");
  const value scores = cast_to(node[1], element_type::f32);
  const float iou_threshold = node[3] ? node[3].constant().item<float>() : 0;
  if (!(iou_threshold > 0)) {
    decline("iou_threshold is ", iou_threshold,
            "; expected a positive value, since otherwise disjoint boxes suppress each other");
  }
  const bool is_centered = node.op.get_choice("box_encoding", "corner center") == 1;
  value rows = make(ops::suppress_boxes{is_centered},
                    {cast_to(boxes, element_type::f32), scores, make_i64_vector(max_box_count),
                     make_scalar_like(scores, std::nextafter(iou_threshold, 0.0F)),
                     score_threshold ? cast_to(score_threshold, element_type::f32) : make_scalar_like(scores, 0)});
  const auto gather_scores = [&](value indices) { return make(ops::gather_nd{}, {scores, indices}); };
  if (node.op.get_bool("sort_result_descending", true))
    rows = make_gather(rows, 0, make_all(ops::top_k{}, {gather_scores(rows), make_dim(rows, 0)})[1]);
  const element_type index_type = node.op.get_element_type("output_type", element_type::i64);
  const value selected_scores =
      make_concat({cast_to(make_slice(rows, 1, 0, 2), element_type::f32), make_unsqueeze(gather_scores(rows), {1})}, 1);
  return {cast_to(rows, index_type), selected_scores, cast_to(make_dim(rows, 0), index_type)};
}

inline values import_roi_align(const source_node& node) {
  enum class aligned_mode : std::uint8_t { asymmetric, half_pixel_for_nn, half_pixel };
  node.op.get_choice("mode", "avg");  // declines "max"
  const auto mode =
      static_cast<aligned_mode>(node.op.get_choice("aligned_mode", "asymmetric half_pixel_for_nn half_pixel"));
  const ops::roi_align align{.height = node.op.get_int("pooled_h"),
                             .width = node.op.get_int("pooled_w"),
                             .sampling_ratio = node.op.get_int("sampling_ratio"),
                             .scale = node.op.real("spatial_scale"),
                             .half_pixel = mode != aligned_mode::asymmetric};
  const value boxes = mode == aligned_mode::half_pixel ? node[1] + 0.5 : node[1];
  return make_all(align, {node[0], boxes, cast_to_i64(node[2])});
}

/// The channels of each region are the box's center, its other coordinates, its confidence and the class scores. The
/// center and the confidence pass through a sigmoid.
inline values import_region_yolo(const source_node& node) {
  const value x = node[0];
  const bool uses_softmax = node.op.get_bool("do_softmax", true);
  const int64_t coordinate_count = node.op.get_int("coords");
  const int64_t class_count = node.op.get_int("classes");
  const int64_t region_count = uses_softmax ? node.op.get_int("num") : std::ssize(node.op.get_ints("mask"));
  const int64_t region_size = checked_add(checked_add(coordinate_count, class_count), 1);
  const value regions = make_dynamic_reshape(x, {make_dim(x, 0), region_count, region_size, -1});
  const values fields = make_all(ops::split{2, {2, coordinate_count - 2, 1, class_count}}, {regions});
  const value scores = uses_softmax ? make(ops::softmax{2}, {fields[3]}) : ops::sigmoid(fields[3]);
  const value y = make_concat({ops::sigmoid(fields[0]), fields[1], ops::sigmoid(fields[2]), scores}, 2);
  if (!uses_softmax) return {make_dynamic_reshape(y, {make_shape(x)})};
  return {make_dynamic_reshape(y, {make_shape(x, 0, x.axis(node.op.get_int("axis"))), -1,
                                   make_shape(x, x.axis(node.op.get_int("end_axis")) + 1)})};
}

inline void add_detection_imports(import_table& table) {
  table.add({
      {"PriorBox", import_prior_box},
      {"PriorBoxClustered", import_prior_box_clustered},
      {"DetectionOutput", import_detection_output},
      {"NonMaxSuppression", import_non_max_suppression},
      {"ROIAlign", import_roi_align},
      {"RegionYolo", import_region_yolo},
  });
}

}  // namespace nnx::formats::openvino

#pragma once

#include <nnx/formats/openvino/export/rule.hpp>

namespace nnx::formats::openvino {

/// Unlike the core op, the runtime also suppresses a box whose IoU equals the threshold. So the threshold is raised by
/// one ULP, and to the smallest normal number at least.
inline values export_non_max_suppression(const target_node& node) {
  const value boxes = node[0];
  const value scores = node[1];
  const value max_box_count = node[2];
  const float iou_threshold = node[3] ? node[3].constant().item<float>() : 0;
  const op operation = make_op("NonMaxSuppression", 9,
                               {{"box_encoding", node.op<ops::suppress_boxes>().centered ? "center" : "corner"},
                                {"sort_result_descending", false},
                                {"output_type", element_type::i64}});
  const value score_threshold =
      node[4] ? reshape_to_scalar(node[4]) : make_scalar_like(scores, std::numeric_limits<float>::lowest());
  const value raised_iou_threshold = node.owner().make_scalar(
      std::max(std::nextafter(iou_threshold, HUGE_VALF), std::numeric_limits<float>::min()), element_type::f32);
  return make_target_op<openvino_traits>(
      operation,
      {boxes, scores, max_box_count ? reshape_to_scalar(max_box_count) : make_i64_scalar(node, 0), raised_iou_threshold,
       score_threshold},
      {node.output().known(), {element_type::f32, node.output().shape()}, {element_type::i64, dims{1}}});
}

inline void require_detection_output_support(const ops::detection_output& detector, value priors) {
  if (detector.coding == box_coding::corner_size)
    decline("DetectionOutput does not support the box coding corner_size");
  if (detector.score_threshold < 0)
    decline("the score threshold is ", detector.score_threshold, "; DetectionOutput requires a non-negative value");
  if (detector.max_detection_count == 0 || detector.max_candidate_count == 0) {
    decline("top_k is ", detector.max_candidate_count, " and keep_top_k is ", detector.max_detection_count,
            "; DetectionOutput requires nonzero values");
  }
  // The second row holds the variances.
  if (const int64_t row_count = detector.uses_variances ? 2 : 1; priors.size(1) != row_count)
    decline("the prior boxes have shape ", priors.shape(), "; DetectionOutput requires size ", row_count, " on axis 1");
}

/// The layer returns a fixed number of rows. The core op returns only the detections, which have a positive score.
inline values export_detection_output(const target_node& node) {
  constexpr int64_t score_column = 2;
  const auto& detector = node.op<ops::detection_output>();
  const value box_deltas = node[0];
  const value scores = node[1];
  const value priors = node[2];
  require_detection_output_support(detector, priors);
  const op operation =
      make_op("DetectionOutput", 8,
              {{"background_label_id", detector.background_class},
               {"share_location", detector.shared_boxes},
               {"code_type", detector.coding == box_coding::corner ? "caffe.PriorBoxParameter.CORNER"
                                                                   : "caffe.PriorBoxParameter.CENTER_SIZE"},
               {"variance_encoded_in_target", !detector.uses_variances},
               {"confidence_threshold", detector.score_threshold},
               {"nms_threshold", detector.iou_threshold},
               {"top_k", detector.max_candidate_count},
               {"keep_top_k", detector.max_detection_count},
               {"clip_before_nms", detector.clip_before_nms},
               {"clip_after_nms", detector.clip_after_nms},
               {"normalized", true}});
  const dim row_count =
      box_deltas.size(0) * count_detection_rows(detector, priors.size(2).value() / box_coordinate_count);
  const value padded = make_layer(operation, {flatten_to_matrix(box_deltas, 1), flatten_to_matrix(scores, 1), priors},
                                  {box_deltas.element(), dims{1, 1, row_count, detection_row_size}});
  const value rows = make_squeeze(padded, {0, 1});
  const value is_detection = make_gather_item(rows, 1, score_column) > 0;
  return {make_gather(rows, 0, make_squeeze(make(ops::nonzero{}, {is_detection}), {0}))};
}

inline void add_detection_exports(export_table& table) {
  table.add({{"suppress_boxes", export_non_max_suppression}, {"detection_output", export_detection_output}});
}

}  // namespace nnx::formats::openvino

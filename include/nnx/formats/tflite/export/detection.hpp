#pragma once

#include <nnx/formats/tflite/export/rule.hpp>

namespace nnx::formats::tflite {

/// The indices of the boxes that suppression selects for one class. The kernel breaks ties between scores arbitrarily,
/// so it gets the boxes sorted, with distinct priorities instead of scores.
inline value make_selected_indices(const target_node& node, value boxes, value scores) {
  const value max_count_input = node[2];
  const value iou_input = node[3];
  const value score_threshold = node[4];
  const value box_count = make_dim(scores, 0);
  const values top = make_all(ops::top_k{}, {scores, box_count});
  const value sorted_scores = top[0];
  const value sorted_indices = top[1];
  const value priorities = cast_to(box_count - make_range(box_count), element_type::f32);
  const value max_count =
      max_count_input ? ops::min(ops::max(reshape_to_scalar(max_count_input), 0.0), reshape_to_scalar(box_count))
                      : make_scalar_like(box_count, 0);
  // The kernel also suppresses at an overlap that equals its threshold, so it gets the next larger float.
  const float iou_threshold = iou_input ? iou_input.constant().item<float>() : 0;
  if (std::isnan(iou_threshold) || iou_threshold < 0 || iou_threshold >= 1)
    decline("the IoU threshold is ", iou_threshold, "; TFLite requires at least 0 and less than 1");
  // A box below the score threshold gets priority 0, and the kernel's score threshold is 0.5.
  const facts output_types{{element_type::i32, make_unknown_dims(1)}, {element_type::i32, dims{}}};
  const values outputs = make_target_op<tflite_traits>(
      {"NON_MAX_SUPPRESSION_V4"},
      {make_gather(boxes, 0, sorted_indices),
       score_threshold
           ? where(sorted_scores > reshape_to_scalar(score_threshold), priorities, make_scalar_like(priorities, 0))
           : priorities,
       cast_to_i32(max_count), make_scalar_like(priorities, std::nextafter(iou_threshold, 1.0F)),
       make_scalar_like(priorities, 0.5)},
      output_types);
  const value padded_selection = outputs[0];
  const value selected_count = outputs[1];
  // The selection is padded with zeros, which are valid indices. A dummy index at the start and a dummy element at the
  // end keep both operands of the gather non-empty, even without boxes.
  const value indices = make_gather(make_concat({sorted_indices, node.owner().make_i64_list({0})}, 0), 0,
                                    make_concat({make_i32_list(node, {0}), padded_selection}, 0));
  return make_slice(indices, 0, 1, make_reshape(cast_to(selected_count, element_type::i64), {1}) + 1);
}

inline values export_suppress_boxes(const target_node& node) {
  if (values promoted = compute_in_f32(node); !promoted.empty()) return promoted;
  return lower_nms_per_class(node,
                             [&](value boxes, value scores) { return make_selected_indices(node, boxes, scores); });
}

inline void add_detection_rules(export_table& table) { table.add({{"suppress_boxes", export_suppress_boxes}}); }

}  // namespace nnx::formats::tflite

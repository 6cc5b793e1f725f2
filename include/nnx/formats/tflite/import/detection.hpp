#pragma once

#include <map>
#include <nnx/formats/tflite/import/rule.hpp>
#include <nnx/io/flexbuffer.hpp>
#include <nnx/ops/detection.hpp>

namespace nnx::formats::tflite {

/// Returns the selected indices, their scores (only in V5), and their count. The lists are padded to `max_count`.
inline values import_non_max_suppression(const source_node& node) {
  const value boxes = node[0];
  const value scores = node[1];
  const value iou_threshold = node[3];
  const value score_threshold = node[4];
  const bool returns_scores = node.op.name == "NON_MAX_SUPPRESSION_V5";
  if (returns_scores && node[5].get_scalar() != 0)
    decline("soft_nms_sigma (input 5) must be the constant 0, since nnx does not support soft suppression");
  const value max_count = make_reshape(cast_to_i64(node[2]), {1});
  const value selected = make_nms_indices(boxes, scores, max_count, iou_threshold, score_threshold);
  values results{cast_to(pad_rows_to_count(selected, max_count), element_type::i32),
                 make_scalar_dim(selected, 0, element_type::i32)};
  if (returns_scores)
    results.insert(results.begin() + 1, pad_rows_to_count(make_gather(scores, 0, selected), max_count));
  return results;
}

/// TFLite_Detection_PostProcess decodes boxes against their anchors and suppresses overlapping ones. It returns the
/// boxes, classes and scores, padded to `max_detections`, and their count.
inline values import_detection_postprocess(const source_node& node) {
  constexpr int default_detections_per_class = 100;
  const value box_encodings = node[0];
  const value class_predictions = node[1];
  const value anchors = node[2];
  std::map<std::string, double> options = read_flexbuffer_numbers(node.op.custom_options);
  options.emplace("detections_per_class", default_detections_per_class);
  const auto get_float = [&](const char* key) { return static_cast<float>(options[key]); };
  const auto get_int = [&](const char* key) -> int64_t { return detail::truncate_to_integer<int32_t>(options[key]); };
  if (const int64_t class_count = get_int("max_classes_per_detection"); class_count != 1)
    decline("max_classes_per_detection is ", class_count, "; nnx supports only 1");
  // Every build of the interpreter has this custom op.
  node.set_preservation(preservation_policy::always);
  builder& build = node.owner();
  const auto make_f32_list = [&](const vec<float>& elements) { return build.constant(tensor::list(elements)); };
  const value deltas =
      make_slice(make_squeeze(box_encodings, {0}), 1, 0, 4) /
      make_f32_list({get_float("y_scale"), get_float("x_scale"), get_float("h_scale"), get_float("w_scale")});
  const values centers_and_sizes = make_even_split(anchors, 1, 2);
  const value boxes = decode_anchors(centers_and_sizes[0], centers_and_sizes[1], deltas);
  // This skips the background class, if there is one.
  const value scores = make_slice(make_squeeze(class_predictions, {0}), 1, -get_int("num_classes"), slice_to_end);
  const value max_count = build.make_i64_list({get_int("max_detections")});
  const bool is_per_class = get_int("use_regular_nms") != 0;
  const value max_count_per_class = build.make_i64_list({get_int("detections_per_class")});
  // A score that equals the threshold passes. Each row of the result has a batch, a class and a box index.
  const value selected =
      make(ops::suppress_boxes{},
           {unsqueeze_to_rank(boxes, 3),
            unsqueeze_to_rank(make_transpose(is_per_class ? scores : reduced(reducer::max, scores, {1}), {1, 0}), 3),
            is_per_class ? max_count_per_class : max_count, make_f32_list({get_float("nms_iou_threshold")}),
            make_f32_list({std::nextafter(get_float("nms_score_threshold"), -HUGE_VALF)})});
  const value box_indices = make_gather_item(selected, 1, 2);
  const value classes = is_per_class
                            ? make_gather_item(selected, 1, 1)
                            : make_gather(make(ops::arg_reduce{.largest = true, .axis = 1}, {scores}), 0, box_indices);
  const value count = ops::min(make_dim(box_indices, 0), max_count);
  const values top =
      make_all(ops::top_k{}, {make(ops::gather_nd{}, {scores, make_stack({box_indices, classes}, 1)}), count});
  const value top_scores = top[0];
  const value top_indices = top[1];
  const auto make_output = [&](value rows) {
    return make_unsqueeze(pad_rows_to_count(cast_to(rows, element_type::f32), max_count), {0});
  };
  return {make_output(make_gather(boxes, 0, make_gather(box_indices, 0, top_indices))),
          make_output(make_gather(classes, 0, top_indices)), make_output(top_scores),
          cast_to(count, element_type::f32)};
}

inline void add_detection_rules(import_table& table) {
  table.add({{"NON_MAX_SUPPRESSION_V4", import_non_max_suppression},
             {"NON_MAX_SUPPRESSION_V5", import_non_max_suppression},
             {"TFLite_Detection_PostProcess", import_detection_postprocess}});
}

}  // namespace nnx::formats::tflite

#pragma once

#include <cmath>
#include <nnx/formats/caffe/import/windows.hpp>

/// The layers of the SSD and Fast R-CNN forks.
namespace nnx::formats::caffe {

inline values import_prior_box(const source_layer& layer) {
  const text_message parameters = layer.get_parameters("prior_box");
  const value feature_map = layer[0];
  const value image = layer[1];
  const float step = parameters.real("step", 0);
  ops::prior_boxes priors{.step_y = parameters.real("step_h", step),
                          .step_x = parameters.real("step_w", step),
                          .offset = parameters.real("offset", 0.5F),
                          .clip = parameters.get_bool("clip")};
  if (parameters.has("variance")) priors.variances = parameters.get_floats("variance");
  // The layer truncates its box sizes to integers.
  const auto read_box_sizes = [&](std::string_view name) {
    vec<float> sizes = parameters.get_floats(name);
    for (float& size : sizes) size = std::trunc(size);
    return sizes;
  };
  if (!parameters.has("min_size")) decline("nnx does not support PriorBox without min_size");
  priors.add_ssd_boxes(read_box_sizes("min_size"), read_box_sizes("max_size"), parameters.get_floats("aspect_ratio"),
                       parameters.get_bool("flip", true));
  const integers declared_size = read_spatial_values(parameters, "img_size", "img", 2, 0);
  const value image_size =
      declared_size.contains(0) ? make_shape(extend_to_rank_4(image), 2) : layer.owner().make_i64_list(declared_size);
  return {make_unsqueeze(make(priors, {make_shape(extend_to_rank_4(feature_map), 2), image_size}), {0})};
}

/// Each output row is an image index, a label, a score and four coordinates. If there is no detection at all, there is
/// one row per image, which holds the image index and then -1.
inline values import_detection_output(const source_layer& layer) {
  const text_message parameters = layer.get_parameters("detection_output");
  const text_message nms_parameters = parameters["nms_param"];
  const value locations = layer[0];
  const value confidences = layer[1];
  const value priors = layer[2];
  // A fourth bottom of rank 4 is the image, which is only for visualization.
  if (layer.size() > 3 && layer[3].rank() != 4)
    decline("the layer has ", layer.size(), " bottoms; nnx does not support RefineDet's two-stage decoding");
  if (const float eta = nms_parameters.real("eta", 1); eta != 1)
    decline("nms_param.eta is ", eta, "; nnx supports only 1, which disables the adaptive threshold");
  const std::string code_type = to_lower_case(
      std::string(parameters.get_enum("code_type", "CORNER CENTER_SIZE CORNER_SIZE", "CORNER", /*first_number=*/1)));
  const ops::detection_output detection{
      .class_count = parameters.get_positive_int("num_classes"),
      .background_class = parameters.get_int("background_label_id", 0),
      .shared_boxes = parameters.get_bool("share_location", true),
      .coding =
          static_cast<box_coding>(text_message::find_choice("code_type", code_type, get_enum_names(box_coding{}))),
      .uses_variances = !parameters.get_bool("variance_encoded_in_target"),
      .score_threshold = parameters.real("confidence_threshold", std::numeric_limits<float>::lowest()),
      .iou_threshold = nms_parameters.real("nms_threshold", 0.3F),
      .max_candidate_count = nms_parameters.get_int("top_k", -1),
      .max_detection_count = parameters.get_int("keep_top_k", -1)};
  const value rows = make(detection, {locations, confidences, make_reshape(make_slice(priors, 0, 0, 1), {1, 2, -1})});

  constexpr int64_t row_size = 7;
  const value batch_size = make_dim(locations, 0);
  const value placeholder_rows = make_pad(make_unsqueeze(cast_to_f32(make_range(batch_size)), {1}), {0}, {row_size - 1},
                                          pad_mode::constant, make_scalar_like(rows, -1));
  const value placeholder_count = batch_size * cast_to_index(ops::equal(make_dim(rows, 0), 0.0));
  return {make_unsqueeze(make_concat({rows, make_slice(placeholder_rows, 0, 0, placeholder_count)}, 0), {0, 1})};
}

/// Each region is an image index and four coordinates.
inline values import_roi_pooling(const source_layer& layer) {
  const text_message parameters = layer.get_parameters("roi_pooling");
  const value regions = layer[1];
  const ops::roi_pool pool{parameters.get_positive_int("pooled_h"), parameters.get_positive_int("pooled_w"),
                           parameters.real("spatial_scale", 1)};
  return {make(pool, {layer[0], make_reshape(regions, {-1, 5})})};
}

inline void add_detection_rules(import_table& table) {
  table.add({{"DetectionOutput", import_detection_output},
             {"PriorBox", import_prior_box},
             {"ROIPooling", import_roi_pooling}});
}

}  // namespace nnx::formats::caffe

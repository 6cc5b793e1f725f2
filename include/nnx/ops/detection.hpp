#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <nnx/ops/activation.hpp>
#include <nnx/ops/reduction.hpp>
#include <nnx/ops/sampling.hpp>
#include <span>
#include <string_view>

namespace nnx {

namespace detail {

/// Returns the corners of anchor boxes after applying `offsets`. Their last axis holds two offsets of the center, in
/// units of the anchor size, and two offsets of the logarithm of the size.
inline value decode_anchors(value centers, value sizes, value offsets) {
  const values offset_pairs = make_even_split(offsets, -1, 2);
  const value new_centers = offset_pairs[0] * sizes + centers;
  const value half_sizes = ops::exp(offset_pairs[1]) * sizes * 0.5;
  return make_concat({new_centers - half_sizes, new_centers + half_sizes}, new_centers.rank() - 1);
}

}  // namespace detail

/// How the four predicted offsets of a box apply to its prior box.
enum class box_coding : std::uint8_t {
  /// They are added to the corners.
  corner,
  /// They shift the center, in units of the prior's size, and the logarithm of the size.
  center_size,
  /// They are added to the corners, in units of the prior's size.
  corner_size,
};
/// The text-form spellings of `box_coding`, in declaration order.
constexpr std::string_view get_enum_names(box_coding /*coding*/) { return "corner center_size corner_size"; }

namespace ops {

/// `prior_boxes(grid, image)` generates the prior (anchor) boxes of an SSD detector. `grid` and `image` are integer
/// lists that hold the height and width of the feature map and of the image. The output is `f32` [2, cells * boxes per
/// cell * 4]. Row 0 holds the left, top, right and bottom of each box as fractions of the image size; row 1 holds their
/// variances.
struct prior_boxes {
  static constexpr std::string_view name = "prior_boxes";
  /// The left, top, right and bottom of each box of one cell, in pixels relative to the center of the cell.
  vec<float> corners{};
  /// The vertical distance between cells, in pixels. Zero means the image height divided by the grid height.
  float step_y = 0;
  /// The horizontal distance between cells, in pixels. Zero means the image width divided by the grid width.
  float step_x = 0;
  /// The position of the center within a cell, as a fraction of the cell size.
  float offset = 0.5F;
  /// Whether the coordinates are clipped to [0, 1].
  bool clip = false;
  /// One variance for all four coordinates, or one for each.
  vec<float> variances{0.1F};

  void attributes(attribute_visitor& visit) {
    visit("corners", corners)("step_y", step_y)("step_x", step_x)("offset", offset);
    visit("clip", clip)("variances", variances);
  }

  /// Appends a box of `width` by `height` pixels that is centered on the cell.
  void add_box(float width, float height) { corners.append({-width / 2, -height / 2, width / 2, height / 2}); }

  /// Appends SSD's boxes for each of `min_sizes`: a square of that size, a square of the geometric mean of it and the
  /// corresponding element of `max_sizes`, and one box for each distinct aspect ratio. `flip` adds the reciprocal
  /// ratios.
  void add_ssd_boxes(const vec<float>& min_sizes, const vec<float>& max_sizes, const vec<float>& ratios, bool flip) {
    constexpr double ratio_tolerance = 1e-6;
    if (!max_sizes.empty() && max_sizes.size() != min_sizes.size())
      fail("prior_boxes: the max_size count is ", max_sizes.size(), "; expected 0 or the min_size count, ",
           min_sizes.size());
    vec<float> distinct_ratios{1};
    for (const float ratio : ratios) {
      const auto is_duplicate = [&](float other) { return std::abs(ratio - other) < ratio_tolerance; };
      if (std::ranges::any_of(distinct_ratios, is_duplicate)) continue;
      distinct_ratios.push_back(ratio);
      if (flip) distinct_ratios.push_back(1 / ratio);
    }
    for (size_t i = 0; i < min_sizes.size(); ++i) {
      const float size = min_sizes[i];
      add_box(size, size);
      if (!max_sizes.empty()) add_box(std::sqrt(size * max_sizes[i]), std::sqrt(size * max_sizes[i]));
      for (size_t r = 1; r < distinct_ratios.size(); ++r)
        add_box(size * std::sqrt(distinct_ratios[r]), size / std::sqrt(distinct_ratios[r]));
    }
  }

  values decompose(const call& in) const {
    if (corners.empty() || corners.size() % 4 != 0)
      fail("prior_boxes: corners has ", count_of(corners.size(), "value"), "; expected a positive multiple of 4");
    if (variances.size() != 1 && variances.size() != 4)
      fail("prior_boxes: variances has ", count_of(variances.size(), "value"), "; expected 1 or 4");
    const auto cast_to_float = [](value x) { return cast_to(x, element_type::f32); };
    const auto make_floats = [&](const vec<float>& list) { return in.owner().constant(tensor::list(list)); };
    const value grid = cast_to(in[0], element_type::i64);
    const value image = in[1];
    const auto make_centers = [&](int64_t axis, float step) {
      const value cell_count = make_slice(grid, 0, axis, axis + 1);
      const value cell_size = step != 0
                                  ? make_floats({step})
                                  : cast_to_float(make_slice(image, 0, axis, axis + 1)) / cast_to_float(cell_count);
      return align_with_axis((cast_to_float(make_range(cell_count)) + offset) * cell_size, axis, 4);
    };
    const value centers =
        make_centers(0, step_y) * make_floats({0, 1, 0, 1}) + make_centers(1, step_x) * make_floats({1, 0, 1, 0});
    value boxes = (centers + make_reshape(make_floats(corners), {-1, 4})) /
                  cast_to_float(make_gather(image, 0, integers{1, 0, 1, 0}));
    if (clip) boxes = clipped(boxes, 0, 1);
    return {make_reshape(make_stack({boxes, make_expand(make_floats(variances), {make_shape(boxes)})}, 0), {2, -1})};
  }
};

/// `detection_output(offsets, scores, priors)` is the last layer of SSD: it decodes the boxes and applies non-maximum
/// suppression per class. All operands have one floating-point type.
///
/// - `offsets`: [images, priors * 4], or [images, priors * classes * 4] without `shared_boxes`
/// - `scores`: [images, priors * classes]
/// - `priors`: [1 or images, 2, priors * 4], with the rows of `prior_boxes`; the variances are needed only with
/// `uses_variances`
///
/// The output is [detections, 7], and may have no rows. A row holds the image index, class, score, left, top, right and
/// bottom. Rows are sorted by image, then by class, then by descending score.
struct detection_output {
  static constexpr std::string_view name = "detection_output";
  /// The number of classes, including the background. Text form: `classes`.
  int64_t class_count = 1;
  /// The class that is never reported, or -1 for none. Text form: `background`.
  int64_t background_class = 0;
  /// Whether all classes share one set of box offsets.
  bool shared_boxes = true;
  /// How the offsets apply to the prior boxes.
  box_coding coding = box_coding::corner;
  /// Whether the offsets are multiplied by the variances in `priors`.
  bool uses_variances = true;
  /// A box is reported only if its score exceeds this. Text form: `score_floor`.
  float score_threshold = 0;
  /// A box is suppressed if its intersection over union with a selected box exceeds this. Text form: `overlap_limit`.
  float iou_threshold = 0;
  /// The maximum number of boxes per class before suppression, or -1 for no limit. Text form: `most_candidates`.
  int64_t max_candidate_count = -1;
  /// The maximum number of boxes per image after suppression, or -1 for no limit. Text form: `most_kept`.
  int64_t max_detection_count = -1;
  /// Whether boxes are clipped to the image before suppression. Text form: `clip_before`.
  bool clip_before_nms = false;
  /// Whether boxes are clipped to the image after suppression. Text form: `clip_after`.
  bool clip_after_nms = false;

  void attributes(attribute_visitor& visit) {
    visit("classes", class_count)("background", background_class)("shared_boxes", shared_boxes)("coding", coding);
    visit("uses_variances", uses_variances)("score_floor", score_threshold)("overlap_limit", iou_threshold);
    visit("most_candidates", max_candidate_count)("most_kept", max_detection_count);
    visit("clip_before", clip_before_nms)("clip_after", clip_after_nms);
  }

  values decompose(const call& in) const {
    builder& build = in.owner();
    const int64_t prior_count = in[2].size(2).value() / 4;
    if (in[0].rank() == 0 || in[1].rank() == 0)
      fail("detection_output: the offsets and scores have the shapes ", in[0].shape(), " and ", in[1].shape(),
           "; expected a batch axis in each");
    if (class_count <= 0 || prior_count <= 0)
      fail("detection_output: the class count is ", class_count, " and the prior count is ", prior_count,
           "; expected positive counts");
    require_same_size(product(std::span(in[1].shape()).subspan(1)), checked_multiply(prior_count, class_count),
                      "detection_output: the score count and priors * classes");
    require_same_size(product(std::span(in[0].shape()).subspan(1)),
                      dim(prior_count) * (shared_boxes ? 1 : class_count) * 4,
                      "detection_output: the offset count and the count that the priors require");
    integers labels = make_index_range(0, class_count);
    labels.erase_if([&](int64_t label) { return label == background_class; });
    const int64_t label_count = std::ssize(labels);
    const int64_t candidate_count = max_candidate_count < 0 ? prior_count : std::min(max_candidate_count, prior_count);
    if (label_count * candidate_count == 0)
      decline("detection_output: the foreground class count is ", label_count, " and the candidate count is ",
              candidate_count, "; expected positive counts");

    // Select the highest-scoring candidates for each image and class.
    const value by_class = make_transpose(make_reshape(in[1], {-1, prior_count, class_count}), {0, 2, 1});
    const values top = make_all(top_k{2}, {make_gather(by_class, 1, labels), build.make_i64_list({candidate_count})});
    const value decoded_boxes = decode_boxes(in[0], in[2], prior_count);
    const value class_boxes = shared_boxes ? make_squeeze(decoded_boxes, {2})
                                           : make_transpose(make_gather(decoded_boxes, 2, labels), {0, 2, 1, 3});
    const value boxes = make(gather_nd{shared_boxes ? 1 : 2}, {class_boxes, make_unsqueeze(top[1], {3})});
    const value scores = suppress_scores(make_reshape(boxes, {-1, candidate_count, 4}),
                                         make_reshape(top[0], {-1, 1, candidate_count}), label_count);

    // Use i32 indices, because some targets cannot divide 64-bit integers.
    const value selected = cast_to(make_reshape(make(nonzero{}, {scores > score_threshold}), {-1}), element_type::i32);
    const value list_index = selected / candidate_count;
    const auto make_column = [&](value x) { return make_unsqueeze(cast_to(x, scores.element()), {1}); };
    const value corners = make_gather(make_reshape(boxes, {-1, 4}), 0, selected);
    return {make_concat(
        {make_column(list_index / label_count),
         make_column(make_gather(build.make_i64_list(labels), 0, list_index - list_index / label_count * label_count)),
         make_column(make_gather(scores, 0, selected)), clip_after_nms ? clipped(corners, 0, 1) : corners},
        1)};
  }

 private:
  /// Returns the corners of the boxes as [images, priors, 1 or classes, 4].
  value decode_boxes(value encoded_offsets, value anchors, int64_t prior_count) const {
    const auto get_prior_row = [&](int64_t index) {
      return make_reshape(make_gather_item(anchors, 1, index), {-1, prior_count, 1, 4});
    };
    value offsets = make_reshape(encoded_offsets, {-1, prior_count, shared_boxes ? 1 : class_count, 4});
    if (uses_variances) offsets = offsets * get_prior_row(1);
    const value prior = get_prior_row(0);
    const values corner_pairs = make_even_split(prior, 3, 2);
    const value sizes = corner_pairs[1] - corner_pairs[0];
    value boxes;
    switch (coding) {
      case box_coding::corner: boxes = prior + offsets; break;
      case box_coding::center_size:
        boxes = decode_anchors((corner_pairs[0] + corner_pairs[1]) * 0.5, sizes, offsets);
        break;
      case box_coding::corner_size: boxes = prior + offsets * make_concat({sizes, sizes}, 3); break;
    }
    return clip_before_nms ? clipped(boxes, 0, 1) : boxes;
  }

  /// Returns the flattened `scores`, with `score_threshold` for each box that is suppressed or exceeds
  /// `max_detection_count`.
  value suppress_scores(value boxes, value scores, int64_t label_count) const {
    builder& build = scores.owner();
    const int64_t candidate_count = scores.size(2).value();
    // Collapse a box with inverted corners to zero area, so that it overlaps no other box.
    const values corner_pairs = make_even_split(boxes, 2, 2);
    if (coding != box_coding::center_size)
      boxes = make_concat({corner_pairs[0], max(corner_pairs[0], corner_pairs[1])}, 2);
    const auto make_float_list = [&](float number) { return build.constant(tensor::list<float>({number})); };
    const value selected_rows =
        make(suppress_boxes{}, {boxes, scores, build.make_i64_list({candidate_count}), make_float_list(iou_threshold),
                                make_float_list(score_threshold)});
    const auto mask_scores = [&](value all_scores, int64_t axis, value indices, value updates) {
      return make(
          scatter_elements{axis},
          {make_expand(make_scalar_like(all_scores, score_threshold), {make_shape(all_scores)}), indices, updates});
    };
    const value flat_scores = make_reshape(scores, {-1});
    const value indices =
        make_gather_item(selected_rows, 1, 0) * candidate_count + make_gather_item(selected_rows, 1, 2);
    const value selected_scores = mask_scores(flat_scores, 0, indices, make_gather(flat_scores, 0, indices));
    if (max_detection_count < 0 || max_detection_count >= label_count * candidate_count) return selected_scores;
    const value by_image = make_reshape(selected_scores, {-1, label_count * candidate_count});
    const values top = make_all(top_k{1}, {by_image, build.make_i64_list({max_detection_count})});
    return make_reshape(mask_scores(by_image, 1, top[1], top[0]), {-1});
  }
};

}  // namespace ops
}  // namespace nnx

#pragma once

#include <algorithm>
#include <nnx/ir/builder.hpp>
#include <string_view>
#include <utility>

namespace nnx::ops {

/// `suppress_boxes(boxes, scores, max_per_class?, iou_threshold?, score_threshold?)` is greedy non-maximum suppression
/// for each batch element and class.
///
/// - `boxes`: [batch, boxes, 4], each box as two opposite corners
/// - `scores`: [batch, classes, boxes]
/// - `max_per_class`: the maximum number of boxes to select per class, by default 0
/// - `iou_threshold`: a box is suppressed if its intersection over union with a selected box exceeds this, by default 0
/// - `score_threshold`: a box is selected only if its score exceeds this
///
/// The last three operands have one element each. The output is `i64` [selected boxes, 3], each row with the batch
/// index, class and box index.
struct suppress_boxes {
  static constexpr std::string_view name = "suppress_boxes";
  /// Whether each box is its center and its size instead of two corners.
  bool centered = false;

  void attributes(attribute_visitor& visit) { visit("centered", centered); }
  facts infer(const operands& /*in*/) const { return {{element_type::i64, dims{dim::unknown(), 3}}}; }

  tensors run(const kernel_call& in) const {
    const integers& shape = in[1].shape();
    if (shape.size() != 3 || in[0].shape() != integers{shape[0], shape[2], 4})
      fail("suppress_boxes: the boxes and scores have the shapes ", in[0].shape(), " and ", shape,
           "; expected [batch,boxes,4] and [batch,classes,boxes]");
    const vec<float> boxes = in[0].to_vector<float>();
    const vec<float> scores = in[1].to_vector<float>();
    const int64_t max_per_class = in.has(2) ? in[2].item<int64_t>() : 0;
    const float iou_threshold = in.has(3) ? in[3].item<float>() : 0;
    const float score_threshold = in.has(4) ? in[4].item<float>() : -HUGE_VALF;
    integers rows;
    for (int64_t batch_class = 0; batch_class < shape[0] * shape[1]; ++batch_class) {
      const float* score = scores.data() + batch_class * shape[2];
      const float* box = boxes.data() + batch_class / shape[1] * shape[2] * 4;
      integers candidates = make_index_range(0, shape[2]);
      candidates.erase_if([&](int64_t index) { return !(score[index] > score_threshold); });
      const auto has_higher_score = [&](int64_t a, int64_t b) { return score[candidates[a]] > score[candidates[b]]; };
      integers selected;
      for (const int64_t candidate : permute(candidates, argsort(candidates.size(), has_higher_score))) {
        const auto suppresses_candidate = [&](int64_t other) {
          return compute_iou(box + 4 * other, box + 4 * candidate) > iou_threshold;
        };
        if (std::ssize(selected) >= max_per_class || std::ranges::any_of(selected, suppresses_candidate)) continue;
        selected.push_back(candidate);
        rows.append({batch_class / shape[1], batch_class % shape[1], candidate});
      }
    }
    return {tensor::of({std::ssize(rows) / 3, 3}, rows)};
  }

 private:
  /// Returns the intersection over union of the boxes `a` and `b`.
  float compute_iou(const float* a, const float* b) const {
    float intersection = 1;
    float area_a = 1;
    float area_b = 1;
    for (int axis = 0; axis < 2; ++axis) {
      const auto get_bounds = [&](const float* box) -> std::pair<float, float> {
        if (centered) return {box[axis] - box[axis + 2] / 2, box[axis] + box[axis + 2] / 2};
        return std::minmax(box[axis], box[axis + 2]);
      };
      const auto [a_low, a_high] = get_bounds(a);
      const auto [b_low, b_high] = get_bounds(b);
      intersection *= std::max(std::min(a_high, b_high) - std::max(a_low, b_low), 0.0F);
      area_a *= a_high - a_low;
      area_b *= b_high - b_low;
    }
    return intersection > 0 ? intersection / (area_a + area_b - intersection) : 0;
  }
};

}  // namespace nnx::ops

#include <nnx/ops/detection.hpp>

#include "support.hpp"

namespace nnx::test {

TEST_CASE("prior_boxes centers its boxes on each cell and normalizes them by the image size") {
  ops::prior_boxes priors{.clip = true, .variances = {1, 2, 3, 4}};
  priors.add_ssd_boxes({4}, {}, {4, 1}, false);
  const tensor rows = run_node(priors, {tensor::list<int64_t>({1, 2}), tensor::list<int64_t>({8, 8})})[0];
  CHECK(rows.shape() == integers{2, 16});
  CHECK(rows.slice_rows(0, 1).to_vector<float>() ==
        vec<float>{0, .25, .5, .75, 0, .375, .75, .625, .5, .25, 1, .75, .25, .375, 1, .625});
  CHECK(rows.slice_rows(1, 1).to_vector<float>()[7] == 4);
}

TEST_CASE("detection_output suppresses per class, limits the count per image and sorts the rows") {
  const tensor priors = tensor::of<float>({1, 1, 12}, {0, 0, 4, 4, 0, 0, 4, 3, 5, 5, 6, 6});
  vec<float> offsets(24);
  offsets[20] = -1;
  const tensor scores = tensor::of<float>({2, 9}, {9, 5, 0, 9, 6, 7, 9, 2, 0, 9, 0, 0, 9, 1, 0, 9, 0, 3});
  const ops::detection_output detection{
      .class_count = 3, .uses_variances = false, .score_threshold = 1, .iou_threshold = 0.5F, .max_detection_count = 2};
  const tensor rows = run_node(detection, {tensor::of({2, 12}, offsets), scores, priors})[0];
  CHECK(rows.to_vector<float>() == vec<float>{0, 1, 6, 0, 0, 4, 3, 0, 2, 7, 0, 0, 4, 3, 1, 2, 3, 4, 5, 6, 6});
  const tensor zero_scores = tensor::of({2, 9}, vec<float>(18));
  CHECK(run_node(detection, {tensor::of({2, 12}, offsets), zero_scores, priors})[0].shape() == integers{0, 7});
}

}  // namespace nnx::test

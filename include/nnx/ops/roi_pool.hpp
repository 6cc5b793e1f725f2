#pragma once

#include <algorithm>
#include <cmath>
#include <nnx/ops/indexing.hpp>
#include <string_view>
#include <utility>

namespace nnx::ops {

/// `roi_pool(x, regions)` divides each region of interest into `height` by `width` cells with integer bounds, and takes
/// the maximum of each cell. A cell outside the image yields zero.
///
/// - `x`: [batch, channels, image height, image width]
/// - `regions`: [regions, 5], each row with the batch index, left, top, right and bottom
///
/// The output is [regions, channels, `height`, `width`], of the type of `x`.
struct roi_pool {
  static constexpr std::string_view name = "roi_pool";
  /// The height of the output.
  int64_t height = 1;
  /// The width of the output.
  int64_t width = 1;
  /// The factor that converts region coordinates to coordinates in `x`.
  float scale = 1;

  void attributes(attribute_visitor& visit) { visit("height", height)("width", width)("scale", scale); }

  facts infer(const operands& in) const {
    check_operand_rank(in[0], 4, "roi_pool: x");
    check_operand_rank(in[1], 2, "roi_pool: regions");
    if (height <= 0 || width <= 0)
      fail("roi_pool: the output size is ", height, "x", width, "; expected positive sizes");
    require_same_size(in[1].size(1), region_length, "roi_pool: the actual and expected row lengths of regions");
    return {{in[0].element, dims{in[1].size(0), in[0].size(1), height, width}}};
  }

  tensors run(const kernel_call& in) const {
    const vec<double> x = in[0].to_vector<double>();
    const vec<float> regions = in[1].to_vector<float>();
    const integers& shape = in[0].shape();
    const tensor_buffer out(element_type::f64, in.output_shape());
    for (int64_t cell = 0; cell < out.element_count(); ++cell) {
      const int64_t plane = cell / (height * width);
      const float* region = &regions[plane / shape[1] * region_length];
      const int64_t image = kernel::checked_index(detail::truncate_to_integer<int32_t>(region[0]), shape[0]);
      const auto [top, bottom] = get_cell_bounds(region[2], region[4], cell / width % height, height, shape[2]);
      const auto [left, right] = get_cell_bounds(region[1], region[3], cell % width, width, shape[3]);
      double maximum = top < bottom && left < right ? -HUGE_VAL : 0;
      for (int64_t row = top; row < bottom; ++row) {
        const int64_t start = ((image * shape[1] + plane % shape[1]) * shape[2] + row) * shape[3];
        for (int64_t column = left; column < right; ++column) maximum = std::max(maximum, x[start + column]);
      }
      out.data<double>()[cell] = maximum;
    }
    return {out.result()};
  }

 private:
  static constexpr int64_t region_length = 5;

  /// Returns the half-open index range of `cell` along one axis. It computes in float32, as runtimes do, because
  /// rounding errors decide where a cell ends.
  std::pair<int64_t, int64_t> get_cell_bounds(float low, float high, int64_t cell, int64_t cell_count,
                                              int64_t size) const {
    const float first = std::round(low * scale);
    const float step = std::max(std::round(high * scale) - first + 1, 1.0F) / static_cast<float>(cell_count);
    const auto clamp_to_image = [&](float offset) {
      return std::clamp<int64_t>(detail::truncate_to_integer<int32_t>(first + offset), 0, size);
    };
    return {clamp_to_image(std::floor(static_cast<float>(cell) * step)),
            clamp_to_image(std::ceil(static_cast<float>(cell + 1) * step))};
  }
};

}  // namespace nnx::ops

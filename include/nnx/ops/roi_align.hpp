#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <nnx/kernels/sampling.hpp>
#include <nnx/ops/interpolation.hpp>
#include <nnx/ops/reduction.hpp>
#include <string_view>
#include <utility>

namespace nnx::ops {

/// `roi_align(x, boxes, batch_indices)` divides each box into `height` by `width` cells, and averages bilinear samples
/// in each cell.
///
/// - `x`: [batch, channels, image height, image width]
/// - `boxes`: [boxes, 4], each row with the left, top, right and bottom
/// - `batch_indices`: integer [boxes], the image of each box
///
/// The output is [boxes, channels, `height`, `width`], of the type of `x`.
struct roi_align {
  static constexpr std::string_view name = "roi_align";
  /// The height of the output.
  int64_t height = 1;
  /// The width of the output.
  int64_t width = 1;
  /// The number of samples along each axis of a cell. Zero means the cell size, rounded up. Text form: `samples`.
  int64_t sampling_ratio = 0;
  /// The factor that converts box coordinates to coordinates in `x`.
  float scale = 1;
  /// Whether coordinates are shifted by -0.5. Without the shift, a box is at least one element high and wide.
  bool half_pixel = true;
  /// Whether a cell takes the largest weighted neighbor of any sample instead of the mean. Text form: `largest`.
  bool use_max_pooling = false;

  void attributes(attribute_visitor& visit) {
    visit("height", height)("width", width)("samples", sampling_ratio)("scale", scale);
    visit("half_pixel", half_pixel)("largest", use_max_pooling);
  }

  facts infer(const operands& in) const {
    check_operand_rank(in[0], 4, "roi_align: x");
    check_operand_rank(in[1], 2, "roi_align: boxes");
    check_operand_rank(in[2], 1, "roi_align: batch_indices");
    require_same_size(in[1].size(1), 4, "roi_align: the actual and expected row lengths of boxes");
    require_same_size(in[1].size(0), in[2].size(0), "the numbers of boxes and indices");
    return {{in[0].element, dims{in[1].size(0), in[0].size(1), height, width}}};
  }

  tensors run(const kernel_call& in) const {
    const vec<double> x = in[0].to_vector<double>();
    const vec<float> boxes = in[1].to_vector<float>();
    const integers batch_indices = in[2].to_vector<int64_t>();
    const integers& shape = in[0].shape();
    const tensor_buffer out(element_type::f64, in.output_shape());
    for (int64_t cell = 0; cell < std::ssize(batch_indices) * height * width; ++cell) {
      const int64_t box = cell / (height * width);
      const auto [rows, row_samples] =
          get_axis_terms(boxes[4 * box + 1], boxes[4 * box + 3], cell / width % height, height, shape[2]);
      const auto [columns, column_samples] =
          get_axis_terms(boxes[4 * box], boxes[4 * box + 2], cell % width, width, shape[3]);
      in.remaining_budget.spend((std::ssize(rows) + 1) * (std::ssize(columns) + 1) *
                                (shape[1] + kernel::sample_overhead));
      const kernel::weighted_indices terms = kernel::combine_sample_axes(rows, shape[3], columns);
      for (int64_t channel = 0; channel < shape[1]; ++channel) {
        const double* plane =
            x.data() + (kernel::checked_index(batch_indices[box], shape[0]) * shape[1] + channel) * shape[2] * shape[3];
        double result = use_max_pooling
                            ? -HUGE_VAL
                            : kernel::compute_weighted_sum(plane, terms) / std::max(row_samples * column_samples, 1.0);
        for (size_t i = 0; use_max_pooling && i < terms.size(); ++i)
          result = std::max(result, plane[terms[i].first] * terms[i].second);
        out.data<double>()[(box * shape[1] + channel) * height * width + cell % (height * width)] =
            terms.empty() ? 0 : result;
      }
    }
    return {out.result()};
  }

  /// Gives each cell as many samples as the largest one needs, and masks the surplus.
  values decompose(const call& in) const {
    const value x = in[0];
    if (!is_float(x.element())) decline("roi_align: the input type is ", x.element(), "; expected floating point");
    const value boxes = cast_to(in[1], element_type::f32) * scale;
    const value box_count = make_dim(boxes, 0);
    const axis_grid rows = make_axis_grid(boxes, x, 2);
    const axis_grid columns = make_axis_grid(boxes, x, 3);
    vec<sample_term> terms{{make_unsqueeze(cast_to(in[2], element_type::i32), {1, 2}), {}}};
    terms = combine_sample_terms(terms, make_scalar_dim(x, 2, element_type::i32), rows.terms);
    terms = combine_sample_terms(terms, make_scalar_dim(x, 3, element_type::i32), columns.terms);
    const value samples = gather_pixels(x, terms, use_max_pooling ? max : add);
    const auto reduce_samples = [&](value data, value cell_count, value sample_count, value inner_size) {
      return reduced(use_max_pooling ? reducer::max : reducer::sum,
                     make_dynamic_reshape(data, {cell_count, sample_count, inner_size}), {1});
    };
    const value channel_count = make_dim(x, 1);
    value y =
        reduce_samples(samples, box_count * height, rows.sample_count, columns.sample_count * width * channel_count);
    y = reduce_samples(y, box_count * height * width, columns.sample_count, channel_count);
    return {move_axis(make_dynamic_reshape(y, {box_count, height, width, channel_count}), -1, 1)};
  }

 private:
  /// The samples of all boxes along one spatial axis.
  struct axis_grid {
    /// Both neighbors of each sample: [boxes, samples, 1] for the rows, and [boxes, 1, samples] for the columns.
    vec<sample_term> terms;
    /// The number of samples in each cell, as an `i64` list of one element.
    value sample_count;
  };

  /// As `get_axis_terms`, at run time and for all cells. `axis` is 2 or 3. The weights include the mean's divisor.
  axis_grid make_axis_grid(value boxes, value x, int64_t axis) const {
    const int64_t cell_count = axis == 2 ? height : width;
    const auto get_column = [&](int64_t index) { return make_unsqueeze(make_gather_item(boxes, 1, index), {1, 2}); };
    const auto make_float_range = [](value count) { return cast_to(make_range(count), element_type::f32); };
    const value low = get_column(3 - axis);
    const value extent = get_column(5 - axis) - low;
    const value step = (half_pixel ? extent : max(extent, 1.0)) / cell_count;
    const value count = sampling_ratio > 0 ? make_scalar_like(step, static_cast<double>(sampling_ratio)) : ceil(step);
    const value divisor = max(count, 1.0);
    value sample_count = x.owner().make_i64_list({sampling_ratio});
    if (sampling_ratio <= 0) {
      // The additional 1 is the result if there are no boxes.
      const value counts =
          make_concat({make_squeeze(count, {1, 2}), make_unsqueeze(make_scalar_like(count, 1), {0})}, 0);
      sample_count = cast_to(reduced(reducer::max, counts, {0}), element_type::i64);
    }

    // These are [boxes, cells, samples]. A surplus sample repeats the last one, which leaves a maximum unchanged.
    const value sample = make_float_range(sample_count);
    const value cell = make_unsqueeze(make_float_range(x.owner().make_i64_list({cell_count})), {1});
    const value coordinate =
        (half_pixel ? low - 0.5 : low) + (cell + (min(sample, divisor - 1) + 0.5) / divisor) * step;
    const value size = make_scalar_dim(x, axis, element_type::f32);
    const value is_inside = logical_and(coordinate >= -1, coordinate <= size);
    const value mask = cast_to(logical_and(is_inside, use_max_pooling ? count > 0 : sample < count), element_type::f32);
    const value total_weight = use_max_pooling ? mask : mask / divisor;
    const value clamped = max(min(coordinate, size - 1), 0.0);
    const value first = floor(clamped);
    const value second_weight = (clamped - first) * total_weight;
    const auto flatten = [&](value samples) {
      return make_unsqueeze(make_dynamic_reshape(samples, {make_dim(boxes, 0), sample_count * cell_count}), {4 - axis});
    };
    return {{{flatten(make_clamped_index(first, size)), flatten(total_weight - second_weight)},
             {flatten(make_clamped_index(first + 1, size)), flatten(second_weight)}},
            sample_count};
  }

  /// Returns the indices and weights of all samples of `cell` along one axis, and the number of samples.
  std::pair<kernel::weighted_indices, double> get_axis_terms(float low, float high, int64_t cell, int64_t cell_count,
                                                             int64_t size) const {
    const float extent = half_pixel ? (high - low) * scale : std::max((high - low) * scale, 1.0F);
    const float step = extent / static_cast<float>(cell_count);
    const double count = sampling_ratio > 0 ? static_cast<double>(sampling_ratio) : std::ceil(step);
    constexpr double sample_count_limit = 1e4;
    if (size <= 0) fail("roi_align: a spatial axis of x has size ", size, "; an empty image cannot be sampled");
    if (!(count < sample_count_limit))
      fail("roi_align: a cell has ", count, " samples along one axis; expected fewer than ", sample_count_limit);
    kernel::weighted_indices terms;
    for (int i = 0; i < count; ++i) {
      const double coordinate =
          low * scale - (half_pixel ? 0.5 : 0) + (static_cast<double>(cell) + (i + 0.5) / count) * step;
      const double mask = coordinate >= -1 && coordinate <= static_cast<double>(size) ? 1 : 0;
      const double clamped = mask * std::clamp(coordinate, 0.0, static_cast<double>(size - 1));
      const auto first = detail::truncate_to_integer<int64_t>(clamped);
      terms.emplace_back(first, mask * (1 - (clamped - std::floor(clamped))));
      terms.emplace_back(std::min(first + 1, size - 1), mask * (clamped - std::floor(clamped)));
    }
    return {terms, count};
  }
};

}  // namespace nnx::ops

#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <nnx/kernels/sampling.hpp>
#include <nnx/ops/resize.hpp>
#include <nnx/ops/roi_align.hpp>
#include <nnx/ops/suppress_boxes.hpp>
#include <string_view>
#include <utility>

namespace nnx {
/// What `ops::grid_sample` reads outside the input: zeros, the nearest border element, or the input reflected at its
/// border.
enum class grid_padding : std::uint8_t { zeros, border, reflection };
/// The text-form spellings of `grid_padding`, in declaration order.
constexpr std::string_view get_enum_names(grid_padding /*mode*/) { return "zeros border reflection"; }

namespace ops {

/// `grid_sample(x, grid)` interpolates `x` at the coordinates in `grid`.
///
/// - `x`: [batch, channels, spatial...]
/// - `grid`: floating-point [batch, output spatial..., spatial rank]. The last axis holds coordinates from -1 to 1,
/// innermost axis first: (x, y) in 2-D.
///
/// The output is [batch, channels, output spatial...], of the type of `x`.
struct grid_sample {
  static constexpr std::string_view name = "grid_sample";
  /// The interpolation method.
  interpolation mode = interpolation::linear;
  /// What is read outside the input. Text form: `beyond`.
  grid_padding padding_mode = grid_padding::zeros;
  /// Whether -1 and 1 are the centers of the corner elements instead of their outer edges.
  bool align_corners = false;

  void attributes(attribute_visitor& visit) {
    visit("mode", mode)("beyond", padding_mode)("align_corners", align_corners);
  }

  facts infer(const operands& in) const {
    if (in[0].rank() <= 2 || in[0].rank() != in[1].rank())
      fail("grid_sample: the input and the grid have the ranks ", in[0].rank(), " and ", in[1].rank(),
           "; expected equal ranks of at least 3");
    require_same_size(in[1].size(-1), in[0].rank() - 2, "the grid's coordinates and the input's spatial axes");
    require_same_size(in[0].size(0), in[1].size(0), "the batch sizes");
    dims shape(in[1].shape().begin(), in[1].shape().end() - 1);
    shape.insert(shape.begin() + 1, in[0].size(1));
    return {{in[0].element, std::move(shape)}};
  }

  tensors run(const kernel_call& in) const {
    const vec<double> x = in[0].to_vector<double>();
    const vec<double> grid = in[1].to_vector<double>();
    const tensor_buffer out(element_type::f64, in.output_shape());
    const kernel::axis_extents input_extents(in[0].shape(), 1);
    const kernel::axis_extents output_extents(in.output_shape(), 1);
    const int64_t spatial_rank = in[0].rank() - 2;
    if (input_extents.inner <= 0)
      fail("grid_sample: the input has shape ", in[0].shape(), "; an empty tensor cannot be sampled");
    for (int64_t point = 0; point < output_extents.outer * output_extents.inner; ++point) {
      kernel::weighted_indices terms{{0, 1.0}};
      for (int64_t axis = 0; axis < spatial_rank; ++axis) {
        const int64_t size = in[0].shape()[axis + 2];
        terms = kernel::combine_sample_axes(
            terms, size, get_axis_terms(static_cast<float>(grid[(point + 1) * spatial_rank - 1 - axis]), size));
      }
      in.remaining_budget.spend(std::ssize(terms) * (output_extents.length + kernel::sample_overhead));
      for (int64_t plane = point / output_extents.inner * output_extents.length, end = plane + output_extents.length;
           plane < end; ++plane) {
        out.data<double>()[plane * output_extents.inner + point % output_extents.inner] =
            kernel::compute_weighted_sum(x.data() + plane * input_extents.inner, terms);
      }
    }
    return {out.result()};
  }

  values decompose(const call& in) const {
    const value x = in[0];
    const value grid = in[1];
    if (mode != interpolation::nearest && !is_float(x.element()))
      decline("grid_sample: the mode is ", mode, " and the input type is ", x.element(), "; expected floating point");
    const int64_t spatial_rank = x.rank() - 2;
    const value point_count = make_axes_product(grid, 1, spatial_rank + 1);
    const value points =
        cast_to(make_dynamic_reshape(grid, {make_dim(grid, 0), point_count, spatial_rank}), element_type::f32);
    vec<sample_term> terms{{make_unsqueeze(cast_to(make_range(make_dim(x, 0)), element_type::i32), {1}), {}}};
    for (int64_t axis = 2; axis < x.rank(); ++axis) {
      const vec<sample_term> axis_terms = make_axis_terms(make_gather_item(points, 2, x.rank() - 1 - axis),
                                                          make_scalar_dim(x, axis, element_type::f32));
      terms = combine_sample_terms(terms, make_scalar_dim(x, axis, element_type::i32), axis_terms);
    }
    const value samples = gather_pixels(x, terms, add);
    return {move_axis(make_dynamic_reshape(samples, {make_shape(grid, 0, spatial_rank + 1), make_dim(x, 1)}), -1, 1)};
  }

 private:
  static constexpr double cubic_coefficient = -0.75;

  /// As `get_axis_terms`, at run time.
  vec<sample_term> make_axis_terms(value normalized, value size) const {
    const value coordinate = align_corners ? (normalized + 1) * 0.5 * (size - 1) : ((normalized + 1) * size - 1) * 0.5;
    const int radius = std::to_underlying(mode);
    const value base = radius == 0 ? round(coordinate) : floor(coordinate);
    vec<sample_term> terms;
    for (int k = radius == 0 ? 0 : 1 - radius; k <= radius; ++k) {
      value index = k == 0 ? base : base + k;
      value weight = radius == 0 ? value() : make_filter_weight(mode, coordinate - base - k, cubic_coefficient);
      if (padding_mode == grid_padding::zeros) {
        const value mask = cast_to(logical_and(index >= 0, index < size), element_type::f32);
        weight = weight ? weight * mask : mask;
      } else if (padding_mode == grid_padding::reflection) {
        const value period = align_corners ? max(size * 2 - 2, 1.0) : size * 2;
        const value phase = floor_mod(index, period);
        index = min(phase, (align_corners ? period : period - 1) - phase);
      }
      terms.push_back({make_clamped_index(index, size), weight});
    }
    return terms;
  }

  /// Maps `coordinate` into an axis of `size` elements according to `padding_mode`.
  double apply_padding(double coordinate, double size) const {
    if (padding_mode == grid_padding::zeros) return coordinate;
    const double low = align_corners ? 0 : -0.5;
    const double span = align_corners ? size - 1 : size;
    if (padding_mode == grid_padding::reflection && span > 0)
      coordinate = low + std::abs(std::remainder(coordinate - low, 2 * span));
    return std::clamp(coordinate, 0.0, size - 1);
  }

  /// Returns the indices and weights that interpolate an axis of `size` elements at the coordinate `normalized`.
  kernel::weighted_indices get_axis_terms(float normalized, int64_t size) const {
    const auto length = static_cast<float>(size);
    const double coordinate = align_corners ? (normalized + 1) / 2 * (length - 1) : ((normalized + 1) * length - 1) / 2;
    const int radius = std::to_underlying(mode);  // 0 for nearest, 1 for linear, 2 for cubic
    kernel::weighted_indices terms;
    for (int k = radius == 0 ? 0 : 1 - radius; k <= radius; ++k) {
      const double index = radius == 0 ? std::nearbyint(coordinate) : std::floor(coordinate) + k;
      double weight = 1;
      if (mode == interpolation::linear) weight = 1 - std::abs(coordinate - index);
      if (mode == interpolation::cubic) weight = compute_cubic_weight(coordinate - index, cubic_coefficient);
      const double input_index = apply_padding(index, length);
      if (input_index >= 0 && input_index < length) terms.emplace_back(static_cast<int64_t>(input_index), weight);
    }
    return terms;
  }
};

}  // namespace ops
}  // namespace nnx

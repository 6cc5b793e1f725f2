#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <nnx/kernels/sampling.hpp>
#include <nnx/ops/interpolation.hpp>
#include <nnx/ops/reduction.hpp>
#include <nnx/ops/slicing.hpp>
#include <string_view>
#include <utility>

namespace nnx {

// clang-format off
/// How `ops::resize` maps an output index to an input coordinate, as ONNX's `coordinate_transformation_mode` does.
enum class alignment : std::uint8_t {
  half_pixel, asymmetric, align_corners, pytorch_half_pixel, half_pixel_symmetric, tf_half_pixel_for_nn, tf_crop_and_resize
};
// clang-format on
/// The text-form spellings of `alignment`, in declaration order.
constexpr std::string_view get_enum_names(alignment /*mode*/) {
  return "half_pixel asymmetric align_corners pytorch_half_pixel half_pixel_symmetric tf_half_pixel_for_nn "
         "tf_crop_and_resize";
}

/// How nearest-neighbor interpolation rounds a coordinate, as ONNX's `nearest_mode` does.
enum class rounding : std::uint8_t { round_prefer_floor, round_prefer_ceil, floor, ceil };
/// The text-form spellings of `rounding`, in declaration order.
constexpr std::string_view get_enum_names(rounding /*mode*/) {
  return "round_prefer_floor round_prefer_ceil floor ceil";
}

namespace detail {

/// Expands `axis_values`, which has one value for each of `axes`, to a list for all axes. The other axes take their
/// values from `defaults`.
inline value expand_to_all_axes(value axis_values, const integers& axes, value defaults) {
  if (!axis_values || axes == make_index_range(0, defaults.size(0).value())) return axis_values;
  integers indices = make_index_range(std::ssize(axes), std::ssize(axes) + defaults.size(0).value());
  for (int64_t i = 0; i < std::ssize(axes); ++i) indices[axes[i]] = i;
  return make_gather(make_concat({axis_values, defaults}, 0), 0, indices);
}

/// The resampling of one axis: output `i` is the sum over `k` of `weights[k][i] * input[indices[k][i]]`.
struct axis_samples {
  vec<integers> indices;
  vec<vec<double>> weights;

  bool operator==(const axis_samples&) const = default;
};

/// Resamples `axis` of `x` with gathers, multiplications and additions, which every target supports.
inline value make_resampling(value x, int64_t axis, const axis_samples& samples) {
  value sum;
  for (size_t k = 0; k < samples.indices.size(); ++k) {
    const vec<double>& weights = samples.weights[k];
    const auto all_weights_equal = [&](double expected) {
      return std::ranges::count(weights, expected) == std::ssize(weights);
    };
    if (all_weights_equal(0) && (sum || k + 1 < samples.indices.size())) continue;
    const bool is_identity =
        x.size(axis) == samples.indices[k].size() && samples.indices[k] == make_index_range(0, x.size(axis).value());
    value term = is_identity ? x : make_gather(x, axis, samples.indices[k]);
    if (!all_weights_equal(1))
      term = term * align_with_axis(x.owner().constant(tensor::list(weights).as(x.element())), axis, x.rank());
    sum = sum ? sum + term : term;
  }
  return sum;
}

/// The geometry of one axis of a resize. `T` is `float`, or `value` for `f32` scalars that are computed at run time.
template <class T>
struct resized_axis {
  int64_t axis;
  T input_size;
  T output_size;
  T scale;
};

inline float take_maximum(float a, float b) { return std::max(a, b); }
inline value take_maximum(value a, float b) { return ops::max(a, b); }

}  // namespace detail

namespace ops {

/// `resize(x, sizes?, scales?)` resamples `x` by interpolation, as ONNX's Resize does. `sizes` (integers) and `scales`
/// (floats) are lists with one value for every axis of `x`; at least one is required. The output has the type of `x`
/// and the shape `sizes` or, without it, the shape of `x` times `scales`, rounded down. Coordinates are computed from
/// `scales` or, without it, from the ratio of the sizes.
struct resize {
  static constexpr std::string_view name = "resize";
  /// The interpolation method.
  interpolation mode = interpolation::nearest;
  /// How an output index maps to an input coordinate.
  alignment align = alignment::half_pixel;
  /// How a coordinate is rounded if `mode` is `nearest`.
  rounding nearest = rounding::round_prefer_floor;
  /// The coefficient `a` of cubic interpolation.
  float cubic_a = -0.75F;
  /// Whether samples outside the input get weight 0, with the other weights renormalized.
  bool exclude_outside = false;
  /// Whether downsampling widens the linear or cubic filter by the inverse of the scale.
  bool antialias = false;
  /// For `tf_crop_and_resize`: the start of each axis and then the end of each axis, as fractions of the input size.
  vec<float> region{};
  /// For `tf_crop_and_resize`: the result at coordinates outside the input. Text form: `outside`.
  float extrapolation_value = 0;

  void attributes(attribute_visitor& visit) {
    visit("mode", mode)("align", align)("nearest", nearest)("cubic_a", cubic_a)("exclude_outside", exclude_outside);
    visit("antialias", antialias)("region", region)("outside", extrapolation_value);
  }

  facts infer(const operands& in) const {
    const fact& target = in.has(1) ? in[1] : in[2];
    dims shape = in[0].has_rank() ? in[0].shape() : make_unknown_dims(target.elements().size());
    if (!are_compatible(target, {target.element, dims{shape.size()}}))
      fail("resize: the sizes or scales have type ", target.type(), "; expected one value for each axis of ", shape);
    if (align == alignment::tf_crop_and_resize && region.size() != 2 * shape.size())
      fail("resize: region has ", count_of(region.size(), "value"), "; expected ", 2 * shape.size());
    if (in.has(1) && target.is_small()) return {{in[0].element, target.elements()}};
    if (!target.constant) return {{in[0].element, make_unknown_dims(shape.size())}};
    auto size = shape.begin();
    for (const float scale : target.constant.to_vector<float>()) {
      if (!(scale > 0)) fail("resize: the scale is ", scale, "; expected a positive number");
      const float divisor = 1 / scale;
      if (size->is_static()) {
        *size = detail::truncate_to_integer<int64_t>(static_cast<float>(size->value()) * scale);
      } else if (scale == std::floor(scale)) {
        *size = *size * detail::truncate_to_integer<int64_t>(scale);
      } else {
        // These scales are exact in float32, so the division equals the rounded-down product.
        *size = divisor == 2 || divisor == 4 || divisor == 8 ? floor_divide(*size, static_cast<int64_t>(divisor))
                                                             : dim::unknown();
      }
      ++size;
    }
    return {{in[0].element, std::move(shape)}};
  }

  /// Returns the input coordinate of the output `index`. It computes in float32, as runtimes do, because rounding
  /// errors decide ties between two nearest samples.
  template <class T>
  T compute_input_coordinate(T index, const resized_axis<T>& geometry) const {
    const auto& [axis, input_size, output_size, scale] = geometry;
    const T last_input = input_size - 1;
    const T last_output = take_maximum(output_size - 1, 1);
    // It is 1 if the output has one element, and 0 otherwise.
    const T is_single = take_maximum(2 - output_size, 0);
    const T centered = (index + 0.5F) / scale - 0.5F;
    switch (align) {
      case alignment::asymmetric: return index / scale;
      case alignment::align_corners: return index * last_input / last_output;
      case alignment::pytorch_half_pixel: return centered * (1 - is_single);
      case alignment::half_pixel_symmetric: return input_size / 2 * (1 - output_size / (scale * input_size)) + centered;
      case alignment::tf_half_pixel_for_nn: return (index + 0.5F) / scale;
      case alignment::tf_crop_and_resize: {
        const float start = region[axis];
        const float end = region[region.size() / 2 + axis];
        const T origin = (1 - is_single) * start + is_single * ((start + end) / 2);
        return origin * last_input + index * (end - start) * last_input / last_output;
      }
      default: return centered;
    }
  }

  /// The same for static sizes.
  float compute_input_coordinate(int64_t index, int64_t axis, int64_t input_size, int64_t output_size,
                                 float scale) const {
    return compute_input_coordinate<float>(
        static_cast<float>(index), {axis, static_cast<float>(input_size), static_cast<float>(output_size), scale});
  }

  /// Returns the input indices and weights that resize `axis` from `input_size` to `output_size`.
  axis_samples get_axis_samples(int64_t axis, int64_t input_size, int64_t output_size, float scale) const {
    if (input_size <= 0)
      fail("resize: axis ", axis, " of the input has size ", input_size, "; an empty tensor cannot be resized");
    const double filter_scale = antialias && mode != interpolation::nearest ? std::min(scale, 1.0F) : 1.0;
    const auto radius = static_cast<int64_t>(std::ceil((mode == interpolation::cubic ? 2 : 1) /
                                                       std::max(filter_scale, 0.5 / static_cast<double>(input_size))));
    const size_t count = mode == interpolation::nearest ? 1 : 2 * radius;
    check_list_length(checked_multiply(2 * static_cast<int64_t>(count), output_size));
    axis_samples samples{vec<integers>(count, integers(output_size)),
                         vec<vec<double>>(count, vec<double>(output_size, 1))};
    for (int64_t i = 0; i < output_size; ++i) {
      const float coordinate = compute_input_coordinate(i, axis, input_size, output_size, scale);
      if (mode == interpolation::nearest) {
        samples.indices[0][i] =
            std::clamp<int64_t>(detail::truncate_to_integer<int32_t>(round_coordinate(coordinate)), 0, input_size - 1);
        continue;
      }
      double total = 0;
      for (size_t k = 0; k < count; ++k) {
        const int64_t input_index =
            detail::truncate_to_integer<int32_t>(std::floor(coordinate)) - radius + 1 + static_cast<int64_t>(k);
        const double distance = (static_cast<double>(input_index) - coordinate) * filter_scale;
        const double weight = mode == interpolation::cubic ? compute_cubic_weight(distance, cubic_a)
                                                           : std::max(1 - std::abs(distance), 0.0);
        samples.indices[k][i] = std::clamp<int64_t>(input_index, 0, input_size - 1);
        samples.weights[k][i] = exclude_outside && samples.indices[k][i] != input_index ? 0 : weight;
        total += samples.weights[k][i];
      }
      for (auto& weights : samples.weights) weights[i] /= total == 0 ? 1 : total;
    }
    return samples;
  }

  /// Returns the scale from which the coordinates along `axis` are computed.
  static float get_axis_scale(const call& in, int64_t axis, int64_t output_size) {
    return in[2] ? in[2].constant().to_vector<float>()[axis]
                 : static_cast<float>(output_size) / static_cast<float>(in[0].size(axis).value());
  }

  /// Whether runtimes disagree on the result: with `align_corners`, a scale that gives a fractional output size.
  bool is_runtime_dependent(const call& in, int64_t axis, int64_t output_size) const {
    return align == alignment::align_corners && !in[1] &&
           static_cast<float>(in[0].size(axis).value()) * get_axis_scale(in, axis, output_size) !=
               static_cast<float>(output_size);
  }

  values decompose(const call& in) const {
    const auto get_info = [&](size_t i) { return in[i] ? &in[i].known() : nullptr; };
    const dims target = infer(operands({get_info(0), get_info(1), get_info(2)}))[0].shape();
    if (mode != interpolation::nearest && !is_float(in[0].element()))
      decline("resize: the mode is ", mode, " and the input type is ", in[0].element(),
              "; runtimes disagree on how interpolated integers round");
    value x = in[0];
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      const bool is_cropped = align == alignment::tf_crop_and_resize;
      if (x.size(axis) == target[axis] && !is_cropped && (!in[2] || get_axis_scale(in, axis, 0) == 1)) continue;
      if (!x.size(axis).is_static() || !target[axis].is_static()) {
        x = resize_dynamic_axis(in, x, axis);
        continue;
      }
      const int64_t input_size = x.size(axis).value();
      const int64_t output_size = target[axis].value();
      const float scale = get_axis_scale(in, axis, output_size);
      if (is_runtime_dependent(in, axis, output_size)) {
        decline("resize: the scale ", scale, " gives axis ", axis,
                " a fractional size, for which runtimes disagree on align_corners; resize to explicit sizes");
      }
      x = make_resampling(x, axis, get_axis_samples(axis, input_size, output_size, scale));
      vec<std::uint8_t> is_inside;
      for (int64_t i = 0; is_cropped && i < output_size; ++i) {
        const float coordinate = compute_input_coordinate(i, axis, input_size, output_size, scale);
        is_inside.push_back(coordinate >= 0 && coordinate <= static_cast<float>(input_size - 1) ? 1 : 0);
      }
      if (!is_inside.contains(0)) continue;
      x = where(align_with_axis(x.owner().constant(tensor::list(is_inside).as(element_type::boolean)), axis, x.rank()),
                x, make_scalar_like(x, extrapolation_value));
    }
    return {x};
  }

  /// Rounds `coordinate` according to `nearest`.
  float round_coordinate(float coordinate) const {
    if (nearest == rounding::floor) return std::floor(coordinate);
    if (nearest == rounding::ceil) return std::ceil(coordinate);
    return nearest == rounding::round_prefer_ceil ? std::floor(coordinate + 0.5F) : std::ceil(coordinate - 0.5F);
  }

 private:
  /// As `round_coordinate`, at run time.
  value make_rounded_coordinate(value coordinate) const {
    if (nearest == rounding::floor) return floor(coordinate);
    if (nearest == rounding::ceil) return ceil(coordinate);
    return nearest == rounding::round_prefer_ceil ? floor(coordinate + 0.5) : ceil(coordinate - 0.5);
  }

  /// Builds the output size along `axis`, as an `i64` list of one element.
  value make_output_size(const call& in, int64_t axis) const {
    if (in[1]) return cast_to(make_slice(in[1], 0, axis, axis + 1), element_type::i64);
    const float scale = get_axis_scale(in, axis, 0);
    if (scale == std::floor(scale)) return make_dim(in[0], axis) * scale;
    if (align == alignment::align_corners) {
      decline("resize: the scale ", scale, " may give axis ", axis,
              " a fractional size, for which runtimes disagree on align_corners; resize to explicit sizes");
    }
    return cast_to(floor(cast_to(make_dim(in[0], axis), element_type::f32) * scale), element_type::i64);
  }

  /// Resizes `axis` of `x` with indices and weights that the graph computes.
  value resize_dynamic_axis(const call& in, value x, int64_t axis) const {
    const value output_size = make_output_size(in, axis);
    resized_axis<value> geometry{axis,
                                 make_scalar_dim(in[0], axis, element_type::f32),
                                 cast_to(reshape_to_scalar(output_size), element_type::f32),
                                 {}};
    geometry.scale = in[2] ? make_scalar_like(geometry.input_size, get_axis_scale(in, axis, 0))
                           : geometry.output_size / max(geometry.input_size, 1.0);
    const value index = cast_to(make_range(output_size), element_type::f32);
    value coordinate = compute_input_coordinate(index, geometry);
    const bool is_cropped = align == alignment::tf_crop_and_resize;
    // As for static sizes, an axis that keeps its size is copied.
    if (!in[2] && !is_cropped) coordinate = where(equal(geometry.scale, 1.0), index, coordinate);
    const value y =
        mode == interpolation::nearest
            ? make_gather(x, axis, make_clamped_index(make_rounded_coordinate(coordinate), geometry.input_size))
            : apply_filter(x, coordinate, geometry);
    if (!is_cropped) return y;
    const value is_inside = logical_and(coordinate >= 0, coordinate <= geometry.input_size - 1);
    return where(align_with_axis(is_inside, axis, x.rank()), y, make_scalar_like(x, extrapolation_value));
  }

  /// Interpolates an axis of `x` at each `coordinate`.
  value apply_filter(value x, value coordinate, const resized_axis<value>& geometry) const {
    const int64_t axis = geometry.axis;
    const value one = make_scalar_like(coordinate, 1);
    // The lower bound keeps the radius finite for an empty output.
    const value filter_scale = antialias ? min(max(geometry.scale, 0.5 / max(geometry.input_size, 1.0)), one) : one;
    const value radius = ceil((mode == interpolation::cubic ? 2 : 1) / filter_scale);
    const value offsets = cast_to(make_range(cast_to(radius * 2, element_type::i64)), element_type::f32) - (radius - 1);
    // These are [output size, neighbors].
    const value center = make_unsqueeze(coordinate, {1});
    const value neighbors = floor(center) + offsets;
    const value indices = make_clamped_index(neighbors, geometry.input_size);
    value weights =
        make_filter_weight(mode, antialias ? (neighbors - center) * filter_scale : neighbors - center, cubic_a);
    if (exclude_outside)
      weights = weights * cast_to(logical_and(neighbors >= 0, neighbors < geometry.input_size), element_type::f32);
    if (exclude_outside || antialias) {
      const value total = reduced(reducer::sum, weights, {1});
      weights = weights / where(equal(total, 0.0), one, total);
    }
    weights = cast_to(weights, x.element());
    if (antialias) {
      const value broadcast_weights = make_unsqueeze(weights, make_index_range(2, x.rank() - axis + 1));
      return reduced(reducer::sum, make_gather(x, axis, indices) * broadcast_weights, {axis + 1}, /*keep_dims=*/false);
    }
    value sum;
    for (int64_t k = 0; k < offsets.size(0).value(); ++k) {
      const value term = make_gather(x, axis, make_gather_item(indices, 1, k)) *
                         align_with_axis(make_gather_item(weights, 1, k), axis, x.rank());
      sum = sum ? sum + term : term;
    }
    return sum;
  }
};

}  // namespace ops
}  // namespace nnx

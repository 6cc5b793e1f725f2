#pragma once

#include <cmath>
#include <nnx/ops/activation.hpp>
#include <nnx/ops/pooling.hpp>
#include <string_view>
#include <utility>

namespace nnx {

/// Casts a floating-point `x` of fewer than 32 bits to `f32`, and returns any other `x` unchanged. Normalizations use
/// it because sums of squares overflow 16-bit floats.
inline value promote_to_f32(value x) {
  return is_float(x.element()) && bit_width(x.element()) < 32 ? cast_to(x, element_type::f32) : x;
}

namespace detail {

/// Builds `(x - mean) / sqrt(variance + epsilon)`, with the mean and variance taken over `axes`.
inline value make_standardization(value x, const integers& axes, double epsilon) {
  const value promoted = promote_to_f32(x);
  const value centered = promoted - reduced(reducer::mean, promoted, axes);
  const value variance = reduced(reducer::mean, ops::pow(centered, 2), axes);
  return cast_to(centered / ops::sqrt(variance + epsilon), x.element());
}

/// The type rule of a normalization over the axes from `axis` on, whose other operands broadcast to the first.
inline facts infer_trailing_norm(const operands& in, int64_t axis) {
  check_axis(axis, in[0].rank());
  get_broadcast_shape(in);
  return same_float_type(in);
}

/// Builds `log(sum(exp(x)))` over `axes`, without overflow.
inline value make_log_sum_exp(value x, const integers& axes, bool keep_dims) {
  const value maximum = reduced(reducer::max, x, axes);
  const value shift = where(ops::abs(maximum) < HUGE_VAL, maximum, make_scalar_like(x, 0));
  const value y = ops::log(reduced(reducer::sum, ops::exp(x - shift), axes)) + shift;
  return keep_dims ? y : make_squeeze(y, axes);
}

}  // namespace detail

namespace ops {

/// `softmax(x)` is `exp(x) / sum(exp(x))` along `axis`, for a floating-point `x`. The output has the type and shape of
/// `x`.
struct softmax {
  static constexpr std::string_view name = "softmax";
  /// The axis to normalize over.
  int64_t axis = 0;
  /// Whether the output is the logarithm of the softmax.
  bool logarithmic = false;

  void attributes(attribute_visitor& visit) { visit("axis", axis)("logarithmic", logarithmic); }
  values reorder(const call& in, const integers& permutation) const {
    return permute_axis_attribute(*this, in, permutation);
  }

  facts infer(const operands& in) const {
    check_axis(axis, in[0].rank());
    return same_float_type(in);
  }

  values decompose(const call& in) const {
    const value x = promote_to_f32(in[0]);
    const value shifted = x - reduced(reducer::max, x, {axis});
    const value exponentials = exp(shifted);
    const value total = reduced(reducer::sum, exponentials, {axis});
    return {cast_to(logarithmic ? shifted - log(total) : exponentials / total, in[0].element())};
  }
};

/// `batch_norm(x, scale, bias, mean, variance)` is `(x - mean) / sqrt(variance + epsilon) * scale + bias`, the
/// inference form of batch normalization. `x` is [batch, channels, spatial...], and the other operands are
/// floating-point [channels]. The output has the type and shape of `x`.
struct batch_norm {
  static constexpr std::string_view name = "batch_norm";
  /// The number added to the variance.
  float epsilon = 0;

  void attributes(attribute_visitor& visit) { visit("epsilon", epsilon); }

  facts infer(const operands& in) const {
    for (size_t i = 1; i <= 4; ++i) {
      const dim channels = in[0].has_rank() ? in[0].size(1) : dim::unknown();
      if (!is_float(in[i].element) || !are_compatible(in[i], {in[i].element, dims{channels}}))
        fail("batch_norm: input ", i, " has type ", in[i].type(), "; expected one floating-point value per channel of ",
             in[0].type());
    }
    return {in[0].type()};
  }

  /// Builds the per-channel factor and offset for which the op equals `x * factor + offset`.
  std::pair<value, value> make_scale_and_offset(const call& in) const {
    const value scale = in[1];
    const value bias = in[2];
    const value mean = in[3];
    const value variance = in[4];
    const element_type type = kernel::get_compute_type(in[0].element());
    const value factor = cast_to(scale, type) / sqrt(cast_to(variance, type) + epsilon);
    return {factor, cast_to(bias, type) - cast_to(mean, type) * factor};
  }

  values decompose(const call& in) const {
    const auto [factor, offset] = make_scale_and_offset(in);
    const value scaled = promote_to_f32(in[0]) * align_with_axis(factor, 1, in[0].rank());
    return {cast_to(scaled + align_with_axis(offset, 1, in[0].rank()), in[0].element())};
  }
};

/// `layer_norm(x, scale?, bias?)` is `(x - mean) / sqrt(variance + epsilon) * scale + bias`, with the mean and variance
/// taken over the axes from `axis` on. The operands have one floating-point type, and `scale` and `bias` broadcast to
/// `x`. The output has the type and shape of `x`.
struct layer_norm {
  static constexpr std::string_view name = "layer_norm";
  /// The first normalized axis.
  int64_t axis = 0;
  /// The number added to the variance.
  float epsilon = 0;

  void attributes(attribute_visitor& visit) { visit("axis", axis)("epsilon", epsilon); }

  facts infer(const operands& in) const { return infer_trailing_norm(in, axis); }

  values decompose(const call& in) const {
    value y = make_standardization(in[0], make_index_range(axis, in[0].rank()), epsilon);
    if (const value scale = in[1]) y = y * scale;
    if (const value bias = in[2]) y = y + bias;
    return {y};
  }
};

/// `rms_norm(x, scale?)` is `x / sqrt(mean(x^2) + epsilon) * scale`, with the mean taken over the axes from `axis` on.
/// The operands have one floating-point type, and `scale` broadcasts to `x`. The output has the type and shape of `x`.
struct rms_norm {
  static constexpr std::string_view name = "rms_norm";
  /// The first normalized axis.
  int64_t axis = 0;
  /// The number added to the mean of the squares.
  float epsilon = 0;

  void attributes(attribute_visitor& visit) { visit("axis", axis)("epsilon", epsilon); }

  facts infer(const operands& in) const { return infer_trailing_norm(in, axis); }

  /// The order of the ops matches the patterns that runtimes recognize and fuse.
  values decompose(const call& in) const {
    const value x = promote_to_f32(in[0]);
    const value mean_square = reduced(reducer::mean, pow(x, 2), make_index_range(axis, x.rank()));
    const value y = cast_to(x / sqrt(mean_square + epsilon), in[0].element());
    const value scale = in[1];
    return {scale ? y * scale : y};
  }
};

/// `instance_norm(x, scale, bias)` is `(x - mean) / sqrt(variance + epsilon) * scale + bias`, with the mean and
/// variance taken over the spatial axes. `x` is [batch, channels, spatial...], and `scale` and `bias` are [channels],
/// all of one floating-point type. The output has the type and shape of `x`.
struct instance_norm {
  static constexpr std::string_view name = "instance_norm";
  /// The number added to the variance.
  float epsilon = 0;

  void attributes(attribute_visitor& visit) { visit("epsilon", epsilon); }
  facts infer(const operands& in) const { return same_float_type(in); }

  values decompose(const call& in) const {
    const int64_t rank = in[0].rank();
    const value scale = in[1];
    const value bias = in[2];
    const value scaled =
        make_standardization(in[0], make_index_range(2, rank), epsilon) * align_with_axis(scale, 1, rank);
    return {scaled + align_with_axis(bias, 1, rank)};
  }
};

/// `local_response_norm(x)` is `x / (bias + alpha * mean(x^2)) ^ beta`. The mean is taken over `size` neighboring
/// channels, with zeros beyond the first and last. `x` is floating-point [batch, channels, spatial...], and the output
/// has its type and shape.
struct local_response_norm {
  static constexpr std::string_view name = "local_response_norm";
  /// The number of channels in the window: `(size - 1) / 2` before the current one and `size / 2` after it.
  int64_t size = 1;
  /// The factor of the mean of the squares.
  float alpha = 1;
  /// The exponent.
  float beta = 1;
  /// The number added before exponentiation.
  float bias = 1;

  void attributes(attribute_visitor& visit) { visit("size", size)("alpha", alpha)("beta", beta)("bias", bias); }
  facts infer(const operands& in) const { return same_float_type(in); }

  values decompose(const call& in) const {
    if (size <= 0) fail("local_response_norm: size is ", size, "; expected at least 1");
    const value x = in[0];
    const value planes = make_dynamic_reshape(x * x, {make_dim(x, 0), 1, make_dim(x, 1), -1});
    const window channel_window =
        window{.size = {size, 1}, .before = {(size - 1) / 2, 0}, .after = {size / 2, 0}}.completed();
    const value mean = make_dynamic_reshape(
        make(average_pool{.window = channel_window, .count_include_pad = true}, {planes}), {make_shape(x)});
    return {x / pow(mean * alpha + bias, beta)};
  }
};

}  // namespace ops
}  // namespace nnx

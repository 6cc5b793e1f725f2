#pragma once

#include <nnx/graph/quantization.hpp>
#include <nnx/ops/activation.hpp>
#include <nnx/ops/slicing.hpp>
#include <optional>
#include <string_view>

namespace nnx {

/// Determines which scale and zero point apply to an element. If `block_size` is 0, the parameters are scalars (per
/// tensor) or lists with one value per index of `axis` (per channel). Otherwise they have the rank of the data, with
/// one value per block along `axis`.
struct granularity {
  /// The axis along which the parameters vary.
  int64_t axis = 0;
  /// The number of consecutive indices of `axis` that share parameters, or 0 for no blocks. Text form: `block`.
  int64_t block_size = 0;

  /// Visits the members as attributes of the enclosing op.
  void attributes(attribute_visitor& visit) { visit("axis", axis)("block", block_size); }

  /// Implements `reorder` for an `Op` with this granularity.
  template <class Op>
  values reorder(const call& in, const integers& permutation) const {
    values inputs = in.inputs();
    for (size_t i = 1; i < inputs.size() && block_size != 0; ++i) inputs[i] = make_transpose(inputs[i], permutation);
    const bool has_axis = block_size != 0 || product(in[1].shape()) != 1;
    return make_all(Op{{has_axis ? detail::invert_permutation(permutation)[axis] : 0, block_size}}, inputs);
  }

  /// Reshapes or repeats `parameter`, a scale or zero point, so that it broadcasts against `x`.
  value broadcast_parameter(value parameter, value x) const {
    if (product(parameter.shape()) == 1) return reshape_to_scalar(parameter);
    if (block_size == 0) return align_with_axis(parameter, axis, x.rank());
    if (parameter.size(axis) == 1) return parameter;
    return make_gather(parameter, axis, make_range(make_dim(x, axis)) / block_size);
  }
};

namespace ops {

/// `quantize(x, scale, zero_point)` is `round(x / scale) + zero_point`, with ties to even, saturated to the type of
/// `zero_point`. `scale` is floating-point, and `zero_point` is an integer of at most 32 bits; `granularity` determines
/// their shape. The output has the shape of `x` and the type of `zero_point`.
struct quantize {
  static constexpr std::string_view name = "quantize";
  /// Which scale and zero point apply to each element.
  nnx::granularity granularity{};

  void attributes(attribute_visitor& visit) { granularity.attributes(visit); }
  values reorder(const call& in, const integers& permutation) const {
    return granularity.reorder<quantize>(in, permutation);
  }

  facts infer(const operands& in) const {
    const element_type stored = in[2].element;
    if (!is_integer(stored) || !is_computable(stored) || bit_width(stored) > 32)
      decline("quantize: the zero point has type ", stored, "; expected an integer type of at most 32 bits");
    return {{stored, in[0].optional_shape}};
  }

  values decompose(const call& in) const {
    const value x = in[0];
    const value scale = in[1];
    const value zero_point = in[2];
    const auto [low, high] = get_integer_range(zero_point.element());
    const value scaled = cast_to(x, scale.element()) / granularity.broadcast_parameter(scale, x);
    const value shifted = round(cast_to(scaled, element_type::f32)) +
                          granularity.broadcast_parameter(cast_to(zero_point, element_type::f32), x);
    return {cast_to(clipped(shifted, static_cast<double>(low), static_cast<double>(high)), zero_point.element())};
  }
};

/// `dequantize(x, scale, zero_point?)` is `(x - zero_point) * scale`. `x` and `zero_point` have the quantized type, and
/// `granularity` determines the shape of `scale` and `zero_point`. The output has the shape of `x` and the
/// floating-point type of `scale`. The op is never constant-folded, so quantized weights keep their size.
struct dequantize {
  static constexpr std::string_view name = "dequantize";
  static constexpr op_kind kind = op_kind::non_foldable;
  /// Which scale and zero point apply to each element.
  nnx::granularity granularity{};
  /// Whether a layer with these weights may round its input to 8 bits at run time, to use an integer kernel.
  bool dynamic_range = false;

  void attributes(attribute_visitor& visit) {
    granularity.attributes(visit);
    visit("dynamic_range", dynamic_range);
  }
  values reorder(const call& in, const integers& permutation) const {
    return granularity.reorder<dequantize>(in, permutation);
  }
  /// Packed weights cannot be transposed, and an integer kernel chooses the layout of its weights.
  std::optional<integers> get_reduced_axes(const operands& in) const {
    return bit_width(in[0].element) < 8 || dynamic_range ? std::nullopt : std::optional(integers());
  }
  facts infer(const operands& in) const { return {{in[1].element, in[0].optional_shape}}; }

  values decompose(const call& in) const {
    const value x = in[0];
    const value scale = in[1];
    const value zero_point = in[2];
    const auto cast_to_float = [](value operand) { return cast_to(operand, element_type::f32); };
    const value centered = zero_point ? cast_to_float(x) - granularity.broadcast_parameter(cast_to_float(zero_point), x)
                                      : cast_to_float(x);
    return {cast_to(centered * granularity.broadcast_parameter(cast_to_float(scale), x), scale.element())};
  }
};

}  // namespace ops

namespace detail {

/// Builds `operation`, a `quantize` or `dequantize`, with `parameters` as constants. `stored` is the quantized type.
template <class Op>
value make_quantization_op(Op operation, value x, const quantization& parameters, element_type stored) {
  builder& build = x.owner();
  if (const auto& blocks = parameters.blocks) {
    operation.granularity = {x.axis(parameters.axis), blocks->size};
    return make(operation, {x, build.constant(blocks->scales),
                            blocks->zero_points ? build.constant(blocks->zero_points) : value()});
  }
  const auto make_parameter = [&](const tensor& list) {
    return build.constant(parameters.is_per_tensor() ? list.with_shape({}) : list);
  };
  operation.granularity = {parameters.is_per_tensor() ? 0 : x.axis(parameters.axis)};
  // No conversion produces a packed type, but zero points of 0 may be omitted.
  const bool omits_zero_points = bit_width(stored) < 8 && parameters.is_symmetric();
  return make(operation,
              {x, make_parameter(tensor::list(parameters.scales)),
               omits_zero_points ? value() : make_parameter(tensor::list(parameters.zero_points).as(stored))});
}

}  // namespace detail

/// Builds `ops::quantize` with the constant `parameters` and the output type `stored`.
inline value make_quantize(value x, const quantization& parameters, element_type stored) {
  return detail::make_quantization_op(ops::quantize{}, x, parameters, stored);
}

/// Builds `ops::dequantize` with the constant `parameters`, and with its attribute `dynamic_range`.
inline value make_dequantize(value x, const quantization& parameters, bool dynamic_range = false) {
  return detail::make_quantization_op(ops::dequantize{.dynamic_range = dynamic_range}, x, parameters, x.element());
}

/// Returns the parameters of the `quantize` or `dequantize` op that produces `y`. Returns nothing unless they are
/// constant and not blocked, with `f32` scales and an integer quantized type.
inline std::optional<quantization> get_quantization(value y) {
  const auto* quantize = y.get_producer_as<ops::quantize>();
  const auto* dequantize = y.get_producer_as<ops::dequantize>();
  if (quantize == nullptr && dequantize == nullptr) return std::nullopt;
  const granularity& op_granularity = quantize != nullptr ? quantize->granularity : dequantize->granularity;
  const value scale = y.input(1);
  const value zero_point = y.input(2);
  const bool is_constant = scale.is_constant() && (!zero_point || zero_point.is_constant());
  if (!is_constant || op_granularity.block_size != 0 || scale.element() != element_type::f32) return std::nullopt;
  if (!is_integer((quantize != nullptr ? y : y.input(0)).element()) || scale.constant().element_count() == 0)
    return std::nullopt;
  quantization parameters{scale.constant().to_vector<float>(), zero_point ? zero_point.to_integers() : integers{0}};
  parameters.zero_points.resize(parameters.scales.size(), int64_t{parameters.zero_points[0]});
  parameters.axis = parameters.is_per_tensor() ? 0 : op_granularity.axis;
  return parameters;
}

/// As `get_quantization`, but only for a `dequantize` op. The quantized integers are then `y.input(0)`.
inline std::optional<quantization> get_dequantization(value y) {
  return y.get_producer_as<ops::dequantize>() != nullptr ? get_quantization(y) : std::nullopt;
}

}  // namespace nnx

#pragma once

#include <nnx/formats/nnef/import/elementwise.hpp>
#include <nnx/ops/fake_quantize.hpp>

/// A quantization op in `graph.nnef` is imported with NNEF's exact rounding. An annotation from `graph.quant` leaves
/// the rounding to the runtime, so it becomes quantize and dequantize ops, for which other formats have kernels.
namespace nnx::formats::nnef {

/// 2^`bits` - 1. It is a double because a model can give any `bits`.
inline double get_max_unsigned_value(int64_t bits) { return std::pow(2.0, static_cast<double>(bits)) - 1; }

/// The range of the integers of a linear quantization op.
struct quantized_range {
  /// Reads the attribute `bits`, and `signed` and `symmetric` if the op has them.
  explicit quantized_range(const op& operation)
      : bits(operation.get_int("bits")),
        is_signed(operation.get_bool("signed")),
        is_narrow(operation.get_bool("symmetric") && is_signed) {}

  double get_max() const { return get_max_unsigned_value(is_signed ? checked_subtract(bits, 1) : bits); }
  double get_min() const {
    if (!is_signed) return 0;
    return is_narrow ? -get_max() : -get_max() - 1;
  }

  int64_t bits;
  bool is_signed;
  /// Whether the lowest signed integer is excluded, so that the range is symmetric.
  bool is_narrow;
};

/// Imports `linear_quantize` or `min_max_linear_quantize`.
inline values import_min_max_quantize(const source_node& node) {
  const quantized_range range(node.op);
  const values inputs = align_inputs(node);
  value x = inputs[0];
  const value low = inputs[1];
  const value high = inputs[2];
  const double step_count = range.get_max() - range.get_min();
  const value width = high - low;
  if (!node.op.is_annotation())
    return {round_half_up((clamp_to_bounds(x, low, high) - low) / width * step_count) / step_count * width + low};
  if (is_integer(x.element()))
    x = (cast_to(x, width.element()) + std::abs(range.get_min())) * (width / step_count) + low;
  return make_all(ops::fake_quantize{truncate_to_integer<int32_t>(step_count + 1)}, {x, low, high, low, high});
}

/// The per-tensor or per-axis quantization with these constant parameters. Returns nothing if they vary along more
/// than one axis.
inline std::optional<quantization> find_axis_quantization(value zero_points, value scales) {
  const integers shape = get_static_sizes(broadcast_shapes(zero_points.shape(), scales.shape()));
  const int64_t* largest_size = std::ranges::max_element(shape);
  if (!shape.empty() && *largest_size != product(shape)) return std::nullopt;
  return quantization{kernel::broadcast_to(scales.constant(), shape).to_vector<float>(),
                      kernel::broadcast_to(zero_points.constant(), shape).to_vector<int64_t>(),
                      largest_size - shape.begin()};
}

inline values import_zero_point_quantize(const source_node& node) {
  const quantized_range range(node.op);
  const values inputs = align_inputs(node);
  const value x = inputs[0];
  const value scale = inputs[2];
  const value zero_point = cast_to(inputs[1], scale.element());
  const auto make_aligned_constant = [&](size_t index) {
    return node.owner().constant(node[index].constant().with_shape(inputs[index].sizes()));
  };
  const std::optional<quantization> parameters =
      node.op.is_annotation() ? find_axis_quantization(make_aligned_constant(1), make_aligned_constant(2))
                              : std::nullopt;
  if (is_integer(x.element()))
    return {parameters ? make_dequantize(x, *parameters) : (cast_to(x, scale.element()) - zero_point) * scale};
  if (!parameters || (range.bits != 8 && range.bits != 16))
    return {(clipped(round_half_up(x / scale) + zero_point, range.get_min(), range.get_max()) - zero_point) * scale};
  // The core op saturates to the full range of its type.
  const value bounded = range.is_narrow ? ops::max(x, (range.get_min() - zero_point) * scale) : x;
  const element_type storage_type = *parse_element_type(cat(range.is_signed ? "i" : "u", range.bits));
  return {make_dequantize(make_quantize(bounded, *parameters, storage_type), *parameters)};
}

inline values import_logarithmic_quantize(const source_node& node) {
  if (is_integer(node[0].element())) decline("nnx does not read weights that are stored with logarithmic_quantize");
  const values inputs = align_inputs(node);
  const value x = inputs[0];
  const value max_exponent = ops::ceil(make_base2_logarithm(inputs[1]));
  const double step_count = get_max_unsigned_value(node.op.get_int("bits"));
  return {ops::sign(x) * ops::pow(2.0, round_half_up(clamp_to_bounds(make_base2_logarithm(ops::abs(x)),
                                                                     max_exponent - step_count, max_exponent)))};
}

/// Matches `rounded * scale` against the 8-bit, per-tensor form that `export_dequantize` writes:
///
///     saturated = clip(x / (2 * scale), low / 2, high / 2)
///     rounded = floor(saturated + 0.25) + ceil(saturated - 0.25)
///
/// Returns the equivalent quantize-dequantize pair on `x`, or no value.
inline value match_exported_rounding(value rounded, value scale) {
  if (!ops::add.made(rounded) || !ops::floor.made(rounded.input(0)) || !ops::ceil.made(rounded.input(1))) return {};
  const value floor_input = rounded.input(0).input(0);
  const value ceil_input = rounded.input(1).input(0);
  if (!ops::add.made(floor_input) || !ops::sub.made(ceil_input) || floor_input.input(0) != ceil_input.input(0) ||
      floor_input.input(1).get_scalar() != 0.25 || ceil_input.input(1).get_scalar() != 0.25)
    return {};
  const value saturated = floor_input.input(0);
  if (saturated.get_producer_as<ops::clip>() == nullptr || !ops::div.made(saturated.input(0))) return {};
  const value x = saturated.input(0).input(0);
  const value divisor = saturated.input(0).input(1);
  // Each default fails the checks below.
  const double step = scale.get_scalar().value_or(0);
  const double low = 2 * saturated.input(1).get_scalar().value_or(1);
  const double high = 2 * saturated.input(2).get_scalar().value_or(-1);
  const bool is_valid_scale = step > 0 && divisor.get_scalar() == 2 * step && scale.rank() == 0;
  const bool is_8_bit_range = low == std::floor(low) && low <= 0 && high >= 0 && high - low == UINT8_MAX;
  if (!is_valid_scale || !is_8_bit_range || x.known().optional_shape != rounded.known().optional_shape) return {};
  const quantization parameters{{static_cast<float>(step)}, {INT8_MIN - static_cast<int64_t>(low)}};
  return make_dequantize(make_quantize(x, parameters, element_type::i8), parameters);
}

inline values import_mul(const source_node& node) {
  if (const value dequantized = match_exported_rounding(node[0], node[1])) return {dequantized};
  return import_elementwise<ops::mul>(node);
}

inline void add_quantization_rules(import_table& table) {
  table.add({{"mul", import_mul},
             {"linear_quantize", import_min_max_quantize},
             {"min_max_linear_quantize", import_min_max_quantize},
             {"zero_point_linear_quantize", import_zero_point_quantize},
             {"logarithmic_quantize", import_logarithmic_quantize}});
}

}  // namespace nnx::formats::nnef

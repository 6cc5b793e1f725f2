#pragma once

#include <nnx/formats/tensorflow/import/rule.hpp>
#include <nnx/ops/fake_quantize.hpp>
#include <nnx/support/function_ref.hpp>

namespace nnx::formats::tensorflow {

/// Calls `compute` on the bounds of a range. If they are constant, the results are folded at once, whatever their size,
/// so that they can become quantization parameters.
inline values compute_range(value low, value high, function_ref<values(value, value)> compute) {
  if (!low.is_constant() || !high.is_constant()) return compute(low, high);
  core_graph scratch;
  budget unlimited;
  builder eager_builder(scratch, folding::all);
  eager_builder.remaining_budget = &unlimited;
  values range = compute(eager_builder.constant(low.constant()), eager_builder.constant(high.constant()));
  for (value& bound : range) bound = low.owner().constant(bound.constant());
  return range;
}

inline int64_t count_levels(int64_t bit_count, bool is_narrow_range) {
  if (bit_count < 1 || bit_count > 32) fail("num_bits is ", bit_count, "; expected 1 to 32");
  return (int64_t{1} << bit_count) - (is_narrow_range ? 1 : 0);
}

inline bool is_dequantized(value weights) {
  while (weights.producer().kind == role::op && is_data_movement(weights.producer().op)) weights = weights.input(0);
  return weights.get_producer_as<ops::dequantize>() != nullptr;
}

/// Whether an element of `x` can lie exactly between two multiples of `step`. It visits at most `node_budget`
/// producers, and returns true if that is not enough to decide.
inline bool can_tie(value x, double step, int& node_budget) {
  if (x.producer().kind != role::op || --node_budget < 0) return true;
  if (const auto scales = get_dequantization(x); scales && scales->is_per_tensor()) {
    constexpr double tolerance = 1e-4;
    constexpr int level_count = 256;
    for (int level = 1; level < level_count; ++level) {
      if (std::abs(std::fmod(level * (scales->scales[0] / step), 1.0) - 0.5) < tolerance) return true;
    }
    return false;
  }
  const nnx::op& producer = x.producer().op;
  if (is_one_of(producer.name(), "conv conv_transpose matmul")) {
    // Unless `step` is a power of two, the runtime's summation order decides the last bit, so no tie is reproducible.
    int exponent = 0;
    return std::frexp(step, &exponent) == 0.5 || !is_dequantized(x.input(1));
  }
  if (!is_data_movement(producer) && !is_one_of(producer.name(), "add sub relu clip batch_norm")) return true;
  const values inputs = call(x.owner(), x.producer()).inputs();
  return std::ranges::any_of(inputs, [&](const value& input) {
    const bool is_data = input && is_float(input.element()) && (input == inputs[0] || !input.is_constant());
    return is_data && can_tie(input, step, node_budget);
  });
}

/// Rounds `x` to one of `levels` evenly spaced values from `low` to `high`. `round_exactly` builds TensorFlow's own
/// arithmetic, which breaks ties differently from the core's quantize op. It is omitted where no tie can occur, so that
/// layers keep their integer kernels.
inline values round_to_levels(value x, value low, value high, int64_t levels, function_ref<value()> round_exactly) {
  const auto quantize = [&](value input) {
    return ops::fake_quantize{levels}.fold(call(x.owner(), {input, low, high, low, high}));
  };
  int node_budget = 64;
  const bool is_tie_free =
      low.get_scalar() && high.get_scalar() &&
      !can_tie(x, static_cast<float>(*high.get_scalar() - *low.get_scalar()) / static_cast<float>(levels - 1),
               node_budget);
  if (values results = is_tie_free ? quantize(x) : values(); !results.empty()) return results;
  const value rounded = round_exactly();
  const values results = quantize(rounded);
  return results.empty() ? values{rounded} : results;
}

/// FakeQuant nudges the range so that zero is one of its levels, and rounds ties up.
inline values import_fake_quant(const source_node& node) {
  const value x = node[0];
  const bool is_narrow_range = node.op.get_bool("narrow_range");
  const int64_t levels = count_levels(node.op.get_int("num_bits", 8), is_narrow_range);
  const auto nudge_range = [&](value low, value high) {
    const auto step_count = static_cast<double>(levels - 1);
    const double min_level = is_narrow_range ? 1 : 0;
    const value step = (high - low) / step_count;
    const value zero_point = mask_with_zeros(
        step > 0, ops::floor(clipped(min_level - low / step, min_level, min_level + step_count) + 0.5) - min_level);
    const value one = make_scalar_like(step, 1);
    return values{-zero_point * step, (step_count - zero_point) * step, zero_point, where(step > 0, step, one),
                  where(step > 0, step_count / (high - low), one)};
  };
  // FakeQuantWithMinMaxArgs has the bounds as attributes, and the other ops as inputs.
  const values range = compute_range(node[1] ? node[1] : make_scalar_like(x, node.op.real("min", -6)),
                                     node[2] ? node[2] : make_scalar_like(x, node.op.real("max", 6)), nudge_range);
  const value low = range[0];
  const value high = range[1];
  const value zero_point = range[2];
  const value step = range[3];
  const value inverse_step = range[4];
  return round_to_levels(x, low, high, levels, [&] {
    const value shifted = ops::max(ops::min(x, high), low) - low;
    const value scaled = node.op.name == "FakeQuantWithMinMaxVars" ? shifted / step : shifted * inverse_step;
    return ops::floor(scaled - zero_point + 0.5) * step;
  });
}

/// The smallest step with which the integers from `min_level` to `max_level` cover both `low` and `high`.
inline value make_covering_step(value low, value high, double min_level, double max_level) {
  return ops::max(min_level < 0 ? ops::max(low / min_level, high / max_level) : high / max_level, 0.0);
}

/// Shapes a range `bound` to broadcast against the node's input, per tensor or along the attribute `axis`.
inline value align_with_quantized_axis(const source_node& node, value bound) {
  const int64_t axis = node.op.get_int("axis", -1);
  return axis < 0 ? reshape_to_scalar(bound) : align_with_axis(bound, axis, node[0].rank());
}

inline values import_quantize_and_dequantize(const source_node& node) {
  const value x = node[0];
  const value bit_count_input = node[3];  // only in QuantizeAndDequantizeV3
  const std::string round_mode = node.op.get_string("round_mode", "HALF_TO_EVEN");
  if (!is_one_of(round_mode, "HALF_TO_EVEN HALF_UP"))
    fail("round_mode is ", quote(round_mode), "; expected HALF_TO_EVEN or HALF_UP");
  const bool is_signed = node.op.get_bool("signed_input", true);
  const int64_t bit_count = bit_count_input ? get_constant_int(bit_count_input) : node.op.get_int("num_bits", 8);
  const int64_t levels = count_levels(bit_count, is_signed && node.op.get_bool("narrow_range"));
  const int64_t negative_level_count = is_signed ? levels / 2 : 0;
  const auto min_level = static_cast<double>(-negative_level_count);
  const auto max_level = static_cast<double>(levels - 1 - negative_level_count);
  const int64_t quantized_axis = node.op.get_int("axis", -1);
  integers reduced_axes = make_index_range(0, x.rank());
  reduced_axes.erase_if([&](int64_t axis) { return axis == quantized_axis; });
  const bool is_range_given = node.op.get_bool("range_given", !!bit_count_input);
  const auto make_bound = [&](value bound_input, reducer function) {
    return is_range_given ? align_with_quantized_axis(node, bound_input) : reduced(function, x, reduced_axes);
  };
  const auto widen_range = [&](value low, value high) {
    const value step = make_covering_step(low, high, min_level, max_level);
    const value inverse_step =
        min_level < 0 ? where(low / min_level > high / max_level, min_level / low, max_level / high) : max_level / high;
    return values{step * min_level, step * max_level, step, where(step > 0, inverse_step, make_scalar_like(step, 1))};
  };

  if (!is_range_given && !is_signed) decline("nnx does not support signed_input=false with range_given=false");
  const values range = compute_range(make_bound(node[1], reducer::min), make_bound(node[2], reducer::max), widen_range);
  const value low = range[0];
  const value high = range[1];
  const value step = range[2];
  const value inverse_step = range[3];
  return round_to_levels(x, low, high, levels, [&] {
    const value scaled = ops::max(ops::min(x, high), low) * inverse_step;
    return (round_mode == "HALF_UP" ? ops::floor(scaled + 0.5) : ops::round(scaled)) * step;
  });
}

inline values import_dequantize(const source_node& node) {
  const element_type storage_type = node[0].element();
  if (bit_width(storage_type) > 16) decline("the input is ", storage_type, "; nnx dequantizes at most 16 bits");
  const auto min_level = static_cast<double>(get_integer_range(storage_type).first);
  const auto max_level = static_cast<double>(get_integer_range(storage_type).second);
  const value x = cast_to(node[0], element_type::f32);
  const value low = align_with_quantized_axis(node, node[1]);
  const value high = align_with_quantized_axis(node, node[2]);
  const std::string mode = node.op.get_string("mode", "MIN_COMBINED");
  const value step = (high - low) / (max_level - min_level);
  // MIN_FIRST rounds the start of the range to a multiple of the step.
  const value start =
      mode == "MIN_FIRST" ? where(step > 0, ops::sign(low) * ops::floor(ops::abs(low) / step + 0.5) * step, low) : low;
  const bool skips_min_level = min_level < 0 && node.op.get_bool("narrow_range");
  const value y = mode == "SCALED" ? x * make_covering_step(low, high, min_level + (skips_min_level ? 1 : 0), max_level)
                                   : (x - min_level) * step + start;
  return {cast_to(y, node.op.get_type("dtype", element_type::f32))};
}

inline void add_quantization_rules(import_table& table) {
  add_for_each_op(table, "FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel",
                  import_fake_quant);
  add_for_each_op(table, "QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeAndDequantizeV4",
                  import_quantize_and_dequantize);
  table.add({{"Dequantize", import_dequantize}});
}

}  // namespace nnx::formats::tensorflow

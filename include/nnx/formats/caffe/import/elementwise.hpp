#pragma once

#include <cmath>
#include <nnx/formats/caffe/import/rule.hpp>

namespace nnx::formats::caffe {

/// `x * factor`, without a node if `factor` is 1.
inline value apply_scale(value x, double factor) { return factor == 1 ? x : x * factor; }

/// `x * scale + shift`, the inner expression of Power, Exp and Log.
inline value apply_scale_and_shift(value x, const text_message& parameters) {
  const value product = apply_scale(x, parameters.real("scale", 1));
  const float shift = parameters.real("shift", 0);
  return shift == 0 ? product : product + shift;
}

/// The natural logarithm of the `base` of Exp or Log.
inline double get_log_base(const text_message& parameters) {
  constexpr float natural_base = -1;
  const float base = parameters.real("base", natural_base);
  if (base == natural_base) return 1;
  if (!(base > 0)) fail("base is ", base, "; expected a positive number, or -1 for e");
  return std::log(base);
}

inline values import_exp(const source_layer& layer) {
  const text_message parameters = layer.get_parameters("exp");
  return {ops::exp(apply_scale(apply_scale_and_shift(layer[0], parameters), get_log_base(parameters)))};
}

inline values import_log(const source_layer& layer) {
  const text_message parameters = layer.get_parameters("log");
  return {apply_scale(ops::log(apply_scale_and_shift(layer[0], parameters)), 1 / get_log_base(parameters))};
}

inline values import_power(const source_layer& layer) {
  const text_message parameters = layer.get_parameters("power");
  const value x = layer[0];
  const float power = parameters.real("power", 1);
  if (power * parameters.real("scale", 1) == 0)
    return {make_expand(make_scalar_like(x, std::pow(parameters.real("shift", 0), power)), {make_shape(x)})};
  const value base = apply_scale_and_shift(x, parameters);
  if (power == 1) return {base};
  return {power == 0.5 ? ops::sqrt(base) : ops::pow(base, power)};
}

inline values import_relu(const source_layer& layer) {
  const float slope = layer.get_parameters("relu").real("negative_slope", 0);
  return {slope == 0 ? ops::relu(layer[0]) : make(ops::leaky_relu{slope}, {layer[0]})};
}

inline values import_prelu(const source_layer& layer) {
  const value x = layer[0];
  const bool is_channel_shared = layer.get_parameters("prelu").get_bool("channel_shared");
  const value slopes = layer.read_blob(is_channel_shared ? dims{} : dims{x.size(1)});
  return {make(ops::prelu{}, {x, align_at_axis(slopes, 1, x)})};
}

inline values import_clip(const source_layer& layer) {
  const text_message parameters = layer.get_parameters("clip");
  return {clipped(layer[0], parameters.real("min", 0), parameters.real("max", 0))};
}

/// With `scale_train: false`, which some forks have, the layer scales at inference and not in training.
inline values import_dropout(const source_layer& layer) {
  const text_message parameters = layer.get_parameters("dropout");
  if (parameters.get_bool("scale_train", true)) return {layer[0]};
  return {layer[0] * (1 - parameters.real("dropout_ratio", 0.5F))};
}

inline values import_eltwise(const source_layer& layer) {
  const text_message parameters = layer.get_parameters("eltwise");
  const std::string_view operation = parameters.get_enum("operation", "PROD SUM MAX", "SUM");
  vec<float> coefficients = parameters.get_floats("coeff");
  if (!coefficients.empty() && coefficients.size() != layer.size())
    fail("coeff has ", count_of(coefficients.size(), "value"), "; expected ", layer.size(), ", 1 per bottom");
  if (coefficients.empty() || operation != "SUM") coefficients = vec<float>(layer.size(), 1);
  value result = apply_scale(layer[0], coefficients[0]);
  for (size_t i = 1; i < layer.size(); ++i) {
    const value operand = layer[i];
    if (!are_compatible(layer[0].known(), operand.known()))
      fail("bottom ", i, " has the shape ", operand.shape(), "; expected that of bottom 0, ", layer[0].shape());
    if (operation == "PROD") {
      result = result * operand;
    } else if (operation == "MAX") {
      result = ops::max(result, operand);
    } else {
      result = coefficients[i] == -1 ? result - operand : result + apply_scale(operand, coefficients[i]);
    }
  }
  return {result};
}

/// The factor of a Scale layer or the offset of a Bias layer: its second bottom if it has one, and otherwise its blob.
inline value read_second_operand(const source_layer& layer, const text_message& parameters) {
  if (layer[1]) return layer[1];
  const value x = layer[0];
  const int64_t first_axis = x.axis(parameters.get_int("axis", 1));
  const int64_t max_axis_count = x.rank() - first_axis;
  const int64_t axis_count = parameters.get_int("num_axes", 1);
  if (axis_count < -1 || axis_count > max_axis_count)
    fail("num_axes is ", axis_count, "; expected -1 to ", max_axis_count);
  const dim* first_size = x.shape().begin() + first_axis;
  return layer.read_blob({first_size, first_size + (axis_count == -1 ? max_axis_count : axis_count)});
}

inline values import_scale(const source_layer& layer) {
  const text_message parameters = layer.get_parameters("scale");
  const int64_t axis = parameters.get_int("axis", 1);
  const value x = layer[0];
  const value factor = read_second_operand(layer, parameters);
  const value offset = parameters.get_bool("bias_term") ? layer.read_blob(factor.shape()) : value();
  // Caffe's BatchNorm has no scale or bias, so a per-channel Scale after it merges into one batch_norm op.
  if (const auto* norm = x.get_producer_as<ops::batch_norm>();
      norm != nullptr && factor.rank() == 1 && x.axis(axis) == 1) {
    const value norm_scale = x.input(1);
    const value scaled_bias = x.input(2) * factor;
    const value mean = x.input(3);
    const value variance = x.input(4);
    return {
        make(*norm, {x.input(0), norm_scale * factor, offset ? scaled_bias + offset : scaled_bias, mean, variance})};
  }
  const value product = x * align_at_axis(factor, axis, x);
  return {offset ? product + align_at_axis(offset, axis, x) : product};
}

inline values import_bias(const source_layer& layer) {
  const text_message parameters = layer.get_parameters("bias");
  const value x = layer[0];
  return {x + align_at_axis(read_second_operand(layer, parameters), parameters.get_int("axis", 1), x)};
}

/// SENet's `a * x + y`, with one factor `a` per image and channel.
inline values import_axpy(const source_layer& layer) { return {extend_to_rank_4(layer[0]) * layer[1] + layer[2]}; }

inline values import_elu(const source_layer& layer) {
  return make_all(ops::elu{layer.get_parameters("elu").real("alpha", 1)}, {layer[0]});
}

inline values import_swish(const source_layer& layer) {
  return {layer[0] * ops::sigmoid(apply_scale(layer[0], layer.get_parameters("swish").real("beta", 1)))};
}

inline values import_threshold(const source_layer& layer) {
  return {cast_to_f32(layer[0] > layer.get_parameters("threshold").real("threshold", 0))};
}

inline void add_elementwise_rules(import_table& table) {
  table.add({
      {"AbsVal", [](const source_layer& layer) { return values{ops::abs(layer[0])}; }},
      {"Axpy", import_axpy},
      {"BNLL", [](const source_layer& layer) { return values{ops::softplus(layer[0])}; }},
      {"Bias", import_bias},
      {"Clip", import_clip},
      {"Dropout", import_dropout},
      {"ELU", import_elu},
      {"Eltwise", import_eltwise},
      {"Exp", import_exp},
      {"Log", import_log},
      {"PReLU", import_prelu},
      {"Power", import_power},
      {"ReLU", import_relu},
      {"ReLU6", [](const source_layer& layer) { return values{clipped(layer[0], 0, 6)}; }},
      {"Scale", import_scale},
      {"Sigmoid", [](const source_layer& layer) { return values{ops::sigmoid(layer[0])}; }},
      {"Swish", import_swish},
      {"TanH", [](const source_layer& layer) { return values{ops::tanh(layer[0])}; }},
      {"Threshold", import_threshold},
  });
}

}  // namespace nnx::formats::caffe

#pragma once

#include <algorithm>
#include <nnx/eval/lazy_folding.hpp>
#include <nnx/formats/tflite/passes/quantized_graph.hpp>

/// Builds integer convolutions and fully connected layers. A function declines if the operands do not meet the kernel's
/// requirements. Its message completes the report's note "CONV_2D computes in float32, since ...".
namespace nnx::formats::tflite {

/// Where a layer has its operands.
struct layer_schema {
  static constexpr std::uint32_t weights_index = 1;

  std::string_view op_name;
  size_t input_index;
  size_t bias_index;
  /// The output channel axis of the weights, which is the only axis that may have per-channel scales.
  int64_t channel_axis;
};

/// Returns null for an op that is not such a layer.
inline const layer_schema* find_layer_schema(std::string_view op_name) {
  static constexpr layer_schema schemas[]{
      {"CONV_2D", 0, 2, 0}, {"DEPTHWISE_CONV_2D", 0, 2, 3}, {"FULLY_CONNECTED", 0, 2, 0}, {"TRANSPOSE_CONV", 2, 3, 0}};
  const auto* match = std::ranges::find(schemas, op_name, &layer_schema::op_name);
  return match != std::end(schemas) ? match : nullptr;
}

/// Whether a channel of the int8 `weights` has -128 twice. Arm's kernels add two products in 16 bits, which overflows
/// only if all four factors are -128.
inline bool may_overflow_on_arm(const tensor& weights, int64_t channel_axis) {
  constexpr char lowest_int8 = '\x80';
  const int64_t stride = kernel::get_dense_strides(weights.shape())[channel_axis];
  vec<bool> channel_has_lowest(weights.shape()[channel_axis]);
  bool has_repeat = false;
  size_t block_offset = 0;
  for_each_block(weights, [&](const tensor& block) {
    const std::string_view bytes = block.bytes().text();
    for (size_t i = bytes.find(lowest_int8); i != std::string_view::npos; i = bytes.find(lowest_int8, i + 1)) {
      const size_t channel = (block_offset + i) / stride % channel_has_lowest.size();
      has_repeat |= std::exchange(channel_has_lowest[channel], true);
    }
    block_offset += bytes.size();
  });
  return has_repeat;
}

/// The quantized weights of `layer`, for a kernel whose activations are of `activation_type`.
inline quantized_value get_quantized_weights(const quantized_graph& graph, const tflite_node& layer,
                                             element_type activation_type) {
  const quantized_value weights = graph.find_quantized_source(layer.inputs[layer_schema::weights_index]);
  if (!weights || !graph.get_constant(weights.id)) decline("its weights are not quantized constants");
  const quantization& parameters = *weights.parameters;
  if (activation_type == element_type::u8) {
    if (weights.element != element_type::u8 || !parameters.is_per_tensor()) {
      decline("its weights are ", weights.element, " with ", count_of(parameters.scales.size(), "scale"),
              "; u8 activations require u8 weights with 1 scale");
    }
    return weights;
  }
  if (weights.element != element_type::i8) decline("its weights are ", weights.element, "; expected symmetric i8");
  if (!parameters.is_symmetric()) decline("its i8 weights have a nonzero zero point; expected symmetric i8");
  const int64_t channel_axis = find_layer_schema(layer.op.name)->channel_axis;
  if (!parameters.is_per_tensor() && parameters.axis != channel_axis)
    decline("its weights are quantized along axis ", parameters.axis, "; expected the output channel axis ",
            channel_axis);
  if (activation_type != element_type::i16 && may_overflow_on_arm(graph.get_constant(weights.id), channel_axis))
    decline("a channel has -128 twice among its weights, which can overflow on Arm");
  return weights;
}

/// Adds `bias` as a constant of the accumulator's type, whose scale is that of `x` times that of `weights`. A bias
/// that is already quantized with this scale keeps its integers.
inline quantized_value add_quantized_bias(const quantized_graph& graph, value_id bias, const quantized_value& x,
                                          const quantized_value& weights, const quantized_type& output_type) {
  const quantized_value source_bias = graph.find_quantized_source(bias);
  const value_id constant_id = source_bias ? source_bias.id : bias;
  const tensor& content = graph.get_constant(constant_id);
  if (!content) decline("its bias is not a constant");
  const element_type accumulator_type = x.element == element_type::i16 ? element_type::i64 : element_type::i32;
  // The int64 kernels rescale only 48 bits. The last 1% of the range is headroom for the products.
  constexpr int max_accumulator_bits = 48;
  const double max_level = std::ldexp(0.99, std::min(bit_width(accumulator_type), max_accumulator_bits) - 1);
  // A channel with near-zero weights has a tiny scale. Clamping its bias is harmless if the output cannot show it.
  const double max_clamping_error = output_type.get_scale() / 1000;
  quantization parameters{weights.parameters->scales, integers(weights.parameters->scales.size())};
  for (float& scale : parameters.scales) scale *= x.parameters->scales[0];
  vec<double> levels = content.to_vector<double>();
  for (size_t channel = 0; channel < levels.size(); ++channel) {
    double bias_value = levels[channel];
    if (source_bias) {
      const quantization& source_parameters = *source_bias.parameters;
      const size_t index = channel % source_parameters.scales.size();
      bias_value =
          (bias_value - static_cast<double>(source_parameters.zero_points[index])) * source_parameters.scales[index];
    }
    const float scale = parameters.scales[channel % parameters.scales.size()];
    const double level = std::round(bias_value / scale);
    const double clamping_error = (std::abs(level) - max_level) * scale;
    if (!std::isnormal(scale) || std::isnan(clamping_error) || clamping_error > max_clamping_error)
      decline("quantized bias ", level, " of channel ", channel, " overflows the ", accumulator_type, " accumulator");
    levels[channel] = std::clamp(level, -max_level, max_level);
  }
  return {{accumulator_type, std::make_shared<const quantization>(std::move(parameters))},
          graph.scope.add_constant(tensor::list(levels).as(accumulator_type), graph.scope[constant_id].name)};
}

/// FULLY_CONNECTED without `keep_dims` flattens its input itself. Returns the input of the RESHAPE that produces `x`,
/// if there is one and delegates accept its rank, and otherwise `x`.
inline value_id bypass_flattening(const quantized_graph& graph, const tflite_node& layer, value_id x) {
  if (layer.op.name != "FULLY_CONNECTED" || layer.op.get_bool("keep_dims") || !graph.is_quantized_op(x.node, "RESHAPE"))
    return x;
  const value_id unflattened = graph.scope[x.node].inputs[0];
  const fact& info = graph.scope[unflattened].known;
  return info.is_static() && info.rank() <= gpu_max_rank ? unflattened : x;
}

/// Adds the integer version of the float node `layer`.
inline value_id add_integer_layer(const quantized_graph& graph, const tflite_node& layer,
                                  const quantized_type& output_type) {
  // XNNPACK's limit on the input's scale times the weights' scale, divided by the output's scale.
  constexpr double max_requantization_scale = 256;
  const layer_schema& schema = *find_layer_schema(layer.op.name);
  const quantized_value x = graph.find_quantized_source(layer.inputs[schema.input_index]);
  if (!x || !x.parameters->is_per_tensor() || x.element != output_type.element)
    decline("its input is not quantized per tensor to its output type ", output_type.element);
  if (!graph.has_kernel(layer, x.element)) decline("it has no kernel for ", x.element);
  const quantized_value weights = get_quantized_weights(graph, layer, x.element);
  const double accumulator_scale = x.get_scale() * std::ranges::max(weights.parameters->scales);
  if (accumulator_scale >= max_requantization_scale * output_type.get_scale()) {
    decline("its requantization scale is ", accumulator_scale / output_type.get_scale(),
            "; XNNPACK requires less than ", max_requantization_scale);
  }
  vec<quantized_value> operands(layer.inputs.size());
  operands[schema.input_index] = {x, bypass_flattening(graph, layer, x.id)};
  operands[layer_schema::weights_index] = weights;
  operands[schema.bias_index] = add_quantized_bias(graph, layer.inputs[schema.bias_index], x, weights, output_type);
  return graph.add_integer_node(layer, operands, output_type);
}

/// Adds the average pool `pool` as a depthwise convolution with a filter of ones. Unlike AVERAGE_POOL_2D, that can
/// have an output scale that differs from its input's.
inline value_id add_averaging_convolution(const quantized_graph& graph, const tflite_node& pool,
                                          const quantized_value& x, const quantized_type& output_type) {
  const int64_t height = pool.op.get_int("size_h");
  const int64_t width = pool.op.get_int("size_w");
  const int64_t channel_count = pool.outputs[0].known.size(3).value();
  const element_type weight_type = x.element == element_type::u8 ? x.element : element_type::i8;
  const tensor ones =
      make_splat_tensor(weight_type, {1, height, width, channel_count}, tensor::scalar(1).as(weight_type).bytes());
  const quantized_value weights{make_quantized_type(weight_type, 1.0 / static_cast<double>(height * width), 0),
                                graph.scope.add_constant(ones)};
  tflite_node convolution = pool;
  convolution.op.name = "DEPTHWISE_CONV_2D";
  convolution.op.set_option({"multiplier", 1});
  convolution.inputs.push_back(graph.add_dequantize(weights, pool.source));
  convolution.inputs.push_back(
      graph.scope.add_constant(tensor_buffer(element_type::f32, {channel_count}).fill_zeros().result()));
  return add_integer_layer(graph, convolution, output_type);
}

/// Makes float layers read their int8 weights directly. LiteRT then runs its dynamic-range kernels, which quantize the
/// input on each call.
inline void use_dynamic_range_kernels(tflite_graph& scope) {
  const quantized_graph graph(scope);
  for (const node_id id : scope.ops()) {
    tflite_node& layer = scope[id];
    if (find_layer_schema(layer.op.name) == nullptr || layer.op.name == "TRANSPOSE_CONV" || layer.op.is_quantized())
      continue;
    try {
      const quantized_value weights = get_quantized_weights(graph, layer, element_type::f32);
      const bool is_fully_connected = layer.op.name == "FULLY_CONNECTED";
      const bool is_grouped =
          layer.op.name == "CONV_2D" && scope[layer.inputs[0]].known.size(3) != scope[weights.id].known.size(3);
      if (is_grouped || (!is_fully_connected && weights.parameters->is_per_tensor())) continue;
      if (is_fully_connected) layer.op.set_option({"asymmetric", true});
      layer.op.input_quantizations = {nullptr, weights.parameters};
      scope.set_input({id, layer_schema::weights_index}, weights.id);
    } catch (const unsupported&) {
      continue;  // the layer still reads dequantized weights
    }
  }
  scope.eliminate_dead_nodes();
}

}  // namespace nnx::formats::tflite

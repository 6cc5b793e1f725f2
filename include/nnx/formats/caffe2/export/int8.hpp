#pragma once

#include <cmath>
#include <map>
#include <nnx/analysis/permutations.hpp>
#include <nnx/formats/caffe2/export/layers.hpp>
#include <nnx/ops/quantization.hpp>

namespace nnx::formats::caffe2 {

/// An operand of Caffe2's Int8 ops: uint8 data (int32 for a bias) with one scale. An image has its channels last.
struct int8_blob {
  value content;
  quantization parameters;

  explicit operator bool() const { return !!content; }
  float get_scale() const { return parameters.scales[0]; }
};

/// Lowers each pair of a quantize op and a dequantize op to an Int8 blob. A supported op between such pairs becomes an
/// Int8 op, which leaves the float op dead.
class int8_lowering {
 public:
  /// `y` is the output of a dequantize op. Returns its replacement, or no value if it does not end such a pair.
  value lower_dequantize(value y) {
    const value quantized = y.input(0);
    const std::optional<quantization> parameters = get_uint8_quantization(y);
    if (!parameters || quantized.get_producer_as<ops::quantize>() == nullptr ||
        get_quantization(quantized) != get_dequantization(y) || quantized.input(0).element() != element_type::f32)
      return {};
    const value x = quantized.input(0);
    const tensor_type output_type{element_type::u8, to_int8_layout(x).shape()};
    const output_spec output{output_type, *parameters};
    const bool has_relu = ops::relu.made(x);
    value content = lower_producer(has_relu ? x.input(0) : x, has_relu, output);
    if (!content) {
      const op quantize = op("Int8Quantize").set_output_quantization(*parameters);
      content = make_target_op<caffe2_traits>(quantize, {to_int8_layout(x)}, {output.type})[0];
    }
    blobs_[y.id().key()] = {content, *parameters};
    const tensor_type float_type{element_type::f32, output.type.optional_shape};
    const value result = make_target_op<caffe2_traits>(op("Int8Dequantize"), {content}, {float_type})[0];
    return result.rank() == 4 ? move_axis(result, -1, 1) : result;
  }

 private:
  /// The type and the quantization of the Int8 blob that an op must produce.
  struct output_spec {
    tensor_type type;
    quantization parameters;

    float get_scale() const { return parameters.scales[0]; }
  };

  /// Adding this to int8 data and to its zero point gives uint8 data with the same meaning.
  static constexpr int signed_offset = 128;

  static value to_int8_layout(value x) { return x.rank() == 4 ? move_axis(x, 1, -1) : x; }

  /// If `y` dequantizes 8-bit data with one positive scale, returns the parameters for that data as uint8.
  static std::optional<quantization> get_uint8_quantization(value y) {
    std::optional<quantization> parameters = get_dequantization(y);
    if (!parameters || !parameters->is_per_tensor() || bit_width(y.input(0).element()) != 8 ||
        !std::isnormal(parameters->scales[0]) || parameters->scales[0] < 0)
      return std::nullopt;
    if (is_signed_integer(y.input(0).element())) parameters->zero_points[0] += signed_offset;
    return parameters;
  }

  /// The Int8 blob behind the float value `y`, or a null blob.
  int8_blob find_blob(value y) const {
    const auto found = blobs_.find(y.id().key());
    return found != blobs_.end() ? found->second : int8_blob();
  }

  /// Returns a null blob unless `weights` is a dequantized constant.
  static int8_blob make_weight_blob(value weights, const integers& permutation) {
    const std::optional<quantization> parameters = get_uint8_quantization(weights);
    if (!parameters || !weights.input(0).is_constant()) return {};
    tensor data = run_node(ops::transpose{permutation}, {weights.input(0).constant()})[0];
    // In wrapping 8-bit arithmetic, adding -128 is the same as adding 128.
    if (is_signed_integer(data.element()))
      data = run_node(ops::add, {data, tensor::scalar<std::int8_t>(-signed_offset)})[0].as(element_type::u8);
    return {weights.owner().constant(data), *parameters};
  }

  /// Quantizes the bias of the op that produces `y` to int32 with `scale`. Any dequantize op before the bias has been
  /// folded already. Returns a null blob if the bias is not constant or overflows.
  static int8_blob make_bias_blob(value y, int64_t channel_count, float scale) {
    const value bias = y.input(2);
    if (bias && !bias.is_constant()) return {};
    vec<double> numbers = bias ? bias.constant().to_vector<double>() : vec<double>(channel_count);
    for (double& number : numbers) {
      number = std::nearbyint(number / scale);
      if (!(std::abs(number) < INT32_MAX)) return {};
    }
    return {y.owner().constant(tensor::list(numbers).as(element_type::i32)), {{scale}, {0}}};
  }

  /// Returns no value if any of `inputs` is a null blob.
  static value make_int8_op(op operation, const vec<int8_blob>& inputs, const output_spec& output) {
    values contents;
    for (const int8_blob& input : inputs) {
      if (!input) return {};
      contents.push_back(input.content);
      operation.input_quantizations.push_back(input.parameters);
    }
    operation.set_output_quantization(output.parameters);
    return make_target_op<caffe2_traits>(std::move(operation), contents, {output.type})[0];
  }

  /// Lowers the convolution or the fully connected layer that produces `y` to `operation`.
  value lower_weighted_op(const op& operation, value y, const integers& weight_permutation,
                          const output_spec& output) const {
    const int8_blob x = find_blob(y.input(0));
    const int8_blob weights = x ? make_weight_blob(y.input(1), weight_permutation) : int8_blob();
    if (!weights) return {};
    // The kernels require a requantization multiplier below 1.
    const float accumulator_scale = x.get_scale() * weights.get_scale();
    if (accumulator_scale >= output.get_scale()) return {};
    const int8_blob bias = make_bias_blob(y, weights.content.sizes()[0], accumulator_scale);
    return make_int8_op(operation, {x, weights, bias}, output);
  }

  value lower_sum(const op& operation, value y, const output_spec& output) const {
    // The range of input scale / output scale that the kernel supports.
    constexpr float min_scale_ratio = 0x1p-14F;
    constexpr float max_scale_ratio = 0x1p8F;
    const vec<int8_blob> terms{find_blob(y.input(0)), find_blob(y.input(1))};
    for (const int8_blob& term : terms) {
      if (!term || term.get_scale() < min_scale_ratio * output.get_scale() ||
          term.get_scale() >= max_scale_ratio * output.get_scale())
        return {};
    }
    return make_int8_op(operation, terms, output);
  }

  /// The Int8 op for the producer of `y`, followed by a ReLU if `has_relu`. Returns no value if there is none.
  value lower_producer(value y, bool has_relu, const output_spec& output) const {
    const std::string_view suffix = has_relu ? "Relu" : "";
    if (const auto* conv = y.get_producer_as<ops::conv>(); conv != nullptr && y.rank() == 4) {
      op operation = make_window_op(cat("Int8Conv", suffix), conv->window.with_explicit_padding(y.input(0).sizes()));
      operation.set("group", conv->groups).set("order", "NHWC");
      return lower_weighted_op(operation, y, get_channels_last_permutation(4), output);
    }
    // Int8FC has no fused ReLU, but saturation at a zero point of 0 has the same effect.
    if (is_fully_connected(y) && y.rank() == 2 && (!has_relu || output.parameters.is_symmetric())) {
      const bool is_transposed = y.get_producer_as<ops::matmul>()->transpose_b;
      return lower_weighted_op(op("Int8FC"), y, is_transposed ? integers{0, 1} : integers{1, 0}, output);
    }
    if (const auto* pool = y.get_producer_as<ops::max_pool>();
        pool != nullptr && y.rank() == 4 && find_blob(y.input(0)).parameters == output.parameters) {
      const window window = pool->window.with_explicit_padding(y.input(0).sizes());
      if (!is_supported_pool_window(window) || product(window.size) == 1) return {};
      const op operation = make_window_op(cat("Int8MaxPool", suffix), window).set("order", "NHWC");
      return make_int8_op(operation, {find_blob(y.input(0))}, output);
    }
    if (ops::add.made(y) && y.input(0).shape() == y.input(1).shape() && y.rank() > 0)
      return lower_sum(op(cat("Int8Sum", suffix)), y, output);
    return {};
  }

  /// By the value key of a dequantize op's output.
  std::map<std::uint64_t, int8_blob> blobs_;
};

}  // namespace nnx::formats::caffe2

#pragma once

#include <nnx/formats/pytorch/import/rule.hpp>

/// The quantize and dequantize ops of PT2E, and the fake quantization of quantization-aware training.
namespace nnx::formats::pytorch {

/// The quantization parameters of a node, in the form of the core ops.
struct quantization_operands {
  /// `stored` is the type of the quantized integers.
  quantization_operands(const source_node& node, element_type stored) {
    const value x = node.self();
    scale = cast_parameter(node[node.has("scales") ? "scales" : "scale"], element_type::f32);
    const value given_zero_point = node[node.has("zero_points") ? "zero_points" : "zero_point"];
    zero_point = given_zero_point ? cast_parameter(given_zero_point, stored)
                                  : broadcast_like(node.owner().make_scalar(0, stored), scale);
    if (node.has("axis")) {
      granularity.axis = node.get_axis("axis");
    } else if (node.has("group_size") || node.op.name.ends_with("per_token")) {
      granularity = {x.rank() - 1, node.has("group_size") ? node.get_int("group_size") : x.size(-1).value()};
      const size_list shape{make_shape(x, 0, -1),
                            (make_dim(x, -1) + (granularity.block_size - 1)) / granularity.block_size};
      scale = make_dynamic_reshape(scale, shape);
      zero_point = make_dynamic_reshape(zero_point, shape);
    } else {
      scale = reshape_to_scalar(scale);
      zero_point = reshape_to_scalar(zero_point);
    }
  }

  nnx::granularity granularity;
  value scale;
  value zero_point;

  /// The core op saturates to the range of its type, so a narrower `quant_min` and `quant_max` clip the input.
  value quantize(const source_node& node) const {
    value x = cast_to(node.self(), element_type::f32);
    const auto [lowest, highest] = get_integer_range(zero_point.element());
    const auto make_bound = [&](std::string_view name, int64_t type_bound) {
      if (node.has_default(name, static_cast<double>(type_bound))) return value();
      return granularity.broadcast_parameter(
          (reshape_to_scalar(node.get_as(name, element_type::f32)) - cast_to(zero_point, element_type::f32)) * scale,
          x);
    };
    const value low = make_bound("quant_min", lowest);
    const value high = make_bound("quant_max", highest);
    if (low || high) x = make(ops::clip{}, {x, low, high});
    return make(ops::quantize{granularity}, {x, scale, zero_point});
  }

  value dequantize(const source_node& node, value x) const {
    return node.cast_to_result(make(ops::dequantize{granularity}, {x, scale, zero_point}));
  }

 private:
  /// The passes recognize only constant parameters, and the builder folds only small casts.
  static value cast_parameter(value parameter, element_type element) {
    const bool is_list = parameter.is_constant() && parameter.rank() <= 1;
    return is_list ? parameter.owner().constant(parameter.constant().as(element)) : cast_to(parameter, element);
  }
};

inline value import_quantize(const source_node& node) {
  return quantization_operands(node, node.get_result_type()).quantize(node);
}

inline value import_dequantize(const source_node& node) {
  node.ignore("quant_min quant_max");
  return quantization_operands(node, node.self().element()).dequantize(node, node.self());
}

inline value import_fake_quantize(const source_node& node) {
  using enum element_type;
  for (const element_type stored : {i8, u8, i16, u16, i32}) {
    const auto [lowest, highest] = get_integer_range(stored);
    if (node.get_int("quant_min") < lowest || node.get_int("quant_max") > highest) continue;
    const quantization_operands operands(node, stored);
    return operands.dequantize(node, operands.quantize(node));
  }
  decline("the range from ", node.get_int("quant_min"), " to ", node.get_int("quant_max"), " exceeds 32 bits");
}

/// The scale and the zero point of dynamic quantization. They cover the range of the input, and zero.
inline values import_choose_parameters(const source_node& node) {
  const value x = flatten(cast_to(node.self(), element_type::f32));
  const value low = ops::min(reduced(reducer::min, x, {0}), 0.0);
  const value high = ops::max(reduced(reducer::max, x, {0}), 0.0);
  const double lowest = node.get_double("quant_min", 0);
  const double highest = node.get_double("quant_max", 0);
  const value scale = ops::max((high - low) / (highest - lowest), node.get_double("eps", 0));
  const value zero_point = clipped(lowest - ops::round(low / scale), lowest, highest);
  return {node.cast_to_result(scale), cast_to(zero_point, node.get_result_type(1))};
}

inline void add_quantization_rules(import_table& table) {
  add_overloads(table,
                {
                    {"quantized_decomposed.quantize_per_tensor quantized_decomposed.quantize_per_tensor.tensor "
                     "quantized_decomposed.quantize_per_tensor.tensor2 "
                     "quantized_decomposed.quantize_per_channel quantized_decomposed.quantize_per_channel_group "
                     "quantized_decomposed.quantize_per_token",
                     import_quantize},
                    {"quantized_decomposed.dequantize_per_tensor quantized_decomposed.dequantize_per_tensor.tensor "
                     "quantized_decomposed.dequantize_per_tensor.tensor2 "
                     "quantized_decomposed.dequantize_per_channel quantized_decomposed.dequantize_per_channel_group "
                     "quantized_decomposed.dequantize_per_token",
                     import_dequantize},
                    {"quantized_decomposed.choose_qparams.tensor", import_choose_parameters},
                    {"fake_quantize_per_tensor_affine fake_quantize_per_tensor_affine.tensor_qparams "
                     "fake_quantize_per_channel_affine "
                     "fake_quantize_per_tensor_affine_cachemask fake_quantize_per_channel_affine_cachemask",
                     import_fake_quantize},
                });
}

}  // namespace nnx::formats::pytorch

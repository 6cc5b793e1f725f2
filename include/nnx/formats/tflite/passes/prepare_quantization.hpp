#pragma once

#include <nnx/analysis/quantization.hpp>
#include <nnx/formats/tflite/export/rule.hpp>
#include <nnx/passes/rewrite.hpp>
#include <unordered_map>

/// Passes on the quantize and dequantize ops of a core graph, before the export.
namespace nnx::formats::tflite {

/// A uint8 value minus this is the int8 value with the same position in its range.
inline constexpr int uint8_to_int8_offset = 128;

/// Whether a quantize op depends on a dequantize op. Without such a pair, no integer kernel can result.
inline bool has_requantization(const core_graph& scope) {
  vec<bool> depends_on_dequantize(scope.size());
  for (const node_id id : scope.ops()) {
    depends_on_dequantize[id] = scope[id].op.as<ops::dequantize>() != nullptr;
    for (const value_id input : scope[id].inputs)
      depends_on_dequantize[id] |= input && depends_on_dequantize[input.node];
    if (depends_on_dequantize[id] && scope[id].op.as<ops::quantize>() != nullptr) return true;
  }
  return false;
}

/// QUANTIZE rounds ties away from zero, and the core op rounds them to even. That difference is accepted in exchange
/// for integer kernels. A model that can have none gets the exact arithmetic instead.
inline void decompose_unfusable_quantize_ops(core_graph& model) {
  bool can_fuse = false;
  for_each_graph(model, [&](const core_graph& scope) { can_fuse |= has_requantization(scope); });
  if (can_fuse) return;
  const auto decompose_quantize = [](const node_call& node) {
    return node.as<ops::quantize>() != nullptr ? decompose_op(node.node().op, node) : patch{};
  };
  const rewrite_rule rule{"decompose_quantize", "quantize", decompose_quantize};
  apply_rules(model, std::span(&rule, 1));
}

/// Whether the graph has weights that need int8 kernels. That includes uint8 weights with zero point 128, which the
/// ONNX writer produces, where no uint8 kernel accepts them: with per-channel scales, or with int8 activations.
inline bool has_signed_weights(core_graph& scope) {
  builder build(scope);
  bool has_offset_weights = false;
  bool has_signed_activations = false;
  for (const node_id id : scope.ops()) {
    const value y(build, {id, 0});
    const std::optional<quantization> parameters = get_dequantization(y);
    if (!parameters) continue;
    const value x = y.input(0);
    const bool is_signed = x.element() == element_type::i8;
    if (!x.is_constant()) {
      has_signed_activations |= is_signed;
      continue;
    }
    const bool is_offset = x.element() == element_type::u8 && all_equal(parameters->zero_points, uint8_to_int8_offset);
    if (is_signed || (is_offset && !parameters->is_per_tensor())) return true;
    has_offset_weights |= is_offset;
  }
  return has_offset_weights && has_signed_activations;
}

/// Subtracts 128 from quantized uint8 tensors and their zero points, which preserves their dequantized values. The
/// ports stay uint8. Kernels accept int8 weights only with int8 activations, and TFLite Micro has no uint8 kernels.
inline void convert_uint8_to_int8(core_graph& scope) {
  builder build(scope);
  const node_id original_node_count = scope.size();
  // The int8 equivalent of each rewritten quantize op's uint8 output, by `value_id::key`.
  std::unordered_map<std::uint64_t, value> int8_values;
  for (node_id id = 0; id < original_node_count; ++id) {
    const value y(build, {id, 0});
    const std::optional<quantization> parameters = scope[id].kind == role::op ? get_quantization(y) : std::nullopt;
    const bool is_quantize = y.get_producer_as<ops::quantize>() != nullptr;
    if (!parameters || (is_quantize ? y : y.input(0)).element() != element_type::u8) continue;
    quantization int8_parameters = *parameters;
    for (int64_t& zero_point : int8_parameters.zero_points) zero_point -= uint8_to_int8_offset;
    const value x = y.input(0);
    build.source = scope[id].source;
    value replacement;
    if (is_quantize) {
      const value int8_value = make_quantize(x, int8_parameters, element_type::i8);
      replacement = make_quantize(make_dequantize(int8_value, int8_parameters), *parameters, element_type::u8);
      int8_values[replacement.id().key()] = int8_value;
      name_if_unnamed(int8_value, std::exchange(scope[y.id()].name, {}));
    } else if (x.is_constant()) {
      // Flipping the top bit subtracts 128 modulo 256.
      const value int8_value = make(ops::bit_cast{element_type::i8}, {ops::bit_xor(x, uint8_to_int8_offset)});
      replacement = make_dequantize(int8_value, int8_parameters);
    } else {
      const auto existing = int8_values.find(x.id().key());
      const value int8_value = existing != int8_values.end()
                                   ? existing->second
                                   : make_quantize(make_dequantize(x, *parameters), int8_parameters, element_type::i8);
      replacement = make_dequantize(int8_value, int8_parameters);
    }
    scope.replace_uses(y.id(), replacement.id());
  }
  scope.eliminate_dead_nodes();
}

}  // namespace nnx::formats::tflite

#pragma once

#include <nnx/analysis/downstream_uses.hpp>
#include <nnx/formats/openvino/export/rule.hpp>

/// Export rules for quantize and dequantize. They become FakeQuantize, around which the runtime selects its integer
/// kernels. FakeQuantize may round a tie in the other direction.
namespace nnx::formats::openvino {

/// Whether `quantized` is the quantized result of a matmul of rank 2 that reaches an elementwise op after its
/// dequantization. The runtime fuses such a chain incorrectly if each quantization in it is a FakeQuantize.
inline bool is_in_matmul_chain(value quantized) {
  if (quantized.input(0).get_producer_as<ops::matmul>() == nullptr || quantized.rank() != 2) return false;
  const core_graph& scope = quantized.owner().target();
  for (const use dequantization : scope.get_uses(quantized.id())) {
    for (const use consumer : scope.get_uses({dequantization.node, 0})) {
      if (scope[consumer.node].op.kind() == op_kind::elementwise) return true;
    }
  }
  return false;
}

inline bool has_scale_below(const quantization& parameters, float limit) {
  return std::ranges::any_of(parameters.scales, [&](float scale) { return !(scale >= limit); });
}

/// The runtime's transformations of quantized graphs treat a bound or a scale below 1e-6 as zero.
inline bool has_tiny_scale(const quantization& parameters) {
  constexpr float min_scale = 2e-6F;
  return has_scale_below(parameters, min_scale);
}

/// FakeQuantize has an error of up to 3e-5 times its `scale`, even at zero. Returns whether a quantize op shortly after
/// `quantized` has a scale small enough to expose that error.
inline bool precedes_finer_quantization(value quantized, float scale) {
  constexpr float min_scale_ratio = 1e-4F;
  const auto is_transparent = [](value result) { return result.get_producer_as<ops::quantize>() == nullptr; };
  const auto is_finer = [&](value result, size_t /*input_index*/) {
    const auto parameters = is_transparent(result) ? std::nullopt : get_quantization(result);
    return parameters && has_scale_below(*parameters, scale * min_scale_ratio);
  };
  return reaches_use(quantized, is_finer, is_transparent);
}

/// The parameters of the quantize op that produces `quantized`, if a FakeQuantize can replace that op.
inline std::optional<quantization> find_fake_quantize_parameters(value quantized) {
  if (quantized.get_producer_as<ops::quantize>() == nullptr || bit_width(quantized.element()) != 8 ||
      quantized.input(0).element() != element_type::f32 || is_in_matmul_chain(quantized))
    return std::nullopt;
  auto parameters = get_quantization(quantized);
  if (!parameters || parameters->scales.empty() || has_tiny_scale(*parameters) ||
      precedes_finer_quantization(quantized, std::ranges::max(parameters->scales)))
    return std::nullopt;
  return parameters;
}

/// A FakeQuantize that quantizes the input of `quantized`'s producer with `input_parameters`, and dequantizes the
/// result with `output_parameters`.
inline value make_fake_quantize_layer(value quantized, const quantization& input_parameters,
                                      const quantization& output_parameters) {
  const auto make_bound = [&](const quantization& parameters, int64_t level) {
    vec<float> bounds;
    for (size_t i = 0; i < parameters.scales.size(); ++i)
      bounds.push_back(static_cast<float>(level - parameters.zero_points[i]) * parameters.scales[i]);
    integers shape(parameters.is_per_tensor() ? 0 : quantized.rank(), 1);
    if (!shape.empty()) shape[parameters.axis] = std::ssize(bounds);
    return quantized.owner().constant(tensor::of(shape, bounds));
  };
  const auto [low, high] = get_integer_range(quantized.element());
  const value x = quantized.input(0);
  return make_layer(make_op("FakeQuantize", 1, {{"levels", high - low + 1}}),
                    {x, make_bound(input_parameters, low), make_bound(input_parameters, high),
                     make_bound(output_parameters, low), make_bound(output_parameters, high)},
                    x.known().type());
}

/// A result that is a graph output is computed with arithmetic, so that its ties are rounded exactly.
inline values export_quantize(const target_node& node) {
  const value quantized = node.output();
  const auto parameters = find_fake_quantize_parameters(quantized);
  const bool is_graph_output = quantized.use_count() > node.owner().target().get_uses(quantized.id()).size();
  if (!parameters || is_graph_output) return node.op<ops::quantize>().decompose(node);
  const quantization identity{.scales = {1}, .zero_points = {0}};
  return {cast_to(make_fake_quantize_layer(quantized, *parameters, identity), quantized.element())};
}

inline values export_dequantize(const target_node& node) {
  const value quantized = node[0];
  const auto input_parameters = find_fake_quantize_parameters(quantized);
  const auto output_parameters = get_dequantization(node.output());
  if (input_parameters && output_parameters)
    return {make_fake_quantize_layer(quantized, *input_parameters, *output_parameters)};
  const value y = node.op<ops::dequantize>().decompose(node)[0];
  const bool needs_barrier = output_parameters && has_tiny_scale(*output_parameters) && !quantized.is_constant();
  return {needs_barrier ? make_fusion_barrier(y) : y};
}

/// The runtime selects integer kernels only in a model that quantizes activations.
inline bool has_activation_quantization(const core_graph& model) {
  bool found = false;
  for_each_graph(model, [&](const core_graph& scope) {
    for (const node_id id : scope.ops()) found |= is_one_of(scope[id].op.name(), "quantize fake_quantize");
  });
  return found;
}

/// Whether the runtime may run `node` with an 8-bit kernel. Without VNNI, such a kernel adds each pair of products in
/// 16 bits, with saturation. A fusion barrier on the first input keeps the layer in floats.
inline bool may_saturate(const target_node& node) {
  return is_one_of(node.node().op.name(), "conv conv_transpose matmul") && is_float(node[0].element()) &&
         !node[1].is_constant() && !is_fusion_barrier(node[0]);
}

inline void add_quantization_exports(export_table& table) {
  table.add({
      {"quantize", export_quantize},
      {"dequantize", export_dequantize},
      {"fake_quantize",
       [](const target_node& node) {
         return emit(node, "FakeQuantize", 1, node.inputs(), {{"levels", node.op<ops::fake_quantize>().levels}});
       }},
  });
}

}  // namespace nnx::formats::openvino

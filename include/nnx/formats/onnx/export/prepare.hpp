#pragma once

#include <algorithm>
#include <nnx/formats/common/export.hpp>
#include <nnx/formats/onnx/traits.hpp>
#include <nnx/ops/all.hpp>

/// The steps that the writer takes on the core graph and the header before the export.
namespace nnx::formats::onnx {

/// The lowest opset that has all of a model's quantize and dequantize ops. In a lower one they would be decomposed,
/// and the model would no longer be quantized.
inline int64_t get_min_quantization_opset(const core_graph& model) {
  constexpr int64_t per_axis_opset = 13;
  constexpr int64_t int4_and_int16_opset = 21;
  int64_t opset = oldest_written_opset;
  for_each_graph(model, [&](const core_graph& scope) {
    for (const node_id id : scope.ops()) {
      const core_node& node = scope[id];
      const bool is_quantize = node.op.as<ops::quantize>() != nullptr;
      if (!is_quantize && node.op.as<ops::dequantize>() == nullptr) continue;
      const fact& scale = scope[node.inputs[1]].known;
      const fact& quantized = is_quantize ? node.outputs[0].known : scope[node.inputs[0]].known;
      const int bits = bit_width(quantized.element);
      if (scale.has_rank() && product(scale.shape()) != 1) opset = std::max(opset, per_axis_opset);
      const auto* dequantize = node.op.as<ops::dequantize>();
      if (bits == 4 || bits == 16 || (dequantize != nullptr && dequantize->granularity.block_size != 0))
        opset = int4_and_int16_opset;
    }
  });
  return opset;
}

/// The opset to try first if none is requested: `source_opset`, or the highest one in which ONNX Runtime runs `model`.
inline int64_t get_default_opset(const core_graph& model, int64_t source_opset) {
  // The runtime loads its newest opset, but has no kernels for that opset's versions of these core and source ops.
  constexpr std::string_view ops_without_kernels =
      "quantize dequantize optional_make optional_has optional_get QuantizeLinear DequantizeLinear Optional "
      "OptionalHasElement OptionalGetElement";
  int64_t opset = std::min(source_opset, newest_runtime_opset);
  if (opset < newest_runtime_opset) return opset;
  for_each_graph(model, [&](const core_graph& scope) {
    for (const node_id id : scope.ops()) {
      if (is_one_of(scope[id].op.name(), ops_without_kernels)) opset = newest_runtime_opset - 1;
    }
  });
  return opset;
}

/// The body inputs of an op that was not imported have only element types, but ONNX Runtime needs their shapes.
/// If the model's input shapes were overridden, only the declared ranks are restored.
inline void restore_declared_body_shapes(core_graph& model, const model_header& header) {
  const bool has_declared_shapes = std::ranges::all_of(model.inputs(), [&](const port& input) {
    const auto declaration = header.ports.find(input.name);
    return declaration == header.ports.end() || !declaration->second.type ||
           are_compatible(decode_type(*declaration->second.type), model[input.value].known);
  });
  for_each_graph(model, [&](core_graph& scope) {
    for (const node_id id : scope.ops()) {
      if (scope[id].op.as<ops::foreign>() == nullptr) continue;
      for (core_graph& body : scope[id].bodies) {
        for (const port& input : body.inputs()) {
          if (body[input.value].known.has_rank() || !input.declared_type.has_rank()) continue;
          body[input.value].known.optional_shape =
              has_declared_shapes ? input.declared_type.shape() : make_unknown_dims(input.declared_type.shape().size());
        }
      }
    }
  });
}

/// Removes the content of `header` that is invalid after a conversion through the core dialect, and reports it.
inline void drop_stale_content(model_header& header, const core_graph& model, report& conversion_report) {
  if (!header.model.training_info.empty()) conversion_report.note_dropped(std::string(training_info_description));
  header.model.training_info.clear();
  // An overridable initializer that is not an input of `model` was imported as a constant.
  name_pool input_names;
  for (const port& input : model.inputs()) input_names.reserve(input.name);
  header.overridable_initializers.erase_if([&](const std::string& name) { return input_names.contains(name); });
  if (!header.overridable_initializers.empty())
    conversion_report.note_dropped(describe_overridable_initializers(header.overridable_initializers.size()));
  header.overridable_initializers.clear();
  header.model.ir_version = 0;  // `encode_model` computes it from the new content
}

}  // namespace nnx::formats::onnx

#pragma once

#include <nnx/formats/onnx/workarounds/qdq_fusions.hpp>
#include <nnx/formats/onnx/workarounds/skip_layer_norm.hpp>
#include <nnx/formats/onnx/workarounds/unsigned_operands.hpp>

namespace nnx {

/// The CPUs on which ONNX Runtime must compute a quantized model correctly.
enum class onnx_profile : std::uint8_t {
  /// Stores int8 weights as uint8 where a kernel would saturate.
  any_cpu,
  /// Keeps int8 weights signed. The CPU must then have VNNI, or not be x86.
  vnni
};

/// The names of the profiles, as `--profile` takes them.
constexpr std::string_view get_enum_names(onnx_profile /*profile*/) { return "any_cpu vnni"; }

namespace formats::onnx {

/// Rewrites the patterns that ONNX Runtime miscomputes at its default settings, in an exported graph and its bodies.
inline void apply_workarounds(onnx_graph& scope, int64_t opset, onnx_profile profile, report& conversion_report) {
  graph_editor editor(scope, opset);
  unsigned_converter converter(editor);
  for (const node_id id : scope.ops()) {
    for (onnx_graph& body : scope[id].bodies) {
      // The captures are the last inputs of both the node and the body.
      for (size_t i = 1; i <= scope[id].captures; ++i) {
        const value_id captured = scope[id].inputs[scope[id].inputs.size() - i];
        const value_id parameter = body.inputs()[body.inputs().size() - i].value;
        body[parameter].known.constant = scope[captured].known.constant;
      }
      apply_workarounds(body, opset, profile, conversion_report);
    }
    if (scope[id].inputs.empty() || scope[id].outputs.empty()) continue;
    block_propagation_into_captures(editor, id);
    if (!scope[id].inputs[0]) continue;
    block_unsafe_layer_fusion(editor, id);
    block_unsafe_op_fusion(editor, id);
    block_requantization_merge(editor, id);
    block_skip_layer_norm_fusion(editor, id);
    avoid_output_dtype_conflict(editor, converter, id);
    if (profile != onnx_profile::vnni && avoid_saturating_kernel(editor, converter, id))
      conversion_report.note(
          "int8 weights are stored as uint8 with the same dequantized values; --profile vnni keeps them signed");
  }
  scope.eliminate_dead_nodes();
}

}  // namespace formats::onnx
}  // namespace nnx

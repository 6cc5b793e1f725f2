#pragma once

#include <nnx/formats/onnx/workarounds/graph_editor.hpp>

/// Finds the QuantizeLinear and DequantizeLinear nodes that ONNX Runtime's optimizer will see next to an op.
namespace nnx::formats::onnx {

/// ONNX Runtime copies quantization parameters across these ops, or removes them.
inline constexpr std::string_view qdq_transparent_ops = "Identity MaxPool Reshape Slice Squeeze Transpose Unsqueeze";

/// Bounds each search, which keeps the rewrites linear in the node count.
inline constexpr int max_qdq_distance = 32;

/// The DequantizeLinear node that produces `x`, directly or through `qdq_transparent_ops`.
inline std::optional<node_id> find_dequantize_producer(const graph_editor& editor, value_id x) {
  for (int distance = 0; x && distance < max_qdq_distance; ++distance) {
    if (editor.has_type(x.node, "DequantizeLinear")) return x.node;
    if (x.port != 0 || !editor.has_type(x.node, qdq_transparent_ops)) break;
    x = editor.get_input(x.node, 0);
  }
  return std::nullopt;
}

/// The QuantizeLinear node that is the only consumer of node `id`. The search passes through `qdq_transparent_ops` and
/// the space-separated `fused_ops`, which ONNX Runtime merges into node `id`.
inline std::optional<node_id> find_quantize_consumer(const graph_editor& editor, node_id id,
                                                     std::string_view fused_ops = "Clip Relu") {
  for (int distance = 0; distance < max_qdq_distance; ++distance) {
    const std::optional<node_id> consumer = editor.find_single_consumer({id, 0});
    if (!consumer || editor.has_type(*consumer, "QuantizeLinear")) return consumer;
    if (!editor.has_type(*consumer, qdq_transparent_ops) && !editor.has_type(*consumer, fused_ops)) break;
    id = *consumer;
  }
  return std::nullopt;
}

/// Whether QuantizeLinear or DequantizeLinear node `id` has a single scale.
inline bool is_per_tensor(const graph_editor& editor, node_id id) {
  const fact& scale = editor.get_input_info(id, 1);
  return scale.has_rank() && product(scale.shape()) == 1;
}

/// The scales of such a node. Empty if they are not constant.
inline vec<double> get_scales(const graph_editor& editor, node_id id) {
  const tensor& scales = editor.get_input_info(id, 1).constant;
  return scales ? scales.to_vector<double>() : vec<double>();
}

/// The zero points of such a node. Empty if they are not constant.
inline integers get_zero_points(const graph_editor& editor, node_id id) {
  if (!editor.get_input(id, 2)) return {0};
  const tensor& zero_points = editor.get_input_info(id, 2).constant;
  return zero_points ? zero_points.to_vector<int64_t>() : integers();
}

}  // namespace nnx::formats::onnx

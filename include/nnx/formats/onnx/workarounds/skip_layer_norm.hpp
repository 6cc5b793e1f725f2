#pragma once

#include <nnx/formats/onnx/workarounds/graph_editor.hpp>

namespace nnx::formats::onnx {

/// ONNX Runtime fuses a residual Add and a layer normalization if it can prove that the summands have one shape. On
/// the CPU, that kernel makes an encoder about 6% slower than the two ops do. Declaring a dynamic dimension of one
/// summand under a name of its own prevents the fusion at no cost, and the offline transformer optimizer, which infers
/// shapes itself, still finds it.
inline void block_skip_layer_norm_fusion(graph_editor& editor, node_id id) {
  constexpr int64_t fused_rank = 3;
  onnx_graph& scope = editor.scope;
  // Below opset 17, the normalization starts with a mean.
  if (!editor.has_type(id, "LayerNormalization ReduceMean")) return;
  const node_id sum = editor.get_input(id, 0).node;
  if (!editor.has_type(sum, "Add")) return;
  for (const value_id summand : scope[sum].inputs) {
    fact& type = scope[summand].known;
    if (!editor.has_type(summand.node, "Add MatMul") || scope[summand].use_count > 1) continue;
    if (!type.optional_shape || type.rank() != fused_rank) return;
    const auto size = std::ranges::find_if_not(*type.optional_shape, &dim::is_static);
    if (size != type.optional_shape->end()) *size = dim::symbol(cat("residual_", sum));
    return;
  }
}

}  // namespace nnx::formats::onnx

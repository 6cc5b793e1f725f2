#pragma once

#include <nnx/formats/onnx/import/normalization.hpp>

/// The normalizations that ONNX Runtime's transformer optimizer produces.
namespace nnx::formats::onnx::microsoft {

inline float get_epsilon(const op& operation) { return operation.real("epsilon", 1e-12F); }

inline value normalize_last_axis(const op& operation, value x, value scale, value bias) {
  return make(ops::layer_norm{x.rank() - 1, get_epsilon(operation)}, {x, scale, bias});
}

/// Outputs 1 and 2 are statistics for training, which nnx does not compute.
inline values import_skip_layer_norm(const source_node& node) {
  const value skip = node[1];
  const value gamma = node[2];
  const value beta = node[3];
  const value bias = node[4];
  const value sum = add_if_present(node[0] + skip, bias);
  return {normalize_last_axis(node.op, sum, gamma, beta), {}, {}, sum};
}

/// Has the same outputs as `import_skip_layer_norm`.
inline values import_skip_rms_norm(const source_node& node) {
  const value skip = node[1];
  const value gamma = node[2];
  const value bias = node[3];
  const value sum = add_if_present(node[0] + skip, bias);
  return {make_rms_norm(sum, -1, get_epsilon(node.op), gamma), {}, {}, sum};
}

inline values import_embed_layer_norm(const source_node& node) {
  const value input_ids = node[0];
  const value segment_ids = node[1];
  const value word_embedding = node[2];
  const value position_embedding = node[3];
  const value segment_embedding = node[4];
  const value gamma = node[5];
  const value beta = node[6];
  const value mask = node[7];
  const value position_ids = node[8];
  value sum = make_gather(word_embedding, 0, input_ids) +
              make_gather(position_embedding, 0, position_ids ? position_ids : make_range(make_dim(input_ids, 1)));
  if (segment_ids && segment_embedding) sum = sum + make_gather(segment_embedding, 0, segment_ids);
  const value lengths = mask ? reduced(reducer::sum, mask, {1}, /*keep_dims=*/false)
                             : make_expand(node.owner().make_scalar(0, element_type::i32), {make_dim(input_ids, 0)});
  return {normalize_last_axis(node.op, sum, gamma, beta), lengths, sum};
}

inline void add_transformer_rules(import_table& table) {
  table.add({
      // ONNX Runtime registers this op in the standard domain.
      {"SimplifiedLayerNormalization", import_rms_norm},
      {"com.microsoft.EmbedLayerNormalization", import_embed_layer_norm},
      {"com.microsoft.SkipLayerNormalization", import_skip_layer_norm},
      {"com.microsoft.SkipSimplifiedLayerNormalization", import_skip_rms_norm},
  });
}

}  // namespace nnx::formats::onnx::microsoft

#pragma once

#include <nnx/legalize/irrelevant_attributes.hpp>

namespace nnx::formats::onnx {

/// Attributes that cannot affect the result whenever the op's rule does not read them.
inline constexpr nnx::detail::irrelevant_attributes irrelevant_attribute_table[] = {
    // An in-place hint of opset 1, for any op.
    {"consumed_inputs"},
    // Implied by the shapes of the inputs, or by the output count.
    {"kernel_shape", "Conv ConvInteger ConvTranspose QLinearConv com.microsoft.FusedConv"},
    {"hidden_size output_sequence", "GRU LSTM RNN"},
    {"q_num_heads kv_num_heads", "Attention"},
    {"num_heads", "RotaryEmbedding"},
    {"num_outputs", "Split"},
    {"spatial", "BatchNormalization"},
    {"mask_index_type", "com.microsoft.EmbedLayerNormalization"},
    {"type", "Optional"},
    {"axis broadcast", "Add And Div Equal Gemm Greater Less Mul Or Pow Sub Xor"},
    // Used only in training.
    {"is_test momentum ratio seed", "BatchNormalization Dropout"},
    // Precision and speed hints. The core computes these ops in float32 or wider.
    {"stash_type", "GroupNormalization LayerNormalization RMSNormalization Range SimplifiedLayerNormalization"},
    {"softmax_precision", "Attention"},
    {"chunk_size", "LinearAttention"},
    // A sorted result is also a valid unsorted one.
    {"sorted", "TopK"},
    // Read only for the inputs, outputs or types that they apply to.
    {"storage_order", "MaxPool"},
    {"round_mode saturate", "Cast CastLike QuantizeLinear com.microsoft.QuantizeLinear"},
    {"output_dtype", "QuantizeLinear com.microsoft.QuantizeLinear"},
    {"mask_filter_value rotary_embedding_dim", "com.microsoft.Attention"},
    {"mask_filter_value", "com.microsoft.MultiHeadAttention"},
    {"rotary_interleaved kv_cache_bit_width qk_norm_epsilon q_norm_epsilon k_norm_epsilon",
     "com.microsoft.GroupQueryAttention"},
    {"scale", "com.microsoft.RotaryEmbedding"},
    {"activation_gamma", "com.microsoft.FusedGemm"},
    {"scan_output_axes scan_output_directions", "Scan"},
};

/// `op_name` includes the domain. ONNX reserves attribute names that start with "__" for tools.
inline bool is_irrelevant_attribute(std::string_view op_name, std::string_view attribute_name) {
  return attribute_name.starts_with("__") ||
         nnx::detail::is_irrelevant(irrelevant_attribute_table, op_name, attribute_name);
}

}  // namespace nnx::formats::onnx

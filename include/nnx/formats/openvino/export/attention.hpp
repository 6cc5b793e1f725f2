#pragma once

#include <nnx/formats/openvino/export/rule.hpp>
#include <nnx/legalize/lowering/attention.hpp>

namespace nnx::formats::openvino {

/// ScaledDotProductAttention has no grouped heads, so the keys and values are repeated in the form that the runtime
/// fuses. It gives NaN for a query whose keys are all masked, and does not write its output if there are no keys.
inline values lower_attention(const node_call& node) {
  const auto* attention = node.as<ops::attention>();
  if (attention == nullptr) return {};
  if (attention->softcap > 0) decline("softcap is ", attention->softcap, "; ScaledDotProductAttention has no soft cap");
  if (node[0].element() == element_type::f64) decline("the CPU plugin has no attention kernel for f64");
  if (values normalized = lowering::normalize_attention_shapes(node); !normalized.empty()) return normalized;
  const value query = promote_to_f32(node[0]);
  const bool may_lack_keys = !(node[1].size(2) - query.size(2)).is_non_negative();
  const auto pad_keys = [&](value x, int64_t axis) {
    return may_lack_keys ? lowering::pad_empty_axes(x, axis, axis + 1) : x;
  };
  const auto make_heads = [&](value x) {
    return repeat_heads(pad_keys(promote_to_f32(x), 2), get_head_group_size(query.known(), x.known()));
  };
  const bool is_causal = attention->is_causal_only(node);
  auto [bias, has_key] =
      is_causal ? ops::attention::guarded_bias() : attention->make_guarded_bias(node, element_type::f32);
  // A scalar stands for no mask.
  bias = bias ? pad_keys(unsqueeze_to_rank(bias, query.rank()), 3) : make_scalar_like(query, 0);
  value y =
      make_layer(make_op("ScaledDotProductAttention", 13, {{"causal", is_causal}}),
                 {query, make_heads(node[1]), make_heads(node[2]), bias, make_scalar_like(query, attention->scale)},
                 {element_type::f32, node.output().shape()});
  // The runtime crashes if it fuses this factor, which derives from the mask, into the attention kernel.
  if (has_key) y = make_fusion_barrier(y) * has_key;
  return {cast_to(y, node[0].element())};
}

inline void add_attention_exports(export_table& table) {
  table.add({{"attention", [](const target_node& node) { return lower_attention(node); }}});
}

}  // namespace nnx::formats::openvino

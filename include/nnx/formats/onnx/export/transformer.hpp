#pragma once

#include <nnx/formats/onnx/export/rule.hpp>
#include <nnx/legalize/lowering/attention.hpp>
#include <nnx/passes/recognize_composites.hpp>
#include <nnx/passes/recognize_rotary_embedding.hpp>

/// Attention, RotaryEmbedding and RMSNormalization.
namespace nnx::formats::onnx {

inline constexpr int64_t first_transformer_opset = 23;

inline value make_transformer_op(std::string_view type, int64_t opset, const values& inputs,
                                 const tensor_type& output_type, attribute_list attributes) {
  if (output_type.element != element_type::f32 && output_type.element != element_type::f16)
    decline("ONNX Runtime has no ", type, " kernel for ", output_type.element);
  return make_target_op<onnx_traits>(op::make_standard(type, opset, std::move(attributes)), inputs, {output_type})[0];
}

/// ONNX Runtime treats the lowest finite number as minus infinity, and does not broadcast the queries or the keys.
inline value make_attention_mask(const node_call& node, element_type element) {
  value bias = node.as<ops::attention>()->make_bias(node, element);
  if (!bias) return {};
  if (const value mask = node[3]; mask && is_float(mask.element())) {
    const double second_lowest = element == element_type::f16 ? -0x1.ff8p15 : -0x1.fffffcp127;
    bias = where(bias > -HUGE_VAL, ops::max(bias, second_lowest), bias);
  }
  bias = unsqueeze_to_rank(bias, std::max<int64_t>(bias.rank(), 2));
  if (bias.size(-2) != node[0].size(2) || bias.size(-1) != node[1].size(2))
    bias = make_expand(bias, {make_dim(node[0], 2), make_dim(node[1], 2)});
  return lowering::pad_empty_axes(bias, 0, bias.rank());
}

/// Whether `x` comes from a tensor whose heads are adjacent, which Attention reads without a transpose.
inline bool has_merged_source(value x) {
  const auto* transpose = x.get_producer_as<ops::transpose>();
  if (transpose == nullptr || !x.size(1).is_static()) return false;
  integers permutation = transpose->permutation;
  // The recognition of a transposed key adds a second transpose.
  if (const auto* inner = x.input(0).get_producer_as<ops::transpose>())
    permutation = permute(inner->permutation, permutation);
  return permutation == integers{0, 2, 1, 3};
}

/// ONNX Runtime's kernel rejects an empty batch or sequence, so those are padded, and the result is cropped.
inline values lower_attention(const node_call& node, int64_t opset) {
  const auto& attention = *node.as<ops::attention>();
  if (attention.scale <= 0) decline("the scale is ", attention.scale, "; Attention requires a positive one");
  if (values normalized = lowering::normalize_attention_shapes(node); !normalized.empty()) return normalized;
  if (node[1].size(1).is_static() && node[2].size(1).is_static() && node[1].size(1) != node[2].size(1))
    decline("there are ", node[1].size(1), " key heads and ", node[2].size(1), " value heads");
  const value query = node[0];
  const value mask = node[3];
  const element_type element =
      mask && mask.element() == element_type::f32 ? promote_to_f32(query).element() : query.element();
  const bool is_causal = attention.is_causal_only(node);
  attribute_builder attributes;
  attributes.add("scale", attention.scale).add_unless_default("softcap", attention.softcap, 0);
  attributes.add_unless_default("is_causal", is_causal, false);

  values inputs{query, node[1], node[2]};
  const bool merges_heads = std::ranges::all_of(inputs, has_merged_source);
  if (merges_heads) attributes.add("q_num_heads", query.size(1).value()).add("kv_num_heads", node[1].size(1).value());
  const int64_t length_axis = merges_heads ? 1 : 2;
  for (value& x : inputs) x = cast_to(merges_heads ? merge_heads(x) : x, element);
  const value unpadded_query = inputs[0];
  for (value& x : inputs) x = lowering::pad_empty_axes(x, 0, length_axis + 1);
  inputs.push_back(is_causal ? value() : make_attention_mask(node, element));

  dims shape = inputs[0].shape();
  shape.back() = merges_heads ? query.size(1) * node[2].size(3) : node[2].size(3);
  value y = make_transformer_op("Attention", opset, inputs, {element, shape}, attributes);
  if (inputs[0] != unpadded_query) {
    const value ends = make_size_list(node.owner(), {make_dim(query, 0), make_dim(query, 2)});
    y = make(ops::slice{{0, length_axis}, {1, 1}}, {y, node.owner().make_i64_list({0, 0}), ends});
    // The reshape restores the symbolic dimensions.
    y = make_dynamic_reshape(y, {make_shape(unpadded_query, 0, -1), make_dim(y, -1)});
  }
  return {cast_to(merges_heads ? split_heads(y, query.size(1).value()) : y, query.element())};
}

/// The op takes [batch, heads, length, size] or [batch, length, heads * size], and tables of [batch, length, pairs].
inline values lower_rotary_embedding(const node_call& node, int64_t opset) {
  const value x = node[0];
  if (x.rank() != 4) decline("the input has rank ", x.rank(), "; RotaryEmbedding requires a head axis");
  values tables{unsqueeze_to_rank(node[1], 4), unsqueeze_to_rank(node[2], 4)};
  const int64_t head_axis = tables[0].size(1) == 1 && tables[1].size(1) == 1 ? 1 : 2;
  for (value& table : tables) {
    if (table.size(head_axis) != 1) decline("the angles of shape ", table.shape(), " differ between heads");
    table = make_expand(make_squeeze(table, {head_axis}), {make_dim(x, 0), make_dim(x, 3 - head_axis), 1});
  }
  attribute_builder attributes;
  attributes.add_unless_default("interleaved", node.as<ops::rotary_embedding>()->interleaved, false);
  attributes.add("num_heads", x.size(head_axis).value()).add("rotary_embedding_dim", 2 * tables[0].size(2).value());
  const value input = head_axis == 1 ? x : make_dynamic_reshape(x, {make_shape(x, 0, 2), make_axes_product(x, 2, 4)});
  const value y =
      make_transformer_op("RotaryEmbedding", opset, {input, tables[0], tables[1]}, input.known(), attributes);
  return {head_axis == 1 ? y : make_dynamic_reshape(y, {make_shape(x)})};
}

inline values lower_rms_norm(const node_call& node, int64_t opset) {
  const auto& norm = *node.as<ops::rms_norm>();
  const value x = node[0];
  const value scale = make_expand(node[1] ? node[1] : make_scalar_like(x, 1), {make_shape(x, norm.axis)});
  if (scale.rank() != x.rank() - norm.axis) decline("the scale has the shape ", scale.shape(), ", with batch axes");
  return {make_transformer_op("RMSNormalization", opset, {x, scale}, x.known(),
                              {attribute("axis", norm.axis - x.rank()), attribute("epsilon", norm.epsilon)})};
}

inline values lower_transformer_op(const node_call& node, int64_t opset) {
  if (opset < first_transformer_opset) decline("opset ", opset, " has no op for ", node.node().op.name());
  if (node.as<ops::attention>() != nullptr) return lower_attention(node, opset);
  return node.as<ops::rms_norm>() != nullptr ? lower_rms_norm(node, opset) : lower_rotary_embedding(node, opset);
}

/// Expands a preserved Einsum of two operands, which may be one of the products of an attention layer.
struct expand_binary_einsum {
  static constexpr std::string_view op_names = "Einsum";

  patch operator()(const node_call& node) const {
    return node.size() == 2 ? decompose_op(node.node().op, node) : patch{};
  }
};

inline bool has_softmax(const core_graph& model) {
  return std::ranges::any_of(model.ops(), [&](node_id id) { return model[id].op.as<ops::softmax>() != nullptr; });
}

/// From opset 23 on, decomposed layers become ONNX's ops. Below it they stay as they are, in the forms that ONNX
/// Runtime's own fusions match.
inline void run_transformer_passes(core_graph& model, int64_t opset, report& conversion_report) {
  if (opset >= first_transformer_opset) {
    run_target_pass("recognize_transformer_ops", model, [](core_graph& lowered) {
      if (has_softmax(lowered)) rewrite<expand_binary_einsum>{}(lowered);
      rewrite<rules::recognize_rms_norm, rules::recognize_rotary_embedding, rules::recognize_attention>{}(lowered);
    });
  }
  lowering::lower_transformer_ops(model, conversion_report,
                                  [&](const node_call& node) { return lower_transformer_op(node, opset); });
}

inline void add_transformer_export_rules(export_table& table) {
  for (const char* op_name : {"attention", "rotary_embedding", "rms_norm"})
    table.add({{op_name, [](const target_node& node) { return lower_transformer_op(node.call, node.opset); }}});
}

}  // namespace nnx::formats::onnx

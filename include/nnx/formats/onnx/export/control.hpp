#pragma once

#include <nnx/formats/onnx/export/rule.hpp>
#include <nnx/formats/onnx/gate_functions.hpp>
#include <utility>

namespace nnx::formats::onnx {

/// A graph attribute with an empty placeholder, which the writer replaces by the node's next body.
inline attribute make_body_attribute(std::string_view key) {
  attribute placeholder(key, graph_attribute);
  placeholder.g.emplace_back();
  return placeholder;
}

inline values export_recurrent(const target_node& node) {
  const auto& layer = node.op<ops::recurrent>();
  vec<std::string> names;
  vec<float> alphas;
  vec<float> betas;
  for (size_t i = 0; i < layer.functions.size(); ++i) {
    const activation_info& activation = activation_infos[std::to_underlying(layer.functions[i])];
    names.emplace_back(activation.name);
    if (activation.parameter_count > 0) alphas.push_back(layer.alphas[i]);
    if (activation.parameter_count > 1) betas.push_back(layer.betas[i]);
  }
  const value recurrent_weights = node[2];
  attribute_builder attributes;
  attributes.add("hidden_size", recurrent_weights.size(2).value());
  attributes.add("direction", to_text(layer.direction));
  attributes.add("activations", names);
  attributes.add_unless_default("activation_alpha", alphas, {});
  attributes.add_unless_default("activation_beta", betas, {});
  attributes.add_unless_default("clip", layer.clip_threshold, 0);
  attributes.add_unless_default("linear_before_reset", layer.linear_before_reset, false);
  attributes.add_unless_default("input_forget", layer.coupled_forget, false);
  return node.emit_equivalent(cell_types[std::to_underlying(layer.cell)], attributes);
}

inline values export_optional(const target_node& node) {
  if (node[0]) return node.emit_equivalent("Optional");
  const auto& optional = node.op<ops::optional_make>();
  attribute type("type", type_attribute);
  type.tp.push_back(
      encode_type({optional.element, {}, optional.of_sequence ? value_kind::sequence : value_kind::tensor}));
  return node.emit_equivalent("Optional", {type});
}

inline void add_control_rules(export_table& table) {
  table.add({
      {"sequence_at", "SequenceAt"},
      {"sequence_insert", "SequenceInsert"},
      {"sequence_erase", "SequenceErase"},
      {"sequence_length", "SequenceLength"},
      {"optional_has", "OptionalHasElement"},
      {"optional_get", "OptionalGetElement"},
      {"optional_make", export_optional},
      {"recurrent", export_recurrent},
      {"branch",
       [](const target_node& node) {
         return node.emit_equivalent("If", {make_body_attribute("then_branch"), make_body_attribute("else_branch")});
       }},
      {"loop", [](const target_node& node) { return node.emit_equivalent("Loop", {make_body_attribute("body")}); }},
      {"sequence_make",
       [](const target_node& node) {
         return node[0] ? node.emit_equivalent("SequenceConstruct")
                        : node.emit_equivalent("SequenceEmpty",
                                               {attribute("dtype", encode_element_type(node.output().element()))});
       }},
      {"sequence_concat",
       [](const target_node& node) {
         const auto& concat = node.op<ops::sequence_concat>();
         return node.emit_equivalent("ConcatFromSequence",
                                     {attribute("axis", concat.axis), attribute("new_axis", concat.new_axis)});
       }},
      {"sequence_split",
       [](const target_node& node) {
         const auto& split = node.op<ops::sequence_split>();
         return node.emit_equivalent("SplitToSequence",
                                     {attribute("axis", split.axis), attribute("keepdims", split.keep_dims)});
       }},
  });
}

}  // namespace nnx::formats::onnx

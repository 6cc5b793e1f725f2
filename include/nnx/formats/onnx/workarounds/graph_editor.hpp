#pragma once

#include <nnx/formats/onnx/traits.hpp>

namespace nnx::formats::onnx {

/// Queries and edits an exported graph. Captured constants are known in bodies too.
class graph_editor {
 public:
  graph_editor(onnx_graph& exported_graph, int64_t opset_version) : scope(exported_graph), opset(opset_version) {}

  onnx_graph& scope;
  const int64_t opset;

  /// Whether the op type of node `id`, without its domain, is among the space-separated `types`.
  bool has_type(node_id id, std::string_view types) const {
    return scope[id].kind == role::op && is_one_of(scope[id].op.type(), types);
  }

  value_id get_input(node_id id, size_t index) const {
    return index < scope[id].inputs.size() ? scope[id].inputs[index] : value_id();
  }

  /// The type and constant value of an input. Both are unknown if the input is absent.
  const fact& get_input_info(node_id id, size_t index) const {
    static const fact absent;
    const value_id input = get_input(id, index);
    return input ? scope[input].known : absent;
  }

  void set_input(node_id id, size_t index, value_id input) {
    if (index >= scope[id].inputs.size()) scope[id].inputs.resize(index + 1);
    scope.set_input({id, static_cast<std::uint32_t>(index)}, input);
  }

  /// The node that reads `x`, if that is its only use.
  std::optional<node_id> find_single_consumer(value_id x) const {
    if (scope[x].use_count != 1) return std::nullopt;
    const vec<use> uses = scope.get_uses(x);
    return uses.empty() ? std::nullopt : std::optional(uses[0].node);
  }

  value_id add_op(std::string_view type, value_ids inputs, const tensor_type& output_type,
                  vec<attribute_proto> attributes = {}) {
    node<onnx_traits> new_node{.op = op::make_standard(type, opset, std::move(attributes)),
                               .inputs = std::move(inputs)};
    new_node.outputs.push_back({{}, output_type});
    return {scope.add(std::move(new_node)), 0};
  }

  /// Routes a float input through a Sum of one operand. No rewrite of ONNX Runtime removes or matches across that copy.
  void insert_fusion_barrier(node_id id, size_t index) {
    const value_id input = get_input(id, index);
    set_input(id, index, add_op("Sum", {input}, scope[input].known.type()));
  }
};

}  // namespace nnx::formats::onnx

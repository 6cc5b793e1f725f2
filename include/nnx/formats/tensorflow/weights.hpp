#pragma once

#include <nnx/formats/tensorflow/traits.hpp>

/// Selects the constants of an exported graph that become variables.
namespace nnx::formats::tensorflow {

/// Whether a constant is a layer's weight: a filter, a matrix, an embedding, a bias, or a per-channel scale or offset.
inline bool is_weight(const tensorflow_graph& scope, value_id id) {
  const tensor& content = scope[id].known.constant;
  if (!is_float(content.element()) || content.rank() == 0 || content.element_count() == 0) return false;
  const bool is_vector = content.element_count() > 1 && content.shape().contains(content.element_count());
  for (const use consumer : scope.get_uses(id)) {
    const std::string& name = scope[consumer.node].op.name;
    if (name.contains("Conv")) return consumer.input == 1;
    if (is_one_of(name, "MatMul BatchMatMulV2 BiasAdd GatherV2 If") || (is_vector && is_one_of(name, "AddV2 Mul")))
      return true;
  }
  return false;
}

struct variable_policy {
  /// Whether the constants that `is_weight` accepts become trainable variables.
  bool includes_weights = false;
  /// Every constant of at least this size becomes a variable.
  size_t min_byte_count = SIZE_MAX;
};

/// Maps each constant that becomes a variable to whether it is trainable.
using variable_map = std::map<node_id, bool>;

/// Passes `outer_constant` to both bodies of the If or While `caller`, and returns the new input of each body.
inline value_ids add_body_parameter(tensorflow_graph& scope, node_id caller, value_id outer_constant) {
  const tensor_type type = scope[outer_constant].known.type();
  node<tensorflow_traits>& current = scope[caller];
  current.inputs.emplace_back();
  scope.set_input({caller, static_cast<std::uint32_t>(current.inputs.size() - 1)}, outer_constant);
  const value_ids parameters{current.bodies[0].add_input({}, type), current.bodies[1].add_input({}, type)};
  if (current.op.name == "While") {
    current.bodies[1].add_output({{}, parameters[1]});
    current.outputs.push_back({{}, type});
  }
  return parameters;
}

/// Variables exist only at the top level, so the selected constants of bodies are hoisted out and passed in as
/// parameters. Existing nodes keep their ids.
inline variable_map select_variables(tensorflow_graph& scope, const variable_policy& policy) {
  variable_map variables;
  for (node_id id = 0, node_count = scope.size(); id < node_count; ++id) {
    if (scope[id].kind == role::constant) {
      const bool is_trainable = policy.includes_weights && is_weight(scope, {id, 0});
      if (is_trainable || scope[id].outputs[0].known.constant.byte_size() >= policy.min_byte_count)
        variables[id] = is_trainable;
    }
    for (size_t body_index = 0; scope[id].kind == role::op && body_index < scope[id].bodies.size(); ++body_index) {
      tensorflow_graph& body = scope[id].bodies[body_index];
      for (const auto& [inner_id, is_trainable] : select_variables(body, policy)) {
        const value_id outer_constant =
            scope.add_constant(body[inner_id].outputs[0].known.constant, body[inner_id].outputs[0].name);
        body.replace_uses({inner_id, 0}, add_body_parameter(scope, id, outer_constant)[body_index]);
        body.erase_if_unused(inner_id);
        variables[outer_constant.node] = is_trainable;
      }
    }
  }
  return variables;
}

}  // namespace nnx::formats::tensorflow

#pragma once

#include <cstdint>
#include <functional>
#include <nnx/ir/builder.hpp>

namespace nnx {

/// A callback that receives each value as the interpreter computes it.
using tensor_observer = std::function<void(value_id, const tensor&)>;

namespace detail {

/// Runs the op of `node`, and names the node in any error.
inline tensors run_graph_node(const core_node& node, const tensors& arguments, budget& remaining_budget) {
  try {
    return translate_exceptions([&] { return run_op(node.op, arguments, &node.bodies, remaining_budget); });
  } catch (const error& cause) {
    fail(node.description(), ": ", cause.what());
  }
}

/// Runs the reachable nodes of the compact graph `model`, and frees each tensor after its last use.
inline tensors interpret(const core_graph& model, const tensors& inputs, budget& remaining_budget,
                         const tensor_observer& observe = {}) {
  if (inputs.size() != model.inputs().size())
    fail("the graph has ", count_of(model.inputs().size(), "input"), ", but receives ", inputs.size());
  const vec<bool> reachable = find_reachable_nodes(model);
  vec<tensors> node_outputs(model.size());
  vec<std::uint32_t> remaining_uses(model.size());
  for (size_t i = 0; i < inputs.size(); ++i) node_outputs[model.inputs()[i].value.node] = {inputs[i]};
  for (node_id id = 0; id < model.size(); ++id) {
    const core_node& node = model[id];
    if (!reachable[id]) continue;
    if (node.kind == role::constant) node_outputs[id] = {node.outputs[0].known.constant};
    if (node.kind == role::op) {
      tensors arguments;
      for (const value_id input : node.inputs)
        arguments.push_back(input ? node_outputs[input.node][input.port] : tensor());
      for (const value_id input : node.inputs) {
        if (input && --remaining_uses[input.node] == 0) node_outputs[input.node].clear();
      }
      node_outputs[id] = run_graph_node(node, arguments, remaining_budget);
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      remaining_uses[id] += node.outputs[i].use_count;
      if (observe && i < node_outputs[id].size() && node_outputs[id][i])
        observe({id, static_cast<std::uint32_t>(i)}, node_outputs[id][i]);
    }
  }
  tensors outputs;
  for (const port& out : model.outputs()) outputs.push_back(node_outputs[out.value.node][out.value.port]);
  return outputs;
}

}  // namespace detail

}  // namespace nnx

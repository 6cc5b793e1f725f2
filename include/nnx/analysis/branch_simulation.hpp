#pragma once

#include <algorithm>
#include <nnx/ops/control.hpp>

namespace nnx::detail {

/// Infers the types of the nodes after a branch again, in a scratch graph, for the results of one of its bodies.
class branch_simulation {
 public:
  branch_simulation(const node_call& branch, size_t body_index) : owner_(branch.owner()) {
    // This bounds the search, so that the time stays linear in the number of nodes.
    constexpr size_t max_node_count = 64;
    const core_graph& scope = owner_.target();
    node_ids_.push_back(branch.output().id().node);
    for (size_t i = 0; i < node_ids_.size(); ++i) {
      for (const value& output : owner_.get_outputs(node_ids_[i])) {
        for (const use consumer : scope.get_uses(output.id())) {
          if (node_ids_.size() < max_node_count && !scope.is_unused(consumer.node) &&
              !node_ids_.contains(consumer.node))
            node_ids_.push_back(consumer.node);
        }
      }
    }
    outputs_.resize(node_ids_.size());
    for (size_t port = 0; port < branch.node().outputs.size(); ++port)
      outputs_[0].push_back(builder_.input({}, get_output_info(branch.bodies()[body_index], port)));
  }

  /// Whether none of those nodes has a type error.
  bool is_valid() {
    try {
      for (size_t i = 0; i < node_ids_.size(); ++i) simulate_node(i);
      return true;
    } catch (const error&) {
      return false;
    }
  }

 private:
  /// `index` is into `node_ids_`.
  const values& simulate_node(size_t index) {
    if (!outputs_[index].empty()) return outputs_[index];
    const node_call node(owner_, node_ids_[index]);
    values inputs;
    for (const value& input : node.inputs_and_captures()) inputs.push_back(input ? simulate_value(input) : value());
    try {
      outputs_[index] = builder_.add(node.node().op, inputs, node.bodies(), node.node().captures);
    } catch (const unsupported&) {
      for (const output_slot& slot : node.node().outputs) outputs_[index].push_back(builder_.input({}, slot.known));
    }
    return outputs_[index];
  }

  value simulate_value(value x) {
    const size_t index = std::ranges::find(node_ids_, x.id().node) - node_ids_.begin();
    return index < node_ids_.size() ? simulate_node(index)[x.id().port] : builder_.input({}, x.known());
  }

  builder& owner_;
  core_graph scratch_;
  builder builder_{scratch_};
  /// The branch and its transitive consumers, and their outputs in `scratch_`.
  vec<node_id> node_ids_;
  vec<values> outputs_;
};

}  // namespace nnx::detail

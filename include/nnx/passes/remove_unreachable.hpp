#pragma once

#include <nnx/passes/pass.hpp>

namespace nnx {

/// Removes the nodes and captures that no output depends on, also in bodies. The model's inputs stay, because they are
/// its interface.
struct remove_unreachable {
  using dialect = any_dialect;
  static constexpr std::string_view name = "remove_unreachable";

  template <class Traits>
  bool operator()(graph<Traits>& model) const {
    bool changed = false;
    for_each_graph(model, [&](graph<Traits>& scope) {
      const node_id original_node_count = scope.size();
      for (const node_id id : scope.ops()) changed |= remove_unused_captures(scope, id);
      scope.eliminate_dead_nodes();
      changed |= scope.size() != original_node_count;
    });
    return changed;
  }

 private:
  template <class Traits>
  static bool remove_unused_captures(graph<Traits>& scope, node_id id) {
    node<Traits>& parent = scope[id];
    const std::uint32_t original_capture_count = parent.captures;
    if constexpr (std::is_same_v<Traits, core_traits>) {
      // A foreign op records its number of captures, so that must not change.
      if (parent.op.name() != "branch" && parent.op.name() != "loop") return false;
    }
    // The captures are the last inputs of the node and of each body, so `offset` counts from the end.
    for (std::uint32_t offset = parent.captures; offset > 0; --offset) {
      const auto is_used = [&](const graph<Traits>& body) {
        return body[(body.inputs().end() - offset)->value].use_count > 0;
      };
      if (std::ranges::any_of(parent.bodies, is_used)) continue;
      for (graph<Traits>& body : parent.bodies) {
        vec<port> inputs = body.inputs();
        inputs.erase(inputs.end() - offset);
        body.set_inputs(std::move(inputs));
      }
      scope.erase_input({id, static_cast<std::uint32_t>(parent.inputs.size() - offset)});
      --parent.captures;
    }
    for (graph<Traits>& body : parent.bodies) body.compact();
    return parent.captures != original_capture_count;
  }
};

}  // namespace nnx

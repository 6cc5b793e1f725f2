#pragma once

#include <nnx/passes/pass.hpp>

namespace nnx {

/// The default policy of `remove_passthroughs`. It selects the dialect's identity ops, such as ONNX's `Identity` and
/// NNEF's `copy`.
struct dialect_passthroughs {
  /// Whether the first output of `candidate` equals its first input.
  template <class Traits>
  bool operator()(const node<Traits>& candidate) const {
    return Traits::is_passthrough(candidate.op);
  }
};

/// Replaces the first output of each node that `Policy` selects by the node's first input.
template <class Policy = dialect_passthroughs>
struct remove_passthroughs {
  using dialect = any_dialect;
  static constexpr std::string_view name = "remove_passthroughs";
  /// Takes a node, and returns whether its first output equals its first input.
  Policy is_passthrough{};

  template <class Traits>
  bool operator()(graph<Traits>& model) const {
    bool changed = false;
    for_each_graph(model, [&](graph<Traits>& scope) {
      for (const node_id id : scope.ops()) {
        const node<Traits>& candidate = scope[id];
        if (candidate.inputs.empty() || !candidate.inputs[0] || candidate.outputs.empty() || !is_passthrough(candidate))
          continue;
        scope.replace_uses({id, 0}, candidate.inputs[0]);
        changed |= scope.erase_if_unused(id);
      }
      scope.compact();
    });
    return changed;
  }
};

}  // namespace nnx

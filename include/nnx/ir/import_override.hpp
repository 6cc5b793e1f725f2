#pragma once

#include <nnx/ir/clone.hpp>

namespace nnx::detail {

/// Replaces the import rule of a source node whose constants hold sizes that `set_shapes` has changed. It is in core
/// ops, because one format stores such sizes as operands and another as attributes.
struct import_override {
  /// If it is not empty, the node cannot take the new sizes.
  std::string refusal_cause{};
  /// Computes the node's outputs from those of its inputs that are present.
  core_graph replacement{};

  /// Throws `error`, and never `unsupported`, since the node's own rule is no alternative.
  values apply(const call& arguments) const {
    if (!refusal_cause.empty()) fail(refusal_cause);
    values inputs = arguments.inputs();
    inputs.erase_if([](const value& input) { return !input; });
    try {
      return clone_into(arguments.owner(), replacement, inputs);
    } catch (const error& cause) {
      fail(cause.what());
    }
  }
};

template <class Traits>
bool has_import_overrides(const graph<Traits>& model) {
  for (const node_id id : model.ops()) {
    if (model[id].import_override) return true;
  }
  return false;
}

}  // namespace nnx::detail

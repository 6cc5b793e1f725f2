#pragma once

#include <nnx/ir/builder.hpp>
#include <nnx/passes/size_tracing/axis_factors.hpp>

namespace nnx::detail {

/// A core op that is about to be added with resized inputs, and its counterpart in the import with the original shapes.
struct resized_op {
  const op& operation;
  /// The new inputs. Adapting the op replaces some of them.
  values inputs;
  const core_graph& original_graph;
  const core_node& original_node;
  /// For each node of `original_graph`, whether it depends on no input's data.
  const vec<bool>& is_constant_expression;
  const merged_axis_table& merged_axes;

  bool has_input(size_t index) const {
    return index < inputs.size() && inputs[index] && index < original_node.inputs.size() && original_node.inputs[index];
  }
  const fact& get_original_input(size_t index) const { return original_graph[original_node.inputs[index]].known; }
  const fact& get_original_output() const { return original_node.outputs[0].known; }

  /// The factors of each axis of an input. Empty if it is omitted or cannot be traced.
  vec<factor_list> get_axes(size_t index) const {
    return has_input(index) ? merged_axes.get_axes(get_original_input(index), inputs[index].known())
                            : vec<factor_list>();
  }
  bool is_resized(size_t index) const {
    return has_input(index) && merged_axes.is_resized(get_original_input(index), inputs[index].known());
  }

  /// Whether an input is a constant that does not follow the input shapes.
  bool is_fixed(size_t index) const {
    if (!has_input(index) || is_resized(index) || !is_constant_expression[original_node.inputs[index].node])
      return false;
    const tensor& original = get_original_input(index).constant;
    return !original || (inputs[index].is_constant() && are_identical(original, inputs[index].constant()));
  }

  /// For each element of a list of sizes or bounds, its value if it is the same integer as before.
  vec<std::optional<int64_t>> get_fixed_elements(size_t index) const {
    if (!has_input(index) || !inputs[index].known().is_small() || !get_original_input(index).is_small()) return {};
    const dims original = get_original_input(index).elements();
    vec<std::optional<int64_t>> fixed;
    for (const dim& element : inputs[index].known().elements()) {
      const bool is_same = element.is_static() && fixed.size() < original.size() && element == original[fixed.size()];
      fixed.push_back(is_same ? std::optional(element.value()) : std::nullopt);
    }
    return fixed;
  }

  /// The start of a message about an input that has changed.
  std::string describe_change(size_t index = 0) const {
    return cat("its input changes from ", get_original_input(index).type(), " to ", inputs[index].known().type());
  }
};

}  // namespace nnx::detail

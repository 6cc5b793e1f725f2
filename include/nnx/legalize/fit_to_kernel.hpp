#pragma once

#include <nnx/legalize/kernel_table.hpp>
#include <nnx/legalize/promote_types.hpp>
#include <nnx/legalize/reduce_rank.hpp>

namespace nnx::detail {

/// Checks the `inputs` and first `output` of a target op that an export rule emits for `node`. Returns no values if
/// they meet `constraints`. Otherwise returns the results of `node`, computed in a supported element type or at a lower
/// rank. Throws `unsupported` if that is not possible.
inline values fit_to_kernel(const node_call& node, std::string_view runtime_name,
                            const vec<kernel_constraint>& constraints, const values& inputs, value output) {
  for (const kernel_constraint& constraint : constraints) {
    const bool is_output = constraint.operand == kernel_constraint::first_output;
    const value operand = is_output ? output : call(node.owner(), inputs)[constraint.operand];
    if (!operand || !operand.known().is_tensor()) continue;
    const element_type type = operand.element();
    if (type != element_type::unknown && !constraint.types.contains(type)) {
      // Casting the node's inputs has no effect on a type that the export rule itself introduced.
      const bool is_input_type =
          std::ranges::any_of(node.inputs(), [&](const value& input) { return input && input.element() == type; });
      const auto promoted_type = find_promoted_type(node.node().op, type, constraint.types);
      if (!is_input_type || !promoted_type || !node.bodies().empty())
        decline(runtime_name, " has no ", constraint.op_name, " kernel for ", type);
      return compute_in_type(node, type, *promoted_type);
    }
    if (operand.known().has_rank() && operand.rank() > constraint.max_rank) {
      values results = reduce_rank(node, constraint.max_rank);
      if (results.empty()) {
        decline(runtime_name, " has no ", constraint.op_name, " kernel for rank ", operand.rank(), "; the maximum is ",
                constraint.max_rank);
      }
      return results;
    }
  }
  return {};
}

}  // namespace nnx::detail

#pragma once

#include <nnx/ops/custom.hpp>
#include <nnx/ops/foreign.hpp>
#include <nnx/passes/rewrite.hpp>

namespace nnx {

/// Replaces each op that nnx does not know by a custom op with the same name and attributes.
struct keep_unsupported {
  using dialect = core_traits;
  static constexpr std::string_view name = "keep_unsupported";

  bool operator()(core_graph& model, report& conversion_report) const {
    const auto make_custom_op = [&](const node_call& node) -> patch {
      const auto* foreign = node.as<ops::foreign>();
      if (foreign == nullptr || foreign->status != ops::foreign::state::unknown || !foreign->portable_attributes ||
          !node.bodies().empty())
        return {};
      facts output_types;
      for (const output_slot& output : node.node().outputs) output_types.emplace_back(output.known.type());
      conversion_report.note(cat(escape_control_characters(foreign->type),
                                 " is written as a custom op, for which the runtime needs a custom kernel"));
      return node.owner().add(ops::custom{foreign->type, *foreign->portable_attributes, output_types}, node.inputs());
    };
    // A foreign op has the name of its source op, so the rule has no op names.
    const rewrite_rule rule{.name = name, .op_names = {}, .apply = make_custom_op};
    return apply_rules(model, std::span(&rule, 1));
  }
};

}  // namespace nnx

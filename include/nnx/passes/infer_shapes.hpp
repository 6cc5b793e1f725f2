#pragma once

#include <map>
#include <nnx/ir/clone.hpp>
#include <nnx/ops/foreign.hpp>
#include <nnx/passes/pass.hpp>

namespace nnx {

/// Computes the types of an op's outputs from its inputs.
using shape_function = std::function<facts(const operands&)>;

/// Refines the type of every value, and checks the types that the file declares. Throws `refusal` if an output depends
/// on a node whose inputs are invalid for its op.
struct infer_shapes {
  using dialect = core_traits;
  static constexpr std::string_view name = "infer_shapes";
  /// Shape functions for ops that nnx does not know, by the op name that `nnx inspect` shows.
  std::map<std::string, shape_function, std::less<>> functions{};
  /// Whether a wrongly declared type is an error. Runtimes tolerate it, so by default it is a note in the report.
  bool strict = false;

  void operator()(core_graph& model, report& conversion_report) const {
    bool has_new_function = false;
    for_each_graph(model, [&](core_graph& scope) {
      for (const node_id id : scope.ops()) has_new_function |= attach_function(scope[id]);
    });
    // Types were inferred as the nodes were added, so only a new shape function can refine them.
    if (has_new_function) {
      facts input_infos;
      for (const port& input : model.inputs()) input_infos.push_back(model[input.value].known);
      model = detail::specialize_graph(model, input_infos, {.keep_unreachable = true});
    }
    check_nodes_are_valid(model);
    const vec<std::string> mismatches = std::exchange(model.info.type_mismatches, {});
    if (mismatches.empty()) return;
    if (strict) fail("the model declares types that its ops contradict:\n  ", join(mismatches, "\n  "));
    const std::string suffix = mismatches.size() > 1 ? cat(" (and ", mismatches.size() - 1, " more like it)") : "";
    conversion_report.note(cat(mismatches.front(), suffix, "; the inferred type is used"));
  }

 private:
  /// Returns whether `functions` has an entry for the node's op.
  bool attach_function(core_node& node) const {
    const auto* foreign = node.op.as<ops::foreign>();
    const auto entry = foreign != nullptr ? functions.find(foreign->type) : functions.end();
    if (entry == functions.end()) return false;
    ops::foreign updated = *foreign;
    updated.type_rule = entry->second;
    node.op = updated;
    return true;
  }

  static void check_nodes_are_valid(const core_graph& model) {
    const vec<bool> is_reachable = detail::find_reachable_nodes(model);
    vec<blocker> blockers;
    for (const node_id id : model.ops()) {
      const auto* foreign = model[id].op.as<ops::foreign>();
      if (is_reachable[id] && foreign != nullptr && foreign->status == ops::foreign::state::invalid)
        blockers.push_back({model[id].description(), foreign->reason});
    }
    if (!blockers.empty())
      throw refusal("infer the shapes", std::move(blockers),
                    "Check the model, and any shapes given with --shape. If a constant holds the old size, export the "
                    "model again with the new shapes.");
  }
};

}  // namespace nnx

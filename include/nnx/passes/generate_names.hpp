#pragma once

#include <nnx/graph/names.hpp>
#include <nnx/passes/pass.hpp>

namespace nnx {

/// Gives each value a unique name that is legal in its dialect. A port keeps its name if that is legal; otherwise the
/// report's `renamed_ports` has the change.
struct generate_names {
  using dialect = any_dialect;
  static constexpr std::string_view name = "generate_names";
  /// Whether intermediate values that already have a name are also named after their ops: `conv`, `conv_2`.
  bool replace_existing = false;

  template <class Traits>
  void operator()(graph<Traits>& model, report& conversion_report) const {
    if (replace_existing) {
      for_each_graph(model, [](graph<Traits>& scope) {
        for (const node_id id : scope.nodes()) {
          for (output_slot& output : scope[id].outputs) output.name.clear();
        }
      });
    }
    for (port_change& change : assign_names(model)) conversion_report.renamed_ports.push_back(std::move(change));
  }
};

}  // namespace nnx

#pragma once

#include <nnx/formats/tflite/workarounds/branches.hpp>

namespace nnx::formats::tflite {

/// Lowers a `loop` node to WHILE, with an iteration counter of `counter_type`.
inline values make_while(const node_call& node, element_type counter_type) {
  return while_loop_builder(node, counter_type)
      .make_loop(
          [](const values& inputs, const facts& types, vec<core_graph> bodies) {
            return make_target_op<tflite_traits>({"WHILE"}, inputs, types, std::move(bodies));
          },
          [](value x, value sizes, const fact& type) { return make_builtin_op("RESHAPE", {x, sizes}, type); });
}

inline values export_branch(const target_node& node) {
  for (const core_graph& body : node.bodies()) require_only_tensors(body);
  if (values results = guard_branches(node); !results.empty()) return results;
  const value condition = node[0];
  return emit(node, "IF", {condition});
}

inline void add_control_rules(export_table& table) {
  table.add({{"loop", [](const target_node& node) { return make_while(node, element_type::i64); }},
             {"branch", export_branch}});
}

}  // namespace nnx::formats::tflite

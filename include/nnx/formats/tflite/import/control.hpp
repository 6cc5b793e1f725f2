#pragma once

#include <nnx/formats/tflite/import/rule.hpp>

namespace nnx::formats::tflite {

/// Body 0 computes the condition, and body 1 the next state. The condition is inlined once before the loop, and again
/// at the end of each iteration.
inline values import_while(const source_node& node) {
  const auto make_condition = [&](builder& build, const values& state) {
    return reshape_to_scalar(clone_into(build, node.bodies()[0], state, {.keep_names = false})[0]);
  };
  vec<core_graph> bodies(1);
  builder body_builder(bodies[0]);
  body_builder.input({}, {element_type::i64, dims{}});      // the iteration index
  body_builder.input({}, {element_type::boolean, dims{}});  // the condition
  // Shapes may change between iterations, so the loop op infers them.
  values state;
  for (const value& initial_value : node.inputs())
    state.push_back(body_builder.input({}, {initial_value.element(), std::nullopt}));
  state = clone_into(body_builder, node.bodies()[1], state);
  body_builder.output({}, make_condition(body_builder, state));
  for (const value& next_value : state) body_builder.output({}, next_value);
  bodies[0].eliminate_dead_nodes();
  // There is no maximum iteration count.
  values inputs{value(), make_condition(node.owner(), node.inputs())};
  inputs.append(node.inputs());
  return node.owner().add(ops::loop{static_cast<int64_t>(node.size())}, inputs, std::move(bodies));
}

inline void add_control_rules(import_table& table) {
  table.add({
      {"WHILE", import_while},
      {"IF",
       [](const source_node& node) {
         return node.owner().add(ops::branch{}, node.inputs(), node.bodies(), node.size() - 1);
       }},
      {"STABLEHLO_COMPOSITE",
       [](const source_node& node) {
         return clone_into(node.owner(), node.bodies()[0], node.inputs(), {.keep_names = false});
       }},
  });
}

}  // namespace nnx::formats::tflite

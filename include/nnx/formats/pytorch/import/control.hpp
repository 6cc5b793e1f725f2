#pragma once

#include <nnx/formats/pytorch/import/rule.hpp>

/// The higher-order ops. Their arguments have no names, and the reader has made each item an input of the node.
namespace nnx::formats::pytorch {

/// The inputs of the list argument at `position`, not counting the graphs.
inline values get_positional_inputs(const source_node& node, size_t position) {
  for (const argument& provided : node.op.arguments) attribute_tracker::record_read(&provided);
  values inputs;
  for (const operand& item : node.op.arguments[position].items)
    inputs.push_back(node.inputs_and_captures()[item.input_index]);
  return inputs;
}

inline void check_signature(const source_node& node, size_t body_count, size_t argument_count) {
  if (node.bodies().size() != body_count || node.op.arguments.size() != argument_count) {
    decline("it has ", count_of(node.bodies().size(), "graph"), " and ",
            count_of(node.op.arguments.size(), "other argument"), "; nnx supports ", body_count, " and ",
            argument_count);
  }
}

inline values call_body(const source_node& node, size_t index, builder& build, values arguments) {
  arguments.append(node.captures());
  return clone_into(build, node.bodies()[index], arguments, {.keep_names = false});
}

inline values import_cond(const source_node& node) {
  check_signature(node, 2, 2);
  values inputs{cast_to(get_positional_inputs(node, 0)[0], element_type::boolean)};
  inputs.append(node.captures());
  return node.owner().add(ops::branch{}, inputs, node.bodies(), node.captures().size());
}

/// The condition is inlined once before the loop, and again at the end of each iteration.
inline values import_while_loop(const source_node& node) {
  check_signature(node, 2, 2);
  const values initial_state = get_positional_inputs(node, 0);
  const auto make_condition = [&](builder& build, const values& state) {
    return reshape_to_scalar(call_body(node, 0, build, state)[0]);
  };
  vec<core_graph> bodies(1);
  builder body(bodies[0], folding::small, &node.owner());
  body.input({}, {element_type::i64, dims{}});      // the iteration index
  body.input({}, {element_type::boolean, dims{}});  // the condition
  values state;
  for (const value& initial_value : initial_state) state.push_back(body.input({}, initial_value.known().type()));
  state = call_body(node, 1, body, state);
  body.output({}, make_condition(body, state));
  for (const value& next_value : state) body.output({}, next_value);
  bodies[0].eliminate_dead_nodes();
  values inputs{value(), make_condition(node.owner(), initial_state)};
  inputs.append(initial_state);
  inputs.append(body.get_captures());
  return node.owner().add(ops::loop{std::ssize(initial_state)}, inputs, std::move(bodies), body.get_captures().size());
}

/// Calls the body on the state and on one slice of each of `sequences` at a time.
inline values make_scan(const source_node& node, const values& initial_state, const values& sequences) {
  return counted_loop(make_dim(sequences[0], 0), initial_state, [&](value iteration, values arguments) {
    for (const value& sequence : sequences) arguments.push_back(make_gather(sequence, 0, iteration));
    return call_body(node, 0, iteration.owner(), arguments);
  });
}

inline values import_scan(const source_node& node) {
  check_signature(node, 1, 3);
  return make_scan(node, get_positional_inputs(node, 0), get_positional_inputs(node, 1));
}

inline values import_map(const source_node& node) {
  check_signature(node, 1, 2);
  return make_scan(node, {}, get_positional_inputs(node, 0));
}

inline void add_control_rules(import_table& table) {
  table.add({{"higher_order.cond", import_cond},
             {"higher_order.while_loop", import_while_loop},
             {"higher_order.scan", import_scan},
             {"higher_order.map_impl", import_map}});
}

}  // namespace nnx::formats::pytorch

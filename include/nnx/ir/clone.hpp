#pragma once

#include <algorithm>
#include <nnx/ir/builder.hpp>
#include <nnx/ir/interpreter.hpp>
#include <string>
#include <utility>

namespace nnx {

/// Options of `clone_into`.
struct clone_options {
  /// Whether unnamed copies receive the names of the original values.
  bool keep_names = true;
  /// Whether a node whose type rule fails keeps its original output types. A body may never execute with the shapes for
  /// which it is cloned.
  bool tolerate_type_errors = false;
  /// Whether nodes on which no output depends are cloned too.
  bool keep_unreachable = false;
};

/// Returns the name of `x`, which may be empty.
inline const std::string& get_value_name(value x) { return x.owner().target()[x.id()].name; }

namespace detail {

/// Names `x`, unless it is omitted, already named or a graph input.
inline void name_if_unnamed(value x, const std::string& name) {
  if (!x) return;
  std::string& current_name = x.owner().target()[x.id()].name;
  if (current_name.empty() && x.producer().kind != role::input) current_name = name;
}

}  // namespace detail

/// Clones the nodes of the compact graph `original` into `build`, with `inputs` for its inputs, and returns its
/// outputs. Types are inferred and constants are folded again. Inlining, loop unrolling and shape inference all use
/// this.
inline values clone_into(builder& build, const core_graph& original, const values& inputs,
                         const clone_options& options = {}) {
  if (inputs.size() != original.inputs().size()) {
    fail("the body has ", count_of(original.inputs().size(), "input"), ", but receives ", inputs.size());
  }
  const vec<bool> reachable = detail::find_reachable_nodes(original);
  const source_location_ptr outer_source = build.source;
  vec<values> clones(original.size());
  for (size_t i = 0; i < inputs.size(); ++i) clones[original.inputs()[i].value.node] = {inputs[i]};
  for (const node_id id : original.nodes()) {
    const core_node& node = original[id];
    if (node.kind == role::input || (!reachable[id] && !options.keep_unreachable)) continue;
    values arguments;
    for (const value_id input : node.inputs) arguments.push_back(input ? clones[input.node][input.port] : value());
    build.source = node.source ? node.source : outer_source;
    try {
      clones[id] = node.kind == role::constant ? values{build.constant(node.outputs[0].known.constant)}
                                               : build.add(node.op, arguments, node.bodies, node.captures);
    } catch (const error& cause) {
      const bool is_unsupported = dynamic_cast<const unsupported*>(&cause) != nullptr;
      if (reachable[id] && !options.tolerate_type_errors && !is_unsupported)
        fail(node.description(), ": ", cause.what());
      facts original_results;
      for (const output_slot& slot : node.outputs) original_results.push_back(slot.known);
      clones[id] = build.add_typed(node.op, arguments, original_results, node.bodies, node.captures);
    }
    for (size_t i = 0; options.keep_names && i < std::min(node.outputs.size(), clones[id].size()); ++i) {
      detail::name_if_unnamed(clones[id][i], node.outputs[i].name);
    }
  }
  build.source = outer_source;
  values outputs;
  for (const port& out : original.outputs()) outputs.push_back(clones[out.value.node][out.value.port]);
  return outputs;
}

namespace detail {

/// Erases the unused intermediate nodes that rules built. Nodes whose outputs the source model named are retained.
inline void erase_unnamed_dead_nodes(core_graph& model) {
  const auto is_named = [](const output_slot& slot) { return !slot.name.empty(); };
  for (node_id id = model.size(); id-- > 0;) {
    const auto& slots = model[id].outputs;
    if (model.is_unused(id) && std::ranges::none_of(slots, is_named)) model.erase_if_unused(id);
  }
  model.compact();
}

/// Returns a copy of `original` that is specialized for the input types and constants in `inputs`.
inline core_graph specialize_graph(const core_graph& original, const facts& inputs, const clone_options& options) {
  if (inputs.size() != original.inputs().size())
    fail("the body has ", count_of(original.inputs().size(), "input"), ", but receives ", inputs.size());
  core_graph result;
  result.info = original.info;
  builder build(result);
  values parameters;
  for (size_t i = 0; i < inputs.size(); ++i) {
    parameters.push_back(build.input(original.inputs()[i].name, inputs[i]));
    result.input(i).initial_value = original.inputs()[i].initial_value;
  }
  const values results = clone_into(build, original, parameters, options);
  for (size_t i = 0; i < results.size(); ++i) {
    port out = original.outputs()[i];
    out.value = results[i].id();
    result.add_output(std::move(out));
  }
  if (options.keep_unreachable) {
    erase_unnamed_dead_nodes(result);
  } else {
    result.eliminate_dead_nodes();
  }
  return result;
}

}  // namespace detail

}  // namespace nnx

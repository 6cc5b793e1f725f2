#pragma once

#include <nnx/formats/tflite/export/rule.hpp>

/// LiteRT's IF has two faults, and extra operands avoid both.
///
/// - It prepares both branches, and fails if the shapes are invalid for the branch that will not run. It defers
///   preparing the ops after a RESHAPE to a computed shape, so each dynamic operand goes through such a RESHAPE.
/// - It crashes if a branch computes an output from constants while it is prepared. Each constant output is therefore
///   passed in as an operand.
namespace nnx::formats::tflite {

/// Rebuilds `body` with one input for each of `operands`. These are the captures, the shapes of the dynamic captures,
/// and the constant outputs of both branches. `constant_index` is the index of this branch's first constant, and is
/// advanced past its last.
inline core_graph guard_branch(const core_graph& body, const values& operands, size_t& constant_index) {
  core_graph result;
  builder build(result);
  const size_t capture_count = body.inputs().size();
  values parameters;
  for (const value& operand : operands) {
    // The extra operands get only their types, so that they are not folded.
    const bool is_capture = parameters.size() < capture_count;
    parameters.push_back(build.input({}, is_capture ? operand.known() : fact(operand.known().type())));
  }
  values captures(parameters.begin(), parameters.begin() + capture_count);
  for (size_t shape_index = capture_count; value& x : captures) {
    if (!x.known().is_static()) x = make_builtin_op("RESHAPE", {x, parameters[shape_index++]}, x.known());
  }
  const values outputs = clone_into(build, body, captures, {.tolerate_type_errors = true});
  for (size_t i = 0; i < outputs.size(); ++i)
    build.output({}, nnx::detail::get_output_info(body, i).constant ? parameters[constant_index++] : outputs[i]);
  result.eliminate_dead_nodes();
  return result;
}

/// Lowers a `branch` node to an IF with the extra operands. Returns no values if it needs none.
inline values guard_branches(const node_call& node) {
  values operands = node.captures();
  for (const value& capture : node.captures()) {
    if (!capture.known().is_static()) operands.push_back(cast_to_i32(make_shape(capture)));
  }
  size_t constant_index = operands.size();
  for (const core_graph& body : node.bodies()) {
    for (const port& output : body.outputs()) {
      if (const tensor& content = body[output.value].known.constant) operands.push_back(node.owner().constant(content));
    }
  }
  const size_t operand_count = operands.size();
  if (operand_count == node.captures().size()) return {};
  vec<core_graph> bodies;
  for (const core_graph& body : node.bodies()) bodies.push_back(guard_branch(body, operands, constant_index));
  facts output_types;
  for (const output_slot& slot : node.node().outputs) output_types.push_back(slot.known);
  const value condition = node[0];
  operands.insert(operands.begin(), condition);
  return make_target_op<tflite_traits>({"IF"}, operands, output_types, std::move(bodies), operand_count);
}

}  // namespace nnx::formats::tflite

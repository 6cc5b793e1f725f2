#pragma once

#include <algorithm>
#include <nnx/formats/onnx/import/rule.hpp>

namespace nnx::formats::onnx {

inline const core_graph& get_body(const source_node& node, std::string_view key) {
  return node.bodies()[node.op.get_body_index(key)];
}

/// The inputs of a control-flow op or of its body end with the captures of `node`.
inline values append_captures(values inputs, const source_node& node) {
  inputs.append(node.captures());
  return inputs;
}

inline values import_if(const source_node& node) {
  node.set_preservation(preservation_policy::never);
  return node.owner().add(ops::branch{}, append_captures({node[0]}, node),
                          {get_body(node, "then_branch"), get_body(node, "else_branch")}, node.captures().size());
}

/// The first two inputs of a Loop body are the iteration number and the condition. The core passes scalars, but
/// runtimes pass the shape [1] to a body that declares rank 1. Returns a body that reshapes them accordingly.
inline core_graph adapt_to_scalar_loop_inputs(const core_graph& body) {
  const auto is_declared_as_list = [&](size_t index) {
    return body.inputs()[index].declared_type.has_rank() && body.inputs()[index].declared_type.rank() == 1;
  };
  if (!is_declared_as_list(0) && !is_declared_as_list(1)) return body;
  constexpr std::array scalar_types{element_type::i64, element_type::boolean};
  core_graph wrapper;
  builder build(wrapper);
  values arguments;
  for (const port& input : body.inputs()) {
    const size_t index = arguments.size();
    const bool is_scalar = index < scalar_types.size();
    const value parameter =
        build.input(input.name, is_scalar ? fact(scalar_types[index], dims{}) : body[input.value].known);
    arguments.push_back(is_scalar && is_declared_as_list(index) ? make_reshape(parameter, {1}) : parameter);
  }
  for (const value& result : clone_into(build, body, arguments, {.tolerate_type_errors = true}))
    build.output({}, result);
  wrapper.eliminate_dead_nodes();
  return wrapper;
}

/// After zero iterations, a scan output has the dimensions that the body declares, even if they cannot be inferred.
inline value apply_declared_empty_shape(value scan_output, const tensor_type& declared) {
  if (!declared.has_rank() || !scan_output.known().has_rank() || scan_output.rank() != declared.rank() + 1)
    return scan_output;
  const auto is_only_declared = [&](int64_t axis) {
    return axis > 0 && !scan_output.size(axis).is_static() && declared.size(axis - 1).is_static();
  };
  const integers axes = make_index_range(0, scan_output.rank());
  if ((scan_output.size(0) - 1).is_non_negative() || std::ranges::none_of(axes, is_only_declared)) return scan_output;
  const value is_empty = ops::equal(make_dim(scan_output, 0), 0.0);
  vec<size_segment> sizes;
  for (const int64_t axis : axes) {
    const value size = make_dim(scan_output, axis);
    sizes.emplace_back(is_only_declared(axis)
                           ? where(is_empty, scan_output.owner().make_i64_list({declared.size(axis - 1).value()}), size)
                           : size);
  }
  return make_dynamic_reshape(scan_output, sizes);
}

inline values import_loop(const source_node& node) {
  node.set_preservation(preservation_policy::never);
  const value max_iteration_count = node[0];
  const value condition = node[1] && node[1].known().has_rank() ? reshape_to_scalar(node[1]) : node[1];
  const values carried = node.inputs(2);
  values inputs{max_iteration_count, condition};
  inputs.append(carried);
  const core_graph& body = get_body(node, "body");
  values results = node.owner().add(ops::loop{std::ssize(carried)}, append_captures(inputs, node),
                                    {adapt_to_scalar_loop_inputs(body)}, node.captures().size());
  // The body's first output is the condition, which the node does not return.
  for (size_t i = carried.size(); i < results.size(); ++i)
    results[i] = apply_declared_empty_shape(results[i], body.outputs()[i + 1].declared_type);
  return results;
}

/// Builds the loop of a Scan `node`. `inputs` are the initial states, and then the tensors to scan.
inline values make_scan_loop(const source_node& node, const values& inputs) {
  const int64_t scan_input_count = node.op.get_int("num_scan_inputs");
  if (scan_input_count <= 0 || scan_input_count > std::ssize(inputs))
    fail("num_scan_inputs is ", scan_input_count, "; expected 1 to ", inputs.size());
  const values states(inputs.begin(), inputs.end() - scan_input_count);
  const auto get_entry_or_zero = [&](std::string_view key, size_t index) {
    const integers entries = node.op.get_ints(key);
    return index < entries.size() ? entries[index] : 0;
  };
  values scan_inputs(inputs.end() - scan_input_count, inputs.end());
  for (size_t i = 0; i < scan_inputs.size(); ++i) {
    scan_inputs[i] = move_axis(scan_inputs[i], get_entry_or_zero("scan_input_axes", i), 0);
    if (get_entry_or_zero(node.op.version < 9 ? "directions" : "scan_input_directions", i) != 0)
      scan_inputs[i] = make_reverse(scan_inputs[i], 0);
  }
  values results = counted_loop(make_dim(scan_inputs[0], 0), states, [&](value iteration, values arguments) {
    for (const value& scan_input : scan_inputs) arguments.push_back(make_gather(scan_input, 0, iteration));
    return clone_into(iteration.owner(), get_body(node, "body"), append_captures(arguments, node));
  });
  for (size_t i = 0; i + states.size() < results.size(); ++i) {
    value& scan_output = results[states.size() + i];
    const int64_t axis = get_entry_or_zero("scan_output_axes", i);
    if (get_entry_or_zero("scan_output_directions", i) != 0) scan_output = make_reverse(scan_output, 0);
    if (axis != 0) scan_output = move_axis(scan_output, 0, axis);
  }
  return results;
}

inline values import_scan(const source_node& node) {
  node.set_preservation(preservation_policy::always);
  if (node.op.version >= 9) return make_scan_loop(node, node.inputs());
  // In opset 8, the first input is `sequence_lens`, and every other input and output has a leading batch axis.
  if (node[0]) decline("nnx does not support the input sequence_lens of Scan in opset ", node.op.version);
  return counted_loop(make_dim(node[1], 0), {}, [&](value batch_index, const values& /*carried*/) {
    values sample_inputs;
    for (const value& input : node.inputs(1)) sample_inputs.push_back(make_gather(input, 0, batch_index));
    return make_scan_loop(node, sample_inputs);
  });
}

inline void add_control_rules(import_table& table) {
  table.add({{"If", import_if}, {"Loop", import_loop}, {"Scan", import_scan}});
}

}  // namespace nnx::formats::onnx

#pragma once

#include <nnx/formats/openvino/export/rule.hpp>
#include <nnx/formats/openvino/workarounds/control_flow.hpp>
#include <nnx/legalize/lowering/while_loop.hpp>
#include <nnx/passes/unroll_loops.hpp>

namespace nnx::formats::openvino {

/// Returns the values that stand for the node's captures in `body`. A constant is copied into the body, so that the
/// runtime sees its value. Any other capture is appended to `layer_inputs` and to `map`, even if the layer already has
/// that input, because the runtime maps each input at most once.
inline values bind_captures(const target_node& node, builder& body, values& layer_inputs, port_map& map) {
  values arguments;
  for (const value& capture : node.captures()) {
    if (capture.is_constant()) {
      arguments.push_back(body.constant(capture.constant()));
      continue;
    }
    arguments.push_back(body.input({}, capture.known().type()));
    map.inputs.push_back({std::ssize(layer_inputs), std::ssize(body.target().inputs()) - 1});
    layer_inputs.push_back(capture);
  }
  return arguments;
}

inline values export_branch(const target_node& node) {
  // `require_static_ranks` has accepted only unused outputs without a rank, and the runtime rejects even those.
  const facts types = node.get_output_types();
  integers ports = make_index_range(0, std::ssize(types));
  ports.erase_if([&](int64_t port) { return !types[port].has_rank(); });
  op if_op = make_op("If", 8);
  values inputs{reshape_to_scalar(node[0])};
  vec<core_graph> bodies(2);
  for (size_t i = 0; i < bodies.size(); ++i) {
    lowering::require_only_tensors(node.bodies()[i]);
    builder body(bodies[i]);
    port_map& map = if_op.port_maps.emplace_back();
    const values arguments = bind_captures(node, body, inputs, map);
    const values results = clone_into(body, node.bodies()[i], arguments, {.tolerate_type_errors = true});
    for (const int64_t port : ports) {
      map.outputs.push_back({std::ssize(map.outputs), std::ssize(map.outputs)});
      body.output({}, results[port]);
    }
    bodies[i].eliminate_dead_nodes();
  }
  const values layer_results =
      copy_dynamic_results(make_target_op<openvino_traits>(if_op, inputs, permute(types, ports), std::move(bodies)));
  values results(types.size());
  for (size_t i = 0; i < ports.size(); ++i) results[ports[i]] = layer_results[i];
  return results;
}

/// The new body's inputs are the iteration number, the loop-carried values and the captures. Its outputs are the
/// condition, the loop-carried values and the scan outputs.
inline values export_loop(const target_node& node) {
  constexpr int64_t unlimited_iterations = -1;
  const core_graph& source_body = node.bodies()[0];
  lowering::require_only_tensors(source_body);
  const value iteration_limit = node[0];
  const value initial_condition = node[1];
  const int64_t carried_count = node.op<ops::loop>().carried_count;
  const auto get_parameter = [&](int64_t index) -> const fact& {
    return source_body[source_body.inputs()[index].value].known;
  };
  const value true_constant = node.owner().constant(tensor::scalar(true));
  // A negative limit means zero iterations in the core op, and no limit in the runtime.
  values inputs{iteration_limit ? ops::max(reshape_to_scalar(saturate_i64_input(iteration_limit)), 0.0)
                                : make_i64_scalar(node, unlimited_iterations),
                initial_condition ? reshape_to_scalar(initial_condition) : true_constant};
  vec<core_graph> bodies(1);
  builder body(bodies[0]);
  port_map map{.inputs = {{port_map_entry::no_port, 0}}, .outputs = {{port_map_entry::no_port, 0}}};
  // The condition is true whenever the body runs.
  const int64_t condition_rank = get_parameter(1).has_rank() ? get_parameter(1).rank() : 0;
  values arguments{body.input({}, get_parameter(0).type()),
                   unsqueeze_to_rank(body.constant(true_constant.constant()), condition_rank)};
  for (int64_t i = 0; i < carried_count; ++i) {
    inputs.push_back(node[2 + i]);
    arguments.push_back(body.input({}, get_parameter(2 + i).type()));
    map.inputs.push_back({.external_index = 2 + i, .internal_index = 1 + i, .back_edge = 1 + i});
  }
  arguments.append(bind_captures(node, body, inputs, map));
  const values results = clone_into(body, source_body, arguments, {.tolerate_type_errors = true});
  body.output({}, reshape_to_scalar(results[0]));
  for (int64_t i = 1; i < std::ssize(results); ++i) {
    const bool is_scan_output = i > carried_count;
    body.output(
        {}, is_scan_output ? make_unsqueeze(results[i], {0}) : detach_loop_carried_value(results[i], arguments[1 + i]));
    map.outputs.push_back({i - 1, i, is_scan_output ? std::optional(slice_parameters{}) : std::nullopt});
  }
  bodies[0].eliminate_dead_nodes();
  op loop_op = make_op("Loop", 5);
  loop_op.port_maps = {map};
  return copy_dynamic_results(
      make_target_op<openvino_traits>(loop_op, inputs, node.get_output_types(), std::move(bodies)));
}

/// OpenVINO has no sequences. Once a loop over them is unrolled, their elements are known and the sequence ops fold.
struct unroll_loop_over_sequences {
  static constexpr std::string_view op_names = "loop";

  patch operator()(const node_call& node) const {
    return lowering::has_only_tensors(node.bodies()[0]) ? patch{} : rules::unroll_loop{}(node);
  }
};

inline void add_control_exports(export_table& table) { table.add({{"branch", export_branch}, {"loop", export_loop}}); }

}  // namespace nnx::formats::openvino

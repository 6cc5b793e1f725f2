#pragma once

#include <nnx/formats/openvino/export/rule.hpp>
#include <nnx/passes/guard_loop.hpp>
#include <nnx/passes/rewrite.hpp>

namespace nnx::formats::openvino {

/// The CPU plugin has no tensors of dynamic rank.
inline values require_static_ranks(const target_node& node) {
  for (size_t i = 0; i < node.node().outputs.size(); ++i) {
    const output_slot& slot = node.node().outputs[i];
    if (slot.use_count > 0 && slot.known.is_tensor() && !slot.known.has_rank())
      decline_dynamic_shape("the rank of output ", i,
                            " is known only at run time, but OpenVINO's CPU plugin requires static ranks");
  }
  return {};
}

/// Loop copies the body's results to the next iteration's parameters one at a time. A `result` that shares memory with
/// another parameter could be overwritten before it is read, so it is copied first. `parameter` is its destination.
inline value detach_loop_carried_value(value result, value parameter) {
  const bool has_separate_buffer = is_one_of(result.producer().op.name(), "matmul conv tanh sigmoid");
  return result == parameter || result.is_constant() || has_separate_buffer ? result : make_fusion_barrier(result);
}

/// A dynamic result of If or Loop shares its memory with later tensors, and resizing those can free it before it is
/// read. The plugin resizes nothing ahead of a layer whose output shape depends on data, so each such result is copied
/// by a Slice with a computed end.
inline values copy_dynamic_results(values results) {
  for (value& x : results) {
    if (!x.known().has_rank() || x.known().is_static()) continue;
    const int64_t axis = std::ranges::find_if_not(x.shape(), &dim::is_static) - x.shape().begin();
    const value start = x.owner().make_i64_list({0});
    const value end = make_dim(x, axis) + 1;
    const value step = x.owner().make_i64_list({1});
    x = make_layer(make_op("Slice", 8), {x, start, end, step, x.owner().make_i64_list({axis})}, x.known().type());
  }
  return results;
}

/// The runtime gives wrong results for a loop that is statically known to run zero times, so such a loop is removed.
struct remove_skipped_loop {
  static constexpr std::string_view op_names = "loop";

  patch operator()(const node_call& node) const {
    const auto* loop = node.as<ops::loop>();
    const value iteration_limit = node[0];
    const value initial_condition = node[1];
    if (loop == nullptr || (iteration_limit.get_scalar().value_or(1) > 0 && initial_condition.get_scalar() != 0))
      return {};
    values inputs = node.inputs_and_captures();
    inputs[0] = make_i64_scalar(node, 0);
    return loop->decompose(call(node.owner(), inputs, node.bodies(), node.node().captures));
  }
};

/// After zero iterations, Loop returns the scan outputs of an earlier inference, and uninitialized memory for some
/// loop-carried values. So each loop that may not run is wrapped in a branch, whose else body returns the right values.
inline void guard_zero_iterations(core_graph& scope) {
  builder outer(scope);
  const node_id node_count = scope.size();
  for (node_id id = 0; id < node_count; ++id) {
    const auto* loop = scope[id].op.as<ops::loop>();
    if (loop == nullptr || scope[id].kind != role::op) continue;
    const node_call node(outer, id);
    const value iteration_limit = node[0];
    const bool has_ranks = std::ranges::all_of(
        scope[id].outputs, [](const output_slot& slot) { return slot.known.is_tensor() && slot.known.has_rank(); });
    outer.source = scope[id].source;
    values loop_inputs = node.inputs_and_captures();
    if (iteration_limit) loop_inputs[0] = saturate_i64_input(iteration_limit);
    const call guarded_loop(outer, loop_inputs, node.bodies(), scope[id].captures);
    const value should_run = make_loop_entry_condition(guarded_loop);
    if (!has_ranks || should_run.get_scalar() == 1) continue;
    const values results = guard_loop(guarded_loop, loop->carried_count, should_run, [&](const call& inner) {
      return inner.owner().add(*loop, inner.inputs_and_captures(), inner.bodies(), scope[id].captures);
    });
    for (std::uint32_t i = 0; i < results.size(); ++i) {
      name_if_unnamed(results[i], get_value_name(node.output(i)));
      scope.replace_uses({id, i}, results[i].id());
    }
  }
  if (scope.size() > node_count) scope.eliminate_dead_nodes();
}

}  // namespace nnx::formats::openvino

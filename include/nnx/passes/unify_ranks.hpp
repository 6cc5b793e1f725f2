#pragma once

#include <algorithm>
#include <nnx/analysis/branch_simulation.hpp>
#include <nnx/ops/control.hpp>
#include <nnx/ops/foreign.hpp>
#include <nnx/passes/guard_loop.hpp>
#include <nnx/passes/merge_duplicates.hpp>
#include <nnx/passes/rewrite.hpp>

namespace nnx {
namespace rules {

/// Moves the consumer of a branch into both bodies, if the rank of the branch's result differs between them. This
/// repeats for the next consumers until the ranks agree. Any op can be such a consumer, so it has no `op_names`.
/// If a later op is invalid for the rank that one body produces, every successful run takes the other body, which
/// then replaces the branch.
struct sink_into_branch {
  /// Each step copies the bodies, so their size is limited.
  static constexpr size_t max_body_op_count = 256;

  patch operator()(const node_call& node) const {
    if (node.as<ops::branch>() != nullptr && !node.node().outputs.empty() &&
        std::ranges::any_of(node.owner().get_outputs(node.output().id().node), has_branch_dependent_rank)) {
      const bool is_then_valid = detail::branch_simulation(node, 0).is_valid();
      if (is_then_valid != detail::branch_simulation(node, 1).is_valid()) {
        return clone_into(node.owner(), node.bodies()[is_then_valid ? 0 : 1], node.captures(),
                          {.keep_names = false, .tolerate_type_errors = true});
      }
    }
    const values& inputs = node.inputs_and_captures();
    const value* branch_result = std::ranges::find_if(inputs, has_branch_dependent_rank);
    const auto* foreign = node.as<ops::foreign>();
    if (branch_result == inputs.end() || (foreign != nullptr && !foreign->expand)) return {};
    const value condition = branch_result->input(0);
    const auto is_inlined = [&](value x) { return has_branch_dependent_rank(x) && x.input(0) == condition; };
    values captures;
    for (const value& input : inputs) {
      const values dependencies = is_inlined(input) ? call(node.owner(), input.producer()).captures() : values{input};
      for (const value& dependency : dependencies) {
        if (dependency && !captures.contains(dependency)) captures.push_back(dependency);
      }
    }
    vec<core_graph> bodies(2);
    for (size_t body_index = 0; body_index < 2; ++body_index) {
      builder body(bodies[body_index], folding::small, &node.owner());
      for (const value& captured : captures) body.capture(captured);
      values body_inputs;
      for (const value& input : inputs)
        body_inputs.push_back(is_inlined(input) ? inline_body(body, input, body_index) : body.capture(input));
      try {
        for (const value& result : body.add(node.node().op, body_inputs, node.bodies(), node.node().captures))
          body.output({}, result);
      } catch (const error&) {
        return {};  // the op does not accept the rank that this body produces
      }
      bodies[body_index].eliminate_dead_nodes();
      merge_duplicates{}(bodies[body_index]);
      if (op_count(bodies[body_index]) > max_body_op_count) return {};
      if (body_index == 1) captures = body.get_captures();
    }
    values branch_inputs{condition};
    branch_inputs.append(captures);
    return node.owner().add(ops::branch{}, branch_inputs, std::move(bodies), captures.size());
  }

 private:
  static bool has_branch_dependent_rank(value x) {
    if (x.get_producer_as<ops::branch>() == nullptr || x.known().has_rank() || !x.known().is_tensor()) return false;
    return std::ranges::all_of(x.producer().bodies, [&](const core_graph& body) {
      return detail::get_output_info(body, x.id().port).has_rank();
    });
  }

  /// Clones one body of the branch that produces `result` into `target`, and returns its counterpart of `result`.
  static value inline_body(builder& target, value result, size_t body_index) {
    values arguments = call(result.owner(), result.producer()).captures();
    for (value& argument : arguments) argument = target.capture(argument);
    return clone_into(target, result.producer().bodies[body_index], arguments,
                      {.keep_names = false, .tolerate_type_errors = true})[result.id().port];
  }
};

/// Peels the first iteration of a loop, if only that iteration changes the rank of a loop-carried value. If
/// the loop may run zero times, the result is a branch whose bodies differ in rank.
struct peel_first_iteration {
  static constexpr std::string_view op_names = "loop";

  patch operator()(const node_call& node) const {
    const auto* loop = node.as<ops::loop>();
    if (loop == nullptr || !has_varying_rank(node, loop->carried_count)) return {};
    const auto peel = [&](const call& operands) { return peel_loop(*loop, operands); };
    const value should_run = detail::make_loop_entry_condition(node);
    return should_run.get_scalar() == 1 ? peel(node) : detail::guard_loop(node, loop->carried_count, should_run, peel);
  }

 private:
  /// `node` must run at least once. Returns no values if later iterations change a rank too.
  static values peel_loop(const ops::loop& loop, const call& node) {
    const value max_iteration_count = node[0];
    const value condition = node[1];
    builder& outer = node.owner();
    // The body takes the iteration index, the condition and the carried values. It returns the condition, the carried
    // values and one element of each scan output.
    values arguments = node.inputs_and_captures();
    arguments[0] = outer.make_scalar(0, element_type::i64);
    if (!condition) arguments[1] = outer.constant(tensor::scalar(true));
    const values peeled_results =
        clone_into(outer, node.bodies()[0], arguments, {.keep_names = false, .tolerate_type_errors = true});
    arguments[0] = max_iteration_count ? max_iteration_count - 1 : value();
    std::copy_n(peeled_results.begin(), 1 + loop.carried_count, arguments.begin() + 1);
    values results = outer.add(loop, arguments, {offset_iteration_index(node.bodies()[0])}, node.captures().size());
    if (has_varying_rank(call(outer, results[0].producer()), loop.carried_count)) return {};
    for (auto i = static_cast<size_t>(loop.carried_count); i < results.size(); ++i) {
      const value first_element = peeled_results[1 + i];
      results[i] = make_concat({make_unsqueeze(first_element, {0}),
                                make_dynamic_reshape(results[i], {make_dim(results[i], 0), make_shape(first_element)})},
                               0);
    }
    return results;
  }

  static bool has_varying_rank(const call& loop, int64_t carried_count) {
    constexpr int64_t first_carried_input = 2;
    const core_graph& body = loop.bodies()[0];
    for (int64_t i = 0; i < carried_count; ++i) {
      const fact& info = body[body.inputs()[first_carried_input + i].value].known;
      if (info.is_tensor() && !info.has_rank()) return true;
    }
    return false;
  }

  /// A copy of a loop body that adds 1 to its iteration index.
  static core_graph offset_iteration_index(const core_graph& original) {
    core_graph result;
    builder body(result);
    values arguments;
    for (const port& input : original.inputs())
      arguments.push_back(body.input(input.name, original[input.value].known));
    arguments[0] = arguments[0] + 1;
    for (const value& output : clone_into(body, original, arguments, {.tolerate_type_errors = true}))
      body.output({}, output);
    result.eliminate_dead_nodes();
    return result;
  }
};

}  // namespace rules

/// Gives the results of branches and loops a static rank where it can, for runtimes that require one.
using unify_ranks = rewrite<rules::sink_into_branch, rules::peel_first_iteration>;

}  // namespace nnx

#pragma once

#include <algorithm>
#include <functional>
#include <limits>
#include <nnx/ir/clone.hpp>
#include <nnx/ops/body_types.hpp>
#include <nnx/ops/slicing.hpp>
#include <nnx/support/function_ref.hpp>
#include <string_view>
#include <utility>

namespace nnx {

namespace ops {

/// `branch(condition) {then} {else}` runs the first body if `condition`, a tensor of one element, is nonzero, and
/// otherwise the second. The inputs of both bodies are the captures. The outputs are those of the body that runs; both
/// bodies must have the same number of outputs.
struct branch {
  static constexpr std::string_view name = "branch";

  values fold(const call& in) const {
    const auto condition = in[0].get_scalar();
    return condition ? clone_into(in.owner(), in.bodies()[*condition != 0 ? 0 : 1], in.captures()) : values();
  }

  void specialize(const operands& in, vec<core_graph>& bodies) const {
    for (core_graph& body : bodies) body = detail::specialize_body(body, detail::get_input_infos(in, 1));
  }

  facts infer(const operands& in) const {
    const auto& bodies = in.bodies();
    if (bodies.size() != 2) fail("branch: the body count is ", bodies.size(), "; expected 2");
    if (bodies[0].outputs().size() != bodies[1].outputs().size())
      fail("branch: the bodies have ", bodies[0].outputs().size(), " and ", bodies[1].outputs().size(),
           " outputs; expected equal counts");
    facts results;
    for (size_t i = 0; i < bodies[0].outputs().size(); ++i) {
      results.emplace_back(join_types(detail::get_output_info(bodies[0], i), detail::get_output_info(bodies[1], i)));
    }
    return results;
  }

  tensors run(const kernel_call& in) const {
    return interpret(in.inputs.bodies()[in[0].item<int64_t>() != 0 ? 0 : 1], detail::get_input_tensors(in, 1),
                     in.remaining_budget);
  }

  /// Evaluates both bodies and selects between their outputs.
  values decompose(const call& in) const {
    const values then_results = clone_into(in.owner(), in.bodies()[0], in.captures(), {.keep_names = false});
    values results = clone_into(in.owner(), in.bodies()[1], in.captures(), {.keep_names = false});
    for (size_t i = 0; i < results.size(); ++i) {
      if (then_results[i].shape() != results[i].shape())
        decline("branch: output ", i, " has the shapes ", then_results[i].shape(), " and ", results[i].shape(),
                " in the two bodies; lowering to select needs equal shapes");
      results[i] = where(reshape_to_scalar(in[0]), then_results[i], results[i]);
    }
    return results;
  }
};

/// `loop(max_iterations?, condition?, carried...) {body}` runs its body while `condition` is true, at most
/// `max_iterations` times. `max_iterations` is an integer and `condition` a boolean, each of one element.
///
/// The body takes `(iteration, condition, carried...)` and then the captures; `iteration` is an `i64` scalar that
/// counts from 0. It returns `(condition, carried..., scan_outputs...)`. The outputs of the loop are the final carried
/// values, followed by each scan output stacked over the iterations along a new axis 0.
struct loop {
  static constexpr std::string_view name = "loop";
  /// The number of loop-carried values. Text form: `carried`.
  int64_t carried_count = 0;

  void attributes(attribute_visitor& visit) { visit("carried", carried_count); }

  /// Widens the types of the carried values until an iteration no longer changes them.
  void specialize(const operands& in, vec<core_graph>& bodies) const {
    if (bodies.size() != 1) fail("loop: the body count is ", bodies.size(), "; expected 1");
    if (carried_count < 0 || std::ssize(bodies[0].outputs()) <= carried_count ||
        std::ssize(in.all()) < first_carried + carried_count) {
      fail("loop: the carried value count is ", carried_count, ", but the loop has ", count_of(in.size(), "input"),
           " and its body has ", count_of(bodies[0].outputs().size(), "output"));
    }
    facts parameters = detail::get_input_infos(in, first_carried);
    for (int64_t i = 0; i < carried_count; ++i) parameters[i] = parameters[i].type();
    parameters.insert_all(parameters.begin(), {{element_type::i64, dims{}},
                                               {element_type::boolean, in.has(1) ? in[1].optional_shape : dims{}}});
    if (const int depth = get_loop_depth(bodies[0]) + 1; depth > max_loop_depth)
      decline("loop: the nesting depth is ", depth, "; the maximum is ", max_loop_depth);
    // A change can propagate to one more carried value in each round. To bound the time, all dimensions become dynamic
    // after `max_round_count` rounds, and all ranks unknown after one more.
    constexpr int max_round_count = 4;
    vec<vec<bool>> is_varying(carried_count, vec<bool>(max_tensor_rank));
    bool changed = true;
    for (int round = 0; changed; ++round) {
      for (int64_t i = 0; round >= max_round_count && i < carried_count; ++i) {
        fact unknown_type;
        if (round == max_round_count && parameters[first_carried + i].has_rank())
          unknown_type.optional_shape = make_unknown_dims(parameters[first_carried + i].rank());
        widen_type(parameters[first_carried + i], unknown_type, is_varying[i]);
      }
      core_graph specialized_body = detail::specialize_body(bodies[0], parameters);
      changed = false;
      for (int64_t i = 0; i < carried_count; ++i)
        changed |=
            widen_type(parameters[first_carried + i], detail::get_output_info(specialized_body, 1 + i), is_varying[i]);
      if (!changed) bodies[0] = std::move(specialized_body);
    }
  }

  facts infer(const operands& in) const {
    const core_graph& body = in.bodies()[0];
    const auto get_parameter = [&](size_t i) -> const fact& { return body[body.inputs()[i].value].known; };
    facts results;
    for (int64_t i = 0; i < carried_count; ++i)
      results.emplace_back(join_types(in[first_carried + i], get_parameter(first_carried + i)));
    const bool is_counted = in.has(0) && in[0].is_small() && has_no_early_exit(in);
    const dim iteration_count =
        is_counted && in[0].elements()[0].is_non_negative() ? in[0].elements()[0] : dim::unknown();
    for (size_t i = 1 + carried_count; i < body.outputs().size(); ++i) {
      fact& scan_output = results.emplace_back(detail::get_output_info(body, i).type());
      if (scan_output.optional_shape)
        scan_output.optional_shape->insert(scan_output.optional_shape->begin(), iteration_count);
    }
    return results;
  }

  tensors run(const kernel_call& in) const {
    const core_graph& body = in.inputs.bodies()[0];
    const int64_t iteration_limit = in.has(0) ? in[0].item<int64_t>() : unbounded;
    if (iteration_limit > in.remaining_budget.iterations && has_no_early_exit(in.inputs))
      fail("loop: the iteration count ", iteration_limit, " exceeds the iteration limit of ",
           in.remaining_budget.iterations);
    // The inputs of the body: the iteration number, the condition, the carried values and the captures.
    tensors state = detail::get_input_tensors(in, first_carried);
    state.insert_all(state.begin(), {tensor(), in.has(1) ? in[1] : tensor::scalar(true)});
    vec<tensors> scan_outputs(body.outputs().size() - 1 - carried_count);
    for (int64_t iteration = 0; iteration < iteration_limit && state[1].item<int64_t>() != 0; ++iteration) {
      in.remaining_budget.spend_iteration();
      state[0] = tensor::scalar(iteration);
      tensors next = interpret(body, state, in.remaining_budget);
      next[0] = next[0].with_shape(state[1].shape());
      std::copy_n(next.begin(), 1 + carried_count, state.begin() + 1);
      for (size_t i = 0; i < scan_outputs.size(); ++i)
        scan_outputs[i].push_back(run_node(unsqueeze{{0}}, {next[1 + carried_count + i]})[0]);
    }
    tensors results(state.begin() + first_carried, state.begin() + first_carried + carried_count);
    for (size_t i = 0; i < scan_outputs.size(); ++i) {
      results.push_back(scan_outputs[i].empty()
                            ? make_empty_scan_output(detail::get_output_info(body, 1 + carried_count + i))
                            : run_node(concat{}, scan_outputs[i])[0]);
    }
    return results;
  }

  /// Unrolls the loop. The iteration count and the condition of every iteration must be constants.
  values decompose(const call& in) const {
    const core_graph& body = in.bodies()[0];
    builder& build = in.owner();
    if (in[0] && !in[0].is_constant())
      decline("loop: the iteration count is known only at run time, so the loop cannot be unrolled");
    const int64_t iteration_limit = in[0] ? in[0].constant().item<int64_t>() : unbounded;
    values state = in.inputs_and_captures();
    if (!state[1]) state[1] = build.constant(tensor::scalar(true));
    if (state[1].get_scalar() != 0 && never_terminates_loop(body))
      check_unroll_limits(iteration_limit, estimate_unrolled_size(body, iteration_limit));
    vec<values> scan_outputs(body.outputs().size() - 1 - carried_count);
    for (int64_t iteration = 0; iteration < iteration_limit; ++iteration) {
      if (!state[1].is_constant())
        decline("loop: the condition of iteration ", iteration,
                " is known only at run time, so the loop cannot be unrolled");
      if (state[1].get_scalar() == 0) break;
      check_unroll_limits(iteration + 1, build.target().size());
      state[0] = build.constant(tensor::scalar(iteration));
      const values next = clone_into(build, body, state, {.keep_names = false});
      std::copy_n(next.begin(), 1 + carried_count, state.begin() + 1);
      for (size_t i = 0; i < scan_outputs.size(); ++i) scan_outputs[i].push_back(next[1 + carried_count + i]);
    }
    values results(state.begin() + first_carried, state.begin() + first_carried + carried_count);
    for (size_t i = 0; i < scan_outputs.size(); ++i) {
      results.push_back(scan_outputs[i].empty() ? build.constant(make_empty_scan_output(
                                                      detail::get_output_info(body, 1 + carried_count + i)))
                                                : make_stack(scan_outputs[i], 0));
    }
    return results;
  }

 private:
  /// The input index of the first carried value, in both the loop and its body.
  static constexpr int64_t first_carried = 2;
  static constexpr int64_t unbounded = std::numeric_limits<int64_t>::max();
  /// The maximum number of copies of a body that a target without loops receives.
  static constexpr int64_t max_unrolled_iteration_count = 4096;
  /// Type inference visits a body several times, so its cost is exponential in the nesting depth.
  static constexpr int max_loop_depth = 6;

  /// Widens `parameter` so that it also describes `next`, and returns whether it changed. `is_varying` marks the axes
  /// that are already dynamic.
  static bool widen_type(fact& parameter, const fact& next, vec<bool>& is_varying) {
    if (!parameter.has_rank()) return false;
    if (!next.has_rank() || next.rank() != parameter.rank()) {
      parameter.optional_shape.reset();
      return true;
    }
    bool changed = false;
    for (int64_t axis = 0; axis < parameter.rank(); ++axis) {
      if (is_varying[axis] || parameter.size(axis) == next.size(axis)) continue;
      (*parameter.optional_shape)[axis] = dim::unknown();
      is_varying[axis] = true;
      changed = true;
    }
    return changed;
  }

  static int get_loop_depth(const core_graph& model) {
    int max_depth = 0;
    for (const node_id id : model.ops()) {
      for (const core_graph& body : model[id].bodies)
        max_depth = std::max(max_depth, get_loop_depth(body) + (model[id].op.as<loop>() != nullptr ? 1 : 0));
    }
    return max_depth;
  }

  static void check_unroll_limits(int64_t iteration_count, int64_t node_count) {
    if (iteration_count > max_unrolled_iteration_count || node_count > max_added_node_count)
      decline("loop: unrolling needs at least ", iteration_count, " iterations and ", node_count,
              " nodes, which exceeds the limit of ", max_unrolled_iteration_count, " iterations or ",
              max_added_node_count, " nodes");
  }

  /// Returns the op count of `iteration_count` copies of `body`, including inner loops with constant iteration counts.
  /// The result saturates at `max_added_node_count + 1`.
  static int64_t estimate_unrolled_size(const core_graph& body, int64_t iteration_count) {
    int64_t size = 0;
    for (const node_id id : body.ops()) {
      const operands in = get_operands(body, body[id]);
      const bool is_counted = body[id].op.as<loop>() != nullptr && in.has(0) && in[0].constant && has_no_early_exit(in);
      size += is_counted ? estimate_unrolled_size(in.bodies()[0], in[0].constant.first<int64_t>()) : 1;
    }
    return std::min(std::max<int64_t>(size, 1) * std::clamp<int64_t>(iteration_count, 0, max_added_node_count + 1),
                    max_added_node_count + 1);
  }

  static bool is_true(const fact& condition) { return condition.constant && condition.constant.item<int64_t>() != 0; }
  static bool has_no_early_exit(const operands& in) {
    return (!in.has(1) || is_true(in[1])) && never_terminates_loop(in.bodies()[0]);
  }

  /// Whether `body` returns true or its input condition, so that it never terminates the loop.
  static bool never_terminates_loop(const core_graph& body) {
    value_id condition = body.outputs()[0].value;
    while (body[condition.node].op.as<identity>() != nullptr) condition = body[condition.node].inputs[0];
    return condition == body.inputs()[1].value || is_true(body[condition].known);
  }

  /// Returns a scan output after zero iterations.
  static tensor make_empty_scan_output(const fact& element_info) {
    integers shape{0};
    for (const dim& size : element_info.optional_shape.value_or(dims{}))
      shape.push_back(size.is_static() ? size.value() : 0);
    return {element_info.element, shape, {}};
  }
};

}  // namespace ops

/// Builds a loop of `iteration_count` iterations, whose carried values start as `initial`. `step(iteration, carried)`
/// builds the body and returns the new carried values followed by the scan outputs. It may use values of outer graphs,
/// and must preserve the shapes of the carried values. Returns the outputs of `ops::loop`.
inline values counted_loop(value iteration_count, const values& initial,
                           detail::function_ref<values(value, const values&)> step) {
  builder& outer = iteration_count.owner();
  vec<core_graph> bodies(1);
  builder inner(bodies[0], folding::small, &outer);
  const value iteration = inner.input({}, {element_type::i64, dims{}});
  inner.output({}, inner.input({}, {element_type::boolean, dims{}}));
  values carried;
  for (const value& initial_value : initial) carried.push_back(inner.input({}, initial_value.known().type()));
  for (const value& result : step(iteration, carried)) inner.output({}, result);
  values inputs{reshape_to_scalar(iteration_count), outer.constant(tensor::scalar(true))};
  inputs.append(initial);
  inputs.append(inner.get_captures());
  bodies[0].eliminate_dead_nodes();
  return outer.add(ops::loop{std::ssize(initial)}, inputs, std::move(bodies), inner.get_captures().size());
}

}  // namespace nnx

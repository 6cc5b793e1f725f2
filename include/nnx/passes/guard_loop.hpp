#pragma once

#include <nnx/ops/control.hpp>
#include <nnx/support/function_ref.hpp>

/// Separates the case in which a loop runs zero times.
namespace nnx::detail {

/// Whether `loop` runs its body at least once.
inline value make_loop_entry_condition(const call& loop) {
  const value iteration_limit = loop[0];
  const value initial_condition = loop[1];
  const value has_iterations =
      iteration_limit ? reshape_to_scalar(iteration_limit) > 0 : loop.owner().constant(tensor::scalar(true));
  return initial_condition ? ops::logical_and(has_iterations, reshape_to_scalar(initial_condition)) : has_iterations;
}

/// The value of a scan output of `type` after zero iterations. Its dynamic dimensions are 0.
inline tensor make_empty_scan_output(const tensor_type& type) {
  integers shape;
  for (const dim& size : type.shape()) shape.push_back(size.is_static() && !shape.empty() ? size.value() : 0);
  return {type.element, shape, {}};
}

/// Builds a branch on `should_run`. `make_loop` builds its then body from the operands of `loop`, and its else body
/// returns the results of zero iterations. Returns no values if `make_loop` does.
inline values guard_loop(const call& loop, int64_t carried_count, value should_run,
                         function_ref<values(const call&)> make_loop) {
  constexpr int64_t first_carried_input = 2;
  vec<core_graph> bodies(2);
  builder then_body(bodies[0], folding::small, &loop.owner());
  builder else_body(bodies[1], folding::small, &loop.owner());
  // Both bodies must have the same captures.
  values inputs;
  for (const value& input : loop.inputs_and_captures()) {
    inputs.push_back(then_body.capture(input));
    else_body.capture(input);
  }
  const values results = make_loop(call(then_body, inputs, loop.bodies(), loop.captures().size()));
  if (results.empty()) return {};
  for (int64_t i = 0; i < std::ssize(results); ++i) {
    then_body.output({}, results[i]);
    else_body.output({}, i < carried_count ? loop[first_carried_input + i]
                                           : else_body.constant(make_empty_scan_output(results[i].known())));
  }
  for (core_graph& body : bodies) body.eliminate_dead_nodes();
  values branch_inputs{should_run};
  branch_inputs.append(then_body.get_captures());
  return loop.owner().add(ops::branch{}, branch_inputs, std::move(bodies), branch_inputs.size() - 1);
}

}  // namespace nnx::detail

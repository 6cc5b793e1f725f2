#pragma once

#include <nnx/formats/tensorflow/read/trace.hpp>
#include <nnx/support/function_ref.hpp>

namespace nnx::formats::tensorflow {

/// Traces a call of a function in a region, and returns its results.
using function_inliner = std::function<operand_list(const function_reference&, const operand_list&, region_id)>;

/// Traces the ops that call functions: PartitionedCall, If, Case and While.
struct call_tracer {
  graph_trace& trace;
  const trace_step& caller;
  const function_inliner& inline_function;

  /// Returns the outputs of `caller`, or nothing if it is not one of those ops.
  std::optional<operand_list> try_trace(const operand_list& inputs) const {
    const std::string& name = caller.op.name;
    if (is_one_of(name, "PartitionedCall StatefulPartitionedCall"))
      return inline_function(get_function("f"), inputs, caller.region);
    if (is_one_of(name, "While StatelessWhile")) return trace_loop(inputs);
    if (!is_one_of(name, "If StatelessIf Case StatelessCase")) return std::nullopt;
    const value_id selector = trace.read_operand(inputs[0]);
    const operand_list arguments(inputs.begin() + 1, inputs.end());
    if (name.ends_with("Case")) return trace_cases(0, selector, arguments, caller.region);
    return trace_branch(selector, caller.region, [&](bool is_true, region_id body_region) {
      return inline_function(get_function(is_true ? "then_branch" : "else_branch"), arguments, body_region);
    });
  }

 private:
  const function_reference& get_function(std::string_view key) const {
    const attribute_value* content = caller.op.find(key);
    if (content == nullptr || content->func.empty())
      fail(caller.source->description(), " lacks the function attribute ", quote(key));
    return content->func[0];
  }

  /// If `condition` is constant, only the body that it selects is traced.
  operand_list trace_branch(value_id condition, region_id region,
                            function_ref<operand_list(bool, region_id)> trace_body) const {
    if (const tensor constant = trace.get_constant(condition); constant && constant.rank() == 0)
      return trace_body(constant.item<double>() != 0, region);
    const vec<region_id> body_regions{trace.add_region(region), trace.add_region(region)};
    const operand_list then_results = trace_body(true, body_regions[0]);
    operand_list results = trace_body(false, body_regions[1]);
    if (then_results.size() != results.size()) {
      fail(caller.source->description(), ": one branch returns ", count_of(then_results.size(), "result"),
           " and the other ", results.size());
    }
    const node_id branch = trace.add_branch(region, condition, body_regions, caller.source);
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i].value != then_results[i].value) {
        results[i].value =
            trace.add_branch_result(branch, trace.read_operand(then_results[i]), trace.read_operand(results[i]));
      }
      results[i].region = region;
    }
    return results;
  }

  /// Traces the cases from `first_case` on as nested branches. The last case also handles an index that is out of
  /// range.
  operand_list trace_cases(size_t first_case, value_id index, const operand_list& arguments, region_id region) const {
    const vec<function_reference> cases = caller.op.get_list("branches").func;
    if (first_case + 1 >= cases.size()) return inline_function(cases[first_case], arguments, region);
    const value_id case_index = trace.add_constant(region, tensor::scalar(static_cast<int32_t>(first_case)));
    const value_id condition = trace.add({.region = region,
                                          .op = {.name = "Equal", .is_portable = false},
                                          .inputs = {index, case_index},
                                          .source = caller.source});
    return trace_branch(condition, region, [&](bool is_true, region_id body_region) {
      return is_true ? inline_function(cases[first_case], arguments, body_region)
                     : trace_cases(first_case + 1, index, arguments, body_region);
    });
  }

  /// A variable is not carried by the loop, because the loop may only read it.
  operand_list trace_loop(const operand_list& inputs) const {
    const node_id loop = trace.add_loop(caller.region, caller.source);
    const region_id body_region = trace.steps[loop].body_regions[0];
    operand_list state = inputs;
    for (operand& carried : state) {
      if (!trace.is_variable(carried.value)) carried.value = trace.add_loop_state(loop, trace.read_operand(carried));
    }
    trace.steps[loop].body_results[0] = {
        trace.read_operand(inline_function(get_function("cond"), state, body_region)[0])};
    const operand_list next_state = inline_function(get_function("body"), state, body_region);
    if (next_state.size() != state.size()) {
      fail(caller.source->description(), ": the body returns ", count_of(next_state.size(), "result"), "; expected ",
           state.size());
    }
    operand_list results = inputs;
    for (size_t i = 0; i < state.size(); ++i) {
      const bool is_invariant = next_state[i].value == state[i].value;
      if (trace.is_variable(state[i].value)) {
        if (!is_invariant) fail(caller.source->description(), ": the body replaces the variable at input ", i);
        continue;
      }
      trace.steps[loop].body_results[1][state[i].value.port] = trace.read_operand(next_state[i]);
      if (!is_invariant) results[i].value = {loop, state[i].value.port};
    }
    return results;
  }
};

}  // namespace nnx::formats::tensorflow

#pragma once

#include <deque>
#include <functional>
#include <map>
#include <nnx/formats/common/import.hpp>
#include <nnx/formats/tensorflow/traits.hpp>

/// Reading has two stages. Tracing follows the file's nodes through functions, variables and control flow, and records
/// the computation as a flat list of steps. Assembly then nests the live steps into graphs.
namespace nnx::formats::tensorflow {

/// Identifies the model's top level, one body of a branch, or the body of a loop.
using region_id = std::uint32_t;
inline constexpr region_id top_level = 0;
/// The region of a branch that a constant condition does not select.
inline constexpr region_id dead_region = ~region_id{0};

enum class step_kind : std::uint8_t { op, constant, variable, input, branch, loop, loop_state };

/// One node of the trace. Unlike a graph's node, it may refer to steps in any region.
struct trace_step {
  step_kind kind = step_kind::op;
  region_id region = top_level;
  tensorflow::op op{};
  /// For a branch, its condition. For a loop, the initial values of its state.
  value_ids inputs{};
  source_location_ptr source{};
  /// The name and the type of the first output.
  std::string name{};
  tensor_type declared_type{};
  std::uint32_t output_count = 1;
  /// Reads the value of a constant or a variable. It is called only if the step is live.
  std::function<tensor()> load_value{};
  /// For a branch, the then body and the else body. For a loop, the condition and the next state.
  vec<region_id> body_regions{};
  vec<value_ids> body_results{};
  /// For a loop, its `loop_state` step, and the other way round.
  node_id paired_step = 0;
};

struct region_info {
  region_id parent = top_level;
  int depth = 0;
};

/// A value and the region in which the file uses it, which may be nested inside the region that computes it.
struct operand {
  value_id value{};
  region_id region = top_level;
};
using operand_list = vec<operand>;

class graph_trace {
 public:
  std::deque<trace_step> steps;
  vec<region_info> regions{region_info{}};
  /// The current value of each variable that has been assigned.
  std::map<node_id, value_id> variable_values;

  value_id add(trace_step step) {
    steps.push_back(std::move(step));
    return {static_cast<node_id>(steps.size() - 1), 0};
  }

  trace_step& operator[](value_id id) { return steps[id.node]; }
  const trace_step& operator[](value_id id) const { return steps[id.node]; }

  /// Adds an op that implements a part of `original`, with the same region and source location.
  value_id add_derived_op(const trace_step& original, std::string op_name, value_ids inputs) {
    return add({.region = original.region,
                .op = {.name = std::move(op_name), .is_portable = false},
                .inputs = std::move(inputs),
                .source = original.source});
  }

  value_id add_constant(region_id region, const tensor& content) {
    return add({.kind = step_kind::constant, .region = region, .load_value = [content] { return content; }});
  }

  /// Returns an absent tensor if `id` is not a constant.
  tensor get_constant(value_id id) const {
    return (*this)[id].kind == step_kind::constant ? (*this)[id].load_value() : tensor();
  }

  bool is_variable(value_id id) const { return id && (*this)[id].kind == step_kind::variable; }

  /// The value that an op receives for `input`. For an assigned variable, that is its current value.
  value_id read_operand(const operand& input) const {
    require(!!input.value, "an op reads a node that has no output");
    const auto found = variable_values.find(input.value.node);
    return found != variable_values.end() ? found->second : input.value;
  }

  region_id add_region(region_id parent) {
    if (regions[parent].depth >= max_nesting_depth)
      fail("its loops and branches nest more than ", max_nesting_depth, " deep");
    regions.push_back({parent, regions[parent].depth + 1});
    return static_cast<region_id>(regions.size() - 1);
  }

  region_id get_innermost_region(region_id a, region_id b) const {
    if (a == dead_region || b == dead_region) return dead_region;
    return regions[a].depth >= regions[b].depth ? a : b;
  }

  node_id add_branch(region_id region, value_id condition, vec<region_id> body_regions, source_location_ptr source) {
    return add({.kind = step_kind::branch,
                .region = region,
                .op = {.name = "If"},
                .inputs = {condition},
                .source = std::move(source),
                .output_count = 0,
                .body_regions = std::move(body_regions),
                .body_results = {{}, {}}})
        .node;
  }

  value_id add_branch_result(node_id branch, value_id then_value, value_id else_value) {
    trace_step& step = steps[branch];
    if (is_list(then_value)) step.op.lists.all.push_back(step.output_count);
    step.body_results[0].push_back(then_value);
    step.body_results[1].push_back(else_value);
    return {branch, step.output_count++};
  }

  node_id add_loop(region_id region, source_location_ptr source) {
    const region_id body_region = add_region(region);
    const auto loop = static_cast<node_id>(steps.size());
    add({.kind = step_kind::loop,
         .region = region,
         .op = {.name = "While"},
         .source = std::move(source),
         .output_count = 0,
         .body_regions = {body_region, body_region},
         .body_results = {{}, {}},
         .paired_step = loop + 1});
    add({.kind = step_kind::loop_state, .region = body_region, .paired_step = loop});
    return loop;
  }

  /// Adds a loop-carried value, and returns it as the body sees it. The caller sets its next value in `body_results`.
  value_id add_loop_state(node_id loop, value_id initial_value) {
    trace_step& step = steps[loop];
    if (is_list(initial_value)) step.op.lists.all.push_back(step.output_count);
    step.inputs.push_back(initial_value);
    step.body_results[1].emplace_back();
    return {step.paired_step, step.output_count++};
  }

  /// Whether a value is a TensorList or a TensorArray.
  bool is_list(value_id id) const {
    const trace_step& step = (*this)[id];
    const op& producer = (step.kind == step_kind::loop_state ? steps[step.paired_step] : step).op;
    return producer.lists.all.contains(id.port) ||
           is_one_of(producer.name,
                     "TensorArrayV3 TensorArrayWriteV3 TensorArrayScatterV3 EmptyTensorList TensorListReserve "
                     "TensorListSetItem TensorListPushBack TensorListResize");
  }
};

}  // namespace nnx::formats::tensorflow

#pragma once

#include <nnx/formats/tensorflow/read/trace.hpp>
#include <nnx/graph/name_index.hpp>

namespace nnx::formats::tensorflow {

/// Recovers structured control flow from TensorFlow 1's dataflow ops. A node runs in the innermost region of any of its
/// inputs. Switch and Enter move a value into a region, and Merge and Exit make it a result of a branch or a loop.
class frame_tracker {
 public:
  explicit frame_tracker(graph_trace& trace) : trace_(&trace) {}

  operand trace_enter(const operand& data, region_id region, const std::string& frame_name,
                      const source_location_ptr& source) {
    const auto [loop, is_new] = frames_.emplace(cat(region, " ", frame_name), 0);
    if (is_new) loop = trace_->add_loop(region, source);
    const region_id body_region = trace_->steps[loop].body_regions[0];
    region_loops_[body_region] = static_cast<node_id>(loop);
    return {data.value, body_region};
  }

  /// For a Merge of an Enter and a NextIteration. `initial_value` is the Enter's output.
  operand add_loop_state(const operand& initial_value) {
    return {trace_->add_loop_state(get_enclosing_loop(initial_value), trace_->read_operand(initial_value)),
            initial_value.region};
  }

  void set_next_value(const operand& state, const operand& next_value) {
    require(next_value.region == state.region, "a NextIteration is not in the loop of its Merge");
    trace_->steps[get_enclosing_loop(state)].body_results[1][state.value.port] = trace_->read_operand(next_value);
  }

  void set_condition(const operand& condition) {
    value_ids& conditions = trace_->steps[get_enclosing_loop(condition)].body_results[0];
    require(conditions.empty(), "a loop has more than one LoopCond");
    conditions = {trace_->read_operand(condition)};
  }

  operand trace_exit(const operand& state) const {
    const node_id loop = get_enclosing_loop(state);
    require(state.value.node == trace_->steps[loop].paired_step, "the input of an Exit is not a loop-carried value");
    return {{loop, state.value.port}, trace_->steps[loop].region};
  }

  /// Returns `output_false` and `output_true`.
  operand_list trace_switch(const operand& data, const operand& predicate, region_id region) {
    const value_id condition = trace_->read_operand(predicate);
    if (const tensor constant = trace_->get_constant(condition)) {
      const bool is_true = constant.item<int64_t>() != 0;
      return {{data.value, is_true ? dead_region : region}, {data.value, is_true ? region : dead_region}};
    }
    const auto [index, is_new] = conditional_indices_.emplace(cat(region, " ", condition.key()), conditionals_.size());
    if (is_new) {
      conditionals_.push_back({condition, {trace_->add_region(region), trace_->add_region(region)}});
      for (const region_id body_region : conditionals_.back().body_regions) region_conditionals_[body_region] = index;
    }
    conditional& current = conditionals_[index];
    // `data` may depend on the results of the current branch step, so later results need a new one.
    current.branch.reset();
    return {{data.value, current.body_regions[1]}, {data.value, current.body_regions[0]}};
  }

  /// Returns nothing if `inputs` are not the two branches of one condition.
  std::optional<operand> trace_merge(operand_list inputs, const source_location_ptr& source) {
    inputs.erase_if([](const operand& input) { return input.region == dead_region; });
    if (inputs.size() <= 1) return inputs.empty() ? operand{{}, dead_region} : inputs[0];
    const auto found = region_conditionals_.find(inputs[0].region);
    if (inputs.size() > 2 || found == region_conditionals_.end()) return std::nullopt;
    conditional& current = conditionals_[found->second];
    if (inputs[0].region != current.body_regions[0]) std::swap(inputs[0], inputs[1]);
    if (inputs[0].region != current.body_regions[0] || inputs[1].region != current.body_regions[1]) return std::nullopt;
    const region_id parent = trace_->regions[current.body_regions[0]].parent;
    if (!current.branch) current.branch = trace_->add_branch(parent, current.condition, current.body_regions, source);
    return operand{
        trace_->add_branch_result(*current.branch, trace_->read_operand(inputs[0]), trace_->read_operand(inputs[1])),
        parent};
  }

 private:
  /// The Switch nodes of one region that have the same predicate.
  struct conditional {
    value_id condition;
    /// For true, and for false.
    vec<region_id> body_regions;
    /// The step that collects the results of Merge nodes.
    std::optional<node_id> branch{};
  };

  node_id get_enclosing_loop(const operand& input) const {
    const auto found = region_loops_.find(input.region);
    require(found != region_loops_.end(), "an Exit, a LoopCond or a loop's Merge is outside any loop");
    return found->second;
  }

  graph_trace* trace_;
  name_index frames_;
  name_index conditional_indices_;
  vec<conditional> conditionals_;
  std::map<region_id, node_id> region_loops_;
  std::map<region_id, size_t> region_conditionals_;
};

}  // namespace nnx::formats::tensorflow

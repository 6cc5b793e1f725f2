#pragma once

#include <nnx/ir/import_override.hpp>
#include <nnx/passes/size_tracing/adapt_operands.hpp>
#include <nnx/passes/size_tracing/adapt_reshape.hpp>
#include <unordered_map>

namespace nnx::detail {

/// What importing one source node has added to a core graph.
struct imported_node {
  const core_graph* model = nullptr;
  /// The range of the new core nodes.
  node_id first = 0;
  node_id end = 0;
  value_ids arguments{};
  value_ids results{};

  /// Null if the import rule has succeeded.
  const ops::foreign* get_foreign_op() const { return first < end ? (*model)[end - 1].op.as<ops::foreign>() : nullptr; }
  bool is_invalid() const {
    return get_foreign_op() != nullptr && get_foreign_op()->status == ops::foreign::state::invalid;
  }
};

/// What is known of the resized axes of a source node's outputs.
struct trace_state {
  merged_axis_table merged_axes{};
  /// A rewritten reshape has chosen the axis of a former unit size. Any choice is right as long as every op treats that
  /// factor as a batch.
  bool has_assumed_axis = false;
  /// A former unit size has been concatenated, repeated or reduced, so no later reshape can be rewritten.
  bool has_lost_axis = false;
};

/// Rebuilds the core ops of one source node for its resized inputs, by comparing each with its original counterpart.
class node_tracer {
 public:
  node_tracer(const imported_node& original, const imported_node& resized, const vec<bool>& is_constant_expression,
              trace_state& state)
      : original_(original),
        resized_(resized),
        pattern_(resized.get_foreign_op() != nullptr ? original : resized),
        is_constant_expression_(is_constant_expression),
        state_(state),
        next_original_(original.first) {}

  /// Returns nothing if the node's own import rule is right. Throws `error` if the node cannot take the new sizes.
  std::optional<core_graph> run() {
    const core_graph& model = *pattern_.model;
    for (size_t i = 0; i < resized_.arguments.size(); ++i) {
      if (!resized_.arguments[i]) continue;
      const value input = builder_.input({}, (*resized_.model)[resized_.arguments[i]].known);
      copies_.emplace(pattern_.arguments[i].key(), input);
    }
    const size_t argument_count = replacement_.inputs().size();
    if (is_elided_view()) {
      builder_.output({}, get_copy(pattern_.arguments[0]));
      return std::move(replacement_);
    }
    for (node_id id = pattern_.first; id < pattern_.end; ++id) {
      if (model[id].kind != role::op) continue;
      const values outputs = copy_op(model[id]);
      for (std::uint32_t port = 0; port < outputs.size(); ++port) copies_[value_id{id, port}.key()] = outputs[port];
    }
    if (!is_adapted_) return std::nullopt;
    for (const value_id result : pattern_.results)
      builder_.output({}, result ? get_copy(result) : builder_.make_i64_list({}));
    require(replacement_.inputs().size() == argument_count, "nnx cannot rewrite the sizes of this op");
    replacement_.eliminate_dead_nodes();
    return std::move(replacement_);
  }

 private:
  /// An import rule omits a reshape or a slice that has no effect on the original shape. It must then have none on the
  /// new one.
  bool is_elided_view() const {
    if (original_.results.size() != 1 || original_.arguments.empty() || original_.results[0] != original_.arguments[0])
      return false;
    for (size_t i = 1; i < resized_.arguments.size(); ++i) {
      if (resized_.arguments[i] && !(*resized_.model)[resized_.arguments[i]].known.constant) return false;
    }
    const core_node& producer = (*resized_.model)[resized_.results[0].node];
    return resized_.first < resized_.end && (resized_.is_invalid() || is_one_of(producer.op.name(), "reshape slice"));
  }

  /// A value that is neither an argument nor a constant becomes a further input, which makes the result unusable.
  value get_copy(value_id id) {
    if (!id) return {};
    const auto [entry, is_new] = copies_.emplace(id.key(), value());
    const fact& info = (*pattern_.model)[id].known;
    if (is_new) entry->second = info.constant ? builder_.constant(info.constant) : builder_.input({}, info);
    return entry->second;
  }

  /// Shape arithmetic, which only the resized import has, gets no counterpart.
  const core_node* find_counterpart(const core_node& node) {
    const fact& output = node.outputs[0].known;
    if (output.symbolic_elements && &pattern_ != &original_) return nullptr;
    for (node_id id = next_original_; id < original_.end; ++id) {
      const core_node& candidate = (*original_.model)[id];
      if (candidate.kind != role::op || candidate.op.name() != node.op.name()) continue;
      const fact& original_output = candidate.outputs[0].known;
      if (original_output.element != output.element ||
          (original_output.has_rank() && output.has_rank() && original_output.rank() != output.rank()))
        continue;
      next_original_ = id + 1;
      return &candidate;
    }
    return nullptr;
  }

  values copy_op(const core_node& pattern_node) {
    values inputs;
    for (const value_id input : pattern_node.inputs) inputs.push_back(get_copy(input));
    const core_node* counterpart = find_counterpart(pattern_node);
    if (counterpart == nullptr)
      return builder_.add(pattern_node.op, inputs, pattern_node.bodies, pattern_node.captures);
    resized_op node{pattern_node.op,   inputs, *original_.model, *counterpart, is_constant_expression_,
                    state_.merged_axes};
    if (node.operation.as<ops::reshape>() != nullptr && node.is_resized(0)) return {copy_reshape(node)};
    if (const value output = make_gather_per_sample(node)) {
      record_rewrite(node);
      return {output};
    }
    adapt_operands(node);
    is_adapted_ |= node.inputs != inputs;
    values outputs = builder_.add(node.operation, node.inputs, pattern_node.bodies, pattern_node.captures);
    if (node.operation.as<ops::conv_transpose>() != nullptr) check_conv_transpose(node, outputs[0].known());
    check_former_units(node, state_.merged_axes, outputs[0]);
    return outputs;
  }

  /// For a rewrite that chooses the axes of its output.
  void record_rewrite(const resized_op& node) {
    if (state_.has_lost_axis)
      fail(node.describe_change(),
           " after an op that mixes a resized axis, so nnx cannot tell which sizes must follow");
    is_adapted_ = true;
    state_.has_assumed_axis |= sum_former_units(node.get_axes(0)) > 0;
  }

  value copy_reshape(const resized_op& node) {
    const reshape_adapter adapter(node);
    value output = adapter.make_replacement();
    if (output) {
      record_rewrite(node);
    } else {
      output = make(node.operation, node.inputs);
    }
    merged_axis_table output_axes;
    for (const factor_list& factors : adapter.get_output_axes()) output_axes.add_axis(factors);
    check_former_units(node, output_axes, output);
    state_.merged_axes = std::move(output_axes);
    return output;
  }

  static int64_t sum_former_units(const vec<factor_list>& axes) {
    int64_t count = 0;
    for (const factor_list& factors : axes) count += count_former_units(factors);
    return count;
  }

  /// An op treats a factor as a batch if its output has it exactly once, and it does not combine the slices along it.
  void check_former_units(const resized_op& node, const merged_axis_table& output_axes, value output) {
    const int64_t output_count = sum_former_units(output_axes.get_axes(node.get_original_output(), output.known()));
    int64_t input_count = 0;
    size_t resized_index = 0;
    bool is_mixed = false;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const vec<factor_list> axes = node.get_axes(i);
      if (const int64_t count = sum_former_units(axes); count > input_count) {
        input_count = count;
        resized_index = i;
      }
      for (int64_t axis = 0; axis < std::ssize(axes); ++axis)
        is_mixed |= count_former_units(axes[axis]) > 0 && mixes_axis(node.operation, i, axis, std::ssize(axes));
    }
    const bool is_lost = input_count > 0 && output_count != input_count;
    if (state_.has_assumed_axis && (is_lost || is_mixed))
      fail(node.describe_change(resized_index), " after a rewritten reshape, and it would mix the resized axis");
    state_.has_lost_axis |= is_lost;
  }

  const imported_node& original_;
  const imported_node& resized_;
  /// The ops to copy: those of the resized import or, if its rule has failed, the original ones.
  const imported_node& pattern_;
  const vec<bool>& is_constant_expression_;
  trace_state& state_;
  node_id next_original_;
  core_graph replacement_;
  builder builder_{replacement_};
  /// By the key of the value in the graph of `pattern_`.
  std::unordered_map<std::uint64_t, value> copies_;
  bool is_adapted_ = false;
};

}  // namespace nnx::detail

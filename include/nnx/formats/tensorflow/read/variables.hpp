#pragma once

#include <nnx/formats/tensorflow/checkpoint.hpp>
#include <nnx/formats/tensorflow/read/trace.hpp>
#include <nnx/graph/name_index.hpp>

namespace nnx::formats::tensorflow {

/// Resolves the reads and assignments of variables during tracing. Initial values come from tracing the file's own
/// restore op, which maps each variable to its checkpoint key.
class variable_tracker {
 public:
  variable_tracker(graph_trace& trace, std::optional<std::filesystem::path> checkpoint_prefix)
      : trace_(&trace), checkpoint_prefix_(std::move(checkpoint_prefix)) {}

  /// While this is set, an assignment sets a variable's initial value.
  bool is_restoring = false;

  /// Returns the outputs of `step`, or nothing if it is not a variable op. `inputs` are its operands before reading.
  std::optional<value_ids> try_trace(const trace_step& step, const operand_list& inputs) {
    const std::string& name = step.op.name;
    if (is_one_of(name, "Variable VariableV2 VarHandleOp")) return value_ids{declare_variable(step)};
    if (name == "RestoreV2" && is_restoring) return trace_restore(step);
    if (inputs.empty() || !trace_->is_variable(inputs[0].value)) return std::nullopt;
    const value_id variable = inputs[0].value;
    if (name == "ReadVariableOp") return value_ids{take_snapshot(step, step.inputs[0])};
    if (is_one_of(name, "Assign AssignVariableOp")) return assign_variable(step, variable, step.inputs[1]);
    if (is_one_of(name, "AssignAdd AssignAddVariableOp"))
      return assign_variable(step, variable, trace_->add_derived_op(step, "AddV2", step.inputs));
    if (is_one_of(name, "AssignSub AssignSubVariableOp"))
      return assign_variable(step, variable, trace_->add_derived_op(step, "Sub", step.inputs));
    const bool is_scatter_update = name.contains("Scatter") && name != "ScatterNd" && !name.starts_with("Tensor");
    if (!is_scatter_update && !name.contains("Apply") && !name.contains("Assign") && name != "CountUpTo")
      return std::nullopt;
    trace_step update = step;
    update.op.unsupported_reason = "nnx supports only assignments to a whole variable";
    return assign_variable(step, variable, trace_->add(std::move(update)));
  }

  void verify_checkpoint() const {
    if (checkpoint_) checkpoint_->verify_checksums();
  }

 private:
  /// Opens the checkpoint on first use.
  checkpoint& get_checkpoint() {
    if (!checkpoint_) {
      std::error_code ignored_error;
      if (std::filesystem::is_regular_file(*checkpoint_prefix_, ignored_error) &&
          !std::filesystem::exists(checkpoint_prefix_->native() + ".index", ignored_error))
        fail("its checkpoint has the layout from before TensorFlow 0.12; load and save it again with a later one");
      checkpoint_.emplace(*checkpoint_prefix_);
    }
    return *checkpoint_;
  }

  /// Unless a restore op assigns the variable, its checkpoint key is its node's name.
  value_id declare_variable(const trace_step& step) {
    const auto load_value = [this, name = step.name] {
      if (!checkpoint_prefix_)
        decline(
            "a GraphDef has no values for its variables; pass the frozen graph, the SavedModel or the checkpoint's "
            ".meta file");
      if (!get_checkpoint().contains(name)) decline("the checkpoint has no value for the variable ", quote(name));
      return get_checkpoint().read(name);
    };
    const std::string shared_name = step.op.get_string("shared_name", "");
    const auto [key, is_new] = variables_.emplace(
        cat(step.op.get_string("container", ""), " ", shared_name.empty() ? step.name : shared_name), 0);
    if (is_new) {
      const value_id variable = trace_->add({.kind = step_kind::variable,
                                             .op = step.op,
                                             .source = step.source,
                                             .name = step.name,
                                             .load_value = load_value});
      key = variable.key();
    }
    return value_id::from_key(key);
  }

  /// A variable's step denotes the variable itself. Its initial value needs a separate step, which later assignments
  /// do not affect. Any other value is returned unchanged.
  value_id take_snapshot(const trace_step& step, value_id id) {
    return trace_->is_variable(id) ? trace_->add_derived_op(step, "ReadVariableOp", {id}) : id;
  }

  value_ids trace_restore(const trace_step& step) {
    const tensor keys = trace_->get_constant(step.inputs[1]);
    const tensor slices = trace_->get_constant(step.inputs[2]);
    if (!keys || !slices || keys.items().size() != slices.items().size())
      fail(step.source->description(), ": tensor_names and shape_and_slices must be constants of equal length");
    value_ids results;
    for (size_t i = 0; i < keys.items().size(); ++i) {
      const auto load_value = [this, key = keys.items()[i].bytes(), slice = slices.items()[i].bytes()] {
        return get_checkpoint().read(std::string(key.text()), slice.text());
      };
      results.push_back(trace_->add({.kind = step_kind::constant, .source = step.source, .load_value = load_value}));
    }
    return results;
  }

  value_ids assign_variable(const trace_step& step, value_id variable, value_id new_value) {
    if (is_restoring) {
      const auto decline_to_load = []() -> tensor {
        decline("the restore op computes its value instead of reading it from the checkpoint");
      };
      const trace_step& producer = (*trace_)[new_value];
      (*trace_)[variable].load_value = producer.kind == step_kind::constant ? producer.load_value : decline_to_load;
    } else if (step.region == top_level) {
      trace_->variable_values[variable.node] = take_snapshot(step, new_value);
    } else {
      fail(step.source->description(), " changes a variable inside a loop or a branch, which nnx does not support");
    }
    return {variable};
  }

  graph_trace* trace_;
  std::optional<std::filesystem::path> checkpoint_prefix_;
  std::optional<checkpoint> checkpoint_;
  /// Maps a container and a shared name to the variable's step.
  name_index variables_;
};

}  // namespace nnx::formats::tensorflow

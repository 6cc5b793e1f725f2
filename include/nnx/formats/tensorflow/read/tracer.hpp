#pragma once

#include <nnx/formats/tensorflow/read/calls.hpp>
#include <nnx/formats/tensorflow/read/dilation.hpp>
#include <nnx/formats/tensorflow/read/frames.hpp>
#include <nnx/formats/tensorflow/read/node_list.hpp>
#include <nnx/formats/tensorflow/read/trace_context.hpp>

namespace nnx::formats::tensorflow {

/// The ops that return their inputs unchanged.
inline constexpr std::string_view passthrough_ops =
    "Identity IdentityN RefIdentity StopGradient PreventGradient Snapshot DeepCopy GuaranteeConst CheckNumerics "
    "CheckNumericsV2 EnsureShape DebugGradientIdentity PlaceholderWithDefault Print _Retval NextIteration "
    "RefNextIteration";

/// The other ops that the reader resolves, so that they need no import rule.
inline constexpr std::string_view structural_ops =
    "Const Placeholder PlaceholderV2 NoOp Assert Variable VariableV2 VarHandleOp Assign AssignAdd AssignSub "
    "AssignVariableOp AssignAddVariableOp AssignSubVariableOp PartitionedCall StatefulPartitionedCall StatelessIf "
    "StatelessWhile Case StatelessCase Switch RefSwitch Merge RefMerge Enter RefEnter Exit RefExit LoopCond";

/// Traces a graph, or one call of a function.
class tracer {
 public:
  tracer(trace_context& context, const vec<node_def>& nodes)
      : context_(context), trace_(context.trace), nodes_(nodes), frames_(context.trace), results_(nodes.size()) {}

  const node_list& get_nodes() const { return nodes_; }

  /// Traces the nodes at the indices `roots` and their producers. No node is traced twice.
  void run(const integers& roots) {
    const integers order = nodes_.sort_topologically(roots);
    for (const int64_t index : order) {
      if (call_depth_ == 0 && !results_[index].is_traced)
        context_.remaining_node_count += context_.count_inlined_nodes(nodes_[index]);
    }
    for (const int64_t index : order) {
      if (results_[index].is_traced) continue;
      if (context_.remaining_node_count-- <= 0) {
        fail("inlining the functions that are passed as attributes exceeds the limit of ",
             trace_context::max_unestimated_node_count, " nodes");
      }
      results_[index] = trace_node(nodes_[index]);
      results_[index].is_traced = true;
      bind_requested_tensors(nodes_[index], results_[index]);
    }
    for (const auto& [state, next_value_name] : std::exchange(back_edges_, {}))
      frames_.set_next_value(state, get_operand(tensor_name(next_value_name)));
  }

  operand get_operand(const tensor_name& input) {
    const std::uint64_t* index = nodes_.find(input.node);
    if (const auto argument = arguments_.find(input.node);
        argument != arguments_.end() && input.result.empty() && (index == nullptr || !input.is_control))
      return argument->second;
    if (index == nullptr) fail("it refers to ", quote(input.node), ", which is not in the graph");
    const node_result& producer = results_[*index];
    if (input.is_control || producer.region == dead_region) return {{}, producer.region};
    auto first_index = input.result.empty() ? 0 : find_builtin_result_index(nodes_[*index].op, input.result);
    if (!first_index && producer.step) {
      first_index = context_.find_result_index(trace_[producer.step].op, input.result);
      if (!first_index) trace_[producer.step].op.is_portable = false;
    }
    return get_output(producer, first_index.value_or(0) + input.index, input.node);
  }

 private:
  /// The result of tracing one node. An output that is not in `outputs` is the same output of `step`.
  struct node_result {
    region_id region = top_level;
    operand_list outputs{};
    value_id step{};
    bool is_traced = false;
  };

  static node_result make_single_result(const operand& output) { return {output.region, {output}}; }

  operand get_output(const node_result& result, size_t index, std::string_view node_name) {
    if (index < result.outputs.size() && (result.outputs[index].value || result.outputs[index].region == dead_region))
      return result.outputs[index];
    if (!result.step) fail("it refers to output ", index, " of ", quote(node_name), ", which has no such output");
    if (index >= max_output_count)
      fail("it refers to output ", index, " of ", quote(node_name), "; the limit is ", max_output_count);
    const auto port = static_cast<std::uint32_t>(index);
    trace_[result.step].output_count = std::max(trace_[result.step].output_count, port + 1);
    return {{result.step.node, port}, result.region};
  }

  /// The element type that a node's attributes declare, for a tensor at which the graph may be cut.
  static element_type get_output_type(const node_def& node, size_t output_index) {
    const op operation{.name = node.op, .attributes = node.attr};
    const element_type type = operation.get_declared_type(output_index);
    if (type != element_type::unknown) return type;
    return is_one_of(node.op, "Identity Reshape Squeeze ExpandDims Mul Sub") ? operation.get_type("T") : type;
  }

  /// Gives each requested output of `node` an Identity step with its name, so that the graph can be cut there even if
  /// tracing leaves no step for the node.
  void bind_requested_tensors(const node_def& node, node_result& result) {
    if (context_.requested_tensors.empty() || result.region == dead_region) return;
    const auto [first, last] = context_.requested_tensors.equal_range(name_prefix_ + node.name);
    for (auto entry = first; entry != last; ++entry) {
      const auto& [output_index, name, feed] = entry->second;
      value_id id = feed ? feed : trace_.read_operand(get_output(result, output_index, node.name));
      if (is_placeholder(node) && trace_[id].name == node.name) {
        trace_[id].name = name;
      } else if (!feed) {
        if (trace_[id].name == name || id.port != 0) trace_[id].name.clear();
        id = trace_.add({.region = result.region,
                         .op = {.name = "Identity"},
                         .inputs = {id},
                         .name = name,
                         .declared_type = {get_output_type(node, output_index)}});
      }
      if (output_index >= max_output_count)
        fail("tensor ", quote(name), " has output index ", output_index, "; the limit is ", max_output_count);
      result.outputs.resize(std::max<size_t>(result.outputs.size(), output_index + 1));
      result.outputs[output_index] = {id, result.region};
      context_.requested_values[name] = id;
    }
  }

  /// Drops the runtime's annotations, and substitutes the caller's attributes for placeholders.
  op resolve_op(const node_def& node) const {
    op operation{.name = node.op};
    for (const attribute& entry : node.attr) {
      if (entry.key.starts_with('_')) continue;
      const attribute_value* binding =
          entry.value.placeholder.empty() ? nullptr : find_attribute(attribute_bindings_, entry.value.placeholder);
      operation.attributes.push_back(entry);
      if (binding != nullptr) operation.attributes.back().value = *binding;
    }
    return operation;
  }

  node_result trace_node(const node_def& node) {
    operand_list inputs;
    trace_step step{.region = call_region_, .op = resolve_op(node), .name = name_prefix_ + node.name};
    step.source = std::make_shared<const source_location>(source_location{node.op, step.name, {}});
    std::string back_edge;
    for (const std::string& input_text : node.input) {
      if (node.op.ends_with("Merge") && node_list::is_back_edge(node, nodes_.get_producer_op(input_text))) {
        back_edge = input_text;
        continue;
      }
      const tensor_name input_name(input_text);
      const operand input = get_operand(input_name);
      step.region = trace_.get_innermost_region(step.region, input.region);
      if (!input_name.is_control) inputs.push_back(input);
    }
    const region_id region = step.region;
    if (is_one_of(node.op, "Merge RefMerge") && back_edge.empty()) {
      if (const auto merged = frames_.trace_merge(inputs, step.source)) return make_single_result(*merged);
      step.op.unsupported_reason = "its inputs are not the two branches of one Switch";
    }
    if (region == dead_region) return {region};
    for (operand& input : inputs) input.region = region;
    if (!back_edge.empty()) {
      const operand state = frames_.add_loop_state(inputs[0]);
      back_edges_.push_back({state, back_edge});
      return {region, {state}};
    }
    if (is_one_of(node.op, passthrough_ops)) return {region, inputs};
    if (is_one_of(node.op, "Switch RefSwitch")) {
      if (nodes_.get_producer_op(node.input[1]) == "LoopCond") return {region, {inputs[0], inputs[0]}};
      return {region, frames_.trace_switch(inputs[0], inputs[1], region)};
    }
    if (is_one_of(node.op, "Enter RefEnter"))
      return make_single_result(
          frames_.trace_enter(inputs[0], region, step.op.get_string("frame_name", ""), step.source));
    if (is_one_of(node.op, "Exit RefExit")) return make_single_result(frames_.trace_exit(inputs[0]));
    if (node.op == "LoopCond") {
      frames_.set_condition(inputs[0]);
      return make_single_result(inputs[0]);
    }
    const function_inliner inline_function = [&](const function_reference& callee, const operand_list& arguments,
                                                 region_id call_region) {
      return trace_call(callee, arguments, call_region, step.name);
    };
    if (context_.functions.contains(node.op))
      return {region, inline_function({{}, node.op, step.op.attributes}, inputs, region)};
    if (auto outputs = call_tracer{trace_, step, inline_function}.try_trace(inputs))
      return {region, std::move(*outputs)};
    return trace_op(std::move(step), inputs, node);
  }

  /// Traces a node that is neither control flow nor a call.
  node_result trace_op(trace_step step, const operand_list& inputs, const node_def& node) {
    node_result result{step.region};
    for (const operand& input : inputs) step.inputs.push_back(trace_.read_operand(input));
    if (const auto outputs = context_.variables.try_trace(step, inputs)) {
      for (const value_id output : *outputs) result.outputs.push_back({output, result.region});
      return result;
    }
    context_.tables.resolve_table(trace_, step);
    if (node.op == "Const") {
      const attribute_value* content = step.op.find("value");
      if (content == nullptr || content->tensor.empty()) fail("the constant ", quote(step.name), " has no value");
      step.kind = step_kind::constant;
      step.load_value = [message = content->tensor[0]] { return read_tensor(message); };
      step.op.attributes.clear();
    } else if (is_placeholder(node)) {
      step = {.kind = step_kind::input, .name = step.name, .declared_type = context_.get_placeholder_type(step.op)};
    } else if (node.op == "BatchToSpaceND") {
      result.step = try_trace_dilated_convolution(trace_, step);
    } else if (node.op.starts_with("TensorArray") && node.op != "TensorArrayV3" && step.inputs.size() > 1) {
      replace_handle_by_flow(step);
    }
    if (!result.step) result.step = trace_.add(std::move(step));
    return result;
  }

  /// A TensorArray's flow value represents its content, so it becomes the first input, as a TensorList is. The handle
  /// is needed only to find the array's attributes.
  void replace_handle_by_flow(trace_step& step) const {
    const op& array = trace_[step.inputs[0]].op;
    if (array.name != "TensorArrayV3")
      step.op.unsupported_reason = cat("its handle comes from ", quote(array.name), "; expected TensorArrayV3");
    step.op.set_attribute("resize_if_index_out_of_bounds").b = array.get_bool("dynamic_size");
    step.inputs[0] = step.inputs.back();
    step.inputs.pop_back();
  }

  operand_list trace_call(const function_reference& callee, const operand_list& arguments, region_id region,
                          const std::string& caller_name) {
    const auto found = context_.functions.find(callee.name);
    if (found == context_.functions.end())
      fail(quote(caller_name), " calls ", quote(callee.name), ", which the file lacks");
    if (call_depth_ >= max_nesting_depth) fail("its functions call one another more than ", max_nesting_depth, " deep");
    const function_def& function = *found->second;
    const op_def& signature = function.signature;
    if (arguments.size() != signature.input_arg.size()) {
      fail(quote(caller_name), " passes ", count_of(arguments.size(), "input"), " to ", quote(callee.name),
           "; expected ", signature.input_arg.size());
    }
    tracer callee_tracer(context_, function.nodes);
    for (size_t i = 0; i < arguments.size(); ++i)
      callee_tracer.arguments_[signature.input_arg[i].name] = {arguments[i].value, region};
    callee_tracer.attribute_bindings_ = callee.attr;
    callee_tracer.name_prefix_ = caller_name + '/';
    callee_tracer.call_region_ = region;
    callee_tracer.call_depth_ = call_depth_ + 1;
    callee_tracer.run(make_index_range(0, std::ssize(function.nodes)));
    std::map<std::string_view, std::string_view> return_values;
    for (const string_entry& entry : function.ret) return_values[entry.key] = entry.value;
    operand_list results;
    for (const argument_def& output : signature.output_arg)
      results.push_back(callee_tracer.get_operand(tensor_name(return_values[output.name])));
    return results;
  }

  trace_context& context_;
  graph_trace& trace_;
  node_list nodes_;
  frame_tracker frames_;
  vec<node_result> results_;
  /// Each loop-carried value, and the name of its NextIteration node.
  vec<std::pair<operand, std::string>> back_edges_;
  // The remaining members are set only when tracing a function call.
  std::map<std::string, operand, std::less<>> arguments_;
  vec<attribute> attribute_bindings_;
  std::string name_prefix_;
  region_id call_region_ = top_level;
  int call_depth_ = 0;
};

}  // namespace nnx::formats::tensorflow

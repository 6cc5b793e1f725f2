#pragma once

#include <nnx/formats/tensorflow/read/assemble.hpp>
#include <nnx/formats/tensorflow/read/infer_outputs.hpp>
#include <nnx/formats/tensorflow/read/tracer.hpp>
#include <nnx/formats/tensorflow/saved_schema.hpp>
#include <nnx/graph/names.hpp>
#include <set>

namespace nnx::formats::tensorflow {

/// Selects what to read. The reader skips every node that the outputs do not depend on, so it must know the tensors at
/// which `extract` will cut the graph later.
struct read_options {
  /// The key of a SavedModel's signature.
  std::string signature{};
  /// Tensor names, as "node" or "node:1".
  vec<std::string> inputs{};
  vec<std::string> outputs{};
};

/// What the signatures of one file share.
struct shared_state {
  /// The variables that any signature assigns. They are state in every signature, under the same name.
  std::set<std::string> variable_names;
  /// The port keys of all signatures, which the names of state ports must avoid.
  vec<std::string> port_keys;
};

/// Reads the subgraph that one signature, or the options, select.
class model_reader {
 public:
  /// Reading adds the variables that the signature assigns to `state`.
  model_reader(const meta_graph& source_graph, std::optional<std::filesystem::path> checkpoint_prefix,
               shared_state& state)
      : source_graph_(source_graph),
        state_(state),
        context_(source_graph.graph, std::move(checkpoint_prefix)),
        tracer_(context_, source_graph.graph.node) {
    for (const op_def& definition : source_graph.meta_info_def.stripped_op_list.op)
      context_.op_definitions[definition.name] = &definition;
  }

  /// If `signature` is null, the ports have the names of their nodes.
  tensorflow_graph read(const signature_def* signature, const read_options& options) {
    vec<std::string> outputs = options.outputs;
    if (signature != nullptr) {
      request_signature(*signature);
    } else if (outputs.empty()) {
      outputs = infer_outputs(tracer_.get_nodes());
      request_unused_placeholders();
    }
    for (const std::string& name : options.inputs) request_tensor(name);
    for (const std::string& name : outputs) request_tensor(name);
    trace_restore_op();
    tracer_.run(find_table_initializers(tracer_.get_nodes(), context_.functions));
    tracer_.run(roots_);
    for (const std::string& name : requested_names_) {
      if (!context_.requested_values.contains(name)) throw_unknown_tensor(name);
    }
    vec<port> ports;
    for (size_t i = 0; signature != nullptr && i < signature->outputs.size(); ++i) {
      const port_entry& output = signature->outputs[i];
      const value_id id = context_.trace.read_operand(tracer_.get_operand(tensor_name(output.value.name)));
      ports.push_back({output.key, id, {to_element_type(output.value.dtype)}});
    }
    for (const std::string& name : outputs) {
      if (!port_keys_.contains(name)) ports.push_back({name, context_.requested_values[name]});
    }
    for (const std::string& name : options.inputs) {
      if (!port_keys_.contains(name)) retained_values_.push_back(context_.requested_values[name]);
    }
    return assemble_graph(std::move(ports));
  }

 private:
  [[noreturn]] void throw_unknown_tensor(std::string_view name) const {
    vec<std::string_view> names(port_keys_.begin(), port_keys_.end());
    for (const node_def& node : source_graph_.graph.node) names.emplace_back(node.name);
    fail("the model has no tensor named ", quote(name), suggest_names(name, names));
  }

  /// The index of the top-level node that produces the tensor `name`, or of the call that contains it.
  int64_t find_root_node(std::string_view name) const {
    for (std::string_view prefix = tensor_name(name).node;; prefix = prefix.substr(0, prefix.rfind('/'))) {
      if (const std::uint64_t* index = tracer_.get_nodes().find(prefix)) return static_cast<int64_t>(*index);
      if (!prefix.contains('/')) throw_unknown_tensor(name);
    }
  }

  void request_tensor(const std::string& name) {
    if (port_keys_.contains(name) || requested_names_.contains(name)) return;
    requested_names_.push_back(name);
    roots_.push_back(find_root_node(name));
    const tensor_name parsed(name);
    context_.requested_tensors.emplace(parsed.node, requested_tensor{parsed.index, name});
  }

  void request_signature(const signature_def& signature) {
    // Such a signature names no node, so its assignments cannot be found.
    require(!signature.outputs.empty(), "the signature has no outputs, so it works by a side effect alone");
    for (const auto* entries : {&signature.inputs, &signature.outputs}) {
      for (const port_entry& entry : *entries) {
        if (entry.value.name.empty()) fail("its port ", quote(entry.key), " is a sparse or a ragged tensor");
        port_keys_.push_back(entry.key);
      }
    }
    for (const port_entry& input : signature.inputs) {
      const tensor_info& info = input.value;
      const node_def& node = tracer_.get_nodes()[find_root_node(info.name)];
      fact type(to_element_type(info.dtype), info.tensor_shape ? read_dims(*info.tensor_shape) : std::nullopt);
      // A placeholder's own type is more reliable than the signature's.
      if (is_placeholder(node)) {
        fact placeholder_type = context_.get_placeholder_type({.name = node.op, .attributes = node.attr});
        if (!placeholder_type.has_rank()) placeholder_type.optional_shape = type.optional_shape;
        type = placeholder_type;
      }
      const value_id feed = context_.trace.add({.kind = step_kind::input, .name = input.key, .declared_type = type});
      retained_values_.push_back(feed);
      context_.requested_tensors.emplace(node.name, requested_tensor{tensor_name(info.name).index, input.key, feed});
    }
    for (const port_entry& output : signature.outputs) roots_.push_back(find_root_node(output.value.name));
  }

  /// A placeholder that no node reads is still an input of the model.
  void request_unused_placeholders() {
    name_pool used_names;
    for (const node_def& node : source_graph_.graph.node) {
      for (const std::string& input : node.input) used_names.reserve(tensor_name(input).node);
    }
    for (const node_def& node : source_graph_.graph.node) {
      if (is_placeholder(node) && !used_names.contains(node.name))
        request_tensor(unused_placeholders_.push_back(node.name));
    }
  }

  /// Binds each variable to its checkpoint key.
  void trace_restore_op() {
    if (!source_graph_.saver || source_graph_.saver->restore_op_name.empty()) return;
    // A cut at a variable must not hide it from its assignment, so this uses a new tracer and no requested tensors.
    auto requested_tensors = std::exchange(context_.requested_tensors, {});
    context_.variables.is_restoring = true;
    tracer(context_, source_graph_.graph.node).run({find_root_node(source_graph_.saver->restore_op_name)});
    context_.variables.is_restoring = false;
    context_.requested_tensors = std::move(requested_tensors);
  }

  /// Each assigned variable becomes an input and an output, after the model's own ports.
  tensorflow_graph assemble_graph(vec<port> outputs) {
    graph_trace& trace = context_.trace;
    for (const auto& [variable, final_value] : trace.variable_values)
      state_.variable_names.insert(trace.steps[variable].name);
    for (node_id id = 0; id < trace.steps.size(); ++id) {
      if (trace.is_variable({id, 0}) && state_.variable_names.contains(trace.steps[id].name))
        trace.variable_values.emplace(id, value_id{id, 0});
    }
    for (const std::string& name : unused_placeholders_) retained_values_.push_back(context_.requested_values[name]);
    value_ids roots = retained_values_;
    for (const port& output : outputs) roots.push_back(output.value);
    for (const auto& [variable, final_value] : trace.variable_values) roots.push_back(final_value);
    const vec<integers> live_outputs = find_live_outputs(trace, roots);

    size_t remaining_node_count = max_added_node_count + trace.steps.size();
    graph_assembler assembler(trace, live_outputs, top_level, remaining_node_count);
    tensorflow_graph& model = assembler.result;
    name_pool names;
    for (node_id id = 0; id < trace.steps.size(); ++id) {
      const trace_step& step = trace.steps[id];
      if (step.kind == step_kind::input && !live_outputs[id].empty())
        assembler.add_input({id, 0}, names.make_unique_name(step.name), step.declared_type);
    }
    for (const std::string& key : state_.port_keys) names.reserve(key);
    for (const auto& [variable, final_value] : trace.variable_values) {
      const std::string name = names.make_unique_name(trace.steps[variable].name);
      const tensor initial_value = trace.steps[variable].load_value();
      assembler.add_input({variable, 0}, name, fact(initial_value).type());
      model.input(model.inputs().size() - 1).initial_value = initial_value;
      outputs.push_back({name + "_next", final_value, fact(initial_value).type(), {}, name});
    }
    for (const value_id id : retained_values_) assembler.get_value(id);
    for (port& output : outputs) {
      output.value = assembler.get_value(output.value);
      model.add_output(std::move(output));
    }
    assembler.finish();
    context_.variables.verify_checkpoint();
    model.compact();
    model.info.native_format = tensorflow_traits::name;
    return std::move(model);
  }

  const meta_graph& source_graph_;
  shared_state& state_;
  trace_context context_;
  tracer tracer_;
  integers roots_;
  vec<std::string> port_keys_;
  vec<std::string> requested_names_;
  vec<std::string> unused_placeholders_;
  /// The values that stay in the graph even if no output depends on them.
  value_ids retained_values_;
};

}  // namespace nnx::formats::tensorflow

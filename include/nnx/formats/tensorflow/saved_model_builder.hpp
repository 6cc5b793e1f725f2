#pragma once

#include <nnx/formats/common/prepare_output.hpp>
#include <nnx/formats/tensorflow/checkpoint.hpp>
#include <nnx/formats/tensorflow/graph_def_builder.hpp>
#include <nnx/formats/tensorflow/header.hpp>
#include <nnx/formats/tensorflow/saved_schema.hpp>
#include <nnx/formats/tensorflow/signature_keys.hpp>
#include <nnx/formats/tensorflow/weights.hpp>
#include <nnx/graph/constant_pool.hpp>
#include <set>

namespace nnx::formats::tensorflow {

struct saved_model_options {
  /// Whether the layers' weights are variables that can be fine-tuned.
  bool trainable = false;
};

/// Builds a SavedModel's MetaGraph: the signatures, the variables, and the ops that save and restore them. State is
/// also a variable, which each call updates. The signatures share equal weights, and state of the same name.
class saved_model_builder {
 public:
  saved_model_builder(vec<tensorflow_graph> signatures, const saved_model_options& options, report& conversion_report)
      : report_(conversion_report), shares_weights_(signatures.size() > 1) {
    const header* native = find_header(signatures.front().info);
    const header source_header = native != nullptr ? *native : header();
    vec<std::string> keys = get_signature_keys(signatures);
    // TensorFlow Serving and most callers expect the key `serving_default`, which other formats often lack.
    const bool adds_default_key = native == nullptr && !keys.contains(std::string(default_signature_key));
    size_t byte_count = 0;
    for (const tensorflow_graph& model : signatures) {
      byte_count += weight_bytes(model);
      for (const port& output : model.outputs()) {
        if (!output.updated_input.empty() && !is_identity_update(model, output))
          updated_state_names_.insert(output.updated_input);
      }
    }
    // A protobuf message must stay below 2 GB, so near that limit the large constants become variables.
    constexpr size_t max_graph_byte_count = proto::max_message_size - (size_t{128} << 20U);
    const variable_policy policy{options.trainable,
                                 byte_count > max_graph_byte_count ? min_hoisted_byte_count : SIZE_MAX};
    conversion_report.target_ops = 0;
    conversion_report.weight_bytes = byte_count;
    for (size_t i = 0; i < signatures.size(); ++i) {
      model_ = std::move(signatures[i]);
      vec<std::string> signature_keys{keys[i]};
      if (i == 0 && adds_default_key) signature_keys.insert(signature_keys.begin(), std::string(default_signature_key));
      add_signature(signature_keys, policy);
    }
    add_assets(source_header.asset_files);
    if (!variables.empty()) meta_graph_.saver = add_saver();
    for (const auto& [key, entries] : collections_) meta_graph_.collections.push_back({{}, key, {{}, {{}, entries}}});
    meta_graph_.meta_info_def.tags =
        source_header.tags.contains("serve") ? source_header.tags : vec<std::string>{"serve"};
    meta_graph_.graph = std::move(graph_.result);
    result.meta_graphs.push_back(std::move(meta_graph_));
    result.version = 1;
  }

  saved_model result;
  std::map<std::string, tensor> variables;

 private:
  static constexpr size_t min_hoisted_byte_count = 1024;

  /// Distinct constants, and the name of the node that provides each.
  struct shared_nodes {
    constant_pool pool;
    vec<std::string> names;
  };

  /// Whether a state output is its own input, unchanged.
  static bool is_identity_update(const tensorflow_graph& model, const port& output) {
    return std::ranges::any_of(model.inputs(), [&](const port& input) {
      return input.name == output.updated_input && input.value == output.value;
    });
  }

  /// Adds `model_` under each of `keys`.
  void add_signature(const vec<std::string>& keys, const variable_policy& policy) {
    report_.target_ops += op_count(model_);
    variable_nodes_ = select_variables(model_, policy);
    // Only top-level constants can be shared. This call is for its side effect of hoisting those of bodies.
    if (shares_weights_) select_variables(model_, {.min_byte_count = min_hoisted_byte_count});
    // Writing back a value that was only read could undo a concurrent call of the signature that changes it.
    vec<port> outputs = model_.outputs();
    outputs.erase_if([&](const port& output) {
      return updated_state_names_.contains(output.updated_input) && is_identity_update(model_, output);
    });
    model_.set_outputs(outputs);
    source_inputs_ = model_.inputs();
    graph_.assign_node_names(model_);
    const size_t first_node = graph_.result.node.size();
    graph_.add_graph(model_,
                     [&](node_id id) { return model_[id].kind == role::input ? add_state(id) : add_weight(id); });
    signature_def signature;
    const header* native = find_header(model_.info);
    signature.method_name =
        native != nullptr && !native->method_name.empty() ? native->method_name : "tensorflow/serving/predict";
    signature.inputs = make_port_entries(model_.inputs(), source_inputs_, choose_input_keys);
    signature.outputs = make_port_entries(model_.outputs(), outputs, choose_output_keys);
    for (const std::string& key : keys) {
      meta_graph_.signatures.push_back({{}, key, signature});
      for (const port_entry& input : signature.inputs)
        collections_[get_order_collection(input_order_collection, key)].push_back(blob::copy(bytes_of(input.key)));
      for (const port_entry& output : signature.outputs)
        collections_[get_order_collection(output_order_collection, key)].push_back(blob::copy(bytes_of(output.key)));
    }
    add_state_updates(first_node);
  }

  /// Lists the assets in the MetaGraph, so that TensorFlow copies them when it saves the model again.
  void add_assets(const vec<std::string>& files) {
    constexpr std::string_view directory = "assets/";
    for (const std::string& file : files) {
      if (!file.starts_with(directory)) continue;
      const std::string name = file.substr(directory.size());
      asset_file_def& asset = meta_graph_.assets.emplace_back();
      asset.path_tensor.name = add_strings("asset_path", {}, {name}) + ":0";
      asset.filename = name;
    }
  }

  node_def& add_node(const std::string& preferred_name, const std::string& op_name, vec<std::string> inputs) {
    return graph_.result.node.push_back(
        {{}, graph_.names.make_unique_name(preferred_name), op_name, std::move(inputs)});
  }

  std::string add_strings(const std::string& preferred_name, const integers& shape, const vec<std::string>& strings) {
    return graph_.result.node
        .push_back(make_constant_node(graph_.names.make_unique_name(preferred_name), tensor::strings(shape, strings)))
        .name;
  }

  std::string add_assignment(const std::string& variable, vec<std::string> inputs) {
    inputs.insert(inputs.begin(), variable);
    node_def& assignment = add_node(variable + "/Assign", "AssignVariableOp", std::move(inputs));
    add_attribute(assignment, "dtype").type = to_data_type(variables[variable].element());
    return assignment.name;
  }

  std::string add_read(const std::string& variable) {
    node_def& read = add_node(variable + "/Read/ReadVariableOp", "ReadVariableOp", {variable});
    add_attribute(read, "dtype").type = to_data_type(variables[variable].element());
    return read.name;
  }

  /// Creates a variable with the name of `slot`, and renames `slot` to the node that reads the variable.
  void replace_by_variable(output_slot& slot, const tensor& content, bool is_trainable) {
    const std::string name = slot.name;
    variables[name] = content;
    add_attribute(graph_.result.node.push_back(make_typed_node(name, "VarHandleOp", fact(content))), "shared_name").s =
        name;
    slot.name = add_read(name);
    variable_def& definition = definitions_.emplace_back();
    definition.variable_name = name + ":0";
    definition.snapshot_name = slot.name + ":0";
    definition.is_resource = true;
    definition.trainable = is_trainable;
  }

  /// If the input `id` is state, binds it to a variable and returns true. It then needs no placeholder.
  bool add_state(node_id id) {
    const port* input =
        std::ranges::find_if(source_inputs_, [&](const port& candidate) { return candidate.value.node == id; });
    if (!input->initial_value) return false;
    output_slot& slot = model_[id].outputs[0];
    const auto [entry, is_new] = state_variables_.emplace(input->name, slot.name);
    if (!is_new && !are_identical(variables[entry->second], input->initial_value))
      fail("the signatures give the variable ", quote(input->name),
           " different initial values; pick one with --signature");
    if (is_new) {
      replace_by_variable(slot, input->initial_value, /*is_trainable=*/false);
    } else {
      slot.name = add_read(entry->second);
    }
    return true;
  }

  /// Returns true if the constant `id` became a variable or is shared with another signature, and needs no Const node.
  bool add_weight(node_id id) {
    output_slot& slot = model_[id].outputs[0];
    const bool is_variable = variable_nodes_.contains(id);
    shared_nodes& shared = is_variable ? shared_variables_ : shared_constants_;
    if (shares_weights_) {
      if (const auto [index, is_new] = shared.pool.insert(slot.known.constant); !is_new) {
        report_.weight_bytes -= slot.known.constant.byte_size();
        slot.name = shared.names[index];
        return true;
      }
    }
    if (is_variable) replace_by_variable(slot, slot.known.constant, variable_nodes_[id]);
    if (shares_weights_) shared.names.push_back(slot.name);
    return is_variable;
  }

  /// A key need not be a legal node name, so it is the port's source name wherever `choose_keys` allows that.
  vec<port_entry> make_port_entries(const vec<port>& ports, const vec<port>& source_ports,
                                    vec<std::string> (*choose_keys)(const vec<std::string>&)) {
    vec<port_entry> entries;
    vec<std::string> names;
    for (size_t i = 0; i < ports.size(); ++i) {
      const port& current_port = ports[i];
      if (is_state_port(current_port)) continue;
      const element_type element = get_port_element_type(model_, current_port);
      if (element == element_type::unknown) fail("the element type of port ", quote(current_port.name), " is unknown");
      names.push_back(source_ports[i].name.empty() ? current_port.name : source_ports[i].name);
      tensor_info& info = entries.emplace_back().value;
      info.name = current_port.name + ":0";
      info.dtype = to_data_type(element);
      info.tensor_shape = make_shape_proto(model_[current_port.value].known.optional_shape);
    }
    const vec<std::string> keys = choose_keys(names);
    for (size_t i = 0; i < keys.size(); ++i) {
      entries[i].key = keys[i];
      if (keys[i] != names[i]) report_.renamed_ports.push_back({names[i], names[i], keys[i]});
    }
    return entries;
  }

  /// Adds the assignments of the state outputs. Control dependencies order each assignment after the read of its
  /// variable, and the other outputs after the assignments. The signature's nodes start at index `first_node`.
  void add_state_updates(size_t first_node) {
    vec<std::string> updates;
    name_pool output_names;
    for (const port& output : model_.outputs()) {
      if (output.updated_input.empty()) output_names.reserve(output.name);
      for (size_t i = 0; i < source_inputs_.size(); ++i) {
        const port& input = model_.inputs()[i];
        if (input.initial_value && input.name == output.updated_input)
          updates.push_back('^' + add_assignment(state_variables_.at(source_inputs_[i].name),
                                                 {output.name, '^' + model_[input.value].name}));
      }
    }
    for (size_t i = first_node; i < graph_.result.node.size(); ++i) {
      if (node_def& node = graph_.result.node[i]; output_names.contains(node.name)) node.input.append(updates);
    }
  }

  saver_def add_saver() {
    constexpr int bundle_layout = 2;  // SaverDef::V2
    vec<std::string> names;
    vec<std::string> reads;
    list_value types;
    for (const variable_def& definition : definitions_) {
      const std::string_view tensor_name = definition.variable_name;
      names.emplace_back(tensor_name.substr(0, tensor_name.rfind(':')));
      reads.push_back(definition.snapshot_name);
      types.type.push_back(to_data_type(variables[names.back()].element()));
    }
    const integers count{std::ssize(names)};
    vec<std::string> inputs{add_strings("save/Const", {}, {"model"}), add_strings("save/tensor_names", count, names),
                            add_strings("save/shape_and_slices", count, vec<std::string>(names.size()))};
    const auto add_transfer = [&](const std::string& op_name) {
      node_def& transfer = add_node("save/" + op_name, op_name, inputs);
      add_attribute(transfer, "dtypes").list = {types};
      return transfer.name;
    };
    const std::string restore_name = add_transfer("RestoreV2");
    vec<std::string> assignments;
    for (size_t i = 0; i < names.size(); ++i) {
      definitions_[i].initializer_name = add_assignment(names[i], {cat(restore_name, ":", i)});
      assignments.push_back('^' + definitions_[i].initializer_name);
      collections_["variables"].push_back(encode_message(definitions_[i]));
      if (definitions_[i].trainable) collections_["trainable_variables"].push_back(encode_message(definitions_[i]));
    }
    const std::string restore_all = add_node("save/restore_all", "NoOp", assignments).name;
    inputs.append(reads);
    node_def& save_result = add_node("save/control_dependency", "Identity", {inputs[0], '^' + add_transfer("SaveV2")});
    add_attribute(save_result, "T").type = to_data_type(element_type::string);
    return {{}, inputs[0] + ":0", save_result.name + ":0", restore_all, bundle_layout};
  }

  report& report_;
  bool shares_weights_;
  /// The signature that is being added, and its inputs before their names were legalized.
  tensorflow_graph model_;
  vec<port> source_inputs_;
  variable_map variable_nodes_;
  meta_graph meta_graph_;
  shared_nodes shared_constants_;
  shared_nodes shared_variables_;
  /// Maps the source name of each state input to the name of its variable.
  std::map<std::string, std::string> state_variables_;
  std::set<std::string> updated_state_names_;
  graph_def_builder graph_;
  vec<variable_def> definitions_;
  std::map<std::string, vec<blob>> collections_;
};

}  // namespace nnx::formats::tensorflow

#pragma once

#include <map>
#include <nnx/formats/tflite/model_file.hpp>
#include <nnx/formats/tflite/read_tensor.hpp>
#include <nnx/graph/name_index.hpp>
#include <set>

namespace nnx::formats::tflite {

/// Reads one subgraph. The file has state as variable tensors and resource variables, which ops update in place. In
/// the graph, each variable becomes an input with an initial value and an output with its next value.
class subgraph_reader {
 public:
  /// `depth` is 0 for an entry point, and grows by 1 with each call.
  subgraph_reader(model_file& model, size_t index, int depth = 0) : model_(model), depth_(depth) {
    if (depth > 0 && model.subgraphs.size() <= 1)
      fail("the file's only subgraph calls itself or a missing subgraph: the callee index is ", index);
    subgraph_table_ = model.subgraphs[index];
    check_known_fields(subgraph_table_, subgraph_slot::count, "a subgraph");
    model.is_subgraph_read[index] = true;
    tensor_tables_ = subgraph_table_.get_tables(subgraph_slot::tensors);
    operator_tables_ = subgraph_table_.get_tables(subgraph_slot::operators);
    tensor_values_.resize(tensor_tables_.size());
    for (const int slot : {subgraph_slot::inputs, subgraph_slot::outputs}) {
      for (const int64_t tensor_index : subgraph_table_.get_vector<int32_t>(slot))
        port_tensor_indices_.insert(tensor_index);
    }
  }

  tflite_graph read() {
    graph_.info.name = subgraph_table_.get_string(subgraph_slot::name);
    for (const int64_t index : subgraph_table_.get_vector<int32_t>(subgraph_slot::inputs)) {
      const value_id input = graph_.add_input(get_tensor_name(index), read_ranked_type(get_tensor_table(index)));
      tensor_values_[index] = input;
    }
    for (const flatbuffer_table& operator_table : operator_tables_) read_operator(operator_table);
    for (const int64_t index : subgraph_table_.get_vector<int32_t>(subgraph_slot::outputs))
      graph_.add_output({get_tensor_name(index), get_value(index), read_type(get_tensor_table(index))});
    for (const port& input : graph_.inputs()) {
      if (input.initial_value)
        graph_.add_output({input.name + "_next", variable_values_.at(input.name), input.declared_type, {}, input.name});
    }
    return std::move(graph_);
  }

 private:
  const flatbuffer_table& get_tensor_table(int64_t index) const {
    if (index < 0 || index >= std::ssize(tensor_tables_))
      fail("tensor ", index, " is out of range; the subgraph's tensor count is ", tensor_tables_.size());
    return tensor_tables_[index];
  }

  std::string get_tensor_name(int64_t index) const { return get_tensor_table(index).get_string(tensor_slot::name); }

  bool is_variable(int64_t index) const {
    return index >= 0 && get_tensor_table(index).get_number<std::uint8_t>(tensor_slot::is_variable) != 0;
  }

  /// The current value of a tensor. A variable or a constant is added to the graph at its first use.
  value_id get_value(int64_t index) {
    const flatbuffer_table& tensor_table = get_tensor_table(index);
    if (tensor_values_[index]) return tensor_values_[index];
    const std::string name = get_tensor_name(index);
    const blob data = model_.get_buffer(tensor_table.get_number<std::uint32_t>(tensor_slot::buffer));
    const integers shape = tensor_table.get_vector<int32_t>(tensor_slot::shape);
    if (is_variable(index)) {
      const quantization_ptr parameters = read_quantization(tensor_table);
      const tensor zero =
          tensor::scalar(parameters ? parameters->zero_points[0] : 0).as(read_element_type(tensor_table));
      variables_by_tensor_[index] = add_variable(name, make_splat_tensor(zero.element(), shape, zero.bytes()));
      return tensor_values_[index] = variable_values_.at(variables_by_tensor_[index]);
    }
    if (tensor_table.has_field(tensor_slot::external_buffer))
      fail("the data of tensor ", quote(name), " is in another file, which nnx does not read");
    if (data.empty() && !shape.contains(0)) fail("tensor ", quote(name), " has no data, and no earlier op produces it");
    return tensor_values_[index] = graph_.add_constant(read_constant(tensor_table, data), name);
  }

  /// Adds a state input, and returns its unique name.
  std::string add_variable(const std::string& requested_name, const tensor& initial_value) {
    if (depth_ > 0)
      fail("variable ", quote(requested_name), " is inside a called subgraph, which nnx does not support");
    std::string name = variable_names_.make_unique_name(requested_name.empty() ? "state" : requested_name);
    variable_values_[name] = graph_.add_input(name, fact(initial_value).type());
    graph_.input(graph_.inputs().size() - 1).initial_value = initial_value;
    return name;
  }

  /// The current value of the resource variable that the tensor `handle_index` refers to.
  value_id& get_resource_value(int64_t handle_index) {
    const auto resource = resources_by_handle_.find(handle_index);
    if (resource == resources_by_handle_.end())
      fail("resource handle tensor ", handle_index, " is not the output of a VAR_HANDLE in the same subgraph");
    const auto variable = variables_by_resource_.find(resource->second);
    if (variable == variables_by_resource_.end())
      fail("variable ", quote(resource->second), " has no initial value, or is used inside a called subgraph");
    return variable_values_.at(variable->second);
  }

  /// Resolves an op that only forwards values: DENSIFY, or an op on a resource variable. It does not become a node.
  /// Returns false for any other op.
  bool try_resolve_op(const op& operation, const flatbuffer_table& operator_table, const integers& inputs,
                      const integers& outputs) {
    // The importer never sees these ops, so it cannot report their unknown fields.
    if (!operation.unknown_field.empty() &&
        is_one_of(operation.name, "CALL_ONCE READ_VARIABLE ASSIGN_VARIABLE DENSIFY"))
      fail(operation.name, " has ", operation.unknown_field, ", which nnx does not know");
    if (operation.name == "VAR_HANDLE") {
      resources_by_handle_[outputs[0]] = read_resource_name(operator_table);
    } else if (operation.name == "CALL_ONCE") {
      subgraph_reader initializer(model_, operation.get_int("first_body"), depth_ + 1);
      for (const auto& [name, initial_value] : initializer.read_initial_values())
        variables_by_resource_[name] = add_variable(name, initial_value);
    } else if (operation.name == "READ_VARIABLE") {
      tensor_values_[outputs[0]] = get_resource_value(inputs[0]);
    } else if (operation.name == "ASSIGN_VARIABLE") {
      get_resource_value(inputs[0]) = get_value(inputs[1]);
    } else if (operation.name == "DENSIFY") {
      tensor_values_[outputs[0]] = get_value(inputs[0]);
    } else {
      return false;
    }
    return true;
  }

  static std::string read_resource_name(const flatbuffer_table& var_handle) {
    const flatbuffer_table options = var_handle.get_table(operator_slot::builtin_options);
    const std::string container = options.get_string(var_handle_slot::container);
    const std::string shared_name = options.get_string(var_handle_slot::shared_name);
    return container.empty() ? shared_name : cat(container, "/", shared_name);
  }

  /// For the subgraph of a CALL_ONCE: the constant that it assigns to each resource variable.
  std::map<std::string, tensor> read_initial_values() {
    std::map<std::string, tensor> initial_values;
    for (const flatbuffer_table& operator_table : operator_tables_) {
      const std::string op_name = read_op(operator_table).name;
      const integers inputs = operator_table.get_vector<int32_t>(operator_slot::inputs);
      if (op_name == "VAR_HANDLE") {
        resources_by_handle_[operator_table.get_vector<int32_t>(operator_slot::outputs)[0]] =
            read_resource_name(operator_table);
      } else if (op_name == "ASSIGN_VARIABLE") {
        const auto resource = resources_by_handle_.find(inputs[0]);
        if (resource == resources_by_handle_.end())
          fail("resource handle tensor ", inputs[0], " is not the output of a VAR_HANDLE in the same subgraph");
        initial_values[resource->second] = graph_[get_value(inputs[1])].known.constant;
      } else {
        fail("the subgraph of CALL_ONCE has op ", quote(op_name), "; nnx supports only VAR_HANDLE and ASSIGN_VARIABLE");
      }
    }
    return initial_values;
  }

  /// The data of a tensor, or an absent tensor if `index` is negative or the file has no data for it.
  tensor find_constant(int64_t index) const {
    if (index < 0) return {};
    const flatbuffer_table& tensor_table = get_tensor_table(index);
    const blob data = model_.get_buffer(tensor_table.get_number<std::uint32_t>(tensor_slot::buffer));
    return data.empty() ? tensor() : read_constant(tensor_table, data);
  }

  quantization_ptr get_tensor_quantization(int64_t index) {
    const flatbuffer_table& tensor_table = get_tensor_table(index);
    if (!find_blockwise_table(tensor_table) || !find_constant(index)) return read_quantization(tensor_table);
    quantization_ptr& parameters = block_quantizations_[index];
    if (!parameters)
      parameters = read_block_quantization(tensor_table, [&](int64_t other) { return find_constant(other); });
    return parameters;
  }

  /// Omits trailing null entries, so that the list is empty if no tensor is quantized.
  quantization_list read_quantizations(const integers& tensor_indices) {
    quantization_list quantizations;
    for (const int64_t index : tensor_indices)
      quantizations.push_back(index < 0 ? nullptr : get_tensor_quantization(index));
    while (!quantizations.empty() && !quantizations.back()) quantizations.pop_back();
    return quantizations;
  }

  /// Reads an op, checks its tensors for unknown fields, and records in `model_` what the file uses.
  op read_op(const flatbuffer_table& operator_table) {
    op operation = model_.read_op(operator_table);
    int& max_version = model_.op_versions[operation.name];
    max_version = std::max(max_version, operation.version);
    if (operation.name == "STABLEHLO_COMPOSITE") {
      const std::string name =
          operator_table.get_table(operator_slot::builtin_options_2).get_string(composite_slot::name);
      if (!model_.composite_names.contains(name)) model_.composite_names.push_back(name);
    }
    for (const int slot : {operator_slot::inputs, operator_slot::outputs, operator_slot::intermediates}) {
      for (const int64_t index : operator_table.get_vector<int32_t>(slot)) {
        if (index < 0) continue;
        const flatbuffer_table& tensor_table = get_tensor_table(index);
        if (operation.unknown_field.empty()) operation.unknown_field = describe_unknown_tensor_field(tensor_table);
        model_.has_calibration_ranges |= has_calibration_range(tensor_table) && !is_signature_port(index);
      }
    }
    operation.is_partly_read |= !operation.unknown_field.empty();
    return operation;
  }

  bool is_signature_port(int64_t index) const { return depth_ == 0 && port_tensor_indices_.contains(index); }

  void read_operator(const flatbuffer_table& operator_table) {
    const integers inputs = operator_table.get_vector<int32_t>(operator_slot::inputs);
    integers outputs = operator_table.get_vector<int32_t>(operator_slot::outputs);
    tflite_node added{.op = read_op(operator_table)};
    if (!added.op.is_custom && try_resolve_op(added.op, operator_table, inputs, outputs)) return;
    if (outputs.empty()) fail("op ", quote(added.op.name), " has no outputs, and nnx cannot represent its side effect");
    added.source = std::make_shared<const source_location>(
        source_location{added.op.name, {}, cat("making ", quote(get_tensor_name(outputs[0])))});
    for (const int64_t index : outputs)
      added.outputs.push_back({get_tensor_name(index), read_type(get_tensor_table(index))});
    for (const int64_t index : inputs) {
      added.inputs.push_back(index < 0 ? value_id() : get_value(index));
      if (!is_variable(index) || !variables_by_tensor_.contains(index)) continue;
      // The variable's next value is an extra output.
      added.op.state_inputs.push_back(std::ssize(added.inputs) - 1);
      added.outputs.push_back({{}, read_ranked_type(get_tensor_table(index))});
      outputs.push_back(index);
    }
    for (const output_slot& slot : added.outputs) added.op.output_types.push_back(slot.known.element);
    added.op.input_quantizations = read_quantizations(inputs);
    added.op.output_quantizations = read_quantizations(outputs);
    // The writer omits intermediate tensors, which only integer kernels need.
    const integers intermediates = operator_table.get_vector<int32_t>(operator_slot::intermediates);
    added.op.is_partly_read |= !added.op.output_quantizations.empty() && !intermediates.empty();
    added.op.intermediate_quantizations = read_quantizations(intermediates);
    for (const int64_t callee : get_called_subgraphs(added.op, operator_table))
      added.bodies.push_back(subgraph_reader(model_, callee, depth_ + 1).read());
    value_id output{graph_.add(std::move(added)), 0};
    for (const int64_t index : outputs) {
      tensor_values_[index] = output;
      if (variables_by_tensor_.contains(index)) variable_values_[variables_by_tensor_[index]] = output;
      ++output.port;
    }
  }

  model_file& model_;
  int depth_;
  flatbuffer_table subgraph_table_;
  vec<flatbuffer_table> tensor_tables_;
  vec<flatbuffer_table> operator_tables_;
  /// By tensor index.
  value_ids tensor_values_;
  std::map<int64_t, quantization_ptr> block_quantizations_;
  std::set<int64_t> port_tensor_indices_;
  tflite_graph graph_;
  /// A variable's name is that of its input port.
  name_pool variable_names_;
  /// The current value of each variable, by name.
  std::map<std::string, value_id> variable_values_;
  /// The variable's name for each variable tensor, and for each resource name.
  std::map<int64_t, std::string> variables_by_tensor_;
  std::map<std::string, std::string> variables_by_resource_;
  /// The resource name for each output tensor of a VAR_HANDLE.
  std::map<int64_t, std::string> resources_by_handle_;
};

}  // namespace nnx::formats::tflite

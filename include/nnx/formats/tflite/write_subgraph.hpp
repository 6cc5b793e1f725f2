#pragma once

#include <algorithm>
#include <nnx/eval/packed_tensors.hpp>
#include <nnx/formats/tflite/header.hpp>
#include <nnx/formats/tflite/model_tables.hpp>
#include <nnx/formats/tflite/op_version.hpp>
#include <nnx/formats/tflite/write_options.hpp>
#include <nnx/graph/name_index.hpp>
#include <unordered_map>

namespace nnx::formats::tflite {

/// The bytes of a constant's buffer. `read_string_tensor` describes the layout of strings.
inline blob serialize_constant(const tensor& content) {
  if (content.element() != element_type::string) return content.bytes();
  const auto string_count = static_cast<int32_t>(content.element_count());
  const auto header_size = static_cast<int32_t>(sizeof(int32_t) * (content.element_count() + 2));
  vec<int32_t> header_fields{string_count, header_size};
  std::string characters;
  for (const tensor& element : content.items()) {
    header_fields.push_back(header_fields.back() + static_cast<int32_t>(element.byte_size()));
    characters += element.bytes().text();
  }
  return blob::copy(bytes_of(cat(tensor::list(header_fields).bytes().text(), characters)));
}

/// Writes one subgraph, and those that it calls.
class subgraph_writer {
 public:
  /// `subgraph_index` is a reserved entry of `model.subgraphs`.
  subgraph_writer(model_tables& model, int64_t subgraph_index)
      : model_(model), file_(model.file), subgraph_index_(subgraph_index) {}

  /// Set before writing: what the source file declares about each port, by `value_id::key`.
  std::map<std::uint64_t, port_details> details_by_value;
  /// Set before writing: for each input of the graph, the name of its resource variable if it is state.
  vec<std::string> variable_names;
  /// After writing: the tensor indices of the ports that are not state.
  integers input_indices;
  integers output_indices;

  /// Writes the subgraph that assigns the resource variables their initial values.
  void write_initializer() {
    for (const auto& [name, initial_value] : model_.initial_values) {
      const std::uint32_t buffer_index = file_.add_buffer(serialize_constant(initial_value));
      const int64_t constant_index = add_tensor(name, fact(initial_value), {.buffer_index = buffer_index});
      add_operator({"ASSIGN_VARIABLE"}, {add_variable_handle(name), constant_index}, {});
    }
    write_subgraph_table("initialize");
  }

  void write(const tflite_graph& scope) {
    scope_ = &scope;
    for (const port& input : scope.inputs()) {
      if (!input.initial_value)
        input_indices.push_back(get_tensor_index(input.value, find_use_quantization(input.value)));
    }
    write_state_inputs();
    for (const node_id id : scope.ops()) write_node(id);
    for (const port& output : scope.outputs()) {
      if (output.updated_input.empty()) output_indices.push_back(get_tensor_index(output.value));
      if (handle_indices_.contains(output.updated_input))
        add_operator({"ASSIGN_VARIABLE"}, {handle_indices_[output.updated_input], get_tensor_index(output.value)}, {});
    }
    write_subgraph_table(scope.info.name);
  }

 private:
  using field = file_writer::field;

  /// The fields of a Tensor table other than its name and type.
  struct tensor_properties {
    quantization_ptr parameters{};
    std::uint32_t buffer_index{};
    bool is_variable{};
    port_details details{};
  };

  void write_subgraph_table(const std::string& name) {
    model_.subgraphs[subgraph_index_] = file_.add_table({{subgraph_slot::tensors, file_.add_table_vector(tensors_)},
                                                         {subgraph_slot::inputs, file_.add_i32_vector(input_indices)},
                                                         {subgraph_slot::outputs, file_.add_i32_vector(output_indices)},
                                                         {subgraph_slot::operators, file_.add_table_vector(operators_)},
                                                         {subgraph_slot::name, file_.add_string(name)}});
  }

  /// The quantization with which the first quantized consumer reads `x`, or null.
  quantization_ptr find_use_quantization(value_id x) const {
    for (const use consumer : scope_->get_uses(x)) {
      if (quantization_ptr parameters = (*scope_)[consumer.node].op.get_input_quantization(consumer.input))
        return parameters;
    }
    return nullptr;
  }

  bool is_updated_in_place(value_id state) const {
    return std::ranges::any_of(scope_->get_uses(state), [&](use consumer) {
      return (*scope_)[consumer.node].op.state_inputs.contains(consumer.input);
    });
  }

  /// State that an op updates in place becomes a variable tensor. Other state becomes a resource variable, which is
  /// initialized by CALL_ONCE, read at the start of the subgraph and assigned at its end.
  void write_state_inputs() {
    name_pool updated_inputs;
    for (const port& output : scope_->outputs()) updated_inputs.reserve(output.updated_input);
    bool has_call_once = false;
    for (size_t i = 0; i < scope_->inputs().size(); ++i) {
      const port& input = scope_->inputs()[i];
      if (!input.initial_value) continue;
      const output_slot& slot = (*scope_)[input.value];
      const quantization_ptr parameters = find_use_quantization(input.value);
      if (is_updated_in_place(input.value)) {
        tensor_indices_.emplace(to_text(input.value.key()),
                                add_tensor(input.name, slot.known, {.parameters = parameters, .is_variable = true}));
        continue;
      }
      if (!model_.initializer_index) model_.initializer_index = model_.reserve_subgraph();
      if (!has_call_once) add_operator({"CALL_ONCE", {{"first_body", *model_.initializer_index}}}, {}, {});
      has_call_once = true;
      model_.add_variable(variable_names[i], input.initial_value);
      if (slot.use_count == 0 && !updated_inputs.contains(input.name)) continue;
      const int64_t handle_index = add_variable_handle(variable_names[i]);
      handle_indices_[input.name] = handle_index;
      add_operator({"READ_VARIABLE"}, {handle_index}, {get_tensor_index(input.value, parameters)});
    }
  }

  /// Adds a VAR_HANDLE, and returns the index of its output tensor.
  int64_t add_variable_handle(const std::string& name) {
    constexpr std::uint8_t var_handle_union_tag = 111;
    const int64_t handle_index = std::ssize(tensors_);
    tensors_.push_back(file_.add_table({{tensor_slot::shape, file_.add_i32_vector({})},
                                        {tensor_slot::name, file_.add_string(name + "_handle")},
                                        {tensor_slot::type, std::int8_t{resource_type_code}}}));
    const flat_offset options = file_.add_table(
        {{var_handle_slot::container, file_.add_string("")}, {var_handle_slot::shared_name, file_.add_string(name)}});
    add_operator(
        {"VAR_HANDLE"}, {}, {handle_index}, /*version=*/1,
        {{operator_slot::builtin_options, options}, {operator_slot::builtin_options_type, var_handle_union_tag}});
    return handle_index;
  }

  /// Adds the scales as a float16 tensor, and returns the BlockwiseQuantization table that refers to it.
  flat_offset write_blocks(const quantization_blocks& blocks) {
    const tensor scales = cast_lazily(blocks.scales, element_type::f16);
    const int64_t scales_index = add_tensor(cat("block_scales_", tensors_.size()), fact(scales).type(),
                                            {.buffer_index = file_.add_buffer(scales.bytes())});
    return file_.add_table({{blockwise_slot::scales, static_cast<int32_t>(scales_index)},
                            {blockwise_slot::zero_points, int32_t{absent_tensor_index}},
                            {blockwise_slot::block_size, static_cast<int32_t>(blocks.size)}});
  }

  /// Returns a null offset if the tensor has neither quantization nor a calibration range.
  flat_offset write_quantization(const tensor_properties& properties) {
    vec<field> fields;
    const quantization_ptr& parameters = properties.parameters;
    if (parameters && parameters->blocks) {
      fields = {{quantization_slot::details_type, std::uint8_t{quantization_details_code::blockwise}},
                {quantization_slot::details, write_blocks(*parameters->blocks)}};
    } else if (parameters) {
      fields = {{quantization_slot::scale, file_.add_vector<float>(parameters->scales)},
                {quantization_slot::zero_point, file_.add_vector<int64_t>(parameters->zero_points)},
                {quantization_slot::quantized_dimension, static_cast<int32_t>(parameters->axis)}};
    }
    if (!properties.details.min.empty()) {
      fields.append({{quantization_slot::min, file_.add_vector<float>(properties.details.min)},
                     {quantization_slot::max, file_.add_vector<float>(properties.details.max)}});
    }
    return fields.empty() ? flat_offset() : file_.add_table(fields);
  }

  /// Returns the tensor's index. A dynamic dimension is -1 in `shape_signature`. In `shape`, it has its default size
  /// from the source file, or else 1.
  int64_t add_tensor(const std::string& name, const tensor_type& type, const tensor_properties& properties) {
    const integers& default_shape = properties.details.default_shape;
    const bool has_default_shape = type.has_rank() && type.rank() == std::ssize(default_shape);
    integers shape;
    integers shape_signature;
    for (const dim& size : type.optional_shape.value_or(dims{})) {
      const size_t axis = shape.size();
      const int64_t default_size = has_default_shape && default_shape[axis] >= 0 ? default_shape[axis] : 1;
      shape.push_back(size.is_static() ? size.value() : default_size);
      shape_signature.push_back(size.is_static() ? size.value() : -1);
    }
    const flat_offset quantization_table = write_quantization(properties);
    tensors_.push_back(
        file_.add_table({{tensor_slot::shape, file_.add_i32_vector(shape)},
                         {tensor_slot::shape_signature,
                          shape != shape_signature ? file_.add_i32_vector(shape_signature) : flat_offset()},
                         {tensor_slot::name, file_.add_string(name)},
                         {tensor_slot::quantization, quantization_table},
                         {tensor_slot::buffer, properties.buffer_index},
                         {tensor_slot::type, static_cast<std::int8_t>(get_type_code(type.element))},
                         {tensor_slot::is_variable, properties.is_variable},
                         {tensor_slot::has_rank, type.has_rank()}}));
    return std::ssize(tensors_) - 1;
  }

  /// The index of the tensor for `id`, which is added at its first use. A constant that is read with several
  /// `parameters` gets one tensor for each, and they share a buffer.
  int64_t get_tensor_index(value_id id, const quantization_ptr& parameters = nullptr) {
    if (!id) return absent_tensor_index;
    const output_slot& slot = (*scope_)[id];
    const bool is_constant = (*scope_)[id.node].kind == role::constant;
    std::string key = to_text(id.key());
    if (is_constant && parameters) key += cat(" ", reinterpret_cast<std::uintptr_t>(parameters.get()));
    if (const auto* existing_index = tensor_indices_.find(key)) return static_cast<int64_t>(*existing_index);
    std::uint32_t& buffer_index = buffer_indices_[id.node];
    if (is_constant && buffer_index == 0) buffer_index = file_.add_buffer(serialize_constant(slot.known.constant));
    tensor_properties properties{.parameters = parameters, .buffer_index = buffer_index};
    if (const auto details = details_by_value.find(id.key()); details != details_by_value.end())
      properties.details = details->second;
    const int64_t index = add_tensor(slot.name, slot.known, properties);
    tensor_indices_.emplace(key, index);
    return index;
  }

  /// `inputs` and `outputs` are tensor indices. `fields` are extra fields of the Operator table.
  void add_operator(const op& operation, const integers& inputs, const integers& outputs, int version = 1,
                    vec<field> fields = {}) {
    if (const option_layout* layout = operation.is_custom ? nullptr : find_option_layout(operation.name)) {
      fields.append({{operator_slot::builtin_options, write_options(file_, operation, *layout)},
                     {operator_slot::builtin_options_type, static_cast<std::uint8_t>(layout->union_tag)}});
    }
    if (!operation.custom_options.empty())
      fields.emplace_back(operator_slot::custom_options, file_.add_vector<char>(operation.custom_options.text()));
    fields.append({{operator_slot::opcode_index, model_.get_opcode_index(operation, version)},
                   {operator_slot::inputs, file_.add_i32_vector(inputs)},
                   {operator_slot::outputs, file_.add_i32_vector(outputs)}});
    operators_.push_back(file_.add_table(fields));
  }

  void write_node(node_id id) {
    const tflite_node& current = (*scope_)[id];
    if (current.op.is_partly_read)
      fail("cannot write ", current.description(), ": it has options that nnx does not read");
    op operation = current.op;
    for (size_t i = 0; i < current.bodies.size(); ++i) {
      const int64_t body_index = model_.reserve_subgraph();
      subgraph_writer(model_, body_index).write(current.bodies[i]);
      operation.set_option({i == 0 ? "first_body" : "second_body", body_index});
    }
    integers inputs;
    for (size_t i = 0; i < current.inputs.size(); ++i)
      inputs.push_back(get_tensor_index(current.inputs[i], operation.get_input_quantization(i)));
    integers outputs;
    const size_t first_state_output = current.outputs.size() - operation.state_inputs.size();
    for (value_id output{id, 0}; output.port < current.outputs.size(); ++output.port) {
      if (output.port < first_state_output) {
        const quantization_ptr parameters = operation.get_output_quantization(output.port);
        outputs.push_back(get_tensor_index(output, parameters ? parameters : find_use_quantization(output)));
      } else {
        // The next value of a variable is in the tensor of the input that the op updates.
        tensor_indices_.emplace(to_text(output.key()),
                                inputs[operation.state_inputs[output.port - first_state_output]]);
      }
    }
    add_operator(operation, inputs, outputs, get_op_version(*scope_, current));
  }

  model_tables& model_;
  file_writer& file_;
  int64_t subgraph_index_;
  const tflite_graph* scope_ = nullptr;
  vec<flat_offset> tensors_;
  vec<flat_offset> operators_;
  name_index tensor_indices_;
  /// By constant node.
  std::unordered_map<node_id, std::uint32_t> buffer_indices_;
  /// The tensor index of each resource variable's handle, by the name of its input port.
  std::map<std::string, int64_t> handle_indices_;
};

}  // namespace nnx::formats::tflite

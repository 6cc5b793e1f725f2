#pragma once

#include <map>
#include <nnx/formats/openvino/native_content.hpp>
#include <nnx/graph/names.hpp>

/// In a graph, a variable is a pair of ports. In the file, it is a ReadValue and an Assign.
namespace nnx::formats::openvino {

/// Maps the name of each state output to the Assign that is written instead of a Result.
using assign_ops = std::map<std::string, op>;

/// Restores the source's variables whose initial value is computed. Their ReadValue is still in the graph, with the
/// input port as its last operand. If subgraph extraction has removed the Assign, the port replaces the ReadValue.
inline void restore_source_variables(openvino_graph& model, const native_content& content, assign_ops& assigns) {
  name_pool output_names;
  for (const port& output : model.outputs()) output_names.reserve(output.name);
  std::map<std::string, const variable*> variables;
  for (const variable& entry : content.variables) variables.emplace(entry.id, &entry);
  for (const node_id id : model.ops()) {
    if (model[id].op.type != "ReadValue" || model[id].inputs.empty()) continue;
    const auto found = variables.find(model[id].op.get_string("variable_id"));
    const value_id state = model[id].inputs.back();
    if (found == variables.end() || !output_names.contains(found->second->output_name) || model[state].use_count > 1 ||
        model[state.node].kind != role::input) {
      model.replace_uses({id, 0}, state);
      model.erase_with_dead_producers(id);
      continue;
    }
    model.erase_input({id, static_cast<std::uint32_t>(model[id].inputs.size() - 1)});
    assigns.emplace(found->second->output_name,
                    make_op("Assign", found->second->assign_opset, {{"variable_id", found->first}}));
    vec<port> inputs = model.inputs();
    inputs.erase_if([&](const port& input) { return input.value == state; });
    model.set_inputs(std::move(inputs));
  }
}

/// The type in which a variable of `type` is stored. On more than one thread, the CPU plugin assigns variables with
/// oneDNN, which has no f64 and, above 8 bits, no integer type but i32.
inline element_type get_variable_type(element_type type) {
  if (type == element_type::f64) return element_type::f32;
  return is_integer(type) && bit_width(type) > 8 ? element_type::i32 : type;
}

inline value_id convert_if_needed(openvino_graph& model, value_id x, element_type type) {
  if (model[x].known.element == type) return x;
  return add_convert_layer(model, x, type, model[x].name + "/converted");
}

/// Replaces by a variable each input that has an initial value and that an output updates.
inline void make_state_variables(openvino_graph& model, const native_content& content, assign_ops& assigns) {
  std::map<std::string, size_t> updating_outputs;
  for (size_t i = 0; i < model.outputs().size(); ++i) {
    if (!model.outputs()[i].updated_input.empty()) updating_outputs.emplace(model.outputs()[i].updated_input, i);
  }
  std::map<std::string, std::string> source_ids;
  for (const variable& entry : content.variables) source_ids.emplace(entry.input_name, entry.id);
  vec<port> inputs;
  for (const port& input : model.inputs()) {
    if (!input.initial_value || !updating_outputs.contains(input.name)) {
      inputs.push_back(input);
      continue;
    }
    const auto [source_id, is_new] = source_ids.emplace(input.name, input.name);
    const std::string& id = source_id->second;
    const element_type port_type = model[input.value].known.element;
    const tensor_type type{is_new ? get_variable_type(port_type) : port_type, model[input.value].known.optional_shape};
    const op read_value = make_op(
        "ReadValue", 6, {{"variable_id", id}, {"variable_type", type.element}, {"variable_shape", format_shape(type)}});
    const value_id initial_value = model.add_constant(input.initial_value.as(type.element), input.name + "/initial");
    const value_id state{model.add({.op = read_value, .inputs = {initial_value}, .outputs = {{input.name, type}}}), 0};
    model.replace_uses(input.value, convert_if_needed(model, state, port_type));
    port& output = model.output(updating_outputs[input.name]);
    --model[output.value].use_count;
    output.value = convert_if_needed(model, output.value, type.element);
    ++model[output.value].use_count;
    assigns.emplace(output.name, make_op("Assign", 6, {{"variable_id", id}}));
  }
  model.set_inputs(std::move(inputs));
}

/// Converts pairs of state ports to ReadValue layers, and returns the matching Assign ops.
inline assign_ops convert_state_to_variables(openvino_graph& model, const native_content& content,
                                             report& conversion_report) {
  assign_ops assigns;
  restore_source_variables(model, content, assigns);
  make_state_variables(model, content, assigns);
  model.compact();
  name_pool input_names;
  for (const port& input : model.inputs()) input_names.reserve(input.name);
  for (const variable& entry : content.variables) {
    if (input_names.contains(entry.input_name))
      conversion_report.note_dropped(cat("the variable ", quote(entry.id), ", which must be fed as an input"));
  }
  return assigns;
}

}  // namespace nnx::formats::openvino

#pragma once

#include <functional>
#include <map>
#include <nnx/formats/tensorflow/traits.hpp>
#include <nnx/graph/names.hpp>
#include <nnx/support/function_ref.hpp>

namespace nnx::formats::tensorflow {

/// The GraphDef version of TensorFlow 2.8, which has every op that nnx writes.
inline constexpr int producer_version = 987;

inline attribute_value& add_attribute(node_def& node, std::string_view key) {
  node.attr.emplace_back().key = key;
  return node.attr.back().value;
}

inline node_def make_constant_node(const std::string& name, const tensor& content) {
  node_def node{{}, name, "Const"};
  add_attribute(node, "dtype").type = to_data_type(content.element());
  add_attribute(node, "value").tensor = {make_tensor_proto(content)};
  return node;
}

/// Makes a node with `dtype` and `shape` attributes, such as a Placeholder or a VarHandleOp.
inline node_def make_typed_node(const std::string& name, const std::string& op_name, const tensor_type& type) {
  node_def node{{}, name, op_name};
  add_attribute(node, "dtype").type = to_data_type(type.element);
  add_attribute(node, "shape").shape = {make_shape_proto(type.optional_shape)};
  return node;
}

inline element_type get_port_element_type(const tensorflow_graph& scope, const port& output) {
  return scope[output.value].known.element != element_type::unknown ? scope[output.value].known.element
                                                                    : output.declared_type.element;
}

/// Gives each output an Identity node, in order. That needs the element type, so an unknown op's only output is left
/// without one.
inline void add_output_identities(tensorflow_graph& scope) {
  vec<port> outputs = scope.outputs();
  for (port& output : outputs) {
    const tensor_type type{get_port_element_type(scope, output), scope[output.value].known.optional_shape};
    if (type.element == element_type::unknown && output.value.port == 0 && scope[output.value].use_count == 1) continue;
    if (type.element == element_type::unknown) fail("the element type of output ", quote(output.name), " is unknown");
    node<tensorflow_traits> identity{
        .op = {.name = "Identity", .results = "output"}, .inputs = {output.value}, .outputs = {{{}, type}}};
    identity.op.set_attribute("T").type = to_data_type(type.element);
    if (scope[output.value].name == output.name) scope[output.value].name.clear();
    output.value = {scope.add(std::move(identity)), 0};
  }
  scope.set_outputs(std::move(outputs));
}

/// Generates unique node names. TensorFlow's Python API treats names that differ only in case as equal.
class node_name_pool {
 public:
  std::string make_unique_name(const std::string& preferred_name) {
    return preferred_name +
           lower_case_names_.make_unique_name(to_lower_case(preferred_name)).substr(preferred_name.size());
  }

 private:
  name_pool lower_case_names_;
};

/// Converts graphs to a GraphDef, with a function for each body.
class graph_def_builder {
 public:
  /// Gives every node of `model` a legal, unique name. Returns the ports whose names changed.
  vec<port_change> assign_node_names(tensorflow_graph& model) {
    for_each_graph(model, add_output_identities);
    vec<port_change> changes = assign_names(model);
    vec<bool> is_port(model.size());
    const auto name_port = [&](port& current_port) {
      const std::string name = model[current_port.value].name = names.make_unique_name(current_port.name);
      if (name != current_port.name) changes.push_back({current_port.name, current_port.name, name});
      is_port[current_port.value.node] = true;
      return std::exchange(current_port.name, name);
    };
    std::map<std::string, std::string> input_names{{"", ""}};
    for (size_t i = 0; i < model.inputs().size(); ++i) {
      const std::string original_name = name_port(model.input(i));
      input_names[original_name] = model.inputs()[i].name;
    }
    for (size_t i = 0; i < model.outputs().size(); ++i) {
      name_port(model.output(i));
      model.output(i).updated_input = input_names[model.outputs()[i].updated_input];
    }
    for_each_graph(model, [&](tensorflow_graph& scope) {
      for (const node_id id : scope.nodes()) {
        std::string& name = scope[id].outputs[0].name;
        if (&scope != &model || !is_port[id]) name = names.make_unique_name(name);
      }
    });
    return changes;
  }

  /// Adds the nodes of `model` to `result`. `try_override` is called for each input and constant, and returns true if
  /// it has provided that node itself.
  void add_graph(const tensorflow_graph& model, function_ref<bool(node_id)> try_override) {
    add_graph(model, try_override, [&](node_def node) { result.node.push_back(std::move(node)); });
  }

  /// Passes the top-level nodes to `add_node` instead, and adds only the functions and the version to `result`.
  void add_graph(const tensorflow_graph& model, function_ref<bool(node_id)> try_override,
                 function_ref<void(node_def)> add_node) {
    result.versions.producer = producer_version;
    for (const port& input : model.inputs()) {
      if (try_override(input.value.node)) continue;
      node_def node = make_typed_node(input.name, input.initial_value ? "PlaceholderWithDefault" : "Placeholder",
                                      model[input.value].known);
      if (input.initial_value)
        add_node(make_constant_node(node.input.push_back(names.make_unique_name(input.name + "/initial")),
                                    input.initial_value));
      add_node(std::move(node));
    }
    const auto get_tensor_name = [&](value_id id) {
      return cat(model[id.node].outputs[0].name, id.port == 0 ? "" : cat(":", id.port));
    };
    for (const node_id id : model.nodes()) {
      if (model[id].kind == role::constant && !try_override(id)) add_node(make_node_def(model, id, get_tensor_name));
    }
    for (const node_id id : model.ops()) add_node(make_node_def(model, id, get_tensor_name));
  }

  graph_def result;
  node_name_pool names;

 private:
  node_def make_node_def(const tensorflow_graph& scope, node_id id,
                         function_ref<std::string(value_id)> get_tensor_name) {
    const node<tensorflow_traits>& current = scope[id];
    if (current.kind == role::constant)
      return make_constant_node(current.outputs[0].name, current.outputs[0].known.constant);
    node_def node{{}, current.outputs[0].name, current.op.name, {}, current.op.attributes};
    for (const value_id input : current.inputs) node.input.push_back(get_tensor_name(input));
    if (current.bodies.empty()) return node;
    const bool is_loop = current.op.name == "While";
    list_value types;
    list_value shapes;
    for (const output_slot& slot : current.outputs) {
      types.type.push_back(to_data_type(slot.known.element));
      shapes.shape.push_back(make_shape_proto(slot.known.optional_shape));
    }
    add_attribute(node, is_loop ? "T" : "Tout").list = {types};
    add_attribute(node, "output_shapes").list = {shapes};
    add_attribute(node, is_loop ? "cond" : "then_branch").func.emplace_back().name =
        add_function(current.bodies[0], is_loop ? "condition" : "then");
    add_attribute(node, is_loop ? "body" : "else_branch").func.emplace_back().name =
        add_function(current.bodies[1], is_loop ? "body" : "else");
    if (is_loop) return node;
    add_attribute(node, "Tcond").type = to_data_type(element_type::boolean);
    list_value& arguments = add_attribute(node, "Tin").list.emplace_back();
    for (size_t i = 1; i < current.inputs.size(); ++i)
      arguments.type.push_back(to_data_type(scope[current.inputs[i]].known.element));
    return node;
  }

  std::string add_function(const tensorflow_graph& body, std::string_view name_stem) {
    function_def function;
    std::map<node_id, std::string> arguments;
    for (const port& input : body.inputs()) {
      arguments[input.value.node] = names.make_unique_name("argument");
      function.signature.input_arg.push_back(
          {{}, arguments[input.value.node], to_data_type(body[input.value].known.element)});
    }
    const auto get_tensor_name = [&](value_id id) {
      const node<tensorflow_traits>& producer = body[id.node];
      if (producer.kind == role::input) return arguments[id.node];
      const auto results = split_text(producer.kind == role::constant ? "output" : producer.op.results, ' ');
      if (results.empty())
        fail(producer.description(), " is in a loop or a branch, where nnx writes only the ops that it knows");
      // An op with one output argument may have a list of outputs. Otherwise each argument is one output.
      if (results.size() == 1) return cat(producer.outputs[0].name, ":", results[0], ":", id.port);
      return cat(producer.outputs[0].name, ":", results[id.port], ":0");
    };
    for (const node_id id : body.nodes()) {
      if (body[id].kind != role::input) function.nodes.push_back(make_node_def(body, id, get_tensor_name));
    }
    for (const port& output : body.outputs()) {
      const std::string name = names.make_unique_name("result");
      function.signature.output_arg.push_back({{}, name, to_data_type(body[output.value].known.element)});
      function.ret.push_back({{}, name, get_tensor_name(output.value)});
    }
    function.signature.name = cat("nnx_", name_stem, "_", result.library.function.size());
    return result.library.function.push_back(std::move(function)).signature.name;
  }
};

}  // namespace nnx::formats::tensorflow

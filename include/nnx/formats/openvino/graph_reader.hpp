#pragma once

#include <nnx/formats/openvino/native_content.hpp>
#include <nnx/formats/openvino/port_maps.hpp>
#include <nnx/formats/openvino/weights_file.hpp>
#include <nnx/graph/lazy_constants.hpp>
#include <nnx/graph/names.hpp>
#include <nnx/kernels/strided.hpp>

namespace nnx::formats::openvino {

/// Reads the <layers> and <edges> of a model or of a body.
class graph_reader {
 public:
  graph_reader(xml::element scope, weights_file& weights, native_content& native, int64_t ir_version, int depth = 0)
      : scope_(scope), weights_(weights), native_(native), ir_version_(ir_version), depth_(depth) {
    if (depth > max_nesting_depth)
      fail("bodies nest too deeply: the depth is ", depth, "; the limit is ", max_nesting_depth);
  }

  openvino_graph read() {
    require(!!scope_.get_child("layers"), "required element <layers> is missing");
    for (const xml::element layer : scope_.get_child("layers").get_children("layer")) {
      const source_location_ptr location = std::make_shared<const source_location>(
          source_location{std::string(layer["type"]), std::string(layer.find_attribute("name").value_or("")), {}});
      try {
        add_layer(layer, location);
      } catch (const error& cause) {
        fail(location->description(), ": ", cause.what());
      }
    }
    for (const xml::element edge : scope_.get_child("edges").get_children("edge")) add_edge(edge);
    for (const node_id id : graph_.ops()) {
      for (size_t i = 0; i < graph_[id].inputs.size(); ++i) {
        if (!graph_[id].inputs[i]) fail("no edge leads to input ", i, " of ", graph_[id].description());
      }
    }
    for (const auto& [id, layer] : result_layers_) add_result(id, layer);
    for (const auto& [id, variable_id] : read_value_layers_) add_state_input(id, variable_id);
    for (const auto& [id, variable_id] : assign_layers_) add_state_output(id, variable_id);
    graph_.compact();
    return std::move(graph_);
  }

 private:
  /// In IR 10, f16 is only a storage type. The runtime computes in f32, and reports the ports as f32.
  element_type get_runtime_type(element_type declared_type) const {
    return ir_version_ == 10 && declared_type == element_type::f16 ? element_type::f32 : declared_type;
  }

  op read_op(xml::element layer) const {
    op operation{{}, std::string(layer["type"]), std::string(layer["version"])};
    operation.may_have_undefined_attributes = native_.is_from_model_optimizer;
    for (const auto& [key, text] : layer.get_child("data").get_attributes()) {
      const bool is_promoted = operation.type != "Const" && key.ends_with("_type") &&
                               get_runtime_type(find_element_type(text)) != find_element_type(text);
      operation.attributes.emplace_back(key, is_promoted ? "f32" : text);
    }
    return operation;
  }

  output_slot read_output_port(xml::element port, const std::string& default_name) const {
    const std::string name = get_first_name(port.find_attribute("names").value_or(""));
    dims shape;
    for (const xml::element size : port.get_children("dim")) shape.push_back(parse_dim(size.text()));
    // Neither a scalar nor a tensor of dynamic rank has a <dim>.
    const bool has_rank = !shape.empty() && shape.size() <= max_tensor_rank;
    return {name.empty() ? default_name : name,
            {get_runtime_type(find_element_type(port.find_attribute("precision").value_or(""))),
             has_rank ? std::optional(shape) : std::nullopt}};
  }

  void add_layer(xml::element layer, const source_location_ptr& location) {
    const int64_t layer_id = read_integer(layer, "id");
    const vec<xml::element> inputs = layer.get_child("input").get_children("port");
    const vec<xml::element> outputs = layer.get_child("output").get_children("port");
    node<openvino_traits> new_node{.op = read_op(layer), .inputs = value_ids(inputs.size()), .source = location};
    for (size_t i = 0; i < outputs.size(); ++i) {
      const std::string default_name = outputs.size() == 1 ? location->name : cat(location->name, ".", i);
      new_node.outputs.push_back(read_output_port(outputs[i], default_name));
    }
    for (const std::string& prefix : get_body_prefixes(location->op)) {
      new_node.bodies.push_back(
          graph_reader(layer.get_child((prefix + "body").c_str()), weights_, native_, ir_version_, depth_ + 1).read());
      new_node.op.port_maps.push_back(read_port_map(layer, prefix));
    }
    for (size_t i = 0; i < outputs.size(); ++i) record_annotations(new_node.outputs[i].name, layer, outputs[i]);
    const node_id id = add_node(std::move(new_node));
    if (location->op == "Result") result_layers_.emplace_back(id, layer);
    register_ports(inputs, layer_id, id, input_ports_);
    register_ports(outputs, layer_id, id, output_ports_);
  }

  static void register_ports(const vec<xml::element>& ports, int64_t layer_id, node_id id, name_index& port_index) {
    for (std::uint32_t i = 0; i < ports.size(); ++i) {
      const int64_t port_id = read_integer(ports[i], "id");
      if (!port_index.emplace(cat(layer_id, ":", port_id), value_id{id, i}.key()).second)
        fail("layer id ", layer_id, " with port id ", port_id, " is used twice");
    }
  }

  tensor_annotations read_annotations(xml::element layer, xml::element port, std::string_view names) const {
    tensor_annotations annotations{std::string(layer.find_attribute("name").value_or("")), std::string(layer["type"]),
                                   std::string(names)};
    if (annotations.layer_type == "Parameter")
      annotations.shape = layer.get_child("data").find_attribute("shape").value_or("");
    if (ir_version_ == 10) return annotations;  // the runtime ignores the <rt_info> of its layers
    annotations.layer_rt_info = xml::tree(layer.get_child("rt_info"));
    annotations.port_rt_info = xml::tree(port.get_child("rt_info"));
    return annotations;
  }

  /// If a body's tensor has the name of an outer tensor, the outer one takes precedence. A body's Parameter layers are
  /// skipped, since they are not ports of the model.
  void record_annotations(const std::string& name, xml::element layer, xml::element port) {
    if (depth_ > 0 && (layer["type"] == "Parameter" || native_.tensors.contains(name))) return;
    native_.tensors[name] = read_annotations(layer, port, port.find_attribute("names").value_or(""));
  }

  node_id add_node(node<openvino_traits> new_node) {
    const op& operation = new_node.op;
    const std::string& type = operation.type;
    const size_t input_count = new_node.inputs.size();
    if (type == "Parameter" || type == "Const" || type == "Constant") {
      if (input_count != 0 || new_node.outputs.size() != 1) {
        fail("the layer has ", count_of(input_count, "input"), " and ", count_of(new_node.outputs.size(), "output"),
             "; expected 0 and 1");
      }
      const std::string& name = new_node.outputs[0].name;
      const tensor_type declared{operation.get_element_type("element_type"),
                                 parse_shape(join(split_list(operation.get_raw_text("shape")), ","))};
      return (type == "Parameter" ? graph_.add_input(name, declared) : add_constant(operation, declared, name)).node;
    }
    if ((type == "Result" || type == "Assign") && input_count != 1)
      fail("the layer has ", input_count, " inputs; expected 1");
    if (type == "ReadValue" || type == "Assign") {
      const std::string variable_id = operation.get_string("variable_id");
      if (depth_ > 0) fail("variable ", quote(variable_id), " is inside a body, which nnx does not support");
      (type == "Assign" ? assign_layers_ : read_value_layers_).emplace_back(graph_.size(), variable_id);
    }
    return graph_.add(std::move(new_node));
  }

  value_id add_constant(const op& const_op, const tensor_type& type, const std::string& name) {
    const size_t size = byte_size(type.element, type.sizes());
    if (std::cmp_less(const_op.get_int("size"), size))
      fail("size is ", const_op.get_int("size"), ", but a tensor of ", type, " needs ", size, " bytes");
    const tensor content(type.element, type.sizes(), weights_.slice(const_op.get_int("offset"), size));
    const element_type runtime_type = get_runtime_type(type.element);
    if (runtime_type == type.element) return graph_.add_constant(content, name);
    return add_convert_layer(graph_, graph_.add_constant(content), runtime_type, name);
  }

  void add_edge(xml::element edge) {
    const auto find_port = [&](const name_index& ports, const char* layer_key, const char* port_key) {
      const int64_t layer_id = read_integer(edge, layer_key);
      const int64_t port_id = read_integer(edge, port_key);
      const std::uint64_t* found = ports.find(cat(layer_id, ":", port_id));
      if (found == nullptr)
        fail("an edge has ", layer_key, " ", layer_id, " and ", port_key, " ", port_id, ", but no such port exists");
      return value_id::from_key(*found);
    };
    const auto [consumer, input_index] = find_port(input_ports_, "to-layer", "to-port");
    if (graph_[consumer].inputs[input_index])
      fail("two edges lead to input ", input_index, " of ", graph_[consumer].description());
    graph_.set_input({consumer, input_index}, find_port(output_ports_, "from-layer", "from-port"));
  }

  void add_result(node_id id, xml::element layer) {
    value_id result = graph_[id].inputs[0];
    std::string name = get_first_name(layer.find_attribute("output_names").value_or(""));
    if (name.empty()) name = graph_[result].name;
    if (depth_ == 0) {
      const tensor_annotations& producer_annotations = native_.tensors[graph_[result].name];
      tensor_annotations& annotations = native_.results[name] =
          read_annotations(layer, layer.get_child("input").get_child("port"),
                           layer.find_attribute("output_names").value_or(producer_annotations.names));
      // The runtime stores a Result's layout on the tensor that it reads.
      if (annotations.port_rt_info.children.empty()) annotations.port_rt_info = producer_annotations.port_rt_info;
    }
    if (ir_version_ == 10 && depth_ == 0) {
      // The runtime converts every output of IR 10 to f32 or i32.
      const element_type type = graph_[result].known.element;
      const element_type port_type = is_integer(type) && bit_width(type) >= 32 ? element_type::i32 : element_type::f32;
      if (type != port_type) result = add_convert_layer(graph_, result, port_type);
    }
    graph_.add_output({std::move(name), result, graph_[result].known.type()});
    graph_.erase_if_unused(id);
  }

  /// A variable's initial value: a constant, which may pass through a Convert, or zeros if `read_value` has no input.
  /// Returns a null tensor if the value is computed.
  tensor find_initial_value(const node<openvino_traits>& read_value, const tensor_type& type) const {
    if (read_value.inputs.empty()) return type.is_static() ? make_splat_tensor(type.element, type.sizes()) : tensor();
    const node<openvino_traits>& producer = graph_[read_value.inputs[0].node];
    const bool is_converted = producer.op.type == "Convert" && !producer.inputs.empty();
    const tensor& constant = graph_[is_converted ? producer.inputs[0] : read_value.inputs[0]].known.constant;
    return constant ? constant.as(type.element) : tensor();
  }

  /// Adds the input port that stands for the ReadValue layer `id`.
  void add_state_input(node_id id, const std::string& variable_id) {
    if (graph_[id].outputs.size() != 1 || !variable_indices_.emplace(variable_id, native_.variables.size()).second)
      fail("variable ", quote(variable_id), " must have exactly one ReadValue, with one output");
    const tensor_type type = graph_[id].outputs[0].known;
    const tensor initial_value = find_initial_value(graph_[id], type);
    const std::string name = make_unique_port_name(variable_id);
    native_.variables.push_back({.id = variable_id, .input_name = name});
    const value_id state =
        graph_.add_input(name, type.has_rank() || !initial_value ? type : fact(initial_value).type());
    graph_.input(graph_.inputs().size() - 1).initial_value = initial_value;
    if (initial_value) {
      graph_.replace_uses({id, 0}, state);
      return graph_.erase_with_dead_producers(id);
    }
    graph_.info.native_content.push_back(
        cat("the computed initial value of the variable ", quote(name), ", which must be fed"));
    graph_[id].inputs.emplace_back();
    graph_.set_input({id, static_cast<std::uint32_t>(graph_[id].inputs.size() - 1)}, state);
  }

  /// Adds the output port that stands for the Assign layer `id`.
  void add_state_output(node_id id, const std::string& variable_id) {
    const std::uint64_t* index = variable_indices_.find(variable_id);
    if (index == nullptr) fail("variable ", quote(variable_id), " has an Assign but no ReadValue");
    // The variables are the last inputs of the graph.
    const port state = graph_.inputs()[graph_.inputs().size() - native_.variables.size() + *index];
    const value_id next_value = graph_[id].inputs[0];
    const std::string name = make_unique_port_name(state.name + "_next");
    graph_.add_output({name, next_value, graph_[next_value].known.type(), {}, state.initial_value ? state.name : ""});
    native_.variables[*index].output_name = name;
    native_.variables[*index].assign_opset = graph_[id].op.get_opset();
    if (!graph_[id].outputs.empty()) graph_.replace_uses({id, 0}, next_value);
    graph_.erase_if_unused(id);
  }

  std::string make_unique_port_name(const std::string& base_name) {
    if (!port_names_) {
      port_names_.emplace();
      for (const port& input : graph_.inputs()) port_names_->reserve(input.name);
      for (const port& output : graph_.outputs()) port_names_->reserve(output.name);
    }
    return port_names_->make_unique_name(base_name);
  }

  xml::element scope_;
  weights_file& weights_;
  native_content& native_;
  int64_t ir_version_;
  int depth_;
  openvino_graph graph_;
  /// These map "layer id:port id" to the node and the index of the port.
  name_index input_ports_;
  name_index output_ports_;
  vec<std::pair<node_id, xml::element>> result_layers_;
  /// These pair each layer with its variable id.
  vec<std::pair<node_id, std::string>> read_value_layers_;
  vec<std::pair<node_id, std::string>> assign_layers_;
  /// Maps a variable id to its index in `native_.variables`.
  name_index variable_indices_;
  std::optional<name_pool> port_names_;
};

}  // namespace nnx::formats::openvino

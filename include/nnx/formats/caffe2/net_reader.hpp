#pragma once

#include <map>
#include <nnx/formats/caffe2/fills.hpp>
#include <nnx/formats/common/caffe_family/blob_scope.hpp>
#include <nnx/formats/common/import.hpp>

namespace nnx::formats::caffe2 {

/// The blobs that a net or an op reads and writes. A nested net shares the blobs of its parent.
class blob_usage {
 public:
  /// The blobs that are read before any write, in order.
  vec<std::string> read_names;
  vec<std::string> written_names;

  explicit blob_usage(const net_def& net) { add_net(net); }
  explicit blob_usage(const operator_def& definition) { add_op(definition); }

  bool is_read(std::string_view name) const { return read_set_.contains(name); }
  bool is_written(std::string_view name) const { return written_set_.contains(name); }

 private:
  void add_net(const net_def& net) {
    for (const operator_def& definition : net.ops) add_op(definition);
  }

  void add_op(const operator_def& definition) {
    for (const std::string& name : definition.inputs) {
      if (!is_written(name) && read_set_.reserve(name)) read_names.push_back(name);
    }
    for (const argument& entry : definition.arguments) {
      for (const net_def& nested : entry.net) add_net(nested);
      for (const net_def& nested : entry.nets) add_net(nested);
    }
    for (const std::string& name : definition.outputs) {
      if (written_set_.reserve(name)) written_names.push_back(name);
    }
  }

  name_pool read_set_;
  name_pool written_set_;
};

/// Adds the ops of one or more nets to a graph.
class net_reader {
 public:
  explicit net_reader(caffe2_graph& model, int depth = 0) : scope(model), model_(model), depth_(depth) {
    if (depth > max_nesting_depth) fail("nets are nested ", depth, " deep; the maximum is ", max_nesting_depth);
  }

  caffe_family::blob_scope<caffe2_traits> scope;

  void add_net(const net_def& net) {
    for (const operator_def& definition : net.ops) {
      const std::string detail = definition.outputs.empty() ? "" : "making " + quote(definition.outputs[0]);
      const auto location =
          std::make_shared<const source_location>(source_location{definition.type, definition.name, detail});
      try {
        add_op(definition, location);
      } catch (const error& cause) {
        fail("in ", location->description(), ", ", cause.what());
      }
    }
  }

  /// The current value of blob `name`. If nothing has written it, adds a placeholder that blocks only its consumers, so
  /// that a net can be inspected without its weights.
  value_id read_blob(const std::string& name) {
    if (!scope.find(name)) {
      const auto location = std::make_shared<const source_location>(source_location{"blob", name, {}});
      scope.add_node({.op = op(unfilled_blob_type), .source = location}, {name});
    }
    return scope.find(name);
  }

 private:
  void add_op(const operator_def& definition, const source_location_ptr& location) {
    node<caffe2_traits> new_node{.op = op(definition.type), .source = location};
    new_node.op.arguments = definition.arguments;
    new_node.op.engine = definition.engine;
    for (const std::string& name : definition.inputs) {
      const value_id input = read_blob(name);
      new_node.inputs.push_back(input);
      new_node.op.input_quantizations.push_back(find_quantization(input));
    }
    if (definition.type == "If") return add_if(definition, std::move(new_node));
    const std::optional<quantization> output_quantization = new_node.op.get_output_quantization();
    // This includes the blobs that the op's nested nets write.
    const vec<std::string> written_names = blob_usage(definition).written_names;
    if (written_names.empty()) return;
    const vec<std::string>& outputs = definition.outputs;
    const bool may_be_fill = definition.inputs.empty() && outputs.size() == 1;
    if (const tensor content = may_be_fill ? read_fill_op(new_node.op) : tensor()) {
      scope.bind(outputs[0], model_.add_constant(content));
    } else {
      scope.add_node(std::move(new_node), written_names.size() > outputs.size() ? written_names : outputs);
    }
    if (output_quantization && !outputs.empty()) quantizations_[scope.find(outputs[0]).key()] = *output_quantization;
  }

  static net_def get_branch(const op& operation, std::string_view argument_name) {
    const argument* entry = operation.find(argument_name);
    return entry != nullptr && !entry->net.empty() ? entry->net[0] : net_def();
  }

  /// The node's outputs are the blobs that at least one branch writes, and that have a value after either branch.
  void add_if(const operator_def& definition, node<caffe2_traits> new_node) {
    require(!definition.inputs.empty(), "input 0, the condition, is missing");
    const net_def then_net = get_branch(new_node.op, "then_net");
    const net_def else_net = get_branch(new_node.op, "else_net");
    const blob_usage then_usage(then_net);
    const blob_usage else_usage(else_net);
    vec<std::string> output_names = blob_usage(definition).written_names;
    output_names.erase_if([&](const std::string& name) {
      return !scope.find(name) && !(then_usage.is_written(name) && else_usage.is_written(name));
    });

    vec<std::string> capture_names;
    name_pool capture_set;
    const auto add_captures = [&](const vec<std::string>& names) {
      for (const std::string& name : names) {
        if (scope.find(name) && capture_set.reserve(name)) capture_names.push_back(name);
      }
    };
    add_captures(then_usage.read_names);
    add_captures(else_usage.read_names);
    // A branch that does not write an output returns its previous value.
    add_captures(output_names);

    new_node.op.arguments.clear();
    new_node.inputs.resize(1);
    for (const std::string& name : capture_names) new_node.inputs.push_back(scope.find(name));
    new_node.captures = static_cast<std::uint32_t>(capture_names.size());
    new_node.bodies.push_back(read_body(then_net, capture_names, output_names));
    new_node.bodies.push_back(read_body(else_net, capture_names, output_names));
    if (!output_names.empty()) scope.add_node(std::move(new_node), output_names);
  }

  caffe2_graph read_body(const net_def& net, const vec<std::string>& capture_names,
                         const vec<std::string>& output_names) const {
    caffe2_graph body;
    net_reader body_reader(body, depth_ + 1);
    for (const std::string& name : capture_names) {
      body_reader.scope.add_input(name, {});
      if (const auto parameters = find_quantization(scope.find(name)))
        body_reader.quantizations_[body_reader.scope.find(name).key()] = *parameters;
    }
    body_reader.add_net(net);
    for (const std::string& name : output_names) body.add_output({name, body_reader.read_blob(name)});
    return body;
  }

  std::optional<quantization> find_quantization(value_id id) const {
    const auto found = quantizations_.find(id.key());
    return found != quantizations_.end() ? std::optional(found->second) : std::nullopt;
  }

  caffe2_graph& model_;
  int depth_;
  /// The scale and zero point of each Int8 blob, by value key.
  std::map<std::uint64_t, quantization> quantizations_;
};

}  // namespace nnx::formats::caffe2

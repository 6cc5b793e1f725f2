#pragma once

#include <nnx/formats/onnx/external_data.hpp>
#include <nnx/formats/onnx/ir_versions.hpp>
#include <nnx/formats/onnx/traits.hpp>
#include <nnx/graph/names.hpp>
#include <unordered_set>

namespace nnx::formats::onnx {

/// Builds `GraphProto` messages from graphs, and collects what the model must declare for them.
class graph_writer {
 public:
  /// `relocate` is called on each tensor before it is encoded, and may move its bytes to an external file.
  graph_writer(const model_header& header, const tensor_visitor& relocate) : header_(header), relocate_(relocate) {}

  /// The non-standard domains of the nodes that were written.
  opset_map used_opsets;
  bool has_function_calls = false;
  /// The lowest IR version that has the element types that were written.
  int64_t min_ir_version = 0;

  graph_proto write_main_graph(const onnx_graph& scope) { return write_graph(scope, 0, /*is_main=*/true); }

 private:
  graph_proto write_graph(const onnx_graph& scope, size_t capture_count, bool is_main) {
    // These repeated fields are encoded one element at a time, so that the messages need not all exist at once.
    constexpr std::uint32_t node_field = 1;
    constexpr std::uint32_t initializer_field = 5;
    constexpr std::uint32_t value_info_field = 13;
    graph_proto message;
    proto::field_stream fields;
    const auto add_initializer = [&](const tensor& content, const std::string& name) {
      tensor_proto initializer = encode_tensor(content, name);
      initializer.unknown_fields = annotation_table::find_fields(header_.annotations.initializers, name);
      relocate_(initializer);
      fields.add(initializer_field, initializer);
    };
    message.name = scope.info.name;
    if (message.name.empty()) message.name = is_main ? "model" : "body";
    for (size_t i = 0; i + capture_count < scope.inputs().size(); ++i) {
      const port& input = scope.inputs()[i];
      message.inputs.push_back(write_port(input, scope[input.value].known, is_main));
      if (input.initial_value) add_initializer(input.initial_value, input.name);
    }
    std::unordered_set<std::uint64_t> output_keys;
    for (const port& output : scope.outputs()) {
      message.outputs.push_back(write_port(output, scope[output.value].known, is_main));
      output_keys.insert(output.value.key());
    }

    for (const node_id id : scope.nodes()) {
      const node<onnx_traits>& current = scope[id];
      if (current.kind == role::constant) add_initializer(current.outputs[0].known.constant, current.outputs[0].name);
      if (current.kind == role::op) fields.add(node_field, write_node(scope, current));
      for (std::uint32_t port = 0; port < current.outputs.size(); ++port) {
        const output_slot& slot = current.outputs[port];
        min_ir_version = std::max(min_ir_version, get_min_ir_version(slot.known.element));
        const bool is_intermediate =
            current.kind == role::op && slot.use_count > 0 && !output_keys.contains(value_id{id, port}.key());
        if (!is_intermediate || !is_encodable(slot.known)) continue;
        value_info_proto info{{}, slot.name, encode_type(slot.known)};
        info.unknown_fields = annotation_table::find_fields(header_.annotations.value_infos, slot.name);
        fields.add(value_info_field, info);
      }
    }
    message.unknown_fields = fields.finish();
    return message;
  }

  static bool is_encodable(const tensor_type& type) {
    return type.element != element_type::unknown && type.kind != value_kind::opaque;
  }

  /// Prefers the `declared` dimensions if they are compatible, so that they keep their names. A static declared
  /// dimension does not replace an inferred one that is a symbol of an input.
  static tensor_type merge_port_types(const tensor_type& declared, const tensor_type& inferred) {
    if (!are_compatible(declared, inferred)) return inferred;
    tensor_type type = is_encodable(inferred) ? inferred : declared;
    if (!type.has_rank()) type.optional_shape = declared.optional_shape;
    for (int64_t axis = 0; declared.has_rank() && axis < declared.rank(); ++axis) {
      dim& size = (*type.optional_shape)[axis];
      const dim& declared_size = declared.size(axis);
      const bool prefers_declared =
          declared_size.is_static() ? size.get_label() != size.key() : !declared_size.get_label().empty();
      if (prefers_declared) size = declared_size;
    }
    return type;
  }

  value_info_proto write_port(const port& graph_port, const tensor_type& inferred, bool is_main) const {
    const auto declaration = is_main ? header_.ports.find(graph_port.name) : header_.ports.end();
    value_info_proto info = declaration != header_.ports.end() ? declaration->second : value_info_proto();
    info.name = graph_port.name;
    const tensor_type type =
        is_main || !inferred.has_rank() ? merge_port_types(graph_port.declared_type, inferred) : inferred;
    if (is_encodable(type) && (type.is_tensor() || !info.type)) {
      const std::optional<type_proto> original = std::exchange(info.type, encode_type(type, /*keep_labels=*/is_main));
      if (original) copy_denotations(*original, *info.type);
    }
    if (is_main && !info.type) {
      fail("the type of the port ", quote(graph_port.name),
           " is unknown, because it depends on an unknown op; cut the graph at another tensor");
    }
    return info;
  }

  /// The denotation of a dimension is among its unknown fields.
  static void copy_denotations(const type_proto& original, type_proto& replacement) {
    replacement.denotation = original.denotation;
    if (!original.tensor || !original.tensor->shape || !replacement.tensor || !replacement.tensor->shape) return;
    const auto& original_dims = original.tensor->shape->dims;
    auto& replacement_dims = replacement.tensor->shape->dims;
    if (replacement_dims.size() != original_dims.size()) return;
    for (size_t axis = 0; axis < original_dims.size(); ++axis)
      replacement_dims[axis].unknown_fields = original_dims[axis].unknown_fields;
  }

  node_proto write_node(const onnx_graph& scope, const node<onnx_traits>& current) {
    const op& operation = current.op;
    const op::extra_node_fields* extra_fields = operation.extra_fields.get();
    node_proto message;
    message.op_type = operation.type();
    message.domain = operation.domain();
    if (!message.domain.empty()) used_opsets.emplace(message.domain, operation.version);
    if (current.source && !current.source->name.empty())
      message.name = node_names_.make_unique_name(current.source->name);
    message.inputs.reserve(current.inputs.size());
    for (size_t i = 0; i + current.captures < current.inputs.size(); ++i) {
      const value_id input = current.inputs[i];
      message.inputs.push_back(input ? scope[input].name : "");
    }
    for (const output_slot& slot : current.outputs) {
      const bool is_omitted =
          extra_fields != nullptr && extra_fields->is_output_omitted[message.outputs.size()] && slot.use_count == 0;
      message.outputs.push_back(is_omitted ? "" : slot.name);
    }
    if (extra_fields != nullptr) {
      message.overload = extra_fields->overload;
      message.unknown_fields = extra_fields->unknown_fields;
      has_function_calls |= operation.is_function_call();
    }
    message.attributes = operation.attributes;
    for_each_tensor({&message, 1}, relocate_);
    size_t body_index = 0;
    const auto write_next_body = [&] {
      return write_graph(current.bodies[body_index++], current.captures, /*is_main=*/false);
    };
    for (attribute_proto& attribute : message.attributes) {
      // Only an empty list leaves the reader unable to infer a type.
      if (attribute.type == undefined_attribute) attribute.type = ints_attribute;
      for (graph_proto& body : attribute.g) body = write_next_body();
      for (graph_proto& body : attribute.graphs) body = write_next_body();
    }
    header_.annotations.restore_node(current.source, message);
    return message;
  }

  const model_header& header_;
  const tensor_visitor& relocate_;
  name_pool node_names_;
};

}  // namespace nnx::formats::onnx

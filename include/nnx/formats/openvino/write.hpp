#pragma once

#include <nnx/formats/common/serializer.hpp>
#include <nnx/formats/openvino/metadata.hpp>
#include <nnx/formats/openvino/port_maps.hpp>
#include <nnx/formats/openvino/variables.hpp>
#include <nnx/formats/openvino/weights_file.hpp>

namespace nnx::formats::openvino {

/// Streams the XML and the weights to two sinks, layer by layer.
class model_writer {
 public:
  model_writer(sink& xml_sink, sink& weights_sink, const native_content& native, const assign_ops& assigns)
      : xml_sink_(xml_sink), weights_sink_(weights_sink), native_(native), assigns_(assigns) {}

  void write(const openvino_graph& model) {
    model_ = &model;
    for (const port& input : model.inputs()) port_names_.reserve(input.name);
    for (const port& output : model.outputs()) port_names_.reserve(output.name);
    out_.open_element("net")("name", model.info.name.empty() ? "model" : model.info.name)("version", 11);
    write_graph(model);
    write_sections(model.info);
    out_.close_element();
    flush();
  }

 private:
  void flush() { xml_sink_.write(bytes_of(out_.take_text())); }

  /// <rt_info> is regenerated only if the metadata has changed. If it exists, even empty, the runtime ignores the
  /// sections of IR 10.
  void write_sections(const model_info& info) {
    const bool is_changed = info.metadata != native_.metadata || info.description != native_.description;
    if (is_changed) write_metadata(info, out_);
    for (const xml::tree& section : native_.sections) {
      if (!is_changed || section.tag != "rt_info") out_.write_tree(section);
    }
  }

  static const tensor_annotations& get_annotations(const std::map<std::string, tensor_annotations>& entries,
                                                   const std::string& name) {
    static const tensor_annotations empty_annotations;
    const auto found = entries.find(name);
    return found != entries.end() ? found->second : empty_annotations;
  }

  /// A unique name, based on the source layer's name if the layer still has that type, and on `fallback` otherwise.
  std::string make_layer_name(const tensor_annotations& annotations, const op& operation, const std::string& fallback) {
    const bool keeps_name = annotations.layer_type == operation.type && !annotations.layer_name.empty();
    return layer_names_.make_unique_name(keeps_name ? annotations.layer_name : fallback);
  }

  /// Writes the Result or the Assign for output `index` of `scope`.
  void write_output_layer(const openvino_graph& scope, int64_t index) {
    const bool is_model = &scope == model_;
    const port& output = scope.outputs()[index];
    const auto assign = is_model ? assigns_.find(output.name) : assigns_.end();
    const op operation = assign != assigns_.end() ? assign->second : make_op("Result", 1);
    const std::string key = is_model ? output.name : "";
    const tensor_annotations& annotations = get_annotations(native_.results, key);
    open_layer(scope, get_result_layer_id(scope, index), make_layer_name(annotations, operation, output.name + "/sink"),
               operation, {output.value});
    out_.write_tree(annotations.layer_rt_info);
    out_.close_element();
  }

  void write_graph(const openvino_graph& scope) {
    out_.open_element("layers");
    // The runtime takes the order of the ports from the order of their layers.
    for (const port& input : scope.inputs())
      write_layer(scope, input.value.node, make_parameter_op(scope[input.value]));
    for (const node_id id : scope.nodes()) {
      if (scope[id].kind == role::constant) write_layer(scope, id, write_weights(scope[id].outputs[0].known));
      if (scope[id].kind == role::op) write_layer(scope, id, scope[id].op);
    }
    for (int64_t i = 0; i < std::ssize(scope.outputs()); ++i) write_output_layer(scope, i);
    out_.close_element();
    write_edges(scope);
  }

  void write_edges(const openvino_graph& scope) {
    const auto write_edge = [&](value_id from, int64_t to_layer, int64_t to_port) {
      out_.open_element("edge")("from-layer", from.node)("from-port", std::ssize(scope[from.node].inputs) + from.port);
      out_("to-layer", to_layer)("to-port", to_port).close_element();
      flush();
    };
    out_.open_element("edges");
    for (const node_id id : scope.ops()) {
      for (int64_t i = 0; i < std::ssize(scope[id].inputs); ++i) write_edge(scope[id].inputs[i], id, i);
    }
    for (int64_t i = 0; i < std::ssize(scope.outputs()); ++i)
      write_edge(scope.outputs()[i].value, get_result_layer_id(scope, i), 0);
    out_.close_element();
  }

  /// A dynamic dimension keeps the bounds that the source declares.
  op make_parameter_op(const output_slot& slot) const {
    const std::string shape = format_shape(slot.known);
    vec<std::string_view> sizes = split_list(shape);
    const vec<std::string_view> source_sizes = split_list(get_annotations(native_.tensors, slot.name).shape);
    for (size_t axis = 0; axis < sizes.size() && sizes.size() == source_sizes.size(); ++axis) {
      if (sizes[axis] == "?" && has_bounds(source_sizes[axis])) sizes[axis] = source_sizes[axis];
    }
    return make_op("Parameter", 1, {{"shape", join(sizes, ",")}, {"element_type", slot.known.element}});
  }

  /// Appends a constant to the weights, and returns the Const op that refers to it.
  op write_weights(const fact& info) {
    constexpr size_t cache_line_size = 64;  // the runtime computes directly on the mapped file
    const size_t size = info.constant.byte_size();
    const size_t alignment = size >= cache_line_size ? cache_line_size : sizeof(int64_t);
    const size_t padding_size = (alignment - weights_size_ % alignment) % alignment;
    const size_t offset = weights_size_ + padding_size;
    weights_sink_.write(bytes_of(std::string(padding_size, '\0')));
    info.constant.bytes().write_to(weights_sink_);
    weights_size_ = offset + size;
    return make_op("Const", 1,
                   {{"element_type", info.element}, {"shape", format_shape(info)}, {"offset", offset}, {"size", size}});
  }

  void write_port(int64_t id, const tensor_type& type, const std::string& names = {}, const xml::tree& rt_info = {}) {
    out_.open_element("port")("id", id)("precision", get_type_names(type.element).precision_name);
    if (!names.empty()) out_("names", names);
    for (const dim& size : type.optional_shape.value_or(dims{}))
      out_.write_leaf("dim", size.is_static() ? size.value() : -1);
    out_.write_tree(rt_info);
    out_.close_element();
  }

  /// When the runtime optimizes a tensor away, it can add that tensor's names to a port of the model. So an
  /// intermediate tensor has no `names`, unless the source named it or its layer has several outputs.
  void write_output_ports(const node<openvino_traits>& layer) {
    out_.open_element("output");
    int64_t port_id = std::ssize(layer.inputs);
    for (const output_slot& slot : layer.outputs) {
      const tensor_annotations& annotations =
          get_annotations(native_.results.contains(slot.name) ? native_.results : native_.tensors, slot.name);
      std::string names;
      if (get_first_name(annotations.names) == slot.name) {
        names = annotations.names;
      } else if (layer.outputs.size() > 1 || port_names_.contains(slot.name)) {
        names = escape_name(slot.name);
      }
      write_port(port_id++, slot.known, names, annotations.port_rt_info);
    }
    out_.close_element();
  }

  /// Opens a <layer>, and writes its attributes and input ports.
  void open_layer(const openvino_graph& scope, int64_t id, const std::string& name, const op& operation,
                  const value_ids& inputs) {
    out_.open_element("layer")("id", id)("name", name)("type", operation.type)("version", operation.version);
    if (!operation.attributes.empty()) {
      out_.open_element("data");
      for (const auto& [key, text] : operation.attributes) out_(key, text);
      out_.close_element();
    }
    if (inputs.empty()) return;
    out_.open_element("input");
    for (int64_t i = 0; i < std::ssize(inputs); ++i) write_port(i, scope[inputs[i]].known);
    out_.close_element();
  }

  void write_layer(const openvino_graph& scope, node_id id, const op& operation) {
    const node<openvino_traits>& layer = scope[id];
    const std::string& name = layer.outputs.empty() ? operation.type : layer.outputs[0].name;
    const tensor_annotations& annotations = get_annotations(native_.tensors, name);
    open_layer(scope, id, make_layer_name(annotations, operation, name), operation, layer.inputs);
    write_output_ports(layer);
    if (annotations.layer_type == operation.type && !annotations.layer_rt_info.children.empty()) {
      out_.write_tree(annotations.layer_rt_info);
    } else if (is_weight_decompression(scope, layer)) {
      // Without this attribute, the runtime expands the f16 weights to f32 when it loads them.
      out_.open_element("rt_info").open_element("attribute")("name", "decompression")("version", 0).close_element();
      out_.close_element();
    }
    const vec<std::string> prefixes = get_body_prefixes(operation.type);
    for (size_t i = 0; i < layer.bodies.size(); ++i) {
      write_port_map(layer, i, prefixes[i], out_);
      out_.open_element(prefixes[i] + "body");
      write_graph(layer.bodies[i]);
      out_.close_element();
    }
    out_.close_element();
    flush();
  }

  /// Whether `layer` converts an f16 constant to f32.
  static bool is_weight_decompression(const openvino_graph& scope, const node<openvino_traits>& layer) {
    return layer.op.type == "Convert" && layer.inputs.size() == 1 &&
           scope[layer.inputs[0].node].kind == role::constant &&
           scope[layer.inputs[0]].known.element == element_type::f16 &&
           layer.op.get_string("destination_type", "") == "f32";
  }

  xml::writer out_;
  sink& xml_sink_;
  sink& weights_sink_;
  const native_content& native_;
  const assign_ops& assigns_;
  const openvino_graph* model_ = nullptr;
  size_t weights_size_ = 0;
  name_pool layer_names_;
  name_pool port_names_;
};

/// An output takes the name of its tensor, so each output needs a distinct tensor. The copy is normally a Convert to
/// the same type. The runtime removes that layer, and then returns stale memory for an input of dynamic shape, so such
/// an input is copied by `Maximum(x, x)` or `LogicalOr(x, x)`. `allow_direct` is passed to `separate_outputs`.
inline void copy_shared_outputs(openvino_graph& scope, bool allow_direct) {
  const node_id first_copy = scope.size();
  separate_outputs(scope, make_op("Convert", 1), allow_direct);
  for (node_id id = first_copy; id < scope.size(); ++id) {
    const value_id input = scope[id].inputs[0];
    const fact& type = scope[input].known;
    if (scope[input.node].kind != role::input || type.is_static()) {
      scope[id].op = make_convert_op(type.element);
      continue;
    }
    scope[id].op = make_op(type.element == element_type::boolean ? "LogicalOr" : "Maximum", 1);
    scope[id].inputs.emplace_back();
    scope.set_input({id, 1}, input);
  }
}

inline void write_model(openvino_graph model, const destination& output, report& conversion_report) {
  if (output.path() && has_extension(*output.path(), ".bin"))
    fail("cannot write the model to ", quote(output.path()->native()), ", which is the path of its weights file");
  for_each_graph(model, [&](openvino_graph& scope) { copy_shared_outputs(scope, /*allow_direct=*/&scope == &model); });
  conversion_report.renamed_ports.append(assign_names(model));
  const native_content native = update_native_content(model, conversion_report);
  const assign_ops assigns = convert_state_to_variables(model, native, conversion_report);
  conversion_report.target_ops = op_count(model);
  conversion_report.weight_bytes = weight_bytes(model);
  if (!output.path()) {
    // A model in memory consists of its XML, a zero byte and its weights.
    return output.write([&](sink& out) {
      std::vector<std::byte> trailer{std::byte{0}};
      memory_sink weights(trailer);
      model_writer(out, weights, native, assigns).write(model);
      out.write(trailer);
    });
  }
  staged_pair files(*output.path(), get_weights_path, output.guard);
  model_writer(files.model(), files.companion(), native, assigns).write(model);
  files.commit();
}

}  // namespace nnx::formats::openvino

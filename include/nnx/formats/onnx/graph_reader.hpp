#pragma once

#include <algorithm>
#include <nnx/formats/onnx/traits.hpp>
#include <nnx/graph/name_index.hpp>
#include <nnx/graph/names.hpp>

namespace nnx::formats::onnx {

/// The dimension names that only mean "dynamic", so that two dimensions with such a name may differ. They include any
/// name that one input has on two axes, since exporters do that for height and width.
inline name_pool find_placeholder_dimension_names(const vec<value_info_proto>& inputs) {
  name_pool placeholder_names;
  for (const value_info_proto& input : inputs) {
    if (!input.type || !input.type->tensor || !input.type->tensor->shape) continue;
    name_pool input_dimension_names;
    for (const dimension_proto& dimension : input.type->tensor->shape->dims) {
      if (dimension.param.empty()) continue;
      const bool is_repeated = !input_dimension_names.reserve(dimension.param);
      if (is_repeated || is_one_of(to_lower_case(dimension.param), "_ any dyn dynamic none unk unknown variable"))
        placeholder_names.reserve(dimension.param);
    }
  }
  return placeholder_names;
}

/// The graphs in a node's attributes, in order.
inline vec<graph_proto*> list_bodies(node_proto& node) {
  vec<graph_proto*> bodies;
  for (attribute_proto& attribute : node.attributes) {
    for (graph_proto& body : attribute.g) bodies.push_back(&body);
    for (graph_proto& body : attribute.graphs) bodies.push_back(&body);
  }
  return bodies;
}

/// The names that the bodies of `parent` use and do not define, in order of first use.
inline vec<std::string> find_captures(node_proto& parent) {
  vec<std::string> captures;
  name_pool captured_names;
  for (graph_proto* body : list_bodies(parent)) {
    name_pool local_names;
    for (const value_info_proto& input : body->inputs) local_names.reserve(input.name);
    for (const tensor_proto& initializer : body->initializers) local_names.reserve(initializer.name);
    for (const sparse_tensor_proto& sparse : body->sparse_initializers) local_names.reserve(sparse.values.name);
    for (const node_proto& node : body->nodes) {
      for (const std::string& name : node.outputs) local_names.reserve(name);
    }
    const auto record_use = [&](const std::string& name) {
      if (!name.empty() && !local_names.contains(name) && captured_names.reserve(name)) captures.push_back(name);
    };
    for (node_proto& node : body->nodes) {
      for (const std::string& name : node.inputs) record_use(name);
      for (const std::string& name : find_captures(node)) record_use(name);
    }
    for (const value_info_proto& output : body->outputs) record_use(output.name);
  }
  return captures;
}

/// For files of IR version 1, whose attributes have no `type` field.
inline attribute_type infer_attribute_type(const attribute_proto& attribute) {
  if (attribute.f) return float_attribute;
  if (attribute.i) return int_attribute;
  if (attribute.s) return string_attribute;
  if (!attribute.t.empty()) return tensor_attribute;
  if (!attribute.g.empty()) return graph_attribute;
  if (!attribute.floats.empty()) return floats_attribute;
  if (!attribute.ints.empty()) return ints_attribute;
  if (!attribute.strings.empty()) return strings_attribute;
  if (!attribute.tensors.empty()) return tensors_attribute;
  return attribute.graphs.empty() ? undefined_attribute : graphs_attribute;
}

/// Builds graphs from `GraphProto` messages, and moves from those messages.
class graph_reader {
 public:
  /// If `annotations` is not null, it receives the doc strings and metadata.
  graph_reader(std::shared_ptr<const model_header> header, opset_map opsets, annotation_table* annotations = nullptr)
      : header_(std::move(header)), opsets_(std::move(opsets)), annotations_(annotations) {}

  /// For a body, `captures` are the names from outer scopes. They become its last inputs.
  onnx_graph read_graph(graph_proto& message, const vec<std::string>& captures = {}, int depth = 0) const {
    onnx_graph result;
    result.info.name = message.name;
    symbol_table symbols;
    add_initializers(message, result, symbols);
    add_inputs(message, result, symbols, depth == 0 ? dim_names::symbols : dim_names::labels);
    if (annotations_ != nullptr) annotations_->record_tensors(message);
    value_ids capture_inputs;
    for (const std::string& name : captures) capture_inputs.push_back(result.add_input(name, {}));

    // Nodes need not be sorted topologically, so all outputs are defined before the first node is added.
    node_id id = result.size();
    for (const node_proto& node : message.nodes) {
      for (std::uint32_t port = 0; port < node.outputs.size(); ++port)
        define_value(symbols, node.outputs[port], {id, port});
      ++id;
    }
    // Captures are defined last, since one body may define a name that another body of the same node captures.
    for (size_t i = 0; i < captures.size(); ++i) symbols.emplace(captures[i], capture_inputs[i].key());
    forward_reference_list forward_references;
    for (node_proto& node : message.nodes) add_node(node, result, symbols, forward_references, depth);
    for (const auto& [consumer, input] : forward_references) result.set_input(consumer, input);

    for (const value_info_proto& info : message.value_infos) {
      const value_id found = find_value(symbols, info.name);
      if (found && info.type && result[found.node].kind == role::op) result[found].known = decode_type(*info.type);
    }
    add_outputs(message, result, symbols);
    result.compact();
    return result;
  }

 private:
  /// Maps a tensor name to the key of its `value_id`.
  using symbol_table = name_index;
  /// Uses of values whose producers are not in the graph yet.
  using forward_reference_list = vec<std::pair<use, value_id>>;

  static void define_value(symbol_table& symbols, std::string_view name, value_id id) {
    if (!name.empty() && !symbols.emplace(name, id.key()).second) fail("the tensor ", quote(name), " is defined twice");
  }

  static value_id find_value(const symbol_table& symbols, std::string_view name) {
    const std::uint64_t* key = symbols.find(name);
    return key != nullptr ? value_id::from_key(*key) : value_id();
  }

  /// If two initializers have the same name, the later one applies, as in ONNX Runtime.
  static void add_initializers(const graph_proto& message, onnx_graph& scope, symbol_table& symbols) {
    const auto add_constant = [&](const std::string& name, const tensor& content) {
      symbols.emplace(name, 0).first = scope.add_constant(content, name).key();
    };
    for (const tensor_proto& initializer : message.initializers)
      add_constant(initializer.name, decode_tensor(initializer));
    for (const sparse_tensor_proto& sparse : message.sparse_initializers)
      add_constant(sparse.values.name, decode_tensor(sparse));
  }

  /// An input that has an initializer stays a constant, since old exporters list every weight as an input.
  static void add_inputs(const graph_proto& message, onnx_graph& scope, symbol_table& symbols, dim_names names) {
    const name_pool placeholder_names = find_placeholder_dimension_names(message.inputs);
    for (const value_info_proto& input : message.inputs) {
      const value_id existing = find_value(symbols, input.name);
      if (existing && scope[existing.node].kind == role::constant) continue;
      tensor_type type = input.type ? decode_type(*input.type, names) : tensor_type();
      for (int64_t axis = 0; type.has_rank() && axis < type.rank(); ++axis) {
        dim& size = (*type.optional_shape)[axis];
        if (!size.is_static() && placeholder_names.contains(size.get_label())) size = dim::unknown(size.get_label());
      }
      define_value(symbols, input.name, scope.add_input(input.name, type));
    }
  }

  static void add_outputs(const graph_proto& message, onnx_graph& scope, const symbol_table& symbols) {
    for (const value_info_proto& info : message.outputs) {
      const port output{info.name, find_value(symbols, info.name), info.type ? decode_type(*info.type) : tensor_type()};
      if (!output.value) fail("nothing defines the output ", quote(info.name));
      if (info.type && scope[output.value.node].kind == role::op) scope[output.value].known = output.declared_type;
      scope.add_output(output);
    }
  }

  op read_op(node_proto& message) const {
    const std::string_view domain = normalize_domain(message.domain);
    const auto opset = opsets_.find(domain);
    op result(domain.empty() ? message.op_type : cat(domain, ".", message.op_type), domain.size(),
              opset != opsets_.end() ? opset->second : 1, std::move(message.attributes));
    for (attribute_proto& attribute : result.attributes) {
      if (attribute.type == undefined_attribute) attribute.type = infer_attribute_type(attribute);
    }
    const function_proto* function = header_->find_function(message.domain, message.op_type, message.overload);
    if (function == nullptr && message.overload.empty() && message.unknown_fields.empty() &&
        !message.outputs.contains(""))
      return result;
    op::extra_node_fields extra_fields{
        message.overload, std::move(message.unknown_fields), {}, function != nullptr ? header_ : nullptr, function};
    for (const std::string& name : message.outputs) extra_fields.is_output_omitted.push_back(name.empty());
    result.extra_fields = std::make_shared<const op::extra_node_fields>(std::move(extra_fields));
    return result;
  }

  /// A node without a name is identified by its first named output.
  static source_location_ptr make_source_location(node_proto& message, const std::string& op_name) {
    const auto first_output =
        std::ranges::find_if(message.outputs, [](const std::string& name) { return !name.empty(); });
    const bool needs_detail = message.name.empty() && first_output != message.outputs.end();
    return std::make_shared<const source_location>(
        source_location{op_name, std::move(message.name), needs_detail ? cat("making ", quote(*first_output)) : ""});
  }

  void add_node(node_proto& message, onnx_graph& scope, const symbol_table& symbols,
                forward_reference_list& forward_references, int depth) const {
    const vec<std::string> captures = find_captures(message);
    node<onnx_traits> new_node{.captures = static_cast<std::uint32_t>(captures.size())};
    for (graph_proto* body : list_bodies(message)) {
      new_node.bodies.push_back(read_graph(*body, captures, depth + 1));
      graph_proto placeholder;
      placeholder.unknown_fields = std::move(body->unknown_fields);
      *body = std::move(placeholder);
    }
    new_node.op = read_op(message);
    new_node.source = make_source_location(message, new_node.op.name);
    if (annotations_ != nullptr) annotations_->record_node(new_node.source, message, new_node.op.attributes);

    const auto add_input = [&](const std::string& name) {
      value_id input = name.empty() ? value_id() : find_value(symbols, name);
      if (!input && !name.empty())
        fail("nothing defines the tensor ", quote(name), ", which ", new_node.description(), " reads");
      if (input && input.node >= scope.size()) {
        const use consumer{scope.size(), static_cast<std::uint32_t>(new_node.inputs.size())};
        forward_references.emplace_back(consumer, std::exchange(input, {}));
      }
      new_node.inputs.push_back(input);
    };
    new_node.inputs.reserve(message.inputs.size() + captures.size());
    for (const std::string& name : message.inputs) add_input(name);
    for (const std::string& name : captures) add_input(name);
    for (const std::string& name : message.outputs) new_node.outputs.push_back({name});
    scope.add(std::move(new_node));
  }

  std::shared_ptr<const model_header> header_;
  opset_map opsets_;
  annotation_table* annotations_;
};

}  // namespace nnx::formats::onnx

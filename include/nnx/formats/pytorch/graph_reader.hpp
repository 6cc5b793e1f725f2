#pragma once

#include <nnx/formats/pytorch/alias_tracker.hpp>
#include <nnx/formats/pytorch/import.hpp>
#include <nnx/formats/pytorch/schema.hpp>
#include <nnx/graph/name_index.hpp>

namespace nnx::formats::pytorch {

/// What the readers of all graphs of a program share.
struct program_state {
  meta_decoder decoder{};
  name_pool named_modules{};
  int64_t added_size = 0;
};

/// The names of one serialized graph.
class name_scope {
 public:
  name_scope(json::element graph_record, meta_decoder& decoder) : record(graph_record), decoder_(&decoder) {
    for (const auto& [name, meta] : record["tensor_values"].get_members()) {
      meta_indices_.emplace(name, meta_records_.size());
      meta_records_.push_back(meta);
    }
  }

  const json::element record;

  /// The stated type of a named tensor or number, or null for anything else.
  meta_ptr decode_meta(const operand& item) const {
    if (item.name.empty()) return nullptr;
    if (item.element != element_type::unknown) return make_number_meta(item.element);
    const std::uint64_t* index = meta_indices_.find(item.name);
    if (index == nullptr) fail("the type of the tensor ", quote(item.name), " is missing");
    return decoder_->decode(meta_records_[*index]);
  }

  static meta_ptr make_number_meta(element_type element) {
    return std::make_shared<const value_meta>(value_meta{.element = element, .is_number = true});
  }

  void bind(const std::string& name, tensor_id id) {
    if (!name.empty()) tensor_ids_.emplace(name, id).first = id;
  }

  tensor_id get_tensor_id(const std::string& name) const {
    const std::uint64_t* id = tensor_ids_.find(name);
    if (id == nullptr) fail("the value ", quote(name), " is used before it is defined");
    return *id;
  }

 private:
  meta_decoder* decoder_;
  name_index meta_indices_;
  vec<json::element> meta_records_;
  name_index tensor_ids_;
};

/// Adds the nodes of a serialized graph to a graph in which no op modifies its inputs.
class graph_reader {
 public:
  graph_reader(pytorch_graph& target, program_state& state)
      : tensors(target, state.added_size), target_(&target), state_(&state) {}

  alias_tracker tensors;

  /// Adds a graph input for `item`, which may also be a literal that a body receives.
  tensor_id add_input(name_scope& scope, const operand& item, const std::string& port_name) {
    const meta_ptr meta = item.name.empty() ? name_scope::make_number_meta(item.element) : scope.decode_meta(item);
    const tensor_id id = tensors.add_owner(target_->add_input(port_name, meta->get_graph_type()), meta);
    scope.bind(item.name, id);
    return id;
  }

  /// Returns the tensor that `item` names, or a new constant for a literal.
  tensor_id resolve_operand(const name_scope& scope, const operand& item) {
    if (!item.name.empty()) return scope.get_tensor_id(item.name);
    const tensor literal = is_float(item.element) ? tensor::scalar(item.real) : tensor::scalar(item.integer);
    const element_type element = item.is_none() ? literal.element() : item.element;
    return tensors.add_owner(target_->add_constant(literal.as(element)), name_scope::make_number_meta(element));
  }

  /// The graph's inputs must be bound in `scope`.
  void read_nodes(name_scope& scope, int depth) {
    if (depth > max_nesting_depth) fail("its graphs are nested more than ", max_nesting_depth, " levels deep");
    vec<serialized_node> nodes;
    name_pool used_names;
    for (const json::element record : scope.record.at("nodes").get_items()) {
      for (const argument& source : nodes.push_back(decode_node(record)).op.arguments) {
        for (const operand& item : source.items) used_names.reserve(item.name);
      }
    }
    for (const operand& output : decode_flat_operands(scope.record["outputs"])) used_names.reserve(output.name);
    for (serialized_node& current : nodes) {
      const auto is_used = [&](const operand& output) {
        return !output.name.empty() && used_names.contains(output.name);
      };
      if (is_one_of(current.target, "higher_order.wrap_with_set_grad_enabled higher_order.wrap_with_autocast")) {
        inline_wrapper(scope, current, depth);
      } else if (!current.bodies.empty()) {
        read_control_flow(scope, current, depth);
      } else {
        read_op(scope, current, std::ranges::any_of(current.outputs, is_used));
      }
    }
  }

 private:
  /// The first node of a module is named after it, and the later ones after it and their first result.
  source_location_ptr make_location(const serialized_node& source) {
    const std::string result_name = source.outputs.empty() ? "" : source.outputs[0].name;
    const std::string& path = source.module_path;
    if (path.empty()) return std::make_shared<const source_location>(source.target, result_name, "");
    if (!state_->named_modules.reserve(path))
      return std::make_shared<const source_location>(source.target, cat(path, "/", result_name), "");
    return std::make_shared<const source_location>(source.target, path, cat("making ", quote(result_name)));
  }

  /// Adds the op of `source`, whose `results` must be set. `input_ids` has the tensor of each input.
  node_id add_node(serialized_node& source, const vec<tensor_id>& input_ids) {
    node<pytorch_traits> added{.op = std::move(source.op), .source = make_location(source)};
    for (const tensor_id id : input_ids) added.inputs.push_back(tensors.read(id));
    for (size_t i = 0; i < added.op.results.size(); ++i) {
      const meta_ptr& meta = added.op.results[i];
      added.outputs.push_back(
          {i < source.outputs.size() ? source.outputs[i].name : "", meta ? meta->get_graph_type() : tensor_type()});
    }
    return target_->add(std::move(added));
  }

  /// Makes each named operand an input, and with `includes_literals` each other one too. Returns the inputs' tensors.
  vec<tensor_id> connect_operands(const name_scope& scope, op& operation, bool includes_literals) {
    vec<tensor_id> input_ids;
    for (argument& source : operation.arguments) {
      for (operand& item : source.items) {
        if (item.name.empty() && !includes_literals) continue;
        item.input_index = input_ids.size();
        item.meta = tensors.get_meta(input_ids.push_back(resolve_operand(scope, item)));
      }
    }
    return input_ids;
  }

  /// Makes an op such as `as_strided` read the owner of the storage, at an explicit offset.
  void redirect_to_storage(op& operation, tensor_id& input_id) {
    const meta_ptr input = tensors.get_meta(input_id);
    const meta_ptr owner = tensors.get_meta(tensors.get_owner(input_id));
    const bool has_offset = operation.find_argument("storage_offset") != nullptr;
    if (!owner->layout || !owner->layout->is_dense() || owner->element != input->element || owner->is_complex ||
        tensors.has_unknown_aliasing(input_id) ||
        (!has_offset && (!input->layout || !input->layout->has_static_offset))) {
      operation.unsupported_reason =
          "it addresses the storage of its input, whose layout nnx cannot reproduce; clone() that input first";
      return;
    }
    input_id = tensors.get_owner(input_id);
    operation.arguments[0].items[0].meta = owner;
    if (!has_offset)
      operation.arguments.push_back({"storage_offset", {operand{element_type::i64, input->layout->offset}}});
  }

  /// Returns the tensors that the op modifies, and turns it into the op that returns their new contents.
  vec<tensor_id> take_written_tensors(const name_scope& scope, op& operation, bool has_used_result) {
    vec<argument> written_arguments;
    if (operation.is_aten && !operation.arguments.empty()) {
      if (std::optional<argument> out = take_out_argument(operation)) written_arguments.push_back(std::move(*out));
      if (remove_in_place_marker(operation)) written_arguments.push_back(operation.arguments[0]);
    }
    // The file has no schemas. An unknown op whose results nobody reads can only have been called for its effect.
    if (written_arguments.empty() && !has_used_result && !import_rules<pytorch_traits>::find(operation)) {
      for (const argument& source : operation.arguments) {
        if (!operation.is_aten || source.is_keyword) written_arguments.push_back(source);
      }
    }
    vec<tensor_id> written_ids;
    for (const argument& source : written_arguments) {
      for (const operand& item : source.items) {
        if (!item.name.empty() && item.element == element_type::unknown)
          written_ids.push_back(scope.get_tensor_id(item.name));
      }
    }
    return written_ids;
  }

  void read_op(name_scope& scope, serialized_node& source, bool has_used_result) {
    op& operation = source.op;
    const vec<tensor_id> written_ids = take_written_tensors(scope, operation, has_used_result);
    vec<tensor_id> input_ids = connect_operands(scope, operation, /*includes_literals=*/false);
    for (const operand& output : source.outputs) operation.results.push_back(scope.decode_meta(output));
    const bool has_result = !input_ids.empty() && !operation.results.empty() && operation.results[0];
    const meta_ptr first_input = has_result ? tensors.get_meta(input_ids[0]) : nullptr;
    const aliasing kind = has_result ? get_aliasing(operation, *first_input, *operation.results[0]) : aliasing::copy;
    if (has_result && addresses_storage(operation)) redirect_to_storage(operation, input_ids[0]);
    operation.is_in_place = !written_ids.empty();
    // `out=` gives its tensor a new storage if the shape differs.
    const bool is_resized =
        has_result && operation.is_aten && written_ids.size() == 1 &&
        !are_compatible(tensors.get_meta(written_ids[0])->get_graph_type(), operation.results[0]->get_graph_type());
    if (operation.is_in_place && kind != aliasing::view && !is_resized)
      return add_writing_node(scope, source, input_ids, written_ids);

    const bool has_one_base = !views_list_items(operation);
    const node_id id = add_node(source, input_ids);
    const op added = (*target_)[id].op;
    for (value_id result{id, 0}; result.port < added.results.size(); ++result.port) {
      const meta_ptr& meta = added.results[result.port];
      const size_t base_index = has_one_base ? 0 : result.port;
      if (!meta) continue;
      scope.bind(source.outputs[result.port].name,
                 kind == aliasing::copy ? tensors.add_owner(result, meta)
                                        : tensors.add_view(result, meta, input_ids[base_index], base_index, kind));
    }
    // An op such as `unsqueeze_` changes which view its argument is.
    if (added.is_in_place && kind == aliasing::view)
      scope.bind(added.arguments[0].items[0].name, scope.get_tensor_id(source.outputs[0].name));
  }

  void add_writing_node(name_scope& scope, serialized_node& source, const vec<tensor_id>& input_ids,
                        const vec<tensor_id>& written_ids) {
    source.op.results.clear();
    for (const tensor_id id : written_ids) source.op.results.push_back(tensors.get_meta(id));
    const node_id id = add_node(source, input_ids);
    const source_location_ptr location = (*target_)[id].source;
    for (value_id result{id, 0}; result.port < written_ids.size(); ++result.port) {
      tensors.write(written_ids[result.port], result, location);
      if (result.port < source.outputs.size()) scope.bind(source.outputs[result.port].name, written_ids[result.port]);
    }
  }

  /// The wrappers switch gradients or autocast. The types that their bodies state already reflect that.
  void inline_wrapper(name_scope& scope, const serialized_node& source, int depth) {
    if (source.bodies.size() != 1)
      fail(source.target, " has ", count_of(source.bodies.size(), "graph"), "; expected 1");
    name_scope body(source.bodies[0], state_->decoder);
    const vec<operand> parameters = decode_flat_operands(body.record["inputs"]);
    const vec<operand> results = decode_flat_operands(body.record["outputs"]);
    vec<operand> operands;
    for (const argument& provided : source.op.arguments) operands.append(provided.items.begin(), provided.items.end());
    if (operands.size() < parameters.size() || results.size() < source.outputs.size())
      fail(source.target, " has fewer operands than its graph has inputs, or more results than it has outputs");
    for (size_t i = 0; i < parameters.size(); ++i)
      body.bind(parameters[i].name, resolve_operand(scope, operands[operands.size() - parameters.size() + i]));
    read_nodes(body, depth + 1);
    for (size_t i = 0; i < source.outputs.size(); ++i)
      scope.bind(source.outputs[i].name, resolve_operand(body, results[i]));
  }

  pytorch_graph read_body(json::element record, int depth) {
    pytorch_graph body;
    graph_reader reader(body, *state_);
    name_scope scope(record, state_->decoder);
    vec<tensor_id> input_ids;
    for (const operand& input : decode_flat_operands(record["inputs"]))
      input_ids.push_back(reader.add_input(scope, input, input.name));
    reader.read_nodes(scope, depth + 1);
    for (size_t i = 0; i < input_ids.size(); ++i) {
      if (reader.tensors.is_written(input_ids[i]))
        fail("the body of a control-flow op modifies its input ", quote(body.inputs()[i].name),
             " in place; clone() it first");
    }
    for (const operand& output : decode_flat_operands(record["outputs"]))
      body.add_output({output.name, reader.tensors.read(reader.resolve_operand(scope, output))});
    body.eliminate_dead_nodes();
    return body;
  }

  /// In each control-flow op, the last argument holds the values that are passed to the bodies unchanged.
  void read_control_flow(name_scope& scope, serialized_node& source, int depth) {
    const vec<tensor_id> input_ids = connect_operands(scope, source.op, /*includes_literals=*/true);
    const bool has_captures = import_rules<pytorch_traits>::find(source.op) && !source.op.arguments.empty();
    const size_t capture_count = has_captures ? source.op.arguments.back().items.size() : 0;
    vec<pytorch_graph> bodies;
    for (const json::element record : source.bodies) {
      if (bodies.push_back(read_body(record, depth)).inputs().size() < capture_count)
        fail(quote(source.target), " passes ", count_of(capture_count, "value"), " to a graph with ",
             count_of(bodies.back().inputs().size(), "input"));
    }
    for (const operand& output : source.outputs) source.op.results.push_back(scope.decode_meta(output));
    const node_id id = add_node(source, input_ids);
    node<pytorch_traits>& added = (*target_)[id];
    added.bodies = std::move(bodies);
    added.captures = static_cast<std::uint32_t>(capture_count);
    for (value_id result{id, 0}; result.port < source.outputs.size(); ++result.port) {
      if (const meta_ptr& meta = added.op.results[result.port])
        scope.bind(source.outputs[result.port].name, tensors.add_owner(result, meta));
    }
  }

  pytorch_graph* target_;
  program_state* state_;
};

}  // namespace nnx::formats::pytorch

#pragma once

#include <nnx/formats/nnef/container.hpp>
#include <nnx/formats/nnef/import.hpp>
#include <nnx/formats/nnef/quant_file.hpp>
#include <nnx/formats/nnef/tensor_file.hpp>
#include <nnx/graph/lazy_constants.hpp>

namespace nnx::formats::nnef {

/// Builds an `nnef_graph` from the invocations of ops without a body, and loads the variables.
class graph_builder {
 public:
  explicit graph_builder(container_reader& container) : container_(container) {}

  nnef_graph model;
  /// The source location that new nodes get: that of the current statement.
  source_location_ptr location;

  /// `arguments` has one term for each parameter of `callee`. `lvalue_length` is the length of the array of
  /// identifiers that the result is assigned to, if it is assigned to one.
  term add_invocation(const fragment& callee, const terms& arguments, element_type type_argument,
                      std::optional<size_t> lvalue_length = {}) {
    if (callee.name == "external") return model.add_input({}, {type_argument, to_dims(read_shape(arguments[0]))});
    if (callee.name == "variable")
      return add_variable(arguments[1].get_string(), read_shape(arguments[0]), type_argument);
    if (callee.name == "constant")
      return model.add_constant(make_constant(read_shape(arguments[0]), arguments[1].get_items(), type_argument));
    node<nnef_traits> added{.op = {std::string(callee.name)}, .source = location};
    added.op.type_argument = type_argument;
    for (size_t i = 0; i < arguments.size(); ++i) {
      const parameter& formal = callee.parameters[i];
      if (!formal.is_tensor) {
        added.op.attributes.emplace_back(formal.name, arguments[i]);
      } else if (formal.is_array) {
        for (const term& item : arguments[i].get_items())
          added.inputs.push_back(convert_to_tensor(item, formal.element));
      } else {
        added.inputs.push_back(convert_to_tensor(arguments[i], formal.element));
      }
    }
    if (callee.name == "update") return add_update(added.inputs[0], added.inputs[1]);
    const bool returns_array = callee.results[0].is_array;
    added.outputs.resize(returns_array ? get_result_count(added, lvalue_length) : callee.results.size());
    const node_id id = model.add(std::move(added));
    terms results;
    for (std::uint32_t port = 0; port < model[id].outputs.size(); ++port) results.emplace_back(value_id{id, port});
    if (returns_array) return {term_kind::array, std::move(results)};
    return results.size() == 1 ? results[0] : term(term_kind::tuple, std::move(results));
  }

  /// Adds the node for an entry of `graph.quant`. `arguments[0]` is the annotated tensor.
  value_id add_annotation(const fragment& callee, terms arguments) {
    for (size_t i = 1; i < arguments.size(); ++i) {
      const parameter& formal = callee.parameters[i];
      if (formal.is_tensor) arguments[i] = model.add_constant(convert_literal_to_tensor(arguments[i], formal.element));
    }
    const value_id result = add_invocation(callee, arguments, element_type::f32).get_tensor();
    model[result.node].op.category = op_category::annotation;
    unannotated_labels_.erase(arguments[0].get_tensor().key());
    return result;
  }

  /// Throws `error` if a quantized variable has no annotation.
  void check_quantized_variables() const {
    if (unannotated_labels_.empty()) return;
    fail("variable ", quote(unannotated_labels_.begin()->second), " is stored quantized, but ", quant_file_name,
         " has no entry for it");
  }

  /// A literal becomes a constant of rank 0 and type `element`, or of the literal's type if `element` is `unknown`.
  value_id convert_to_tensor(const term& argument, element_type element) {
    if (argument.is(term_kind::tensor)) return argument.get_tensor();
    if (argument.has_items()) {
      fail("expected a tensor, but found ", argument.describe(),
           "; tract's dialect allows that, but standard NNEF needs constant(...)");
    }
    if (element == element_type::unknown) element = get_literal_type(argument);
    return model.add_constant(make_constant({}, {argument}, element));
  }

  element_type infer_element_type(value_id id) { return import_value(id).element(); }

  integers infer_shape(value_id id) {
    model.info.sizes_are_folded = true;
    const value imported = import_value(id);
    if (const auto* unsupported_op = imported.get_producer_as<ops::foreign>())
      fail("cannot infer the shape of the tensor: ", unsupported_op->reason);
    return imported.sizes();
  }

  /// Turns each updated variable into state: an input with an initial value, and an output with its next value.
  void add_state_ports() {
    for (const auto& [variable, next_value] : updates_) {
      const std::string name = std::exchange(model[variable].name, {});
      const tensor initial_value = model[variable].known.constant;
      model.replace_uses(variable, model.add_input(name, model[variable].known.type()));
      model.input(model.inputs().size() - 1).initial_value = initial_value;
      model.erase_if_unused(variable.node);
      port next_state{model[next_value].name, next_value};
      next_state.updated_input = name;
      model.add_output(next_state);
    }
  }

 private:
  /// Infers types by importing the nodes so far. This is done on demand, since few documents query a type.
  value import_value(value_id id) {
    importer_.import_pending_nodes();
    return importer_[id];
  }

  static element_type get_literal_type(const term& literal) {
    if (literal.is(term_kind::logical)) return element_type::boolean;
    return literal.is(term_kind::integer) ? element_type::i32 : element_type::f32;
  }

  static integers read_shape(const term& argument) {
    integers shape = argument.get_integers();
    byte_size(element_type::f32, shape);  // throws if the shape is invalid or too large
    if (shape.contains(0)) fail("shape is ", shape, "; NNEF requires positive extents");
    return shape;
  }

  static double read_element(const term& literal, element_type element) {
    if (element == element_type::boolean) return literal.get_logical() ? 1 : 0;
    if (is_float(element)) return literal.get_scalar();
    if (is_integer(element) && !std::in_range<int32_t>(literal.get_integer()))
      fail("the integer ", literal.get_integer(), " does not fit in 32 bits");
    return static_cast<double>(literal.get_integer());
  }

  /// `literals` has one value for each element, or one value for all of them.
  static tensor make_constant(const integers& shape, const terms& literals, element_type element) {
    vec<double> numbers;
    for (const term& literal : literals) numbers.push_back(read_element(literal, element));
    const tensor flat = tensor::list(numbers).as(element);
    if (flat.element_count() == product(shape)) return flat.with_shape(shape);
    if (flat.element_count() != 1)
      fail("a constant of shape ", shape, " has ", literals.size(), " values; expected 1 or ", product(shape));
    return make_splat_tensor(element, shape, flat.bytes());
  }

  stored_tensor load_variable(const std::string& label) {
    std::string file_name = label.substr(std::min(label.find_first_not_of('/'), label.size())) + ".dat";
    std::ranges::replace(file_name, '\\', '/');
    // Labels that differ only in case are the same variable, so only one of them needs a file.
    const std::string key = to_lower_case(file_name);
    if (const auto found = variables_.find(key); found != variables_.end() && !container_.has_file(file_name))
      return found->second;
    return variables_[key] = read_tensor_file(container_.open_file(file_name));
  }

  value_id add_variable(const std::string& label, const integers& shape, element_type element) {
    stored_tensor stored;
    try {
      stored = load_variable(label);
      const element_type represented_type = stored.is_quantized ? element_type::f32 : stored.content.element();
      if (stored.content.shape() != shape || get_type_name(represented_type) != get_type_name(element)) {
        fail("the file has type ", fact(stored.content).type(), ", but the graph declares ", get_type_name(element),
             " ", shape);
      }
    } catch (const error& cause) {
      fail("variable ", quote(label), ": ", cause.what());
    }
    if (!stored.is_quantized) return model.add_constant(cast_to_portable_type(stored.content));
    const value_id quantized = model.add_constant(stored.content);
    unannotated_labels_[quantized.key()] = label;
    return quantized;
  }

  value_id add_update(value_id variable, value_id next_value) {
    if (model[variable.node].kind != role::constant)
      fail("update: tensor ", quote(model[variable].name), " is not a variable");
    for (const auto& earlier : updates_) {
      if (earlier.first == variable) fail("update: variable ", quote(model[variable].name), " is updated twice");
    }
    node<nnef_traits> copy{.op = {"copy"}, .inputs = {next_value}, .source = location};
    copy.outputs.resize(1);
    return updates_.emplace_back(variable, value_id{model.add(std::move(copy)), 0}).second;
  }

  /// The length of the array that `added` returns.
  size_t get_result_count(const node<nnef_traits>& added, std::optional<size_t> lvalue_length) {
    const op& operation = added.op;
    int64_t count = 0;
    if (operation.name == "split") {
      count = std::ssize(operation.get_ints("ratios"));
    } else if (operation.name == "copy_n") {
      count = operation.get_int("times");
    } else if (lvalue_length) {
      count = static_cast<int64_t>(*lvalue_length);
    } else if (operation.name == "unstack") {
      const integers shape = infer_shape(added.inputs[0]);
      count = shape[tensor_type::normalize_axis(operation.get_int("axis"), std::ssize(shape))];
    } else {
      fail("the number of results of ", quote(operation.name), " is unknown; assign them to an array of identifiers");
    }
    if (count < 1 || count > max_output_count)
      fail(quote(operation.name), " has ", count, " results; expected 1 to ", max_output_count);
    return count;
  }

  container_reader& container_;
  /// The loaded tensor files, by their names in lower case.
  std::map<std::string, stored_tensor> variables_;
  /// The labels of the quantized variables that have no annotation yet, by `value_id::key`.
  std::map<std::uint64_t, std::string> unannotated_labels_;
  /// Each updated variable and its next value.
  vec<std::pair<value_id, value_id>> updates_;
  /// The import of `model`, which serves only for type inference.
  core_graph imported_graph_;
  builder imported_graph_builder_{imported_graph_};
  importer<nnef_traits> importer_{model, imported_graph_builder_, /*preserve_source_ops=*/false};
};

}  // namespace nnx::formats::nnef

#pragma once

#include <functional>
#include <nnx/formats/nnef/graph_builder.hpp>
#include <nnx/formats/nnef/operators.hpp>
#include <nnx/formats/nnef/tract_dialect.hpp>
#include <nnx/graph/names.hpp>
#include <nnx/support/function_ref.hpp>
#include <nnx/support/parallel.hpp>
#include <unordered_map>

namespace nnx::formats::nnef {

/// Executes the statements of a document. It computes compile-time values and inlines fragments, so that only ops
/// without a body reach the `graph_builder`.
class statement_evaluator {
 public:
  /// `quant_text` is the content of `graph.quant`, or empty. Both texts must outlive this object.
  statement_evaluator(std::string_view document, std::string_view quant_text, graph_builder& builder)
      : document_(document), builder_(builder) {
    run_in_quant_file([&] { pending_quant_entries_ = parse_quant_file(quant_text); });
  }

  void define_fragment(fragment definition, text_position position) {
    const std::string_view name = definition.name;
    if (!fragments_.emplace(name, std::move(definition)).second)
      throw document_error(position, cat("fragment ", quote(name), " is defined twice"));
  }

  /// Executes a statement of the graph's body.
  void execute_graph_statement(const assignment& statement) {
    const expression* first_name = &statement.lvalue;
    while (!first_name->operands.empty()) first_name = &first_name->operands[0];
    const std::string_view op_name = statement.rvalue.kind == kind::invocation ? statement.rvalue.text : "expression";
    builder_.location = std::make_shared<const source_location>(source_location{
        std::string(op_name), std::string(first_name->text), cat("at line ", first_name->position.line)});
    execute(statement, graph_scope_);
  }

  /// The tensor that the graph's body has assigned to `name`.
  value_id get_graph_tensor(const token& name) const {
    const auto found = graph_scope_.bindings.find(name.text);
    if (found == graph_scope_.bindings.end() || !found->second.is(term_kind::tensor))
      throw document_error(name.position, cat("the graph does not define the tensor ", quote(name.text)));
    return found->second.get_tensor();
  }

  /// Throws `error` if an entry of `graph.quant` matched no tensor.
  void check_quant_entries() const {
    if (pending_quant_entries_.empty()) return;
    fail(quant_file_name, " has an entry for ", quote(pending_quant_entries_.begin()->first),
         ", which the graph does not define");
  }

 private:
  using kind = expression_kind;

  struct scope {
    std::unordered_map<std::string_view, term> bindings{};
    /// The type that `?` denotes in a generic fragment.
    std::string_view type_argument{};
    /// The enclosing scope of a comprehension.
    const scope* parent = nullptr;
  };

  /// Bounds the recursion of `evaluate`, through fragments too.
  static constexpr int max_depth = 2000;
  /// So many levels fit a stack of 1 MiB.
  static constexpr int max_depth_per_stack = 256;

  void execute(const assignment& statement, scope& current_scope) {
    std::optional<size_t> lvalue_length;
    if (statement.lvalue.kind == kind::array) lvalue_length = statement.lvalue.operands.size();
    assign(statement.lvalue, evaluate(statement.rvalue, current_scope, lvalue_length), current_scope);
  }

  void assign(const expression& lvalue, term rvalue, scope& current_scope) {
    if (lvalue.kind == kind::identifier) {
      if (&current_scope == &graph_scope_) rvalue = define_graph_tensor(lvalue.text, std::move(rvalue));
      if (!current_scope.bindings.emplace(lvalue.text, std::move(rvalue)).second)
        throw document_error(lvalue.position, cat(quote(lvalue.text), " is assigned twice"));
      return;
    }
    if (!rvalue.has_items() || rvalue.get_items().size() != lvalue.operands.size()) {
      throw document_error(lvalue.position, cat("cannot assign ", rvalue.describe(), " to an array or tuple of ",
                                                count_of(lvalue.operands.size(), "item")));
    }
    for (size_t i = 0; i < lvalue.operands.size(); ++i)
      assign(lvalue.operands[i], rvalue.get_items()[i], current_scope);
  }

  /// In the graph's body, a number or a logical becomes a tensor, and a tensor gets its annotation and its name.
  term define_graph_tensor(std::string_view name, term rvalue) {
    if (!rvalue.is(term_kind::tensor) && !rvalue.is_number() && !rvalue.is(term_kind::logical)) return rvalue;
    const value_id id = apply_quant_entry(name, builder_.convert_to_tensor(rvalue, element_type::unknown));
    if (builder_.model[id].name.empty()) builder_.model[id].name = name;
    return id;
  }

  /// Prefixes the errors of `job` with the file's name, since their positions are not in `graph.nnef`.
  static void run_in_quant_file(function_ref<void()> job) {
    try {
      job();
    } catch (const error& cause) {
      fail(quant_file_name, ", ", cause.what());
    }
  }

  /// Returns the annotation of `tensor_id` if `graph.quant` has an entry for `name`, and otherwise `tensor_id`.
  value_id apply_quant_entry(std::string_view name, value_id tensor_id) {
    const auto found = pending_quant_entries_.find(name);
    if (found == pending_quant_entries_.end()) return tensor_id;
    expression& invocation = found->second;
    value_id annotated;
    run_in_quant_file([&] {
      const fragment& callee = resolve_callee(invocation);
      if (!callee.name.ends_with("_quantize") || !callee.body.empty()) {
        throw document_error(invocation.position,
                             cat(quote(callee.name), " is not one of the standard quantization ops"));
      }
      // The tensor is the implicit first argument.
      terms operands{tensor_id};
      for (const expression& operand : invocation.operands) operands.push_back(evaluate(operand, {}));
      invocation.names.insert(invocation.names.begin(), std::string_view());
      annotated = builder_.add_annotation(callee, bind_arguments(callee, invocation, operands));
    });
    pending_quant_entries_.erase(found);
    return annotated;
  }

  /// Evaluates `input` within the limits on depth, steps and nodes. Adds its position to an error that has none.
  term evaluate(const expression& input, const scope& current_scope, std::optional<size_t> lvalue_length = {}) {
    try {
      if (++depth_ > max_depth) fail("fragments and expressions nest more than ", max_depth, " deep");
      std::optional<term> result;
      const auto evaluate_input = [&] { result = evaluate_unchecked(input, current_scope, lvalue_length); };
      depth_ % max_depth_per_stack == 0 ? run_on_new_stack(evaluate_input) : evaluate_input();
      charge_steps(input, result.value());
      --depth_;
      return std::move(*result);
    } catch (const document_error&) {
      throw;
    } catch (const error& cause) {
      throw document_error(input.position, cause.what());
    }
  }

  /// An identifier costs one step, and any other expression the size of its result.
  void charge_steps(const expression& input, const term& result) {
    const size_t result_size = result.is(term_kind::string) ? 1 + result.get_string().size() : result.get_value_count();
    step_count_ += input.kind == kind::identifier ? 1 : result_size;
    if (step_count_ >= max_step_count_)
      fail("expanding the document's fragments and expressions goes past the limit of ", max_step_count_, " steps");
    if (builder_.model.size() >= max_node_count_)
      fail("expanding the document's fragments and expressions goes past the limit of ", max_node_count_, " nodes");
  }

  term evaluate_unchecked(const expression& input, const scope& current_scope, std::optional<size_t> lvalue_length) {
    switch (input.kind) {
      case kind::literal: return input.literal;
      case kind::identifier: return resolve_identifier(input.text, current_scope);
      case kind::comprehension: return evaluate_comprehension(input, current_scope);
      case kind::conditional: {
        const bool condition = evaluate(input.operands[1], current_scope).get_logical();
        return evaluate(input.operands[condition ? 0 : 2], current_scope);
      }
      default: break;
    }
    terms operands;
    for (const expression& operand : input.operands)
      operands.push_back(operand.kind == kind::absent ? term(false) : evaluate(operand, current_scope));
    return input.kind == kind::invocation ? evaluate_invocation(input, operands, current_scope, lvalue_length)
                                          : apply_operator(input, std::move(operands));
  }

  /// Evaluates a constructor, subscript, built-in function or operator whose operands are already evaluated.
  term apply_operator(const expression& input, terms operands) {
    const auto get_bound = [&](size_t index, int64_t default_value) {
      return input.operands[index].kind == kind::absent ? default_value : operands[index].get_integer();
    };
    switch (input.kind) {
      case kind::array: return {term_kind::array, std::move(operands)};
      case kind::tuple: return {term_kind::tuple, std::move(operands)};
      case kind::subscript: return get_item(operands[0], operands[1].get_integer());
      case kind::range: return get_subrange(operands[0], get_bound(1, 0), get_bound(2, get_length(operands[0])));
      case kind::builtin:
        if (input.text != "shape_of") return evaluate_builtin(input.text, operands[0]);
        return operands[0].is(term_kind::tensor) ? builder_.infer_shape(operands[0].get_tensor()) : integers();
      default: break;
    }
    const bool is_unary = input.kind == kind::unary;
    if (operands.front().is(term_kind::tensor) || operands.back().is(term_kind::tensor)) {
      const std::string_view op_name = is_unary ? get_unary_op_name(input.text) : get_binary_op_name(input.text);
      return builder_.add_invocation(get_standard_ops().at(op_name), operands, element_type::unknown);
    }
    return is_unary ? evaluate_unary_operator(input.text, operands[0])
                    : evaluate_binary_operator(input.text, operands[0], operands[1]);
  }

  static term resolve_identifier(std::string_view name, const scope& current_scope) {
    for (const scope* searched = &current_scope; searched != nullptr; searched = searched->parent) {
      if (const auto found = searched->bindings.find(name); found != searched->bindings.end()) return found->second;
    }
    fail(quote(name), " is not defined");
  }

  term evaluate_comprehension(const expression& loop, const scope& current_scope) {
    terms arrays;
    for (size_t i = 0; i < loop.names.size(); ++i) {
      const int64_t length = get_length(arrays.push_back(evaluate(loop.operands[i], current_scope)));
      if (length != get_length(arrays[0]))
        fail("the arrays of a comprehension have different lengths: ", get_length(arrays[0]), " and ", length);
    }
    const expression& condition = loop.operands[arrays.size()];
    terms items;
    scope loop_scope{.type_argument = current_scope.type_argument, .parent = &current_scope};
    for (int64_t index = 0; index < get_length(arrays[0]); ++index) {
      for (size_t i = 0; i < arrays.size(); ++i)
        loop_scope.bindings.insert_or_assign(loop.names[i], get_item(arrays[i], index));
      if (condition.kind == kind::absent || evaluate(condition, loop_scope).get_logical())
        items.push_back(evaluate(loop.operands.back(), loop_scope));
    }
    return {term_kind::array, std::move(items)};
  }

  /// A fragment of the document overrides the standard op of the same name only if it has a body.
  const fragment& resolve_callee(const expression& invocation) const {
    const auto defined = fragments_.find(invocation.text);
    const auto standard = get_standard_ops().find(invocation.text);
    const bool is_standard = standard != get_standard_ops().end();
    if (defined != fragments_.end() && (!defined->second.body.empty() || !is_standard)) return defined->second;
    if (is_standard) return standard->second;
    reject_tract_name(invocation.text, invocation.position, document_);
    vec<std::string_view> standard_names;
    for (const auto& entry : get_standard_ops()) standard_names.push_back(entry.first);
    fail("unknown op ", quote(invocation.text), suggest_names(invocation.text, standard_names));
  }

  static size_t get_parameter_index(const fragment& callee, std::string_view name) {
    for (size_t i = 0; i < callee.parameters.size(); ++i) {
      if (callee.parameters[i].name == name) return i;
    }
    fail(callee.name, " has no parameter ", quote(name));
  }

  /// Matches the evaluated `operands` of `invocation` to the parameters of `callee`. Returns one term for each
  /// parameter, in order.
  terms bind_arguments(const fragment& callee, const expression& invocation, const terms& operands) {
    vec<const term*> provided(callee.parameters.size());
    for (size_t i = 0; i < operands.size(); ++i) {
      const size_t index = invocation.names[i].empty() ? i : get_parameter_index(callee, invocation.names[i]);
      if (index >= provided.size())
        fail(callee.name, " has ", operands.size(), " arguments; expected at most ", provided.size());
      if (std::exchange(provided[index], &operands[i]) != nullptr)
        fail(callee.name, " has two arguments for parameter ", quote(callee.parameters[index].name));
    }
    terms arguments;
    for (size_t i = 0; i < provided.size(); ++i) {
      const parameter& formal = callee.parameters[i];
      if (provided[i] == nullptr && !formal.default_value)
        fail(callee.name, " has no argument for the required parameter ", quote(formal.name));
      arguments.push_back(provided[i] != nullptr ? *provided[i] : evaluate(*formal.default_value, {}));
    }
    return arguments;
  }

  term evaluate_invocation(const expression& invocation, const terms& operands, const scope& caller_scope,
                           std::optional<size_t> lvalue_length) {
    const fragment& callee = resolve_callee(invocation);
    const terms arguments = bind_arguments(callee, invocation, operands);
    std::string_view type = invocation.type_argument == "?" ? caller_scope.type_argument : invocation.type_argument;
    if (type.empty()) type = deduce_type_argument(callee, arguments);
    if (callee.body.empty()) return builder_.add_invocation(callee, arguments, parse_type_name(type), lvalue_length);
    scope callee_scope{.type_argument = type};
    for (size_t i = 0; i < arguments.size(); ++i)
      callee_scope.bindings.emplace(callee.parameters[i].name, arguments[i]);
    for (const assignment& statement : callee.body) execute(statement, callee_scope);
    terms results;
    for (const parameter& result : callee.results) {
      if (!callee_scope.bindings.contains(result.name))
        fail("fragment ", quote(callee.name), " does not assign its result ", quote(result.name));
      results.push_back(callee_scope.bindings.at(result.name));
    }
    return results.size() == 1 ? results[0] : term(term_kind::tuple, std::move(results));
  }

  /// A fragment with a body and without a default type takes the type of its first generic tensor argument.
  std::string_view deduce_type_argument(const fragment& callee, const terms& arguments) {
    if (!callee.default_type_argument.empty()) return callee.default_type_argument;
    if (callee.body.empty()) return "scalar";
    for (size_t i = 0; i < arguments.size(); ++i) {
      const parameter& formal = callee.parameters[i];
      if (formal.is_tensor && formal.element == element_type::unknown && arguments[i].is(term_kind::tensor))
        return get_type_name(builder_.infer_element_type(arguments[i].get_tensor()));
    }
    return "scalar";
  }

  std::string_view document_;
  graph_builder& builder_;
  /// The limits grow with the document, so that a long flat one never reaches them. docs/safety.md lists them.
  const size_t max_step_count_ = 3'000'000 + 10 * document_.size();
  const size_t max_node_count_ = 100'000 + document_.size();
  std::map<std::string_view, fragment> fragments_;
  quant_entries pending_quant_entries_;
  scope graph_scope_{};
  size_t step_count_ = 0;
  int depth_ = 0;
};

}  // namespace nnx::formats::nnef

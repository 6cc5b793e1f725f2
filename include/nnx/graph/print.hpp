#pragma once

#include <nnx/graph/names.hpp>

namespace nnx {

namespace detail {

inline std::string quote_text_form_string(std::string_view text) {
  std::string escaped;
  for (const char character : text) {
    if (character == '"' || character == '\\') escaped += '\\';
    escaped += character;
  }
  return '"' + escape_control_characters(escaped) + '"';
}

inline std::string format_text_form_name(std::string_view name) {
  const bool is_bare_word =
      is_identifier(name) && !parse_element_type(name) && name != "input" && name != "output" && name != "_";
  return is_bare_word ? std::string(name) : quote_text_form_string(name);
}

}  // namespace detail

/// Formats a tensor as in the text form, such as `f32[2]{1,2}`. One value stands for all if they are equal, and `...`
/// for more than `max_value_count`.
inline std::string to_text(const tensor& content, int64_t max_value_count = detail::max_small_tensor_size) {
  const std::string type = to_text(fact(content).type());
  if (content.element_count() > max_value_count || !is_numeric(content.element()) || content.is_sequence())
    return type + "{...}";
  vec<std::string> texts;
  if (!is_float(content.element())) {
    const bool is_u64 = content.element() == element_type::u64;
    for (const int64_t number : content.to_vector<int64_t>()) {
      texts.push_back(is_u64 ? to_text(static_cast<std::uint64_t>(number)) : to_text(number));
    }
  } else {
    const bool is_f64 = content.element() == element_type::f64;
    for (const double number : content.to_vector<double>())
      texts.push_back(is_f64 ? to_text(number) : to_text(static_cast<float>(number)));
  }
  if (!texts.empty() && std::ranges::count(texts, texts[0]) == std::ssize(texts)) texts.resize(1);
  return type + '{' + join(texts, ",") + '}';
}

/// The options of `to_text` for a graph.
struct print_options {
  /// Whether to print the types of each op's results.
  bool types = true;
  /// The elements of a larger constant are printed as `...`.
  int64_t max_value_count = detail::max_small_tensor_size;
};

namespace detail {

template <class Traits>
class graph_printer {
 public:
  explicit graph_printer(const print_options& options) : options_(options) {}

  void print(const graph<Traits>& scope, const std::string& indent) {
    for (const port& input : scope.inputs()) {
      text += cat(indent, "input ", format_text_form_name(input.name), ": ", scope[input.value].known.type());
      text += (input.initial_value ? " = " + to_text(input.initial_value, options_.max_value_count) : "") + '\n';
    }
    for (const node_id id : scope.nodes()) {
      if (scope[id].kind == role::op) print_op(scope, scope[id], indent);
      if (scope[id].kind == role::constant && !is_printed_inline(scope, {id, 0})) {
        const output_slot& slot = scope[id].outputs[0];
        text += cat(indent, format_text_form_name(slot.name), " = ",
                    to_text(slot.known.constant, options_.max_value_count), "\n");
      }
    }
    for (const port& output : scope.outputs()) {
      text += indent + "output " + format_text_form_name(output.name);
      if (scope[output.value].name != output.name) text += " = " + format_text_form_name(scope[output.value].name);
      text += (output.updated_input.empty() ? "" : " updates " + format_text_form_name(output.updated_input)) + '\n';
    }
  }

  std::string text;

 private:
  static constexpr int64_t max_inline_element_count = 8;

  static bool is_printed_inline(const graph<Traits>& scope, value_id value) {
    if (scope[value.node].kind != role::constant ||
        scope[value].known.constant.element_count() > max_inline_element_count)
      return false;
    const auto is_output = [&](const port& output) { return output.value == value; };
    return scope[value].use_count > 0 && std::ranges::none_of(scope.outputs(), is_output);
  }

  static std::string format_operand(const graph<Traits>& scope, value_id operand) {
    if (!operand) return "_";
    return is_printed_inline(scope, operand) ? to_text(scope[operand].known.constant)
                                             : format_text_form_name(scope[operand].name);
  }

  void print_op(const graph<Traits>& scope, const node<Traits>& op, const std::string& indent) {
    vec<std::string> results;
    vec<std::string> types;
    bool has_known_type = false;
    for (const output_slot& slot : op.outputs) {
      results.push_back(format_text_form_name(slot.name));
      types.push_back(to_text(slot.known.type()));
      has_known_type |= types.back() != "?";
    }
    vec<std::string> arguments;
    for (const value_id input : op.inputs) arguments.push_back(format_operand(scope, input));
    for (std::string& attribute : Traits::attributes_of(op.op)) arguments.push_back(std::move(attribute));
    if (op.captures > 0) arguments.push_back(cat("captures=", op.captures));
    text += cat(indent, join(results, ", "), " = ", escape_control_characters(Traits::name_of(op.op)), "(",
                join(arguments, ", "), ")");
    if (options_.types && has_known_type) text += ": " + join(types, ", ");
    for (const graph<Traits>& body : op.bodies) {
      text += " {\n";
      print(body, indent + "  ");
      text += indent + '}';
    }
    text += '\n';
  }

  print_options options_;
};

}  // namespace detail

/// Formats a graph in the text form, with a line for each port, constant and op.
template <class Traits>
std::string to_text(graph<Traits> model, const print_options& options = {}) {
  model.compact();
  assign_names(model);
  detail::graph_printer<Traits> printer(options);
  printer.print(model, "");
  return std::move(printer.text);
}

}  // namespace nnx

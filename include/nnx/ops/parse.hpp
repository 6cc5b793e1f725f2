#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <map>
#include <nnx/ops/all.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace nnx {
namespace detail {

/// A recursive-descent parser for the text form of core graphs.
class graph_parser {
 public:
  graph_parser(std::string_view text, const vec<op>& known_ops) : text_(text), remaining_(text), ops_(&known_ops) {}

  core_graph parse_document() {
    try {
      core_graph model = parse_graph(0);
      if (!remaining_.empty()) fail_with_expected("a statement");
      return model;
    } catch (const error& cause) {
      fail("line ", std::count(text_.begin(), text_.end() - remaining_.size(), '\n') + 1, ": ", cause.what());
    }
  }

 private:
  /// The graph or body being parsed, and the values that it defines.
  struct scope {
    builder build;
    std::map<std::string, value> names;

    value find(const std::string& name) const {
      const auto entry = names.find(name);
      if (entry == names.end()) fail(quote(name), " is not defined");
      return entry->second;
    }
    void define(const std::string& name, value definition) {
      if (!names.emplace(name, definition).second) fail(quote(name), " is defined twice");
      build.target()[definition.id()].name = name;
    }
  };

  core_graph parse_graph(int depth) {
    if (depth >= max_nesting_depth) fail("bodies are nested too deeply: the limit is ", max_nesting_depth, " levels");
    core_graph model;
    scope current_scope{builder(model, folding::none), {}};
    while (peek() != '\0' && peek() != '}') {
      if (accept_word("input")) {
        const std::string name = parse_name();
        expect(':');
        current_scope.define(name, current_scope.build.input(name, parse_type()));
        if (accept('=')) model.input(model.inputs().size() - 1).initial_value = parse_tensor();
      } else if (accept_word("output")) {
        const std::string name = parse_name();
        current_scope.build.output(name, current_scope.find(accept('=') ? parse_name() : name));
        if (accept_word("updates")) model.output(model.outputs().size() - 1).updated_input = parse_name();
      } else {
        parse_assignment(current_scope, depth);
      }
    }
    return model;
  }

  void parse_assignment(scope& current_scope, int depth) {
    vec<std::string> names{parse_name()};
    while (accept(',')) names.push_back(parse_name());
    expect('=');
    const values results =
        is_at_tensor() ? values{current_scope.build.constant(parse_tensor())} : parse_op(current_scope, depth);
    if (results.size() != names.size())
      fail("the op has ", count_of(results.size(), "output"), ", but the statement assigns ",
           count_of(names.size(), "name"));
    for (size_t i = 0; i < names.size(); ++i) current_scope.define(names[i], results[i]);
  }

  values parse_op(scope& current_scope, int depth) {
    const std::string name = parse_name();
    const auto found = std::ranges::find_if(*ops_, [&](const op& candidate) { return candidate.name() == name; });
    if (found == ops_->end()) fail("there is no op ", quote(name));
    values inputs;
    std::map<std::string, std::string> attributes;
    for (expect('('); !accept(')'); accept(',')) {
      if (is_at_tensor()) {
        inputs.push_back(current_scope.build.constant(parse_tensor()));
      } else if (accept_word("_")) {
        inputs.emplace_back();
      } else if (const std::string word = parse_name(); accept('=')) {
        attributes[word] = accept('[') ? '[' + join(parse_list(']'), ",") + ']' : std::string(take_until(",)"));
      } else {
        inputs.push_back(current_scope.find(word));
      }
    }
    int64_t captures = 0;
    attribute_visitor{attributes}("captures", captures);
    if (captures < 0 || captures > std::ssize(inputs))
      fail("captures is ", captures, "; expected 0 to the input count, ", inputs.size());
    const op operation = found->copy_with_attributes(attributes);
    if (!attributes.empty()) fail(name, " has no attribute ", quote(attributes.begin()->first));
    // Skip the output types: they are only for human readers, and are inferred again.
    if (accept(':')) take_until("{\n");
    vec<core_graph> bodies;
    for (; accept('{'); expect('}')) bodies.push_back(parse_graph(depth + 1));
    return current_scope.build.add(operation, inputs, std::move(bodies), captures);
  }

  tensor_type parse_type() {
    const bool is_optional = accept_word("opt") && accept('<');
    const bool is_sequence = accept_word("seq") && accept('<');
    tensor_type type{element_type::unknown, std::nullopt, is_sequence ? value_kind::sequence : value_kind::tensor};
    if (is_optional) type.kind = is_sequence ? value_kind::optional_sequence : value_kind::optional;
    if (!accept('?')) {
      const std::string name = parse_name();
      const std::optional<element_type> element = parse_element_type(name);
      if (!element) fail("expected an element type, found ", quote(name));
      type.element = *element;
    }
    if (accept('[')) {
      dims& shape = type.optional_shape.emplace();
      for (const std::string_view token : parse_list(']')) shape.push_back(parse_dim(token));
    }
    if (is_sequence) expect('>');
    if (is_optional) expect('>');
    return type;
  }

  static dim parse_dim(std::string_view token) {
    if (const auto size = parse_number<int64_t>(token)) return *size;
    return token == "?" ? dim::unknown() : dim::symbol(token);
  }

  tensor parse_tensor() {
    const tensor_type type = parse_type();
    expect('{');
    const auto tokens = parse_list('}');
    const tensor elements = parse_elements(tokens, type.element).as(type.element);
    return tokens.size() == 1 ? kernel::broadcast_to(elements.with_shape({}), type.sizes())
                              : elements.with_shape(type.sizes());
  }

  /// Parses `tokens` into the 64-bit type that can hold any value of `element`.
  static tensor parse_elements(const vec<std::string_view>& tokens, element_type element) {
    if (is_float(element)) return parse_numbers<double>(tokens);
    return element == element_type::u64 ? parse_numbers<std::uint64_t>(tokens) : parse_numbers<int64_t>(tokens);
  }

  template <class Number>
  static tensor parse_numbers(const vec<std::string_view>& tokens) {
    vec<Number> numbers;
    for (const std::string_view text : tokens) {
      const auto number = parse_number<Number>(text);
      if (!number)
        fail(quote(text), text == "..." ? " stands for elements that were omitted in printing" : " is not a number");
      numbers.push_back(*number);
    }
    return tensor::list(numbers);
  }

  vec<std::string_view> parse_list(char terminator) {
    vec<std::string_view> tokens;
    for (; !accept(terminator); accept(',')) tokens.push_back(take_until(",]} \n"));
    return tokens;
  }

  /// Parses an identifier, or a quoted name in which `\xNN` is a byte and `\` escapes any other character.
  std::string parse_name() {
    if (!accept('"')) {
      const std::string_view word = peek_word();
      if (word.empty()) fail_with_expected("a name");
      remaining_.remove_prefix(word.size());
      return std::string(word);
    }
    std::string name;
    for (; !remaining_.empty() && remaining_.front() != '"'; remaining_.remove_prefix(1)) {
      if (remaining_.starts_with("\\x") && remaining_.size() > 4) {
        unsigned code = 0;
        std::from_chars(remaining_.data() + 2, remaining_.data() + 4, code, 16);
        name += static_cast<char>(code);
        remaining_.remove_prefix(3);
        continue;
      }
      if (remaining_.front() == '\\' && remaining_.size() > 1) remaining_.remove_prefix(1);
      name += remaining_.front();
    }
    expect('"');
    return name;
  }

  /// Skips whitespace and comments. Returns the next character, or 0 at the end of the text.
  char peek() {
    for (bool in_comment = false; !remaining_.empty(); remaining_.remove_prefix(1)) {
      in_comment = remaining_.front() == '#' || (in_comment && remaining_.front() != '\n');
      if (!in_comment && !std::string_view(" \t\r\n").contains(remaining_.front())) return remaining_.front();
    }
    return '\0';
  }

  std::string_view peek_word() {
    peek();
    return remaining_.substr(0, std::ranges::find_if_not(remaining_, is_identifier_part) - remaining_.begin());
  }

  std::string_view take_until(std::string_view delimiters) {
    peek();
    const std::string_view token = remaining_.substr(0, remaining_.find_first_of(delimiters));
    if (token.empty()) fail_with_expected("a value");
    remaining_.remove_prefix(token.size());
    return token;
  }

  bool is_at_tensor() { return parse_element_type(peek_word()).has_value(); }

  bool accept_word(std::string_view word) {
    if (peek_word() != word) return false;
    remaining_.remove_prefix(word.size());
    return true;
  }

  bool accept(char expected) {
    if (peek() != expected) return false;
    remaining_.remove_prefix(1);
    return true;
  }

  void expect(char expected) {
    if (!accept(expected)) fail_with_expected(quote({&expected, 1}));
  }

  [[noreturn]] void fail_with_expected(std::string_view expected) const {
    fail("expected ", expected, ", found ",
         remaining_.empty() ? "the end of the text" : quote(remaining_.substr(0, 1)));
  }

  std::string_view text_;
  std::string_view remaining_;
  const vec<op>* ops_;
};

}  // namespace detail

/// Parses a core graph from the text form that `to_text` prints. `known_ops` holds one instance of each op that the
/// text may use. Throws `error`, with the line number, if the text is invalid.
inline core_graph parse_graph(std::string_view text, const vec<op>& known_ops = detail::get_core_ops()) {
  return detail::graph_parser(text, known_ops).parse_document();
}

}  // namespace nnx

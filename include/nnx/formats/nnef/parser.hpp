#pragma once

#include <nnx/formats/nnef/syntax.hpp>

namespace nnx::formats::nnef {

/// A recursive descent parser for NNEF's fragments, assignments and expressions.
class parser : public lexer {
 public:
  using lexer::lexer;

  assignment parse_assignment() {
    assignment result;
    result.lvalue = parse_tuple(&parser::parse_lvalue);
    expect("=");
    result.rvalue = parse_tuple(&parser::parse_expression);
    expect(";");
    return result;
  }

  /// Parses what follows the keyword `fragment`.
  fragment parse_fragment() {
    fragment result{expect_identifier()};
    if (accept("<")) {
      expect("?");
      if (accept("=")) result.default_type_argument = expect_type_name();
      expect(">");
    }
    result.parameters = parse_parameters();
    expect("->");
    result.results = parse_parameters();
    if (accept(";")) return result;
    expect("{");
    do {
      result.body.push_back(parse_assignment());
    } while (!accept("}"));
    return result;
  }

  expression parse_expression() {
    const depth_guard guard(*this);
    expression result = parse_binary(membership);
    const text_position position = peek().position;
    if (!accept("if")) return result;
    expression condition = parse_binary(membership);
    expect("else");
    return add_operands({kind::conditional, position}, std::move(result), std::move(condition), parse_expression());
  }

 private:
  using kind = expression_kind;
  using item_parser = expression (parser::*)();

  /// Of the binary operators, from lowest to highest.
  enum precedence : int { not_an_operator, membership, logical, comparison, additive, multiplicative, power };

  static constexpr int max_depth = 200;

  /// Bounds the depth of the syntax tree, because parsing, evaluating and destroying it are recursive.
  class depth_guard {
   public:
    explicit depth_guard(parser& owner) : owner_(owner), outer_depth_(owner.depth_) { increment_depth(); }
    depth_guard(const depth_guard&) = delete;
    depth_guard& operator=(const depth_guard&) = delete;
    ~depth_guard() { owner_.depth_ = outer_depth_; }

    void increment_depth() const {
      if (++owner_.depth_ > max_depth)
        throw document_error(owner_.peek().position, cat("expressions nest more than ", max_depth, " deep"));
    }

   private:
    parser& owner_;
    int outer_depth_;
  };

  template <class... Operands>
  static expression add_operands(expression parent, Operands... operands) {
    (parent.operands.push_back(std::move(operands)), ...);
    return parent;
  }

  static bool is_type_name(const token& word) {
    return word.is("integer") || word.is("scalar") || word.is("logical") || word.is("string") || word.is("?");
  }

  std::string_view expect_type_name() {
    if (!is_type_name(peek())) throw_unexpected_token("a type");
    return consume().text;
  }

  /// Parses a type, and sets the `is_tensor`, `is_array` and `element` of `result`.
  void parse_type(parameter& result) {
    const depth_guard guard(*this);
    if (accept("(")) {
      do {
        parse_type(result);
      } while (accept(","));
      expect(")");
    } else if (accept("tensor")) {
      result.is_tensor = true;
      expect("<");
      if (is_type_name(peek())) result.element = parse_type_name(consume().text);
      // In `tensor<scalar>=0.0`, `>=` is one token, which `parse_parameters` consumes.
      if (!peek().is(">=")) expect(">");
    } else {
      expect_type_name();
    }
    while (accept("[")) {
      expect("]");
      result.is_array = true;
    }
  }

  vec<parameter> parse_parameters() {
    vec<parameter> parameters;
    expect("(");
    do {
      parameter& current = parameters.push_back({expect_identifier()});
      expect(":");
      parse_type(current);
      if (accept("=") || accept(">=")) current.default_value = parse_expression();
    } while (accept(","));
    expect(")");
    return parameters;
  }

  /// Parses comma-separated items. A single item is returned as it is, not as a tuple.
  expression parse_tuple(item_parser parse_item) {
    expression first = (this->*parse_item)();
    if (!peek().is(",")) return first;
    expression tuple = add_operands({kind::tuple, peek().position}, std::move(first));
    while (accept(",")) tuple.operands.push_back((this->*parse_item)());
    return tuple;
  }

  /// Parses what follows the opening bracket at `position`.
  expression parse_array(text_position position, item_parser parse_item) {
    expression array{kind::array, position};
    while (!accept("]")) {
      if (!array.operands.empty() && !accept(",")) throw_unexpected_token("',' or ']'");
      array.operands.push_back((this->*parse_item)());
    }
    return array;
  }

  expression parse_lvalue() {
    const depth_guard guard(*this);
    const text_position position = peek().position;
    if (accept("[")) return parse_array(position, &parser::parse_lvalue);
    if (!accept("(")) return {kind::identifier, position, expect_identifier()};
    expression inner = parse_tuple(&parser::parse_lvalue);
    expect(")");
    return inner;
  }

  static precedence get_precedence(const token& symbol) {
    if (symbol.is("in")) return membership;
    if (symbol.kind != token_kind::symbol) return not_an_operator;
    if (symbol.is("&&") || symbol.is("||")) return logical;
    if (symbol.text[0] == '<' || symbol.text[0] == '>' || symbol.is("==") || symbol.is("!=")) return comparison;
    if (symbol.is("+") || symbol.is("-")) return additive;
    if (symbol.is("*") || symbol.is("/")) return multiplicative;
    return symbol.is("^") ? power : not_an_operator;
  }

  /// Precedence climbing. Every binary operator is left-associative.
  expression parse_binary(int min_precedence) {
    const depth_guard guard(*this);
    expression left = parse_unary();
    while (get_precedence(peek()) >= min_precedence) {
      guard.increment_depth();
      const token symbol = consume();
      left = add_operands({kind::binary, symbol.position, symbol.text}, std::move(left),
                          parse_binary(get_precedence(symbol) + 1));
    }
    return left;
  }

  /// Parses a prefix operator and its operand, or a primary expression and its subscripts.
  expression parse_unary() {
    if (peek().is("-") || peek().is("+") || peek().is("!")) {
      const token symbol = consume();
      return add_operands({kind::unary, symbol.position, symbol.text}, parse_binary(power));
    }
    const depth_guard guard(*this);
    expression result = parse_primary();
    while (peek().is("[")) {
      const text_position position = consume().position;
      guard.increment_depth();
      result = add_operands({kind::subscript, position}, std::move(result),
                            peek().is(":") ? expression() : parse_expression());
      if (accept(":")) {
        result.kind = kind::range;
        result.operands.push_back(peek().is("]") ? expression() : parse_expression());
      }
      expect("]");
    }
    return result;
  }

  /// Removes the quotes of a string literal. A backslash escapes only itself and the delimiter.
  static std::string unescape_string(std::string_view literal) {
    std::string text;
    for (size_t i = 1; i + 1 < literal.size(); ++i) {
      if (literal[i] == '\\' && (literal[i + 1] == '\\' || literal[i + 1] == literal[0])) ++i;
      text += literal[i];
    }
    return text;
  }

  static term parse_literal(const token& literal) {
    if (literal.kind == token_kind::word) return literal.is("true");
    if (literal.kind == token_kind::string) return unescape_string(literal.text);
    if (literal.text.find_first_of(".eE") != std::string_view::npos) {
      if (const auto scalar = parse_number<double>(literal.text)) return *scalar;
    } else if (const auto integer = parse_number<int64_t>(literal.text)) {
      return *integer;
    }
    throw document_error(literal.position, cat("the number ", quote(literal.text), " is out of range for 64 bits"));
  }

  expression parse_primary() {
    const token first = peek();
    if (first.kind == token_kind::number || first.kind == token_kind::string || first.is("true") || first.is("false"))
      return {.kind = kind::literal, .position = first.position, .literal = parse_literal(consume())};
    if (accept("["))
      return accept("for") ? parse_comprehension(first.position)
                           : parse_array(first.position, &parser::parse_expression);
    // The built-in functions are the type conversions, `length_of`, `range_of` and `shape_of`.
    const bool is_builtin = first.kind == token_kind::word &&
                            (is_type_name(first) || (first.text.ends_with("_of") && is_keyword(first.text)));
    if (is_builtin || first.is("(")) {
      if (is_builtin) consume();
      expect("(");
      expression inner = parse_tuple(&parser::parse_expression);
      expect(")");
      if (!is_builtin) return inner;
      return add_operands({kind::builtin, first.position, first.text}, std::move(inner));
    }
    if (first.kind != token_kind::word) throw_unexpected_token("an expression");
    expression result{kind::identifier, first.position, expect_identifier()};
    // `name <` starts either a type argument or a comparison.
    if (lexer lookahead = *this;
        lookahead.accept("<") && is_type_name(lookahead.consume()) && lookahead.peek().is(">")) {
      expect("<");
      result.type_argument = expect_type_name();
      expect(">");
    }
    if (peek().is("(") || !result.type_argument.empty()) parse_arguments(result);
    return result;
  }

  void parse_arguments(expression& invocation) {
    invocation.kind = kind::invocation;
    expect("(");
    do {
      lexer lookahead = *this;
      const bool is_named = lookahead.consume().kind == token_kind::word && lookahead.peek().is("=");
      invocation.names.push_back(is_named ? consume().text : std::string_view());
      if (is_named) expect("=");
      invocation.operands.push_back(parse_expression());
    } while (accept(","));
    if (!accept(")")) throw_unexpected_token("',' or ')'");
  }

  /// Parses what follows `[for`.
  expression parse_comprehension(text_position position) {
    expression loop{kind::comprehension, position};
    do {
      loop.names.push_back(expect_identifier());
      expect("in");
      loop.operands.push_back(parse_binary(logical));
    } while (accept(","));
    loop.operands.push_back(accept("if") ? parse_expression() : expression());
    expect("yield");
    loop.operands.push_back(parse_expression());
    expect("]");
    return loop;
  }

  int depth_ = 0;
};

}  // namespace nnx::formats::nnef

#pragma once

#include <nnx/graph/dim.hpp>

namespace nnx::formats::pytorch {

/// Parses a symbolic size in SymPy's constructor form, such as `Mul(Integer(2), Symbol('s0', integer=True))`.
class size_expression_parser {
 public:
  /// Returns a new unknown for an expression that is not a polynomial or its quotient by an integer.
  static dim parse(std::string_view text) {
    const std::optional<dim> size = size_expression_parser(text).parse_call(0);
    return size ? *size : dim::unknown();
  }

 private:
  explicit size_expression_parser(std::string_view text) : rest_(text) {}

  /// Removes the text up to and including `delimiter`, and returns it without the delimiter.
  std::string_view take_until(char delimiter) {
    const std::string_view prefix = rest_.substr(0, rest_.find(delimiter));
    rest_.remove_prefix(std::min(prefix.size() + 1, rest_.size()));
    return prefix;
  }

  bool accept(std::string_view prefix) {
    if (!rest_.starts_with(prefix)) return false;
    rest_.remove_prefix(prefix.size());
    return true;
  }

  std::optional<dim> parse_call(int depth) {
    if (depth > max_nesting_depth) return std::nullopt;
    if (accept("Integer(")) return parse_number<int64_t>(take_until(')'));
    if (accept("Symbol('")) {
      dim symbol = dim::symbol(take_until('\''));
      take_until(')');
      return symbol;
    }
    const std::string_view function = take_until('(');
    std::optional<dim> result = parse_call(depth + 1);
    while (result && accept(", ")) {
      const std::optional<dim> next_operand = parse_call(depth + 1);
      result = next_operand ? apply_function(function, *result, *next_operand) : std::nullopt;
      if (accept(")")) return result;
    }
    return std::nullopt;
  }

  static std::optional<dim> apply_function(std::string_view function, const dim& a, const dim& b) {
    if (function == "Add") return a + b;
    if (function == "Mul") return a * b;
    if (function == "Pow" && b == 2) return a * a;
    if (function == "FloorDiv" && b.is_static() && b.value() > 0) return floor_divide(a, b.value());
    return std::nullopt;
  }

  std::string_view rest_;
};

}  // namespace nnx::formats::pytorch

#pragma once

#include <cmath>
#include <nnx/formats/nnef/term.hpp>
#include <nnx/kernels/strided.hpp>

/// NNEF's operators and built-in functions on compile-time values. A sequence is an array, a tuple or a string.
namespace nnx::formats::nnef {

/// The standard op that a unary operator invokes on a tensor.
inline std::string_view get_unary_op_name(std::string_view symbol) {
  if (symbol == "-") return "neg";
  return symbol == "!" ? "not" : "copy";
}

/// The standard op that a binary operator invokes if one of its operands is a tensor.
inline std::string_view get_binary_op_name(std::string_view symbol) {
  static constexpr std::pair<std::string_view, std::string_view> op_names[] = {
      {"+", "add"}, {"-", "sub"}, {"*", "mul"}, {"/", "div"}, {"^", "pow"},  {"<", "lt"}, {"<=", "le"},
      {">", "gt"},  {">=", "ge"}, {"==", "eq"}, {"!=", "ne"}, {"&&", "and"}, {"||", "or"}};
  for (const auto& [candidate, op_name] : op_names) {
    if (candidate == symbol) return op_name;
  }
  fail("operator ", quote(symbol), " is not defined for tensors");
}

inline int64_t get_length(const term& sequence) {
  return sequence.is(term_kind::string) ? std::ssize(sequence.get_string()) : std::ssize(sequence.get_items());
}

/// `sequence[begin:end]`, which is empty if `end` is less than `begin`.
inline term get_subrange(const term& sequence, int64_t begin, int64_t end) {
  if (begin < 0 || end < 0 || std::max(begin, end) > get_length(sequence))
    fail("range ", begin, ":", end, " is out of bounds for a sequence of length ", get_length(sequence));
  end = std::max(begin, end);
  if (sequence.is(term_kind::string)) return sequence.get_string().substr(begin, end - begin);
  return {term_kind::array, {sequence.get_items().begin() + begin, sequence.get_items().begin() + end}};
}

/// `sequence[index]`.
inline term get_item(const term& sequence, int64_t index) {
  if (index < 0 || index >= get_length(sequence))
    fail("index ", index, " is out of range for a sequence of length ", get_length(sequence));
  return sequence.is(term_kind::string) ? get_subrange(sequence, index, index + 1) : sequence.get_items()[index];
}

/// `repeat_count` copies of the sequence `prefix`, followed by `suffix`.
inline term concatenate_sequences(const term& prefix, int64_t repeat_count, const term& suffix) {
  if (repeat_count < 0) fail("the repeat count of a sequence is ", repeat_count, "; expected at least 0");
  const int64_t length = checked_add(checked_multiply(get_length(prefix), repeat_count), get_length(suffix));
  if (length > int64_t{term::max_value_count})
    fail("an array or string would have length ", length, "; the limit is ", term::max_value_count);
  if (get_length(prefix) == 0) repeat_count = 0;
  if (prefix.is(term_kind::string)) {
    std::string text;
    for (int64_t i = 0; i < repeat_count; ++i) text += prefix.get_string();
    return text + suffix.get_string();
  }
  terms items;
  for (int64_t i = 0; i < repeat_count; ++i) items.append(prefix.get_items());
  items.append(suffix.get_items());
  return {term_kind::array, std::move(items)};
}

inline int64_t evaluate_integer_arithmetic(char symbol, int64_t a, int64_t b) {
  switch (symbol) {
    case '+': return checked_add(a, b);
    case '-': return checked_subtract(a, b);
    case '*': return checked_multiply(a, b);
    case '^': return truncate_to_integer<int64_t>(std::pow(static_cast<double>(a), static_cast<double>(b)));
    default: break;
  }
  if (b == 0) fail("integer division of ", a, " by zero");
  // `INT64_MIN / -1` overflows.
  return b == -1 ? checked_multiply(a, b) : a / b;
}

inline double evaluate_scalar_arithmetic(char symbol, double a, double b) {
  switch (symbol) {
    case '+': return a + b;
    case '-': return a - b;
    case '*': return a * b;
    case '/': return a / b;
    default: return std::pow(a, b);
  }
}

inline term evaluate_unary_operator(std::string_view symbol, const term& operand) {
  if (symbol == "!") return !operand.get_logical();
  const int sign = symbol == "-" ? -1 : 1;
  if (operand.is(term_kind::integer)) return checked_multiply(operand.get_integer(), sign);
  return operand.get_scalar() * sign;
}

inline term evaluate_binary_operator(std::string_view symbol, const term& a, const term& b) {
  if (symbol == "in") return b.get_items().contains(a);
  if (symbol == "==") return a == b;
  if (symbol == "!=") return a != b;
  if (symbol == "&&") return a.get_logical() && b.get_logical();
  if (symbol == "||") return a.get_logical() || b.get_logical();
  if (symbol[0] == '<' || symbol[0] == '>') {
    const double difference =
        a.is(term_kind::string) ? a.get_string().compare(b.get_string()) : a.get_scalar() - b.get_scalar();
    return difference == 0 ? symbol.ends_with('=') : (difference < 0) == (symbol[0] == '<');
  }
  if (a.is(term_kind::array) || a.is(term_kind::string)) {
    if (symbol == "+") return concatenate_sequences(a, 1, b);
    if (symbol == "*") return concatenate_sequences(a, b.get_integer(), get_subrange(a, 0, 0));
    fail("operator ", quote(symbol), " is not defined for arrays or strings");
  }
  if (a.is(term_kind::integer) && b.is(term_kind::integer))
    return evaluate_integer_arithmetic(symbol[0], a.get_integer(), b.get_integer());
  return evaluate_scalar_arithmetic(symbol[0], a.get_scalar(), b.get_scalar());
}

inline double convert_to_scalar(const term& operand) {
  if (operand.is(term_kind::logical)) return operand.get_logical() ? 1 : 0;
  if (!operand.is(term_kind::string)) return operand.get_scalar();
  const std::optional<double> number = parse_number<double>(operand.get_string());
  if (!number) fail(operand.to_string(), " is not a number");
  return *number;
}

/// Evaluates any built-in function except `shape_of`, which needs the graph.
inline term evaluate_builtin(std::string_view function, const term& operand) {
  if (function == "length_of") return get_length(operand);
  if (function == "range_of") return make_index_range(0, get_length(operand));
  if (function == "string") return operand.is(term_kind::string) ? operand : operand.to_string();
  if (function == "logical")
    return operand.is(term_kind::string) ? !operand.get_string().empty() : convert_to_scalar(operand) != 0;
  if (function == "scalar") return convert_to_scalar(operand);
  return operand.is(term_kind::integer) ? operand : term(truncate_to_integer<int64_t>(convert_to_scalar(operand)));
}

}  // namespace nnx::formats::nnef

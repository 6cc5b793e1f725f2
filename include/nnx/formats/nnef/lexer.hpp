#pragma once

#include <algorithm>
#include <nnx/support/error.hpp>

namespace nnx::formats::nnef {

struct text_position {
  std::uint32_t line = 1;
  std::uint32_t column = 1;
};

/// An error whose message already has a line and a column.
class document_error : public error {
 public:
  document_error(text_position position, std::string_view cause)
      : error(cat("line ", position.line, ", column ", position.column, ": ", cause)) {}
};

/// A `word` is an identifier or a keyword.
enum class token_kind : std::uint8_t { end_of_file, word, number, string, symbol };

struct token {
  token_kind kind = token_kind::end_of_file;
  /// A view into the document. A string includes its quotes.
  std::string_view text;
  text_position position;

  /// Whether this is the word or symbol `expected`.
  bool is(std::string_view expected) const { return kind != token_kind::string && text == expected; }
};

inline bool is_keyword(std::string_view word) {
  static constexpr std::array<std::string_view, 19> sorted_keywords{
      "else",    "extension", "false",  "for",      "fragment", "graph",  "if",   "in",      "integer", "length_of",
      "logical", "range_of",  "scalar", "shape_of", "string",   "tensor", "true", "version", "yield"};
  return std::ranges::binary_search(sorted_keywords, word);
}

/// Splits a document into tokens on demand. It is cheap to copy, so the parser uses a copy for lookahead.
class lexer {
 public:
  explicit lexer(std::string_view text) : remaining_(strip_byte_order_mark(text)) { scan_token(); }

  const token& peek() const { return next_; }

  token consume() {
    const token consumed = next_;
    scan_token();
    return consumed;
  }

  /// Consumes the next token if it is `expected`, and returns whether it was.
  bool accept(std::string_view expected) {
    if (!next_.is(expected)) return false;
    scan_token();
    return true;
  }

  void expect(std::string_view expected) {
    if (!accept(expected)) throw_unexpected_token(quote(expected));
  }

  std::string_view expect_identifier() {
    if (next_.kind != token_kind::word || is_keyword(next_.text)) throw_unexpected_token("an identifier");
    return consume().text;
  }

  [[noreturn]] void throw_unexpected_token(std::string_view expected) const {
    constexpr size_t max_quoted_length = 60;
    const std::string actual =
        next_.kind == token_kind::end_of_file ? "the end of the file" : quote(next_.text.substr(0, max_quoted_length));
    throw document_error(next_.position, cat("expected ", expected, ", but found ", actual));
  }

 private:
  /// Zero past the end of the text.
  char get_char(size_t offset) const { return offset < remaining_.size() ? remaining_[offset] : '\0'; }

  /// Advances by `count` characters, or to the end of the text, and returns them.
  std::string_view consume_chars(size_t count) {
    const std::string_view text = remaining_.substr(0, count);
    for (const char character : text) {
      ++position_.column;
      if (character == '\n') position_ = {position_.line + 1, 1};
    }
    remaining_.remove_prefix(text.size());
    return text;
  }

  /// The offset of the first character from `offset` on that does not satisfy `predicate`.
  size_t find_run_end(bool (*predicate)(char), size_t offset) const {
    while (predicate(get_char(offset))) ++offset;
    return offset;
  }

  size_t get_number_length() const {
    size_t length = find_run_end(is_digit, 0);
    if (get_char(length) == '.') length = find_run_end(is_digit, length + 1);
    if (get_char(length) != 'e' && get_char(length) != 'E') return length;
    const bool has_sign = get_char(length + 1) == '+' || get_char(length + 1) == '-';
    const size_t exponent_start = length + (has_sign ? 2 : 1);
    return is_digit(get_char(exponent_start)) ? find_run_end(is_digit, exponent_start) : length;
  }

  size_t get_string_length() const {
    const char delimiter = remaining_[0];
    size_t length = 1;
    while (length < remaining_.size() && remaining_[length] != delimiter && remaining_[length] != '\n')
      length += remaining_[length] == '\\' ? 2 : 1;
    if (get_char(length) != delimiter) throw document_error(position_, "unterminated string literal");
    return length + 1;
  }

  void skip_whitespace_and_comments() {
    constexpr std::string_view whitespace = " \t\r\n\v\f";
    consume_chars(remaining_.find_first_not_of(whitespace));
    while (get_char(0) == '#') {
      consume_chars(remaining_.find_first_of("\r\n\f"));
      consume_chars(remaining_.find_first_not_of(whitespace));
    }
  }

  void scan_token() {
    skip_whitespace_and_comments();
    const char first = get_char(0);
    if (remaining_.empty()) {
      set_next_token(token_kind::end_of_file, 0);
    } else if (is_identifier_start(first)) {
      set_next_token(token_kind::word, find_run_end(is_identifier_part, 0));
    } else if (is_digit(first)) {
      set_next_token(token_kind::number, get_number_length());
    } else if (first == '\'' || first == '"') {
      set_next_token(token_kind::string, get_string_length());
    } else if (std::string_view("()[]{}:=,;+-*/^<>!&|?").contains(first)) {
      const std::string_view prefix = remaining_.substr(0, 2);
      const bool is_digraph = prefix == "->" || prefix == "&&" || prefix == "||" || prefix == "<=" || prefix == ">=" ||
                              prefix == "==" || prefix == "!=";
      set_next_token(token_kind::symbol, is_digraph ? 2 : 1);
    } else if (first > ' ' && first <= '~') {
      throw document_error(position_, cat("invalid character ", quote(remaining_.substr(0, 1))));
    } else {
      throw document_error(position_, cat("invalid byte ", int{static_cast<unsigned char>(first)},
                                          "; an NNEF document is ASCII. Is the file UTF-16 or binary?"));
    }
  }

  void set_next_token(token_kind kind, size_t length) {
    next_.kind = kind;
    next_.position = position_;
    next_.text = consume_chars(length);
  }

  /// The text after `next_`, and the position where it starts.
  std::string_view remaining_;
  text_position position_;
  token next_;
};

}  // namespace nnx::formats::nnef

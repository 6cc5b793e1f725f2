#pragma once

#include <cstdint>
#include <nnx/support/error.hpp>
#include <nnx/support/namespaces.hpp>

/// A JSON reader that indexes the text in one pass, and decodes only the requested values.
namespace nnx::json {

/// One value. The tokens of an array's items, or of an object's alternating keys and values, follow its own.
struct token {
  const char* start;
  std::uint32_t text_size;
  /// This token and all those nested in it.
  std::uint32_t token_count;
};

/// A value in a `document`, which must outlive it. Each getter throws `error` for a value of another type.
class element {
 public:
  explicit element(const token* first = nullptr) : token_(first) {}

  /// Whether it is present and not null.
  explicit operator bool() const { return !starts_with('n'); }
  bool is_array() const { return starts_with('['); }
  bool is_object() const { return starts_with('{'); }
  bool is_string() const { return starts_with('"'); }
  /// The value as the file has it.
  std::string_view get_text() const {
    return token_ != nullptr ? std::string_view(token_->start, token_->text_size) : "null";
  }

  /// The member `key` of an object. It is absent if there is none, or if the object itself is absent.
  element operator[](std::string_view key) const {
    if (!*this) return element();
    check_type(is_object(), "an object");
    for (const token* member = token_ + 1; member != get_end(token_); member = get_end(member + 1)) {
      if (get_unquoted_text(*member) == key) return element(member + 1);
    }
    return element();
  }

  /// The member `key`, which must be present.
  element at(std::string_view key) const {
    const element member = (*this)[key];
    if (!member) fail("the JSON field ", quote(key), " is missing");
    return member;
  }

  /// The items of an array, or none if it is absent.
  vec<element, 4> get_items() const {
    check_type(!*this || is_array(), "an array");
    return get_children();
  }

  /// The keys and values of an object, or none if it is absent.
  vec<std::pair<std::string, element>> get_members() const {
    check_type(!*this || is_object(), "an object");
    const vec<element, 4> children = get_children();
    vec<std::pair<std::string, element>> members;
    for (size_t i = 0; i < children.size(); i += 2) members.emplace_back(children[i].get_string(), children[i + 1]);
    return members;
  }

  /// The key and the value of an object with one member, which is how a tagged union is stored.
  std::pair<std::string_view, element> get_variant() const {
    check_type(is_object() && token_->token_count > 1 && get_end(token_ + 2) == get_end(token_),
               "an object with one member");
    return {get_unquoted_text(token_[1]), element(token_ + 2)};
  }

  bool get_bool() const {
    check_type(get_text() == "true" || get_text() == "false", "true or false");
    return starts_with('t');
  }

  int64_t get_int() const {
    const std::optional<int64_t> number = parse_number<int64_t>(get_text());
    check_type(number.has_value(), "a 64-bit integer");
    return *number;
  }

  /// Also accepts `Infinity`, `-Infinity` and `NaN`, with or without quotes.
  double get_double() const {
    const std::optional<double> number = parse_number<double>(is_string() ? get_unquoted_text(*token_) : get_text());
    check_type(number.has_value(), "a number");
    return *number;
  }

  std::string get_string() const {
    check_type(is_string(), "a string");
    std::string decoded;
    std::string_view rest = get_unquoted_text(*token_);
    for (size_t escape = rest.find('\\'); escape != std::string_view::npos; escape = rest.find('\\')) {
      decoded += rest.substr(0, escape);
      rest.remove_prefix(escape);
      if (rest.starts_with("\\u")) {
        append_utf8(decoded, take_code_point(rest));
        continue;
      }
      const size_t index = std::string_view("\"\\/bfnrt").find(rest.at(1));
      check_type(index != std::string_view::npos, "a string with valid escapes");
      decoded += "\"\\/\b\f\n\r\t"[index];
      rest.remove_prefix(2);
    }
    return decoded.append(rest);
  }

 private:
  static const token* get_end(const token* first) { return first + first->token_count; }
  static std::string_view get_unquoted_text(const token& string) { return {string.start + 1, string.text_size - 2}; }
  bool starts_with(char character) const { return (token_ != nullptr ? *token_->start : 'n') == character; }

  void check_type(bool is_valid, const char* expected) const {
    constexpr size_t max_quoted_size = 40;
    if (!is_valid) fail("a JSON value is ", quote(get_text().substr(0, max_quoted_size)), "; expected ", expected);
  }

  vec<element, 4> get_children() const {
    vec<element, 4> children;
    if (!*this) return children;
    for (const token* child = token_ + 1; child != get_end(token_); child = get_end(child))
      children.emplace_back(child);
    return children;
  }

  /// Removes one `\uXXXX` from the start of `text`.
  unsigned take_code_unit(std::string_view& text) const {
    constexpr size_t escape_size = 6;
    unsigned unit = 0;
    check_type(text.size() >= escape_size && std::from_chars(&text[2], &text[2] + 4, unit, 16).ptr == &text[2] + 4,
               "a string with valid escapes");
    text.remove_prefix(escape_size);
    return unit;
  }

  /// Also removes the second half of a surrogate pair.
  unsigned take_code_point(std::string_view& text) const {
    const unsigned unit = take_code_unit(text);
    if ((unit & 0xfc00U) != 0xd800 || !text.starts_with("\\u")) return unit;
    return 0x10000 + ((unit & 0x3ffU) << 10U) + (take_code_unit(text) & 0x3ffU);
  }

  static void append_utf8(std::string& text, unsigned code_point) {
    constexpr std::array<unsigned, 4> lead_bits{0, 0xc0, 0xe0, 0xf0};
    unsigned trailing_count = 0;
    for (const unsigned limit : {0x80U, 0x800U, 0x10000U}) trailing_count += code_point >= limit ? 1 : 0;
    text += static_cast<char>(lead_bits[trailing_count] | code_point >> 6 * trailing_count);
    while (trailing_count-- > 0) text += static_cast<char>(0x80U | (code_point >> 6 * trailing_count & 0x3fU));
  }

  const token* token_;
};

/// The index of a JSON text, which must outlive it.
class document {
 public:
  /// Throws `error` if the structure of `text` is invalid.
  explicit document(std::string_view text) : begin_(text.data()), next_(begin_), end_(begin_ + text.size()) {
    if (text.size() > UINT32_MAX) fail("the JSON text has ", text.size(), " bytes; the limit is 4 GiB");
    read_value(0);
    if (peek() != '\0') throw_syntax_error("the end of the text");
  }

  element root() const { return element(tokens_.data()); }

 private:
  static constexpr int max_depth = 512;

  [[noreturn]] void throw_syntax_error(const char* expected) const {
    fail("invalid JSON at byte ", next_ - begin_, " of ", end_ - begin_, ": expected ", expected);
  }

  /// Skips white space, and returns the next character, or zero at the end.
  char peek() {
    while (next_ != end_ && (*next_ == ' ' || *next_ == '\n' || *next_ == '\r' || *next_ == '\t')) ++next_;
    return next_ != end_ ? *next_ : '\0';
  }

  bool accept(char character) {
    if (peek() != character) return false;
    ++next_;
    return true;
  }

  void read_value(int depth) {
    if (depth > max_depth) fail("the JSON text is nested more than ", max_depth, " levels deep");
    const char first = peek();
    const size_t index = tokens_.size();
    tokens_.push_back({next_, 0, 0});
    if (first == '"') {
      skip_string();
    } else if (first == '[' || first == '{') {
      read_children(first == '{', depth);
    } else {
      skip_literal();
    }
    token& result = tokens_[index];
    result.text_size = static_cast<std::uint32_t>(next_ - result.start);
    result.token_count = static_cast<std::uint32_t>(tokens_.size() - index);
  }

  void read_children(bool is_object, int depth) {
    const char closing_bracket = is_object ? '}' : ']';
    ++next_;
    if (accept(closing_bracket)) return;
    do {
      if (is_object) {
        if (peek() != '"') throw_syntax_error("a key");
        read_value(depth);
        if (!accept(':')) throw_syntax_error("a colon");
      }
      read_value(depth + 1);
    } while (accept(','));
    if (!accept(closing_bracket)) throw_syntax_error("a comma or a closing bracket");
  }

  void skip_string() {
    for (++next_; next_ != end_; ++next_) {
      if (*next_ == '"') break;
      if (*next_ == '\\' && next_ + 1 != end_) ++next_;
    }
    if (!accept('"')) throw_syntax_error("a closing quote");
  }

  void skip_literal() {
    const char* start = next_;
    while (next_ != end_ && (detail::is_identifier_part(*next_) || *next_ == '-' || *next_ == '+' || *next_ == '.'))
      ++next_;
    if (next_ == start) throw_syntax_error("a value");
  }

  const char* begin_;
  const char* next_;
  const char* end_;
  vec<token> tokens_;
};

}  // namespace nnx::json

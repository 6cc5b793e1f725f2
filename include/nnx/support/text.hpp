#pragma once

#include <array>
#include <charconv>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <nnx/support/vec.hpp>
#include <optional>
#include <string>
#include <string_view>

namespace nnx {

using std::int64_t;
using std::size_t;

/// Formats a number with the fewest digits that parse back to the same value. The locale has no effect. Other headers
/// overload `to_text` for their types, which makes those usable in `cat`, `join` and `fail`.
template <class Number>
  requires std::is_arithmetic_v<Number>
std::string to_text(Number number) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr};
}

/// Returns a copy of `text`.
inline std::string to_text(std::string_view text) { return std::string(text); }

/// Parses all of `text` as a decimal number. Returns nothing if it is malformed or out of range for `Number`.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number{};
  const auto [end, status] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (status != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return number;
}

/// Formats each of `elements` with `to_text`, with `separator` between them.
template <class Range>
std::string join(const Range& elements, std::string_view separator) {
  std::string text;
  bool is_first = true;
  for (const auto& element : elements) {
    if (!is_first) text += separator;
    text += to_text(element);
    is_first = false;
  }
  return text;
}

/// Formats a list as `[1,2,3]`.
inline std::string to_text(const vec<int64_t>& numbers) { return '[' + join(numbers, ",") + ']'; }

namespace detail {

/// A type-erased argument of `cat` or `fail`, so that all of their instantiations share one loop. It refers
/// to the argument, and is trivially destructible so that callers need no cleanup code.
class formatted_argument {
 public:
  formatted_argument(const char* literal) : object_(literal), format_(format_literal) {}
  template <class T>
  formatted_argument(const T& argument) : object_(&argument), format_(format_object<T>) {}

  std::string format() const { return format_(object_); }

 private:
  static std::string format_literal(const void* object) { return static_cast<const char*>(object); }
  template <class T>
  static std::string format_object(const void* object) {
    return to_text(*static_cast<const T*>(object));
  }

  const void* object_;
  std::string (*format_)(const void*);
};

inline std::string concatenate_arguments(std::initializer_list<formatted_argument> arguments) {
  std::string text;
  for (const formatted_argument& argument : arguments) text += argument.format();
  return text;
}

}  // namespace detail

/// Formats each argument with `to_text`, and concatenates the results.
template <class... Arguments>
std::string cat(const Arguments&... arguments) {
  return detail::concatenate_arguments({arguments...});
}

/// Replaces each byte of a control character with `\xNN`, so that a model's text cannot send commands to a terminal.
inline std::string escape_control_characters(std::string_view text) {
  constexpr std::string_view hex_digits = "0123456789abcdef";
  std::string escaped;
  unsigned previous_code = 0;
  for (const char character : text) {
    const auto code = static_cast<unsigned char>(character);
    // The C1 controls, U+0080 to U+009F, have two bytes in UTF-8. The first one is already in `escaped`.
    const bool is_c1_control = previous_code == 0xc2 && code >= 0x80 && code < 0xa0;
    if (is_c1_control) escaped.replace(escaped.size() - 1, 1, "\\xc2");
    if (code < 0x20 || code == 0x7f || is_c1_control) {
      escaped += {'\\', 'x', hex_digits[code >> 4U], hex_digits[code & 15U]};
    } else {
      escaped += character;
    }
    previous_code = code;
  }
  return escaped;
}

/// Puts `name` in single quotes and escapes its control characters, for an error message.
inline std::string quote(std::string_view name) {
  return std::string("'").append(escape_control_characters(name)).append("'");
}

/// Formats `count` with the singular or the regular plural of `noun`: "1 node", "2 nodes".
inline std::string count_of(size_t count, std::string_view noun) {
  return cat(count, " ", noun, count == 1 ? "" : "s");
}

/// Splits `text` at each `separator`, into views of it. An empty last segment is omitted, so an empty text gives none.
inline vec<std::string_view> split_text(std::string_view text, char separator) {
  vec<std::string_view> segments;
  while (!text.empty()) {
    const size_t end = text.find(separator);
    segments.push_back(text.substr(0, end));
    if (end == std::string_view::npos) break;
    text.remove_prefix(end + 1);
  }
  return segments;
}

namespace detail {

/// Like `escape_control_characters`, but keeps the line breaks.
inline std::string escape_control_characters_by_line(std::string_view text) {
  std::string escaped;
  for (size_t end = text.find('\n'); end != std::string_view::npos; end = text.find('\n')) {
    escaped += escape_control_characters(text.substr(0, end)) + '\n';
    text.remove_prefix(end + 1);
  }
  return escaped + escape_control_characters(text);
}

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_identifier_start(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
constexpr bool is_identifier_part(char c) { return is_identifier_start(c) || is_digit(c); }

/// Whether `word` is one of the space-separated `words`.
inline bool is_one_of(std::string_view word, std::string_view words) {
  if (word.empty()) return false;
  for (size_t start = words.find(word); start != std::string_view::npos; start = words.find(word, start + 1)) {
    const size_t end = start + word.size();
    if ((start == 0 || words[start - 1] == ' ') && (end == words.size() || words[end] == ' ')) return true;
  }
  return false;
}

/// Converts only ASCII letters, so the locale has no effect.
inline std::string to_lower_case(std::string text) {
  for (char& character : text) {
    if (character >= 'A' && character <= 'Z') character = static_cast<char>(character - 'A' + 'a');
  }
  return text;
}

inline std::string_view strip_byte_order_mark(std::string_view text) {
  return text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
}

inline bool has_utf16_byte_order_mark(std::string_view text) {
  return text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF");
}

}  // namespace detail

/// Whether `text` matches `[A-Za-z_][A-Za-z0-9_]*`.
constexpr bool is_identifier(std::string_view text) {
  for (const char character : text) {
    if (!detail::is_identifier_part(character)) return false;
  }
  return !text.empty() && detail::is_identifier_start(text.front());
}

}  // namespace nnx

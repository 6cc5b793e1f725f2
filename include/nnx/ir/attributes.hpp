#pragma once

#include <algorithm>
#include <map>
#include <nnx/graph/print.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

namespace nnx {

/// An enumeration that can be an attribute: `get_enum_names(Enum)` returns the names of its enumerators in declaration
/// order, separated by spaces.
template <class T>
concept named_enum = std::is_enum_v<T> && requires(T enumerator) { get_enum_names(enumerator); };

/// Returns the text-form spelling of `enumerator`.
template <named_enum Enum>
std::string to_text(Enum enumerator) {
  return std::string(split_text(get_enum_names(enumerator), ' ')[static_cast<size_t>(enumerator)]);
}

namespace detail {

/// Returns the index of `name` in the space-separated list `names`.
inline std::optional<size_t> find_word_index(std::string_view names, std::string_view name) {
  const auto words = split_text(names, ' ');
  const auto match = std::ranges::find(words, name);
  return match == words.end() ? std::nullopt : std::optional<size_t>(match - words.begin());
}

}  // namespace detail

/// Formats or parses the attributes of an op. One member function of the op serves both directions:
///
///     void attributes(attribute_visitor& visit) { visit("axis", axis)("keep_dims", keep_dims); }
class attribute_visitor {
 public:
  /// Constructs a visitor that appends each attribute to `texts`.
  attribute_visitor() = default;
  /// Constructs a visitor that parses each attribute from `unparsed`, a map from key to text, and erases its entry.
  explicit attribute_visitor(std::map<std::string, std::string>& unparsed) : unparsed_(&unparsed) {}

  /// Visits `field` under the text-form key `key`. Returns the visitor, so that calls can be chained.
  template <class T>
  attribute_visitor& operator()(std::string_view key, T& field) {
    if (unparsed_ == nullptr) {
      texts.push_back(cat(key, "=", format_field(field)));
    } else if (const auto entry = unparsed_->extract(std::string(key))) {
      parse_field(key, entry.mapped(), field);
    }
    return *this;
  }

  /// The formatted attributes, each as `key=value`.
  vec<std::string> texts;

 private:
  template <class T>
  static std::string format_field(const T& field) {
    if constexpr (std::is_same_v<T, bool>) {
      return field ? "true" : "false";
    } else if constexpr (requires { field.size(); }) {
      return '[' + join(field, ",") + ']';
    } else {
      return cat(field);
    }
  }

  [[noreturn]] static void fail_to_parse(std::string_view key, std::string_view text, std::string_view expected) {
    fail("attribute ", quote(key), " is ", quote(text), "; expected ", expected);
  }

  static size_t parse_word(std::string_view key, std::string_view text, std::string_view words) {
    const std::optional<size_t> index = detail::find_word_index(words, text);
    if (!index) fail_to_parse(key, text, cat("one of: ", words));
    return *index;
  }

  template <class T>
  static void parse_field(std::string_view key, std::string_view text, T& field) {
    if constexpr (std::is_same_v<T, bool>) {
      field = parse_word(key, text, "false true") == 1;
    } else if constexpr (std::is_same_v<T, element_type>) {
      const std::optional<element_type> element = parse_element_type(text);
      if (!element) fail_to_parse(key, text, "an element type");
      field = *element;
    } else if constexpr (std::is_enum_v<T>) {
      field = static_cast<T>(parse_word(key, text, get_enum_names(field)));
    } else if constexpr (std::is_arithmetic_v<T>) {
      const std::optional<T> number = parse_number<T>(text);
      if (!number) fail_to_parse(key, text, std::is_integral_v<T> ? "an integer" : "a number");
      field = *number;
    } else {
      if (!text.starts_with('[') || !text.ends_with(']')) fail_to_parse(key, text, "a list in brackets");
      field.clear();
      for (const auto element : split_text(text.substr(1, text.size() - 2), ','))
        parse_field(key, element, field.emplace_back());
    }
  }

  std::map<std::string, std::string>* unparsed_ = nullptr;
};

}  // namespace nnx

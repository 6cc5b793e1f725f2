#pragma once

#include <nnx/ir/attributes.hpp>
#include <nnx/legalize/attribute_tracker.hpp>

namespace nnx {

/// The attribute getters of every format's op. An op derives from this, and defines how it stores a value:
///
///     template <class T> std::optional<T> read_attribute(std::string_view name) const;
///
/// That returns nothing for an absent attribute, and calls `throw_attribute_type_error` for one of another type. `T`
/// is `int64_t`, `bool`, `float`, `std::string`, `integers` or `vec<float>`; only those in use need to compile.
struct attribute_reader {
  /// A required integer attribute. Throws `error` if it is absent.
  int64_t get_int(this const auto& self, std::string_view name) {
    return require_present(self.template read_attribute<int64_t>(name), name);
  }
  /// An integer attribute, or `default_value` if it is absent.
  int64_t get_int(this const auto& self, std::string_view name, int64_t default_value) {
    return self.template read_attribute<int64_t>(name).value_or(default_value);
  }
  /// A boolean attribute, or `default_value`.
  bool get_bool(this const auto& self, std::string_view name, bool default_value = false) {
    return self.template read_attribute<bool>(name).value_or(default_value);
  }
  /// A required floating-point attribute.
  float real(this const auto& self, std::string_view name) {
    return require_present(self.template read_attribute<float>(name), name);
  }
  /// A floating-point attribute, or `default_value`.
  float real(this const auto& self, std::string_view name, float default_value) {
    return self.template read_attribute<float>(name).value_or(default_value);
  }
  /// A required string attribute.
  std::string get_string(this const auto& self, std::string_view name) {
    return require_present(self.template read_attribute<std::string>(name), name);
  }
  /// A string attribute, or `default_value`.
  std::string get_string(this const auto& self, std::string_view name, std::string_view default_value) {
    return self.template read_attribute<std::string>(name).value_or(std::string(default_value));
  }
  /// A list of integers, which is empty if the attribute is absent.
  integers get_ints(this const auto& self, std::string_view name) {
    return self.template read_attribute<integers>(name).value_or(integers());
  }
  /// A list of floats, which is empty if the attribute is absent.
  vec<float> get_floats(this const auto& self, std::string_view name) {
    return self.template read_attribute<vec<float>>(name).value_or(vec<float>());
  }
  /// The index of a string attribute's value among the space-separated `choices`, or 0 if it is absent. Throws
  /// `unsupported` for any other value.
  size_t get_choice(this const auto& self, std::string_view name, std::string_view choices) {
    const std::optional<std::string> text = self.template read_attribute<std::string>(name);
    return text ? find_choice(name, *text, choices) : 0;
  }

  /// The index of `text`, the value of attribute `name`, among the space-separated `choices`. Throws `unsupported`.
  static size_t find_choice(std::string_view name, std::string_view text, std::string_view choices) {
    const std::optional<size_t> index = detail::find_word_index(choices, text);
    if (!index)
      decline("attribute ", quote(name), " is ", quote(text), "; nnx supports ", join(split_text(choices, ' '), ", "));
    return *index;
  }

  /// Throws `error` for an attribute that is not of `expected_type`, such as "an integer".
  [[noreturn]] static void throw_attribute_type_error(std::string_view name, std::string_view expected_type) {
    fail("attribute ", quote(name), " must be ", expected_type);
  }

  /// Throws `unsupported` for an attribute that no rule has read and that is not at its default.
  [[noreturn]] static void throw_unread_attribute(std::string_view name, std::string_view formatted_value) {
    decline("nnx does not support the attribute ", escape_control_characters(name), "=", formatted_value);
  }

 private:
  template <class T>
  static T require_present(std::optional<T> attribute, std::string_view name) {
    if (!attribute) fail("required attribute ", quote(name), " is missing");
    return std::move(*attribute);
  }
};

}  // namespace nnx

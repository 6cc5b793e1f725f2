#pragma once

#include <nnx/io/protobuf_text_syntax.hpp>
#include <nnx/legalize/attribute_reader.hpp>

namespace nnx::formats::caffe {

using proto::text_field;

/// A message of a `.prototxt` file, parsed without a schema. If a scalar field is repeated, the last value wins.
class text_message : public attribute_reader {
 public:
  vec<text_field> fields;

  text_message() = default;
  explicit text_message(vec<text_field> initial_fields) : fields(std::move(initial_fields)) {}

  /// A copy of `original` whose lookups, at any depth, tell the `attribute_tracker` that the field of `original` was
  /// read. `original` must outlive it.
  static text_message make_tracked(const vec<text_field>& original) {
    text_message copy(original);
    copy.tracked_fields_ = &original;
    return copy;
  }

  bool has(std::string_view name) const { return find_last(name) != nullptr; }

  /// A nested message, which is empty if it is absent.
  text_message operator[](std::string_view name) const {
    const text_field* field = find_last(name);
    return field != nullptr ? get_nested_message(*field) : text_message();
  }

  /// The values of a repeated message field.
  vec<text_message> get_messages(std::string_view name) const {
    vec<text_message> messages;
    for (const text_field& field : fields) {
      if (field.name == name) messages.push_back(get_nested_message(field));
    }
    return messages;
  }

  /// The values of a repeated string field.
  vec<std::string> get_strings(std::string_view name) const {
    vec<std::string> strings;
    for (const text_field& field : fields) {
      if (field.name != name) continue;
      record_read(field);
      strings.push_back(field.value);
    }
    return strings;
  }

  /// See `attribute_reader`.
  template <class T>
  std::optional<T> read_attribute(std::string_view name) const {
    const text_field* field = find_last(name);
    if (field == nullptr) return std::nullopt;
    if constexpr (std::is_same_v<T, std::string>) {
      return field->value;
    } else if constexpr (std::is_arithmetic_v<T>) {
      return parse_scalar<T>(name, field->value);
    } else {
      T numbers;
      for (const std::string& token : get_strings(name))
        numbers.push_back(parse_scalar<std::ranges::range_value_t<T>>(name, token));
      return numbers;
    }
  }

  /// An integer field that must be positive. It is required unless it has a `default_value`.
  int64_t get_positive_int(std::string_view name, std::optional<int64_t> default_value = {}) const {
    const int64_t number = default_value ? get_int(name, *default_value) : get_int(name);
    if (number <= 0) fail("attribute ", quote(name), " is ", number, "; expected a positive integer");
    return number;
  }

  /// The name of an enum field's value, which the file may give by name or by number. `enumerators` lists the names,
  /// separated by spaces, and they are numbered from `first_number`.
  std::string_view get_enum(std::string_view name, std::string_view enumerators, std::string_view default_value,
                            size_t first_number = 0) const {
    const text_field* field = find_last(name);
    if (field == nullptr) return default_value;
    const vec<std::string_view> names = split_text(enumerators, ' ');
    for (size_t i = 0; i < names.size(); ++i) {
      if (field->value == to_text(first_number + i)) return names[i];
    }
    return names[find_choice(name, field->value, enumerators)];
  }

  /// Appends a field: a number, a boolean, an enumerator, a message, or one field for each integer of a list.
  template <class T>
  text_message& set(std::string_view name, const T& field_value) {
    if constexpr (std::is_same_v<T, text_message>) {
      fields.push_back({std::string(name), text_field::kind::message, {}, field_value.fields});
    } else if constexpr (std::is_same_v<T, integers>) {
      for (const int64_t number : field_value) set(name, number);
    } else if constexpr (std::is_same_v<T, bool>) {
      set(name, std::string_view(field_value ? "true" : "false"));
    } else {
      fields.push_back({std::string(name), text_field::kind::word, to_text(field_value), {}});
    }
    return *this;
  }

  /// Calls `set` if `condition` holds. Writers use it to omit default values.
  template <class T>
  text_message& set_if(bool condition, std::string_view name, const T& field_value) {
    return condition ? set(name, field_value) : *this;
  }

 private:
  /// Returns the tracked original of `field`, which is an element of `fields`, or null if there is none.
  const text_field* record_read(const text_field& field) const {
    if (tracked_fields_ == nullptr) return nullptr;
    return attribute_tracker::record_read(&(*tracked_fields_)[&field - fields.begin()]);
  }

  text_message get_nested_message(const text_field& field) const {
    return tracked_fields_ != nullptr ? make_tracked(record_read(field)->fields) : text_message(field.fields);
  }

  /// Records every field called `name` as read.
  const text_field* find_last(std::string_view name) const {
    const text_field* last = nullptr;
    for (const text_field& field : fields) {
      if (field.name != name) continue;
      record_read(field);
      last = &field;
    }
    return last;
  }

  /// Integers are limited to 32 bits, like the sizes that Caffe computes with.
  template <class T>
  static T parse_scalar(std::string_view name, const std::string& token) {
    constexpr bool is_integer_field = std::is_same_v<T, int64_t>;
    if (const auto number = proto::parse_number_token<std::conditional_t<is_integer_field, int, T>>(token))
      return *number;
    std::string_view expected_type = "a number";
    if constexpr (is_integer_field) expected_type = "a 32-bit integer";
    if constexpr (std::is_same_v<T, bool>) expected_type = "a boolean";
    throw_attribute_type_error(name, cat(expected_type, ", but is ", quote(token)));
  }

  const vec<text_field>* tracked_fields_ = nullptr;
};

}  // namespace nnx::formats::caffe

#pragma once

#include <nnx/formats/tensorflow/tensors.hpp>
#include <nnx/graph/graph.hpp>
#include <nnx/legalize/attribute_reader.hpp>

namespace nnx {
namespace formats::tensorflow {

inline const attribute_value* find_attribute(const vec<attribute>& attributes, std::string_view key) {
  for (const attribute& entry : attributes) {
    if (entry.key == key) return &entry.value;
  }
  return nullptr;
}

/// Formats a scalar, a type or a list of integers. Any other value is formatted as an empty list.
inline std::string format_attribute_value(const attribute_value& content) {
  if (content.s) return escape_control_characters(*content.s);
  if (content.i) return to_text(*content.i);
  if (content.f) return to_text(*content.f);
  if (content.b) return *content.b ? "true" : "false";
  if (content.type != 0) return to_text(to_element_type(content.type));
  return to_text(content.list.empty() ? integers() : content.list[0].i);
}

/// The ports of a While or an If that hold a TensorList or a TensorArray.
struct list_ports {
  integers all{};
  /// The lists that are only stacked after the loop, so that their elements have one shape.
  integers stacked{};
  /// The lists that are only concatenated after the loop, so that their elements may differ in length.
  integers concatenated{};
};

/// A TensorFlow op. Files may omit an attribute that has its default value, so the getters take that default.
struct op : attribute_reader {
  std::string name{};
  vec<attribute> attributes{};
  /// If not empty, the reason why the node cannot be imported even if its op has a rule.
  std::string unsupported_reason{};
  /// Whether the node can be written to another file unchanged.
  bool is_portable = true;
  integers used_outputs{};
  list_ports lists{};
  /// For an op that an export rule created, the names of its output arguments, space-separated.
  std::string_view results{};

  /// Returns null for an absent attribute, and records any other as read.
  const attribute_value* find(std::string_view key) const {
    return attribute_tracker::record_read(find_attribute(attributes, key));
  }

  template <class T>
  std::optional<T> read_attribute(std::string_view key) const {
    const attribute_value* content = find(key);
    if (content == nullptr) return std::nullopt;
    const auto require_field = [&](const auto& field, std::string_view expected_type) {
      if (!field) throw_attribute_type_error(key, expected_type);
      return field;
    };
    if constexpr (std::same_as<T, int64_t>) {
      return require_field(content->i, "an integer");
    } else if constexpr (std::same_as<T, bool>) {
      return require_field(content->b, "a boolean");
    } else if constexpr (std::same_as<T, float>) {
      return require_field(content->f, "a float");
    } else if constexpr (std::same_as<T, std::string>) {
      return require_field(content->s, "a string");
    } else {
      if (content->i || content->b || content->f || content->s) throw_attribute_type_error(key, "a list");
      // Old files store an empty list as a value without any field.
      if (content->list.empty()) return T();
      if constexpr (std::same_as<T, integers>) {
        return content->list[0].i;
      } else {
        return content->list[0].f;
      }
    }
  }

  element_type get_type(std::string_view key, element_type default_value = element_type::unknown) const {
    const attribute_value* content = find(key);
    return content != nullptr ? to_element_type(content->type) : default_value;
  }

  /// Returns nothing if the attribute is absent or its rank is unknown.
  std::optional<dims> get_shape(std::string_view key) const {
    const attribute_value* content = find(key);
    return content != nullptr && !content->shape.empty() ? read_dims(content->shape[0]) : std::nullopt;
  }

  /// For lists of types or functions. The list is empty if the attribute is absent.
  list_value get_list(std::string_view key) const {
    const attribute_value* content = find(key);
    return content != nullptr && !content->list.empty() ? content->list[0] : list_value();
  }

  /// Replaces the attribute `key` by an empty value, and returns that for the caller to fill in.
  attribute_value& set_attribute(std::string_view key) {
    attributes.erase_if([&](const attribute& entry) { return entry.key == key; });
    attributes.emplace_back().key = key;
    return attributes.back().value;
  }

  /// The element type that the attributes declare for an output, or unknown.
  element_type get_declared_type(size_t output_index) const {
    for (const char* key : {"output_types", "Tout", "dtypes"}) {
      const vec<int> types = get_list(key).type;
      if (output_index < types.size()) return to_element_type(types[output_index]);
    }
    if (output_index != 0) return element_type::unknown;
    if (is_one_of(name, "AudioSpectrogram Mfcc DecodeWav")) return element_type::f32;
    return get_type("DstT", get_type("dtype"));
  }
};

}  // namespace formats::tensorflow

/// The dialect of GraphDefs and SavedModels. Functions are inlined, and variables are constants or state. If and While
/// have bodies, whether the file uses functions or TensorFlow 1's control flow ops.
struct tensorflow_traits {
  /// An op's name and attributes.
  using op = formats::tensorflow::op;
  /// The format's name.
  static constexpr std::string_view name = "tensorflow";

  /// The op's type, such as "Conv2D".
  static std::string_view name_of(const op& operation) { return operation.name; }
  /// Whether the op returns its input unchanged.
  static bool is_passthrough(const op& operation) { return operation.name == "Identity"; }

  /// Returns `text` as a valid node name.
  static std::string legal_name(std::string text) {
    for (char& character : text) {
      if (!detail::is_identifier_part(character) && character != '.' && character != '-' && character != '/')
        character = '_';
    }
    return text.empty() || text[0] == '_' || text[0] == '-' || text[0] == '/' ? 't' + text : text;
  }

  /// The op's attributes in a form that other formats can store, or nothing if one of them has no such form.
  static std::optional<custom_attributes> get_custom_attributes(const op& operation) {
    custom_attributes portable_attributes;
    for (const auto& entry : operation.attributes) {
      const auto& content = entry.value;
      const formats::tensorflow::list_value list = operation.get_list(entry.key);
      // Other formats keep types in their tensors, and have no use for annotations of TensorFlow's runtime.
      if (content.type != 0 || !list.type.empty() || entry.key.starts_with('_')) continue;
      if (!content.i && !content.f && !content.s && !content.b && list.i.empty() && list.f.empty()) return std::nullopt;
      portable_attributes.push_back({entry.key, content.b ? std::optional<int64_t>(*content.b) : content.i, content.f,
                                     content.s, list.f.empty() ? std::nullopt : std::optional(list.f), list.i});
    }
    return portable_attributes;
  }

  /// Each attribute as "name=value", for the text form.
  static vec<std::string> attributes_of(const op& operation) {
    vec<std::string> assignments;
    for (const formats::tensorflow::attribute& entry : operation.attributes)
      assignments.push_back(cat(escape_control_characters(entry.key), "=", format_attribute_value(entry.value)));
    return assignments;
  }
};

/// A graph of TensorFlow ops.
using tensorflow_graph = graph<tensorflow_traits>;

}  // namespace nnx

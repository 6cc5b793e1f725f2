#pragma once

#include <nnx/formats/onnx/model_header.hpp>
#include <nnx/formats/onnx/types.hpp>
#include <nnx/graph/print.hpp>
#include <nnx/legalize/attribute_reader.hpp>

namespace nnx::formats::onnx {

/// Constructs an attribute from its name and value, as in `attribute("axis", 1)`.
struct attribute : attribute_proto {
  template <std::integral Integer>
  attribute(std::string_view key, Integer number) : attribute(key, int_attribute) {
    i = number;
  }
  attribute(std::string_view key, float number) : attribute(key, float_attribute) { f = number; }
  attribute(std::string_view key, std::string text) : attribute(key, string_attribute) { s = std::move(text); }
  attribute(std::string_view key, vec<int64_t> numbers) : attribute(key, ints_attribute) { ints = std::move(numbers); }
  attribute(std::string_view key, vec<float> numbers) : attribute(key, floats_attribute) {
    floats = std::move(numbers);
  }
  attribute(std::string_view key, vec<std::string> texts) : attribute(key, strings_attribute) {
    strings = std::move(texts);
  }
  attribute(std::string_view key, const tensor& content) : attribute(key, tensor_attribute) {
    t.push_back(encode_tensor(content));
  }
  /// An attribute without a value.
  attribute(std::string_view key, attribute_type value_type) {
    name = key;
    type = value_type;
  }
};

/// The op of a node in an ONNX graph.
struct op : attribute_reader {
  op() = default;
  op(std::string qualified_name, size_t domain_length, int64_t opset, vec<attribute_proto> node_attributes = {})
      : name(std::move(qualified_name)),
        domain_size(domain_length),
        version(opset),
        attributes(std::move(node_attributes)) {}
  /// An op of the standard domain.
  static op make_standard(std::string_view op_type, int64_t opset, vec<attribute_proto> node_attributes = {}) {
    return {std::string(op_type), 0, opset, std::move(node_attributes)};
  }

  /// The op type, prefixed by its domain unless that is the standard one: `Conv`, `com.microsoft.FusedConv`.
  std::string name;
  /// The length of the domain in `name`.
  size_t domain_size = 0;
  /// The model's opset version for the domain, which determines the op's semantics.
  int64_t version = 0;
  /// Graph attributes contain empty placeholders. The node's bodies correspond to those, in order.
  vec<attribute_proto> attributes;

  /// Fields that most nodes lack. They are allocated separately to keep the op small.
  struct extra_node_fields {
    std::string overload;
    vec<blob> unknown_fields;
    vec<bool> is_output_omitted;
    /// For a call of a model-local function: the function, and the header that owns it.
    std::shared_ptr<const model_header> header;
    const function_proto* function = nullptr;
  };
  std::shared_ptr<const extra_node_fields> extra_fields;

  std::string_view domain() const { return std::string_view(name).substr(0, domain_size); }
  std::string_view type() const { return std::string_view(name).substr(domain_size == 0 ? 0 : domain_size + 1); }
  bool is_function_call() const { return extra_fields && extra_fields->function != nullptr; }

  /// Returns null if the attribute is absent. Otherwise the attribute counts as read.
  const attribute_proto* find_attribute(std::string_view key) const {
    for (const attribute_proto& candidate : attributes) {
      if (candidate.name == key) return attribute_tracker::record_read(&candidate);
    }
    return nullptr;
  }
  bool has_attribute(std::string_view key) const { return find_attribute(key) != nullptr; }

  /// The storage behind the getters of `attribute_reader`.
  template <class T>
  std::optional<T> read_attribute(std::string_view key) const {
    const attribute_proto* found = find_attribute(key);
    if (found == nullptr) return std::nullopt;
    if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(check_type(found, int_attribute, "an integer").i.value_or(0));
    } else if constexpr (std::is_same_v<T, float>) {
      return check_type(found, float_attribute, "a float").f.value_or(0);
    } else if constexpr (std::is_same_v<T, std::string>) {
      return check_type(found, string_attribute, "a string").s.value_or("");
    } else if constexpr (std::is_same_v<T, integers>) {
      return check_type(found, ints_attribute, "a list of integers").ints;
    } else {
      return check_type(found, floats_attribute, "a list of floats").floats;
    }
  }

  /// Empty if the attribute is absent.
  vec<std::string> get_strings(std::string_view key) const {
    const attribute_proto* found = find_attribute(key);
    return found != nullptr ? check_type(found, strings_attribute, "a list of strings").strings : vec<std::string>();
  }

  /// Returns `default_value` if the attribute is absent or 0 (UNDEFINED).
  element_type get_element_type(std::string_view key, element_type default_value) const {
    const int64_t data_type = read_attribute<int64_t>(key).value_or(0);
    return data_type != 0 ? decode_element_type(data_type) : default_value;
  }

  tensor get_tensor(std::string_view key) const {
    const attribute_proto& found = check_type(get_required_attribute(key), tensor_attribute, "a tensor");
    if (found.t.empty()) fail("attribute ", quote(key), " contains no tensor");
    return decode_tensor(found.t.back());
  }

  /// The index of a graph attribute among the node's bodies.
  size_t get_body_index(std::string_view key) const {
    const attribute_proto& found = check_type(get_required_attribute(key), graph_attribute, "a graph");
    if (found.g.size() != 1) fail("attribute ", quote(key), " contains ", found.g.size(), " graphs; expected 1");
    size_t index = 0;
    for (const attribute_proto* preceding = attributes.data(); preceding != &found; ++preceding)
      index += preceding->g.size() + preceding->graphs.size();
    return index;
  }

 private:
  const attribute_proto* get_required_attribute(std::string_view key) const {
    const attribute_proto* found = find_attribute(key);
    if (found == nullptr) fail("required attribute ", quote(key), " is missing");
    return found;
  }

  static const attribute_proto& check_type(const attribute_proto* found, attribute_type expected,
                                           const char* description) {
    if (found->type != expected && found->type != undefined_attribute)
      throw_attribute_type_error(found->name, description);
    return *found;
  }
};

inline std::string format_attribute_value(const attribute_proto& attribute) {
  if (attribute.f) return to_text(*attribute.f);
  if (attribute.i) return to_text(*attribute.i);
  if (attribute.s) return quote_text_form_string(*attribute.s);
  if (!attribute.t.empty()) return to_text(decode_tensor(attribute.t.back()));
  if (!attribute.floats.empty()) return '[' + join(attribute.floats, ",") + ']';
  if (!attribute.strings.empty()) return '[' + escape_control_characters(join(attribute.strings, ",")) + ']';
  return attribute.type == ints_attribute ? to_text(attribute.ints) : "...";
}

}  // namespace nnx::formats::onnx

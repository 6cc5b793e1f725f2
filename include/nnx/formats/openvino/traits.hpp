#pragma once

#include <algorithm>
#include <nnx/formats/openvino/types.hpp>
#include <nnx/graph/graph.hpp>
#include <nnx/legalize/attribute_reader.hpp>

namespace nnx {
namespace formats::openvino {

inline constexpr int64_t max_opset = 17;

/// An attribute of a layer's <data> element. The IR stores every value as text.
struct attribute {
  attribute(std::string_view key, std::string_view content) : name(key), text(content) {}
  attribute(std::string_view key, element_type element) : attribute(key, get_type_names(element).attribute_name) {}
  template <class Number>
    requires std::is_arithmetic_v<Number>
  attribute(std::string_view key, Number number) : name(key) {
    if constexpr (std::is_same_v<Number, bool>) {
      text = number ? "true" : "false";
    } else {
      text = to_text(number);
    }
  }
  template <class Number>
  attribute(std::string_view key, const vec<Number>& numbers) : name(key), text(join(numbers, ",")) {}

  std::string name;
  std::string text;
};

using attribute_list = vec<attribute>;

/// How a loop slices an input into one part per iteration, or concatenates an output from such parts.
struct slice_parameters {
  int64_t axis = 0;
  int64_t start = 0;
  int64_t end = -1;
  int64_t stride = 1;
  int64_t part_size = 1;
};

/// Connects an input or output of a layer to an input or output of its body.
struct port_map_entry {
  /// The `external_index` of a loop's iteration number (a body input) and of its condition (a body output).
  static constexpr int64_t no_port = -1;

  /// Among the layer's inputs or outputs.
  int64_t external_index = no_port;
  /// Among the body's inputs or outputs.
  int64_t internal_index = 0;
  std::optional<slice_parameters> slicing{};
  /// The index of the body output that this input receives from the second iteration on.
  std::optional<int64_t> back_edge{};

  bool has_external_port() const { return external_index != no_port; }
};

struct port_map {
  vec<port_map_entry> inputs{};
  vec<port_map_entry> outputs{};
};

/// One prefix for each body of a layer type. It precedes the tags "body" and "port_map".
inline vec<std::string> get_body_prefixes(std::string_view type) {
  if (type == "If") return {"then_", "else_"};
  if (type == "Loop" || type == "TensorIterator") return {""};
  return {};
}

/// The operation of a layer. An attribute whose text is empty counts as absent.
struct op : attribute_reader {
  std::string type{};
  /// Such as "opset8". An extension may have any other string.
  std::string version{};
  attribute_list attributes{};
  /// One for each body.
  vec<port_map> port_maps{};
  /// Model Optimizer also wrote attributes of the original framework, which no opset defines.
  bool may_have_undefined_attributes = false;

  /// Zero for an extension.
  int64_t get_opset() const {
    constexpr std::string_view prefix = "opset";
    if (!version.starts_with(prefix)) return 0;
    return parse_number<int64_t>(std::string_view(version).substr(prefix.size())).value_or(0);
  }

  /// The attribute's value as the file has it, or an empty string.
  std::string_view get_raw_text(std::string_view name) const {
    const auto* found = std::ranges::find(attributes, name, &attribute::name);
    if (found == attributes.end()) return {};
    return attribute_tracker::record_read(found)->text;
  }

  bool has_attribute(std::string_view name) const { return !get_raw_text(name).empty(); }

  /// For `attribute_reader`. Strings are returned in lower case, since the runtime ignores the case of enumerators.
  /// Only `equation` and `variable_id` are free text, and keep their case.
  template <class T>
  std::optional<T> read_attribute(std::string_view name) const {
    const std::string_view text = get_raw_text(name);
    if (text.empty()) return std::nullopt;
    if constexpr (std::is_same_v<T, std::string>) {
      return is_one_of(name, "equation variable_id") ? std::string(text) : to_lower_case(std::string(text));
    } else if constexpr (std::is_arithmetic_v<T>) {
      return parse_scalar<T>(name, text);
    } else {
      T numbers;
      for (const std::string_view token : split_list(text))
        numbers.push_back(parse_scalar<std::ranges::range_value_t<T>>(name, token));
      return numbers;
    }
  }

  /// The attribute is required unless `default_value` is provided.
  element_type get_element_type(std::string_view name, element_type default_value = element_type::unknown) const {
    const std::string_view text = get_raw_text(name);
    if (text.empty() && default_value != element_type::unknown) return default_value;
    if (text.empty()) fail("required attribute ", quote(name), " is missing");
    const element_type element = find_element_type(text);
    if (element == element_type::unknown) decline("nnx does not support the element type ", quote(text), " in ", name);
    return element;
  }

 private:
  template <class T>
  static T parse_scalar(std::string_view name, std::string_view text) {
    if constexpr (std::is_same_v<T, bool>) {
      const std::string token = to_lower_case(std::string(text));
      if (token == "1" || token == "true") return true;
      if (token != "0" && token != "false") throw_attribute_type_error(name, cat("true or false, not ", quote(text)));
      return false;
    } else if constexpr (std::is_integral_v<T>) {
      return parse_integer(name, text);
    } else {
      return static_cast<T>(parse_float(name, text));
    }
  }
};

inline op make_op(std::string_view type, int64_t opset, attribute_list attributes = {}) {
  return {{}, std::string(type), cat("opset", opset), std::move(attributes)};
}

inline op make_convert_op(element_type destination_type) {
  return make_op("Convert", 1, {{"destination_type", destination_type}});
}

}  // namespace formats::openvino

/// The dialect of OpenVINO IR, in which each node is a layer.
struct openvino_traits {
  /// A layer's type, opset, attributes and port maps.
  using op = formats::openvino::op;
  /// The name of the format.
  static constexpr std::string_view name = "openvino";
  /// Model metadata is stored in <rt_info>.
  static constexpr bool stores_metadata = true;

  /// The layer's type, such as "Convolution".
  static std::string_view name_of(const op& operation) { return operation.type; }
  /// Whether the layer returns its input unchanged.
  static bool is_passthrough(const op& operation) { return operation.type == "Identity"; }

  /// Replaces each character that a port's name cannot hold by an underscore. The names of a port form a
  /// comma-separated list, whose elements are trimmed and in which a backslash escapes a comma.
  static std::string legal_name(std::string text) {
    for (size_t i = 0; i < text.size(); ++i) {
      const bool is_last = i + 1 == text.size();
      const bool ends_token = is_last || text[i + 1] == ',';
      const bool starts_token = i == 0 || text[i - 1] == ',';
      if (static_cast<unsigned char>(text[i]) < ' ' || (text[i] == '\\' && ends_token) ||
          (text[i] == ' ' && (starts_token || ends_token)) || (text[i] == ',' && is_last))
        text[i] = '_';
    }
    return text;
  }

  /// The attributes of a layer that has no import rule, all as strings.
  static std::optional<custom_attributes> get_custom_attributes(const op& operation) {
    custom_attributes result;
    for (const auto& [key, text] : operation.attributes) result.push_back({.name = key, .text = text});
    return result;
  }

  /// The layer's attributes as `name='value'`, for the text form.
  static vec<std::string> attributes_of(const op& operation) {
    vec<std::string> result;
    for (const auto& [key, text] : operation.attributes)
      result.push_back(cat(escape_control_characters(key), "=", quote(text)));
    return result;
  }
};

/// A model as a graph of OpenVINO layers.
using openvino_graph = graph<openvino_traits>;

namespace formats::openvino {

/// Adds a layer that converts `x` to `type`. `name` is the name of its output.
inline value_id add_convert_layer(openvino_graph& scope, value_id x, element_type type, std::string name = {}) {
  const tensor_type output_type{type, scope[x].known.optional_shape};
  return {scope.add({.op = make_convert_op(type), .inputs = {x}, .outputs = {{std::move(name), output_type}}}), 0};
}

}  // namespace formats::openvino
}  // namespace nnx

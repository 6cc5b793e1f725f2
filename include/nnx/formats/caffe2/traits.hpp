#pragma once

#include <algorithm>
#include <nnx/formats/caffe2/schema.hpp>
#include <nnx/graph/graph.hpp>
#include <nnx/graph/quantization.hpp>
#include <nnx/legalize/attribute_reader.hpp>

namespace nnx {
namespace formats::caffe2 {

/// The element type of each number of `TensorProto.DataType`.
inline constexpr std::array data_types = [] {
  using enum element_type;
  return std::array{unknown, f32, i32, unknown, string, boolean, u8, i8, u16, i16, i64, unknown, f16, f64};
}();

inline element_type from_data_type(int64_t number) {
  if (number < 0 || number >= std::ssize(data_types) || data_types[number] == element_type::unknown)
    decline("Caffe2 has no data type ", number);
  return data_types[number];
}

inline int64_t to_data_type(element_type element) {
  const auto* found = std::ranges::find(data_types, element);
  if (element == element_type::unknown || found == data_types.end()) decline("Caffe2 has no tensors of type ", element);
  return found - data_types.begin();
}

/// The op type of the placeholder for a blob that is neither an input nor filled by the init net.
inline constexpr std::string_view unfilled_blob_type = "unfilled blob";

inline std::string format_argument_value(const argument& entry) {
  if (entry.float_value) return to_text(*entry.float_value);
  if (entry.int_value) return to_text(*entry.int_value);
  if (entry.string_value) return quote(entry.string_value->text());
  if (!entry.ints.empty()) return to_text(entry.ints);
  return '[' + join(entry.get_float_tensor().to_vector<float>(), ",") + ']';
}

/// An `OperatorDef` without its blob names.
struct op : attribute_reader {
  std::string type;
  vec<argument> arguments;
  std::string engine;
  /// The scale and zero point of each input that is an Int8 blob. Caffe2 stores them in the blob, so they come from
  /// the input's producer.
  vec<std::optional<quantization>> input_quantizations;
  /// Whether the op's schema requires one more output than the node has, as Reshape and Concat do.
  bool needs_extra_output = false;

  op() = default;
  explicit op(std::string_view op_type) : type(op_type) {}

  /// The argument `name`, or null. Records it as read.
  const argument* find(std::string_view name) const {
    for (const argument& entry : arguments) {
      if (entry.name == name) return attribute_tracker::record_read(&entry);
    }
    return nullptr;
  }

  bool has(std::string_view name) const { return find(name) != nullptr; }

  /// See `attribute_reader`. As in Caffe2, an argument of another type reads as an empty list.
  template <class T>
  std::optional<T> read_attribute(std::string_view name) const {
    const argument* entry = find(name);
    if (entry == nullptr) return std::nullopt;
    if constexpr (std::is_integral_v<T>) {
      if (!entry->int_value) throw_attribute_type_error(name, "an integer");
      return static_cast<T>(*entry->int_value);
    } else if constexpr (std::is_same_v<T, float>) {
      if (!entry->float_value) throw_attribute_type_error(name, "a float");
      return entry->float_value;
    } else if constexpr (std::is_same_v<T, std::string>) {
      if (!entry->string_value) throw_attribute_type_error(name, "a string");
      return std::string(entry->string_value->text());
    } else if constexpr (std::is_same_v<T, integers>) {
      return entry->ints;
    } else {
      return entry->get_float_tensor().to_vector<float>();
    }
  }

  bool is_int8() const { return type.starts_with("Int8"); }

  /// The scale and zero point of output 0, if it is an Int8 blob. An op that only moves data may omit them, and then
  /// has those of input 0.
  std::optional<quantization> get_output_quantization() const {
    if (!is_int8() || type == "Int8Dequantize") return std::nullopt;
    if (has("Y_scale")) return quantization{{real("Y_scale")}, {get_int("Y_zero_point", 0)}};
    const bool requantizes = type.starts_with("Int8Conv") || type.starts_with("Int8FC") ||
                             type.starts_with("Int8Sum") || type.starts_with("Int8Add") ||
                             type.starts_with("Int8Average");
    return requantizes || input_quantizations.empty() ? std::nullopt : input_quantizations[0];
  }

  /// Appends an argument: a number, a list of integers or a string.
  template <class T>
  op& set(std::string_view name, const T& argument_value) {
    argument& entry = arguments.emplace_back();
    entry.name = name;
    if constexpr (std::is_integral_v<T>) {
      entry.int_value = argument_value;
    } else if constexpr (std::is_floating_point_v<T>) {
      entry.float_value = argument_value;
    } else if constexpr (std::is_same_v<T, integers>) {
      entry.ints = argument_value;
    } else {
      entry.string_value = blob::copy(bytes_of(argument_value));
    }
    return *this;
  }

  op& set_output_quantization(const quantization& parameters) {
    return set("Y_scale", parameters.scales[0]).set("Y_zero_point", parameters.zero_points[0]);
  }
};

}  // namespace formats::caffe2

/// The op traits of the Caffe2 dialect.
struct caffe2_traits {
  /// An op's type, arguments and engine.
  using op = formats::caffe2::op;
  /// The name of the dialect.
  static constexpr std::string_view name = "caffe2";

  /// The op type, such as "Conv".
  static std::string_view name_of(const op& operation) { return operation.type; }
  /// Whether the op returns its input unchanged.
  static bool is_passthrough(const op& operation) { return operation.type == "Copy" || operation.type == "Alias"; }
  /// Returns `text`, since any string is a valid blob name.
  static std::string legal_name(std::string text) { return text; }

  /// The op's arguments as the attributes of a custom op. Returns nothing if an argument is a net, a list of strings or
  /// an empty list.
  static std::optional<custom_attributes> get_custom_attributes(const op& operation) {
    custom_attributes attributes;
    for (const formats::caffe2::argument& entry : operation.arguments) {
      custom_attribute attribute{.name = entry.name, .integer = entry.int_value, .real = entry.float_value};
      attribute.list = entry.ints;
      if (entry.string_value) attribute.text = entry.string_value->text();
      if (!entry.floats.bytes().empty()) attribute.floats = operation.get_floats(entry.name);
      if (attribute.format_value().empty() && !attribute.text) return std::nullopt;
      attributes.push_back(std::move(attribute));
    }
    return attributes;
  }

  /// Each argument as `name=value`, for the text form.
  static vec<std::string> attributes_of(const op& operation) {
    vec<std::string> texts;
    for (const formats::caffe2::argument& entry : operation.arguments)
      texts.push_back(cat(escape_control_characters(entry.name), "=", format_argument_value(entry)));
    return texts;
  }
};

/// A graph of Caffe2 ops.
using caffe2_graph = graph<caffe2_traits>;

}  // namespace nnx

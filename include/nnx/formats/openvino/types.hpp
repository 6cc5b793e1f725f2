#pragma once

#include <cmath>
#include <nnx/graph/tensor_type.hpp>
#include <nnx/io/xml.hpp>

/// The IR's text syntax for element types, numbers, lists and shapes.
namespace nnx::formats::openvino {

struct element_type_names {
  element_type element;
  /// As in a layer's `element_type` attribute.
  std::string_view attribute_name;
  /// As in a port's `precision`.
  std::string_view precision_name;
};

inline constexpr auto element_type_table = std::to_array<element_type_names>({
    {element_type::boolean, "boolean", "BOOL"},
    {element_type::f16, "f16", "FP16"},
    {element_type::bf16, "bf16", "BF16"},
    {element_type::f32, "f32", "FP32"},
    {element_type::f64, "f64", "FP64"},
    {element_type::i4, "i4", "I4"},
    {element_type::i8, "i8", "I8"},
    {element_type::i16, "i16", "I16"},
    {element_type::i32, "i32", "I32"},
    {element_type::i64, "i64", "I64"},
    {element_type::u4, "u4", "U4"},
    {element_type::u8, "u8", "U8"},
    {element_type::u16, "u16", "U16"},
    {element_type::u32, "u32", "U32"},
    {element_type::u64, "u64", "U64"},
    {element_type::f4e2m1, "f4e2m1", "F4E2M1"},
    {element_type::f8e4m3fn, "f8e4m3", "F8E4M3"},
    {element_type::f8e5m2, "f8e5m2", "F8E5M2"},
    {element_type::f8e8m0, "f8e8m0", "F8E8M0"},
    {element_type::unknown, "dynamic", "UNSPECIFIED"},
});

/// Throws `unsupported` if the IR has no such element type.
inline const element_type_names& get_type_names(element_type element) {
  for (const element_type_names& row : element_type_table) {
    if (row.element == element) return row;
  }
  decline("nnx does not write tensors of ", element, " to OpenVINO");
}

/// Accepts both names of a type. Returns `unknown` for any other `name`.
inline element_type find_element_type(std::string_view name) {
  for (const element_type_names& row : element_type_table) {
    if (row.attribute_name == name || row.precision_name == name) return row.element;
  }
  return element_type::unknown;
}

/// Splits a comma-separated list, and trims each element.
inline vec<std::string_view> split_list(std::string_view list) {
  vec<std::string_view> tokens = split_text(xml::trim_whitespace(list), ',');
  for (std::string_view& token : tokens) token = xml::trim_whitespace(token);
  return tokens;
}

/// `field_name` identifies `text` in the error message.
inline double parse_float(std::string_view field_name, std::string_view text) {
  const auto number = parse_number<double>(xml::trim_whitespace(text));
  if (!number) fail(field_name, " is ", quote(text), "; expected a number");
  return *number;
}

/// Also accepts "1.0", which older converters write.
inline int64_t parse_integer(std::string_view field_name, std::string_view text) {
  if (const auto integer = parse_number<int64_t>(xml::trim_whitespace(text))) return *integer;
  const auto number = parse_number<double>(xml::trim_whitespace(text));
  if (!number || *number != std::floor(*number)) fail(field_name, " is ", quote(text), "; expected an integer");
  return detail::truncate_to_integer<int64_t>(*number);
}

/// Reads the required XML attribute `name`.
inline int64_t read_integer(xml::element element, const char* name) { return parse_integer(name, element[name]); }

/// "?", -1 and bounds such as "1..8" are dynamic dimensions.
inline dim parse_dim(std::string_view text) {
  if (text == "?" || text == "-1" || text.contains("..")) return dim::unknown();
  const int64_t size = parse_integer("a dimension", text);
  if (size < 0) fail("a dimension is ", size, "; expected -1 or a non-negative size");
  return size;
}

/// Returns nothing for "...", which is a dynamic rank.
inline std::optional<dims> parse_shape(std::string_view text) {
  if (xml::trim_whitespace(text) == "...") return std::nullopt;
  dims shape;
  for (const std::string_view token : split_list(text)) shape.push_back(parse_dim(token));
  if (shape.size() > max_tensor_rank) fail("a tensor has rank ", shape.size(), "; the limit is ", max_tensor_rank);
  return shape;
}

inline std::string format_shape(const tensor_type& type) {
  if (!type.has_rank()) return "...";
  vec<std::string> tokens;
  for (const dim& size : type.shape()) tokens.push_back(size.is_static() ? to_text(size.value()) : "?");
  return join(tokens, ",");
}

}  // namespace nnx::formats::openvino

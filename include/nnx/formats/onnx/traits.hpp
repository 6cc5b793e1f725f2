#pragma once

#include <nnx/formats/onnx/op.hpp>
#include <nnx/graph/custom_attribute.hpp>
#include <nnx/graph/graph.hpp>

namespace nnx {

/// The ONNX dialect: a node has an op type, an opset version and ONNX attributes.
struct onnx_traits {
  /// The op of a node.
  using op = formats::onnx::op;
  /// The format's name.
  static constexpr std::string_view name = "onnx";
  /// ONNX stores model metadata in `metadata_props`.
  static constexpr bool stores_metadata = true;

  /// The op type, prefixed by its domain unless that is the standard one.
  static std::string_view name_of(const op& operation) { return operation.name; }
  /// Returns `text`, since ONNX allows any tensor name.
  static std::string legal_name(std::string text) { return text; }
  /// Whether the op only copies its input.
  static bool is_passthrough(const op& operation) { return operation.name == "Identity"; }

  /// The attributes in a form that other formats can store, or nothing if one has a type such as a tensor or a graph.
  static std::optional<custom_attributes> get_custom_attributes(const op& operation) {
    custom_attributes result;
    for (const formats::onnx::attribute_proto& attribute : operation.attributes) {
      const bool has_floats = !attribute.floats.empty();
      if (!attribute.i && !attribute.f && !attribute.s && !has_floats &&
          attribute.type != formats::onnx::ints_attribute)
        return std::nullopt;
      result.push_back({attribute.name, attribute.i, attribute.f, attribute.s,
                        has_floats ? std::optional(attribute.floats) : std::nullopt, attribute.ints});
    }
    return result;
  }

  /// Each attribute as `name=value`, for the text form.
  static vec<std::string> attributes_of(const op& operation) {
    vec<std::string> texts;
    for (const formats::onnx::attribute_proto& attribute : operation.attributes)
      texts.push_back(
          cat(escape_control_characters(attribute.name), "=", formats::onnx::format_attribute_value(attribute)));
    return texts;
  }

  /// The header of the ONNX model that a graph was read from or exported to, or null.
  static const formats::onnx::model_header* get_header(const model_info& info) {
    return info.native_format == name ? static_cast<const formats::onnx::model_header*>(info.native_data.get())
                                      : nullptr;
  }
};

/// A graph of ONNX ops.
using onnx_graph = graph<onnx_traits>;

}  // namespace nnx

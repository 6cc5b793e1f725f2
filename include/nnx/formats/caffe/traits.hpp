#pragma once

#include <algorithm>
#include <nnx/formats/caffe/text_message.hpp>
#include <nnx/graph/graph.hpp>

namespace nnx {
namespace formats::caffe {

/// A layer in the current format, not V0 or V1. Its node's inputs are its bottoms and then its blobs (weights).
struct op {
  std::string type{};
  /// The layer's `*_param` fields, such as `convolution_param`.
  text_message parameters{};
  size_t blob_count = 0;
  /// Whether every blob has four axes, as in old files.
  bool has_legacy_blob_shapes = false;
  /// The error message for a layer that needs blobs and has none.
  std::string missing_blobs_reason{};
};

/// `name=value`, or `name={...}` for a message.
inline std::string format_field(const text_field& field) {
  if (field.type != text_field::kind::message) return cat(field.name, "=", escape_control_characters(field.value));
  vec<std::string> nested_texts;
  for (const text_field& nested : field.fields) nested_texts.push_back(format_field(nested));
  return cat(field.name, "={", join(nested_texts, " "), "}");
}

}  // namespace formats::caffe

/// The op traits of the Caffe dialect, in which each node is one layer.
struct caffe_traits {
  /// A layer's type and parameters.
  using op = formats::caffe::op;
  /// The name of the dialect.
  static constexpr std::string_view name = "caffe";

  /// The layer type, such as "Convolution".
  static std::string_view name_of(const op& layer) { return layer.type; }
  /// Whether the layer returns its input unchanged.
  static bool is_passthrough(const op& layer) {
    return layer.type == "Dropout" && !layer.parameters["dropout_param"].has("scale_train");
  }
  /// Returns `text`, since any string is a valid blob name.
  static std::string legal_name(std::string text) { return text; }

  /// The layer's parameters as string attributes of a custom op, with commas between repeated values. Returns nothing
  /// if a parameter is a message.
  static std::optional<custom_attributes> get_custom_attributes(const op& layer) {
    custom_attributes attributes;
    for (const proto::text_field& group : layer.parameters.fields) {
      for (const proto::text_field& field : group.fields) {
        if (field.type == proto::text_field::kind::message) return std::nullopt;
        auto* existing = std::ranges::find(attributes, field.name, &custom_attribute::name);
        if (existing == attributes.end()) {
          attributes.push_back({.name = field.name, .text = field.value});
        } else {
          *existing->text += ',' + field.value;
        }
      }
    }
    return attributes;
  }

  /// Each parameter as `name=value`, for the text form.
  static vec<std::string> attributes_of(const op& layer) {
    vec<std::string> texts;
    for (const proto::text_field& group : layer.parameters.fields) {
      for (const proto::text_field& field : group.fields) texts.push_back(formats::caffe::format_field(field));
    }
    return texts;
  }
};

/// A graph of Caffe layers.
using caffe_graph = graph<caffe_traits>;

}  // namespace nnx

#pragma once

#include <map>
#include <nnx/formats/onnx/schema.hpp>
#include <nnx/graph/node.hpp>

namespace nnx::formats::onnx {

/// The doc strings and metadata of a model's nodes and tensors. The core dialect has no fields for them, so the writer
/// looks them up by a node's source location or a tensor's name.
struct annotation_table {
  /// Each entry has only the documentation of a node, its attributes and its bodies.
  std::map<source_location_ptr, node_proto> nodes;
  /// The unknown fields of each tensor's message, by tensor name.
  std::map<std::string, vec<blob>> initializers;
  std::map<std::string, vec<blob>> value_infos;

  bool empty() const { return nodes.empty() && initializers.empty() && value_infos.empty(); }

  void record_tensors(const graph_proto& message) {
    for (const tensor_proto& initializer : message.initializers) {
      if (!initializer.unknown_fields.empty()) initializers.emplace(initializer.name, initializer.unknown_fields);
    }
    for (const value_info_proto& info : message.value_infos) {
      if (!info.unknown_fields.empty()) value_infos.emplace(info.name, info.unknown_fields);
    }
  }

  /// Moves the documentation out of `message`, and copies that of `attributes`.
  void record_node(const source_location_ptr& source, node_proto& message, const vec<attribute_proto>& attributes) {
    node_proto annotation;
    annotation.doc_string = std::move(message.doc_string);
    annotation.metadata = std::move(message.metadata);
    for (const attribute_proto& attribute : attributes) {
      if (attribute.unknown_fields.empty() && (attribute.g.empty() || attribute.g[0].unknown_fields.empty())) continue;
      attribute_proto& entry = annotation.attributes.emplace_back();
      entry.name = attribute.name;
      entry.unknown_fields = attribute.unknown_fields;
      entry.g = attribute.g;
    }
    if (!annotation.doc_string.empty() || !annotation.metadata.empty() || !annotation.attributes.empty())
      nodes.emplace(source, std::move(annotation));
  }

  /// Copies the recorded documentation to `message`, whose bodies must already be encoded.
  void restore_node(const source_location_ptr& source, node_proto& message) const {
    const auto found = nodes.find(source);
    if (found == nodes.end()) return;
    message.doc_string = found->second.doc_string;
    message.metadata = found->second.metadata;
    for (const attribute_proto& entry : found->second.attributes) {
      for (attribute_proto& attribute : message.attributes) {
        if (attribute.name != entry.name) continue;
        attribute.unknown_fields = entry.unknown_fields;
        if (!attribute.g.empty() && !entry.g.empty()) attribute.g[0].unknown_fields.append(entry.g[0].unknown_fields);
      }
    }
  }

  static vec<blob> find_fields(const std::map<std::string, vec<blob>>& fields_by_name, const std::string& name) {
    const auto found = fields_by_name.find(name);
    return found != fields_by_name.end() ? found->second : vec<blob>();
  }
};

}  // namespace nnx::formats::onnx

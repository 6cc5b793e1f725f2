#pragma once

#include <nnx/formats/tflite/file_writer.hpp>
#include <nnx/formats/tflite/header.hpp>
#include <nnx/passes/signatures.hpp>

namespace nnx::formats::tflite {

/// Describes how the ports of `model`, which becomes subgraph `subgraph_index`, differ from those in `source_header`.
/// Returns an empty string if they do not.
inline std::string describe_port_change(const tflite_graph& model, const header& source_header, size_t subgraph_index) {
  if (source_header.subgraph_index != subgraph_index)
    return cat("subgraph ", source_header.subgraph_index, " is now subgraph ", subgraph_index);
  if (model.info.is_extracted) return "a subgraph of the model was extracted";
  if (!model.info.preprocessed_inputs.empty()) return "the model now includes preprocessing";
  for (const bool is_input : {true, false}) {
    vec<port> ports = is_input ? model.inputs() : model.outputs();
    ports.erase_if(is_state_port);
    const vec<port_details>& source_ports = is_input ? source_header.inputs : source_header.outputs;
    if (ports.size() != source_ports.size())
      return cat("the ", is_input ? "input" : "output", " count has changed from ", source_ports.size(), " to ",
                 ports.size());
    for (size_t i = 0; i < ports.size(); ++i) {
      const tensor_type& type = model[ports[i].value].known;
      if (model.info.permutations.contains(ports[i].name))
        return cat("the layout of ", quote(ports[i].name), " has changed");
      // The file's output shapes are often stale, and no metadata depends on the batch size.
      tensor_type original{source_ports[i].type.element, is_input ? source_ports[i].type.optional_shape : std::nullopt};
      if (original.has_rank() && original.rank() > 0) original.optional_shape->front() = dim::unknown();
      if (!are_compatible(type, original))
        return cat("the type of ", quote(ports[i].name), " has changed from ", source_ports[i].type, " to ", type);
    }
  }
  return {};
}

/// Writes a model's description, metadata and associated files, except for entries that the conversion invalidated.
class metadata_writer {
 public:
  metadata_writer(const vec<tflite_graph>& signatures, report& conversion_report)
      : description_(signatures.front().info.description) {
    const model_info& info = signatures.front().info;
    if (const header* source_header = find_header(info)) content_ = *source_header->file;
    // An offloaded partition has the header of its model, but must not repeat that model's content.
    if (info.native_content.empty()) {
      content_.metadata.clear();
      content_.unnamed_metadata.clear();
      content_.associated_files.reset();
    }
    for (const auto& [key, text] : info.metadata) content_.metadata.emplace_back(key, blob::copy(bytes_of(text)));
    for (size_t i = 0; i < signatures.size(); ++i) {
      const header* source_header = find_header(signatures[i].info);
      if (source_header == nullptr) continue;
      const std::string change = describe_port_change(signatures[i], *source_header, i);
      if (!change.empty()) drop_port_metadata(change, conversion_report);
    }
    if (!content_.composite_names.empty()) {
      conversion_report.note_dropped(
          cat("the composite ops ", join_quoted(content_.composite_names), ", which are decomposed"));
    }
  }

  /// Returns fields of the Model table. `op_versions` has the highest version of each op that was written.
  vec<file_writer::field> write_fields(file_writer& file, const std::map<std::string, int>& op_versions,
                                       report& conversion_report) {
    add_runtime_version_if_valid(op_versions, conversion_report);
    vec<flat_offset> entries;
    for (const auto& [key, data] : content_.metadata) {
      entries.push_back(file.add_table(
          {{metadata_slot::name, file.add_string(key)}, {metadata_slot::buffer, file.add_buffer(data)}}));
    }
    integers unnamed_buffers;
    for (const blob& data : content_.unnamed_metadata) unnamed_buffers.push_back(file.add_buffer(data));
    return {
        {model_slot::description, file.add_string(description_)},
        {model_slot::metadata, file.add_table_vector(entries)},
        {model_slot::metadata_buffer, unnamed_buffers.empty() ? flat_offset() : file.add_i32_vector(unnamed_buffers)}};
  }

  /// `position` is the number of bytes that `output` already has.
  void write_associated_files(sink& output, size_t position) const {
    if (content_.associated_files) content_.associated_files->write_to(output, position);
  }

 private:
  /// TFLITE_METADATA describes each port by its index: its normalization, its color space and its labels.
  void drop_port_metadata(const std::string& change, report& conversion_report) {
    content_.metadata.erase_if([&](const auto& entry) {
      if (entry.first != "TFLITE_METADATA") return false;
      conversion_report.note_dropped(cat("the metadata ", quote(entry.first), ", which describes the ports: ", change));
      return true;
    });
  }

  void add_runtime_version_if_valid(const std::map<std::string, int>& op_versions, report& conversion_report) {
    if (content_.min_runtime_version.empty()) return;
    for (const auto& [name, version] : op_versions) {
      if (version <= content_.op_versions[name]) continue;
      conversion_report.note(cat("the metadata ", quote(runtime_version_key),
                                 " is omitted, since the result has version ", version, " of ",
                                 escape_control_characters(name), " and the source does not"));
      return;
    }
    content_.metadata.insert(content_.metadata.begin(),
                             {std::string(runtime_version_key), content_.min_runtime_version});
  }

  std::string description_;
  file_content content_;
};

}  // namespace nnx::formats::tflite

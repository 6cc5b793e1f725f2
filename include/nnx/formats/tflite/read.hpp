#pragma once

#include <algorithm>
#include <nnx/formats/common/import.hpp>
#include <nnx/formats/common/serializer.hpp>
#include <nnx/formats/tflite/header.hpp>
#include <nnx/formats/tflite/read_subgraph.hpp>
#include <nnx/passes/signatures.hpp>

namespace nnx::formats::tflite {

/// Reads a file's signatures and its metadata.
class model_reader {
 public:
  explicit model_reader(const source& input) : model_(load_content(input)) {
    for (const flatbuffer_table& signature : model_.root.get_tables(model_slot::signature_defs)) {
      check_known_fields(signature, signature_slot::count, "a signature");
      const std::string key = signature.get_string(signature_slot::signature_key);
      signature_keys_.push_back(key);
      entry_points_.push_back({signature, key, signature.get_number<std::uint32_t>(signature_slot::subgraph_index)});
    }
    const auto has_lower_index = [&](int64_t a, int64_t b) {
      return entry_points_[a].subgraph_index < entry_points_[b].subgraph_index;
    };
    entry_points_ = permute(entry_points_, argsort(entry_points_.size(), has_lower_index));
    // The first subgraph can be called without a signature.
    if (entry_points_.empty() || entry_points_[0].subgraph_index != 0) entry_points_.insert(entry_points_.begin(), {});
  }

  /// An empty `key` selects the first subgraph.
  tflite_graph read_signature(std::string_view key) {
    const entry_point* entry =
        key.empty() ? entry_points_.begin() : std::ranges::find(entry_points_, key, &entry_point::key);
    if (entry == entry_points_.end()) {
      fail("the file has no signature ", quote(key), "; it has ",
           signature_keys_.empty() ? "no signatures" : join_quoted(signature_keys_));
    }
    tflite_graph result = read_entry_point(*entry);
    omit_other_signatures(result.info, signature_keys_);
    if (entry->subgraph_index != 0 && !entry_points_[0].signature)
      result.info.omitted_content.emplace_back("the first subgraph, which has no signature");
    read_file_content(result.info, 1);
    return result;
  }

  vec<tflite_graph> read_signatures(const signature_policy& policy) {
    check_signature_count(entry_points_.size());
    vec<tflite_graph> signatures;
    for (size_t i = 0; i < entry_points_.size(); ++i)
      policy.try_run(i, entry_points_[i].key, [&] { signatures.push_back(read_entry_point(entry_points_[i])); });
    read_file_content(signatures.front().info, signatures.size());
    return signatures;
  }

 private:
  /// A subgraph that the application can call.
  struct entry_point {
    flatbuffer_table signature{};
    std::string key{};
    size_t subgraph_index = 0;
  };

  static blob load_content(const source& input) {
    constexpr size_t identifier_offset = sizeof(flatbuffers::uoffset_t);
    blob file = input.content().materialize(alignof(std::uint64_t));
    if (file.size() < identifier_offset || !file.text().substr(identifier_offset).starts_with(file_identifier)) {
      if (const std::string_view diagnosis = detect_unsupported_file_type(file); !diagnosis.empty()) fail(diagnosis);
      fail("the file does not have TFLite's identifier ", quote(file_identifier), " at offset ", identifier_offset);
    }
    return file;
  }

  tflite_graph read_entry_point(const entry_point& entry) {
    // This checks the subgraph indices and the call graph. `subgraph_reader` checks a file with only one subgraph.
    inline_size_estimator estimator;
    if (entry.subgraph_index > 0 || model_.subgraphs.size() != 1)
      model_.estimate_inlined_size(entry.subgraph_index, estimator);
    tflite_graph result = subgraph_reader(model_, entry.subgraph_index).read();
    result.info.signature_key = entry.key;
    result.info.native_format = tflite_traits::name;
    result.info.native_data = std::make_shared<const header>(
        header{entry.subgraph_index, read_ports(entry, subgraph_slot::inputs, signature_slot::inputs, result.info),
               read_ports(entry, subgraph_slot::outputs, signature_slot::outputs, result.info), content_});
    return result;
  }

  /// Reads the inputs or the outputs: `indices_slot` lists them in the subgraph, and `keys_slot` in the signature.
  vec<port_details> read_ports(const entry_point& entry, int indices_slot, int keys_slot, model_info& info) const {
    const flatbuffer_table& subgraph = model_.subgraphs[entry.subgraph_index];
    const vec<flatbuffer_table> tensor_tables = subgraph.get_tables(subgraph_slot::tensors);
    const auto add_native_content = [&](const std::string& description) {
      if (!info.native_content.contains(description)) info.native_content.push_back(description);
    };
    vec<port_details> ports;
    std::map<int64_t, vec<size_t>> port_indices_by_tensor;
    for (const int64_t tensor_index : subgraph.get_vector<int32_t>(indices_slot)) {
      const flatbuffer_table& tensor_table = tensor_tables[tensor_index];
      const flatbuffer_table parameters = tensor_table.get_table(tensor_slot::quantization);
      port_indices_by_tensor[tensor_index].push_back(ports.size());
      const port_details& details =
          ports.push_back({.name = tensor_table.get_string(tensor_slot::name),
                           .type = read_ranked_type(tensor_table),
                           .default_shape = tensor_table.get_vector<int32_t>(tensor_slot::shape),
                           .min = parameters.get_vector<float, float>(quantization_slot::min),
                           .max = parameters.get_vector<float, float>(quantization_slot::max)});
      if (has_calibration_range(tensor_table)) add_native_content("the min and max of float ports");
      for (int64_t axis = 0; indices_slot == subgraph_slot::inputs && axis < details.type.rank(); ++axis) {
        if (!details.type.size(axis).is_static() && details.default_shape[axis] > 1)
          add_native_content("the default sizes of dynamic dimensions");
      }
    }
    for (const flatbuffer_table& tensor_map : entry.signature.get_tables(keys_slot)) {
      check_known_fields(tensor_map, tensor_map_slot::count, "a signature's port");
      const std::string key = tensor_map.get_string(tensor_map_slot::name);
      vec<size_t>& candidates =
          port_indices_by_tensor[tensor_map.get_number<std::uint32_t>(tensor_map_slot::tensor_index)];
      if (candidates.empty()) {
        info.omitted_content.push_back(cat("the signature's key ", quote(key), ", whose tensor is not a port"));
        continue;
      }
      port_details& details = ports[candidates.front()];
      details.keys.push_back(key);
      if (key != details.name)
        add_native_content("the signature's keys for the ports, which have their tensors' names");
      // A tensor that is listed as several ports has one key for each.
      if (candidates.size() > 1) candidates.erase(candidates.begin());
    }
    return ports;
  }

  /// Call this after reading `entry_point_count` entry points.
  void read_file_content(model_info& info, size_t entry_point_count) {
    info.description = model_.root.get_string(model_slot::description);
    read_metadata(info);
    read_associated_files(info);
    content_->op_versions = model_.op_versions;
    content_->composite_names = model_.composite_names;
    if (model_.has_calibration_ranges)
      info.omitted_content.emplace_back("the min and max of intermediate float tensors");
    const auto unread_count = std::ranges::count(model_.is_subgraph_read, false);
    if (entry_point_count == entry_points_.size() && unread_count > 0)
      info.omitted_content.push_back(count_of(unread_count, "subgraph") + " that no signature calls");
    model_.file.content.release_pages();
  }

  /// Text metadata can go to any format, and binary metadata only to TFLite. Entries that refer to tensors or ops by
  /// index are omitted, since a conversion changes those indices.
  void read_metadata(model_info& info) {
    vec<std::string> binary_entry_names;
    for (const flatbuffer_table& entry : model_.root.get_tables(model_slot::metadata)) {
      check_known_fields(entry, metadata_slot::count, "a metadata entry");
      const std::string name = entry.get_string(metadata_slot::name);
      const blob data = model_.get_buffer(entry.get_number<std::uint32_t>(metadata_slot::buffer));
      if (name == runtime_version_key) {
        content_->min_runtime_version = data;
      } else if (name == "OfflineMemoryAllocation" || name == "model_control_dependencies" ||
                 name == "debug_metadata") {
        info.omitted_content.push_back(cat("the metadata ", quote(name), ", which refers to tensors or ops by index"));
      } else if (!data.text().contains('\0')) {
        info.metadata.emplace_back(name, data.text());
      } else {
        binary_entry_names.push_back(name);
        content_->metadata.emplace_back(name, data);
      }
    }
    if (!binary_entry_names.empty())
      info.native_content.push_back("the binary metadata " + join_quoted(binary_entry_names));
    for (const int64_t index : model_.root.get_vector<int32_t>(model_slot::metadata_buffer))
      content_->unnamed_metadata.push_back(model_.get_buffer(index));
    if (!content_->unnamed_metadata.empty())
      info.native_content.push_back(count_of(content_->unnamed_metadata.size(), "unnamed metadata buffer"));
  }

  void read_associated_files(model_info& info) {
    try {
      content_->associated_files = appended_zip::find(model_.file.content);
    } catch (const error& cause) {
      info.omitted_content.push_back(cat("the associated files that are zipped after the model, since ", cause.what()));
    }
    if (!content_->associated_files) return;
    info.native_content.push_back(cat("the associated files ",
                                      join_quoted(content_->associated_files->get_member_names()),
                                      " that are zipped after the model"));
  }

  model_file model_;
  /// In the order of the file.
  vec<std::string> signature_keys_;
  /// Sorted by subgraph index.
  vec<entry_point> entry_points_;
  std::shared_ptr<file_content> content_ = std::make_shared<file_content>();
};

}  // namespace nnx::formats::tflite

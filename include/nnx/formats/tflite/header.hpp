#pragma once

#include <map>
#include <nnx/formats/tflite/traits.hpp>
#include <nnx/io/appended_zip.hpp>

/// Content of a TFLite file that the graph does not represent. It passes from the reader to the writer in
/// `model_info::native_data`.
namespace nnx::formats::tflite {

/// What the source file declares about an input or output.
struct port_details {
  std::string name{};
  tensor_type type{};
  /// The signature's keys for the port.
  vec<std::string> keys{};
  /// The shape until the caller resizes the tensor. It has a default size for each dynamic dimension.
  integers default_shape{};
  /// The calibration range, or empty.
  vec<float> min{};
  vec<float> max{};
};

/// Content that all signatures of a file share.
struct file_content {
  /// The binary metadata. Text metadata is in `model_info::metadata`.
  vec<std::pair<std::string, blob>> metadata;
  vec<blob> unnamed_metadata;
  std::optional<appended_zip> associated_files;
  /// It stays valid for a model that uses only the ops in `op_versions`, each up to that version.
  blob min_runtime_version;
  std::map<std::string, int> op_versions;
  vec<std::string> composite_names;
};

/// The native data of one signature.
struct header {
  size_t subgraph_index = 0;
  vec<port_details> inputs;
  vec<port_details> outputs;
  std::shared_ptr<const file_content> file;
};

inline constexpr std::string_view runtime_version_key = "min_runtime_version";

/// Returns null if the model was read from another format.
inline const header* find_header(const model_info& info) {
  return info.native_format == tflite_traits::name ? static_cast<const header*>(info.native_data.get()) : nullptr;
}

}  // namespace nnx::formats::tflite

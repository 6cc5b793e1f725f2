#pragma once

#include <nnx/formats/tensorflow/traits.hpp>

namespace nnx::formats::tensorflow {

/// The content of a source file that only a SavedModel target can store.
struct header {
  std::string method_name{};
  /// This member and the next ones describe the whole file. Only the first signature has them.
  vec<std::string> tags{};
  vec<std::string> variable_names{};
  /// The SavedModel's directory, and the relative paths of its assets.
  std::filesystem::path directory{};
  vec<std::string> asset_files{};
};

/// Returns null if the model is from another format.
inline const header* find_header(const model_info& info) {
  return info.native_format == tensorflow_traits::name ? static_cast<const header*>(info.native_data.get()) : nullptr;
}

}  // namespace nnx::formats::tensorflow

#pragma once

#include <nnx/io/location.hpp>

namespace nnx::formats::caffe {

/// The paths of a model's two files, derived from the path of either one.
struct file_pair {
  std::filesystem::path definition;
  std::filesystem::path weights;

  /// The other file has a lowercase extension, unless it exists with an uppercase one.
  explicit file_pair(const std::filesystem::path& path) : definition(path), weights(path) {
    const bool is_weights = has_extension(path, ".caffemodel");
    std::filesystem::path& other_path = is_weights ? definition : weights;
    other_path.replace_extension(is_weights ? ".PROTOTXT" : ".CAFFEMODEL");
    std::error_code ignored_error;
    if (!std::filesystem::exists(other_path, ignored_error))
      other_path.replace_extension(is_weights ? ".prototxt" : ".caffemodel");
  }
};

}  // namespace nnx::formats::caffe

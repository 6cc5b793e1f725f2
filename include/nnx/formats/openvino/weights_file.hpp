#pragma once

#include <nnx/io/location.hpp>

namespace nnx::formats::openvino {

inline std::filesystem::path get_weights_path(std::filesystem::path model_path) {
  return model_path.replace_extension(".bin");
}

/// The `.bin` file of a model. It is opened on first use, since a model without constants may not have one.
class weights_file {
 public:
  /// Without `weights`, the file is looked up next to `model`.
  weights_file(const source& model, std::optional<source> weights) : source_(std::move(weights)) {
    if (source_ || !model.path()) return;
    std::error_code ignored_error;
    const std::filesystem::path default_path = get_weights_path(*model.path());
    const std::filesystem::path upper_case_path = std::filesystem::path(default_path).replace_extension(".BIN");
    const bool is_upper_case = !std::filesystem::exists(default_path, ignored_error) &&
                               std::filesystem::exists(upper_case_path, ignored_error);
    source_ = is_upper_case ? upper_case_path : default_path;
  }

  std::optional<std::filesystem::path> get_path() const { return source_ ? source_->path() : std::nullopt; }

  /// Returns a view of `size` bytes at `offset`.
  blob slice(int64_t offset, size_t size) {
    if (size == 0) return {};
    if (!source_)
      fail("the constant needs ", size,
           " bytes from a .bin file; read the model from its path, or provide the weights");
    if (!content_) {
      content_ = source_->content();
      if (const std::string_view diagnosis = detect_placeholder_file(*content_); !diagnosis.empty())
        fail(source_->description(), ": ", diagnosis);
    }
    if (offset < 0 || size > content_->size() || std::cmp_greater(offset, content_->size() - size)) {
      fail("the constant needs ", size, " bytes at offset ", offset, ", but ", source_->description(), " has ",
           content_->size(), " bytes; that file is truncated, or belongs to another model");
    }
    return content_->slice(static_cast<size_t>(offset), size);
  }

 private:
  std::optional<source> source_;
  std::optional<blob> content_;
};

}  // namespace nnx::formats::openvino

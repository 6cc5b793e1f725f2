#pragma once

#include <nnx/io/file_signatures.hpp>
#include <nnx/io/source.hpp>
#include <nnx/io/staged_output.hpp>
#include <nnx/support/function_ref.hpp>

namespace nnx {

/// The output of a writer: a path, or a vector of bytes. Neither is modified unless the whole model is written.
class destination {
 public:
  /// A file or a directory.
  template <std::convertible_to<std::filesystem::path> Path>
  destination(const Path& path) : path_(detail::strip_trailing_slash(path)) {}
  /// A vector whose content is replaced. It must outlive this object.
  destination(std::vector<std::byte>& bytes) : bytes_(&bytes) {}

  /// The checks that run before the output is committed. The library's writers set them.
  detail::output_guard guard;

  /// The path, or nothing for a vector.
  const std::optional<std::filesystem::path>& path() const { return path_; }

  /// Writes a single file, with the bytes that `write_content` passes to its sink. If that throws, nothing changes.
  void write(detail::function_ref<void(sink&)> write_content) const {
    if (path_) {
      detail::staged_file file(*path_, guard);
      write_content(file.out());
      file.commit();
    } else {
      std::vector<std::byte> buffer;
      detail::memory_sink out(buffer);
      write_content(out);
      if (guard.check_output) guard.check_output(blob::borrow(buffer));
      *bytes_ = std::move(buffer);
    }
  }

 private:
  std::optional<std::filesystem::path> path_;
  std::vector<std::byte>* bytes_ = nullptr;
};

}  // namespace nnx

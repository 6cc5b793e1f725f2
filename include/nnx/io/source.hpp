#pragma once

#include <nnx/io/mapped_file.hpp>
#include <nnx/io/paths.hpp>

namespace nnx {

/// A contiguous range of bytes or characters that is not a path.
template <class T>
concept byte_range = requires(const T& range) {
  std::size(range);
  requires sizeof(* std::data(range)) == 1;
  requires !std::convertible_to<T, std::filesystem::path>;
};

/// The input of a reader: a path, or bytes in memory.
class source {
 public:
  /// A file or a directory.
  template <std::convertible_to<std::filesystem::path> Path>
  source(const Path& path) : path_(detail::strip_trailing_slash(path)) {}
  /// Copies the bytes, since a graph can outlive them.
  template <byte_range Bytes>
  source(const Bytes& bytes) : bytes_(blob::copy(bytes_of(std::data(bytes), std::size(bytes)))) {}
  /// Shares the bytes. `blob::borrow` avoids any copy.
  source(blob bytes) : bytes_(std::move(bytes)) {}

  /// The path, or nothing for bytes.
  const std::optional<std::filesystem::path>& path() const { return path_; }
  /// The bytes. A file is mapped.
  blob content() const { return path_ ? map_file(*path_) : bytes_; }
  /// The name of the source in error messages.
  std::string description() const { return path_ ? quote(path_->native()) : "the in-memory model"; }

 private:
  std::optional<std::filesystem::path> path_;
  blob bytes_;
};

}  // namespace nnx

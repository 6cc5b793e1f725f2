#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <utility>

namespace nnx::detail {

/// Owns a file descriptor. It converts to false if the descriptor is negative, as after a failed `open`.
class file_descriptor {
 public:
  explicit file_descriptor(int descriptor) : descriptor_(descriptor) {}
  file_descriptor(const file_descriptor&) = delete;
  file_descriptor& operator=(const file_descriptor&) = delete;
  ~file_descriptor() { close(); }

  int get() const { return descriptor_; }
  explicit operator bool() const { return descriptor_ >= 0; }
  /// Passes ownership to the caller.
  int release() { return std::exchange(descriptor_, -1); }
  /// Returns false, and sets `errno`, on failure.
  bool close() { return descriptor_ < 0 || ::close(release()) == 0; }

 private:
  int descriptor_;
};

}  // namespace nnx::detail

#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <filesystem>
#include <nnx/support/context.hpp>

namespace nnx::detail {

/// An unused name in `directory`. The destructor removes any file or directory that was created under it.
class temporary_path {
 public:
  explicit temporary_path(const std::filesystem::path& directory) {
    static std::atomic<unsigned> serial_number = 0;
    const auto timestamp = std::chrono::system_clock::now().time_since_epoch().count();
    path_ = directory / cat(".nnx-", ::getpid(), "-", timestamp, "-", serial_number++);
    ++temporary_path_count;
  }
  temporary_path(const temporary_path&) = delete;
  temporary_path& operator=(const temporary_path&) = delete;
  ~temporary_path() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
    --temporary_path_count;
  }

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

/// A new directory in `parent` that only this user can access. The destructor removes it with its content.
class temporary_directory : public temporary_path {
 public:
  explicit temporary_directory(const std::filesystem::path& parent = std::filesystem::temp_directory_path())
      : temporary_path(parent) {
    if (::mkdir(path().c_str(), 0700) != 0) fail_with_errno("write in", parent.empty() ? "." : parent);
  }
};

}  // namespace nnx::detail

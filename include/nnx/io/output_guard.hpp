#pragma once

#include <functional>
#include <nnx/io/source.hpp>

namespace nnx::detail {

/// The checks that an output must pass before it replaces anything. They protect the source, and verify the result.
struct output_guard {
  /// The files that the source was read from.
  vec<std::filesystem::path> source_files{};
  /// Gets an output path that overlaps the source. Throws if the source must not be replaced.
  std::function<void(const std::filesystem::path&)> check_replacement{};
  /// Gets the complete output under a temporary path. If it throws, the output is discarded.
  std::function<void(const source&)> check_output{};

  /// Whether `target` is one of `files` under any name or link, or a directory that contains one.
  bool overlaps_source(const std::filesystem::path& target) const {
    namespace fs = std::filesystem;
    std::error_code ignored;
    if (source_files.empty() || !fs::exists(target, ignored)) return false;
    const bool is_directory = fs::is_directory(target, ignored);
    for (const fs::path& file : source_files) {
      if (fs::equivalent(file, target, ignored)) return true;
      if (!is_directory) continue;
      for (fs::path ancestor = fs::canonical(file, ignored); ancestor.has_relative_path();) {
        ancestor = ancestor.parent_path();
        if (fs::equivalent(ancestor, target, ignored)) return true;
      }
    }
    return false;
  }

  /// Returns whether writing `target` replaces the source. Throws if it does and must not.
  bool check_target(const std::filesystem::path& target) const {
    if (!overlaps_source(target)) return false;
    if (check_replacement) check_replacement(target);
    return true;
  }
};

}  // namespace nnx::detail

#pragma once

#include <algorithm>
#include <filesystem>
#include <nnx/support/error.hpp>

namespace nnx::detail {

inline std::filesystem::path strip_trailing_slash(std::filesystem::path path) {
  return path.has_filename() || !path.has_relative_path() ? std::move(path) : path.parent_path();
}

/// Ignores the case of `path`. `extension` is in lower case.
inline bool has_extension(const std::filesystem::path& path, std::string_view extension) {
  return to_lower_case(strip_trailing_slash(path).native()).ends_with(extension);
}

/// Whether `path` is `ancestor` or is below it. Both must be canonical.
inline bool is_path_within(const std::filesystem::path& path, const std::filesystem::path& ancestor) {
  return std::mismatch(ancestor.begin(), ancestor.end(), path.begin(), path.end()).first == ancestor.end();
}

/// Resolves `name`, a file name from a model, relative to the model's `directory`. Throws `error` if the result is
/// outside `directory`, also through a symlink. The file need not exist.
inline std::filesystem::path resolve_path_within(const std::filesystem::path& directory, std::string_view name) {
  namespace fs = std::filesystem;
  const fs::path relative(name);
  const bool has_parent_component = std::find(relative.begin(), relative.end(), "..") != relative.end();
  if (name.empty() || relative.is_absolute() || has_parent_component || name.contains('\0'))
    fail("the file name ", quote(name), " points outside the model's directory");
  std::error_code status;
  const fs::path root = fs::canonical(directory.empty() ? "." : directory, status);
  fs::path resolved = fs::canonical(directory / relative, status);
  if (status) return directory / relative;
  if (is_path_within(resolved, root)) return resolved;
  // In a Hugging Face cache, each file under snapshots/ is a symlink into the sibling directory blobs/.
  for (fs::path ancestor = root; ancestor.has_relative_path(); ancestor = ancestor.parent_path()) {
    if (ancestor.filename() == "snapshots" && is_path_within(resolved, ancestor.parent_path() / "blobs"))
      return resolved;
  }
  fail("the file ", quote(name), " is a symlink that leads outside the model's directory; copy the file there instead");
}

}  // namespace nnx::detail

#pragma once

#include <algorithm>
#include <nnx/support/text.hpp>

/// A fuzzer's input is one byte string, and a model can be several files. Each is a name, a line break and its
/// content, with a separator between them. The model is the first file, or the directory that holds it.
namespace nnx::fuzz {

using namespace detail;

struct bundled_file {
  std::string name;
  std::string content;
};

inline constexpr std::string_view separator = "\n--next file--\n";

/// Skips files with unsafe names, so that the fuzzer writes only in its own directory.
inline vec<bundled_file> unbundle(std::string_view bytes) {
  const auto is_safe_name = [](std::string_view name) {
    const auto is_allowed = [](char c) { return is_identifier_part(c) || c == '.' || c == '-' || c == '/'; };
    return !name.empty() && name.size() < 100 && is_identifier_part(name[0]) &&
           name.find("..") == std::string_view::npos && std::all_of(name.begin(), name.end(), is_allowed);
  };
  vec<bundled_file> files;
  while (!bytes.empty()) {
    const std::string_view file = bytes.substr(0, bytes.find(separator));
    bytes.remove_prefix(std::min(bytes.size(), file.size() + separator.size()));
    const size_t line_end = file.find('\n');
    if (line_end != std::string_view::npos && is_safe_name(file.substr(0, line_end)))
      files.push_back({std::string(file.substr(0, line_end)), std::string(file.substr(line_end + 1))});
  }
  return files;
}

inline std::string bundle(const vec<bundled_file>& files) {
  vec<std::string> parts;
  for (const bundled_file& file : files) parts.push_back(file.name + '\n' + file.content);
  return join(parts, separator);
}

}  // namespace nnx::fuzz

#pragma once

#include <nnx/passes/pass.hpp>

namespace nnx {

/// Sets entries of the model's metadata: `set_metadata{{{"license", "MIT"}}}`.
struct set_metadata {
  using dialect = any_dialect;
  static constexpr std::string_view name = "set_metadata";
  /// Keys and values. A value replaces that of an existing key, and an empty one removes the key.
  vec<std::pair<std::string, std::string>> entries{};

  template <class Traits>
  void operator()(graph<Traits>& model) const {
    auto& metadata = model.info.metadata;
    for (const auto& [key, text] : entries) {
      auto* existing = std::ranges::find(metadata, key, &std::pair<std::string, std::string>::first);
      if (existing == metadata.end()) existing = &metadata.emplace_back(key, text);
      existing->second = text;
      if (text.empty()) metadata.erase(existing);
    }
  }
};

}  // namespace nnx

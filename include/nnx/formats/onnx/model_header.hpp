#pragma once

#include <map>
#include <nnx/formats/onnx/annotations.hpp>

namespace nnx::formats::onnx {

inline constexpr int64_t oldest_written_opset = 11;
inline constexpr int64_t default_opset = 17;
inline constexpr int64_t newest_opset = 29;
/// ONNX Runtime refuses to load a model with a higher opset.
inline constexpr int64_t newest_runtime_opset = 28;

/// The opset version of each domain. The standard domain is "".
using opset_map = std::map<std::string, int64_t, std::less<>>;

inline std::string_view normalize_domain(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

/// If a domain is imported twice, the later version applies, as in ONNX Runtime.
inline opset_map decode_opsets(const vec<opset_proto>& opset_imports) {
  opset_map versions;
  for (const opset_proto& entry : opset_imports)
    versions[std::string(normalize_domain(entry.domain.value_or("")))] = entry.version;
  return versions;
}

/// The content of a model that a graph cannot represent. ONNX output restores it.
struct model_header {
  /// The model without the nodes and weights of its main graph.
  model_proto model{};
  opset_map opsets{};
  /// The inputs and outputs as they were declared, with their doc strings and any type that nnx cannot represent.
  std::map<std::string, value_info_proto> ports{};
  /// The indices in `model.functions`, by function name.
  std::multimap<std::string, size_t, std::less<>> function_indices{};
  annotation_table annotations{};
  /// The names of all declared inputs, in order. Empty before IR version 4.
  vec<std::string> declared_inputs{};
  /// The initializers among `declared_inputs`. Each is a constant in the graph, unless the target is ONNX too.
  vec<std::string> overridable_initializers{};

  const function_proto* find_function(std::string_view domain, std::string_view name, std::string_view overload) const {
    for (auto [entry, last] = function_indices.equal_range(name); entry != last; ++entry) {
      const function_proto& function = model.functions[entry->second];
      if (function.domain == domain && function.overload == overload) return &function;
    }
    return nullptr;
  }
};

/// These describe the header's content in the conversion report.
inline constexpr std::string_view training_info_description = "the training information";

inline std::string describe_overridable_initializers(size_t count) {
  return cat("the ability to override ", count_of(count, "initializer"));
}

}  // namespace nnx::formats::onnx

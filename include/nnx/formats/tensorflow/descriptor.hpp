#pragma once

#include <nnx/formats/common/descriptor.hpp>
#include <nnx/formats/tensorflow.hpp>

namespace nnx::formats::tensorflow {

/// The ops that have an import rule, and those that the reader resolves.
inline vec<std::string> list_imported_ops() {
  vec<std::string> names = imports().list_names();
  for (const std::string_view list : {passthrough_ops, structural_ops}) {
    for (const std::string_view name : split_text(list, ' ')) {
      if (imports().find(name) == nullptr) names.emplace_back(name);
    }
  }
  return permute(names, argsort(names.size(), [&](int64_t a, int64_t b) { return names[a] < names[b]; }));
}

inline vec<std::string> list_exported_ops() { return exports().list_names(); }

template <class Lazy = void>
void add_descriptors(vec<runtime_format>& descriptors) {
  using nnx::detail::deferred_type;
  descriptors.push_back(format_functions<deferred_type<tensorflow_reader, Lazy>, tensorflow_writer>::describe(
      ".pb .pbtxt .meta", "", list_imported_ops, list_exported_ops));
  descriptors.push_back(format_functions<deferred_type<saved_model_reader, Lazy>, saved_model_writer>::describe(
      ".saved_model", "saved_model.pb", list_imported_ops, list_exported_ops));
}

}  // namespace nnx::formats::tensorflow

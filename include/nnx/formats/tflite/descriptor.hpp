#pragma once

#include <nnx/formats/common/descriptor.hpp>
#include <nnx/formats/tflite.hpp>

namespace nnx::formats::tflite {

template <class Lazy = void>
void add_descriptors(vec<runtime_format>& descriptors) {
  descriptors.push_back(format_functions<nnx::detail::deferred_type<tflite_reader, Lazy>, tflite_writer>::describe(
      ".tflite", "", [] { return imports().list_names(); }, [] { return exports().list_names(); }));
}

}  // namespace nnx::formats::tflite

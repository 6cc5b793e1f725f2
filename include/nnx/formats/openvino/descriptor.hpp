#pragma once

#include <nnx/formats/common/descriptor.hpp>
#include <nnx/formats/openvino.hpp>

namespace nnx::formats::openvino {

template <class Lazy = void>
void add_descriptors(vec<runtime_format>& descriptors) {
  descriptors.push_back(format_functions<nnx::detail::deferred_type<openvino_reader, Lazy>, openvino_writer>::describe(
      ".xml", "", [] { return imports().list_names(); }, [] { return exports().list_names(); }));
}

}  // namespace nnx::formats::openvino

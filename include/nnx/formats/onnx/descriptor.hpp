#pragma once

#include <nnx/formats/common/descriptor.hpp>
#include <nnx/formats/onnx.hpp>

namespace nnx::formats::onnx {

/// Appends the ONNX descriptor. `Lazy` defers the instantiation of the reader and the writer to the caller.
template <class Lazy = void>
void add_descriptors(vec<runtime_format>& descriptors) {
  descriptors.push_back(format_functions<nnx::detail::deferred_type<onnx_reader, Lazy>, onnx_writer>::describe(
      ".onnx", "", [] { return imports().list_names(); }, [] { return exports().list_names(); }));
}

}  // namespace nnx::formats::onnx

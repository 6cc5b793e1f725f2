#pragma once

#include <nnx/formats/common/descriptor.hpp>
#include <nnx/formats/nnef.hpp>

namespace nnx::formats::nnef {

/// Appends the descriptor of NNEF. `Lazy` defers its instantiation to programs that call this function.
template <class Lazy = void>
void add_descriptors(vec<runtime_format>& descriptors) {
  descriptors.push_back(format_functions<deferred_type<nnef_reader, Lazy>, nnef_writer>::describe(
      ".nnef .tgz .tar.gz .nnef.tar", document_name, [] { return imports().list_names(); },
      [] { return exports().list_names(); }));
}

}  // namespace nnx::formats::nnef

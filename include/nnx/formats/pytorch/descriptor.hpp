#pragma once

#include <nnx/formats/common/descriptor.hpp>
#include <nnx/formats/pytorch.hpp>

namespace nnx::formats::pytorch {

/// The reader also gets `.pt` and `.pth` files. Some are exported programs, and for the others it names the remedy.
template <class Lazy = void>
void add_descriptors(vec<runtime_format>& descriptors) {
  descriptors.push_back(format_functions<nnx::detail::deferred_type<pytorch_reader, Lazy>>::describe(
      ".pt2 .pt .pth", "", list_imported_ops));
}

}  // namespace nnx::formats::pytorch

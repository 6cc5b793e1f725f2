#pragma once

#include <nnx/formats/common/option_visitor.hpp>
#include <nnx/formats/common/serializer.hpp>
#include <nnx/formats/pytorch/import.hpp>
#include <nnx/formats/pytorch/read.hpp>

namespace nnx {

/// Reads the archives of `torch.export.save`. nnx does not write them.
template <>
struct serializer<pytorch_traits> {
  /// Reads the program called `signature`, or the default one if that is empty.
  static pytorch_graph read(const source& input, std::string_view signature = {}) {
    return formats::pytorch::read_model(input, signature);
  }
};

/// Reads a `.pt2` archive that `torch.export.save` wrote. In the resulting graph, no op modifies its inputs.
struct pytorch_reader : reader<pytorch_traits> {
  /// The name of the program to read, in an archive that has several.
  std::string signature{};

  /// Declares the options, for the command line and for `convert`.
  void visit_options(option_visitor& visit) { visit("signature", signature, "The program of a .pt2 archive to read"); }

  /// Reads the program at `input`.
  pytorch_graph read(const source& input) const { return read_with(input, signature); }
};

}  // namespace nnx

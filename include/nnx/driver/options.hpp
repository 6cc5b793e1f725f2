#pragma once

#include <nnx/driver/precision_options.hpp>
#include <nnx/formats/common/options.hpp>
#include <nnx/graph/report.hpp>

namespace nnx {

/// The options of `convert`.
struct convert_options {
  /// The name of the source format. By default the input path determines it.
  std::string from{};
  /// The name of the target format. By default the output path determines it.
  std::string to{};
  /// The part of the source to read, and the reader's options.
  read_selection selection{};
  /// Whether to run `optimize`. Otherwise only unreachable nodes are removed.
  bool optimize = true;
  /// Evaluates the source and the result on seeded inputs, and writes nothing if they differ.
  bool verify = false;
  /// The writer's options, such as `{{"opset", "13"}}` or `{{"profile", "micro"}}`. One that it does not have is an
  /// error.
  option_values format_options{};
  /// Runs `set_layouts`.
  vec<port_layout> layouts{};
  /// Changes how the numbers are stored.
  precision_options precision{};
  /// Runs `preprocess`.
  vec<input_preprocessing> preprocessing{};
  /// Writes the nodes that the target refuses as custom ops that carry them in the source's format.
  bool offload = false;
  /// Does the same for the nodes whose name or op matches one of these shell patterns.
  vec<std::string> offload_matching{};
  /// Runs `keep_unsupported`.
  bool keep_unsupported = false;
  /// Runs `set_metadata`.
  vec<std::pair<std::string, std::string>> metadata{};
  /// With `verify`, arrays for `select_feeds` to use in place of seeded inputs.
  named_tensors feeds{};
};

}  // namespace nnx

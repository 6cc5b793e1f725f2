#pragma once

#include <map>
#include <nnx/graph/port_options.hpp>

namespace nnx {

/// Values of format options as text, by the names that `option_spec` gives. A flag has the value "true".
using option_values = std::map<std::string, std::string, std::less<>>;

/// One option of a format's reader or writer. The command's flag is `--` followed by its name.
struct option_spec {
  /// In lower case, with hyphens.
  std::string_view name;
  /// A placeholder for the value, such as "N" or "FILE". Empty for a flag.
  std::string_view value_name;
  /// One line for the command's help.
  std::string_view help;
};

/// Which part of a model to read, and how.
struct read_selection {
  /// Overrides of input shapes, as in `set_shapes`.
  vec<named_shape> shapes{};
  /// The tensors that become the inputs, as in `extract`.
  vec<std::string> inputs{};
  /// The tensors that become the outputs, as in `extract`.
  vec<std::string> outputs{};
  /// The reader's options, such as "signature" or "weights". One that it does not have is an error.
  option_values format_options{};
  /// Runs `set_dims`.
  vec<named_size> dim_sizes{};
  /// Runs `set_types`.
  vec<named_type> types{};
  /// Runs `set_constants`.
  named_tensors constants{};
  /// Runs `rename_ports`. It comes last, so every other option uses the source's names.
  vec<port_rename> renames{};
};

}  // namespace nnx

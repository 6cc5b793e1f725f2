#pragma once

#include <nnx/driver/options.hpp>

namespace nnx {

/// An option is unknown, its text is malformed, or it does not go with the other options.
class option_error : public error {
 public:
  using error::error;
};

/// One occurrence of an option, as a command line or a language binding gives it.
struct option_assignment {
  /// The option's name, without leading hyphens.
  std::string name;
  /// Its value. Empty for a flag.
  std::string text{};
  /// For an option that names a NumPy file, arrays in memory to use instead of that file.
  std::optional<named_tensors> arrays{};
};

/// One row of the table of options. The command's flag is `--` followed by its name.
struct option_definition {
  /// In lower case, with hyphens.
  std::string_view name;
  /// A placeholder for the value, such as "N" or "FILE". Empty for a flag.
  std::string_view value_name;
  /// The text for the command's help.
  std::string help;
  /// The heading under which the help lists it. Empty for the first section.
  std::string_view group{};
  /// Whether it also applies to a model that is only read, as by `load` and `inspect`.
  bool applies_to_reading = false;
  /// Whether it may occur more than once. A repeatable flag takes an optional value.
  bool is_repeatable = false;
  /// Space-separated names of options, of which at least one must be given too.
  std::string_view required_options{};
  /// Space-separated names of options that must not be given too.
  std::string_view excluded_options{};
  /// Stores one occurrence. Throws `option_error` if its text is malformed.
  void (*apply)(convert_options& options, const option_assignment& assignment) = nullptr;
};

}  // namespace nnx

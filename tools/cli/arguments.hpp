#pragma once

#include <nnx/driver/option_definition.hpp>
#include <string>
#include <vector>

namespace nnx::cli {

using namespace detail;

inline constexpr int exit_success = 0;
/// Also for models that differ.
inline constexpr int exit_refused = 1;
inline constexpr int exit_usage_error = 2;

/// The parsed command line.
struct command_line_arguments {
  std::string command;
  std::string model_path;
  /// The second model of `compose`, `verify` and `inspect`.
  std::string other_model_path;
  std::string output_path;
  std::vector<std::string> connections;
  unsigned thread_count = 0;
  /// The options that the library's table defines.
  vec<option_assignment> assignments;
  /// What `assignments` state. `run_command` sets it.
  convert_options options;
  std::string report_path;
  std::string feed_path;
  std::string save_path;
  std::string drawing_path;

  bool all = false;
  bool json = false;
  bool graph = false;
  bool markdown = false;
};

/// Returns the exit status.
int run_command(command_line_arguments arguments);

/// Returns `compiled::list_options()`, for a caller that does not compile the core.
vec<option_definition> list_option_definitions();

}  // namespace nnx::cli

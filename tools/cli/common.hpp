#pragma once

#include <iostream>
#include <nnx/eval/feeds.hpp>

#include "../compiled/formats.hpp"
#include "progress.hpp"
#include "standard_streams.hpp"

/// What the subcommands share.
namespace nnx::cli {

/// All output passes through here, so that no text from a model can control the terminal.
inline void print_text(std::string_view text, std::ostream& out = std::cout) {
  out << escape_control_characters_by_line(text);
}

/// Runs a check of the command line itself, and reports its failure as a usage error.
inline void check_usage(const std::function<void()>& check) {
  try {
    check();
  } catch (const error& cause) {
    throw option_error(cause.what());
  }
}

inline source open_first_model(const command_line_arguments& arguments) {
  return open_model(arguments.model_path, arguments.options.from, "--from");
}

/// An auxiliary output, such as a report or a drawing, must not replace any file of the model, such as its weights.
inline void require_outside_model(const std::string& output_path, const model_info& info) {
  if (output_guard{info.files}.overlaps_source(output_path))
    throw option_error(cat("will not overwrite ", quote(output_path), ", which the model needs"));
}

}  // namespace nnx::cli

#pragma once

#include <spawn.h>
#include <sys/wait.h>

#include <nnx/io/location.hpp>

#include "arguments.hpp"

namespace nnx::cli {

/// Renders DOT text as SVG. Returns nothing if Graphviz is not installed.
inline std::optional<blob> render_svg(const std::string& dot_text) {
  const temporary_directory directory;
  const std::filesystem::path input = directory.path() / "graph.dot";
  const std::filesystem::path output = directory.path() / "graph.svg";
  destination{input}.write([&](sink& out) { out.write(bytes_of(dot_text)); });
  std::array<std::string, 4> argument_strings{"dot", "-Tsvg", "-o" + output.native(), input};
  const std::array<char*, 5> arguments{argument_strings[0].data(), argument_strings[1].data(),
                                       argument_strings[2].data(), argument_strings[3].data(), nullptr};
  pid_t child = 0;
  const int error_number = ::posix_spawnp(&child, "dot", nullptr, nullptr, arguments.data(), environ);
  if (error_number == ENOENT) return std::nullopt;
  int status = 0;
  if (error_number != 0 || ::waitpid(child, &status, 0) != child || status != 0)
    fail("Graphviz's dot failed (spawn error ", error_number, ", wait status ", status, ")");
  return map_file(output);
}

/// Returns the message for the user.
inline std::string save_drawing(const std::string& dot_text, std::filesystem::path path) {
  const bool is_svg = has_extension(path, ".svg");
  const std::optional<blob> svg = is_svg ? render_svg(dot_text) : std::nullopt;
  const bool lacks_graphviz = is_svg && !svg;
  if (lacks_graphviz) {
    std::error_code ignored;
    if (std::filesystem::exists(path.replace_extension(".dot"), ignored))
      fail("Graphviz is not installed, and ", quote(path.native()), " exists; draw to that name to replace it");
  }
  destination(path).write([&](sink& out) { out.write(svg ? svg->bytes() : bytes_of(dot_text)); });
  return cat("wrote ", escape_control_characters(path.native()),
             lacks_graphviz ? ", since Graphviz's dot is not installed\n" : "\n");
}

}  // namespace nnx::cli

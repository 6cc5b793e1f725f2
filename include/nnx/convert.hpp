#pragma once

#include <nnx/driver/builtin_formats.hpp>
#include <nnx/driver/convert.hpp>

/// These are templates only so that a program compiles the formats only if it calls one of them.
namespace nnx {

/// Converts and optimizes a model between the built-in formats that the options or the paths determine.
template <class Lazy = void>
report convert(const source& input, const destination& output, const convert_options& options = {}) {
  return convert(get_builtin_formats<Lazy>(), input, output, options);
}

/// Does the same in the context `settings`.
template <class Lazy = void>
report convert(const source& input, const destination& output, const convert_options& options,
               const context& settings) {
  const context_scope scope(settings);
  return convert(get_builtin_formats<Lazy>(), input, output, options);
}

/// Reads a model in a built-in format into the core dialect, and infers and checks its types.
template <class Lazy = void>
core_graph load(const source& input, std::string_view format_name = {}, const read_selection& selection = {}) {
  return load(get_builtin_formats<Lazy>(), input, format_name, selection);
}

}  // namespace nnx

#pragma once

#include <nnx/driver/options.hpp>
#include <nnx/io/location.hpp>
#include <nnx/support/context.hpp>

/// All that a host of the CMake target `nnx::compiled` has to compile.
namespace nnx {

/// Converts and optimizes a model between the built-in formats that the options or the paths determine.
report convert(const source& input, const destination& output, const convert_options& options = {});

/// Does the same in the context `settings`.
report convert(const source& input, const destination& output, const convert_options& options, const context& settings);

}  // namespace nnx

#pragma once

namespace nnx::cli {

/// The whole command. It installs the process's signal handlers, prints any error, and returns the exit status.
int run_main(int argc, const char* const* argv);

}  // namespace nnx::cli

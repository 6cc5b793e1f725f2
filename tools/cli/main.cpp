#include "run_main.hpp"

int main(int argc, char** argv) { return nnx::cli::run_main(argc, argv); }

// Times one job inside a process that is already running. It takes the same arguments as the command.
#include <benchmark/benchmark.h>

#include <nnx/compiled.hpp>
#include <nnx/eval/npz.hpp>
#include <nnx/eval/verify.hpp>

#include "../tools/compiled/formats.hpp"

namespace {

using namespace nnx;

void run_job(const vec<std::string>& arguments) {
  const auto load_argument = [&](size_t index) { return compiled::load(arguments[index], {}); };
  if (arguments[0] == "run") return write_npz(evaluate(load_argument(1), read_npz(arguments[3])), arguments[5]);
  if (arguments[0] == "verify") return require(!!verify(load_argument(1), load_argument(2)), "the models differ");
  if (arguments[0] == "inspect") return static_cast<void>(compiled::inspect(arguments[1], {}));
  convert_options options{.optimize = !arguments.contains("--no-optimize")};
  options.precision.fp16 = arguments.contains("--fp16");
  options.precision.dynamic_range = arguments.contains("--dynamic-range");
  if (arguments.contains("--int8")) options.precision.int8.emplace().samples = read_npz(arguments.back());
  options.precision.min_sqnr = -100;  // the zoo has random weights
  convert(arguments[1], arguments[2], options);
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  benchmark::Initialize(&argc, argv);
  const vec<std::string> arguments(argv + 1, argv + argc);
  const auto measure = [&](benchmark::State& state) {
    for ([[maybe_unused]] const auto iteration : state) {
      state.PauseTiming();
      // The output is to be new, and its weights may be in a file beside it.
      for (const char* extension : {"", ".bin", ".caffemodel"}) {
        if (arguments[0] == "convert")
          std::filesystem::remove_all(*extension == 0
                                          ? arguments[2]
                                          : std::filesystem::path(arguments[2]).replace_extension(extension).native());
      }
      state.ResumeTiming();
      run_job(arguments);
    }
  };
  benchmark::RegisterBenchmark(arguments[0].c_str(), measure)->Unit(benchmark::kMillisecond)->UseRealTime();
  benchmark::RunSpecifiedBenchmarks();
}

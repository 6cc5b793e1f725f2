#include <nnx/compiled.hpp>

#include "../../tools/compiled/formats.hpp"
#include "harness.hpp"

namespace {

std::string chosen_reader;

/// The input itself picks a writer, or else the evaluator.
void run_model(std::string_view bytes) {
  using namespace nnx;
  const fuzz::unpacked_model model(bytes);
  const size_t choice = std::hash<std::string_view>()(bytes);
  const runtime_format& writer = compiled::get_formats()[choice % compiled::get_formats().size()];
  if (choice / 64 % 4 == 0 || !writer.is_writable)
    return fuzz::evaluate_with_limits(compiled::load(model.path(), chosen_reader));
  convert(model.path(), model.get_output_path(writer),
          {.from = chosen_reader, .to = std::string(writer.name), .optimize = choice / 1024 % 8 != 0});
}

}  // namespace

/// `--reader=NAME` chooses the target.
extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  nnx::thread_limit = 1;  // coverage must not depend on timing
  for (const std::string_view argument : std::span(*arguments, static_cast<size_t>(*count))) {
    if (argument.starts_with("--reader=")) chosen_reader = argument.substr(argument.find('=') + 1);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  const auto start = std::chrono::steady_clock::now();
  try {
    run_model({reinterpret_cast<const char*>(data), size});
  } catch (const nnx::error&) {  // NOLINT(bugprone-empty-catch): a refusal is a valid outcome
  }
  // An input near a limit is not kept, or its variants would take all of the fuzzer's time.
  return std::chrono::steady_clock::now() - start < std::chrono::milliseconds(100) ? 0 : -1;
}

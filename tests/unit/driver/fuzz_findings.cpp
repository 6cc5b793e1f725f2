#include <nnx/nnx.hpp>

#include "../../fuzz/harness.hpp"
#include "support.hpp"

namespace nnx::test {

// The sanitizers do most of the checking.
TEST_CASE("each fuzzer finding gives a result or an nnx::error") {
  for (const auto& entry : std::filesystem::recursive_directory_iterator(NNX_FINDINGS)) {
    if (entry.is_directory()) continue;
    INFO(entry.path().native());
    const std::string reader = entry.path().parent_path().filename();
    const fuzz::unpacked_model model(map_file(entry.path()).text());
    const auto check_outcome = [](const std::function<void()>& job) {
      CHECK(!get_error_message(job).contains("not enough memory"));
    };
    check_outcome([&] { fuzz::evaluate_with_limits(load(model.path(), reader)); });
    for (const runtime_format& writer : get_builtin_formats()) {
      if (!writer.is_writable) continue;
      for (const bool optimize : {true, false})
        check_outcome(
            [&] { convert(model.path(), model.get_output_path(writer), {.from = reader, .optimize = optimize}); });
    }
  }
}

}  // namespace nnx::test

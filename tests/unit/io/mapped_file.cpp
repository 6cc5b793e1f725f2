#include <nnx/io/mapped_file.hpp>

#include "support.hpp"

namespace nnx::test {

TEST_CASE("a large file that is truncated while it is in use causes an error") {
  const scratch_directory directory;
  destination(directory / "weights").write([](sink& /*out*/) {});
  std::filesystem::resize_file(directory / "weights", size_t{20} << 20U);
  const blob weights = map_file(directory / "weights");
  std::filesystem::resize_file(directory / "weights", size_t{1} << 20U);
  check_contains(
      get_error_message([&] { destination(directory / "out").write([&](sink& out) { weights.write_to(out); }); }),
      "truncated");
  CHECK_FALSE(std::filesystem::exists(directory / "out"));
}

}  // namespace nnx::test

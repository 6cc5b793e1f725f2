#include <nnx/io/location.hpp>

#include "support.hpp"

namespace nnx::test {

TEST_CASE("a failed write keeps the old file and removes its temporary file") {
  const scratch_directory directory;
  directory.write("model", "old");
  const auto write_and_fail = [](sink& out) {
    out.write(bytes_of(std::string(100'000, 'x')));
    fail("the disk is full");
  };
  CHECK(get_error_message([&] { destination(directory / "model").write(write_and_fail); }) == "the disk is full");
  CHECK(directory.read("model") == "old");
  CHECK(directory.count_entries() == 1);
}

}  // namespace nnx::test

#include <nnx/io/mapped_file.hpp>
#include <nnx/io/paths.hpp>

#include "support.hpp"

namespace nnx::test {

TEST_CASE("a model's file names stay inside its directory") {
  const scratch_directory root;
  for (const char* name : {"blobs", "snapshots/main", "model"}) std::filesystem::create_directories(root / name);
  root.write("blobs/0", "weights");
  std::filesystem::create_symlink("../../blobs/0", root / "snapshots/main/w");
  std::filesystem::create_symlink("../blobs/0", root / "model/w");
  CHECK(map_file(resolve_path_within(root / "snapshots/main", "w")).text() == "weights");
  for (const char* name : {"w", "../blobs/0", "/w"})
    check_contains(get_error_message([&] { resolve_path_within(root / "model", name); }),
                   "outside the model's directory");
}

}  // namespace nnx::test

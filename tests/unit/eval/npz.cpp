#include <nnx/eval/npz.hpp>

#include "support.hpp"

namespace nnx::test {

TEST_CASE("arrays with any name are read back unchanged from an .npz file") {
  const named_tensors arrays{{"/a/größe", tensor::of<float>({1, 2}, {1.5F, -2})}, {"flag", tensor::scalar(true)}};
  std::vector<std::byte> bytes;
  write_npz(arrays, bytes);
  const named_tensors loaded = read_npz(bytes);
  REQUIRE(loaded.size() == 2);
  for (const named_tensor& array : arrays) CHECK(are_identical(*find_tensor(loaded, array.name), array.content));
}

}  // namespace nnx::test

#include <iostream>
#include <nnx/nnx.hpp>

void compare_with_libonnx(const char* path);

int main(int argc, char** argv) try {
  using namespace nnx;
  require(argc == 3, "usage: host MODEL.onnx MODEL.nnef");
#ifdef NNX_COMPILED
  convert(argv[1], argv[2]);
#else
  pipeline<onnx_reader, infer_shapes, remove_unreachable, nnef_writer>{}(argv[1], argv[2]);
#endif
#ifdef WITH_LIBONNX
  compare_with_libonnx(argv[1]);
#endif
} catch (const std::exception& problem) {
  std::cerr << problem.what() << '\n';
  return 1;
}

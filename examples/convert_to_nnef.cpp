// Converts an ONNX model to NNEF with a typed pipeline.
#include <iostream>
#include <nnx/nnx.hpp>

using namespace nnx;

int main(int argc, char** argv) try {
  require(argc == 3, "usage: convert_to_nnef MODEL.onnx MODEL.nnef");
  const report conversion_report =
      pipeline<onnx_reader, infer_shapes, remove_unreachable, nnef_writer>{}(argv[1], argv[2]);
  std::cout << conversion_report.source_ops << " ONNX ops became " << conversion_report.target_ops << " NNEF ops\n";
} catch (const std::exception& cause) {
  std::cerr << cause.what() << '\n';
  return 1;
}

// Converts in memory, with the compiled library: this file builds in a few seconds.
#include <fstream>
#include <iostream>
#include <nnx/nnx.hpp>

int main(int argc, char** argv) try {
  nnx::require(argc == 2, "usage: bytes_to_bytes MODEL.onnx");
  std::ifstream file(argv[1], std::ios::binary);
  const std::vector<char> onnx{std::istreambuf_iterator<char>(file), {}};
  std::vector<std::byte> tflite;
  const nnx::report conversion_report = nnx::convert(onnx, tflite, {.from = "onnx", .to = "tflite", .verify = true});
  std::cout << conversion_report.target_ops << " TFLite ops in " << tflite.size() << " bytes\n";
} catch (const std::exception& cause) {
  std::cerr << cause.what() << '\n';
  return 1;
}

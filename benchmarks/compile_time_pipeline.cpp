// The file whose compile time is measured.
#include <nnx/nnx.hpp>

int main() {  // NOLINT(bugprone-exception-escape)
  using namespace nnx;
  pipeline<onnx_reader, infer_shapes, remove_unreachable, nnef_writer>{}("model.onnx", "model.nnef");
}

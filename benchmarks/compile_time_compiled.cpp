// A host of nnx::compiled.
#define NNX_COMPILED
#include <nnx/nnx.hpp>

int main() { nnx::convert("model.onnx", "model.nnef"); }

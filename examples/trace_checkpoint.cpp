// Rebuilds a layer whose graph is lost, with its weights taken by name from a TensorFlow checkpoint.
#include <iostream>
#include <nnx/formats/onnx.hpp>
#include <nnx/formats/tensorflow/checkpoint.hpp>
#include <nnx/pipeline.hpp>
#include <nnx/trace.hpp>

using namespace nnx;

int main(int argc, char** argv) try {
  require(argc == 3, "usage: trace_checkpoint CHECKPOINT_PREFIX MODEL.onnx");
  formats::tensorflow::checkpoint checkpoint(argv[1]);
  const trace layer{[&](builder& model) {
    const value kernel = model.constant(checkpoint.read("dense/kernel"));
    const value x = model.input("x", {element_type::f32, dims{dim::symbol("batch"), kernel.size(0)}});
    model.output("y", ops::tanh(matrix_product(x, kernel) + model.constant(checkpoint.read("dense/bias"))));
  }};
  pipeline{layer, onnx_writer{}}(argv[2]);
} catch (const std::exception& cause) {
  std::cerr << cause.what() << '\n';
  return 1;
}

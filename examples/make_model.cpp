// Traces a small image classifier, with weights from memory, and writes it as ONNX.
#include <iostream>
#include <nnx/formats/onnx.hpp>
#include <nnx/pipeline.hpp>
#include <nnx/trace.hpp>

using namespace nnx;

namespace {

value weights(builder& model, const integers& shape) {
  vec<float> numbers(product(shape));
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = std::sin(static_cast<float>(i * i)) / 4;
  return model.constant(tensor::of(shape, numbers));
}

void classifier(builder& model) {
  const window three_by_three = window{.size = {3, 3}, .before = {1, 1}, .after = {1, 1}}.completed();
  value x = model.input("image", {element_type::f32, dims{1, 3, 32, 32}});
  x = ops::relu(make(ops::conv{three_by_three}, {x, weights(model, {8, 3, 3, 3}), weights(model, {8})}));
  x = make(ops::max_pool{window{.size = {2, 2}, .strides = {2, 2}}.completed()}, {x});
  x = make(ops::gelu{}, {make(ops::conv{three_by_three}, {x, weights(model, {16, 8, 3, 3})})});
  x = dense(reduced(reducer::mean, x, {2, 3}, false), weights(model, {10, 16}), weights(model, {10}));
  model.output("scores", make(ops::softmax{1}, {x}));
}

}  // namespace

int main(int argc, char** argv) try {
  pipeline{trace{classifier}, onnx_writer{}}(argc > 1 ? argv[1] : "example.onnx");
} catch (const std::exception& cause) {
  std::cerr << cause.what() << '\n';
  return 1;
}

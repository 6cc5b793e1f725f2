// Teaches nnx an op of the host's own: its types, its kernel, and its ONNX rules.
#include <iostream>
#include <nnx/eval/evaluate.hpp>
#include <nnx/formats/onnx.hpp>
#include <nnx/pipeline.hpp>
#include <nnx/trace.hpp>

using namespace nnx;

namespace custom_op {

/// `x` pulled toward zero by `amount`.
struct shrink {
  static constexpr std::string_view name = "shrink";
  static constexpr op_kind kind = op_kind::elementwise;
  float amount = 0;

  void attributes(attribute_visitor& visit) { visit("amount", amount); }
  facts infer(const operands& in) const { return same_float_type(in); }

  tensors run(const kernel_call& in) const {
    vec<float> numbers = in[0].to_vector<float>();
    for (float& number : numbers) number -= std::clamp(number, -amount, amount);
    return {tensor::of(in[0].shape(), numbers)};
  }

  /// For the formats that have no rule for it.
  values decompose(const call& in) const { return {in[0] - clipped(in[0], -amount, amount)}; }
};

values from_onnx(const formats::onnx::source_node& node) {
  return make_all(shrink{node.op.real("amount", 0)}, {node[0]});
}

values to_onnx(const formats::onnx::target_node& node) {
  const custom_attribute amount{.name = "amount", .real = node.op<shrink>().amount};
  return make_all(ops::custom{"acme.Shrink", {amount}, {node.output().known()}}, {node[0]});
}

}  // namespace custom_op

int main() try {
  formats::onnx::imports().add({{"acme.Shrink", custom_op::from_onnx}});
  formats::onnx::exports().add({{"shrink", custom_op::to_onnx}});

  const trace network{[](builder& model) {
    model.output("y", make(custom_op::shrink{0.5}, {model.input("x", {element_type::f32, dims{3}})}));
  }};
  const std::vector<std::byte> bytes = pipeline{network, onnx_writer{}}();
  std::cout << to_text(pipeline<onnx_reader>{}(bytes));

  const core_graph model = to_core(pipeline<onnx_reader>{}(bytes));
  std::cout << to_text(evaluate(model, {{"x", tensor::list<float>({-2, 0.25, 1})}})[0].content) << '\n';
} catch (const std::exception& cause) {
  std::cerr << cause.what() << '\n';
  return 1;
}

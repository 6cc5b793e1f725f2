#pragma once

#include <nnx/formats/onnx/import/linear.hpp>
#include <nnx/formats/onnx/import/sampling.hpp>
#include <nnx/formats/onnx/import/sliding_window.hpp>

/// The `com.microsoft` ops that ONNX Runtime's graph optimizer produces: fused layers and GELU variants.
namespace nnx::formats::onnx::microsoft {

inline value apply_fused_activation(const op& operation, value x, vec<float> parameters) {
  const std::string name = operation.get_string("activation", "");
  parameters.resize(2);
  if (name.empty()) return x;
  if (name == "Clip") return clipped(x, parameters[0], parameters[1]);
  if (name == "Relu") return ops::relu(x);
  if (name == "Tanh") return ops::tanh(x);
  if (name == "Sigmoid") return ops::sigmoid(x);
  if (name == "LeakyRelu") return make(ops::leaky_relu{parameters[0]}, {x});
  if (name == "HardSigmoid") return make(ops::hard_sigmoid{parameters[0], parameters[1]}, {x});
  decline("activation is ", quote(name), "; nnx supports Clip, HardSigmoid, LeakyRelu, Relu, Sigmoid and Tanh");
}

inline values import_fused_conv(const source_node& node) {
  const value residual = node[3];
  const value y = add_if_present(make_conv(node.op, node[0], node[1], node[2]), residual);
  return {apply_fused_activation(node.op, y, node.op.get_floats("activation_params"))};
}

inline values import_fused_gemm(const source_node& node) {
  const value y = make_gemm(node.op, node[0], node[1], node[2]);
  return {
      apply_fused_activation(node.op, y, {node.op.real("activation_alpha", 0), node.op.real("activation_beta", 0)})};
}

inline values import_fused_matmul(const source_node& node) {
  require_zero_attributes(node.op, {"transBatchA", "transBatchB"});
  const ops::matmul matmul{node.op.get_bool("transA") && node[0].rank() > 1,
                           node.op.get_bool("transB") && node[1].rank() > 1};
  return {multiply_unless_one(make(matmul, node.inputs()), node.op.real("alpha", 1))};
}

inline values import_fast_gelu(const source_node& node) {
  const value bias = node[1];
  return make_all(ops::gelu{.use_tanh_approximation = true}, {add_if_present(node[0], bias)});
}

inline values import_quick_gelu(const source_node& node) {
  const value x = node[0];
  return {x * ops::sigmoid(multiply_unless_one(x, node.op.real("alpha", 1.702F)))};
}

inline void add_fused_rules(import_table& table) {
  table.add({
      {"com.microsoft.FusedConv", import_fused_conv},
      {"com.microsoft.FusedGemm", import_fused_gemm},
      {"com.microsoft.FusedMatMul", import_fused_matmul},
      {"com.microsoft.GridSample", import_grid_sample},
      {"com.microsoft.FastGelu", import_fast_gelu},
      {"com.microsoft.QuickGelu", import_quick_gelu},
      {"com.microsoft.Gelu", [](const source_node& node) { return make_all(ops::gelu{}, {node[0]}); }},
      {"com.microsoft.BiasGelu", [](const source_node& node) { return make_all(ops::gelu{}, {node[0] + node[1]}); }},
  });
}

}  // namespace nnx::formats::onnx::microsoft

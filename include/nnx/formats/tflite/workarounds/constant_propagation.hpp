#pragma once

#include <nnx/formats/tflite/export/rule.hpp>

namespace nnx::formats::tflite {

/// Whether the binary op `op_name` has a constant result if its operand `index` is `scalar`.
inline bool is_absorbing_constant(std::string_view op_name, size_t index, double scalar) {
  if (scalar == 0) return op_name == "mul" || op_name == "pow" || (op_name == "div" && index == 0);
  return scalar == 1 && op_name == "pow" && index == 0;
}

/// XNNPACK folds `x * 0`, `0 / x`, `pow(x, 0)`, `pow(0, x)` and `pow(1, x)` to scalar constants, and `0 - x` to a
/// negation, so that the result loses its broadcast shape. It does not fold `x - x`, so this rule computes the constant
/// from that. Returns no values for any other node.
inline values hide_absorbing_constant(const node_call& node) {
  if (node.as<ops::binary>() == nullptr || node[0].is_constant() == node[1].is_constant()) return {};
  const size_t constant_index = node[0].is_constant() ? 0 : 1;
  const value constant = node[constant_index];
  const value x = node[1 - constant_index];
  const std::optional<double> scalar = constant.get_scalar();
  if (!scalar || x.element() == element_type::i64) return {};
  const std::string_view op_name = node.node().op.name();
  if (op_name == "sub" && constant_index == 0 && scalar == 0 && constant.rank() > 0)
    return {0 - unsqueeze_to_rank(x, node.output().rank())};
  if (!is_absorbing_constant(op_name, constant_index, *scalar)) return {};
  const value zeros = constant.rank() > 0 ? unsqueeze_to_rank(x - x, node.output().rank()) : x - x;
  if (op_name == "mul") return {zeros};
  values inputs = node.inputs();
  inputs[constant_index] = scalar == 0 ? zeros : zeros + 1;
  return make_all(node.node().op, inputs);
}

}  // namespace nnx::formats::tflite

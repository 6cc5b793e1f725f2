#pragma once

#include <nnx/formats/onnx/import/rule.hpp>
#include <nnx/ops/determinant.hpp>
#include <nnx/ops/einsum.hpp>

namespace nnx::formats::onnx {

inline value multiply_unless_one(value x, float factor) { return factor == 1 ? x : x * factor; }

/// Builds `alpha * a * b + beta * bias` from the attributes of a Gemm `operation`.
inline value make_gemm(const op& operation, value a, value b, value bias) {
  // From opset 29 on, `a` may be a vector, on which `transA` has no effect.
  const bool is_vector = a.known().has_rank() && a.rank() == 1;
  const ops::matmul matmul{operation.get_bool("transA") && !is_vector, operation.get_bool("transB")};
  const float alpha = operation.real("alpha", 1);
  const float beta = operation.real("beta", 1);
  if (!is_float(a.element()) && (alpha != 1 || beta != 1))
    decline("runtimes disagree on how Gemm on ", a.element(), " rounds with alpha=", alpha, " and beta=", beta);
  const value addend = bias && beta != 0 ? multiply_unless_one(bias, beta) : value();
  if (alpha == 1) return make(matmul, {a, b, addend});
  return add_if_present(make(matmul, {a, b}) * alpha, addend);
}

/// Multiplies each row by the weights of all groups, and selects from the products. Selecting from the weights would
/// copy a matrix for each row.
inline values import_grouped_matmul(const source_node& node) {
  const value x = node[0];
  const value weights = node[1];
  const value group_indices = cast_to(node[2], element_type::i64);
  const value bias = node[3];
  const value products = make(ops::matmul{.transpose_b = node.op.get_bool("transB")},
                              {x, weights, bias ? make_unsqueeze(bias, {1}) : value()});
  const value row_count = make_dim(x, 0);
  return {make_gather(flatten_to_matrix(products, 2), 0,
                      group_indices * row_count + make_unsqueeze(make_range(row_count), {1}))};
}

inline void add_linear_rules(import_table& table) {
  table.add({
      {"GroupedMatMul", import_grouped_matmul},
      {"Det", [](const source_node& node) { return values{make_determinant(node[0])}; }},
      {"MatMul", [](const source_node& node) { return values{matrix_product(node[0], node[1])}; }},
      {"Gemm", [](const source_node& node) { return values{make_gemm(node.op, node[0], node[1], node[2])}; }},
      {"Einsum",
       [](const source_node& node) { return values{make_einsum(node.op.get_string("equation", ""), node.inputs())}; }},
  });
}

}  // namespace nnx::formats::onnx

#pragma once

#include <nnx/formats/pytorch/import/arithmetic.hpp>
#include <nnx/ops/determinant.hpp>
#include <nnx/ops/einsum.hpp>

/// Matrix products and attention. Their operands are cast to the type of the result, which is what autocast does.
namespace nnx::formats::pytorch {

inline value get_cast_operand(const source_node& node, size_t position) {
  return node.get_as_result(node.get_name(position));
}

inline value import_linear(const source_node& node) {
  const value weight = node.get_as_result("weight");
  return make(ops::matmul{.transpose_b = weight.rank() > 1},
              {node.get_as_result("input"), weight, node.get_as_result("bias")});
}

/// Returns `beta * self + alpha * y`. If `beta` is 0, even a NaN in `self` is ignored.
inline value add_scaled_input(const source_node& node, value y) {
  const value addend = scale_by(node, "beta", node.get_as_result("self"));
  return node.has("beta") && node["beta"].get_scalar() == 0 ? scale_by(node, "alpha", y)
                                                            : scale_by(node, "alpha", y) + addend;
}

inline value import_add_product(const source_node& node) {
  const value a = get_cast_operand(node, 1);
  const value b = get_cast_operand(node, 2);
  const bool is_bias =
      node.has_default("alpha", 1) && node.has_default("beta", 1) && node.self().rank() == 1 && b.rank() == 2;
  if (is_bias) return make(ops::matmul{}, {a, b, node.get_as_result("self")});
  const value y = matrix_product(a, b);
  return add_scaled_input(node, node.op.name == "addbmm" ? reduced(reducer::sum, y, {0}, /*keep_dims=*/false) : y);
}

inline value make_outer_product(value a, value b) { return make_unsqueeze(a, {1}) * b; }

inline value import_einsum(const source_node& node) {
  values operands = node.get_tensors("tensors");
  for (value& x : operands) x = node.cast_to_result(x);
  return make_einsum(node.get_string("equation"), operands);
}

inline value make_tensor_dot(value a, value b, const integers& a_axes, const integers& b_axes) {
  const int64_t depth_rank = std::ssize(a_axes);
  const int64_t row_rank = a.rank() - depth_rank;
  a = move_axes(a, a_axes, make_index_range(row_rank, a.rank()));
  b = move_axes(b, b_axes, make_index_range(0, depth_rank));
  const value y = matrix_product(flatten_to_matrix(a, row_rank), flatten_to_matrix(b, depth_rank));
  return make_dynamic_reshape(y, {make_shape(a, 0, row_rank), make_shape(b, depth_rank)});
}

inline value import_inner(const source_node& node) {
  const value a = get_cast_operand(node, 0);
  const value b = get_cast_operand(node, 1);
  return a.rank() == 0 || b.rank() == 0 ? a * b : make_tensor_dot(a, b, {-1}, {-1});
}

inline value import_bilinear(const source_node& node) {
  const value y = make_einsum("...i,oij,...j->...o", {node.get_as_result("input1"), node.get_as_result("weight"),
                                                      node.get_as_result("input2")});
  return node.has("bias") ? y + node.get_as_result("bias") : y;
}

inline value import_cross(const source_node& node) {
  const value a = node.self();
  const value b = node["other"];
  // Without `dim`, `cross` takes the first axis of size 3.
  const int64_t axis =
      node.get_axis("dim", node.op.name == "cross" ? std::ranges::find(a.shape(), dim(3)) - a.shape().begin() : -1);
  const integers next{1, 2, 0};
  const integers previous{2, 0, 1};
  return make_gather(a, axis, next) * make_gather(b, axis, previous) -
         make_gather(a, axis, previous) * make_gather(b, axis, next);
}

/// Multiplies consecutive groups of rows by one matrix each, as a mixture of experts does. `offs` has the end of each
/// group. PyTorch leaves any further rows uninitialized.
inline value import_grouped_product(const source_node& node) {
  const value x = get_cast_operand(node, 0);
  const value matrices = get_cast_operand(node, 1);
  if (!node.has("offs")) return matrix_product(x, matrices);
  if (x.rank() != 2 || matrices.rank() != 3)
    decline("the operands have the ranks ", x.rank(), " and ", matrices.rank(), "; nnx supports 2 and 3");
  const int64_t group_count = matrices.size(0).value();
  if (group_count > max_output_count) decline("there are ", group_count, " groups; the limit is ", max_output_count);
  const value ends = cast_to_i64(node["offs"]);
  value start = node.owner().make_i64_list({0});
  values products;
  for (int64_t group = 0; group < group_count; ++group) {
    const value end = group + 1 < group_count ? make_slice(ends, 0, group, group + 1) : make_dim(x, 0);
    products.push_back(
        matrix_product(make_slice(x, 0, std::exchange(start, end), end), make_gather_item(matrices, 0, group)));
  }
  return make_dynamic_reshape(make_concat(products, 0), {make_dim(x, 0), make_dim(matrices, 2)});
}

inline value import_attention(const source_node& node) {
  if (const double probability = node.get_double("dropout_p", 0); probability != 0)
    decline("dropout_p is ", probability, ", so the op is random", training_hint);
  // The core op derives the groups from the numbers of heads.
  node.ignore("enable_gqa");
  value query = node.get_as_result("query");
  const value mask = node["attn_mask"];
  ops::attention attention{.right_window = node.get_bool("is_causal") ? 0 : -1,
                           .zeroes_masked_queries = static_cast<bool>(mask)};
  if (node["scale"].is_constant() || (!node.has("scale") && query.size(-1).is_static())) {
    attention.scale = static_cast<float>(
        node.has("scale") ? node.get_double("scale", 1) : 1 / std::sqrt(static_cast<double>(query.size(-1).value())));
  } else {
    query =
        query * (node.has("scale") ? node.get_as_result("scale")
                                   : node.cast_to_result(make_rsqrt(make_scalar_dim(query, -1, element_type::f32))));
  }
  return make(attention, {query, node.get_as_result("key"), node.get_as_result("value"), mask});
}

inline void add_linear_rules(import_table& table) {
  add_overloads(
      table, {
                 {"linear", import_linear},
                 {"matmul linalg_matmul mm bmm mv dot vdot _int_mm",
                  [](const source_node& node) {
                    return matrix_product(get_cast_operand(node, 0), get_cast_operand(node, 1));
                  }},
                 {"addmm addmv addbmm baddbmm", import_add_product},
                 {"outer ger", import_binary<make_outer_product>},
                 {"addr",
                  [](const source_node& node) {
                    return add_scaled_input(node,
                                            make_outer_product(get_cast_operand(node, 1), get_cast_operand(node, 2)));
                  }},
                 {"einsum", import_einsum},
                 {"tensordot",
                  [](const source_node& node) {
                    return make_tensor_dot(get_cast_operand(node, 0), get_cast_operand(node, 1),
                                           node.get_ints("dims_self"), node.get_ints("dims_other"));
                  }},
                 {"inner", import_inner},
                 {"linalg_vecdot",
                  [](const source_node& node) {
                    return reduced(reducer::sum, import_binary<ops::mul>(node), {node.get_int("dim", -1)},
                                   /*keep_dims=*/false);
                  }},
                 {"bilinear", import_bilinear},
                 {"cross linalg_cross", import_cross},
                 {"det linalg_det _linalg_det", [](const source_node& node) { return make_determinant(node.self()); }},
                 {"_grouped_mm transformers.grouped_mm_fallback", import_grouped_product},
                 {"scaled_dot_product_attention _scaled_dot_product_flash_attention_for_cpu", import_attention},
             });
}

}  // namespace nnx::formats::pytorch

#pragma once

#include <algorithm>
#include <nnx/analysis/downstream_uses.hpp>
#include <nnx/formats/tflite/export/rule.hpp>
#include <nnx/legalize/lowering/pad_empty_axes.hpp>

/// Workarounds for kernels that fail, or give a wrong result, if an axis that they work along is empty.
namespace nnx::formats::tflite {

/// An attention layer has a few such ops between its matrix products and its softmax.
inline bool is_elementwise_or_view(value x) { return x.producer().op.kind() == op_kind::elementwise || is_view(x); }

inline constexpr int max_attention_search_depth = 8;

/// Whether an `Op` produces `x`, directly or through at most `max_depth` elementwise ops and views.
template <class Op>
bool follows_op(value x, int max_depth = max_attention_search_depth) {
  if (!x || x.producer().kind != role::op) return false;
  if (x.get_producer_as<Op>() != nullptr) return true;
  if (max_depth == 0 || !is_elementwise_or_view(x)) return false;
  return std::ranges::any_of(call(x.owner(), x.producer()).inputs(),
                             [&](const value& input) { return follows_op<Op>(input, max_depth - 1); });
}

/// Whether a softmax consumes `x`, directly or through a few elementwise ops and views.
inline bool precedes_softmax(value x) {
  const auto is_softmax = [](value result, size_t /*input_index*/) {
    return result.get_producer_as<ops::softmax>() != nullptr;
  };
  return reaches_use(x, is_softmax, is_elementwise_or_view, {.max_depth = max_attention_search_depth});
}

/// On rows of length 0, XNNPACK's SOFTMAX fails and the builtin LOG_SOFTMAX crashes. This reshapes such a tensor to 0
/// rows of length 1. Returns no value if the length is positive, or in attention; see `guard_empty_matmul`.
inline value guard_empty_softmax(value x, std::string_view op_name, const option_list& options) {
  if (!may_be_zero(x.size(-1)) || follows_op<ops::matmul>(x)) return {};
  const value rows = make_dynamic_reshape(x, {-1, ops::max(make_dim(x, -1), 1)});
  return make_dynamic_reshape(make_builtin_op(op_name, {rows}, rows.known(), options), {make_shape(x)});
}

inline value pad_empty_matrices(value x) { return pad_empty_axes(x, x.rank() - 2, x.rank()); }

/// Multiplies a batch of matrices by a single matrix as one product of rank 2.
inline value flatten_matmul_batch(const node_call& node, const ops::matmul& matmul) {
  const value a = matmul.transpose_a ? move_axis(node[0], -1, -2) : node[0];
  const value b = node[1];
  const value rows = make_dynamic_reshape(a, {make_axes_product(a, 0, a.rank() - 1), make_dim(a, -1)});
  const value y = make(ops::matmul{false, matmul.transpose_b}, {rows, make_dynamic_reshape(b, {make_shape(b, -2)})});
  return unsqueeze_to_rank(make_dynamic_reshape(y, {make_shape(a, 0, -1), make_dim(y, 1)}), node.output().rank());
}

/// XNNPACK's BATCH_MATMUL fails on matrices without rows or columns, so this pads the operands and slices the result.
/// Returns no value if the matrices cannot be empty. Attention is left to `guard_empty_attention`.
inline value guard_empty_matmul(const node_call& node, const option_list& options) {
  const value a = node[0];
  const value b = node[1];
  if (follows_op<ops::softmax>(a) || precedes_softmax(node.output())) return {};
  const auto& matmul = *node.as<ops::matmul>();
  const auto get_batch_size = [](value x) { return product(std::span(x.shape()).first(x.rank() - 2)); };
  // If `b` is a single matrix, XNNPACK merges the batch of `a` into its rows.
  if (get_batch_size(b) == 1 && may_be_zero(get_batch_size(a))) return flatten_matmul_batch(node, matmul);
  const values operands{pad_empty_matrices(a), pad_empty_matrices(b)};
  if (operands[0] == a && operands[1] == b) return {};
  // This also lowers the rank of the PAD ops.
  if (node.output().rank() > max_portable_rank) return merge_batch_axes(node, matmul)[0];
  const value row_count = make_dim(a, matmul.transpose_a ? -1 : -2);
  const value column_count = make_dim(b, matmul.transpose_b ? -2 : -1);
  dims padded_shape = node.output().shape();
  for (dim& size : std::span(padded_shape).last(2)) size = may_be_zero(size) ? dim::unknown() : size;
  value y = make_builtin_op("BATCH_MATMUL", operands, {node.output().element(), padded_shape}, options);
  if (may_be_zero(node.output().size(-2))) y = make_slice(y, -2, 0, row_count);
  if (may_be_zero(node.output().size(-1))) y = make_slice(y, -1, 0, column_count);
  return y;
}

/// The builtin REDUCE_MAX and REDUCE_MIN start from the largest finite float instead of an infinity. This replaces
/// their result `y` by that infinity where `is_infinite` is true.
inline value make_extremum_infinite(value y, reducer function, value is_infinite) {
  const double identity = function == reducer::max ? -HUGE_VAL : HUGE_VAL;
  const value limit = where(is_infinite, make_scalar_like(y, identity), make_scalar_like(y, -identity));
  return function == reducer::max ? ops::min(y, limit) : ops::max(y, limit);
}

/// Whether a node is a maximum or minimum reduction of floats.
inline bool is_float_extremum(const node_call& node) {
  const auto* reduce = node.as<ops::reduce>();
  return reduce != nullptr && is_float(node[0].element()) &&
         (reduce->function == reducer::max || reduce->function == reducer::min);
}

/// Makes such a reduction infinite if it reduces no elements. Returns no value for any other reduction, or if the
/// reduced axes cannot be empty.
inline value guard_empty_extremum(const node_call& node, std::string_view op_name, const option_list& options) {
  const auto& reduce = *node.as<ops::reduce>();
  const value x = node[0];
  const dims reduced_sizes = permute(x.shape(), reduce.axes);
  if (!is_float_extremum(node) || std::ranges::none_of(reduced_sizes, may_be_zero)) return {};
  const value count = reduced(reducer::product, make_gather(make_shape(x), 0, reduce.axes), {0}, /*keep_dims=*/false);
  const value y = make_builtin_op(op_name, {x, make_i32_list(node, reduce.axes)}, node.output().known(), options);
  return make_extremum_infinite(y, reduce.function, ops::equal(count, 0.0));
}

}  // namespace nnx::formats::tflite

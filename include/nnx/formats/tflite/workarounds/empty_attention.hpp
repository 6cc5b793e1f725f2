#pragma once

#include <nnx/legalize/lowering/pad_empty_axes.hpp>
#include <nnx/ops/attention.hpp>

/// XNNPACK's BATCH_MATMUL and SOFTMAX fail on an empty sequence, but not on an empty batch.
namespace nnx::formats::tflite {

/// Reshapes `x` so that only its first axis can be empty. That is faster than padding.
inline value move_empty_axes_to_batch(value x) {
  vec<size_segment> sizes{-1};
  for (int64_t axis = 1; axis < x.rank(); ++axis)
    sizes.emplace_back(lowering::may_be_zero(x.size(axis)) ? ops::max(make_dim(x, axis), 1) : make_dim(x, axis));
  return make_dynamic_reshape(x, sizes);
}

/// Gives `x`, which has a row for each query, one row if there are keys and no queries.
inline value pad_missing_queries(value x, value key) {
  if (x.size(-2) == key.size(-2)) return x;
  return lowering::pad_empty_axes(x, x.rank() - 2, x.rank() - 1, ops::min(make_dim(key, -2), 1));
}

/// Whether the operands are [batch, heads, length, size], and the output has the batch and the heads of the queries.
inline bool has_query_batch(const node_call& node) {
  const dims& shape = node.output().shape();
  return node[0].rank() == 4 && node[1].rank() == 4 && node[2].rank() == 4 && node[0].size(0) == shape[0] &&
         node[0].size(1) == shape[1];
}

/// Decomposes an attention node so that no matrix is empty. Returns no values if its sequences cannot be empty.
inline values guard_empty_attention(const node_call& node) {
  const auto& attention = *node.as<ops::attention>();
  const value query = node[0];
  const value key = node[1];
  if (!lowering::may_be_zero(query.size(-2)) && !lowering::may_be_zero(key.size(-2))) return {};
  auto [bias, has_key] = attention.make_guarded_bias(node, promote_to_f32(query).element());
  if (bias) bias = unsqueeze_to_rank(bias, node.output().rank());
  // In self-attention the result is empty if the keys are, so the keys and the values need no copy.
  const bool is_self_attention =
      (key.size(-2) - query.size(-2)).is_non_negative() && has_query_batch(node) && (!bias || bias.size(-1) != 1);
  const auto guard_operand = [&](value x, bool has_query_rows) {
    if (!is_self_attention) return lowering::pad_empty_axes(x, x.rank() - 2, x.rank() - (x == bias ? 0 : 1));
    return move_empty_axes_to_batch(has_query_rows ? pad_missing_queries(x, key) : x);
  };
  const call operands(node.owner(), {guard_operand(query, true), guard_operand(key, false)});
  value scores = attention.cap_scores(attention.make_raw_scores(operands));
  if (bias) scores = scores + guard_operand(bias, true);
  value y = nnx::detail::multiply_grouped_heads({}, make(ops::softmax{scores.axis(-1)}, {scores}),
                                                promote_to_f32(guard_operand(node[2], false)));
  const bool is_padded =
      lowering::may_be_zero(query.size(-2)) && (!is_self_attention || query.size(-2) != key.size(-2));
  if (is_padded) y = make_slice(y, -2, 0, make_dim(query, -2));
  if (is_self_attention) y = make_dynamic_reshape(y, {make_shape(query, 0, -1), make_dim(node[2], -1)});
  return {cast_to(has_key ? y * has_key : y, query.element())};
}

}  // namespace nnx::formats::tflite

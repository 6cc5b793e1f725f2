#pragma once

#include <nnx/legalize/lowering/pad_empty_axes.hpp>
#include <nnx/passes/fold_constants.hpp>
#include <nnx/passes/merge_duplicates.hpp>
#include <nnx/passes/merge_views.hpp>
#include <nnx/passes/recognize_attention.hpp>
#include <nnx/passes/share_shape_queries.hpp>
#include <nnx/passes/simplify_data_movement.hpp>

/// Lowers the transformer ops before the export, so that layers share their masks and transposes cancel.
namespace nnx::lowering {

/// Expands each unit axis of `x` among its first `axis_count` to the size that `other` has.
inline value broadcast_leading_axes(value x, value other, int64_t axis_count) {
  vec<size_segment> sizes;
  bool is_expanded = false;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const bool is_broadcast = axis < axis_count && x.size(axis) == 1 && other.size(axis) != 1;
    sizes.push_back(is_broadcast ? size_segment(make_dim(other, axis)) : size_segment(1));
    is_expanded |= is_broadcast;
  }
  return is_expanded ? make_expand(x, sizes) : x;
}

/// Rebuilds an attention node with operands of the shape [batch, heads, length, size] and one batch size, as the
/// targets' ops require. Returns no values if it has that form.
inline values normalize_attention_shapes(const node_call& node) {
  constexpr int64_t expected_rank = 4;
  const int64_t output_rank = node.output().rank();
  const int64_t rank = std::max(output_rank, expected_rank);
  const int64_t head_axis = rank - 3;
  values inputs = node.inputs();
  for (value& x : std::span(inputs).first(3)) x = unsqueeze_to_rank(x, rank);
  for (const size_t i : {1, 2}) inputs[0] = broadcast_leading_axes(inputs[0], inputs[i], head_axis + 1);
  const value query = inputs[0];
  for (const size_t i : {1, 2}) inputs[i] = broadcast_leading_axes(inputs[i], query, head_axis);
  for (value& x : inputs) {
    if (!x || rank == expected_rank || x.rank() < expected_rank) continue;
    x = broadcast_leading_axes(unsqueeze_to_rank(x, rank), query, head_axis);
    x = make_dynamic_reshape(x, {make_axes_product(x, 0, head_axis), make_shape(x, head_axis)});
  }
  if (inputs == node.inputs()) return {};
  const value y = make(node.node().op, inputs);
  if (rank > expected_rank) return {make_dynamic_reshape(y, {make_shape(query, 0, head_axis), make_shape(y, 1)})};
  return {make_squeeze(y, make_index_range(0, rank - output_rank))};
}

/// Replaces each transformer op by the result of `lower`, or by its decomposition if that declines or is empty.
struct lower_transformer_op {
  static constexpr std::string_view op_names = "attention rotary_embedding rms_norm";
  function_ref<values(const node_call&)> lower;
  report* conversion_report;

  patch operator()(const node_call& node) const {
    try {
      if (values results = lower(node); !results.empty()) return results;
    } catch (const unsupported&) {  // NOLINT(bugprone-empty-catch): the decomposition follows
    }
    conversion_report->note_expansion(node.node().op.name(), {}, true);
    return decompose_op(node.node().op, node);
  }
};

/// Lowers the transformer ops of `model`, and simplifies the result if there were any.
inline void lower_transformer_ops(core_graph& model, report& conversion_report,
                                  function_ref<values(const node_call&)> lower) {
  run_target_pass("lower_transformer_ops", model, [&](core_graph& lowered) {
    if (!rewrite<lower_transformer_op>{{lower_transformer_op{lower, &conversion_report}}}(lowered)) return;
    share_shape_queries(lowered);
    using canonicalize =
        rewrite<rules::remove_no_ops, rules::merge_views, rules::cancel_transposes, rules::merge_concats>;
    fixpoint<fold_constants, canonicalize, merge_duplicates> cleanup;
    std::get<fold_constants>(cleanup.passes).widening_limit = 0;
    cleanup(lowered, conversion_report);
  });
}

}  // namespace nnx::lowering

#pragma once

#include <nnx/legalize/lowering/channels_last.hpp>
#include <nnx/legalize/lowering/while_loop.hpp>
#include <nnx/passes/optimize.hpp>
#include <nnx/passes/unify_ranks.hpp>

/// Lowers a core graph toward the target's ops before export, so that the core passes can optimize the lowered form.
namespace nnx::lowering {

/// A rewrite rule that decomposes the ops that the target lacks, unrolls loops over sequences, gives the results of
/// control flow a static rank, and converts layout-dependent ops to channels-last form. Any op may be decomposed, so it
/// has no `op_names`.
struct lower_early {
  /// Whether the target has an export rule for a core op.
  std::function<bool(std::string_view)> has_rule;
  report* conversion_report;
  /// The maximum number of spatial axes of the target's pooling ops.
  size_t max_pool_rank = 2;

  patch operator()(const node_call& node) const {
    const nnx::op& operation = node.node().op;
    if (patch results = rules::sink_into_branch{}(node); !results.empty()) return results;
    if (node.as<ops::foreign>() != nullptr) return {};
    if (!has_rule(operation.name()) || (node.as<ops::loop>() != nullptr && !has_only_tensors(node.bodies()[0]))) {
      patch results;
      operation.decompose(node, results);
      if (!results.empty()) conversion_report->note_expansion(operation.name(), operation.approximation(), true);
      return results;
    }
    if (node.as<ops::loop>() != nullptr) return rules::peel_first_iteration{}(node);
    if (!node[0] || node[0].element() != element_type::f32) return {};
    return rules::make_patch(lower_layout(node, max_pool_rank));
  }
};

/// Removes the transposes and views that lowering has added, where possible.
inline void canonicalize_after_lowering(core_graph& model, report& conversion_report) {
  using canonicalize =
      rewrite<rules::remove_no_ops, rules::merge_views, rules::cancel_transposes, rules::merge_rearrangements,
              rules::fold_transpose_into_weights, rules::rearrange_quantized_weights>;
  fixpoint<fold_constants, rewrite<rules::cancel_transposes>, optimize_layout, canonicalize, merge_duplicates> cleanup;
  std::get<fold_constants>(cleanup.passes).widening_limit = 0;
  for_each_graph(model, detail::move_names_of_cancelled_transposes);
  cleanup(model, conversion_report);
}

}  // namespace nnx::lowering

#pragma once

#include <nnx/graph/name_index.hpp>
#include <nnx/passes/layout_region.hpp>
#include <nnx/passes/merge_views.hpp>

namespace nnx {
namespace detail {

/// A transpose that only other transposes read is about to be removed. This moves its name to its input and records
/// the permutation, so that `verify` can still compare the tensor.
inline void move_names_of_cancelled_transposes(core_graph& scope) {
  const auto is_transpose = [&](use consumer) { return scope[consumer.node].op.as<ops::transpose>() != nullptr; };
  for (const node_id id : scope.ops()) {
    const auto* transpose = scope[id].op.as<ops::transpose>();
    if (transpose == nullptr || scope[id].outputs[0].name.empty()) continue;
    const value_id input = scope[id].inputs[0];
    const vec<use> uses = scope.get_uses({id, 0});
    const bool is_cancelled = uses.size() == scope[id].outputs[0].use_count && std::ranges::all_of(uses, is_transpose);
    if (!is_cancelled || scope[input.node].kind != role::op || !scope[input].name.empty()) continue;
    // A port's name must keep its layout.
    const std::string& name = scope[id].outputs[0].name;
    if (std::ranges::contains(scope.outputs(), name, &port::name)) continue;
    scope.info.note_permutation(name, invert_permutation(transpose->permutation));
    scope[input].name = std::exchange(scope[id].outputs[0].name, {});
  }
}

}  // namespace detail

/// Chooses the layout in which each region of the graph is computed, so that transposes copy as few bytes as possible.
/// Each transpose proposes its permutation to the region before it and to the region after it, and a proposal is
/// accepted only if it lowers the cost. Ports and layout-dependent ops, such as `conv`, keep their layout.
struct optimize_layout {
  using dialect = core_traits;
  static constexpr std::string_view name = "optimize_layout";

  bool operator()(core_graph& model) const {
    // Every round lowers the cost, so this limit only bounds the time.
    constexpr int max_round_count = 64;
    bool changed = false;
    for (int round = 0; round < max_round_count; ++round) {
      bool round_changed = false;
      for_each_graph(model, [&](core_graph& scope) {
        round_changed |= rebuild_regions(scope);
        detail::move_names_of_cancelled_transposes(scope);
      });
      if (!round_changed) break;
      changed = true;
      rewrite<rules::cancel_transposes, rules::fold_transpose_into_weights>{}(model);
    }
    return changed;
  }

 private:
  /// Rebuilds each region that lowers the cost and is not adjacent to one that this call has already rebuilt.
  static bool rebuild_regions(core_graph& scope) {
    builder build(scope);
    const node_id original_node_count = scope.size();
    vec<bool> was_modified(original_node_count);
    const auto is_modified = [&](int64_t id) { return id >= original_node_count || was_modified[id]; };
    // A region is the same from each of its tensors, so each pair of a tensor and a permutation is tried once.
    detail::name_pool visited_proposals;
    bool changed = false;
    const auto try_proposal = [&](value start, const integers& permutation) {
      if (is_modified(start.id().node) || start.is_constant() ||
          visited_proposals.contains(cat(start.id().key(), permutation)))
        return;
      detail::layout_region region(build, start, permutation);
      integers affected_nodes;
      for (const value& x : region.get_tensors()) {
        visited_proposals.reserve(cat(x.id().key(), region.get_permutation(x)));
        affected_nodes.push_back(x.id().node);
        for (const use consumer : scope.get_uses(x.id())) affected_nodes.push_back(consumer.node);
      }
      if (std::ranges::any_of(affected_nodes, is_modified) || region.compute_cost_reduction() <= 0) return;
      region.rebuild();
      for (const int64_t id : affected_nodes) was_modified[id] = true;
      changed = true;
    };
    for (node_id id = 0; id < original_node_count; ++id) {
      if (scope[id].kind != role::op || was_modified[id]) continue;
      const auto* transpose = scope[id].op.as<ops::transpose>();
      if (transpose == nullptr || !scope[scope[id].inputs[0]].known.has_rank()) continue;
      try_proposal({build, {id, 0}}, detail::invert_permutation(transpose->permutation));
      if (!was_modified[id]) try_proposal({build, scope[id].inputs[0]}, transpose->permutation);
    }
    if (changed) scope.eliminate_dead_nodes();
    return changed;
  }
};

}  // namespace nnx

#pragma once

#include <nnx/eval/lazy_folding.hpp>
#include <nnx/ops/slicing.hpp>
#include <nnx/passes/rewrite.hpp>

namespace nnx {

/// Replaces each value that depends only on constants by a constant, unless that would enlarge the model too much.
struct fold_constants {
  using dialect = core_traits;
  static constexpr std::string_view name = "fold_constants";
  /// Maximum number of bytes by which a folded value may exceed the constants that it replaces.
  size_t growth_limit = size_t{1} << 20U;
  /// The growth limit for `expand` and `tile`, which are cheap to compute at run time.
  size_t repeat_limit = size_t{16} << 10U;
  /// The growth limit for a cast to a wider type. Weights that are stored in 16 or 8 bits are small on purpose.
  size_t widening_limit = size_t{16} << 10U;
  /// Maximum number of bytes that all folded values together may add, beyond a quarter of the model's weight size.
  size_t total_limit = size_t{16} << 20U;

  bool operator()(core_graph& model) const {
    bool changed = false;
    const detail::graph_size size = detail::measure_graph(model);
    size_t remaining_growth = total_limit + size.weight_bytes / 4;
    budget remaining_budget = budget::make_for_folding(size);
    for_each_graph(model, [&](core_graph& scope) {
      vec<node_plan> plans = find_foldable_nodes(scope);
      select_nodes(scope, plans, remaining_growth);
      changed |= fold_selected_nodes(scope, plans, remaining_budget);
    });
    return changed;
  }

 private:
  struct node_plan {
    bool is_foldable = false;
    /// The size of the constants that only this node depends on, and that folding it removes.
    size_t replaced_byte_count = 0;
    /// Whether a graph output or a node that is not folded reads it.
    bool has_runtime_use = false;
    /// Whether it must be evaluated, because it is folded or a folded node depends on it.
    bool is_evaluated = false;
  };

  static vec<node_plan> find_foldable_nodes(const core_graph& scope) {
    vec<node_plan> plans(scope.size());
    for (const node_id id : scope.nodes()) {
      const core_node& node = scope[id];
      node_plan& plan = plans[id];
      if (node.kind != role::op) {
        const tensor& content = node.outputs[0].known.constant;
        plan.is_foldable = static_cast<bool>(content);
        plan.replaced_byte_count = node.kind == role::constant ? content.byte_size() : 0;
        continue;
      }
      plan.is_foldable = node.op.kind() != op_kind::non_foldable;
      for (const value_id input : node.inputs) {
        if (!input) continue;
        plan.is_foldable = plan.is_foldable && plans[input.node].is_foldable;
        if (scope[input].use_count == 1)
          plan.replaced_byte_count += plans[input.node].replaced_byte_count / scope[input.node].outputs.size();
      }
    }
    return plans;
  }

  /// The number of bytes that folding `node` adds. Nothing if that exceeds its limit, or an output is not a tensor.
  std::optional<size_t> compute_growth(const core_node& node, size_t replaced_byte_count) const {
    size_t byte_count = 0;
    for (const output_slot& output : node.outputs) {
      if (output.use_count == 0) continue;
      if (!output.known.is_tensor()) return std::nullopt;
      byte_count += detail::get_static_byte_size(output.known).value_or(0);
    }
    size_t limit = growth_limit;
    if (node.op.as<ops::expand>() != nullptr || node.op.as<ops::tile>() != nullptr)
      limit = std::min(limit, repeat_limit);
    if (node.op.as<ops::cast>() != nullptr && replaced_byte_count > 0) limit = std::min(limit, widening_limit);
    const size_t growth = byte_count - std::min(byte_count, replaced_byte_count);
    return growth <= limit ? std::optional(growth) : std::nullopt;
  }

  /// Visits consumers first, so that only the last value of a constant expression has to be within the limits.
  void select_nodes(const core_graph& scope, vec<node_plan>& plans, size_t& remaining_growth) const {
    // A value this small is folded even after `remaining_growth` has reached 0.
    constexpr size_t negligible_growth = 1024;
    for (const port& output : scope.outputs()) plans[output.value.node].has_runtime_use = true;
    for (node_id id = scope.size(); id-- > 0;) {
      node_plan& plan = plans[id];
      if (scope[id].kind != role::op) continue;
      if (plan.is_foldable && plan.has_runtime_use) {
        const auto growth = compute_growth(scope[id], plan.replaced_byte_count);
        plan.is_foldable = growth && (*growth <= negligible_growth || *growth <= remaining_growth);
        if (plan.is_foldable) remaining_growth -= std::min(*growth, remaining_growth);
        plan.is_evaluated |= plan.is_foldable;
      }
      for (const value_id input : scope[id].inputs) {
        if (!input) continue;
        plans[input.node].is_evaluated |= plan.is_evaluated;
        plans[input.node].has_runtime_use |= !plan.is_foldable;
      }
    }
  }

  bool fold_selected_nodes(core_graph& scope, const vec<node_plan>& plans, budget& remaining_budget) const {
    // Evaluation stores each result in the graph. Nodes that are not folded must not keep theirs.
    vec<std::pair<value_id, fact>> original_infos;
    vec<node_id> folded_nodes;
    for (node_id id = 0; id < plans.size(); ++id) {
      const node_plan& plan = plans[id];
      if (!plan.is_evaluated || scope[id].kind != role::op) continue;
      for (value_id result{id, 0}; result.port < scope[id].outputs.size(); ++result.port)
        original_infos.emplace_back(result, scope[result].known);
      if (!detail::fold_node(scope, id, remaining_budget)) continue;
      // The growth is checked again, because a data-dependent size is known only after evaluation.
      if (plan.is_foldable && plan.has_runtime_use && compute_growth(scope[id], plan.replaced_byte_count))
        folded_nodes.push_back(id);
    }
    detail::rewriter type_updater(scope, {});
    for (const node_id id : folded_nodes) {
      for (value_id result{id, 0}; result.port < scope[id].outputs.size(); ++result.port) {
        if (scope[result].use_count == 0 || !scope[result].known.constant) continue;
        for (const use consumer : scope.get_uses(result)) type_updater.mark_stale(consumer.node);
        scope.replace_uses(result, scope.add_constant(scope[result].known.constant, scope[result].name));
      }
    }
    for (auto& [result, info] : original_infos) scope[result].known = std::move(info);
    for (const node_id id : folded_nodes) scope.erase_with_dead_producers(id);
    if (!folded_nodes.empty()) type_updater.run();
    return !folded_nodes.empty();
  }
};

}  // namespace nnx

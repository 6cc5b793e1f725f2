#pragma once

#include <boost/core/demangle.hpp>
#include <nnx/graph/name_index.hpp>
#include <nnx/ir/clone.hpp>
#include <nnx/passes/pass.hpp>

namespace nnx {

/// The values that replace a node's outputs, or none if the rule does not apply. A rule builds them as new nodes,
/// which nothing reads until the driver has checked their types and moved the uses.
using patch = values;

/// A rewrite rule is a struct with `patch operator()(const node_call&) const`. It may have two more members:
///
///     static constexpr std::string_view name;        for error messages; by default the name of the struct
///     static constexpr std::string_view op_names;    the core ops that it applies to, space-separated; by default all
///
/// A rule that throws `unsupported`, for example by asking for an unknown rank, does not apply.
template <class Rule>
concept rewrite_rule_type = requires(const Rule& rule, const node_call& node) {
  { rule(node) } -> std::convertible_to<patch>;
};

/// A rewrite rule that is chosen at run time.
struct rewrite_rule {
  /// For error messages.
  std::string_view name;
  /// The core ops that it applies to, space-separated. If empty, it is tried on every node.
  std::string_view op_names;
  /// The rule itself.
  std::function<patch(const node_call&)> apply;
};

namespace detail {

/// Returns a `rewrite_rule` that refers to `rule`.
template <class Rule>
rewrite_rule erase_rule_type(const Rule& rule) {
  rewrite_rule erased{{}, {}, function_ref<patch(const node_call&)>(rule)};
  if constexpr (requires { std::string_view(Rule::name); }) {
    erased.name = Rule::name;
  } else {
    static const std::string type_name = boost::core::demangle(typeid(Rule).name());
    erased.name = type_name;
  }
  if constexpr (requires { std::string_view(Rule::op_names); }) erased.op_names = Rule::op_names;
  return erased;
}

/// Applies rules to one graph, without its bodies, until none matches.
class rewriter {
 public:
  rewriter(core_graph& scope, std::span<const rewrite_rule> rules) : scope_(scope), builder_(scope), rules_(rules) {}

  /// Has a node's types inferred again when it is visited, because more is known of one of its inputs.
  void mark_stale(node_id id) { stale_nodes_.insert(id); }

  /// Returns whether the graph changed.
  bool run() {
    for (; frontier_ < original_node_count_; ++frontier_) {
      for (worklist_.push_back(frontier_); !worklist_.empty();) {
        const node_id id = worklist_.back();
        worklist_.pop_back();
        if (scope_[id].kind == role::op && !scope_.is_unused(id)) visit_node(id);
      }
    }
    scope_.compact();
    return patch_count_ > 0;
  }

 private:
  void visit_node(node_id id) {
    const bool is_stale = !stale_nodes_.empty() && stale_nodes_.erase(id) > 0;
    const size_t rule_list = find_rule_list(scope_[id].op.name());
    if (!is_stale && rule_lists_[rule_list].empty()) return;
    const node_call node(builder_, id);
    builder_.source = scope_[id].source;
    const node_id first_new_node = scope_.size();
    if (is_stale && infer_types_again(node, id)) return;
    erase_unused_nodes(first_new_node);
    for (const rewrite_rule* rule : rule_lists_[rule_list]) {
      const patch results = try_rule(*rule, node);
      if (!results.empty()) return commit_patch(rule->name, id, results, first_new_node);
      if (scope_.size() > first_new_node) erase_unused_nodes(first_new_node);
    }
  }

  /// The index in `rule_lists_` of the rules for an op.
  size_t find_rule_list(std::string_view op_name) {
    const auto [index, is_new] = rule_list_indices_.emplace(op_name, rule_lists_.size());
    if (!is_new) return index;
    vec<const rewrite_rule*>& list = rule_lists_.emplace_back();
    for (const rewrite_rule& rule : rules_) {
      if (rule.op_names.empty() || is_one_of(op_name, rule.op_names)) list.push_back(&rule);
    }
    return index;
  }

  static patch try_rule(const rewrite_rule& rule, const node_call& node) {
    try {
      return rule.apply(node);
    } catch (const unsupported&) {
      return {};
    } catch (const refusal&) {
      throw;
    } catch (const error& cause) {
      fail(node.node().description(), ": ", cause.what(), " (in rewrite rule ", quote(rule.name), ")");
    }
  }

  /// Returns whether it replaced the node.
  bool infer_types_again(const node_call& node, node_id id) {
    const core_node& current = node.node();
    const node_id first_new_node = scope_.size();
    values results;
    try {
      results = builder_.add(current.op, node.inputs_and_captures(), current.bodies, current.captures);
    } catch (const error&) {
      return false;  // the writer or the evaluator reports the type error, if the node is ever needed
    }
    commit_patch("type inference", id, results, first_new_node);
    return true;
  }

  void commit_patch(std::string_view rule_name, node_id id, const patch& results, node_id first_new_node) {
    check_convergence(rule_name, id);
    const size_t previous_worklist_size = worklist_.size();
    for (value_id original{id, 0}; original.port < scope_[id].outputs.size(); ++original.port) {
      if (scope_[original].use_count == 0) continue;
      const value replacement = original.port < results.size() ? results[original.port] : value();
      if (!replacement || !are_compatible(scope_[original].known, replacement.known())) {
        fail("rewrite rule ", quote(rule_name), " changed the type of output ", original.port, " of ",
             scope_[id].description(), " from ", scope_[original].known.type(), " to ",
             replacement ? to_text(replacement.known().type()) : "nothing");
      }
      const bool is_refined =
          !replacement.known().is_tensor() || fact(scope_[original].known).refine(replacement.known());
      name_if_unnamed(replacement, scope_[original].name);
      for (const use consumer : scope_.get_uses(original)) {
        if (is_refined) mark_stale(consumer.node);
        if (consumer.node < frontier_ || consumer.node >= original_node_count_) worklist_.push_back(consumer.node);
      }
      scope_.replace_uses(original, replacement.id());
    }
    scope_.erase_with_dead_producers(id);
    erase_unused_nodes(first_new_node);
    std::sort(worklist_.begin() + previous_worklist_size, worklist_.end(), std::greater());
    for (node_id added = scope_.size(); added-- > first_new_node;) worklist_.push_back(added);
  }

  /// Rules that undo each other replace one node again and again, so the length of that chain reveals them early.
  void check_convergence(std::string_view rule_name, node_id id) {
    constexpr size_t max_patches_per_node = 64;
    constexpr size_t base_patch_limit = 1'000'000;
    constexpr size_t base_generation_limit = 10'000;
    const size_t generation = 1 + (id < original_node_count_ ? 0 : generations_[id - original_node_count_]);
    generations_.resize(scope_.size() - original_node_count_, generation);
    if (++patch_count_ > base_patch_limit + max_patches_per_node * original_node_count_ ||
        generation > base_generation_limit + original_node_count_) {
      fail("rewriting did not converge after ", patch_count_, " patches; last rule: ", quote(rule_name), ", on ",
           scope_[id].description());
    }
  }

  void erase_unused_nodes(node_id first) {
    for (node_id id = scope_.size(); id-- > first;) scope_.erase_if_unused(id);
  }

  core_graph& scope_;
  builder builder_;
  std::span<const rewrite_rule> rules_;
  name_index rule_list_indices_;
  vec<vec<const rewrite_rule*>> rule_lists_;
  const node_id original_node_count_ = scope_.size();
  node_id frontier_ = 0;
  vec<node_id> worklist_;
  std::unordered_set<std::uint64_t> stale_nodes_;
  /// For each new node, the number of patches between it and a node of the original graph.
  vec<size_t> generations_;
  size_t patch_count_ = 0;
};

}  // namespace detail

/// Applies rules to a graph and its bodies until none matches. Returns whether the graph changed.
inline bool apply_rules(core_graph& model, std::span<const rewrite_rule> rules) {
  bool changed = false;
  for_each_graph(model, [&](core_graph& scope) { changed |= detail::rewriter(scope, rules).run(); });
  return changed;
}

/// The pass that tries `Rules` on every node, producers first, and again on each node that a patch affects.
template <class... Rules>
struct rewrite {
  static_assert((rewrite_rule_type<Rules> && ...),
                "nnx::rewrite: a rule needs `patch operator()(const node_call&) const`");

  using dialect = core_traits;
  static constexpr std::string_view name = "rewrite";
  /// The rules, in the order in which they are tried.
  std::tuple<Rules...> rules{};

  bool operator()(core_graph& model) const {
    if constexpr ((rewrite_rule_type<Rules> && ...)) {
      const auto apply_all = [&](const Rules&... rule) {
        return apply_rules(model, std::array{detail::erase_rule_type(rule)...});
      };
      return std::apply(apply_all, rules);
    } else {
      return false;
    }
  }
};

/// Whether exactly one input or graph output reads `x`, so that a patch which bypasses it removes its producer.
inline bool has_one_use(value x) { return x && x.use_count() == 1; }

/// The op that produces `x`, if it is an `Op` and `x` has one use. Otherwise null.
template <class Op>
const Op* get_single_use_producer(value x) {
  return has_one_use(x) ? x.get_producer_as<Op>() : nullptr;
}

}  // namespace nnx

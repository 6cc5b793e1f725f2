#pragma once

#include <deque>
#include <nnx/eval/lazy_folding.hpp>
#include <nnx/legalize/export_call.hpp>
#include <nnx/legalize/fit_to_kernel.hpp>
#include <nnx/legalize/shape_hint.hpp>

namespace nnx {

/// A description of what a format or a runtime can hold:
///
///     using traits = ...;
///     void check_value(const tensor_type&) const;        declines a port type that the target lacks
///     values apply(const export_call<traits>&) const;    the export rule for a node, or no values if there is none
///
/// With the next member, `apply` gets only core ops. This one gets each op that is in the target's dialect already: a
/// preserved source op, or one from `make_target_op`.
///
///     values write_back(const export_call<traits>&, const traits::op&) const;
///
/// With the next two, a node is cast or reshaped until its target ops meet the runtime's kernels.
///
///     kernel_table kernels;
///     vec<kernel_constraint> get_constraints(const traits::op&, const node_call&) const;
template <class Target>
concept export_target =
    requires(const Target& target, const tensor_type& type, const export_call<typename Target::traits>& node) {
      target.check_value(type);
      { target.apply(node) } -> std::convertible_to<values>;
    };

namespace detail {

/// What prevents an export.
struct export_failures {
  vec<blocker> blockers;
  /// Whether a rule has declined a dynamic shape or an unknown rank.
  bool blames_shapes = false;
  /// Whether there are nodes that could not be checked, because a blocker leaves their input types unknown.
  bool has_unchecked_nodes = false;
};

/// The legalizer: takes a core graph into a target's dialect. A node that its rule declines is folded if it depends
/// on constants alone, and decomposed otherwise. Each node that remains is a blocker.
template <class Target>
class exporter {
 public:
  using traits = typename Target::traits;

  exporter(const Target& target, core_graph& source, report& conversion_report, budget& remaining_budget,
           export_failures& failures, bool is_body = false)
      : target_(target),
        source_(source),
        builder_(source),
        report_(conversion_report),
        budget_(remaining_budget),
        failures_(failures),
        is_body_(is_body) {}

  /// Appends what blocks the export to `blockers`. `has_blocked_parent` is for the body of a blocked node, whose input
  /// types may be incomplete.
  graph<traits> run(vec<blocker>& blockers, bool has_blocked_parent = false) {
    result_.info = source_.info;
    for (const port& input : source_.inputs()) {
      const fact& info = source_[input.value].known;
      node_state& state = get_state(input.value.node);
      state.outputs = {result_.add_input(input.name, info.type())};
      state.is_constant_expression = !!info.constant;
      state.has_upstream_error =
          is_body_ ? has_blocked_parent : !check_port_type("input " + quote(input.name), info, blockers);
      result_.input(result_.inputs().size() - 1).initial_value = input.initial_value;
    }
    const vec<bool> is_live = find_reachable_nodes(source_);
    for (node_id id = 0; id < is_live.size(); ++id) {
      if (is_live[id] && source_[id].kind == role::op) export_node(id, 0);
    }
    for (port output : source_.outputs()) {
      if (!is_body_ && !get_state(output.value.node).has_upstream_error)
        check_port_type("output " + quote(output.name), source_[output.value].known, blockers);
      output.value = get_exported_value(output.value);
      result_.add_output(std::move(output));
    }
    const vec<bool> is_reachable = find_reachable_nodes(result_);
    name_pool locations;
    for (auto& [id, node_blocker] : blocked_nodes_) {
      if (is_reachable[id] && locations.reserve(node_blocker.where)) blockers.push_back(std::move(node_blocker));
    }
    result_.eliminate_dead_nodes();
    return std::move(result_);
  }

 private:
  struct node_state {
    /// In the target graph.
    value_ids outputs;
    bool is_constant_expression = false;
    /// Whether a blocker has left its types incomplete, so that its own failure may be only a consequence.
    bool has_upstream_error = false;
  };

  static constexpr int max_lowering_depth = 64;

  node_state& get_state(node_id id) {
    if (states_.size() <= id) states_.resize(source_.size());
    return states_[id];
  }

  bool check_port_type(const std::string& location, const tensor_type& type, vec<blocker>& blockers) const {
    try {
      target_.check_value(type);
      return true;
    } catch (const unsupported& cause) {
      failures_.blames_shapes |=
          erase_shape_remedy(blockers.push_back({cat(location, ": ", type), cause.what()}).cause);
      return false;
    }
  }

  bool accepts_dynamic_shapes() const {
    try {
      target_.check_value({element_type::f32, make_unknown_dims(1)});
      return true;
    } catch (const unsupported&) {
      return false;
    }
  }

  value_id get_exported_value(value_id id) {
    if (!id) return {};
    value_ids& outputs = get_state(id.node).outputs;
    outputs.resize(source_[id.node].outputs.size());
    if (!outputs[id.port]) outputs[id.port] = export_constant(source_[id], id.node >= original_node_count_);
    return outputs[id.port];
  }

  /// Rules may reshape one shared constant many times, and each distinct view of it is stored once.
  value_id export_constant(const output_slot& slot, bool is_from_rule) {
    const tensor& content = slot.known.constant;
    if (!is_from_rule || content.bytes().is_lazy() || content.bytes().empty())
      return result_.add_constant(content, slot.name);
    const auto address = reinterpret_cast<std::uintptr_t>(content.data<std::byte>());
    const auto [key, is_new] = constant_views_.emplace(cat(address, content.element(), content.shape()), 0);
    if (is_new) key = result_.add_constant(content, slot.name).key();
    return value_id::from_key(key);
  }

  bool is_constant_expression(value_id id) {
    return !id || source_[id].known.constant || get_state(id.node).is_constant_expression;
  }

  void export_node(node_id id, int depth) {
    const core_node& current = source_[id];
    bool is_constant = true;
    bool has_upstream_error = false;
    for (const value_id input : current.inputs) {
      if (!input) continue;
      const fact& type = source_[input].known;
      is_constant = is_constant && is_constant_expression(input);
      has_upstream_error |=
          get_state(input.node).has_upstream_error && (!type.is_static() || type.element == element_type::unknown);
    }
    get_state(id).is_constant_expression = is_constant;
    get_state(id).has_upstream_error = has_upstream_error;
    std::string cause;
    if (depth == max_lowering_depth) {
      cause =
          cat("lowering op ", quote(current.op.name()), " did not converge after ", depth, " levels of export rules");
    } else if (try_rule(id, depth, cause) || (is_constant && fold_with_producers({id})) ||
               try_decomposition(id, depth, cause)) {
      return;
    } else if (fold_constant_inputs(current)) {
      return export_node(id, depth + 1);
    }
    add_blocker(id, std::move(cause));
  }

  /// Stands a placeholder in for a node that cannot be exported, so that the nodes after it are still checked.
  void add_blocker(node_id id, std::string cause) {
    const node_call node(builder_, id);
    const auto* foreign = node.as<ops::foreign>();
    const bool is_source_op = foreign != nullptr && !foreign->is_lowered();
    const node_id placeholder = add_target_node(id, {}, node.inputs_and_captures());
    const bool blames_shapes = erase_shape_remedy(cause);
    const bool is_static_target = !accepts_dynamic_shapes();
    const bool has_unknown_input = std::ranges::any_of(
        node.inputs_and_captures(), [](const value& x) { return x && x.element() == element_type::unknown; });
    // In a target without dynamic shapes, the ops that compute shapes are part of the consequences.
    const bool is_missing_op =
        is_source_op ? !foreign->expand
                     : cause == describe_missing_op(node) && !is_one_of(node.node().op.name(), "shape_of range expand");
    bool& has_upstream_error = get_state(id).has_upstream_error;
    if (!has_upstream_error || is_missing_op || !(blames_shapes || has_unknown_input || is_static_target)) {
      blocked_nodes_.emplace_back(placeholder, blocker{node.node().description(), std::move(cause)});
      failures_.blames_shapes |= blames_shapes;
    } else {
      failures_.has_unchecked_nodes |= has_unknown_input;
    }
    // The output types of a core op are complete.
    has_upstream_error |= is_source_op || is_static_target;
    if (is_source_op) export_bodies(id, placeholder, /*is_blocked=*/true);
  }

  static std::string describe_missing_op(const node_call& node) {
    return cat(traits::name, " has no op for ", node.node().op.name());
  }

  values apply_rule(const export_call<traits>& node, const ops::foreign* foreign) const {
    if (foreign == nullptr) return target_.apply(node);
    if (foreign->status == ops::foreign::state::invalid && !is_body_) return {};
    const typename traits::op* target_op = foreign->template get_source<traits>();
    if constexpr (requires { &Target::write_back; }) {
      return target_op != nullptr ? target_.write_back(node, *target_op) : values();
    } else {
      return foreign->is_lowered() ? node.emit(*target_op, node.inputs()) : values(target_.apply(node));
    }
  }

  bool try_rule(node_id id, int depth, std::string& cause) {
    pending_target_node<traits> pending;
    const export_call<traits> node(builder_, id, pending, shared_constants_, get_state(id).is_constant_expression);
    const auto* foreign = node.template as<ops::foreign>();
    node_id first_new_node = source_.size();
    builder_.source = node.node().source;
    values results;
    try {
      results = apply_rule(node, foreign);
      if (results.empty()) decline(foreign != nullptr ? foreign->reason : describe_missing_op(node));
      const node_id rule_end = source_.size();
      values fitted = foreign == nullptr ? fit_to_kernels(node, pending, first_new_node, rule_end) : values();
      if (!fitted.empty()) {
        results = std::move(fitted);
        pending.op.reset();
        first_new_node = rule_end;
      }
    } catch (const unsupported& declined) {
      cause = declined.what();
      return false;
    }
    export_new_nodes(first_new_node, depth);
    pending.op ? add_with_bodies(id, std::move(*pending.op), std::move(pending.inputs)) : map_results(id, results);
    return true;
  }

  /// Checks the pending target op, and those from `make_target_op` among the nodes from `first` to `end`. Returns the
  /// node's results in another element type or rank if one of them has no kernel.
  values fit_to_kernels(const node_call& node, const pending_target_node<traits>& pending, node_id first, node_id end) {
    values results;
    if constexpr (requires { target_.kernels; }) {
      const auto fit_op = [&](const typename traits::op& target_op, const values& inputs, value output) {
        return fit_to_kernel(node, target_.kernels.runtime_name, target_.get_constraints(target_op, node), inputs,
                             output);
      };
      if (pending.op) results = fit_op(*pending.op, pending.inputs, node.output());
      for (node_id id = first; id < end && results.empty(); ++id) {
        const auto* foreign = source_[id].op.template as<ops::foreign>();
        const auto* target_op = foreign != nullptr ? foreign->template get_source<traits>() : nullptr;
        if (target_op == nullptr) continue;
        const node_call lowered(builder_, id);
        results = fit_op(*target_op, lowered.inputs(), lowered.output());
      }
    }
    return results;
  }

  bool try_decomposition(node_id id, int depth, std::string& cause) {
    const node_call node(builder_, id);
    const op& operation = node.node().op;
    const auto* foreign = operation.as<ops::foreign>();
    if (foreign != nullptr && foreign->is_lowered()) return false;
    const node_id first_new_node = source_.size();
    builder_.source = node.node().source;
    values results;
    try {
      operation.decompose(node, results);
    } catch (const error& failure) {
      const bool replaces_cause =
          cause.empty() || cause == failure.what() || (foreign != nullptr && foreign->format != traits::name);
      cause = replaces_cause ? failure.what() : cat(cause, ", and ", failure.what());
    }
    if (results.empty()) return false;
    report_.note_expansion(operation.name(), operation.approximation(), depth == 0);
    export_new_nodes(first_new_node, depth);
    map_results(id, results);
    return true;
  }

  void export_new_nodes(node_id first, int depth) {
    for (const node_id end = source_.size(); first < end; ++first) {
      if (source_[first].kind == role::op) export_node(first, depth + 1);
      if (source_[first].kind == role::constant) charge_budget_for_constant(source_[first].outputs[0].known.constant);
    }
  }

  void charge_budget_for_constant(const tensor& constant) {
    constexpr size_t min_charged_size = size_t{64} << 10U;
    if (constant.bytes().is_lazy() || constant.byte_size() < min_charged_size) return;
    budget_.table_bytes -= static_cast<int64_t>(constant.byte_size());
    if (budget_.table_bytes < 0) {
      fail("the constants that the ", traits::name, " export computes exceed the limit (64 MiB plus 4 times the size ",
           "of the weights) by ", -budget_.table_bytes, " bytes");
    }
  }

  void map_results(node_id id, const values& results) {
    value_ids outputs;
    for (size_t i = 0; i < source_[id].outputs.size(); ++i) {
      const value_id output = outputs.push_back(i < results.size() ? get_exported_value(results[i].id()) : value_id());
      if (!output) continue;
      get_state(id).has_upstream_error |= get_state(results[i].id().node).has_upstream_error;
      if (result_[output].name.empty()) result_[output].name = source_[id].outputs[i].name;
    }
    get_state(id).outputs = std::move(outputs);
  }

  /// Exports the bodies of the core node `id`. Their blockers count if the target node `parent` is live.
  vec<graph<traits>> export_bodies(node_id id, node_id parent, bool is_blocked) {
    vec<blocker> body_blockers;
    vec<graph<traits>> bodies;
    for (core_graph body : source_[id].bodies) {
      body.info.native_format = source_.info.native_format;
      body.info.native_data = source_.info.native_data;
      bodies.push_back(exporter(target_, body, report_, budget_, failures_, true).run(body_blockers, is_blocked));
    }
    for (blocker& body_blocker : body_blockers) blocked_nodes_.emplace_back(parent, std::move(body_blocker));
    return bodies;
  }

  void add_with_bodies(node_id id, typename traits::op target_op, values inputs) {
    if (source_[id].captures > 0) inputs.append(call(builder_, source_[id]).captures());
    const node_id added = add_target_node(id, std::move(target_op), inputs);
    result_[added].bodies = export_bodies(id, added, /*is_blocked=*/false);
  }

  node_id add_target_node(node_id id, typename traits::op target_op, const values& inputs) {
    const core_node& current = source_[id];
    node<traits> added{.op = std::move(target_op), .captures = current.captures, .source = current.source};
    added.inputs.reserve(inputs.size());
    for (const value& input : inputs) added.inputs.push_back(get_exported_value(input.id()));
    for (const output_slot& slot : current.outputs) added.outputs.push_back({slot.name, slot.known.type()});
    const node_id added_id = result_.add(std::move(added));
    value_ids& outputs = get_state(id).outputs;
    outputs.clear();
    for (std::uint32_t port = 0; port < current.outputs.size(); ++port) outputs.push_back({added_id, port});
    return added_id;
  }

  /// A rule may have declined for lack of a constant that was not folded yet. Returns whether there was any.
  bool fold_constant_inputs(const core_node& current) {
    integers producers;
    for (const value_id input : current.inputs) {
      if (input && !source_[input].known.constant && is_constant_expression(input)) producers.push_back(input.node);
    }
    return !producers.empty() && fold_with_producers(producers);
  }

  /// Evaluates nodes that depend on constants alone, and their transitive producers.
  bool fold_with_producers(integers ids) {
    std::unordered_set<std::uint64_t> visited;
    for (const node_id id : ids) visited.insert(id);
    for (size_t next = 0; next < ids.size(); ++next) {
      for (const value_id input : source_[static_cast<node_id>(ids[next])].inputs) {
        if (input && !source_[input].known.constant && visited.insert(input.node).second) ids.push_back(input.node);
      }
    }
    for (const node_id id : sort_integers(ids)) {
      const auto is_tensor = [](const output_slot& slot) { return slot.known.is_tensor(); };
      if (!std::all_of(source_[id].outputs.begin(), source_[id].outputs.end(), is_tensor) ||
          !fold_node(source_, id, budget_)) {
        get_state(id).is_constant_expression = false;
        return false;
      }
    }
    return true;
  }

  const Target& target_;
  core_graph& source_;
  const node_id original_node_count_ = source_.size();
  builder builder_;
  report& report_;
  budget& budget_;
  export_failures& failures_;
  bool is_body_;
  graph<traits> result_;
  std::deque<node_state> states_;
  vec<std::pair<node_id, blocker>> blocked_nodes_;
  name_index constant_views_;
  name_index shared_constants_;
};

template <class Target>
[[noreturn]] void refuse_export(const Target& target, const core_graph& model, export_failures failures) {
  const auto list_blockers = [&](core_graph& sample) {
    report ignored_report;
    budget sample_budget = budget::make_for_folding(measure_graph(sample));
    export_failures sample_failures;
    exporter<Target>(target, sample, ignored_report, sample_budget, sample_failures).run(sample_failures.blockers);
    return std::move(sample_failures.blockers);
  };
  const std::string shape_hint = shape_probe(model, list_blockers).make_hint(failures.blockers, failures.blames_shapes);
  throw refusal(
      cat("convert to ", Target::traits::name), std::move(failures.blockers),
      cat(failures.has_unchecked_nodes ? "The nodes after a blocker with unknown output types could not be checked.\n"
                                       : "",
          shape_hint, extraction_hint, offloading_hint));
}

}  // namespace detail

/// Legalizes a compact core graph for `target`, as the stage "export". Throws a `refusal` that lists every node that
/// the target cannot hold. Rules leave unused nodes in `model`. Calls that share `shared_budget` share one limit on
/// constant folding.
template <class Target>
graph<typename Target::traits> export_graph(const Target& target, core_graph& model, report& conversion_report,
                                            budget* shared_budget = nullptr) {
  static_assert(export_target<Target>,
                "nnx::export_graph: a target needs `void check_value(const tensor_type&) const` and "
                "`values apply(const export_call<traits>&) const`");
  graph<typename Target::traits> result;
  if constexpr (export_target<Target>) {
    detail::run_observed("export", [&] {
      budget own_budget = shared_budget == nullptr ? budget::make_for_folding(detail::measure_graph(model)) : budget();
      budget& remaining_budget = shared_budget != nullptr ? *shared_budget : own_budget;
      detail::export_failures failures;
      result =
          detail::exporter<Target>(target, model, conversion_report, remaining_budget, failures).run(failures.blockers);
      if (!failures.blockers.empty()) detail::refuse_export(target, model, std::move(failures));
      detail::check_expanded_constant_size(result);
      return graph_view(&result);
    });
  }
  return result;
}

}  // namespace nnx

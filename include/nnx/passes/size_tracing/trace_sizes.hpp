#pragma once

#include <nnx/passes/size_tracing/node_tracer.hpp>
#include <nnx/support/context.hpp>

/// An exporter writes the sizes that it saw into constants, above all those of reshapes. To change such a size, the
/// model is imported with its original and with its new input shapes, and the two are compared node by node. A node
/// that needs other constants gets an `import_override`, which has the new ops or the reason that there are none.
namespace nnx::detail {

template <class Traits>
class importer;

/// Keeps the state of a trace, for nodes of any dialect.
class size_tracer {
 public:
  /// `originals` has an entry for each source node.
  size_tracer(const core_graph& original_graph, const vec<imported_node>& originals)
      : originals_(originals), states_(originals.size()), is_blocked_(originals.size()) {
    for (node_id id = 0; id < original_graph.size(); ++id) {
      const core_node& node = original_graph[id];
      const auto is_constant = [&](value_id input) { return !input || is_constant_expression_[input.node]; };
      is_constant_expression_.push_back(node.kind != role::input && node.op.as<ops::random>() == nullptr &&
                                        std::ranges::all_of(node.inputs, is_constant));
    }
  }

  /// Whether the shapes behind an op that nnx does not know could not be checked.
  bool has_unknown_op = false;

  /// Skips the dependents of a node, since their shapes are not known.
  void block_node(node_id id) { is_blocked_[id] = true; }

  /// Returns null if the node's import rule is right. `output_ports` are the model's outputs.
  std::shared_ptr<const import_override> trace_node(node_id id, const value_ids& source_inputs,
                                                    const imported_node& resized, const vec<port>& output_ports) {
    const auto is_blocked = [&](value_id input) { return input && is_blocked_[input.node]; };
    is_blocked_[id] = std::ranges::any_of(source_inputs, is_blocked);
    if (is_blocked_[id]) return nullptr;
    const imported_node& original = originals_[id];
    try {
      const bool is_resized = inherit_state(id, source_inputs, resized);
      has_unknown_op |= is_resized && original.get_foreign_op() != nullptr;
      std::optional<core_graph> replacement;
      if (is_resized && original.get_foreign_op() == nullptr) {
        check_bodies(original, resized);
        replacement = node_tracer(original, resized, is_constant_expression_, states_[id]).run();
      }
      if (!replacement && resized.is_invalid() && !original.is_invalid()) fail(resized.get_foreign_op()->reason);
      for (const port& output : output_ports) {
        if (!is_resized || output.value.node != id) continue;
        const size_t index = output.value.port;
        check_output(states_[id], output, (*original.model)[original.results[index]].known,
                     replacement ? (*replacement)[replacement->outputs()[index].value].known
                                 : (*resized.model)[resized.results[index]].known);
      }
      return replacement ? std::make_shared<const import_override>(import_override{{}, std::move(*replacement)})
                         : nullptr;
    } catch (const error& cause) {
      block_node(id);
      return std::make_shared<const import_override>(import_override{cause.what()});
    }
  }

 private:
  /// Returns whether any input is resized.
  bool inherit_state(node_id id, const value_ids& source_inputs, const imported_node& resized) {
    bool is_resized = false;
    trace_state& state = states_[id];
    for (size_t i = 0; i < source_inputs.size(); ++i) {
      if (!source_inputs[i] || !resized.arguments[i] || !originals_[id].arguments[i]) continue;
      const trace_state& input_state = states_[source_inputs[i].node];
      const fact& original_type = (*originals_[id].model)[originals_[id].arguments[i]].known;
      const fact& type = (*resized.model)[resized.arguments[i]].known;
      if (!input_state.merged_axes.is_resized(original_type, type)) continue;
      is_resized = true;
      state.has_assumed_axis |= input_state.has_assumed_axis;
      state.has_lost_axis |= input_state.has_lost_axis;
      for (const factor_list& factors : input_state.merged_axes.get_axes(original_type, type))
        state.merged_axes.add_axis(factors);
    }
    return is_resized;
  }

  static void check_output(const trace_state& state, const port& output, const fact& original, const fact& resized) {
    if (!output.updated_input.empty() && state.merged_axes.is_resized(original, resized))
      fail("the state ", quote(output.updated_input), " is ", original.type(), ", but its next value would be ",
           resized.type());
    for (const factor_list& factors : state.merged_axes.get_axes(original, resized)) {
      if (state.has_assumed_axis && factors.size() > 1 && count_former_units(factors) > 0)
        fail("the output ", quote(output.name), " is ", original.type(), ", and has no axis for the resized dimension");
    }
  }

  /// The constants in the body of a loop or a branch are not rewritten, so none may hold an old size.
  static void check_bodies(const imported_node& original, const imported_node& resized) {
    std::unordered_map<const source_location*, tensor_type> original_input_types;
    for_each_body_op(original, [&](const core_graph& scope, const core_node& node) {
      if (has_constant_sizes(scope, node)) original_input_types[node.source.get()] = scope[node.inputs[0]].known;
    });
    for_each_body_op(resized, [&](const core_graph& scope, const core_node& node) {
      const auto* foreign = node.op.as<ops::foreign>();
      if (foreign != nullptr && foreign->status == ops::foreign::state::invalid)
        fail("in its body, ", node.description(), ": ", foreign->reason);
      const auto entry =
          has_constant_sizes(scope, node) ? original_input_types.find(node.source.get()) : original_input_types.end();
      if (entry == original_input_types.end()) return;
      const fact& input = scope[node.inputs[0]].known;
      const fact& output = node.outputs[0].known;
      const bool keeps_count =
          input.is_static() && output.is_static() && product(input.shape()) == product(output.shape());
      const bool keeps_first_axis =
          keeps_count && input.rank() > 0 && output.rank() > 0 && input.size(0) == output.size(0);
      if (merged_axis_table().is_resized(entry->second, input) && !keeps_first_axis)
        fail("in its body, ", node.description(), " has constant sizes, but its input changes from ", entry->second,
             " to ", input.type());
    });
  }

  static bool has_constant_sizes(const core_graph& scope, const core_node& node) {
    if (node.op.as<ops::reshape>() == nullptr) return false;
    const tensor& sizes = scope[node.inputs[1]].known.constant;
    return sizes && sizes.element_count() > 0 && sizes.first<int64_t>() > 0;
  }

  static void for_each_body_op(const imported_node& imported,
                               function_ref<void(const core_graph&, const core_node&)> visit) {
    for (node_id id = imported.first; id < imported.end; ++id) {
      for (const core_graph& body : (*imported.model)[id].bodies) {
        for_each_graph(body, [&](const core_graph& scope) {
          for (const node_id body_id : scope.ops()) visit(scope, scope[body_id]);
        });
      }
    }
  }

  const vec<imported_node>& originals_;
  vec<bool> is_constant_expression_;
  vec<trace_state> states_;
  vec<bool> is_blocked_;
};

/// Imports a model one node at a time, and keeps every core node that this adds.
template <class Traits>
class stepwise_importer {
 public:
  explicit stepwise_importer(const graph<Traits>& source) : source_(source) { importer_.import_inputs(); }

  const core_graph& get_graph() const { return result_; }

  imported_node import_node(node_id id) {
    imported_node imported{&result_, result_.size()};
    importer_.import_node(id);
    imported.end = result_.size();
    for (const value_id input : source_[id].inputs) imported.arguments.push_back(importer_[input].id());
    for (std::uint32_t port = 0; port < source_[id].outputs.size(); ++port)
      imported.results.push_back(importer_[{id, port}].id());
    return imported;
  }

 private:
  const graph<Traits>& source_;
  core_graph result_;
  builder builder_{result_};
  importer<Traits> importer_{source_, builder_, false};
};

/// Sets the overrides of the nodes of `model` that have none. Returns whether an unknown op gets a resized input.
template <class Traits>
bool override_resized_nodes(graph<Traits>& model, size_tracer tracer) {
  stepwise_importer<Traits> resized(model);
  for (const node_id id : model.nodes()) {
    throw_if_stopped();
    const imported_node imported = resized.import_node(id);
    if (model[id].import_override) {
      tracer.block_node(id);
    } else if (model[id].kind == role::op) {
      model[id].import_override = tracer.trace_node(id, model[id].inputs, imported, model.outputs());
      if (model[id].import_override) resized.import_node(id);
    }
  }
  return tracer.has_unknown_op;
}

/// Gives a static size to each symbolic dimension that replaces a static one.
inline void choose_probe_sizes(const tensor_type& original, tensor_type& resized, vec<std::pair<dim, dim>>& chosen) {
  if (!original.has_rank() || !resized.has_rank() || original.rank() != resized.rank()) return;
  for (int64_t axis = 0; axis < original.rank(); ++axis) {
    dim& size = (*resized.optional_shape)[axis];
    if (size.is_static() || !original.size(axis).is_static()) continue;
    const auto entry = std::ranges::find(chosen, size, &std::pair<dim, dim>::first);
    // A multiple of the original size meets any requirement of divisibility.
    size = entry != chosen.end() ? entry->second : chosen.emplace_back(size, original.size(axis) * 3).second;
  }
}

/// `model` is `original` with other input shapes. Gives an override to each of its nodes that needs one.
template <class Traits>
void trace_sizes(const graph<Traits>& original, graph<Traits>& model, report& conversion_report) {
  stepwise_importer<Traits> original_importer(original);
  const vec<bool> is_reachable = find_reachable_nodes(original);
  vec<imported_node> originals;
  for (node_id id = 0; id < original.size(); ++id) {
    // A model that its declared shapes do not fit was not exported for them.
    if (originals.push_back(original_importer.import_node(id)).is_invalid() && is_reachable[id]) return;
  }
  const size_tracer tracer(original_importer.get_graph(), originals);

  // A type rule assumes that a symbol equals whatever it must equal, so only static sizes reveal a mismatch.
  graph<Traits> probe = model;
  vec<std::pair<dim, dim>> probe_sizes;
  for (const port& input : probe.inputs())
    choose_probe_sizes(original[input.value].known, probe[input.value].known, probe_sizes);
  if (!probe_sizes.empty()) {
    override_resized_nodes(probe, tracer);
    vec<std::string> assignments;
    for (const auto& [symbol, size] : probe_sizes) assignments.push_back(cat(symbol, "=", size));
    for (const node_id id : probe.ops()) {
      if (!probe[id].import_override || probe[id].import_override->refusal_cause.empty()) continue;
      model[id].import_override = std::make_shared<const import_override>(
          import_override{cat("with ", join(assignments, ", "), ", ", probe[id].import_override->refusal_cause)});
    }
  }

  if (override_resized_nodes(model, tracer))
    conversion_report.note("an op that nnx does not know gets a new input shape; check that it holds no old size");
  size_t rewritten_count = 0;
  for (const node_id id : model.ops()) rewritten_count += model[id].import_override ? 1 : 0;
  if (rewritten_count > 0)
    conversion_report.note(
        cat("the constant sizes of ", count_of(rewritten_count, "node"), " now follow the new input shapes"));
}

}  // namespace nnx::detail

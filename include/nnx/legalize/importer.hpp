#pragma once

#include <nnx/ir/import_override.hpp>
#include <nnx/legalize/attribute_tracker.hpp>
#include <nnx/legalize/rule_table.hpp>
#include <nnx/ops/foreign.hpp>

namespace nnx {

/// The argument of an import rule: the node's inputs as core values, and its op in the source dialect.
template <class Traits>
class import_context : public call {
 public:
  /// `result` is what the importer is building for this node.
  import_context(const call& arguments, const typename Traits::op& source_op, size_t outputs, size_t required_outputs,
                 bool is_same_format, detail::expansion& result)
      : call(arguments),
        op(source_op),
        output_count(outputs),
        required_output_count(required_outputs),
        preserves_source_ops(is_same_format),
        result_(&result) {}

  /// The op, with its attributes.
  const typename Traits::op& op;
  /// The number of outputs that the node has.
  const size_t output_count;
  /// The number of outputs up to the last one that is used. A rule may omit the others.
  const size_t required_output_count;
  /// Whether the model is going back to its own format.
  const bool preserves_source_ops;

  /// Decides whether such a model keeps this op or takes the rule's result. The default is `if_shorter`.
  void set_preservation(preservation_policy policy) const { result_->preservation = policy; }

  /// The same node on other inputs, to pass on to another rule.
  import_context with_inputs(values inputs) const {
    return {call(owner(), std::move(inputs), bodies()),
            op,
            output_count,
            required_output_count,
            preserves_source_ops,
            *result_};
  }

 private:
  detail::expansion* result_;
};

/// The import rule for an op that is the core op `Op` on the same inputs.
template <const auto& Op, class Call>
values import_as(const Call& node) {
  return node.owner().add(Op, node.inputs());
}

/// A format's import rules. A specialization has these members:
///
///     static rule find(const Traits::op&);       what `apply` needs; it converts to false if the op is unknown
///     static values apply(const rule&, const import_context<Traits>&);
///     static std::string describe_unsupported_op(const Traits::op&);
///     static void infer_fallback_types(const Traits::op&, const call&, facts& outputs);    for an op without a result
///
/// It may also have this one, which declines if the rule skipped an attribute that is not at its default:
///
///     static void check_unread_attributes(const Traits::op&, const attribute_tracker&);
template <class Traits>
struct import_rules;

namespace detail {

/// Takes a graph into the core dialect, node by node. A node that no rule accepts becomes `ops::foreign`, so that
/// import does not fail on a node that may be dead or outside the extracted subgraph.
template <class Traits>
class importer {
 public:
  /// With `preserve_source_ops`, an op that would become several core ops stays whole.
  importer(const graph<Traits>& source, builder& build, bool preserve_source_ops)
      : source_(source), builder_(build), preserves_source_ops_(preserve_source_ops) {}

  void bind(value_id source_value, value core_value) { get_outputs(source_value.node) = {core_value}; }
  value operator[](value_id id) { return id ? get_outputs(id.node)[id.port] : value(); }

  /// Imports the nodes that were added since the last call. Unbound inputs become inputs of the result.
  void import_pending_nodes() {
    import_inputs();
    for (; next_node_ < source_.size(); ++next_node_) import_node(next_node_);
  }

  void import_inputs() {
    for (const port& input : source_.inputs()) {
      if (!get_outputs(input.value.node).empty()) continue;
      bind(input.value, builder_.input(input.name, source_[input.value].known));
      builder_.target().input(builder_.target().inputs().size() - 1).initial_value = input.initial_value;
    }
  }

  /// The node's producers must have been imported.
  void import_node(node_id id) {
    const node<Traits>& current = source_[id];
    if (current.kind == role::constant) bind({id, 0}, builder_.constant(current.outputs[0].known.constant));
    if (current.kind == role::op) {
      source_location_ptr outer_location = builder_.source;
      if (current.source) builder_.source = current.source;
      values results = import_op(current);
      get_outputs(id) = std::move(results);
      builder_.source = std::move(outer_location);
    }
    for (size_t i = 0; i < current.outputs.size() && current.kind != role::input; ++i)
      apply_declaration(get_outputs(id)[i], current.outputs[i]);
  }

  void add_outputs() {
    for (port output : source_.outputs()) {
      output.value = (*this)[output.value].id();
      builder_.target().add_output(std::move(output));
    }
  }

 private:
  using rules = import_rules<Traits>;
  using state = ops::foreign::state;

  values& get_outputs(node_id id) {
    if (outputs_.size() <= id) outputs_.resize(source_.size());
    return outputs_[id];
  }

  /// Gives a result its source name, and records a declared type that differs from the inferred one.
  void apply_declaration(value result, const output_slot& declared) {
    name_if_unnamed(result, declared.name);
    if (result && !are_compatible(result.known(), declared.known)) {
      builder_.target().info.type_mismatches.push_back(
          cat(quote(declared.name), " is declared as ", declared.known.type(), ", but is ", result.known().type()));
    }
  }

  template <class Rule>
  static expansion expand(const Rule& rule, const typename Traits::op& source_op, const call& arguments,
                          const vec<bool>& is_output_used, bool preserve_source_ops) {
    for (size_t i = 0; i < arguments.size(); ++i) {
      const value input = arguments[i];
      if (input && (input.element() == element_type::unknown || input.known().kind == value_kind::opaque))
        decline("the type of input ", i, " is unknown");
    }
    const size_t output_count = is_output_used.size();
    size_t required_output_count = output_count;
    while (required_output_count > 1 && !is_output_used[required_output_count - 1]) --required_output_count;
    expansion expanded;
    const import_context<Traits> node(arguments, source_op, output_count, required_output_count, preserve_source_ops,
                                      expanded);
    const attribute_tracker tracker;
    expanded.results = translate_exceptions([&] { return rules::apply(rule, node); });
    if constexpr (requires { rules::check_unread_attributes(source_op, tracker); })
      rules::check_unread_attributes(source_op, tracker);
    expanded.results.resize(output_count);
    for (size_t i = 0; i < output_count; ++i) {
      if (is_output_used[i] && !expanded.results[i]) decline("nnx does not compute output ", i, " of this op");
    }
    return expanded;
  }

  values import_op(const node<Traits>& current) {
    values inputs;
    inputs.reserve(current.inputs.size());
    for (const value_id input : current.inputs) inputs.push_back((*this)[input]);
    vec<core_graph> bodies;
    for (const graph<Traits>& body : current.bodies)
      bodies.push_back(import_body(body, std::span(inputs).last(current.captures)));
    const call arguments(builder_, std::move(inputs), bodies, current.captures);
    vec<bool> is_output_used;
    for (const output_slot& slot : current.outputs) is_output_used.push_back(slot.use_count > 0);
    const auto add_foreign_op = [&](state status, const std::string& reason) {
      const ops::foreign foreign = make_foreign_op(current, arguments, status, reason, is_output_used);
      return builder_.add_typed(foreign, arguments.inputs_and_captures(), foreign.declared_types, bodies,
                                current.captures);
    };
    const auto rule = rules::find(current.op);
    if (!rule) return add_foreign_op(state::unknown, rules::describe_unsupported_op(current.op));
    const node_id first_new_node = builder_.target().size();
    try {
      if (current.import_override) return current.import_override->apply(arguments);
      expansion expanded = expand(rule, current.op, arguments, is_output_used, preserves_source_ops_);
      if (!preserves_source_ops_ || !expanded.should_preserve_source_op(builder_.target(), first_new_node))
        return std::move(expanded.results);
      return make_foreign_op(current, arguments, state::kept, {}, is_output_used)
          .select_lowering(arguments, std::move(expanded), first_new_node);
    } catch (const unsupported& cause) {
      return add_foreign_op(state::waiting, cause.what());
    } catch (const error& cause) {
      return add_foreign_op(state::invalid, cause.what());
    }
  }

  ops::foreign make_foreign_op(const node<Traits>& current, const call& arguments, state status,
                               const std::string& reason, const vec<bool>& is_output_used) const {
    const auto source_op = std::make_shared<const typename Traits::op>(current.op);
    ops::foreign foreign{.status = status,
                         .format = Traits::name,
                         .type = std::string(Traits::name_of(current.op)),
                         .reason = reason,
                         .source = source_op,
                         .captures = current.captures,
                         .may_be_preserved = preserves_source_ops_};
    for (const output_slot& slot : current.outputs) foreign.declared_types.push_back(slot.known);
    if constexpr (requires { Traits::get_custom_attributes(current.op); }) {
      if (status == state::unknown) foreign.portable_attributes = Traits::get_custom_attributes(current.op);
    }
    rules::infer_fallback_types(current.op, arguments, foreign.declared_types);
    if (const auto rule = rules::find(current.op); rule && !current.import_override) {
      foreign.expand = [rule, source_op, is_output_used = is_output_used,
                        preserve = preserves_source_ops_](const call& new_arguments) {
        return expand(rule, *source_op, new_arguments, is_output_used, preserve);
      };
    }
    return foreign;
  }

  /// The captures have their full types, and the body's own inputs only their element types. The op's rule supplies
  /// the shapes.
  core_graph import_body(const graph<Traits>& body, std::span<const value> captures) const {
    core_graph result;
    builder build(result);
    importer body_importer(body, build, preserves_source_ops_);
    const size_t parameter_count = body.inputs().size() - captures.size();
    for (size_t i = 0; i < body.inputs().size(); ++i) {
      const port& input = body.inputs()[i];
      const fact& declared = body[input.value].known;
      const fact type = i < parameter_count ? fact({declared.element, std::nullopt, declared.kind})
                                            : captures[i - parameter_count].known();
      body_importer.bind(input.value, build.input(input.name, type));
      result.input(i).declared_type = input.declared_type;
    }
    body_importer.import_pending_nodes();
    body_importer.add_outputs();
    result.eliminate_dead_nodes();
    return result;
  }

  const graph<Traits>& source_;
  builder& builder_;
  bool preserves_source_ops_;
  /// The core values of each source node.
  vec<values> outputs_;
  node_id next_node_ = 0;
};

}  // namespace detail

/// Imports a compact graph into the core dialect. `preserve_source_ops` is for a model that goes back to its own
/// format: an op that would become several core ops then stays whole.
template <class Traits>
core_graph to_core(const graph<Traits>& source, bool preserve_source_ops = false) {
  detail::check_expanded_constant_size(source);
  core_graph result;
  result.info = source.info;
  result.info.sizes_are_folded = true;
  builder build(result);
  detail::importer<Traits> graph_importer(source, build, preserve_source_ops);
  graph_importer.import_pending_nodes();
  graph_importer.add_outputs();
  detail::erase_unnamed_dead_nodes(result);
  return result;
}

}  // namespace nnx

#pragma once

#include <nnx/graph/name_index.hpp>
#include <nnx/legalize/rule_table.hpp>
#include <nnx/ops/foreign.hpp>
#include <nnx/support/function_ref.hpp>

/// What export rules are written with.
namespace nnx {
namespace detail {

/// The part of the target graph that the exporter is building for one core node.
template <class Traits>
struct pending_target_node {
  std::optional<typename Traits::op> op;
  values inputs;
};

}  // namespace detail

/// The argument of an export rule. The rule returns `emit(...)` if the node is one target op, or other core values
/// that compute the same and are exported in turn. It calls `decline` if the target cannot hold the node.
template <class Traits>
class export_call : public node_call {
 public:
  /// The exporter constructs it.
  export_call(builder& owner, node_id id, detail::pending_target_node<Traits>& pending,
              detail::name_index& shared_constants, bool is_constant_expression)
      : node_call(owner, id),
        pending_(&pending),
        shared_constants_(&shared_constants),
        is_constant_expression_(is_constant_expression) {}

  /// Whether the node depends on constants alone, so that the exporter folds it if the rule declines.
  bool is_constant_expression() const { return is_constant_expression_; }

  /// The node's op, which must be an `Op`.
  template <class Op>
  const Op& op() const {
    return *as<Op>();
  }

  /// Adds the target op that replaces this node, with the node's outputs, bodies and captures. `inputs` may be new
  /// core values.
  values emit(typename Traits::op target_op, values inputs) const {
    *pending_ = {std::move(target_op), std::move(inputs)};
    return {output()};
  }

  /// The types of the node's outputs.
  facts get_output_types() const {
    facts types;
    for (const output_slot& slot : node().outputs) types.emplace_back(slot.known.type());
    return types;
  }

  /// A constant that depends only on the op, its first input's shape and its other inputs. Nodes that agree in those
  /// share it, since a network repeats its blocks.
  value get_shared_constant(detail::function_ref<tensor()> make_constant) const {
    std::string key = cat(node().op.name(), join(node().op.attributes(), " "), (*this)[0].shape());
    for (const value& input : inputs(1)) key += cat(" ", input.id().key());
    if (const std::uint64_t* found = shared_constants_->find(key)) return {owner(), value_id::from_key(*found)};
    const value constant = owner().constant(make_constant());
    shared_constants_->emplace(key, constant.id().key());
    return constant;
  }

 private:
  detail::pending_target_node<Traits>* pending_;
  detail::name_index* shared_constants_;
  bool is_constant_expression_;
};

/// A row of an export table: a function, or the name of the target op with the same inputs and meaning.
template <class Node, values (*EmitEquivalentOp)(const Node&, std::string_view name, int64_t version)>
class export_function : public rule_function<Node> {
 public:
  using rule_function<Node>::rule_function;
  /// Maps the core op to one target op.
  export_function(const char* name, int64_t version) : target_op_name(name), version_(version) {}

  /// Applies the rule.
  values operator()(const Node& node) const {
    return *this ? rule_function<Node>::operator()(node) : EmitEquivalentOp(node, target_op_name, version_);
  }

  /// Empty if the rule is a function.
  std::string_view target_op_name;

 private:
  int64_t version_ = 0;
};

/// Adds a target op to the core graph, for a rule that lowers one core op to several target ops. Returns its outputs,
/// which have `output_types` and can be used like any other values. Absent inputs at the end are omitted.
template <class Traits>
values make_target_op(typename Traits::op target_op, values inputs, const facts& output_types,
                      vec<core_graph> bodies = {}, size_t capture_count = 0) {
  ops::foreign wrapper{.status = ops::foreign::state::lowered,
                       .format = Traits::name,
                       .type = std::string(Traits::name_of(target_op)),
                       .declared_types = output_types};
  wrapper.source = std::make_shared<const typename Traits::op>(std::move(target_op));
  builder& owner = inputs[0].owner();
  while (!inputs.back() && bodies.empty()) inputs.pop_back();
  return owner.add_typed(wrapper, inputs, output_types, std::move(bodies), capture_count);
}

namespace detail {

/// Returns a node's only output as a constant if it has no elements, and otherwise no values. Many kernels fail on
/// empty tensors.
inline values fold_empty_output(const node_call& node) {
  const fact& type = node.output().known();
  if (node.node().outputs.size() != 1 || !type.is_tensor() || !type.is_static() || !type.shape().contains(0)) return {};
  return {node.owner().constant(tensor(type.element, type.sizes(), {}))};
}

}  // namespace detail

}  // namespace nnx

#pragma once

#include <algorithm>
#include <cstdint>
#include <nnx/ir/op.hpp>
#include <optional>
#include <utility>

// Include <nnx/ir/builder.hpp> to use these classes: the members that need `builder` are defined with it.
namespace nnx {

class builder;

/// A handle to one output of a node in a graph under construction. A default-constructed value is an omitted optional
/// input.
class value {
 public:
  value() = default;
  /// Refers to the output `id` in the graph of `owner`.
  value(builder& owner, value_id id) : owner_(id ? &owner : nullptr), id_(id) {}

  /// Whether the value is present.
  explicit operator bool() const { return owner_ != nullptr; }
  bool operator==(const value&) const = default;
  /// Returns the producer's node id and the output index.
  value_id id() const { return id_; }
  /// Returns the builder of the value's graph. Throws `error` if the value is omitted.
  builder& owner() const {
    require(owner_ != nullptr, "a required input is missing");
    return *owner_;
  }

  /// Returns the node that produces the value.
  const core_node& producer() const;
  /// Returns the inferred type and, for a constant, the data.
  const fact& known() const { return producer().outputs[id_.port].known; }
  /// Returns the number of node inputs and graph outputs that use the value.
  std::uint32_t use_count() const { return producer().outputs[id_.port].use_count; }
  /// Returns the element type.
  element_type element() const { return known().element; }
  /// Returns the shape, whose dimensions may be symbolic. Throws `unsupported` if the rank is unknown.
  const dims& shape() const { return known().shape(); }
  /// Returns the shape as integers. Throws `unsupported` if a dimension is dynamic.
  integers sizes() const { return known().sizes(); }
  /// Returns the rank. Throws `unsupported` if it is unknown.
  int64_t rank() const { return known().rank(); }
  /// Converts an axis `index` that may be negative to the range [0, rank).
  int64_t axis(int64_t index) const { return known().axis(index); }
  /// Returns the dimension of the axis `index`, which may be negative.
  const dim& size(int64_t index) const { return known().size(index); }

  /// Whether the value is present and its data is known at conversion time.
  bool is_constant() const { return owner_ != nullptr && known().constant; }
  /// Returns the data. Throws `unsupported` if the value is not a constant.
  const tensor& constant() const {
    if (!known().constant)
      decline("an input of type ", known().type(), " is computed at run time; it must be a constant");
    return known().constant;
  }
  /// Returns the elements as integers. Throws `unsupported` if the value is not a constant.
  integers to_integers() const { return constant().to_vector<int64_t>(); }
  /// Returns the element of a numeric constant that has exactly one, or else nothing.
  std::optional<double> get_scalar() const {
    const bool is_scalar =
        is_constant() && known().is_tensor() && constant().element_count() == 1 && is_numeric(element());
    return is_scalar ? std::optional(constant().item<double>()) : std::nullopt;
  }

  /// Returns the producer's op if it is an `Op`, or else null.
  template <class Op>
  const Op* get_producer_as() const {
    return owner_ != nullptr ? producer().op.as<Op>() : nullptr;
  }
  /// Returns input `index` of the producer, or an omitted value if there is none.
  value input(size_t index) const {
    return index < producer().inputs.size() ? value(owner(), producer().inputs[index]) : value();
  }

 private:
  builder* owner_ = nullptr;
  value_id id_;
};

/// The inputs and bodies of an op, as passed to a decomposition or a rule.
class call {
 public:
  /// The last `capture_count` of `inputs` are the outer values that `bodies` capture.
  call(builder& owner, values inputs, const vec<core_graph>& bodies = operands({}).bodies(), size_t capture_count = 0)
      : owner_(&owner), inputs_(std::move(inputs)), bodies_(&bodies), capture_count_(capture_count) {}
  /// Refers to the inputs and bodies of `node`, which belongs to the graph of `owner`.
  call(builder& owner, const core_node& node) : call(owner, {}, node.bodies, node.captures) {
    inputs_.reserve(node.inputs.size());
    for (const value_id input : node.inputs) inputs_.emplace_back(owner, input);
  }

  /// Returns the builder to which new nodes are added.
  builder& owner() const { return *owner_; }
  /// Returns the number of inputs, excluding captures.
  size_t size() const { return inputs_.size() - capture_count_; }
  /// Returns input `index`, or an omitted value if there is none.
  value operator[](size_t index) const { return index < size() ? inputs_[index] : value(); }
  /// Returns the inputs from index `first` on, excluding captures.
  values inputs(size_t first = 0) const {
    return {inputs_.begin() + std::min(first, size()), inputs_.begin() + size()};
  }
  /// Returns the outer values that the bodies capture.
  values captures() const { return {inputs_.begin() + size(), inputs_.end()}; }
  /// Returns the inputs followed by the captures.
  const values& inputs_and_captures() const { return inputs_; }
  /// Returns the subgraphs of a control-flow op.
  const vec<core_graph>& bodies() const { return *bodies_; }

 private:
  builder* owner_;
  values inputs_;
  const vec<core_graph>* bodies_;
  size_t capture_count_;
};

/// A `call` for a node that is already in the graph.
class node_call : public call {
 public:
  /// Refers to the node `id` in the graph of `owner`.
  node_call(builder& owner, node_id id);

  /// Returns the node.
  const core_node& node() const { return *node_; }
  /// Returns output `index` of the node.
  value output(std::uint32_t index = 0) const { return {owner(), {id_, index}}; }
  /// Returns the node's op if it is an `Op`, or else null.
  template <class Op>
  const Op* as() const {
    return node_->op.as<Op>();
  }

 private:
  const core_node* node_;
  node_id id_;
};

}  // namespace nnx

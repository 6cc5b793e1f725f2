#pragma once

#include <algorithm>
#include <cstdint>
#include <nnx/ir/value.hpp>
#include <string>
#include <utility>

// Include <nnx/ir/builder.hpp> to use `builder`. `builder::add` is defined there, because it needs type inference and
// evaluation, which themselves use a builder for decompositions.
namespace nnx {

/// Which ops a `builder` evaluates as they are added.
enum class folding : std::uint8_t {
  /// Every op becomes a node.
  none,
  /// Shape arithmetic and other small constant expressions become constants as they are built.
  small,
  /// Every op is evaluated immediately. This is how an op without a kernel is evaluated.
  all,
};

/// Appends typed nodes to a core graph.
class builder {
 public:
  /// Appends to `target`. With `outer`, `target` is a body, and the values of outer builders that it uses become
  /// captures.
  explicit builder(core_graph& target, folding mode = folding::small, builder* outer = nullptr)
      : source(outer != nullptr ? outer->source : nullptr), target_(&target), mode_(mode), outer_(outer) {}
  builder(const builder&) = delete;
  builder& operator=(const builder&) = delete;

  /// The source location that new nodes receive.
  source_location_ptr source;
  /// The budget for evaluation. It must be set if the mode is `folding::all`.
  budget* remaining_budget = nullptr;

  /// Returns the graph under construction.
  core_graph& target() const { return *target_; }
  /// Returns the number of outer builders.
  int depth() const { return outer_ != nullptr ? outer_->depth() + 1 : 0; }
  /// Returns the captured outer values, in the order of the trailing inputs of the body.
  const values& get_captures() const { return captured_; }

  /// Adds a graph input.
  value input(std::string name, const fact& info) { return {*this, target_->add_input(std::move(name), info)}; }
  /// Adds a constant.
  value constant(const tensor& content) { return {*this, target_->add_constant(content)}; }
  /// Adds a 1-D `i64` constant.
  value make_i64_list(const integers& numbers) { return constant(tensor::list(numbers)); }
  /// Adds a scalar constant of type `element`.
  value make_scalar(double number, element_type element) { return constant(tensor::scalar(number).as(element)); }
  /// Adds a graph output.
  void output(std::string name, value result) { target_->add_output({std::move(name), capture(result).id()}); }

  /// Adds a node, infers its output types and returns its outputs. Depending on the folding mode, it may return
  /// constants or existing values instead. The last `capture_count` of `inputs` are the captures of `bodies`.
  values add(const op& operation, values inputs, vec<core_graph> bodies = {}, size_t capture_count = 0);

  /// Adds a node whose outputs are described by `results`, without type inference or folding.
  values add_typed(const op& operation, const values& inputs, facts results, vec<core_graph> bodies = {},
                   size_t capture_count = 0) {
    core_node new_node{.op = operation,
                       .bodies = std::move(bodies),
                       .captures = static_cast<std::uint32_t>(capture_count),
                       .source = source};
    new_node.inputs.reserve(inputs.size());
    for (const value& input : inputs) new_node.inputs.push_back(capture(input).id());
    for (fact& result : results) new_node.outputs.push_back({{}, std::move(result)});
    return get_outputs(target_->add(std::move(new_node)));
  }

  /// Returns the outputs of the node `id`.
  values get_outputs(node_id id) {
    values outputs;
    for (value_id output_id{id, 0}; output_id.port < (*target_)[id].outputs.size(); ++output_id.port)
      outputs.emplace_back(*this, output_id);
    return outputs;
  }

  /// Returns the value that represents `x` in this builder's graph. A small constant of an outer graph is copied; any
  /// other outer value becomes a capture.
  value capture(value x) {
    if (!x || &x.owner() == this) return x;
    if (outer_ == nullptr)
      fail_internal("a value of type ", x.known().type(), " is used outside the graph that defines it");
    x = outer_->capture(x);
    if (x.is_constant() && x.known().is_small()) return constant(x.constant());
    const auto index = std::ranges::find(captured_, x) - captured_.begin();
    if (index < std::ssize(captured_)) return {*this, (target_->inputs().end() - std::ssize(captured_) + index)->value};
    captured_.push_back(x);
    return input({}, x.known());
  }

 private:
  values add_constants(const tensors& contents) {
    values results;
    for (const tensor& content : contents) results.push_back(constant(content));
    return results;
  }

  core_graph* target_;
  folding mode_;
  builder* outer_;
  values captured_;
};

inline node_call::node_call(builder& owner, node_id id)
    : call(owner, owner.target()[id]), node_(&owner.target()[id]), id_(id) {}

inline const core_node& value::producer() const { return owner().target()[id_.node]; }

/// Adds an op to the innermost graph that defines one of `inputs`, and returns all of its outputs.
inline values make_all(const op& operation, values inputs) {
  builder* innermost = nullptr;
  for (const value& input : inputs) {
    if (input && (innermost == nullptr || input.owner().depth() > innermost->depth())) innermost = &input.owner();
  }
  if (innermost == nullptr) fail(escape_control_characters(operation.name()), ": a required input is missing");
  return innermost->add(operation, std::move(inputs));
}

/// As `make_all`, but returns only the first output.
inline value make(const op& operation, values inputs) { return make_all(operation, std::move(inputs)).front(); }

/// Returns a scalar constant with the element type of `prototype`.
inline value make_scalar_like(value prototype, double number) {
  return prototype.owner().make_scalar(number, prototype.element());
}

}  // namespace nnx

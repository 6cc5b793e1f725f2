#pragma once

#include <algorithm>
#include <nnx/ops/control.hpp>

namespace nnx::lowering {

/// The body of an `ops::loop` as values, and their relation to the values outside the loop.
class loop_body {
 public:
  explicit loop_body(const node_call& loop) : loop_(loop), graph_(loop.bodies()[0]), builder_(graph_) {}

  /// Output `index` of the body, where 0 is the first carried value.
  value get_result(size_t index) { return {builder_, graph_.outputs()[1 + index].value}; }
  /// The input of the body for carried value `index`.
  value get_state(size_t index) { return {builder_, graph_.inputs()[first_state_input + index].value}; }
  size_t get_state_count() const { return loop_.as<ops::loop>()->carried_count; }

  bool is_state(value x) const {
    const size_t index = find_input(x);
    return index >= first_state_input && index < first_state_input + get_state_count();
  }
  value get_initial_value(value state) const { return loop_[find_input(state)]; }
  value get_next_value(value state) { return get_result(find_input(state) - first_state_input); }

  /// Computes `x` outside the loop, if it is a constant or a capture, possibly behind a cast or a dequantize op.
  value hoist_invariant(value x, int max_depth = 2) const {
    if (x.is_constant()) return loop_.owner().constant(x.constant());
    if (x.producer().kind == role::input)
      return find_input(x) < loop_.size() ? value() : loop_.inputs_and_captures()[find_input(x)];
    if (max_depth == 0 || !is_one_of(x.producer().op.name(), "cast dequantize")) return {};
    values inputs = call(x.owner(), x.producer()).inputs();
    for (value& input : inputs) {
      if (!input) continue;
      input = hoist_invariant(input, max_depth - 1);
      if (!input) return {};
    }
    return make(x.producer().op, inputs);
  }

  /// If the matrix `x` is the item of a sequence at the iteration index, returns that sequence with the time axis
  /// first.
  value find_sequence(value x) const {
    const auto* gather = x.get_producer_as<ops::gather>();
    if (gather == nullptr || x.rank() != 2) return {};
    value index = x.input(1);
    if (index.get_producer_as<ops::cast>() != nullptr && index.element() == element_type::i32) index = index.input(0);
    const value sequence = find_input(index) == 0 ? hoist_invariant(x.input(0)) : value();
    return sequence ? move_axis(sequence, gather->axis, 0) : value();
  }

 private:
  static constexpr size_t first_state_input = 2;

  /// Returns the number of inputs if `x` is not one.
  size_t find_input(value x) const {
    return std::ranges::find(graph_.inputs(), x.id(), &port::value) - graph_.inputs().begin();
  }

  const node_call& loop_;
  core_graph graph_;
  builder builder_;
};

}  // namespace nnx::lowering

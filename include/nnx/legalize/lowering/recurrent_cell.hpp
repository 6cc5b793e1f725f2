#pragma once

#include <algorithm>
#include <nnx/legalize/lowering/loop_body.hpp>
#include <nnx/ops/recurrent.hpp>
#include <optional>
#include <utility>

/// Matches the body of a loop against the equations of an LSTM, GRU or simple recurrent cell.
namespace nnx::lowering {

/// `input * transpose(input_weights) + state * transpose(recurrence) + bias + remainder`, where any term may be absent.
/// The weights and the bias are values outside the loop, and the others are values of its body.
struct affine_form {
  value input{};
  value input_weights{};
  value state{};
  value recurrence{};
  value bias{};
  value remainder{};
};

struct gate_activation {
  gate_function function = gate_function::sigmoid;
  float alpha = 0;
  float beta = 0;

  bool operator==(const gate_activation&) const = default;
};

/// One time step of `ops::recurrent`.
struct recurrent_cell {
  cell_type type = cell_type::simple;
  /// The activations and the gates are in the order of `ops::recurrent`.
  vec<gate_activation> activations{};
  vec<affine_form> gates{};
  bool linear_before_reset = false;
  /// With `linear_before_reset`, the bias of the last gate that the reset gate scales.
  value recurrence_bias{};
  /// For an LSTM, the input of the body that holds the cell state, and the value that the step computes for it.
  value cell_state{};
  value next_cell_state{};
};

/// Finds the cell that computes a new value of the carried matrix `hidden`. The sums may be in any order, and the gates
/// may share matrix products in any way.
class cell_matcher {
 public:
  cell_matcher(const loop_body& body, value hidden) : body_(body), hidden_(hidden), size_(hidden.size(1).value()) {}

  std::optional<recurrent_cell> match_cell(value next_hidden) const {
    std::optional<recurrent_cell> cell = match_lstm(next_hidden);
    if (!cell) cell = match_gru(next_hidden);
    if (const auto only_gate = cell ? std::nullopt : match_plain_gate(next_hidden))
      cell = recurrent_cell{cell_type::simple, {only_gate->activation}, {only_gate->sum}};
    const auto has_same_input = [&](const affine_form& sum) { return sum.input == cell->gates[0].input; };
    return cell && std::ranges::all_of(cell->gates, has_same_input) ? cell : std::nullopt;
  }

 private:
  struct gate {
    gate_activation activation;
    affine_form sum;
  };

  /// `size_` columns of `matrix`, from `offset` on.
  struct column_range {
    value matrix;
    int64_t offset;
  };

  /// The operands of a commutative op in both orders, or no pairs if another op produces `y`.
  static vec<std::pair<value, value>> list_operand_orders(const ops::binary& operation, value y) {
    if (!operation.made(y)) return {};
    return {{y.input(0), y.input(1)}, {y.input(1), y.input(0)}};
  }

  /// Returns `x` if `y` is `x * factor`.
  static value find_cofactor(value y, value factor) {
    for (const auto& [first, second] : list_operand_orders(ops::mul, y)) {
      if (first == factor) return second;
    }
    return {};
  }

  static std::optional<gate_activation> match_activation(value y) {
    if (ops::sigmoid.made(y)) return gate_activation{gate_function::sigmoid};
    if (ops::tanh.made(y)) return gate_activation{gate_function::tanh};
    if (ops::relu.made(y)) return gate_activation{gate_function::relu};
    if (const auto* sigmoid = y.get_producer_as<ops::hard_sigmoid>())
      return gate_activation{gate_function::hard_sigmoid, sigmoid->slope, sigmoid->offset};
    return std::nullopt;
  }

  /// Follows `columns` back through splits and slices.
  static column_range trace_columns(column_range columns) {
    for (;; columns.matrix = columns.matrix.input(0)) {
      const value y = columns.matrix;
      const auto* split = y.get_producer_as<ops::split>();
      const auto* slice = y.get_producer_as<ops::slice>();
      if (y.rank() != 2) return columns;
      if (split != nullptr && split->axis == 1) {
        for (std::uint32_t part = 0; part < y.id().port; ++part)
          columns.offset += y.producer().outputs[part].known.size(1).value();
      } else if (slice != nullptr && slice->axes == integers{1} && slice->steps == integers{1}) {
        const int64_t start = y.input(1).to_integers()[0];
        columns.offset += nnx::detail::slice_range(y.input(0).size(1).value(), start, slice_to_end, 1).first;
      } else {
        return columns;
      }
    }
  }

  bool has_state_shape(value x) const { return x.rank() == 2 && x.size(1) == size_; }

  /// Adds `x * transpose(weights)` to `sum`. Returns false if `sum` already has such a term.
  bool add_product(affine_form& sum, value x, value weights) const {
    const auto* concat = x.get_producer_as<ops::concat>();
    if (concat == nullptr || concat->axis != 1) return add_operand(sum, x, weights);
    int64_t offset = 0;
    for (const value& part : call(x.owner(), x.producer()).inputs()) {
      const int64_t end = offset + part.size(1).value();
      if (!add_operand(sum, part, make_slice(weights, 1, std::exchange(offset, end), end))) return false;
    }
    return true;
  }

  bool add_operand(affine_form& sum, value x, value weights) const {
    const bool is_input = !!body_.find_sequence(x);
    (is_input ? sum.input_weights : sum.recurrence) = weights;
    return !std::exchange(is_input ? sum.input : sum.state, x);
  }

  /// Adds `columns` to `sum`, and appends the terms that remain to be added to `pending`. Returns whether they fit.
  bool add_term(affine_form& sum, const column_range& columns, vec<column_range>& pending) const {
    const auto& [y, offset] = columns;
    if (const value bias = body_.hoist_invariant(y)) {
      if (bias.rank() > 2 || (bias.rank() == 2 && bias.size(0) != 1)) return false;
      const value row = make_reshape(bias, {-1});
      const value term = row.size(0) == 1 ? make_expand(row, {size_}) : make_slice(row, 0, offset, offset + size_);
      sum.bias = sum.bias ? sum.bias + term : term;
      return true;
    }
    if (y.rank() != 2 || y.size(1).value() < offset + size_) return false;
    if (ops::add.made(y)) {
      pending.append({{y.input(0), offset}, {y.input(1), offset}});
      return true;
    }
    const auto* matmul = y.get_producer_as<ops::matmul>();
    if (matmul == nullptr) return has_state_shape(y) && !std::exchange(sum.remainder, y);
    const value weights = body_.hoist_invariant(y.input(1));
    if (!weights || weights.rank() != 2 || matmul->transpose_a) return false;
    if (y.input(2)) pending.push_back({y.input(2), offset});
    const value rows = matmul->transpose_b ? weights : make_transpose(weights, {1, 0});
    return add_product(sum, y.input(0), make_slice(rows, 0, offset, offset + size_));
  }

  std::optional<affine_form> match_affine_form(const column_range& columns) const {
    // Sums that share operands can have exponentially many terms.
    constexpr int max_term_count = 32;
    affine_form sum;
    vec<column_range> pending{columns};
    for (int term_count = 0; !pending.empty(); ++term_count) {
      const column_range term = trace_columns(pending.back());
      pending.pop_back();
      if (term_count == max_term_count || !add_term(sum, term, pending)) return std::nullopt;
    }
    return sum;
  }

  /// Matches an activation of a sum that has a term for the input of the time step.
  std::optional<gate> match_gate(value y) const {
    if (!y || !has_state_shape(y)) return std::nullopt;
    const auto [activated, offset] = trace_columns({y, 0});
    const auto activation = match_activation(activated);
    const auto sum = activation ? match_affine_form({activated.input(0), offset}) : std::nullopt;
    return sum && sum->input ? std::optional(gate{*activation, *sum}) : std::nullopt;
  }

  /// The same for a gate whose only other operand is the hidden state.
  std::optional<gate> match_plain_gate(value y) const {
    const auto result = match_gate(y);
    return result && result->sum.state == hidden_ && !result->sum.remainder ? result : std::nullopt;
  }

  /// Matches `output_gate * activation(next_cell_state)`.
  std::optional<recurrent_cell> match_lstm(value next_hidden) const {
    for (const auto& [output, activated] : list_operand_orders(ops::mul, next_hidden)) {
      const auto output_gate = match_plain_gate(output);
      const auto activation = match_activation(activated);
      if (!output_gate || !activation) continue;
      for (const auto& [retained, added] : list_operand_orders(ops::add, activated.input(0))) {
        auto cell = match_cell_state_update(retained, added, *output_gate);
        if (!cell) continue;
        cell->activations.push_back(*activation);
        cell->next_cell_state = activated.input(0);
        return cell;
      }
    }
    return std::nullopt;
  }

  /// Matches `forget_gate * cell_state` and `input_gate * candidate`.
  std::optional<recurrent_cell> match_cell_state_update(value retained, value added, const gate& output_gate) const {
    if (!ops::mul.made(retained)) return std::nullopt;
    const value cell_state = retained.input(body_.is_state(retained.input(0)) ? 0 : 1);
    const auto forget_gate = match_plain_gate(find_cofactor(retained, cell_state));
    if (!body_.is_state(cell_state) || !has_state_shape(cell_state) || !forget_gate ||
        forget_gate->activation != output_gate.activation)
      return std::nullopt;
    for (const auto& [first, second] : list_operand_orders(ops::mul, added)) {
      const auto input_gate = match_plain_gate(first);
      const auto candidate = match_plain_gate(second);
      if (!input_gate || !candidate || input_gate->activation != output_gate.activation) continue;
      return recurrent_cell{.type = cell_type::lstm,
                            .activations = {output_gate.activation, candidate->activation},
                            .gates = {input_gate->sum, output_gate.sum, forget_gate->sum, candidate->sum},
                            .cell_state = cell_state};
    }
    return std::nullopt;
  }

  /// Matches `update * hidden + (1 - update) * candidate`, or the equal `update * (hidden - candidate) + candidate`.
  std::optional<recurrent_cell> match_gru(value next_hidden) const {
    for (const auto& [retained, added] : list_operand_orders(ops::add, next_hidden)) {
      for (const auto& [update, operand] : list_operand_orders(ops::mul, retained)) {
        if (is_difference(operand, hidden_, added)) return match_gru_gates(update, added);
        for (const auto& [complement, candidate] : list_operand_orders(ops::mul, added)) {
          if (operand == hidden_ && is_complement(complement, update)) return match_gru_gates(update, candidate);
        }
      }
    }
    return std::nullopt;
  }

  static bool is_difference(value y, value a, value b) {
    return ops::sub.made(y) && y.input(0) == a && y.input(1) == b;
  }
  static bool is_complement(value y, value x) {
    return ops::sub.made(y) && y.rank() == 2 && y.input(0).get_scalar() == 1 && y.input(1) == x;
  }

  std::optional<recurrent_cell> match_gru_gates(value update, value candidate) const {
    const auto update_gate = match_plain_gate(update);
    auto candidate_gate = match_gate(candidate);
    if (!update_gate || !candidate_gate) return std::nullopt;
    affine_form& sum = candidate_gate->sum;
    recurrent_cell cell{.type = cell_type::gru, .linear_before_reset = !!sum.remainder};
    std::optional<gate> reset_gate;
    if (sum.state && !sum.remainder) reset_gate = match_plain_gate(find_cofactor(sum.state, hidden_));
    for (const auto& [reset, product] : list_operand_orders(ops::mul, sum.state ? value() : sum.remainder)) {
      const auto projection = match_affine_form({product, 0});
      if (!projection || projection->state != hidden_ || projection->input || projection->remainder) continue;
      reset_gate = match_plain_gate(reset);
      sum.recurrence = projection->recurrence;
      cell.recurrence_bias = projection->bias;
    }
    if (!reset_gate || reset_gate->activation != update_gate->activation) return std::nullopt;
    cell.activations = {update_gate->activation, candidate_gate->activation};
    cell.gates = {update_gate->sum, reset_gate->sum, sum};
    return cell;
  }

  const loop_body& body_;
  value hidden_;
  int64_t size_;
};

}  // namespace nnx::lowering

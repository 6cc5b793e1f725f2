#pragma once

#include <algorithm>
#include <cstdint>
#include <nnx/ops/activation.hpp>
#include <nnx/ops/control.hpp>
#include <nnx/ops/matmul.hpp>
#include <string_view>
#include <utility>

namespace nnx {

/// The cell of `ops::recurrent`. `simple` is an Elman RNN.
enum class cell_type : std::uint8_t { simple, gru, lstm };
/// The text-form spellings of `cell_type`, in declaration order.
constexpr std::string_view get_enum_names(cell_type /*enumerator*/) { return "simple gru lstm"; }

/// The order in which `ops::recurrent` processes the time steps.
enum class direction : std::uint8_t { forward, reverse, bidirectional };
/// The text-form spellings of `direction`, in declaration order.
constexpr std::string_view get_enum_names(direction /*enumerator*/) { return "forward reverse bidirectional"; }

// clang-format off
/// An activation function of `ops::recurrent`, as ONNX defines it.
enum class gate_function : std::uint8_t {
  relu, tanh, sigmoid, affine, leaky_relu, thresholded_relu, scaled_tanh, hard_sigmoid, elu, softsign, softplus
};
// clang-format on
/// The text-form spellings of `gate_function`, in declaration order.
constexpr std::string_view get_enum_names(gate_function /*function*/) {
  return "relu tanh sigmoid affine leaky_relu thresholded_relu scaled_tanh hard_sigmoid elu softsign softplus";
}

namespace detail {

inline value apply_gate_function(value x, gate_function function, float alpha = 0, float beta = 0) {
  switch (function) {
    case gate_function::relu: return ops::relu(x);
    case gate_function::tanh: return ops::tanh(x);
    case gate_function::sigmoid: return ops::sigmoid(x);
    case gate_function::affine: return x * alpha + beta;
    case gate_function::leaky_relu: return make(ops::leaky_relu{alpha}, {x});
    case gate_function::thresholded_relu: return where(x > alpha, x, make_scalar_like(x, 0));
    case gate_function::scaled_tanh: return ops::tanh(x * beta) * alpha;
    case gate_function::hard_sigmoid: return make(ops::hard_sigmoid{alpha, beta}, {x});
    case gate_function::elu: return make(ops::elu{alpha}, {x});
    case gate_function::softsign: return x / (ops::abs(x) + 1);
    default: return ops::softplus(x);
  }
}

}  // namespace detail

namespace ops {

/// `recurrent(x, weights, recurrence, biases?, lengths?, hidden?, cell_state?, peepholes?)` is an RNN, GRU or LSTM
/// layer, as ONNX defines them. `size` is the hidden size. All operands except `lengths` have one floating-point type.
///
/// - `x`: [time, batch, features]
/// - `weights`: [directions, gates * size, features]
/// - `recurrence`: [directions, gates * size, size]
/// - `biases`: [directions, 2 * gates * size], the input biases followed by the recurrence biases
/// - `lengths`: integer [batch], the length of each sequence
/// - `hidden`, `cell_state`: [directions, batch, size], the initial states, by default zeros
/// - `peepholes`: [directions, 3 * size], for the input, output and forget gates of an LSTM
///
/// The gate order is input, output, forget, candidate for an LSTM, and update, reset, candidate for a GRU. The outputs
/// are the hidden state of every time step [time, directions, batch, size], the final hidden state and, for an LSTM,
/// the final cell state.
struct recurrent {
  static constexpr std::string_view name = "recurrent";
  /// The cell type. Text form: `unit`.
  cell_type cell = cell_type::simple;
  /// The order in which the time steps are processed. Text form: `way`.
  nnx::direction direction = nnx::direction::forward;
  /// The activation functions of each direction: one for a simple cell; those of the gates and the candidate for a GRU;
  /// and those of the gates, the candidate and the output for an LSTM.
  vec<gate_function> functions{};
  /// The `alpha` parameter of each of `functions`.
  vec<float> alphas{};
  /// The `beta` parameter of each of `functions`.
  vec<float> betas{};
  /// If positive, the inputs of the gate and candidate activations are clipped to this magnitude. Text form: `limit`.
  float clip_threshold = 0;
  /// Whether a GRU applies its reset gate after the recurrence product instead of before it.
  /// Text form: `reset_after_product`.
  bool linear_before_reset = false;
  /// Whether the forget gate of an LSTM is one minus its input gate.
  bool coupled_forget = false;

  void attributes(attribute_visitor& visit) {
    visit("unit", cell)("way", direction)("functions", functions)("alphas", alphas)("betas", betas);
    visit("limit", clip_threshold);
    visit("reset_after_product", linear_before_reset)("coupled_forget", coupled_forget);
  }

  int64_t direction_count() const { return direction == direction::bidirectional ? 2 : 1; }
  int64_t gate_count() const {
    if (cell == cell_type::lstm) return 4;
    return cell == cell_type::gru ? 3 : 1;
  }
  int64_t functions_per_direction() const { return static_cast<int64_t>(cell) + 1; }

  facts infer(const operands& in) const {
    const dims x = in[0].has_rank() ? in[0].shape() : make_unknown_dims(3);
    if (x.size() != 3) fail("recurrent: the input has rank ", x.size(), "; expected 3");
    check_operand_rank(in[1], 3, "recurrent: weights");
    check_operand_rank(in[2], 3, "recurrent: recurrence");
    const size_t function_count = direction_count() * functions_per_direction();
    if (functions.size() != function_count || alphas.size() != function_count || betas.size() != function_count) {
      fail("recurrent: there are ", functions.size(), " activations, ", alphas.size(), " alphas and ", betas.size(),
           " betas; expected ", function_count, " of each");
    }
    const dim& size = in[2].size(2);
    require_same_size(x[2], in[1].size(2), "the features of the input and the weights");
    require_same_size(in[1].size(0), direction_count(), "the directions of the layer and its weights");
    require_same_size(in[1].size(1), size * gate_count(), "the gates of the layer and its weights");
    facts results(cell == cell_type::lstm ? 3 : 2, {in[0].element, dims{direction_count(), x[1], size}});
    results[0].optional_shape = {x[0], direction_count(), x[1], size};
    return results;
  }

  dim count_macs(const operands& in, const fact& output) const {
    return product(output.shape()) * gate_count() * (in[1].size(2) + in[2].size(2));
  }

  values decompose(const call& in) const {
    vec<values> outputs_by_direction(cell == cell_type::lstm ? 3 : 2);
    for (int64_t direction_index = 0; direction_index < direction_count(); ++direction_index) {
      const values results = decompose_direction(in, direction_index);
      for (size_t i = 0; i < outputs_by_direction.size(); ++i) outputs_by_direction[i].push_back(results[i]);
    }
    values results;
    for (const values& outputs : outputs_by_direction) results.push_back(make_stack(outputs, results.empty() ? 1 : 0));
    return results;
  }

 private:
  /// The index of an activation among the `functions` of one direction. A simple cell has only the first.
  enum class activation_slot : std::uint8_t { gate, candidate, output };

  /// The operands of one direction that every time step uses.
  struct cell_weights {
    int64_t direction_index;
    value recurrence;
    value recurrence_bias;
    value peepholes;
  };

  value apply_activation(const cell_weights& weights, activation_slot slot, value x) const {
    const size_t index = weights.direction_index * functions_per_direction() + std::to_underlying(slot);
    if (clip_threshold > 0 && slot != activation_slot::output) x = clipped(x, -clip_threshold, clip_threshold);
    return apply_gate_function(x, functions[index], alphas[index], betas[index]);
  }

  values make_lstm_step(const cell_weights& weights, value projected_input, value hidden, value cell_state) const {
    const values sums =
        make_even_split(projected_input + dense(hidden, weights.recurrence, weights.recurrence_bias), 1, 4);
    const values peepholes = weights.peepholes ? make_even_split(weights.peepholes, 0, 3) : values();
    const auto make_gate = [&](size_t index, value peephole_input) {
      return apply_activation(weights, activation_slot::gate,
                              peepholes.empty() ? sums[index] : sums[index] + peepholes[index] * peephole_input);
    };
    const value input_gate = make_gate(0, cell_state);
    const value forget_gate = coupled_forget ? 1 - input_gate : make_gate(2, cell_state);
    const value retained_state = forget_gate * cell_state;
    const value next_cell_state =
        retained_state + input_gate * apply_activation(weights, activation_slot::candidate, sums[3]);
    const value output_gate = make_gate(1, next_cell_state);
    return {output_gate * apply_activation(weights, activation_slot::output, next_cell_state), next_cell_state};
  }

  value make_gru_step(const cell_weights& weights, value projected_input, value hidden) const {
    const values inputs = make_even_split(projected_input, 1, 3);
    const values matrices = make_even_split(weights.recurrence, 0, 3);
    const values biases = weights.recurrence_bias ? make_even_split(weights.recurrence_bias, 0, 3) : values(3);
    const auto project_state = [&](size_t gate, value x) { return dense(x, matrices[gate], biases[gate]); };
    const value update_gate = apply_activation(weights, activation_slot::gate, inputs[0] + project_state(0, hidden));
    const value reset_gate = apply_activation(weights, activation_slot::gate, inputs[1] + project_state(1, hidden));
    const value projected_state =
        linear_before_reset ? reset_gate * project_state(2, hidden) : project_state(2, reset_gate * hidden);
    const value candidate = apply_activation(weights, activation_slot::candidate, inputs[2] + projected_state);
    return candidate + update_gate * (hidden - candidate);
  }

  /// Builds one time step. `state` and the result hold the hidden state and, for an LSTM, the cell state.
  values make_step(const cell_weights& weights, value projected_input, const values& state) const {
    if (cell == cell_type::lstm) return make_lstm_step(weights, projected_input, state[0], state[1]);
    if (cell == cell_type::gru) return {make_gru_step(weights, projected_input, state[0])};
    return {apply_activation(weights, activation_slot::gate,
                             projected_input + dense(state[0], weights.recurrence, weights.recurrence_bias))};
  }

  /// Builds the loop of one direction, and returns the outputs of the op without their direction axis.
  values decompose_direction(const call& in, int64_t direction_index) const {
    const value x = in[0];
    const value input_weights = in[1];
    const value recurrence = in[2];
    const value all_biases = in[3];
    const value sequence_lengths = in[4];
    const values initial_states = cell == cell_type::lstm ? values{in[5], in[6]} : values{in[5]};
    const value peepholes = in[7];
    const auto select_direction = [&](value operand) {
      return operand ? make_gather_item(operand, 0, direction_index) : value();
    };
    const bool is_reversed = direction == direction::reverse || direction_index == 1;
    const values biases = all_biases ? make_even_split(select_direction(all_biases), 0, 2) : values(2);
    const cell_weights weights{direction_index, select_direction(recurrence), biases[1], select_direction(peepholes)};
    const value projected = dense(x, select_direction(input_weights), biases[0]);
    const value last_time = reshape_to_scalar(make_dim(x, 0)) - 1;
    values initial;
    for (const value& state : initial_states) {
      initial.push_back(state ? select_direction(state)
                              : make_expand(make_scalar_like(x, 0), {make_dim(x, 1), make_dim(recurrence, 2)}));
    }
    // A time step beyond a sequence's length keeps the state and outputs zeros, which is correct in both directions.
    const value lengths =
        sequence_lengths ? make_unsqueeze(cast_to(sequence_lengths, element_type::f32), {1}) : value();
    values results = counted_loop(make_dim(x, 0), initial, [&](value iteration, const values& state) {
      const value time = is_reversed ? last_time - iteration : iteration;
      values next = make_step(weights, make_gather(projected, 0, time), state);
      next.push_back(next[0]);
      const value is_active = lengths ? cast_to(time, element_type::f32) < lengths : value();
      for (size_t i = 0; is_active && i < next.size(); ++i)
        next[i] = where(is_active, next[i], i < state.size() ? state[i] : make_scalar_like(state[0], 0));
      return next;
    });
    for (size_t i = 0; lengths && i < initial.size(); ++i)
      results[i] = where(lengths > 0, results[i], make_scalar_like(results[i], 0));
    // The loop returns its scan output last, but the op returns it first.
    std::ranges::rotate(results, results.end() - 1);
    if (is_reversed) results[0] = make_reverse(results[0], 0);
    return results;
  }
};

}  // namespace ops
}  // namespace nnx

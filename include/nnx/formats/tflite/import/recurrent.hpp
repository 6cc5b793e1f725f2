#pragma once

#include <algorithm>
#include <functional>
#include <nnx/formats/tflite/import/rule.hpp>

namespace nnx::formats::tflite {

/// Maps an input and the state to the next state. The first state tensor is also the output.
using cell_function = std::function<values(value, const values&)>;

enum class time_direction : std::uint8_t { forward, backward };

/// The operands of one direction of an LSTM, as offsets from its first weight.
struct lstm_operand {
  /// Each group of weights has an entry for each gate, in this order. The cell gate has no peephole.
  enum : std::uint8_t { input_gate, forget_gate, cell_gate, output_gate };
  enum : std::uint8_t {
    input_weights = 0,
    recurrent_weights = 4,
    input_peephole = 8,
    forget_peephole,
    output_peephole,
    biases,
    projection_weights = 15,
    projection_bias,
    count
  };
};

/// The input indices of LSTM and UNIDIRECTIONAL_SEQUENCE_LSTM. Input 0 is the sequence.
struct lstm_input {
  static constexpr size_t weights = 1;
  static constexpr size_t hidden_state = 18;
  static constexpr size_t cell_state = 19;
  static constexpr size_t layer_norm_scales = 20;
};

/// Returns no value for an absent input, which older files store as an empty tensor.
inline value get_optional_input(const source_node& node, size_t index) {
  const value x = node[index];
  return x && product(x.shape()) != 0 ? x : value();
}

/// A `limit` of 0 disables the clip.
inline value make_optional_clip(value x, double limit) { return limit > 0 ? clipped(x, -limit, limit) : x; }

/// `first_weight` is the input index at which the `lstm_operand` offsets start.
inline cell_function make_lstm_cell(const source_node& node, size_t first_weight) {
  if (node.op.get_bool("is_basic")) decline("the LSTM's kernel_type is BASIC; nnx supports only FULL");
  if (node.op.get_bool("diagonal")) decline("diagonal_recurrent_tensors is true; nnx supports only full matrices");
  return [&node, first_weight](value x, const values& state) -> values {
    constexpr double layer_norm_epsilon = 1e-8;
    const bool supports_layer_norm = node.op.name != "BIDIRECTIONAL_SEQUENCE_LSTM";
    const int64_t activation = node.op.get_int("function");
    const value previous_hidden = state[0];
    const value previous_cell = state[1];
    const auto get_operand = [&](size_t offset) { return get_optional_input(node, first_weight + offset); };
    const auto make_gate = [&](size_t gate, value peephole, value cell) {
      value sum = dense(x, get_operand(lstm_operand::input_weights + gate)) +
                  dense(previous_hidden, get_operand(lstm_operand::recurrent_weights + gate));
      if (peephole) sum = sum + peephole * cell;
      if (const value scale =
              supports_layer_norm ? get_optional_input(node, lstm_input::layer_norm_scales + gate) : value())
        sum = make_standardization(sum, {1}, layer_norm_epsilon) * scale;
      return sum + get_operand(lstm_operand::biases + gate);
    };
    const value forget_gate =
        ops::sigmoid(make_gate(lstm_operand::forget_gate, get_operand(lstm_operand::forget_peephole), previous_cell));
    // Without weights, the input gate is coupled to the forget gate.
    const value input_gate = get_operand(lstm_operand::input_weights)
                                 ? ops::sigmoid(make_gate(lstm_operand::input_gate,
                                                          get_operand(lstm_operand::input_peephole), previous_cell))
                                 : 1 - forget_gate;
    const value cell =
        make_optional_clip(forget_gate * previous_cell +
                               input_gate * apply_activation(make_gate(lstm_operand::cell_gate, {}, {}), activation),
                           node.op.real("cell_clip"));
    const value hidden =
        ops::sigmoid(make_gate(lstm_operand::output_gate, get_operand(lstm_operand::output_peephole), cell)) *
        apply_activation(cell, activation);
    const value projection = get_operand(lstm_operand::projection_weights);
    if (!projection) return {hidden, cell};
    const value projected = dense(hidden, projection, get_operand(lstm_operand::projection_bias));
    return {make_optional_clip(projected, node.op.real("projection_clip")), cell};
  };
}

/// The fully quantized LSTM is supported if it rounds only its state. The other integer kernels also round between the
/// gates, with parameters that the file does not store.
inline bool is_supported_integer_lstm(const source_node& node) {
  constexpr size_t hidden_intermediate_index = 4;
  const op& operation = node.op;
  const quantization_ptr hidden = operation.get_input_quantization(lstm_input::hidden_state);
  // There is one quantization for the output, and one for each state tensor.
  if (!hidden || operation.intermediate_quantizations.size() != hidden_intermediate_index + 1 ||
      *operation.intermediate_quantizations.back() != *hidden || operation.output_quantizations.size() != 3)
    return false;
  if (get_optional_input(node, lstm_input::weights + lstm_operand::forget_peephole) ||
      get_optional_input(node, lstm_input::weights + lstm_operand::projection_weights) ||
      get_optional_input(node, lstm_input::layer_norm_scales + lstm_operand::forget_gate))
    return false;
  return operation.output_quantizations[0] && *operation.output_quantizations[0] == *hidden &&
         operation.get_int("function") == activation_code::tanh;
}

/// Rounds each state tensor as an integer kernel does between time steps.
inline values fake_quantize_state(const source_node& node, values state) {
  for (size_t i = 0; i < state.size(); ++i) {
    if (const quantization_ptr parameters = node.op.get_output_quantization(i + 1))
      state[i] = make_dequantize(make_quantize(state[i], *parameters, node.op.output_types[i + 1]), *parameters);
  }
  return state;
}

/// Applies `cell` along the time axis of input 0, or once if that has rank 2. Returns the outputs of all time steps,
/// followed by the final state.
inline values make_recurrence(const source_node& node, const cell_function& cell, const values& initial_state,
                              time_direction direction = time_direction::forward) {
  if (node.op.state_inputs.empty()) decline("the state inputs of ", node.op.name, " must be variable tensors");
  if (!node.op.output_quantizations.empty() && !is_supported_integer_lstm(node)) {
    decline(node.op.name,
            " has quantized outputs; nnx supports that only for an LSTM without peepholes, projection or ",
            "layer normalization");
  }
  const bool is_backward = direction == time_direction::backward;
  const bool is_time_major = node.op.get_bool("time_major") || node.op.name == "LSTM";
  const value x = node[0].rank() == 2 || is_time_major ? node[0] : move_axis(node[0], 1, 0);
  values state;
  for (const value& initial : initial_state) state.push_back(make_reshape(initial, {x.size(-2).value(), -1}));
  values results;
  if (x.rank() == 2) {
    state = cell(x, state);
    results = {state[0]};
    results.append(state);
  } else {
    const value sequence = is_backward ? make_reverse(x, 0) : x;
    results = counted_loop(make_dim(x, 0), state, [&](value iteration, const values& previous_state) {
      values body_outputs = fake_quantize_state(node, cell(make_gather(sequence, 0, iteration), previous_state));
      const value scan_output = body_outputs[0];
      body_outputs.push_back(scan_output);
      return body_outputs;
    });
    // The loop returns its scan output last.
    std::ranges::rotate(results, results.end() - 1);
    if (is_backward) results[0] = make_reverse(results[0], 0);
    if (!is_time_major) results[0] = move_axis(results[0], 0, 1);
  }
  for (size_t i = 0; i < initial_state.size(); ++i)
    results[i + 1] = make_reshape(results[i + 1], initial_state[i].sizes());
  return results;
}

/// Orders the results of both directions as a bidirectional op's outputs: the sequences first, then the states.
inline values merge_directions(const source_node& node, const values& forward, const values& backward,
                               size_t auxiliary_input_index) {
  if (get_optional_input(node, auxiliary_input_index))
    decline("nnx does not support the auxiliary input (input ", auxiliary_input_index, ") of ", node.op.name);
  values results =
      node.op.get_bool("merge") ? values{make_concat({forward[0], backward[0]}, -1)} : values{forward[0], backward[0]};
  results.append(forward.begin() + 1, forward.end());
  results.append(backward.begin() + 1, backward.end());
  return results;
}

inline values import_lstm(const source_node& node) {
  return make_recurrence(node, make_lstm_cell(node, lstm_input::weights),
                         {node[lstm_input::hidden_state], node[lstm_input::cell_state]});
}

/// The inputs are the sequence, the weights of both directions, their hidden and cell states, and an auxiliary input.
inline values import_bidirectional_lstm(const source_node& node) {
  constexpr size_t backward_weights = lstm_input::weights + lstm_operand::count;
  constexpr size_t forward_state = backward_weights + lstm_operand::count;
  constexpr size_t backward_state = forward_state + 2;
  constexpr size_t auxiliary_input = backward_state + 2;
  return merge_directions(
      node,
      make_recurrence(node, make_lstm_cell(node, lstm_input::weights), {node[forward_state], node[forward_state + 1]}),
      make_recurrence(node, make_lstm_cell(node, backward_weights), {node[backward_state], node[backward_state + 1]},
                      time_direction::backward),
      auxiliary_input);
}

/// One direction of an RNN, whose four operands start at input `first_index`.
inline values make_rnn(const source_node& node, size_t first_index, time_direction direction) {
  const value input_weights = node[first_index];
  const value recurrent_weights = node[first_index + 1];
  const value bias = node[first_index + 2];
  const value initial_state = node[first_index + 3];
  const auto cell = [&](value x, const values& state) {
    return values{apply_activation(dense(x, input_weights, bias) + dense(state[0], recurrent_weights),
                                   node.op.get_int("function"))};
  };
  return make_recurrence(node, cell, {initial_state}, direction);
}

inline values import_rnn(const source_node& node) { return make_rnn(node, 1, time_direction::forward); }

inline values import_bidirectional_rnn(const source_node& node) {
  constexpr size_t forward_operands = 1;
  constexpr size_t backward_operands = 5;
  constexpr size_t auxiliary_input = 9;
  return merge_directions(node, make_rnn(node, forward_operands, time_direction::forward),
                          make_rnn(node, backward_operands, time_direction::backward), auxiliary_input);
}

/// The state has the most recent responses of each filter. A call shifts in a new response, and returns a weighted sum
/// over time and over each group of `rank` filters.
inline values import_svdf(const source_node& node) {
  if (!node.op.output_quantizations.empty()) decline("SVDF has quantized outputs; nnx supports only float outputs");
  const value x = node[0];
  const value feature_weights = node[1];
  const value time_weights = node[2];
  const value bias = node[3];
  const value previous_state = node[4];
  const int64_t batch_size = x.size(0).value();
  const value history =
      make_slice(make_reshape(previous_state, {batch_size, time_weights.size(0).value(), -1}), 2, 1, slice_to_end);
  const value state = make_concat({history, make_unsqueeze(dense(x, feature_weights), {2})}, 2);
  const int64_t group_size = checked_multiply(node.op.get_int("rank"), time_weights.size(1).value());
  const value sums =
      reduced(reducer::sum, make_reshape(state * time_weights, {batch_size, -1, group_size}), {2}, /*keep_dims=*/false);
  return {apply_activation(bias ? sums + bias : sums, node.op.get_int("function")),
          make_reshape(state, previous_state.sizes())};
}

inline void add_recurrent_rules(import_table& table) {
  table.add({
      {"LSTM", import_lstm},
      {"UNIDIRECTIONAL_SEQUENCE_LSTM", import_lstm},
      {"BIDIRECTIONAL_SEQUENCE_LSTM", import_bidirectional_lstm},
      {"RNN", import_rnn},
      {"UNIDIRECTIONAL_SEQUENCE_RNN", import_rnn},
      {"BIDIRECTIONAL_SEQUENCE_RNN", import_bidirectional_rnn},
      {"SVDF", import_svdf},
  });
}

}  // namespace nnx::formats::tflite

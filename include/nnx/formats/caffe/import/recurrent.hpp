#pragma once

#include <algorithm>
#include <nnx/formats/caffe/import/rule.hpp>
#include <nnx/ops/control.hpp>

/// Caffe's recurrent layers have a bottom `cont` of shape [steps, streams]. A 0 in it resets that stream's state at
/// that step. No other format's recurrent op has such an input, so the layers become loops.
namespace nnx::formats::caffe {

/// Returns the next hidden state and cell state. `gates` holds the input, forget, output and candidate gates.
inline values make_lstm_step(value gates, value cell_state, value cont) {
  const values split_gates = make_even_split(gates, -1, 4);
  const value input_gate = split_gates[0];
  const value forget_gate = split_gates[1];
  const value output_gate = split_gates[2];
  const value candidate = split_gates[3];
  const value next_cell_state =
      cont * ops::sigmoid(forget_gate) * cell_state + ops::sigmoid(input_gate) * ops::tanh(candidate);
  return {ops::sigmoid(output_gate) * ops::tanh(next_cell_state), next_cell_state};
}

/// The tops are the cell state and then the hidden state.
inline values import_lstm_unit(const source_layer& layer) {
  layer.preserve_source_op();
  const value cell_state = layer[0];
  const value gates = layer[1];
  const value cont = layer[2];
  const values state = make_lstm_step(gates, cell_state, make_unsqueeze(cont, {2}));
  return {state[1], state[0]};
}

/// Whether `cont` is a constant whose first step is all zeros, so that the state of the previous call has no effect.
inline bool resets_every_stream(const fact& cont) {
  if (!cont.constant || cont.size(0) == 0) return false;
  const vec<float> first_step = cont.constant.materialize().slice_rows(0, 1).to_vector<float>();
  return std::ranges::all_of(first_step, [](float flag) { return flag == 0; });
}

enum class recurrent_kind : std::uint8_t { lstm, rnn };

/// The bottoms are the sequence, `cont`, an optional static input that every step shares, and with `expose_hidden` the
/// initial states.
inline values import_recurrent(const source_layer& layer, recurrent_kind kind) {
  layer.preserve_source_op();
  const bool is_lstm = kind == recurrent_kind::lstm;
  const text_message parameters = layer.get_parameters("recurrent");
  const int64_t hidden_size = parameters.get_positive_int("num_output");
  const int64_t gate_size = is_lstm ? 4 * hidden_size : hidden_size;
  const size_t state_count = is_lstm ? 2 : 1;
  const size_t exposed_state_count = parameters.get_bool("expose_hidden") ? state_count : 0;
  const size_t min_bottom_count = 2 + exposed_state_count;
  if (layer.size() < min_bottom_count)
    fail("the layer has ", count_of(layer.size(), "bottom"), "; expected at least ", min_bottom_count);
  const value sequence = layer[0];
  const value cont = layer[1];
  if (sequence.rank() < 3) fail("bottom 0 has rank ", sequence.rank(), "; expected at least 3");
  if (cont.rank() != 2) fail("bottom 1 (cont) has rank ", cont.rank(), "; expected 2");
  if (exposed_state_count == 0 && !layer.preserves_source_ops() && !resets_every_stream(cont.known())) {
    decline("the layer keeps its state between calls, which needs a static number of streams, but cont has the shape ",
            cont.shape(), "; set the inputs' shapes with --shape, or set expose_hidden");
  }

  const auto read_input_weights = [&](value x, int64_t axis) {
    if (x.rank() < axis) fail("a bottom has rank ", x.rank(), "; expected at least ", axis);
    return layer.read_blob({gate_size, product(std::span(x.shape()).subspan(axis))});
  };
  const value input_weights = read_input_weights(sequence, 2);
  value projected_inputs = make_inner_product(sequence, 2, input_weights, layer.read_blob({gate_size}));
  if (layer.size() > min_bottom_count) {
    const value static_input = layer[2];
    projected_inputs = projected_inputs + make_inner_product(static_input, 1, read_input_weights(static_input, 1), {});
  }
  const value recurrent_weights = layer.read_blob({gate_size, hidden_size});
  const value cont_columns = make_unsqueeze(cont, {2});
  values initial_state(state_count, make_expand(make_scalar_like(sequence, 0), {make_dim(sequence, 1), hidden_size}));
  for (size_t i = 0; i < exposed_state_count; ++i)
    initial_state[i] = make_squeeze(layer[layer.size() - exposed_state_count + i], {0});

  // The loop returns the final states, and then the hidden states of all steps.
  const values loop_results = counted_loop(make_dim(sequence, 0), initial_state, [&](value step, const values& state) {
    const value step_cont = make_gather(cont_columns, 0, step);
    const value gates = make_gather(projected_inputs, 0, step) + dense(state[0] * step_cont, recurrent_weights);
    values step_results = is_lstm ? make_lstm_step(gates, state[1], step_cont) : values{ops::tanh(gates)};
    step_results.push_back(step_results[0]);
    return step_results;
  });
  values tops{loop_results.back()};
  if (!is_lstm) {
    const value output_weights = layer.read_blob({hidden_size, hidden_size});
    tops[0] = ops::tanh(make_inner_product(tops[0], 2, output_weights, layer.read_blob({hidden_size})));
  }
  for (size_t i = 0; i < exposed_state_count; ++i) tops.push_back(make_unsqueeze(loop_results[i], {0}));
  return tops;
}

inline void add_recurrent_rules(import_table& table) {
  table.add({{"LSTM", [](const source_layer& layer) { return import_recurrent(layer, recurrent_kind::lstm); }},
             {"LSTMUnit", import_lstm_unit},
             {"RNN", [](const source_layer& layer) { return import_recurrent(layer, recurrent_kind::rnn); }}});
}

}  // namespace nnx::formats::caffe

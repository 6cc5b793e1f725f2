#pragma once

#include <nnx/formats/pytorch/import/rule.hpp>

namespace nnx::formats::pytorch {

/// The core op for one layer of `node`, whose name tells the kind of cell.
inline ops::recurrent make_recurrent_op(const source_node& node, bool is_bidirectional) {
  using enum gate_function;
  ops::recurrent layer{.direction = is_bidirectional ? direction::bidirectional : direction::forward};
  vec<gate_function> functions{node.op.name.starts_with("rnn_relu") ? relu : tanh};
  if (!node.op.name.starts_with("rnn")) {
    layer.cell = node.op.name.starts_with("gru") ? cell_type::gru : cell_type::lstm;
    layer.linear_before_reset = layer.cell == cell_type::gru;
    functions = {sigmoid, tanh, tanh};
    functions.resize(layer.functions_per_direction());
  }
  for (int64_t i = 0; i < layer.direction_count(); ++i) layer.functions.append(functions);
  layer.alphas = layer.betas = vec<float>(layer.functions.size(), 0);
  return layer;
}

/// PyTorch orders an LSTM's gates as input, forget, candidate, output, and a GRU's as reset, update, candidate.
inline value reorder_gates(const ops::recurrent& layer, value weights) {
  if (layer.cell == cell_type::simple) return weights;
  const integers gate_order = layer.cell == cell_type::lstm ? integers{0, 3, 1, 2} : integers{1, 0, 2};
  const value gates = split_axis(weights, 0, {layer.gate_count(), make_dim(weights, 0) / layer.gate_count()});
  return reshape_like(make_gather(gates, 0, gate_order), weights);
}

/// Applies one layer. `parameters` has, for each direction, the two weights and optionally the two biases.
inline values apply_recurrent_layer(const ops::recurrent& layer, value x, const values& parameters,
                                    const values& initial_states) {
  const size_t count = parameters.size() / layer.direction_count();
  const auto stack_directions = [&](size_t index) {
    values directions;
    for (size_t i = index; i < parameters.size(); i += count)
      directions.push_back(reorder_gates(layer, cast_to(parameters[i], x.element())));
    return make_stack(directions, 0);
  };
  const value biases = count > 2 ? make_concat({stack_directions(2), stack_directions(3)}, 1) : value();
  values inputs{x, stack_directions(0), stack_directions(1), biases, value()};
  for (const value& state : initial_states) inputs.push_back(cast_to(state, x.element()));
  return make_all(layer, inputs);
}

inline values import_recurrent_stack(const source_node& node) {
  const double dropout = node.get_double("dropout", 0);
  const int64_t layer_count = node.get_int("num_layers");
  if (node.get_bool("train") && dropout != 0 && layer_count > 1)
    decline("train is true and dropout is ", dropout, ", so the op is random", training_hint);
  const ops::recurrent layer = make_recurrent_op(node, node.get_bool("bidirectional"));
  const values parameters = node.get_tensors("params");
  const values initial_states = node.get_tensors("hx");
  const int64_t count_per_layer = (node.get_bool("has_biases") ? 4 : 2) * layer.direction_count();
  if (std::ssize(parameters) != checked_multiply(count_per_layer, layer_count))
    decline("there are ", parameters.size(), " parameters for ", count_of(layer_count, "layer"),
            "; nnx does not support proj_size");
  const int64_t time_axis = node.get_bool("batch_first") ? 1 : 0;
  value x = move_axis(node.get_as_result("input"), time_axis, 0);
  vec<values> final_states(initial_states.size());
  for (int64_t i = 0; i < layer_count; ++i) {
    values states;
    for (const value& state : initial_states)
      states.push_back(make_slice(state, 0, i * layer.direction_count(), (i + 1) * layer.direction_count()));
    const value* first_parameter = parameters.begin() + i * count_per_layer;
    const values results =
        apply_recurrent_layer(layer, x, {first_parameter, first_parameter + count_per_layer}, states);
    x = layer.direction_count() == 1 ? make_squeeze(results[0], {1}) : merge_axes(swap_axes(results[0], 1, 2), 2, 4);
    for (size_t k = 0; k < final_states.size(); ++k) final_states[k].push_back(results[k + 1]);
  }
  values results{move_axis(x, 0, time_axis)};
  for (const values& states : final_states) results.push_back(make_concat(states, 0));
  return results;
}

/// A cell is a layer that runs for one step.
inline values import_recurrent_cell(const source_node& node) {
  values parameters{node["w_ih"], node["w_hh"]};
  if (node.has("b_ih")) parameters.append({node["b_ih"], node["b_hh"]});
  values states = node.get_tensors("hx");
  for (value& state : states) state = make_unsqueeze(state, {0});
  const values results = apply_recurrent_layer(make_recurrent_op(node, /*is_bidirectional=*/false),
                                               make_unsqueeze(node.get_as_result("input"), {0}), parameters, states);
  for (size_t i = 0; i < states.size(); ++i) states[i] = make_squeeze(results[i + 1], {0});
  return states;
}

inline void add_recurrent_rules(import_table& table) {
  add_overloads(table, {
                           {"lstm.input gru.input rnn_tanh.input rnn_relu.input", import_recurrent_stack},
                           {"lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell", import_recurrent_cell},
                       });
}

}  // namespace nnx::formats::pytorch

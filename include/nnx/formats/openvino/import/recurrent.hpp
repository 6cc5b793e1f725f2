#pragma once

#include <nnx/formats/openvino/conventions.hpp>
#include <nnx/formats/openvino/import/rule.hpp>

namespace nnx::formats::openvino {

inline ops::recurrent make_recurrent_op(const source_node& node, cell_type cell) {
  ops::recurrent recurrent{.cell = cell,
                           .direction = get_enum_attribute<direction>(node, "direction"),
                           .clip_threshold = node.op.real("clip", 0),
                           .linear_before_reset = node.op.get_bool("linear_before_reset")};
  const std::string activations = node.op.get_string("activations", "");
  const vec<std::string_view> names = split_list(activations);
  // Both directions use the same activations.
  for (int64_t i = 0; i < recurrent.direction_count() * recurrent.functions_per_direction(); ++i) {
    const int64_t index = i % recurrent.functions_per_direction();
    recurrent.functions.push_back(
        names.empty() ? get_default_activation(cell, index)
                      : static_cast<gate_function>(op::find_choice("activations", names[index], "relu tanh sigmoid")));
  }
  recurrent.alphas = recurrent.betas = vec<float>(recurrent.functions.size());
  return recurrent;
}

/// The core op has an input bias and a recurrent bias for each gate. OpenVINO has a recurrent bias only for the
/// candidate gate of a GRU with `linear_before_reset`, so the others become zeros.
inline value convert_biases_to_core(const ops::recurrent& recurrent, value biases) {
  const int64_t bias_count = biases.size(1).value();
  if (!recurrent.linear_before_reset)
    return make_pad(permute_gates(biases, recurrent.cell, gates_to_core), {0}, {bias_count});
  const int64_t hidden_size = bias_count / 4;  // three input biases and one recurrent bias
  return make_concat({make_slice(biases, 1, 0, 3 * hidden_size),
                      make_pad(make_slice(biases, 1, 3 * hidden_size, bias_count), {2 * hidden_size}, {0})},
                     1);
}

/// `x` and `states` are in the core's layout. `weights` holds the W, R and B inputs of an OpenVINO sequence layer.
inline values make_recurrent_node(const ops::recurrent& recurrent, value x, const values& states, value lengths,
                                  const values& weights) {
  const value biases = weights[2];
  values inputs{x, permute_gates(weights[0], recurrent.cell, gates_to_core),
                permute_gates(weights[1], recurrent.cell, gates_to_core),
                biases ? convert_biases_to_core(recurrent, biases) : value(), lengths};
  inputs.append(states);
  return make_all(recurrent, inputs);
}

/// Whether all `lengths` are known to equal `max_length`. Converters provide the lengths even then.
inline bool are_full_lengths(value lengths, const dim& max_length) {
  while (lengths.get_producer_as<ops::expand>() != nullptr || lengths.get_producer_as<ops::cast>() != nullptr)
    lengths = lengths.input(0);
  if (!lengths.is_constant() && !lengths.known().symbolic_elements) return false;
  const dims elements = lengths.known().elements();
  return std::ranges::all_of(elements, [&](const dim& length) { return length == max_length; });
}

/// The inputs are X, the states, the sequence lengths, W, R and B.
template <cell_type Cell>
values import_sequence(const source_node& node) {
  if (node.op.get_opset() < 5)
    decline("the opset is ", node.op.get_opset(), "; nnx supports this layer from opset 5 on");
  constexpr size_t lengths_index = 1 + count_states(Cell);
  values states;
  for (size_t i = 1; i < lengths_index; ++i) states.push_back(make_transpose(node[i], {1, 0, 2}));
  const value lengths = are_full_lengths(node[lengths_index], node[0].size(1))
                            ? value()
                            : cast_to(node[lengths_index], element_type::i32);
  return transpose_recurrent_results(make_recurrent_node(make_recurrent_op(node, Cell),
                                                         make_transpose(node[0], {1, 0, 2}), states, lengths,
                                                         node.inputs(lengths_index + 1)));
}

/// Imports a cell as a sequence of one step in one direction. The inputs are X, the states, W, R and B.
template <cell_type Cell>
values import_cell(const source_node& node) {
  if (node[6]) decline("nnx does not support the peephole weights (input 6)");
  if (node.op.get_bool("input_forget")) op::throw_unread_attribute("input_forget", "true");
  node.op.get_choice("weights_format", "fico");  // declines other gate orders
  constexpr size_t weights_index = 1 + count_states(Cell);
  values states;
  values weights;
  for (size_t i = 1; i < weights_index + 3; ++i)
    (i < weights_index ? states : weights).push_back(node[i] ? make_unsqueeze(node[i], {0}) : value());
  values results =
      make_recurrent_node(make_recurrent_op(node, Cell), make_unsqueeze(node[0], {0}), states, {}, weights);
  results.erase(results.begin());  // a cell returns only its states
  for (value& state : results) state = make_squeeze(state, {0});
  return results;
}

inline void add_recurrent_imports(import_table& table) {
  table.add({
      {"RNNSequence", import_sequence<cell_type::simple>},
      {"GRUSequence", import_sequence<cell_type::gru>},
      {"LSTMSequence", import_sequence<cell_type::lstm>},
      {"RNNCell", import_cell<cell_type::simple>},
      {"GRUCell", import_cell<cell_type::gru>},
      {"LSTMCell", import_cell<cell_type::lstm>},
  });
}

}  // namespace nnx::formats::openvino

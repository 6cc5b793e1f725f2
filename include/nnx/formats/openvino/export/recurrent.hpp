#pragma once

#include <nnx/formats/openvino/export/rule.hpp>
#include <nnx/legalize/lowering/pad_empty_axes.hpp>

namespace nnx::formats::openvino {

/// OpenVINO has one bias for each gate, which is the sum of the core's input bias and recurrent bias. Only the
/// candidate gate of a GRU with `linear_before_reset` keeps both.
inline value convert_biases_from_core(const ops::recurrent& recurrent, value biases, value recurrent_weights) {
  const int64_t hidden_size = recurrent_weights.size(2).value();
  const int64_t bias_count = (recurrent.gate_count() + (recurrent.linear_before_reset ? 1 : 0)) * hidden_size;
  if (!biases) return make_expand(make_scalar_like(recurrent_weights, 0), {recurrent.direction_count(), bias_count});
  const values split_biases = make_even_split(biases, 1, 2);
  const value input_biases = split_biases[0];
  const value recurrent_biases = split_biases[1];
  const value sums = input_biases + recurrent_biases;
  if (!recurrent.linear_before_reset) return permute_gates(sums, recurrent.cell, gates_from_core);
  return make_concat(
      {make_slice(sums, 1, 0, 2 * hidden_size), make_slice(input_biases, 1, 2 * hidden_size, 3 * hidden_size),
       make_slice(recurrent_biases, 1, 2 * hidden_size, 3 * hidden_size)},
      1);
}

/// Whether a dequantize op is found by following the first input of each producer of `x`.
inline bool is_dequantized(value x) {
  for (; x && x.producer().kind == role::op && !x.producer().inputs.empty(); x = x.input(0)) {
    if (x.get_producer_as<ops::dequantize>() != nullptr) return true;
  }
  return false;
}

/// Declines what the runtime's recurrent kernels lack. Such an op is decomposed into a loop.
inline void require_recurrent_kernel(const target_node& node) {
  const auto& recurrent = node.op<ops::recurrent>();
  const values weights{node[1], node[2], node[3]};
  const value lengths = node[4];
  const value peepholes = node[7];
  if (std::ranges::any_of(weights, is_dequantized))
    decline("OpenVINO's recurrent kernels do not load quantized weights");
  for (int64_t i = 0; i < std::ssize(recurrent.functions); ++i) {
    const gate_function expected = get_default_activation(recurrent.cell, i % recurrent.functions_per_direction());
    if (recurrent.functions[i] != expected)
      decline("activation ", i, " is ", recurrent.functions[i], "; OpenVINO's recurrent kernels support only ",
              expected);
  }
  if (lengths) decline("OpenVINO's recurrent kernels do not support sequence lengths");
  if (peepholes) decline("OpenVINO's recurrent kernels do not support peepholes");
  if (recurrent.coupled_forget) decline("OpenVINO's recurrent kernels do not support coupled input and forget gates");
  if (recurrent.clip_threshold != 0)
    decline("the clip threshold is ", recurrent.clip_threshold, "; OpenVINO's recurrent kernels do not clip");
}

inline values export_recurrent(const target_node& node) {
  constexpr size_t first_state_index = 5;
  require_recurrent_kernel(node);
  const auto& recurrent = node.op<ops::recurrent>();
  const value x = make_transpose(node[0], {1, 0, 2});
  const value input_weights = node[1];
  const value recurrent_weights = node[2];
  const value biases = node[3];
  const int64_t hidden_size = recurrent_weights.size(2).value();
  const int64_t direction_count = recurrent.direction_count();
  values inputs{x};
  facts output_types{{x.element(), permute(node.output().shape(), {2, 1, 0, 3})}};
  for (size_t i = 0; i < count_states(recurrent.cell); ++i) {
    const value state = node[first_state_index + i];
    inputs.push_back(state ? make_transpose(state, {1, 0, 2})
                           : make_expand(make_scalar_like(x, 0), {make_dim(x, 0), direction_count, hidden_size}));
    output_types.emplace_back(x.element(), dims{x.size(0), direction_count, hidden_size});
  }
  const value lengths = make_expand(make_dim(x, 1), {make_dim(x, 0)});
  inputs.append({lengths, permute_gates(input_weights, recurrent.cell, gates_from_core),
                 permute_gates(recurrent_weights, recurrent.cell, gates_from_core),
                 convert_biases_from_core(recurrent, biases, recurrent_weights)});
  vec<std::string> activations;
  for (int64_t i = 0; i < recurrent.functions_per_direction(); ++i)
    activations.push_back(to_text(get_default_activation(recurrent.cell, i)));
  attribute_list attributes{{"direction", to_text(recurrent.direction)},
                            {"hidden_size", hidden_size},
                            {"activations", join(activations, ",")}};
  if (recurrent.cell == cell_type::gru) attributes.emplace_back("linear_before_reset", recurrent.linear_before_reset);
  const op operation = make_op(cat(cell_names[std::to_underlying(recurrent.cell)], "Sequence"), 5, attributes);
  values results = make_target_op<openvino_traits>(operation, inputs, output_types);
  // Without a time step, the runtime leaves the final states uninitialized.
  for (size_t i = 1; i < results.size() && lowering::may_be_zero(x.size(1)); ++i)
    results[i] = where(make_dim(x, 1) > 0, results[i], inputs[i]);
  return transpose_recurrent_results(results);
}

inline void add_recurrent_exports(export_table& table) { table.add({{"recurrent", export_recurrent}}); }

}  // namespace nnx::formats::openvino

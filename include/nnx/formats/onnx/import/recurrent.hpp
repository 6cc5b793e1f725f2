#pragma once

#include <algorithm>
#include <nnx/formats/onnx/gate_functions.hpp>
#include <nnx/formats/onnx/import/rule.hpp>

namespace nnx::formats::onnx {

/// Stores the activations of `operation` in `layer`. Only an activation that has a parameter consumes an entry of
/// `activation_alpha` or `activation_beta`.
inline void read_gate_functions(const op& operation, ops::recurrent& layer) {
  const vec<std::string> default_names{layer.cell == cell_type::simple ? "Tanh" : "Sigmoid", "Tanh", "Tanh"};
  const vec<std::string> names = operation.get_strings("activations");
  const vec<float> alphas = operation.get_floats("activation_alpha");
  const vec<float> betas = operation.get_floats("activation_beta");
  const int64_t activation_count = layer.direction_count() * layer.functions_per_direction();
  if (!names.empty() && std::ssize(names) < activation_count)
    fail("activations has ", count_of(names.size(), "name"), "; expected ", activation_count);
  size_t alpha_index = 0;
  size_t beta_index = 0;
  for (int64_t i = 0; i < activation_count; ++i) {
    const std::string name =
        to_lower_case(names.empty() ? default_names[i % layer.functions_per_direction()] : names[i]);
    const auto* activation = std::ranges::find_if(activation_infos, [&](const activation_info& candidate) {
      return to_lower_case(std::string(candidate.name)) == name;
    });
    if (activation == activation_infos.end()) decline("nnx does not support the activation ", quote(name));
    const bool has_alpha = activation->parameter_count > 0 && alpha_index < alphas.size();
    const bool has_beta = activation->parameter_count > 1 && beta_index < betas.size();
    layer.functions.push_back(static_cast<gate_function>(activation - activation_infos.begin()));
    layer.alphas.push_back(has_alpha ? alphas[alpha_index++] : activation->default_alpha);
    layer.betas.push_back(has_beta ? betas[beta_index++] : activation->default_beta);
  }
}

template <cell_type Cell>
values import_recurrent(const source_node& node) {
  ops::recurrent layer{.cell = Cell,
                       .direction = get_enum(node.op, "direction", direction::forward),
                       .clip_threshold = node.op.real("clip", 0),
                       .linear_before_reset = node.op.get_bool("linear_before_reset"),
                       .coupled_forget = node.op.get_bool("input_forget")};
  read_gate_functions(node.op, layer);
  values inputs = node.inputs();
  if (!node.op.get_bool("layout")) return make_all(layer, inputs);
  // With layout=1, the batch axis comes first in X, initial_h, initial_c and all outputs.
  for (const size_t index : {0, 5, 6}) {
    if (node[index]) inputs[index] = make_transpose(node[index], {1, 0, 2});
  }
  values results = make_all(layer, inputs);
  for (value& result : results) result = move_axis(result, -2, 0);
  return results;
}

inline void add_recurrent_rules(import_table& table) {
  table.add({{"RNN", import_recurrent<cell_type::simple>},
             {"GRU", import_recurrent<cell_type::gru>},
             {"LSTM", import_recurrent<cell_type::lstm>}});
}

}  // namespace nnx::formats::onnx

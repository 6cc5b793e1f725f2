#pragma once

#include <nnx/formats/tensorflow/import/windows.hpp>
#include <nnx/ops/einsum.hpp>

namespace nnx::formats::tensorflow {

/// The input of a batch norm, promoted to float32, and its per-channel operations.
struct batch_norm_input {
  batch_norm_input(const op& operation, value image)
      : x(promote_to_f32(image)),
        channel_axis(image_layout(operation).get_channel_axis(image)),
        reduced_axes(make_index_range(0, image.rank())) {
    reduced_axes.erase(reduced_axes.begin() + channel_axis);
  }

  /// Shapes a vector with one element per channel to broadcast against `x`.
  value align_with_channels(value parameter) const {
    return align_with_axis(cast_to(parameter, x.element()), channel_axis, x.rank());
  }
  value make_channel_mean(value y) const { return reduced(reducer::mean, y, reduced_axes); }

  value x;
  int64_t channel_axis;
  integers reduced_axes;
};

inline float get_epsilon(const source_node& node) { return node.op.real("epsilon", 1e-4F); }

/// With `is_training`, which is the default, the statistics are computed from the input. The outputs after the first
/// are the running mean and variance, and the reserve spaces that the gradient op reads.
inline values import_fused_batch_norm(const source_node& node) {
  const value x = node[0];
  const value scale = node[1];
  const value offset = node[2];
  const value running_mean = node[3];
  const value running_variance = node[4];
  if (!node.op.get_bool("is_training", true)) {
    const image_layout layout(node.op);
    const value y = make(ops::batch_norm{get_epsilon(node)},
                         {layout.to_core(promote_to_f32(x)), promote_to_f32(scale), promote_to_f32(offset),
                          promote_to_f32(running_mean), promote_to_f32(running_variance)});
    return {cast_to(layout.from_core(y), x.element()),
            running_mean,
            running_variance,
            running_mean,
            running_variance,
            running_variance};
  }
  const batch_norm_input input(node.op, x);
  const value mean = input.make_channel_mean(input.x);
  const value centered = input.x - mean;
  const value variance = input.make_channel_mean(ops::pow(centered, 2));
  const value y = cast_to(centered / ops::sqrt(variance + get_epsilon(node)) * input.align_with_channels(scale) +
                              input.align_with_channels(offset),
                          x.element());
  if (node.required_output_count == 1) return {y};
  const value sample_count =
      cast_to(make_axes_product(input.x, 0, input.x.rank()) / make_dim(input.x, input.channel_axis), mean.element());
  const float factor = node.op.real("exponential_avg_factor", 1);
  const auto update_average = [&](value batch_value, value running_value) {
    return factor == 1 ? batch_value : batch_value * factor + running_value * (1 - factor);
  };
  const value means = make_reshape(mean, {-1});
  const value variances = make_reshape(variance, {-1});
  // The running variance has Bessel's correction.
  return {y,
          update_average(means, running_mean),
          update_average(variances * (sample_count / ops::max(sample_count - 1, 1.0)), running_variance),
          means,
          variances,
          variances};
}

inline values import_global_batch_norm(const source_node& node) {
  const value mean = node[1];
  const value variance = node[2];
  const value offset = node[3];
  const value scale = node.op.get_bool("scale_after_normalization") ? node[4] : make_full_like(offset, 1);
  return {
      apply_channels_last(ops::batch_norm{node.op.real("variance_epsilon")}, {node[0], scale, offset, mean, variance})};
}

/// Returns the loss, and its gradient with respect to `logits`.
inline values make_cross_entropy(value logits, value labels) {
  const value log_probabilities = make(ops::softmax{.axis = logits.axis(-1), .logarithmic = true}, {logits});
  return {-make_sum(labels * log_probabilities, {-1}), ops::exp(log_probabilities) - labels};
}

inline values import_batch_matmul(const source_node& node) {
  const element_type result_type = node.op.get_type("Tout", node[0].element());
  return make_all(ops::matmul{node.op.get_bool("adj_x"), node.op.get_bool("adj_y")},
                  {cast_to(node[0], result_type), cast_to(node[1], result_type)});
}

/// One LSTM step. From `weights_index` on, the node's inputs are the weights, three peephole vectors and the bias.
/// Returns TensorFlow's outputs i, cs, f, o, ci, co and h: the input gate, the cell state, the forget gate, the output
/// gate, the candidate, the cell state after tanh, and the hidden state.
inline values make_lstm_step(const source_node& node, size_t weights_index, value x, value cell, value hidden) {
  const value weights = node[weights_index];
  const value input_peephole = node[weights_index + 1];
  const value forget_peephole = node[weights_index + 2];
  const value output_peephole = node[weights_index + 3];
  const value bias = node[weights_index + 4];
  // BlockLSTMV2 has the gate order i, f, c, o and no forget_bias. The other ops have i, c, f, o.
  const bool is_v2 = node.op.name == "BlockLSTMV2";
  const values sums = make_even_split(make(ops::matmul{}, {make_concat({x, hidden}, 1), weights, bias}), 1, 4);
  const auto make_gate = [&](value sum, value peephole) {
    return ops::sigmoid(node.op.get_bool("use_peephole") ? sum + cell * peephole : sum);
  };
  const value input_gate = make_gate(sums[0], input_peephole);
  const value forget_gate = make_gate(is_v2 ? sums[1] : sums[2] + node.op.real("forget_bias", 1), forget_peephole);
  const value candidate = ops::tanh(sums[is_v2 ? 2 : 1]);
  cell = candidate * input_gate + cell * forget_gate;
  if (const float limit = node.op.real("cell_clip", is_v2 ? 0 : 3); limit > 0) cell = clipped(cell, -limit, limit);
  const value output_gate = make_gate(sums[3], output_peephole);
  const value cell_output = ops::tanh(cell);
  return {input_gate, cell, forget_gate, output_gate, candidate, cell_output, cell_output * output_gate};
}

/// The outputs for the steps past `seq_len_max` are zeros.
inline values import_block_lstm(const source_node& node) {
  constexpr size_t weights_index = 4;
  constexpr size_t cell_output_index = 1;
  constexpr size_t hidden_output_index = 6;
  const value iteration_count = make_count(node[0]);
  const value x = node[1];
  const values initial_state{node[2], node[3]};
  const values loop_results = counted_loop(iteration_count, initial_state, [&](value iteration, const values& state) {
    const values outputs = make_lstm_step(node, weights_index, make_gather(x, 0, iteration), state[0], state[1]);
    values body_results{outputs[cell_output_index], outputs[hidden_output_index]};
    body_results.append(permute(outputs, node.op.used_outputs));
    return body_results;
  });
  values results(hidden_output_index + 1);
  for (size_t scan_index = initial_state.size(); const int64_t output_index : node.op.used_outputs) {
    const value rows = loop_results[scan_index++];
    results[output_index] = rows.size(0) == x.size(0) ? rows : pad_rows_to_count(rows, make_dim(x, 0));
  }
  return results;
}

/// Returns the reset gate, the update gate, the candidate and the hidden state.
inline values import_gru_block(const source_node& node) {
  const value x = node[0];
  const value hidden = node[1];
  const value gate_weights = node[2];
  const value candidate_weights = node[3];
  const value gate_bias = node[4];
  const value candidate_bias = node[5];
  const values gates =
      make_even_split(ops::sigmoid(make(ops::matmul{}, {make_concat({x, hidden}, 1), gate_weights, gate_bias})), 1, 2);
  const value reset_gate = gates[0];
  const value update_gate = gates[1];
  const value candidate =
      ops::tanh(make(ops::matmul{}, {make_concat({x, hidden * reset_gate}, 1), candidate_weights, candidate_bias}));
  return {reset_gate, update_gate, candidate, update_gate * (hidden - candidate) + candidate};
}

inline void add_layer_rules(import_table& table) {
  add_for_each_op(table, "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", import_fused_batch_norm);
  add_for_each_op(table, "BatchMatMul BatchMatMulV2 BatchMatMulV3", import_batch_matmul);
  add_for_each_op(table, "BlockLSTM BlockLSTMV2", import_block_lstm);
  table.add({
      {"BatchNormWithGlobalNormalization", import_global_batch_norm},
      {"GRUBlockCell", import_gru_block},
      {"LSTMBlockCell",
       [](const source_node& node) { return make_lstm_step(node, /*weights_index=*/3, node[0], node[1], node[2]); }},
      {"MatMul",
       [](const source_node& node) {
         return make_all(ops::matmul{node.op.get_bool("transpose_a"), node.op.get_bool("transpose_b")}, node.inputs());
       }},
      {"Einsum",
       [](const source_node& node) {
         return values{make_einsum(node.op.get_string("equation"), node.inputs(), /*broadcasts_labels=*/false)};
       }},
      {"Softmax", [](const source_node& node) { return make_all(ops::softmax{node[0].axis(-1)}, {node[0]}); }},
      {"LogSoftmax",
       [](const source_node& node) {
         return make_all(ops::softmax{.axis = node[0].axis(-1), .logarithmic = true}, {node[0]});
       }},
      {"SoftmaxCrossEntropyWithLogits", [](const source_node& node) { return make_cross_entropy(node[0], node[1]); }},
      {"SparseSoftmaxCrossEntropyWithLogits",
       [](const source_node& node) {
         return make_cross_entropy(
             node[0], cast_to(ops::equal(make_unsqueeze(cast_to_i64(node[1]), {1}), make_range(make_dim(node[0], 1))),
                              node[0].element()));
       }},
      {"LRN",
       [](const source_node& node) {
         return values{make_local_response_norm(node[0], node.op.get_int("depth_radius", 5), node.op.real("alpha", 1),
                                                node.op.real("beta", 0.5F), node.op.real("bias", 1))};
       }},
  });
}

}  // namespace nnx::formats::tensorflow

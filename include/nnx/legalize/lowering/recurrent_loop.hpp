#pragma once

#include <algorithm>
#include <nnx/legalize/lowering/lower_early.hpp>
#include <nnx/legalize/lowering/pad_empty_axes.hpp>
#include <nnx/legalize/lowering/recurrent_cell.hpp>
#include <utility>

/// Replaces a loop over a recurrent cell by `ops::recurrent`, for a target that has a kernel for that op.
namespace nnx::lowering {

/// Whether `x` is a constant of zeros, possibly broadcast.
inline bool is_all_zeros(value x) {
  return x && rules::is_filled_with(x.get_producer_as<ops::expand>() != nullptr ? x.input(0) : x, 0);
}

/// Builds the `ops::recurrent` of a matched cell, and the outputs of the loop from it.
///
/// A mask selects the time steps that update the state of each sample. The op has only sequence lengths, so the
/// selected steps are moved to the front of each sequence, and the results are gathered back.
class recurrent_layer_builder {
 public:
  /// `next_hidden` is what `cell` computes from `hidden`. `step_mask` is absent, or selects it over `hidden`.
  recurrent_layer_builder(const node_call& loop, loop_body& body, const recurrent_cell& cell, value hidden,
                          value next_hidden, value step_mask)
      : loop_(loop), body_(body), cell_(cell), hidden_(hidden), next_hidden_(next_hidden), step_mask_(step_mask) {}

  /// Declines if an output of the loop that is used does not follow from the cell.
  patch make_outputs() {
    prepare_operands();
    make_layer();
    patch outputs(loop_.node().outputs.size());
    for (std::uint32_t index = 0; index < outputs.size(); ++index) {
      if (loop_.output(index).use_count() == 0) continue;
      outputs[index] = index < body_.get_state_count() ? make_final_value(body_.get_state(index))
                                                       : make_sequence(body_.get_result(index));
      if (!are_compatible(outputs[index].known(), loop_.output(index).known()))
        decline("output ", index, " of the loop broadcasts the state of its cell");
    }
    return outputs;
  }

 private:
  /// The items of a sequence that the loop reads.
  value make_visited_items(value step_value) const {
    const value sequence = body_.find_sequence(step_value);
    if (loop_[0].known().elements()[0] == sequence.size(0)) return sequence;
    return make_slice(sequence, 0, 0, ops::max(make_reshape(cast_to_i64(loop_[0]), {1}), 0.0));
  }

  /// Sets the operands, and broadcasts them to one batch size as the ops of the body do.
  void prepare_operands() {
    x_ = make_visited_items(cell_.gates[0].input);
    if (step_mask_) mask_ = cast_to_i32(make_visited_items(step_mask_));
    initial_hidden_ = make_unsqueeze(body_.get_initial_value(hidden_), {0});
    if (cell_.cell_state) initial_cell_state_ = make_unsqueeze(body_.get_initial_value(cell_.cell_state), {0});
    const vec<value*> batched_operands{&mask_, &initial_hidden_, &initial_cell_state_};
    for (const value* operand : batched_operands) {
      if (*operand && operand->size(1) != x_.size(1)) x_ = make_expand(x_, {make_dim(*operand, 1), 1});
    }
    for (value* operand : batched_operands) {
      if (*operand && operand->size(1) != x_.size(1)) *operand = make_expand(*operand, {make_dim(x_, 1), 1});
    }
    if (mask_) step_counts_ = make(ops::cumulate{}, {mask_});
  }

  value make_zeros(const vec<size_segment>& sizes) const { return make_expand(make_scalar_like(x_, 0), sizes); }

  /// Converts time indices [time, batch, 1] to indices of the rows of a sequence whose first two axes are merged.
  value make_row_indices(value times) const {
    const value batch_size = make_dim(x_, 1);
    return cast_to_i64(times * cast_to_i32(batch_size) + make_unsqueeze(cast_to_i32(make_range(batch_size)), {1}));
  }

  static value merge_time_and_batch(value sequence) {
    return make_dynamic_reshape(sequence, {make_axes_product(sequence, 0, 2), make_dim(sequence, 2)});
  }

  /// Permutes each sequence of the input, so that its selected steps come first and keep their order.
  value make_compacted_input() const {
    const value step_count = make_dim(x_, 0);
    const value remaining_counts = make_unsqueeze(cast_to_i32(step_count - make_range(step_count)), {1, 2});
    const value destinations = make_row_indices(step_counts_ - 1 + (1 - mask_) * remaining_counts);
    return make_dynamic_reshape(make(ops::scatter_nd{}, {merge_time_and_batch(x_), destinations, x_}),
                                {make_shape(x_)});
  }

  /// The operands `weights`, `recurrence` and `biases`.
  values make_weights() const {
    const value no_bias = make_zeros({hidden_.size(1).value()});
    values input_weights;
    values recurrences;
    values biases;
    for (const affine_form& gate : cell_.gates) {
      input_weights.push_back(gate.input_weights);
      recurrences.push_back(gate.recurrence);
      biases.push_back(gate.bias ? gate.bias : no_bias);
    }
    biases.resize(2 * cell_.gates.size(), no_bias);
    if (cell_.recurrence_bias) biases.back() = cell_.recurrence_bias;
    const auto join_gates = [](const values& parts) { return make_unsqueeze(make_concat(parts, 0), {0}); };
    return {join_gates(input_weights), join_gates(recurrences), join_gates(biases)};
  }

  bool is_cell_state_used() const {
    for (std::uint32_t index = 0; index < body_.get_state_count(); ++index) {
      if (body_.get_state(index) == cell_.cell_state) return loop_.output(index).use_count() > 0;
    }
    return false;
  }

  /// Sets `hidden_sequence_` and `final_cell_state_`. ONNX Runtime aborts on an empty batch or sequence, so the
  /// operands are padded and the results are sliced.
  void make_layer() {
    ops::recurrent layer{.cell = cell_.type, .linear_before_reset = cell_.linear_before_reset};
    for (const gate_activation& activation : cell_.activations) {
      layer.functions.push_back(activation.function);
      layer.alphas.push_back(activation.alpha);
      layer.betas.push_back(activation.beta);
    }
    // Only the final cell state depends on the steps after the selected ones, and OpenVINO has no kernel for lengths.
    const value lengths =
        mask_ && is_cell_state_used() ? reduced(reducer::sum, mask_, {0, 2}, /*keep_dims=*/false) : value();
    values inputs{pad_empty_axes(mask_ ? make_compacted_input() : x_, 0, 2)};
    inputs.append(make_weights());
    inputs.push_back(lengths ? pad_empty_axes(lengths, 0, 1) : value());
    for (const auto& [state, initial] : {std::pair(hidden_, initial_hidden_), {cell_.cell_state, initial_cell_state_}})
      inputs.push_back(state && !is_all_zeros(body_.get_initial_value(state)) ? pad_empty_axes(initial, 1, 2)
                                                                              : value());
    while (!inputs.back()) inputs.pop_back();
    const values results = make_all(layer, inputs);
    hidden_sequence_ = remove_padding(make_squeeze(results[0], {1}), x_);
    if (!is_cell_state_used()) return;
    const value has_steps = (lengths ? make_unsqueeze(lengths, {1}) : make_dim(x_, 0)) > 0;
    final_cell_state_ = where(has_steps, remove_padding(results[2], initial_cell_state_), initial_cell_state_);
  }

  /// Slices the first two axes of `y` to the sizes of those of `prototype`.
  static value remove_padding(value y, value prototype) {
    const dims shape{prototype.size(0), prototype.size(1), y.size(2)};
    if (y.shape() == shape) return y;
    return y.owner().add_typed(ops::slice{{0, 1}, {1, 1}},
                               {y, y.owner().make_i64_list({0, 0}), make_shape(prototype, 0, 2)},
                               {{y.element(), shape}})[0];
  }

  /// For each element of `step_counts`, the hidden state after that many selected steps, or `initial` after none.
  value gather_hidden_states(value initial, value step_counts) const {
    const value rows = merge_time_and_batch(make_concat({initial, hidden_sequence_}, 0));
    return make_gather(rows, 0, make_squeeze(make_row_indices(step_counts), {2}));
  }

  value make_zero_state() const { return make_zeros({1, make_shape(hidden_sequence_, 1)}); }

  /// The values that `y` has in all iterations.
  value make_sequence(value y) const {
    if (!mask_ && y == next_hidden_) return hidden_sequence_;
    if (y.get_producer_as<ops::select>() != nullptr && y.input(0) == step_mask_ && y.input(1) == next_hidden_) {
      const value masked = y.input(2);
      if (masked == hidden_) return gather_hidden_states(initial_hidden_, step_counts_);
      if (is_all_zeros(body_.hoist_invariant(masked)))
        return gather_hidden_states(make_zero_state(), step_counts_ * mask_);
      if (body_.is_state(masked) && body_.get_next_value(masked) == y && is_all_zeros(body_.get_initial_value(masked)))
        return gather_hidden_states(make_zero_state(), step_counts_);
    }
    decline("an output of the loop is not the state of its cell");
  }

  /// The value of a carried `state` after the loop. Keras carries its last output as a list of one item.
  value make_final_value(value state) const {
    if (state == cell_.cell_state) return make_squeeze(final_cell_state_, {0});
    const value next = body_.get_next_value(state);
    const auto* unsqueeze = next.get_producer_as<ops::unsqueeze>();
    const bool is_list = unsqueeze != nullptr && unsqueeze->axes == integers{0};
    value last = make_slice(make_sequence(is_list ? next.input(0) : next), 0, -1, slice_to_end);
    if (may_be_zero(x_.size(0))) {
      if (state != hidden_ && !is_all_zeros(body_.get_initial_value(state)))
        decline("a carried value of the loop is neither the state of its cell nor initially zero");
      const value initial = state == hidden_ ? initial_hidden_ : make_zero_state();
      last = make_gather(make_concat({last, initial}, 0), 0, integers{0});
    }
    return is_list ? last : make_squeeze(last, {0});
  }

  const node_call& loop_;
  loop_body& body_;
  const recurrent_cell& cell_;
  /// These are values of the body.
  value hidden_;
  value next_hidden_;
  value step_mask_;
  /// These are outside the loop, and have the axes [time or 1, batch, features or 1].
  value x_;
  value mask_;
  /// The number of selected steps up to each step.
  value step_counts_;
  value initial_hidden_;
  value initial_cell_state_;
  value hidden_sequence_;
  value final_cell_state_;
};

/// The rewrite rule. Any other loop stays as it is.
struct recognize_recurrent_loop {
  static constexpr std::string_view op_names = "loop";

  patch operator()(const node_call& loop) const {
    const core_graph& graph = loop.bodies()[0];
    const bool is_counted = loop[0] && (!loop[1] || rules::is_filled_with(loop[1], 1)) &&
                            graph.outputs()[0].value == graph.inputs()[1].value;
    if (!is_counted) return {};
    loop_body body(loop);
    for (size_t index = 0; index < body.get_state_count(); ++index) {
      const value hidden = body.get_state(index);
      if (hidden.element() != element_type::f32 || hidden.rank() != 2 || may_be_zero(hidden.size(1))) continue;
      const auto [mask, next_hidden] = split_masked_update(body, hidden);
      const auto cell = cell_matcher(body, hidden).match_cell(next_hidden);
      if (!cell) continue;
      if (cell->cell_state && split_masked_update(body, cell->cell_state) != std::pair(mask, cell->next_cell_state))
        continue;
      return recurrent_layer_builder(loop, body, *cell, hidden, next_hidden, mask).make_outputs();
    }
    return {};
  }

 private:
  /// Returns the mask, if any, and the new value of `state` where that mask is true.
  static std::pair<value, value> split_masked_update(loop_body& body, value state) {
    const value next = body.get_next_value(state);
    const bool is_masked = next.get_producer_as<ops::select>() != nullptr && next.input(2) == state &&
                           body.find_sequence(next.input(0)) && next.input(0).size(1) == 1;
    return is_masked ? std::pair(next.input(0), next.input(1)) : std::pair(value(), next);
  }
};

/// The target pass, which also folds the rearranged weights.
inline void recognize_recurrent_loops(core_graph& model, report& conversion_report) {
  run_target_pass("recognize_recurrent_loops", model, [&](core_graph& lowered) {
    if (rewrite<recognize_recurrent_loop>{}(lowered)) canonicalize_after_lowering(lowered, conversion_report);
  });
}

}  // namespace nnx::lowering

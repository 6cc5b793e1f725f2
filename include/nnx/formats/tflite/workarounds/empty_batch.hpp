#pragma once

#include <algorithm>
#include <nnx/formats/tflite/builtin_nodes.hpp>
#include <nnx/formats/tflite/workarounds/empty_axes.hpp>
#include <unordered_map>

namespace nnx::formats::tflite {

/// For a batch size of 0, XNNPACK leaves the height and width of a convolution's output uninitialized. Where those are
/// static, this pass restores them with a RESHAPE. Otherwise it pads an empty batch to one sample, runs the
/// convolution and the per-sample ops after it, and slices that sample off.
class empty_batch_guard {
 public:
  /// With `preserves_integer_ops`, the integer convolutions of a classifier get no guard.
  empty_batch_guard(tflite_graph& scope, bool preserves_integer_ops)
      : scope_(scope), preserves_integer_ops_(preserves_integer_ops) {}

  void run() {
    const vec<bool> is_shape_observable = find_observable_shapes();
    for (node_id id = 0; id < original_node_count_; ++id) {
      if (scope_[id].kind != role::op) continue;
      const bool needs_guard = has_fault(id) && (!preserves_integer_ops_ || is_shape_observable[id] ||
                                                 is_float(scope_[id].outputs[0].known.element));
      if ((needs_guard && !has_static_sample_shape(id)) || (is_per_sample(id) && has_padded_input(id))) {
        add_to_padded_region(id);
        continue;
      }
      restore_input_shapes(id);
      if (needs_guard) states_[id] = shape_state::undefined_size;
    }
    vec<port> outputs = scope_.outputs();
    for (port& output : outputs) {
      const value_id restored = restore_shape(output.value);
      if (restored != output.value) scope_[restored].name = std::exchange(scope_[output.value].name, {});
      output.value = restored;
    }
    scope_.set_outputs(std::move(outputs));
    scope_.compact();
  }

 private:
  /// The shape of a node's output when the batch is empty.
  enum class shape_state : std::uint8_t {
    exact,
    /// The height and width are uninitialized. A RESHAPE restores them, and XNNPACK does that in place.
    undefined_size,
    /// The batch has one sample, which a SLICE removes.
    padded,
  };

  static constexpr int64_t image_rank = 4;

  /// The type of an NHWC shape.
  static tensor_type make_shape_type(element_type element = element_type::i32) { return {element, dims{image_rank}}; }

  bool has_fault(node_id id) const {
    return is_builtin(scope_[id], "CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE SPACE_TO_DEPTH") &&
           may_be_zero(scope_[id].outputs[0].known.size(0));
  }

  bool is_unary(node_id id) const {
    return is_builtin(scope_[id],
                      "ABS DEQUANTIZE ELU EXP GELU HARD_SWISH LEAKY_RELU LOGISTIC NEG QUANTIZE RELU RELU6 RELU_N1_TO_1 "
                      "RSQRT SQRT TANH");
  }

  /// Whether all dimensions of a node's output, other than the batch, are static and nonzero.
  bool has_static_sample_shape(node_id id) const {
    const fact& y = scope_[id].outputs[0].known;
    if (!y.has_rank() || y.rank() == 0) return false;
    return std::all_of(y.shape().begin() + 1, y.shape().end(),
                       [](const dim& size) { return size.is_static() && size != 0; });
  }

  /// Whether `x` has the rank and the batch size of the output of node `id`.
  bool has_same_batch(value_id x, node_id id) const {
    const fact& y = scope_[id].outputs[0].known;
    return x && scope_[x].known.has_rank() && scope_[x].known.rank() == y.rank() &&
           scope_[x].known.size(0) == y.size(0);
  }

  /// Whether a node computes each sample of an image batch independently, and has no operand that holds the batch size.
  bool is_per_sample(node_id id) const {
    const tflite_node& current = scope_[id];
    const bool is_multi_input = is_builtin(current, "ADD CONCATENATION DIV MAXIMUM MINIMUM MUL PRELU SUB");
    const bool is_spatial = is_builtin(
        current, "AVERAGE_POOL_2D MAX_POOL_2D MEAN MIRROR_PAD PAD PADV2 RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR");
    if (!has_fault(id) && !is_unary(id) && !is_multi_input && !is_spatial) return false;
    const fact& y = current.outputs[0].known;
    if (!y.has_rank() || y.rank() != image_rank || y.size(0).is_static()) return false;
    if (!is_multi_input) return has_same_batch(current.inputs[0], id);
    return std::ranges::all_of(current.inputs, [&](value_id x) {
      const fact& info = scope_[x].known;
      const bool broadcasts_batch = info.has_rank() && (info.rank() < y.rank() || info.size(0) == 1);
      return has_same_batch(x, id) || broadcasts_batch;
    });
  }

  bool has_padded_input(node_id id) const {
    return std::ranges::any_of(scope_[id].inputs,
                               [&](value_id x) { return x && states_[x.node] == shape_state::padded; });
  }

  /// Whether a node's output shape is independent of its input's height and width: a reshape to a constant shape, or a
  /// reduction over those two axes.
  bool discards_spatial_shape(const tflite_node& current) const {
    if (current.inputs.size() != 2 || !current.inputs[1]) return false;
    const tensor& parameters = scope_[current.inputs[1]].known.constant;
    if (!parameters) return false;
    return is_builtin(current, "RESHAPE") || (is_builtin(current, "MEAN REDUCE_MAX SUM") &&
                                              sort_integers(parameters.to_vector<int64_t>()) == integers{1, 2});
  }

  /// For each node, whether its height and width can affect the shape of a graph output. In a classifier they cannot.
  vec<bool> find_observable_shapes() const {
    vec<bool> is_observable(original_node_count_);
    for (const port& output : scope_.outputs()) is_observable[output.value.node] = true;
    for (node_id id = original_node_count_; id-- > 0;) {
      const tflite_node& current = scope_[id];
      if (current.kind != role::op || !is_observable[id] || discards_spatial_shape(current)) continue;
      for (const value_id input : current.inputs) {
        if (input) is_observable[input.node] = true;
      }
    }
    return is_observable;
  }

  /// A unary op can propagate an undefined size instead. Other ops cannot; a convolution fails if the size is 0.
  void restore_input_shapes(node_id id) {
    const bool propagates_size = is_unary(id) && has_static_sample_shape(id);
    for (std::uint32_t index = 0; index < scope_[id].inputs.size(); ++index) {
      const value_id input = scope_[id].inputs[index];
      if (!input || states_[input.node] == shape_state::exact) continue;
      if (propagates_size && index == 0) {
        states_[id] = shape_state::undefined_size;
      } else {
        scope_.set_input({id, index}, restore_shape(input));
      }
    }
  }

  /// Makes node `id` compute on a padded batch.
  void add_to_padded_region(node_id id) {
    for (std::uint32_t index = 0; index < scope_[id].inputs.size(); ++index) {
      const value_id input = scope_[id].inputs[index];
      if (!input) continue;
      const bool is_batched = has_same_batch(input, id) && (index == 0 || !has_fault(id));
      if (!is_batched) {
        scope_.set_input({id, index}, restore_shape(input));
        continue;
      }
      if (states_[input.node] != shape_state::padded)
        scope_.set_input({id, index}, pad_batch(restore_shape(input), scope_[id].op.get_input_quantization(index)));
      unpadded_shapes_.emplace(id, unpadded_shapes_.at(scope_[id].inputs[index].node));
    }
    states_[id] = shape_state::padded;
  }

  /// Concatenates `x` with a tensor of zeros that has one sample if `x` has none, and otherwise no samples.
  value_id pad_batch(value_id x, const quantization_ptr& parameters) {
    if (const auto cached = padded_values_.find(x.key()); cached != padded_values_.end()) return cached->second;
    const tensor_type type = scope_[x].known.type();
    const tensor_type shape_type = make_shape_type();
    const value_id shape = add_builtin_op(scope_, make_i32_shape_op(), {x}, shape_type);
    // Only the first element of this can be true.
    const value_id is_empty = add_builtin_op(scope_, {"EQUAL"}, {shape, add_i32_list(scope_, {0, -1, -1, -1})},
                                             make_shape_type(element_type::boolean));
    const value_id sample_shape =
        add_builtin_op(scope_, {"MUL"}, {shape, add_i32_list(scope_, {0, 1, 1, 1})}, shape_type);
    const value_id sample_count = add_builtin_op(scope_, {"CAST"}, {is_empty}, shape_type);
    const value_id padding_shape = add_builtin_op(scope_, {"ADD"}, {sample_shape, sample_count}, shape_type);
    const value_id zero = scope_.add_constant(tensor::scalar(0).as(type.element));
    const value_id zeros =
        add_builtin_op(scope_, make_data_movement_op("BROADCAST_TO", parameters), {zero, padding_shape}, type);
    const value_id result = add_builtin_op(
        scope_, make_data_movement_op("CONCATENATION", parameters, /*data_input_count=*/2), {x, zeros}, type);
    unpadded_shapes_.emplace(result.node, shape);
    return padded_values_[x.key()] = result;
  }

  /// Returns `x` with the shape that the source model gives it.
  value_id restore_shape(value_id x) {
    if (states_[x.node] == shape_state::exact) return x;
    if (const auto cached = restored_values_.find(x.key()); cached != restored_values_.end()) return cached->second;
    const tensor_type type = scope_[x].known.type();
    const quantization_ptr parameters = scope_[x.node].op.get_output_quantization(x.port);
    if (states_[x.node] == shape_state::undefined_size) {
      const value_id shape = add_i32_list(scope_, *get_reshape_sizes(type));
      return restored_values_[x.key()] =
                 add_builtin_op(scope_, make_data_movement_op("RESHAPE", parameters), {x, shape}, type);
    }
    // The sizes are the unpadded batch size and then -1, which selects a whole axis.
    const value_id batch_size = add_builtin_op(
        scope_, {"MUL"}, {unpadded_shapes_.at(x.node), add_i32_list(scope_, {1, 0, 0, 0})}, make_shape_type());
    const value_id sizes =
        add_builtin_op(scope_, {"ADD"}, {batch_size, add_i32_list(scope_, {0, -1, -1, -1})}, make_shape_type());
    const value_id begins = add_i32_list(scope_, {0, 0, 0, 0});
    return restored_values_[x.key()] =
               add_builtin_op(scope_, make_data_movement_op("SLICE", parameters), {x, begins, sizes}, type);
  }

  tflite_graph& scope_;
  bool preserves_integer_ops_;
  const node_id original_node_count_ = scope_.size();
  vec<shape_state> states_ = vec<shape_state>(original_node_count_, shape_state::exact);
  /// For each padded node, the shape of a tensor that has the original batch size.
  std::unordered_map<node_id, value_id> unpadded_shapes_;
  /// The results of `pad_batch` and `restore_shape`, by `value_id::key`.
  std::unordered_map<std::uint64_t, value_id> padded_values_;
  std::unordered_map<std::uint64_t, value_id> restored_values_;
};

}  // namespace nnx::formats::tflite

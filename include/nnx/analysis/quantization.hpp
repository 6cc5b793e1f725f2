#pragma once

#include <algorithm>
#include <cmath>
#include <nnx/analysis/permutations.hpp>
#include <nnx/ir/clone.hpp>
#include <nnx/ops/convolution.hpp>
#include <nnx/ops/normalization.hpp>
#include <nnx/ops/pooling.hpp>
#include <nnx/ops/quantization.hpp>
#include <optional>
#include <span>

/// Queries that passes and writers make on graphs with `quantize` and `dequantize` ops.
namespace nnx::detail {

/// Whether `model` or any of its bodies contains a `quantize` or `dequantize` op.
inline bool has_quantization(const core_graph& model) {
  bool found = false;
  for_each_graph(model, [&](const core_graph& subgraph) {
    for (const node_id id : subgraph.ops())
      found |= subgraph[id].op.as<ops::quantize>() != nullptr || subgraph[id].op.as<ops::dequantize>() != nullptr;
  });
  return found;
}

/// Whether `x` is a dequantized constant whose parameters `get_dequantization` accepts.
inline bool is_quantized_constant(value x) { return get_dequantization(x) && x.input(0).is_constant(); }

/// If `y` is `dequantize(quantize(x))` with equal parameters, returns `x`. Otherwise returns an omitted value.
inline value strip_fake_quantization(value y) {
  const std::optional<quantization> parameters = get_dequantization(y);
  const bool is_pair = parameters && y.input(0).get_producer_as<ops::quantize>() != nullptr &&
                       get_quantization(y.input(0)) == parameters;
  return is_pair ? y.input(0).input(0) : value();
}

/// Returns the output-channel axis of the weights of a convolution or matrix product, or nothing for any other op.
inline std::optional<int64_t> get_output_channel_axis(const op& operation, int64_t weight_rank) {
  if (operation.as<ops::conv>() != nullptr) return 0;
  if (operation.as<ops::conv_transpose>() != nullptr) return 1;
  const auto* matmul = operation.as<ops::matmul>();
  if (matmul == nullptr || weight_rank < 2) return std::nullopt;
  return weight_rank - (matmul->transpose_b ? 2 : 1);
}

/// Whether each output element of `operation` is a copy of an element of an input for which `is_data_input` holds.
inline bool is_data_movement(const op& operation) {
  const auto* pool = operation.as<ops::max_pool>();
  return operation.kind() == op_kind::view || operation.kind() == op_kind::data_movement ||
         operation.kind() == op_kind::concatenation || operation.as<ops::pad>() != nullptr ||
         (pool != nullptr && !pool->with_indices);
}

/// Whether input `index` of a data-movement op supplies output elements, as opposed to indices or sizes.
inline bool is_data_input(const op& operation, size_t index) {
  constexpr size_t fill_value_index = 2;
  return index == 0 || operation.kind() == op_kind::concatenation ||
         (index == fill_value_index && operation.as<ops::pad>() != nullptr);
}

/// Whether `node` is a data-movement op on 8-bit or 16-bit integers.
inline bool is_narrow_integer_movement(const core_node& node) {
  if (node.kind != role::op || !is_data_movement(node.op) || node.outputs.empty()) return false;
  const fact& output_info = node.outputs[0].known;
  return output_info.is_tensor() && is_integer(output_info.element) &&
         (bit_width(output_info.element) == 8 || bit_width(output_info.element) == 16);
}

/// Returns per-tensor quantization parameters for each node, indexed by node id. They are propagated through
/// data-movement ops: forward from `quantize` ops and, where that gives none, backward from `dequantize` ops.
inline vec<std::optional<quantization>> find_node_quantizations(builder& build) {
  const core_graph& model = build.target();
  vec<std::optional<quantization>> node_parameters(model.size());
  const auto assign_if_unset = [&](node_id id, const std::optional<quantization>& parameters) {
    if (!node_parameters[id] && parameters && parameters->is_per_tensor() && std::isnormal(parameters->scales[0]) &&
        parameters->scales[0] > 0)
      node_parameters[id] = parameters;
  };
  for (const node_id id : model.ops()) {
    if (model[id].op.as<ops::quantize>() != nullptr) assign_if_unset(id, get_quantization({build, {id, 0}}));
    if (is_narrow_integer_movement(model[id])) assign_if_unset(id, node_parameters[model[id].inputs[0].node]);
  }
  for (node_id id = model.size(); id-- > 0;) {
    if (model[id].op.as<ops::dequantize>() != nullptr)
      assign_if_unset(model[id].inputs[0].node, get_quantization({build, {id, 0}}));
    for (size_t i = 0; is_narrow_integer_movement(model[id]) && i < model[id].inputs.size(); ++i) {
      if (model[id].inputs[i] && is_data_input(model[id].op, i))
        assign_if_unset(model[id].inputs[i].node, node_parameters[id]);
    }
  }
  return node_parameters;
}

/// Reshapes the quantized constant `x` to `sizes` without requantizing it. Returns an omitted value if the reshape
/// splits or merges the quantization axis.
inline value reshape_quantized_weights(value x, const integers& sizes) {
  quantization parameters = *get_dequantization(x);
  if (!parameters.is_per_tensor()) {
    const integers original = x.sizes();
    const int64_t outer_size = product(std::span(original).first(parameters.axis));
    int64_t axis = 0;
    while (axis < std::ssize(sizes) &&
           (sizes[axis] != original[parameters.axis] || product(std::span(sizes).first(axis)) != outer_size))
      ++axis;
    if (axis == std::ssize(sizes)) return {};
    parameters.axis = axis;
  }
  const value stored = x.owner().constant(x.input(0).constant().with_shape(sizes));
  name_if_unnamed(stored, get_value_name(x.input(0)));
  return make_dequantize(stored, parameters);
}

/// A closed interval of real numbers, unbounded by default.
struct interval {
  double low = -HUGE_VAL;
  double high = HUGE_VAL;

  double width() const { return high - low; }
  bool is_finite() const { return std::isfinite(width()); }
};

/// Returns the range that integers of type `stored` represent with the first scale and zero point of `parameters`.
inline interval get_representable_range(const quantization& parameters, element_type stored) {
  const auto [low, high] = get_integer_range(stored);
  return {parameters.dequantize(low), parameters.dequantize(high)};
}

/// Returns bounds on the elements of `x`, derived from at most `depth` producer ops.
inline interval infer_bounds(value x, int depth = 6) {
  if (x.producer().kind != role::op || depth == 0) return {};
  if (const auto parameters = get_dequantization(x);
      parameters && parameters->is_per_tensor() && bit_width(x.input(0).element()) <= 16)
    return get_representable_range(*parameters, x.input(0).element());
  if (ops::relu.made(x)) return {0, std::max(infer_bounds(x.input(0), depth - 1).high, 0.0)};
  if (ops::tanh.made(x)) return {-1, 1};
  if (ops::sigmoid.made(x) || x.get_producer_as<ops::hard_sigmoid>() != nullptr) return {0, 1};
  if (const auto* softmax = x.get_producer_as<ops::softmax>())
    return softmax->logarithmic ? interval() : interval{0, 1};
  if (x.get_producer_as<ops::clip>() != nullptr)
    return {x.input(1).get_scalar().value_or(-HUGE_VAL), x.input(2).get_scalar().value_or(HUGE_VAL)};
  if (x.get_producer_as<ops::pad>() != nullptr && (!x.input(2) || x.input(2).get_scalar() == 0)) {
    const interval input_bounds = infer_bounds(x.input(0), depth - 1);
    return {std::min(input_bounds.low, 0.0), std::max(input_bounds.high, 0.0)};
  }
  const op& operation = x.producer().op;
  const bool preserves_bounds =
      is_data_movement(operation) && operation.kind() != op_kind::concatenation && operation.as<ops::pad>() == nullptr;
  return preserves_bounds ? infer_bounds(x.input(0), depth - 1) : interval();
}

/// Clips `x` to the range that quantization with `parameters` saturates it to, without rounding it. Quantizers rely on
/// this saturation to replace ReLU and ReLU6.
inline value make_saturation(value x, const quantization& parameters, element_type stored) {
  constexpr double relu6_max = 6;
  const double scale = parameters.scales[0];
  interval range = get_representable_range(parameters, stored);
  if (std::abs(range.high - relu6_max) <= scale) range.high = relu6_max;
  const interval bounds = infer_bounds(x);
  if (bounds.low >= range.low - scale && bounds.high <= range.high + scale) return x;
  const bool is_activation = ops::relu.made(x) || (x.get_producer_as<ops::clip>() != nullptr &&
                                                   x.input(1).get_scalar() && x.input(2).get_scalar());
  return clipped(is_activation ? x.input(0) : x, std::max(range.low, bounds.low), std::min(range.high, bounds.high));
}

}  // namespace nnx::detail

#pragma once

#include <nnx/eval/blockwise_buffer.hpp>
#include <nnx/ops/random.hpp>

namespace nnx::detail {

/// Folds an op with one result, whose cost is proportional to the size of its inputs.
inline tensor fold_op(const op& operation, const tensors& inputs, const tensor_type& result);

inline tensor fold_transpose(const tensor& x, const integers& permutation) {
  if (is_identity_permutation(permutation)) return x;
  return fold_op(ops::transpose{permutation}, {x}, {x.element(), to_dims(permute(x.shape(), permutation))});
}

/// Moves a transpose to the start of the chain in `buffer`. There it reads the stored weights without a copy, and
/// merges with an earlier transpose.
inline tensor transpose_at_source(const blockwise_buffer& buffer, const integers& permutation,
                                  const tensor_type& result) {
  if (const auto* inner_transpose = buffer.get_op().as<ops::transpose>())
    return fold_transpose(buffer.inputs()[0], permute(inner_transpose->permutation, permutation));
  tensors inputs = buffer.inputs();
  for (tensor& x : inputs) {
    if (!x || x.rank() == 0) continue;
    integers shape = x.shape();
    shape.insert_all(shape.begin(), integers(permutation.size() - shape.size(), 1));
    x = fold_transpose(x.with_shape(shape), permutation);
  }
  return fold_op(buffer.get_op(), inputs, result);
}

/// Counts only the work that is disproportionate to the inputs, since streaming them costs no more than a copy.
inline int64_t estimate_lazy_work(const op& operation, const tensors& inputs, const facts& outputs) {
  constexpr int64_t free_work_per_byte = 16;
  facts infos;
  infos.reserve(inputs.size());
  vec<const fact*> pointers;
  int64_t streaming_work = 0;
  for (const tensor& input : inputs) {
    pointers.push_back(input ? &infos.emplace_back(input) : nullptr);
    if (input && !input.bytes().is_expanded())
      streaming_work += free_work_per_byte * static_cast<int64_t>(input.byte_size());
  }
  return std::max<int64_t>(estimate_work(operation, operands(pointers), outputs) - streaming_work, 0);
}

/// Applies an op to constants. A large result is a lazy constant, which is computed block by block as it is written, so
/// that folding does not hold weights in memory.
inline tensors fold_op(const op& operation, const tensors& inputs, const facts& outputs, const vec<core_graph>& bodies,
                       budget& remaining_budget) {
  constexpr size_t min_lazy_size = size_t{64} << 10U;

  constexpr size_t max_chain_length = 16;
  size_t cost = 1;
  for (const tensor& input : inputs) cost += input ? input.bytes().cost() : 0;
  const bool has_one_static_output =
      outputs.size() == 1 && outputs[0].is_tensor() && outputs[0].is_static() && outputs[0].rank() > 0;
  const bool can_be_lazy = has_one_static_output && bit_width(outputs[0].element) >= 8 && bodies.empty() &&
                           operation.kind() != op_kind::view;
  const size_t size = can_be_lazy ? byte_size(outputs[0].element, outputs[0].sizes()) : 0;
  if (size < min_lazy_size || cost > max_chain_length) {
    tensors results = run_op(operation, inputs, &bodies, remaining_budget);
    for (const tensor& input : inputs) {
      if (input && operation.kind() != op_kind::view) input.bytes().release_pages();
    }
    return results;
  }
  remaining_budget.spend(estimate_lazy_work(operation, inputs, outputs));
  if (const auto* transpose = operation.as<ops::transpose>()) {
    if (const auto* buffer = blockwise_buffer::find_streaming_buffer(inputs[0]))
      return {transpose_at_source(*buffer, transpose->permutation, outputs[0])};
  }
  const integers shape = outputs[0].sizes();
  const element_type element = outputs[0].element;
  if (blockwise_buffer::supports(operation, inputs, shape))
    return {blockwise_buffer::make_tensor(operation, inputs, element, shape, cost)};
  const auto compute_all = [=](size_t /*first*/, size_t /*count*/) {
    return run_and_release(operation, inputs).bytes();
  };
  return {tensor(element, shape, blob(std::make_shared<lazy_buffer>(size, 1, cost, compute_all), size))};
}

inline tensor fold_op(const op& operation, const tensors& inputs, const tensor_type& result) {
  budget unlimited;
  return fold_op(operation, inputs, {result}, {}, unlimited).front();
}

/// The size of a value in bytes, or nothing if its shape is not static.
inline std::optional<size_t> get_static_byte_size(const tensor_type& type) {
  return type.is_tensor() && type.is_static() ? std::optional(byte_size(type.element, type.sizes())) : std::nullopt;
}

/// Evaluates a node whose inputs are all constants, and stores the results in its outputs. Returns whether it could.
inline bool fold_node(core_graph& scope, node_id id, budget& remaining_budget) {
  core_node& current = scope[id];
  if (is_random(current)) return false;
  tensors inputs;
  for (const value_id input : current.inputs) {
    if (input && !scope[input].known.constant) return false;
    inputs.push_back(input ? scope[input].known.constant : tensor());
  }
  try {
    const facts types = infer_outputs(current.op, get_operands(scope, current));
    const tensors results =
        translate_exceptions([&] { return fold_op(current.op, inputs, types, current.bodies, remaining_budget); });
    for (size_t i = 0; i < std::min(results.size(), current.outputs.size()); ++i) {
      if (results[i]) current.outputs[i].known = results[i];
    }
    return true;
  } catch (const error&) {
    return false;  // the node stays, and fails only if the model really runs it
  }
}

}  // namespace nnx::detail

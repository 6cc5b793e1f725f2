#pragma once

#include <algorithm>
#include <nnx/graph/lazy_constants.hpp>
#include <nnx/ir/builder_interface.hpp>
#include <nnx/ir/type_inference.hpp>
#include <utility>

namespace nnx {

namespace detail {

/// Returns the data of the outputs `results` if it is already known or cheap to compute, or else an empty list.
inline tensors fold_small_op(const op& operation, const operands& in, const facts& results) {
  constexpr size_t max_byte_count = size_t{64} << 10U;
  constexpr int64_t max_work = 1024 * budget::work_per_op;
  tensors contents;
  for (const fact& result : results) {
    if (result.constant && result.is_tensor() && result.constant.byte_size() <= max_byte_count)
      contents.push_back(result.constant);
  }
  if (contents.size() == results.size()) return contents;
  if (operation.kind() == op_kind::non_foldable || !in.bodies().empty()) return {};
  for (const fact* input : in.all()) {
    if (input != nullptr && (!input->constant || input->constant.byte_size() > max_byte_count)) return {};
  }
  const auto is_small = [](const fact& result) { return result.is_small(); };
  if (operation.kind() != op_kind::view && !std::ranges::all_of(results, is_small)) return {};
  try {
    budget remaining_budget{.iterations = max_small_tensor_size, .work = max_work};
    return run_op(operation, in, remaining_budget);
  } catch (const error&) {
    return {};  // Keep the node: the error matters only if the model executes it.
  }
}

}  // namespace detail

inline values builder::add(const op& operation, values inputs, vec<core_graph> bodies, size_t capture_count) {
  for (value& input : inputs) input = capture(input);
  while (!inputs.empty() && !inputs.back() && bodies.empty()) inputs.pop_back();
  if (operation.has_fold() && mode_ == folding::small) {
    values replacements;
    operation.fold(call(*this, inputs, bodies, capture_count), replacements);
    if (!replacements.empty()) return replacements;
  }
  vec<const fact*> input_infos;
  input_infos.reserve(inputs.size());
  for (const value& input : inputs) input_infos.push_back(input ? &input.known() : nullptr);
  const operands in(std::move(input_infos), &bodies);
  if (mode_ == folding::all) return add_constants(detail::run_op(operation, in, *remaining_budget));
  if (!bodies.empty()) operation.specialize(in, bodies);
  facts results = detail::infer_outputs(operation, in);
  if (mode_ == folding::small) {
    const tensors contents = detail::fold_small_op(operation, in, results);
    if (!contents.empty()) return add_constants(contents);
  }
  return add_typed(operation, inputs, std::move(results), std::move(bodies), capture_count);
}

}  // namespace nnx

#pragma once

#include <algorithm>
#include <nnx/ir/decompose.hpp>
#include <nnx/support/context.hpp>
#include <utility>

namespace nnx {
namespace detail {

/// Applies the type rule of `operation` and checks the output shapes against the size limits.
inline facts infer_checked_types(const op& operation, const operands& in) {
  facts results = operation.infer(in);
  for (const fact& result : results) {
    if (result.has_rank()) check_shape(result.shape());
  }
  return results;
}

/// Estimates the units of work of a kernel from the bytes that it reads and writes and from its multiply-accumulate
/// count.
inline int64_t estimate_work(const op& operation, const operands& in, const facts& results) {
  constexpr int64_t bytes_per_sequence_element = 16;
  constexpr int64_t macs_per_work_unit = 8;
  const auto estimate_bytes = [](const fact& info) {
    if (info.constant && info.constant.is_sequence())
      return bytes_per_sequence_element * std::ssize(info.constant.items());
    // Elements narrower than 4 bytes are widened for computation.
    return info.has_rank() ? check_shape(info.shape()) * std::max<int64_t>(byte_width(info.element), 4) : 0;
  };
  int64_t work = budget::work_per_op;
  if (operation.kind() == op_kind::view || results.empty() || results[0].constant) return work;
  for (const fact* input : in.all()) work = checked_add(work, input != nullptr ? estimate_bytes(*input) : 0);
  for (const fact& result : results) work = checked_add(work, estimate_bytes(result));
  const dim macs = operation.count_macs(in, results[0]);
  return checked_add(work, macs.is_static() ? macs.value() / macs_per_work_unit : 0);
}

/// Evaluates one op. Every input in `in` must be a constant.
inline tensors run_op(const op& operation, const operands& in, budget& remaining_budget) {
  if (!operation.has_kernel()) {
    tensors results;
    for (const fact& result : infer_through_decomposition(operation, in, folding::all, &remaining_budget))
      results.push_back(result.constant);
    return results;
  }
  const facts types = in.bodies().empty() ? infer_checked_types(operation, in) : facts();
  throw_if_stopped();
  if (remaining_budget.work != budget::unlimited) remaining_budget.spend(estimate_work(operation, in, types));
  const auto is_empty = [](const fact& type) {
    return type.is_tensor() && type.is_static() && type.shape().contains(0);
  };
  // Skip the kernel if all outputs are empty: it would still iterate over the other axes, which can be very long.
  if (!types.empty() && std::ranges::all_of(types, is_empty)) {
    tensors empty_results;
    for (const fact& type : types) empty_results.emplace_back(type.element, type.sizes(), blob());
    return empty_results;
  }
  facts loaded(in.size());
  vec<const fact*> inputs = in.all();
  for (size_t i = 0; i < in.size(); ++i) {
    if (!in.has(i) || operation.kind() == op_kind::view || in[i].constant.bytes().empty()) continue;
    // Memory-mapped weights may be unaligned. `as` aligns them, which an op that only copies bytes does not need.
    const bool copies_bytes = operation.kind() == op_kind::data_movement || operation.kind() == op_kind::concatenation;
    const tensor content = copies_bytes ? in[i].constant.materialize() : in[i].constant.as(in[i].constant.element());
    if (content.bytes().is_same_view(in[i].constant.bytes())) continue;
    loaded[i] = content;
    inputs[i] = &loaded[i];
  }
  tensors results = operation.run({operands(std::move(inputs), &in.bodies()), types, remaining_budget});
  for (size_t i = 0; i < types.size(); ++i) {
    if (results[i] && !results[i].is_sequence() && results[i].element() != types[i].element)
      results[i] = results[i].as(types[i].element);
  }
  return results;
}

inline tensors run_op(const op& operation, const tensors& inputs, const vec<core_graph>* bodies,
                      budget& remaining_budget) {
  facts infos(inputs.size());
  vec<const fact*> pointers(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i]) pointers[i] = &(infos[i] = inputs[i]);
  }
  return run_op(operation, operands(std::move(pointers), bodies), remaining_budget);
}

}  // namespace detail

/// Evaluates one op on `inputs` and returns its outputs. A default-constructed tensor is an omitted optional input.
inline tensors run_node(const op& operation, const tensors& inputs) {
  budget unlimited;
  return detail::run_op(operation, inputs, nullptr, unlimited);
}

}  // namespace nnx

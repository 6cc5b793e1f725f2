#pragma once

#include <algorithm>
#include <nnx/ir/run_op.hpp>
#include <utility>

namespace nnx::detail {

/// Propagates symbolic elements through an op that only copies elements. It runs the kernel on the indices of the
/// elements, and then looks up each output element by its index.
inline void propagate_symbolic_elements(const op& operation, const operands& in, facts& results) {
  const size_t data_input_count = operation.kind() == op_kind::concatenation ? in.size() : 1;
  bool has_known_elements = false;
  for (size_t i = 0; i < in.size(); ++i) {
    if (!in.has(i)) continue;
    if (i < data_input_count ? !in[i].is_small() : !in[i].constant) return;
    has_known_elements |= i < data_input_count && (in[i].symbolic_elements || (in[i].constant && data_input_count > 1));
  }
  const auto is_small = [](const fact& result) { return result.is_small(); };
  if (!has_known_elements || !std::ranges::all_of(results, is_small)) return;
  dims input_elements;
  facts index_tensors(data_input_count);
  vec<const fact*> inputs = in.all();
  for (size_t i = 0; i < data_input_count; ++i) {
    integers indices;
    for (const dim& element : in[i].elements()) {
      indices.push_back(std::ssize(input_elements));
      input_elements.push_back(element);
    }
    index_tensors[i] = tensor::of(in[i].sizes(), indices);
    inputs[i] = &index_tensors[i];
  }
  budget unlimited;
  const tensors output_indices = run_op(operation, operands(inputs), unlimited);
  for (size_t i = 0; i < results.size(); ++i) {
    dims elements;
    for (const int64_t index : output_indices[i].to_vector<int64_t>()) elements.push_back(input_elements[index]);
    results[i].set_elements(std::move(elements));
  }
}

/// Whether the element type of `info` allows its elements to be tracked as `dim`s.
inline bool can_hold_dims(const fact& info) {
  return info.element == element_type::i64 || info.element == element_type::i32 ||
         info.element == element_type::boolean;
}

/// Infers the outputs of `operation` from its type rule or, if it has none, from its decomposition.
inline facts infer_outputs(const op& operation, const operands& in) {
  if (!operation.has_type_rule()) return infer_through_decomposition(operation, in, folding::small, nullptr);
  facts results = infer_checked_types(operation, in);
  const op_kind kind = operation.kind();
  if ((kind == op_kind::view || kind == op_kind::data_movement || kind == op_kind::concatenation) &&
      can_hold_dims(in[0])) {
    const auto is_runtime_input = [](const fact* input) { return input != nullptr && !input->constant; };
    if (std::ranges::any_of(in.all(), is_runtime_input)) propagate_symbolic_elements(operation, in, results);
  }
  return results;
}

}  // namespace nnx::detail

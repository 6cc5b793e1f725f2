#pragma once

#include <algorithm>
#include <nnx/formats/tflite/kernels/gpu.hpp>
#include <nnx/formats/tflite/kernels/litert.hpp>
#include <nnx/formats/tflite/kernels/micro.hpp>
#include <nnx/formats/tflite/traits.hpp>

namespace nnx {

/// The runtime that a TFLite model is written for: LiteRT on a CPU, its GPU delegate, or TFLite Micro.
enum class tflite_profile : std::uint8_t { cpu, gpu, micro };

/// The values of the `profile` option, in the order of the enumerators.
constexpr std::string_view get_enum_names(tflite_profile /*profile*/) { return "cpu gpu micro"; }

namespace formats::tflite {

/// Each runtime has one table for unquantized operands and one for quantized operands.
enum class kernel_kind : std::uint8_t { unquantized, quantized };

inline kernel_table get_kernel_table(tflite_profile profile, kernel_kind kind = kernel_kind::unquantized) {
  using rows = std::span<const kernel_constraint>;
  const bool is_quantized = kind == kernel_kind::quantized;
  if (profile == tflite_profile::gpu) return {"the GPU delegate", get_gpu_kernels(is_quantized)};
  if (profile == tflite_profile::micro)
    return {"TFLite Micro", is_quantized ? rows(micro_quantized_kernels) : rows(micro_kernels)};
  return {"LiteRT", is_quantized ? rows(litert_quantized_kernels) : rows(litert_kernels)};
}

/// Whether the runtime has an op that its tables do not list. They omit control flow, and ops that nnx only copies
/// from a TFLite source.
inline bool has_unlisted_op(tflite_profile profile, std::string_view name) {
  if (profile != tflite_profile::micro) return profile == tflite_profile::cpu;
  return is_one_of(name, "IF WHILE SVDF UNIDIRECTIONAL_SEQUENCE_LSTM");
}

/// The constraints on a builtin op. If the runtime lacks the op, there is one constraint with an empty type set.
inline vec<kernel_constraint> find_op_constraints(tflite_profile profile, std::string_view name, kernel_kind kind) {
  vec<kernel_constraint> constraints = get_kernel_table(profile, kind).find_constraints(name);
  if (constraints.empty()) {
    const bool is_listed = !get_kernel_table(profile).find_constraints(name).empty();
    if (is_listed || !has_unlisted_op(profile, name)) constraints.push_back({name, type_set()});
    return constraints;
  }
  // Broadcasting can give the output a higher rank than the operand that the row constrains.
  const kernel_constraint row = constraints[0];
  constraints.push_back({row.op_name, type_set::all(), kernel_constraint::first_output, row.max_rank});
  return constraints;
}

/// Whether the op of the float node `current` has a kernel for quantized operands of type `element`.
inline bool has_quantized_kernel(tflite_profile profile, const tflite_graph& scope, const tflite_node& current,
                                 element_type element) {
  const auto is_satisfied = [&](const kernel_constraint& constraint) {
    const bool is_output = constraint.operand == kernel_constraint::first_output;
    const fact& operand = is_output ? current.outputs[0].known : scope[current.inputs[constraint.operand]].known;
    return constraint.types.contains(element) && (!operand.has_rank() || operand.rank() <= constraint.max_rank);
  };
  vec<kernel_constraint> constraints = find_op_constraints(profile, current.op.name, kernel_kind::quantized);
  // LiteRT prepares its CPU kernel before a delegate replaces the node.
  if (profile == tflite_profile::gpu)
    constraints.append(find_op_constraints(tflite_profile::cpu, current.op.name, kernel_kind::quantized));
  return std::ranges::all_of(constraints, is_satisfied);
}

/// The highest version of a builtin op that LiteRT registers.
inline int64_t get_max_version(std::string_view name) {
  for (const kernel_kind kind : {kernel_kind::unquantized, kernel_kind::quantized}) {
    const vec<kernel_constraint> rows = get_kernel_table(tflite_profile::cpu, kind).find_constraints(name);
    if (!rows.empty()) return rows[0].last_version;
  }
  return INT32_MAX;
}

}  // namespace formats::tflite
}  // namespace nnx

#pragma once

#include <cmath>
#include <nnx/legalize/type_set.hpp>
#include <nnx/ops/arithmetic.hpp>

/// Computes a node in another element type, if the runtime has no kernel for the original type.
namespace nnx::detail {

/// Whether the op does no arithmetic on its data, so that any lossless type gives the same result.
inline bool only_copies_elements(const op& operation) {
  const op_kind kind = operation.kind();
  return kind == op_kind::view || kind == op_kind::data_movement || kind == op_kind::concatenation ||
         is_one_of(operation.name(), "identity select pad shape_of nonzero depth_to_space space_to_depth");
}

/// Whether an op on integers has the same result on floats that hold them exactly.
inline bool is_exact_on_floats(const op& operation) {
  return only_copies_elements(operation) ||
         is_one_of(operation.name(),
                   "min max clip relu abs sign equal less greater less_equal greater_equal max_pool top_k arg_reduce");
}

/// Whether the bits of the result are the same for signed and unsigned operands.
inline bool is_sign_agnostic(const op& operation) {
  return only_copies_elements(operation) ||
         is_one_of(operation.name(), "add sub mul neg equal matmul bit_and bit_or bit_xor bit_not");
}

/// Whether an input holds indices, sizes or a condition, whose type is independent of the data's.
inline bool is_control_operand(const op& operation, size_t index) {
  if (operation.kind() == op_kind::view || operation.kind() == op_kind::data_movement) return index > 0;
  if (is_one_of(operation.name(), "pad scatter_elements scatter_nd top_k resize")) return index == 1;
  return operation.name() == "select" && index == 0;
}

/// The type among `kernel_types` in which `operation` has the same result as in `type`, if there is one.
inline std::optional<element_type> find_promoted_type(const op& operation, element_type type, type_set kernel_types) {
  using enum element_type;
  // i32 and i64 come before u8, because runtimes treat narrower integers as quantized values and saturate them.
  for (const element_type candidate : {i32, i64, u8, f32, f64}) {
    const bool has_same_result = is_float(candidate) == is_float(type) || is_exact_on_floats(operation);
    if (kernel_types.contains(candidate) && is_lossless_cast(candidate, type) && has_same_result) return candidate;
  }
  for (const element_type candidate : {i32, i64}) {
    const bool has_same_width = is_integer(type) && bit_width(candidate) == bit_width(type);
    if (kernel_types.contains(candidate) && has_same_width && is_sign_agnostic(operation)) return candidate;
  }
  return std::nullopt;
}

/// Applies the op of `node` with its data inputs of `type` cast to `promoted_type`, and casts the outputs back.
inline values compute_in_type(const node_call& node, element_type type, element_type promoted_type) {
  values inputs = node.inputs();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] && inputs[i].element() == type && !is_control_operand(node.node().op, i))
      inputs[i] = cast_to(inputs[i], promoted_type);
  }
  values results = make_all(node.node().op, inputs);
  for (std::uint32_t i = 0; i < results.size(); ++i) results[i] = cast_to(results[i], node.output(i).element());
  return results;
}

/// Applies an op that compares unsigned integers in `signed_type`. Flipping the sign bit maps the unsigned order to the
/// signed order.
inline values compare_in_signed_type(const node_call& node, element_type signed_type) {
  const element_type type = node[0].element();
  const auto flip_sign_bit = [&](value x) {
    return ops::bit_xor(cast_to(x, signed_type), -std::exp2(bit_width(signed_type) - 1));
  };
  values inputs = node.inputs();
  for (value& x : inputs) {
    if (x && x.element() == type) x = flip_sign_bit(x);
  }
  values results = make_all(node.node().op, inputs);
  if (node.output().element() == type) results[0] = cast_to(flip_sign_bit(results[0]), type);
  return results;
}

}  // namespace nnx::detail

#pragma once

#include <nnx/analysis/permutations.hpp>
#include <nnx/analysis/quantization.hpp>
#include <nnx/formats/common/export.hpp>
#include <nnx/formats/tflite/traits.hpp>
#include <nnx/legalize/lowering/export_indexing.hpp>
#include <nnx/legalize/lowering/export_shape.hpp>
#include <nnx/legalize/lowering/while_loop.hpp>
#include <nnx/ops/all.hpp>

namespace nnx::formats::tflite {

using namespace lowering;

using target_node = export_call<tflite_traits>;

/// Replaces `node` by one builtin op.
inline values emit(const target_node& node, std::string_view name, values inputs, option_list options = {}) {
  return node.emit({name, std::move(options)}, std::move(inputs));
}

/// The highest rank that delegates, and the first versions of several ops, accept.
inline constexpr int64_t max_portable_rank = 4;

inline values export_equivalent_op(const target_node& node, std::string_view name, int64_t /*version*/) {
  return emit(node, name, node.inputs());
}

using export_rule = export_function<target_node, export_equivalent_op>;
using export_table = rule_table<export_rule>;

/// Adds a builtin op with one output of `type`, for a rule that lowers a core op to several ops.
inline value make_builtin_op(std::string_view name, const values& inputs, const tensor_type& type,
                             option_list options = {}) {
  return make_target_op<tflite_traits>({name, std::move(options)}, inputs, {type})[0];
}

/// Whether an op has the same result on floats that hold small integers as on those integers.
enum class integer_support : std::uint8_t { none, through_floats };

/// For a rule that handles only float32: computes the node between casts to and from float32. Returns no values if its
/// input is float32 already, and declines if the cast is lossy.
inline values compute_in_f32(const node_call& node, integer_support support = integer_support::none) {
  const element_type type = node[0].element();
  if (type == element_type::f32) return {};
  if (!is_lossless_cast(element_type::f32, type) || (!is_float(type) && support == integer_support::none))
    decline("TFLite does not have this op for ", type);
  return compute_in_type(node, type, element_type::f32);
}

/// Whether `x` is a constant, possibly behind a dequantize op or a cast.
inline bool is_weight(value x) {
  return x.is_constant() || is_quantized_constant(x) ||
         (x.get_producer_as<ops::cast>() != nullptr && x.input(0).is_constant());
}

/// Several kernels fail without a bias, so an absent one becomes zeros.
inline value get_bias_or_make_zeros(value bias, value weights, int64_t channel_count) {
  return bias ? bias
              : weights.owner().constant(tensor_buffer(weights.element(), {channel_count}).fill_zeros().result());
}

}  // namespace nnx::formats::tflite

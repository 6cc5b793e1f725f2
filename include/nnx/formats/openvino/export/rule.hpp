#pragma once

#include <nnx/formats/common/export.hpp>
#include <nnx/formats/openvino/conventions.hpp>
#include <nnx/formats/openvino/traits.hpp>
#include <nnx/ops/all.hpp>

namespace nnx::formats::openvino {

using target_node = export_call<openvino_traits>;

/// Above this rank, the CPU plugin's elementwise layers misread broadcast operands of dynamic shape.
inline constexpr int64_t max_dynamic_broadcast_rank = 6;

inline bool is_extremum(reducer function) { return function == reducer::max || function == reducer::min; }

/// Replaces `node` by one layer.
inline values emit(const target_node& node, std::string_view type, int64_t opset, values inputs,
                   attribute_list attributes = {}) {
  return node.emit(make_op(type, opset, std::move(attributes)), std::move(inputs));
}

inline values export_equivalent_op(const target_node& node, std::string_view type, int64_t opset) {
  return emit(node, type, opset, node.inputs());
}

using export_rule = export_function<target_node, export_equivalent_op>;
using export_table = rule_table<export_rule>;

/// Adds a layer with one output to the core graph, for a rule that lowers a core op to several layers.
inline value make_layer(const op& operation, const values& inputs, const tensor_type& output_type) {
  return make_target_op<openvino_traits>(operation, inputs, {output_type})[0];
}

/// Returns a copy of `x` that the runtime neither removes nor fuses across.
inline value make_fusion_barrier(value x) {
  return x.element() == element_type::boolean ? ops::logical_or(x, x) : ops::max(x, x);
}

/// Whether `x` is the result of `make_fusion_barrier` on a numeric tensor.
inline bool is_fusion_barrier(value x) { return ops::max.made(x) && x.input(0).id() == x.input(1).id(); }

/// If `x` is an i64 graph input, clamps it to the range of i32, so that a limit such as INT64_MAX keeps its meaning.
/// The runtime discards the high bits of such an input, except in a Convert that reads it directly.
inline value saturate_i64_input(value x) {
  if (x.producer().kind != role::input || x.element() != element_type::i64) return x;
  const value approximation = cast_to(x, element_type::f32);
  return where(ops::abs(approximation) < 0x1p31, x, cast_to(ops::sign(approximation), x.element()) * INT32_MAX);
}

inline value make_i64_scalar(const call& node, int64_t number) { return node.owner().constant(tensor::scalar(number)); }

}  // namespace nnx::formats::openvino

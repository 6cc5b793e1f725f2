#pragma once

#include <nnx/formats/onnx/export/rule.hpp>
#include <nnx/formats/onnx/workarounds/kernel_limits.hpp>
#include <utility>

namespace nnx::formats::onnx {

inline values export_reduce(const target_node& node) {
  // Indexed by `reducer`.
  constexpr std::array<std::string_view, 5> op_types{"ReduceSum", "ReduceMean", "ReduceProd", "ReduceMax", "ReduceMin"};
  const auto& reduce = node.op<ops::reduce>();
  const value x = node[0];
  if (reduce.axes.empty()) return {x};
  const bool is_global_pool = reduce.keep_dims && x.rank() >= 4 && reduce.axes == make_index_range(2, x.rank()) &&
                              x.element() == element_type::f32;
  if (is_global_pool && reduce.function == reducer::mean && has_pool_kernel(x.known()))
    return node.emit_equivalent("GlobalAveragePool");
  if (const value result = reduce_booleans_as_bytes(x, reduce)) return {result};
  const int64_t first_input_opset = reduce.function == reducer::sum ? 13 : 18;
  return node.emit_with_list(op_types[std::to_underlying(reduce.function)], "axes", reduce.axes, first_input_opset,
                             {attribute("keepdims", reduce.keep_dims)});
}

inline values export_arg_reduce(const target_node& node) {
  const auto& reduce = node.op<ops::arg_reduce>();
  attribute_builder attributes;
  attributes.add("axis", reduce.axis);
  attributes.add("keepdims", reduce.keep_dims);
  attributes.add_unless_default("select_last_index", reduce.select_last_index, false);
  return node.emit_equivalent(reduce.largest ? "ArgMax" : "ArgMin", attributes);
}

inline values export_cumulate(const target_node& node) {
  const auto& scan = node.op<ops::cumulate>();
  if (scan.function != reducer::sum && scan.function != reducer::product) return {};
  attribute_builder attributes;
  attributes.add_unless_default("exclusive", scan.exclusive, false);
  attributes.add_unless_default("reverse", scan.reverse, false);
  const value axis = reshape_to_scalar(node.make_i64_list({scan.axis}));
  return node.emit(scan.function == reducer::sum ? "CumSum" : "CumProd", {node[0], axis}, attributes);
}

/// Before opset 13, Softmax normalizes over all axes from `axis` on, so any other axis is moved to the end first.
inline values export_softmax(const target_node& node) {
  const auto& softmax = node.op<ops::softmax>();
  const value x = node[0];
  if (node.opset >= 13 || product(std::span(x.shape()).subspan(softmax.axis + 1)) == 1)
    return node.emit_equivalent(softmax.logarithmic ? "LogSoftmax" : "Softmax", {attribute("axis", softmax.axis)});
  const value y = make(ops::softmax{x.rank() - 1, softmax.logarithmic}, {move_axis(x, softmax.axis, -1)});
  return {move_axis(y, -1, softmax.axis)};
}

/// Before opset 15, all inputs must have the same element type.
inline values export_batch_norm(const target_node& node) {
  values inputs = node.call.inputs();
  for (value& input : inputs) input = node.opset < 15 ? cast_to(input, node[0].element()) : input;
  return node.emit("BatchNormalization", inputs, {attribute("epsilon", node.op<ops::batch_norm>().epsilon)});
}

/// LayerNormalization requires a scale, so an absent one becomes a tensor of ones.
inline values export_layer_norm(const target_node& node) {
  const auto& norm = node.op<ops::layer_norm>();
  const value x = node[0];
  value scale = node[1];
  const value bias = node[2];
  if (!scale) {
    scale = node.call.owner().constant(make_splat_tensor(x.element(), make_shape(x, norm.axis).to_integers(),
                                                         make_scalar_like(x, 1).constant().bytes()));
  }
  return node.emit("LayerNormalization", {x, scale, bias},
                   {attribute("axis", norm.axis - x.rank()), attribute("epsilon", norm.epsilon)});
}

inline void add_reduction_rules(export_table& table) {
  table.add({
      {"reduce", export_reduce},
      {"arg_reduce", export_arg_reduce},
      {"cumulate", export_cumulate},
      {"softmax", export_softmax},
      {"batch_norm", export_batch_norm},
      {"layer_norm", export_layer_norm},
      {"instance_norm",
       [](const target_node& node) {
         return node.emit_equivalent("InstanceNormalization",
                                     {attribute("epsilon", node.op<ops::instance_norm>().epsilon)});
       }},
      {"top_k",
       [](const target_node& node) {
         return node.emit_equivalent("TopK", {attribute("axis", node.op<ops::top_k>().axis),
                                              attribute("largest", node.op<ops::top_k>().largest)});
       }},
      {"unique",
       [](const target_node& node) {
         return node.emit_equivalent("Unique", {attribute("axis", node.op<ops::unique>().axis),
                                                attribute("sorted", node.op<ops::unique>().sorted)});
       }},
      {"local_response_norm",
       [](const target_node& node) {
         const auto& norm = node.op<ops::local_response_norm>();
         require_lrn_kernel(node, norm);
         return node.emit_equivalent("LRN", {attribute("size", norm.size), attribute("alpha", norm.alpha),
                                             attribute("beta", norm.beta), attribute("bias", norm.bias)});
       }},
  });
}

}  // namespace nnx::formats::onnx

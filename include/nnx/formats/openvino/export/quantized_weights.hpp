#pragma once

#include <nnx/legalize/lowering/export_quantized_weights.hpp>

namespace nnx::formats::openvino {

/// Writes packed weights as Convert, Subtract, Multiply and Reshape. The CPU plugin fuses that pattern into a MatMul or
/// a Gather, and keeps the weights packed in memory.
inline void lower_quantized_weights(core_graph& scope) {
  using lowering::layer_weights;
  lowering::lower_quantized_layers(scope, [](const node_call& node, layer_weights weights) -> value {
    if (!weights.is_packed() || weights.matrix.get_bit_width() < 4) return {};
    // The plugin takes zero points only with unsigned weights.
    weights.matrix = weights.matrix.with_signedness(/*is_signed=*/!weights.matrix.zero_points);
    const auto make_floats = [&](layer_weights::operand source, const tensor& matrix, const integers& shape) {
      return cast_to(weights.add_constant(source, matrix.with_shape(shape)), element_type::f32);
    };
    return lowering::apply_to_matrix(node, lowering::dequantize_by_broadcasting(weights, make_floats));
  });
}

}  // namespace nnx::formats::openvino

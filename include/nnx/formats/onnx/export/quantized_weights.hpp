#pragma once

#include <nnx/formats/onnx/export/rule.hpp>
#include <nnx/legalize/lowering/export_quantized_weights.hpp>

/// ONNX Runtime runs a DequantizeLinear of weights on every call. These lowerings select kernels that read the
/// integers.
namespace nnx::formats::onnx {

using lowering::layer_weights;

inline op make_microsoft_op(std::string_view type, attribute_list attributes) {
  constexpr std::string_view domain = "com.microsoft";
  return {cat(domain, ".", type), domain.size(), /*opset=*/1, std::move(attributes)};
}

/// The bytes of each row of `matrix`, which is padded to `column_count` elements and then to a whole byte.
inline tensor pack_rows(const tensor& matrix, int64_t column_count) {
  const int64_t elements_per_byte = 8 / bit_width(matrix.element());
  const int64_t row_size = count_blocks(column_count, elements_per_byte);
  return {
      element_type::u8, {matrix.shape()[0], row_size}, resize_columns(matrix, row_size * elements_per_byte).bytes()};
}

/// Returns a MatMulNBits or a GatherBlockQuantized, or no value if their kernels cannot read the weights.
inline value lower_to_block_op(const node_call& node, const layer_weights& weights) {
  constexpr int int8_accuracy_level = 4;
  const std::optional<quantized_matrix> matrix = weights.matrix.with_signedness(false).with_kernel_block_size();
  if (!matrix) return {};
  const int64_t row_count = matrix->get_row_count();
  const int64_t column_count = matrix->get_column_count();
  const int64_t block_count = matrix->get_block_count();
  const bool is_lookup = lowering::is_table_lookup(node);
  if (is_lookup && column_count * matrix->get_bit_width() % 8 != 0) return {};
  const bool is_f16 = node.output().element() == element_type::f16 && matrix->scales.element() == element_type::f16;
  const element_type element = is_f16 ? element_type::f16 : element_type::f32;
  // The scales must be an initializer. Behind a Cast, the int8 kernel of an unoptimized session returns zeros.
  const value scales = weights.add_constant(layer_weights::scales, cast_lazily(matrix->scales, element));
  const value zero_points = matrix->zero_points ? weights.add_constant(layer_weights::zero_points,
                                                                       pack_rows(matrix->zero_points, block_count))
                                                : value();
  const auto add_blocks = [&] {
    return weights.add_constant(
        layer_weights::levels,
        pack_rows(matrix->levels, block_count * matrix->block_size)
            .with_shape({row_count, block_count, matrix->block_size * matrix->get_bit_width() / 8}));
  };
  attribute_builder attributes;
  attributes.add("bits", matrix->get_bit_width()).add("block_size", matrix->block_size);
  const facts types{lowering::get_result_type(node, element)};
  if (is_lookup) {
    const bool is_tied = weights.dequantized.use_count() > 1 || weights.dequantized.input(0).use_count() > 1;
    const tensor rows = pack_rows(matrix->levels, column_count);
    // As a target op, the Reshape is not folded into a second copy of the weights.
    const value table = is_tied && column_count % matrix->block_size == 0
                            ? make_target_op<onnx_traits>(op::make_standard("Reshape", oldest_written_opset),
                                                          {add_blocks(), node.owner().make_i64_list(rows.shape())},
                                                          {fact(rows).type()})[0]
                            : weights.add_constant(layer_weights::levels, rows);
    const value indices = node[1].element() == element_type::i32 ? node[1] : cast_to(node[1], element_type::i64);
    return make_target_op<onnx_traits>(make_microsoft_op("GatherBlockQuantized", attributes),
                                       {table, indices, scales, zero_points}, types)[0];
  }
  attributes.add("K", column_count).add("N", row_count);
  if (weights.get_op().dynamic_range) attributes.add("accuracy_level", int8_accuracy_level);
  return lowering::add_matmul_bias(
      node, make_target_op<onnx_traits>(make_microsoft_op("MatMulNBits", attributes),
                                        {cast_to(node[0], element), add_blocks(), scales, zero_points}, types)[0]);
}

/// Returns a product of 8-bit weights with the dynamically quantized input, in the standard ops that ONNX Runtime fuses
/// into one kernel. Returns no value if the weights have blocks, or if a sum could overflow.
inline value lower_to_matmul_integer(const node_call& node, const layer_weights& weights) {
  constexpr int64_t max_column_count = INT32_MAX / (255 * 255);
  const quantized_matrix& matrix = weights.matrix;
  if (weights.is_packed() || matrix.get_column_count() > max_column_count) return {};
  const value x = cast_to(node[0], element_type::f32);
  const facts quantized_types{
      {element_type::u8, x.known().optional_shape}, {element_type::f32, dims{}}, {element_type::u8, dims{}}};
  const values quantized = make_target_op<onnx_traits>(op::make_standard("DynamicQuantizeLinear", oldest_written_opset),
                                                       {x}, quantized_types);
  value levels = weights.dequantized.input(0);
  if (!weights.is_transposed) {
    // A table that is tied to the layer is stored once, and ONNX Runtime transposes it when it loads the model.
    const auto is_gather = [](value result, size_t /*input_index*/) {
      return result.get_producer_as<ops::gather>() != nullptr;
    };
    levels = reaches_use(weights.dequantized, is_gather, is_view)
                 ? make_transpose(levels, {1, 0})
                 : weights.add_constant(layer_weights::levels, transpose_matrix(matrix.levels));
  }
  const integers channel_shape{matrix.get_row_count()};
  const value zero_points = matrix.zero_points ? weights.add_constant(layer_weights::zero_points,
                                                                      matrix.zero_points.with_shape(channel_shape))
                                               : weights.make_default_zero_point();
  const value scales = weights.add_constant(layer_weights::scales,
                                            cast_lazily(matrix.scales, element_type::f32).with_shape(channel_shape));
  const value sums = make_target_op<onnx_traits>(op::make_standard("MatMulInteger", oldest_written_opset),
                                                 {quantized[0], levels, quantized[2], zero_points},
                                                 {lowering::get_result_type(node, element_type::i32)})[0];
  return lowering::add_matmul_bias(node, cast_to(sums, element_type::f32) * (quantized[1] * scales));
}

/// ONNX Runtime's dynamic-range convolution is slower than its float one. As plain arithmetic, the remaining weights
/// are dequantized once, when the model is loaded.
struct decompose_dynamic_range_weights {
  static constexpr std::string_view op_names = "dequantize";

  patch operator()(const node_call& node) const {
    const auto* dequantize = node.as<ops::dequantize>();
    const bool matches = dequantize != nullptr && dequantize->dynamic_range &&
                         dequantize->granularity.block_size == 0 && bit_width(node[0].element()) == 8;
    return matches ? dequantize->decompose(node) : patch{};
  }
};

inline void lower_quantized_weights(core_graph& model) {
  bool has_blocks = false;
  for_each_graph(model, [&](const core_graph& scope) {
    for (const node_id id : scope.ops()) {
      const auto* dequantize = scope[id].op.as<ops::dequantize>();
      has_blocks |= dequantize != nullptr && dequantize->granularity.block_size != 0;
    }
  });
  const auto lower_layer = [&](const node_call& node, const layer_weights& weights) -> value {
    const bool is_dynamic_range = weights.get_op().dynamic_range;
    // A model in standard ops stays in them. The 8-bit layers of a 4-bit model are its most sensitive ones, and
    // MatMulNBits quantizes their inputs block by block, where DynamicQuantizeLinear has one scale.
    const bool is_standard = is_source_op(node_call(node.owner(), weights.dequantized.id().node), "DequantizeLinear");
    if (is_dynamic_range ? has_blocks || weights.is_packed() : weights.is_packed() && !is_standard) {
      if (const value result = lower_to_block_op(node, weights)) return result;
    }
    if (lowering::is_table_lookup(node)) return lowering::gather_before_dequantize(node, weights);
    return is_dynamic_range ? lower_to_matmul_integer(node, weights) : value();
  };
  for_each_graph(model, [&](core_graph& scope) { lowering::lower_quantized_layers(scope, lower_layer); });
  rewrite<decompose_dynamic_range_weights, lowering::gather_before_cast>{}(model);
}

}  // namespace nnx::formats::onnx

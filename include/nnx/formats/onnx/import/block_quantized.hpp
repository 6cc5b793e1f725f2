#pragma once

#include <nnx/eval/quantized_matrix.hpp>
#include <nnx/formats/onnx/import/rule.hpp>

/// The `com.microsoft` ops whose weights are packed into bytes, with a scale for each block.
namespace nnx::formats::onnx::microsoft {

/// Tied weights reach one of their ops through a Reshape.
inline tensor get_weight_constant(value x) {
  const tensor content = find_viewed_constant(x);
  return content ? content : x.constant();
}

/// Reads the uint8 constant `bytes` as unsigned integers of `bits` bits with the shape `shape`. Each row of the last
/// axis starts at a byte, and may be padded.
inline value unpack_rows(value bytes, int64_t bits, const integers& shape) {
  const element_type element = get_narrow_integer_type(bits, /*is_signed=*/false);
  const tensor content = get_weight_constant(bytes);
  const int64_t row_count = product(std::span(shape).first(shape.size() - 1));
  if (product(shape) < 1 || content.element_count() == 0)
    decline("the weights have the shape ", shape, " and ", content.element_count(),
            " bytes; nnx requires some of both");
  const int64_t stored_column_count = content.element_count() / row_count * (8 / bits);
  if (content.element() != element_type::u8 || content.element_count() % row_count != 0 ||
      stored_column_count < shape.back())
    fail("a packed input is ", bytes.known().type(), "; expected u8 data for the shape ", shape, " at ", bits, " bits");
  const tensor rows(element, {row_count, stored_column_count}, content.bytes());
  const value unpacked = bytes.owner().constant(resize_columns(rows, shape.back()).with_shape(shape));
  name_if_unnamed(unpacked, get_value_name(bytes));
  return unpacked;
}

/// The zero points of packed `levels`, which are 2^(bits-1) if `bytes` is absent.
inline value unpack_zero_points(value bytes, value levels, const integers& shape) {
  if (bytes) return unpack_rows(bytes, bit_width(levels.element()), shape);
  return levels.owner().constant(make_filled_tensor(levels.element(), shape, get_sign_mask(levels.element())));
}

/// The shape of the scales of `levels`.
inline integers get_block_shape(value levels, const granularity& blocks) {
  if (blocks.block_size < 1) decline("block_size is ", blocks.block_size, "; expected at least 1");
  integers shape = levels.sizes();
  shape[blocks.axis] = count_blocks(shape[blocks.axis], blocks.block_size);
  return shape;
}

/// The weights have the shape [N, K], with a scale and a zero point for each block of `block_size` along K.
inline values import_matmul_n_bits(const source_node& node) {
  constexpr int64_t int8_accuracy_level = 4;
  const value x = node[0];
  const value stored_zero_points = node[3];
  const value group_indices = node[4];
  const value bias = node[5];
  require_zero_attributes(node.op, {"weight_prepacked"});
  if (group_indices) decline("nnx does not support the input g_idx, which reorders the blocks");
  const ops::dequantize dequantize{{1, node.op.get_int("block_size")},
                                   node.op.get_int("accuracy_level", 0) == int8_accuracy_level};
  const granularity& blocks = dequantize.granularity;
  const value levels = unpack_rows(node[1], node.op.get_int("bits", 4), {node.op.get_int("N"), node.op.get_int("K")});
  const integers block_shape = get_block_shape(levels, blocks);
  const value scales = make_reshape(node[2], block_shape);
  if (!stored_zero_points || !is_float(stored_zero_points.element()))
    return {dense(x, make(dequantize, {levels, scales, unpack_zero_points(stored_zero_points, levels, block_shape)}),
                  bias)};
  const value zero_points = blocks.broadcast_parameter(make_reshape(stored_zero_points, block_shape), levels);
  return {
      dense(x, (cast_to(levels, scales.element()) - zero_points) * blocks.broadcast_parameter(scales, levels), bias)};
}

/// A uint8 table is packed along its last axis. A table of another type has zero points of that type.
inline values import_gather_block_quantized(const source_node& node) {
  value table = node[0];
  const value indices = node[1];
  const value scales = node[2];
  value zero_points = node[3];
  const int64_t bits = node.op.get_int("bits", 4);
  const granularity blocks{table.axis(node.op.get_int("quantize_axis", 1)), node.op.get_int("block_size", 128)};
  const bool is_packed = table.element() == element_type::u8;
  if (is_packed) {
    if (bits != 8 && blocks.axis != table.rank() - 1)
      decline("quantize_axis is ", blocks.axis, "; nnx supports only the last axis for packed uint8 data");
    integers shape = table.sizes();
    shape.back() *= 8 / bit_width(get_narrow_integer_type(bits, /*is_signed=*/false));
    table = unpack_rows(table, bits, shape);
  }
  const integers block_shape = get_block_shape(table, blocks);
  if (scales.sizes() != block_shape) decline("the scales have the shape ", scales.shape(), "; expected ", block_shape);
  if (is_packed) zero_points = unpack_zero_points(zero_points, table, block_shape);
  return {make_gather(make(ops::dequantize{blocks}, {table, scales, zero_points}), node.op.get_int("gather_axis", 0),
                      indices)};
}

}  // namespace nnx::formats::onnx::microsoft

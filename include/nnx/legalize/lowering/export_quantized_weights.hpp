#pragma once

#include <nnx/analysis/downstream_uses.hpp>
#include <nnx/eval/quantized_matrix.hpp>
#include <nnx/ops/indexing.hpp>
#include <nnx/ops/matmul.hpp>
#include <nnx/passes/rewrite.hpp>

/// Lowers the matrix products and table lookups that read compressed weights, so that those stay compressed.
namespace nnx::lowering {

/// The quantized weights of one matrix product or table lookup.
class layer_weights {
 public:
  /// The inputs of `dequantize`.
  enum operand : std::uint8_t { levels, scales, zero_points };

  layer_weights(value result, bool is_stored_transposed, quantized_matrix content, name_index& constants)
      : dequantized(result), is_transposed(is_stored_transposed), matrix(std::move(content)), constants_(&constants) {}

  /// The result of the `dequantize` op.
  value dequantized;
  /// Whether its columns are the rows of `matrix`.
  bool is_transposed;
  quantized_matrix matrix;

  const ops::dequantize& get_op() const { return *dequantized.get_producer_as<ops::dequantize>(); }
  /// Whether the weights have blocks or fewer than 8 bits, which a target's plain dequantize op may not support.
  bool is_packed() const { return get_op().granularity.block_size != 0 || matrix.get_bit_width() < 8; }

  /// Adds `content`, which is derived from `source` alone. Tied weights share it if its type and shape are the same.
  value add_constant(operand source, const tensor& content) const {
    if (!content) return {};
    const value original = dequantized.input(source) ? dequantized.input(source) : dequantized;
    if (original.is_constant() && original.constant().bytes().is_same_view(content.bytes()) &&
        original.element() == content.element() && original.sizes() == content.shape())
      return original;
    const auto [key, is_new] =
        constants_->emplace(cat(original.id().key(), is_transposed ? "t" : " ", content.element(), content.shape()), 0);
    if (!is_new) return {dequantized.owner(), value_id::from_key(key)};
    const value constant = dequantized.owner().constant(content);
    name_if_unnamed(constant, get_value_name(original));
    key = constant.id().key();
    return constant;
  }

  /// The zero point of `matrix` if it has no `zero_points`, or no value if that is 0.
  value make_default_zero_point() const {
    const element_type element = matrix.levels.element();
    return is_signed_integer(element) ? value() : dequantized.owner().make_scalar(128, element);
  }

 private:
  name_index* constants_;
};

inline bool is_table_lookup(const node_call& node) {
  const auto* gather = node.as<ops::gather>();
  return gather != nullptr && gather->axis == 0 && node.output().known().has_rank();
}

/// Calls `lower` for each matrix product and table lookup whose weights are a quantized matrix. A value that it returns
/// replaces the node's result.
inline void lower_quantized_layers(core_graph& scope,
                                   function_ref<value(const node_call&, const layer_weights&)> lower) {
  builder build(scope);
  name_index constants;
  const node_id node_count = scope.size();
  for (node_id id = 0; id < node_count; ++id) {
    const auto* matmul = scope[id].op.as<ops::matmul>();
    if (matmul == nullptr && scope[id].op.as<ops::gather>() == nullptr) continue;
    const node_call node(build, id);
    const bool is_product =
        matmul != nullptr && !matmul->transpose_a && node[0].known().has_rank() && node[0].rank() > 1;
    if ((!is_product && !is_table_lookup(node)) || bit_width(node.output().element()) > 32) continue;
    int64_t column_axis = is_product && !matmul->transpose_b ? 0 : 1;
    const value dequantized = find_dequantized_matrix(node[is_product ? 1 : 0], column_axis);
    if (!dequantized) continue;
    std::optional<quantized_matrix> matrix = read_quantized_matrix(dequantized, column_axis);
    if (!matrix) continue;
    build.source = node.node().source;
    if (const value result = lower(node, {dequantized, column_axis == 0, std::move(*matrix), constants})) {
      const value replacement = cast_to(result, node.output().element());
      name_if_unnamed(replacement, get_value_name(node.output()));
      scope.replace_uses(node.output().id(), replacement.id());
    }
  }
  if (scope.size() > node_count) scope.eliminate_dead_nodes();
}

/// The type of the result of `node`, with the elements `element`.
inline tensor_type get_result_type(const node_call& node, element_type element) {
  return {element, node.output().known().optional_shape};
}

/// Adds the bias of the matrix product `node`, if it has one, to `product`.
inline value add_matmul_bias(const node_call& node, value product) {
  return node[2] ? product + cast_to(node[2], product.element()) : product;
}

/// Dequantizes `levels`, the rows that `indices` select from the 8-bit or float levels of `weights`.
inline value dequantize_rows(const layer_weights& weights, value levels, value indices) {
  const quantized_matrix& matrix = weights.matrix;
  const auto gather_rows = [&](layer_weights::operand source, const tensor& parameters) {
    return make_gather(weights.add_constant(source, parameters), 0, indices);
  };
  value zero_points = weights.make_default_zero_point();
  if (matrix.zero_points) {
    const element_type element = get_narrow_integer_type(8, is_signed_integer(matrix.levels.element()));
    zero_points = gather_rows(layer_weights::zero_points, cast_lazily(matrix.zero_points, element));
  }
  return decompose_op(
      ops::dequantize{{levels.rank() - 1, matrix.block_size}},
      call(levels.owner(), {levels, gather_rows(layer_weights::scales, matrix.scales), zero_points}))[0];
}

/// Lowers a lookup in an 8-bit table so that only the selected rows are dequantized. Returns no value if the result is
/// quantized again, since runtimes then gather the integers themselves.
inline value gather_before_dequantize(const node_call& node, const layer_weights& weights) {
  const auto is_quantize = [](value result, size_t /*input_index*/) {
    return result.get_producer_as<ops::quantize>() != nullptr;
  };
  if (weights.matrix.get_bit_width() != 8 || reaches_use(node.output(), is_quantize, is_view)) return {};
  const value indices = node[1];
  const value levels = make_gather(weights.add_constant(layer_weights::levels, weights.matrix.levels), 0, indices);
  const std::optional<quantization> parameters = get_dequantization(weights.dequantized);
  return parameters && parameters->is_per_tensor() ? make_dequantize(levels, *parameters)
                                                   : dequantize_rows(weights, levels, indices);
}

/// Returns the float32 matrix [rows, columns] as `(levels - zero_points) * scales` on the shape [rows, blocks, block
/// size]. `make_floats(source, matrix, shape)` adds a matrix of integers as floats of that shape.
inline value dequantize_by_broadcasting(
    const layer_weights& weights,
    function_ref<value(layer_weights::operand, const tensor&, const integers&)> make_floats) {
  const quantized_matrix& matrix = weights.matrix;
  const int64_t row_count = matrix.get_row_count();
  const int64_t padded_count = matrix.get_block_count() * matrix.block_size;
  const integers parameter_shape{row_count, matrix.get_block_count(), 1};
  value levels = make_floats(layer_weights::levels, resize_columns(matrix.levels, padded_count),
                             {row_count, matrix.get_block_count(), matrix.block_size});
  if (matrix.zero_points)
    levels = levels - make_floats(layer_weights::zero_points, matrix.zero_points, parameter_shape);
  const value scales = weights.add_constant(layer_weights::scales, matrix.scales.with_shape(parameter_shape));
  const value padded = make_reshape(levels * cast_to(scales, element_type::f32), {row_count, padded_count});
  return padded_count == matrix.get_column_count() ? padded : make_slice(padded, 1, 0, matrix.get_column_count());
}

/// Applies the matrix product or table lookup `node` in float32 to `matrix`, which is [rows, columns].
inline value apply_to_matrix(const node_call& node, value matrix) {
  if (is_table_lookup(node)) return make_gather(matrix, 0, node[1]);
  return add_matmul_bias(node, dense(cast_to(node[0], element_type::f32), matrix));
}

/// Rewrites `gather(cast(table))` as `cast(gather(table))` for a 16-bit table, so that only the selected rows are
/// widened.
struct gather_before_cast {
  static constexpr std::string_view op_names = "gather";

  patch operator()(const node_call& node) const {
    if (node.as<ops::gather>() == nullptr || node[0].get_producer_as<ops::cast>() == nullptr) return {};
    const value table = node[0].input(0);
    if (!table.is_constant() || !is_float(table.element()) || bit_width(table.element()) != 16) return {};
    return {cast_to(make(node.node().op, {table, node[1]}), node.output().element())};
  }
};

}  // namespace nnx::lowering

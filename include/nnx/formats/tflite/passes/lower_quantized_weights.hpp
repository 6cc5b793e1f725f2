#pragma once

#include <nnx/formats/tflite/export/layers.hpp>
#include <nnx/formats/tflite/kernels.hpp>
#include <nnx/legalize/lowering/export_quantized_weights.hpp>

/// LiteRT's blockwise kernels take int4 weights with float16 scales and no zero points.
namespace nnx::formats::tflite {

class quantized_weight_lowering {
 public:
  explicit quantized_weight_lowering(report& conversion_report) : report_(conversion_report) {}

  value lower_layer(const node_call& node, layer_weights weights) {
    const bool is_lookup = is_table_lookup(node);
    const int bits = weights.matrix.get_bit_width();
    if (is_lookup && bits == 8) {
      // `sink_dequantize` handles a table with one scale.
      const std::optional<quantization> parameters = get_dequantization(weights.dequantized);
      if (parameters && parameters->is_per_tensor()) return {};
      if (!weights.is_packed()) return gather_before_dequantize(node, weights);
    }
    if (!weights.is_packed() || bits < 4) return {};
    weights.matrix = weights.matrix.with_signedness(/*is_signed=*/true);
    const value result = is_lookup ? lower_lookup(node, weights) : lower_product(node, weights);
    return result ? result : apply_to_matrix(node, dequantize_with_casts(weights));
  }

 private:
  /// Returns the parameters of the blockwise kernels, without the zero points, or null if they cannot read `weights`.
  quantization_ptr get_block_parameters(const layer_weights& weights) {
    constexpr float max_zero_point = 8;  // the correction for zero points is stored as float16 too
    const auto [entry, is_new] = block_parameters_.emplace(weights.dequantized.input(1).id().key(), nullptr);
    const std::optional<quantized_matrix> matrix = weights.matrix.with_kernel_block_size();
    if (!matrix || matrix->get_bit_width() != 4 || matrix->get_column_count() % matrix->block_size != 0) return nullptr;
    quantization_ptr& parameters = entry->second;
    // Equal scales may belong to weights of different shapes.
    const bool is_cached = parameters && !weights.is_transposed && parameters->blocks->size == matrix->block_size &&
                           parameters->blocks->scales.shape() == matrix->scales.shape();
    if (is_cached) return parameters;
    if (!is_in_f16_range(matrix->scales, max_zero_point)) return nullptr;
    const auto blocks = std::make_shared<const quantization_blocks>(matrix->block_size, matrix->scales);
    const auto result = std::make_shared<const quantization>(quantization{.axis = 1, .blocks = blocks});
    if (!weights.is_transposed) parameters = result;
    return result;
  }

  static value dequantize_with_casts(const layer_weights& weights) {
    return dequantize_by_broadcasting(
        weights, [&](layer_weights::operand source, const tensor& matrix, const integers& shape) {
          const tensor_type type{element_type::f32, to_dims(matrix.shape())};
          return make_reshape(make_builtin_op("CAST", {weights.add_constant(source, matrix)}, type), shape);
        });
  }

  value lower_product(const node_call& node, const layer_weights& weights) {
    // The limits of the builtin kernel.
    constexpr int64_t min_row_count = 4;
    constexpr int64_t min_column_count = 32;
    const quantized_matrix& matrix = weights.matrix;
    const bool has_kernel = matrix.get_row_count() >= min_row_count && matrix.get_column_count() >= min_column_count;
    const quantization_ptr parameters = has_kernel ? get_block_parameters(weights) : nullptr;
    if (!parameters) {
      report_.note(
          "some block weights are dequantized on each call, since LiteRT has no kernel for their type or shape");
      return {};
    }
    if (!weights.get_op().dynamic_range) {
      report_.note(
          "4-bit weights are dequantized on each call, since LiteRT's 4-bit kernel rounds a layer's input to 8 bits "
          "and "
          "the source does not; --dynamic-range selects that much faster kernel");
      return {};
    }
    const value x = cast_to(node[0], element_type::f32);
    const bool has_row_bias = node[2] && node[2].known().has_rank() && is_row_bias(node[2], node.output());
    op layer("FULLY_CONNECTED", {{"keep_dims", x.rank() > 2}, {"asymmetric", true}});
    layer.input_quantizations = {nullptr, parameters};
    const value bias =
        get_bias_or_make_zeros(has_row_bias ? cast_to(node[2], element_type::f32) : value(), x, matrix.get_row_count());
    value y =
        make_target_op<tflite_traits>(layer, {x, weights.add_constant(layer_weights::levels, matrix.levels), bias},
                                      {get_result_type(node, element_type::f32)})[0];
    if (matrix.zero_points) y = y - make_dynamic_reshape(multiply_zero_points(x, matrix), {make_shape(y)});
    return has_row_bias ? y : add_matmul_bias(node, y);
  }

  /// The part of the product that is due to the zero points: the sum of each block of `x`, times that block's zero
  /// point and scale.
  static value multiply_zero_points(value x, const quantized_matrix& matrix) {
    const tensor offsets = fold_op(
        ops::mul, {cast_lazily(matrix.zero_points, element_type::f32), cast_lazily(matrix.scales, element_type::f32)},
        {element_type::f32, to_dims(matrix.scales.shape())});
    const value blocks = make_reshape(x, {-1, matrix.get_block_count(), matrix.block_size});
    return dense(reduced(reducer::sum, blocks, {2}, /*keep_dims=*/false),
                 cast_to(x.owner().constant(cast_lazily(offsets, element_type::f16)), element_type::f32));
  }

  /// Where the blockwise kernel would not be exact, the table is read with a scale of 1 and its rows are then scaled.
  value lower_lookup(const node_call& node, const layer_weights& weights) {
    const quantized_matrix& matrix = weights.matrix;
    if (matrix.get_bit_width() == 8) return gather_before_dequantize(node, weights);
    if (matrix.get_column_count() % 2 != 0) return {};
    const tensor& scales = matrix.scales;
    const bool is_accurate =
        weights.get_op().dynamic_range ||
        are_identical(cast_lazily(cast_lazily(scales, element_type::f16), scales.element()), scales);
    const quantization_ptr parameters = !matrix.zero_points && is_accurate ? get_block_parameters(weights) : nullptr;
    const value row_count = node.owner().make_scalar(static_cast<double>(matrix.get_row_count()), element_type::i64);
    const value indices = make_reshape(normalize_indices(node[1], row_count), {-1});
    const op lookup = make_quantized_op(
        "EMBEDDING_LOOKUP",
        {nullptr, parameters ? parameters : std::make_shared<const quantization>(quantization{{1}, {0}})}, {});
    const value rows =
        make_target_op<tflite_traits>(lookup, {indices, weights.add_constant(layer_weights::levels, matrix.levels)},
                                      {{element_type::f32, dims{indices.size(0), matrix.get_column_count()}}})[0];
    return make_dynamic_reshape(parameters ? rows : dequantize_rows(weights, rows, indices),
                                {make_shape(node[1]), matrix.get_column_count()});
  }

  report& report_;
  /// By the key of the scales, so that tied weights store them once.
  std::unordered_map<std::uint64_t, quantization_ptr> block_parameters_;
};

/// GATHER copies 8-bit and 16-bit elements too. The kernel table lacks those types, so the exporter would widen the
/// whole table.
struct gather_from_narrow_table {
  static constexpr std::string_view op_names = "gather";

  patch operator()(const node_call& node) const {
    using enum element_type;
    const auto* gather = node.as<ops::gather>();
    const value table = node[0];
    const fact& result = node.output().known();
    if (gather == nullptr || !table.is_constant() || node[1].is_constant() ||
        !type_set{f16, bf16, i8, u8}.contains(table.element()) || table.constant().element_count() == 0 ||
        result.rank() > max_portable_rank || result.shape().contains(0))
      return {};
    const value indices = normalize_indices(node[1], reshape_to_scalar(make_dim(table, gather->axis)));
    return {make_builtin_op("GATHER", {table, indices}, result.type(), {{"axis", gather->axis}})};
  }
};

/// Keeps 4-bit and block weights packed, and makes lookups convert only the rows that they select. The kernels for that
/// exist only on the CPU.
inline void lower_quantized_weights(core_graph& model, tflite_profile profile, report& conversion_report) {
  for_each_graph(model, [&](core_graph& scope) {
    quantized_weight_lowering lowering(conversion_report);
    lower_quantized_layers(scope, [&](const node_call& node, const layer_weights& weights) {
      if (profile == tflite_profile::cpu) return lowering.lower_layer(node, weights);
      if (weights.is_packed())
        conversion_report.note(
            "4-bit and block weights are stored as float32, since the profile has no kernels for them");
      return value();
    });
  });
  if (profile == tflite_profile::cpu) rewrite<gather_before_cast, gather_from_narrow_table>{}(model);
}

}  // namespace nnx::formats::tflite

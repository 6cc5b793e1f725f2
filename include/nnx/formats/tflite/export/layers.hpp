#pragma once

#include <nnx/formats/tflite/workarounds/empty_axes.hpp>
#include <nnx/passes/simplify_quantization.hpp>

namespace nnx::formats::tflite {

/// The padding of `window` is either none or equal to SAME.
inline option_list make_window_options(const window& window) {
  const size_t width_axis = window.rank() - 1;
  option_list options{{"padding", window.is_padded() ? padding_code::same : padding_code::valid},
                      {"stride_w", window.strides[width_axis]},
                      {"stride_h", window.strides[width_axis - 1]},
                      {"dilation_w", window.dilations[width_axis]},
                      {"dilation_h", window.dilations[width_axis - 1]}};
  if (window.rank() == 3) options.append({{"stride_d", window.strides[0]}, {"dilation_d", window.dilations[0]}});
  return options;
}

/// The core's weights are OIHW or OIDHW. CONV_2D takes OHWI, DEPTHWISE_CONV_2D takes IHWO, and CONV_3D takes DHWIO.
inline values export_conv(const target_node& node, const ops::conv& conv) {
  const value x = node[0];
  const value weights = node[1];
  const int64_t output_channel_count = weights.size(0).value();
  const value bias = get_bias_or_make_zeros(node[2], weights, output_channel_count);
  option_list options = make_window_options(conv.window);
  if (conv.window.rank() == 3)
    return emit(node, "CONV_3D", {x, transpose_weights(weights, {2, 3, 4, 1, 0}), bias}, options);
  if (conv.groups == 1 || weights.size(1) != 1)
    return emit(node, "CONV_2D", {x, transpose_weights(weights, {0, 2, 3, 1}), bias}, options);
  options.emplace_back("multiplier", output_channel_count / conv.groups);
  return emit(node, "DEPTHWISE_CONV_2D", {x, transpose_weights(weights, {1, 2, 3, 0}), bias}, options);
}

inline values export_conv_transpose(const target_node& node, const window& window) {
  const bool is_2d = window.rank() == 2;
  const value weights = node[1];
  const values inputs{make_unpadded_output_shape(node, window),
                      transpose_weights(weights, is_2d ? integers{1, 2, 3, 0} : integers{2, 3, 4, 1, 0}), node[0],
                      get_bias_or_make_zeros(node[2], weights, weights.size(1).value())};
  return emit(node, is_2d ? "TRANSPOSE_CONV" : "CONV_3D_TRANSPOSE", inputs, make_window_options(window));
}

inline values export_pool(const target_node& node, std::string_view name, const window& window) {
  option_list options = make_window_options(window);
  options.append({{"size_h", window.size[0]}, {"size_w", window.size[1]}});
  return emit(node, name, {node[0]}, options);
}

inline values export_channels_last(const target_node& node) {
  const nnx::op& inner = node.op<ops::channels_last>().inner;
  if (const auto* conv = inner.as<ops::conv>()) return export_conv(node, *conv);
  if (const auto* conv = inner.as<ops::conv_transpose>()) return export_conv_transpose(node, conv->window);
  if (const auto* pool = inner.as<ops::max_pool>()) return export_pool(node, "MAX_POOL_2D", pool->window);
  if (const auto* pool = inner.as<ops::average_pool>()) return export_pool(node, "AVERAGE_POOL_2D", pool->window);
  if (const auto* rearrangement = inner.as<ops::depth_to_space>())
    return emit(node, "DEPTH_TO_SPACE", {node[0]}, {{"block", rearrangement->block_size}});
  if (const auto* rearrangement = inner.as<ops::space_to_depth>())
    return emit(node, "SPACE_TO_DEPTH", {node[0]}, {{"block", rearrangement->block_size}});
  if (const auto* resize = inner.as<ops::resize>()) {
    // Input 1 is the output shape in NCHW order.
    return emit(node, resize->mode == interpolation::nearest ? "RESIZE_NEAREST_NEIGHBOR" : "RESIZE_BILINEAR",
                {node[0], cast_to_i32(make_slice(node[1], 0, 2, 4))},
                {{"align_corners", resize->align == alignment::align_corners},
                 {"half_pixel", resize->align == alignment::half_pixel}});
  }
  const auto* norm = inner.as<ops::local_response_norm>();
  if (norm == nullptr) return {};
  return emit(node, "LOCAL_RESPONSE_NORMALIZATION", {node[0]},
              {{"radius", norm->size / 2},
               {"bias", norm->bias},
               {"alpha", norm->alpha / static_cast<float>(norm->size)},
               {"beta", norm->beta}});
}

inline bool is_row_bias(value bias, value product) { return bias.rank() == 1 && bias.size(0) == product.size(-1); }

inline values export_matmul(const target_node& node) {
  const auto& matmul = node.op<ops::matmul>();
  const value a = node[0];
  const value b = node[1];
  const value bias = node[2];
  if (a.rank() == 1 || b.rank() == 1) return matmul.decompose(node);
  if (is_float(a.element())) {
    if (values promoted = compute_in_f32(node); !promoted.empty()) return promoted;
  } else {
    // TFLite has no unquantized integer matrix product.
    if (bit_width(a.element()) < 32) return compute_in_type(node, a.element(), element_type::i32);
    if (bias || matmul.transpose_a || matmul.transpose_b) return matmul.decompose(node);
    return {reduced(reducer::sum, make_unsqueeze(a, {-1}) * make_unsqueeze(b, {-3}), {-2}, /*keep_dims=*/false)};
  }
  if (b.rank() == 2 && is_weight(b) && !b.shape().contains(0) && !matmul.transpose_a &&
      (!bias || is_row_bias(bias, node.output()))) {
    const value weights = matmul.transpose_b ? b : transpose_weights(b, {1, 0});
    return emit(node, "FULLY_CONNECTED", {a, weights, get_bias_or_make_zeros(bias, b, weights.size(0).value())},
                {{"keep_dims", a.rank() > 2}});
  }
  if (bias) return matmul.decompose(node);
  const bool is_outer_product = !matmul.transpose_a && !matmul.transpose_b && a.size(-1) == 1;
  if (is_outer_product && !node.output().known().is_static()) return {a * b};
  const option_list options{{"transpose_a", matmul.transpose_a}, {"transpose_b", matmul.transpose_b}};
  if (const value result = guard_empty_matmul(node, options)) return {result};
  return emit(node, "BATCH_MATMUL", {a, b}, options);
}

/// Wraps a channels-first op in transposes, so that `export_channels_last` gets it next.
template <integer_support Support = integer_support::none>
values export_by_transposing(const target_node& node) {
  if (values promoted = compute_in_f32(node, Support); !promoted.empty()) return promoted;
  const value lowered = lower_layout(node);
  return lowered ? values{lowered} : values{};
}

/// An integer convolution is supported if its operands are 8-bit values minus their zero points. It is computed in
/// float32, on groups of input channels that are small enough for the sums to be exact.
inline values export_channels_first_conv(const target_node& node) {
  constexpr int64_t max_exact_product_count = (int64_t{1} << std::numeric_limits<float>::digits) / (255 * 255);
  const value x = node[0];
  const value weights = node[1];
  const value bias = node[2];
  if (is_float(x.element())) return export_by_transposing(node);
  const auto& conv = node.op<ops::conv>();
  const int64_t channel_count = weights.size(1).value();
  const int64_t chunk_size = max_exact_product_count / product(conv.window.size);
  const bool is_chunked = chunk_size < channel_count;
  if (!rules::is_centered_8_bit(x) || !rules::is_centered_8_bit(weights) || chunk_size == 0 ||
      (is_chunked && conv.groups > 1) || channel_count / chunk_size > max_output_count)
    decline("TFLite does not have this op for ", x.element());
  value sum = bias ? align_with_axis(bias, 1, x.rank()) : value();
  for (int64_t begin = 0; begin < channel_count; begin += chunk_size) {
    const auto make_chunk = [&](value operand) {
      return cast_to(is_chunked ? make_slice(operand, 1, begin, begin + chunk_size) : operand, element_type::f32);
    };
    const value term = cast_to(make(conv, {make_chunk(x), make_chunk(weights)}), element_type::i32);
    sum = sum ? sum + term : term;
  }
  return {sum};
}

inline values export_max_pool(const target_node& node) {
  if (values promoted = compute_in_f32(node, integer_support::through_floats); !promoted.empty()) return promoted;
  return node.op<ops::max_pool>().with_indices ? lower_max_pool_with_indices(node) : export_by_transposing(node);
}

inline values export_softmax(const target_node& node) {
  if (const value lowered = lower_layout(node)) return {lowered};
  const bool is_logarithmic = node.op<ops::softmax>().logarithmic;
  const std::string_view name = is_logarithmic ? "LOG_SOFTMAX" : "SOFTMAX";
  const option_list options = is_logarithmic ? option_list() : option_list{{"beta", 1}};
  if (const value result = guard_empty_softmax(node[0], name, options)) return {result};
  return emit(node, name, {node[0]}, options);
}

inline void add_layer_rules(export_table& table) {
  table.add({{"conv", export_channels_first_conv}});
  for (const std::string_view name : {"conv_transpose", "average_pool", "local_response_norm"})
    table.add({{name, export_by_transposing<>}});
  for (const std::string_view name : {"resize", "depth_to_space", "space_to_depth"})
    table.add({{name, export_by_transposing<integer_support::through_floats>}});
  table.add({{"channels_last", export_channels_last},
             {"max_pool", export_max_pool},
             {"matmul", export_matmul},
             {"softmax", export_softmax}});
}

}  // namespace nnx::formats::tflite

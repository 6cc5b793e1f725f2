#pragma once

#include <nnx/formats/caffe/import/elementwise.hpp>

/// Fully connected, normalization and reduction layers.
namespace nnx::formats::caffe {

inline values import_inner_product(const source_layer& layer) {
  const text_message parameters = layer.get_parameters("inner_product");
  const value x = layer[0];
  const int64_t axis = x.axis(parameters.get_int("axis", 1));
  const dim input_size = product(std::span(x.shape()).subspan(axis));
  const dim output_size = parameters.get_positive_int("num_output");
  const bool is_transposed = parameters.get_bool("transpose");
  const value weights = layer.read_blob(is_transposed ? dims{input_size, output_size} : dims{output_size, input_size});
  const value bias = parameters.get_bool("bias_term", true) ? layer.read_blob({output_size}) : value();
  return {make_inner_product(x, axis, weights, bias,
                             is_transposed ? weight_layout::input_output : weight_layout::output_input)};
}

inline values import_embed(const source_layer& layer) {
  layer.preserve_source_op();
  const text_message parameters = layer.get_parameters("embed");
  const int64_t row_count = parameters.get_positive_int("input_dim");
  const int64_t output_size = parameters.get_positive_int("num_output");
  const value rows = make_gather(layer.read_blob({row_count, output_size}), 0, cast_to_index(layer[0]));
  return {parameters.get_bool("bias_term", true) ? rows + layer.read_blob({output_size}) : rows};
}

/// The first two blobs are weighted sums of means and of variances, and the third is the sum of the weights.
inline values import_batch_norm(const source_layer& layer) {
  const text_message parameters = layer.get_parameters("batch_norm");
  const float epsilon = parameters.real("eps", 1e-5F);
  const value x = layer[0];
  const value mean_sum = layer.read_blob({x.size(1)});
  const value variance_sum = layer.read_blob({x.size(1)});
  const value weight_sum = layer.read_blob({});
  if (!parameters.get_bool("use_global_stats", true)) {
    integers axes = make_index_range(0, x.rank());
    axes.erase(axes.begin() + 1);
    return {make_standardization(x, axes, epsilon)};
  }
  const value factor = where(ops::equal(weight_sum, 0.0), weight_sum, 1 / weight_sum);
  const auto make_channel_constant = [&](float number) {
    // If the weights are missing, only the shape matters.
    if (!mean_sum.is_constant()) return mean_sum;
    return layer.owner().constant(tensor::list(vec<float>(mean_sum.constant().element_count(), number)));
  };
  const value scale = make_channel_constant(1);
  const value bias = make_channel_constant(0);
  return {make(ops::batch_norm{epsilon}, {x, scale, bias, mean_sum * factor, variance_sum * factor})};
}

/// With `WITHIN_CHANNEL`, Caffe ignores `k` and adds 1.
inline values import_lrn(const source_layer& layer) {
  const text_message parameters = layer.get_parameters("lrn");
  const value x = layer[0];
  const ops::local_response_norm norm{parameters.get_positive_int("local_size", 5), parameters.real("alpha", 1),
                                      parameters.real("beta", 0.75F), parameters.real("k", 1)};
  if (norm.size % 2 != 1) fail("local_size is ", norm.size, "; expected an odd number");
  if (parameters.get_enum("norm_region", "ACROSS_CHANNELS WITHIN_CHANNEL", "ACROSS_CHANNELS") == "ACROSS_CHANNELS")
    return {make(norm, {x})};
  const integers pads(2, norm.size / 2);
  const window region = window{.size = {norm.size, norm.size}, .before = pads, .after = pads}.completed();
  const value mean_square = make(ops::average_pool{.window = region, .count_include_pad = true}, {x * x});
  return {x * ops::pow(mean_square * norm.alpha + 1, -norm.beta)};
}

/// Caffe adds `eps` to the standard deviation, not to the variance.
inline values import_mvn(const source_layer& layer) {
  const text_message parameters = layer.get_parameters("mvn");
  const value x = extend_to_rank_4(layer[0]);
  const integers axes = make_index_range(parameters.get_bool("across_channels") ? 1 : 2, 4);
  const value centered = x - reduced(reducer::mean, x, axes);
  if (!parameters.get_bool("normalize_variance", true)) return {centered};
  const value deviation = ops::sqrt(reduced(reducer::mean, centered * centered, axes));
  return {centered / (deviation + parameters.real("eps", 1e-9F))};
}

/// SSD's L2 normalization, with a learned scale.
inline values import_normalize(const source_layer& layer) {
  const text_message parameters = layer.get_parameters("norm");
  const value x = layer[0];
  const integers axes = make_index_range(1, parameters.get_bool("across_spatial", true) ? x.rank() : 2);
  const value l2_norm = ops::sqrt(reduced(reducer::sum, x * x, axes) + parameters.real("eps", 1e-10F));
  const dims scale_shape = parameters.get_bool("channel_shared", true) ? dims{} : dims{x.size(1)};
  return {x / l2_norm * align_at_axis(layer.read_blob(scale_shape), 1, x)};
}

inline values import_reduction(const source_layer& layer) {
  const text_message parameters = layer.get_parameters("reduction");
  const std::string_view operation = parameters.get_enum("operation", "SUM ASUM SUMSQ MEAN", "SUM", /*first_number=*/1);
  const value x = layer[0];
  value terms = x;
  if (operation == "ASUM") terms = ops::abs(x);
  if (operation == "SUMSQ") terms = x * x;
  const integers axes = make_index_range(x.axis(parameters.get_int("axis", 0)), x.rank());
  const value result = reduced(operation == "MEAN" ? reducer::mean : reducer::sum, terms, axes, /*keep_dims=*/false);
  return {apply_scale(result, parameters.real("coeff", 1))};
}

/// Caffe breaks ties in favor of the higher index.
inline values import_argmax(const source_layer& layer) {
  layer.preserve_source_op();
  const text_message parameters = layer.get_parameters("argmax");
  const int64_t k = parameters.get_positive_int("top_k", 1);
  const bool outputs_maxima = parameters.get_bool("out_max_val");
  const bool has_axis = parameters.has("axis");
  const value x = has_axis ? layer[0] : make_unsqueeze(flatten_to_matrix(layer[0], 1), {1});
  const int64_t axis = x.axis(parameters.get_int("axis", 2));
  value maxima;
  value indices;
  if (k == 1) {
    maxima = reduced(reducer::max, x, {axis});
    indices = make(ops::arg_reduce{.largest = true, .axis = axis, .keep_dims = true, .select_last_index = true}, {x});
  } else {
    const values top_k = make_all(ops::top_k{axis}, {make_reverse(x, axis), layer.owner().make_i64_list({k})});
    maxima = top_k[0];
    indices = make_dim(x, axis) - 1 - top_k[1];
  }
  if (has_axis) return {outputs_maxima ? maxima : cast_to_f32(indices)};
  const value rows = outputs_maxima ? make_concat({cast_to_f32(indices), maxima}, 1) : cast_to_f32(indices);
  return {make_unsqueeze(rows, make_index_range(3, layer[0].rank()))};
}

inline values import_softmax(const source_layer& layer) {
  return make_all(ops::softmax{layer[0].axis(layer.get_parameters("softmax").get_int("axis", 1))}, {layer[0]});
}

inline void add_layer_rules(import_table& table) {
  table.add({{"ArgMax", import_argmax},
             {"BatchNorm", import_batch_norm},
             {"Embed", import_embed},
             {"InnerProduct", import_inner_product},
             {"LRN", import_lrn},
             {"MVN", import_mvn},
             {"Normalize", import_normalize},
             {"Reduction", import_reduction},
             {"Softmax", import_softmax}});
}

}  // namespace nnx::formats::caffe

#pragma once

#include <nnx/formats/tflite/import/rule.hpp>

namespace nnx::formats::tflite {

/// Reads the padding, stride and dilation options for a window of `size`.
inline window read_window(const op& operation, integers size) {
  if (size.size() != 2 && size.size() != 3) fail("the filter has ", size.size(), " spatial axes; expected 2 or 3");
  const bool is_same_padding = operation.get_int("padding", padding_code::same) == padding_code::same;
  window window{.size = std::move(size), .mode = is_same_padding ? padding::same_upper : padding::explicit_pads};
  for (const char axis_letter : std::string_view("dhw").substr(3 - window.rank())) {
    window.strides.push_back(operation.get_int(std::string("stride_") + axis_letter, 0));
    window.dilations.push_back(operation.get_int(std::string("dilation_") + axis_letter, 1));
  }
  return window.completed();
}

/// `filter` is input 1 in the core's layout: output channels, input channels, and then the spatial axes.
inline values import_convolution(const source_node& node, value filter, int64_t declared_groups = 1) {
  const window window = read_window(node.op, kernel::get_spatial_sizes(filter.sizes()));
  const value bias = node[2];
  return {move_axis(make_convolution(to_channels_first(node[0]), filter, bias, window, declared_groups), 1, -1)};
}

inline values import_depthwise_convolution(const source_node& node) {
  const int64_t multiplier = std::max<int64_t>(node.op.get_int("multiplier", 0), 1);
  return import_convolution(node, move_axis(node[1], -1, 0), node[1].size(-1).value() / multiplier);
}

/// The padding is that of the forward convolution from `output_shape` to the shape of `image`.
inline value make_channels_last_conv_transpose(const op& operation, value image, value filter, value bias,
                                               const dims& output_shape) {
  if (output_shape.size() < 3) fail("the output shape is ", output_shape, "; expected a rank of at least 3");
  const window window = read_window(operation, kernel::get_spatial_sizes(filter.sizes()));
  return move_axis(make_transposed_convolution(to_channels_first(image), filter, bias, window,
                                               {output_shape.begin() + 1, output_shape.end() - 1}),
                   1, -1);
}

/// `filter` is input 1 in the core's layout.
inline values import_transpose_conv(const source_node& node, value filter) {
  const value output_shape = node[0];
  const value image = node[2];
  const value bias = node[3];
  return {make_channels_last_conv_transpose(node.op, image, filter, bias, output_shape.known().elements())};
}

template <class Pool>
value make_pool(const source_node& node, value image) {
  const value x = to_channels_first(image);
  return move_axis(make(Pool{read_window(node.op, {node.op.get_int("size_h", 0), node.op.get_int("size_w", 0)})
                                 .resolve_padding(x.shape())},
                        {x}),
                   1, -1);
}

/// Without `keep_dims`, the input is flattened to a matrix with as many columns as the weights.
inline values import_fully_connected(const source_node& node) {
  if (const int64_t format = node.op.get_int("shuffled", 0); format != 0)
    decline("weights_format is ", format, " (shuffled); nnx supports only 0");
  const value x = node[0];
  const value weights = node[1];
  const value bias = node[2];
  const dim& feature_count = weights.size(1);
  const bool needs_reshape = !node.op.get_bool("keep_dims") && (x.rank() != 2 || x.size(1) != feature_count);
  return {dense(needs_reshape ? make_reshape(x, {-1, feature_count.value()}) : x, weights, bias)};
}

template <interpolation Mode>
values import_resize_with_mode(const source_node& node) {
  return import_resize(node, Mode, node.op.get_bool("align_corners"), node.op.get_bool("half_pixel"));
}

/// MediaPipe's Convolution2DTransposeBias. Its options are three int32 values: the padding (1 for SAME), the stride
/// along the width, and the stride along the height.
inline values import_transpose_conv_bias(const source_node& node) {
  const value image = node[0];
  const value filter = node[1];
  const value bias = node[2];
  const integers fields =
      tensor(element_type::i32, {3}, node.op.custom_options.slice(0, 3 * sizeof(int32_t))).to_vector<int64_t>();
  const bool is_same_padding = fields[0] == 1;
  const int64_t stride_w = fields[1];
  const int64_t stride_h = fields[2];
  const op equivalent_op("TRANSPOSE_CONV", {{"padding", is_same_padding ? padding_code::same : padding_code::valid},
                                            {"stride_w", stride_w},
                                            {"stride_h", stride_h}});
  dims shape = image.shape();
  for (const int64_t axis : {1, 2}) {
    const int64_t stride = axis == 1 ? stride_h : stride_w;
    const int64_t filter_size = filter.size(axis).value();
    const int64_t total_padding =
        is_same_padding
            ? std::max<int64_t>(filter_size - (shape[axis].value() - 1) % std::max<int64_t>(stride, 1) - 1, 0)
            : 0;
    shape[axis] = (shape[axis] - 1) * stride + filter_size - total_padding;
  }
  return {make_channels_last_conv_transpose(equivalent_op, image, move_axis(filter, -1, 0), bias, shape)};
}

inline void add_layer_rules(import_table& table) {
  table.add({
      {"FULLY_CONNECTED", import_fully_connected},
      {"RESIZE_BILINEAR", import_resize_with_mode<interpolation::linear>},
      {"RESIZE_NEAREST_NEIGHBOR", import_resize_with_mode<interpolation::nearest>},
      {"LOCAL_RESPONSE_NORMALIZATION",
       [](const source_node& node) {
         return values{make_local_response_norm(node[0], node.op.get_int("radius", 0), node.op.real("alpha"),
                                                node.op.real("beta"), node.op.real("bias"))};
       }},
      {"Convolution2DTransposeBias", import_transpose_conv_bias},
      {"CONV_2D", [](const source_node& node) { return import_convolution(node, to_channels_first(node[1])); }},
      {"DEPTHWISE_CONV_2D", import_depthwise_convolution},
      {"CONV_3D",
       [](const source_node& node) { return import_convolution(node, make_transpose(node[1], {4, 3, 0, 1, 2})); }},
      {"TRANSPOSE_CONV",
       [](const source_node& node) { return import_transpose_conv(node, move_axis(node[1], -1, 0)); }},
      {"CONV_3D_TRANSPOSE",
       [](const source_node& node) { return import_transpose_conv(node, make_transpose(node[1], {4, 3, 0, 1, 2})); }},
      {"MAX_POOL_2D", [](const source_node& node) { return values{make_pool<ops::max_pool>(node, node[0])}; }},
      {"AVERAGE_POOL_2D", [](const source_node& node) { return values{make_pool<ops::average_pool>(node, node[0])}; }},
      {"L2_POOL_2D",
       [](const source_node& node) {
         return values{ops::sqrt(make_pool<ops::average_pool>(node, node[0] * node[0]))};
       }},
      {"BATCH_MATMUL",
       [](const source_node& node) {
         return make_all(ops::matmul{node.op.get_bool("transpose_a"), node.op.get_bool("transpose_b")}, node.inputs());
       }},
      {"SOFTMAX",
       [](const source_node& node) {
         return make_all(ops::softmax{node[0].axis(-1)},
                         {node.op.real("beta") == 1 ? node[0] : node[0] * node.op.real("beta")});
       }},
      {"LOG_SOFTMAX",
       [](const source_node& node) {
         return make_all(ops::softmax{.axis = node[0].axis(-1), .logarithmic = true}, {node[0]});
       }},
      {"L2_NORMALIZATION",
       [](const source_node& node) {
         constexpr double min_norm = 1e-6;
         return values{node[0] / ops::max(ops::sqrt(reduced(reducer::sum, node[0] * node[0], {-1})), min_norm)};
       }},
  });
}

}  // namespace nnx::formats::tflite

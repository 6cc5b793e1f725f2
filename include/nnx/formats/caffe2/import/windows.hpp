#pragma once

#include <nnx/formats/caffe2/import/rule.hpp>

/// Convolution, pooling, padding and resizing ops.
namespace nnx::formats::caffe2 {

/// The values of the argument `legacy_pad`.
enum class legacy_padding : std::uint8_t { not_set, valid, same, caffe_pooling };

/// One value per spatial axis. For the `name` "stride", it comes from `stride`, from `stride_h` and `stride_w`, or from
/// the list `strides`, in that order.
inline integers read_spatial_values(const op& operation, const std::string& name, size_t spatial_rank,
                                    int64_t default_value) {
  if (operation.has(name)) return integers(spatial_rank, operation.get_int(name));
  if (operation.has(name + "_h") && operation.has(name + "_w"))
    return {operation.get_int(name + "_h"), operation.get_int(name + "_w")};
  const integers numbers = operation.get_ints(name + "s");
  return numbers.empty() ? integers(spatial_rank, default_value) : numbers;
}

/// The begin pads and then the end pads. Caffe2 ignores `pad_t`, `pad_l`, `pad_b` and `pad_r` unless all four are set.
inline integers read_pads(const op& operation, size_t spatial_rank) {
  integers pads;
  for (const std::string_view name : {"pad_t", "pad_l", "pad_b", "pad_r"}) {
    if (operation.has(name)) pads.push_back(operation.get_int(name));
  }
  const size_t pad_count = 2 * spatial_rank;
  if (operation.has("pad")) return integers(pad_count, operation.get_int("pad"));
  if (pads.size() != 4) pads = operation.get_ints("pads");
  if (pads.empty()) return integers(pad_count);
  if (pads.size() != pad_count) fail("pads is ", pads, "; expected ", pad_count, " values, 2 per spatial axis");
  return pads;
}

inline legacy_padding read_legacy_padding(const op& operation) {
  constexpr int64_t max_mode = std::to_underlying(legacy_padding::caffe_pooling);
  const int64_t mode = operation.get_int("legacy_pad", 0);
  if (mode < 0 || mode > max_mode) fail("legacy_pad is ", mode, "; expected 0 to ", max_mode);
  return static_cast<legacy_padding>(mode);
}

/// A convolution without a kernel argument takes the kernel size from its `filter`.
inline window read_window(const op& operation, value x, value filter = {}) {
  if (x.rank() < 3) fail("the input has rank ", x.rank(), "; expected at least 3");
  const auto spatial_rank = static_cast<size_t>(x.rank() - 2);
  const integers pads = read_pads(operation, spatial_rank);
  window window{.size = read_spatial_values(operation, "kernel", spatial_rank, 0),
                .strides = read_spatial_values(operation, "stride", spatial_rank, 1),
                .dilations = read_spatial_values(operation, "dilation", spatial_rank, 1),
                .before = integers(pads.begin(), pads.begin() + spatial_rank),
                .after = integers(pads.begin() + spatial_rank, pads.end())};
  if (filter && all_equal(window.size, 0)) window.size = kernel::get_spatial_sizes(filter.sizes());
  window.validate(x.rank());
  return window;
}

inline window apply_legacy_padding(window window, const op& operation, value x) {
  const legacy_padding mode = read_legacy_padding(operation);
  if (mode == legacy_padding::not_set) return window;
  if (mode == legacy_padding::caffe_pooling) {
    window.after = window.before;
    window.ceil_mode = !all_equal(window.strides, 1);
    return window;
  }
  window = window.without_padding();
  if (mode == legacy_padding::valid) return window;
  window.mode = padding::same_upper;
  // Caffe2 does not clamp the total padding at 0. Half of -1 still rounds to 0, but a lower total shifts the windows.
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t stride = window.strides[axis];
    if (window.size[axis] + 1 >= stride) continue;
    const dim& size = x.shape()[axis + 2];
    const int64_t total_padding =
        ((window.get_output_size(axis, size) - 1) * stride + window.size[axis] - size).value();
    if (total_padding < -1) {
      decline("with stride ", stride, " and kernel size ", window.size[axis], ", Caffe2's SAME padding is ",
              total_padding, "; nnx does not support negative padding");
    }
  }
  return window.resolve_padding(x.shape());
}

inline values import_conv(const source_node& node) {
  const value x = to_channels_first(node, node[0]);
  const value filter = to_channels_first(node, node[1]);
  const value bias = node[2];
  const window window = apply_legacy_padding(read_window(node.op, x, filter), node.op, x);
  if (window.ceil_mode) decline("legacy_pad is 3 (Caffe's ceil mode), which nnx supports only for pools");
  return {to_source_layout(node, make(ops::conv{window, node.op.get_int("group", 1)}, {x, filter, bias}))};
}

inline values import_conv_transpose(const source_node& node) {
  const value x = to_channels_first(node, node[0]);
  const value filter = to_channels_first(node, node[1]);
  const value bias = node[2];
  window window = read_window(node.op, x, filter);
  if (read_legacy_padding(node.op) != legacy_padding::not_set) window = window.without_padding();
  // Caffe2's op ignores its dilation arguments.
  window.dilations = integers(window.rank(), 1);
  const integers output_padding = read_spatial_values(node.op, "adj", window.rank(), 0);
  const value y = make_conv_transpose(x, filter, bias, window, output_padding, node.op.get_int("group", 1));
  return {to_source_layout(node, y)};
}

inline values import_pool(const source_node& node) {
  const bool is_max_pool = node.op.type.contains("Max");
  const value x = to_channels_first(node, node[0]);
  if (node.op.get_bool("global_pooling")) {
    const reducer function = is_max_pool ? reducer::max : reducer::mean;
    return {to_source_layout(node, reduced(function, x, make_index_range(2, x.rank())))};
  }
  window window = apply_legacy_padding(read_window(node.op, x), node.op, x);
  if (!all_equal(window.dilations, 1)) fail("dilation is ", window.dilations, "; Caffe2's pools support only 1");
  const integers empty_counts = window.ceil_mode ? count_empty_windows(window, x) : integers();
  const bool count_include_pad = node.op.get_bool("count_include_pad") || node.op.is_int8();
  // Caffe2's divisor also counts the padding that ceil mode adds, and the core op's does not.
  if (!is_max_pool && count_include_pad && window.ceil_mode) window = window.with_explicit_padding(x.sizes());
  const value y =
      is_max_pool ? make(ops::max_pool{window}, {x}) : make(ops::average_pool{window, count_include_pad}, {x});
  return {to_source_layout(node, append_empty_windows(y, empty_counts, is_max_pool))};
}

inline values import_pad_image(const source_node& node) {
  constexpr std::array modes{pad_mode::constant, pad_mode::reflect, pad_mode::edge};
  const pad_mode mode = modes[node.op.get_choice("mode", "constant reflect edge")];
  const integers pads = read_pads(node.op, 2);
  const value y = make_pad(to_channels_first(node, node[0]), {pads[0], pads[1]}, {pads[2], pads[3]}, mode,
                           mode == pad_mode::constant ? make_scalar_like(node[0], node.op.real("value", 0)) : value());
  return {to_source_layout(node, y)};
}

/// The height scale and the width scale, from the optional input 1 or from the arguments.
inline vec<float> read_resize_scales(const source_node& node) {
  if (node.op.has("output_size")) decline("nnx does not support output_size; use height_scale and width_scale");
  if (const value scales = node[1]) return scales.constant().to_vector<float>();
  return {node.op.real("height_scale", 1), node.op.real("width_scale", 1)};
}

inline values import_resize_nearest(const source_node& node) {
  const vec<float> scales = read_resize_scales(node);
  return {to_source_layout(node, make_nearest_upsample(to_channels_first(node, node[0]), scales[0], scales[1]))};
}

inline values import_upsample_bilinear(const source_node& node) {
  integers sizes = node[0].sizes();
  const vec<float> scales = read_resize_scales(node);
  for (const size_t axis : {0, 1})
    sizes[axis + 2] = detail::truncate_to_integer<int32_t>(static_cast<float>(sizes[axis + 2]) * scales[axis]);
  const ops::resize resize{interpolation::linear, alignment::align_corners};
  return {make(resize, {node[0], node.owner().make_i64_list(sizes)})};
}

inline void add_window_rules(import_table& table) {
  for (const std::string_view op_type : {"Conv", "Conv1D", "Conv2D", "Conv3D"}) table.add({{op_type, import_conv}});
  for (const std::string_view op_type : {"MaxPool", "MaxPool1D", "MaxPool2D", "MaxPool3D", "AveragePool",
                                         "AveragePool1D", "AveragePool2D", "AveragePool3D"})
    table.add({{op_type, import_pool}});
  table.add({{"ConvTranspose", import_conv_transpose},
             {"PadImage", import_pad_image},
             {"ResizeNearest", import_resize_nearest},
             {"UpsampleBilinear", import_upsample_bilinear}});
}

}  // namespace nnx::formats::caffe2

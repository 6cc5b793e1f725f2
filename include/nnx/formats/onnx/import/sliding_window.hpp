#pragma once

#include <nnx/formats/onnx/import/rule.hpp>
#include <nnx/formats/onnx/workarounds/same_padding.hpp>

/// The import rules of convolutions and pools.
namespace nnx::formats::onnx {

inline window read_window(const op& operation, integers kernel_size) {
  window geometry{std::move(kernel_size), operation.get_ints("strides"), operation.get_ints("dilations")};
  const std::string auto_pad = operation.get_string("auto_pad", "NOTSET");
  const integers pads = operation.get_ints("pads");
  if (auto_pad == "SAME_UPPER") {
    geometry.mode = padding::same_upper;
  } else if (auto_pad == "SAME_LOWER") {
    geometry.mode = padding::same_lower;
  } else if (auto_pad == "NOTSET" || auto_pad.empty()) {
    geometry.before = integers(pads.begin(), pads.begin() + std::ssize(pads) / 2);
    geometry.after = integers(pads.begin() + std::ssize(pads) / 2, pads.end());
  } else if (auto_pad != "VALID") {
    fail("auto_pad is ", quote(auto_pad), "; expected NOTSET, SAME_UPPER, SAME_LOWER or VALID");
  }
  geometry.ceil_mode = operation.get_bool("ceil_mode") && geometry.mode == padding::explicit_pads;
  return geometry.completed();
}

/// Also replaces `auto_pad` by explicit pads if the shape of the input `x` determines them.
inline window read_resolved_window(const op& operation, value x, integers kernel_size) {
  const window geometry = read_window(operation, std::move(kernel_size));
  if (geometry.mode != padding::explicit_pads && x.known().has_rank()) geometry.validate(x.rank());
  // ONNX Runtime rejects a dilated convolution with auto_pad, so only the specification defines its result.
  const bool is_dilated_convolution = operation.type().contains("Conv") && !all_equal(geometry.dilations, 1);
  if (!is_dilated_convolution && is_same_padding_runtime_dependent(geometry, x.known())) {
    decline("runtimes disagree on auto_pad with kernel_shape=", geometry.size, ", strides=", geometry.strides,
            " and dilations=", geometry.dilations, "; use explicit pads");
  }
  return x.known().has_rank() ? geometry.resolve_padding(x.shape()) : geometry;
}

inline integers get_kernel_size(value filter) {
  if (filter.rank() <= 2) fail("the filter has rank ", filter.rank(), "; expected at least 3");
  return get_static_sizes({filter.shape().begin() + 2, filter.shape().end()});
}

/// Builds a convolution from the attributes of a Conv `operation`.
inline value make_conv(const op& operation, value x, value filter, value bias) {
  return make(ops::conv{read_resolved_window(operation, x, get_kernel_size(filter)), operation.get_int("group", 1)},
              {x, filter, bias});
}

inline values import_conv_transpose(const source_node& node) {
  const value x = node[0];
  const value filter = node[1];
  window geometry = read_window(node.op, get_kernel_size(filter));
  geometry.validate(filter.rank());
  const size_t spatial_rank = geometry.rank();
  integers output_padding =
      node.op.has_attribute("output_padding") ? node.op.get_ints("output_padding") : integers(spatial_rank);
  const integers output_shape = node.op.get_ints("output_shape");
  if (output_padding.size() != spatial_rank)
    fail("output_padding is ", output_padding, "; expected ", count_of(spatial_rank, "element"));
  if (!output_shape.empty() && output_shape.size() < spatial_rank)
    fail("output_shape is ", output_shape, "; expected at least ", count_of(spatial_rank, "element"));
  const bool has_implicit_pads = !output_shape.empty() || geometry.mode != padding::explicit_pads;
  for (size_t axis = 0; has_implicit_pads && axis < spatial_rank; ++axis) {
    const int64_t stride = geometry.strides[axis];
    // The unpadded output size minus the requested one, which by default is the input size times the stride.
    dim excess = dim(geometry.get_effective_kernel_size(axis)) + output_padding[axis] - stride;
    if (!output_shape.empty()) {
      excess = excess + x.shape()[axis + 2] * stride - output_shape[output_shape.size() - spatial_rank + axis];
    } else if (excess.value() < 0) {
      decline("runtimes disagree on SAME padding for the stride ", stride, ", which exceeds the kernel size ",
              geometry.get_effective_kernel_size(axis));
    }
    const int64_t total_padding = std::max<int64_t>(excess.value(), 0);
    output_padding[axis] = (total_padding - excess + output_padding[axis]).value();
    geometry.before[axis] =
        geometry.mode == padding::same_upper ? total_padding / 2 : total_padding - total_padding / 2;
    geometry.after[axis] = total_padding - geometry.before[axis];
  }
  geometry.mode = padding::explicit_pads;
  return {make(ops::conv_transpose{geometry, output_padding, node.op.get_int("group", 1)}, node.inputs())};
}

inline values import_deform_conv(const source_node& node) {
  const integers kernel_size =
      node.op.has_attribute("kernel_shape") ? node.op.get_ints("kernel_shape") : get_kernel_size(node[1]);
  return make_all(ops::deform_conv{read_window(node.op, kernel_size), node.op.get_int("group", 1),
                                   node.op.get_int("offset_group", 1)},
                  node.inputs());
}

inline window read_pool_window(const op& operation, value x) {
  return read_resolved_window(operation, x, operation.get_ints("kernel_shape"));
}

inline value make_average_pool(const op& operation, value x) {
  return make(ops::average_pool{read_pool_window(operation, x), operation.get_bool("count_include_pad")}, {x});
}

inline values import_max_pool(const source_node& node) {
  const value x = node[0];
  const bool with_indices = node.required_output_count > 1;
  values results = make_all(ops::max_pool{read_pool_window(node.op, x), with_indices}, {x});
  if (!with_indices || !node.op.get_bool("storage_order") || x.rank() == 3) return results;
  // With storage_order=1, the index within each plane is column-major.
  if (x.rank() != 4) decline("the input has rank ", x.rank(), "; nnx supports storage_order=1 for ranks 3 and 4");
  const value indices = results[1];
  const value height = make_dim(x, 2);
  const value width = make_dim(x, 3);
  const value plane_indices = ops::floor_mod(indices, height * width);
  return {results[0], indices - plane_indices + ops::floor_mod(plane_indices, width) * height + plane_indices / width};
}

/// The attribute `p` is a float in opset 1, and an integer afterwards.
inline double get_norm_order(const op& operation) {
  return operation.version < 2 ? operation.real("p", 2) : static_cast<double>(operation.get_int("p", 2));
}

inline values import_lp_pool(const source_node& node) {
  const value x = node[0];
  const double p = get_norm_order(node.op);
  window geometry = read_pool_window(node.op, x);
  if (geometry.ceil_mode) geometry = geometry.with_explicit_padding(x.sizes());
  const value mean = make(ops::average_pool{.window = geometry, .count_include_pad = true}, {ops::pow(ops::abs(x), p)});
  return {ops::pow(mean * static_cast<double>(product(geometry.size)), 1 / p)};
}

inline value reduce_spatial_axes(reducer function, value x) {
  return reduced(function, x, make_index_range(2, x.rank()));
}

inline values import_global_lp_pool(const source_node& node) {
  const double p = get_norm_order(node.op);
  return {ops::pow(reduce_spatial_axes(reducer::sum, ops::pow(ops::abs(node[0]), p)), 1 / p)};
}

inline values import_max_unpool(const source_node& node) {
  const value x = node[0];
  const value indices = node[1];
  const value output_shape = node[2];
  const window geometry = read_window(node.op, node.op.get_ints("kernel_shape"));
  geometry.validate(x.rank());
  integers shape = x.sizes();
  for (size_t axis = 0; axis < geometry.rank(); ++axis) {
    const dim padded_size = (dim(shape[axis + 2]) - 1) * geometry.strides[axis] + geometry.size[axis];
    shape[axis + 2] = (padded_size - geometry.before[axis] - geometry.after[axis]).value();
  }
  if (output_shape && output_shape.to_integers() != shape)
    decline("runtimes disagree on the indices if output_shape ", output_shape.to_integers(),
            " differs from the inferred ", shape);
  const value zeros = make_expand(make_scalar_like(x, 0), {product(shape)});
  return {
      make_reshape(make(ops::scatter_elements{}, {zeros, make_reshape(indices, {-1}), make_reshape(x, {-1})}), shape)};
}

/// Col2Im is a transposed convolution with a one-hot filter for each position in the block.
inline values import_col2im(const source_node& node) {
  const value x = node[0];
  const value image_shape = node[1];
  const value block_shape = node[2];
  const integers image_sizes = image_shape.to_integers();
  const window geometry = read_window(node.op, block_shape.to_integers());
  geometry.validate(std::ssize(image_sizes) + 2);
  check_shape(image_sizes);
  const int64_t block_size = product(geometry.size);
  integers column_shape{-1, block_size};
  integers filter_shape{block_size, 1};
  integers output_padding;
  for (size_t axis = 0; axis < image_sizes.size(); ++axis) {
    column_shape.push_back(geometry.get_output_size(axis, image_sizes[axis]).value());
    filter_shape.push_back(geometry.size[axis]);
    const int64_t padded_size = image_sizes[axis] + geometry.before[axis] + geometry.after[axis];
    output_padding.push_back((padded_size - geometry.get_effective_kernel_size(axis)) % geometry.strides[axis]);
  }
  const value positions = make_range(node.owner().make_i64_list({block_size}));
  const value filter =
      make_reshape(cast_to(ops::equal(positions, make_unsqueeze(positions, {1})), x.element()), filter_shape);
  return {
      make_dynamic_reshape(make(ops::conv_transpose{geometry, output_padding}, {make_reshape(x, column_shape), filter}),
                           {make_dim(x, 0), make_dim(x, 1) / static_cast<double>(block_size), image_shape})};
}

/// A depthwise 1-D convolution. Its state is the end of the input that the next window overlaps.
inline values import_causal_conv(const source_node& node) {
  const value x = node[0];
  const value filter = node[1];
  const value bias = node[2];
  const value past_state = node[3];
  const window geometry = window{{filter.size(2).value()}, {1}, {node.op.get_int("dilation", 1)}}.completed();
  geometry.validate(x.rank());
  const int64_t state_length = geometry.get_effective_kernel_size(0) - 1;
  const value padded = past_state ? make_concat({past_state, x}, 2) : make_pad(x, {state_length}, {0});
  const value y = make(ops::conv{geometry, filter.size(0).value()}, {padded, filter, bias});
  const bool has_activation = node.op.get_choice("activation", "none silu swish") != 0;
  return {has_activation ? ops::silu(y) : y, make_slice(padded, 2, make_dim(x, 2), slice_to_end)};
}

inline void add_sliding_window_rules(import_table& table) {
  table.add({
      {"ConvTranspose", import_conv_transpose},
      {"DeformConv", import_deform_conv},
      {"MaxPool", import_max_pool},
      {"LpPool", import_lp_pool},
      {"GlobalLpPool", import_global_lp_pool},
      {"MaxUnpool", import_max_unpool},
      {"Col2Im", import_col2im},
      {"CausalConvWithState", import_causal_conv},
      {"Conv", [](const source_node& node) { return values{make_conv(node.op, node[0], node[1], node[2])}; }},
      {"AveragePool", [](const source_node& node) { return values{make_average_pool(node.op, node[0])}; }},
      {"GlobalAveragePool",
       [](const source_node& node) { return values{reduce_spatial_axes(reducer::mean, node[0])}; }},
      {"GlobalMaxPool", [](const source_node& node) { return values{reduce_spatial_axes(reducer::max, node[0])}; }},
  });
}

}  // namespace nnx::formats::onnx

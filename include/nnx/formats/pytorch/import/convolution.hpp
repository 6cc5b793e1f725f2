#pragma once

#include <nnx/formats/pytorch/import/write_back.hpp>

namespace nnx::formats::pytorch {

/// A list with one number for each of `rank` spatial axes. The file may give one number for all, or none.
inline integers get_spatial_list(const source_node& node, std::string_view name, int64_t rank, int64_t default_value) {
  integers list = node.get_ints(name);
  if (list.size() <= 1) return integers(check_list_length(rank), list.empty() ? default_value : list[0]);
  if (std::ssize(list) != rank) fail(name, " is ", list, "; expected 1 or ", rank, " numbers");
  return list;
}

/// The window of the size `size`, from the arguments `stride`, `dilation`, `padding` and `ceil_mode`.
inline window get_window(const source_node& node, const integers& size) {
  const int64_t rank = std::ssize(size);
  window result = window{.size = size,
                         .strides = get_spatial_list(node, "stride", rank, 1),
                         .dilations = get_spatial_list(node, "dilation", rank, 1),
                         .ceil_mode = node.get_bool("ceil_mode")}
                      .completed();
  if (!node.has("padding") || !node.find("padding")->text) {
    result.before = result.after = get_spatial_list(node, "padding", rank, 0);
  } else if (node.get_choice("padding", "valid same") == 1) {
    for (int64_t axis = 0; axis < rank; ++axis) {
      result.before[axis] = (result.get_effective_kernel_size(axis) - 1) / 2;
      result.after[axis] = result.get_effective_kernel_size(axis) / 2;
    }
  }
  return result;
}

inline window get_filter_window(const source_node& node, value filter) {
  if (filter.rank() < 3) fail("the filter has rank ", filter.rank(), "; expected at least 3");
  return get_window(node, get_static_sizes({filter.shape().begin() + 2, filter.shape().end()}));
}

/// Calls `function` on `x` with a batch axis, which PyTorch's layers do not require.
inline value apply_batched(value x, int64_t batched_rank, function_ref<value(value)> function) {
  return x.rank() >= batched_rank ? function(x) : make_squeeze(function(make_unsqueeze(x, {0})), {0});
}

inline value import_convolution(const source_node& node) {
  const value filter = node.get_as_result("weight");
  const value bias = node.get_as_result("bias");
  const window filter_window = get_filter_window(node, filter);
  const int64_t groups = node.get_int("groups", 1);
  const integers output_padding = get_spatial_list(node, "output_padding", filter.rank() - 2, 0);
  const bool is_transposed = node.get_bool("transposed", node.op.name.starts_with("conv_transpose"));
  return apply_batched(node.get_as_result("input"), filter.rank(), [&](value x) {
    return is_transposed ? make_conv_transpose(x, filter, bias, filter_window, output_padding, groups)
                         : make(ops::conv{filter_window, groups}, {x, filter, bias});
  });
}

/// The flat indices [window element, window position] into a padded image of `height` by `width`.
inline value make_patch_indices(const window& patches, value height, value width) {
  const auto make_axis_windows = [&](size_t axis, value size) {
    const value count =
        (size - patches.get_effective_kernel_size(axis) + patches.strides[axis]) / patches.strides[axis];
    return make_transpose(
        make_window_indices(count, patches.size[axis], patches.strides[axis], patches.dilations[axis]), {1, 0});
  };
  const value indices = make_unsqueeze(make_axis_windows(0, height) * width, {1, 3}) +
                        make_unsqueeze(make_axis_windows(1, width), {0, 2});
  return flatten_to_matrix(indices, 2);
}

inline value import_image_to_columns(const source_node& node) {
  const window patches = get_window(node, get_spatial_list(node, "kernel_size", 2, 1));
  return apply_batched(node.self(), 4, [&](value x) {
    x = make_pad(x, patches.before, patches.after);
    return merge_axes(make_gather(merge_axes(x, 2, 4), 2, make_patch_indices(patches, make_dim(x, 2), make_dim(x, 3))),
                      1, 3);
  });
}

inline value import_columns_to_image(const source_node& node) {
  const window patches = get_window(node, get_spatial_list(node, "kernel_size", 2, 1));
  const size_list sizes = node.get_sizes("output_size");
  const value height = make_size_list(node.owner(), {sizes.front()}) + checked_multiply(2, patches.before[0]);
  const value width = make_size_list(node.owner(), {sizes.back()}) + checked_multiply(2, patches.before[1]);
  return apply_batched(node.self(), 3, [&](value x) {
    const int64_t patch_size = product(patches.size);
    const value columns = split_axis(x, 1, {make_dim(x, 1) / patch_size, patch_size});
    const value zeros = make_filled(x, 0, {make_shape(columns, 0, 2), height * width});
    const value sums =
        scatter_along_axis(zeros, 2, make_patch_indices(patches, height, width), columns, scatter_reduction::add);
    const integers crops{-patches.before[0], -patches.before[1]};
    return make_pad(split_axis(sums, 2, {height, width}), crops, crops);
  });
}

inline value import_deformable_convolution(const source_node& node) {
  const auto get_pair = [&](std::string_view prefix) {
    return integers{node.get_int(cat(prefix, "_h")), node.get_int(cat(prefix, "_w"))};
  };
  const value filter = node["weight"];
  const window filter_window{{filter.size(2).value(), filter.size(3).value()},
                             get_pair("stride"),
                             get_pair("dilation"),
                             get_pair("pad"),
                             get_pair("pad")};
  const value mask = node["mask"];
  return make(ops::deform_conv{filter_window, node.get_int("groups"), node.get_int("offset_groups")},
              {node.self(), filter, node["offset"], node["bias"], node.get_bool("use_mask") ? mask : value()});
}

inline void add_convolution_rules(import_table& table) {
  add_overloads(table, {
                           {"convolution _convolution conv1d conv2d conv3d conv1d.padding conv2d.padding "
                            "conv3d.padding conv_transpose1d conv_transpose2d.input conv_transpose3d.input",
                            import_convolution},
                           {"im2col", import_image_to_columns},
                           {"col2im", import_columns_to_image},
                           {"torchvision.deform_conv2d", import_deformable_convolution},
                       });
}

}  // namespace nnx::formats::pytorch

#pragma once

#include <nnx/ops/indexing.hpp>
#include <string_view>
#include <utility>

namespace nnx {
namespace ops {

/// `tile(x, repeats)` repeats `x` along each axis. `repeats` is an integer list with one count per axis, and axis `i`
/// of the output has `repeats[i]` times the size of the input's.
struct tile {
  static constexpr std::string_view name = "tile";
  static constexpr op_kind kind = op_kind::data_movement;

  values reorder(const call& in, const integers& permutation) const {
    return make_all(*this, {in[0], make_gather(in[1], 0, permutation)});
  }

  facts infer(const operands& in) const {
    if (!in[1].is_small()) return {{in[0].element, make_unknown_dims(in[0].rank())}};
    dims shape = in[1].elements();
    if (std::ssize(shape) != in[0].rank())
      fail("tile: repeats is ", shape, "; expected one count for each axis of ", in[0].shape());
    for (int64_t axis = 0; axis < in[0].rank(); ++axis) shape[axis] = to_size(shape[axis]) * in[0].size(axis);
    return {{in[0].element, std::move(shape)}};
  }

  tensors run(const kernel_call& in) const {
    const integers repeats = in[1].to_vector<int64_t>();
    const integers strides = kernel::get_dense_strides(in[0].shape());
    const tensor_buffer out = in.allocate();
    // Precede each axis with a repeat axis of stride 0.
    integers paired_shape;
    integers paired_strides;
    for (size_t axis = 0; axis < repeats.size(); ++axis) {
      paired_shape.append({repeats[axis], in[0].shape()[axis]});
      paired_strides.append({0, strides[axis]});
    }
    kernel::strided_copy(paired_shape, in[0].element(), out.data(), kernel::get_dense_strides(paired_shape),
                         in[0].data<std::byte>(), paired_strides);
    return {out.result()};
  }

  values decompose(const call& in) const {
    constexpr int64_t max_repeat_count = 1024;
    value x = in[0];
    const integers repeats = in[1].to_integers();
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      if (repeats[axis] < 1 || repeats[axis] > max_repeat_count)
        decline("tile: the repeat count is ", repeats[axis], "; lowering to concat supports 1 to ", max_repeat_count);
      x = make_concat(values(repeats[axis], x), axis);
    }
    return {x};
  }
};

/// `depth_to_space(x)` moves channels into spatial blocks. `x` is [batch, channels, height, width], and the output is
/// [batch, channels / block^2, height * block, width * block].
struct depth_to_space {
  static constexpr std::string_view name = "depth_to_space";
  /// The height and width of a block.
  int64_t block_size = 1;
  /// Whether the input channels are ordered as [output channel, block row, block column] (CRD) instead of [block row,
  /// block column, output channel] (DCR).
  bool channels_outermost = false;

  void attributes(attribute_visitor& visit) { visit("block", block_size)("channels_outermost", channels_outermost); }

  values decompose(const call& in) const {
    const value x = in[0];
    check_operand_rank(x.known(), 4, "depth_to_space: x");
    if (block_size <= 0) fail("depth_to_space: block is ", block_size, "; expected a positive size");
    const value batch = make_dim(x, 0);
    const value channels = make_dim(x, 1) / checked_multiply(block_size, block_size);
    const value spatial_sizes = make_shape(x, 2, 4);
    const value blocks =
        channels_outermost
            ? make_transpose(make_dynamic_reshape(x, {batch, channels, block_size, block_size, spatial_sizes}),
                             {0, 1, 4, 2, 5, 3})
            : make_transpose(make_dynamic_reshape(x, {batch, block_size, block_size, channels, spatial_sizes}),
                             {0, 3, 4, 1, 5, 2});
    return {make_dynamic_reshape(blocks, {batch, channels, spatial_sizes * block_size})};
  }
};

/// `space_to_depth(x)` moves spatial blocks into channels, as the inverse of `depth_to_space` in DCR order. `x` is
/// [batch, channels, height, width], and the output is [batch, channels * block^2, height / block, width / block].
struct space_to_depth {
  static constexpr std::string_view name = "space_to_depth";
  /// The height and width of a block.
  int64_t block_size = 1;

  void attributes(attribute_visitor& visit) { visit("block", block_size); }

  values decompose(const call& in) const {
    const value x = in[0];
    check_operand_rank(x.known(), 4, "space_to_depth: x");
    if (block_size <= 0) fail("space_to_depth: block is ", block_size, "; expected a positive size");
    const value height = make_dim(x, 2) / block_size;
    const value width = make_dim(x, 3) / block_size;
    const value blocks = make_transpose(
        make_dynamic_reshape(x, {make_shape(x, 0, 2), height, block_size, width, block_size}), {0, 3, 5, 1, 2, 4});
    return {make_dynamic_reshape(
        blocks, {make_dim(x, 0), make_dim(x, 1) * checked_multiply(block_size, block_size), height, width})};
  }
};

}  // namespace ops

/// Builds ShuffleNet's channel shuffle: divides `axis` into `groups` contiguous groups and interleaves them.
inline value make_channel_shuffle(value x, int64_t axis, int64_t groups) {
  const value grouped =
      make_dynamic_reshape(x, {make_shape(x, 0, axis), groups, make_dim(x, axis) / groups, make_shape(x, axis + 1)});
  return make_dynamic_reshape(move_axis(grouped, axis, axis + 1), {make_shape(x)});
}

/// Stacks `inputs`, which have one shape, along the new axis `axis`.
inline value make_stack(const values& inputs, int64_t axis) {
  values slices;
  for (const value& input : inputs) slices.push_back(make_unsqueeze(input, {axis}));
  return make_concat(slices, axis);
}

}  // namespace nnx

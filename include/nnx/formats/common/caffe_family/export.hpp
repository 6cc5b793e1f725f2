#pragma once

#include <nnx/formats/common/export.hpp>
#include <nnx/ops/convolution.hpp>
#include <nnx/ops/normalization.hpp>
#include <nnx/ops/resize.hpp>

/// Checks and lowerings for the Caffe and Caffe2 writers.
namespace nnx::formats::caffe_family {

/// Both frameworks count elements in an `int`.
inline constexpr int64_t max_blob_element_count = INT32_MAX;

/// Declines unless `type` is a tensor with a static shape and 1 to `max_blob_element_count` elements.
inline void require_static_shape(const tensor_type& type, std::string_view format_name) {
  if (!type.is_tensor()) decline(format_name, " has no sequences or optionals, but the type is ", type);
  if (!type.is_static()) decline_dynamic_shape(format_name, " needs static shapes, but the type is ", type);
  if (product(type.shape()) == 0) decline(format_name, " does not support empty tensors, but the type is ", type);
  if (product(type.sizes()) > max_blob_element_count) {
    decline("a tensor has ", product(type.sizes()), " elements; the maximum in ", format_name, " is ",
            max_blob_element_count);
  }
}

/// Throws a `refusal` that lists each input with a dynamic shape or too many elements.
template <class Traits>
void require_static_inputs(const graph<Traits>& model, std::string_view format_name) {
  vec<blocker> blockers;
  for (const port& input : model.inputs()) {
    const tensor_type& type = model[input.value].known;
    if (type.is_static() && product(type.sizes()) <= max_blob_element_count) continue;
    blockers.push_back({cat("input ", quote(input.name), ": ", type),
                        type.is_static() ? "a blob must have fewer than 2^31 elements" : "the shape must be static"});
  }
  if (!blockers.empty())
    throw refusal(cat("convert to ", format_name), blockers, "Set each shape with --shape NAME=1,3,224,224.");
}

inline value broadcast_to(value x, const dims& shape) {
  return x.shape() == shape ? x : make_expand(x, {x.owner().make_i64_list(get_static_sizes(shape))});
}

/// The shape of `x` as three sizes: the products of the axes before `first`, in [`first`, `end`), and from `end` on.
inline integers collapse_around_axes(value x, int64_t first, int64_t end) {
  const integers shape = x.sizes();
  const std::span<const int64_t> sizes = shape;
  return {product(sizes.first(first)), product(sizes.subspan(first, end - first)), product(sizes.subspan(end))};
}

/// Slices the last axes of `x` to `sizes`, from the offsets `starts`.
inline value make_crop(value x, const integers& starts, const integers& sizes) {
  const int64_t first_axis = x.rank() - std::ssize(sizes);
  for (int64_t i = 0; i < std::ssize(sizes); ++i) {
    if (x.size(first_axis + i) != sizes[i]) x = make_slice(x, first_axis + i, starts[i], starts[i] + sizes[i]);
  }
  return x;
}

/// Lowers constant padding to one concatenation per axis. `pads` holds the begin pads and then the end pads; a negative
/// one crops. An absent `fill_value` means zero.
inline value pad_by_concat(value x, const integers& pads, value fill_value) {
  const int64_t rank = x.rank();
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t pad_begin = pads[axis];
    const int64_t pad_end = pads[rank + axis];
    if (pad_begin < 0 || pad_end < 0)
      x = make_slice(x, axis, std::max<int64_t>(-pad_begin, 0), x.sizes()[axis] + std::min<int64_t>(pad_end, 0));
    const auto make_padding = [&](int64_t length) {
      return make_expand(fill_value ? reshape_to_scalar(fill_value) : make_scalar_like(x, 0),
                         {make_shape(x, 0, axis), length, make_shape(x, axis + 1)});
    };
    values blocks{x};
    if (pad_begin > 0) blocks.insert(blocks.begin(), make_padding(pad_begin));
    if (pad_end > 0) blocks.push_back(make_padding(pad_end));
    x = make_concat(blocks, axis);
  }
  return x;
}

/// For each axis, the number of times that a resize node repeats each element. Declines any other resize.
inline integers get_resize_repeats(const node_call& node) {
  const auto& resize = *node.as<ops::resize>();
  const ops::resize nearest{interpolation::nearest, alignment::asymmetric, rounding::floor};
  const integers input_sizes = node[0].sizes();
  const integers output_sizes = node.output().sizes();
  integers repeats;
  for (int64_t axis = 0; axis < std::ssize(input_sizes); ++axis) {
    const int64_t input_size = input_sizes[axis];
    const int64_t output_size = output_sizes[axis];
    const int64_t repeat_count = output_size / std::max<int64_t>(input_size, 1);
    const bool repeats_elements =
        repeat_count * input_size == output_size && resize.align != alignment::tf_crop_and_resize &&
        resize.get_axis_samples(axis, input_size, output_size, ops::resize::get_axis_scale(node, axis, output_size)) ==
            nearest.get_axis_samples(axis, input_size, output_size, static_cast<float>(repeat_count));
    if (!repeats_elements) {
      decline("resizing axis ", axis, " from ", input_size, " to ", output_size,
              " is not nearest-neighbor upsampling by an integer factor");
    }
    repeats.push_back(repeat_count);
  }
  return repeats;
}

/// Lowers a max pool to the elementwise maximum of one strided slice per kernel position.
inline value max_pool_by_slices(const node_call& node, const window& window) {
  if (window.is_padded()) return ops::max_pool{window}.decompose(node)[0];
  value maximum;
  for (const value& slice : make_window_slices(node[0], window)) maximum = maximum ? ops::max(maximum, slice) : slice;
  return maximum;
}

}  // namespace nnx::formats::caffe_family

#pragma once

#include <algorithm>
#include <cstdint>
#include <nnx/kernels/sliding_window.hpp>
#include <nnx/ops/slicing.hpp>
#include <string_view>

namespace nnx {

/// How the padding of a `window` is determined. The `same_*` modes serve inputs with dynamic sizes;
/// `window::resolve_padding` converts them to explicit amounts.
enum class padding : std::uint8_t {
  /// The amounts are `window::before` and `window::after`. Text form: `given`.
  explicit_pads,
  /// Pads so that the output size is `ceil(input size / stride)`. An odd total puts the extra element at the end.
  same_upper,
  /// As `same_upper`, with the extra element at the beginning.
  same_lower,
};
/// The text-form spellings of `padding`, in declaration order.
constexpr std::string_view get_enum_names(padding /*mode*/) { return "given same_upper same_lower"; }

/// A sliding window over the spatial axes of a [batch, channels, spatial...] tensor. Each list has one value per
/// spatial axis.
struct window {
  /// The size of the window, before dilation.
  integers size{};
  /// The distance between window positions, by default 1.
  integers strides{};
  /// The distance between the elements of the window, by default 1.
  integers dilations{};
  /// The padding at the beginning of each axis, by default 0.
  integers before{};
  /// The padding at the end of each axis, by default 0.
  integers after{};
  /// Whether the padding is explicit or derived from the input size. Text form: `padding`.
  padding mode = padding::explicit_pads;
  /// Whether the output size is rounded up, so that it includes a final partial window unless that starts in the end
  /// padding. Text form: `round_up`.
  bool ceil_mode = false;

  /// Visits the members as attributes of the enclosing op.
  void attributes(attribute_visitor& visit) {
    visit("size", size)("strides", strides)("dilations", dilations)("before", before)("after", after);
    visit("padding", mode)("round_up", ceil_mode);
  }

  /// Returns the number of spatial axes.
  size_t rank() const { return size.size(); }
  /// Returns the extent of the dilated window along the spatial `axis`: `(size - 1) * dilation + 1`.
  int64_t get_effective_kernel_size(size_t axis) const {
    return detail::checked_add(detail::checked_multiply(detail::checked_add(size[axis], -1), dilations[axis]), 1);
  }
  /// Whether the window has a `same_*` mode or any nonzero padding.
  bool is_padded() const {
    return mode != padding::explicit_pads || !detail::all_equal(before, 0) || !detail::all_equal(after, 0);
  }

  /// Returns a copy in which each empty list is filled with its default.
  window completed() const {
    window result = *this;
    for (integers* list : {&result.strides, &result.dilations}) list->resize(list->empty() ? rank() : list->size(), 1);
    for (integers* list : {&result.before, &result.after}) list->resize(list->empty() ? rank() : list->size(), 0);
    return result;
  }

  /// Throws `error` unless the lists are valid for an input of rank `input_rank`.
  void validate(int64_t input_rank) const {
    const auto check_list = [&](std::string_view name, const integers& list, int64_t min_value) {
      if (std::ssize(list) != input_rank - 2 || list.empty())
        fail("window: ", name, " is ", list, "; expected one value per spatial axis of an input of rank ", input_rank);
      for (const int64_t number : list) {
        if (number < min_value || number > INT32_MAX)
          fail("window: ", name, " is ", list, "; expected values from ", min_value, " to ", INT32_MAX);
      }
    };
    check_list("size", size, 1);
    check_list("strides", strides, 1);
    check_list("dilations", dilations, 1);
    check_list("the begin padding", before, 0);
    check_list("the end padding", after, 0);
    detail::check_list_length(product(size));
    for (size_t axis = 0; axis < rank(); ++axis) {
      if (get_effective_kernel_size(axis) > INT32_MAX)
        fail("window: the size ", size, " with the dilations ", dilations, " exceeds the maximum extent of ",
             INT32_MAX);
    }
  }

  /// Returns the output size along the spatial `axis` for the input size `input`.
  dim get_output_size(size_t axis, const dim& input) const {
    if (mode != padding::explicit_pads) return ceil_divide(input, strides[axis]);
    const dim slack = input + before[axis] + after[axis] - get_effective_kernel_size(axis);
    if (slack.is_static() && slack.value() < (ceil_mode ? 1 - strides[axis] : 0)) {
      fail("window: the effective kernel size ", get_effective_kernel_size(axis), " exceeds the padded input size ",
           input + before[axis] + after[axis]);
    }
    if (!ceil_mode) return floor_divide(slack, strides[axis]) + 1;
    return minimum(ceil_divide(slack, strides[axis]) + 1, ceil_divide(input + before[axis], strides[axis]));
  }

  /// Validates the window, and returns the output shape for the input `x` and `channels` output channels.
  dims get_output_shape(const fact& x, const dim& channels) const {
    dims shape = x.has_rank() ? x.shape() : make_unknown_dims(rank() + 2);
    validate(std::ssize(shape));
    shape[1] = channels;
    for (size_t axis = 0; axis < rank(); ++axis) shape[axis + 2] = get_output_size(axis, shape[axis + 2]);
    return shape;
  }

  /// Returns a copy with `same_*` padding converted to explicit amounts for the full input shape `input`. The copy is
  /// unchanged if the amounts depend on a dynamic dimension.
  window resolve_padding(const dims& input) const {
    if (mode == padding::explicit_pads) return *this;
    validate(std::ssize(input));
    window result = *this;
    result.mode = padding::explicit_pads;
    result.ceil_mode = false;
    for (size_t axis = 0; axis < rank(); ++axis) {
      const dim required_padding = (get_output_size(axis, input[axis + 2]) - 1) * strides[axis] +
                                   get_effective_kernel_size(axis) - input[axis + 2];
      if (!required_padding.is_static()) return *this;
      const int64_t total = std::max<int64_t>(required_padding.value(), 0);
      result.before[axis] = mode == padding::same_upper ? total / 2 : total - total / 2;
      result.after[axis] = total - result.before[axis];
    }
    return result;
  }

  /// As `resolve_padding`, and also replaces `ceil_mode` with additional end padding.
  window with_explicit_padding(const integers& input) const { return without_ceil_mode(to_dims(input)); }

  /// As `with_explicit_padding`, for an input shape with dynamic dimensions. A `same_*` mode remains if its amounts
  /// depend on one.
  window without_ceil_mode(const dims& input) const {
    window result = resolve_padding(input);
    for (size_t axis = 0; result.ceil_mode && mode == padding::explicit_pads && axis < rank(); ++axis) {
      const int64_t extent = get_effective_kernel_size(axis);
      const dim& size = input[axis + 2];
      // For any size, this admits a final partial window, but none that starts in the end padding.
      result.after[axis] = std::min(after[axis] + strides[axis], extent) - 1;
      if (!size.is_static()) continue;
      const int64_t covered_size = (get_output_size(axis, size).value() - 1) * strides[axis] + extent;
      result.after[axis] = std::max<int64_t>(covered_size - size.value() - before[axis], 0);
    }
    result.ceil_mode = false;
    return result;
  }

  /// Returns a window with the same size, strides and dilations, and no padding.
  window without_padding() const { return window{size, strides, dilations}.completed(); }
};

namespace detail {

/// Returns `window` with an additional leading spatial axis of size 1.
inline window prepend_unit_axis(window window) {
  for (integers* list : {&window.size, &window.strides, &window.dilations}) list->insert(list->begin(), 1);
  for (integers* list : {&window.before, &window.after}) list->insert(list->begin(), 0);
  return window;
}

/// Pads `x` as `window` does, which must not have `ceil_mode`. The graph computes the amounts of a `same_*` mode.
inline value make_window_padding(value x, const window& window, value fill_value = {}) {
  if (window.mode == padding::explicit_pads)
    return make_pad(x, window.before, window.after, pad_mode::constant, fill_value);
  const auto make_list = [&](const integers& list) {
    return cast_to(x.owner().make_i64_list(list), element_type::i32);
  };
  integers overlaps;
  for (size_t axis = 0; axis < window.rank(); ++axis)
    overlaps.push_back(window.get_effective_kernel_size(axis) - window.strides[axis]);
  const value remainders = ops::floor_mod(-cast_to(make_shape(x, 2), element_type::i32), make_list(window.strides));
  const value total = ops::max(make_list(overlaps) + remainders, 0.0);
  const value smaller = cast_to(total / 2, element_type::i64);
  const value larger = cast_to(total, element_type::i64) - smaller;
  const bool is_upper = window.mode == padding::same_upper;
  const value amounts =
      make_size_list(x.owner(), {0, 0, is_upper ? smaller : larger, 0, 0, is_upper ? larger : smaller});
  return make(ops::pad{}, {x, amounts, fill_value});
}

/// The shape of `x` with 1 for the batch and the channels. Those two may be dynamic, because a window ignores them.
inline dims get_single_channel_shape(value x) {
  dims shape = x.shape();
  shape[0] = shape[1] = 1;
  return shape;
}

/// Returns the geometry of `window`, whose padding must be explicit, for the kernels.
inline kernel::window_geometry get_window_geometry(const window& window) {
  return {window.size, window.strides, window.dilations, window.before, window.after};
}

}  // namespace detail
}  // namespace nnx

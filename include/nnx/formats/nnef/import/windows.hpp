#pragma once

#include <nnx/formats/nnef/import/rule.hpp>

/// The attributes of NNEF's sliding-window ops: `border`, `padding`, `stride`, `dilation` and `output_shape`. An
/// absent one has its default, so `op()` describes the default window.
namespace nnx::formats::nnef {

/// `ignore` reads as `constant`; an op that distinguishes them also calls `is_border_ignored`.
inline pad_mode read_border(const op& operation) {
  const std::string border = operation.get_string("border", "constant");
  if (border == "constant" || border == "ignore") return pad_mode::constant;
  if (border == "replicate") return pad_mode::edge;
  if (border == "reflect") return pad_mode::reflect;
  if (border == "reflect-even") return pad_mode::symmetric;
  fail("border is ", quote(border), "; expected constant, ignore, replicate, reflect or reflect-even");
}

inline bool is_border_ignored(const op& operation) { return operation.get_string("border") == "ignore"; }

/// Returns the padding at the beginning and at the end of each axis. Both lists are empty for automatic padding.
inline std::pair<integers, integers> read_padding(const op& operation) {
  const term* padding = operation.find_attribute("padding");
  if (padding == nullptr) return {};
  integers pads_begin;
  integers pads_end;
  for (const term& item : padding->get_items()) {
    const integers pads = item.get_integers();
    if (pads.size() != 2 || !std::in_range<int32_t>(pads[0]) || !std::in_range<int32_t>(pads[1]))
      fail("padding has the item ", item.describe(), "; expected a pair of 32-bit integers");
    pads_begin.push_back(pads[0]);
    pads_end.push_back(pads[1]);
  }
  return {pads_begin, pads_end};
}

inline void check_window_fits_rank(const integers& kernel_size, int64_t rank) {
  if (std::ssize(kernel_size) > rank)
    fail("the window size ", kernel_size, " has more axes than the input's rank, ", rank);
}

/// The window over the last axes of `upscaled_shape`, which is the shape of a forward op's input or of a reverse op's
/// output. The window's padding may be negative.
inline window read_window(const op& operation, integers kernel_size, const dims& upscaled_shape) {
  auto [pads_begin, pads_end] = read_padding(operation);
  window result =
      window{std::move(kernel_size), operation.get_ints("stride"), operation.get_ints("dilation")}.completed();
  // A core window's input has a batch axis and a channel axis in front.
  result.validate(std::ssize(result.size) + 2);
  check_window_fits_rank(result.size, std::ssize(upscaled_shape));
  if (pads_begin.empty()) {
    result.mode = padding::same_upper;
    dims input_shape{1, 1};
    input_shape.append(upscaled_shape.end() - std::ssize(result.size), upscaled_shape.end());
    return result.resolve_padding(input_shape);
  }
  if (pads_begin.size() != result.rank())
    fail("padding has ", count_of(pads_begin.size(), "pair"), "; expected the window's rank, ", result.rank());
  result.before = std::move(pads_begin);
  result.after = std::move(pads_end);
  return result;
}

/// Moves the padding that a core window cannot express from `window` into a `pad` op on `x`. That is any negative
/// padding, and all padding if `mode` is not `constant`.
inline value extract_padding(value x, window& window, pad_mode mode) {
  const bool extracts_all = mode != pad_mode::constant;
  if (extracts_all && window.mode != padding::explicit_pads)
    decline("automatic padding with a border other than 'constant' needs static dimensions, but the input has shape ",
            x.shape());
  integers pads_begin(window.rank());
  integers pads_end(window.rank());
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    if (extracts_all || window.before[axis] < 0) pads_begin[axis] = std::exchange(window.before[axis], 0);
    if (extracts_all || window.after[axis] < 0) pads_end[axis] = std::exchange(window.after[axis], 0);
  }
  return make_pad(x, pads_begin, pads_end, mode);
}

/// The operands of the transposed convolution that computes a reverse op: `deconv`, `debox` or `desample`.
struct reverse_window {
  reverse_window(const op& operation, value x, const integers& kernel_size)
      : input(x), output_padding(kernel_size.size()) {
    check_window_fits_rank(kernel_size, x.rank());
    const size_t window_rank = kernel_size.size();
    const size_t first_axis = x.rank() - window_rank;
    const integers declared_shape = operation.get_ints("output_shape");
    if (!declared_shape.empty() && std::ssize(declared_shape) != x.rank())
      fail("output_shape is ", declared_shape, "; expected the input's rank, ", x.rank());
    integers strides = operation.get_ints("stride");
    strides.resize(window_rank, 1);
    dims output_shape = declared_shape.empty() ? x.shape() : to_dims(declared_shape);
    for (size_t axis = 0; declared_shape.empty() && axis < window_rank; ++axis)
      output_shape[first_axis + axis] = output_shape[first_axis + axis] * strides[axis];
    window = read_window(operation, kernel_size, output_shape);
    // With explicit padding and no declared shape, the output has its minimum size.
    const bool is_shape_binding = !declared_shape.empty() || read_padding(operation).first.empty();
    for (size_t axis = 0; is_shape_binding && axis < window_rank; ++axis) {
      const dim min_size = (x.shape()[first_axis + axis] - 1) * strides[axis] + window.get_effective_kernel_size(axis) -
                           window.before[axis] - window.after[axis];
      output_padding[axis] = (output_shape[first_axis + axis] - min_size).value();
      if (output_padding[axis] < 0 || output_padding[axis] >= strides[axis])
        fail("output shape ", output_shape, " is inconsistent with input shape ", x.shape(), " and stride ", strides);
    }
    apply_border(read_border(operation));
  }

  value input;
  nnx::window window;
  /// For each axis of the window, how much the output exceeds its minimum size.
  integers output_padding;

 private:
  /// The border of a reverse op also extends its input. This pads `input` with every element that reaches the output,
  /// and enlarges the window's padding so that the output keeps its shape.
  void apply_border(pad_mode mode) {
    if (mode == pad_mode::constant) return;
    integers input_pads(window.rank());
    for (size_t axis = 0; axis < window.rank(); ++axis) {
      const int64_t negative_padding = std::max<int64_t>({-window.before[axis], -window.after[axis], 0});
      input_pads[axis] =
          (window.get_effective_kernel_size(axis) - 1 + output_padding[axis] + negative_padding) / window.strides[axis];
      window.before[axis] += input_pads[axis] * window.strides[axis];
      window.after[axis] += input_pads[axis] * window.strides[axis];
    }
    input = make_pad(input, input_pads, input_pads, mode);
  }
};

}  // namespace nnx::formats::nnef

#pragma once

#include <algorithm>
#include <nnx/ops/axes.hpp>
#include <optional>
#include <string_view>
#include <utility>

/// Ops that read or change a shape without moving data.
namespace nnx::ops {

/// `shape_of(x)` returns the sizes of the axes [`start`, `end`) of `x` as an `i64` list. Both bounds count from the end
/// if negative, and are clamped to the rank.
struct shape_of {
  static constexpr std::string_view name = "shape_of";
  /// The first axis.
  int64_t start = 0;
  /// One past the last axis. The default includes all axes.
  int64_t end = max_tensor_rank;

  void attributes(attribute_visitor& visit) { visit("start", start)("end", end); }

  facts infer(const operands& in) const {
    if (!in[0].has_rank()) return {{element_type::i64, make_unknown_dims(1)}};
    const int64_t rank = in[0].rank();
    const auto clamp_axis = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank); };
    const auto sizes = in[0].shape().begin();
    dims selected_sizes(sizes + clamp_axis(start), sizes + std::max(clamp_axis(start), clamp_axis(end)));
    fact result(element_type::i64, dims{selected_sizes.size()});
    result.set_elements(std::move(selected_sizes));
    return {result};
  }
  tensors run(const kernel_call& in) const { return {in.outputs[0].constant}; }
};

/// `reshape(x, sizes)` returns the elements of `x`, in row-major order, with the shape in the integer list `sizes`. One
/// size may be -1, and is then inferred from the element count.
struct reshape {
  static constexpr std::string_view name = "reshape";
  static constexpr op_kind kind = op_kind::view;
  /// Whether a size of 0 copies the size of `x` at the same axis. Text form: `zero_copies`.
  bool zero_copies_dim = false;

  void attributes(attribute_visitor& visit) { visit("zero_copies", zero_copies_dim); }

  facts infer(const operands& in) const {
    if (!in[1].is_small()) return {{in[0].element, std::nullopt}};
    const dims no_dims;
    const dims& input_shape = in[0].has_rank() ? in[0].shape() : no_dims;
    dims shape = in[1].elements();
    vec<size_t> inferred_axes;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      dim& size = shape[axis];
      if (zero_copies_dim && size == 0) {
        if (in[0].has_rank() && axis >= input_shape.size()) fail("size 0 at axis ", axis, " has no input axis to copy");
        size = in[0].has_rank() ? input_shape[axis] : dim::unknown();
      } else if (size == -1 || (!size.is_static() && !size.is_non_negative() && !input_shape.contains(size))) {
        inferred_axes.push_back(axis);
      }
    }
    if (std::ranges::count(shape, dim(-1)) > 1) fail("reshape: the shape ", shape, " has more than one -1");
    const dims requested_shape = shape;
    for (const size_t axis : inferred_axes) shape[axis] = 1;
    const std::optional<dim> inferred_size = in[0].has_rank() ? divide_shapes(input_shape, shape) : std::nullopt;
    if (in[0].is_static() && is_static(shape) &&
        (inferred_axes.empty() ? product(input_shape) != product(shape) : !inferred_size)) {
      fail("cannot reshape ", input_shape, " to ", requested_shape);
    }
    for (const size_t axis : inferred_axes)
      shape[axis] = inferred_axes.size() == 1 && inferred_size ? *inferred_size : dim::unknown();
    return {{in[0].element, std::move(shape)}};
  }

  tensors run(const kernel_call& in) const { return {in[0].with_shape(in.output_shape())}; }

 private:
  /// Returns `product(dividend) / product(divisors)` if it is exact. It cancels equal dimensions first, because an
  /// expanded product of sums cannot be factored again.
  static std::optional<dim> divide_shapes(dims dividend, const dims& divisors) {
    dim divisor = 1;
    for (const dim& size : divisors) {
      const auto match = std::ranges::find(dividend, size);
      if (match != dividend.end() && size != 0) {
        dividend.erase(match);
      } else {
        divisor = divisor * size;
      }
    }
    return divide_exactly(product(dividend), divisor);
  }
};

/// `squeeze(x)` removes `axes` from the shape of `x`.
struct squeeze {
  static constexpr std::string_view name = "squeeze";
  static constexpr op_kind kind = op_kind::view;
  /// The axes to remove. Each must have size 1.
  integers axes{};

  void attributes(attribute_visitor& visit) { visit("axes", axes); }

  facts infer(const operands& in) const {
    const vec<bool> is_removed = make_axis_mask(axes, in[0].rank());
    dims shape;
    for (int64_t axis = 0; axis < in[0].rank(); ++axis) {
      const dim& size = in[0].size(axis);
      if (!is_removed[axis]) shape.push_back(size);
      if (is_removed[axis] && size.is_static() && size != 1)
        fail("squeeze: axis ", axis, " of the shape ", in[0].shape(), " has size ", size, "; expected 1");
    }
    return {{in[0].element, std::move(shape)}};
  }
  tensors run(const kernel_call& in) const { return {in[0].with_shape(in.output_shape())}; }
};

/// `unsqueeze(x)` inserts axes of size 1 into the shape of `x`.
struct unsqueeze {
  static constexpr std::string_view name = "unsqueeze";
  static constexpr op_kind kind = op_kind::view;
  /// The indices of the new axes in the output.
  integers axes{};

  void attributes(attribute_visitor& visit) { visit("axes", axes); }

  facts infer(const operands& in) const {
    auto next = in[0].shape().begin();
    dims shape;
    for (const bool is_new : make_axis_mask(axes, in[0].rank() + std::ssize(axes)))
      shape.push_back(is_new ? 1 : *next++);
    return {{in[0].element, std::move(shape)}};
  }
  tensors run(const kernel_call& in) const { return {in[0].with_shape(in.output_shape())}; }
};

}  // namespace nnx::ops

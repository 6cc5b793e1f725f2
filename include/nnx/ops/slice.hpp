#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <nnx/ops/indexing.hpp>
#include <optional>
#include <string_view>
#include <utility>

namespace nnx {

/// A slice bound beyond the last element of any axis.
inline constexpr int64_t slice_to_end = std::numeric_limits<int64_t>::max();
/// A slice bound before the first element of any axis. With a negative step, the slice includes element 0.
inline constexpr int64_t slice_to_start = std::numeric_limits<int64_t>::min();

namespace detail {

/// The indices that a slice selects along one axis: `count` indices from `first`, `step` apart.
struct slice_range {
  /// `start` and `end` count from the end if negative, and are then clamped to an axis of `size` elements.
  slice_range(int64_t size, int64_t start, int64_t end, int64_t stride) : step(stride) {
    const auto normalize_bound = [&](int64_t bound) { return bound < 0 ? bound + size : bound; };
    if (size == 0) return;
    first = std::clamp<int64_t>(normalize_bound(start), 0, step > 0 ? size : size - 1);
    const int64_t last = std::clamp<int64_t>(normalize_bound(end), step > 0 ? 0 : -1, step > 0 ? size : size - 1);
    step = std::clamp(step, -size, size);
    const int64_t span = step > 0 ? last - first : first - last;
    count = span <= 0 ? 0 : (span - 1) / std::abs(step) + 1;
    if (count <= 1) step = 1;
  }

  /// Returns the exclusive end index. It is -1 if a negative step reaches element 0.
  int64_t end() const { return count == 0 ? first : first + (count - 1) * step + (step > 0 ? 1 : -1); }

  int64_t first = 0;
  int64_t count = 0;
  int64_t step;
};

}  // namespace detail

namespace ops {

/// `slice(x, starts, ends)` selects the indices from `starts[i]` up to but excluding `ends[i]` along each axis
/// `axes[i]`. `starts` and `ends` are integer lists; a bound counts from the end if negative, and is clamped to the
/// axis. The output has the type and rank of `x`.
struct slice {
  static constexpr std::string_view name = "slice";
  static constexpr op_kind kind = op_kind::data_movement;
  /// The axes to slice.
  integers axes{};
  /// The nonzero step along each of `axes`. A negative step selects in reverse order.
  integers steps{};

  void attributes(attribute_visitor& visit) { visit("axes", axes)("steps", steps); }
  values reorder(const call& in, const integers& permutation) const {
    return make_all(slice{permute(invert_permutation(permutation), axes), steps}, in.inputs());
  }

  /// Returns the selected range for every axis of an input of `shape`.
  vec<slice_range> get_ranges(const integers& shape, const integers& starts, const integers& ends) const {
    vec<slice_range> axis_ranges;
    for (const int64_t size : shape) axis_ranges.emplace_back(size, 0, size, 1);
    for (size_t i = 0; i < axes.size(); ++i) axis_ranges[axes[i]] = {shape[axes[i]], starts[i], ends[i], steps[i]};
    return axis_ranges;
  }

  facts infer(const operands& in) const {
    dims shape = in[0].shape();
    make_axis_mask(axes, in[0].rank());
    const auto get_bounds = [&](size_t i) {
      return in[i].is_small() ? in[i].elements() : fact(element_type::i64, dims{axes.size()}).elements();
    };
    const dims starts = get_bounds(1);
    const dims ends = get_bounds(2);
    if (starts.size() != axes.size() || ends.size() != axes.size() || steps.size() != axes.size()) {
      fail("slice: there are ", starts.size(), " starts, ", ends.size(), " ends and ", steps.size(),
           " steps; expected one of each for the axes ", axes);
    }
    for (size_t i = 0; i < axes.size(); ++i) {
      if (steps[i] == 0) fail("slice: the step of axis ", axes[i], " is 0; expected a nonzero step");
      shape[axes[i]] = infer_length(shape[axes[i]], starts[i], ends[i], steps[i]);
    }
    return {{in[0].element, std::move(shape)}};
  }

  tensors run(const kernel_call& in) const {
    integers strides = kernel::get_dense_strides(in[0].shape());
    int64_t offset = 0;
    auto stride = strides.begin();
    for (const slice_range& axis_range :
         get_ranges(in[0].shape(), in[1].to_vector<int64_t>(), in[2].to_vector<int64_t>())) {
      offset += axis_range.first * *stride;
      *stride++ *= axis_range.step;
    }
    return {kernel::strided_read(in[0], in.output_shape(), strides, offset)};
  }

 private:
  static dim infer_length(const dim& size, const dim& start, const dim& end, int64_t step) {
    if (size.is_static() && start.is_static() && end.is_static())
      return slice_range(size.value(), start.value(), end.value(), step).count;
    // Exporters encode an unbounded slice as the maximum or minimum 32-bit or 64-bit integer.
    const auto is_unbounded = [](const dim& bound, int sign) {
      return bound.is_static() && bound.value() / INT32_MAX * sign > 0;
    };
    if (step == -1 && (start == -1 || is_unbounded(start, 1)) && is_unbounded(end, -1)) return size;
    const auto resolve_bound = [&](const dim& bound) -> std::optional<dim> {
      if (is_unbounded(bound, 1)) return size;
      if (is_unbounded(bound, -1)) return 0;
      if (bound.is_non_negative()) return minimum(bound, size);
      return bound.is_static() ? std::optional(size - minimum(size, -bound)) : std::nullopt;
    };
    const auto first = resolve_bound(start);
    const auto last = resolve_bound(end);
    if (step < 0 || step > INT32_MAX || !first || !last) return dim::unknown();
    const bool is_ordered = *first == 0 || *last == size || (*last - *first).is_non_negative();
    return is_ordered ? to_size(ceil_divide(*last - *first, step)) : dim::unknown();
  }
};

}  // namespace ops

/// Builds `ops::slice` of the indices [`start`, `end`) along `axis`. The axis and the bounds may be negative.
inline value make_slice(value x, int64_t axis, const size_segment& start, const size_segment& end, int64_t step = 1) {
  return make(ops::slice{{x.axis(axis)}, {step}},
              {x, make_size_list(x.owner(), {start}), make_size_list(x.owner(), {end})});
}

/// Reverses the order of the elements of `x` along `axis`.
inline value make_reverse(value x, int64_t axis) { return make_slice(x, axis, -1, slice_to_start, -1); }

namespace ops {

/// `split(x)` splits `x` along `axis` into one output per part. The parts have the sizes `sizes` or, if that is empty,
/// there are `part_count` parts of equal size, except that the last may be smaller.
struct split {
  static constexpr std::string_view name = "split";
  static constexpr op_kind kind = op_kind::data_movement;
  /// The axis to split.
  int64_t axis = 0;
  /// The size of each part. Their sum must equal the size of `axis`.
  integers sizes{};
  /// The number of parts, if `sizes` is empty. Text form: `parts`.
  int64_t part_count = 0;
  /// Whether the size of `axis` is guaranteed to be a multiple of `part_count`.
  bool even = false;

  void attributes(attribute_visitor& visit) { visit("axis", axis)("sizes", sizes)("parts", part_count)("even", even); }
  values reorder(const call& in, const integers& permutation) const {
    return permute_axis_attribute(*this, in, permutation);
  }

  /// Returns the size of each part of an axis of size `axis_size`.
  dims get_part_sizes(const dim& axis_size) const {
    if (!sizes.empty()) {
      dim total = 0;
      for (const int64_t size : sizes) total = total + size;
      require_same_size(total, axis_size, "split: the sum of the sizes and the size of the axis");
      return to_dims(sizes);
    }
    if (part_count < 1 || part_count > max_output_count)
      fail("split: the part count is ", part_count, "; expected 1 to ", max_output_count);
    if (even && axis_size.is_static() && axis_size.value() % part_count != 0)
      fail("split: an axis of size ", axis_size, " does not split into ", part_count, " equal parts");
    dims part_sizes(part_count, ceil_divide(axis_size, part_count));
    if (!even) part_sizes.back() = to_size(axis_size - part_sizes.front() * (part_count - 1));
    return part_sizes;
  }

  facts infer(const operands& in) const {
    check_axis(axis, in[0].rank());
    facts results;
    for (const dim& length : get_part_sizes(in[0].size(axis))) {
      dims shape = in[0].shape();
      shape[axis] = length;
      results.emplace_back(in[0].element, std::move(shape));
    }
    return results;
  }

  tensors run(const kernel_call& in) const {
    const integers strides = kernel::get_dense_strides(in[0].shape());
    tensors results;
    int64_t offset = 0;
    for (const fact& output_info : in.outputs) {
      results.push_back(kernel::strided_read(in[0], output_info.sizes(), strides, offset * strides[axis]));
      offset += output_info.size(axis).value();
    }
    return results;
  }

  values decompose(const call& in) const {
    values results;
    const value length = sizes.empty() ? (make_dim(in[0], axis) + (part_count - 1)) / part_count : value();
    int64_t start = 0;
    for (const int64_t size : sizes) {
      results.push_back(make_slice(in[0], axis, start, start + size));
      start += size;
    }
    for (int64_t i = 0; length && i < part_count; ++i)
      results.push_back(make_slice(in[0], axis, length * i, length * (i + 1)));
    return results;
  }
};

}  // namespace ops

/// Builds `ops::split` into `part_count` equal parts along `axis`, which may be negative.
inline values make_even_split(value x, int64_t axis, int64_t part_count) {
  return make_all(ops::split{.axis = x.axis(axis), .part_count = part_count, .even = true}, {x});
}

}  // namespace nnx

#pragma once

#include <algorithm>
#include <cstdint>
#include <nnx/ops/indexing.hpp>
#include <nnx/ops/slice.hpp>
#include <string_view>
#include <utility>

namespace nnx {

/// The values with which `ops::pad` extends an axis. The examples pad `a b c` with two elements at its beginning.
enum class pad_mode : std::uint8_t {
  /// The fill value: `0 0 a b c`.
  constant,
  /// A reflection that excludes the edge element: `c b a b c`.
  reflect,
  /// A reflection that includes the edge element: `b a a b c`.
  symmetric,
  /// The edge element: `a a a b c`.
  edge,
  /// The elements from the opposite end: `b c a b c`.
  wrap,
};
/// The text-form spellings of `pad_mode`, in declaration order.
constexpr std::string_view get_enum_names(pad_mode /*mode*/) { return "constant reflect symmetric edge wrap"; }

namespace ops {

/// `pad(x, amounts, fill_value?)` adds elements at both ends of each axis of `x`. `amounts` is an integer list of
/// length `2 * rank`: the amounts before each axis, followed by the amounts after each axis. A negative amount crops,
/// and cropping precedes padding. `fill_value` is one element of the type of `x`, by default zero, and applies to the
/// mode `constant`.
struct pad {
  static constexpr std::string_view name = "pad";
  /// The values of the added elements.
  pad_mode mode = pad_mode::constant;

  void attributes(attribute_visitor& visit) { visit("mode", mode); }

  values reorder(const call& in, const integers& permutation) const {
    integers amount_indices = permutation;
    for (const int64_t axis : permutation) amount_indices.push_back(std::ssize(permutation) + axis);
    return make_all(*this, {in[0], make_gather(in[1], 0, amount_indices), in[2]});
  }

  /// Returns the input index for each output index of an axis of `size` elements. The index -1 selects the fill value.
  integers get_source_indices(int64_t size, int64_t before, int64_t after) const {
    const int64_t first = std::max<int64_t>(-before, 0);
    const int64_t cropped_size = size - first - std::max<int64_t>(-after, 0);
    if (cropped_size <= 0 && mode != pad_mode::constant && size + before + after != 0)
      fail("pad: the mode is ", mode, ", but an axis of size ", size, " with the amounts ", before, " and ", after,
           " has no elements to pad with");
    int64_t period = std::max<int64_t>(2 * cropped_size - 2, 1);
    if (mode == pad_mode::wrap) period = cropped_size;
    if (mode == pad_mode::symmetric) period = 2 * cropped_size;
    integers indices(checked_add(checked_add(size, before), after));
    for (int64_t i = 0; i < std::ssize(indices); ++i) {
      const int64_t offset = i - before - first;
      if (mode == pad_mode::constant) {
        indices[i] = offset >= 0 && offset < cropped_size ? first + offset : -1;
      } else if (mode == pad_mode::edge) {
        indices[i] = first + std::clamp<int64_t>(offset, 0, cropped_size - 1);
      } else {
        const int64_t phase = (offset % period + period) % period;
        const int64_t mirrored_phase = period - phase - (mode == pad_mode::symmetric ? 1 : 0);
        indices[i] = first + (phase < cropped_size ? phase : mirrored_phase);
      }
    }
    return indices;
  }

  facts infer(const operands& in) const {
    dims shape = in[0].shape();
    const dims amounts = in[1].is_small() ? in[1].elements() : make_unknown_dims(2 * shape.size());
    if (amounts.size() != 2 * shape.size())
      fail("pad: the amounts are ", amounts, "; expected two for each axis of ", shape);
    if (in.has(2) && in[2].element != in[0].element)
      fail("pad: the fill value has type ", in[2].element, "; expected the type of the input, ", in[0].element);
    for (const dim& amount : amounts) {
      if (amount.is_static() && (amount.value() > max_element_count || amount.value() < -max_element_count))
        fail("pad: the amounts ", amounts, " exceed the limit of 2^48");
    }
    for (size_t axis = 0; axis < shape.size(); ++axis)
      shape[axis] = shape[axis] + amounts[axis] + amounts[shape.size() + axis];
    return {{in[0].element, std::move(shape)}};
  }

  tensors run(const kernel_call& in) const {
    tensor x = in[0];
    const integers amounts = in[1].to_vector<int64_t>();
    const tensor fill_value = in.has(2) ? in[2] : tensor_buffer(x.element(), {}).fill_zeros().result();

    // Process the shrinking axes first, so that no intermediate tensor is larger than both the input and the output.
    for (const bool grows : {false, true}) {
      for (int64_t axis = x.rank(); axis-- > 0;) {
        const int64_t before = amounts[axis];
        const int64_t after = amounts[x.rank() + axis];
        if ((before != 0 || after != 0) && (before + after > 0) == grows)
          x = kernel::take(x, axis, get_source_indices(x.shape()[axis], before, after), fill_value);
      }
    }
    return {x};
  }

  values decompose(const call& in) const {
    value x = in[0];
    if (mode != pad_mode::constant && !in[1].is_constant()) {
      const dims amounts = in[1].known().is_small() ? in[1].known().elements() : make_unknown_dims(2 * x.rank());
      for (int64_t axis = 0; axis < x.rank(); ++axis) {
        if (amounts[axis] != 0 || amounts[x.rank() + axis] != 0)
          x = make_gather(x, axis, make_source_indices(in, axis));
      }
      return {x};
    }
    const integers amounts = in[1].to_integers();
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      const int64_t before = amounts[axis];
      const int64_t after = amounts[x.rank() + axis];
      if (mode != pad_mode::constant && (before > 0 || after > 0)) {
        x = make_gather(x, axis, make_source_indices(in, axis));
        continue;
      }
      if (before < 0 || after < 0)
        x = make_slice(x, axis, std::max<int64_t>(-before, 0), after < 0 ? after : slice_to_end);
      const auto make_fill = [&](int64_t length) {
        return make_expand(in[2] ? reshape_to_scalar(in[2]) : make_scalar_like(x, 0),
                           {make_shape(x, 0, axis), length, make_shape(x, axis + 1, x.rank())});
      };
      values segments{x};
      if (before > 0) segments.insert(segments.begin(), make_fill(before));
      if (after > 0) segments.push_back(make_fill(after));
      x = make_concat(segments, axis);
    }
    return {x};
  }

 private:
  /// Builds the result of `get_source_indices` for `axis`, in any mode but `constant`.
  value make_source_indices(const call& in, int64_t axis) const {
    const int64_t end_index = in[0].rank() + axis;
    if (in[1].is_constant() && in[0].size(axis).is_static()) {
      const integers amounts = in[1].to_integers();
      check_list_length((in[0].size(axis) + amounts[axis] + amounts[end_index]).value());
      return in.owner().make_i64_list(get_source_indices(in[0].size(axis).value(), amounts[axis], amounts[end_index]));
    }
    const auto narrow = [](value x) { return cast_to(x, element_type::i32); };
    const value size = make_dim(in[0], axis);
    const value before = make_slice(cast_to(in[1], element_type::i64), 0, axis, axis + 1);
    const value after = make_slice(cast_to(in[1], element_type::i64), 0, end_index, end_index + 1);
    const value first = narrow(ops::max(-before, 0.0));
    const value cropped_size = ops::max(narrow(size) - first - narrow(ops::max(-after, 0.0)), 1.0);
    const value offset = narrow(make_range(size + before + after)) - (narrow(before) + first);
    if (mode == pad_mode::edge) return first + ops::min(ops::max(offset, 0.0), cropped_size - 1);
    if (mode == pad_mode::wrap) return first + ops::floor_mod(offset, cropped_size);
    const bool is_symmetric = mode == pad_mode::symmetric;
    const value period = is_symmetric ? cropped_size * 2 : ops::max(cropped_size * 2 - 2, 1.0);
    const value phase = ops::floor_mod(offset, period);
    return first + ops::min(phase, (is_symmetric ? period - 1 : period) - phase);
  }
};

}  // namespace ops

/// Builds `ops::pad` for the last `before.size()` axes of `x`, or returns `x` if all amounts are zero.
inline value make_pad(value x, const integers& before, const integers& after, pad_mode mode = pad_mode::constant,
                      value fill_value = {}) {
  if (detail::all_equal(before, 0) && detail::all_equal(after, 0)) return x;
  if (before.size() != after.size() || std::ssize(before) > x.rank())
    fail("pad: the amounts are ", before, " and ", after, "; expected equal lengths of at most the rank, ", x.rank());
  integers amounts(2 * x.rank());
  std::ranges::copy_backward(before, amounts.begin() + x.rank());
  std::ranges::copy_backward(after, amounts.end());
  return make(ops::pad{mode}, {x, x.owner().make_i64_list(amounts), fill_value});
}

}  // namespace nnx

#pragma once

#include <algorithm>
#include <cstdint>
#include <nnx/kernels/reduction.hpp>
#include <nnx/ops/slicing.hpp>
#include <nnx/ops/sorting.hpp>
#include <optional>
#include <span>
#include <string_view>

namespace nnx {

/// The function that a reduction applies.
enum class reducer : std::uint8_t { sum, mean, product, max, min };
/// The text-form spellings of `reducer`, in declaration order.
constexpr std::string_view get_enum_names(reducer /*function*/) { return "sum mean product max min"; }

namespace kernel {

/// Returns the op that combines two elements in a reduction. A mean is computed from a sum.
inline const ops::binary& get_reduction_op(reducer function) {
  switch (function) {
    case reducer::product: return ops::mul;
    case reducer::max: return ops::max;
    case reducer::min: return ops::min;
    default: return ops::add;
  }
}

/// Returns the identity element of `function` as a scalar of type `element`: the result of reducing no elements.
inline tensor get_identity_element(reducer function, element_type element) {
  if (function != reducer::max && function != reducer::min)
    return tensor::scalar(function == reducer::product ? 1.0 : 0.0).as(element);
  const bool is_max = function == reducer::max;
  if (element == element_type::boolean) return tensor::scalar(!is_max);
  if (is_float(element)) return tensor::scalar(is_max ? -HUGE_VAL : HUGE_VAL).as(element);
  if (element == element_type::i64) return tensor::scalar<int64_t>(is_max ? INT64_MIN : INT64_MAX);
  if (element == element_type::u64) return tensor::scalar<std::uint64_t>(is_max ? 0 : UINT64_MAX);
  return tensor::scalar(is_max ? get_integer_range(element).first : get_integer_range(element).second).as(element);
}

}  // namespace kernel

namespace ops {

/// `reduce(x)` reduces a numeric or boolean `x` over `axes` with `function`. The output has the element type of `x`.
struct reduce {
  static constexpr std::string_view name = "reduce";
  /// The reduction function.
  reducer function = reducer::sum;
  /// The axes to reduce. If it is empty, the output equals `x`.
  integers axes{};
  /// Whether the reduced axes remain, with size 1.
  bool keep_dims = false;

  void attributes(attribute_visitor& visit) { visit("function", function)("axes", axes)("keep_dims", keep_dims); }
  values reorder(const call& in, const integers& permutation) const {
    return make_all(reduce{function, sort_integers(permute(invert_permutation(permutation), axes)), keep_dims},
                    in.inputs());
  }
  std::optional<integers> get_reduced_axes(const operands& /*in*/) const { return keep_dims ? integers{} : axes; }

  facts infer(const operands& in) const {
    kernel::get_compute_type(in[0].element);
    fact result(in[0].element, get_reduced_shape(in[0].shape(), axes, keep_dims));
    if (in[0].symbolic_elements && function == reducer::product && product(result.shape()) == 1)
      result.set_elements({product(*in[0].symbolic_elements)});
    return {result};
  }

  tensors run(const kernel_call& in) const {
    if (in[0].element_count() == 0) {
      const bool is_undefined = function == reducer::mean && is_float(in[0].element());
      return {kernel::broadcast_to(
          is_undefined ? tensor::scalar(NAN) : kernel::get_identity_element(function, in[0].element()),
          in.output_shape())};
    }
    tensor x = in[0].as(kernel::get_compute_type(in[0].element()));
    const vec<bool> is_reduced = make_axis_mask(axes, x.rank());
    const std::span<const int64_t> shape = in[0].shape();
    // Reduce each run of adjacent reduced axes at once, starting with the innermost.
    for (int64_t end = std::ssize(shape), start = 0; end > 0; end = start) {
      for (start = end - 1; start > 0 && is_reduced[start - 1] == is_reduced[start];) --start;
      const int64_t outer = product(shape.first(start));
      const int64_t length = product(shape.subspan(start, end - start));
      if (!is_reduced[start]) continue;
      const binary& combine = kernel::get_reduction_op(function);
      x = kernel::reduce_middle_axis(x, outer, length, x.element_count() / outer / length,
                                     combine.loops.select_loop(x.element(), combine.name()));
    }
    if (function == reducer::mean)
      x = run_node(div, {x, tensor::scalar(in[0].element_count() / x.element_count()).as(x.element())})[0];
    return {x.with_shape(in.output_shape())};
  }

  /// Decomposes a product into pairwise multiplications. Every target supports the other functions.
  values decompose(const call& in) const {
    if (function != reducer::product) return {};
    value x = in[0];
    for (const int64_t axis : axes) {
      for (int64_t remaining = x.size(axis).value(); remaining != 1; remaining = (remaining + 1) / 2) {
        if (remaining == 0)
          decline("reduce: axis ", axis, " has size 0; a product over an empty axis has no decomposition");
        const value pairs =
            make_slice(x, axis, 0, remaining / 2) * make_slice(x, axis, remaining / 2, remaining / 2 * 2);
        x = remaining % 2 == 0 ? pairs : make_concat({pairs, make_slice(x, axis, remaining - 1, remaining)}, axis);
      }
    }
    return {keep_dims ? x : make_squeeze(x, axes)};
  }
};

/// `cumulate(x)` is the cumulative sum, product, maximum or minimum of a numeric `x` along `axis`. The output has the
/// type and shape of `x`.
struct cumulate {
  static constexpr std::string_view name = "cumulate";
  /// The reduction function.
  reducer function = reducer::sum;
  /// The axis to accumulate along.
  int64_t axis = 0;
  /// Whether each output element excludes the input element at its own index.
  bool exclusive = false;
  /// Whether accumulation runs from the last index to the first.
  bool reverse = false;

  void attributes(attribute_visitor& visit) {
    visit("function", function)("axis", axis)("exclusive", exclusive)("reverse", reverse);
  }
  values reorder(const call& in, const integers& permutation) const {
    return permute_axis_attribute(*this, in, permutation);
  }

  facts infer(const operands& in) const {
    check_axis(axis, in[0].rank());
    return {in[0].type()};
  }

  tensors run(const kernel_call& in) const {
    const tensor x = in[0].as(kernel::get_compute_type(in[0].element()));
    const kernel::axis_extents layout(x.shape(), axis);
    const detail::binary_loop loop = kernel::get_reduction_op(function).loops.select_loop(x.element(), name);
    const tensor identity_element =
        kernel::broadcast_to(kernel::get_identity_element(function, x.element()), {layout.inner});
    const int64_t row_bytes = layout.inner * kernel::get_copy_width(x.element());
    const int64_t step = reverse ? -row_bytes : row_bytes;
    const tensor_buffer out(x.element(), x.shape());
    for (int64_t outer = 0; outer < layout.outer; ++outer) {
      int64_t offset = (outer * layout.length + (reverse ? layout.length - 1 : 0)) * row_bytes;
      for (int64_t k = 0; k < layout.length; ++k, offset += step) {
        if (k == 0) {
          std::copy_n(exclusive ? identity_element.data<std::byte>() : x.data<std::byte>() + offset, row_bytes,
                      out.data() + offset);
        } else {
          loop(out.data() + offset - step, 1, x.data<std::byte>() + offset - (exclusive ? step : 0), 1,
               out.data() + offset, layout.inner);
        }
      }
    }
    return {out.result()};
  }

  /// A Hillis-Steele scan: combines the tensor with copies that are shifted by 1, 2, 4 and so on.
  values decompose(const call& in) const {
    const value identity_element = in.owner().constant(kernel::get_identity_element(function, in[0].element()));
    const auto make_shifted = [&](value x, int64_t distance) {
      integers padding_amounts(x.rank());
      integers crop_amounts(x.rank());
      padding_amounts[axis] = distance;
      crop_amounts[axis] = -distance;
      return make_pad(x, reverse ? crop_amounts : padding_amounts, reverse ? padding_amounts : crop_amounts,
                      pad_mode::constant, identity_element);
    };
    const int64_t length = in[0].size(axis).value();
    value x = exclusive ? make_shifted(in[0], 1) : in[0];
    for (int64_t distance = 1; distance < length; distance *= 2)
      x = kernel::get_reduction_op(function)(x, make_shifted(x, distance));
    return {x};
  }
};

}  // namespace ops

/// Builds `ops::reduce` over `axes`, which may be negative. By default the reduced axes remain, so that the result
/// broadcasts against `x`.
inline value reduced(reducer function, value x, const integers& axes, bool keep_dims = true) {
  return axes.empty() ? x : make(ops::reduce{function, normalize_axes(axes, x.rank()), keep_dims}, {x});
}

}  // namespace nnx

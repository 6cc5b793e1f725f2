#pragma once

#include <nnx/kernels/reduction.hpp>
#include <nnx/ops/slicing.hpp>
#include <optional>
#include <string_view>
#include <utility>

/// Ops that compare the elements along an axis.
namespace nnx::ops {

/// `arg_reduce(x)` returns the `i64` index of the largest or smallest element of a numeric `x` along `axis` (argmax or
/// argmin). NaN counts as the largest value.
struct arg_reduce {
  static constexpr std::string_view name = "arg_reduce";
  /// Whether to find the largest element instead of the smallest.
  bool largest = true;
  /// The axis to reduce. It must not be empty.
  int64_t axis = 0;
  /// Whether the reduced axis remains, with size 1.
  bool keep_dims = false;
  /// Whether a tie yields the last index instead of the first. Text form: `last_of_ties`.
  bool select_last_index = false;

  void attributes(attribute_visitor& visit) {
    visit("largest", largest)("axis", axis)("keep_dims", keep_dims)("last_of_ties", select_last_index);
  }
  values reorder(const call& in, const integers& permutation) const {
    return permute_axis_attribute(*this, in, permutation);
  }
  std::optional<integers> get_reduced_axes(const operands& /*in*/) const {
    return keep_dims ? integers{} : integers{axis};
  }

  facts infer(const operands& in) const {
    return {{element_type::i64, get_reduced_shape(in[0].shape(), {axis}, keep_dims)}};
  }

  tensors run(const kernel_call& in) const {
    const kernel::axis_extents layout(in[0].shape(), axis);
    const auto is_less = kernel::make_element_comparator(in[0]);
    const tensor_buffer out = in.allocate();
    if (layout.length == 0 && out.element_count() != 0)
      fail("arg_reduce: axis ", axis, " of the shape ", in[0].shape(), " is empty");
    for (int64_t i = 0; i < layout.outer * layout.inner; ++i) {
      const auto get_flat_index = [&](int64_t k) {
        return (i / layout.inner * layout.length + k) * layout.inner + i % layout.inner;
      };
      const auto is_better = [&](int64_t a, int64_t b) {
        return largest ? is_less(get_flat_index(b), get_flat_index(a)) : is_less(get_flat_index(a), get_flat_index(b));
      };
      int64_t best_index = 0;
      for (int64_t k = 1; k < layout.length; ++k)
        best_index = (select_last_index ? !is_better(best_index, k) : is_better(k, best_index)) ? k : best_index;
      out.data<int64_t>()[i] = best_index;
    }
    return {out.result()};
  }

  values decompose(const call& in) const {
    if (!select_last_index) return {};
    const value reversed_index = make(arg_reduce{largest, axis, keep_dims}, {make_reverse(in[0], axis)});
    return {make_gather(make_reverse(make_range(make_dim(in[0], axis)), 0), 0, reversed_index)};
  }
};

/// `top_k(x, k)` selects the `k` largest or smallest elements of a numeric `x` along `axis`. `k` is an integer tensor
/// of one element. The outputs are the values, sorted with the most extreme first, and their `i64` indices; both have
/// the shape of `x` with size `k` along `axis`. Ties are ordered by ascending index.
struct top_k {
  static constexpr std::string_view name = "top_k";
  /// The axis to select along.
  int64_t axis = 0;
  /// Whether to select the largest elements instead of the smallest.
  bool largest = true;

  void attributes(attribute_visitor& visit) { visit("axis", axis)("largest", largest); }

  facts infer(const operands& in) const {
    check_axis(axis, in[0].rank());
    dims shape = in[0].shape();
    const dim k = in[1].is_small() ? to_size(in[1].elements()[0]) : dim::unknown();
    if (k.is_static() && shape[axis].is_static() && k.value() > shape[axis].value())
      fail("top_k: k is ", k, ", but axis ", axis, " has size ", shape[axis]);
    shape[axis] = k;
    return {{in[0].element, shape}, {element_type::i64, shape}};
  }

  tensors run(const kernel_call& in) const {
    const kernel::axis_extents layout(in[0].shape(), axis);
    const auto is_less = kernel::make_element_comparator(in[0]);
    const tensor_buffer out = in.allocate(1);
    const int64_t k = in.output_shape()[axis];

    for (int64_t i = 0; i < layout.outer * layout.inner; ++i) {
      const auto get_flat_index = [&](int64_t j, int64_t length) {
        return (i / layout.inner * length + j) * layout.inner + i % layout.inner;
      };
      const integers sorted_indices = argsort(layout.length, [&](int64_t a, int64_t b) {
        return is_less(get_flat_index(largest ? b : a, layout.length), get_flat_index(largest ? a : b, layout.length));
      });
      for (int64_t j = 0; j < k; ++j) out.data<int64_t>()[get_flat_index(j, k)] = sorted_indices[j];
    }
    return {run_node(gather_elements{axis}, {in[0], out.result()})[0], out.result()};
  }
};

}  // namespace nnx::ops

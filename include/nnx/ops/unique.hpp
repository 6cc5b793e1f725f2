#pragma once

#include <functional>
#include <nnx/kernels/reduction.hpp>
#include <nnx/ops/control.hpp>
#include <nnx/ops/reduction.hpp>
#include <string_view>
#include <utility>

namespace nnx::ops {

/// `unique(x)` finds the distinct slices of a numeric `x` along `axis`. The outputs are the distinct slices and three
/// `i64` lists: the index of the first occurrence of each distinct slice, the index of the distinct slice that each
/// input slice equals, and the number of occurrences of each distinct slice.
struct unique {
  static constexpr std::string_view name = "unique";
  /// The axis to slice along.
  int64_t axis = 0;
  /// Whether the distinct slices are in ascending order instead of the order of first occurrence.
  bool sorted = true;

  void attributes(attribute_visitor& visit) { visit("axis", axis)("sorted", sorted); }

  facts infer(const operands& in) const {
    check_axis(axis, in[0].rank());
    dims shape = in[0].shape();
    const fact per_input_slice(element_type::i64, dims{std::exchange(shape[axis], dim::unknown())});
    const fact per_distinct_slice(element_type::i64, dims{shape[axis]});
    return {{in[0].element, shape}, per_distinct_slice, per_input_slice, per_distinct_slice};
  }

  tensors run(const kernel_call& in) const {
    const kernel::axis_extents layout(in[0].shape(), axis);
    const int64_t slice_size = layout.outer * layout.inner;
    const auto is_less = kernel::make_element_comparator(
        kernel::transpose(in[0].with_shape({layout.outer, layout.length, layout.inner}), {1, 0, 2}));
    const std::function<bool(int64_t, int64_t)> is_slice_less = [&](int64_t a, int64_t b) {
      for (int64_t i = 0; i < slice_size; ++i) {
        if (is_less(a * slice_size + i, b * slice_size + i)) return true;
        if (is_less(b * slice_size + i, a * slice_size + i)) return false;
      }
      return false;
    };
    vec<integers> occurrences(layout.length);
    integers first_indices;
    for (const int64_t index : argsort(layout.length, is_slice_less)) {
      if (first_indices.empty() || is_slice_less(first_indices.back(), index)) first_indices.push_back(index);
      occurrences[first_indices.back()].push_back(index);
    }
    if (!sorted) first_indices = sort_integers(first_indices);
    integers inverse_indices(layout.length);
    integers counts;
    for (const int64_t first : first_indices) {
      for (const int64_t index : occurrences[first]) inverse_indices[index] = std::ssize(counts);
      counts.push_back(std::ssize(occurrences[first]));
    }
    return {kernel::take(in[0], axis, first_indices), tensor::list(first_indices), tensor::list(inverse_indices),
            tensor::list(counts)};
  }

  /// Sorts the slices, and finds the first of each run of equal ones.
  values decompose(const call& in) const {
    const value x = in[0];
    const value count = make_dim(x, axis);
    const value rows = flatten_to_matrix(
        move_axis(x.element() == element_type::boolean ? cast_to(x, element_type::i32) : x, axis, 0), 1);
    const value positions = make_range(count);
    const value order = make_row_order(rows, positions);
    const value sorted_rows = make_gather(rows, 0, order);
    const value is_equal = equal(sorted_rows, make_gather(sorted_rows, 0, max(positions - 1, 0.0)));
    const value differs =
        reduced(reducer::sum, cast_to(logical_not(is_equal), element_type::i32), {1}, /*keep_dims=*/false) > 0;
    const value is_run_start = logical_or(differs, equal(positions, 0.0));
    const value starts = make_squeeze(make(nonzero{}, {is_run_start}), {0});
    const value run_indices = make(cumulate{}, {cast_to(is_run_start, element_type::i64)}) - 1;
    value first_indices = make_gather(order, 0, starts);
    value inverse_indices = make_gather(run_indices, 0, make_argsort(order));
    value counts = make_slice(make_concat({starts, count}, 0), 0, 1, slice_to_end) - starts;
    if (!sorted) {
      const value occurrence_order = make_argsort(first_indices);
      first_indices = make_gather(first_indices, 0, occurrence_order);
      inverse_indices = make_gather(make_argsort(occurrence_order), 0, inverse_indices);
      counts = make_gather(counts, 0, occurrence_order);
    }
    return {make_gather(x, axis, first_indices), first_indices, inverse_indices, counts};
  }

 private:
  /// The indices that sort `list`, with equal elements in their original order.
  static value make_argsort(value list) {
    return make_all(top_k{.axis = 0, .largest = false}, {list, make_dim(list, 0)})[1];
  }

  /// The indices that sort the matrix `rows` lexicographically: one stable sort for each column, from the last one on.
  static value make_row_order(value rows, value positions) {
    if (rows.size(1) == 1) return make_argsort(make_squeeze(rows, {1}));
    return counted_loop(make_dim(rows, 1), {positions}, [&](value iteration, const values& carried) {
      const value order = carried[0];
      const value column = make_gather(rows, 1, -1 - iteration);
      return values{make_gather(order, 0, make_argsort(make_gather(column, 0, order)))};
    })[0];
  }
};

}  // namespace nnx::ops

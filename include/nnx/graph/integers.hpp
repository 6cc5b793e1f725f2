#pragma once

#include <algorithm>
#include <functional>
#include <nnx/graph/limits.hpp>
#include <nnx/support/error.hpp>
#include <nnx/support/function_ref.hpp>
#include <numeric>

namespace nnx {

/// A list of 64-bit integers, such as axes, sizes or indices.
using integers = vec<int64_t>;

namespace detail {

/// The indices below `count`, stably sorted by `is_less`. Sorting indices instantiates `std::sort` once for all
/// callers.
inline integers argsort(size_t count, function_ref<bool(int64_t, int64_t)> is_less) {
  integers indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  std::sort(indices.begin(), indices.end(),
            [&](int64_t a, int64_t b) { return is_less(a, b) || (a < b && !is_less(b, a)); });
  return indices;
}

/// `result[i] = list[indices[i]]`
template <class T, size_t Inline>
vec<T, Inline> permute(const vec<T, Inline>& list, const integers& indices) {
  vec<T, Inline> result;
  result.reserve(indices.size());
  for (const int64_t index : indices) result.push_back(list[index]);
  return result;
}

/// Returns `count`, a length that comes from a model's shapes or attributes, if it is within the limit.
inline int64_t check_list_length(int64_t count) {
  if (count < 0 || count > max_list_length)
    decline("a computed list would have ", count, " elements; the limit is ", max_list_length);
  return count;
}

/// The integers from `first` up to, but not including, `last`.
inline integers make_index_range(int64_t first, int64_t last) {
  integers indices(last > first ? check_list_length(checked_subtract(last, first)) : 0);
  std::iota(indices.begin(), indices.end(), first);
  return indices;
}

inline integers sort_integers(const integers& numbers) {
  return permute(numbers, argsort(numbers.size(), [&](int64_t a, int64_t b) { return numbers[a] < numbers[b]; }));
}

inline integers invert_permutation(const integers& indices) {
  integers inverse(indices.size());
  for (int64_t i = 0; i < std::ssize(indices); ++i) inverse[indices[i]] = i;
  return inverse;
}

inline bool is_identity_permutation(const integers& numbers) { return std::ranges::is_sorted(numbers); }

inline bool all_equal(const integers& numbers, int64_t expected) {
  return std::ranges::count(numbers, expected) == std::ssize(numbers);
}

}  // namespace detail

}  // namespace nnx

#pragma once

#include <nnx/passes/rewrite.hpp>

/// Predicates and helpers that rewrite rules share.
namespace nnx::rules {

/// Whether `a` has a static rank and `b` has the same shape.
inline bool has_same_shape(value a, value b) {
  return a.known().has_rank() && a.known().optional_shape == b.known().optional_shape;
}

/// Whether `x` is a constant whose elements all equal `expected`. False for a large constant, which is not read.
inline bool is_filled_with(value x, double expected) {
  constexpr int64_t max_inspected_element_count = 16384;
  if (!x.is_constant() || x.constant().element_count() > max_inspected_element_count || !is_computable(x.element()))
    return false;
  if (x.constant().element_count() > 0 && x.constant().first<double>() != expected) return false;
  const vec<double> elements = x.constant().to_vector<double>();
  return std::ranges::count(elements, expected) == std::ssize(elements);
}

/// The patch of one `replacement`, or the empty patch if `replacement` is absent.
inline patch make_patch(value replacement) { return replacement ? patch{replacement} : patch{}; }

}  // namespace nnx::rules

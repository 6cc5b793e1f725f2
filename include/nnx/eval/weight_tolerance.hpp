#pragma once

#include <algorithm>
#include <nnx/ir/op.hpp>

namespace nnx::detail {

/// The fewest bits per element among the large integer constants of `model`, or 64 if it has none.
inline int get_min_weight_bit_width(const core_graph& model) {
  constexpr int64_t min_element_count = 1024;
  int bits = 64;
  for_each_graph(model, [&](const core_graph& scope) {
    for (const node_id id : scope.nodes()) {
      if (scope[id].kind != role::constant) continue;
      const tensor& content = scope[id].outputs[0].known.constant;
      if (is_integer(content.element()) && content.element_count() >= min_element_count)
        bits = std::min(bits, bit_width(content.element()));
    }
  });
  return bits;
}

/// The fraction of an output's norm that is allowed because `candidate` has narrower weights than `reference`. Rounding
/// to 4 bits changes the result of a single layer by about 8%.
inline double get_weight_tolerance(const core_graph& reference, const core_graph& candidate) {
  constexpr double int8_tolerance = 0.05;
  constexpr double int4_tolerance = 0.25;
  const int bits = get_min_weight_bit_width(candidate);
  if (bits > 8 || bits >= get_min_weight_bit_width(reference)) return 0;
  return bits == 8 ? int8_tolerance : int4_tolerance;
}

}  // namespace nnx::detail

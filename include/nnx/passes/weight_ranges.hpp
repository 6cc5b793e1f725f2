#pragma once

#include <cmath>
#include <limits>
#include <nnx/ops/elementwise.hpp>
#include <nnx/passes/rewrite.hpp>

/// Checks that combining constants at conversion time stays within the range and precision of float32.
namespace nnx::rules {

/// Whether `x` is a constant, or becomes one in `fold_constants`. At most `max_depth` levels of producers are examined.
inline bool is_weight(value x, int max_depth = 8) {
  if (x.is_constant()) return true;
  if (max_depth == 0 || x.producer().kind != role::op || x.producer().op.kind() == op_kind::non_foldable ||
      x.producer().inputs.size() > 2)
    return false;
  // A cast does not count: it keeps weights small in the file, and folding it would widen them.
  if (x.get_producer_as<ops::cast>() != nullptr || !has_one_use(x) || !x.input(0)) return false;
  return is_weight(x.input(0), max_depth - 1) && (!x.input(1) || is_weight(x.input(1), max_depth - 1));
}

/// Evaluates `x`, for which `is_weight` must hold.
inline tensor compute_weight(value x) {
  if (x.is_constant()) return x.constant();
  tensors inputs;
  for (const value& input : call(x.owner(), x.producer()).inputs())
    inputs.push_back(input ? compute_weight(input) : tensor());
  return run_node(x.producer().op, inputs)[x.id().port];
}

/// The largest absolute value in `weight`, or infinity if an element is NaN.
inline double compute_max_magnitude(value weight) {
  double max_magnitude = 0;
  for_each_block(compute_weight(weight), [&](const tensor& block) {
    for (const double element : block.to_vector<double>())
      max_magnitude = std::isnan(element) ? HUGE_VAL : std::max(max_magnitude, std::abs(element));
  });
  return max_magnitude;
}

/// Whether the weights and bias of `layer` can be multiplied by `factor`: none overflows, and the largest weight does
/// not underflow.
inline bool can_absorb_factor(value layer, value factor) {
  constexpr double max_moderate_factor = 0x1p16;
  constexpr int64_t max_always_inspected_count = 4096;
  // Below this, elements that are still significant relative to the largest one would be subnormal.
  constexpr double min_product = 0x1p-100;
  constexpr double max_product = std::numeric_limits<float>::max();
  const double max_factor = compute_max_magnitude(factor);
  if (!std::isfinite(max_factor)) return false;
  const value weights = layer.input(1);
  const value bias = layer.input(2);
  if (bias && is_weight(bias) && compute_max_magnitude(bias) * max_factor > max_product) return false;
  // Large weights should be read only once, by the writer. A moderate factor overflows only weights above 5e33.
  const bool is_moderate = max_factor <= max_moderate_factor && max_factor >= 1 / max_moderate_factor;
  if (is_moderate && product(weights.sizes()) > max_always_inspected_count) return true;
  const double max_result = compute_max_magnitude(weights) * max_factor;
  return max_result == 0 || (max_result >= min_product && max_result <= max_product);
}

/// Whether `addend` is so small relative to `bias` that rounding would remove most of it from their sum.
inline bool is_lost_in_sum(value addend, value bias) {
  constexpr double min_ratio = 0x1p-14;
  const double max_addend = compute_max_magnitude(addend);
  return max_addend > 0 && max_addend < min_ratio * compute_max_magnitude(bias);
}

}  // namespace nnx::rules

#pragma once

#include <cmath>
#include <nnx/analysis/permutations.hpp>
#include <nnx/ops/attention.hpp>
#include <nnx/passes/rule_helpers.hpp>

/// Traces the weights of a decomposed attention layer back to the product of its queries and keys.
namespace nnx::rules {

/// The number of inputs that read the elements of `x`, and not only its shape.
inline size_t count_data_uses(value x) {
  const core_graph& scope = x.owner().target();
  size_t count = x.use_count();
  if (count <= 1) return count;
  for (const use consumer : scope.get_uses(x.id())) count -= scope[consumer.node].op.as<ops::shape_of>() ? 1 : 0;
  return count;
}

/// Returns `x` and multiplies `factor` by `c`, if `y` is `x * c` or `x / (1 / c)` for a positive scalar of moderate
/// size.
inline value match_scaling(value y, double& factor) {
  constexpr double max_factor = 1e6;
  const bool is_product = ops::mul.made(y);
  if (!is_product && !ops::div.made(y)) return {};
  const size_t scalar_index = is_product && y.input(0).get_scalar() ? 0 : 1;
  const value x = y.input(1 - scalar_index);
  const double scalar = y.input(scalar_index).get_scalar().value_or(0);
  const bool is_moderate = scalar > 1 / max_factor && scalar < max_factor;
  if (!is_moderate || !has_same_shape(x, y)) return {};
  factor *= is_product ? scalar : 1 / scalar;
  return x;
}

/// Whether `y` is a view that changes only the batch axes of a stack of matrices.
inline bool is_batch_view(value y) {
  if (!is_view(y)) return false;
  const value x = y.input(0);
  return x.rank() >= 2 && y.rank() >= 2 && x.size(-1) == y.size(-1) && x.size(-2) == y.size(-2);
}

/// A tensor with one element for each query and key.
struct score_tensor {
  value x;
  /// Transposes `x` to [batch..., queries, keys].
  integers permutation;

  /// Brings `operand`, which broadcasts to `x`, into that order.
  value align(value operand) const {
    if (is_identity_permutation(permutation)) return unsqueeze_to_rank(operand, std::max<int64_t>(operand.rank(), 2));
    return make_transpose(unsqueeze_to_rank(operand, x.rank()), permutation);
  }

  /// Whether the queries and the keys are on the last two axes, in either order.
  bool is_matrix_stack() const { return std::min(permutation.back(), permutation[x.rank() - 2]) == x.rank() - 2; }
  bool has_keys_last() const { return permutation.back() == x.rank() - 1; }
};

/// One step between the scaled product and the softmax.
struct mask_term {
  enum class operation : std::uint8_t {
    /// Adds `operand * number`.
    add,
    /// Replaces the scores by `number` where `operand` is true.
    fill_if_true,
    /// The same where `operand` is false.
    fill_if_false,
    /// Raises the scores to at least `number`.
    clamp,
  };

  operation kind;
  score_tensor scores;
  value operand;
  double number;
};

/// A score vanishes in the rounding of its sum with a mask value that is at most this.
inline constexpr double absorbing_mask_value = -1e18;
/// A key whose score is replaced by at most this has no weight beside any other key.
inline constexpr double max_fill_value = -1e9;

/// The result of following attention weights upstream, through any order of scalings, masks, casts, transposes and
/// views. Each traced value has no other reader, so replacing the layer removes them all.
class score_trace {
 public:
  explicit score_trace(score_tensor start) : current(std::move(start)) {}

  /// The value that the trace has reached. After a match, it is the product of the queries and the keys.
  score_tensor current;
  ops::attention attention{};
  /// From the softmax upstream.
  vec<mask_term> terms;
  /// The result of the softmax.
  score_tensor weights{};

  bool match() {
    for (; current.x.get_producer_as<ops::softmax>() == nullptr; ++step_count_) {
      if (!can_advance() || (!skip_rearrangement() && !skip_zeroing())) return false;
    }
    const auto& softmax = *current.x.get_producer_as<ops::softmax>();
    if (!can_advance() || softmax.logarithmic || softmax.axis != current.permutation.back()) return false;
    weights = current;
    advance(current.x.input(0), tests_scores_ ? 2 : 1);
    skip_maximum_subtraction();
    return match_scores() && resolve_fill_values();
  }

 private:
  static constexpr int max_step_count = 32;

  bool can_advance() const { return step_count_ < max_step_count && count_data_uses(current.x) <= expected_use_count_; }

  bool advance(value x, size_t use_count = 1) {
    current.x = x;
    expected_use_count_ = use_count;
    return true;
  }

  bool skip_rearrangement() {
    const value y = current.x;
    if (y.get_producer_as<ops::cast>() != nullptr) return is_float(y.input(0).element()) && advance(y.input(0));
    if (const auto* transpose = y.get_producer_as<ops::transpose>()) {
      current.permutation = permute(transpose->permutation, current.permutation);
      return advance(y.input(0));
    }
    const auto get_permutation = [keys_last = current.has_keys_last()](value x) {
      return keys_last ? make_index_range(0, x.rank()) : get_matrix_transpose_permutation(x.rank());
    };
    if (!is_batch_view(y) || current.permutation != get_permutation(y)) return false;
    current.permutation = get_permutation(y.input(0));
    return advance(y.input(0));
  }

  /// Skips a replacement of weights by zero: where they are NaN, where all scores of their row are minus infinity, or
  /// where `zeroing_condition_` is false.
  bool skip_zeroing() {
    const value y = current.x;
    if (y.get_producer_as<ops::select>() == nullptr) return false;
    attention.zeroes_masked_queries = true;
    const value condition = y.input(0);
    if (is_zero(y.input(2))) {
      zeroing_condition_ = condition;
      return y.input(1).get_producer_as<ops::softmax>() != nullptr && advance(y.input(1));
    }
    const value probabilities = y.input(2);
    if (!is_zero(y.input(1)) || !has_one_use(condition) || !has_same_shape(probabilities, y)) return false;
    if (ops::is_nan.made(condition)) return condition.input(0) == probabilities && advance(probabilities, 2);
    tests_scores_ = is_masked_row_test(condition, probabilities);
    return tests_scores_ && advance(probabilities);
  }

  static bool is_zero(value x) {
    return (x.get_producer_as<ops::expand>() != nullptr ? x.input(0) : x).get_scalar() == 0;
  }

  /// Whether `condition` is `not(any(not(scores == -inf)))` along the axis of `probabilities = softmax(scores)`.
  static bool is_masked_row_test(value condition, value probabilities) {
    const auto skip_casts = [](value x) {
      while (x.get_producer_as<ops::cast>() != nullptr) x = x.input(0);
      return x;
    };
    const auto* softmax = probabilities.get_producer_as<ops::softmax>();
    if (softmax == nullptr || !ops::logical_not.made(condition)) return false;
    const value has_key = skip_casts(condition.input(0));
    const auto* any = has_key.get_producer_as<ops::reduce>();
    if (any == nullptr || any->function != reducer::max || !any->keep_dims || any->axes != integers{softmax->axis})
      return false;
    const value is_unmasked = skip_casts(has_key.input(0));
    const value is_masked = ops::logical_not.made(is_unmasked) ? is_unmasked.input(0) : value();
    return ops::equal.made(is_masked) && is_masked.input(0) == probabilities.input(0) &&
           is_masked.input(1).get_scalar() == -HUGE_VAL;
  }

  /// The softmax subtracts the maximum of each row itself.
  void skip_maximum_subtraction() {
    const value y = current.x;
    const auto* reduce = ops::sub.made(y) ? get_single_use_producer<ops::reduce>(y.input(1)) : nullptr;
    if (reduce != nullptr && can_advance() && reduce->function == reducer::max && reduce->keep_dims &&
        reduce->axes == integers{current.permutation.back()} && y.input(1).input(0) == y.input(0))
      advance(y.input(0), 2);
  }

  bool match_scores() {
    for (; can_advance(); ++step_count_) {
      const value y = current.x;
      if (y.get_producer_as<ops::matmul>() != nullptr) {
        attention.scale = static_cast<float>(factor_);
        const bool has_matrices = y.input(0).rank() >= 2 && y.input(1).rank() >= 2 && current.is_matrix_stack();
        return has_matrices && (!y.input(2) || add_term(mask_term::operation::add, y.input(2), factor_, y));
      }
      if (ops::add.made(y)) return match_summand(0) || match_summand(1);
      if (const value x = match_scaling(y, factor_)) {
        advance(x);
      } else if (!skip_rearrangement() && !skip_masking()) {
        return false;
      }
    }
    return false;
  }

  bool match_summand(size_t index) {
    score_trace branch = *this;
    const value y = current.x;
    ++branch.step_count_;
    if (!branch.add_term(mask_term::operation::add, y.input(1 - index), factor_, y.input(index)) ||
        !branch.match_scores())
      return false;
    *this = std::move(branch);
    return true;
  }

  bool skip_masking() {
    using enum mask_term::operation;
    const value y = current.x;
    if (ops::tanh.made(y) && attention.softcap == 0) {
      attention.softcap = static_cast<float>(factor_);
      return advance(y.input(0));
    }
    if (ops::sub.made(y)) return add_term(add, y.input(1), -factor_, y.input(0));
    if (y.get_producer_as<ops::select>() != nullptr) {
      const size_t fill_index = y.input(1).get_scalar() ? 1 : 2;
      const double fill_value = y.input(fill_index).get_scalar().value_or(0) * factor_;
      return fill_value <= max_fill_value &&
             add_term(fill_index == 1 ? fill_if_true : fill_if_false, y.input(0), fill_value, y.input(3 - fill_index));
    }
    const bool is_lower_bound = ops::max.made(y) || (y.get_producer_as<ops::clip>() != nullptr && !y.input(2));
    const double bound = is_lower_bound ? y.input(1).get_scalar().value_or(0) * factor_ : 0;
    return bound <= absorbing_mask_value && add_term(clamp, {}, bound, y.input(0));
  }

  /// The mask must not enlarge the scores `x`, and it applies after the soft cap.
  bool add_term(mask_term::operation kind, value operand, double number, value x) {
    if (attention.softcap > 0 || x.rank() != current.x.rank()) return false;
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      if (x.size(axis) == 1 && current.x.size(axis) != 1) return false;
    }
    terms.push_back({kind, current, operand, number});
    return advance(x);
  }

  /// The op adds its mask, so a value that replaces scores must be large enough to absorb them. If all keys of a query
  /// are masked, that gives them equal weights, as the replacement does.
  bool resolve_fill_values() {
    constexpr double magnification = 0x1p32;
    if (zeroing_condition_) {
      if (terms.size() != 1 || terms[0].kind != mask_term::operation::fill_if_false) return false;
      terms[0].number = -HUGE_VAL;
      return terms[0].operand == zeroing_condition_ && terms[0].scores.x == weights.x.input(0);
    }
    const auto is_small_fill = [](const mask_term& term) {
      return term.kind != mask_term::operation::add && term.number > absorbing_mask_value;
    };
    if (std::ranges::none_of(terms, is_small_fill)) return true;
    if (!std::ranges::all_of(terms, is_small_fill)) return false;
    for (mask_term& term : terms) term.number *= magnification;
    return true;
  }

  value zeroing_condition_;
  /// Whether a test for masked rows reads the input of the softmax too.
  bool tests_scores_ = false;
  /// The product of the scalings between `current` and the softmax.
  double factor_ = 1;
  size_t expected_use_count_ = 1;
  int step_count_ = 0;
};

}  // namespace nnx::rules

#pragma once

#include <nnx/analysis/downstream_uses.hpp>
#include <nnx/passes/attention_scores.hpp>

namespace nnx::rules {

inline bool have_same_batch_shape(value a, value b) {
  return std::equal(a.shape().begin(), a.shape().end() - 2, b.shape().begin(), b.shape().end() - 2);
}

/// Takes the matrices `x`, whose batch axes broadcast to those of `from`, to the batch axes of `to`.
inline value regroup_batch_axes(value x, value from, value to) {
  if (have_same_batch_shape(from, to)) return x;
  if (product(std::span(x.shape()).first(x.rank() - 2)) == 1) return make_squeeze(x, make_index_range(0, x.rank() - 2));
  if (!have_same_batch_shape(x, from)) x = make_expand(x, {make_shape(from, 0, -2), 1, 1});
  return make_dynamic_reshape(x, {make_shape(to, 0, -2), make_shape(x, -2)});
}

inline value transpose_matrices_if(bool condition, value x) {
  return condition ? make_transpose(x, get_matrix_transpose_permutation(x.rank())) : x;
}

/// If `y` repeats its input along a unit axis before the matrices, and along no other, returns the repeat count.
inline std::optional<int64_t> match_head_repetition(value y) {
  if ((y.get_producer_as<ops::expand>() == nullptr && y.get_producer_as<ops::tile>() == nullptr) || y.rank() < 3)
    return std::nullopt;
  dims input_shape = y.shape();
  input_shape[y.axis(-3)] = 1;
  if (y.input(0).shape() != input_shape || !y.size(-3).is_static()) return std::nullopt;
  return y.size(-3).value();
}

/// Returns the queries, keys or values `x` without the steps that the op does itself: transposing the matrices,
/// repeating key and value heads (with `may_be_grouped`), and scaling (into `scale`, unless that is null).
inline value simplify_attention_operand(value x, bool may_be_grouped, float* scale) {
  value simplest = x;
  double simplest_factor = 1;
  double factor = 1;
  bool is_transposed = false;
  for (value y = x; y;) {
    if (have_same_batch_shape(y, x)) {
      simplest = transpose_matrices_if(is_transposed, y);
      simplest_factor = factor;
    }
    const auto* transpose = y.get_producer_as<ops::transpose>();
    const auto repeat_count = may_be_grouped && x.rank() >= 3 ? match_head_repetition(y) : std::nullopt;
    if (const auto head_count = repeat_count ? divide_exactly(x.size(-3), *repeat_count) : std::nullopt) {
      if (!head_count->is_static()) break;
      const value heads =
          make_dynamic_reshape(y.input(0), {make_shape(x, 0, -3), head_count->value(), make_shape(y, -2)});
      simplest = transpose_matrices_if(is_transposed, heads);
      simplest_factor = factor;
      break;
    }
    if (transpose != nullptr && transpose->permutation == get_matrix_transpose_permutation(y.rank())) {
      is_transposed = !is_transposed;
      y = y.input(0);
    } else if (is_batch_view(y)) {
      y = y.input(0);
    } else {
      y = scale != nullptr ? match_scaling(y, factor) : value();
    }
  }
  if (scale != nullptr) *scale = static_cast<float>(*scale * simplest_factor);
  return simplest;
}

/// Recognizes `softmax(mask(scale * queries * transpose(keys))) * values` as `ops::attention`. The mask may be computed
/// in any way, and each matrix product may be transposed or have its batch axes merged.
struct recognize_attention {
  static constexpr std::string_view op_names = "matmul";

  patch operator()(const node_call& node) const {
    const auto* matmul = node.as<ops::matmul>();
    if (matmul == nullptr || !is_float(node.output().element()) || node[0].rank() < 2 || node[1].rank() < 2) return {};
    for (const size_t weights_index : {0, 1}) {
      const value weights = node[weights_index];
      // With the weights on the right, the product is the transpose of the attention output.
      const bool is_output_transposed = weights_index == 1;
      const bool has_keys_last = is_output_transposed ? matmul->transpose_b : !matmul->transpose_a;
      const score_tensor output_scores{weights, has_keys_last ? make_index_range(0, weights.rank())
                                                              : get_matrix_transpose_permutation(weights.rank())};
      score_trace trace(output_scores);
      if (!trace.match() || trace.current.x.element() != weights.element()) continue;
      if (!trace.attention.zeroes_masked_queries && !trace.terms.empty() && is_tested_for_nan(node.output())) continue;
      const value attended_values = transpose_matrices_if(
          is_output_transposed ? !matmul->transpose_a : matmul->transpose_b, node[1 - weights_index]);
      const value y = build_attention(trace, output_scores.align(weights), attended_values);
      if (!y) continue;
      const value result = transpose_matrices_if(is_output_transposed, y);
      return {node[2] ? result + node[2] : result};
    }
    return {};
  }

 private:
  /// A query whose keys are all masked gives NaN here, but zeros in some runtimes' op.
  static bool is_tested_for_nan(value y) {
    const auto is_test = [](value result, size_t /*input_index*/) {
      return ops::is_nan.made(result) || (ops::equal.made(result) && result.input(0) == result.input(1));
    };
    return reaches_use(y, is_test, [](value result) {
      return is_float(result.element()) && result.get_producer_as<ops::softmax>() == nullptr;
    });
  }

  /// `weights` and `attended_values` are the operands of the second product.
  static value build_attention(const score_trace& trace, value weights, value attended_values) {
    const score_tensor& product = trace.current;
    const value raw_scores = product.align(product.x);
    // The op gets the batch axes that a mask has, so that the mask need not be repeated for each head.
    value scores = trace.weights.x.rank() == 4 ? trace.weights.align(trace.weights.x) : raw_scores;
    for (const mask_term& term : trace.terms) {
      if (term.scores.x.rank() == 4) scores = term.scores.align(term.scores.x);
    }
    const bool is_regrouped = !have_same_batch_shape(weights, scores);
    if (is_regrouped && !have_same_batch_shape(weights, attended_values)) return {};

    ops::attention attention = trace.attention;
    const auto get_operand = [&](size_t index) {
      const auto& matmul = *product.x.get_producer_as<ops::matmul>();
      value x = transpose_matrices_if(index == 0 ? matmul.transpose_a : !matmul.transpose_b, product.x.input(index));
      integers batch_permutation = product.permutation;
      std::sort(batch_permutation.end() - 2, batch_permutation.end());
      return regroup_batch_axes(score_tensor{product.x, batch_permutation}.align(x), raw_scores, scores);
    };
    const size_t query_index = product.has_keys_last() ? 0 : 1;
    const value query = simplify_attention_operand(get_operand(query_index), false, &attention.scale);
    const bool may_be_grouped = query.rank() >= 3 && query.size(-3).is_static() && query.size(-3) != 1;
    const value key = simplify_attention_operand(get_operand(1 - query_index), may_be_grouped, &attention.scale);
    const value attended =
        simplify_attention_operand(regroup_batch_axes(attended_values, weights, scores), may_be_grouped, nullptr);
    const value mask = build_mask(trace, scores);
    if (!may_be_minus_infinity(mask)) attention.zeroes_masked_queries = false;
    const value y = make(attention, {query, key, attended, mask});
    return is_regrouped ? make_dynamic_reshape(y, {make_shape(weights, 0, -2), make_shape(y, -2)}) : y;
  }

  /// Applies the terms to scores of zero.
  static value build_mask(const score_trace& trace, value scores) {
    using enum mask_term::operation;
    const auto make_number = [&](double number) {
      return scores.owner().make_scalar(number, trace.weights.x.element());
    };
    value mask;
    for (size_t i = trace.terms.size(); i-- > 0;) {
      const mask_term& term = trace.terms[i];
      if (term.kind == clamp) {
        if (mask) mask = ops::max(mask, make_number(term.number));
        continue;
      }
      const value operand =
          regroup_batch_axes(term.scores.align(term.operand), term.scores.align(term.scores.x), scores);
      if (term.kind == add) {
        value addend = cast_to(operand, trace.weights.x.element());
        if (term.number != 1) addend = addend * term.number;
        mask = mask ? mask + addend : addend;
      } else {
        const value previous = mask ? mask : make_number(0);
        const value fill_value = make_number(term.number);
        mask = term.kind == fill_if_true ? where(operand, fill_value, previous) : where(operand, previous, fill_value);
      }
    }
    return mask;
  }

  static bool may_be_minus_infinity(value mask) {
    if (!mask) return false;
    if (mask.get_producer_as<ops::select>() == nullptr) return true;
    return !std::isfinite(mask.input(1).get_scalar().value_or(NAN)) ||
           !std::isfinite(mask.input(2).get_scalar().value_or(NAN));
  }
};

}  // namespace nnx::rules

#pragma once

#include <algorithm>
#include <nnx/ops/matmul.hpp>
#include <nnx/ops/reduction.hpp>
#include <string>
#include <string_view>

namespace nnx {
namespace detail {

/// An operand of `make_einsum`, with one label per axis. The axes of an ellipsis are labeled with the control
/// characters 1, 2, ..., counted from the right.
struct einsum_operand {
  value x;
  std::string labels;

  /// Labels `tensor_value` with `term`, and takes the diagonal for each repeated label.
  einsum_operand(value tensor_value, std::string_view term)
      : x(tensor_value), labels(expand_ellipsis(term, get_ellipsis_rank(x, term))) {
    if (std::ssize(labels) != x.rank()) fail("einsum: the term ", quote(term), " does not match the shape ", x.shape());
    for (size_t second = labels.size(); second-- > 1;) {
      if (const size_t first = labels.find(labels[second]); first < second) take_diagonal(first, second);
    }
  }

  static constexpr std::string_view ellipsis = "...";

  /// Returns the number of axes of `operand` that the ellipsis in `term` covers.
  static int64_t get_ellipsis_rank(value operand, std::string_view term) {
    return operand.rank() + std::ssize(ellipsis) - std::ssize(term);
  }

  static std::string expand_ellipsis(std::string_view term, int64_t ellipsis_rank) {
    std::string text(term);
    std::string ellipsis_labels;
    for (int64_t axis = ellipsis_rank; axis > 0; --axis) ellipsis_labels += static_cast<char>(axis);
    const size_t offset = text.find(ellipsis);
    return offset == std::string::npos ? text : text.replace(offset, ellipsis.size(), ellipsis_labels);
  }

  bool has_label(char label) const { return labels.contains(label); }

  value transpose_to(std::string_view target_labels) const {
    integers axes;
    for (const char label : target_labels) axes.push_back(static_cast<int64_t>(labels.find(label)));
    return make_transpose(x, axes);
  }

  /// Sums over the axes whose labels are not in `used_labels`.
  void sum_unused_labels(std::string_view used_labels) {
    integers axes;
    for (int64_t axis = 0; axis < std::ssize(labels); ++axis) {
      if (!used_labels.contains(labels[axis])) axes.push_back(axis);
    }
    x = reduced(reducer::sum, x, axes, /*keep_dims=*/false);
    std::erase_if(labels, [&](char label) { return !used_labels.contains(label); });
  }

  /// Multiplies by `other`, and sums over the shared labels that are not in `used_labels`.
  void contract(einsum_operand other, std::string_view used_labels, bool broadcasts_labels) {
    std::string batch;
    std::string rows;
    std::string depth;
    std::string columns;
    for (const char label : labels) {
      if (!other.has_label(label)) {
        rows += label;
      } else if (used_labels.contains(label)) {
        batch += label;
      } else {
        depth += label;
        if (!broadcasts_labels) continue;
        broadcast_label(label, other);
        other.broadcast_label(label, *this);
      }
    }
    for (const char label : other.labels) {
      if (!has_label(label)) columns += label;
    }
    const value a = transpose_to(batch + rows + depth);
    const value b = other.transpose_to(batch + depth + columns);
    const int64_t start = std::ssize(batch);
    const value y = matrix_product(reshape_to_matrices(a, start, start + std::ssize(rows)),
                                   reshape_to_matrices(b, start, start + std::ssize(depth)));
    x = rows.size() == 1 && columns.size() == 1
            ? y
            : make_dynamic_reshape(y, {make_shape(y, 0, start), make_shape(a, start, start + std::ssize(rows)),
                                       make_shape(b, start + std::ssize(depth))});
    labels = batch + rows + columns;
  }

 private:
  /// Expands the axis of `label` to its size in `other`, unless it cannot have size 1 where that differs. A matrix
  /// product does not broadcast the axis that it sums over.
  void broadcast_label(char label, const einsum_operand& other) {
    const auto axis = static_cast<int64_t>(labels.find(label));
    const auto other_axis = static_cast<int64_t>(other.labels.find(label));
    const dim size = x.size(axis);
    const dim& other_size = other.x.size(other_axis);
    if (size == other_size || other_size == 1 || (size.is_static() && size != 1)) return;
    x = make_expand(x, {make_dim(other.x, other_axis), x.owner().make_i64_list(integers(x.rank() - 1 - axis, 1))});
  }

  /// Merges the axes [`start`, `middle`) into the rows of a matrix and the later axes into its columns.
  static value reshape_to_matrices(value operand, int64_t start, int64_t middle) {
    if (middle == start + 1 && operand.rank() == start + 2) return operand;
    const auto count_elements = [&](int64_t from, int64_t to) {
      return reduced(reducer::product, make_shape(operand, from, to), {0});
    };
    return make_dynamic_reshape(operand, {make_shape(operand, 0, start), count_elements(start, middle),
                                          count_elements(middle, operand.rank())});
  }

  void take_diagonal(size_t first, size_t second) {
    const auto axis = static_cast<int64_t>(first);
    const value adjacent = move_axis(x, static_cast<int64_t>(second), axis + 1);
    const value length = make_dim(x, axis);
    x = make_gather(make_dynamic_reshape(
                        adjacent, {make_shape(adjacent, 0, axis), length * length, make_shape(adjacent, axis + 2)}),
                    axis, make_range(length) * (length + 1));
    labels.erase(second, 1);
  }
};

}  // namespace detail

/// Builds NumPy's `einsum` for `equation` from transposes, sums and matrix products. Without
/// `broadcasts_labels`, the axes that share a letter are known to have equal sizes.
inline value make_einsum(std::string equation, const values& inputs, bool broadcasts_labels = true) {
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::string input_terms = equation.substr(0, arrow) + ',';
  const auto terms = split_text(input_terms, ',');
  if (terms.size() != inputs.size())
    fail("einsum: the equation ", quote(equation), " has ", count_of(terms.size(), "term"), " for ",
         count_of(inputs.size(), "input"));
  vec<detail::einsum_operand> operands;
  int64_t ellipsis_rank = 0;
  for (size_t i = 0; i < terms.size(); ++i) {
    operands.emplace_back(inputs[i], terms[i]);
    if (terms[i].contains(detail::einsum_operand::ellipsis))
      ellipsis_rank = std::max(ellipsis_rank, detail::einsum_operand::get_ellipsis_rank(inputs[i], terms[i]));
  }
  // Without an arrow, the output has the ellipsis and then the labels that occur once, in alphabetical order.
  std::string output_labels = arrow == std::string::npos ? "..." : equation.substr(arrow + 2);
  for (char label = 'A'; arrow == std::string::npos && label <= 'z'; ++label) {
    if (std::ranges::count(input_terms, label) == 1) output_labels += label;
  }
  output_labels = detail::einsum_operand::expand_ellipsis(output_labels, ellipsis_rank);
  const auto get_labels_used_from = [&](size_t first) {
    std::string labels = output_labels;
    for (size_t i = first; i < operands.size(); ++i) labels += operands[i].labels;
    return labels;
  };
  detail::einsum_operand result = operands[0];
  result.sum_unused_labels(get_labels_used_from(1));
  for (size_t i = 1; i < operands.size(); ++i) {
    operands[i].sum_unused_labels(get_labels_used_from(i + 1) + result.labels);
    result.contract(operands[i], get_labels_used_from(i + 1), broadcasts_labels);
  }
  if (!std::ranges::is_permutation(output_labels, result.labels))
    fail("einsum: the output of the equation ", quote(equation), " has a repeated label or one that no input has");
  return result.transpose_to(output_labels);
}

}  // namespace nnx

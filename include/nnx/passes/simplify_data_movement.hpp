#pragma once

#include <nnx/analysis/permutations.hpp>
#include <nnx/ops/activation.hpp>
#include <nnx/ops/slicing.hpp>
#include <nnx/passes/rule_helpers.hpp>

/// Rules that remove no-ops, and merge consecutive casts, slices and concatenations.
namespace nnx::rules {

/// Bypasses an op whose result equals one of its inputs. It matches every `op_kind::view`, so it has no `op_names`.
struct remove_no_ops {
  patch operator()(const node_call& node) const {
    const value x = node[0];
    if (node.as<ops::identity>() != nullptr) return {x};
    const bool preserves_type = x && node.node().outputs.size() == 1 && node.output().element() == x.element() &&
                                has_same_shape(x, node.output());
    if (preserves_type && returns_first_input(node)) return {x};
    const value input = find_returned_later_input(node);
    return input && has_same_shape(input, node.output()) ? patch{input} : patch{};
  }

 private:
  /// Requires that the output has the type of the first input.
  static bool returns_first_input(const node_call& node) {
    const value y = node.output();
    if (const auto* slice = node.as<ops::slice>())
      return std::ranges::all_of(slice->steps, [](int64_t step) { return step > 0; });
    if (const auto* transpose = node.as<ops::transpose>()) return is_identity_permutation(transpose->permutation);
    if (const auto* gather = node.as<ops::gather>()) {
      const value indices = node[1];
      return indices.known().is_small() && indices.rank() == 1 &&
             indices.to_integers() == make_index_range(0, y.size(gather->axis).value());
    }
    if (node.as<ops::select>() != nullptr) return false;
    if (node.as<ops::pad>() != nullptr || ops::add.made(y) || ops::sub.made(y)) return is_filled_with(node[1], 0);
    if (ops::mul.made(y) || ops::div.made(y) || ops::pow.made(y) || ops::logical_and.made(y))
      return is_filled_with(node[1], 1);
    if (ops::relu.made(y)) return ops::relu.made(node[0]);
    return is_view(y) || node.as<ops::cast>() != nullptr || node.as<ops::expand>() != nullptr ||
           node.as<ops::tile>() != nullptr || node.as<ops::split>() != nullptr || node.as<ops::concat>() != nullptr;
  }

  /// The input that the op returns, possibly broadcast, if its first input is an identity element or a fixed condition.
  static value find_returned_later_input(const node_call& node) {
    const value y = node.output();
    if (ops::add.made(y) && is_filled_with(node[0], 0)) return node[1];
    if ((ops::mul.made(y) || ops::logical_and.made(y)) && is_filled_with(node[0], 1)) return node[1];
    if (node.as<ops::select>() == nullptr) return {};
    const value condition = node[0];
    if (is_filled_with(condition, 1)) return node[1];
    return is_filled_with(condition, 0) ? node[2] : value();
  }
};

/// Removes a lossless cast that is followed by another cast.
struct merge_casts {
  static constexpr std::string_view op_names = "cast";

  patch operator()(const node_call& node) const {
    const auto* outer = node.as<ops::cast>();
    const value intermediate = node[0];
    if (outer == nullptr || intermediate.get_producer_as<ops::cast>() == nullptr) return {};
    const value x = intermediate.input(0);
    // Out of range, a cast to an integer type gives different results for a float and for an integer, which wraps.
    const bool has_same_overflow = is_float(x.element()) == is_float(intermediate.element()) ||
                                   !is_integer(outer->to) || is_lossless_cast(outer->to, x.element());
    if (!is_lossless_cast(intermediate.element(), x.element()) || !has_same_overflow) return {};
    return {cast_to(x, outer->to)};
  }
};

/// Merges two consecutive slices with constant bounds into one.
struct merge_slices {
  static constexpr std::string_view op_names = "slice";

  patch operator()(const node_call& node) const {
    const auto* outer = node.as<ops::slice>();
    const auto* inner = node[0].get_producer_as<ops::slice>();
    if (outer == nullptr || inner == nullptr || !node[1].is_constant() || !node[2].is_constant()) return {};
    const value x = node[0].input(0);
    const integers outer_starts = node[1].to_integers();
    const integers outer_ends = node[2].to_integers();
    ops::slice merged = *inner;
    integers starts = node[0].input(1).to_integers();
    integers ends = node[0].input(2).to_integers();
    for (size_t i = 0; i < outer->axes.size(); ++i) {
      const int64_t axis = outer->axes[i];
      const size_t index = std::ranges::find(merged.axes, axis) - merged.axes.begin();
      if (index == merged.axes.size()) {
        merged.axes.push_back(axis);
        merged.steps.push_back(outer->steps[i]);
        starts.push_back(outer_starts[i]);
        ends.push_back(outer_ends[i]);
        continue;
      }
      const slice_range inner_range(x.size(axis).value(), starts[index], ends[index], merged.steps[index]);
      slice_range range(inner_range.count, outer_starts[i], outer_ends[i], outer->steps[i]);
      range.first = range.count == 0 ? 0 : inner_range.first + range.first * inner_range.step;
      if (range.count > 1) range.step *= inner_range.step;
      merged.steps[index] = range.step;
      starts[index] = range.first;
      ends[index] = range.end() < 0 ? slice_to_start : range.end();
    }
    return {make(merged, {x, x.owner().make_i64_list(starts), x.owner().make_i64_list(ends)})};
  }
};

/// Removes the empty inputs of a concatenation, and inlines a nested concatenation on the same axis.
struct merge_concats {
  static constexpr std::string_view op_names = "concat";

  patch operator()(const node_call& node) const {
    constexpr size_t max_input_count = 64;
    const auto* outer = node.as<ops::concat>();
    if (outer == nullptr) return {};
    values inputs;
    for (const value& input : node.inputs()) {
      const auto* inner = get_single_use_producer<ops::concat>(input);
      if (inner != nullptr && inner->axis == outer->axis &&
          node.size() + input.producer().inputs.size() <= max_input_count) {
        inputs.append(call(node.owner(), input.producer()).inputs());
      } else if (input.size(outer->axis) != 0) {
        inputs.push_back(input);
      }
    }
    return inputs.empty() || inputs == node.inputs() ? patch{} : patch{make_concat(inputs, outer->axis)};
  }
};

}  // namespace nnx::rules

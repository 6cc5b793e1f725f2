#pragma once

#include <nnx/analysis/permutations.hpp>
#include <nnx/passes/rule_helpers.hpp>

/// Rules that merge transposes and views. A view is any op of `op_kind::view`, such as `reshape`, `squeeze` or a host's
/// op, so a rule that matches views has no `op_names`.
namespace nnx::rules {

/// Merges a chain of views into one reshape, and replaces the computed sizes of a reshape by constants.
struct merge_views {
  patch operator()(const node_call& node) const {
    const value x = node[0];
    const value y = node.output();
    if (!is_view(y) || !y.known().has_rank() || y.known().symbolic_elements) return {};
    const dims& shape = y.shape();
    if (is_view(x)) {
      if (const value merged = make_constant_view(x.input(0), shape)) return {merged};
    }
    const value sizes = node[1];
    if (node.as<ops::reshape>() == nullptr || sizes.is_constant()) return {};
    // Even if the result has two dynamic dimensions, the requested sizes may have only one, which becomes -1.
    dims requested = sizes.known().elements();
    for (size_t axis = 0; axis < requested.size(); ++axis) {
      const bool is_determined = requested[axis] == shape[axis] || requested[axis].is_static();
      requested[axis] = is_determined ? shape[axis] : dim::unknown();
    }
    return make_patch(make_constant_view(x, requested));
  }
};

/// Merges two consecutive transposes into one, or into none if they are inverses.
struct cancel_transposes {
  static constexpr std::string_view op_names = "transpose";

  patch operator()(const node_call& node) const {
    const auto* outer = node.as<ops::transpose>();
    const auto* inner = node[0].get_producer_as<ops::transpose>();
    if (outer == nullptr || inner == nullptr) return {};
    return {make_transpose(node[0].input(0), permute(inner->permutation, outer->permutation))};
  }
};

/// Swaps a transpose and a view where that puts two transposes or two views next to each other, so that they merge.
/// Also replaces a transpose that moves only unit axes by a view.
struct merge_rearrangements {
  patch operator()(const node_call& node) const {
    const value x = node[0];
    const value y = node.output();
    if (const auto* outer = node.as<ops::transpose>()) {
      if (is_identity_permutation(remove_unit_axes(outer->permutation, x.shape())))
        return make_patch(make_constant_view(x, y.shape()));
      if (!has_one_use(x) || !is_view(x) || get_single_use_producer<ops::transpose>(x.input(0)) == nullptr) return {};
      const value hoisted = hoist_view(x, /*allow_transpose=*/true);
      return make_patch(hoisted ? make_transpose(hoisted, outer->permutation) : sink_view(y));
    }
    if (!is_view(y) || get_single_use_producer<ops::transpose>(x) == nullptr) return {};
    const bool follows_view = has_one_use(x.input(0)) && is_view(x.input(0));
    if (const value hoisted = hoist_view(y, follows_view)) return {hoisted};
    const value swapped = follows_view ? sink_view(x) : value();
    return swapped ? make_patch(make_constant_view(swapped, y.shape())) : patch{};
  }

 private:
  /// Rewrites `y = view(transpose(x))` as `transpose(view(x))`. Without `allow_transpose`, it does so only if the new
  /// transpose is the identity.
  static value hoist_view(value y, bool allow_transpose) {
    const value transposed = y.input(0);
    const auto permutation = propagate_permutation_through_view(
        transposed.shape(), y.shape(), invert_permutation(transposed.get_producer_as<ops::transpose>()->permutation));
    if (!permutation || (!allow_transpose && !is_identity_permutation(*permutation))) return {};
    const value view = make_constant_view(transposed.input(0), permute(y.shape(), *permutation));
    return view ? make_transpose(view, invert_permutation(*permutation)) : value();
  }

  /// Rewrites `y = transpose(view(x))` as `view(transpose(x))`.
  static value sink_view(value y) {
    const value view = y.input(0);
    const value x = view.input(0);
    const auto permutation =
        propagate_permutation_through_view(view.shape(), x.shape(), y.get_producer_as<ops::transpose>()->permutation);
    return permutation ? make_constant_view(make_transpose(x, *permutation), y.shape()) : value();
  }
};

/// Rewrites `view(elementwise(view(x)))` as `view(elementwise(x))`, if the inner view only adds or removes unit axes.
struct merge_views_around_elementwise {
  patch operator()(const node_call& node) const {
    const value y = node[0];
    if (!is_view(node.output()) || !has_one_use(y) || y.producer().kind != role::op ||
        y.producer().op.kind() != op_kind::elementwise)
      return {};
    const value inner_view = y.input(0);
    if (!has_one_use(inner_view) || !is_view(inner_view) || !has_same_shape(inner_view, y)) return {};
    const value x = inner_view.input(0);
    const integers x_axes = remove_unit_axes(make_index_range(0, x.rank()), x.shape());
    const integers y_axes = remove_unit_axes(make_index_range(0, y.rank()), y.shape());
    if (permute(x.shape(), x_axes) != permute(y.shape(), y_axes)) return {};
    values inputs = call(node.owner(), y.producer()).inputs();
    inputs[0] = x;
    for (value& operand : std::span(inputs).subspan(1)) {
      if (!operand || operand.rank() == 0) continue;
      if (!operand.is_constant()) return {};
      integers shape(x.rank(), 1);
      for (size_t i = 0; i < x_axes.size(); ++i) {
        const int64_t operand_axis = y_axes[i] - (y.rank() - operand.rank());
        if (operand_axis >= 0) shape[x_axes[i]] = operand.size(operand_axis).value();
      }
      operand = make_reshape(operand, shape);
    }
    return make_patch(make_constant_view(make(y.producer().op, inputs), node.output().shape()));
  }
};

}  // namespace nnx::rules

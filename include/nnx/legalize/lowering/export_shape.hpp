#pragma once

#include <nnx/legalize/lowering/common.hpp>
#include <nnx/passes/rewrite.hpp>

/// Computes the sizes and bounds that the target's reshape, slice, pad and transposed convolution take as inputs.
namespace nnx::lowering {

/// The sizes of a reshape with `zero_copies_dim`, with each 0 replaced by the corresponding dimension of `x`.
inline value resolve_copied_dims(value x, value sizes) {
  const fact& info = sizes.known();
  if (!info.constant && !info.symbolic_elements) {
    const value input_sizes = make_pad(make_shape(x), {0}, {info.size(0).value() - x.rank()});
    return where(ops::equal(sizes, 0.0), input_sizes, sizes);
  }
  const dims elements = info.elements();
  vec<size_segment> resolved;
  bool may_copy = false;
  for (int64_t axis = 0; axis < std::ssize(elements); ++axis) {
    const dim& element = elements[axis];
    value size = make_slice(sizes, 0, axis, axis + 1);
    // A size that is 0 at run time copies the input's dimension too, which matters unless the two are equal.
    const bool may_be_zero = !element.is_static() && !(element - 1).is_non_negative() && x.known().has_rank() &&
                             axis < x.rank() && element != x.size(axis);
    may_copy |= element == 0 || may_be_zero;
    if (element == 0) size = make_dim(x, axis);
    if (may_be_zero) size = where(ops::equal(size, 0.0), make_dim(x, axis), size);
    resolved.emplace_back(size);
  }
  return may_copy ? make_size_list(sizes.owner(), resolved) : sizes;
}

/// The output sizes of a `reshape`, `squeeze` or `unsqueeze`, as the second input of a reshape that copies no
/// dimension.
inline value compute_view_sizes(const node_call& node) {
  const value x = node[0];
  if (const auto* reshape = node.as<ops::reshape>())
    return reshape->zero_copies_dim ? resolve_copied_dims(x, node[1]) : node[1];
  vec<size_segment> sizes;
  const auto* squeeze = node.as<ops::squeeze>();
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (squeeze == nullptr || !squeeze->axes.contains(axis)) sizes.emplace_back(make_dim(x, axis));
  }
  if (const auto* unsqueeze = node.as<ops::unsqueeze>()) {
    for (const int64_t axis : sort_integers(unsqueeze->axes)) sizes.insert(sizes.begin() + axis, 1);
  }
  return make_size_list(node.owner(), sizes);
}

/// The constant sizes of a reshape to `type`, with -1 for a dynamic dimension. Nothing if there are several of those.
inline std::optional<integers> get_reshape_sizes(const tensor_type& type) {
  if (type.is_static()) return type.sizes();
  return type.has_rank() ? find_constant_reshape_sizes({}, type.shape()) : std::nullopt;
}

/// Rewrites a view with several dynamic dimensions as a reshape to explicitly computed sizes. The computation is then
/// in the core graph, where `merge_duplicates` can merge equal sizes.
struct materialize_view_sizes {
  static constexpr std::string_view op_names = "reshape squeeze unsqueeze";

  patch operator()(const node_call& node) const {
    const auto* reshape = node.as<ops::reshape>();
    const bool has_implicit_sizes = (reshape != nullptr && reshape->zero_copies_dim) ||
                                    node.as<ops::squeeze>() != nullptr || node.as<ops::unsqueeze>() != nullptr;
    if (!has_implicit_sizes || get_reshape_sizes(node.output().known())) return {};
    return make_all(ops::reshape{}, {node[0], compute_view_sizes(node)});
  }
};

/// Replaces a reduction over an empty axis by its constant result, because kernels compute that case incorrectly.
struct fold_empty_reductions {
  static constexpr std::string_view op_names = "reduce";

  patch operator()(const node_call& node) const {
    const auto* reduce = node.as<ops::reduce>();
    const value x = node[0];
    if (reduce == nullptr || !permute(x.shape(), reduce->axes).contains(0)) return {};
    vec<size_segment> sizes;
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      if (!reduce->axes.contains(axis)) {
        sizes.emplace_back(make_dim(x, axis));
      } else if (reduce->keep_dims) {
        sizes.emplace_back(1);
      }
    }
    const tensor empty(x.element(), {0}, {});
    return {make_expand(node.owner().constant(run_node(ops::reduce{reduce->function, {0}}, {empty})[0]), sizes)};
  }
};

/// The operands of the target's strided slice for an `ops::slice`.
struct strided_slice_operands {
  explicit strided_slice_operands(const node_call& node) : full_axis_mask((int64_t{1} << node[0].rank()) - 1) {
    const auto& slice = *node.as<ops::slice>();
    const value x = node[0];
    vec<size_segment> begins(x.rank(), 0);
    vec<size_segment> ends(x.rank(), 0);
    integers steps(x.rank(), 1);
    // Half of the range of int32, so that the kernel can add a dimension without overflow.
    constexpr int64_t max_bound = 1 << 30;
    const auto get_bound = [&](value bounds, int64_t i) {
      const value bound = slice.axes.size() == 1 ? bounds : make_slice(bounds, 0, i, i + 1);
      return clipped(cast_to_i64(bound), -max_bound, max_bound);
    };
    for (int64_t i = 0; i < std::ssize(slice.axes); ++i) {
      const int64_t axis = slice.axes[i];
      const bool is_forward = slice.steps[i] > 0;
      // In a backward slice, the core clamps a start before the axis to the first element. The target selects nothing.
      const value start = get_bound(node[1], i);
      begins[axis] = is_forward || start.get_scalar() >= -1 ? start : ops::max(start, -make_dim(x, axis));
      // XNNPACK treats an end of 0 as the end of the axis.
      const value end = get_bound(node[2], i);
      ends[axis] = is_forward && end.get_scalar() == 0 ? size_segment(-max_bound) : end;
      steps[axis] = std::clamp<int64_t>(slice.steps[i], -max_bound, max_bound);
      full_axis_mask &= ~(int64_t{1} << axis);
    }
    inputs = {x, cast_to_i32(make_size_list(node.owner(), begins)), cast_to_i32(make_size_list(node.owner(), ends)),
              make_i32_list(node, steps)};
  }

  /// The data, and the int32 begins, ends and strides.
  values inputs;
  /// One bit for each axis that is not sliced.
  int64_t full_axis_mask;
};

/// The int32 output shape of a channels-last transposed convolution without padding.
inline value make_unpadded_output_shape(const call& node, const window& window) {
  const value x = node[0];
  const value weights = node[1];
  const value spatial_sizes =
      (make_shape(x, 1, -1) - 1) * node.owner().make_i64_list(window.strides) + node.owner().make_i64_list(window.size);
  return cast_to_i32(make_size_list(node.owner(), {make_dim(x, 0), spatial_sizes, make_dim(weights, 1)}));
}

/// Lowers a `pad` whose amounts are computed, and so may be negative, to a slice and a `pad`. The amounts of the new
/// `pad` come from a `clip`, which marks them as non-negative.
inline values crop_then_pad(const node_call& node) {
  const value x = node[0];
  const value pads = node[1];
  const value fill_value = node[2];
  const int64_t rank = x.rank();
  const value crops = ops::max(-pads, 0.0);
  const value cropped = make(ops::slice{make_index_range(0, rank), integers(rank, 1)},
                             {x, make_slice(crops, 0, 0, rank), make_shape(x) - make_slice(crops, 0, rank, 2 * rank)});
  return make_all(ops::pad{}, {cropped, make(ops::clip{}, {pads, make_scalar_like(pads, 0)}), fill_value});
}

}  // namespace nnx::lowering

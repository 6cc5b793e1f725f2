#pragma once

#include <algorithm>
#include <nnx/analysis/downstream_uses.hpp>
#include <nnx/formats/onnx/export/rule.hpp>

/// Limits of ONNX Runtime's kernels that are not a matter of element types.
namespace nnx::formats::onnx {

/// Whether `x` is a graph output, directly or through a few ops that only copy elements.
inline bool reaches_output(value x) {
  const auto is_copy = [](value result) {
    const op_kind kind = result.producer().op.kind();
    return kind == op_kind::view || kind == op_kind::data_movement || kind == op_kind::concatenation;
  };
  return std::ranges::any_of(
      find_derived_values(x, is_copy, {.max_depth = 4, .max_value_count = 256}),
      [](value derived) { return derived.use_count() > derived.owner().target().get_uses(derived.id()).size(); });
}

/// ONNX Runtime's Sigmoid has an absolute error of up to 1e-7, which exceeds a small probability. That is harmless
/// inside a network, but an output of a model from another format must keep its relative accuracy.
inline values export_sigmoid(const target_node& node) {
  const bool is_onnx_source = onnx_traits::get_header(node.call.owner().target().info) != nullptr;
  if (is_onnx_source || node[0].element() != element_type::f32 || !reaches_output(node.output()))
    return node.emit_equivalent("Sigmoid");
  return {ops::reciprocal(ops::exp(-node[0]) + 1)};
}

/// ONNX Runtime interpolates only the spatial axes of images and volumes, and copies an input whose shape is unchanged.
inline void require_resize_kernel(const target_node& node, const ops::resize& resize) {
  if (is_source_op(node.call, "Resize") || !node[0].known().has_rank()) return;
  if (node[0].shape() == node.output().shape())
    decline("ONNX Runtime's Resize copies an input whose shape does not change, and both shapes are ", node[0].shape());
  const int64_t rank = node[0].rank();
  const value scales = node[2];
  const auto is_resized = [&](int64_t axis) {
    const dim& size = node.output().size(axis);
    return size != node[0].size(axis) && (size.is_static() || scales.is_constant());
  };
  const bool is_linear = resize.mode == interpolation::linear;
  const bool is_image = rank == 4 && !is_resized(0) && (!is_resized(1) || (is_linear && !is_resized(3)));
  const bool is_volume = rank == 3 || (rank == 5 && !is_resized(0) && !is_resized(1));
  if (resize.mode != interpolation::nearest && rank != 2 && !is_image && !(is_linear && is_volume))
    decline("ONNX Runtime has no ", resize.mode, " Resize kernel from ", node[0].shape(), " to ",
            node.output().shape());
}

/// The pooling kernels take at most 3 spatial axes, and no empty axis but the batch.
inline bool has_pool_kernel(const fact& input) {
  constexpr int64_t max_pool_rank = 5;
  if (!input.has_rank()) return true;
  return input.rank() <= max_pool_rank &&
         !std::ranges::contains(input.shape().begin() + 1, input.shape().end(), dim(0));
}

/// ReduceMax and ReduceMin throw on an empty boolean tensor. Returns no value if `x` cannot be such a tensor.
inline value reduce_booleans_as_bytes(value x, const ops::reduce& reduce) {
  if (x.element() != element_type::boolean || (x.known().is_static() && !x.shape().contains(0))) return {};
  return cast_to(make(reduce, {cast_to(x, element_type::u8)}), element_type::boolean);
}

inline void require_lrn_kernel(const target_node& node, const ops::local_response_norm& norm) {
  if ((node[0].rank() != 4 || norm.size % 2 == 0 || norm.alpha <= 0 || norm.beta <= 0) &&
      !is_source_op(node.call, "LRN"))
    decline("LRN has rank ", node[0].rank(), ", size ", norm.size, ", alpha ", norm.alpha, " and beta ", norm.beta,
            "; ONNX Runtime requires rank 4, an odd size, and positive alpha and beta");
}

/// ONNX's shape inference misreads an unknown size next to a static 0 as a -1 that it cannot resolve. It does not
/// propagate values through Max, so a Max that changes nothing hides `sizes` from it.
inline value hide_sizes_of_empty_reshape(value x, value sizes) {
  const bool is_misread = !sizes.is_constant() && x.known().has_rank() && x.shape().contains(0);
  return is_misread ? ops::max(sizes, -1.0) : sizes;
}

}  // namespace nnx::formats::onnx

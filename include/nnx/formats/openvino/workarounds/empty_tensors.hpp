#pragma once

#include <nnx/formats/openvino/export/windows.hpp>
#include <nnx/passes/rewrite.hpp>

/// Workarounds for tensors that have no elements.
namespace nnx::formats::openvino {

/// Whether `x` has a static dimension of 0.
inline bool has_empty_axis(value x) { return x.known().has_rank() && x.shape().contains(0); }

/// Computes the output shape of an expand node.
inline value make_expand_output_shape(const target_node& node) {
  const value x = node[0];
  const value shape = node[1];
  builder& owner = node.owner();
  const int64_t rank = node.output().rank();
  const value input_shape = make_size_list(owner, {owner.make_i64_list(integers(rank - x.rank(), 1)), make_shape(x)});
  const value requested_shape = make_size_list(
      owner, {owner.make_i64_list(integers(rank - shape.size(0).value(), 1)), cast_to(shape, element_type::i64)});
  return where(ops::equal(input_shape, 1), requested_shape, input_shape);
}

/// Computes the output dimensions of a reshape node whose input is empty.
inline vec<size_segment> make_empty_reshape_sizes(const target_node& node) {
  const value x = node[0];
  const value shape = node[1];
  vec<size_segment> sizes;
  for (int64_t axis = 0; axis < node.output().rank(); ++axis) {
    const dim& size = node.output().size(axis);
    const value requested =
        size.is_static() ? node.owner().make_i64_list({size.value()}) : make_slice(shape, 0, axis, axis + 1);
    const bool may_copy_dim = node.op<ops::reshape>().zero_copies_dim && !size.is_static() && axis < x.rank();
    const value resolved = may_copy_dim ? where(ops::equal(requested, 0.0), make_dim(x, axis), requested) : requested;
    // For an empty input, a size of -1 resolves to 0.
    sizes.emplace_back(ops::max(resolved, 0.0));
  }
  return sizes;
}

/// If a tensor has a static dimension of 0, Reshape, Squeeze and Unsqueeze lose its dynamic dimensions, Broadcast turns
/// the 0 into 1, and Gather crashes. The result has no elements, so it is a scalar broadcast to the computed shape.
inline values broadcast_empty_result(const target_node& node) {
  const value x = node[0];
  const bool is_expand = node.as<ops::expand>() != nullptr;
  if (!x.known().has_rank() || x.rank() == 0 || !node.output().known().has_rank() ||
      !has_empty_axis(is_expand ? node.output() : x))
    return {};
  vec<size_segment> sizes;
  if (is_expand) {
    sizes = {make_expand_output_shape(node)};
  } else if (const auto* gather = node.as<ops::gather>()) {
    sizes = {make_shape(x, 0, gather->axis), make_shape(node[1]), make_shape(x, gather->axis + 1)};
  } else if (node.as<ops::reshape>() != nullptr) {
    sizes = make_empty_reshape_sizes(node);
  } else if (const auto* squeeze = node.as<ops::squeeze>()) {
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      if (!squeeze->axes.contains(axis)) sizes.emplace_back(make_dim(x, axis));
    }
  } else {
    const integers& new_axes = node.op<ops::unsqueeze>().axes;
    for (int64_t axis = 0, input_axis = 0; axis < node.output().rank(); ++axis)
      sizes.push_back(new_axes.contains(axis) ? size_segment(1) : size_segment(make_dim(x, input_axis++)));
  }
  return {make_expand(make_scalar_like(x, 0), sizes)};
}

/// MatMul leaves its result uninitialized if the contracted axis has a static size of 0. So the operands are replaced
/// by zeros, with size 1 on that axis.
inline values replace_empty_matmul_operands(const target_node& node) {
  const auto& matmul = node.op<ops::matmul>();
  if (!node[0].known().has_rank() || !node[1].known().has_rank()) return {};
  const integers contracted_axes{node[0].axis(matmul.transpose_a ? -2 : -1),
                                 node[1].axis(matmul.transpose_b || node[1].rank() == 1 ? -1 : -2)};
  if (node[0].size(contracted_axes[0]) != 0 && node[1].size(contracted_axes[1]) != 0) return {};
  values inputs = node.inputs();
  for (size_t i = 0; i < contracted_axes.size(); ++i) {
    const value x = node[i];
    const int64_t axis = contracted_axes[i];
    inputs[i] = make_expand(make_scalar_like(x, 0), {make_shape(x, 0, axis), 1, make_shape(x, axis + 1)});
  }
  return make_all(matmul, inputs);
}

/// Elementwise layers can crash on an empty constant if their output shape is dynamic. If any operand is statically
/// empty, so is the result, and it becomes a scalar broadcast to the computed shape.
inline values broadcast_empty_elementwise_result(const target_node& node) {
  const values inputs = node.inputs();
  const auto is_statically_empty = [](const value& x) { return x && has_empty_axis(x) && x.known().is_static(); };
  if (node.node().op.kind() != op_kind::elementwise || !node.output().known().has_rank() ||
      std::ranges::none_of(inputs, is_statically_empty))
    return {};
  const value y = node.output();
  vec<size_segment> sizes;
  for (int64_t axis = 0; axis < y.rank(); ++axis) {
    if (y.size(axis).is_static()) {
      sizes.emplace_back(y.size(axis).value());
      continue;
    }
    value size;
    for (const value& x : inputs) {
      const int64_t input_axis = x ? axis - (y.rank() - x.rank()) : -1;
      if (input_axis < 0 || x.size(input_axis) == 1) continue;
      size = size ? where(ops::equal(size, 1), make_dim(x, input_axis), size) : make_dim(x, input_axis);
    }
    sizes.emplace_back(size);
  }
  return {make_expand(node.owner().make_scalar(0, y.element()), sizes)};
}

/// The runtime fails to fold NonZero of an empty constant, so nnx folds it. This rule also runs before the export, so
/// that the result's consumers are known to have an empty operand.
struct fold_empty_nonzero {
  static constexpr std::string_view op_names = "nonzero";

  patch operator()(const node_call& node) const {
    if (!has_empty_axis(node[0])) return {};
    return {node.owner().constant(tensor(element_type::i64, {node[0].rank(), 0}, {}))};
  }
};

/// Pools reject an empty batch, so a dynamic batch is padded to at least one image, and the result is cropped.
inline values pool_nonempty_batch(const target_node& node) {
  const value x = node[0];
  if (x.size(0).is_static()) return {};
  const value batch_size = make_dim(x, 0);
  const integers no_padding(x.rank() - 1);
  const value pads = make_size_list(
      node.owner(),
      {0, node.owner().make_i64_list(no_padding), 1 - ops::min(batch_size, 1), node.owner().make_i64_list(no_padding)});
  const value padded = make(ops::pad{}, {x, pads});
  values results =
      node.as<ops::max_pool>() != nullptr ? make_max_pool_layer(node, padded) : make_average_pool_layer(node, padded);
  for (value& result : results) result = make_slice(result, 0, 0, batch_size);
  return results;
}

/// In mode "reflect", Pad rejects an empty axis even if it does not pad that axis. If the input may have one, the
/// reflected borders are sliced from it and concatenated instead.
inline values concatenate_reflections(const target_node& node) {
  if (node.op<ops::pad>().mode != pad_mode::reflect || !node[1].is_constant()) return {};
  const integers pads = node[1].to_integers();
  value x = node[0];
  const int64_t rank = x.rank();
  bool may_be_empty = false;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t max_pad = std::max(pads[axis], pads[rank + axis]);
    if (std::min(pads[axis], pads[rank + axis]) < 0 ||
        (x.size(axis).is_static() && max_pad >= x.size(axis).value() && max_pad > 0))
      return {};
    may_be_empty |= max_pad == 0 && (!x.size(axis).is_static() || x.size(axis) == 0);
  }
  if (!may_be_empty) return {};
  for (int64_t axis = rank; axis-- > 0;) {
    values segments{x};
    if (pads[axis] > 0) segments.insert(segments.begin(), make_slice(x, axis, pads[axis], 0, -1));
    if (pads[rank + axis] > 0) segments.push_back(make_slice(x, axis, -2, -2 - pads[rank + axis], -1));
    x = make_concat(segments, axis);
  }
  return {x};
}

}  // namespace nnx::formats::openvino

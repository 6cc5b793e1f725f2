#pragma once

#include <nnx/ops/all.hpp>
#include <nnx/passes/rule_helpers.hpp>
#include <nnx/passes/size_tracing/resized_op.hpp>

/// What ops other than `reshape` need when their inputs are resized. Each function replaces the operands that hold an
/// old size, and throws `error` for a constant that may or may not be one.
namespace nnx::detail {

/// Replaces one element of a list of sizes or bounds.
inline value replace_list_element(value list, int64_t index, const size_segment& element) {
  const value sizes = cast_to(list, element_type::i64);
  return make_size_list(list.owner(),
                        {make_slice(sizes, 0, 0, index), element, make_slice(sizes, 0, index + 1, slice_to_end)});
}

/// Whether an input is the same along `axis`, so that it can take any size there.
inline bool is_repeated_along_axis(const resized_op& node, size_t index, int64_t axis) {
  constexpr size_t max_compared_size = size_t{16} << 20U;
  const fact& original = node.get_original_input(index);
  const node_id producer_id = node.original_node.inputs[index].node;
  if (original.size(axis) == 1) {
    // An integer zero may be `range(batch_size)`.
    const bool may_be_range =
        is_integer(original.element) && (!original.constant || rules::is_filled_with(node.inputs[index], 0));
    return node.is_constant_expression[producer_id] && !may_be_range;
  }
  if (const core_node& producer = node.original_graph[producer_id]; producer.op.as<ops::expand>() != nullptr) {
    const fact& source = node.original_graph[producer.inputs[0]].known;
    const int64_t source_axis = axis - original.rank() + source.rank();
    return source_axis < 0 || source.size(source_axis) == 1;
  }
  if (!original.constant || !is_computable(original.element) || original.constant.byte_size() > max_compared_size ||
      original.constant.element_count() == 0)
    return false;
  const tensor content = original.constant.as(original.element);
  return are_identical(content, kernel::take(content, axis, integers(content.shape()[axis], 0)));
}

/// Gives `axis` of an input the size of `reference_axis` of the input `reference_index`.
inline void broadcast_operand(resized_op& node, size_t index, int64_t axis, size_t reference_index,
                              int64_t reference_axis) {
  const vec<factor_list> axes = node.get_axes(index);
  if (axes.empty() || has_changed_factor(axes[axis]) || !node.inputs[index].size(axis).is_static()) return;
  value& x = node.inputs[index];
  if (!is_repeated_along_axis(node, index, axis))
    fail(node.describe_change(reference_index), ", but its input ", index, " is still ", x.known().type());
  vec<size_segment> sizes(axes.size(), 1);
  sizes[axis] = make_dim(node.inputs[reference_index], reference_axis);
  x = make_expand(x.size(axis) == 1 ? x : make_slice(x, axis, 0, 1), sizes);
}

inline void adapt_concat(resized_op& node, int64_t concatenated_axis) {
  for (int64_t axis = 0; axis < node.get_original_output().rank(); ++axis) {
    for (size_t reference = 0; reference < node.inputs.size() && axis != concatenated_axis; ++reference) {
      const vec<factor_list> axes = node.get_axes(reference);
      if (axes.empty() || !has_changed_factor(axes[axis])) continue;
      for (size_t i = 0; i < node.inputs.size(); ++i) broadcast_operand(node, i, axis, reference, axis);
      break;
    }
  }
}

inline void adapt_recurrent(resized_op& node) {
  constexpr size_t lengths_index = 4;
  const vec<factor_list> axes = node.get_axes(0);
  if (axes.size() != 3) return;
  if (has_changed_factor(axes[0]) && node.is_fixed(lengths_index))
    fail(node.describe_change(), ", but its sequence lengths are constant");
  if (!has_changed_factor(axes[1])) return;
  broadcast_operand(node, lengths_index, 0, 0, 1);
  for (const size_t state_index : {lengths_index + 1, lengths_index + 2}) broadcast_operand(node, state_index, 1, 0, 1);
}

/// Whether an axis is a batch of former size 1, merged with inner axes that have not changed.
inline bool is_merged_batch(const factor_list& factors) {
  return factors.size() > 1 && factors[0].is_former_unit() && !has_changed_factor({factors.begin() + 1, factors.end()});
}

/// An operand that repeats itself along a changed axis is reduced to one slice, which broadcasts. One that covers a
/// single sample of a merged batch is tiled.
inline void adapt_elementwise(resized_op& node) {
  vec<vec<factor_list>> axes_by_input;
  for (size_t i = 0; i < node.inputs.size(); ++i) axes_by_input.push_back(node.get_axes(i));
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const vec<factor_list>& axes = axes_by_input[i];
    for (int64_t axis = 0; axis < std::ssize(axes); ++axis) {
      const int64_t offset = std::ssize(axes) - axis;
      const auto is_changed = [&](const vec<factor_list>& other) {
        return std::ssize(other) >= offset && has_changed_factor(*(other.end() - offset));
      };
      const vec<factor_list>* reference = std::ranges::find_if(axes_by_input, is_changed);
      value& x = node.inputs[i];
      const dim size = x.size(axis);
      if (size == 1 || !size.is_static() || is_changed(axes) || reference == axes_by_input.end()) continue;
      if (is_repeated_along_axis(node, i, axis)) {
        x = make_slice(x, axis, 0, 1);
      } else if (is_merged_batch(*(reference->end() - offset)) && is_float(x.element()) && node.is_fixed(i)) {
        vec<size_segment> repeats(axes.size(), 1);
        repeats[axis] = make_dim(node.inputs[reference - axes_by_input.begin()], -offset) / size.value();
        x = make(ops::tile{}, {x, make_size_list(x.owner(), repeats)});
      }
    }
  }
}

inline void adapt_expand(resized_op& node) {
  const vec<factor_list> axes = node.get_axes(0);
  const vec<std::optional<int64_t>> sizes = node.get_fixed_elements(1);
  for (size_t offset = 1; offset <= std::min(axes.size(), sizes.size()); ++offset) {
    const size_t index = sizes.size() - offset;
    const factor_list& factors = axes[axes.size() - offset];
    if (!has_changed_factor(factors) || sizes[index].value_or(1) == 1) continue;
    if (multiply_factors(factors).original == 1)
      fail(node.describe_change(), ", which it expands to the size ", *sizes[index]);
    node.inputs[1] = replace_list_element(node.inputs[1], index, 1);
  }
}

inline void adapt_slice(resized_op& node, const ops::slice& slice) {
  const vec<factor_list> axes = node.get_axes(0);
  const vec<std::optional<int64_t>> starts = node.get_fixed_elements(1);
  const vec<std::optional<int64_t>> ends = node.get_fixed_elements(2);
  for (size_t i = 0; !axes.empty() && i < std::min(starts.size(), ends.size()); ++i) {
    const factor_list& factors = axes[slice.axes[i]];
    if (!has_changed_factor(factors)) continue;
    const dim original_size = multiply_factors(factors).original;
    const int64_t bound = (slice.steps[i] > 0 ? ends[i] : starts[i]).value_or(0);
    const bool may_be_size = bound > 0 && bound <= (original_size.is_static() ? original_size.value() : INT32_MAX - 1);
    if (slice.steps[i] > 0 && starts[i] == 0 && original_size == bound) {
      node.inputs[2] = replace_list_element(node.inputs[2], i, slice_to_end);
    } else if (may_be_size || (factors.size() > 1 && starts[i] > 0)) {
      fail(node.describe_change(), ", and its constant bounds on axis ", slice.axes[i], " may depend on the old size");
    }
  }
}

/// Resizing down to a constant size is taken as meant. Resizing up may be a scale, or a return to the input's size.
inline void adapt_resize(resized_op& node) {
  const vec<factor_list> axes = node.get_axes(0);
  const vec<std::optional<int64_t>> sizes = node.get_fixed_elements(1);
  for (size_t axis = 0; axis < std::min(axes.size(), sizes.size()); ++axis) {
    const dim original_size = multiply_factors(axes[axis]).original;
    if (!has_changed_factor(axes[axis]) || !sizes[axis] || !original_size.is_static()) continue;
    if (axis == 0 && original_size == *sizes[axis]) {
      node.inputs[1] = replace_list_element(node.inputs[1], 0, make_dim(node.inputs[0], 0));
    } else if (*sizes[axis] >= original_size.value()) {
      fail(node.describe_change(), ", and its constant output size ", *sizes[axis], " may depend on the old size");
    }
  }
}

/// Exporters write global pooling with a window of the input's size.
inline void check_pool(const resized_op& node, const window& pool_window) {
  if (!node.operation.is_equivalent_to(node.original_node.op)) return;
  const vec<factor_list> axes = node.get_axes(0);
  for (size_t axis = 0; axis + 2 < axes.size(); ++axis) {
    const auto [original_size, size] = multiply_factors(axes[axis + 2]);
    if (original_size == size || original_size != pool_window.size[axis] ||
        node.get_original_output().size(axis + 2) != 1)
      continue;
    const dim output_size = pool_window.get_output_size(axis, size);
    if (!output_size.is_static() || output_size == 1)
      fail(node.describe_change(), ", and its window ", pool_window.size, " covers only the old size");
  }
}

/// An import rule derives the padding from a constant output shape.
inline void check_conv_transpose(const resized_op& node, const fact& output) {
  const vec<factor_list> axes = node.get_axes(0);
  for (size_t axis = 2; axis < axes.size(); ++axis) {
    if (has_changed_factor(axes[axis]) && output.size(axis) == node.get_original_output().size(axis))
      fail(node.describe_change(), ", but its output size ", output.size(axis), " is constant");
  }
}

/// Constant indices that were made for a batch of 1, and have its axis first, apply to each sample. Returns an omitted
/// value for any other op.
inline value make_gather_per_sample(const resized_op& node) {
  const auto* gather = node.operation.as<ops::gather>();
  const auto* gather_nd = node.operation.as<ops::gather_nd>();
  const vec<factor_list> axes = node.get_axes(0);
  if ((gather == nullptr && gather_nd == nullptr) || axes.empty() || !node.is_fixed(1)) return {};
  const value x = node.inputs[0];
  const value indices = node.inputs[1];
  if (indices.rank() < (gather != nullptr ? 1 : 2) || indices.size(0) != 1) return {};
  if (gather != nullptr) {
    const int64_t axis = gather->axis;
    const dim sample_size = multiply_factors(axes[axis]).original;
    if (!is_merged_batch(axes[axis]) || !sample_size.is_static()) return {};
    const int64_t size = sample_size.value();
    const value samples =
        make_dynamic_reshape(x, {make_shape(x, 0, axis), make_dim(x, axis) / size, size, make_shape(x, axis + 1)});
    return make_gather(samples, axis + 1, make_squeeze(indices, {0}));
  }
  if (gather_nd->batch_rank != 0 || !multiply_factors(axes[0]).is_former_unit() ||
      std::any_of(axes.begin() + 1, axes.end(), has_changed_factor))
    return {};
  // As the last axis, the batch is a part of each gathered slice.
  return move_axis(make_squeeze(make(*gather_nd, {make_unsqueeze(move_axis(x, 0, -1), {0}), indices}), {0}), -1, 0);
}

/// An index counts from the start or from the end. Any but the first may have been computed from the size, and where
/// that was 1, the first may just remove the axis.
inline void check_gather(const resized_op& node, int64_t axis) {
  const vec<factor_list> axes = node.get_axes(0);
  if (axes.empty() || !has_changed_factor(axes[axis])) return;
  const bool has_former_unit = count_former_units(axes[axis]) > 0;
  bool is_independent = !node.is_fixed(1);
  if (!is_independent && node.inputs[1].is_constant()) {
    const int64_t limit = has_former_unit ? 0 : 1;
    is_independent = std::ranges::all_of(node.inputs[1].to_integers(), [&](int64_t index) { return index < limit; });
  }
  if (!is_independent || (has_former_unit && axes[axis].size() > 1))
    fail(node.describe_change(), ", and its indices on axis ", axis, " may depend on the old size");
}

inline void adapt_operands(resized_op& node) {
  const op& operation = node.operation;
  if (operation.kind() == op_kind::elementwise) adapt_elementwise(node);
  if (const auto* concat = operation.as<ops::concat>()) adapt_concat(node, concat->axis);
  if (!node.is_resized(0)) return;
  if (operation.as<ops::recurrent>() != nullptr) adapt_recurrent(node);
  if (operation.as<ops::expand>() != nullptr) adapt_expand(node);
  if (operation.as<ops::resize>() != nullptr) adapt_resize(node);
  if (const auto* slice = operation.as<ops::slice>()) adapt_slice(node, *slice);
  if (const auto* gather = operation.as<ops::gather>()) check_gather(node, gather->axis);
  if (const auto* pool = operation.as<ops::max_pool>()) check_pool(node, pool->window);
  if (const auto* pool = operation.as<ops::average_pool>()) check_pool(node, pool->window);
  if (is_one_of(operation.name(), "gather_elements gather_nd scatter_elements scatter_nd") && !node.is_resized(1))
    fail(node.describe_change(), ", but its indices are still ", node.inputs[1].known().type());
}

/// Whether an op combines the slices along `axis` of an input although its output keeps that axis.
inline bool mixes_axis(const op& operation, size_t input_index, int64_t axis, int64_t rank) {
  if (const auto* gather = operation.as<ops::gather>()) return input_index == 0 && axis == gather->axis;
  if (const auto* softmax = operation.as<ops::softmax>()) return axis == softmax->axis;
  if (const auto* cumulate = operation.as<ops::cumulate>()) return axis == cumulate->axis;
  if (const auto* top_k = operation.as<ops::top_k>()) return axis == top_k->axis;
  if (const auto* norm = operation.as<ops::layer_norm>()) return input_index == 0 && axis >= norm->axis;
  if (const auto* norm = operation.as<ops::rms_norm>()) return input_index == 0 && axis >= norm->axis;
  if (const auto* slice = operation.as<ops::slice>()) {
    for (size_t i = 0; i < slice->axes.size(); ++i) {
      if (slice->axes[i] == axis) return slice->steps[i] < 0;
    }
  }
  if (operation.as<ops::attention>() != nullptr) return axis >= rank - 2;
  if (operation.as<ops::recurrent>() != nullptr) return input_index == 0 && axis != 1;
  const bool is_structural = operation.kind() != op_kind::other && operation.kind() != op_kind::non_foldable;
  const bool changes_mixed_axes = is_one_of(operation.name(), "matmul pad resize quantize dequantize fake_quantize") ||
                                  operation.as<ops::reduce>() != nullptr || operation.as<ops::arg_reduce>() != nullptr;
  return !is_structural && !changes_mixed_axes && axis != 0;
}

}  // namespace nnx::detail

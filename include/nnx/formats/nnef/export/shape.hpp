#pragma once

#include <nnx/formats/nnef/export/elementwise.hpp>

/// Export rules for ops that only move elements.
namespace nnx::formats::nnef {

inline values export_reshape(const target_node& node) {
  const integers shape = node.output().sizes();
  return shape == node[0].sizes() ? values{node[0]} : emit(node, "reshape", {node[0]}, {{"shape", shape}});
}

inline values export_squeeze(const target_node& node) {
  return emit(node, "squeeze", {node[0]}, {{"axes", sort_integers(node.op<ops::squeeze>().axes)}});
}

inline values export_unsqueeze(const target_node& node) {
  return emit(node, "unsqueeze", {node[0]}, {{"axes", sort_integers(node.op<ops::unsqueeze>().axes)}});
}

inline values export_transpose(const target_node& node) {
  if (node[0].rank() < 2) return {node[0]};
  return emit(node, "transpose", {node[0]}, {{"axes", node.op<ops::transpose>().permutation}});
}

/// Exports `expand` or `tile`.
inline values export_as_tile(const target_node& node) {
  check_storable(node.output().known());
  const integers shape = node.output().sizes();
  const value x = node[0].rank() == 0 ? make_reshape(node[0], integers(shape.size(), 1))
                                      : prepend_unit_axes(node[0], std::ssize(shape));
  integers repeats = shape;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) repeats[axis] /= x.size(axis).value();
  return all_equal(repeats, 1) ? values{x} : emit(node, "tile", {x}, {{"repeats", repeats}});
}

inline values export_concat(const target_node& node) {
  values inputs = node.inputs();
  inputs.erase_if([](const value& input) { return product(input.shape()) == 0; });
  return inputs.size() == 1 ? inputs : emit(node, "concat", inputs, {{"axis", node.op<ops::concat>().axis}});
}

inline values export_split(const target_node& node) {
  const auto& split = node.op<ops::split>();
  return emit(node, "split", {node[0]},
              {{"axis", split.axis}, {"ratios", get_static_sizes(split.get_part_sizes(node[0].size(split.axis)))}});
}

inline values export_slice(const target_node& node) {
  check_storable(node.output().known());
  const integers shape = node[0].sizes();
  const vec<slice_range> ranges = node.op<ops::slice>().get_ranges(shape, node[1].to_integers(), node[2].to_integers());
  integers axes;
  integers begins;
  integers ends;
  integers strides;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const slice_range& range = ranges[axis];
    if (range.count == shape[axis] && range.step == 1) continue;
    // The specification rounds the output size down and the runtimes round it up. They agree if `end - begin` is a
    // multiple of the stride.
    const int64_t end = std::clamp<int64_t>(range.first + range.count * range.step, -1, shape[axis]);
    axes.push_back(axis);
    begins.push_back(range.first);
    // A negative bound counts from the end of the axis, so this is how the position before index 0 is written.
    ends.push_back(end < 0 ? -shape[axis] - 1 : end);
    strides.push_back(range.step);
  }
  if (axes.empty()) return {node[0]};
  return emit(node, "slice", {node[0]}, {{"axes", axes}, {"begin", begins}, {"end", ends}, {"stride", strides}});
}

inline values export_pad(const target_node& node) {
  // Indexed by `pad_mode`.
  constexpr std::array<const char*, 4> borders{"constant", "reflect", "reflect-even", "replicate"};
  const pad_mode mode = node.op<ops::pad>().mode;
  const value x = node[0];
  const integers pads = node[1].to_integers();
  const value pad_value = node[2];
  if (all_equal(pads, 0)) return {x};
  if (mode == pad_mode::wrap) decline("NNEF has no border mode that wraps around");
  const bool is_mirrored = mode == pad_mode::reflect || mode == pad_mode::symmetric;
  const int64_t rank = x.rank();
  for (int64_t i = 0; i < 2 * rank; ++i) {
    const int64_t axis = i % rank;
    if (pads[i] < 0) decline("the padding of axis ", axis, " is ", pads[i], "; NNEF's runtimes do not crop with pad");
    if (is_mirrored && pads[i] >= x.size(axis).value() && pads[i] > 0) {
      decline("the mirrored padding of axis ", axis, " is ", pads[i], "; NNEF's runtimes need less than its size, ",
              x.size(axis).value());
    }
  }
  const bool has_pad_value = pad_value && mode == pad_mode::constant;
  const term literal = make_scalar_literal(has_pad_value ? pad_value.constant().item<double>() : 0);
  const term padding = make_padding_attribute({pads.begin(), pads.begin() + rank}, {pads.begin() + rank, pads.end()});
  return emit_float_op(node, "pad", {x},
                       {{"padding", padding}, {"border", borders[std::to_underlying(mode)]}, {"value", literal}});
}

/// NNEF's `gather` has no negative indices, so the axis size is added to them.
inline values export_gather(const target_node& node) {
  const int64_t axis = node.op<ops::gather>().axis;
  const value x = node[0];
  const int64_t axis_size = x.size(axis).value();
  value indices = node[1];
  if (indices.is_constant()) {
    integers normalized = indices.to_integers();
    for (int64_t& index : normalized) index = index < 0 ? index + axis_size : index;
    if (indices.rank() == 0 && normalized[0] >= 0 && normalized[0] < axis_size)
      return {make_squeeze(make_slice(x, axis, normalized[0], normalized[0] + 1), {axis})};
    indices = node.owner().constant(tensor::of(indices.sizes(), normalized));
  } else if (indices.get_producer_as<ops::arg_reduce>() == nullptr && is_signed_integer(indices.element())) {
    if (axis_size >= max_exact_f32_integer) {
      decline("axis ", axis, " has size ", axis_size, "; NNEF computes indices in float32, which needs a size below ",
              max_exact_f32_integer);
    }
    const value float_indices = cast_to(indices, element_type::f32);
    indices =
        cast_to(ops::floor(where(float_indices < 0, float_indices + axis_size, float_indices)), element_type::i32);
  }
  return emit(node, "gather", {x, indices}, {{"axis", axis}});
}

inline void add_shape_rules(export_table& table) {
  table.add({{"reshape", export_reshape},
             {"squeeze", export_squeeze},
             {"unsqueeze", export_unsqueeze},
             {"transpose", export_transpose},
             {"expand", export_as_tile},
             {"tile", export_as_tile},
             {"concat", export_concat},
             {"split", export_split},
             {"slice", export_slice},
             {"pad", export_pad},
             {"gather", export_gather}});
}

}  // namespace nnx::formats::nnef

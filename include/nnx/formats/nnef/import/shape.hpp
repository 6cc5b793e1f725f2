#pragma once

#include <nnx/formats/nnef/import/windows.hpp>

/// Import rules for ops that only move elements.
namespace nnx::formats::nnef {

/// `shape` replaces the `axis_count` axes from `axis_start` on. In it, 0 copies the input's size.
inline values import_reshape(const source_node& node) {
  const value x = node[0];
  const int64_t rank = x.rank();
  const int64_t start = node.op.get_int("axis_start");
  const int64_t count = node.op.get_int("axis_count");
  if (start < 0 || start > rank) fail("axis_start is ", start, "; expected 0 to the input's rank, ", rank);
  if (count < -1 || count > rank - start) fail("axis_count is ", count, "; expected -1 to ", rank - start);
  vec<size_segment> sizes{make_shape(x, 0, start)};
  int64_t axis = start;
  for (const int64_t size : node.op.get_ints("shape")) {
    sizes.push_back(size == 0 ? size_segment(make_dim(x, axis)) : size_segment(size));
    ++axis;
  }
  sizes.emplace_back(make_shape(x, count < 0 ? rank : start + count));
  return {make_dynamic_reshape(x, sizes)};
}

/// `axes` permutes the leading axes, and any others stay in order.
inline values import_transpose(const source_node& node) {
  integers permutation = node.op.get_ints("axes");
  while (std::ssize(permutation) < node[0].rank()) permutation.push_back(std::ssize(permutation));
  return make_all(ops::transpose{permutation}, {node[0]});
}

inline values import_split(const source_node& node) {
  const int64_t axis = node[0].axis(node.op.get_int("axis"));
  const integers ratios = node.op.get_ints("ratios");
  int64_t ratio_sum = 0;
  for (const int64_t ratio : ratios) ratio_sum = checked_add(ratio_sum, ratio);
  const int64_t axis_size = node[0].size(axis).value();
  if (ratio_sum <= 0 || axis_size % ratio_sum != 0)
    fail("ratios is ", ratios, "; expected its sum to be a positive divisor of the axis size, ", axis_size);
  integers sizes;
  for (const int64_t ratio : ratios) sizes.push_back(checked_multiply(ratio, axis_size / ratio_sum));
  return make_all(ops::split{axis, sizes}, {node[0]});
}

inline values import_stack(const source_node& node) {
  return {node[0] ? make_stack(node.inputs(), node.op.get_int("axis")) : value()};
}

inline values import_unstack(const source_node& node) {
  const int64_t axis = node.op.get_int("axis");
  values slices = make_even_split(node[0], axis, static_cast<int64_t>(node.output_count));
  for (value& slice : slices) slice = make_squeeze(slice, {axis});
  return slices;
}

inline values import_slice(const source_node& node) {
  const integers axes = node.op.get_ints("axes");
  const integers begins = node.op.get_ints("begin");
  integers ends = node.op.get_ints("end");
  integers strides = node.op.get_ints("stride");
  if (strides.empty()) strides.resize(axes.size(), 1);
  // With unit strides, an end of 0 means the end of the axis.
  if (all_equal(strides, 1)) std::ranges::replace(ends, int64_t{0}, slice_to_end);
  return make_all(ops::slice{axes, strides},
                  {node[0], node.owner().make_i64_list(begins), node.owner().make_i64_list(ends)});
}

inline values import_pad(const source_node& node) {
  const value x = node[0];
  const auto [pads_begin, pads_end] = read_padding(node.op);
  if (std::ssize(pads_begin) != x.rank())
    fail("padding has ", count_of(pads_begin.size(), "pair"), "; expected the input's rank, ", x.rank());
  const float pad_value = node.op.real("value");
  return {make_pad(x, pads_begin, pads_end, read_border(node.op),
                   pad_value != 0 ? make_scalar_like(x, pad_value) : value())};
}

inline values import_tile(const source_node& node) {
  return make_all(ops::tile{}, {node[0], node.owner().make_i64_list(node.op.get_ints("repeats"))});
}

inline void add_shape_rules(import_table& table) {
  table.add({
      {"reshape", import_reshape},
      {"transpose", import_transpose},
      {"split", import_split},
      {"stack", import_stack},
      {"unstack", import_unstack},
      {"slice", import_slice},
      {"pad", import_pad},
      {"tile", import_tile},
      {"squeeze", [](const source_node& node) { return values{make_squeeze(node[0], node.op.get_ints("axes"))}; }},
      {"unsqueeze", [](const source_node& node) { return values{make_unsqueeze(node[0], node.op.get_ints("axes"))}; }},
      {"concat", [](const source_node& node) { return make_all(ops::concat{node.op.get_int("axis")}, node.inputs()); }},
      {"gather",
       [](const source_node& node) { return values{make_gather(node[0], node.op.get_int("axis"), node[1])}; }},
  });
}

}  // namespace nnx::formats::nnef

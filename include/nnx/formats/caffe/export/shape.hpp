#pragma once

#include <algorithm>
#include <nnx/formats/caffe/export/rule.hpp>
#include <numeric>

namespace nnx::formats::caffe {

/// An unchanged batch size is written as 0, which copies it, so that the net can be reshaped to another batch size.
inline values export_view(const target_node& node) {
  const value x = node[0];
  const dims shape = node.output().shape();
  integers sizes = node.output().sizes();
  if (sizes == x.sizes()) return {x};
  const bool keeps_batch_size = !sizes.empty() && x.rank() > 0 && x.size(0) == sizes[0];
  if (keeps_batch_size && sizes.size() == 2 && x.rank() > 2) return {make_layer(make_op("Flatten"), {x}, shape)};
  if (keeps_batch_size) sizes[0] = 0;
  const text_message parameters = text_message().set("shape", text_message().set("dim", sizes));
  return {make_layer(make_op("Reshape", "reshape", parameters), {x}, shape)};
}

/// Repeats `x` up to `sizes`, with one Tile layer for each axis that grows.
inline value make_tile_layers(value x, const integers& sizes) {
  x = unsqueeze_to_rank(x, std::ssize(sizes));
  for (int64_t axis = x.rank() - 1; axis >= 0; --axis) {
    const int64_t tile_count = sizes[axis] / x.size(axis).value();
    if (tile_count <= 1) continue;
    dims shape = x.shape();
    shape[axis] = sizes[axis];
    x = make_layer(make_op("Tile", "tile", text_message().set("axis", axis).set("tiles", tile_count)), {x}, shape);
  }
  return x;
}

inline values export_expand_or_tile(const target_node& node) {
  return {make_tile_layers(node[0], node.output().sizes())};
}

/// Inserts a unit axis after each axis, and tiles along it.
inline values export_resize(const target_node& node) {
  const integers repeats = get_resize_repeats(node);
  const integers input_sizes = node[0].sizes();
  integers interleaved_sizes;
  integers tiled_sizes;
  for (size_t axis = 0; axis < input_sizes.size(); ++axis) {
    interleaved_sizes.append({input_sizes[axis], 1});
    tiled_sizes.append({input_sizes[axis], repeats[axis]});
  }
  return {make_reshape(make_tile_layers(make_reshape(node[0], interleaved_sizes), tiled_sizes), node.output().sizes())};
}

inline values export_concat(const target_node& node) {
  values bottoms = node.inputs();
  bottoms.erase_if([](const value& bottom) { return product(bottom.shape()) == 0; });
  if (bottoms.size() == 1) return bottoms;
  const int64_t axis = node.op<ops::concat>().axis;
  const text_message parameters = text_message().set_if(axis != 1, "axis", axis);
  return {make_layer(make_op("Concat", "concat", parameters), bottoms, node.output().shape())};
}

inline values export_split(const target_node& node) {
  const int64_t axis = node.op<ops::split>().axis;
  const facts top_types = node.get_output_types();
  integers slice_points;
  int64_t offset = 0;
  for (const fact& type : top_types) {
    offset += type.sizes()[axis];
    slice_points.push_back(offset);
  }
  slice_points.pop_back();
  if (slice_points.empty()) return {node[0]};
  const text_message parameters = text_message().set("axis", axis).set("slice_point", slice_points);
  return make_target_op<caffe_traits>(make_op("Slice", "slice", parameters), {node[0]}, top_types);
}

/// For a node that only moves elements: the source row of each output row, where both tensors are viewed as matrices
/// with the longest rows that move as a unit. It runs the op on a tensor of element indices.
inline tensor compute_source_rows(const target_node& node) {
  // BatchReindex takes its indices as float32, which is exact up to 2^24.
  constexpr int64_t max_exact_index = int64_t{1} << 24;
  const integers input_sizes = node[0].sizes();
  if (const int64_t count = std::max(product(input_sizes), product(node.output().sizes())); count > max_exact_index)
    decline("the op moves ", count, " elements; Caffe's float32 indices are exact only up to ", max_exact_index);
  const tensor_buffer input_indices(element_type::f32, input_sizes);
  std::iota(input_indices.data<float>(), input_indices.data<float>() + input_indices.element_count(), 0);
  tensors inputs{input_indices.result()};
  for (const value& input : node.inputs(1)) {
    if (input && !input.is_constant())
      decline("input ", inputs.size(), " must be a constant, since Caffe has no integer tensors for indices");
    inputs.push_back(input ? input.constant() : tensor());
  }
  const tensor output_indices = run_node(node.node().op, inputs)[0];
  const int64_t output_count = output_indices.element_count();
  const std::span sources(output_indices.data<float>(), output_count);
  // The row size divides the source and destination offsets of every contiguous run.
  int64_t row_size = std::gcd(product(input_sizes), output_count);
  for (int64_t i = 0; i < output_count && row_size > 1; ++i) {
    const bool starts_run = i == 0 || sources[i] != sources[i - 1] + 1;
    if (starts_run) row_size = std::gcd(row_size, std::gcd(i, static_cast<int64_t>(sources[i])));
  }
  const integers result_shape{output_count / row_size};
  if (row_size == 1) return output_indices.with_shape(result_shape);
  const tensor row_offsets = kernel::strided_read(output_indices, result_shape, {row_size});
  return run_node(ops::div, {row_offsets, tensor::scalar(static_cast<float>(row_size))})[0];
}

/// Caffe has no transpose or gather layer, but BatchReindex selects rows by index.
inline values export_as_batch_reindex(const target_node& node) {
  const value x = node[0];
  const integers output_sizes = node.output().sizes();
  const value source_rows = node.get_shared_constant([&] { return compute_source_rows(node); });
  const int64_t row_count = source_rows.sizes()[0];
  const int64_t row_size = product(output_sizes) / row_count;
  if (row_count == 1 && row_size == product(x.sizes())) return {make_reshape(x, output_sizes)};
  const values bottoms{make_reshape(x, {product(x.sizes()) / row_size, row_size}), source_rows};
  return {make_reshape(make_layer(make_op("BatchReindex"), bottoms, {row_count, row_size}), output_sizes)};
}

/// Without steps, each sliced axis becomes a split of which one output is used.
inline values export_slice(const target_node& node) {
  value x = node[0];
  const value starts = node[1];
  const value ends = node[2];
  const vec<slice_range> ranges = node.op<ops::slice>().get_ranges(x.sizes(), starts.to_integers(), ends.to_integers());
  const auto is_strided = [](const slice_range& range) { return range.step != 1 && range.count > 1; };
  if (std::ranges::any_of(ranges, is_strided)) return export_as_batch_reindex(node);
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const slice_range& range = ranges[axis];
    integers lengths{range.first, range.count, x.sizes()[axis] - range.first - range.count};
    lengths.erase_if([](int64_t length) { return length == 0; });
    if (lengths.size() > 1) x = make_all(ops::split{axis, lengths}, {x})[range.first > 0 ? 1 : 0];
  }
  return {x};
}

inline values export_pad(const target_node& node) {
  if (node.op<ops::pad>().mode != pad_mode::constant) return export_as_batch_reindex(node);
  const value pads = node[1];
  const value fill_value = node[2];
  return {pad_by_concat(node[0], pads.to_integers(), fill_value)};
}

inline void add_shape_rules(export_table& table) {
  table.add({{"identity", export_view},
             {"reshape", export_view},
             {"squeeze", export_view},
             {"unsqueeze", export_view},
             {"expand", export_expand_or_tile},
             {"tile", export_expand_or_tile},
             {"resize", export_resize},
             {"concat", export_concat},
             {"split", export_split},
             {"slice", export_slice},
             {"pad", export_pad},
             {"transpose", export_as_batch_reindex},
             {"gather", export_as_batch_reindex},
             {"gather_elements", export_as_batch_reindex},
             {"gather_nd", export_as_batch_reindex}});
}

}  // namespace nnx::formats::caffe

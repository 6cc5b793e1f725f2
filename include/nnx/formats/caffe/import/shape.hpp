#pragma once

#include <algorithm>
#include <nnx/formats/caffe/import/rule.hpp>
#include <numeric>

namespace nnx::formats::caffe {

/// The top shapes that an `input_param` or a `dummy_data_param` declares. A single shape applies to all tops.
inline vec<integers> get_top_shapes(const text_message& parameters) {
  vec<integers> shapes;
  for (const text_message& shape : parameters.get_messages("shape")) shapes.push_back(shape.get_ints("dim"));
  // Each legacy field has one size per top, or one for all.
  for (const std::string_view name : {"num", "channels", "height", "width"}) {
    const integers sizes = parameters.get_ints(name);
    if (sizes.empty()) continue;
    if (shapes.size() < sizes.size()) shapes.resize(sizes.size(), shapes.empty() ? integers() : shapes.back());
    for (size_t i = 0; i < shapes.size(); ++i) shapes[i].push_back(sizes[std::min(i, sizes.size() - 1)]);
  }
  return shapes;
}

inline values import_dummy_data(const source_layer& layer) {
  const text_message parameters = layer.get_parameters("dummy_data");
  const vec<integers> shapes = get_top_shapes(parameters);
  const vec<text_message> fillers = parameters.get_messages("data_filler");
  require(!shapes.empty(), "dummy_data_param has no shape");
  values tops;
  for (size_t i = 0; i < layer.top_count; ++i) {
    const text_message filler = fillers.empty() ? text_message() : fillers[std::min(i, fillers.size() - 1)];
    if (const std::string type = filler.get_string("type", "constant"); type != "constant")
      decline("data_filler has the type ", quote(type), ", which generates random numbers; nnx supports 'constant'");
    const value sizes = layer.owner().make_i64_list(shapes[std::min(i, shapes.size() - 1)]);
    tops.push_back(make_expand(layer.owner().make_scalar(filler.real("value", 0), element_type::f32), {sizes}));
  }
  return tops;
}

inline values import_parameter(const source_layer& layer) {
  return {layer.read_blob(to_dims(layer.get_parameters("parameter")["shape"].get_ints("dim")))};
}

/// Reshapes `num_axes` axes from `axis` on. A size of 0 copies the bottom's dimension.
inline values import_reshape(const source_layer& layer) {
  const text_message parameters = layer.get_parameters("reshape");
  const value x = layer[0];
  const int64_t rank = x.rank();
  const int64_t first_axis = tensor_type::normalize_axis(parameters.get_int("axis", 0), rank + 1);
  const int64_t axis_count = parameters.get_int("num_axes", -1);
  if (axis_count < -1 || first_axis + axis_count > rank)
    fail("num_axes is ", axis_count, "; expected -1 to ", rank - first_axis);
  vec<size_segment> sizes;
  for (const int64_t size : parameters["shape"].get_ints("dim"))
    sizes.push_back(size == 0 ? size_segment(make_dim(x, first_axis + std::ssize(sizes))) : size);
  return {reshape_axes(x, first_axis, axis_count == -1 ? rank : first_axis + axis_count, sizes)};
}

inline values import_flatten(const source_layer& layer) {
  const text_message parameters = layer.get_parameters("flatten");
  const value x = layer[0];
  const int64_t first_axis = x.axis(parameters.get_int("axis", 1));
  const int64_t last_axis = x.axis(parameters.get_int("end_axis", -1));
  const int64_t end_axis = last_axis + 1;
  if (first_axis > end_axis) fail("end_axis is ", last_axis, ", which is before axis ", first_axis);
  if (first_axis == 1 && end_axis == x.rank()) return {flatten_to_matrix(x, 1)};
  return {reshape_axes(x, first_axis, end_axis, {-1})};
}

inline values import_concat(const source_layer& layer) {
  const text_message parameters = layer.get_parameters("concat");
  return {make_concat(layer.inputs(), layer[0].axis(parameters.get_int("concat_dim", parameters.get_int("axis", 1))))};
}

inline values import_slice(const source_layer& layer) {
  const text_message parameters = layer.get_parameters("slice");
  const value x = layer[0];
  const int64_t axis = x.axis(parameters.get_int("slice_dim", parameters.get_int("axis", 1)));
  const integers slice_points = parameters.get_ints("slice_point");
  if (slice_points.empty()) return make_even_split(x, axis, static_cast<int64_t>(layer.top_count));
  if (slice_points.size() + 1 != layer.top_count) {
    fail("slice_point has ", count_of(slice_points.size(), "value"), "; expected ", layer.top_count - 1, " for ",
         count_of(layer.top_count, "top"));
  }
  integers lengths = slice_points;
  lengths.push_back(x.size(axis).value());
  std::adjacent_difference(lengths.begin(), lengths.end(), lengths.begin());
  if (std::ranges::min(lengths) <= 0)
    fail("slice_point is ", slice_points, "; expected increasing values above 0 and below ", x.size(axis));
  return make_all(ops::split{axis, lengths}, {x});
}

/// Crops the first bottom to the shape of the second, on the axes from `axis` on.
inline values import_crop(const source_layer& layer) {
  const text_message parameters = layer.get_parameters("crop");
  const value x = layer[0];
  const value reference = layer[1];
  const int64_t first_axis = x.axis(parameters.get_int("axis", 2));
  const integers axes = make_index_range(first_axis, x.rank());
  integers offsets = parameters.get_ints("offset");
  if (offsets.size() < 2) offsets = integers(axes.size(), offsets.empty() ? 0 : offsets[0]);
  if (offsets.size() != axes.size()) fail("offset has ", offsets.size(), " values; expected 1 or ", axes.size());
  if (reference.rank() != x.rank()) fail("bottom 1 has rank ", reference.rank(), "; expected ", x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    const dim end_margin = x.size(axes[i]) - reference.size(axes[i]) - offsets[i];
    if (offsets[i] < 0 || (end_margin.is_static() && end_margin.value() < 0))
      fail("a region of shape ", reference.shape(), " at the offsets ", offsets, " is outside the shape ", x.shape());
  }
  const value starts = layer.owner().make_i64_list(offsets);
  return {make(ops::slice{axes, integers(axes.size(), 1)}, {x, starts, starts + make_shape(reference, first_axis)})};
}

inline values import_tile(const source_layer& layer) {
  const text_message parameters = layer.get_parameters("tile");
  const value x = layer[0];
  integers repeats(x.rank(), 1);
  repeats[x.axis(parameters.get_int("axis", 1))] = parameters.get_positive_int("tiles");
  return {make(ops::tile{}, {x, layer.owner().make_i64_list(repeats)})};
}

/// The axes that `order` omits come last, in ascending order.
inline values import_permute(const source_layer& layer) {
  integers permutation = layer.get_parameters("permute").get_ints("order");
  for (int64_t axis = 0; axis < layer[0].rank(); ++axis) {
    if (!permutation.contains(axis)) permutation.push_back(axis);
  }
  return {make(ops::transpose{permutation}, {layer[0]})};
}

/// The last bottom is the selector. Each top holds the batch entries of one other bottom whose selector is nonzero.
inline values import_filter(const source_layer& layer) {
  layer.preserve_source_op();
  const value selector = layer[layer.size() - 1];
  const value indices = make_reshape(make(ops::nonzero{}, {make_reshape(selector, {-1})}), {-1});
  values tops;
  for (size_t i = 0; i + 1 < layer.size(); ++i) tops.push_back(make_gather(layer[i], 0, indices));
  return tops;
}

inline values import_batch_reindex(const source_layer& layer) {
  const value indices = layer[1];
  if (!indices.is_constant()) layer.preserve_source_op();
  return {make_gather(layer[0], 0, cast_to_index(indices))};
}

inline values import_shuffle_channel(const source_layer& layer) {
  return {make_channel_shuffle(layer[0], 1, layer.get_parameters("shuffle_channel").get_positive_int("group", 1))};
}

inline void add_shape_rules(import_table& table) {
  table.add({
      {"BatchReindex", import_batch_reindex},
      {"Concat", import_concat},
      {"Crop", import_crop},
      {"DummyData", import_dummy_data},
      {"Filter", import_filter},
      {"Flatten", import_flatten},
      {"Parameter", import_parameter},
      {"Permute", import_permute},
      {"Reshape", import_reshape},
      {"ShuffleChannel", import_shuffle_channel},
      {"Slice", import_slice},
      {"Split", [](const source_layer& layer) { return values(layer.top_count, layer[0]); }},
      {"Tile", import_tile},
  });
}

}  // namespace nnx::formats::caffe

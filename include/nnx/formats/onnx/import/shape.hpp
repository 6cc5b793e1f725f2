#pragma once

#include <algorithm>
#include <nnx/formats/onnx/import/rule.hpp>

namespace nnx::formats::onnx {

inline tensor get_constant_value(const op& operation) {
  if (operation.attributes.size() != 1)
    fail("Constant has ", count_of(operation.attributes.size(), "attribute"), "; expected exactly 1");
  const attribute_proto& attribute = *attribute_tracker::record_read(operation.attributes.data());
  if (!attribute.sparse_tensor.empty()) return decode_tensor(attribute.sparse_tensor.back());
  if (attribute.name == "value_float") return tensor::scalar(attribute.f.value_or(0));
  if (attribute.name == "value_floats") return tensor::list(attribute.floats);
  if (attribute.name == "value_int") return tensor::scalar(attribute.i.value_or(0));
  if (attribute.name == "value_ints") return tensor::list(attribute.ints);
  if (attribute.name == "value_string") return tensor::strings({}, {attribute.s.value_or("")});
  if (attribute.name == "value_strings") return tensor::strings({std::ssize(attribute.strings)}, attribute.strings);
  return operation.get_tensor("value");
}

inline values import_constant(const source_node& node) { return {node.owner().constant(get_constant_value(node.op))}; }

inline values import_constant_of_shape(const source_node& node) {
  const tensor fill_value =
      node.op.has_attribute("value") ? node.op.get_tensor("value").with_shape({}) : tensor::scalar(0.0F);
  return {make(ops::expand{}, {node.owner().constant(fill_value), node[0]})};
}

/// In ONNX, a size of 0 copies the input's dimension, but core type inference takes a symbolic size literally. Returns
/// `sizes` with that copy made explicit for each symbolic size that can be 0 while `x` is not empty.
inline value resolve_computed_zeros(value x, value sizes) {
  if (!sizes.known().symbolic_elements || !x.known().has_rank()) return sizes;
  const dims requested = sizes.known().elements();
  const auto may_copy_dim = [&](int64_t axis) {
    const dim& size = requested[axis];
    if (size.is_static() || axis >= x.rank()) return false;
    const auto is_multiple_of_size = [&](const dim& dividend) { return divide_exactly(dividend, size).has_value(); };
    return !(size - 1).is_non_negative() && std::ranges::none_of(x.shape(), is_multiple_of_size) &&
           !is_multiple_of_size(product(x.shape()));
  };
  const integers axes = make_index_range(0, std::ssize(requested));
  if (std::ranges::none_of(axes, may_copy_dim)) return sizes;
  vec<size_segment> resolved;
  for (const int64_t axis : axes) {
    const value size = make_slice(sizes, 0, axis, axis + 1);
    resolved.emplace_back(may_copy_dim(axis) ? where(ops::equal(size, 0.0), make_dim(x, axis), size) : size);
  }
  return make_size_list(x.owner(), resolved);
}

inline values import_reshape(const source_node& node) {
  value sizes = node.op.version < 5 ? node.owner().make_i64_list(node.op.get_ints("shape")) : node[1];
  if (!node.op.get_bool("allowzero")) sizes = resolve_computed_zeros(node[0], sizes);
  const dims requested = sizes.known().is_small() ? sizes.known().elements() : dims{0};
  const bool may_have_zero = !is_static(requested) || requested.contains(dim(0));
  return {make(ops::reshape{may_have_zero && !node.op.get_bool("allowzero")}, {node[0], sizes})};
}

inline values import_flatten(const source_node& node) {
  const int64_t axis = node.op.get_int("axis", 1);
  return {flatten_to_matrix(node[0], axis == node[0].rank() ? axis : node[0].axis(axis))};
}

inline values import_squeeze(const source_node& node) {
  integers axes = get_list_argument(node, "axes", 1);
  if (axes.empty()) {
    for (int64_t axis = 0; axis < node[0].rank(); ++axis) {
      if (node[0].size(axis).value() == 1) axes.push_back(axis);
    }
  }
  return {make_squeeze(node[0], axes)};
}

inline values import_transpose(const source_node& node) {
  integers permutation = node.op.get_ints("perm");
  for (int64_t axis = permutation.empty() ? node[0].rank() : 0; axis-- > 0;) permutation.push_back(axis);
  return {make(ops::transpose{permutation}, {node[0]})};
}

inline values import_slice(const source_node& node) {
  const bool uses_attributes = node.op.version < 10;
  const value starts = uses_attributes ? node.owner().make_i64_list(node.op.get_ints("starts")) : node[1];
  const value ends = uses_attributes ? node.owner().make_i64_list(node.op.get_ints("ends")) : node[2];
  integers axes = get_list_argument(node, "axes", 3);
  // The upper bound keeps the list small for an invalid `starts`, which `normalize_axes` then rejects.
  if (axes.empty()) axes = make_index_range(0, std::min<int64_t>(starts.size(0).value(), max_tensor_rank + 1));
  const value step_input = node[4];
  const integers steps = step_input ? step_input.to_integers() : integers(axes.size(), 1);
  return {make(ops::slice{normalize_axes(axes, node[0].rank()), steps}, {node[0], starts, ends})};
}

inline values import_split(const source_node& node) {
  const value x = node[0];
  const int64_t axis = x.axis(node.op.get_int("axis", 0));
  const auto output_count = static_cast<int64_t>(node.output_count);
  const value split_sizes = omit_if_empty(node[1]);
  if (!split_sizes || split_sizes.is_constant()) {
    const integers sizes = split_sizes ? split_sizes.to_integers() : node.op.get_ints("split");
    if (!sizes.empty() && std::ssize(sizes) != output_count)
      fail("split is ", sizes, "; expected one size for each of ", count_of(output_count, "output"));
    // From opset 18 on, the last output may be smaller than the others.
    const bool is_even = sizes.empty() && node.op.version < 18;
    return make_all(ops::split{axis, sizes, sizes.empty() ? output_count : 0, is_even}, {x});
  }
  values results;
  value start = node.owner().make_i64_list({0});
  for (int64_t i = 0; i < output_count; ++i) {
    const value end = start + make_slice(split_sizes, 0, i, i + 1);
    results.push_back(make_slice(x, axis, std::exchange(start, end), end));
  }
  return results;
}

inline values import_pad(const source_node& node) {
  const value x = node[0];
  const ops::pad pad{get_enum(node.op, "mode", pad_mode::constant)};
  if (node.op.version < 11) {
    const float fill = node.op.real("value", 0);
    const value fill_value = fill != 0 ? make_scalar_like(x, fill) : value();
    const integers pads = node.op.get_ints(node.op.version < 2 ? "paddings" : "pads");
    return {make(pad, {x, node.owner().make_i64_list(pads), fill_value})};
  }
  value pads = node[1];
  const value fill_value = node[2];
  const value padded_axes = node[3];
  if (padded_axes) {
    // Gather the amounts for all axes from `pads`. Axes that are not listed get a 0 that is appended to it.
    const integers axes = normalize_axes(padded_axes.to_integers(), x.rank());
    const int64_t zero_index = 2 * std::ssize(axes);
    integers indices(2 * x.rank(), zero_index);
    for (int64_t i = 0; i < std::ssize(axes); ++i) {
      indices[axes[i]] = i;
      indices[x.rank() + axes[i]] = std::ssize(axes) + i;
    }
    pads = make_gather(make_size_list(node.owner(), {pads, 0}), 0, indices);
  }
  return {make(pad, {x, pads, omit_if_empty(fill_value)})};
}

inline values import_center_crop_pad(const source_node& node) {
  const value x = node[0];
  const integers axes = get_axes_or_all(node.op, x);
  const integers shape = node[1].to_integers();
  if (shape.size() != axes.size()) fail("shape is ", shape, "; expected one size for each of the axes ", axes);
  integers pads_begin(x.rank());
  integers pads_end(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t total_padding = checked_add(shape[i], -x.size(axes[i]).value());  // negative for a crop
    pads_begin[axes[i]] = total_padding / 2;
    pads_end[axes[i]] = total_padding - total_padding / 2;
  }
  return {make_pad(x, pads_begin, pads_end)};
}

/// Each element's column minus its row, for the matrices in the last two axes.
inline value make_diagonal_offsets(value x) {
  const auto make_indices = [&](int64_t axis) { return make_range(make_dim(x, axis)); };
  return make_indices(-1) - make_unsqueeze(make_indices(-2), {1});
}

inline values import_trilu(const source_node& node) {
  const value diagonal = node[1] ? reshape_to_scalar(node[1]) : node.owner().make_scalar(0, element_type::i64);
  const value offsets = make_diagonal_offsets(node[0]);
  return {where(node.op.get_bool("upper", true) ? offsets < diagonal : offsets > diagonal, make_scalar_like(node[0], 0),
                node[0])};
}

inline values import_tile(const source_node& node) {
  if (node.op.version < 6) decline("the opset is ", node.op.version, "; nnx supports Tile from opset 6 on");
  return {make(ops::tile{}, node.inputs())};
}

inline void add_shape_rules(import_table& table) {
  table.add({
      {"Constant", import_constant},
      {"ConstantOfShape", import_constant_of_shape},
      {"Reshape", import_reshape},
      {"Flatten", import_flatten},
      {"Squeeze", import_squeeze},
      {"Transpose", import_transpose},
      {"Slice", import_slice},
      {"Split", import_split},
      {"Pad", import_pad},
      {"CenterCropPad", import_center_crop_pad},
      {"Trilu", import_trilu},
      {"Tile", import_tile},
      {"Shape",
       [](const source_node& node) {
         return values{make_shape(node[0], node.op.get_int("start", 0), node.op.get_int("end", max_tensor_rank))};
       }},
      {"Size",
       [](const source_node& node) {
         return values{reduced(reducer::product, make_shape(node[0]), {0}, /*keep_dims=*/false)};
       }},
      {"Unsqueeze",
       [](const source_node& node) { return values{make_unsqueeze(node[0], get_list_argument(node, "axes", 1))}; }},
      {"Expand", [](const source_node& node) { return make_all(ops::expand{}, node.inputs()); }},
      {"Range", [](const source_node& node) { return make_all(ops::range{}, node.inputs()); }},
      {"Concat",
       [](const source_node& node) {
         return make_all(ops::concat{node[0].axis(node.op.get_int("axis", 1))}, node.inputs());
       }},
      {"DepthToSpace",
       [](const source_node& node) {
         const bool channels_outermost = node.op.get_choice("mode", "DCR CRD") == 1;
         return make_all(ops::depth_to_space{node.op.get_int("blocksize"), channels_outermost}, {node[0]});
       }},
      {"SpaceToDepth",
       [](const source_node& node) {
         const int64_t block_size = node.op.get_int("blocksize");
         const value y = make(ops::space_to_depth{block_size}, {node[0]});
         const bool channels_outermost = node.op.get_choice("mode", "DCR CRD") == 1;
         return values{channels_outermost ? make_channel_shuffle(y, 1, block_size * block_size) : y};
       }},
      {"EyeLike",
       [](const source_node& node) {
         const value on_diagonal =
             ops::equal(make_diagonal_offsets(node[0]), static_cast<double>(node.op.get_int("k", 0)));
         return values{cast_to(on_diagonal, node.op.get_element_type("dtype", node[0].element()))};
       }},
  });
}

}  // namespace nnx::formats::onnx

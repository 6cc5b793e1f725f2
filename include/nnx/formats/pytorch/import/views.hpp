#pragma once

#include <nnx/formats/pytorch/import/rule.hpp>

/// The ops that return views, and their `_copy` forms. Each rule is a chain of the core ops that `write_back.hpp` can
/// invert.
namespace nnx::formats::pytorch {

/// Replaces a -1 by the size that the file states, if that is static. `sizes` starts at `first_axis` of the result.
inline size_list resolve_inferred_size(const source_node& node, size_list sizes, int64_t first_axis = 0) {
  const dims& stated = node.get_result().shape;
  for (size_t i = 0; i < sizes.size() && first_axis + i < stated.size(); ++i) {
    if (stated[first_axis + i].is_static() && to_dim(sizes[i]) == -1) sizes[i] = stated[first_axis + i].value();
  }
  return sizes;
}

inline value import_reshape(const source_node& node) {
  node.ignore("stride");
  return make_dynamic_reshape(node.self(),
                              resolve_inferred_size(node, node.get_sizes(node.has("shape") ? "shape" : "size")));
}

inline value import_flatten(const source_node& node) {
  if (node.self().rank() == 0) return flatten(node.self());
  const int64_t first = node.get_axis("start_dim", 0);
  return merge_axes(node.self(), first, node.get_axis("end_dim", -1) + 1);
}

inline value import_unflatten(const source_node& node) {
  const int64_t axis = node.get_axis("dim");
  return split_axis(node.self(), axis, resolve_inferred_size(node, node.get_sizes("sizes"), axis));
}

/// The stated shape decides, because the export assumes that a dynamic size is not 1.
inline value import_squeeze(const source_node& node) {
  const value x = node.self();
  integers axes = node.has("dim") ? normalize_axes(node.get_ints("dim"), std::max<int64_t>(x.rank(), 1)) : list_axes(x);
  const dims& stated = node.get_meta("self").shape;
  axes.erase_if([&](int64_t axis) { return stated.empty() || stated[axis] != 1; });
  return make_squeeze(x, axes);
}

inline value import_expand(const source_node& node) {
  const value x = node.self();
  size_list sizes = node.get_sizes("size");
  const int64_t new_axis_count = std::ssize(sizes) - x.rank();
  bool is_unchanged = new_axis_count == 0;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    size_segment& size = sizes[new_axis_count + axis];
    if (to_dim(size) == -1 || to_dim(size) == x.size(axis)) size = 1;
    is_unchanged &= to_dim(size) == 1;
  }
  return is_unchanged ? x : make_expand(x, sizes);
}

inline value import_transpose(const source_node& node) {
  const int64_t first = node.get_axis(node.get_name(1));
  const int64_t second = node.get_axis(node.get_name(2));
  return first == second ? node.self() : swap_axes(node.self(), first, second);
}

inline value import_reversed_axes(const source_node& node) {
  integers permutation = list_axes(node.self());
  std::ranges::reverse(permutation);
  return make_transpose(node.self(), permutation);
}

/// Returns `x` itself if the slice has all of it.
inline value slice_axis(value x, int64_t axis, const size_segment& start, const size_segment& end, int64_t step = 1) {
  const bool is_whole = to_dim(start) == 0 && step == 1 && (to_dim(end) == slice_to_end || to_dim(end) == x.size(axis));
  return is_whole ? x : make_slice(x, axis, start, end, step);
}

inline value import_slice(const source_node& node) {
  const int64_t axis = node.get_axis("dim", 0);
  return slice_axis(node.self(), axis, node.get_size("start", 0), node.get_size("end", slice_to_end),
                    node.get_int("step", 1));
}

inline value import_narrow(const source_node& node) {
  const int64_t axis = node.get_axis("dim");
  value start = node.get_size("start");
  if (!to_dim(start).is_non_negative()) start = start + make_dim(node.self(), axis) * cast_to_i64(start < 0);
  return slice_axis(node.self(), axis, start, start + node.get_size("length"));
}

inline value import_select(const source_node& node) {
  return make_gather(node.self(), node.get_axis("dim"), cast_to_i64(node["index"]));
}

/// Splits `axis` into one part for each of `sizes`, and a last part with the rest.
inline values split_by_sizes(value x, int64_t axis, const values& sizes) {
  if (sizes.empty()) return {x};
  dims lengths{x.size(axis)};
  for (const value& size : sizes) {
    lengths.insert(lengths.end() - 1, to_dim(size));
    lengths.back() = lengths.back() - to_dim(size);
  }
  if (is_static(lengths)) return make_all(ops::split{axis, get_static_sizes(lengths)}, {x});
  values parts;
  value start = x.owner().make_i64_list({0});
  for (const value& size : sizes) {
    const value end = start + size;
    parts.push_back(make_slice(x, axis, std::exchange(start, end), end));
  }
  parts.push_back(make_slice(x, axis, start, slice_to_end));
  return parts;
}

inline values import_split(const source_node& node) {
  const size_list sizes = node.get_sizes(node.get_name(1));
  const bool has_one_size = !node.op.arguments[1].is_list;
  values lengths;
  for (size_t i = 0; i + 1 < node.op.results.size(); ++i)
    lengths.push_back(make_size_list(node.owner(), {sizes[has_one_size ? 0 : i]}));
  return split_by_sizes(node.self(), node.get_axis("dim", 0), lengths);
}

inline values import_chunk(const source_node& node) {
  const int64_t axis = node.get_axis("dim", 0);
  const value chunk_count = node.get_size("chunks");
  const value length = (make_dim(node.self(), axis) + (chunk_count - 1)) / chunk_count;
  return split_by_sizes(node.self(), axis, values(std::max<size_t>(node.op.results.size(), 1) - 1, length));
}

inline values import_split_into_sections(const source_node& node) {
  const int64_t axis = node.get_axis("dim", 0);
  const value section_count = node.get_size("sections");
  values lengths;
  // The first sections get one more element each, until the remainder is used up.
  for (size_t i = 1; i < node.op.results.size(); ++i)
    lengths.push_back((make_dim(node.self(), axis) + (section_count - i)) / section_count);
  return split_by_sizes(node.self(), axis, lengths);
}

inline values import_split_at_indices(const source_node& node) {
  size_list bounds = node.get_sizes("indices");
  bounds.insert(bounds.begin(), 0);
  bounds.emplace_back(slice_to_end);
  values parts;
  for (size_t i = 0; i + 1 < bounds.size(); ++i)
    parts.push_back(slice_axis(node.self(), node.get_axis("dim", 0), bounds[i], bounds[i + 1]));
  return parts;
}

inline values import_unbind(const source_node& node) {
  values slices;
  for (int64_t i = 0; i < std::ssize(node.op.results); ++i)
    slices.push_back(make_gather_item(node.self(), node.get_axis("dim", 0), i));
  return slices;
}

/// The diagonal of the axes `first` and `second`, as the last axis. A positive `offset` is above the main diagonal.
inline value make_diagonal(value x, int64_t offset, int64_t first, int64_t second) {
  const value matrices = move_axes(x, {first, second}, {-2, -1});
  const value column_count = make_dim(matrices, -1);
  const double first_row = std::max(-static_cast<double>(offset), 0.0);
  const double first_column = std::max(static_cast<double>(offset), 0.0);
  const value length = ops::max(ops::min(make_dim(matrices, -2) - first_row, column_count - first_column), 0.0);
  const value indices = make_range(length) * (column_count + 1) + (column_count * first_row + first_column);
  return make_gather(merge_axes(matrices, x.rank() - 2, x.rank()), -1, indices);
}

inline value import_diagonal(const source_node& node) {
  const int64_t default_first_axis = node.op.name == "linalg_diagonal" ? -2 : 0;
  return make_diagonal(node.self(), node.get_int("offset", 0), node.get_int("dim1", default_first_axis),
                       node.get_int("dim2", default_first_axis + 1));
}

/// The windows along `axis`, whose elements are a new last axis.
inline value make_unfold(value x, int64_t axis, int64_t size, int64_t step) {
  const value indices = make_window_indices((make_dim(x, axis) - size + step) / step, size, step);
  return move_axis(make_gather(x, axis, indices), axis + 1, -1);
}

/// The elements of the first argument in the order of its storage, from the argument `storage_offset` on. The reader
/// has replaced that argument by the owner of the storage, except in `as_strided_scatter`.
inline std::pair<value, value> get_storage_and_offset(const source_node& node) {
  const std::optional<memory_layout>& layout = node.get_meta("self").layout;
  if (!layout || !layout->is_dense() || !layout->has_static_offset)
    decline("it addresses the storage of an input that is not dense; clone() that input first");
  return {flatten(make_transpose(node.self(), layout->get_axis_order())),
          node.get_size("storage_offset", layout->offset) - layout->offset};
}

inline value import_as_strided(const source_node& node) {
  const auto [storage, offset] = get_storage_and_offset(node);
  const size_list sizes = node.get_sizes("size");
  const size_list strides = node.get_sizes("stride");
  if (sizes.size() != strides.size())
    fail("there are ", count_of(sizes.size(), "size"), " and ", count_of(strides.size(), "stride"));
  dim element_count = 1;
  bool is_contiguous = true;
  for (size_t axis = sizes.size(); axis-- > 0; element_count = element_count * to_dim(sizes[axis]))
    is_contiguous &= to_dim(sizes[axis]) == 1 || to_dim(strides[axis]) == element_count;
  const value shape = make_size_list(node.owner(), sizes);
  if (is_contiguous)
    return make_dynamic_reshape(slice_axis(storage, 0, offset, offset + reduced(reducer::product, shape, {0})), sizes);
  value indices = reshape_to_scalar(offset);
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    indices = make_unsqueeze(indices, {-1}) +
              make_range(make_size_list(node.owner(), {sizes[axis]})) * make_size_list(node.owner(), {strides[axis]});
  return make_gather(storage, 0, indices);
}

inline value import_resize(const source_node& node) {
  const auto [storage, offset] = get_storage_and_offset(node);
  const size_list sizes = node.get_sizes("size");
  if (!node.get_result().layout || !node.get_result().layout->is_contiguous())
    decline("nnx supports only a contiguous result");
  const value end = offset + reduced(reducer::product, make_size_list(node.owner(), sizes), {0});
  const value missing_count = ops::max(end - make_dim(storage, 0), 0.0);
  // New elements are uninitialized in PyTorch.
  const value extended =
      to_dim(missing_count) == 0 ? storage : make_concat({storage, make_filled(storage, 0, {missing_count})}, 0);
  return make_dynamic_reshape(slice_axis(extended, 0, offset, end), sizes);
}

template <int64_t MinRank>
values import_at_least(const source_node& node) {
  values results = node.get_tensors(node.get_name(0));
  for (value& x : results) {
    // The third axis is appended, unlike the first two.
    x = unsqueeze_to_rank(x, std::min<int64_t>(MinRank, 2));
    if (x.rank() < MinRank) x = make_unsqueeze(x, {-1});
  }
  return results;
}

inline values import_meshgrid(const source_node& node) {
  values grids = node.get_tensors("tensors");
  integers axes = make_index_range(0, std::ssize(grids));
  if (node.get_choice("indexing", "ij xy") == 1 && axes.size() > 1) std::swap(axes[0], axes[1]);
  for (size_t i = 0; i < grids.size(); ++i)
    grids[i] = unsqueeze_to_rank(align_with_axis(flatten(grids[i]), axes[i], std::ssize(grids)), std::ssize(grids));
  return broadcast_together(grids);
}

inline value import_view_as_type(const source_node& node) {
  if (bit_width(node.self().element()) != bit_width(node.get_result_type()))
    decline("it views ", node.self().element(), " as ", node.get_result_type(),
            "; nnx supports only types of equal width");
  return node.self().element() == node.get_result_type() ? node.self()
                                                         : make(ops::bit_cast{node.get_result_type()}, {node.self()});
}

inline void add_view_rules(import_table& table) {
  add_overloads(
      table,
      {
          {"alias alias_copy detach detach_copy lift_fresh positive requires_grad real conj resolve_conj resolve_neg",
           [](const source_node& node) { return node.self(); }},
          {"_neg_view _neg_view_copy", [](const source_node& node) { return -node.self(); }},
          {"view view_copy reshape _unsafe_view _reshape_alias", import_reshape},
          {"view_as reshape_as", [](const source_node& node) { return reshape_like(node.self(), node["other"]); }},
          {"view.dtype view_copy.dtype", import_view_as_type},
          {"flatten.using_ints ravel", import_flatten},
          {"unflatten.int", import_unflatten},
          {"squeeze squeeze.dim squeeze.dims squeeze_copy squeeze_copy.dim squeeze_copy.dims", import_squeeze},
          {"unsqueeze unsqueeze_copy",
           [](const source_node& node) { return make_unsqueeze(node.self(), {node.get_int("dim")}); }},
          {"expand expand_copy broadcast_to", import_expand},
          {"expand_as", [](const source_node& node) { return broadcast_like(node.self(), node["other"]); }},
          {"broadcast_tensors",
           [](const source_node& node) { return broadcast_together(node.get_tensors("tensors")); }},
          {"permute permute_copy",
           [](const source_node& node) {
             return make_transpose(node.self(), normalize_axes(node.get_ints("dims"), node.self().rank()));
           }},
          {"transpose.int transpose_copy.int swapaxes swapdims", import_transpose},
          {"t t_copy numpy_T matrix_H", import_reversed_axes},
          {"mT mH adjoint", [](const source_node& node) { return swap_axes(node.self(), -2, -1); }},
          {"movedim.int movedim.intlist moveaxis.int moveaxis.intlist",
           [](const source_node& node) {
             return move_axes(node.self(), node.get_ints("source"), node.get_ints("destination"));
           }},
          {"slice.Tensor slice_copy.Tensor", import_slice},
          {"narrow narrow.Tensor narrow_copy", import_narrow},
          {"select.int select_copy.int", import_select},
          {"split.Tensor split.sizes split_copy.Tensor split_with_sizes split_with_sizes_copy unsafe_split.Tensor "
           "unsafe_split_with_sizes",
           import_split},
          {"chunk unsafe_chunk", import_chunk},
          {"tensor_split.sections", import_split_into_sections},
          {"tensor_split.indices", import_split_at_indices},
          {"unbind.int unbind_copy.int", import_unbind},
          {"diagonal diagonal_copy linalg_diagonal", import_diagonal},
          {"unfold unfold_copy",
           [](const source_node& node) {
             return make_unfold(node.self(), node.get_axis("dimension"), node.get_int("size"), node.get_int("step"));
           }},
          {"as_strided as_strided_copy", import_as_strided},
          {"resize", import_resize},
          {"atleast_1d atleast_1d.Sequence", import_at_least<1>},
          {"atleast_2d atleast_2d.Sequence", import_at_least<2>},
          {"atleast_3d atleast_3d.Sequence", import_at_least<3>},
          {"meshgrid meshgrid.indexing", import_meshgrid},
      });
}

}  // namespace nnx::formats::pytorch

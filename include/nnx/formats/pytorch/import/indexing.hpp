#pragma once

#include <nnx/formats/pytorch/import/rule.hpp>

/// Ops that read the elements at computed indices.
namespace nnx::formats::pytorch {

/// One list of coordinates for each axis of `mask`.
inline values list_nonzero_coordinates(value mask) {
  const value coordinates = make(ops::nonzero{}, {mask});
  values lists;
  for (int64_t axis = 0; axis < std::max<int64_t>(mask.rank(), 1); ++axis)
    lists.push_back(make_gather_item(coordinates, 0, axis));
  return lists;
}

inline bool is_index_mask(value index) {
  return index.element() == element_type::boolean || index.element() == element_type::u8;
}

/// The index tensors of `x[...]`, as in NumPy's advanced indexing. They are `i64`, and have one shape.
struct advanced_index {
  /// `list` has an index tensor, a mask or no value for each leading axis.
  explicit advanced_index(const values& list) {
    int64_t axis = 0;
    for (const value& index : list) {
      if (!index) {
        ++axis;
        continue;
      }
      if (is_index_mask(index) && index.rank() == 0) decline("nnx does not support an index that is a boolean scalar");
      for (const value& coordinates :
           is_index_mask(index) ? list_nonzero_coordinates(index) : values{cast_to_i64(index)}) {
        axes.push_back(axis++);
        indices.push_back(coordinates);
      }
    }
    require(!indices.empty(), "the list of indices has no tensor");
    indices = broadcast_together(indices);
  }

  /// The indexed axes of `x`.
  integers axes;
  values indices;

  /// Makes the indexed axes the first ones, as `gather_nd` and `scatter_nd` need.
  value move_to_front(value x) const { return move_axes(x, axes, make_index_range(0, std::ssize(axes))); }
  value move_from_front(value x) const { return move_axes(x, make_index_range(0, std::ssize(axes)), axes); }
  value make_coordinates() const { return make_stack(indices, -1); }

  /// The axes of the indices in a result of `gather_nd`.
  integers get_gathered_axes() const { return list_axes(indices[0]); }
  /// Their positions in PyTorch's result. They replace the indexed axes if those are adjacent, and otherwise come
  /// first.
  integers get_result_axes() const {
    const int64_t first = axes.back() - axes[0] + 1 == std::ssize(axes) ? axes[0] : 0;
    return make_index_range(first, first + indices[0].rank());
  }

  value gather(value x) const {
    if (axes.size() == 1) return make_gather(x, axes[0], indices[0]);
    return move_axes(make(ops::gather_nd{}, {move_to_front(x), make_coordinates()}), get_gathered_axes(),
                     get_result_axes());
  }
};

inline value import_index_select(const source_node& node) {
  return make_gather(node.self(), node.get_axis("dim"), flatten(node["index"]));
}

inline value import_gather(const source_node& node) {
  return make(ops::gather_elements{node.get_axis("dim")}, {node.self(), unsqueeze_to_rank(node["index"], 1)});
}

/// Unlike `gather`, this broadcasts the other axes.
inline value import_take_along_axis(const source_node& node) {
  if (!node.has("dim")) return make_gather(flatten(node.self()), 0, flatten(node["indices"]));
  const int64_t axis = node.get_axis("dim");
  const auto broadcast_other_axes = [&](value x, value other) {
    return make_expand(x, {make_shape(other, 0, axis), 1, make_shape(other, axis + 1)});
  };
  return make(ops::gather_elements{axis},
              {broadcast_other_axes(node.self(), node["indices"]), broadcast_other_axes(node["indices"], node.self())});
}

inline value import_masked_select(const source_node& node) {
  const values operands = broadcast_together({node.self(), node["mask"]});
  return make_gather(flatten(operands[0]), 0, list_nonzero_coordinates(flatten(operands[1]))[0]);
}

/// `padding_idx` affects only the gradient.
inline value import_embedding(const source_node& node) {
  node.ignore("padding_idx");
  return make_gather(node["weight"], 0, node["indices"]);
}

inline value import_one_hot(const source_node& node) {
  const value x = node.self();
  const value class_count =
      node.has_default("num_classes", -1) ? reduced(reducer::max, x, list_axes(x)) + 1 : node.get_size("num_classes");
  return node.cast_to_result(ops::equal(make_unsqueeze(x, {-1}), make_range(class_count)));
}

inline void add_indexing_rules(import_table& table) {
  add_overloads(
      table,
      {
          {"index.Tensor _unsafe_index.Tensor",
           [](const source_node& node) { return advanced_index(node.get_tensors("indices")).gather(node.self()); }},
          {"index_select", accept_scalar<import_index_select>},
          {"gather",
           [](const source_node& node) { return reshape_like(accept_scalar<import_gather>(node)[0], node["index"]); }},
          {"take", [](const source_node& node) { return make_gather(flatten(node.self()), 0, node["index"]); }},
          {"take_along_dim", import_take_along_axis},
          {"masked_select", import_masked_select},
          {"embedding", import_embedding},
          {"one_hot", import_one_hot},
          {"nonzero argwhere",
           [](const source_node& node) { return make_transpose(make(ops::nonzero{}, {node.self()}), {1, 0}); }},
          {"nonzero_numpy where", [](const source_node& node) { return list_nonzero_coordinates(node.self()); }},
      });
}

}  // namespace nnx::formats::pytorch

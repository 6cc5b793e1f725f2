#pragma once

#include <nnx/formats/tensorflow/import/rule.hpp>

/// A TensorList or a TensorArray becomes one tensor, with its elements along the first axis. Until the element shape is
/// known, the list is unshaped: a vector with one zero for each element.
namespace nnx::formats::tensorflow {

/// Expands an unshaped `list` to `element_shape`. A list of the right rank is returned unchanged.
inline value set_element_shape(value list, value element_shape) {
  const int64_t element_rank = element_shape.size(0).value();
  if (list.rank() == element_rank + 1) return list;
  const bool is_written =
      list.get_producer_as<ops::scatter_nd>() != nullptr || list.get_producer_as<ops::concat>() != nullptr;
  if (list.rank() != 1 || is_written) {
    decline("a list has elements of rank ", list.rank() - 1, " and of rank ", element_rank,
            "; nnx supports only lists whose elements have one shape");
  }
  return make_expand(make_scalar_like(list, 0), {make_shape(list), element_shape});
}

/// The same for a `declared_shape`, which has no effect if it is absent, is a scalar or contains -1.
inline value apply_declared_shape(value list, value declared_shape) {
  if (list.rank() > 1 || !declared_shape || declared_shape.rank() != 1) return list;
  const dims sizes = declared_shape.known().elements();
  const bool is_complete = std::ranges::all_of(sizes, [](const dim& size) { return size.is_non_negative(); });
  return is_complete ? set_element_shape(list, cast_to_i64(declared_shape)) : list;
}

inline value make_zero_list(const source_node& node, value length, value declared_shape) {
  const value zero = node.owner().make_scalar(0, node.op.get_type("element_dtype", node.op.get_type("dtype")));
  return apply_declared_shape(make_expand(zero, {make_count(length)}), declared_shape);
}

[[noreturn]] inline void decline_unshaped_list() { decline("the shape of the list's elements is unknown"); }

/// Returns `list` with its element shape, which reading from it needs.
inline value require_element_shape(value list, value declared_shape) {
  list = apply_declared_shape(list, declared_shape);
  if (declared_shape && declared_shape.rank() == 1 && declared_shape.size(0) != list.rank() - 1)
    decline_unshaped_list();
  return list;
}

/// Appends zeros to `list` if it is shorter than `min_length`.
inline value grow_list(value list, value min_length) {
  const value added_count = ops::max(min_length - make_dim(list, 0), 0.0);
  if (added_count.get_scalar() == 0) return list;
  return make_concat({list, make_expand(make_scalar_like(list, 0), {added_count, make_shape(list, 1)})}, 0);
}

/// Whether a write past the end makes the list longer. Otherwise it is an error.
enum class list_growth : std::uint8_t { fixed_length, on_demand };

inline list_growth get_list_growth(const op& operation) {
  return operation.get_bool("resize_if_index_out_of_bounds") ? list_growth::on_demand : list_growth::fixed_length;
}

/// Whether `indices` is 0, 1, ..., `count` - 1.
inline bool is_identity_range(value indices, const dim& count) {
  if (indices.rank() != 1 || indices.size(0) != count) return false;
  if (indices.is_constant()) return indices.to_integers() == make_index_range(0, count.value());
  return indices.get_producer_as<ops::range>() != nullptr && indices.input(0).get_scalar() == 0 &&
         indices.input(2).get_scalar() == 1;
}

inline value write_elements(value list, value indices, value elements, list_growth growth) {
  const bool can_grow = growth == list_growth::on_demand;
  if (is_identity_range(indices, elements.size(0)) &&
      (list.size(0) == elements.size(0) || (can_grow && list.size(0) == 0)))
    return elements;
  list = set_element_shape(list, make_shape(elements, 1));
  for (int64_t axis = 1; axis < list.rank(); ++axis) {
    if (list.size(axis).is_static() && elements.size(axis).is_static() && list.size(axis) != elements.size(axis)) {
      decline("a list has elements of sizes ", list.size(axis), " and ", elements.size(axis), " on axis ", axis - 1,
              "; nnx supports only lists whose elements have one shape");
    }
  }
  if (can_grow) list = grow_list(list, reduced(reducer::max, cast_to_i64(indices), {0}) + 1);
  return make(ops::scatter_nd{}, {list, make_unsqueeze(cast_to_i64(indices), {1}), elements});
}

inline values import_set_item(const source_node& node) {
  const value list = node[0];
  const value index = node[1];
  const value element = make_unsqueeze(node[2], {0});
  const list_growth growth = get_list_growth(node.op);
  if (list.size(0) == 1 && growth == list_growth::fixed_length) return {element};
  return {write_elements(list, make_reshape(index, {1}), element, growth)};
}

/// The attribute `element_shape` as a constant, or an absent value if it is not static.
inline value get_element_shape(const source_node& node) {
  const std::optional<dims> shape = node.op.get_shape("element_shape");
  return shape && is_static(*shape) ? node.owner().make_i64_list(get_static_sizes(*shape)) : value();
}

inline values import_list_gather(const source_node& node) {
  const value indices = node[1];
  const value declared_shape = node[2] ? node[2] : get_element_shape(node);
  const value list = require_element_shape(node[0], declared_shape);
  return {is_identity_range(indices, list.size(0)) ? list : make_gather(list, 0, indices)};
}

/// Only TensorListScatterV2 has the input `num_elements`, which is -1 if it is not given.
inline values import_list_scatter(const source_node& node) {
  const value elements = node[0];
  const value indices = node[1];
  const value num_elements = node[3];
  const value length = num_elements ? ops::max(num_elements, 0.0) : make_i32_scalar(node, 0);
  return {write_elements(make_zero_list(node, length, {}), indices, elements, list_growth::on_demand)};
}

inline void add_list_rules(import_table& table) {
  add_for_each_op(table, "TensorListSetItem TensorArrayWriteV3", import_set_item);
  add_for_each_op(table, "TensorListGetItem TensorArrayReadV3", [](const source_node& node) {
    return values{make_gather(require_element_shape(node[0], node[2]), 0, reshape_to_scalar(node[1]))};
  });
  add_for_each_op(table, "TensorListGather TensorArrayGatherV3", import_list_gather);
  add_for_each_op(table, "TensorListScatter TensorListScatterV2", import_list_scatter);
  add_for_each_op(table, "TensorListLength TensorArraySizeV3",
                  [](const source_node& node) { return values{make_scalar_dim(node[0], 0, element_type::i32)}; });
  add_for_each_op(table, "TensorListConcat TensorListConcatV2 TensorArrayConcatV3", [](const source_node& node) {
    if (node[0].rank() < 2) decline_unshaped_list();
    return values{make_dynamic_reshape(node[0], {make_axes_product(node[0], 0, 2), make_shape(node[0], 2)})};
  });
  table.add({
      {"TensorListReserve", [](const source_node& node) { return values{make_zero_list(node, node[1], node[0])}; }},
      {"EmptyTensorList",
       [](const source_node& node) { return values{make_zero_list(node, make_i32_scalar(node, 0), node[0])}; }},
      {"TensorArrayV3",
       [](const source_node& node) { return values(2, make_zero_list(node, node[0], get_element_shape(node))); }},
      {"TensorListFromTensor", [](const source_node& node) { return values{node[0]}; }},
      {"TensorListStack", [](const source_node& node) { return values{require_element_shape(node[0], node[1])}; }},
      {"TensorListElementShape",
       [](const source_node& node) {
         if (node[0].rank() < 2) decline_unshaped_list();
         return values{cast_to(make_shape(node[0], 1), node.op.get_type("shape_type"))};
       }},
      {"TensorListResize",
       [](const source_node& node) { return values{pad_rows_to_count(node[0], make_count(node[1]))}; }},
      {"TensorListPushBack",
       [](const source_node& node) {
         return values{make_concat({set_element_shape(node[0], make_shape(node[1])), make_unsqueeze(node[1], {0})}, 0)};
       }},
      {"TensorListPopBack",
       [](const source_node& node) {
         return values{make_slice(node[0], 0, 0, -1), make_gather_item(require_element_shape(node[0], node[1]), 0, -1)};
       }},
      {"TensorArrayScatterV3",
       [](const source_node& node) {
         return values{write_elements(node[0], node[1], node[2], get_list_growth(node.op))};
       }},
      {"TensorListScatterIntoExistingList",
       [](const source_node& node) {
         return values{write_elements(node[0], node[2], node[1], list_growth::on_demand)};
       }},
  });
}

}  // namespace nnx::formats::tensorflow

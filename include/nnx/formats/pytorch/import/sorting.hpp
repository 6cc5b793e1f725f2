#pragma once

#include <nnx/formats/pytorch/import/arithmetic.hpp>

/// Ops that compare the elements along an axis. Among equal elements, the first one wins, as in a stable sort.
namespace nnx::formats::pytorch {

inline value get_comparable_input(const source_node& node) {
  return node.self().element() == element_type::boolean ? lowering::cast_to_i32(node.self()) : node.self();
}

template <bool Largest>
value import_arg_reduce(const source_node& node) {
  const value x = get_comparable_input(node);
  const bool keep_dims = node.get_bool("keepdim");
  if (node.has("dim")) return make(ops::arg_reduce{Largest, node.get_axis("dim"), keep_dims}, {x});
  return unsqueeze_to_rank(make(ops::arg_reduce{Largest}, {flatten(x)}), keep_dims ? x.rank() : 0);
}

template <bool Largest>
values import_extreme_and_index(const source_node& node) {
  const value extreme =
      reduced(Largest ? reducer::max : reducer::min, node.self(), {node.get_axis("dim")}, node.get_bool("keepdim"));
  return {extreme, import_arg_reduce<Largest>(node)};
}

inline values make_top_k(const source_node& node, value count, bool largest) {
  const values results = make_all(ops::top_k{node.get_axis("dim", -1), largest}, {get_comparable_input(node), count});
  return {cast_to(results[0], node.self().element()), results[1]};
}

inline values import_top_k(const source_node& node) {
  return make_top_k(node, node.get_size("k"), node.get_bool("largest", true));
}

inline values import_sort(const source_node& node) {
  return make_top_k(node, make_dim(node.self(), node.get_axis("dim", -1)), node.get_bool("descending"));
}

inline value import_argsort(const source_node& node) { return import_sort(node)[1]; }

/// The `k`-th smallest element and its index. Without the argument `k`, it is the lower median.
inline values import_order_statistic(const source_node& node) {
  const int64_t axis = node.get_axis("dim", -1);
  values results =
      make_top_k(node, node.has("k") ? node.get_size("k") : (make_dim(node.self(), axis) + 1) / 2, /*largest=*/false);
  for (value& result : results)
    result = node.get_bool("keepdim") ? make_slice(result, axis, -1, slice_to_end) : make_gather_item(result, axis, -1);
  return results;
}

inline value import_median(const source_node& node) {
  return import_order_statistic(source_node(node.with_inputs({flatten(node.self())})))[0];
}

inline values import_unique(const source_node& node) {
  node.ignore("return_inverse return_counts");
  const bool has_axis = node.has("dim");
  const values results =
      make_all(ops::unique{node.get_axis("dim", 0)}, {has_axis ? node.self() : flatten(node.self())});
  const value inverse = has_axis ? results[2] : reshape_like(results[2], node.self());
  return {results[0], node.get_bool("return_inverse") ? inverse : value(),
          node.get_bool("return_counts") ? results[3] : value()};
}

/// Counts the boundaries before each element of `self`, which is its insertion point among them.
inline value import_search_sorted(const source_node& node) {
  const std::string_view boundaries_name = node.has("boundaries") ? "boundaries" : "sorted_sequence";
  type_promotion promotion;
  promotion.add(node[boundaries_name], /*is_python_number=*/false);
  promotion.add(node["self"], node.op.name.ends_with(".Scalar"));
  const value x = make_unsqueeze(node.get_as("self", promotion.get_result()), {-1});
  value boundaries = node.get_as(boundaries_name, x.element());
  if (boundaries.rank() > 1) boundaries = make_unsqueeze(boundaries, {-2});
  // The count does not depend on the order of the boundaries.
  node.ignore("sorter right side");
  const bool is_right = node.get_bool("right") || node.get_choice("side", "left right") == 1;
  return node.cast_to_result(count_along_last_axis(is_right ? boundaries <= x : boundaries < x));
}

inline value import_is_in(const source_node& node) {
  const auto [elements, candidates] = get_operand_pair(node);
  const value match_count = count_along_last_axis(ops::equal(make_unsqueeze(elements, {-1}), flatten(candidates)));
  return node.get_bool("invert") ? ops::equal(match_count, 0.0) : match_count > 0;
}

inline void add_sorting_rules(import_table& table) {
  add_overloads(table,
                {
                    {"argmax", accept_scalar<import_arg_reduce<true>>},
                    {"argmin", accept_scalar<import_arg_reduce<false>>},
                    {"max.dim", accept_scalar<import_extreme_and_index<true>>},
                    {"min.dim", accept_scalar<import_extreme_and_index<false>>},
                    {"topk", accept_scalar<import_top_k>},
                    {"sort sort.stable", accept_scalar<import_sort>},
                    {"argsort argsort.stable", accept_scalar<import_argsort>},
                    {"kthvalue median.dim", accept_scalar<import_order_statistic>},
                    {"median", import_median},
                    {"_unique _unique2 unique_dim", import_unique},
                    {"bucketize.Tensor bucketize.Scalar searchsorted.Tensor searchsorted.Scalar", import_search_sorted},
                    {"isin.Tensor_Tensor isin.Tensor_Scalar isin.Scalar_Tensor", import_is_in},
                });
}

}  // namespace nnx::formats::pytorch

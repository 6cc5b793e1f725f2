#pragma once

#include <map>
#include <nnx/formats/tensorflow/import/rule.hpp>
#include <nnx/legalize/lowering/export_indexing.hpp>
#include <nnx/ops/lookup.hpp>

namespace nnx::formats::tensorflow {

/// Whether an index tuple that is out of range is skipped. By default it is an error.
inline bool ignores_bad_indices(const source_node& node) {
  const std::string policy = node.op.get_string("bad_indices_policy", "");
  if (!policy.empty() && !is_one_of(policy, "DEFAULT ERROR IGNORE"))
    attribute_reader::throw_unread_attribute("bad_indices_policy", escape_control_characters(policy));
  return policy == "IGNORE";
}

/// Flattens the indexed axes of `x` into rows and appends a row of zeros. Returns that, and the row of each index
/// tuple. A tuple that is out of range maps to the appended row.
inline std::pair<value, value> append_overflow_row(value x, value indices) {
  const int64_t index_depth = indices.size(-1).value();
  const value row_count = make_axes_product(x, 0, index_depth);
  value row = make_scalar_like(indices, 0);
  value is_in_range = x.owner().make_scalar(1, element_type::boolean);
  for (int64_t axis = 0; axis < index_depth; ++axis) {
    const value index = make_gather_item(indices, -1, axis);
    const value size = reshape_to_scalar(make_dim(x, axis));
    is_in_range = ops::logical_and(is_in_range, ops::logical_and(index >= 0, index < size));
    row = row * size + index;
  }
  const value zeros = make_expand(make_scalar_like(x, 0), {1, make_shape(x, index_depth)});
  return {make_concat({flatten_leading_axes(x, index_depth), zeros}, 0),
          where(is_in_range, row, reshape_to_scalar(row_count))};
}

inline values import_gather_nd(const source_node& node) {
  if (!ignores_bad_indices(node) || node[1].size(-1) == 0)
    return make_all(ops::gather_nd{}, {node[0], cast_to_i64(node[1])});
  const auto [rows, row_indices] = append_overflow_row(node[0], cast_to_i64(node[1]));
  return {make_gather(rows, 0, row_indices)};
}

inline values make_scatter(const source_node& node, scatter_reduction mode, value x, value indices, value updates) {
  if (!ignores_bad_indices(node) || indices.size(-1) == 0)
    return make_all(ops::scatter_nd{mode}, {x, cast_to_i64(indices), updates});
  const auto [rows, row_indices] = append_overflow_row(x, cast_to_i64(indices));
  const value updated = make(ops::scatter_nd{mode}, {rows, make_unsqueeze(row_indices, {-1}), updates});
  return {make_dynamic_reshape(make_slice(updated, 0, 0, -1), {make_shape(x)})};
}

template <scatter_reduction Mode>
values import_tensor_scatter(const source_node& node) {
  return make_scatter(node, Mode, node[0], node[1], node[2]);
}

/// The indices at which the 1-D `mask` is true.
inline value make_true_indices(value mask) { return make_gather_item(make(ops::nonzero{}, {mask}), 0, 0); }

inline values import_partition(const source_node& node) {
  const value partition_ids = node[1];
  const value rows = flatten_leading_axes(node[0], partition_ids.rank());
  values partitions;
  for (size_t index = 0; index < node.output_count; ++index) {
    const value mask = ops::equal(make_reshape(partition_ids, {-1}), static_cast<double>(index));
    partitions.push_back(make_gather(rows, 0, make_true_indices(mask)));
  }
  return partitions;
}

/// The first half of the inputs are indices, and the second half data. If an index is repeated, its last row is used.
inline values import_stitch(const source_node& node) {
  const size_t pair_count = node.size() / 2;
  values index_lists;
  values row_lists;
  for (size_t i = 0; i < pair_count; ++i) {
    index_lists.push_back(flatten_leading_axes(cast_to_i64(node[i]), node[i].rank()));
    row_lists.push_back(flatten_leading_axes(node[pair_count + i], node[i].rank()));
  }
  const value indices = make_concat(index_lists, 0);
  const value data = make_concat(row_lists, 0);
  if (indices.is_constant()) {
    std::map<int64_t, int64_t> last_rows;
    for (int64_t row = 0; const int64_t index : indices.to_integers()) last_rows[index] = row++;
    integers source_rows;
    for (const auto& [index, row] : last_rows) {
      if (index == std::ssize(source_rows)) source_rows.push_back(row);
    }
    const bool has_no_gaps = source_rows.size() == last_rows.size();
    if (has_no_gaps) return {make_gather(data, 0, source_rows)};
  }
  const value source_rows = reduce_segments(make_range(make_dim(indices, 0)), indices,
                                            reduced(reducer::max, indices, {0}) + 1, scatter_reduction::max)[0];
  return {mask_with_zeros(align_with_axis(source_rows >= 0, 0, data.rank()),
                          make_gather(data, 0, ops::max(source_rows, 0.0)))};
}

inline values import_list_difference(const source_node& node) {
  const value match_counts = make_sum(cast_to_i32(ops::equal(make_unsqueeze(node[0], {1}), node[1])), {1});
  const value indices = make_true_indices(ops::equal(match_counts, 0.0));
  return {make_gather(node[0], 0, indices), cast_to(indices, node.op.get_type("out_idx", element_type::i32))};
}

/// A negative diagonal count keeps the whole triangle.
inline values import_band_part(const source_node& node) {
  const value x = node[0];
  const value lower_count = node[1];
  const value upper_count = node[2];
  const value offsets = make_range(make_dim(x, -1)) - make_unsqueeze(make_range(make_dim(x, -2)), {1});
  const auto make_band_mask = [](value distance, value diagonal_count) {
    return ops::logical_or(diagonal_count < 0, distance <= cast_to_i64(diagonal_count));
  };
  return {mask_with_zeros(ops::logical_and(make_band_mask(-offsets, lower_count), make_band_mask(offsets, upper_count)),
                          x)};
}

/// `k` is the optional input that selects the diagonals.
inline void require_main_diagonal(value k) {
  if (k && !all_equal(k.to_integers(), 0))
    decline("k is ", k.to_integers(), "; nnx supports only the main diagonal, 0");
}

inline values import_matrix_diagonal(const source_node& node) {
  const value diagonal = node[0];
  const value row_count = node[2];
  const value column_count = node[3];
  const value padding_value = node[4];
  require_main_diagonal(node[1]);
  const value length = make_dim(diagonal, -1);
  const auto resolve_size = [&](value size) { return size && get_constant_int(size) >= 0 ? make_count(size) : length; };
  return set_matrix_diagonal(diagonal, padding_value ? padding_value : make_scalar_like(diagonal, 0),
                             resolve_size(row_count), resolve_size(column_count));
}

inline values import_diagonal_part(const source_node& node) {
  const value x = node[0];
  require_main_diagonal(node[1]);
  const value column_count = make_dim(x, -1);
  const value flat = make_dynamic_reshape(x, {make_shape(x, 0, -2), make_dim(x, -2) * column_count});
  return {make_gather(flat, -1, make_range(ops::min(make_dim(x, -2), column_count)) * (column_count + 1))};
}

/// The reader has replaced the table by its keys and its values.
inline values import_table_lookup(const source_node& node) {
  const value queries = node[2];
  const value default_value = node[3];
  return {make_lookup(queries, node[0].constant(), node[1], default_value)};
}

inline void add_indexing_rules(import_table& table) {
  add_for_each_op(table, "LookupTableFind LookupTableFindV2", import_table_lookup);
  add_for_each_op(table, "Gather GatherV2", [](const source_node& node) {
    return import_gather(node, node[2] ? get_constant_int(node[2]) : 0, node.op.get_int("batch_dims", 0));
  });
  add_for_each_op(table, "GatherNd ResourceGatherNd", import_gather_nd);
  add_for_each_op(table, "DynamicStitch ParallelDynamicStitch", import_stitch);
  add_for_each_op(table, "MatrixDiag MatrixDiagV2 MatrixDiagV3", import_matrix_diagonal);
  add_for_each_op(table, "MatrixDiagPart MatrixDiagPartV2 MatrixDiagPartV3", import_diagonal_part);
  add_for_each_op(table, "MatrixSetDiag MatrixSetDiagV2 MatrixSetDiagV3", [](const source_node& node) {
    require_main_diagonal(node[2]);
    return set_matrix_diagonal(node[1], node[0], make_dim(node[0], -2), make_dim(node[0], -1));
  });
  table.add({
      {"Where", import_without_attributes<import_where>},
      {"ScatterNd",
       [](const source_node& node) {
         return make_scatter(node, scatter_reduction::add,
                             make_expand(make_scalar_like(node[1], 0), {cast_to_i64(node[2])}), node[0], node[1]);
       }},
      {"SparseToDense", import_without_attributes<import_sparse_to_dense>},
      {"TensorScatterUpdate", import_tensor_scatter<scatter_reduction::none>},
      {"TensorScatterAdd", import_tensor_scatter<scatter_reduction::add>},
      {"TensorScatterMax", import_tensor_scatter<scatter_reduction::max>},
      {"TensorScatterMin", import_tensor_scatter<scatter_reduction::min>},
      {"DynamicPartition", import_partition},
      {"ListDiff", import_list_difference},
      {"MatrixBandPart", import_band_part},
      {"TensorScatterSub",
       [](const source_node& node) { return make_scatter(node, scatter_reduction::add, node[0], node[1], -node[2]); }},
      {"ResourceGather",
       [](const source_node& node) {
         const int64_t batch_dims = node.op.get_int("batch_dims", 0);
         if (batch_dims < 0) decline("batch_dims is ", batch_dims, "; nnx supports only a non-negative value here");
         return import_gather(node, batch_dims, batch_dims);
       }},
      {"OneHot", [](const source_node& node) { return import_one_hot(node, node.op.get_int("axis", -1)); }},
      {"ReverseSequence",
       [](const source_node& node) {
         return import_reverse_sequence(node, node.op.get_int("seq_dim"), node.op.get_int("batch_dim", 0));
       }},
      {"Diag",
       [](const source_node& node) {
         const value flat = make_reshape(node[0], {-1});
         return values{make_dynamic_reshape(
             set_matrix_diagonal(flat, make_scalar_like(flat, 0), make_shape(flat), make_shape(flat))[0],
             {make_shape(node[0]), make_shape(node[0])})};
       }},
  });
}

}  // namespace nnx::formats::tensorflow

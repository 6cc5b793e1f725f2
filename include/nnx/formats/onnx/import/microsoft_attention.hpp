#pragma once

#include <cmath>
#include <nnx/formats/onnx/import/attention.hpp>

/// ONNX Runtime's attention ops.
namespace nnx::formats::onnx::microsoft {

inline void require_absent_inputs(const source_node& node, size_t first_index) {
  for (size_t index = first_index; index < node.size(); ++index) {
    if (node[index]) decline("input ", index, " is present; nnx supports only the first ", first_index, " inputs");
  }
}

/// Returns whether each key is masked, broadcastable to the scores. `mask` has either a 0 for each masked key, or the
/// length of each sequence.
inline value make_key_padding_mask(value mask, value key) {
  constexpr int64_t score_rank = 4;
  if (mask.rank() == 2 || mask.rank() == 3)
    return ops::equal(make_unsqueeze(mask, make_index_range(1, 1 + score_rank - mask.rank())), 0.0);
  if (mask.rank() != 1 || mask.size(0) != key.size(0))
    decline("the mask has the shape ", mask.shape(), "; nnx supports rank 2, rank 3 and the shape [", key.size(0), "]");
  return make_range(make_dim(key, 2)) >= align_with_axis(cast_to(mask, element_type::i64), 0, score_rank);
}

/// The operands of Attention and MultiHeadAttention, with split heads.
struct multi_head_operands {
  value query;
  value key;
  value attended_values;
  value past_key;
  value past_value;
  value padding_mask;
  value bias;

  /// Returns the output, the present keys and the present values.
  values attend(const op& operation) const {
    const value present_key = append_to_past(past_key, key);
    const value present_value = append_to_past(past_value, attended_values);
    value mask = bias ? promote_to_f32(bias) : value();
    if (padding_mask) {
      builder& build = query.owner();
      const value fill_value = build.make_scalar(operation.real("mask_filter_value", -10000), element_type::f32);
      mask = add_if_present(
          where(make_key_padding_mask(padding_mask, present_key), fill_value, make_scalar_like(fill_value, 0)), mask);
    }
    const ops::attention attention{.scale = get_nonzero_scale(operation, query),
                                   .right_window = operation.get_bool("unidirectional") ? 0 : -1};
    const value query_offset = past_key ? make_dim(past_key, 2) : value();
    return {merge_heads(make(attention, {query, present_key, present_value, mask, query_offset})), present_key,
            present_value};
  }
};

/// Self-attention, including the projection of the input to queries, keys and values.
inline values import_self_attention(const source_node& node) {
  const value weights = node[1];
  const value bias = node[2];
  const value past = node[4];
  require_zero_attributes(node.op, {"do_rotary", "past_present_share_buffer"});
  require_absent_inputs(node, 6);
  const value projection = make(ops::matmul{}, {node[0], weights, bias});
  values qkv = make_all(ops::split{2, node.op.get_ints("qkv_hidden_sizes"), 3, /*even=*/true}, {projection});
  for (value& operand : qkv) operand = split_heads(operand, node.op.get_int("num_heads"));
  const values results = multi_head_operands{.query = qkv[0],
                                             .key = qkv[1],
                                             .attended_values = qkv[2],
                                             .past_key = past ? make_gather_item(past, 0, 0) : value(),
                                             .past_value = past ? make_gather_item(past, 0, 1) : value(),
                                             .padding_mask = node[3],
                                             .bias = node[5]}
                             .attend(node.op);
  if (node.required_output_count == 1) return {results[0]};
  return {results[0], make_stack({results[1], results[2]}, 0)};
}

/// Keys and values of rank 4 come from a cache. Their heads are split, and the bias does not apply to them.
inline values import_multi_head_attention(const source_node& node) {
  const value projection_bias = node[3];
  require_absent_inputs(node, 8);
  if (!node[1] || !node[2]) decline("the queries, keys or values are packed; nnx supports three separate inputs");
  const auto make_heads = [&](size_t index) {
    value x = node[index];
    if (index > 0 && x.rank() == 4) return x;
    if (projection_bias) {
      const int64_t start = static_cast<int64_t>(index) * node[0].size(2).value();
      x = x + make_slice(projection_bias, 0, start, start + x.size(2).value());
    }
    return split_heads(x, node.op.get_int("num_heads"));
  };
  return multi_head_operands{make_heads(0), make_heads(1), make_heads(2), node[6], node[7], node[4], node[5]}.attend(
      node.op);
}

/// Returns the cache of `capacity` positions that holds `past_counts` positions of `past`, then `x`, and then zeros.
inline value write_to_cache(value past, value x, value past_counts, value capacity) {
  const value past_capacity = past ? make_dim(past, 2) : x.owner().make_i64_list({0});
  const value new_count = make_dim(x, 2);
  const value positions = make_range(capacity);
  const value new_indices = ops::min(positions - past_counts, new_count) + past_capacity;
  const value indices = where(positions < past_counts, positions, new_indices);
  // Index `past_capacity + new_count` is a row of zeros.
  const value rows = make_pad(move_axis(append_to_past(past, x), 1, 2), {0, 0, 0}, {1, 0, 0});
  return move_axis(make(ops::gather_nd{1}, {rows, make_unsqueeze(indices, {2})}), 2, 1);
}

/// The cache may be a buffer that is longer than its content, and each sequence of the batch has its own length.
inline values import_group_query_attention(const source_node& node) {
  const value past_key = node[3];
  const value past_value = node[4];
  const value position_ids = node[9];
  const value attention_bias = node[10];
  require_absent_inputs(node, 11);
  require_zero_attributes(node.op, {"sliding_window_cache", "qk_output"});
  if (node.op.get_int("smooth_softmax", 0) == 1) decline("smooth_softmax is 1; nnx supports only the plain softmax");
  for (const std::string_view name : {"k_quant_type", "v_quant_type"}) node.op.get_choice(name, "NONE");
  const int64_t head_count = node.op.get_int("num_heads");
  const int64_t kv_head_count = node.op.get_int("kv_num_heads");
  values qkv;
  if (node[1]) {
    qkv = {split_heads(node[0], head_count), split_heads(node[1], kv_head_count), split_heads(node[2], kv_head_count)};
  } else {
    qkv = make_all(ops::split{1, {head_count, kv_head_count, kv_head_count}, 3},
                   {split_heads(node[0], head_count + 2 * kv_head_count)});
  }
  const value query_count = make_dim(qkv[0], 2);
  const value key_counts = make_unsqueeze(make_reshape(cast_to(node[5], element_type::i64), {-1}), {1}) + 1;
  const value max_key_count = make_reshape(cast_to(node[6], element_type::i64), {1});
  // A first prompt that is padded on the right has fewer keys than queries.
  const value past_counts = ops::max(key_counts - query_count, 0.0);
  if (node.op.get_bool("do_rotary")) {
    const value is_first_prompt = ops::equal(query_count, max_key_count);
    value positions = past_counts + make_range(query_count);
    if (position_ids)
      positions = where(is_first_prompt, positions + make_gather(make_reshape(position_ids, {-1}), 0, integers{0}),
                        position_ids);
    const ops::rotary_embedding rotate{node.op.get_bool("rotary_interleaved")};
    for (const size_t i : {0, 1})
      qkv[i] = make(rotate, {qkv[i], gather_angles(node[7], positions), gather_angles(node[8], positions)});
  }
  const value capacity = past_key ? ops::max(max_key_count, make_dim(past_key, 2)) : max_key_count;
  const value present_key = write_to_cache(past_key, qkv[1], past_counts, capacity);
  const value present_value = write_to_cache(past_value, qkv[2], past_counts, capacity);

  value mask = make_range(capacity) < align_with_axis(make_squeeze(key_counts, {1}), 0, 4);
  if (attention_bias) {
    const value bias = pad_to_key_count(attention_bias, present_key);
    mask = where(mask, bias, make_scalar_like(bias, -HUGE_VAL));
  }
  // The window size includes the query's own position.
  const int64_t window_size = node.op.get_int("local_window_size", -1);
  const ops::attention attention{.scale = get_nonzero_scale(node.op, qkv[0]),
                                 .softcap = node.op.real("softcap", 0),
                                 .left_window = window_size > 0 ? window_size - 1 : -1,
                                 .right_window = node.op.get_bool("causal", true) ? 0 : -1,
                                 .zeroes_masked_queries = window_size > 0};
  const value y = make(attention, {qkv[0], present_key, present_value, mask, make_unsqueeze(past_counts, {2, 3})});
  return {merge_heads(y), present_key, present_value};
}

/// One position is the offset of consecutive positions.
inline values import_contrib_rotary_embedding(const source_node& node) {
  value positions = node[1];
  require_zero_attributes(node.op, {"is_packed_batching"});
  const int64_t rotary_size = 2 * node[2].size(1).value();
  const int64_t declared_head_count = node.op.get_int("num_heads", 0);
  const bool is_partial = node.op.get_int("rotary_embedding_dim", 0) > 0;
  const bool has_merged_heads = node[0].rank() == 3;
  const int64_t head_count =
      is_partial || !has_merged_heads ? declared_head_count : node[0].size(2).value() / rotary_size;
  const value x = has_merged_heads ? split_heads(node[0], head_count) : node[0];
  if (positions.rank() < 2) positions = make_unsqueeze(make_range(make_dim(x, 2)) + positions, {0});
  const value y = make(ops::rotary_embedding{node.op.get_bool("interleaved")},
                       {x, gather_angles(node[2], positions), gather_angles(node[3], positions)});
  return {has_merged_heads ? merge_heads(y) : y};
}

inline void add_contrib_attention_rules(import_table& table) {
  table.add({
      {"com.microsoft.Attention", import_self_attention},
      {"com.microsoft.GroupQueryAttention", import_group_query_attention},
      {"com.microsoft.MultiHeadAttention", import_multi_head_attention},
      {"com.microsoft.RotaryEmbedding", import_contrib_rotary_embedding},
  });
}

}  // namespace nnx::formats::onnx::microsoft

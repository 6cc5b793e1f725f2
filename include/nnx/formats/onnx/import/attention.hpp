#pragma once

#include <cmath>
#include <limits>
#include <nnx/formats/onnx/import/rule.hpp>

/// Queries, keys and values have the shape [batch, heads, length, head size] here, and scores have the shape
/// [batch, heads, queries, keys].
namespace nnx::formats::onnx {

/// The reciprocal square root of the head size.
inline float get_default_scale(value query) { return static_cast<float>(1 / std::sqrt(query.size(3).value())); }

/// The attribute `scale` of an op for which 0 selects the default.
inline float get_nonzero_scale(const op& operation, value query) {
  const float scale = operation.real("scale", 0);
  return scale != 0 ? scale : get_default_scale(query);
}

/// `past` may be absent.
inline value append_to_past(value past, value x) { return past ? make_concat({past, x}, 2) : x; }

/// Masks the keys beyond the end of `bias`.
inline value pad_to_key_count(value bias, value key) {
  if (bias.size(-1) == key.size(2)) return bias;
  const value pads = make_size_list(
      key.owner(), {key.owner().make_i64_list(integers(2 * bias.rank() - 1)), make_dim(key, 2) - make_dim(bias, -1)});
  return make(ops::pad{}, {bias, pads, make_scalar_like(bias, -HUGE_VAL)});
}

/// Converts `attn_mask` to an addend for the scores. As in ONNX Runtime, the lowest finite number masks a key too.
inline value import_attention_mask(value mask, value key) {
  if (!mask) return {};
  const element_type element = kernel::get_compute_type(key.element());
  const value minus_infinity = key.owner().make_scalar(-HUGE_VAL, element);
  if (mask.element() == element_type::boolean)
    return pad_to_key_count(where(mask, make_scalar_like(minus_infinity, 0), minus_infinity), key);
  constexpr double lowest_f16 = -65504;
  double lowest = std::numeric_limits<float>::lowest();
  if (key.element() == element_type::f16) lowest = lowest_f16;
  if (key.element() == element_type::f64) lowest = std::numeric_limits<double>::lowest();
  const value bias = cast_to(mask, element);
  return pad_to_key_count(where(bias <= lowest, minus_infinity, bias), key);
}

/// The core op needs static head counts to group heads. For others, this repeats the heads of `x` at run time.
inline value match_query_heads(value x, value query) {
  if (x.size(1) == query.size(1) || (x.size(1).is_static() && query.size(1).is_static())) return x;
  return make_gather(x, 1, make_range(make_dim(query, 1)) * make_dim(x, 1) / make_dim(query, 1));
}

/// Builds the optional fourth output of Attention.
inline value make_attention_scores(const ops::attention& attention, const call& operands, int64_t output_mode) {
  if (output_mode == 0 && attention.softcap > 0) {
    decline("runtimes disagree on whether softcap=", attention.softcap,
            " applies to the scores of qk_matmul_output_mode=0");
  }
  const value scores = attention.cap_scores(attention.make_raw_scores(operands));
  if (output_mode < 2) return scores;
  if (output_mode == 2) return add_if_present(scores, attention.make_bias(operands, scores.element()));
  return attention.attend(operands, scores, [](value weights) { return weights; });
}

inline values import_attention(const source_node& node) {
  const value past_key = node[4];
  const value past_value = node[5];
  const value nonpad_kv_seqlen = node[6];
  node.set_preservation(preservation_policy::always);
  const bool has_merged_heads = node[0].rank() == 3;
  const auto make_heads = [&](value x, std::string_view head_count_name) {
    return has_merged_heads ? split_heads(x, node.op.get_int(head_count_name)) : x;
  };
  const value query = make_heads(node[0], "q_num_heads");
  const value present_key = append_to_past(past_key, make_heads(node[1], "kv_num_heads"));
  const value present_value = append_to_past(past_value, make_heads(node[2], "kv_num_heads"));

  value mask = import_attention_mask(node[3], present_key);
  value query_offset = past_key ? make_dim(past_key, 2) : value();
  if (nonpad_kv_seqlen) {
    const value key_counts = align_with_axis(nonpad_kv_seqlen, 0, 4);
    const value is_valid_key = make_range(make_dim(present_key, 2)) < key_counts;
    mask = mask ? where(is_valid_key, mask, make_scalar_like(mask, -HUGE_VAL)) : is_valid_key;
    if (!past_key) query_offset = key_counts - make_dim(query, 2);
  }
  ops::attention attention{.scale = node.op.has_attribute("scale") ? node.op.real("scale") : get_default_scale(query),
                           .softcap = node.op.real("softcap", 0),
                           .left_window = node.op.get_int("left_window_size", -1),
                           .right_window = node.op.get_int("right_window_size", -1),
                           .zeroes_masked_queries = true};
  if (node.op.get_bool("is_causal")) attention.right_window = 0;
  if (attention.left_window < 0 && attention.right_window < 0) query_offset = {};
  const values operands{query, match_query_heads(present_key, query),
                        match_query_heads(cast_to(present_value, query.element()), query), mask, query_offset};
  const value y = make(attention, operands);
  values results{has_merged_heads ? merge_heads(y) : y, present_key, present_value};

  const int64_t output_mode = node.op.get_int("qk_matmul_output_mode", 0);
  if (output_mode < 0 || output_mode > 3) fail("qk_matmul_output_mode is ", output_mode, "; expected 0 to 3");
  if (node.required_output_count > 3)
    results.push_back(
        cast_to(make_attention_scores(attention, call(node.owner(), operands), output_mode), y.element()));
  return results;
}

/// Returns the rows of a table of cosines or sines, with a unit axis for the heads. Without `positions`, the table
/// has one row for each batch index and position already.
inline value gather_angles(value table, value positions) {
  return make_unsqueeze(positions ? make_gather(table, 0, positions) : table, {1});
}

inline values import_rotary_embedding(const source_node& node) {
  const value position_ids = node[3];
  const bool has_merged_heads = node[0].rank() == 3;
  const value x = has_merged_heads ? split_heads(node[0], node.op.get_int("num_heads")) : node[0];
  const int64_t declared_size = node.op.get_int("rotary_embedding_dim", 0);
  const dim rotary_size = declared_size > 0 ? declared_size : x.size(3);
  require_same_size(node[1].size(-1) * 2, rotary_size, "the number of rotated elements and twice that of the cosines");
  const value y = make(ops::rotary_embedding{node.op.get_bool("interleaved")},
                       {x, gather_angles(node[1], position_ids), gather_angles(node[2], position_ids)});
  return {has_merged_heads ? merge_heads(y) : y};
}

/// Builds a loop over the time steps. Its state has the shape [batch, heads, key size, value size].
inline values import_linear_attention(const source_node& node) {
  const value past_state = node[3];
  const value log_decay = node[4];
  const value beta = node[5];
  const std::string update_rule = node.op.get_string("update_rule", "gated_delta");
  op::find_choice("update_rule", update_rule, "gated_delta linear gated delta");
  if (update_rule.starts_with("gated") != !!log_decay || update_rule.ends_with("delta") != !!beta)
    decline("the decay and beta inputs do not match update_rule=", update_rule);
  const int64_t kv_head_count = node.op.get_int("kv_num_heads");
  const auto make_heads = [&](value x, int64_t head_count) { return split_heads(promote_to_f32(x), head_count); };
  const value query_heads = make_heads(node[0], node.op.get_int("q_num_heads"));
  const value key_heads = make_heads(node[1], kv_head_count);
  const value value_heads = make_heads(node[2], kv_head_count);
  const value decays = log_decay ? ops::exp(make_heads(log_decay, kv_head_count)) : value();
  const value update_rates = beta ? make_heads(beta, beta.size(2).value()) : value();
  const double scale = get_nonzero_scale(node.op, query_heads);
  const value initial_state =
      past_state ? promote_to_f32(past_state)
                 : make_expand(make_scalar_like(key_heads, 0),
                               {make_shape(key_heads, 0, 2), make_dim(key_heads, 3), make_dim(value_heads, 3)});
  const values results =
      counted_loop(make_dim(query_heads, 2), {initial_state}, [&](value iteration, const values& carried) {
        const auto gather_row = [&](value x) { return make_unsqueeze(make_gather(x, 2, iteration), {2}); };
        const auto gather_column = [&](value x) { return make_unsqueeze(make_gather(x, 2, iteration), {3}); };
        value state = decays ? carried[0] * gather_column(decays) : carried[0];
        const auto make_update = [&] {
          if (!update_rates) return gather_row(value_heads);
          return gather_row(update_rates) * (gather_row(value_heads) - matrix_product(gather_row(key_heads), state));
        };
        state = state + gather_column(key_heads) * make_update();
        const value y = multiply_grouped_heads({}, gather_row(query_heads), state);
        return values{state, make_squeeze(y, {2}) * scale};
      });
  const value final_state = results[0];
  const value step_outputs = results[1];
  return {cast_to(merge_heads(move_axis(step_outputs, 0, 2)), node[0].element()),
          cast_to(final_state, (past_state ? past_state : node[0]).element())};
}

inline void add_attention_rules(import_table& table) {
  table.add({
      {"Attention", import_attention},
      {"RotaryEmbedding", import_rotary_embedding},
      {"LinearAttention", import_linear_attention},
  });
}

}  // namespace nnx::formats::onnx

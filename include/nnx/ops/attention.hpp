#pragma once

#include <cmath>
#include <nnx/ops/matmul.hpp>
#include <nnx/ops/normalization.hpp>
#include <nnx/support/function_ref.hpp>
#include <string_view>

namespace nnx {
namespace detail {

/// Converts [batch, length, heads * head size] to [batch, heads, length, head size].
inline value split_heads(value x, int64_t head_count) {
  check_operand_rank(x.known(), 3, "an attention input");
  if (head_count <= 0) fail("the number of heads is ", head_count, "; expected a positive number");
  return make_transpose(make_dynamic_reshape(x, {make_shape(x, 0, 2), head_count, make_dim(x, 2) / head_count}),
                        {0, 2, 1, 3});
}

/// The inverse of `split_heads`.
inline value merge_heads(value x) {
  return make_dynamic_reshape(make_transpose(x, {0, 2, 1, 3}),
                              {make_dim(x, 0), make_dim(x, 2), make_dim(x, 1) * make_dim(x, 3)});
}

/// The number of query heads that share each head of `key`. It is 1 if the head axes merely broadcast.
inline int64_t get_head_group_size(const tensor_type& query, const tensor_type& key) {
  if (query.rank() < 3 || key.rank() < 3) return 1;
  const dim& query_heads = query.size(-3);
  const dim& key_heads = key.size(-3);
  if (!query_heads.is_static() || !key_heads.is_static() || query_heads == 1 || query_heads == key_heads) return 1;
  const auto group_size = divide_exactly(query_heads, key_heads);
  if (!group_size)
    fail("there are ", query_heads, " query heads; expected a multiple of the ", key_heads, " key and value heads");
  return group_size->value();
}

/// Repeats each head of `x`, which is [batch..., heads, length, head size], `count` times in a row.
inline value repeat_heads(value x, int64_t count) {
  if (count == 1) return x;
  const value repeated = make_expand(make_unsqueeze(x, {-3}), {make_shape(x, 0, -2), count, make_shape(x, -2)});
  return make_dynamic_reshape(repeated, {make_shape(x, 0, -3), make_dim(x, -3) * count, make_shape(x, -2)});
}

/// Multiplies each head of `a` with the head of `b` that its group shares. The heads of one group become rows of one
/// product, so `b` is not copied and the rank does not grow.
inline value multiply_grouped_heads(const ops::matmul& product, value a, value b) {
  const int64_t group_size = get_head_group_size(a.known(), b.known());
  if (group_size == 1) return make(product, {a, b});
  const value rows =
      make_dynamic_reshape(a, {make_shape(a, 0, -3), make_dim(b, -3), make_dim(a, -2) * group_size, make_dim(a, -1)});
  const value y = make(product, {rows, b});
  return make_dynamic_reshape(y, {make_shape(y, 0, -3), make_shape(a, -3, -1), make_dim(y, -1)});
}

}  // namespace detail

namespace ops {

/// `attention(query, key, value, mask?, query_offset?)` is `softmax(scale * query * transpose(key) + mask) * value`.
/// The first three operands have one floating-point type, which is also that of the output.
///
/// - `query`: [batch..., heads, queries, key size]
/// - `key`: [batch..., key heads, keys, key size]
/// - `value`: [batch..., key heads, keys, value size]
/// - `mask`: a floating-point addend, or a boolean that is false for each masked key. It broadcasts to the scores,
///   which are [batch..., heads, queries, keys].
/// - `query_offset`: the `i64` position of the first query among the keys, for the windows. It broadcasts to [batch...,
///   heads, 1, 1], and is 0 by default. With a KV cache, it is the length of the past.
///
/// The output is [batch..., heads, queries, value size]. The axes before the last two broadcast as in `matmul`. In
/// addition, a static `heads` may be a multiple of `key heads`; consecutive query heads then share one key head.
struct attention {
  static constexpr std::string_view name = "attention";
  /// The factor of the scores.
  float scale = 1;
  /// If positive, the scaled scores become `softcap * tanh(scores / softcap)` before the mask is added.
  float softcap = 0;
  /// How many keys before its own position a query attends to. A negative number is no limit.
  int64_t left_window = -1;
  /// How many keys after its own position a query attends to, so 0 is causal attention. A negative number is no limit.
  int64_t right_window = -1;
  /// Whether a query gives zeros if all of its keys are masked by false or minus infinity. Otherwise its result is
  /// unspecified, and is NaN or zeros in practice.
  bool zeroes_masked_queries = false;

  void attributes(attribute_visitor& visit) {
    visit("scale", scale)("softcap", softcap)("left_window", left_window)("right_window", right_window);
    visit("zeroes_masked_queries", zeroes_masked_queries);
  }

  dim count_macs(const operands& in, const fact& output) const {
    const dim query_count = product(std::span(output.shape()).first(output.rank() - 1));
    return query_count * in[1].size(-2) * (in[1].size(-1) + in[2].size(-1));
  }

  /// Builds the scaled product of the queries and the keys, in at least 32 bits.
  value make_raw_scores(const call& in) const {
    const value query = promote_to_f32(in[0]);
    return multiply_grouped_heads(matmul{.transpose_b = true}, scale == 1 ? query : query * scale,
                                  promote_to_f32(in[1]));
  }

  /// Applies `softcap`.
  value cap_scores(value scores) const { return softcap > 0 ? tanh(scores / softcap) * softcap : scores; }

  /// Combines the mask and the windows into one addend of type `element`. Returns no value if there are none.
  value make_bias(const call& in, element_type element) const {
    const value mask = in[3];
    const bool has_boolean_mask = mask && mask.element() == element_type::boolean;
    value is_attended = make_window_mask(in);
    if (has_boolean_mask) is_attended = is_attended ? logical_and(mask, is_attended) : mask;
    const value addend = mask && !has_boolean_mask ? cast_to(mask, element) : value();
    if (!is_attended) return addend;
    builder& build = in.owner();
    const value bias = where(is_attended, build.make_scalar(0, element), build.make_scalar(-HUGE_VAL, element));
    return addend ? addend + bias : bias;
  }

  /// Whether the only mask is the lower triangle, as the `causal` attribute of a target's op defines it.
  bool is_causal_only(const call& in) const { return right_window == 0 && left_window < 0 && !in[3] && !in[4]; }

  /// A bias whose softmax is never NaN, and the factor that then zeroes the queries without a key.
  struct guarded_bias {
    /// Omitted if there is no mask.
    value bias;
    /// Omitted if no query needs zeroing.
    value has_key;
  };

  /// Applies `zeroes_masked_queries` to the result of `make_bias`. It reads only the bias, so layers can share it.
  guarded_bias make_guarded_bias(const call& in, element_type element) const {
    const value bias = make_bias(in, element);
    // A right window alone never masks the first key.
    if (!bias || !zeroes_masked_queries || (!in[3] && !in[4] && left_window < 0)) return {bias, {}};
    const value rows = unsqueeze_to_rank(bias, 1);
    const value has_key = reduced(reducer::sum, cast_to(rows > -HUGE_VAL, element), {-1}) > 0;
    return {where(has_key, rows, make_scalar_like(rows, 0)), cast_to(has_key, element)};
  }

  /// Builds the softmax of `scores` plus the bias, and then calls `apply_weights` on it.
  value attend(const call& in, value scores, function_ref<value(value)> apply_weights) const {
    const auto [bias, has_key] = make_guarded_bias(in, scores.element());
    const value y = apply_weights(make(softmax{scores.axis(-1)}, {bias ? scores + bias : scores}));
    return has_key ? y * has_key : y;
  }

  values decompose(const call& in) const {
    const value attended_values = promote_to_f32(in[2]);
    const auto apply_weights = [&](value weights) { return multiply_grouped_heads({}, weights, attended_values); };
    return {cast_to(attend(in, cap_scores(make_raw_scores(in)), apply_weights), in[0].element())};
  }

  facts infer(const operands& in) const {
    const element_type element = get_common_element_type(in, 0, 3);
    if (!is_float(element)) decline("attention: the input type is ", element, "; expected a floating-point type");
    for (size_t i = 0; i < 3; ++i) {
      if (in[i].rank() < 2) fail("attention: input ", i, " has rank ", in[i].rank(), "; expected at least 2");
    }
    require_same_size(in[0].size(-1), in[1].size(-1), "attention: the sizes of the queries and the keys");
    require_same_size(in[1].size(-2), in[2].size(-2), "attention: the numbers of keys and values");
    dims shape(in[0].shape().begin(), in[0].shape().end() - 2);
    for (size_t i = 1; i < 3; ++i) {
      dims batch(in[i].shape().begin(), in[i].shape().end() - 2);
      if (get_head_group_size(in[0], in[i]) > 1) batch.back() = 1;
      shape = broadcast_shapes(shape, batch);
    }
    shape.push_back(in[0].size(-2));
    shape.push_back(in[1].size(-2));
    if (in.has(3) && !are_compatible({element, broadcast_shapes(shape, in[3].shape())}, {element, shape}))
      fail("attention: the mask shape ", in[3].shape(), " does not broadcast to the shape of the scores, ", shape);
    shape.back() = in[2].size(-1);
    return {{element, std::move(shape)}};
  }

 private:
  /// Whether each key is inside each query's window. Returns no value if there is no window.
  value make_window_mask(const call& in) const {
    if (left_window < 0 && right_window < 0) return {};
    const value key_positions = make_range(make_dim(in[1], -2));
    value query_positions = make_unsqueeze(make_range(make_dim(in[0], -2)), {1});
    if (const value query_offset = in[4]) query_positions = query_positions + query_offset;
    const auto shift_queries = [&](int64_t count) { return count == 0 ? query_positions : query_positions + count; };
    if (left_window < 0) return key_positions <= shift_queries(right_window);
    const value is_inside_left = key_positions >= shift_queries(-left_window);
    return right_window < 0 ? is_inside_left
                            : logical_and(is_inside_left, key_positions <= shift_queries(right_window));
  }
};

/// `rotary_embedding(x, cosines, sines)` treats pairs of elements on the last axis of `x` as complex numbers, and
/// rotates each by an angle. The operands have one floating-point type. The last axis of `cosines` and `sines` has one
/// element for each pair, and their other axes broadcast to those of `x`. Elements of `x` beyond the pairs are copied.
/// The output has the type and shape of `x`.
struct rotary_embedding {
  static constexpr std::string_view name = "rotary_embedding";
  /// Whether adjacent elements form a pair. Otherwise the first half has the real parts and the second the imaginary.
  bool interleaved = false;

  void attributes(attribute_visitor& visit) { visit("interleaved", interleaved); }

  facts infer(const operands& in) const {
    require_same_size(in[1].size(-1), in[2].size(-1), "rotary_embedding: the numbers of cosines and sines");
    const dim copied_count = in[0].size(-1) - in[1].size(-1) * 2;
    if (copied_count.is_static() && copied_count.value() < 0)
      fail("rotary_embedding: there are ", in[1].size(-1), " angles for a last axis of size ", in[0].size(-1));
    return same_float_type(in);
  }

  /// The form for halves is the one that runtimes recognize and fuse.
  values decompose(const call& in) const {
    const value cosines = in[1];
    const value sines = in[2];
    const int64_t pair_count = cosines.size(-1).value();
    const bool is_partial = in[0].size(-1) != 2 * pair_count;
    const value x = is_partial ? make_slice(in[0], -1, 0, 2 * pair_count) : in[0];
    value y;
    if (interleaved) {
      const value real = make_slice(x, -1, 0, slice_to_end, 2);
      const value imaginary = make_slice(x, -1, 1, slice_to_end, 2);
      const values rotated{real * cosines - imaginary * sines, real * sines + imaginary * cosines};
      y = make_dynamic_reshape(make_stack(rotated, x.rank()), {make_shape(x)});
    } else {
      const value negated_imaginary = -make_slice(x, -1, pair_count, slice_to_end);
      const value turned = make_concat({negated_imaginary, make_slice(x, -1, 0, pair_count)}, -1);
      const value cosine_term = x * make_concat({cosines, cosines}, -1);
      y = cosine_term + turned * make_concat({sines, sines}, -1);
    }
    return {is_partial ? make_concat({y, make_slice(in[0], -1, 2 * pair_count, slice_to_end)}, -1) : y};
  }
};

}  // namespace ops
}  // namespace nnx

#pragma once

#include <algorithm>
#include <nnx/formats/onnx/import/rule.hpp>
#include <nnx/graph/name_index.hpp>
#include <nnx/ops/lookup.hpp>

/// Ops that look integers up in a table among their attributes.
namespace nnx::formats::onnx {

inline values import_label_encoder(const source_node& node) {
  const op& operation = node.op;
  const auto get_list = [&](std::string_view prefix) {
    if (const std::string name = cat(prefix, "_tensor"); operation.has_attribute(name))
      return operation.get_tensor(name);
    if (const std::string name = cat(prefix, "_int64s"); operation.has_attribute(name))
      return tensor::list(operation.get_ints(name));
    if (const std::string name = cat(prefix, "_floats"); operation.has_attribute(name))
      return tensor::list(operation.get_floats(name));
    decline("the ", prefix, " of the LabelEncoder are strings; nnx supports tables from signed integers to numbers");
  };
  const tensor keys = get_list("keys");
  const tensor entries = get_list("values");
  // Exporters also write the defaults of the other value types.
  const tensor default_float = tensor::scalar(operation.real("default_float", -0.0F));
  const tensor default_integer = tensor::scalar(operation.get_int("default_int64", -1));
  operation.get_string("default_string", "");
  tensor default_value = is_float(entries.element()) ? default_float : default_integer;
  if (operation.has_attribute("default_tensor")) default_value = operation.get_tensor("default_tensor");
  builder& build = node.owner();
  return {make_lookup(node[0], keys, build.constant(entries),
                      cast_to(reshape_to_scalar(build.constant(default_value)), entries.element()))};
}

/// The n-grams of a TfIdfVectorizer as a trie. State 0 is the empty prefix, and state 1 is any prefix of no n-gram.
class ngram_trie {
 public:
  /// Adds the n-grams with `min_length` to `max_length` tokens. Every other prefix counts toward `unused_column`.
  ngram_trie(const op& operation, int64_t min_length, int64_t max_length, int64_t unused_column)
      : columns_(2, unused_column) {
    const integers pool = operation.get_ints("pool_int64s");
    const integers ngram_columns = operation.get_ints("ngram_indexes");
    integers starts = operation.get_ints("ngram_counts");
    starts.push_back(std::ssize(pool));
    tokens_ = sort_integers(pool);
    tokens_.erase(std::unique(tokens_.begin(), tokens_.end()), tokens_.end());
    size_t ngram_index = 0;
    for (int64_t length = 1; length < std::ssize(starts); ++length) {
      const int64_t begin = starts[length - 1];
      const int64_t end = starts[length];
      if (begin < 0 || end < begin || end > std::ssize(pool) || (end - begin) % length != 0)
        fail("ngram_counts gives the range [", begin, ", ", end, ") for the n-grams of length ", length);
      for (int64_t first = begin; first < end; first += length, ++ngram_index) {
        if (length < min_length || length > max_length) continue;
        int64_t state = 0;
        for (int64_t i = first; i < first + length; ++i) state = add_transition(state, pool[i]);
        columns_[state] = ngram_columns[ngram_index];
        if (columns_[state] < 0) fail("ngram_indexes has the negative element ", columns_[state]);
      }
    }
  }

  /// Replaces each token by its index among the tokens of the pool, or by the count of those.
  value make_token_indices(value x) const {
    return make_lookup(x, tensor::list(tokens_), x.owner().make_i64_list(make_index_range(0, get_token_count())),
                       make_scalar_like(x, static_cast<double>(get_token_count())));
  }
  value make_next_states(value states, value token_indices) const {
    return make_lookup(states * (get_token_count() + 1) + token_indices, tensor::list(transition_keys_),
                       states.owner().make_i64_list(make_index_range(2, std::ssize(columns_))),
                       make_scalar_like(states, 1));
  }
  value make_columns(value states) const { return make_gather(states.owner().make_i64_list(columns_), 0, states); }
  int64_t get_token_count() const { return std::ssize(tokens_); }

 private:
  int64_t add_transition(int64_t state, int64_t token) {
    const int64_t key = state * (get_token_count() + 1) + (std::ranges::lower_bound(tokens_, token) - tokens_.begin());
    const auto [next_state, is_new] = next_states_.emplace(to_text(key), columns_.size());
    if (is_new) {
      transition_keys_.push_back(key);
      columns_.push_back(int64_t{columns_[0]});
    }
    return static_cast<int64_t>(next_state);
  }

  /// Sorted.
  integers tokens_;
  /// The output column of each state.
  integers columns_;
  /// For each state from 2 on, the combination of the state and the token that lead to it.
  integers transition_keys_;
  name_index next_states_;
};

/// Reorders the weights of the n-grams by their output columns.
inline vec<float> get_column_weights(const vec<float>& weights, const integers& ngram_columns, int64_t column_count) {
  if (weights.size() != ngram_columns.size())
    fail("there are ", count_of(weights.size(), "weight"), "; expected ", ngram_columns.size(),
         ", one for each n-gram");
  vec<float> column_weights(check_list_length(column_count));
  for (size_t i = 0; i < weights.size(); ++i) column_weights[ngram_columns[i]] = weights[i];
  for (size_t i = 0; i < weights.size(); ++i) {
    if (column_weights[ngram_columns[i]] != weights[i])
      decline("n-grams with different weights share the output column ", ngram_columns[i]);
  }
  return column_weights;
}

/// Walks the trie from every position at once, for each skip count, and counts the states that it reaches.
inline values import_tf_idf_vectorizer(const source_node& node) {
  constexpr int64_t max_lookup_count = 256;
  if (node.op.has_attribute("pool_strings")) decline("the pool has strings; nnx supports only pool_int64s");
  const int64_t min_length = node.op.get_int("min_gram_length");
  const int64_t max_length = node.op.get_int("max_gram_length");
  const int64_t max_skip_count = max_length > 1 ? node.op.get_int("max_skip_count") : 0;
  const integers ngram_columns = node.op.get_ints("ngram_indexes");
  if (min_length < 1 || max_length < min_length || node.op.get_int("max_skip_count") < 0 || ngram_columns.empty()) {
    fail("the n-gram lengths are ", min_length, " to ", max_length, ", max_skip_count is ", max_skip_count,
         " and there are ", ngram_columns.size(), " ngram_indexes; expected positive lengths and at least one index");
  }
  if (max_skip_count >= max_lookup_count / max_length) {
    decline("max_gram_length=", max_length, " with max_skip_count=", max_skip_count, " needs more than ",
            max_lookup_count, " lookups");
  }
  const int64_t column_count = checked_add(std::ranges::max(ngram_columns), 1);
  const ngram_trie trie(node.op, min_length, max_length, column_count);
  const value tokens = trie.make_token_indices(cast_to(unsqueeze_to_rank(node[0], 2), element_type::i64));
  const value padded_tokens = make_pad(tokens, {0}, {(max_length - 1) * (max_skip_count + 1)}, pad_mode::constant,
                                       make_scalar_like(tokens, static_cast<double>(trie.get_token_count())));
  const value first_states = trie.make_next_states(make_scalar_like(tokens, 0), tokens);
  values columns{trie.make_columns(first_states)};
  for (int64_t stride = 1; stride <= max_skip_count + 1; ++stride) {
    value states = first_states;
    for (int64_t offset = stride; offset < max_length * stride; offset += stride) {
      states = trie.make_next_states(states, make_slice(padded_tokens, 1, offset, make_dim(tokens, 1) + offset));
      columns.push_back(trie.make_columns(states));
    }
  }
  const value indices = make_concat(columns, 1);
  const value zero = node.owner().make_scalar(0, element_type::f32);
  const value counts = make(ops::scatter_elements{1, scatter_reduction::add},
                            {make_expand(zero, {make_dim(tokens, 0), column_count + 1}), indices,
                             make_expand(zero + 1, {make_shape(indices)})});
  value y = make_slice(counts, 1, 0, column_count);
  enum class weighting : std::uint8_t { tf, idf, tf_idf };
  const auto mode = static_cast<weighting>(node.op.get_choice("mode", "TF IDF TFIDF"));
  const vec<float> weights = node.op.get_floats("weights");
  if (mode == weighting::idf) y = ops::min(y, 1.0);
  if (mode != weighting::tf && !weights.empty())
    y = y * node.owner().constant(tensor::list(get_column_weights(weights, ngram_columns, column_count)));
  return {node[0].rank() < 2 ? make_squeeze(y, {0}) : y};
}

inline void add_lookup_rules(import_table& table) {
  table.add({{"ai.onnx.ml.LabelEncoder", import_label_encoder}, {"TfIdfVectorizer", import_tf_idf_vectorizer}});
}

}  // namespace nnx::formats::onnx

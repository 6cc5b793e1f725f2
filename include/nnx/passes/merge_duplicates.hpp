#pragma once

#include <bit>
#include <boost/container_hash/hash.hpp>
#include <nnx/ops/foreign.hpp>
#include <nnx/ops/random.hpp>
#include <nnx/passes/pass.hpp>
#include <nnx/support/function_ref.hpp>
#include <unordered_map>

namespace nnx {

/// Common subexpression elimination. It merges equal constants, equal ops on the same inputs, and values that hold
/// equal lists of symbolic sizes.
struct merge_duplicates {
  using dialect = core_traits;
  static constexpr std::string_view name = "merge_duplicates";

  bool operator()(core_graph& model) const {
    bool changed = false;
    for_each_graph(model, [&](core_graph& scope) { changed |= merge_nodes(scope); });
    return changed;
  }

 private:
  /// A chained hash table of node ids, which does not allocate for each node.
  class node_table {
   public:
    explicit node_table(node_id node_count)
        : bucket_heads_(std::bit_ceil(2 * size_t{node_count}), value_id::no_node), entries_(node_count) {}

    void insert(size_t hash, node_id id) { entries_[id] = {hash, std::exchange(bucket_heads_[get_bucket(hash)], id)}; }

    /// Returns `value_id::no_node` if no node has `hash` and satisfies `matches`.
    node_id find(size_t hash, detail::function_ref<bool(node_id)> matches) const {
      node_id id = bucket_heads_[get_bucket(hash)];
      while (id != value_id::no_node && (entries_[id].hash != hash || !matches(id))) id = entries_[id].next;
      return id;
    }

   private:
    struct entry {
      size_t hash;
      node_id next;
    };

    size_t get_bucket(size_t hash) const {
      constexpr size_t fibonacci_multiplier = 0x9e3779b97f4a7c15U;  // 2^64 divided by the golden ratio
      return ((hash * fibonacci_multiplier) >> 32U) & (bucket_heads_.size() - 1);
    }

    vec<node_id> bucket_heads_;
    vec<entry> entries_;
  };

  /// Maps the hash of a sample to the first large constant with that sample, until that constant is hashed in full.
  using sample_index = std::unordered_map<size_t, node_id>;

  static bool merge_nodes(core_graph& scope) {
    node_table unique_nodes(scope.size());
    sample_index samples;
    vec<node_id> duplicates;
    for (const node_id id : scope.nodes()) {
      const core_node& node = scope[id];
      const auto hash = node.kind == role::constant ? hash_constant(scope, id, samples, unique_nodes) : hash_op(node);
      if (!hash) continue;
      const node_id original = unique_nodes.find(*hash, [&](node_id other) { return are_equal(scope[other], node); });
      if (original == value_id::no_node) {
        unique_nodes.insert(*hash, id);
        continue;
      }
      for (std::uint32_t i = 0; i < node.outputs.size(); ++i) scope.replace_uses({id, i}, {original, i});
      duplicates.push_back(id);
    }
    for (const node_id id : duplicates) scope.erase_with_dead_producers(id);
    scope.compact();
    return !duplicates.empty();
  }

  /// Hashes the shape of `content`, and `bytes`, which are its data or a sample of it.
  static size_t hash_tensor(const tensor& content, const blob& bytes) {
    size_t hash = boost::hash_range(content.shape().begin(), content.shape().end());
    for (size_t offset = 0; offset < bytes.size(); offset += detail::stream_block_size) {
      const blob block = bytes.slice(offset, std::min(detail::stream_block_size, bytes.size() - offset));
      boost::hash_combine(hash, std::hash<std::string_view>{}(block.text()));
      block.release_pages();
    }
    return hash;
  }

  static size_t hash_tensor(const tensor& content) { return hash_tensor(content, content.bytes()); }

  /// Returns nothing if the constant cannot be a duplicate of an earlier one. A large constant is read in full only if
  /// a sample from its middle matches that of another constant.
  static std::optional<size_t> hash_constant(const core_graph& scope, node_id id, sample_index& samples,
                                             node_table& unique_nodes) {
    constexpr size_t sample_size = 1024;
    const tensor& content = scope[id].outputs[0].known.constant;
    if (content.bytes().is_lazy() || content.is_sequence()) return std::nullopt;
    if (content.byte_size() <= sample_size) return hash_tensor(content);
    const blob sample = content.bytes().slice((content.byte_size() - sample_size) / 2, sample_size).clone();
    const auto [entry, is_new] = samples.emplace(hash_tensor(content, sample), id);
    if (is_new) return std::nullopt;
    if (const node_id earlier = std::exchange(entry->second, value_id::no_node); earlier != value_id::no_node)
      unique_nodes.insert(hash_tensor(scope[earlier].outputs[0].known.constant), earlier);
    return hash_tensor(content);
  }

  static bool has_symbolic_elements(const core_node& node) {
    return node.outputs.size() == 1 && node.outputs[0].known.symbolic_elements;
  }

  /// Returns nothing for a node that must not be merged.
  static std::optional<size_t> hash_op(const core_node& node) {
    if (node.kind != role::op || !node.bodies.empty() || node.op.as<ops::foreign>() != nullptr ||
        detail::is_random(node))
      return std::nullopt;
    if (has_symbolic_elements(node)) {
      size_t hash = node.outputs[0].known.rank();
      for (const dim& size : *node.outputs[0].known.symbolic_elements) boost::hash_combine(hash, size.key());
      return hash;
    }
    size_t hash = std::hash<std::string_view>{}(node.op.name());
    for (const value_id input : node.inputs) boost::hash_combine(hash, input.key());
    for (const std::string& attribute : node.op.attributes()) boost::hash_combine(hash, attribute);
    return hash;
  }

  static bool are_equal(const core_node& a, const core_node& b) {
    if (a.kind != b.kind || a.outputs.size() != b.outputs.size()) return false;
    const fact& a_info = a.outputs[0].known;
    const fact& b_info = b.outputs[0].known;
    if (a.kind == role::constant) return are_identical(a_info.constant, b_info.constant);
    if (has_symbolic_elements(a) && has_symbolic_elements(b)) {
      return a_info.element == b_info.element && a_info.shape() == b_info.shape() &&
             *a_info.symbolic_elements == *b_info.symbolic_elements;
    }
    return a.inputs == b.inputs && a.op.is_equivalent_to(b.op);
  }
};

}  // namespace nnx

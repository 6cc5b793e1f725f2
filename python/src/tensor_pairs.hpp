#pragma once

#include <nnx/eval/verify.hpp>

/// Finds the intermediate tensors that two models have in common, by their names.
namespace nnx::python {

using namespace detail;

/// A value of the source, and its counterpart in the target.
using value_pair = std::array<value_id, 2>;

/// Whether a writer may have made the name up from its op, as in `transpose_3`. PyTorch names tensors that way too.
inline bool may_be_generated_name(const core_graph& model, value_id value) {
  const auto get_stem = [](const std::string& text) {
    const std::string normalized = to_lower_case(normalize_port_name(text));
    return normalized.substr(0, normalized.find_last_not_of("0123456789") + 1);
  };
  return model[value.node].source && get_stem(model[value].name) == get_stem(model[value.node].source->op);
}

/// The results of ops, in topological order.
inline value_ids list_named_tensors(const core_graph& model) {
  value_ids named;
  for (const node_id id : model.ops()) {
    for (value_id value{id, 0}; value.port < model[id].outputs.size(); ++value.port) {
      if (!model[value].name.empty() && model[value].known.is_tensor()) named.push_back(value);
    }
  }
  return named;
}

/// For each node, one more than the index of the last of `pairs` that it depends on, or 0.
inline vec<size_t> find_last_dependencies(const core_graph& model, const vec<value_pair>& pairs, size_t side) {
  vec<size_t> own_positions(model.size());
  for (size_t i = 0; i < pairs.size(); ++i) own_positions[pairs[i][side].node] = i + 1;
  vec<size_t> positions(model.size());
  for (const node_id id : model.ops()) {
    for (const value_id input : model[id].inputs) {
      if (input) positions[id] = std::max({positions[id], positions[input.node], own_positions[input.node]});
    }
  }
  return positions;
}

/// Returns the pairs in the source's topological order. A name that may be generated could be a coincidence, so it
/// must be identical, and follow the same tensor in both models.
inline vec<value_pair> match_tensors(const core_graph& source, const core_graph& target) {
  std::map<std::string, value_ids> by_normalized_name;
  std::map<std::string, value_id> by_generated_name;
  for (const value_id value : list_named_tensors(target)) {
    if (may_be_generated_name(target, value)) {
      by_generated_name[target[value].name] = value;
    } else {
      by_normalized_name[normalize_port_name(target[value].name)].push_back(value);
    }
  }
  std::map<std::string, size_t> source_name_counts;
  for (const value_id value : list_named_tensors(source)) ++source_name_counts[normalize_port_name(source[value].name)];

  vec<value_pair> pairs;
  vec<value_pair> uncertain_pairs;
  for (const value_id value : list_named_tensors(source)) {
    const std::string key = normalize_port_name(source[value].name);
    for (const value_id match : by_normalized_name[key]) {
      const bool is_unique = by_normalized_name[key].size() == 1 && source_name_counts[key] == 1;
      if (is_unique || target[match].name == source[value].name) pairs.push_back({value, match});
    }
    if (const auto entry = by_generated_name.find(source[value].name); entry != by_generated_name.end())
      uncertain_pairs.push_back({value, entry->second});
  }
  const vec<size_t> in_source = find_last_dependencies(source, pairs, 0);
  const vec<size_t> in_target = find_last_dependencies(target, pairs, 1);
  for (const value_pair& pair : uncertain_pairs) {
    if (in_source[pair[0].node] == in_target[pair[1].node]) pairs.push_back(pair);
  }
  std::ranges::sort(pairs, {}, [](const value_pair& pair) { return pair[0].key(); });
  return pairs;
}

}  // namespace nnx::python

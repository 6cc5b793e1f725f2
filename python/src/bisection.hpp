#pragma once

#include <nnx/eval/npz.hpp>
#include <set>

#include "runtime_model.hpp"
#include "tensor_pairs.hpp"

/// Finds the first tensor on which two models differ in their runtimes.
namespace nnx::python {

/// A model, and the inputs on which it differs from the other.
struct model_call {
  const runtime_model* model = nullptr;
  named_tensors feeds{};
};

struct divergence {
  /// The source's name for the tensor.
  std::string tensor_name;
  std::string difference;
  /// For the source and for the target: the nodes that compute the tensor from tensors that agree.
  std::array<vec<std::string>, 2> node_descriptions{};
};

/// Transposes `expected` to match `actual`, since a conversion may change the layout of any tensor. If no layout
/// agrees, returns the first that has the right shape. Returns nothing if none has.
inline std::optional<tensor> align_layout(const tensor& expected, const tensor& actual, double norm_tolerance) {
  constexpr int64_t max_searched_rank = 6;
  const auto squeeze_axes = [](const tensor& content) {
    integers shape = content.shape();
    shape.erase_if([](int64_t size) { return size == 1; });
    return content.with_shape(shape);
  };
  const tensor squeezed = squeeze_axes(expected);
  const integers required_shape = squeeze_axes(actual).shape();
  integers permutation = make_index_range(0, squeezed.rank());
  std::optional<tensor> first_match;
  do {
    if (permute(squeezed.shape(), permutation) != required_shape) continue;
    tensor aligned = kernel::transpose(squeezed, permutation).with_shape(actual.shape());
    if (!describe_difference(actual, aligned, norm_tolerance)) return aligned;
    if (!first_match) first_match = aligned;
  } while (squeezed.rank() <= max_searched_rank && std::next_permutation(permutation.begin(), permutation.end()));
  return first_match;
}

/// Bisects over the tensors that have the same name in both models. Each step runs both models up to one of them.
class bisection {
 public:
  bisection(const model_call& source, const model_call& target, const port& source_output, const port& target_output)
      : calls_{source, target},
        views_{dequantized_view(get_graph(source_side)), dequantized_view(get_graph(target_side))},
        norm_tolerance_(
            std::max({get_norm_tolerance(get_graph(source_side)), get_norm_tolerance(get_graph(target_side)),
                      get_weight_tolerance(get_graph(source_side), get_graph(target_side))})) {
    for (const value_pair& values : match_tensors(get_graph(source_side), get_graph(target_side))) {
      if (values[source_side].node >= source_output.value.node) break;
      add_pair({{get_graph(source_side)[values[source_side]].name, get_graph(target_side)[values[target_side]].name},
                values});
    }
    add_pair({{source_output.name, target_output.name}, {source_output.value, target_output.value}});
    first_index_ = pairs_.size() - 1;
  }

  /// Returns nothing if the outputs do not differ once the models are cut at them.
  std::optional<divergence> run() {
    if (compare_pair(first_index_) != comparison::differs) return std::nullopt;
    // An op such as a ReLU can hide a difference from one path, so the tensors that the result reads are checked too.
    for (size_t previous_index = pairs_.size(); first_index_ < previous_index;) {
      narrow_to_first_difference();
      previous_index = first_index_;
      regions_ = {trace_region(source_side, previous_index), trace_region(target_side, previous_index)};
    }
    const tensor_pair& first = pairs_[first_index_];
    return divergence{first.names[source_side],
                      first.difference,
                      {regions_[source_side].node_descriptions, regions_[target_side].node_descriptions}};
  }

  /// Call it after `run` has found a tensor.
  void save_reproducer(const std::filesystem::path& directory) const {
    std::filesystem::create_directories(directory);
    const tensor_pair& first = pairs_[first_index_];
    const auto is_reproduced = [&](const tensor& result) {
      return describe_difference(dequantize(first, target_side, result), first.expected, norm_tolerance_).has_value();
    };
    runtime_model::subgraph_call call = save_subgraph(target_side, regions_[target_side].inputs, directory);
    // A fault of the runtime's optimizer may depend on the nodes before the region.
    if (!is_reproduced(call.result)) call = save_subgraph(target_side, {}, directory);
    write_npz({{first.names[target_side], first.expected}}, directory / "expected.npz");
    write_npz({{first.names[target_side], dequantize(first, target_side, call.result)}}, directory / "actual.npz");
    if (calls_[source_side].model->can_write_subgraphs())
      save_subgraph(source_side, regions_[source_side].inputs, directory);
  }

 private:
  static constexpr size_t source_side = 0;
  static constexpr size_t target_side = 1;

  enum class comparison : std::uint8_t { pending, agrees, differs, unavailable };

  /// One tensor of each model.
  struct tensor_pair {
    std::array<std::string, 2> names;
    value_pair values;
    comparison status = comparison::pending;
    std::array<tensor, 2> contents{};
    /// The source's tensor as real numbers, in the target's layout.
    tensor expected{};
    std::string difference{};
  };

  /// The nodes of one model between a tensor and the nearest tensors before it that agree.
  struct region {
    named_tensors inputs;
    vec<std::string> node_descriptions;
  };

  const core_graph& get_graph(size_t side) const { return calls_[side].model->get_graph(); }

  tensor dequantize(const tensor_pair& pair, size_t side, const tensor& content) const {
    return views_[side].dequantize(pair.values[side], content);
  }

  void add_pair(tensor_pair pair) {
    for (const size_t side : {source_side, target_side}) pair_indices_[side][pair.values[side].key()] = pairs_.size();
    pairs_.push_back(std::move(pair));
  }

  comparison compare_pair(size_t index) {
    tensor_pair& pair = pairs_[index];
    if (pair.status != comparison::pending) return pair.status;
    try {
      for (const size_t side : {source_side, target_side})
        pair.contents[side] = calls_[side].model->fetch_tensor(pair.names[side], calls_[side].feeds);
    } catch (const error&) {
      // Not every tensor can be an output in every runtime.
      throw_if_stopped();
      return pair.status = comparison::unavailable;
    }
    const tensor expected = dequantize(pair, source_side, pair.contents[source_side]);
    const tensor actual = dequantize(pair, target_side, pair.contents[target_side]);
    const std::optional<tensor> aligned = align_layout(expected, actual, norm_tolerance_);
    const bool is_reshaped = !aligned && expected.element_count() == actual.element_count();
    if (is_reshaped || is_float(expected.element()) != is_float(actual.element()))
      return pair.status = comparison::unavailable;
    pair.expected = aligned.value_or(expected);
    pair.difference = describe_difference(actual, pair.expected, norm_tolerance_).value_or("");
    return pair.status = pair.difference.empty() ? comparison::agrees : comparison::differs;
  }

  /// For each node of the source, whether the tensor of the pair at `index` depends on it.
  vec<bool> find_ancestors(size_t index) const {
    const core_graph& model = get_graph(source_side);
    vec<bool> is_ancestor(model.size());
    const node_id producer = pairs_[index].values[source_side].node;
    for (node_id id = producer + 1; id-- > 0;) {
      if (id != producer && !is_ancestor[id]) continue;
      for (const value_id input : model[id].inputs) {
        if (input) is_ancestor[input.node] = true;
      }
    }
    return is_ancestor;
  }

  void narrow_to_first_difference() {
    integers suspects = make_index_range(0, static_cast<int64_t>(first_index_));
    const auto erase_suspects = [&](size_t index, bool erases_ancestors) {
      const vec<bool> is_ancestor = find_ancestors(index);
      suspects.erase_if(
          [&](int64_t suspect) { return is_ancestor[pairs_[suspect].values[source_side].node] == erases_ancestors; });
    };
    erase_suspects(first_index_, false);
    while (!suspects.empty()) {
      const int64_t middle = suspects[suspects.size() / 2];
      suspects.erase_if([&](int64_t suspect) { return suspect == middle; });
      const comparison status = compare_pair(middle);
      if (status == comparison::differs) first_index_ = middle;
      if (status != comparison::unavailable) erase_suspects(middle, status == comparison::agrees);
    }
  }

  /// Moves `first_index_` to any earlier pair that the region reads and that differs.
  region trace_region(size_t side, size_t index) {
    const core_graph& model = get_graph(side);
    region traced;
    std::set<node_id> nodes;
    std::set<std::uint64_t> visited_values;
    for (value_ids pending{pairs_[index].values[side]}; !pending.empty();) {
      const value_id current = pending.back();
      pending.pop_back();
      if (!current || model[current.node].kind != role::op || !visited_values.insert(current.key()).second) continue;
      const auto entry = pair_indices_[side].find(current.key());
      const bool is_earlier_pair = entry != pair_indices_[side].end() && entry->second < index;
      const comparison status = is_earlier_pair ? compare_pair(entry->second) : comparison::unavailable;
      if (status == comparison::agrees) {
        traced.inputs.push_back({pairs_[entry->second].names[side], pairs_[entry->second].contents[side]});
      } else if (status == comparison::differs) {
        first_index_ = std::min(first_index_, entry->second);
      } else if (nodes.insert(current.node).second) {
        pending.append(model[current.node].inputs);
      }
    }
    for (const node_id id : nodes) {
      if (model[id].source && !traced.node_descriptions.contains(model[id].description()))
        traced.node_descriptions.push_back(model[id].description());
    }
    return traced;
  }

  runtime_model::subgraph_call save_subgraph(size_t side, named_tensors inputs,
                                             const std::filesystem::path& directory) const {
    const runtime_model& model = *calls_[side].model;
    const std::string stem = side == source_side ? "source" : "target";
    vec<std::string> input_names;
    for (const named_tensor& input : inputs) input_names.push_back(input.name);
    inputs.append(calls_[side].feeds);
    runtime_model::subgraph_call call =
        model.run_subgraph(input_names, pairs_[first_index_].names[side], inputs, model.get_file_path(directory, stem));
    write_npz(call.feeds, directory / (stem + "_inputs.npz"));
    return call;
  }

  std::array<model_call, 2> calls_;
  std::array<dequantized_view, 2> views_;
  double norm_tolerance_;
  vec<tensor_pair> pairs_;
  std::array<std::map<std::uint64_t, size_t>, 2> pair_indices_;
  /// The earliest pair that is known to differ.
  size_t first_index_ = 0;
  std::array<region, 2> regions_;
};

}  // namespace nnx::python

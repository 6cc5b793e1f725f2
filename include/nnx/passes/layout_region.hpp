#pragma once

#include <nnx/ops/indexing.hpp>
#include <nnx/ops/slicing.hpp>
#include <nnx/passes/fold_transpose_into_weights.hpp>
#include <unordered_map>
#include <unordered_set>

/// The unit that `optimize_layout` rewrites. A tensor "in a permutation" is that tensor transposed by the permutation.
namespace nnx::detail {

/// Whether an input has the layout of its op's data, as opposed to being a list of sizes, bounds or indices.
inline bool is_layout_input(const core_node& node, size_t input_index) {
  return input_index == 0 || node.op.kind() == op_kind::elementwise || node.op.kind() == op_kind::concatenation;
}

/// Returns the bytes copied to transpose a tensor from permutation `from` to permutation `to`. Moving only unit axes
/// copies nothing but still takes a node, so it costs 1.
inline double compute_transpose_cost(element_type element, const dims& shape, const integers& from,
                                     const integers& to) {
  constexpr double assumed_dynamic_size = 64;
  if (from == to) return 0;
  if (remove_unit_axes(from, shape) == remove_unit_axes(to, shape)) return 1;
  auto byte_count = static_cast<double>(std::max<size_t>(byte_width(element), 1));
  for (const dim& size : shape)
    byte_count *= size.is_static() ? static_cast<double>(size.value()) : assumed_dynamic_size;
  return byte_count;
}

/// A set of tensors whose layouts are tied together by the ops between them (the members), with a proposed permutation
/// for each tensor.
class layout_region {
 public:
  /// Propagates `permutation` from `start` through every producer and consumer that can run in another layout.
  layout_region(builder& build, value start, const integers& permutation) : builder_(build), scope_(build.target()) {
    add_tensor(start, permutation);
    for (size_t next = 0; next < tensors_.size(); ++next) {
      const value x = tensors_[next];
      try_add_member(x.id().node, x, direction::to_producer);
      for (const use consumer : scope_.get_uses(x.id())) {
        if (is_layout_input(scope_[consumer.node], consumer.input))
          try_add_member(consumer.node, x, direction::to_consumer);
      }
    }
  }

  const values& get_tensors() const { return tensors_; }
  const integers& get_permutation(value x) const { return permutations_.at(x.id().key()); }

  /// Returns the amount by which `rebuild` lowers the graph's cost, which is the sum of `compute_root_cost` over all
  /// tensors that are not the result of a transpose. That sum depends on the graph alone, so no sequence of rebuilds
  /// with a positive reduction can return to an earlier graph.
  double compute_cost_reduction() const {
    if (members_.empty()) return 0;
    double reduction = 0;
    std::unordered_set<std::uint64_t> visited_roots;
    for (const value& x : tensors_) {
      const value root = skip_transposes(x);
      if (visited_roots.insert(root.id().key()).second)
        reduction += compute_root_cost(root, layout::current) - compute_root_cost(root, layout::proposed);
    }
    for (const auto& [x, permutation] : broadcast_inputs_) {
      if (x.rank() == 0) continue;
      dims shape = x.shape();
      shape.insert_all(shape.begin(), dims(permutation.size() - shape.size(), 1));
      reduction -= compute_transpose_cost(x.element(), shape, make_index_range(0, std::ssize(shape)), permutation);
    }
    return reduction;
  }

  /// Replaces each member by one in the proposed layout, and adds transposes at the region's boundary.
  void rebuild() {
    for (const int64_t id : sort_integers(members_)) rebuild_member(node_call(builder_, static_cast<node_id>(id)));
    for (const value& x : tensors_) {
      if (!is_member(x.id().node)) continue;
      const value permuted = permuted_values_.at(x.id().key());
      transfer_name(x, permuted);
      builder_.source = x.producer().source;
      scope_.replace_uses(x.id(), make_transpose(permuted, invert_permutation(get_permutation(x))).id());
    }
    // The inputs of the replaced members must not count as uses in the cost of the next region.
    for (const int64_t id : members_) scope_.erase_with_dead_producers(static_cast<node_id>(id));
  }

 private:
  enum class direction : std::uint8_t { to_producer, to_consumer };
  enum class layout : std::uint8_t { current, proposed };

  struct node_permutations {
    integers input;
    integers output;
  };

  bool is_member(node_id id) const { return input_permutations_.contains(id); }
  bool has_permutation(value x) const { return permutations_.contains(x.id().key()); }

  void add_tensor(value x, const integers& permutation) {
    if (permutations_.emplace(x.id().key(), permutation).second) tensors_.push_back(x);
  }

  void add_member(node_id id, const integers& input_permutation) {
    input_permutations_[id] = input_permutation;
    members_.push_back(id);
  }

  /// Derives the permutations of a node's data inputs and outputs from that of `neighbor`, which is one of them.
  /// Returns nothing if the node cannot run in that layout.
  std::optional<node_permutations> propagate_permutation(const node_call& node, value neighbor, direction step) const {
    const op& operation = node.node().op;
    const integers& permutation = get_permutation(neighbor);
    const bool is_backward = step == direction::to_producer;
    const value x = node[0];
    const value y = node.output();
    if (!x || !x.known().has_rank() || !y.known().has_rank() || !y.known().is_tensor()) return std::nullopt;
    if (operation.kind() == op_kind::view) {
      const auto derived = is_backward ? propagate_permutation_through_view(y.shape(), x.shape(), permutation)
                                       : propagate_permutation_through_view(x.shape(), y.shape(), permutation);
      if (!derived) return std::nullopt;
      node_permutations result{*derived, permutation};
      if (!is_backward) std::swap(result.input, result.output);
      if (!has_constant_view(permute(x.shape(), result.input), permute(y.shape(), result.output))) return std::nullopt;
      return result;
    }
    if (operation.kind() == op_kind::elementwise) {
      if (neighbor.rank() != y.rank()) return std::nullopt;
      return node_permutations{permutation, permutation};
    }
    const std::optional<integers> reduced_axes = operation.get_reduced_axes(get_operands(scope_, node.node()));
    if (!reduced_axes || (is_backward && !reduced_axes->empty())) return std::nullopt;
    integers remaining_axes = permutation;
    remaining_axes.erase_if([&](int64_t axis) { return reduced_axes->contains(axis); });
    const auto is_less = [&](int64_t a, int64_t b) { return remaining_axes[a] < remaining_axes[b]; };
    return node_permutations{permutation, invert_permutation(argsort(remaining_axes.size(), is_less))};
  }

  void try_add_member(node_id id, value neighbor, direction step) {
    if (scope_[id].kind != role::op || is_member(id) || is_identity_permutation(get_permutation(neighbor)) ||
        !scope_[id].bodies.empty())
      return;
    const node_call node(builder_, id);
    if (node.as<ops::shape_of>() != nullptr) {
      if (step == direction::to_consumer) add_member(id, get_permutation(neighbor));
      return;
    }
    const auto permutations = propagate_permutation(node, neighbor, step);
    if (!permutations) return;
    vec<std::pair<value, integers>> tied_tensors;
    vec<std::pair<value, integers>> broadcast_inputs;
    for (const value& output : builder_.get_outputs(id)) tied_tensors.emplace_back(output, permutations->output);
    for (size_t i = 0; i < node.size(); ++i) {
      if (!node[i] || !is_layout_input(node.node(), i) || node[i].is_constant()) continue;
      const bool has_full_rank = node[i].rank() == std::ssize(permutations->input);
      (has_full_rank ? tied_tensors : broadcast_inputs).emplace_back(node[i], permutations->input);
    }
    for (const auto& [x, permutation] : tied_tensors) {
      if (has_permutation(x) && get_permutation(x) != permutation) return;
    }
    for (const auto& [x, permutation] : tied_tensors) add_tensor(x, permutation);
    broadcast_inputs_.append(broadcast_inputs);
    add_member(id, permutations->input);
  }

  /// Stops below a tensor with very many uses, since pricing it again for each of them would take quadratic time.
  static value skip_transposes(value x) {
    constexpr size_t max_use_count = 128;
    while (x.get_producer_as<ops::transpose>() != nullptr && x.input(0).known().has_rank() &&
           x.input(0).use_count() <= max_use_count)
      x = x.input(0);
    return x;
  }

  /// The cost of one transpose for each distinct permutation in which `root` is read, directly or through a chain of
  /// transposes. A transpose of a constant, and one that folds into a matrix's weights, costs nothing at run time.
  double compute_root_cost(value root, layout state) const {
    if (root.is_constant()) return 0;
    const integers identity = make_index_range(0, root.rank());
    const bool is_rebuilt = state == layout::proposed && is_member(root.id().node) && has_permutation(root);
    const integers& produced = is_rebuilt ? get_permutation(root) : identity;
    vec<integers> consumed;
    const auto add_consumed = [&](const integers& permutation) {
      if (!consumed.contains(permutation)) consumed.push_back(permutation);
    };
    // Each alias is `root` in the permutation that it is paired with.
    vec<std::pair<value_id, integers>> aliases{{root.id(), identity}};
    for (size_t next = 0; next < aliases.size(); ++next) {
      const auto [alias, permutation] = aliases[next];
      const vec<use> uses = scope_.get_uses(alias);
      const bool is_graph_output = scope_[alias].use_count > uses.size();
      if (is_graph_output) add_consumed(permutation);
      for (const use consumer : uses) {
        const value result(builder_, {consumer.node, 0});
        if (const auto* transpose = result.get_producer_as<ops::transpose>()) {
          aliases.emplace_back(result.id(), permute(permutation, transpose->permutation));
        } else if (const integers* proposed = find_input_permutation(consumer, permutation.size())) {
          add_consumed(state == layout::proposed ? permute(permutation, *proposed) : permutation);
        } else if (consumer.input != 0 ||
                   !rules::can_absorb_permutation(result, permute(invert_permutation(produced), permutation))) {
          add_consumed(permutation);
        }
      }
    }
    double cost = 0;
    for (const integers& permutation : consumed)
      cost += compute_transpose_cost(root.element(), root.shape(), produced, permutation);
    return cost;
  }

  /// The permutation in which a member will read an input of rank `rank`. Null if the use keeps its layout.
  const integers* find_input_permutation(use consumer, size_t rank) const {
    if (!is_member(consumer.node) || !is_layout_input(scope_[consumer.node], consumer.input)) return nullptr;
    const integers& permutation = input_permutations_.at(consumer.node);
    return permutation.size() == rank ? &permutation : nullptr;
  }

  value get_permuted_value(value x, const integers& permutation) {
    if (x.rank() == 0) return x;
    if (x.rank() != std::ssize(permutation) || !has_permutation(x) || x.is_constant())
      return make_transpose(unsqueeze_to_rank(x, std::ssize(permutation)), permutation);
    const auto [entry, is_new] = permuted_values_.emplace(x.id().key(), x);
    if (is_new) entry->second = make_transpose(x, permutation);
    return entry->second;
  }

  void rebuild_member(const node_call& node) {
    builder_.source = node.node().source;
    const op& operation = node.node().op;
    const value y = node.output();
    const integers& permutation = input_permutations_.at(y.id().node);
    if (const auto* shape_of = node.as<ops::shape_of>()) {
      const value shape =
          make_gather(make_shape(get_permuted_value(node[0], permutation)), 0, invert_permutation(permutation));
      scope_.replace_uses(y.id(), make_slice(shape, 0, shape_of->start, shape_of->end).id());
      return;
    }
    values inputs = node.inputs();
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i] && is_layout_input(node.node(), i)) inputs[i] = get_permuted_value(inputs[i], permutation);
    }
    values results;
    if (operation.kind() == op_kind::view) {
      results = {make_constant_view(inputs[0], permute(y.shape(), get_permutation(y)))};
    } else if (operation.kind() == op_kind::elementwise) {
      results = make_all(operation, inputs);
    } else {
      operation.reorder(call(builder_, inputs), permutation, results);
    }
    for (std::uint32_t i = 0; i < results.size(); ++i) permuted_values_[node.output(i).id().key()] = results[i];
  }

  /// Moves the name of `original` to `permuted` and records the permutation, so that `verify` can still compare the
  /// tensor. A port's name must keep its layout, so it is not moved.
  void transfer_name(value original, value permuted) {
    const std::string name = std::exchange(scope_[original.id()].name, {});
    const auto has_name = [&](const port& candidate) { return candidate.name == name; };
    const bool is_port =
        std::ranges::any_of(scope_.outputs(), has_name) || std::ranges::any_of(scope_.inputs(), has_name);
    if (name.empty() || is_port || !scope_[permuted.id()].name.empty() || permuted.producer().kind != role::op) return;
    scope_[permuted.id()].name = name;
    scope_.info.note_permutation(name, get_permutation(original));
  }

  builder& builder_;
  core_graph& scope_;
  values tensors_;
  integers members_;
  /// Inputs of a lower rank than their member, with that member's permutation. Each takes an unsqueeze and a transpose.
  vec<std::pair<value, integers>> broadcast_inputs_;
  /// By value key.
  std::unordered_map<std::uint64_t, integers> permutations_;
  /// By member id.
  std::unordered_map<std::uint64_t, integers> input_permutations_;
  /// By the key of the original value.
  std::unordered_map<std::uint64_t, value> permuted_values_;
};

}  // namespace nnx::detail

#pragma once

#include <nnx/graph/boost_adapter.hpp>
#include <nnx/graph/custom_attribute.hpp>
#include <nnx/graph/node.hpp>
#include <nnx/graph/report.hpp>
#include <range/v3/view/filter.hpp>
#include <range/v3/view/iota.hpp>

namespace nnx {

/// One input of one node, which reads some value.
struct use {
  /// The consumer.
  node_id node;
  /// The index among its inputs.
  std::uint32_t input;
};

namespace detail {
/// One type for every dialect, so that the view over it is compiled once.
struct node_filter {
  const void* owner;
  bool (*predicate)(const void*, node_id);
  bool operator()(node_id id) const { return predicate(owner, id); }
};

inline auto filter_node_ids(node_id count, node_filter filter) {
  return ranges::views::iota(node_id{0}, count) | ranges::views::filter(filter);
}
}  // namespace detail

/// A model, or a body nested in one, in the dialect that `Traits` describes:
///
///     op                     what a node does, with its attributes
///     name                   the dialect's name
///     name_of(op)            an op's name
///     attributes_of(op)      its attributes as `key=value` texts
///     legal_name(text)       the nearest value name that the format allows
///     get_custom_attributes(op)      optional: an unknown op's attributes, or nothing if one is of another kind
///     stores_metadata        optional: a member that is present if files keep a model's description and metadata
///
/// Unlinking a vertex or an edge of an adjacency list takes linear time, so edits only mark them. `compact` drops what
/// is marked and restores topological order; every pass leaves the graph compact.
template <class Traits>
class graph {
 public:
  /// The dialect.
  using traits = Traits;
  /// The type of a node.
  using node_type = node<Traits>;

  /// The model's name, metadata and provenance.
  model_info info;

  /// The `boost::adjacency_list`, for Boost.Graph's algorithms. A vertex descriptor is a `node_id`.
  const auto& adjacency() const { return nodes_.get_list(); }

  /// One past the highest node id.
  node_id size() const { return nodes_.size(); }
  /// A node, or one of a node's outputs.
  const node_type& operator[](node_id id) const { return nodes_[id]; }
  const output_slot& operator[](value_id id) const { return (*this)[id.node].outputs[id.port]; }
  /// The same for modification. Change a node's `inputs` only through `set_input` and `replace_uses`.
  node_type& operator[](node_id id) { return nodes_[id]; }
  output_slot& operator[](value_id id) { return (*this)[id.node].outputs[id.port]; }

  /// The graph's inputs, in order.
  const vec<port>& inputs() const { return inputs_; }
  /// The graph's outputs, in order.
  const vec<port>& outputs() const { return outputs_; }
  /// One input, for modification.
  port& input(size_t index) { return inputs_[index]; }
  /// One output, for modification. Change its value only through `set_outputs` or `replace_uses`.
  port& output(size_t index) { return outputs_[index]; }

  /// The ids of all nodes. In a compact graph, producers come first.
  auto nodes() const {
    return detail::filter_node_ids(
        size(), {this, [](const void* self, node_id id) { return get_role(self, id) != role::removed; }});
  }
  /// The ids of the nodes that apply an op, which excludes inputs and constants.
  auto ops() const {
    return detail::filter_node_ids(size(),
                                   {this, [](const void* self, node_id id) { return get_role(self, id) == role::op; }});
  }

  /// The node inputs that read `value`. Graph outputs are not included.
  vec<use> get_uses(value_id value) const {
    vec<use> uses;
    // Edits leave stale edges until the next `compact`, so each is checked against the consumer's inputs.
    nodes_.for_each_out_edge(value.node, [&](node_id id, edge_ports ports) {
      const node_type& consumer = (*this)[id];
      if (consumer.kind == role::op && ports.input < consumer.inputs.size() && consumer.inputs[ports.input] == value)
        uses.push_back({id, ports.input});
    });
    return uses;
  }

  /// Appends a node, whose inputs must exist.
  node_id add(node_type&& added) {
    const node_id id = size();
    nodes_.add_vertex();
    (*this)[id] = std::move(added);
    link_inputs(id);
    return id;
  }

  /// Appends an input port and its node.
  value_id add_input(std::string name, const fact& info) {
    try {
      if (info.has_rank()) detail::check_shape(info.shape());
    } catch (const error& cause) {
      fail("the input ", quote(name), ": ", cause.what());
    }
    const value_id value = add_leaf(role::input, name, info);
    inputs_.push_back({std::move(name), value, info});
    return value;
  }

  /// Appends a constant node.
  value_id add_constant(const tensor& content, std::string name = {}) {
    return add_leaf(role::constant, std::move(name), content);
  }

  /// Appends an output port.
  void add_output(port added) {
    ++(*this)[added.value].use_count;
    outputs_.push_back(std::move(added));
  }

  /// Replaces all output ports.
  void set_outputs(vec<port> ports) {
    for (const port& original : std::exchange(outputs_, {})) --(*this)[original.value].use_count;
    for (port& added : ports) add_output(std::move(added));
  }

  /// Reorders or removes input ports. A removed one must have no use left.
  void set_inputs(vec<port> ports) {
    for (const port& original : inputs_) (*this)[original.value.node].kind = role::removed;
    inputs_ = std::move(ports);
    for (const port& input : inputs_) (*this)[input.value.node].kind = role::input;
    is_compact_ = false;
  }

  /// Makes one input of a node read `value`.
  void set_input(use consumer, value_id value) {
    value_id& slot = (*this)[consumer.node].inputs[consumer.input];
    if (slot == value) return;
    if (slot) --(*this)[slot].use_count;
    slot = value;
    link(value, consumer);
    is_compact_ = false;
  }

  /// Removes one input of a node. The later ones move down.
  void erase_input(use consumer) {
    value_ids& inputs = (*this)[consumer.node].inputs;
    for (; consumer.input + 1 < inputs.size(); ++consumer.input) set_input(consumer, inputs[consumer.input + 1]);
    set_input(consumer, {});
    inputs.pop_back();
  }

  /// Makes every consumer and graph output of `original` read `replacement`.
  void replace_uses(value_id original, value_id replacement) {
    if (original == replacement) return;
    for (const use consumer : get_uses(original)) set_input(consumer, replacement);
    for (auto out = outputs_.begin(); out != outputs_.end() && (*this)[original].use_count > 0; ++out) {
      if (out->value != original) continue;
      out->value = replacement;
      --(*this)[original].use_count;
      ++(*this)[replacement].use_count;
    }
  }

  /// Whether no output of the node is read.
  bool is_unused(node_id id) const {
    return std::ranges::all_of((*this)[id].outputs, [](const output_slot& slot) { return slot.use_count == 0; });
  }

  /// Removes a node that is unused and is not an input. Returns whether it did.
  bool erase_if_unused(node_id id) {
    node_type& dead_node = (*this)[id];
    if (dead_node.kind == role::input || dead_node.kind == role::removed || !is_unused(id)) return false;
    dead_node.kind = role::removed;
    is_compact_ = false;
    for (const value_id input : dead_node.inputs) {
      if (input) --(*this)[input].use_count;
    }
    return true;
  }

  /// Removes a node if it is unused, and then each producer that becomes unused.
  void erase_with_dead_producers(node_id first) {
    for (vec<node_id> pending{first}; !pending.empty();) {
      const node_id id = pending.back();
      pending.pop_back();
      if (!erase_if_unused(id)) continue;
      for (const value_id input : (*this)[id].inputs) {
        if (input) pending.push_back(input.node);
      }
    }
  }

  /// Removes every node that no output depends on, and compacts.
  void eliminate_dead_nodes() {
    for (node_id id = size(); id-- > 0;) {
      if (is_unused(id)) erase_with_dead_producers(id);
    }
    compact();
  }

  /// Deletes removed nodes and sorts the rest topologically. This invalidates all node ids and references.
  void compact() {
    if (is_compact_) return;
    const vec<node_id> order = sort_topologically();
    vec<node_id> new_ids(size(), value_id::no_node);
    for (node_id id = 0; id < order.size(); ++id) new_ids[order[id]] = id;
    nodes_.select_vertices(order);
    const auto renumber = [&](value_id& value) { value.node = value ? new_ids[value.node] : value.node; };
    for (node_id id = 0; id < size(); ++id) {
      for (value_id& input : (*this)[id].inputs) renumber(input);
      link_inputs(id);
    }
    for (port& input : inputs_) renumber(input.value);
    for (port& out : outputs_) {
      renumber(out.value);
      ++(*this)[out.value].use_count;
    }
    is_compact_ = true;
  }

 private:
  static role get_role(const void* self, node_id id) { return (*static_cast<const graph*>(self))[id].kind; }

  value_id add_leaf(role kind, std::string name, fact info) {
    node_type added{.kind = kind};
    added.outputs.push_back({std::move(name), std::move(info)});
    return {add(std::move(added)), 0};
  }

  void link_inputs(node_id id) {
    node_type& current = (*this)[id];
    for (output_slot& slot : current.outputs) slot.use_count = 0;
    for (std::uint32_t index = 0; index < current.inputs.size(); ++index) link(current.inputs[index], {id, index});
  }

  void link(value_id from, use to) {
    if (!from) return;
    ++(*this)[from].use_count;
    nodes_.add_edge(from.node, to.node, {from.port, to.input});
  }

  /// Keeps the present order wherever it is valid. It is iterative, since the file determines the length of a chain.
  vec<node_id> sort_topologically() const {
    enum class visit_state : std::uint8_t { unvisited, on_path, finished };
    vec<visit_state> states(size(), visit_state::unvisited);
    vec<node_id> order;
    vec<use> path;
    for (node_id root = 0; root < size(); ++root) {
      if (states[root] != visit_state::unvisited || (*this)[root].kind == role::removed) continue;
      states[root] = visit_state::on_path;
      for (path.push_back({root, 0}); !path.empty();) {
        const node_type& current = (*this)[path.back().node];
        if (path.back().input == current.inputs.size()) {
          states[path.back().node] = visit_state::finished;
          order.push_back(path.back().node);
          path.pop_back();
          continue;
        }
        const value_id next = current.inputs[path.back().input++];
        if (!next || states[next.node] == visit_state::finished) continue;
        if (states[next.node] == visit_state::on_path) fail("the graph has a cycle through ", current.description());
        states[next.node] = visit_state::on_path;
        path.push_back({next.node, 0});
      }
    }
    return order;
  }

  detail::adjacency_storage<node_type> nodes_;
  vec<port> inputs_;
  vec<port> outputs_;
  bool is_compact_ = true;
};

/// Calls `visit` on a graph and on every body nested in it, innermost first.
template <class Graph, class Visit>
void for_each_graph(Graph& outer, const Visit& visit) {
  for (node_id id = 0; id < outer.size(); ++id) {
    if (outer[id].bodies.empty() || outer[id].kind != role::op) continue;
    for (auto& body : outer[id].bodies) for_each_graph(body, visit);
  }
  visit(outer);
}

namespace detail {

/// For each node of a compact graph, whether an output depends on it.
template <class Traits>
vec<bool> find_reachable_nodes(const graph<Traits>& scope) {
  vec<bool> is_reachable(scope.size());
  for (const port& out : scope.outputs()) is_reachable[out.value.node] = true;
  for (node_id id = scope.size(); id-- > 0;) {
    if (!is_reachable[id]) continue;
    for (const value_id input : scope[id].inputs) {
      if (input) is_reachable[input.node] = true;
    }
  }
  return is_reachable;
}

/// The totals of a graph and its bodies.
struct graph_size {
  size_t op_count = 0;
  size_t weight_bytes = 0;
  /// The part of `weight_bytes` that is in splat and sparse constants.
  size_t expanded_bytes = 0;
};

template <class Traits>
graph_size measure_graph(const graph<Traits>& model) {
  graph_size total;
  for_each_graph(model, [&](const graph<Traits>& scope) {
    for (node_id id = 0; id < scope.size(); ++id) {
      total.op_count += scope[id].kind == role::op ? 1 : 0;
      if (scope[id].kind != role::constant) continue;
      const blob& bytes = scope[id].outputs[0].known.constant.bytes();
      total.weight_bytes += bytes.size();
      total.expanded_bytes += bytes.is_expanded() ? bytes.size() : 0;
    }
  });
  return total;
}

}  // namespace detail

/// The number of ops in a graph and its bodies.
template <class Traits>
size_t op_count(const graph<Traits>& model) {
  return detail::measure_graph(model).op_count;
}

/// The total size of the constants in a graph and its bodies.
template <class Traits>
size_t weight_bytes(const graph<Traits>& model) {
  return detail::measure_graph(model).weight_bytes;
}

namespace detail {

template <class Traits>
void check_expanded_constant_size(const graph<Traits>& model) {
  size_t total = measure_graph(model).expanded_bytes;
  for (const port& in : model.inputs())
    total += in.initial_value && in.initial_value.bytes().is_expanded() ? in.initial_value.byte_size() : 0;
  if (total > max_expanded_bytes)
    fail("splat and sparse constants expand to ", total, " bytes; the maximum is ", max_expanded_bytes);
}

}  // namespace detail

}  // namespace nnx

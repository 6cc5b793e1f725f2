#pragma once

#include <boost/graph/adjacency_list.hpp>
#include <memory>
#include <nnx/support/vec.hpp>

/// The only code that depends on the internals of Boost.Graph.
namespace nnx {

namespace detail {

/// Vertex storage that is indexed like `vecS`, but keeps references valid as the graph grows.
struct stable_vertices {};
/// Edge lists that allocate only for a node with many neighbours.
struct short_edge_lists {};

}  // namespace detail

/// The property of an edge, which runs from an output of the producer to an input of the consumer.
struct edge_ports {
  /// The index among the producer's outputs.
  std::uint32_t output = 0;
  /// The index among the consumer's inputs.
  std::uint32_t input = 0;
};

/// Lets Boost.Graph use `vec` as an edge list. It is found by argument-dependent lookup.
template <class T, std::size_t Inline>
boost::graph_detail::vector_tag container_category(const vec<T, Inline>& /*edges*/) {
  return {};
}

namespace detail {

template <class Vertex>
class vertex_list {
 public:
  using size_type = std::size_t;

  size_type size() const { return vertices_.size(); }
  Vertex& operator[](size_type index) { return *vertices_[index]; }
  const Vertex& operator[](size_type index) const { return *vertices_[index]; }
  void clear() { vertices_.clear(); }

  /// Boost adds a vertex with one or the other of these, by its version.
  void emplace_back() { vertices_.emplace_back(new Vertex); }
  void resize(size_type count) {
    while (size() < count) emplace_back();
    vertices_.resize(count);
  }

  /// Keeps only the vertices at `indices`, in that order.
  void select(const vec<std::uint32_t>& indices) {
    vec<std::unique_ptr<Vertex>> selected;
    selected.reserve(indices.size());
    for (const std::uint32_t index : indices) selected.push_back(std::move(vertices_[index]));
    vertices_ = std::move(selected);
  }

 private:
  vec<std::unique_ptr<Vertex>> vertices_;
};

}  // namespace detail
}  // namespace nnx

template <class Vertex>
struct boost::container_gen<nnx::detail::stable_vertices, Vertex> {
  using type = nnx::detail::vertex_list<Vertex>;
};

template <class Edge>
struct boost::container_gen<nnx::detail::short_edge_lists, Edge> {
  using type = nnx::vec<Edge, 2>;
};

template <>
struct boost::parallel_edge_traits<nnx::detail::short_edge_lists> {
  using type = allow_parallel_edge_tag;
};

template <>
struct boost::detail::is_random_access<nnx::detail::stable_vertices> : boost::mpl::true_ {};

namespace nnx::detail {

/// A `boost::adjacency_list` of nodes, with the two operations that its public interface has only in linear time:
/// removing many vertices, and removing many edges.
template <class Node>
class adjacency_storage {
 public:
  using list_type = boost::adjacency_list<short_edge_lists, stable_vertices, boost::bidirectionalS, Node, edge_ports,
                                          boost::no_property, boost::vecS>;

  adjacency_storage() = default;
  adjacency_storage(const adjacency_storage& other) : list_(std::make_unique<list_type>(*other.list_)) {}
  adjacency_storage(adjacency_storage&&) noexcept = default;
  adjacency_storage& operator=(const adjacency_storage& other) {
    if (this != &other) *this = adjacency_storage(other);
    return *this;
  }
  adjacency_storage& operator=(adjacency_storage&&) noexcept = default;
  ~adjacency_storage() = default;

  const list_type& get_list() const { return *list_; }
  std::uint32_t size() const { return static_cast<std::uint32_t>(boost::num_vertices(*list_)); }
  Node& operator[](std::uint32_t index) const { return list_->m_vertices[index].m_property; }

  void add_vertex() { boost::add_vertex(*list_); }
  void add_edge(std::uint32_t from, std::uint32_t to, edge_ports ports) { boost::add_edge(from, to, ports, *list_); }

  /// Calls `visit(target, ports)` for each edge that leaves `vertex`.
  template <class Visit>
  void for_each_out_edge(std::uint32_t vertex, const Visit& visit) const {
    for (const auto& edge : list_->out_edge_list(vertex))
      visit(static_cast<std::uint32_t>(edge.get_target()), edge.get_property());
  }

  /// Keeps only the vertices at `indices`, in that order, and removes every edge.
  void select_vertices(const vec<std::uint32_t>& indices) {
    list_->m_vertices.select(indices);
    list_->m_edges.clear();
    for (std::uint32_t index = 0; index < indices.size(); ++index) {
      list_->m_vertices[index].m_out_edges.clear();
      list_->m_vertices[index].m_in_edges.clear();
    }
  }

 private:
  /// On the heap, because an adjacency list cannot be moved without copying it.
  std::unique_ptr<list_type> list_ = std::make_unique<list_type>();
};

}  // namespace nnx::detail

#pragma once

#include <nnx/analysis/node_patterns.hpp>
#include <nnx/analysis/permutations.hpp>
#include <nnx/graph/name_index.hpp>
#include <nnx/graph/report.hpp>
#include <nnx/io/location.hpp>

/// The parameters of `partition`: which nodes it selects, how it stores a subgraph, and how it converts the tensors at
/// a subgraph's boundary.
namespace nnx {

/// A `partition` policy that selects the nodes whose source name, source op or core op matches a pattern.
struct matching {
  /// Shell wildcard patterns. A pattern that matches no node is an error.
  vec<std::string> patterns{};

  /// Returns, for each node id, whether the node is selected.
  vec<bool> operator()(const core_graph& model) const {
    vec<bool> is_selected(model.size());
    for (const std::string& pattern : patterns) {
      bool has_match = false;
      for (const node_id id : model.ops()) {
        if (detail::matches_pattern(model[id], pattern)) {
          is_selected[id] = true;
          has_match = true;
        }
      }
      if (!has_match) fail("no node's name or op matches the pattern ", quote(pattern));
    }
    return is_selected;
  }
};

/// A `partition` policy that selects the nodes that a target does not support.
class lacked_by {
 public:
  /// `export_model` must throw a `refusal` that lists the unsupported nodes, if there are any.
  explicit lacked_by(std::function<void(const core_graph&)> export_model) : export_model_(std::move(export_model)) {}

  /// Selects the nodes that `writer` cannot export.
  template <class Writer>
    requires requires { typename Writer::dialect; }
  explicit lacked_by(Writer writer)
      : export_model_([writer](const core_graph& model) {
          report ignored;
          writer.lower(model, ignored);
        }) {}

  /// Returns, for each node id, whether the node is selected.
  vec<bool> operator()(const core_graph& model) const {
    vec<bool> is_selected(model.size());
    try {
      export_model_(model);
    } catch (const refusal& cause) {
      detail::name_pool blocked_nodes;
      for (const blocker& diagnostic : cause.blockers()) blocked_nodes.reserve(diagnostic.where);
      for (const node_id id : model.ops()) is_selected[id] = is_blocked(model[id], blocked_nodes);
    }
    return is_selected;
  }

 private:
  /// Whether `blocked_nodes` has the description of `node` or of a node in its bodies.
  static bool is_blocked(const core_node& node, const detail::name_pool& blocked_nodes) {
    if (blocked_nodes.contains(node.description())) return true;
    for (const core_graph& body : node.bodies) {
      for (const node_id id : body.ops()) {
        if (is_blocked(body[id], blocked_nodes)) return true;
      }
    }
    return false;
  }

  std::function<void(const core_graph&)> export_model_;
};

/// How `partition` serializes a subgraph. `stored_as` makes one from a writer.
struct part_storage {
  /// The name of the format, which goes into the name of the custom op.
  std::string format{};
  /// Returns the bytes of a subgraph in that format.
  std::function<blob(core_graph)> store{};
};

namespace detail {

inline part_storage make_part_storage(std::string_view format,
                                      std::function<void(core_graph, const destination&, report&)> write) {
  return {std::string(format), [write = std::move(write)](core_graph subgraph) {
            report ignored;
            std::vector<std::byte> bytes;
            write(std::move(subgraph), bytes, ignored);
            return blob::copy(bytes);
          }};
}

}  // namespace detail

/// Serializes each subgraph with `writer`. That should be the writer of the source format, which can hold every op of
/// the model.
template <class Writer>
part_storage stored_as(Writer writer) {
  return detail::make_part_storage(
      Writer::dialect::name, [writer](core_graph subgraph, const destination& output, report& conversion_report) {
        writer.write(writer.lower(std::move(subgraph), conversion_report), output, conversion_report);
      });
}

/// Converts the tensors that enter or leave an offloaded subgraph. By default they are unchanged.
struct boundary {
  /// Returns the tensor that is passed across the boundary in place of `x`, in either direction.
  value (*pack)(value) = [](value x) { return x; };
  /// The inverse of `pack`. The second argument is the type of the tensor before `pack`.
  value (*unpack)(value, const tensor_type&) = [](value x, const tensor_type& /*original*/) { return x; };
};

/// Passes tensors of rank 4 with their channels last.
inline constexpr boundary channels_last_boundary{
    [](value x) { return x.rank() == 4 ? move_axis(x, 1, -1) : x; },
    [](value x, const tensor_type& original) { return original.rank() == 4 ? move_axis(x, -1, 1) : x; }};

/// Passes every tensor with rank 4, by adding leading unit axes or by merging the leading axes.
inline constexpr boundary rank_4_boundary{
    [](value x) { return x.rank() <= 4 ? unsqueeze_to_rank(x, 4) : make_dynamic_reshape(x, {-1, make_shape(x, -3)}); },
    [](value x, const tensor_type& original) {
      if (original.rank() <= 4) return make_squeeze(x, detail::make_index_range(0, 4 - original.rank()));
      const value view = detail::make_constant_view(x, original.shape());
      return view ? view : make_reshape(x, original.sizes());
    }};

}  // namespace nnx

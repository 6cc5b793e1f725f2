#pragma once

#include <nnx/graph/name_index.hpp>
#include <nnx/ops/shape.hpp>
#include <nnx/passes/pass.hpp>

namespace nnx::detail {

/// Reads each dynamic dimension from the first value that has it. A value is then no longer computed only for its
/// shape, and layers that query equal dimensions share those queries.
class shape_query_sharer {
 public:
  explicit shape_query_sharer(core_graph& scope) : scope_(scope), builder_(scope) {}

  void run() {
    for (node_id id = 0, end = scope_.size(); id < end; ++id) {
      if (scope_[id].kind == role::op && scope_[id].op.as<ops::shape_of>() != nullptr) {
        replace_query({builder_, {id, 0}});
      } else if (scope_[id].kind == role::op || scope_[id].kind == role::input) {
        for (const value& output : builder_.get_outputs(id)) record_dimensions(output);
      }
    }
    scope_.eliminate_dead_nodes();
  }

 private:
  struct dimension_source {
    value tensor_value;
    int64_t axis;
    /// The result of `make_dim`, once a query needs it.
    value query{};
  };

  void record_dimensions(value x) {
    if (!x.known().is_tensor() || !x.known().has_rank()) return;
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      if (!x.size(axis).is_static() && source_indices_.emplace(x.size(axis).key(), sources_.size()).second)
        sources_.push_back({x, axis});
    }
  }

  void replace_query(value query) {
    if (!query.known().symbolic_elements) return;
    builder_.source = query.producer().source;
    vec<size_segment> sizes;
    for (const dim& size : query.known().elements()) {
      if (size.is_static()) {
        sizes.emplace_back(size.value());
        continue;
      }
      const std::uint64_t* index = source_indices_.find(size.key());
      if (index == nullptr) return;
      dimension_source& source = sources_[*index];
      if (!source.query) source.query = make_dim(source.tensor_value, source.axis);
      sizes.emplace_back(source.query);
    }
    scope_.replace_uses(query.id(), make_size_list(builder_, sizes).id());
  }

  core_graph& scope_;
  builder builder_;
  vec<dimension_source> sources_;
  /// By the key of the dimension.
  name_index source_indices_;
};

inline void share_shape_queries(core_graph& model) {
  for_each_graph(model, [](core_graph& scope) { shape_query_sharer(scope).run(); });
}

}  // namespace nnx::detail

#pragma once

#include <nnx/ir/builder.hpp>

namespace nnx {

/// The first stage of a pipeline that has no file to read. It runs a function over symbolic tensors, and the ops that
/// the function applies become the graph:
///
///     trace{[](builder& model) { model.output("y", ops::relu(model.input("x", {element_type::f32, dims{4}}))); }}
struct trace {
  using dialect = core_traits;
  static constexpr std::string_view name = "trace";
  /// Declares the inputs and outputs, and builds the ops between them.
  std::function<void(builder&)> function{};

  /// Runs `function` once, and returns the graph.
  core_graph read() const {
    core_graph model;
    builder build(model);
    function(build);
    require(!model.outputs().empty(), "the traced function declares no output");
    model.eliminate_dead_nodes();
    return model;
  }
};

}  // namespace nnx

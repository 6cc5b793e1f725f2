#pragma once

#include <chrono>
#include <functional>
#include <nnx/support/text.hpp>

namespace nnx {

template <class Traits>
class graph;

/// A reference to a graph of any dialect, which is valid during one call of an observer.
class graph_view {
 public:
  /// `model` is null after a writer, which consumes its graph.
  template <class Traits>
  explicit graph_view(const graph<Traits>* model) : dialect_name_(Traits::name), graph_(model) {}

  /// The `name` of the graph's traits, such as "core" or "onnx".
  std::string_view get_dialect_name() const { return dialect_name_; }

  /// The graph, or null if it has another dialect or was consumed.
  template <class Traits>
  const graph<Traits>* as() const {
    return dialect_name_ == Traits::name ? static_cast<const graph<Traits>*>(graph_) : nullptr;
  }

 private:
  std::string_view dialect_name_;
  const void* graph_;
};

/// The callbacks that a context makes for each stage. Either may be empty. Stages do not nest, and a model with
/// several signatures is reported once, with its first signature.
struct stage_observer {
  /// Called with the stage's name before it runs.
  std::function<void(std::string_view)> started{};
  /// Called with the stage's name and its result, unless it throws.
  std::function<void(std::string_view, graph_view)> finished{};
};

/// An observer that records the duration of each stage.
struct stage_timer {
  /// Each stage's name and duration, in order.
  vec<std::pair<std::string, std::chrono::duration<double>>> times;

  /// Starts the clock.
  void started(std::string_view /*stage*/) { start_ = std::chrono::steady_clock::now(); }
  /// Appends an entry to `times`.
  template <class Graph>
  void finished(std::string_view stage, const Graph& /*result*/) {
    times.emplace_back(stage, std::chrono::steady_clock::now() - start_);
  }

  /// Callbacks that refer to this timer, for `context::observer`.
  stage_observer make_observer() {
    return {[this](std::string_view stage) { started(stage); },
            [this](std::string_view stage, graph_view result) { finished(stage, result); }};
  }

 private:
  std::chrono::steady_clock::time_point start_;
};

}  // namespace nnx

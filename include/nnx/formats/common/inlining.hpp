#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <nnx/graph/limits.hpp>
#include <nnx/support/error.hpp>
#include <nnx/support/function_ref.hpp>

namespace nnx::detail {

/// Counts the nodes that inlining would create, before it creates any. A chain of functions that each call the next
/// one twice grows exponentially, so it must be rejected in advance. Each function is traversed once.
class inline_size_estimator {
 public:
  /// Returns the node count of `function`, which identifies a function or a body, after inlining. `count_nodes`
  /// computes it, and calls `estimate_size` for each callee. Throws `error` on recursion, or if the nesting depth or
  /// the number of added nodes exceeds its limit.
  int64_t estimate_size(const void* function, std::string_view name, function_ref<int64_t()> count_nodes) {
    const auto [entry, is_first_call] = estimates_.emplace(function, size_estimate{});
    size_estimate& estimate = entry->second;
    if (!is_first_call && estimate.node_count == in_progress) fail("the function ", quote(name), " calls itself");
    if (depth_ + estimate.nesting_depth >= max_nesting_depth)
      fail("functions and bodies nest more than ", max_nesting_depth, " deep, at ", quote(name));
    if (is_first_call) {
      ++depth_;
      const int outer_max_depth = std::exchange(max_depth_, depth_);
      estimate.node_count = count_nodes();
      estimate.nesting_depth = max_depth_ - depth_;
      max_depth_ = outer_max_depth;
      --depth_;
    } else {
      added_node_count_ += estimate.node_count;
    }
    if (added_node_count_ > max_added_node_count)
      fail("inlining the model's functions would add more than ", max_added_node_count, " nodes, at ", quote(name));
    max_depth_ = std::max(max_depth_, depth_ + 1 + estimate.nesting_depth);
    return estimate.node_count;
  }

 private:
  static constexpr int64_t in_progress = -1;

  struct size_estimate {
    int64_t node_count = in_progress;
    /// The length of the longest chain of calls and bodies inside the function.
    int nesting_depth = 0;
  };

  std::map<const void*, size_estimate> estimates_;
  /// The nodes of every call after a function's first, since the file already contains one copy.
  int64_t added_node_count_ = 0;
  /// The current call depth, and the maximum reached inside the function that is being counted.
  int depth_ = 0;
  int max_depth_ = 0;
};

}  // namespace nnx::detail

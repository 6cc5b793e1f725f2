#pragma once

#include <nnx/passes/shuffle_rewriter.hpp>

namespace nnx {

/// Folds channel shuffles into the weights of the convolutions that eventually read them, through concatenations,
/// slices and per-channel ops. Each such convolution then reads contiguous ranges of channels. This pass is not in
/// `optimize`, because some runtimes are slower with the slices than with the shuffles.
struct fold_shuffles {
  using dialect = core_traits;
  static constexpr std::string_view name = "fold_shuffles";

  bool operator()(core_graph& model) const {
    bool changed = false;
    for_each_graph(model, [&](core_graph& scope) { changed |= detail::shuffle_rewriter(scope).run(); });
    return changed;
  }
};

}  // namespace nnx

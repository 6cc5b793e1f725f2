#pragma once

#include <nnx/passes/fold_constants.hpp>
#include <nnx/passes/fold_padding.hpp>
#include <nnx/passes/fold_transpose_into_weights.hpp>
#include <nnx/passes/fuse_linear.hpp>
#include <nnx/passes/merge_duplicates.hpp>
#include <nnx/passes/merge_views.hpp>
#include <nnx/passes/optimize_layout.hpp>
#include <nnx/passes/recognize_composites.hpp>
#include <nnx/passes/remove_unreachable.hpp>
#include <nnx/passes/simplify_data_movement.hpp>
#include <nnx/passes/simplify_quantization.hpp>

namespace nnx {

/// Applies the built-in rewrite rules. It removes no-ops; merges chains of views, transposes, casts, slices and
/// concatenations; recognizes composite ops; and folds normalization, scales, biases and padding into layers.
using simplify =
    rewrite<rules::remove_no_ops, rules::merge_views, rules::merge_views_around_elementwise, rules::cancel_transposes,
            rules::merge_rearrangements, rules::merge_casts, rules::merge_slices, rules::merge_concats,
            rules::recognize_activations, rules::recognize_layer_norm, rules::fold_batch_norm,
            rules::fold_scale_and_bias, rules::isolate_extreme_factor, rules::fuse_gemm, rules::flatten_row_bias,
            rules::flatten_matmul, rules::fold_transpose_into_weights, rules::fold_padding,
            rules::cancel_requantization, rules::rearrange_quantized_weights, rules::compute_integer_layer_in_f32>;

/// Runs `remove_unreachable`, `fold_constants`, `optimize_layout`, `simplify` and `merge_duplicates` until the graph
/// stops changing. The results of the model change by float rounding at most.
struct optimize {
  using dialect = core_traits;
  static constexpr std::string_view name = "optimize";
  /// The size limits for constant folding.
  fold_constants folding{};

  bool operator()(core_graph& model, report& conversion_report) const {
    fixpoint<remove_unreachable, fold_constants, optimize_layout, simplify, merge_duplicates> optimizer;
    std::get<fold_constants>(optimizer.passes) = folding;
    return optimizer(model, conversion_report);
  }
};

}  // namespace nnx

#pragma once

#include <nnx/formats/tflite/passes/fuse_integer_kernels.hpp>
#include <nnx/formats/tflite/passes/simplify_builtins.hpp>
#include <nnx/formats/tflite/workarounds/empty_batch.hpp>
#include <nnx/formats/tflite/workarounds/quantize_overflow.hpp>
#include <nnx/formats/tflite/workarounds/shared_tensors.hpp>
#include <nnx/formats/tflite/workarounds/stale_shapes.hpp>
#include <nnx/passes/pass.hpp>

namespace nnx::formats::tflite {

/// Optimizes an exported graph and applies the workarounds for LiteRT. `is_quantized` is whether the core graph had
/// quantize or dequantize ops.
inline void run_post_export_passes(tflite_graph& model, bool is_quantized, tflite_profile profile,
                                   report& conversion_report) {
  run_target_pass_on_each_graph("merge_casts", model, merge_casts);
  run_target_pass_on_each_graph("merge_reshapes", model, merge_reshapes);
  run_target_pass_on_each_graph("fuse_activations", model, fuse_activations);
  if (is_quantized) {
    run_target_pass_on_each_graph("fuse_integer_kernels", model, [&](tflite_graph& scope) {
      integer_fusion(scope, profile, conversion_report).run();
    });
    run_target_pass_on_each_graph("merge_reshapes", model, merge_reshapes);
    run_target_pass_on_each_graph("report_float_fallbacks", model,
                                  [&](tflite_graph& scope) { report_float_fallbacks(scope, conversion_report); });
    run_target_pass_on_each_graph("clamp_before_quantize", model, clamp_before_quantize);
  }
  if (profile == tflite_profile::micro) return;
  // A TFLite source already has these faults, and the other profiles have only static shapes.
  if (model.info.native_format != tflite_traits::name && profile == tflite_profile::cpu) {
    // A model that was quantized for an accelerator needs its ops unchanged. One that nnx has quantized has an SQNR.
    const bool preserves_integer_ops = !conversion_report.sqnr;
    run_target_pass_on_each_graph("guard_empty_batch", model,
                                  [&](tflite_graph& scope) { empty_batch_guard(scope, preserves_integer_ops).run(); });
    run_target_pass_on_each_graph("refresh_computed_shapes", model, [&](tflite_graph& scope) {
      refresh_computed_shapes(scope, /*is_body=*/&scope != &model);
    });
  }
  run_target_pass_on_each_graph("protect_shared_tensors", model, protect_shared_tensors);
  run_target_pass_on_each_graph("separate_matmul_operands", model, separate_matmul_operands);
}

}  // namespace nnx::formats::tflite

#pragma once

#include <nnx/formats/tflite/export/layers.hpp>
#include <nnx/formats/tflite/passes/lower_profile_layers.hpp>
#include <nnx/formats/tflite/passes/lower_quantized_weights.hpp>
#include <nnx/formats/tflite/passes/prepare_quantization.hpp>
#include <nnx/formats/tflite/workarounds/empty_attention.hpp>
#include <nnx/formats/tflite/workarounds/infinities.hpp>
#include <nnx/legalize/lowering/attention.hpp>
#include <nnx/legalize/lowering/lower_early.hpp>
#include <nnx/passes/fold_shuffles.hpp>
#include <nnx/passes/optimize.hpp>
#include <nnx/passes/propagate_quantization.hpp>

/// Lowers a core graph toward TFLite's ops before the export, so that layout optimization and constant folding see
/// nearly the graph that will be written.
namespace nnx::formats::tflite {

/// Makes the addend of a matrix product its bias operand. FULLY_CONNECTED accepts a bias at any input rank.
struct fuse_matmul_bias {
  static constexpr std::string_view name = "fuse_matmul_bias";
  static constexpr std::string_view op_names = "add";

  patch operator()(const node_call& node) const {
    if (!ops::add.made(node.output())) return {};
    for (const size_t product_index : {0, 1}) {
      const value product = node[product_index];
      const value bias = node[1 - product_index];
      const auto* matmul = get_single_use_producer<ops::matmul>(product);
      if (matmul != nullptr && !product.input(2) && is_weight(product.input(1)) && is_weight(bias) &&
          product.rank() > 1 && is_row_bias(bias, product))
        return make_all(*matmul, {product.input(0), product.input(1), bias});
    }
    return {};
  }
};

/// FULLY_CONNECTED stores its weights transposed. Using the untransposed tensor keeps an embedding table and the
/// output layer that is tied to it one constant.
struct absorb_weight_transpose {
  static constexpr std::string_view name = "absorb_weight_transpose";
  static constexpr std::string_view op_names = "matmul";

  patch operator()(const node_call& node) const {
    const auto* matmul = node.as<ops::matmul>();
    const auto* transpose = node[1].get_producer_as<ops::transpose>();
    if (matmul == nullptr || transpose == nullptr || transpose->permutation != integers{1, 0}) return {};
    return {make(ops::matmul{matmul->transpose_a, !matmul->transpose_b}, {node[0], node[1].input(0), node[2]})};
  }
};

/// TFLite's only float64 kernel is CAST. An op that compares or selects float64 values gives the same result in
/// float32 if all of them are exact in float32.
struct narrow_exact_f64_op {
  static constexpr std::string_view name = "narrow_exact_f64_op";

  patch operator()(const node_call& node) const {
    if (!nnx::detail::is_exact_on_floats(node.node().op) && !ops::neg.made(node.output())) return {};
    values inputs = node.inputs();
    bool has_cast = false;
    for (value& x : inputs) {
      if (!x || x.element() != element_type::f64) continue;
      if (x.get_producer_as<ops::cast>() != nullptr && is_lossless_cast(element_type::f32, x.input(0).element())) {
        x = cast_to(x.input(0), element_type::f32);
        has_cast = true;
      } else if (x.is_constant() && x.known().is_small() && is_exact_in_f32(x.constant())) {
        x = cast_to(x, element_type::f32);
      } else {
        return {};
      }
    }
    if (!has_cast) return {};
    values results = make_all(node.node().op, inputs);
    for (std::uint32_t i = 0; i < results.size(); ++i) results[i] = cast_to(results[i], node.output(i).element());
    return results;
  }

  static bool is_exact_in_f32(const tensor& content) {
    return content.as(element_type::f32).to_vector<double>() == content.to_vector<double>();
  }
};

/// Brings the quantize and dequantize ops into the form that `integer_fusion` matches.
inline void run_quantization_passes(core_graph& model, tflite_profile profile) {
  run_target_pass("decompose_unfusable_quantize_ops", model, decompose_unfusable_quantize_ops);
  run_target_pass_on_each_graph("propagate_quantization", model, propagate_quantization);
  run_target_pass_on_each_graph("convert_uint8_to_int8", model, [&](core_graph& scope) {
    if (profile == tflite_profile::micro || has_signed_weights(scope)) convert_uint8_to_int8(scope);
  });
  run_target_pass("rearrange_quantized_weights", model, rewrite<rules::rearrange_quantized_weights>{});
}

/// An op that has no rule in `export_rules` is decomposed.
inline void run_pre_export_passes(core_graph& model, const export_table& export_rules, tflite_profile profile,
                                  report& conversion_report) {
  if (profile != tflite_profile::cpu) {
    run_target_pass("expand_unsupported_source_ops", model,
                    rewrite<expand_unsupported_source_op>{{expand_unsupported_source_op{profile}}});
  }
  run_target_pass("absorb_weight_transpose", model, rewrite<absorb_weight_transpose>{});
  // The decomposition has rank 4 at most, and neither repeats grouped heads nor tests the weights for NaN.
  run_target_pass("recognize_attention", model, rewrite<rules::recognize_attention>{});
  lower_transformer_ops(model, conversion_report, [](const node_call& node) {
    if (node.as<ops::attention>() == nullptr) return values();
    return node.output().rank() > 4 ? normalize_attention_shapes(node) : guard_empty_attention(node);
  });
  const bool is_quantized = has_quantization(model);
  if (is_quantized) run_quantization_passes(model, profile);
  run_target_pass("fold_shuffles", model, fold_shuffles{});
  const auto has_rule = [&](std::string_view name) { return export_rules.find(name) != nullptr; };
  run_target_pass(
      "lower_early", model,
      rewrite<lower_profile_layers, lower_early, fuse_matmul_bias, fold_empty_reductions, narrow_exact_f64_op>{
          {lower_profile_layers{profile}, lower_early{has_rule, &conversion_report}, {}, {}, {}}});
  run_target_pass("canonicalize", model,
                  [&](core_graph& lowered) { canonicalize_after_lowering(lowered, conversion_report); });
  if (is_quantized) {
    // The layout pass puts transposes where they copy the fewest bytes, which is on the integer tensors.
    run_target_pass_on_each_graph("propagate_quantization", model, propagate_quantization);
    if (profile == tflite_profile::micro)
      run_target_pass_on_each_graph("convert_uint8_to_int8", model, convert_uint8_to_int8);
  }
  run_target_pass_on_each_graph("preserve_infinities", model, preserve_infinities);
  run_target_pass("lower_quantized_weights", model,
                  [&](core_graph& lowered) { lower_quantized_weights(lowered, profile, conversion_report); });
  run_target_pass("materialize_view_sizes", model, [](core_graph& lowered) {
    if (rewrite<materialize_view_sizes>{}(lowered)) merge_duplicates{}(lowered);
  });
}

}  // namespace nnx::formats::tflite

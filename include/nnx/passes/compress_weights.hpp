#pragma once

#include <nnx/eval/quantized_matrix.hpp>
#include <nnx/passes/find_weights.hpp>
#include <nnx/passes/weight_quantization.hpp>
#include <nnx/support/function_ref.hpp>

/// Passes that store weights in fewer bits.
namespace nnx {

namespace detail {

/// Calls `compress` with the constants of `model` and of each body, after tied weights have been merged.
inline void compress_constants(core_graph& model, const vec<std::string>& excluded_patterns,
                               function_ref<void(const vec<weight_constant>&)> compress) {
  check_exclusion_patterns(model, excluded_patterns);
  for_each_graph(model, [&](core_graph& scope) {
    merge_tied_weights(scope);
    builder build(scope, folding::none);
    compress(find_weight_constants(build, excluded_patterns));
    scope.eliminate_dead_nodes();
  });
}

inline void note_non_finite_weights(value weights, report& conversion_report) {
  conversion_report.note(
      cat("the weights ", quote(get_value_name(weights)), " are not quantized, since they hold a NaN or an infinity"));
}

/// Stores `weights`, which must have a channel axis, as int8. Returns false if they are not finite.
inline bool store_as_int8(const weight_constant& weights, bool dynamic_range, report& conversion_report) {
  const value x = weights.content;
  const value dequantized = make_quantized_weights(x, compute_max_magnitudes(x.constant(), weights.channel_axis),
                                                   *weights.channel_axis, dynamic_range);
  dequantized ? replace_weights(x, dequantized) : note_non_finite_weights(x, conversion_report);
  return !!dequantized;
}

}  // namespace detail

/// Stores the weights of layers, and other constants of more than 4096 elements, as float16 followed by a cast. A
/// constant that would overflow or underflow stays float32, with a note in the report.
struct store_halves {
  using dialect = core_traits;
  static constexpr std::string_view name = "store_halves";
  static constexpr bool needs_core_ops = true;
  /// Shell wildcard patterns. A node whose name, op, result or weights match one keeps its constants.
  vec<std::string> excluded_patterns{};

  void operator()(core_graph& model, report& conversion_report) const {
    bool is_changed = false;
    detail::compress_constants(model, excluded_patterns, [&](const vec<detail::weight_constant>& constants) {
      for (const detail::weight_constant& weights : constants) is_changed |= store_as_f16(weights, conversion_report);
    });
    if (!is_changed)
      conversion_report.note("nothing is stored as float16, since there are no float32 weights to convert");
  }

 private:
  static bool store_as_f16(const detail::weight_constant& weights, report& conversion_report) {
    constexpr int64_t max_uncompressed_element_count = 4096;
    const value x = weights.content;
    if (x.element() != element_type::f32 ||
        (!weights.channel_axis && x.constant().element_count() <= max_uncompressed_element_count))
      return false;
    const std::string constant_name = get_value_name(x);
    if (!detail::is_in_f16_range(x.constant())) {
      conversion_report.note(
          cat("the constant ", quote(constant_name), " stays float32, since it is out of float16's range"));
      return false;
    }
    const value compressed = x.owner().constant(detail::cast_lazily(x.constant(), element_type::f16));
    detail::name_if_unnamed(compressed, constant_name);
    detail::replace_weights(x, cast_to(compressed, element_type::f32));
    return true;
  }
};

/// Stores the weights of layers and embedding tables as symmetric int8, with one scale for each output channel or row.
struct quantize_weights {
  using dialect = core_traits;
  static constexpr std::string_view name = "quantize_weights";
  static constexpr bool needs_core_ops = true;
  /// Weights with fewer elements keep their type, because quantizing them would save little.
  int64_t min_element_count = 1024;
  /// Whether the layers may quantize their inputs at run time, so that they run on integer kernels. That includes float
  /// layers whose weights were quantized already. `tflite_writer` also needs its own `dynamic_range` for int8 weights.
  bool dynamic_range = false;
  /// Shell wildcard patterns. A node whose name, op, result or weights match one keeps its weights.
  vec<std::string> excluded_patterns{};

  void operator()(core_graph& model, report& conversion_report) const {
    bool is_changed = false;
    detail::fold_weight_casts(model);
    if (dynamic_range) for_each_graph(model, [&](core_graph& scope) { is_changed |= allow_dynamic_range(scope); });
    detail::compress_constants(model, excluded_patterns, [&](const vec<detail::weight_constant>& constants) {
      for (const detail::weight_constant& weights : constants) {
        if (weights.channel_axis && weights.content.constant().element_count() >= min_element_count)
          is_changed |= detail::store_as_int8(weights, dynamic_range, conversion_report);
      }
    });
    if (!is_changed) {
      conversion_report.note(cat("nothing is quantized, since no layer or table has at least ", min_element_count,
                                 " float weights to convert"));
    }
  }

 private:
  /// Sets `dequantize::dynamic_range` on the quantized weights of matrix products with a float input.
  bool allow_dynamic_range(core_graph& scope) const {
    builder build(scope);
    bool is_changed = false;
    for (const node_id id : scope.ops()) {
      if (scope[id].op.as<ops::matmul>() == nullptr || detail::is_excluded(scope, id, excluded_patterns)) continue;
      const node_call node(build, id);
      int64_t column_axis = 0;
      const value weights = detail::find_dequantized_matrix(node[1], column_axis);
      if (!weights || !weights.input(0).is_constant() || node[0].get_producer_as<ops::dequantize>() != nullptr)
        continue;
      scope[weights.id().node].op = ops::dequantize{weights.get_producer_as<ops::dequantize>()->granularity, true};
      is_changed = true;
    }
    return is_changed;
  }
};

}  // namespace nnx

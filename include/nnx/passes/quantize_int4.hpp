#pragma once

#include <bit>
#include <nnx/eval/calibrate.hpp>
#include <nnx/eval/layerwise_evaluator.hpp>
#include <nnx/passes/compress_weights.hpp>
#include <nnx/passes/int4_matrix.hpp>

namespace nnx {

/// Stores the weights of matrix products and embedding tables in 4-bit blocks. The most sensitive of them, and the
/// weights of other layers, become int8. The layers may quantize their inputs to 8 bits at run time.
struct quantize_int4 {
  using dialect = core_traits;
  static constexpr std::string_view name = "quantize_int4";
  static constexpr bool needs_core_ops = true;
  /// If there are samples, each layer is rounded with error compensation for the inputs that they give it.
  calibration data{};
  /// The number of weights that share a scale: a power of two from 16 to 256.
  int64_t block_size = 32;
  /// Whether to omit the zero points. That is less accurate, but it is what LiteRT's kernels take.
  bool symmetric = false;
  /// Weights with fewer elements keep their type.
  int64_t min_element_count = 1024;
  /// Shell wildcard patterns. A node whose name, op, result or weights match one keeps its weights.
  vec<std::string> excluded_patterns{};

  /// Whether kernels accept blocks of this size.
  static constexpr bool is_valid_block_size(int64_t size) {
    return size >= 16 && size <= 256 && std::has_single_bit(static_cast<std::uint64_t>(size));
  }

  void operator()(core_graph& model, report& conversion_report) const {
    if (!is_valid_block_size(block_size)) fail("block_size is ", block_size, "; expected 16, 32, 64, 128 or 256");
    detail::fold_weight_casts(model);
    weight_counts counts;
    detail::compress_constants(model, excluded_patterns, [&](const vec<detail::weight_constant>& constants) {
      vec<candidate> candidates = list_candidates(constants);
      if (candidates.empty()) return;
      const core_graph& scope = candidates[0].weights.content.owner().target();
      keep_output_layers_wide(scope, candidates);
      if (&scope == &model && !data.samples.empty()) round_with_samples(scope, candidates);
      round_without_samples(candidates);
      keep_sensitive_layers_wide(candidates);
      for (const candidate& current : candidates) store_weights(current, counts, conversion_report);
    });
    conversion_report.note(describe_result(counts));
  }

 private:
  struct candidate {
    detail::weight_constant weights;
    int64_t element_count = 0;
    /// 0 if the weights become int8.
    int64_t block_size = 0;
    std::optional<detail::int4_matrix> rounded{};
    bool is_calibrated = false;
  };

  struct weight_counts {
    size_t int4 = 0;
    size_t int8 = 0;
    size_t calibrated = 0;
  };

  static int64_t get_column_count(const detail::weight_constant& weights) {
    return weights.content.size(1 - *weights.channel_axis).value();
  }

  vec<candidate> list_candidates(const vec<detail::weight_constant>& constants) const {
    constexpr int64_t min_reduced_block_size = 32;
    std::unordered_set<std::uint64_t> layer_widths;
    for (const detail::weight_constant& weights : constants) {
      if (!weights.products.empty()) layer_widths.insert(get_column_count(weights));
    }
    vec<candidate> candidates;
    for (const detail::weight_constant& weights : constants) {
      const int64_t element_count = weights.content.constant().element_count();
      if (!weights.channel_axis || element_count < min_element_count) continue;
      candidate& added = candidates.push_back({weights, element_count});
      if (!weights.is_table && weights.products.empty()) continue;
      const int64_t column_count = get_column_count(weights);
      // A table that is not as wide as any layer's input may hold other numbers than embeddings, such as sines.
      if (!layer_widths.empty() && !layer_widths.contains(column_count)) continue;
      const int64_t divisor = std::min(column_count & -column_count, block_size);
      if (divisor >= std::min(block_size, min_reduced_block_size)) added.block_size = divisor;
    }
    return candidates;
  }

  static int64_t count_elements(const vec<candidate>& candidates) {
    int64_t count = 0;
    for (const candidate& current : candidates) count += current.element_count;
    return count;
  }

  /// No later layer averages out the error of an output layer. Those get 8 bits if they have at most a third of the
  /// weights.
  static void keep_output_layers_wide(const core_graph& scope, vec<candidate>& candidates) {
    vec<bool> is_layer(scope.size());
    for (const candidate& current : candidates) {
      for (const use consumer : scope.get_uses(current.weights.content.id()))
        is_layer[consumer.node] = consumer.input == 1;
    }
    vec<bool> precedes_layer(scope.size());
    for (node_id id = scope.size(); id-- > 0;) {
      for (const value_id input : scope[id].inputs) {
        if (input && (is_layer[id] || precedes_layer[id])) precedes_layer[input.node] = true;
      }
    }
    vec<candidate*> output_layers;
    int64_t element_count = 0;
    for (candidate& current : candidates) {
      if (std::ranges::all_of(current.weights.products, [&](node_id id) { return precedes_layer[id]; })) continue;
      output_layers.push_back(&current);
      element_count += current.element_count;
    }
    if (3 * element_count > count_elements(candidates)) return;
    for (candidate* layer : output_layers) layer->block_size = 0;
  }

  /// Gives 8 bits to the matrices with the largest relative error for each weight, up to an eighth of all weights.
  static void keep_sensitive_layers_wide(vec<candidate>& candidates) {
    const auto get_priority = [&](int64_t index) {
      const candidate& current = candidates[index];
      const bool has_error = current.rounded && current.rounded->relative_error > 0;
      return has_error ? current.rounded->relative_error / static_cast<double>(current.element_count) : 0;
    };
    const auto is_more_sensitive = [&](int64_t a, int64_t b) { return get_priority(a) > get_priority(b); };
    int64_t remaining_count = count_elements(candidates) / 8;
    for (const int64_t index : detail::argsort(candidates.size(), is_more_sensitive)) {
      if (get_priority(index) == 0 || candidates[index].element_count > remaining_count) continue;
      remaining_count -= candidates[index].element_count;
      candidates[index].block_size = 0;
    }
  }

  detail::int4_quantizer make_quantizer(const candidate& current) const {
    return {{current.weights.content.constant(), current.weights.channel_axis == 1}, current.block_size, symmetric};
  }

  void round_without_samples(vec<candidate>& candidates) const {
    // With fewer matrices, the threads share the rows of each instead.
    constexpr size_t min_parallel_count = 16;
    const context* settings = detail::current_context;
    const auto round_matrix = [&](size_t index) {
      detail::report_progress("quantizing", index, candidates.size(), settings);
      candidate& current = candidates[index];
      if (current.block_size != 0 && !current.rounded) current.rounded = make_quantizer(current).round_to_nearest();
    };
    detail::parallel_for(candidates.size(), round_matrix, candidates.size() >= min_parallel_count);
  }

  /// Compensation for one layer's inputs would harm any other use of its weights, so shared weights are left out.
  void round_with_samples(const core_graph& model, vec<candidate>& candidates) const {
    std::map<std::uint64_t, vec<candidate*>> layers_by_input;
    for (candidate& current : candidates) {
      if (current.block_size == 0 || current.weights.products.empty() || !has_one_use(current.weights.content))
        continue;
      const core_node& product = model[current.weights.products[0]];
      if (!product.op.as<ops::matmul>()->transpose_a) layers_by_input[product.inputs[0].key()].push_back(&current);
    }
    value_ids inputs;
    for (const auto& entry : layers_by_input) inputs.push_back(value_id::from_key(entry.first));
    const vec<named_tensors> feeds =
        detail::make_calibration_feeds(model, detail::transpose_samples(model, data.samples));
    require(!feeds.empty(), "the model has no input to calibrate with");
    detail::layerwise_evaluator evaluator(model, feeds, inputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const vec<candidate*>& layers = layers_by_input[inputs[i].key()];
      kernel::input_moments moments(get_column_count(layers[0]->weights));
      evaluator.visit_samples(inputs[i], [&](const tensor& content) {
        const tensor vectors = content.as(element_type::f32);
        moments.add_vectors(vectors.data<float>(), vectors.element_count() / moments.size);
      });
      if (!moments.is_finite()) {
        fail("the calibration samples give ", model[layers[0]->weights.products[0]].description(),
             " an input with a NaN, an infinity or a square that overflows");
      }
      const kernel::error_compensator compensator(moments);
      for (candidate* layer : layers) {
        layer->rounded = make_quantizer(*layer).round_with_compensation(compensator);
        layer->is_calibrated = true;
      }
      if (data.progress) data.progress(i + 1, inputs.size());
    }
  }

  static void store_weights(const candidate& current, weight_counts& counts, report& conversion_report) {
    if (current.block_size == 0) {
      counts.int8 += detail::store_as_int8(current.weights, /*dynamic_range=*/true, conversion_report) ? 1 : 0;
      return;
    }
    const value x = current.weights.content;
    const detail::quantized_matrix& matrix = current.rounded->matrix;
    if (!matrix.levels) return detail::note_non_finite_weights(x, conversion_report);
    const value levels = x.owner().constant(matrix.levels);
    detail::name_if_unnamed(levels, get_value_name(x));
    const auto blocks =
        std::make_shared<const quantization_blocks>(matrix.block_size, matrix.scales, matrix.zero_points);
    const value dequantized = make_dequantize(levels, {.axis = 1, .blocks = blocks}, /*dynamic_range=*/true);
    detail::replace_weights(x, current.weights.channel_axis == 1 ? make_transpose(dequantized, {1, 0}) : dequantized);
    ++counts.int4;
    counts.calibrated += current.is_calibrated ? 1 : 0;
  }

  std::string describe_result(const weight_counts& counts) const {
    if (counts.int4 == 0) {
      return cat("no weights have 4 bits, since no matrix product or table has at least ", min_element_count,
                 " float weights to convert in rows that divide into blocks; ", count_of(counts.int8, "tensor"),
                 " became int8");
    }
    return cat(count_of(counts.int4, "tensor"), " became 4-bit blocks",
               data.samples.empty() ? "" : cat(" (", counts.calibrated, " with error compensation)"), ", and ",
               counts.int8, " int8");
  }
};

}  // namespace nnx

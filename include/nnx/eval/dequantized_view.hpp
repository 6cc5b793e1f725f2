#pragma once

#include <nnx/analysis/quantization.hpp>
#include <nnx/eval/evaluate.hpp>

namespace nnx::detail {

/// Converts between a model's quantized values and the real numbers that they represent, so that it can be compared
/// with a float model.
class dequantized_view {
 public:
  explicit dequantized_view(core_graph model) : model_(std::move(model)) {
    builder build(model_);
    quantizations_ = find_node_quantizations(build);
  }

  /// Returns `content`, a value of `id`, as real numbers. It is unchanged if `id` is not quantized.
  tensor dequantize(value_id id, const tensor& content) const {
    return is_quantized(id) ? run_conversion(ops::dequantize{}, id, content) : content;
  }

  /// Returns `content` in the element type of `id`, quantized if that is.
  tensor quantize(value_id id, const tensor& content) const {
    const element_type element = model_[id].known.element;
    if (content.element() == element) return content;
    return is_quantized(id) && is_float(content.element()) ? run_conversion(ops::quantize{}, id, content)
                                                           : content.as(element);
  }

  /// Evaluates the model, and returns every named result of an op, dequantized and in the order of evaluation.
  named_tensors collect_intermediate_tensors(const named_tensors& feeds) const {
    named_tensors results;
    const tensor_observer record_tensor = [&](value_id id, const tensor& content) {
      if (model_[id.node].kind == role::op && !model_[id].name.empty() && !content.is_sequence())
        results.push_back({model_[id].name, dequantize(id, content)});
    };
    evaluate(model_, feeds, {.observe = record_tensor});
    return results;
  }

 private:
  bool is_quantized(value_id id) const { return is_integer(model_[id].known.element) && quantizations_[id.node]; }

  tensor run_conversion(const op& conversion, value_id id, const tensor& x) const {
    const quantization& parameters = *quantizations_[id.node];
    return run_node(conversion, {x, tensor::scalar(parameters.scales[0]),
                                 tensor::scalar(parameters.zero_points[0]).as(model_[id].known.element)})[0];
  }

  core_graph model_;
  vec<std::optional<quantization>> quantizations_;
};

}  // namespace nnx::detail

#pragma once

#include <algorithm>
#include <nnx/formats/tflite/passes/integer_layers.hpp>
#include <nnx/formats/tflite/passes/move_quantize_ops.hpp>
#include <nnx/formats/tflite/workarounds/rescaling.hpp>
#include <nnx/graph/report.hpp>
#include <unordered_map>

/// Fuses DEQUANTIZE, a float op and QUANTIZE into the op's integer kernel.
namespace nnx::formats::tflite {

/// What an integer kernel requires of its output's quantization parameters.
enum class output_constraint : std::uint8_t { none, same_as_input, fixed };

/// The integer kernel of an op that is neither a layer with weights nor a selection op.
struct integer_kernel {
  std::string_view op_name;
  /// The first inputs are quantized; any others are parameters such as axes.
  size_t quantized_input_count;
  output_constraint constraint = output_constraint::none;
  /// For `output_constraint::fixed`.
  interval output_range{};
};

inline const integer_kernel* find_integer_kernel(std::string_view op_name) {
  using enum output_constraint;
  static constexpr integer_kernel kernels[]{{"ADD", 2},
                                            {"SUB", 2},
                                            {"MUL", 2},
                                            {"PRELU", 2},
                                            {"BATCH_MATMUL", 2},
                                            {"MEAN", 1},
                                            {"SUM", 1},
                                            {"RELU", 1},
                                            {"RELU_N1_TO_1", 1},
                                            {"LEAKY_RELU", 1},
                                            {"HARD_SWISH", 1},
                                            {"GELU", 1},
                                            {"ELU", 1},
                                            {"EXP", 1},
                                            {"ABS", 1},
                                            {"AVERAGE_POOL_2D", 1, same_as_input},
                                            {"RESIZE_BILINEAR", 1, same_as_input},
                                            {"LOGISTIC", 1, fixed, {0, 1}},
                                            {"SOFTMAX", 1, fixed, {0, 1}},
                                            {"TANH", 1, fixed, {-1, 1}}};
  const auto* match = std::ranges::find(kernels, op_name, &integer_kernel::op_name);
  return match != std::end(kernels) ? match : nullptr;
}

/// The output type of a kernel with `output_constraint::fixed`. An 8-bit type divides `range` into 256 levels, and
/// int16 always covers -1 to 1.
inline quantized_type make_fixed_output_type(const interval& range, element_type element) {
  if (element == element_type::i16) return make_quantized_type(element, 1.0 / 32768, 0);
  const double scale = (range.high - range.low) / 256;
  return make_quantized_type(element, scale, get_integer_range(element).first - std::llround(range.low / scale));
}

class integer_fusion {
 public:
  integer_fusion(tflite_graph& scope, tflite_profile profile, report& conversion_report)
      : graph_(scope, profile), scope_(scope), report_(conversion_report) {}

  void run() {
    for (node_id id = 0, end = scope_.size(); id < end; ++id) sink_dequantize(graph_, id);
    // Hoisting appends QUANTIZE ops, which this loop also visits.
    for (node_id id = 0; id < scope_.size(); ++id) {
      if (!graph_.is_float_quantize(id)) continue;
      if (const value_id fused = try_fuse(scope_[id].inputs[0], graph_.get_output_type(id), scope_[id].source))
        graph_.replace_value({id, 0}, fused);
    }
    scope_.eliminate_dead_nodes();
    for (node_id id = 0, end = scope_.size(); id < end; ++id) {
      if (graph_.is_quantized_op(id, "DEQUANTIZE")) fold_unsupported_dequantize(id);
      if (is_builtin(scope_[id])) resolve_quantization_conflicts(id);
    }
    scope_.eliminate_dead_nodes();
  }

 private:
  /// Computes the float value `x` directly in `target_type`. Returns no value if the float computation must stay.
  value_id try_fuse(value_id x, const quantized_type& target_type, const source_location_ptr& location) {
    if (const quantized_value input = graph_.find_quantized_source(x))
      return can_requantize(input, target_type) ? graph_.add_requantize(input, target_type, location) : value_id();
    const tflite_node& producer = scope_[x.node];
    if (scope_[x].use_count > 1 || !is_builtin(producer) || producer.op.is_quantized()) return {};
    if (producer.op.name == "CONCATENATION") report_concatenation_precision_loss(producer, target_type);
    try {
      if (find_layer_schema(producer.op.name) != nullptr) return add_integer_layer(graph_, producer, target_type);
      if (const value_id fused = try_integer_kernel(producer, target_type)) return fused;
    } catch (const unsupported& cause) {
      const auto is_dequantized = [&](value_id input) { return !!graph_.find_quantized_source(input); };
      if (std::ranges::any_of(producer.inputs, is_dequantized))
        report_.note(cat("a ", producer.op.name, " computes in float32, since ", cause.what()));
      return {};
    }
    return hoist_quantize(graph_, x.node, target_type);
  }

  static bool can_requantize(const quantized_type& input_type, const quantized_type& output_type) {
    constexpr double max_scale_ratio = 128;
    if (input_type == output_type) return true;
    const bool has_kernel = bit_width(input_type.element) <= 16 &&
                            (input_type.element != element_type::i16 || output_type.element != element_type::u8) &&
                            (input_type.element != element_type::u8 || output_type.element != element_type::i16);
    return has_kernel && input_type.parameters->is_per_tensor() &&
           input_type.get_scale() < max_scale_ratio * output_type.get_scale();
  }

  /// Returns no value if the op has no `integer_kernel` or its inputs are not quantized to the target's element type.
  /// Declines if the kernel cannot produce `target_type` accurately.
  value_id try_integer_kernel(const tflite_node& producer, const quantized_type& target_type) {
    const integer_kernel* kernel = find_integer_kernel(producer.op.name);
    if (kernel == nullptr) return {};
    const element_type element = target_type.element;
    vec<quantized_value> operands(kernel->quantized_input_count);
    for (size_t i = 0; i < operands.size(); ++i) {
      const value_id input = producer.inputs[i];
      operands[i] =
          graph_.get_scalar(input) ? graph_.add_quantized_scalar(input, element) : graph_.find_quantized_source(input);
      if (!operands[i] || !operands[i].parameters->is_per_tensor() || operands[i].element != element) return {};
    }
    if (!graph_.has_kernel(producer, element)) decline("it has no kernel for ", element);
    quantized_type output_type = target_type;
    if (kernel->constraint == output_constraint::same_as_input) output_type = operands[0];
    if (kernel->constraint == output_constraint::fixed)
      output_type = make_fixed_output_type(kernel->output_range, element);
    if (output_type != target_type && producer.op.name == "AVERAGE_POOL_2D" &&
        producer.op.get_int("padding", padding_code::same) == padding_code::valid)
      return add_averaging_convolution(graph_, producer, operands[0], target_type);
    // The result is rounded twice, and the total error must stay within one level of `target_type`.
    if (output_type.get_scale() > 2 * target_type.get_scale()) {
      decline("its kernel's output scale ", output_type.get_scale(), " is more than twice the model's scale ",
              target_type.get_scale());
    }
    if (kernel->constraint == output_constraint::none) check_rescaling(producer, operands, output_type);
    tflite_node prototype = producer;
    // By default, these int16 kernels require scales that are powers of two.
    if (element == element_type::i16 && is_one_of(producer.op.name, "ADD SUB"))
      prototype.op.set_option({"power_of_two", false});
    const value_id output = graph_.add_integer_node(std::move(prototype), operands, output_type);
    return graph_.add_requantize({output_type, output}, target_type, producer.source);
  }

  /// An integer CONCATENATION requantizes all inputs to `output_type`, which can leave one with almost no levels.
  void report_concatenation_precision_loss(const tflite_node& concatenation, const quantized_type& output_type) const {
    constexpr double min_level_count = 4;
    for (const value_id input : concatenation.inputs) {
      const quantized_value x = graph_.find_quantized_source(input);
      if (!x || bit_width(x.element) > 16) continue;
      if (x.get_range().high - x.get_range().low < min_level_count * output_type.get_scale()) {
        report_.note(cat(concatenation.description(), " requantizes its inputs to the scale ", output_type.get_scale(),
                         ", at which one of them spans fewer than ", min_level_count, " levels"));
      }
    }
  }

  /// Folds a DEQUANTIZE of a constant that has no kernel. The kernel requires 8-bit constants, and in TFLite Micro also
  /// per-tensor parameters.
  void fold_unsupported_dequantize(node_id id) const {
    const quantized_value x = graph_.find_quantized_source({id, 0});
    const quantization& parameters = *x.parameters;
    const bool has_kernel =
        bit_width(x.element) == 8 && (graph_.profile != tflite_profile::micro || parameters.is_per_tensor());
    if (has_kernel || !graph_.get_constant(x.id)) return;
    const tensors inputs{graph_.get_constant(x.id), tensor::list(parameters.scales),
                         tensor::list(parameters.zero_points).as(x.element)};
    graph_.replace_value({id, 0}, scope_.add_constant(run_node(ops::dequantize{{parameters.axis}}, inputs)[0]));
  }

  /// A tensor has one set of quantization parameters in the file. If node `id` reads one with other parameters, it gets
  /// a copy through a CAST, which leaves the integers unchanged.
  void resolve_quantization_conflicts(node_id id) {
    for (std::uint32_t index = 0; index < scope_[id].op.input_quantizations.size(); ++index) {
      const value_id input = scope_[id].inputs[index];
      const quantization_ptr expected = scope_[id].op.input_quantizations[index];
      if (!expected || graph_.get_constant(input)) continue;
      const quantization_ptr from_producer = scope_[input.node].op.get_output_quantization(input.port);
      const quantization_ptr& actual =
          tensor_quantizations_.emplace(input.key(), from_producer ? from_producer : expected).first->second;
      if (*actual == *expected) continue;
      const value_id copy = graph_.add_conversion(make_quantized_op("CAST", {actual}, {expected}), input,
                                                  scope_[input].known.element, scope_[id].source);
      scope_.set_input({id, index}, copy);
    }
  }

  quantized_graph graph_;
  tflite_graph& scope_;
  report& report_;
  /// The parameters that each tensor will have in the file, by `value_id::key`.
  std::unordered_map<std::uint64_t, quantization_ptr> tensor_quantizations_;
};

/// Reports the float ops between a DEQUANTIZE and a QUANTIZE. An integer accelerator leaves those to the CPU.
inline void report_float_fallbacks(const tflite_graph& scope, report& conversion_report) {
  const auto is_quantized_op = [&](node_id id, std::string_view name) {
    return scope[id].op.name == name && scope[id].op.is_quantized();
  };
  vec<bool> follows_dequantize(scope.size());
  for (const node_id id : scope.ops()) {
    const value_ids& inputs = scope[id].inputs;
    if (is_quantized_op(id, "DEQUANTIZE")) {
      follows_dequantize[id] = !scope[inputs[0]].known.constant;
    } else if (!scope[id].op.is_quantized()) {
      follows_dequantize[id] =
          std::ranges::any_of(inputs, [&](value_id input) { return input && follows_dequantize[input.node]; });
    }
  }
  vec<bool> precedes_quantize(scope.size());
  vec<std::string_view> op_names;
  for (node_id id = scope.size(); id-- > 0;) {
    const bool is_fallback = precedes_quantize[id] && follows_dequantize[id] && !scope[id].op.is_quantized();
    if (is_fallback && !op_names.contains(scope[id].op.name)) op_names.insert(op_names.begin(), scope[id].op.name);
    if (!is_fallback && !is_quantized_op(id, "QUANTIZE")) continue;
    for (const value_id input : scope[id].inputs) {
      if (input) precedes_quantize[input.node] = true;
    }
  }
  if (op_names.empty()) return;
  conversion_report.note(
      cat("float ops remain between the integer ones: ", escape_control_characters(join(op_names, ", "))));
}

}  // namespace nnx::formats::tflite

#pragma once

#include <nnx/analysis/quantization.hpp>
#include <nnx/formats/tflite/builtin_nodes.hpp>
#include <nnx/formats/tflite/kernels.hpp>

namespace nnx::formats::tflite {

/// An integer element type with its quantization parameters. The member functions assume per-tensor parameters.
struct quantized_type {
  element_type element = element_type::unknown;
  quantization_ptr parameters{};

  bool operator==(const quantized_type& other) const {
    return element == other.element && *parameters == *other.parameters;
  }
  double get_scale() const { return parameters->scales[0]; }
  int64_t get_zero_point() const { return parameters->zero_points[0]; }
  /// The range of the dequantized values.
  interval get_range() const { return get_representable_range(*parameters, element); }
  double get_max_magnitude() const { return std::max(-get_range().low, get_range().high); }

  /// Kernels divide an activation's limits, up to 6, by the scale and convert them to int32. Where that overflows, the
  /// limits are outside the range anyway, so saturation replaces them.
  bool overflows_activation_limits() const { return 6 / get_scale() > 1 << 30; }

  tensor quantize(const tensor& content) const {
    return run_node(ops::quantize{},
                    {content, tensor::scalar(parameters->scales[0]), tensor::scalar(get_zero_point()).as(element)})[0];
  }
};

inline quantized_type make_quantized_type(element_type element, double scale, int64_t zero_point) {
  return {element, std::make_shared<const quantization>(quantization{{static_cast<float>(scale)}, {zero_point}})};
}

/// An integer value of the graph with its quantized type. It converts to false if there is no value.
struct quantized_value : quantized_type {
  value_id id{};

  explicit operator bool() const { return !!id; }
};

/// Matches and adds quantized ops in an exported graph. It never matches the quantized ops of a TFLite source.
class quantized_graph {
 public:
  explicit quantized_graph(tflite_graph& target_scope, tflite_profile target_profile = tflite_profile::cpu)
      : scope(target_scope), profile(target_profile) {}

  tflite_graph& scope;
  tflite_profile profile;

  bool has_kernel(const tflite_node& current, element_type element) const {
    return has_quantized_kernel(profile, scope, current, element);
  }

  /// Whether a node is a quantized op `name` that nnx created.
  bool is_quantized_op(node_id id, std::string_view name) const {
    return is_builtin(scope[id], name) && scope[id].op.is_quantized();
  }

  /// Whether a node is such a QUANTIZE with a float input, as opposed to one that requantizes.
  bool is_float_quantize(node_id id) const {
    return is_quantized_op(id, "QUANTIZE") && scope[id].op.input_quantizations.empty();
  }

  /// The input of the DEQUANTIZE that produces the float value `x`, if there is one.
  quantized_value find_quantized_source(value_id x) const {
    if (!x || !is_quantized_op(x.node, "DEQUANTIZE")) return {};
    const tflite_node& producer = scope[x.node];
    return {{scope[producer.inputs[0]].known.element, producer.op.input_quantizations[0]}, producer.inputs[0]};
  }

  quantized_type get_output_type(node_id id) const {
    return {scope[id].outputs[0].known.element, scope[id].op.output_quantizations[0]};
  }

  /// Converts to false if `x` is not a constant.
  const tensor& get_constant(value_id x) const { return scope[x].known.constant; }

  /// The value of a constant with one element.
  std::optional<double> get_scalar(value_id x) const {
    const tensor& content = get_constant(x);
    if (!content || content.element_count() != 1) return std::nullopt;
    return content.item<double>();
  }

  /// The consumer of `x`, if `x` has exactly one use and is not a graph output.
  std::optional<node_id> find_single_consumer(value_id x) const {
    const vec<use> uses = scope.get_uses(x);
    return scope[x].use_count == 1 && !uses.empty() ? std::optional(uses[0].node) : std::nullopt;
  }

  /// Quantizes the scalar constant `x` with a scale at which it is exact. Returns no value if that scale is not normal.
  quantized_value add_quantized_scalar(value_id x, element_type element) const {
    constexpr double level = 127;
    const double magnitude = std::abs(*get_scalar(x));
    if (magnitude != 0 && !std::isnormal(static_cast<float>(magnitude / level))) return {};
    const int64_t zero_point = element == element_type::u8 ? 128 : 0;
    const quantized_type type = make_quantized_type(element, magnitude == 0 ? 1 : magnitude / level, zero_point);
    return {type, scope.add_constant(type.quantize(get_constant(x)))};
  }

  /// Adds a QUANTIZE of the float value `x`, or its folded result if `x` is a constant.
  quantized_value add_quantize(value_id x, const quantized_type& type, const source_location_ptr& location) const {
    if (get_constant(x)) return {type, scope.add_constant(type.quantize(get_constant(x)), scope[x].name)};
    return {type, add_conversion(make_quantized_op("QUANTIZE", {}, {type.parameters}), x, type.element, location)};
  }

  value_id add_dequantize(const quantized_value& x, const source_location_ptr& location) const {
    return add_conversion(make_quantized_op("DEQUANTIZE", {x.parameters}, {}), x.id, element_type::f32, location);
  }

  /// Converts `x` to `target_type`, if it has another type.
  value_id add_requantize(const quantized_value& x, const quantized_type& target_type,
                          const source_location_ptr& location) const {
    if (target_type == x) return x.id;
    // QUANTIZE rescales inexactly: XNNPACK's factor has 8 bits, and the builtin kernel rounds twice. An ADD of zero
    // is exact.
    if (target_type.element == x.element && bit_width(x.element) == 8 && target_type.get_scale() != x.get_scale()) {
      const quantized_value zero{x, scope.add_constant(tensor::scalar(x.get_zero_point()).as(x.element))};
      tflite_node sum{
          .op = {"ADD"}, .inputs = {x.id, zero.id}, .outputs = {{{}, scope[x.id].known.type()}}, .source = location};
      return add_integer_node(std::move(sum), {x, zero}, target_type);
    }
    return add_conversion(make_quantized_op("QUANTIZE", {x.parameters}, {target_type.parameters}), x.id,
                          target_type.element, location);
  }

  /// Adds the integer version of the float node `prototype`, and returns its first output. Each entry of `operands`
  /// replaces the input with its index, unless it has no value.
  value_id add_integer_node(tflite_node prototype, const vec<quantized_value>& operands,
                            const quantized_type& output_type) const {
    op& operation = prototype.op;
    for (size_t i = 0; i < operands.size(); ++i) {
      if (operands[i]) prototype.inputs[i] = operands[i].id;
      operation.input_quantizations.push_back(operands[i].parameters);
    }
    if (output_type.overflows_activation_limits()) {
      const int64_t activation = operation.get_activation();
      if (operation.name == "RELU6") operation.name = "RELU";
      if (activation == activation_code::relu6) operation.set_option({"activation", activation_code::relu});
      if (activation == activation_code::relu_n1_to_1) operation.set_option({"activation", activation_code::none});
    }
    for (output_slot& slot : prototype.outputs) {
      slot.known.element = output_type.element;
      operation.output_quantizations.push_back(output_type.parameters);
    }
    return {scope.add(std::move(prototype)), 0};
  }

  /// Adds an op that changes only the element type or the quantization of `x`.
  value_id add_conversion(op operation, value_id x, element_type element, const source_location_ptr& location) const {
    return add_builtin_op(scope, std::move(operation), {x}, {element, scope[x].known.optional_shape}, location);
  }

  /// Moves the uses and the name of `original` to `replacement`, and erases the nodes that become dead.
  void replace_value(value_id original, value_id replacement) const {
    if (scope[replacement].name.empty()) scope[replacement].name = scope[original].name;
    scope.replace_uses(original, replacement);
    scope.erase_with_dead_producers(original.node);
  }
};

}  // namespace nnx::formats::tflite

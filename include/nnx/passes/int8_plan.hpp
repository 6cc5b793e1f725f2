#pragma once

#include <cmath>
#include <nnx/eval/activation_statistics.hpp>
#include <nnx/ops/normalization.hpp>
#include <nnx/ops/reduction.hpp>
#include <nnx/ops/resize.hpp>
#include <nnx/passes/int8_layer.hpp>
#include <nnx/passes/int8_target.hpp>

namespace nnx::detail {

/// The per-tensor int8 parameters that cover `range`, which must contain 0.
inline quantization compute_int8_parameters(const interval& range) {
  constexpr double min_scale = 1e-12;
  constexpr int64_t step_count = INT8_MAX - INT8_MIN;
  const double scale = range.width() > 0 ? std::max(range.width() / step_count, min_scale) : 1;
  const int64_t zero_point = INT8_MIN + std::clamp<int64_t>(std::llround(-range.low / scale), 0, step_count);
  return {{static_cast<float>(scale)}, {zero_point}};
}

/// The smallest interval that contains 0 and every element. It is unbounded if an element is NaN.
inline interval compute_constant_range(const tensor& content) {
  interval range{0, 0};
  for_each_block(content, [&](const tensor& block) {
    range = extend_range(range, std::span(block.data<float>(), block.element_count()));
  });
  return range;
}

/// How a node is computed.
enum class int8_mode : std::uint8_t {
  unquantized,
  /// The inputs and the output are 8-bit.
  integer,
  /// A matrix product with an 8-bit input and a float32 output.
  float_output,
  /// A matrix product that quantizes its input at run time.
  dynamic_range,
  /// A lookup in a table with one scale for each row, and a float32 output.
  table_lookup,
};

/// Decides which nodes are computed in int8, and with which quantization parameters.
class int8_plan {
 public:
  /// `ranges` holds the calibrated range of each output of each node. Before the calibration it is empty, and the plan
  /// assumes equal ranges. `is_excluded` has an entry for each node.
  int8_plan(builder& build, const int8_target& target, const vec<bool>& is_excluded, vec<vec<interval>> ranges = {})
      : builder_(&build), target_(target), ranges_(std::move(ranges)), nodes_(build.target().size()) {
    for (const node_id id : get_model().nodes()) plan_node(id, is_excluded[id]);
    if (!target.is_fully_integer) unquantize_isolated_ops();
    for (node_id id = nodes_.size(); id-- > 0 && !ranges_.empty();) {
      if (is_integer(id) && get_model()[id].op.as<ops::concat>() != nullptr) share_concat_range(get_node(id));
    }
  }

  const core_graph& get_model() const { return builder_->target(); }
  const int8_target& get_target() const { return target_; }
  const vec<std::string>& get_notes() const { return notes_; }
  node_call get_node(node_id id) const { return {*builder_, id}; }
  int8_mode get_mode(node_id id) const { return id < nodes_.size() ? nodes_[id].mode : int8_mode::unquantized; }
  bool is_integer(node_id id) const { return get_mode(id) == int8_mode::integer; }
  bool has_quantized_inputs(node_id id) const { return is_integer(id) || get_mode(id) == int8_mode::float_output; }

  /// Whether the node is a layer or a table lookup whose weights are quantized.
  bool is_quantized_layer(node_id id) const {
    return get_mode(id) != int8_mode::unquantized &&
           (has_constant_weights(get_node(id)) || is_table_lookup(get_node(id)));
  }

  vec<node_id> list_quantized_layers() const {
    vec<node_id> layers;
    for (const node_id id : get_model().ops()) {
      if (is_quantized_layer(id)) layers.push_back(id);
    }
    return layers;
  }

  /// Returns nothing unless the node is a quantized layer whose weights may be adjusted.
  std::optional<int8_layer> find_adjustable_layer(node_id id) const {
    return is_quantized_layer(id) ? int8_layer::find(get_node(id)) : std::nullopt;
  }

  /// The largest magnitude of the integer weights of `layer`. Depthwise kernels never saturate.
  int get_max_weight(const int8_layer& layer) const {
    constexpr int max_limited_weight = 64;
    return target_.limits_weights && !layer.is_depthwise() ? max_limited_weight : INT8_MAX;
  }

  /// Returns the plan in which `layers` stay float32. The remaining tensors keep their parameters.
  int8_plan without_layers(std::span<const node_id> layers) const {
    int8_plan result = *this;
    for (const node_id id : layers) result.nodes_[id].mode = int8_mode::unquantized;
    result.unquantize_isolated_ops();
    return result;
  }

  /// Whether one scale can represent all elements of `x`.
  bool is_quantizable(value x) const { return !nodes_[x.id().node].has_mixed_ranges && get_range(x).is_finite(); }

  /// The indices of the inputs that are quantized per tensor.
  static integers get_activation_inputs(const node_call& node) {
    const op& operation = node.node().op;
    const bool quantizes_all_inputs = operation.kind() == op_kind::concatenation ||
                                      (operation.kind() == op_kind::elementwise && node.as<ops::clip>() == nullptr) ||
                                      (node.as<ops::matmul>() != nullptr && !has_constant_weights(node));
    return make_index_range(0, quantizes_all_inputs ? static_cast<int64_t>(node.size()) : 1);
  }

  /// Whether the only consumer of a value is a ReLU or a clip that is fused with its producer, so that only the
  /// activation's result is quantized.
  bool has_fused_activation(value_id id) const {
    const core_graph& scope = get_model();
    if (!is_integer(id.node) || is_data_movement(scope[id.node].op) || scope[id].use_count != 1) return false;
    const vec<use> uses = scope.get_uses(id);
    return !uses.empty() && is_integer(uses[0].node) && is_one_of(scope[uses[0].node].op.name(), "relu clip");
  }

  /// Whether the producer of a value rounds it to 8 bits.
  bool is_integer_result(value_id id) const { return is_integer(id.node) && !has_fused_activation(id); }

  /// Whether a value is rounded to 8 bits, by its producer or for a consumer.
  bool is_rounded(value_id id) const {
    const auto rounds_input = [&](use consumer) { return has_quantized_inputs(consumer.node); };
    return is_integer(id.node) ? !has_fused_activation(id)
                               : std::ranges::any_of(get_model().get_uses(id), rounds_input);
  }

  /// The int8 parameters of a value.
  quantization get_parameters(value_id id) const {
    const value x(*builder_, nodes_[id.node].parameter_source ? nodes_[id.node].parameter_source : id);
    // The integer kernels of sigmoid and softmax have the fixed output range [0, 1), and that of tanh has [-1, 1).
    const auto* softmax = x.get_producer_as<ops::softmax>();
    if (ops::sigmoid.made(x) || (softmax != nullptr && !softmax->logarithmic)) return {{1.0F / 256}, {INT8_MIN}};
    return ops::tanh.made(x) ? quantization{{1.0F / 128}, {0}} : compute_int8_parameters(get_range(x));
  }

 private:
  struct node_plan {
    int8_mode mode = int8_mode::unquantized;
    /// Whether it depends on a float input or an embedding table, as opposed to masks and indices only.
    bool is_activation = false;
    /// Whether it is a float input of the model, or only rearranges one.
    bool is_model_input = false;
    /// Whether its elements differ so much in range that one scale cannot represent them.
    bool has_mixed_ranges = false;
    /// If set, the value whose quantization parameters it inherits.
    value_id parameter_source{};
  };

  interval get_range(value x) const {
    if (x.is_constant()) return compute_constant_range(x.constant());
    return ranges_.empty() ? interval{0, 1} : ranges_[x.id().node][x.id().port];
  }

  static bool is_table_lookup(const node_call& node) {
    return node.as<ops::gather>() != nullptr && node[0].is_constant() && node[0].rank() > 1;
  }

  static bool has_int8_kernel(const node_call& node) {
    const bool is_matmul = node.as<ops::matmul>() != nullptr;
    if (has_constant_weights(node)) {
      const value bias = node[2];
      return !bias || (bias.is_constant() && bias.shape() == dims{node.output().size(is_matmul ? -1 : 1)});
    }
    if (is_matmul) return !node[2];
    if (const auto* reduce = node.as<ops::reduce>()) return reduce->function == reducer::mean;
    if (const auto* softmax = node.as<ops::softmax>()) return !softmax->logarithmic;
    if (node.as<ops::clip>() != nullptr) {
      const value low = node[1];
      const value high = node[2];
      return (!low || low.get_scalar()) && (!high || high.get_scalar());
    }
    return is_one_of(node.node().op.name(),
                     "add sub mul relu sigmoid tanh hard_swish hard_sigmoid leaky_relu prelu gelu elu concat "
                     "average_pool");
  }

  /// Whether the output can use the quantization parameters of the first input.
  static bool inherits_parameters(const node_call& node) {
    if (const auto* resize = node.as<ops::resize>())
      return resize->mode != interpolation::cubic && resize->align != alignment::tf_crop_and_resize;
    if (node.as<ops::pad>() != nullptr) {
      const value fill_value = node[2];
      return !fill_value || fill_value.get_scalar() == 0;
    }
    return (is_data_movement(node.node().op) && node.node().op.kind() != op_kind::concatenation) ||
           node.as<ops::depth_to_space>() != nullptr || node.as<ops::space_to_depth>() != nullptr;
  }

  void plan_node(node_id id, bool is_excluded) {
    const core_node& current = get_model()[id];
    node_plan& plan = nodes_[id];
    const bool is_f32_tensor = !current.outputs.empty() && current.outputs[0].known.element == element_type::f32 &&
                               current.outputs[0].known.is_tensor();
    plan.is_activation = plan.is_model_input = is_f32_tensor && current.kind == role::input;
    if (current.kind != role::op || !is_f32_tensor) return;
    const node_call node = get_node(id);
    plan.is_activation = is_table_lookup(node);
    for (const value_id input : current.inputs) plan.is_activation |= input && nodes_[input.node].is_activation;
    if (!plan.is_activation || !node.output().known().has_rank()) return;
    plan.has_mixed_ranges = concatenates_mixed_ranges(node) || may_contain_mask(node);
    plan.is_model_input = inherits_parameters(node) && nodes_[node[0].id().node].is_model_input;
    if (!is_excluded) plan.mode = select_mode(node);
    if (is_integer(id) && inherits_parameters(node)) {
      const value_id inherited_source = nodes_[node[0].id().node].parameter_source;
      plan.parameter_source = inherited_source ? inherited_source : node[0].id();
    }
  }

  int8_mode select_mode(const node_call& node) const {
    using enum int8_mode;
    constexpr int64_t min_table_size = 1024;
    const value x = node[0];
    const node_id producer = x.id().node;
    if (is_table_lookup(node) && get_range(x).is_finite()) {
      if (target_.is_fully_integer) return integer;
      return x.constant().element_count() >= min_table_size ? table_lookup : unquantized;
    }
    if (inherits_parameters(node)) return is_integer(producer) ? integer : unquantized;
    if (!has_int8_kernel(node) || !is_quantizable(node.output())) return unquantized;
    for (const value& input : permute(node.inputs(), get_activation_inputs(node))) {
      if (!is_quantizable(input) || !(input.is_constant() || nodes_[input.id().node].is_activation)) return unquantized;
    }
    if (target_.is_fully_integer) return integer;
    if (!has_constant_weights(node)) return has_integer_input(node.node()) ? integer : unquantized;
    if (node.as<ops::matmul>() == nullptr) return integer;
    if (target_.matmul_kernel == int8_matmul_kernel::float_output) return float_output;
    const bool follows_float_op = !is_integer(producer) && !nodes_[producer].is_model_input;
    return target_.matmul_kernel == int8_matmul_kernel::dynamic_range && follows_float_op ? dynamic_range : integer;
  }

  bool has_integer_input(const core_node& node) const {
    return std::ranges::any_of(node.inputs, [&](value_id input) { return is_integer(input.node); });
  }

  /// An op without weights gains from 8 bits only on a path between two quantized layers. This rule leaves a
  /// transformer's residual stream in float32, since it ends in normalizations.
  void unquantize_isolated_ops() {
    const core_graph& scope = get_model();
    const auto is_candidate = [&](node_id id) { return is_integer(id) && !is_quantized_layer(id); };
    for (const node_id id : scope.ops()) {
      if (is_candidate(id) && !has_integer_input(scope[id])) nodes_[id].mode = int8_mode::unquantized;
    }
    const auto is_quantized_use = [&](use consumer) { return has_quantized_inputs(consumer.node); };
    for (node_id id = scope.size(); id-- > 0;) {
      if (!is_candidate(id) || std::ranges::any_of(scope.get_uses({id, 0}), is_quantized_use)) continue;
      const value_id input = scope[id].inputs[0];
      if (!has_fused_activation(input) || !is_quantized_layer(input.node)) nodes_[id].mode = int8_mode::unquantized;
    }
  }

  /// The widest range among `inputs`, divided by the narrowest among those that are not constants.
  double compute_range_ratio(const values& inputs) const {
    double max_width = 0;
    double min_width = HUGE_VAL;
    for (const value& x : inputs) {
      const double width = x && x.element() == element_type::f32 ? get_range(x).width() : 0;
      max_width = std::max(max_width, width);
      if (width > 0 && !x.is_constant()) min_width = std::min(min_width, width);
    }
    return max_width / min_width;
  }

  /// For example, detection scores concatenated with box coordinates in pixels. Adds a note.
  bool concatenates_mixed_ranges(const node_call& node) {
    // Above this ratio, the narrowest input would keep at most 3 of its 8 bits.
    constexpr double max_ratio = 32;
    if (node.as<ops::concat>() == nullptr || compute_range_ratio(node.inputs()) <= max_ratio) return false;
    notes_.push_back(cat(node.node().description(),
                         " stays float32, since the ranges of its inputs differ by a factor ", "of more than ",
                         max_ratio));
    return true;
  }

  /// Whether the output may contain the very large values of an additive mask, even if no calibration sample did.
  bool may_contain_mask(const node_call& node) const {
    constexpr double max_ratio = 256;
    const value y = node.output();
    const bool is_matmul = node.as<ops::matmul>() != nullptr;
    const bool can_apply_mask = ops::add.made(y) || ops::sub.made(y) || node.as<ops::select>() != nullptr || is_matmul;
    const bool propagates_mask = node.node().op.kind() == op_kind::elementwise || is_data_movement(node.node().op);
    if ((!can_apply_mask && !propagates_mask) || ops::sigmoid.made(y) || ops::tanh.made(y)) return false;
    // Only the bias of a matrix product can be a mask.
    for (const value& x : node.inputs(is_matmul ? 2 : 0)) {
      if (!x || x.element() != element_type::f32) continue;
      const node_plan& input_plan = nodes_[x.id().node];
      if (input_plan.has_mixed_ranges) return true;
      if (!can_apply_mask || input_plan.is_activation) continue;
      if (!x.is_constant() || compute_range_ratio(is_matmul ? values{x, node[0]} : node.inputs()) > max_ratio)
        return true;
    }
    return false;
  }

  /// Gives the output's range to each input that only `concat` reads, so that the input is rounded only once.
  void share_concat_range(const node_call& concat) {
    for (const value& x : concat.inputs()) {
      if (has_one_use(x) && !x.is_constant()) ranges_[x.id().node][x.id().port] = get_range(concat.output());
    }
  }

  builder* builder_;
  int8_target target_;
  vec<vec<interval>> ranges_;
  vec<node_plan> nodes_;
  vec<std::string> notes_;
};

}  // namespace nnx::detail

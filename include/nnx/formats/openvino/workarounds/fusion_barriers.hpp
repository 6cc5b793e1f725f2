#pragma once

#include <nnx/formats/openvino/traits.hpp>

/// The runtime fuses or reorders some chains of layers in a way that changes their result. A barrier, such as
/// `Maximum(x, x)`, between those layers prevents it.
namespace nnx::formats::openvino {

/// Inserts the barriers in one graph. Each predicate on an `edge` tests whether one fault of the runtime applies to it.
class fusion_barrier_inserter {
 public:
  fusion_barrier_inserter(openvino_graph& scope, bool is_quantized) : scope_(scope), is_quantized_(is_quantized) {}

  void run() {
    for (node_id id = node_count_; id-- > 0;) mark_sensitive_inputs(id);
    for (node_id id = 0; id < node_count_; ++id) {
      const value_ids inputs = scope_[id].inputs;
      states_[id].is_constant = scope_[id].kind != role::input && std::ranges::all_of(inputs, [&](value_id input) {
                                  return states_[input.node].is_constant;
                                });
      if (states_[id].is_constant) continue;
      states_[id].follows_matmul =
          has_type(id, "MatMul") ||
          (!scope_[id].op.type.contains("Convolution") &&
           std::ranges::any_of(inputs, [&](value_id input) { return states_[input.node].follows_matmul; }));
      const std::optional<std::uint32_t> chain_input = update_affine_chain(id);
      for (use edge{id, 0}; edge.input < inputs.size(); ++edge.input) {
        const value_id input = inputs[edge.input];
        if (states_[input.node].is_constant) continue;
        if (chain_input == edge.input || is_fused_incorrectly(edge)) {
          scope_.set_input(edge, add_idempotent_layer("Maximum", 1, input));
        } else if (computes_integers_as_floats(edge)) {
          scope_.set_input(edge, add_integer_barrier(input));
        }
      }
    }
    scope_.compact();
  }

 private:
  struct node_state {
    bool is_constant = false;
    /// Whether it depends on a MatMul, with no convolution in between.
    bool follows_matmul = false;
    /// Whether a consumer can magnify a rounding error in the result without limit.
    bool is_sensitive = false;
    /// Whether the result is `x * a + b` for constants `a` and `b`.
    bool is_affine = false;
    /// The magnitude of `a`.
    double scale = 1;
    /// The magnitude of `b`.
    double offset = 0;
  };

  bool is_fused_incorrectly(use edge) const {
    return ignores_keep_dims(edge) || rounds_clamp_bounds(edge) || loses_padding(edge) || broadcasts_empty_axis(edge) ||
           completes_softplus(edge) || moves_factor_into_filter(edge) || pads_before_dequantizing(edge) ||
           misreads_slopes(edge);
  }

  /// `types` is a space-separated list of layer types.
  bool has_type(node_id id, std::string_view types) const { return is_one_of(scope_[id].op.type, types); }
  value_id get_operand(use edge) const { return scope_[edge.node].inputs[edge.input]; }

  /// The constant that `id` is or is converted from, or a null tensor.
  const tensor& find_constant(value_id id) const {
    return scope_[has_type(id.node, "Convert") ? scope_[id.node].inputs[0] : id].known.constant;
  }

  /// Returns 1 for a null tensor, and for one that is too large to scan.
  static double get_max_magnitude(const tensor& constant) {
    constexpr int64_t max_scanned_count = 4096;
    if (!constant || constant.element_count() > max_scanned_count) return 1;
    double magnitude = 0;
    for (const double number : constant.to_vector<double>()) magnitude = std::max(magnitude, std::abs(number));
    return magnitude;
  }

  void mark_sensitive_inputs(node_id id) {
    const bool is_sensitive =
        has_type(id, "Floor Ceiling Round Sign Log Sqrt Equal Less LessEqual Greater GreaterEqual") ||
        (has_type(id, "Convert") && !is_float(scope_[id].outputs[0].known.element)) ||
        (states_[id].is_sensitive && has_type(id, "Add Subtract Multiply Divide Negative Abs Clamp"));
    for (const value_id input : scope_[id].inputs) states_[input.node].is_sensitive |= is_sensitive;
  }

  /// The runtime folds a chain of constant terms and factors into one multiply-add, so that `(1 - p) + 1e-9` becomes
  /// `1 - p`. Extends the chain by layer `id`. If that would lose accuracy, starts a new chain instead, and returns the
  /// index of the input that needs a barrier.
  std::optional<std::uint32_t> update_affine_chain(node_id id) {
    // Adding a term to an offset that is this much larger loses 8 of the term's bits.
    constexpr double max_offset_ratio = 256;
    const node<openvino_traits>& layer = scope_[id];
    if (!has_type(id, "Add Subtract Multiply Divide Negative") || !is_float(layer.outputs[0].known.element)) return {};
    const std::uint32_t variable_index = states_[layer.inputs[0].node].is_constant ? 1 : 0;
    const bool is_unary = layer.inputs.size() == 1;
    const bool is_division = has_type(id, "Divide");
    if ((!is_unary && !states_[layer.inputs[1 - variable_index].node].is_constant) ||
        (is_division && variable_index == 1))
      return {};
    const double magnitude = is_unary ? 1 : get_max_magnitude(find_constant(layer.inputs[1 - variable_index]));
    const bool is_additive = has_type(id, "Add Subtract");
    const double term = is_additive ? magnitude : 0;
    double factor = 1;
    if (!is_additive) factor = is_division ? 1 / magnitude : magnitude;
    const node_state& chain = states_[layer.inputs[variable_index].node];
    // The folded constants must stay between `1 / limit` and `2 * limit`, within the range of their type.
    const double limit = layer.outputs[0].known.element == element_type::f16 ? 0x1p14 : 0x1p127;
    const double scale = chain.scale * factor;
    const double offset = chain.offset * factor;
    const bool loses_accuracy = (term > 0 && chain.offset > term * max_offset_ratio) ||
                                chain.offset > max_offset_ratio || offset > 2 * limit || scale > 2 * limit ||
                                scale < 1 / limit;
    const bool needs_barrier = chain.is_affine && !is_unary && (states_[id].is_sensitive || loses_accuracy);
    states_[id].is_affine = true;
    states_[id].scale = needs_barrier ? factor : scale;
    states_[id].offset = std::max(needs_barrier ? 0 : offset, term);
    return needs_barrier ? std::optional(variable_index) : std::nullopt;
  }

  /// The fusion patterns for softmax, MVN and L2 normalization also match reductions without `keep_dims`.
  bool ignores_keep_dims(use edge) const {
    const value_id x = get_operand(edge);
    return has_type(x.node, "ReduceSum ReduceMean ReduceMax") && is_float(scope_[x].known.element) &&
           has_type(edge.node, "Add Subtract Divide Maximum Sqrt Power") && !scope_[x.node].op.get_bool("keep_dims");
  }

  /// The runtime moves arithmetic ahead of a Broadcast, and broadcasts to the maximum of both operands' dimensions.
  /// For dimensions 0 and 1, that gives 1 instead of 0.
  bool broadcasts_empty_axis(use edge) const {
    const value_id x = get_operand(edge);
    if (!has_type(x.node, "Broadcast") || scope_[x].use_count > 1 ||
        !has_type(edge.node, "Add Subtract Multiply Divide Maximum Minimum Power Mod FloorMod"))
      return false;
    return !scope_[edge.node].outputs[0].known.is_static();
  }

  /// The runtime folds a Pad into the pads of the next convolution or pool, where `auto_pad` overrides them.
  bool loses_padding(use edge) const {
    return edge.input == 0 && has_type(get_operand(edge).node, "Pad") &&
           scope_[edge.node].op.get_string("auto_pad", "explicit") != "explicit";
  }

  /// The runtime moves a Clamp ahead of a dequantization, which rounds its bounds to quantization levels.
  bool rounds_clamp_bounds(use edge) const {
    return is_quantized_ && has_type(edge.node, "Clamp") && has_type(get_operand(edge).node, "FakeQuantize Multiply");
  }

  /// The runtime fuses `log(exp(x) + 1)` into SoftPlus, whose absolute error is 20 times larger.
  bool completes_softplus(use edge) const {
    const node_id sum = get_operand(edge).node;
    return has_type(edge.node, "Log") && has_type(sum, "Add") &&
           std::ranges::any_of(scope_[sum].inputs, [&](value_id term) { return has_type(term.node, "Exp"); });
  }

  /// The runtime folds a constant factor into the filter of the next convolution if their shapes broadcast, even if the
  /// factor varies along a spatial axis.
  bool moves_factor_into_filter(use edge) const {
    const value_id x = get_operand(edge);
    if (edge.input != 0 || !has_type(x.node, "Multiply Divide") || !scope_[x].known.has_rank() ||
        !scope_[edge.node].op.type.contains("Convolution"))
      return false;
    return std::ranges::any_of(scope_[x.node].inputs, [&](value_id factor) {
      if (factor.node >= node_count_ || !states_[factor.node].is_constant || !scope_[factor].known.has_rank())
        return false;
      const std::span<const dim> sizes = scope_[factor].known.shape();
      return product(sizes.last(std::min<size_t>(sizes.size(), scope_[x].known.rank() - 2))) != 1;
    });
  }

  /// A PReLU that is fused into a MatMul applies its slopes along the wrong axis.
  bool misreads_slopes(use edge) const {
    if (edge.input != 0 || !has_type(edge.node, "PReLU") || !states_[get_operand(edge).node].follows_matmul)
      return false;
    return product(scope_[scope_[edge.node].inputs[1]].known.shape()) != 1;
  }

  /// The runtime moves a dequantization after AvgPool, whose padding then counts as the integer 0 instead of the zero
  /// point. With three spatial axes, the integer kernel is also missing for some shapes.
  bool pads_before_dequantizing(use edge) const {
    return is_quantized_ && has_type(edge.node, "AvgPool") && !has_type(get_operand(edge).node, "Maximum") &&
           (!scope_[edge.node].op.get_bool("exclude-pad", true) || scope_[edge.node].op.get_ints("kernel").size() != 2);
  }

  /// A fused elementwise chain is computed in f32 if one of its layers has no i32 kernel.
  bool computes_integers_as_floats(use edge) const {
    const node<openvino_traits>& consumer = scope_[edge.node];
    if (!has_type(edge.node, "Select Maximum Minimum Equal Less LessEqual Greater GreaterEqual")) return false;
    const element_type type = scope_[consumer.inputs.back()].known.element;
    if (!is_integer(type) || bit_width(type) < 32) return false;
    const node_id producer = get_operand(edge).node;
    const fact& operand = scope_[get_operand(edge)].known;
    if (has_type(producer, "Mod FloorMod")) return !operand.is_small();
    if (has_type(producer, "Equal Less LessEqual Greater GreaterEqual Select")) {
      if (edge.input != 0 || operand.element != element_type::boolean) return false;
      const element_type compared_type = scope_[scope_[producer].inputs[0]].known.element;
      return has_type(producer, "Select") || bit_width(compared_type) < 32 || is_float(compared_type);
    }
    return has_type(producer, "LogicalAnd LogicalOr LogicalXor LogicalNot");
  }

  /// Bitwise layers on integers are never fused. A boolean passes through one as an i32.
  value_id add_integer_barrier(value_id x) {
    if (scope_[x].known.element != element_type::boolean) return add_idempotent_layer("BitwiseOr", 13, x);
    const tensor_type type = scope_[x].known.type();
    const value_id integer = add_integer_barrier(add_convert_layer(scope_, x, element_type::i32));
    return add_layer(make_op("Greater", 1), {integer, scope_.add_constant(tensor::scalar(0))}, type);
  }

  /// Adds `type(x, x)`, which equals `x`.
  value_id add_idempotent_layer(std::string_view type, int64_t opset, value_id x) {
    return add_layer(make_op(type, opset), {x, x}, scope_[x].known.type());
  }

  value_id add_layer(op operation, value_ids inputs, const tensor_type& type) {
    return {scope_.add({.op = std::move(operation), .inputs = std::move(inputs), .outputs = {{{}, type}}}), 0};
  }

  openvino_graph& scope_;
  bool is_quantized_;
  const node_id node_count_ = scope_.size();
  vec<node_state> states_ = vec<node_state>(node_count_);
};

inline void insert_fusion_barriers(openvino_graph& model, bool is_quantized) {
  for_each_graph(model, [&](openvino_graph& scope) { fusion_barrier_inserter(scope, is_quantized).run(); });
}

}  // namespace nnx::formats::openvino

#pragma once

#include <nnx/formats/openvino/workarounds/integer_intervals.hpp>

/// The CPU plugin computes only the low 32 bits of a 64-bit integer.
namespace nnx::formats::openvino {

/// Finds the 64-bit results that can exceed 32 bits, and legalizes their uses. Indices and narrowing casts need only
/// the low bits. Comparisons and casts to floats get the magnitude from an approximation of the same computation in
/// f32. A result with any other use is marked as unsupported.
class overflow_legalizer {
 public:
  overflow_legalizer(core_graph& scope, bool is_body) : scope_(scope), builder_(scope), is_body_(is_body) {
    for (const node_id id : scope.nodes()) states_[id].resize(scope[id].outputs.size());
  }

  void run() {
    for (node_id id = 0; id < states_.size(); ++id) {
      builder_.source = scope_[id].source;
      for (std::uint32_t port = 0; port < states_[id].size(); ++port) infer_state({builder_, {id, port}});
      if (scope_[id].kind == role::op) legalize_inputs(node_call(builder_, id));
    }
    vec<port> outputs = scope_.outputs();
    for (port& output : outputs) {
      const value x(builder_, output.value);
      const value_state& result = get_state(x);
      if (result.growth == growth_kind::none || (result.growth == growth_kind::sum && is_body_)) continue;
      // Only an op can be marked as unsupported, so a constant gets an identity.
      if (x.is_constant()) output.value = builder_.add_typed(ops::identity{}, {x}, {x.known().type()})[0].id();
      unsupported_nodes_.push_back(x.is_constant() ? output.value.node : result.first_overflow);
    }
    scope_.set_outputs(std::move(outputs));
    for (const node_id id : unsupported_nodes_) mark_unsupported(scope_[id]);
    if (scope_.size() > states_.size()) scope_.eliminate_dead_nodes();
  }

 private:
  /// The kind of arithmetic through which a value can exceed 32 bits. Models count tokens with sums of their inputs, so
  /// a sum is assumed to fit unless it is an output of the model.
  enum class growth_kind : std::uint8_t { none, sum, product };

  struct value_state {
    interval range{INT32_MIN, INT32_MAX};
    growth_kind growth = growth_kind::none;
    /// The node at which the value first exceeds 32 bits, for the report.
    node_id first_overflow = 0;
    /// The value computed in f32, if it can overflow and f32 ops can compute it.
    value approximation{};
  };

  const value_state& get_state(value x) const {
    static const value_state untracked;
    return x && x.id().node < states_.size() ? states_[x.id().node][x.id().port] : untracked;
  }
  bool may_overflow(value x) const { return get_state(x).growth != growth_kind::none; }

  static bool has_function(const node_call& node, reducer function) {
    return (node.as<ops::reduce>() != nullptr && node.as<ops::reduce>()->function == function) ||
           (node.as<ops::cumulate>() != nullptr && node.as<ops::cumulate>()->function == function);
  }
  static bool is_product(const node_call& node) {
    return is_one_of(node.node().op.name(), "mul pow shift_left matmul conv conv_transpose") ||
           has_function(node, reducer::product) || get_scatter_mode(node) == scatter_reduction::mul;
  }
  /// Whether the low bits of the result depend only on the low bits of the operands.
  static bool is_modular(const node_call& node) {
    const nnx::op& operation = node.node().op;
    return is_product(node) || has_function(node, reducer::sum) || is_one_of(operation.name(), "add sub neg") ||
           (detail::only_copies_elements(operation) && operation.name() != "nonzero") ||
           (operation.name() == "cast" && is_integer(node.output().element()));
  }

  void infer_state(value x) {
    // The margin keeps the sum of an input and a constant or a dimension from counting as an overflow.
    constexpr double max_magnitude = 0x1p31 + max_exact_f32_integer;
    value_state& result = states_[x.id().node][x.id().port];
    if (!is_integer(x.element()) && x.element() != element_type::boolean) return;
    // A dynamic dimension counts as 2. Then arithmetic on dimensions never overflows, but their product with an input
    // does.
    result.range = interval_inference{2, [&](value input) { return get_input_range(input); }}.infer(x);
    if (result.range.get_magnitude() <= max_magnitude) return;
    result.growth = growth_kind::sum;
    result.first_overflow = x.id().node;
    if (x.producer().kind != role::op) return;
    const node_call node(builder_, x.id().node);
    if (!is_modular(node)) {
      result = {};
      return;
    }
    // A u32 with its high bit set is as common as a large product, so neither is assumed to fit.
    if (is_product(node) || node[0].element() == element_type::u32) result.growth = growth_kind::product;
    for (const value& input : node.inputs()) {
      if (!may_overflow(input) || input.is_constant() || get_state(input).growth < result.growth) continue;
      result.growth = get_state(input).growth;
      result.first_overflow = get_state(input).first_overflow;
    }
    result.approximation = make_approximation(node, x.id().port);
  }

  interval get_input_range(value x) const {
    return x.id().node < states_.size() ? get_state(x).range : get_type_interval(x.element());
  }

  value get_approximation(value x) const {
    return may_overflow(x) && !x.is_constant() ? get_state(x).approximation : cast_to(x, element_type::f32);
  }

  /// Computes output `port` of `node` in f32. Returns an absent value if that is not possible.
  value make_approximation(const node_call& node, std::uint32_t port) const {
    const nnx::op& operation = node.node().op;
    if (operation.name() == "shift_left") return {};
    values inputs = node.inputs();
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i] || detail::is_control_operand(operation, i)) continue;
      inputs[i] = get_approximation(inputs[i]);
      if (!inputs[i]) return {};
    }
    return operation.name() == "cast" ? inputs[0] : make_all(operation, inputs)[port];
  }

  /// A mask of the elements of `x` whose low 32 bits differ from the true value.
  value make_overflow_mask(value x) const {
    return ops::abs(get_approximation(x) - cast_to(cast_to(x, element_type::i32), element_type::f32)) > 0x1p31;
  }

  /// Rewrites `node` if it needs the high bits of an input, or records that input as unsupported.
  void legalize_inputs(const node_call& node) {
    const nnx::op& operation = node.node().op;
    const values& inputs = node.inputs_and_captures();
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!may_overflow(inputs[i]) || inputs[i].is_constant() || detail::is_control_operand(operation, i) ||
          is_modular(node) || operation.name() == "range")
        continue;
      if (const value exact = make_exact_use(node, i)) return scope_.replace_uses(node.output().id(), exact.id());
      if (get_state(inputs[i]).growth == growth_kind::product)
        unsupported_nodes_.push_back(get_state(inputs[i]).first_overflow);
    }
  }

  /// Computes `node` correctly even if its input `index` overflows. Returns an absent value unless the node is a cast,
  /// or a comparison with a value that fits in 32 bits.
  value make_exact_use(const node_call& node, size_t index) const {
    const nnx::op& operation = node.node().op;
    const value x = node[index];
    const bool is_comparison = is_one_of(operation.name(), "equal less less_equal greater greater_equal");
    if (!get_state(x).approximation || (is_comparison ? may_overflow(node[1 - index]) : operation.name() != "cast"))
      return {};
    values approximations = node.inputs();
    for (value& input : approximations) input = get_approximation(input);
    if (x.element() == element_type::u64 && get_state(x).range.low < 0) return {};
    values low_bits = node.inputs();
    low_bits[index] = cast_to(cast_to(x, element_type::i32), x.element());
    return where(make_overflow_mask(x), make(operation, approximations), make(operation, low_bits));
  }

  static void mark_unsupported(core_node& node) {
    ops::foreign placeholder{.type = std::string(node.op.name()),
                             .reason =
                                 "the 64-bit result can exceed the 32 bits in which OpenVINO's CPU plugin holds "
                                 "integers; if it never does for your inputs, convert with --profile int32"};
    for (const output_slot& slot : node.outputs) placeholder.declared_types.push_back(slot.known);
    node.op = placeholder;
  }

  core_graph& scope_;
  builder builder_;
  bool is_body_;
  vec<vec<value_state, 1>> states_ = vec<vec<value_state, 1>>(scope_.size());
  vec<node_id> unsupported_nodes_;
};

inline void legalize_integer_overflow(core_graph& model) {
  for_each_graph(model, [&](core_graph& scope) { overflow_legalizer(scope, &scope != &model).run(); });
}

}  // namespace nnx::formats::openvino

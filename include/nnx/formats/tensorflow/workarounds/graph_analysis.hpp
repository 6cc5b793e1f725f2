#pragma once

#include <nnx/formats/tensorflow/traits.hpp>

namespace nnx::formats::tensorflow::grappler {

inline constexpr std::string_view additive_ops = "AddV2 AddN Sub";
inline constexpr std::string_view multiplicative_ops = "Mul RealDiv";

/// The properties of each node of a compact graph that the barrier rules use.
class graph_analysis {
 public:
  /// If `is_body` is set, the consumers of the graph's outputs are unknown, so every output is rounding-sensitive.
  graph_analysis(const tensorflow_graph& scope, bool is_body)
      : scope_(&scope), is_foldable_(scope.size()), is_rounding_sensitive_(scope.size()) {
    for (const node_id id : scope.nodes()) {
      const value_ids& inputs = scope[id].inputs;
      const auto is_foldable_input = [&](value_id input) { return !input || is_foldable_[input.node]; };
      is_foldable_[id] = scope[id].kind != role::input && !scope[id].op.name.starts_with("Random") &&
                         std::ranges::all_of(inputs, is_foldable_input);
    }
    for (const port& out : scope.outputs()) is_rounding_sensitive_[out.value.node] = is_body;
    for (node_id id = scope.size(); id-- > 0;) {
      // Runtimes sum in different orders, so no rounding error before a layer is reproducible.
      if (!is_discontinuous(id) && (!is_rounding_sensitive_[id] || is_layer(id))) continue;
      for (const value_id input : scope[id].inputs) {
        if (input) is_rounding_sensitive_[input.node] = true;
      }
    }
  }

  const node<tensorflow_traits>& operator[](node_id id) const { return (*scope_)[id]; }
  const fact& get_input(node_id id, size_t index) const { return (*scope_)[(*this)[id].inputs[index]].known; }
  const fact& get_output(node_id id) const { return (*this)[id].outputs[0].known; }
  bool is_op(node_id id, std::string_view names) const { return is_one_of((*this)[id].op.name, names); }
  bool is_convolution(node_id id) const { return is_op(id, "Conv2D Conv3D DepthwiseConv2dNative"); }
  bool is_layer(node_id id) const { return is_convolution(id) || is_op(id, "MatMul BatchMatMulV2"); }
  /// Whether Grappler folds the node into a constant.
  bool is_foldable(node_id id) const { return is_foldable_[id]; }
  /// Whether an error of one ulp in the node's result can change a later rounding or comparison.
  bool is_rounding_sensitive(node_id id) const { return is_rounding_sensitive_[id]; }

  bool has_constant_input(node_id id) const {
    const value_ids& inputs = (*this)[id].inputs;
    return std::ranges::any_of(inputs, [&](value_id input) { return is_foldable(input.node); });
  }

  /// Whether an input is a constant whose reciprocal, or whose product with a typical value, can overflow or underflow.
  bool has_extreme_constant(node_id id) const {
    constexpr int max_exponent = 40;
    const auto is_extreme = [](double number) { return number != 0 && std::abs(std::logb(number)) > max_exponent; };
    const value_ids& inputs = (*this)[id].inputs;
    return std::ranges::any_of(inputs, [&](value_id input) {
      const fact& operand = (*scope_)[input].known;
      if (!operand.constant || !operand.is_small()) return false;
      const vec<double> numbers = operand.constant.to_vector<double>();
      return std::ranges::any_of(numbers, is_extreme);
    });
  }

 private:
  bool is_discontinuous(node_id id) const {
    if (is_op(id, "Cast")) return !is_float((*this)[id].outputs[0].known.element);
    return is_op(id,
                 "Floor Ceil Round Sign FloorMod Mod Equal NotEqual Less LessEqual Greater GreaterEqual Range Bitcast "
                 "If While");
  }

  const tensorflow_graph* scope_;
  vec<bool> is_foldable_;
  vec<bool> is_rounding_sensitive_;
};

}  // namespace nnx::formats::tensorflow::grappler

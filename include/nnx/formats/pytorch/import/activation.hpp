#pragma once

#include <nnx/formats/pytorch/import/math.hpp>

namespace nnx::formats::pytorch {

inline value make_mish(value x) { return x * ops::tanh(ops::softplus(x)); }
inline value make_log_sigmoid(value x) { return -ops::softplus(-x); }

/// `scale * (x > 0 ? x : alpha * (exp(input_scale * x) - 1))`
inline value make_scaled_elu(value x, double alpha, double scale, double input_scale) {
  const value y = input_scale == 1 ? make(ops::elu{static_cast<float>(alpha)}, {x})
                                   : where(x > 0, x, make_expm1(x * input_scale) * alpha);
  return scale == 1 ? y : y * scale;
}

inline value make_selu(value x) { return make_scaled_elu(x, 1.6732632423543772, 1.0507009873554805, 1); }

inline value import_elu(const source_node& node) {
  return make_scaled_elu(node.self(), node.get_double("alpha", 1), node.get_double("scale", 1),
                         node.get_double("input_scale", 1));
}

inline value import_celu(const source_node& node) {
  const double alpha = node.get_double("alpha", 1);
  return make_scaled_elu(node.self(), alpha, 1, 1 / alpha);
}

inline value import_softplus(const source_node& node) {
  // From here on, softplus(x) rounds to x in float32, so the threshold has no effect.
  constexpr double default_threshold = 20;
  const double beta = node.get_double("beta", 1);
  const double threshold = node.get_double("threshold", default_threshold);
  const value x = node.self();
  const value scaled = beta == 1 ? x : x * beta;
  const value y = beta == 1 ? ops::softplus(x) : ops::softplus(scaled) / beta;
  return threshold >= default_threshold && x.element() != element_type::f64 ? y : where(scaled > threshold, x, y);
}

inline value import_prelu(const source_node& node) {
  const value x = node.self();
  const value weight = node.get_as_result("weight");
  if (node.op.name != "prelu") return make(ops::prelu{}, {x, weight});
  return make(ops::prelu{},
              {x, product(weight.shape()) == 1 ? reshape_to_scalar(weight) : align_with_axis(weight, 1, x.rank())});
}

inline value import_randomized_relu(const source_node& node) {
  node.ignore("noise");
  if (node.get_bool("training")) decline("training is true, so the op is random", training_hint);
  return make(ops::leaky_relu{(node.real("lower", 1.0F / 8) + node.real("upper", 1.0F / 3)) / 2}, {node.self()});
}

inline value import_hard_shrink(const source_node& node) {
  return where(ops::abs(node.self()) <= node.get_double("lambd", 0.5), make_scalar_like(node.self(), 0), node.self());
}

inline value import_soft_shrink(const source_node& node) {
  const double threshold = node.get_double("lambd", 0.5);
  return node.self() - clipped(node.self(), -threshold, threshold);
}

inline value import_glu(const source_node& node) {
  const values halves = make_even_split(node.self(), node.get_axis("dim", -1), 2);
  return halves[0] * ops::sigmoid(halves[1]);
}

template <bool IsLogarithmic>
value import_softmax(const source_node& node) {
  return make(ops::softmax{node.get_axis("dim"), IsLogarithmic}, {node.cast_to_result(node.self())});
}

/// A softmax that gives zeros where all inputs are minus infinity.
inline value import_safe_softmax(const source_node& node) {
  const value x = node.cast_to_result(node.self());
  const int64_t axis = node.get_axis("dim");
  const value has_finite_input = reduced(reducer::max, cast_to(x > -HUGE_VAL, x.element()), {axis});
  return make(ops::softmax{axis}, {where(has_finite_input > 0, x, make_scalar_like(x, 0))}) * has_finite_input;
}

inline values import_dropout(const source_node& node) {
  const double probability = node.get_double("p", 0);
  if (node.get_bool("train", true) && probability != 0)
    decline("train is true and p is ", probability, ", so the op is random", training_hint);
  const value mask = node.required_output_count > 1
                         ? broadcast_like(node.owner().constant(tensor::scalar(true)), node.self())
                         : value();
  return {node.self(), mask};
}

inline void add_activation_rules(import_table& table) {
  add_overloads(table,
                {
                    {"relu", import_unary<ops::relu>},
                    {"sigmoid special_expit", import_unary<ops::sigmoid>},
                    {"silu", import_unary<ops::silu>},
                    {"hardswish", import_unary<ops::hard_swish>},
                    {"relu6", [](const source_node& node) { return clipped(node.self(), 0, 6); }},
                    {"mish", import_formula<make_mish>},
                    {"log_sigmoid log_sigmoid_forward", import_formula<make_log_sigmoid>},
                    {"selu", import_formula<make_selu>},
                    {"elu", import_elu},
                    {"celu", import_celu},
                    {"softplus", import_softplus},
                    {"prelu _prelu_kernel", import_prelu},
                    {"rrelu rrelu_with_noise rrelu_with_noise_functional", import_randomized_relu},
                    {"hardshrink", import_hard_shrink},
                    {"softshrink", import_soft_shrink},
                    {"glu", import_glu},
                    {"hardsigmoid", [](const source_node& node) { return make(ops::hard_sigmoid{}, {node.self()}); }},
                    {"hardtanh",
                     [](const source_node& node) {
                       return clipped(node.self(), node.get_double("min_val", -1), node.get_double("max_val", 1));
                     }},
                    {"leaky_relu",
                     [](const source_node& node) {
                       return make(ops::leaky_relu{node.real("negative_slope", 0.01F)}, {node.self()});
                     }},
                    {"gelu",
                     [](const source_node& node) {
                       return make(ops::gelu{node.get_choice("approximate", "none tanh") == 1}, {node.self()});
                     }},
                    {"threshold",
                     [](const source_node& node) {
                       return where(node.self() <= node.get_as_result("threshold"), node.get_as_result("value"),
                                    node.self());
                     }},
                    {"softmax.int _softmax special_softmax", accept_scalar<import_softmax<false>>},
                    {"log_softmax.int _log_softmax special_log_softmax", accept_scalar<import_softmax<true>>},
                    {"_safe_softmax", accept_scalar<import_safe_softmax>},
                    {"dropout alpha_dropout feature_dropout feature_alpha_dropout native_dropout", import_dropout},
                });
}

}  // namespace nnx::formats::pytorch

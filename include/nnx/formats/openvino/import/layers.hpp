#pragma once

#include <nnx/formats/openvino/conventions.hpp>
#include <nnx/formats/openvino/import/saturation.hpp>
#include <nnx/ops/einsum.hpp>

/// Import rules for matrix products and normalizations.
namespace nnx::formats::openvino {

/// The transpose attributes have no effect on an operand of rank 1.
inline values import_matmul(const source_node& node) {
  const auto is_transposed = [&](std::string_view name, value x) { return node.op.get_bool(name) && x.rank() > 1; };
  return make_all(ops::matmul{is_transposed("transpose_a", node[0]), is_transposed("transpose_b", node[1])},
                  {node[0], node[1]});
}

inline values import_attention(const source_node& node) {
  value query = node[0];
  const value scale = node[4];
  if (node[5]) decline("nnx does not support the sink input (input 5)");
  ops::attention attention{.right_window = node.op.get_bool("causal") ? 0 : -1};
  if (const auto number = scale.get_scalar()) {
    attention.scale = static_cast<float>(*number);
  } else if (scale) {
    query = query * reshape_to_scalar(scale);
  } else if (query.size(-1).is_static()) {
    attention.scale = static_cast<float>(1 / std::sqrt(query.size(-1).value()));
  } else {
    query = query / ops::sqrt(make_scalar_dim(query, -1, query.element()));
  }
  // The layer ignores the mask if it is causal, and a scalar stands for no mask.
  const bool has_mask = attention.right_window < 0 && node[3] && node[3].rank() > 0;
  return make_all(attention, {query, node[1], node[2], has_mask ? node[3] : value()});
}

/// From opset 6 on, the axes are an input. Before that, they come from attributes.
inline integers get_mvn_axes(const source_node& node) {
  if (node[1]) return get_axes_input(node, 1);
  if (node.op.has_attribute("reduction_axes")) return node.op.get_ints("reduction_axes");
  return make_index_range(node.op.get_bool("across_channels") ? 1 : 2, node[0].rank());
}

inline values import_mvn(const source_node& node) {
  const value x = node[0];
  const integers axes = sort_integers(get_mvn_axes(node));
  if (axes.empty()) decline("axes is empty; expected at least one axis to normalize over");
  const float epsilon = node.op.real("eps");
  const bool normalizes_variance = node.op.get_bool("normalize_variance", true);
  if (normalizes_variance && node.op.get_choice("eps_mode", "inside_sqrt outside_sqrt") == 0) {
    const bool has_trailing_axes = axes == make_index_range(axes[0], x.rank());
    return {has_trailing_axes ? make(ops::layer_norm{axes[0], epsilon}, {x}) : make_standardization(x, axes, epsilon)};
  }
  const value centered = x - reduced(reducer::mean, x, axes);
  if (!normalizes_variance) return {centered};
  return {centered / (ops::sqrt(reduced(reducer::mean, centered * centered, axes)) + epsilon)};
}

inline values import_group_norm(const source_node& node) {
  const value x = node[0];
  const value scale = node[1];
  const value bias = node[2];
  const value groups = make_standardization(
      make_dynamic_reshape(x, {make_dim(x, 0), node.op.get_int("num_groups"), -1}), {2}, node.op.real("epsilon"));
  return {make_dynamic_reshape(groups, {make_shape(x)}) * align_with_axis(scale, 1, x.rank()) +
          align_with_axis(bias, 1, x.rank())};
}

inline values import_normalize_l2(const source_node& node) {
  const value x = node[0];
  const value axes = node[1];
  if (axes.to_integers().empty()) decline("axes is empty; expected at least one axis to normalize over");
  const value square_sum = lowering::reduce_over_axes(reducer::sum, x * x, axes, /*keep_dims=*/true);
  const float epsilon = node.op.real("eps");
  const bool adds_epsilon = node.op.get_choice("eps_mode", "add max") == 0;
  return {x / ops::sqrt(adds_epsilon ? square_sum + epsilon : ops::max(square_sum, epsilon))};
}

inline values import_lrn(const source_node& node) {
  const value x = node[0];
  const ops::local_response_norm norm{node.op.get_int("size"), node.op.real("alpha"), node.op.real("beta"),
                                      node.op.real("bias")};
  const integers axes = sort_integers(get_axes_input(node, 1));
  if (!is_lrn_well_defined(norm)) {
    decline("size is ", norm.size, " and bias is ", norm.bias,
            "; OpenVINO's kernels agree only on an odd size and an integral bias");
  }
  if (axes == integers{1}) return make_all(norm, {x});
  if (axes != make_index_range(2, x.rank()))
    decline("axes is ", axes, "; nnx supports the channel axis, or all spatial axes");
  const integers pads(axes.size(), norm.size / 2);
  const ops::average_pool pool{
      .window = window{.size = integers(axes.size(), norm.size), .before = pads, .after = pads}.completed(),
      .count_include_pad = true};
  return {x / ops::pow(make(pool, {x * x}) * norm.alpha + norm.bias, norm.beta)};
}

/// Before opset 5, the data input follows the scale and the bias.
inline values import_batch_norm(const source_node& node) {
  return make_all(ops::batch_norm{node.op.real("epsilon")},
                  node.op.get_opset() < 5 ? values{node[2], node[0], node[1], node[3], node[4]} : node.inputs());
}

inline void add_layer_imports(import_table& table) {
  table.add({
      {"MatMul", import_saturating<import_matmul>},
      {"ScaledDotProductAttention", import_attention},
      {"MVN", import_mvn},
      {"GroupNormalization", import_group_norm},
      {"NormalizeL2", import_normalize_l2},
      {"LRN", import_lrn},
      {"BatchNormInference", import_batch_norm},
      {"Einsum",
       [](const source_node& node) { return values{make_einsum(node.op.get_string("equation"), node.inputs())}; }},
      {"GRN",
       [](const source_node& node) {
         return values{node[0] / ops::sqrt(reduced(reducer::sum, node[0] * node[0], {1}) + node.op.real("bias"))};
       }},
      {"SoftMax",
       [](const source_node& node) {
         return make_all(ops::softmax{node[0].axis(node.op.get_int("axis", 1))}, {node[0]});
       }},
      {"LogSoftmax",
       [](const source_node& node) {
         return make_all(ops::softmax{.axis = node[0].axis(node.op.get_int("axis", 1)), .logarithmic = true},
                         {node[0]});
       }},
  });
}

}  // namespace nnx::formats::openvino

#pragma once

#include <nnx/formats/onnx/import/rule.hpp>
#include <nnx/legalize/reduce_rank.hpp>

namespace nnx::formats::onnx {

/// Calls `function(x, axis)` for Softmax, LogSoftmax or Hardmax. Before opset 13, these flatten all axes from `axis`
/// on.
inline value apply_along_softmax_axis(const source_node& node, value (*function)(value, int64_t)) {
  const value x = node[0];
  const int64_t axis = x.axis(node.op.get_int("axis", node.op.version < 13 && x.rank() > 1 ? 1 : -1));
  if (node.op.version >= 13 || product(std::span(x.shape()).subspan(axis + 1)) == 1) return function(x, axis);
  return make_dynamic_reshape(function(flatten_to_matrix(x, axis), 1), {make_shape(x)});
}

inline value make_hardmax(value x, int64_t axis) {
  const value max_indices = make(ops::arg_reduce{.largest = true, .axis = axis, .keep_dims = true}, {x});
  const value indices = align_with_axis(make_range(make_dim(x, axis)), axis, x.rank());
  return cast_to(ops::equal(cast_to(max_indices, element_type::f32), cast_to(indices, element_type::f32)), x.element());
}

inline values import_batch_norm(const source_node& node) {
  const value x = node[0];
  const value scale = node[1];
  const value bias = node[2];
  const value mean = node[3];
  const value variance = node[4];
  // Before opset 14, the additional outputs select training mode.
  if (node.op.get_bool("training_mode") || (node.op.version < 14 && node.output_count > 1))
    decline("BatchNormalization is in training mode, with ", count_of(node.output_count, "output"),
            "; nnx supports inference only");
  const float epsilon = node.op.real("epsilon", 1e-5F);
  if (scale.rank() == 1 && x.rank() > 1) return make_all(ops::batch_norm{epsilon}, node.inputs());
  return {(x - mean) / ops::sqrt(variance + epsilon) * scale + bias};
}

inline values import_layer_norm(const source_node& node) {
  const int64_t axis = node[0].axis(node.op.get_int("axis", -1));
  const float epsilon = node.op.real("epsilon", 1e-5F);
  values results{make(ops::layer_norm{axis, epsilon}, node.inputs())};
  if (node.required_output_count == 1) return results;
  const value x = cast_to(node[0], node.op.get_element_type("stash_type", element_type::f32));
  const integers axes = make_index_range(axis, x.rank());
  const value mean = reduced(reducer::mean, x, axes);
  const value variance = reduced(reducer::mean, ops::pow(x - mean, 2), axes);
  return {results[0], mean, ops::reciprocal(ops::sqrt(variance + epsilon))};
}

inline value make_rms_norm(value x, int64_t axis, float epsilon, value scale) {
  if (x.element() == scale.element()) return make(ops::rms_norm{x.axis(axis), epsilon}, {x, scale});
  return cast_to(make(ops::rms_norm{x.axis(axis), epsilon}, {promote_to_f32(x)}), scale.element()) * scale;
}

inline values import_rms_norm(const source_node& node) {
  node.set_preservation(preservation_policy::always);
  return {make_rms_norm(node[0], node.op.get_int("axis", -1), node.op.real("epsilon", 1e-5F), node[1])};
}

inline values import_group_norm(const source_node& node) {
  const value x = node[0];
  const value scale = node[1];
  const value bias = node[2];
  const int64_t group_count = node.op.get_int("num_groups");
  if (group_count <= 0) fail("num_groups is ", group_count, "; expected a positive number");
  const value group_size = make_axes_product(x, 1, x.rank()) / static_cast<double>(group_count);
  const value groups = make_standardization(make_dynamic_reshape(x, {make_dim(x, 0), group_count, group_size}), {2},
                                            node.op.real("epsilon", 1e-5F));
  const auto apply_scale_and_bias = [&](value y) {
    return y * align_with_axis(scale, 1, y.rank()) + align_with_axis(bias, 1, y.rank());
  };
  // Before opset 21, `scale` and `bias` have one element for each group, not for each channel.
  return {node.op.version < 21 ? make_dynamic_reshape(apply_scale_and_bias(groups), {make_shape(x)})
                               : apply_scale_and_bias(make_dynamic_reshape(groups, {make_shape(x)}))};
}

inline values import_lp_norm(const source_node& node) {
  const value x = node[0];
  const integers axes{node.op.get_int("axis", -1)};
  const int64_t p = node.op.get_int("p", 2);
  if (p != 1 && p != 2) op::throw_unread_attribute("p", to_text(p));
  const value norm = p == 1 ? reduced(reducer::sum, ops::abs(x), axes) : ops::sqrt(reduced(reducer::sum, x * x, axes));
  return {x / where(ops::equal(norm, 0.0), make_scalar_like(x, 1), norm)};
}

inline values import_mean_variance_norm(const source_node& node) {
  integers axes = node.op.has_attribute("axes") ? node.op.get_ints("axes") : integers{0, 2, 3};
  if (axes.empty()) axes = make_index_range(0, node[0].rank());
  if (node.op.version < 9)
    decline("the opset is ", node.op.version, "; nnx supports MeanVarianceNormalization from opset 9 on");
  const value x = promote_to_f32(node[0]);
  const value centered = x - reduced(reducer::mean, x, axes);
  const value deviation = ops::sqrt(reduced(reducer::mean, centered * centered, axes));
  return {cast_to(centered / (deviation + node.op.real("epsilon", 1e-9F)), node[0].element())};
}

inline void add_normalization_rules(import_table& table) {
  table.add({
      {"BatchNormalization", import_batch_norm},
      {"LayerNormalization", import_layer_norm},
      {"RMSNormalization", import_rms_norm},
      {"GroupNormalization", import_group_norm},
      {"LpNormalization", import_lp_norm},
      {"MeanVarianceNormalization", import_mean_variance_norm},
      {"Softmax",
       [](const source_node& node) {
         return values{
             apply_along_softmax_axis(node, [](value x, int64_t axis) { return make(ops::softmax{axis}, {x}); })};
       }},
      {"LogSoftmax",
       [](const source_node& node) {
         return values{apply_along_softmax_axis(
             node, [](value x, int64_t axis) { return make(ops::softmax{.axis = axis, .logarithmic = true}, {x}); })};
       }},
      {"Hardmax", [](const source_node& node) { return values{apply_along_softmax_axis(node, make_hardmax)}; }},
      {"InstanceNormalization",
       [](const source_node& node) {
         return make_all(ops::instance_norm{node.op.real("epsilon", 1e-5F)}, node.inputs());
       }},
      {"LRN",
       [](const source_node& node) {
         return make_all(ops::local_response_norm{node.op.get_int("size"), node.op.real("alpha", 1e-4F),
                                                  node.op.real("beta", 0.75F), node.op.real("bias", 1)},
                         {node[0]});
       }},
  });
}

}  // namespace nnx::formats::onnx

#pragma once

#include <nnx/formats/openvino/export/rule.hpp>
#include <numbers>

namespace nnx::formats::openvino {

/// Builds uniform random numbers in [0, 1). The runtime merges layers with equal inputs, even random ones, so each
/// layer gets an upper limit that no other has, and its result is scaled back. The barrier keeps that factor out of the
/// layer.
inline value make_uniform_random(value sizes) {
  builder& build = sizes.owner();
  const auto limit = static_cast<double>(build.target().size());
  // Zero seeds give new numbers in each run.
  const op layer =
      make_op("RandomUniform", 8, {{"output_type", element_type::f32}, {"global_seed", 0}, {"op_seed", 0}});
  const value scaled =
      make_layer(layer, {sizes, build.make_scalar(0, element_type::f32), build.make_scalar(limit, element_type::f32)},
                 ops::random{}.infer(operands({&sizes.known()}))[0]);
  return ops::min(make_fusion_barrier(scaled) * (1 / limit), std::nextafter(1.0F, 0.0F));
}

/// OpenVINO has only uniform numbers. The Box-Muller transform makes a normal one from two of them.
inline values export_random(const target_node& node) {
  const auto& random = node.op<ops::random>();
  if (random.element != element_type::f32)
    decline("the output type is ", random.element, "; RandomUniform supports f32");
  const value uniform = make_uniform_random(node[0]);
  if (!random.normal) return {uniform};
  const value radius = ops::sqrt(ops::abs(ops::log(1 - uniform)) * 2);
  return {radius * ops::cos(make_uniform_random(node[0]) * (2 * std::numbers::pi))};
}

inline void add_random_exports(export_table& table) { table.add({{"random", export_random}}); }

}  // namespace nnx::formats::openvino

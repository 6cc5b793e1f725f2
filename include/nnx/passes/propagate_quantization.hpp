#pragma once

#include <cmath>
#include <nnx/analysis/quantization.hpp>
#include <nnx/passes/rewrite.hpp>

namespace nnx::detail {

/// Rewrites each data movement op on quantized integers as `quantize(op(dequantize(x)))`, which is exact. This is for
/// targets in which every quantized tensor carries its quantization parameters.
inline void propagate_quantization(core_graph& scope) {
  builder build(scope);
  const vec<std::optional<quantization>> node_parameters = find_node_quantizations(build);
  const auto wrap_in_quantize_ops = [&](const node_call& node) -> patch {
    const node_id id = node.output().id().node;
    if (id >= node_parameters.size() || !node_parameters[id] || !is_narrow_integer_movement(node.node())) return {};
    const quantization& parameters = *node_parameters[id];
    const element_type storage_type = node.output().element();
    values inputs = node.inputs();
    if (node.as<ops::pad>() != nullptr) {
      // The default fill value is the integer 0, which need not dequantize to 0.
      const value fill_value = node[2];
      inputs.resize(2);
      inputs.push_back(fill_value ? fill_value : node.owner().make_scalar(0, storage_type));
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!is_data_input(node.node().op, i)) continue;
      const auto scalar = i > 0 && inputs[i].rank() == 0 ? inputs[i].get_scalar() : std::nullopt;
      inputs[i] = scalar ? node.owner().make_scalar(parameters.dequantize(std::llround(*scalar)), element_type::f32)
                         : make_dequantize(inputs[i], parameters);
    }
    values results = make_all(node.node().op, inputs);
    for (value& result : results) result = make_quantize(result, parameters, storage_type);
    return results;
  };
  // The rule matches by `op_kind`, so it has no op names.
  const rewrite_rule rule{.name = "propagate_quantization", .op_names = {}, .apply = wrap_in_quantize_ops};
  rewriter(scope, std::span(&rule, 1)).run();
}

}  // namespace nnx::detail

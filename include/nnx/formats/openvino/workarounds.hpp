#pragma once

#include <nnx/formats/openvino/workarounds/control_flow.hpp>
#include <nnx/formats/openvino/workarounds/empty_tensors.hpp>
#include <nnx/formats/openvino/workarounds/floats.hpp>
#include <nnx/formats/openvino/workarounds/fusion_barriers.hpp>
#include <nnx/formats/openvino/workarounds/indexing.hpp>
#include <nnx/formats/openvino/workarounds/integer_arithmetic.hpp>
#include <nnx/formats/openvino/workarounds/integer_overflow.hpp>
#include <nnx/formats/openvino/workarounds/integers.hpp>
#include <nnx/formats/openvino/workarounds/narrow_floats.hpp>

/// Rewrites for the cases in which OpenVINO's CPU plugin deviates from a layer's specification.
namespace nnx::formats::openvino {

struct workaround {
  /// The core ops that it applies to, space-separated. If empty, it is tried on every node.
  std::string_view op_names;
  /// Returns the node's results, or no values if the fault cannot occur.
  values (*rewrite)(const target_node&);
};

/// The first workaround that returns values replaces the node. Its new nodes are exported in turn, but they have no
/// consumers yet. So a workaround that inspects consumers must precede those that only rebuild the node.
inline constexpr auto workarounds = std::to_array<workaround>({
    {"", broadcast_empty_elementwise_result},
    {"div", correct_float_division},
    {"", limit_dynamic_broadcast_rank},
    {"", narrow_f64},
    {"", reinterpret_u32_constants},
    {"add sub mul div pow neg abs trunc_mod floor_mod bit_not shift_left shift_right reduce cumulate matmul conv "
     "conv_transpose",
     widen_narrow_integers},
    {"cast", wrap_cast_to_16_bits},
    {"cast", compare_instead_of_cast_to_bool},
    {"cast", cast_unsigned_to_float},
    {"cast", round_to_narrow_float},
    {"less less_equal greater greater_equal min max clip reduce top_k scatter_elements scatter_nd",
     compare_unsigned_as_signed},
    {"shift_left shift_right", mask_shift},
    {"relu sign abs", avoid_float_activations},
    {"div", correct_integer_division},
    {"trunc_mod floor_mod", correct_integer_remainder},
    {"pow", lower_integer_power},
    {"reduce", reduce_integers_exactly},
    {"matmul", replace_empty_matmul_operands},
    {"matmul conv conv_transpose", multiply_by_digits},
    {"add sub mul div pow min max select", align_ranks},
    {"trunc_mod floor_mod", compute_float_remainder},
    {"softplus", correct_softplus_tail},
    {"is_nan", compare_instead_of_is_nan},
    {"reduce", preserve_reduced_infinities},
    {"reshape squeeze unsqueeze expand gather", broadcast_empty_result},
    {"max_pool average_pool", pool_nonempty_batch},
    {"pad", concatenate_reflections},
    {"slice", saturate_slice_bounds},
    {"pad", select_pad_value},
    {"range", clamp_range_limit},
    {"slice", compute_slice_start},
    {"select", lower_boolean_select},
    {"nonzero", [](const target_node& node) { return fold_empty_nonzero{}(node); }},
    {"tile", tile_axis_by_axis},
    {"gather_elements", crop_gathered_data},
    {"roi_align", mask_empty_boxes},
    {"branch loop", require_static_ranks},
});

inline values apply_workarounds(const target_node& node) {
  for (const workaround& entry : workarounds) {
    if (!entry.op_names.empty() && !is_one_of(node.node().op.name(), entry.op_names)) continue;
    if (values results = entry.rewrite(node); !results.empty()) return results;
  }
  return {};
}

/// On a CPU with VNNI, the plugin by default quantizes the activations of a matrix product whose weights are 8-bit or
/// 4-bit integers. This pass adds the `rt_info` entry that disables it.
inline void disable_dynamic_quantization(openvino_graph& model) {
  constexpr std::string_view key = "runtime_options/DYNAMIC_QUANTIZATION_GROUP_SIZE";
  bool has_matmul_or_convolution = false;
  bool has_integer_weights = false;
  for_each_graph(model, [&](const openvino_graph& scope) {
    for (const node_id id : scope.ops()) {
      has_matmul_or_convolution |= is_one_of(scope[id].op.type, "MatMul Convolution");
      if (scope[id].op.type != "Convert") continue;
      const fact& input = scope[scope[id].inputs[0]].known;
      has_integer_weights |= input.constant && is_integer(input.element) && bit_width(input.element) <= 8;
    }
  });
  if (has_matmul_or_convolution && has_integer_weights &&
      std::ranges::none_of(model.info.metadata, [&](const auto& entry) { return entry.first == key; }))
    model.info.metadata.emplace_back(key, "0");
}

}  // namespace nnx::formats::openvino

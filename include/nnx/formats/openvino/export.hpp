#pragma once

#include <nnx/formats/openvino/export/attention.hpp>
#include <nnx/formats/openvino/export/control.hpp>
#include <nnx/formats/openvino/export/custom.hpp>
#include <nnx/formats/openvino/export/detection.hpp>
#include <nnx/formats/openvino/export/elementwise.hpp>
#include <nnx/formats/openvino/export/quantization.hpp>
#include <nnx/formats/openvino/export/random.hpp>
#include <nnx/formats/openvino/export/recurrent.hpp>
#include <nnx/formats/openvino/export/reduction.hpp>
#include <nnx/formats/openvino/export/sampling.hpp>
#include <nnx/formats/openvino/export/shape.hpp>
#include <nnx/formats/openvino/export/windows.hpp>
#include <nnx/formats/openvino/kernels.hpp>
#include <nnx/formats/openvino/workarounds.hpp>
#include <nnx/legalize/lowering/export_shape.hpp>
#include <nnx/passes/fold_shuffles.hpp>
#include <nnx/passes/unify_ranks.hpp>

namespace nnx {

/// What `openvino_writer` may assume. `any_cpu` assumes nothing. With `vnni`, quantized layers use integer kernels,
/// which give wrong results on an x86 CPU that has neither VNNI nor AMX. With `int32`, the caller guarantees that every
/// 64-bit integer in the model fits in 32 bits. `vnni_int32` combines both.
enum class openvino_profile : std::uint8_t { any_cpu, vnni, int32, vnni_int32 };
/// The values of `--profile`, in the order of the enumerators.
constexpr std::string_view get_enum_names(openvino_profile /*profile*/) { return "any_cpu vnni int32 vnni,int32"; }

}  // namespace nnx

namespace nnx::formats::openvino {

/// The export rules, by core op name.
inline export_table& exports() {
  static export_table table{add_elementwise_exports, add_shape_exports,     add_reduction_exports,
                            add_window_exports,      add_sampling_exports,  add_random_exports,
                            add_detection_exports,   add_recurrent_exports, add_quantization_exports,
                            add_control_exports,     add_custom_exports,    add_attention_exports};
  return table;
}

/// Declines a 64-bit constant with an element that the CPU plugin, which holds integers in 32 bits, would change.
inline void require_constant_in_i32_range(value x) {
  if (!x.is_constant() || !is_integer(x.element()) || bit_width(x.element()) < 64) return;
  for (const double number : x.constant().to_vector<double>()) {
    if (number < INT32_MIN || number > INT32_MAX)
      decline("a constant has the value ", number, ", but OpenVINO's CPU plugin holds integers in 32 bits");
  }
}

/// Describes OpenVINO's CPU plugin to the exporter; see `export_target`.
struct target {
  using traits = openvino_traits;
  /// The top-level graph, as opposed to a body.
  const core_graph* model;
  report* conversion_report;
  /// Whether quantized convolutions and matrix products must run in floats; see `may_saturate`.
  bool avoids_integer_kernels;
  kernel_table kernels{"OpenVINO's CPU plugin", cpu_kernels::rows};

  vec<kernel_constraint> get_constraints(const op& target_op, const node_call& /*node*/) const {
    return kernels.find_constraints(target_op.type);
  }

  /// Checks the type of a port.
  void check_value(const tensor_type& type) const {
    check_operand(type);
    // The meaning of a model that was read from IR is already what the runtime computes.
    if (type.element == element_type::f64 && model->info.native_format != traits::name)
      decline("OpenVINO's CPU plugin converts a port of f64 to f32, and clamps its infinities");
    if (is_integer(type.element) && bit_width(type.element) == 64) {
      conversion_report->note(
          "OpenVINO's CPU plugin holds every integer in 32 bits, so a 64-bit input must be fed values that fit");
    }
  }

  values write_back(const target_node& node, const op& target_op) const { return node.emit(target_op, node.inputs()); }

  values apply(const target_node& node) const {
    if (values empty = fold_empty_output(node); !empty.empty()) return empty;
    const std::string_view op_name = node.node().op.name();
    const export_rule* rule = exports().find(op_name);
    if (rule == nullptr) return {};
    const values inputs = node.inputs();
    for (const value& input : inputs) {
      if (input) check_operand(input.known());
    }
    if (&node.owner().target() != model && is_one_of(op_name, "quantize dequantize"))
      decline("OpenVINO's integer kernels give wrong results inside a body");
    if (should_fold(node)) decline("all inputs are constants, so the node is to be folded");
    if (is_one_of(op_name, "add sub mul div trunc_mod floor_mod equal bit_and bit_or bit_xor gather"))
      std::ranges::for_each(inputs, require_constant_in_i32_range);
    if (values results = apply_workarounds(node); !results.empty()) return results;
    if (avoids_integer_kernels && may_saturate(node)) return force_float_kernel(node);
    return (*rule)(node);
  }

 private:
  void check_operand(const tensor_type& type) const {
    if (!type.is_tensor()) decline("the type is ", type, ", but OpenVINO has no sequences or optionals");
    get_type_names(type.element);  // declines a type that the IR lacks
    if (type.element == element_type::f64) conversion_report->note("OpenVINO's CPU plugin computes f64 as f32");
  }

  values force_float_kernel(const target_node& node) const {
    conversion_report->note(
        "quantized layers run in floats, since OpenVINO's integer kernels saturate on a CPU without VNNI; "
        "--profile vnni selects those kernels");
    values inputs = node.inputs();
    inputs[0] = make_fusion_barrier(inputs[0]);
    return make_all(node.node().op, inputs);
  }

  /// Whether `node` rearranges weights without growing them, as the export rules do. The exporter folds such a node if
  /// it is declined, so that the runtime need not do so at each load.
  static bool should_fold(const target_node& node) {
    size_t input_byte_count = 0;
    for (const value& input : node.inputs()) {
      if (!input.is_constant()) return false;
      input_byte_count += input.constant().byte_size();
    }
    return is_one_of(node.node().op.name(), "reshape unsqueeze gather slice split concat add") &&
           get_static_byte_size(node.output().known()) <= input_byte_count;
  }
};

}  // namespace nnx::formats::openvino

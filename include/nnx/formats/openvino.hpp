#pragma once

#include <nnx/formats/openvino/export.hpp>
#include <nnx/formats/openvino/export/quantized_weights.hpp>
#include <nnx/formats/openvino/import.hpp>
#include <nnx/formats/openvino/read.hpp>
#include <nnx/formats/openvino/write.hpp>
#include <nnx/legalize/lowering/recurrent_loop.hpp>

namespace nnx {

struct openvino_writer;

/// Reads and writes OpenVINO IR files, without converting the graph.
template <>
struct serializer<openvino_traits> {
  /// The writer for this dialect.
  using writer = openvino_writer;

  /// Reads IR 10 or 11. By default, `weights` is the `.bin` file next to `input`.
  static openvino_graph read(const source& input, const std::optional<source>& weights = {}) {
    return formats::openvino::read_model(input, weights);
  }
  /// Writes IR 11. A destination in memory receives the XML, a zero byte and the weights.
  static void write(openvino_graph model, const destination& output, report& conversion_report) {
    const destination guarded_output = detail::prepare_output(model, output, conversion_report);
    formats::openvino::write_model(std::move(model), guarded_output, conversion_report);
  }
};

/// Reads OpenVINO IR 10 and 11.
struct openvino_reader : reader<openvino_traits> {
  /// The model's weights. By default, the `.bin` file next to the model.
  std::optional<source> weights{};

  /// Declares the options, for the command line and for `convert`.
  void visit_options(option_visitor& visit) {
    visit("weights", weights, "An OpenVINO model's weights, if they are not beside it");
  }

  /// Reads the model at `input`.
  openvino_graph read(const source& input) const { return read_with(input, weights); }
};

/// Writes IR 11, with the weights in `NAME.bin` next to `NAME.xml`.
struct openvino_writer {
  using dialect = openvino_traits;
  static constexpr std::string_view name = "write";
  /// What the output may assume about the CPU and about the model's integers.
  openvino_profile profile = openvino_profile::any_cpu;

  /// Declares the options, for the command line and for `convert`.
  void visit_options(option_visitor& visit) {
    visit("profile", profile,
          "OpenVINO: vnni for integer kernels, int32 if 64-bit integers fit 32 bits, or vnni,int32");
  }

  /// Converts a core graph to OpenVINO layers, and applies the workarounds for the CPU plugin.
  openvino_graph lower(core_graph model, report& conversion_report) const {
    using namespace formats::openvino;
    using enum openvino_profile;
    lowering::recognize_recurrent_loops(model, conversion_report);
    run_target_pass("lower_control_flow", model,
                    rewrite<remove_skipped_loop, unroll_loop_over_sequences, lowering::fold_empty_reductions,
                            rules::sink_into_branch, rules::peel_first_iteration>{});
    run_target_pass("fold_empty_nonzero", model, rewrite<fold_empty_nonzero>{});
    // The meaning of a model that was read from IR is already what the runtime computes.
    const bool is_from_openvino = model.info.native_format == dialect::name;
    if (!is_from_openvino) run_target_pass("round_narrow_floats", model, rewrite<round_narrow_float_operands>{});
    run_target_pass("fold_shuffles", model, fold_shuffles{});
    run_target_pass("recognize_attention", model, rewrite<rules::recognize_attention>{});
    lowering::lower_transformer_ops(model, conversion_report,
                                    [](const node_call& node) { return lower_attention(node); });
    // No constant folding may follow, since it would expand the weights.
    run_target_pass_on_each_graph("lower_quantized_weights", model, lower_quantized_weights);
    if (profile != int32 && profile != vnni_int32)
      run_target_pass("legalize_integer_overflow", model, legalize_integer_overflow);
    run_target_pass_on_each_graph("guard_zero_iterations", model, guard_zero_iterations);
    const bool is_quantized = has_activation_quantization(model);
    const bool avoids_integer_kernels = is_quantized && profile != vnni && profile != vnni_int32;
    openvino_graph result =
        export_graph(target{&model, &conversion_report, avoids_integer_kernels}, model, conversion_report);
    run_target_pass("insert_fusion_barriers", result,
                    [&](openvino_graph& exported) { insert_fusion_barriers(exported, is_quantized); });
    if (!is_from_openvino) run_target_pass("disable_dynamic_quantization", result, disable_dynamic_quantization);
    return result;
  }
  /// Writes a graph that `lower` has returned.
  void write(openvino_graph model, const destination& output, report& conversion_report) const {
    serializer<openvino_traits>::write(std::move(model), output, conversion_report);
  }
};

}  // namespace nnx

#pragma once

#include <nnx/formats/nnef/export.hpp>
#include <nnx/formats/nnef/read.hpp>
#include <nnx/formats/nnef/write.hpp>
#include <nnx/passes/propagate_quantization.hpp>
#include <nnx/passes/unroll_loops.hpp>

namespace nnx {

/// How `nnef_writer` stores a quantized model.
enum class nnef_profile : std::uint8_t {
  /// Quantization is written as float arithmetic, because Khronos's C++ executor and tract misread `graph.quant`.
  any_runtime,
  /// Weights stay integers, and scales go into `graph.quant`. An NNEF source that has that file always uses this one.
  quantized,
};
/// The values of `--profile`, in the order of the enumerators.
constexpr std::string_view get_enum_names(nnef_profile /*profile*/) { return "any_runtime quantized"; }

struct nnef_writer;

/// Reads and writes NNEF files as graphs in the NNEF dialect.
template <>
struct serializer<nnef_traits> {
  /// The pipeline stage that writes this dialect.
  using writer = nnef_writer;

  /// Reads a directory, the `graph.nnef` in one, or an archive. Fragments and expressions are expanded.
  static nnef_graph read(const source& input) {
    nnef_graph model = formats::nnef::read_model(input);
    for (const node_id id : model.ops()) {
      if (!model[id].op.is_annotation()) continue;
      model.info.native_format = nnef_traits::name;
      model.info.native_data = std::make_shared<const nnef_profile>(nnef_profile::quantized);
      break;
    }
    return model;
  }
  /// Writes `model` as a flat document, and records renamed and retyped ports in `conversion_report`.
  static void write(nnef_graph model, const destination& output, report& conversion_report) {
    const destination guarded_output = detail::prepare_output(model, output, conversion_report);
    formats::nnef::write_model(std::move(model), guarded_output, conversion_report);
  }
};

/// The pipeline stage that reads an NNEF directory or archive.
struct nnef_reader : reader<nnef_traits> {};

/// The pipeline stage that writes NNEF: a directory, or an archive if the path ends in `.tgz`, `.tar.gz` or `.tar`.
/// An in-memory destination gets a `.tgz`.
struct nnef_writer {
  using dialect = nnef_traits;
  static constexpr std::string_view name = "write";
  /// How quantization is stored.
  nnef_profile profile = nnef_profile::any_runtime;

  /// Declares the options that `convert` and the command can set.
  void visit_options(option_visitor& visit) {
    visit("profile", profile, "NNEF: quantized keeps integer weights and graph.quant");
  }

  /// Exports a core graph to the NNEF dialect. Throws `refusal` if a node has no NNEF equivalent.
  nnef_graph lower(core_graph model, report& conversion_report) const {
    const bool writes_quant_file = select_profile(model.info) == nnef_profile::quantized;
    run_target_pass("unroll_loops", model, unroll_loops{});
    if (detail::has_quantization(model)) {
      run_target_pass("propagate_quantization", model, detail::propagate_quantization);
      if (!writes_quant_file)
        conversion_report.note(
            "quantization is written as float arithmetic; --profile quantized keeps integer weights and graph.quant");
    }
    return export_graph(formats::nnef::target{writes_quant_file}, model, conversion_report);
  }
  /// Writes the result of `lower`.
  void write(nnef_graph model, const destination& output, report& conversion_report) const {
    serializer<nnef_traits>::write(std::move(model), output, conversion_report);
  }

 private:
  /// The profile that the NNEF reader recorded in `info`, or else `profile`.
  nnef_profile select_profile(const model_info& info) const {
    const bool has_source_profile = info.native_format == dialect::name && info.native_data;
    return has_source_profile ? *static_cast<const nnef_profile*>(info.native_data.get()) : profile;
  }
};

}  // namespace nnx

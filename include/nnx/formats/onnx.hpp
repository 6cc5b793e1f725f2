#pragma once

#include <nnx/formats/onnx/export.hpp>
#include <nnx/formats/onnx/export/prepare.hpp>
#include <nnx/formats/onnx/export/quantized_weights.hpp>
#include <nnx/formats/onnx/import.hpp>
#include <nnx/formats/onnx/read.hpp>
#include <nnx/formats/onnx/write.hpp>
#include <nnx/legalize/lowering/recurrent_loop.hpp>

namespace nnx {

struct onnx_writer;

/// Reads and writes graphs in the ONNX dialect, without a conversion to core ops.
template <>
struct serializer<onnx_traits> {
  /// The writer that exports a core graph to this dialect.
  using writer = onnx_writer;

  /// Reads a model. External data is mapped from the model's directory.
  static onnx_graph read(const source& input) { return formats::onnx::read_model(input); }
  /// Writes a model. With `external_data`, or from 2 GB on, its weights go to a separate file.
  static void write(onnx_graph model, const destination& output, report& conversion_report,
                    bool external_data = false) {
    const destination guarded_output = detail::prepare_output(model, output, conversion_report);
    formats::onnx::write_model(std::move(model), guarded_output, conversion_report, external_data);
  }
};

/// Reads an `.onnx` file.
struct onnx_reader : reader<onnx_traits> {};

/// Writes an `.onnx` file that ONNX Runtime runs correctly at its default settings.
struct onnx_writer {
  using dialect = onnx_traits;
  static constexpr std::string_view name = "write";
  /// From 11 to 29. The default is an ONNX source's opset, as far as ONNX Runtime runs it, or else the lowest from 17
  /// on that supports the model.
  std::optional<int64_t> opset{};
  /// Stores the weights in `NAME.data` beside the model. A model of 2 GB or more is always stored that way.
  bool external_data = false;
  /// By default, int8 weights become uint8 where ONNX Runtime's kernels would saturate.
  onnx_profile profile = onnx_profile::any_cpu;

  /// Lists the options for the command line and for Python.
  void visit_options(option_visitor& visit) {
    visit("opset", opset, "The ONNX opset to write");
    visit("external-data", external_data, "Put ONNX weights in OUTPUT.data, even under 2 GB");
    visit("profile", profile, "ONNX: vnni keeps int8 weights signed");
  }

  /// Exports a core graph to ONNX ops, and applies the workarounds for ONNX Runtime.
  onnx_graph lower(core_graph model, report& conversion_report) const {
    using namespace formats::onnx;
    if (opset && (*opset < oldest_written_opset || *opset > newest_opset))
      fail("opset is ", *opset, "; nnx writes the opsets from ", oldest_written_opset, " to ", newest_opset);
    const model_header* source_header = onnx_traits::get_header(model.info);
    const auto result_header =
        std::make_shared<model_header>(source_header != nullptr ? *source_header : model_header());
    const int64_t source_opset = source_header != nullptr ? source_header->opsets.at("") : default_opset;
    int64_t& result_opset = result_header->opsets[""];
    result_opset = opset ? *opset : std::max(get_default_opset(model, source_opset), get_min_quantization_opset(model));
    const int64_t last_opset = opset.value_or(source_header != nullptr ? source_opset : newest_runtime_opset);
    if (source_header != nullptr) {
      run_target_pass("restore_declared_body_shapes", model,
                      [&](core_graph& lowered) { restore_declared_body_shapes(lowered, *source_header); });
    }
    lowering::recognize_recurrent_loops(model, conversion_report);
    drop_stale_content(*result_header, model, conversion_report);
    run_transformer_passes(model, result_opset, conversion_report);
    // No constant folding may follow, since it would expand the weights.
    run_target_pass("lower_quantized_weights", model, lower_quantized_weights);

    onnx_graph result;
    run_target_pass("export", result, [&](onnx_graph& exported) {
      exported = export_to_lowest_opset(model, result_opset, last_opset, conversion_report);
    });
    run_target_pass("apply_runtime_workarounds", result, [&](onnx_graph& exported) {
      apply_workarounds(exported, result_opset, profile, conversion_report);
    });
    if (source_header == nullptr) result.info.omitted_content.append(std::exchange(result.info.native_content, {}));
    result.info.native_format = onnx_traits::name;
    result.info.native_data = result_header;
    return result;
  }

  /// Writes a graph. If its opset differs from `opset`, it is imported and lowered again first.
  void write(onnx_graph model, const destination& output, report& conversion_report) const {
    const formats::onnx::model_header* header = onnx_traits::get_header(model.info);
    if (opset && header != nullptr && header->opsets.at("") != *opset)
      model = lower(to_core(model, /*preserve_source_ops=*/true), conversion_report);
    serializer<onnx_traits>::write(std::move(model), output, conversion_report, external_data);
  }
};

}  // namespace nnx

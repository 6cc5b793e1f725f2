#pragma once

#include <nnx/formats/tflite/check_profile.hpp>
#include <nnx/formats/tflite/export.hpp>
#include <nnx/formats/tflite/import.hpp>
#include <nnx/formats/tflite/passes/post_export_passes.hpp>
#include <nnx/formats/tflite/passes/pre_export_passes.hpp>
#include <nnx/formats/tflite/read.hpp>
#include <nnx/formats/tflite/write.hpp>

namespace nnx {

struct tflite_writer;

/// Reads and writes .tflite files.
template <>
struct serializer<tflite_traits> {
  /// The pipeline stage that writes this dialect.
  using writer = tflite_writer;

  /// Reads the signature with the key `signature`, or the first subgraph if that is empty.
  static tflite_graph read(const source& input, std::string_view signature = {}) {
    return formats::tflite::model_reader(input).read_signature(signature);
  }
  /// Writes `model` as a file with one signature.
  static void write(tflite_graph model, const destination& output, report& conversion_report) {
    formats::tflite::write_model(std::move(model), output, conversion_report);
  }
};

/// The pipeline stage that reads a .tflite file.
struct tflite_reader : reader<tflite_traits> {
  /// The key of the signature to read. If it is empty, a writer that stores signatures gets all of them, and any other
  /// writer gets the first subgraph.
  std::string signature{};

  /// Describes the members that command-line options set.
  void visit_options(option_visitor& visit) {
    visit("signature", signature, "The signature of a TFLite model to read");
  }

  /// Reads the selected signature, or the first subgraph.
  tflite_graph read(const source& input) const { return read_with(input, signature); }

  /// Reads the selected signature, or all of them. `policy` decides what happens if one cannot be read.
  vec<tflite_graph> read_signatures(const source& input, const signature_policy& policy) const {
    if (!signature.empty()) return detail::make_signature_list(read(input));
    return read_graphs(input, [&] { return formats::tflite::model_reader(input).read_signatures(policy); });
  }
};

/// The pipeline stage that writes a .tflite file.
struct tflite_writer {
  using dialect = tflite_traits;
  static constexpr std::string_view name = "write";
  /// The runtime whose kernels the model may use.
  tflite_profile profile = tflite_profile::cpu;
  /// Whether float layers with int8 weights use the dynamic-range kernels, which quantize their inputs at run time.
  /// Those are faster and less accurate.
  bool dynamic_range = false;

  /// Describes the members that command-line options set.
  void visit_options(option_visitor& visit) {
    visit("profile", profile, "TFLite: gpu or micro, for the GPU delegate or TFLite Micro");
    visit("dynamic-range", dynamic_range, "TFLite: run layers with int8 weights on the dynamic-range kernels");
  }

  /// Converts a core graph to the TFLite dialect. Throws `refusal` if a node has no TFLite equivalent.
  tflite_graph lower(core_graph model, report& conversion_report) const {
    using namespace formats::tflite;
    run_pre_export_passes(model, exports(), profile, conversion_report);
    tflite_graph result = export_graph(target{profile}, model, conversion_report);
    run_post_export_passes(result, detail::has_quantization(model), profile, conversion_report);
    if (dynamic_range) run_target_pass_on_each_graph("use_dynamic_range_kernels", result, use_dynamic_range_kernels);
    return result;
  }

  /// Writes `model` as a file with one signature. Throws `refusal` if it has an op that `profile` lacks.
  void write(tflite_graph model, const destination& output, report& conversion_report) const {
    write_signatures(detail::make_signature_list(std::move(model)), output, conversion_report);
  }

  /// Writes one file with a subgraph for each of `signatures`. Identical weights are stored once.
  void write_signatures(vec<tflite_graph> signatures, const destination& output, report& conversion_report) const {
    // TFLite Micro runs only the first subgraph, and crashes on a subgraph that has no caller.
    for (; profile == tflite_profile::micro && signatures.size() > 1; signatures.pop_back()) {
      conversion_report.note_dropped(cat("the signature ", quote(signatures.back().info.signature_key),
                                         " (TFLite Micro runs only the first; --signature selects another)"));
    }
    const bool is_tflite_source = signatures.front().info.native_format == dialect::name;
    const signature_policy policy{is_tflite_source ? nullptr : &conversion_report};
    const auto check_signature = [&](tflite_graph model) {
      formats::tflite::check_profile(profile, model);
      return model;
    };
    formats::tflite::write_signatures(
        detail::transform_signatures<dialect>(std::move(signatures), policy, check_signature), output,
        conversion_report);
  }
};

}  // namespace nnx

#pragma once

#include <nnx/driver/option_syntax.hpp>
#include <nnx/driver/stage_runner.hpp>
#include <nnx/eval/calibrate.hpp>
#include <nnx/passes/optimize.hpp>
#include <nnx/passes/quantize_int4.hpp>
#include <nnx/passes/quantize_int8.hpp>
#include <nnx/passes/remove_quantization.hpp>

/// What the driver does for `precision_options`.
namespace nnx::detail {

inline void apply_block_size(convert_options& options, const option_assignment& assignment) {
  options.precision.block_size = parse_number<int64_t>(assignment.text).value_or(0);
  if (!quantize_int4::is_valid_block_size(options.precision.block_size))
    throw option_error(cat("--block-size is ", quote(assignment.text), "; expected 16, 32, 64, 128 or 256"));
}

inline void apply_calibration_samples(convert_options& options, const option_assignment& assignment) {
  named_tensors samples = get_arrays(assignment);
  require(!samples.empty(), "the calibration data has no arrays; expected one for each input");
  options.precision.find_calibration()->samples = std::move(samples);
}

/// `parse_options` applies the rows in this order, so a row may rely on the effect of an earlier one that it requires.
inline vec<option_definition> list_precision_options() {
  vec<option_definition> definitions{
      {.name = "dequantize",
       .value_name = "",
       .help = "Make a quantized model a float one",
       .apply = [](convert_options& options, const option_assignment&) { options.precision.dequantize = true; }},
      {.name = "fp16",
       .value_name = "",
       .help = "Store the weights as float16",
       .apply = [](convert_options& options, const option_assignment&) { options.precision.fp16 = true; }},
      {.name = "dynamic-range",
       .value_name = "",
       .help = "Store the weights as int8, and quantize the inputs of layers at run time",
       .excluded_options = "fp16",
       .apply = [](convert_options& options, const option_assignment&) { options.precision.dynamic_range = true; }},
      {.name = "int8",
       .value_name = "",
       .help = "Quantize weights and activations",
       .required_options = "calibrate",
       .excluded_options = "fp16 dynamic-range",
       .apply = [](convert_options& options, const option_assignment&) { options.precision.int8.emplace(); }},
      {.name = "int4",
       .value_name = "",
       .help = "Store the weights in 4-bit blocks; more accurate with --calibrate",
       .excluded_options = "fp16 dynamic-range int8",
       .apply = [](convert_options& options, const option_assignment&) { options.precision.int4.emplace(); }},
      {.name = "block-size",
       .value_name = "N",
       .help = "The number of 4-bit weights that share a scale (default 32)",
       .required_options = "int4",
       .apply = apply_block_size},
      {.name = "calibrate",
       .value_name = "DATA.npz",
       .help = "Typical inputs, stacked and keyed by port name",
       .required_options = "int8 int4",
       .apply = apply_calibration_samples},
      {.name = "exclude",
       .value_name = "PATTERN",
       .help = "Keep the nodes with such a name, op or weights out of the precision option",
       .is_repeatable = true,
       .required_options = "dequantize fp16 dynamic-range int8 int4",
       .apply =
           [](convert_options& options, const option_assignment& assignment) {
             options.precision.excluded_patterns.push_back(assignment.text);
           }},
      {.name = "percentile",
       .value_name = "P",
       .help = "Exclude outliers from the ranges; 99.99 is typical",
       .required_options = "int8",
       .apply =
           [](convert_options& options, const option_assignment& assignment) {
             options.precision.int8->percentile = parse_number_in_range(assignment, 51.0, 100.0);
           }},
      {.name = "min-sqnr",
       .value_name = "DB",
       .help = "The accuracy that --int8 must keep (default 20, or 10 if fully integer)",
       .required_options = "int8",
       .apply =
           [](convert_options& options, const option_assignment& assignment) {
             options.precision.min_sqnr = parse_number_in_range(assignment, -100.0, 100.0);
           }},
      {.name = "int8-ports",
       .value_name = "",
       .help = "Make the float ports int8 too",
       .required_options = "int8",
       .apply = [](convert_options& options, const option_assignment&) { options.precision.int8_ports = true; }},
  };
  for (option_definition& definition : definitions) definition.group = "Precision";
  return definitions;
}

/// Tells the user that a precision option cannot have its full effect in the target format.
struct note_uncompressed_target {
  using dialect = core_traits;
  static constexpr std::string_view name = "note_uncompressed_target";
  std::string_view target_dialect;

  void operator()(core_graph& /*model*/, report& conversion_report) const {
    conversion_report.note(cat("the weights are rounded, but ", target_dialect, " may store them as float32; ONNX, ",
                               "TFLite and OpenVINO keep them compressed"));
  }
};

inline int8_target get_int8_target(std::string_view target_dialect, const option_values& writer_options) {
  const auto profile = writer_options.find("profile");
  return int8_target::for_format(target_dialect,
                                 profile != writer_options.end() ? std::string_view(profile->second) : "");
}

/// Appends the optimizer, and then the passes that `options.precision` selects for a model in `target_dialect`.
inline void append_optimization_passes(stage_list& stages, const convert_options& options,
                                       std::string_view target_dialect) {
  const precision_options& precision = options.precision;
  const bool compresses_weights = precision.fp16 || precision.dynamic_range || precision.int4;
  const vec<std::string>& excluded = precision.excluded_patterns;
  require(precision.fp16 + precision.dynamic_range + precision.int8.has_value() + precision.int4.has_value() <= 1,
          "at most one of the precision options fp16, dynamic_range, int8 and int4 may be set");
  const auto append_optimizer = [&] {
    options.optimize ? append_pass(stages, optimize{}) : append_pass(stages, remove_unreachable{});
  };
  append_optimizer();
  if (precision.dequantize) {
    append_pass(stages, compresses_weights || precision.int8 ? remove_quantization{} : remove_quantization{excluded});
    append_optimizer();
  }
  if (precision.fp16) append_pass(stages, store_halves{excluded});
  if (precision.dynamic_range)
    append_pass(stages, quantize_weights{.dynamic_range = true, .excluded_patterns = excluded});
  if (precision.int8) {
    append_pass(stages, quantize_int8{*precision.int8, precision.int8_ports, excluded, precision.min_sqnr,
                                      get_int8_target(target_dialect, options.format_options)});
  }
  if (precision.int4) {
    append_pass(stages, quantize_int4{.data = *precision.int4,
                                      .block_size = precision.block_size,
                                      .symmetric = target_dialect == "tflite",
                                      .excluded_patterns = excluded});
  }
  if (compresses_weights && !is_one_of(target_dialect, "onnx tflite openvino"))
    append_pass(stages, note_uncompressed_target{target_dialect});
}

/// The feeds on which to verify a calibrated model, which is right only for inputs like its samples. Empty otherwise.
inline named_tensors make_precision_feeds(const core_graph& reference, precision_options precision) {
  const calibration* data = precision.find_calibration();
  return data != nullptr && !data->samples.empty() ? make_calibration_feeds(reference, data->samples).front()
                                                   : named_tensors();
}

}  // namespace nnx::detail

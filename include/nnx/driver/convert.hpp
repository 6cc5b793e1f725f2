#pragma once

#include <nnx/driver/offload.hpp>
#include <nnx/driver/precision.hpp>
#include <nnx/driver/verify_output.hpp>
#include <nnx/passes/keep_unsupported.hpp>
#include <nnx/passes/set_layouts.hpp>

namespace nnx {
namespace detail {

/// The passes between the import and `export_stage`.
inline stage_list make_core_stages(format_list formats, const runtime_format& source_format, const stage& export_stage,
                                   const convert_options& options) {
  stage_list stages;
  append_input_edits(stages, options.selection);
  append_pass(stages, infer_shapes{});
  if (!options.preprocessing.empty()) append_pass(stages, preprocess{options.preprocessing});
  if (!options.layouts.empty()) append_pass(stages, set_layouts{options.layouts});
  append_port_casts(stages, options.selection);
  std::optional<lacked_by> unsupported_nodes;
  if (options.offload) unsupported_nodes = make_unsupported_node_policy(export_stage);
  // Patterns name source nodes, which optimization may remove.
  if (!options.offload_matching.empty()) {
    append_pass(stages,
                offload_matching_nodes{
                    {options.offload_matching}, unsupported_nodes, make_source_part_storage(formats, source_format)});
  }
  append_optimization_passes(stages, options, export_stage.dialect);
  if (options.keep_unsupported && source_format.dialect != export_stage.dialect)
    append_pass(stages, keep_unsupported{});
  if (unsupported_nodes)
    append_pass(stages,
                offload_unsupported_nodes{*unsupported_nodes, make_source_part_storage(formats, source_format)});
  if (!options.metadata.empty()) append_pass(stages, set_metadata{options.metadata});
  append_renames(stages, options.selection);
  return stages;
}

inline option_values get_writer_options(const runtime_format& target_format, const convert_options& options) {
  option_values values = options.format_options;
  const precision_options& precision = options.precision;
  const bool has_dynamic_range_layers =
      precision.dynamic_range || precision.int4 ||
      (precision.int8 && !precision.int8_ports &&
       get_int8_target(target_format.dialect, values).matmul_kernel == int8_matmul_kernel::dynamic_range);
  if (has_dynamic_range_layers && has_option(target_format.writer_options, "dynamic-range"))
    values.emplace("dynamic-range", "true");
  return values;
}

/// Whether the export succeeds with the option `offload`. The trial changes no precision and stores no weights.
inline bool can_offload(format_list formats, const runtime_format& source_format, stage_list read_stages,
                        const stage& export_stage, const source& input, convert_options options) {
  if (options.offload) return false;
  options.precision = {};
  const part_storage placeholder_storage{std::string(source_format.dialect),
                                         [](const core_graph&) { return blob::copy(bytes_of("0")); }};
  stage_list stages = std::move(read_stages);
  stages.push_back(source_format.make_import_stage());
  stages.append(make_core_stages(formats, source_format, export_stage, options));
  append_pass(stages, offload_unsupported_nodes{make_unsupported_node_policy(export_stage), placeholder_storage});
  stages.push_back(export_stage);
  const observer_pause pause;
  report ignored;
  conversion_state state{input, std::nullopt, ignored};
  try {
    run_stages(stages, state);
    return true;
  } catch (const error&) {
    throw_if_stopped();
    return false;
  }
}

/// Converts the model that `read_stages` produce, in the dialect of `source_format`, to the output of `state`.
/// After a refusal, those stages may run again.
inline void convert_model(format_list formats, const runtime_format& source_format, stage_list read_stages,
                          conversion_state& state, const convert_options& options) {
  const runtime_format& target_format = get_target_format(formats, options.to, state.output.value());
  const stage_list write_stages = make_write_stages(formats, target_format, get_writer_options(target_format, options));
  output_verifier verifier(formats, source_format, target_format, options);

  stage_list stages = read_stages;
  if (options.verify) stages.push_back(verifier.make_source_capture_stage());
  stages.push_back(source_format.make_import_stage());
  stages.append(make_core_stages(formats, source_format, write_stages.front(), options));
  if (options.verify) stages.push_back(verifier.make_output_hook_stage());
  stages.append(write_stages);
  try {
    run_conversion(stages, state);
  } catch (const refusal& cause) {
    if (!std::string_view(cause.what()).contains(offloading_hint) ||
        can_offload(formats, source_format, std::move(read_stages), write_stages.front(), state.input, options))
      throw;
    throw cause.omit_hint(offloading_hint);
  }
  if (options.verify) verifier.finish(state);
}

}  // namespace detail

/// Converts and optimizes a model between two of `formats`, which the options or the paths determine.
inline report convert(format_list formats, const source& input, const destination& output,
                      const convert_options& options = {}) {
  return detail::translate_exceptions([&] {
    const runtime_format& source_format = detail::get_source_format(formats, options.from, input);
    report conversion_report;
    detail::conversion_state state{input, output, conversion_report};
    detail::convert_model(formats, source_format, detail::make_read_stages(formats, source_format, options.selection),
                          state, options);
    return conversion_report;
  });
}

}  // namespace nnx

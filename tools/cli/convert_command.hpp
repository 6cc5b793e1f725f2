#pragma once

#include <nnx/compiled.hpp>
#include <nnx/driver/format_registry.hpp>
#include <nnx/driver/option_syntax.hpp>

#include "common.hpp"
#include "json_output.hpp"
#include "text_output.hpp"

namespace nnx::cli {

/// Checks before the conversion that the report can be written, and that it replaces nothing that the command uses.
inline void check_report_path(const command_line_arguments& arguments) {
  const std::string& path = arguments.report_path;
  if (path.empty()) return;
  vec<std::string> used_paths{arguments.model_path, arguments.other_model_path, arguments.output_path};
  const vec<option_definition> definitions = compiled::list_options();
  for (const option_assignment& option : arguments.assignments) {
    const std::string_view value_name =
        std::ranges::find(definitions, option.name, &option_definition::name)->value_name;
    if (value_name == "FILE" || value_name.ends_with(".npz")) used_paths.push_back(option.text);
    if (option.name == "constant") used_paths.emplace_back(split_assignment(option.text).value);
  }
  std::error_code ignored;
  for (const std::string& used_path : used_paths) {
    if (path == used_path || std::filesystem::equivalent(path, used_path, ignored))
      throw option_error("will not overwrite " + quote(used_path));
  }
  // Only a model that is a directory has JSON files, so replacing an earlier report does not cost a second read.
  const auto check_model = [&](const std::string& model_path, const convert_options& options) {
    const bool may_belong_to_model = !has_extension(path, ".json") || std::filesystem::is_directory(model_path);
    if (may_belong_to_model && std::filesystem::exists(path) && std::filesystem::exists(model_path))
      require_outside_model(path, compiled::load_unchecked(model_path, options.from, options.selection).info);
  };
  const bool is_composed = !arguments.other_model_path.empty();
  check_model(arguments.model_path, is_composed ? convert_options{.from = arguments.options.from} : arguments.options);
  check_model(arguments.other_model_path, {});
  const staged_file write_probe(path);
}

/// Runs `convert` or `compose`.
inline report write_model(const command_line_arguments& arguments, const destination& output) {
  convert_options options = arguments.options;
  if (calibration* data = options.precision.find_calibration())
    data->progress = [](size_t done, size_t total) { report_progress("calibrating", done, total); };
  vec<port_connection> connections;
  for (const std::string& text : arguments.connections) {
    const auto [from, to] = split_named_value(text, "OUTPUT=INPUT");
    connections.push_back({from, std::string(to)});
  }
  const source input = open_first_model(arguments);
  return run_with_progress("read", [&] {
    return arguments.other_model_path.empty()
               ? convert(input, output, options)
               : compiled::compose(input, arguments.other_model_path, output, connections, options);
  });
}

inline int run_convert_command(const command_line_arguments& arguments) {
  const runtime_format* target = nullptr;
  check_usage([&] {
    target = &get_target_format(compiled::get_formats(), arguments.options.to, arguments.output_path);
    make_write_stages(compiled::get_formats(), *target, arguments.options.format_options);
  });
  std::optional<standard_output_spool> spool;
  if (arguments.output_path == standard_stream_path) spool.emplace(*target);
  check_report_path(arguments);
  const auto save_report = [&](const json& document) {
    if (!arguments.report_path.empty())
      destination(arguments.report_path).write([&](sink& out) { out.write(bytes_of(serialize_json(document))); });
  };
  try {
    const report conversion_report = write_model(arguments, spool ? spool->get_path().native() : arguments.output_path);
    if (spool) spool->copy_to_standard_output();
    save_report(make_json(conversion_report));
    print_text(
        cat("wrote ", spool ? "standard output" : escape_control_characters(arguments.output_path), "\n",
            format_report(conversion_report),
            arguments.options.verify ? cat("  verified: it computes what its source does", evaluator_remark, "\n")
                                     : ""),
        spool ? std::cerr : std::cout);
    return exit_success;
  } catch (const refusal& refused) {
    save_report(make_json(refused));
    throw;
  }
}

}  // namespace nnx::cli

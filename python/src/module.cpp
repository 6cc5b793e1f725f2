// The module nnx._core. The package's Python files are its only callers, and nnx/_core.pyi declares it.
#include <nnx/graph/draw.hpp>
#include <nnx/graph/print.hpp>
#include <nnx/version.hpp>

#include "../../tools/cli/common.hpp"
#include "../../tools/cli/graphviz.hpp"
#include "../../tools/cli/json_output.hpp"
#include "../../tools/cli/run_main.hpp"
#include "arguments.hpp"
#include "graph_views.hpp"
#include "task.hpp"

namespace nnx::python {
namespace {

/// Runs `job` in the task's context, without the GIL.
void run_task(const task& current, function_ref<void()> job) {
  const nb::gil_scoped_release released_gil;
  const context_scope scope(current.get_context());
  translate_exceptions(job);
}

nb::tuple make_verification(const verification& result) {
  const auto make_latency = [](const std::optional<latency_measurement>& latency) {
    return latency ? nb::object(nb::make_tuple(make_string(latency->runtime_name), latency->seconds)) : nb::none();
  };
  return nb::make_tuple(result.output_count, make_strings(result.inputs), make_latency(result.source_latency),
                        make_latency(result.target_latency), make_strings(result.notes));
}

nb::list list_option_rows() {
  nb::list rows;
  for (const option_definition& option : compiled::list_options()) {
    rows.append(nb::make_tuple(make_string(option.name), make_string(option.value_name), make_string(option.help),
                               option.applies_to_reading, option.is_repeatable));
  }
  return rows;
}

nb::tuple make_report(const report& conversion_report) {
  return nb::make_tuple(make_string(cli::serialize_json(cli::make_json(conversion_report))),
                        make_string(cli::format_report(conversion_report)));
}

/// A mistake in the target's name or options is an `option_error`.
const runtime_format& get_checked_target_format(const destination& output, const convert_options& options) {
  cli::check_usage([&] {
    const format_list formats = compiled::get_formats();
    make_write_stages(formats, get_target_format(formats, options.to, output), options.format_options);
  });
  return get_target_format(compiled::get_formats(), options.to, output);
}

nb::tuple load_model(const task& current, nb::handle location, nb::handle assignments) {
  const source input = read_location(location);
  const convert_options options = read_options(assignments);
  core_graph model;
  std::string_view format_name;
  run_task(current, [&] {
    format_name = get_source_format(compiled::get_formats(), options.from, input).name;
    model = compiled::edit_model(compiled::load(input, format_name, options.selection), {.metadata = options.metadata});
  });
  nb::list files;
  for (const std::filesystem::path& file : model.info.files) files.append(file);
  return nb::make_tuple(nb::cast(std::move(model)), make_string(format_name), files);
}

/// Without a path, the result is returned as bytes.
nb::tuple convert_source(const task& current, nb::handle location, nb::handle path, nb::handle assignments,
                         nb::handle pool) {
  const source input = read_location(location);
  convert_options options = read_options(assignments);
  const std::optional<runtime_verification_options> settings = read_runtime_pool(pool);
  std::vector<std::byte> bytes;
  destination output = path.is_none() ? destination(bytes) : destination(nb::cast<std::filesystem::path>(path));
  report conversion_report;
  std::optional<verification> verified;
  run_task(current, [&] {
    const runtime_format& target_format = get_checked_target_format(output, options);
    const runtime_format& source_format = get_source_format(compiled::get_formats(), options.from, input);
    if (settings) {
      options.verify = false;
      output.guard.check_output = [&](const source& written) {
        const runtime_model target(settings->runtimes, "the result", target_format, written, {},
                                   options.format_options);
        verified = runtime_comparison(input, options, target, *settings).run(conversion_report.permutations);
      };
    }
    conversion_state state{input, output, conversion_report};
    compiled::convert_model(source_format, make_read_stages(compiled::get_formats(), source_format, options.selection),
                            state, options);
  });
  return nb::make_tuple(make_report(conversion_report),
                        verified ? nb::object(make_verification(*verified)) : nb::none(),
                        nb::bytes(bytes.data(), bytes.size()));
}

nb::tuple compose_sources(const task& current, nb::handle first_location, const std::filesystem::path& second_path,
                          const std::filesystem::path& path, const nb::dict& connected_ports, nb::handle assignments) {
  const source first = read_location(first_location);
  const convert_options options = read_options(assignments);
  vec<port_connection> connections;
  for (const auto [input, output] : connected_ports) connections.push_back({read_string(output), read_string(input)});
  report conversion_report;
  run_task(current, [&] {
    get_checked_target_format(path, options);
    conversion_report = compiled::compose(first, second_path, path, connections, options);
  });
  return make_report(conversion_report);
}

verification verify_in_evaluator(const source& first, const source& second, convert_options options,
                                 const permutations_by_name& permutations) {
  options.feeds = rename_feeds(options.feeds, options.selection);
  verification verified;
  for (const auto& [key, result] : compiled::verify_models(first, second, options, permutations)) {
    const std::string heading = key ? cat("signature ", quote(*key), ": ") : "";
    if (!result) {
      verified.notes.push_back(heading + "nnx cannot evaluate it");
    } else if (*result) {
      verified.output_count += result->compared_output_count;
      verified.inputs.append(result->inputs);
    } else {
      throw verification_error(
          cat(format_verified_inputs(result->inputs), to_text(result->layers), heading, result->mismatch_message));
    }
  }
  return verified;
}

/// The second model gets the first's option "signature" if it has that key too.
read_selection select_same_signature(const runtime_format& format, const source& input, const read_selection& first) {
  const auto entry = first.format_options.find("signature");
  const bool has_key = entry != first.format_options.end() && format.stores_signatures &&
                       find_signature(compiled::load_signatures(input, format.name), entry->second) != nullptr;
  return has_key ? read_selection{.format_options = {*entry}} : read_selection();
}

nb::tuple verify_sources(const task& current, nb::handle first_location, nb::handle second_location,
                         nb::handle assignments, const nb::dict& reported_permutations, nb::handle pool) {
  const source first = read_location(first_location);
  const source second = read_location(second_location);
  const convert_options options = read_options(assignments);
  const permutations_by_name permutations = read_permutations(reported_permutations);
  const std::optional<runtime_verification_options> settings = read_runtime_pool(pool);
  verification verified;
  run_task(current, [&] {
    if (settings) {
      const runtime_format& format = get_source_format(compiled::get_formats(), options.to, second);
      const runtime_model target(settings->runtimes, "the second model", format, second,
                                 select_same_signature(format, second, options.selection));
      verified = runtime_comparison(first, options, target, *settings).run(permutations);
    } else {
      verified = verify_in_evaluator(first, second, options, permutations);
    }
  });
  return make_verification(verified);
}

nb::dict evaluate_graph(const core_graph& model, const task& current, nb::handle named_arrays, bool keep_all) {
  const named_tensors arrays = read_named_tensors(named_arrays);
  const auto report_node = [&](value_id id, const tensor& /*content*/) {
    if (model[id.node].kind == role::op) report_progress("run", id.node, model.size());
  };
  named_tensors results;
  run_task(current, [&] {
    results = evaluate(model, select_feeds(model, arrays), {.keep_all = keep_all, .observe = report_node});
  });
  return make_arrays(results);
}

nb::object draw_graph(const core_graph& model) {
  std::optional<blob> svg;
  run_task(task(0), [&] { svg = cli::render_svg(to_dot(model)); });
  return svg ? make_string(svg->text()) : nb::none();
}

int run_command(const nb::list& arguments) {
  vec<std::string> texts;
  for (const nb::handle argument : arguments) texts.push_back(read_string(argument));
  vec<const char*> pointers;
  for (const std::string& text : texts) pointers.push_back(text.c_str());
  return cli::run_main(static_cast<int>(pointers.size()), pointers.data());
}

void define_module(nb::module_& module) {
  // Another library may keep a traceback, and with it a model, alive until the process ends.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate_error);
  module.attr("VERSION") = make_string(version);
  nb::class_<task>(module, "Task")
      .def(nb::init<unsigned>())
      .def("request_stop", &task::request_stop)
      .def("take_progress", [](task& current) {
        nb::list events;
        for (const auto& [step, done, total] : current.take_progress())
          events.append(nb::make_tuple(make_string(step), done, total));
        return events;
      });
  nb::class_<core_graph>(module, "Graph")
      .def("get_name", [](const core_graph& model) { return make_string(model.info.name); })
      .def("list_inputs", [](const core_graph& model) { return list_ports(model, model.inputs()); })
      .def("list_outputs", [](const core_graph& model) { return list_ports(model, model.outputs()); })
      .def("list_nodes", list_nodes)
      .def("get_metadata", make_metadata)
      .def("index_weights", index_weights)
      .def("get_weight",
           [](const core_graph& model, node_id id) { return make_array(model[id].outputs[0].known.constant); })
      .def("format_text", [](const core_graph& model) { return make_string(to_text(model)); })
      .def("draw_svg", draw_graph)
      .def("evaluate", evaluate_graph);
  module.def("list_options", list_option_rows);
  module.def("load", load_model);
  module.def("convert", convert_source, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg().none());
  module.def("compose", compose_sources);
  module.def("verify", verify_sources, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("run_command", run_command);
}

}  // namespace
}  // namespace nnx::python

NB_MODULE(_core, module) { nnx::python::define_module(module); }

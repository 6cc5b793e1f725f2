// The subcommands share one translation unit, because each would otherwise compile the core again.
#include <nnx/graph/draw.hpp>

#include "convert_command.hpp"
#include "graphviz.hpp"
#include "op_lists.hpp"
#include "summary_difference.hpp"
#include "verify_command.hpp"

namespace nnx::cli {
namespace {

int run_evaluate_command(const command_line_arguments& arguments) {
  const convert_options& options = arguments.options;
  const source input = open_first_model(arguments);
  const core_graph model =
      run_with_progress("read", [&] { return compiled::load(input, options.from, options.selection); });
  require_outside_model(arguments.save_path, model.info);
  const bool saves_one_array = has_extension(arguments.save_path, ".npy");
  if (saves_one_array && (arguments.all || model.outputs().size() != 1))
    throw option_error("an .npy file holds one array; save to an .npz file, or pick one tensor with --output");
  const auto report_node = [&](value_id id, const tensor&) {
    if (model[id.node].kind == role::op) report_progress("run", id.node, model.size());
  };
  const named_tensors results = run_with_progress("run", [&] {
    return evaluate(model, select_feeds(model, options.feeds), {.keep_all = arguments.all, .observe = report_node});
  });
  if (arguments.save_path.empty()) {
    for (const auto& [name, content] : results) print_text(cat(escape_control_characters(name), ": ", content, "\n"));
    return exit_success;
  }
  saves_one_array ? write_npy(results.back(), arguments.save_path) : write_npz(results, arguments.save_path);
  for (const auto& [name, content] : std::span(results).last(model.outputs().size()))
    print_text(cat(escape_control_characters(name), ": ", fact(content).type(), "\n"));
  return exit_success;
}

int run_inspect_command(const command_line_arguments& arguments) {
  const convert_options& options = arguments.options;
  const source input = open_first_model(arguments);
  print_text(run_with_progress("read", [&] {
    if (arguments.graph || !arguments.drawing_path.empty()) {
      const core_graph model = compiled::load_unchecked(input, options.from, options.selection);
      require_outside_model(arguments.drawing_path, model.info);
      report_progress("draw");
      return arguments.graph ? to_text(model) : save_drawing(to_dot(model), arguments.drawing_path);
    }
    const summary model = compiled::inspect(input, options.from, options.selection);
    if (arguments.other_model_path.empty())
      return arguments.json ? serialize_json(make_json(model)) : format_summary(model);
    const summary other = compiled::inspect(open_model(arguments.other_model_path, options.to, "--to"), options.to);
    return arguments.json ? serialize_json(json::array({make_json(model), make_json(other)}))
                          : format_summary_difference(model, other);
  }));
  return exit_success;
}

}  // namespace

vec<option_definition> list_option_definitions() { return compiled::list_options(); }

int run_command(command_line_arguments arguments) {
  arguments.options = compiled::parse_options(arguments.assignments);
  if (!arguments.feed_path.empty()) arguments.options.feeds = read_arrays(arguments.feed_path);
  const format_list formats = compiled::get_formats();
  for (const std::string& name : {arguments.options.from, arguments.options.to}) {
    if (!name.empty()) check_usage([&] { get_format(formats, name); });
  }
  const context settings{.thread_count = arguments.thread_count};
  const context_scope scope(settings);
  if (arguments.command == "convert" || arguments.command == "compose") return run_convert_command(arguments);
  if (arguments.command == "run") return run_evaluate_command(arguments);
  if (arguments.command == "verify") return run_verify_command(arguments);
  if (arguments.command == "inspect") return run_inspect_command(arguments);
  print_text(arguments.markdown ? format_op_page(formats) : format_op_lists(formats));
  return exit_success;
}

}  // namespace nnx::cli

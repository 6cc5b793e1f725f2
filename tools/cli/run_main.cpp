#include "run_main.hpp"

#include <CLI/CLI.hpp>
#include <csignal>
#include <iostream>
#include <nnx/support/context.hpp>
#include <nnx/version.hpp>

#include "arguments.hpp"

namespace {

using namespace nnx::cli;

void add_option(CLI::App& command, const nnx::option_definition& definition) {
  const std::string flag = nnx::cat("--", definition.name);
  CLI::Option* option = nullptr;
  if (definition.value_name.empty()) {
    // As a flag, it takes a value only after an equals sign, and so never consumes the next argument.
    option = command.add_flag(definition.is_repeatable ? flag + "{}" : flag, definition.help);
  } else {
    option = command.add_option(flag, definition.help)->type_name(std::string(definition.value_name));
    if (definition.is_repeatable) option->expected(1, -1)->allow_extra_args(false);
  }
  if (!definition.group.empty()) option->group(std::string(definition.group));
}

bool writes_model(const std::string& command) { return command == "convert" || command == "compose"; }

/// `run` and `verify` have a `--feed` of their own, which needs no `--verify`.
nnx::vec<nnx::option_assignment> get_assignments(const CLI::App& command) {
  nnx::vec<nnx::option_assignment> assignments;
  for (const nnx::option_definition& definition : list_option_definitions()) {
    const std::string name(definition.name);
    const CLI::Option* option = command.get_option_no_throw("--" + name);
    if (option == nullptr || option->empty() || (name == "feed" && !writes_model(command.get_name()))) continue;
    if (definition.value_name.empty() && !definition.is_repeatable) {
      if (option->as<bool>()) assignments.push_back({name});
    } else {
      for (const std::string& text : option->results()) assignments.push_back({name, text});
    }
  }
  return assignments;
}

CLI::App& add_model_command(CLI::App& app, command_line_arguments& arguments, const std::string& name,
                            const std::string& description, const std::string& examples) {
  CLI::App& command = *app.add_subcommand(name, description)->footer("Examples:\n" + examples);
  command.add_option("MODEL", arguments.model_path, "The model to read; - is standard input")
      ->required()
      ->type_name("");
  for (const nnx::option_definition& definition : list_option_definitions()) {
    if (definition.applies_to_reading || writes_model(name)) add_option(command, definition);
  }
  command.add_option("--threads", arguments.thread_count, "How many to use; by default one for each core, up to 4")
      ->type_name("N")
      ->check(CLI::Range(1U, 256U));
  return command;
}

void add_output_arguments(CLI::App& command, command_line_arguments& arguments) {
  command.add_option("OUTPUT", arguments.output_path, "Where to write it; - is standard output")
      ->required()
      ->type_name("");
  command.add_option("--report", arguments.report_path, "Save what was done, with any renamed ports")
      ->type_name("FILE.json");
}

void add_commands(CLI::App& app, command_line_arguments& arguments) {
  const nnx::option_definition other_format{"to", "FORMAT", "The other's format, if its name does not tell"};
  CLI::App& convert = add_model_command(app, arguments, "convert", "Convert and optimize a model",
                                        "  nnx convert model.onnx model.nnef --shape input=1,3,224,224 --verify\n"
                                        "  nnx convert model.onnx model.tflite --layout nhwc\n"
                                        "  nnx convert model.onnx model.tflite --int8 --calibrate samples.npz\n"
                                        "  nnx convert model.nnef.tgz model.onnx --opset 13\n"
                                        "  nnx convert model.onnx backbone.onnx --output features");
  add_output_arguments(convert, arguments);

  CLI::App& compose = add_model_command(app, arguments, "compose", "Join two models into one",
                                        "  nnx compose preprocess.onnx model.tflite both.tflite\n"
                                        "  nnx compose encoder.onnx head.onnx both.onnx --connect features=x");
  compose.add_option("OTHER", arguments.other_model_path, "The model that it feeds")->required()->type_name("");
  add_output_arguments(compose, arguments);
  compose.add_option("--connect", arguments.connections, "Feed an input of OTHER from a port of MODEL")
      ->type_name("OUTPUT=INPUT")
      ->allow_extra_args(false);

  CLI::App& run = add_model_command(app, arguments, "run", "Evaluate a model",
                                    "  nnx run model.onnx --feed inputs.npz --save outputs.npz\n"
                                    "  nnx run model.nnef --feed inputs.npz --save everything.npz --all");
  run.add_option("--feed", arguments.feed_path, "The inputs, keyed by port name, or one as .npy")->type_name("IN.npz");
  run.add_option("--save", arguments.save_path, "Save the outputs, or one as .npy, rather than print them")
      ->type_name("OUT.npz");
  run.add_flag("--all", arguments.all, "Every named tensor, not only the outputs");

  CLI::App& verify = add_model_command(app, arguments, "verify",
                                       "Run two models on the same inputs, and name the first tensor that differs",
                                       "  nnx verify model.onnx model.nnef\n"
                                       "  nnx verify before.onnx after.onnx --feed inputs.npz");
  verify.add_option("OTHER", arguments.other_model_path, "The model to compare with it")->required()->type_name("");
  add_option(verify, other_format);
  verify
      .add_option("--feed", arguments.feed_path,
                  "Inputs, keyed by the first model's port names; seeded ones by default")
      ->type_name("IN.npz");

  verify
      .add_option("--report", arguments.report_path, "The conversion's report, for tensors that changed their layout")
      ->type_name("FILE.json");

  CLI::App& inspect = add_model_command(app, arguments, "inspect", "Show a model's ports, ops, parameters and MACs",
                                        "  nnx inspect model.onnx\n"
                                        "  nnx inspect before.onnx after.onnx\n"
                                        "  nnx inspect model.onnx --shape input=1,3,224,224 --graph");
  CLI::Option* other =
      inspect.add_option("OTHER", arguments.other_model_path, "Show only what differs from this model")->type_name("");
  add_option(inspect, other_format);
  CLI::Option* as_json = inspect.add_flag("--json", arguments.json, "As JSON");
  CLI::Option* as_text =
      inspect.add_flag("--graph", arguments.graph, "Print the graph, with inferred types")->excludes(as_json, other);
  inspect.add_option("--draw", arguments.drawing_path, "Draw it with Graphviz; under any other extension, as DOT")
      ->type_name("FILE.svg")
      ->excludes(as_json, as_text, other);

  app.add_subcommand("ops", "List the ops that each format reads and writes")
      ->footer("Example:\n  nnx ops")
      ->add_flag("--markdown", arguments.markdown, "As a page of the manual");
}

volatile std::sig_atomic_t caught_signal = 0;

/// Ends the process at once, unless there are temporary files to remove first. A second signal does not wait.
void handle_termination_signal(int signal_number) {
  caught_signal = signal_number;
  static_cast<void>(std::signal(signal_number, SIG_DFL));
  if (!nnx::interrupt()) static_cast<void>(std::raise(signal_number));
}

int run_command_line(int argc, const char* const* argv) {
  CLI::App app("Converts, optimizes, inspects and runs neural-network models.", "nnx");
  app.set_version_flag("--version", "nnx " + std::string(nnx::version));
  app.require_subcommand(1);
  command_line_arguments arguments;
  add_commands(app, arguments);
  app.footer(
      "Examples:\n"
      "  nnx convert model.onnx model.nnef --verify\n"
      "  nnx inspect model.nnef\n"
      "  nnx run model.onnx --feed inputs.npz --save outputs.npz\n\n"
      "Exit status: 0 done, 1 refused or different, 2 wrong usage.");
  try {
    app.parse(argc, argv);
    arguments.assignments = get_assignments(*app.get_subcommands().front());
  } catch (const CLI::ParseError& cause) {
    return app.exit(cause) == 0 ? 0 : exit_usage_error;
  }
  arguments.command = app.get_subcommands().front()->get_name();
  const int status = run_command(arguments);
  if (!std::cout.flush()) nnx::fail("cannot write to standard output");
  return status;
}

}  // namespace

int nnx::cli::run_main(int argc, const char* const* argv) {
  // A file-size limit is then an error like a full disk, after which the temporary files are removed.
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  for (const int signal_number : {SIGINT, SIGTERM, SIGHUP}) {
    if (std::signal(signal_number, handle_termination_signal) == SIG_IGN)
      static_cast<void>(std::signal(signal_number, SIG_IGN));  // as under nohup
  }
  int status = 0;
  try {
    status = nnx::detail::translate_exceptions([&] { return run_command_line(argc, argv); });
  } catch (const nnx::error& cause) {
    if (caught_signal == 0) std::cerr << "nnx: " << cause.what() << '\n';
    status = dynamic_cast<const nnx::option_error*>(&cause) != nullptr ? exit_usage_error : exit_refused;
  }
  if (caught_signal != 0) static_cast<void>(std::raise(caught_signal));
  return status;
}

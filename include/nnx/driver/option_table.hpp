#pragma once

#include <nnx/driver/precision.hpp>
#include <nnx/formats/common/descriptor.hpp>

/// The options of `convert` and `load` as text. The command's flags and Python's keywords derive from this table.
namespace nnx {
namespace detail {

inline vec<option_definition> list_selection_options() {
  vec<option_definition> definitions{
      {.name = "from",
       .value_name = "FORMAT",
       .help = "The format to read, if the name does not tell",
       .apply = [](convert_options& options, const option_assignment& option) { options.from = option.text; }},
      {.name = "shape",
       .value_name = "NAME=1,3,H,W",
       .help = "An input's shape; a word, -1 or ? is a dynamic dimension",
       .is_repeatable = true,
       .apply =
           [](convert_options& options, const option_assignment& option) {
             options.selection.shapes.push_back(parse_named_shape(option.text));
           }},
      {.name = "input",
       .value_name = "NAME",
       .help = "Cut the graph here, and make this the next input",
       .is_repeatable = true,
       .apply = [](convert_options& options,
                   const option_assignment& option) { options.selection.inputs.push_back(option.text); }},
      {.name = "output",
       .value_name = "NAME",
       .help = "Cut the graph here, and make this the next output",
       .is_repeatable = true,
       .apply = [](convert_options& options,
                   const option_assignment& option) { options.selection.outputs.push_back(option.text); }},
  };
  for (option_definition& definition : definitions) definition.applies_to_reading = true;
  return definitions;
}

inline vec<option_definition> list_edit_options() {
  vec<option_definition> definitions{
      {.name = "dim",
       .value_name = "NAME=N",
       .help = "Give a symbolic dimension this size everywhere",
       .apply =
           [](convert_options& options, const option_assignment& option) {
             options.selection.dim_sizes.push_back(parse_named_size(option.text));
           }},
      {.name = "type",
       .value_name = "NAME=u8",
       .help = "Give a port this element type, with a cast; or state the type of a cut",
       .apply =
           [](convert_options& options, const option_assignment& option) {
             options.selection.types.push_back(parse_named_type(option.text));
           }},
      {.name = "constant",
       .value_name = "NAME=VALUE",
       .help = "Replace an input by a number, a list or an .npy file",
       .apply =
           [](convert_options& options, const option_assignment& option) {
             options.selection.constants.push_back(parse_named_constant(option));
           }},
      {.name = "rename",
       .value_name = "OLD=NEW",
       .help = "Rename a port; the other options use the old name",
       .apply =
           [](convert_options& options, const option_assignment& option) {
             const auto [name, new_name] = split_named_value(option.text, "OLD=NEW");
             options.selection.renames.push_back({name, std::string(new_name)});
           }},
      {.name = "metadata",
       .value_name = "KEY=VALUE",
       .help = "Set an entry of the model's metadata; an empty value removes it",
       .apply = [](convert_options& options,
                   const option_assignment& option) { options.metadata.push_back(parse_metadata_entry(option.text)); }},
  };
  for (option_definition& definition : definitions) {
    definition.group = "Edits";
    definition.applies_to_reading = definition.name != "metadata";
    definition.is_repeatable = true;
  }
  return definitions;
}

inline vec<option_definition> list_conversion_options() {
  return {
      {.name = "to",
       .value_name = "FORMAT",
       .help = "The format to write, if the name does not tell",
       .apply = [](convert_options& options, const option_assignment& option) { options.to = option.text; }},
      {.name = "no-optimize",
       .value_name = "",
       .help = "Keep the graph's structure",
       .apply = [](convert_options& options, const option_assignment&) { options.optimize = false; }},
      {.name = "verify",
       .value_name = "",
       .help = "Run both models first; write nothing if they differ",
       .apply = [](convert_options& options, const option_assignment&) { options.verify = true; }},
      {.name = "feed",
       .value_name = "IN.npz",
       .help = "The inputs for --verify; seeded ones by default",
       .required_options = "verify",
       .apply = [](convert_options& options, const option_assignment& option) { options.feeds = get_arrays(option); }},
      {.name = "layout",
       .value_name = "[NAME=]nhwc|nchw",
       .help = "Give a port, or every image port, this layout",
       .is_repeatable = true,
       .apply = [](convert_options& options,
                   const option_assignment& option) { options.layouts.push_back(parse_port_layout(option.text)); }},
  };
}

inline vec<option_definition> list_preprocessing_options() {
  vec<option_definition> definitions{
      {.name = "mean",
       .value_name = "[NAME=]A,B,C",
       .help = "Subtract this from an input, or from every float input",
       .apply =
           [](convert_options& options, const option_assignment& option) {
             options.preprocessing.push_back(parse_preprocessing_step(option.text, &input_preprocessing::mean));
           }},
      {.name = "scale",
       .value_name = "[NAME=]A,B,C",
       .help = "Then divide by this",
       .apply =
           [](convert_options& options, const option_assignment& option) {
             options.preprocessing.push_back(parse_preprocessing_step(option.text, &input_preprocessing::scale));
           }},
      {.name = "reverse-channels",
       .value_name = "",
       .help = "Take BGR for RGB; =NAME picks one input",
       .apply =
           [](convert_options& options, const option_assignment& option) {
             options.preprocessing.push_back({.input = option.text, .reverse_channels = true});
           }},
  };
  for (option_definition& definition : definitions) {
    definition.group = "Preprocessing, which becomes (reversed(x) - mean) / scale";
    definition.is_repeatable = true;
  }
  return definitions;
}

inline vec<option_definition> list_offloading_options() {
  vec<option_definition> definitions{
      {.name = "offload",
       .value_name = "",
       .help = "Write it as custom ops that carry it in the source's format",
       .apply = [](convert_options& options, const option_assignment&) { options.offload = true; }},
      {.name = "offload-matching",
       .value_name = "PATTERN",
       .help = "The same for nodes with such a name or op",
       .is_repeatable = true,
       .apply = [](convert_options& options,
                   const option_assignment& option) { options.offload_matching.push_back(option.text); }},
      {.name = "keep-unsupported",
       .value_name = "",
       .help = "Copy each unknown op as a custom op",
       .apply = [](convert_options& options, const option_assignment&) { options.keep_unsupported = true; }},
  };
  for (option_definition& definition : definitions) definition.group = "What the target lacks";
  return definitions;
}

template <bool IsForReader>
void store_format_option(convert_options& options, const option_assignment& assignment) {
  (IsForReader ? options.selection.format_options : options.format_options)[assignment.name] = assignment.text;
}

/// Formats that declare the same name share a row. A general option hides a format's option of its name.
inline void append_format_option(vec<option_definition>& definitions, const option_spec& spec, bool is_for_reader) {
  constexpr std::string_view group = "Format options";
  const auto existing = std::ranges::find(definitions, spec.name, &option_definition::name);
  if (existing == definitions.end()) {
    definitions.push_back({.name = spec.name,
                           .value_name = spec.value_name,
                           .help = std::string(spec.help),
                           .group = group,
                           .applies_to_reading = is_for_reader,
                           .apply = is_for_reader ? store_format_option<true> : store_format_option<false>});
  } else if (existing->group == group && !existing->help.contains(spec.help)) {
    existing->help += cat("\n", spec.help);
  }
}

/// Checks how often the option `definition` occurs in `assignments`, and with which others.
inline void check_option_combination(const option_definition& definition, const vec<option_assignment>& assignments) {
  if (!definition.is_repeatable && std::ranges::count(assignments, definition.name, &option_assignment::name) > 1)
    throw option_error(cat("--", definition.name, " is given more than once"));
  bool is_satisfied = definition.required_options.empty();
  for (const option_assignment& other : assignments) {
    is_satisfied |= is_one_of(other.name, definition.required_options);
    if (is_one_of(other.name, definition.excluded_options))
      throw option_error(cat("--", definition.name, " excludes --", other.name));
  }
  if (!is_satisfied)
    throw option_error(
        cat("--", definition.name, " requires --", join(split_text(definition.required_options, ' '), " or --")));
}

}  // namespace detail

/// The general options, followed by those that the readers and writers of `formats` declare.
inline vec<option_definition> list_options(format_list formats) {
  vec<option_definition> definitions = detail::list_selection_options();
  definitions.append(detail::list_conversion_options());
  definitions.append(detail::list_edit_options());
  definitions.append(detail::list_precision_options());
  definitions.append(detail::list_preprocessing_options());
  definitions.append(detail::list_offloading_options());
  for (const runtime_format& format : formats) {
    for (const option_spec& spec : format.reader_options) detail::append_format_option(definitions, spec, true);
  }
  for (const runtime_format& format : formats) {
    for (const option_spec& spec : format.writer_options) detail::append_format_option(definitions, spec, false);
  }
  return definitions;
}

/// Makes the options that `assignments` state, in the order of `list_options`. Throws `option_error` for a mistake in
/// them, and `error` for a file that cannot be read.
inline convert_options parse_options(format_list formats, const vec<option_assignment>& assignments) {
  const vec<option_definition> definitions = list_options(formats);
  for (const option_assignment& assignment : assignments) {
    const auto definition = std::ranges::find(definitions, assignment.name, &option_definition::name);
    if (definition == definitions.end()) throw option_error(cat("there is no option ", quote(assignment.name)));
    detail::check_option_combination(*definition, assignments);
  }
  convert_options options;
  for (const option_definition& definition : definitions) {
    const bool is_plain_flag = definition.value_name.empty() && !definition.is_repeatable;
    for (const option_assignment& assignment : assignments) {
      if (assignment.name == definition.name)
        definition.apply(options, is_plain_flag ? option_assignment{assignment.name, "true"} : assignment);
    }
  }
  return options;
}

}  // namespace nnx

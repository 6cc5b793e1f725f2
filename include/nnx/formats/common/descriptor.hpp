#pragma once

#include <nnx/eval/summary.hpp>
#include <nnx/formats/common/option_visitor.hpp>
#include <nnx/formats/common/stage.hpp>
#include <nnx/passes/extract.hpp>
#include <nnx/passes/set_shapes.hpp>

namespace nnx {

/// The descriptor of a format: all that `convert` and the command know of it. `format_functions` makes one.
struct runtime_format {
  /// The name that `convert_options::from` and `to` take.
  std::string_view name;
  /// The file name extensions, space-separated. The first is the default.
  std::string_view extensions;
  /// A file that marks a directory as a model of this format. Empty if there is none.
  std::string_view marker_file;
  /// The name of the format's dialect. The format of that name stores the offloaded parts of this one.
  std::string_view dialect;
  /// Whether nnx has a writer for it.
  bool is_writable;
  /// Whether a file can hold several signatures.
  bool stores_signatures;
  /// The options of the reader.
  vec<option_spec> reader_options;
  /// The options of the writer.
  vec<option_spec> writer_options;
  /// Returns the format's ops that have an import rule.
  vec<std::string> (*list_imported_ops)();
  /// Returns the core ops that have an export rule.
  vec<std::string> (*list_exported_ops)();
  /// Returns the stages that read the selected part of a model, in the format's dialect.
  detail::stage_list (*make_read_stages)(const read_selection&);
  /// Returns the stage that takes such a model into the core dialect.
  detail::stage (*make_import_stage)();
  /// Returns the two stages that export and write a core model. Throws `error` for an invalid option value, and
  /// for a format that is not writable.
  detail::stage_list (*make_write_stages)(const option_values&);
  /// Describes the model that the read stages have produced.
  summary (*summarize)(detail::conversion_state&);
};

/// The formats that a call of `convert` or `load` can choose from.
using format_list = std::span<const runtime_format>;

namespace detail {

/// `T`, but dependent on `Lazy`, so that a format is instantiated only in a program that calls `convert` or `load`.
template <class T, class Lazy>
using deferred_type = std::conditional_t<true, T, Lazy>;

/// Sets a reader's or a writer's options, and returns the list of all that it has.
template <class Stage>
vec<option_spec> apply_options(Stage& stage, const option_values& values) {
  option_visitor visitor(values);
  if constexpr (requires { stage.visit_options(visitor); }) stage.visit_options(visitor);
  return std::move(visitor.specs);
}

}  // namespace detail

/// Makes the descriptor of a reader and a writer. Either may have `void visit_options(option_visitor&)`. A reader that
/// needs to know the selection before it reads has `void select(const read_selection&)`. Omit `Writer` for a format
/// that is only read.
template <class Reader, class Writer = void>
class format_functions {
 public:
  /// The parameters are the members of `runtime_format` with the same names.
  static runtime_format describe(std::string_view extensions, std::string_view marker_file,
                                 vec<std::string> (*list_imported_ops)(),
                                 vec<std::string> (*list_exported_ops)() = list_no_ops) {
    Reader reader;
    return {detail::get_format_name<Reader>(),
            extensions,
            marker_file,
            source_traits::name,
            is_writable,
            stores_signatures(),
            detail::apply_options(reader, {}),
            list_writer_options(),
            list_imported_ops,
            list_exported_ops,
            make_read_stages,
            detail::make_import_stage<source_traits>,
            make_write_stages,
            summarize_model};
  }

 private:
  using source_traits = typename Reader::dialect;
  static constexpr bool is_writable = !std::is_void_v<Writer>;

  static vec<std::string> list_no_ops() { return {}; }

  static constexpr bool stores_signatures() {
    if constexpr (is_writable) return detail::multi_signature_writer<Writer>;
    return false;
  }

  static vec<option_spec> list_writer_options() {
    if constexpr (is_writable) {
      Writer writer;
      return detail::apply_options(writer, {});
    }
    return {};
  }

  static detail::stage_list make_read_stages(const read_selection& selection) {
    Reader reader;
    detail::apply_options(reader, selection.format_options);
    if constexpr (requires { reader.select(selection); }) reader.select(selection);
    const bool is_extracted = !selection.inputs.empty() || !selection.outputs.empty();
    detail::stage_list stages{detail::make_read_stage(reader, !is_extracted)};
    // The shape of an original input may be needed to infer the type of a new one, so it is set first.
    set_shapes original_inputs;
    set_shapes new_inputs;
    for (const named_shape& shape : selection.shapes)
      (selection.inputs.contains(shape.name) ? new_inputs : original_inputs).shapes.push_back(shape);
    if (!original_inputs.shapes.empty()) stages.push_back(detail::make_pass_stage<source_traits>(original_inputs));
    if (is_extracted)
      stages.push_back(detail::make_pass_stage<source_traits>(extract{selection.inputs, selection.outputs}));
    if (!new_inputs.shapes.empty()) stages.push_back(detail::make_pass_stage<source_traits>(new_inputs));
    return stages;
  }

  static detail::stage_list make_write_stages([[maybe_unused]] const option_values& options) {
    if constexpr (is_writable) {
      Writer writer;
      detail::apply_options(writer, options);
      return {detail::make_export_stage(writer), detail::make_write_stage(writer)};
    }
    fail("nnx reads the format ", detail::get_format_name<Reader>(),
         ", but does not write it; choose another format for the output");
  }

  static summary summarize_model(detail::conversion_state& state) {
    const graph<source_traits>& model = state.get_signatures<source_traits>().front();
    return detail::summarize(model, to_core(model));
  }
};

}  // namespace nnx

#pragma once

#include <nnx/driver/convert.hpp>
#include <nnx/passes/compose.hpp>

namespace nnx {
namespace detail {

/// Gives one of two models the shapes and types in `selection` that name its inputs, and removes those from `unused`.
inline core_graph load_composed_model(format_list formats, const source& input, std::string_view format_name,
                                      const read_selection& selection, read_selection& unused) {
  const core_graph declared = load_unchecked(formats, input, format_name, {.format_options = selection.format_options});
  const auto is_input = [&](const auto& entry) {
    return std::ranges::contains(declared.inputs(), entry.name, &port::name);
  };
  read_selection own{.shapes = selection.shapes, .format_options = selection.format_options, .types = selection.types};
  own.shapes.erase_if(std::not_fn(is_input));
  own.types.erase_if(std::not_fn(is_input));
  unused.shapes.erase_if(is_input);
  unused.types.erase_if(is_input);
  return load(formats, input, format_name, own);
}

}  // namespace detail

/// Reads two models, joins them with `compose`, and converts the result. In `options`, a shape or a type applies to
/// each model that has such an input, `from` and the reader's options to the first model, and the rest to the result.
inline report compose(format_list formats, const source& first, const source& second, const destination& output,
                      const vec<port_connection>& connections, const convert_options& options = {}) {
  return detail::translate_exceptions([&] {
    convert_options remaining = options;
    const read_selection& selection = options.selection;
    report conversion_report;
    const core_graph first_model =
        detail::load_composed_model(formats, first, options.from, selection, remaining.selection);
    const core_graph second_model = detail::load_composed_model(
        formats, second, {}, {.shapes = selection.shapes, .types = selection.types}, remaining.selection);
    const core_graph model = compose(first_model, second_model, connections, conversion_report);

    // Offloaded parts are stored in the first model's format.
    runtime_format source_format = detail::get_source_format(formats, options.from, first);
    source_format.make_import_stage = [] { return detail::make_pass_stage<core_traits>(infer_shapes{}); };
    const auto provide_model = [&](detail::conversion_state& state) {
      conversion_report.source_format = core_traits::name;
      const graph_view result = state.set_signatures(detail::make_signature_list(model));
      detail::report_source_model(state.get_signatures<core_traits>(), conversion_report);
      return result;
    };
    detail::stage_list read_stages{{"compose", core_traits::name, provide_model}};
    detail::append_pass(read_stages, extract{selection.inputs, selection.outputs});
    detail::append_pass(read_stages, set_shapes{remaining.selection.shapes});
    detail::conversion_state state{blob(), output, conversion_report};
    detail::convert_model(formats, source_format, std::move(read_stages), state, remaining);
    return conversion_report;
  });
}

}  // namespace nnx

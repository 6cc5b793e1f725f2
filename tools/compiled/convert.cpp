#include <nnx/compiled.hpp>
#include <nnx/driver/compose.hpp>
#include <nnx/driver/convert.hpp>
#include <nnx/driver/option_table.hpp>
#include <nnx/driver/verify_models.hpp>

#include "formats.hpp"

namespace nnx {

format_list compiled::get_formats() {
  static const vec<runtime_format> descriptors = [] {
    vec<runtime_format> list;
    add_descriptors(list);
    return list;
  }();
  return descriptors;
}

vec<option_definition> compiled::list_options() { return nnx::list_options(get_formats()); }

convert_options compiled::parse_options(const vec<option_assignment>& assignments) {
  return nnx::parse_options(get_formats(), assignments);
}

core_graph compiled::load(const source& input, std::string_view format_name, const read_selection& selection) {
  return nnx::load(get_formats(), input, format_name, selection);
}

core_graph compiled::load_unchecked(const source& input, std::string_view format_name,
                                    const read_selection& selection) {
  return detail::load_unchecked(get_formats(), input, format_name, selection);
}

vec<core_graph> compiled::load_signatures(const source& input, std::string_view format_name,
                                          const read_selection& selection) {
  return nnx::load_signatures(get_formats(), input, format_name, selection);
}

summary compiled::inspect(const source& input, std::string_view format_name, const read_selection& selection) {
  return nnx::inspect(get_formats(), input, format_name, selection);
}

core_graph compiled::edit_model(core_graph model, const convert_options& options) {
  return detail::edit_model(std::move(model), options);
}

void compiled::convert_model(const runtime_format& source_format, detail::stage_list read_stages,
                             detail::conversion_state& state, const convert_options& options) {
  detail::convert_model(get_formats(), source_format, std::move(read_stages), state, options);
}

report compiled::compose(const source& first, const source& second, const destination& output,
                         const vec<port_connection>& connections, const convert_options& options) {
  return nnx::compose(get_formats(), first, second, output, connections, options);
}

vec<signature_verdict> compiled::verify_models(const source& reference, const source& candidate,
                                               const convert_options& options,
                                               const permutations_by_name& permutations) {
  return nnx::verify_models(get_formats(), reference, candidate, options, permutations);
}

report convert(const source& input, const destination& output, const convert_options& options) {
  return convert(compiled::get_formats(), input, output, options);
}

report convert(const source& input, const destination& output, const convert_options& options,
               const context& settings) {
  const context_scope scope(settings);
  return convert(compiled::get_formats(), input, output, options);
}

}  // namespace nnx

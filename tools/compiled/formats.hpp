#pragma once

#include <nnx/driver/option_definition.hpp>
#include <nnx/eval/verify.hpp>
#include <nnx/formats/common/descriptor.hpp>

/// What the command and the benchmarks use of the compiled library, besides `convert`.
namespace nnx::compiled {

/// Defined in a source file that cmake/compiled.cmake generates from the list of built-in formats.
void add_descriptors(vec<runtime_format>& descriptors);

format_list get_formats();

/// These call the functions of the same names in `driver/`, so that a caller does not compile those.
vec<option_definition> list_options();
convert_options parse_options(const vec<option_assignment>& assignments);
core_graph load(const source& input, std::string_view format_name, const read_selection& selection = {});
core_graph load_unchecked(const source& input, std::string_view format_name, const read_selection& selection = {});
vec<core_graph> load_signatures(const source& input, std::string_view format_name,
                                const read_selection& selection = {});
summary inspect(const source& input, std::string_view format_name, const read_selection& selection = {});
core_graph edit_model(core_graph model, const convert_options& options);
void convert_model(const runtime_format& source_format, detail::stage_list read_stages, detail::conversion_state& state,
                   const convert_options& options);
report compose(const source& first, const source& second, const destination& output,
               const vec<port_connection>& connections, const convert_options& options = {});
vec<signature_verdict> verify_models(const source& reference, const source& candidate,
                                     const convert_options& options = {},
                                     const permutations_by_name& permutations = {});

}  // namespace nnx::compiled

#pragma once

#include <nnx/driver/edit_stages.hpp>
#include <nnx/driver/format_registry.hpp>
#include <nnx/driver/stage_runner.hpp>
#include <nnx/ops/custom.hpp>
#include <nnx/ops/elementwise.hpp>
#include <nnx/passes/infer_shapes.hpp>
#include <nnx/passes/rewrite.hpp>

namespace nnx {
namespace detail {

inline vec<core_graph> load_graphs(format_list formats, const source& input, std::string_view format_name,
                                   const read_selection& selection,
                                   const std::optional<signature_policy>& all_signatures, int depth = 0);

/// Replaces each custom op that carries an offloaded part by that part, so that the evaluator can run it.
struct resolve_offloaded_parts {
  using dialect = core_traits;
  static constexpr std::string_view name = "resolve_offloaded_parts";
  static constexpr int max_depth = 4;
  format_list formats;
  /// How many parts enclose this model.
  int depth;

  void operator()(core_graph& model) const {
    for (const node_id id : model.ops()) {
      if (find_part_format(model[id].op) == nullptr) continue;
      const rewrite_rule rule{name, {}, [this](const node_call& node) { return resolve_part(node); }};
      apply_rules(model, std::span(&rule, 1));
      return;
    }
  }

  /// Null unless `operation` carries a part.
  const runtime_format* find_part_format(const op& operation) const {
    const auto* foreign = operation.as<ops::foreign>();
    const size_t offset = foreign != nullptr ? foreign->type.find(ops::offloaded::type_prefix) : std::string::npos;
    if (offset == std::string::npos) return nullptr;
    // NNEF appends a number to fragments of the same name.
    const std::string suffix = foreign->type.substr(offset + ops::offloaded::type_prefix.size());
    return find_format(formats, suffix.substr(0, suffix.find('_')));
  }

  patch resolve_part(const node_call& node) const {
    const runtime_format* format = find_part_format(node.node().op);
    const value stored_model = node[0];
    if (format == nullptr || !stored_model.is_constant()) return {};
    if (depth == max_depth) fail("offloaded parts are nested more than ", max_depth, " levels deep");
    const blob bytes = stored_model.constant().as(element_type::u8).bytes();
    values inputs = node.inputs(1);
    read_selection selection;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].known().has_rank()) selection.shapes.push_back({cat("input_", i), inputs[i].shape()});
    }
    const auto part = std::make_shared<const core_graph>(
        std::move(load_graphs(formats, bytes, format->name, selection, std::nullopt, depth + 1).front()));
    if (inputs.size() != part->inputs().size())
      fail("the offloaded part takes ", count_of(part->inputs().size(), "input"), ", but has ", inputs.size());
    // Some formats store every integer, or every float, in one width.
    for (size_t i = 0; i < inputs.size(); ++i)
      inputs[i] = cast_to(inputs[i], (*part)[part->inputs()[i].value].known.element);
    values results = node.owner().add(ops::offloaded{std::string(format->name), bytes, part}, inputs);
    for (std::uint32_t i = 0; i < std::min(results.size(), node.node().outputs.size()); ++i) {
      if (node.output(i).element() != element_type::unknown) results[i] = cast_to(results[i], node.output(i).element());
    }
    return results;
  }
};

/// The stages that take a model from its format's dialect to a core graph that can be evaluated.
inline stage_list make_evaluation_stages(format_list formats, const runtime_format& format,
                                         const stage_list& edit_stages, int depth = 0) {
  stage_list stages{format.make_import_stage(), make_pass_stage<core_traits>(resolve_offloaded_parts{formats, depth})};
  stages.append(edit_stages);
  append_pass(stages, infer_shapes{});
  return stages;
}

/// Reads the first signature or, with `all_signatures`, every one.
inline vec<core_graph> load_graphs(format_list formats, const source& input, std::string_view format_name,
                                   const read_selection& selection,
                                   const std::optional<signature_policy>& all_signatures, int depth) {
  const runtime_format& format = get_source_format(formats, format_name, input);
  stage_list stages = make_read_stages(formats, format, selection);
  stages.append(make_evaluation_stages(formats, format, make_edit_stages(selection), depth));
  report ignored;
  conversion_state state{input, std::nullopt, ignored, all_signatures.value_or(signature_policy()),
                         all_signatures.has_value()};
  run_stages(stages, state);
  return std::move(state.get_signatures<core_traits>());
}

/// Imports the first signature without checking its types, so that an invalid model can be inspected.
inline core_graph load_unchecked(format_list formats, const source& input, std::string_view format_name,
                                 const read_selection& selection) {
  const runtime_format& format = get_source_format(formats, format_name, input);
  stage_list stages = make_read_stages(formats, format, selection);
  stages.push_back(format.make_import_stage());
  stages.append(make_edit_stages(selection));
  report ignored;
  conversion_state state{input, std::nullopt, ignored};
  run_stages(stages, state);
  return std::move(state.get_signatures<core_traits>().front());
}

}  // namespace detail

/// Reads a model in one of `formats` into the core dialect, and infers and checks its types. If `format_name` is empty,
/// the path determines the format.
inline core_graph load(format_list formats, const source& input, std::string_view format_name = {},
                       const read_selection& selection = {}) {
  return std::move(detail::translate_exceptions([&] {
                     return detail::load_graphs(formats, input, format_name, selection, {});
                   }).front());
}

/// Does the same for each signature that nnx can read. The default signature is the first.
inline vec<core_graph> load_signatures(format_list formats, const source& input, std::string_view format_name = {},
                                       const read_selection& selection = {}) {
  report dropped_signatures;
  const signature_policy policy{&dropped_signatures};
  return detail::translate_exceptions(
      [&] { return detail::load_graphs(formats, input, format_name, selection, policy); });
}

/// Reads a model, and counts its ops, parameters and multiply-accumulates.
inline summary inspect(format_list formats, const source& input, std::string_view format_name = {},
                       const read_selection& selection = {}) {
  return detail::translate_exceptions([&] {
    const runtime_format& format = detail::get_source_format(formats, format_name, input);
    report ignored;
    detail::conversion_state state{input, std::nullopt, ignored};
    detail::run_stages(detail::make_read_stages(formats, format, selection), state);
    summary result = format.summarize(state);
    detail::stage_list edit_stages = detail::make_edit_stages(selection);
    if (edit_stages.empty()) return result;
    edit_stages.insert(edit_stages.begin(), format.make_import_stage());
    detail::run_stages(edit_stages, state);
    const core_graph& model = state.get_signatures<core_traits>().front();
    summary edited = detail::summarize(model, model);
    edited.format = std::move(result.format);
    edited.op_counts = std::move(result.op_counts);
    return edited;
  });
}

}  // namespace nnx

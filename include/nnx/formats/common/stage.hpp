#pragma once

#include <any>
#include <nnx/formats/common/prepare_output.hpp>
#include <nnx/legalize/importer.hpp>
#include <nnx/passes/signatures.hpp>

/// Readers, passes and writers as type-erased stages. `driver/stage_runner.hpp` runs them.
namespace nnx::detail {

/// What the stages of one conversion share.
struct conversion_state {
  source input;
  /// Absent if no stage writes.
  std::optional<destination> output;
  report& conversion_report;
  signature_policy policy{};
  bool reads_all_signatures = false;
  /// For the next import.
  bool preserves_source_ops = false;
  /// A `vec<graph<Traits>>` in the current dialect, with one graph for each signature.
  std::any signatures{};

  template <class Traits>
  vec<graph<Traits>>& get_signatures() {
    return std::any_cast<vec<graph<Traits>>&>(signatures);
  }

  template <class Traits>
  graph_view set_signatures(vec<graph<Traits>> graphs) {
    return graph_view(&signatures.emplace<vec<graph<Traits>>>(std::move(graphs)).front());
  }
};

struct stage {
  /// Empty if the observer is not told of it. An export reports each of its own steps.
  std::string_view name;
  /// The dialect of its result or, for a writer, of its input.
  std::string_view dialect;
  std::function<graph_view(conversion_state&)> run;
  bool needs_core_ops = false;
  bool stores_signatures = false;
};

using stage_list = vec<stage>;

/// A stage owns a copy of its reader, pass or writer, unless it gets a `std::reference_wrapper`.
template <class Holder>
using held_type = std::remove_const_t<std::remove_reference_t<std::unwrap_reference_t<Holder>>>;

template <class Stage>
constexpr std::string_view get_stage_name() {
  if constexpr (requires { Stage::name; }) {
    return Stage::name;
  } else {
    return "pass";
  }
}

/// A reader's or a writer's format is its dialect, unless it names another.
template <class Stage>
constexpr std::string_view get_format_name() {
  if constexpr (requires { Stage::format; }) {
    return Stage::format;
  } else {
    return Stage::dialect::name;
  }
}

template <class Holder, class Reader = held_type<Holder>, class Traits = typename Reader::dialect>
stage make_read_stage(Holder holder, bool may_read_all_signatures = true) {
  return {get_stage_name<Reader>(), Traits::name,
          [holder = std::move(holder), may_read_all_signatures](conversion_state& state) {
            const Reader& reader = holder;
            [[maybe_unused]] const bool reads_all = may_read_all_signatures && state.reads_all_signatures;
            vec<graph<Traits>> signatures;
            if constexpr (multi_signature_reader<Reader>) {
              if (reads_all) signatures = reader.read_signatures(state.input, state.policy);
            }
            if constexpr (requires { reader.read(); }) {
              signatures.push_back(reader.read());
            } else if (signatures.empty()) {
              signatures.push_back(reader.read(state.input));
            }
            state.conversion_report.source_format = get_format_name<Reader>();
            report_source_model(signatures, state.conversion_report);
            return state.set_signatures(std::move(signatures));
          }};
}

template <class Traits, class Holder, class Pass = held_type<Holder>>
stage make_pass_stage(Holder holder) {
  stage result{get_stage_name<Pass>(), Traits::name, [holder = std::move(holder)](conversion_state& state) {
                 vec<graph<Traits>>& signatures = state.get_signatures<Traits>();
                 run_on_signatures(static_cast<const Pass&>(holder), signatures, state.policy, state.conversion_report);
                 return graph_view(&signatures.front());
               }};
  if constexpr (requires { Pass::needs_core_ops; }) result.needs_core_ops = Pass::needs_core_ops;
  return result;
}

template <class Traits>
stage make_import_stage() {
  return {"import", core_traits::name, [](conversion_state& state) {
            return state.set_signatures(transform_signatures<core_traits>(
                std::move(state.get_signatures<Traits>()), state.policy,
                [&](const graph<Traits>& model) { return to_core(model, state.preserves_source_ops); }));
          }};
}

template <class Holder, class Writer = held_type<Holder>, class Traits = typename Writer::dialect>
stage make_export_stage(Holder holder) {
  return {{}, Traits::name, [holder](conversion_state& state) {
            const Writer& writer = holder;
            return state.set_signatures(transform_signatures<Traits>(
                std::move(state.get_signatures<core_traits>()), state.policy,
                [&](core_graph model) { return writer.lower(std::move(model), state.conversion_report); }));
          }};
}

template <class Writer, class Traits>
void write_all_signatures(const Writer& writer, vec<graph<Traits>> signatures, const destination& output,
                          report& conversion_report) {
  conversion_report.target_format = get_format_name<Writer>();
  conversion_report.permutations = signatures.front().info.permutations;
  const destination guarded_output = prepare_output(signatures.front(), output, conversion_report);
  if constexpr (multi_signature_writer<Writer>) {
    for (size_t i = 1; i < signatures.size(); ++i) {
      for (const auto& [name, permutation] : signatures[i].info.permutations)
        conversion_report.permutations.emplace(cat(signatures[i].info.signature_key, ":", name), permutation);
    }
    // One signature goes to `write`, which a derived writer may have replaced.
    if (signatures.size() > 1) return writer.write_signatures(std::move(signatures), guarded_output, conversion_report);
  }
  writer.write(std::move(signatures.front()), guarded_output, conversion_report);
}

template <class Holder, class Writer = held_type<Holder>, class Traits = typename Writer::dialect>
stage make_write_stage(Holder holder) {
  const auto write = [holder](conversion_state& state) {
    write_all_signatures(static_cast<const Writer&>(holder), std::move(state.get_signatures<Traits>()),
                         state.output.value(), state.conversion_report);
    return graph_view(static_cast<const graph<Traits>*>(nullptr));
  };
  return {get_stage_name<Writer>(), Traits::name, write, false, multi_signature_writer<Writer>};
}

}  // namespace nnx::detail

#pragma once

#include <nnx/driver/format_registry.hpp>
#include <nnx/driver/stage_runner.hpp>
#include <nnx/passes/partition.hpp>

/// Offloading between formats that are chosen at run time.
namespace nnx::detail {

inline void run_stages_on_graph(std::span<const stage> stages, core_graph model, std::optional<destination> output,
                                report& conversion_report) {
  conversion_state state{blob(), std::move(output), conversion_report};
  state.set_signatures(make_signature_list(std::move(model)));
  run_stages(stages, state);
}

/// Stores parts in the single-file format of the source's dialect, or in ONNX if nnx cannot write that.
inline part_storage make_source_part_storage(format_list formats, const runtime_format& source_format) {
  const std::string_view format_name = source_format.is_writable ? source_format.dialect : "onnx";
  const runtime_format* part_format = find_format(formats, format_name);
  if (part_format == nullptr)
    fail("offloading from ", source_format.name, " needs the format ", format_name, " as well");
  return make_part_storage(
      part_format->name, [part_format](core_graph part, const destination& output, report& part_report) {
        run_stages_on_graph(part_format->make_write_stages({}), std::move(part), output, part_report);
      });
}

/// Selects the nodes that `export_stage` refuses.
inline lacked_by make_unsupported_node_policy(const stage& export_stage) {
  return lacked_by([export_stage](const core_graph& model) {
    report ignored;
    run_stages_on_graph(std::span(&export_stage, 1), model, std::nullopt, ignored);
  });
}

struct offload_matching_nodes {
  using dialect = core_traits;
  static constexpr std::string_view name = "offload_matching";
  matching patterns;
  /// If set, these nodes are taken at the same time, so that adjacent ones share a part.
  std::optional<lacked_by> unsupported_nodes;
  part_storage storage;

  void operator()(core_graph& model, report& conversion_report) const {
    const auto select_nodes = [&](const core_graph& scope) {
      vec<bool> is_selected = patterns(scope);
      const vec<bool> is_unsupported = unsupported_nodes ? (*unsupported_nodes)(scope) : vec<bool>();
      for (size_t id = 0; id < is_unsupported.size(); ++id) is_selected[id] |= is_unsupported[id];
      return is_selected;
    };
    partition{select_nodes, storage}(model, conversion_report);
  }
};

struct offload_unsupported_nodes {
  using dialect = core_traits;
  static constexpr std::string_view name = "offload";
  lacked_by unsupported_nodes;
  part_storage storage;

  void operator()(core_graph& model, report& conversion_report) const {
    const partition offload{unsupported_nodes, storage};
    // A blocker can hide those after it, so the export is tried until it finds none.
    while (offload(model, conversion_report)) {
    }
  }
};

}  // namespace nnx::detail

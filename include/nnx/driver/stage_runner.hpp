#pragma once

#include <nnx/formats/common/stage.hpp>

/// The one driver of every conversion. `pipeline` and `convert` differ only in how they build its list of stages.
namespace nnx::detail {

template <class Pass>
void append_pass(stage_list& stages, Pass pass) {
  stages.push_back(make_pass_stage<core_traits>(std::move(pass)));
}

/// Whether a model that is in `dialect` returns to it in `later_stages`, before any stage has to see inside its ops.
inline bool returns_to_dialect(std::string_view dialect, std::span<const stage> later_stages) {
  for (const stage& later : later_stages) {
    if (later.needs_core_ops) return false;
    if (later.dialect == dialect) return true;
  }
  return false;
}

/// Runs `stages` in order, in the current context. Every exception that it throws is an `error`.
inline void run_stages(std::span<const stage> stages, conversion_state& state) {
  translate_exceptions([&] {
    for (size_t i = 0; i < stages.size(); ++i) {
      throw_if_stopped();
      state.preserves_source_ops = i > 0 && returns_to_dialect(stages[i - 1].dialect, stages.subspan(i));
      const auto run_stage = [&] { return stages[i].run(state); };
      stages[i].name.empty() ? static_cast<void>(run_stage()) : run_observed(stages[i].name, run_stage);
    }
  });
}

/// Runs stages that start with a reader. A writer that stores signatures gets all of them, and a conversion to the
/// source's own dialect may drop none.
inline void run_conversion(std::span<const stage> stages, conversion_state& state) {
  state.reads_all_signatures = stages.back().stores_signatures;
  state.policy = {stages.front().dialect == stages.back().dialect ? nullptr : &state.conversion_report};
  run_stages(stages, state);
}

}  // namespace nnx::detail

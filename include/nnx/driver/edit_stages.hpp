#pragma once

#include <nnx/driver/options.hpp>
#include <nnx/driver/stage_runner.hpp>
#include <nnx/passes/preprocess.hpp>
#include <nnx/passes/rename_ports.hpp>
#include <nnx/passes/set_constants.hpp>
#include <nnx/passes/set_dims.hpp>
#include <nnx/passes/set_metadata.hpp>
#include <nnx/passes/set_types.hpp>

/// The passes that edit a model's ports. Their order is: inputs, preprocessing, casts, and last the names.
namespace nnx::detail {

/// Without an element type, nothing after a cut can be converted or evaluated.
struct check_cut_types {
  using dialect = core_traits;

  void operator()(const core_graph& model) const {
    for (const port& input : model.inputs()) {
      const fact& type = model[input.value].known;
      if (type.element != element_type::unknown || !type.is_tensor()) continue;
      fail("the type of the new input ", quote(input.name), " is unknown; state it, as in --type ", input.name,
           "=f32 --shape ", input.name, "=1,3,224,224");
    }
  }
};

/// The edits that come before the types are checked.
inline void append_input_edits(stage_list& stages, const read_selection& selection) {
  if (!selection.dim_sizes.empty()) append_pass(stages, set_dims{selection.dim_sizes});
  if (!selection.types.empty()) append_pass(stages, set_types{selection.types, /*adds_casts=*/false});
  if (!selection.constants.empty()) append_pass(stages, set_constants{selection.constants});
  if (!selection.inputs.empty()) append_pass(stages, check_cut_types{});
}

/// An input that has become a constant needs no cast.
inline void append_port_casts(stage_list& stages, const read_selection& selection) {
  set_types casts{selection.types};
  casts.types.erase_if(
      [&](const named_type& entry) { return find_tensor(selection.constants, entry.name) != nullptr; });
  if (!casts.types.empty()) append_pass(stages, std::move(casts));
}

inline void append_renames(stage_list& stages, const read_selection& selection) {
  if (!selection.renames.empty()) append_pass(stages, rename_ports{selection.renames});
}

/// Everything that changes what a model computes or how it is called, and nothing that optimizes it.
inline stage_list make_edit_stages(const read_selection& selection,
                                   const vec<input_preprocessing>& preprocessing = {}) {
  stage_list stages;
  append_input_edits(stages, selection);
  if (!preprocessing.empty()) append_pass(stages, preprocess{preprocessing, /*fold_into_weights=*/false});
  append_port_casts(stages, selection);
  append_renames(stages, selection);
  return stages;
}

/// Applies those edits and the metadata of `options` to a model that is in memory.
inline core_graph edit_model(core_graph model, const convert_options& options) {
  stage_list stages = make_edit_stages(options.selection, options.preprocessing);
  append_pass(stages, set_metadata{options.metadata});
  report ignored;
  conversion_state state{blob(), std::nullopt, ignored};
  state.set_signatures(make_signature_list(std::move(model)));
  run_stages(stages, state);
  return std::move(state.get_signatures<core_traits>().front());
}

}  // namespace nnx::detail

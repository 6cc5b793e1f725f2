#pragma once

#include <nnx/driver/load.hpp>
#include <nnx/driver/precision.hpp>
#include <nnx/eval/verify.hpp>

namespace nnx::detail {

/// Compares a converted model with its source. It keeps the source as it was read, and loads the output from its
/// temporary files before they take their final names, so that the conversion itself runs once.
class output_verifier {
 public:
  output_verifier(format_list formats, const runtime_format& source_format, const runtime_format& target_format,
                  const convert_options& options)
      : formats_(formats), source_format_(&source_format), target_format_(&target_format), options_(&options) {}

  /// The stage to run after the read stages.
  stage make_source_capture_stage() {
    return {{}, source_format_->dialect, [this](conversion_state& state) {
              source_signatures_ = state.signatures;
              return graph_view(static_cast<const core_graph*>(nullptr));
            }};
  }

  /// The stage to run before the export. It makes the writer call `verify_output`.
  stage make_output_hook_stage() {
    return {{}, core_traits::name, [this](conversion_state& state) {
              const vec<core_graph>& signatures = state.get_signatures<core_traits>();
              written_keys_ = get_signature_keys(signatures);
              for (const core_graph& model : signatures) converted_infos_.push_back(model.info);
              state.output.value().guard.check_output = [this, &state](const source& output) {
                verify_output(output, state);
              };
              return graph_view(&signatures.front());
            }};
  }

  /// Call it after the writer. A host's writer that opens its own files has not called the hook.
  void finish(const conversion_state& state) {
    if (!is_verified_) verify_output(state.output.value().path().value(), state);
  }

 private:
  void verify_output(const source& output, const conversion_state& state) {
    const vec<core_graph> references = import_references(state.policy);
    const vec<core_graph> results = load_graphs(formats_, output, target_format_->name, {}, signature_policy());
    for (size_t i = 0; i < converted_infos_.size(); ++i) {
      const std::string& key = converted_infos_[i].signature_key;
      const core_graph* reference = find_signature(references, key);
      const core_graph* result =
          target_format_->stores_signatures ? find_signature(results, written_keys_[i]) : &results.front();
      const bool was_dropped = result == nullptr && i > 0 && state.policy.drop_report != nullptr;
      if (was_dropped) continue;
      signature_policy().try_run(i, key, [&] {
        if (reference == nullptr || result == nullptr) fail("the converted model lacks the signature ", quote(key));
        verify_signature(i, *reference, *result, state.conversion_report);
      });
    }
    is_verified_ = true;
  }

  vec<core_graph> import_references(const signature_policy& policy) {
    read_selection selection = options_->selection;
    selection.renames.clear();
    const stage_list stages =
        make_evaluation_stages(formats_, *source_format_, make_edit_stages(selection, options_->preprocessing));
    report ignored;
    conversion_state state{blob(), std::nullopt, ignored, policy};
    state.signatures = std::move(source_signatures_);
    run_stages(stages, state);
    return std::move(state.get_signatures<core_traits>());
  }

  void verify_signature(size_t index, core_graph reference, const core_graph& result, report& conversion_report) const {
    named_tensors feeds = index == 0 && !options_->feeds.empty() ? select_feeds(reference, options_->feeds)
                                                                 : make_precision_feeds(reference, options_->precision);
    rename_reference(reference, feeds);
    const model_info& info = converted_infos_[index];
    const std::optional<verdict> outcome = index == 0
                                               ? verify(reference, result, feeds, conversion_report.permutations)
                                               : verify_if_evaluable(reference, result, feeds, info.permutations);
    if (!outcome) {
      conversion_report.note(
          cat("the signature ", quote(info.signature_key), " is not verified, since nnx cannot evaluate it"));
    } else if (!*outcome) {
      fail("the converted model differs from its source, so it is not written:\n", to_text(outcome->layers),
           format_verified_inputs(outcome->inputs), outcome->mismatch_message);
    } else {
      conversion_report.verified_inputs.append(outcome->inputs);
    }
  }

  /// The feeds have the source's names, so the reference is renamed only after they are chosen.
  void rename_reference(core_graph& reference, named_tensors& feeds) const {
    rename_ports renaming{options_->selection.renames};
    renaming.renames.erase_if([&](const port_rename& entry) { return !has_port(reference, entry.from); });
    report ignored;
    renaming(reference, ignored);
    for (named_tensor& feed : feeds) feed.name = renaming.get_new_name(feed.name);
  }

  format_list formats_;
  const runtime_format* source_format_;
  const runtime_format* target_format_;
  const convert_options* options_;
  std::any source_signatures_;
  vec<model_info> converted_infos_;
  vec<std::string> written_keys_;
  bool is_verified_ = false;
};

}  // namespace nnx::detail

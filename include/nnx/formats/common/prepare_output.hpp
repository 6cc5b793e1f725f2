#pragma once

#include <nnx/io/location.hpp>
#include <nnx/ir/import_override.hpp>

namespace nnx::detail {

/// Records in the report what a model has and a file cannot store.
inline void note_unstored_content(const model_info& info, bool stores_native_content, bool stores_metadata,
                                  report& conversion_report) {
  for (const std::string& content : info.omitted_content) conversion_report.note_dropped(content);
  if (!stores_native_content) {
    for (const std::string& content : info.native_content) conversion_report.note_dropped(content);
  }
  if (stores_metadata) return;
  if (!info.description.empty()) conversion_report.note_dropped("the model's description");
  vec<std::string> keys;
  for (const auto& entry : info.metadata) keys.push_back(quote(entry.first));
  if (!keys.empty()) conversion_report.note_dropped("the model's metadata " + join(keys, ", "));
}

/// Returns `output` with a guard, which refuses to replace the files in `info` if the report has dropped content by the
/// time that the output is opened.
inline destination protect_source(const model_info& info, destination output, const report& conversion_report) {
  output.guard.source_files = info.files;
  output.guard.check_replacement = [&conversion_report](const std::filesystem::path& target) {
    vec<blocker> blockers;
    for (const std::string& content : conversion_report.dropped_content)
      blockers.push_back({content, "the source has this, and the result would not"});
    if (!blockers.empty())
      throw refusal("replace the source " + quote(target.native()), std::move(blockers),
                    "Write the result to another path.");
  };
  return output;
}

/// The first step of writing a model. Traits with a member `stores_metadata` keep its description and metadata.
template <class Traits>
destination prepare_output(const graph<Traits>& model, const destination& output, report& conversion_report) {
  require(
      !has_import_overrides(model),
      "the model's constants hold sizes that set_shapes has changed; put a core pass, such as infer_shapes, after it");
  constexpr bool stores_metadata = requires { Traits::stores_metadata; };
  note_unstored_content(model.info, model.info.native_format == Traits::name, stores_metadata, conversion_report);
  return protect_source(model.info, output, conversion_report);
}

}  // namespace nnx::detail

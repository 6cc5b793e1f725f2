#pragma once

#include <nnx/formats/common/prepare_output.hpp>
#include <nnx/formats/tensorflow/saved_model_builder.hpp>

namespace nnx::formats::tensorflow {

inline constexpr std::string_view variables_prefix = "variables/variables";

/// Whether the entry `name` of `directory` belongs to a SavedModel, and so may be replaced. An asset belongs to it only
/// if it is among `asset_paths`, which are written again.
inline bool is_saved_model_entry(const std::filesystem::path& directory, const std::string& name,
                                 const name_pool& asset_paths) {
  std::error_code ignored_error;
  return (std::filesystem::exists(directory / "saved_model.pb", ignored_error) ||
          std::filesystem::exists(directory / "saved_model.pbtxt", ignored_error)) &&
         (is_one_of(name, "saved_model.pb saved_model.pbtxt fingerprint.pb keras_metadata.pb variables assets") ||
          asset_paths.contains(name) || name == cat(variables_prefix, ".index") ||
          name.starts_with(cat(variables_prefix, ".data-")));
}

inline void note_frozen_variables(const vec<std::string>& source_names, const saved_model_builder& builder,
                                  report& conversion_report) {
  const auto frozen_count =
      std::ranges::count_if(source_names, [&](const std::string& name) { return !builder.variables.contains(name); });
  if (frozen_count > 0)
    conversion_report.note_dropped(
        cat(count_of(frozen_count, "variable"),
            " of the checkpoint (weights become constants, or new variables with --trainable)"));
}

inline void write_saved_model(vec<tensorflow_graph> signatures, const destination& output, report& conversion_report,
                              const saved_model_options& options) {
  require(output.path().has_value(), "a SavedModel is a directory, and cannot be written as bytes");
  const header* native = find_header(signatures.front().info);
  const header source_header = native != nullptr ? *native : header();
  for (const tensorflow_graph& model : signatures)
    note_unstored_content(model.info, /*stores_native_content=*/native != nullptr, /*stores_metadata=*/false,
                          conversion_report);
  const output_guard guard = protect_source(signatures.front().info, output, conversion_report).guard;
  const saved_model_builder builder(std::move(signatures), options, conversion_report);
  note_frozen_variables(source_header.variable_names, builder, conversion_report);
  std::set<std::string> asset_directories;
  name_pool asset_paths;
  for (const std::string& file : source_header.asset_files) {
    for (std::filesystem::path path = file; !path.empty() && asset_paths.reserve(path.native());
         path = path.parent_path()) {
      if (path != file) asset_directories.insert(path);
    }
  }
  staged_directory output_directory(*output.path(), guard, [&](const std::string& name) {
    return is_saved_model_entry(*output.path(), name, asset_paths);
  });
  output_directory.write("saved_model.pb",
                         [&](sink& out) { proto::encoder(builder.result, saved_model::schema()).write_to(out); });
  output_directory.create_directory("variables");
  if (!builder.variables.empty()) {
    std::string index;
    output_directory.write(cat(variables_prefix, get_shard_suffix(0, 1)),
                           [&](sink& out) { index = write_checkpoint(builder.variables, out); });
    output_directory.write(cat(variables_prefix, ".index"), [&](sink& out) { out.write(bytes_of(index)); });
  }
  for (const std::string& directory : asset_directories) output_directory.create_directory(directory);
  for (const std::string& file : source_header.asset_files)
    output_directory.write(
        file, [&](sink& out) { map_file(resolve_path_within(source_header.directory, file)).write_to(out); });
  output_directory.commit();
}

}  // namespace nnx::formats::tensorflow

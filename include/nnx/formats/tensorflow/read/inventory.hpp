#pragma once

#include <nnx/formats/tensorflow/checkpoint.hpp>
#include <nnx/formats/tensorflow/header.hpp>
#include <nnx/formats/tensorflow/read/infer_outputs.hpp>
#include <nnx/formats/tensorflow/saved_schema.hpp>
#include <set>

/// Lists the content of a file that is not part of the computation of its outputs, for the conversion report.
namespace nnx::formats::tensorflow {

/// The reader omits the ops that run only for a side effect.
inline void list_side_effects(const meta_graph& source_graph, model_info& info) {
  std::set<std::string> op_names;
  const auto check_node = [&](const node_def& node) {
    // A graph's own saver is reported as its checkpoint.
    const bool is_save_op = !source_graph.saver && is_one_of(node.op, "Save SaveV2 SaveSlices");
    if (is_save_op || is_optimizer_op(node) || node.op.contains("Summary") ||
        is_one_of(node.op, "Assert Print PrintV2 CheckNumerics CheckNumericsV2"))
      op_names.insert(node.op);
  };
  std::ranges::for_each(source_graph.graph.node, check_node);
  for (const function_def& function : source_graph.graph.library.function)
    std::ranges::for_each(function.nodes, check_node);
  vec<std::string> names;
  for (const std::string& name : op_names) names.push_back(name);
  if (!names.empty()) info.omitted_content.push_back("the nodes that train, save, log or check: " + join_quoted(names));
}

inline void list_meta_graph(const meta_graph& source_graph, model_info& info) {
  list_side_effects(source_graph, info);
  vec<std::string> collections;
  for (const collection_entry& entry : source_graph.collections) {
    const bool is_redundant =
        is_one_of(entry.key, "variables trainable_variables saved_model_assets cond_context while_context");
    const bool is_in_object_graph = source_graph.object_graph && entry.key == "saved_model_main_op";
    if (!is_redundant && !is_in_object_graph && !entry.key.starts_with(input_order_collection) &&
        !entry.key.starts_with(output_order_collection))
      collections.push_back(entry.key);
  }
  if (!collections.empty()) info.omitted_content.push_back("the collections " + join_quoted(collections));
  if (source_graph.object_graph) info.omitted_content.emplace_back("the tree of Python objects, with its functions");
  for (const signature_entry& entry : source_graph.signatures) {
    if (!source_graph.object_graph && entry.key.starts_with(internal_signature_prefix))
      info.omitted_content.push_back("the op " + quote(entry.key));
    if (!entry.value.defaults.empty())
      info.omitted_content.push_back("the default input values of the signature " + quote(entry.key));
  }
}

inline void list_checkpoint(const std::filesystem::path& prefix, header& native, model_info& info) {
  std::error_code ignored_error;
  if (!std::filesystem::exists(prefix.native() + ".index", ignored_error)) return;
  try {
    const checkpoint bundle(prefix);
    native.variable_names = bundle.get_variable_names();
    info.files.append(bundle.get_files());
  } catch (const error&) {
    // The outputs need no variable, or reading the graph would have failed already.
    info.omitted_content.emplace_back("the checkpoint, which is unreadable");
  }
  if (!native.variable_names.empty())
    info.native_content.push_back(
        cat("the checkpoint with ", count_of(native.variable_names.size(), "variable"), " (weights become constants)"));
}

inline void list_assets(const std::filesystem::path& directory, header& native, model_info& info) {
  namespace fs = std::filesystem;
  std::set<std::string> names;
  std::error_code ignored_error;
  for (const char* subdirectory : {"assets", "assets.extra"}) {
    for (const auto& entry : fs::recursive_directory_iterator(directory / subdirectory, ignored_error)) {
      if (!fs::is_directory(entry.symlink_status())) names.insert(entry.path().lexically_relative(directory));
    }
  }
  native.directory = fs::absolute(directory);
  for (const std::string& name : names) info.files.push_back(directory / native.asset_files.push_back(name));
  if (!names.empty()) info.native_content.push_back("the assets " + join_quoted(native.asset_files));
  if (fs::exists(directory / "keras_metadata.pb", ignored_error)) info.omitted_content.emplace_back("Keras's metadata");
}

}  // namespace nnx::formats::tensorflow

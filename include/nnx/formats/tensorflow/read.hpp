#pragma once

#include <nnx/formats/tensorflow/read/inventory.hpp>
#include <nnx/formats/tensorflow/read/model_reader.hpp>
#include <nnx/io/comments.hpp>

/// Finds the graph, the signature and the checkpoint in each kind of file.
namespace nnx::formats::tensorflow {

template <class Message>
Message decode_file(const blob& content, bool is_text = false) {
  throw_if_detected(detect_unsupported_file_type(content));
  return is_text ? proto::decode_text<Message>(content.text()) : proto::decode<Message>(content);
}

/// Sorts `ports` in the order that `collection` lists, or by key if the file has no such collection.
inline void sort_ports(vec<port_entry>& ports, const meta_graph& source_graph, std::string_view collection) {
  std::map<std::string_view, size_t> key_positions;
  for (const collection_entry& entry : source_graph.collections) {
    if (entry.key != collection) continue;
    for (const blob& key : entry.value.bytes_list.value) key_positions.emplace(key.text(), key_positions.size());
  }
  const auto get_sort_key = [&](int64_t i) {
    return std::pair(key_positions[ports[i].key], std::string_view(ports[i].key));
  };
  ports =
      permute(ports, argsort(ports.size(), [&](int64_t a, int64_t b) { return get_sort_key(a) < get_sort_key(b); }));
}

/// Reads the signatures of a MetaGraph, or the subgraph that `options` selects.
class meta_graph_reader {
 public:
  meta_graph_reader(const meta_graph& source_graph, std::optional<std::filesystem::path> checkpoint_prefix,
                    const read_options& options)
      : source_graph_(source_graph), checkpoint_prefix_(std::move(checkpoint_prefix)), options_(options) {
    require(!source_graph.graph.node.empty(), "it has no nodes");
    for (const signature_entry& entry : source_graph.signatures) {
      if (!entry.key.starts_with(internal_signature_prefix)) signatures_[entry.key] = &entry.value;
    }
    for (const auto& [key, signature] : signatures_) {
      keys_.push_back(key);
      for (const auto* ports : {&signature->inputs, &signature->outputs}) {
        for (const port_entry& port_info : *ports) state_.port_keys.push_back(port_info.key);
      }
    }
  }

  /// With a `policy`, reads every signature unless the options select a signature or tensors. `directory` is given
  /// for a SavedModel.
  vec<tensorflow_graph> read(const signature_policy* policy = nullptr,
                             const std::optional<std::filesystem::path>& directory = std::nullopt) {
    const bool reads_all = policy != nullptr && keys_.size() > 1 && options_.signature.empty() &&
                           options_.inputs.empty() && options_.outputs.empty();
    vec<tensorflow_graph> models =
        reads_all ? read_all(*policy) : make_signature_list(read_signature(select_signature_key()));
    model_info& info = models.front().info;
    if (!reads_all) omit_other_signatures(info, keys_);
    header native = *find_header(info);
    native.tags = source_graph_.meta_info_def.tags;
    list_meta_graph(source_graph_, info);
    if (checkpoint_prefix_) list_checkpoint(*checkpoint_prefix_, native, info);
    if (directory) list_assets(*directory, native, info);
    info.native_data = std::make_shared<const header>(std::move(native));
    return models;
  }

 private:
  /// The requested signature, the default one, or the only one. Nothing if the outputs are named or inferred instead.
  std::optional<std::string> select_signature_key() const {
    std::string key = options_.signature;
    if (key.empty()) key = keys_.size() == 1 ? keys_[0] : std::string(default_signature_key);
    if (signatures_.contains(key)) return key;
    if (!options_.signature.empty())
      fail("it has no signature ", quote(key), keys_.empty() ? ", nor any other" : "; it has ", join_quoted(keys_));
    if (!keys_.empty() && options_.outputs.empty())
      fail("it has no default signature; pick one of ", join_quoted(keys_), " with --signature");
    return std::nullopt;
  }

  vec<tensorflow_graph> read_all(const signature_policy& policy) {
    check_signature_count(keys_.size());
    vec<std::string> keys = keys_;
    std::ranges::stable_partition(keys, [](const std::string& key) { return key == default_signature_key; });
    const auto read_signatures = [&] {
      vec<tensorflow_graph> models;
      for (size_t i = 0; i < keys.size(); ++i)
        policy.try_run(i, keys[i], [&] { models.push_back(read_signature(keys[i])); });
      return models;
    };
    vec<tensorflow_graph> models = read_signatures();
    // A variable that a later signature assigns must not be a constant in an earlier one, so read them all again.
    return state_.variable_names.empty() ? std::move(models) : read_signatures();
  }

  tensorflow_graph read_signature(const std::optional<std::string>& key) {
    signature_def signature;
    if (key) {
      signature = *signatures_.at(*key);
      sort_ports(signature.inputs, source_graph_, get_order_collection(input_order_collection, *key));
      sort_ports(signature.outputs, source_graph_, get_order_collection(output_order_collection, *key));
    }
    tensorflow_graph result = translate_exceptions([&] {
      return model_reader(source_graph_, checkpoint_prefix_, state_).read(key ? &signature : nullptr, options_);
    });
    bool has_random_ops = false;
    for_each_graph(result, [&](const tensorflow_graph& scope) {
      for (const node_id id : scope.ops()) has_random_ops |= scope[id].op.name.starts_with("Random");
    });
    if (has_random_ops)
      result.info.notes.emplace_back(
          "its random numbers have the same distribution, but not the same values, whatever their seeds");
    result.info.signature_key = key.value_or("");
    result.info.native_data = std::make_shared<const header>(header{signature.method_name});
    return result;
  }

  const meta_graph& source_graph_;
  std::optional<std::filesystem::path> checkpoint_prefix_;
  const read_options& options_;
  std::map<std::string, const signature_def*> signatures_;
  vec<std::string> keys_;
  shared_state state_;
};

/// A GraphDef, binary or text, or a `.meta` file with its checkpoint beside it.
inline tensorflow_graph read_graph_file(const source& input, const read_options& options) {
  const blob content = input.content();
  const std::filesystem::path path = input.path().value_or("");
  if (has_extension(path, ".meta")) {
    const auto source_graph = decode_file<meta_graph>(content);
    return std::move(
        meta_graph_reader(source_graph, std::filesystem::path(path).replace_extension(), options).read().front());
  }
  // A SavedModel starts with its schema version (field 1, varint 1), where a GraphDef starts with a node.
  if (content.text().starts_with("\x08\x01\x12") || content.text().starts_with("saved_model_schema_version"))
    fail("it is the graph of a SavedModel; pass the directory that contains it");
  meta_graph source_graph;
  source_graph.graph = decode_file<graph_def>(content, has_extension(path, ".pbtxt"));
  tensorflow_graph result = std::move(meta_graph_reader(source_graph, std::nullopt, options).read().front());
  if (has_extension(path, ".pbtxt")) record_omitted_comments(content.text(), result.info.omitted_content);
  content.release_pages();
  return result;
}

/// Without a `policy`, reads one signature.
inline vec<tensorflow_graph> read_saved_model(const source& input, const read_options& options,
                                              const signature_policy* policy) {
  std::error_code ignored_error;
  require(input.path().has_value(), "a SavedModel is a directory, and cannot be read from bytes");
  const std::filesystem::path directory =
      std::filesystem::is_regular_file(*input.path(), ignored_error) ? input.path()->parent_path() : *input.path();
  const bool is_text = !std::filesystem::exists(directory / "saved_model.pb", ignored_error) &&
                       std::filesystem::exists(directory / "saved_model.pbtxt", ignored_error);
  const std::filesystem::path graph_file =
      resolve_path_within(directory, is_text ? "saved_model.pbtxt" : "saved_model.pb");
  const auto model_file = decode_file<saved_model>(map_file(graph_file), is_text);
  require(!model_file.meta_graphs.empty(), "it has no MetaGraph");
  const auto has_serve_tag = [](const meta_graph& candidate) {
    return candidate.meta_info_def.tags == vec<std::string>{"serve"};
  };
  const meta_graph* selected = std::ranges::find_if(model_file.meta_graphs, has_serve_tag);
  if (selected == model_file.meta_graphs.end()) selected = model_file.meta_graphs.begin();
  vec<tensorflow_graph> models =
      meta_graph_reader(*selected, resolve_path_within(directory, "variables") / "variables", options)
          .read(policy, directory.empty() ? "." : directory);
  model_info& info = models.front().info;
  info.files.push_back(graph_file);
  for (const meta_graph& other : model_file.meta_graphs) {
    if (&other != selected)
      info.omitted_content.push_back("the graph with the tags " + join_quoted(other.meta_info_def.tags));
  }
  return models;
}

}  // namespace nnx::formats::tensorflow

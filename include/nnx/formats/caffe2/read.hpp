#pragma once

#include <algorithm>
#include <nnx/formats/caffe2/net_reader.hpp>
#include <nnx/formats/caffe2/value_info.hpp>
#include <nnx/io/comments.hpp>
#include <nnx/io/location.hpp>
#include <nnx/passes/signatures.hpp>
#include <nnx/support/function_ref.hpp>

namespace nnx::formats::caffe2 {

/// The parsed files of a model.
struct model_files {
  net_def predict_net;
  net_def init_net;
  /// The content of `value_info.json`, if that file exists.
  std::optional<vec<port>> declared_inputs;
  vec<std::filesystem::path> paths;
  vec<std::string> omitted_content;

  /// `input` is a model directory, the path of a predict net, or the bytes of one net.
  explicit model_files(const source& input) {
    namespace fs = std::filesystem;
    if (!input.path()) {
      predict_net = proto::decode<net_def>(input.content());
      return;
    }
    std::error_code ignored_error;
    const bool is_directory = fs::is_directory(*input.path(), ignored_error);
    const fs::path directory = is_directory ? *input.path() : input.path()->parent_path();
    const auto get_net_path = [&](const std::string& stem) {
      const bool has_binary_file = fs::exists(directory / (stem + ".pb"), ignored_error);
      return resolve_path_within(directory, stem + (has_binary_file ? ".pb" : ".pbtxt"));
    };

    const std::string predict_stem = is_directory ? "predict_net" : input.path()->stem().native();
    const fs::path predict_path = is_directory ? get_net_path(predict_stem) : *input.path();
    if (is_directory && !fs::exists(predict_path, ignored_error))
      fail("the directory has neither predict_net.pb nor predict_net.pbtxt");
    parse_file(predict_path, [&](const blob& content) {
      predict_net = decode_net(predict_path, content);
      require(!predict_net.ops.empty() || !predict_net.external_outputs.empty(), "there are no ops");
    });

    const fs::path init_path = get_net_path(get_init_stem(predict_stem));
    if (fs::exists(init_path, ignored_error))
      parse_file(init_path, [&](const blob& content) { init_net = decode_net(init_path, content); });

    const fs::path value_info_path = resolve_path_within(directory, value_info_file_name);
    if (fs::exists(value_info_path, ignored_error))
      parse_file(value_info_path, [&](const blob& content) { declared_inputs = parse_value_info(content.text()); });
  }

 private:
  /// Replaces the last "predict" in `predict_stem` by "init". Without that word, returns "init_net".
  static std::string get_init_stem(std::string predict_stem) {
    constexpr std::string_view word = "predict";
    const size_t position = predict_stem.rfind(word);
    return position == std::string::npos ? "init_net" : predict_stem.replace(position, word.size(), "init");
  }

  /// Calls `parse` with the content of `path`, and adds the file name to any error.
  void parse_file(const std::filesystem::path& path, function_ref<void(const blob&)> parse) {
    paths.push_back(path);
    const blob content = map_file(path);
    try {
      parse(content);
    } catch (const error& cause) {
      const std::string_view file_type_error = detect_unsupported_file_type(content);
      fail("in ", quote(path.filename().native()), ", ", file_type_error.empty() ? cause.what() : file_type_error);
    }
  }

  net_def decode_net(const std::filesystem::path& path, const blob& content) {
    if (!has_extension(path, "txt")) return proto::decode<net_def>(content);
    record_omitted_comments(content.text(), omitted_content);
    return proto::decode_text<net_def>(content.text());
  }
};

/// For messages: the external blobs that are the first input of some op. Weights are usually later inputs.
inline std::string format_likely_inputs(const net_def& predict_net, const blob_usage& usage) {
  constexpr size_t max_name_count = 8;
  vec<std::string> names;
  name_pool visited;
  for (const operator_def& definition : predict_net.ops) {
    if (definition.inputs.empty() || names.size() == max_name_count) continue;
    const std::string& name = definition.inputs[0];
    if (usage.is_read(name) && visited.reserve(name)) names.push_back(quote(name));
  }
  return join(names, " or ");
}

/// A net does not distinguish inputs from weights, and an init net often fills both. So the inputs are the blobs that
/// `value_info.json` or `input_names` lists.
inline vec<port> find_inputs(const model_files& files, const vec<std::string>& input_names, model_info& info) {
  const blob_usage predict_usage(files.predict_net);
  const auto is_external = [&](const std::string& name) {
    return predict_usage.is_read(name) || files.predict_net.external_inputs.contains(name);
  };
  const std::string likely_inputs = format_likely_inputs(files.predict_net, predict_usage);
  vec<port> inputs;
  name_pool added_names;
  for (const port& input : files.declared_inputs.value_or(vec<port>())) {
    if (is_external(input.name) && added_names.reserve(input.name)) inputs.push_back(input);
  }
  for (const std::string& name : input_names) {
    if (is_external(name)) {
      if (added_names.reserve(name)) inputs.push_back({name, {}, {element_type::f32}});
    } else if (!predict_usage.is_written(name)) {
      // A blob that the net writes is accepted, since it may be the input of an extracted subgraph.
      fail("the net reads no blob ", quote(name), "; its inputs are likely ", likely_inputs);
    }
  }
  if (files.declared_inputs || !input_names.empty() || likely_inputs.empty()) return inputs;

  const std::string hint = cat("no ", value_info_file_name, " names the inputs. They are likely ", likely_inputs,
                               "; give each with --shape NAME=1,3,224,224");
  // If some blob is unfilled, the model can still be inspected, and a conversion fails at that blob. Otherwise the
  // whole net would silently fold to a constant.
  const blob_usage init_usage(files.init_net);
  const auto is_filled = [&](const std::string& name) { return init_usage.is_written(name); };
  if (std::ranges::all_of(predict_usage.read_names, is_filled)) fail(hint);
  info.notes.push_back(hint);
  return inputs;
}

/// Records in `info.omitted_content` the unused weights, training ops and execution options. Reading or optimization
/// drops them.
inline void record_omitted_content(const model_files& files, model_info& info) {
  info.omitted_content.append(files.omitted_content);
  const blob_usage predict_usage(files.predict_net);
  name_pool init_input_names;
  for (const operator_def& definition : files.init_net.ops) {
    for (const std::string& name : definition.inputs) init_input_names.reserve(name);
  }
  vec<std::string> unused_blobs = blob_usage(files.init_net).written_names;
  unused_blobs.erase_if([&](const std::string& name) {
    return predict_usage.is_read(name) || init_input_names.contains(name) ||
           files.predict_net.external_outputs.contains(name);
  });
  if (!unused_blobs.empty()) {
    info.omitted_content.push_back(count_of(unused_blobs.size(), "blob") +
                                   " of the init net that the predict net does not read");
  }

  vec<std::string> training_op_types;
  bool has_execution_options = files.predict_net.has_execution_options();
  for (const operator_def& definition : files.predict_net.ops) {
    const std::string& type = definition.type;
    const bool is_training_op = type.ends_with("Gradient") || is_one_of(type, "Dropout Iter LearningRate");
    if (is_training_op && !training_op_types.contains(type)) training_op_types.push_back(type);
    has_execution_options |= definition.device && !definition.device->is_cpu();
  }
  if (!training_op_types.empty()) info.omitted_content.push_back("the training ops " + join_quoted(training_op_types));
  if (has_execution_options) info.omitted_content.emplace_back("the net's arguments, executor and devices");
}

inline caffe2_graph read_model(const source& input, const vec<std::string>& input_names) {
  const model_files files(input);
  caffe2_graph model;
  model.info.name = files.predict_net.name;
  model.info.files = files.paths;
  record_omitted_content(files, model.info);
  net_reader reader(model);
  reader.add_net(files.init_net);
  const node_id init_node_count = model.size();
  for (const port& model_input : find_inputs(files, input_names, model.info))
    reader.scope.add_input(model_input.name, model_input.declared_type);
  reader.add_net(files.predict_net);

  vec<std::string> output_names = files.predict_net.external_outputs;
  if (output_names.empty()) {
    // Only an op's first output counts. The others are usually auxiliary, like the old shape of a Reshape.
    output_names = reader.scope.find_unread_blobs();
    output_names.erase_if([&](const std::string& name) {
      const value_id output = reader.scope.find(name);
      return output.node < init_node_count || output.port > 0;
    });
  }
  require(!output_names.empty(), "the predict net has no outputs");
  for (const std::string& name : output_names) model.add_output({name, reader.read_blob(name)});
  for (node_id id = init_node_count; id > 0; --id) model.erase_if_unused(id - 1);
  model.compact();
  return model;
}

}  // namespace nnx::formats::caffe2

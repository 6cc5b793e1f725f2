#pragma once

#include <algorithm>
#include <map>
#include <nnx/formats/caffe/files.hpp>
#include <nnx/formats/caffe/import.hpp>
#include <nnx/formats/caffe/omitted_content.hpp>
#include <nnx/formats/common/caffe_family/blob_scope.hpp>
#include <nnx/io/comments.hpp>
#include <unordered_set>

namespace nnx::formats::caffe {

/// Throws `error` if `input` has the signature of another file type.
inline blob read_file_content(const source& input) {
  blob content = input.content();
  throw_if_detected(detect_unsupported_file_type(content));
  return content;
}

/// The blobs of each layer, by layer name. If two layers have the same name, the later one wins, as in Caffe.
inline std::map<std::string, vec<blob_proto>> read_weights(const source& input) {
  net_proto net;
  try {
    net = proto::decode<net_proto>(read_file_content(input));
  } catch (const error& cause) {
    if (std::string_view(cause.what()).starts_with("cannot read")) throw;
    fail("cannot read ", input.description(), " as Caffe weights: ", cause.what());
  }
  std::map<std::string, vec<blob_proto>> weights;
  const auto add_weights = [&](layer_weights& layer) {
    if (!layer.blobs.empty()) weights[layer.name] = std::move(layer.blobs);
  };
  for (v1_layer_proto& layer : net.v1_layers) add_weights(layer.v0 ? static_cast<layer_weights&>(*layer.v0) : layer);
  for (layer_proto& layer : net.layers) add_weights(layer);
  return weights;
}

/// Builds a graph from a net definition and its optional weights.
class net_reader {
 public:
  explicit net_reader(const std::optional<source>& weights)
      : missing_blobs_reason_(weights ? cat(weights->description(), " has no weights under the layer's name")
                                      : "there is no .caffemodel beside the model; name the weights with --weights") {
    if (weights) unclaimed_weights_ = read_weights(*weights);
  }

  caffe_graph read(const net_definition& net) {
    model_.info.name = net.header.get_string("name", "");
    add_header_inputs(net.header);
    const bool has_inputs = !model_.inputs().empty() || std::ranges::any_of(net.layers, is_input_layer);
    for (const layer_definition& layer : net.layers) {
      try {
        // In a net without other inputs, DummyData is a placeholder for the input and not a constant.
        if (is_input_layer(layer) || (layer.get_type() == "DummyData" && !has_inputs)) {
          add_layer_inputs(layer);
        } else {
          add_layer(layer);
        }
      } catch (const error& cause) {
        fail("in the layer ", quote(layer.get_name()), ", ", cause.what());
      }
    }
    add_outputs();
    record_training_content(net, model_.info);
    if (!unclaimed_weights_.empty()) {
      model_.info.omitted_content.push_back(
          cat("the weights of ", count_of(unclaimed_weights_.size(), "layer"), " that the net does not run"));
    }
    vec<port> inputs = model_.inputs();
    inputs.erase_if(
        [&](const port& input) { return model_[input.value].use_count == 0 && optional_inputs_.contains(input.name); });
    model_.set_inputs(std::move(inputs));
    model_.compact();
    return std::move(model_);
  }

 private:
  static bool is_input_layer(const layer_definition& layer) {
    return is_one_of(layer.get_type(), "Input MemoryData Data ImageData HDF5Data WindowData AnnotatedData");
  }

  /// A size that is not positive becomes a dynamic dimension. Without `sizes`, the rank is unknown.
  void add_input(const std::string& name, const std::optional<integers>& sizes) {
    tensor_type type{element_type::f32};
    if (sizes) {
      dims& shape = type.optional_shape.emplace();
      for (const int64_t size : *sizes) shape.push_back(size > 0 ? size : dim::unknown());
    }
    scope_.add_input(name, type);
  }

  /// Adds the inputs that the net's own `input` fields declare.
  void add_header_inputs(const text_message& header) {
    const vec<std::string> names = header.get_strings("input");
    const vec<text_message> shapes = header.get_messages("input_shape");
    const integers legacy_sizes = header.get_ints("input_dim");
    if (!legacy_sizes.empty() && legacy_sizes.size() != 4 * names.size())
      fail("input_dim has ", count_of(legacy_sizes.size(), "value"), "; expected ", 4 * names.size(), ", 4 per input");
    if (!shapes.empty() && shapes.size() != names.size())
      fail("input_shape has ", count_of(shapes.size(), "value"), "; expected ", names.size(), ", 1 per input");
    for (size_t i = 0; i < names.size(); ++i) {
      std::optional<integers> sizes;
      if (!shapes.empty()) {
        sizes = shapes[i].get_ints("dim");
      } else if (!legacy_sizes.empty()) {
        sizes = integers(legacy_sizes.begin() + 4 * i, legacy_sizes.begin() + 4 * (i + 1));
      }
      add_input(names[i], sizes);
    }
  }

  /// Adds the tops of an Input layer or a data layer as inputs. Those of a data layer, such as its labels, are dropped
  /// later if no layer reads them.
  void add_layer_inputs(const layer_definition& layer) {
    const std::string type = layer.get_type();
    vec<integers> shapes = get_top_shapes(layer.message[type == "Input" ? "input_param" : "dummy_data_param"]);
    if (type == "MemoryData") {
      const text_message parameters = layer.message["memory_data_param"];
      const auto get_size = [&](std::string_view name) { return parameters.get_int(name, 0); };
      const int64_t batch_size = get_size("batch_size");
      shapes = {{batch_size, get_size("channels"), get_size("height"), get_size("width")}, {batch_size}};
    }
    const vec<std::string> tops = layer.message.get_strings("top");
    for (size_t i = 0; i < tops.size(); ++i) {
      add_input(tops[i], shapes.empty() ? std::optional<integers>() : shapes[std::min(i, shapes.size() - 1)]);
      if (type != "Input") optional_inputs_.reserve(tops[i]);
    }
    if (layer.message.has("transform_param") && !tops.empty())
      add_note(
          cat("the input ", quote(tops[0]), " takes its data layer's output, so apply transform_param to it first"));
  }

  void add_layer(const layer_definition& layer) {
    node<caffe_traits> new_node{.op = {layer.get_type()}};
    require(!new_node.op.type.empty(), "the field 'type' is missing");
    new_node.source = std::make_shared<const source_location>(source_location{new_node.op.type, layer.get_name(), {}});
    for (const std::string& bottom : layer.message.get_strings("bottom")) {
      const value_id input = scope_.find(bottom);
      if (!input) {
        fail("no earlier layer writes the bottom ", quote(bottom), " in the TEST phase",
             scope_.suggest_blob_names(bottom));
      }
      new_node.inputs.push_back(input);
    }
    if (!layer.message.has("top")) {
      for (const value_id input : new_node.inputs) silenced_values_.insert(input.key());
      return;
    }
    for (const text_field& field : layer.message.fields) {
      if (field.name.ends_with("_param") && field.name != "transform_param")
        new_node.op.parameters.fields.push_back(field);
    }
    add_blobs(layer, new_node);
    scope_.add_node(std::move(new_node), layer.message.get_strings("top"));
  }

  /// Appends the layer's weights to the inputs of `new_node`. A layer without stored weights may share those of an
  /// earlier layer, through the names in its `param` fields.
  void add_blobs(const layer_definition& layer, node<caffe_traits>& new_node) {
    const std::string layer_name = layer.get_name();
    const auto stored = unclaimed_weights_.extract(layer_name);
    vec<std::string> shared_names;
    for (const text_field& field : layer.message.fields) {
      // `param` is a string in V1 layers, and a message with a name in current ones.
      if (field.name == "param")
        shared_names.push_back(field.value + text_message(field.fields).get_string("name", ""));
    }
    value_ids blobs;
    for (const blob_proto& stored_blob : stored ? stored.mapped() : layer.blobs) {
      blobs.push_back(model_.add_constant(stored_blob.to_tensor(), cat(layer_name, "_blob", blobs.size())));
      new_node.op.has_legacy_blob_shapes = stored_blob.has_legacy_shape();
    }
    for (size_t i = 0; i < shared_names.size() && i <= blobs.size() && !shared_names[i].empty(); ++i) {
      if (i < blobs.size()) {
        shared_blobs_.emplace(shared_names[i], blobs[i]);
      } else if (shared_blobs_.contains(shared_names[i])) {
        blobs.push_back(shared_blobs_[shared_names[i]]);
      }
    }
    new_node.inputs.append(blobs);
    new_node.op.blob_count = blobs.size();
    if (blobs.empty()) new_node.op.missing_blobs_reason = missing_blobs_reason_;
  }

  /// The outputs are the blobs that no layer reads, sorted by name as in Caffe.
  void add_outputs() {
    const vec<std::string> names = scope_.find_unread_blobs();
    for (const int64_t i : argsort(names.size(), [&](int64_t a, int64_t b) { return names[a] < names[b]; })) {
      const value_id output = scope_.find(names[i]);
      if (!silenced_values_.contains(output.key())) model_.add_output({names[i], output});
    }
    require(!model_.outputs().empty(), "the net has no outputs in the TEST phase");
  }

  void add_note(const std::string& text) {
    if (notes_.reserve(text)) model_.info.notes.push_back(text);
  }

  caffe_graph model_;
  caffe_family::blob_scope<caffe_traits> scope_{model_};
  /// By layer name. `add_blobs` removes each entry that it uses.
  std::map<std::string, vec<blob_proto>> unclaimed_weights_;
  std::string missing_blobs_reason_;
  /// By `param` name.
  std::map<std::string, value_id> shared_blobs_;
  /// The keys of the values that a layer without tops reads, such as Silence. They are not outputs.
  std::unordered_set<std::uint64_t> silenced_values_;
  name_pool optional_inputs_;
  name_pool notes_;
};

/// `input` is a definition, or the path of a `.caffemodel` file beside one.
inline caffe_graph read_model(const source& input, std::optional<source> weights) {
  source definition = input;
  if (input.path()) {
    const file_pair files(*input.path());
    std::error_code ignored_error;
    const bool input_is_weights = files.weights == *input.path();
    const bool weights_exist = std::filesystem::exists(files.weights, ignored_error);
    if (input_is_weights && weights_exist && !std::filesystem::exists(files.definition, ignored_error))
      fail("it holds only weights; give the .prototxt as the model, and this file with --weights");
    definition = files.definition;
    if (!weights && (input_is_weights || weights_exist)) weights = files.weights;
  }
  const blob content = read_file_content(definition);
  caffe_graph model = net_reader(weights).read(parse_prototxt(content.text()));
  record_omitted_comments(content.text(), model.info.omitted_content);
  if (definition.path()) model.info.files.push_back(*definition.path());
  if (weights && weights->path()) model.info.files.push_back(*weights->path());
  return model;
}

}  // namespace nnx::formats::caffe

#pragma once

#include <map>
#include <nnx/formats/caffe/schema.hpp>
#include <nnx/formats/caffe/text_message.hpp>

/// Parses a `.prototxt` file, upgrades its V0 and V1 layers, and selects the layers that run in the TEST phase.
namespace nnx::formats::caffe {

struct layer_definition {
  /// Every field except `blobs`.
  text_message message;
  /// The weights that are embedded in the definition, if any.
  vec<blob_proto> blobs;

  std::string get_name() const { return message.get_string("name", ""); }
  std::string get_type() const { return message.get_string("type", ""); }
};

struct net_definition {
  /// Every field except the layers.
  text_message header;
  vec<layer_definition> layers;
  /// The layers that do not run in the TEST phase.
  vec<std::string> skipped_layer_names;
};

/// The current name of a V0 or V1 layer type: `innerproduct` and `INNER_PRODUCT` both become `InnerProduct`.
inline std::string upgrade_layer_type(const std::string& legacy_type) {
  constexpr std::string_view current_types =
      "AbsVal Accuracy ArgMax BNLL Concat ContrastiveLoss Convolution Data Deconvolution Dropout DummyData Eltwise "
      "EuclideanLoss Exp Flatten HDF5Data HDF5Output HingeLoss Im2col ImageData InfogainLoss InnerProduct LRN MVN "
      "MemoryData MultinomialLogisticLoss Pooling Power ReLU Sigmoid SigmoidCrossEntropyLoss Silence Slice Softmax "
      "Split TanH Threshold WindowData";
  std::string normalized = to_lower_case(legacy_type);
  std::erase(normalized, '_');
  if (normalized == "conv") return "Convolution";
  if (normalized == "pool") return "Pooling";
  if (normalized == "images") return "ImageData";
  if (normalized == "softmaxloss") return "SoftmaxWithLoss";
  for (const std::string_view type : split_text(current_types, ' ')) {
    if (to_lower_case(std::string(type)) == normalized) return std::string(type);
  }
  return legacy_type;
}

/// The field that receives the parameters of a V0 layer of `type`, or an empty name if the layer needs none.
inline std::string_view get_v0_parameter_group(std::string_view type) {
  if (type == "Convolution") return "convolution_param";
  if (type == "InnerProduct") return "inner_product_param";
  if (type == "Pooling") return "pooling_param";
  if (type == "LRN") return "lrn_param";
  if (type == "Concat") return "concat_param";
  // Not a field of Caffe's: `fold_padding_layers` consumes it.
  if (type == "padding") return "padding";
  return {};
}

/// A V0 layer has its name, type and parameters in one nested `layer` message. Moves them to their current fields.
inline void upgrade_v0_layer(text_message& layer) {
  constexpr std::string_view parameter_names =
      "num_output bias_term pad kernel_size group stride pool local_size alpha beta k concat_dim";
  const text_message v0_layer = layer["layer"];
  text_message parameters;
  for (text_field field : v0_layer.fields) {
    if (field.name == "name" || field.name == "type") layer.fields.push_back(field);
    if (field.name == "kernelsize") field.name = "kernel_size";
    if (field.name == "biasterm") field.name = "bias_term";
    if (is_one_of(field.name, parameter_names)) parameters.fields.push_back(field);
  }
  layer.fields.erase_if([](const text_field& field) { return field.name == "layer"; });
  const std::string_view group = get_v0_parameter_group(upgrade_layer_type(v0_layer.get_string("type", "")));
  if (!group.empty()) layer.set(group, parameters);
}

/// Makes `consumer` read the bottom of the V0 `padding_layer`, and do the padding itself.
inline void fold_padding_layer(const text_message& padding_layer, layer_definition& consumer) {
  bool has_window = false;
  for (text_field& field : consumer.message.fields) {
    if (field.name == "bottom") field.value = padding_layer.get_string("bottom", "");
    if (field.name != "convolution_param" && field.name != "pooling_param") continue;
    field.fields.erase_if([](const text_field& parameter) { return parameter.name == "pad"; });
    field.fields.append(padding_layer["padding"].fields);
    has_window = true;
  }
  if (!has_window) {
    fail("the layer ", quote(consumer.get_name()), " reads a padding layer, but its type is ",
         quote(consumer.get_type()), "; expected Convolution or Pooling");
  }
}

inline void fold_padding_layers(vec<layer_definition>& layers) {
  std::map<std::string, text_message> padding_layers_by_top;
  for (layer_definition& layer : layers) {
    const auto producer = padding_layers_by_top.find(layer.message.get_string("bottom", ""));
    if (producer != padding_layers_by_top.end()) fold_padding_layer(producer->second, layer);
    const std::string top = layer.message.get_string("top", "");
    padding_layers_by_top.erase(top);
    if (layer.message.has("padding")) padding_layers_by_top[top] = layer.message;
  }
  layers.erase_if([](const layer_definition& layer) { return layer.message.has("padding"); });
}

/// Whether an `include` or `exclude` rule matches the TEST phase with the level and the stages of `net_state`.
inline bool matches_test_phase(const text_message& rule, const text_message& net_state) {
  const int64_t level = net_state.get_int("level", 0);
  const vec<std::string> stages = net_state.get_strings("stage");
  bool matches = rule.get_enum("phase", "TRAIN TEST", "TEST") == "TEST" && level >= rule.get_int("min_level", level) &&
                 level <= rule.get_int("max_level", level);
  for (const std::string& stage : rule.get_strings("stage")) matches = matches && stages.contains(stage);
  for (const std::string& stage : rule.get_strings("not_stage")) matches = matches && !stages.contains(stage);
  return matches;
}

inline bool runs_in_test_phase(const text_message& layer, const text_message& net_state) {
  const bool has_include_rules = layer.has("include");
  for (const text_message& rule : layer.get_messages(has_include_rules ? "include" : "exclude")) {
    if (matches_test_phase(rule, net_state)) return has_include_rules;
  }
  return !has_include_rules;
}

/// `is_legacy` is for a V0 or V1 layer.
inline layer_definition parse_layer(proto::text_reader& reader, bool is_legacy) {
  layer_definition layer;
  reader.read_fields([&](const std::string& name) {
    if (name == "blobs") {
      proto::read_text_fields(reader, layer.blobs.emplace_back(), blob_proto::schema());
    } else {
      layer.message.fields.push_back(reader.read_untyped_field(name));
    }
  });
  if (!is_legacy) return layer;
  if (layer.message.has("layer")) upgrade_v0_layer(layer.message);
  for (text_field& field : layer.message.fields) {
    if (field.name == "type") field.value = upgrade_layer_type(field.value);
  }
  return layer;
}

inline net_definition parse_prototxt(std::string_view text) {
  net_definition net;
  proto::text_reader reader(text);
  reader.read_fields([&](const std::string& name) {
    if (name == "layer" || name == "layers") {
      net.layers.push_back(parse_layer(reader, /*is_legacy=*/name == "layers"));
    } else {
      net.header.fields.push_back(reader.read_untyped_field(name));
    }
  });
  if (net.header.has("base_lr")) fail("it is a solver configuration; its field 'net' names the model");
  require(!net.layers.empty(), "it has no layers");
  fold_padding_layers(net.layers);
  const text_message net_state = net.header["state"];
  net.layers.erase_if([&](const layer_definition& layer) {
    const bool is_skipped = !runs_in_test_phase(layer.message, net_state);
    if (is_skipped) net.skipped_layer_names.push_back(layer.get_name());
    return is_skipped;
  });
  return net;
}

}  // namespace nnx::formats::caffe

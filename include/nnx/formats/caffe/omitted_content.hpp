#pragma once

#include <nnx/formats/caffe/prototxt.hpp>
#include <nnx/passes/signatures.hpp>

namespace nnx::formats::caffe {

/// Records in `info.omitted_content` the layers and fields of `net` that only training uses. Reading or optimization
/// drops them.
inline void record_training_content(const net_definition& net, model_info& info) {
  constexpr std::string_view training_fields =
      "lr_mult decay_mult blobs_lr weight_decay weight_filler bias_filler loss_weight propagate_down force_backward "
      "moving_average_fraction dropout_ratio include exclude";
  vec<std::string> field_names;
  const auto add_training_fields = [&](const vec<text_field>& fields) {
    for (const text_field& field : fields) {
      if (is_one_of(field.name, training_fields) && !field_names.contains(field.name))
        field_names.push_back(field.name);
    }
  };
  add_training_fields(net.header.fields);
  vec<std::string> layer_names;
  for (const layer_definition& layer : net.layers) {
    add_training_fields(layer.message.fields);
    for (const text_field& group : layer.message.fields) add_training_fields(group.fields);
    const std::string type = layer.get_type();
    const bool reads_data_set = type.ends_with("Data") && type != "DummyData";
    if (reads_data_set || type.ends_with("Loss") || is_one_of(type, "Dropout HDF5Output"))
      layer_names.push_back(layer.get_name());
  }
  if (!net.skipped_layer_names.empty())
    info.omitted_content.push_back("the layers outside the TEST phase: " + join_quoted(net.skipped_layer_names));
  if (!layer_names.empty())
    info.omitted_content.push_back("the data, dropout and loss layers " + join_quoted(layer_names));
  if (!field_names.empty()) info.omitted_content.push_back("the training fields " + join_quoted(field_names));
}

}  // namespace nnx::formats::caffe

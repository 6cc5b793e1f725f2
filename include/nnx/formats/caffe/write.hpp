#pragma once

#include <algorithm>
#include <nnx/formats/caffe/files.hpp>
#include <nnx/formats/caffe/schema.hpp>
#include <nnx/formats/caffe/traits.hpp>
#include <nnx/formats/common/caffe_family/export.hpp>
#include <nnx/formats/common/serializer.hpp>

namespace nnx::formats::caffe {

/// Writes a net definition, and collects its weights in `weights`. If that is null, the definition embeds them.
class net_writer {
 public:
  net_writer(const caffe_graph& model, sink& output, net_proto* weights)
      : model_(model), writer_(output), weights_(weights) {}

  void write() {
    if (!model_.info.name.empty()) write_string("name", model_.info.name);
    for (const port& input : model_.inputs()) write_source_layer("Input", "input_param", input.value, {});
    vec<bool> is_constant_written(model_.size());
    for (const node_id id : model_.ops()) {
      const node<caffe_traits>& current = model_[id];
      const value_id* first_blob = current.inputs.end() - current.op.blob_count;
      const value_ids bottoms(current.inputs.begin(), first_blob);
      const value_ids blobs(first_blob, current.inputs.end());
      for (const value_id bottom : bottoms) {
        if (model_[bottom.node].kind == role::constant && !std::exchange(is_constant_written[bottom.node], true))
          write_source_layer("Parameter", "parameter_param", bottom, {bottom});
      }
      value_ids tops;
      for (std::uint32_t port = 0; port < current.outputs.size(); ++port) tops.push_back({id, port});
      write_layer(model_[tops[0]].name, current.op, bottoms, tops, blobs);
    }
    // Caffe treats every blob that no layer reads as an output.
    if (!unused_tops_.empty()) write_layer("silence", {"Silence"}, value_ids(unused_tops_), {}, {});
  }

 private:
  /// Writes a layer without bottoms, whose parameter message `group` declares the shape of `top`.
  void write_source_layer(const std::string& type, std::string_view group, value_id top, const value_ids& blobs) {
    op layer{type};
    layer.parameters.set(group, text_message().set("shape", text_message().set("dim", model_[top].known.sizes())));
    write_layer(model_[top].name, layer, {}, {top}, blobs);
  }

  void write_layer(const std::string& preferred_name, const op& layer, const value_ids& bottoms, const value_ids& tops,
                   const value_ids& blobs) {
    layer_proto stored;
    stored.name = layer_names_.make_unique_name(preferred_name);
    stored.type = layer.type;
    writer_.open_message("layer");
    write_string("name", stored.name);
    write_string("type", stored.type);
    for (const value_id bottom : bottoms) write_string("bottom", model_[bottom].name);
    for (const value_id top : tops) {
      write_string("top", model_[top].name);
      if (model_[top].use_count == 0) unused_tops_.push_back(top);
    }
    for (const text_field& group : layer.parameters.fields) writer_.write_untyped_field(group);
    for (const value_id blob : blobs) {
      stored.blobs.push_back(blob_proto::from_tensor(model_[blob].known.constant, layer.has_legacy_blob_shapes));
      if (weights_ != nullptr) continue;
      writer_.open_message("blobs");
      proto::write_text_fields(writer_, stored.blobs.back(), blob_proto::schema());
      writer_.close_message();
    }
    writer_.close_message();
    if (weights_ != nullptr && !blobs.empty()) weights_->layers.push_back(std::move(stored));
  }

  void write_string(std::string_view name, std::string_view text) {
    writer_.write_string(name, blob::borrow(bytes_of(text)));
  }

  const caffe_graph& model_;
  proto::text_writer writer_;
  net_proto* weights_;
  name_pool layer_names_;
  value_ids unused_tops_;
};

/// Gives each output a blob that no layer reads, since only such a blob is an output in Caffe.
inline void isolate_outputs(caffe_graph& model) {
  const op copy{"Split"};
  separate_outputs(model, copy, /*allow_direct=*/false);
  vec<port> outputs = model.outputs();
  for (port& output : outputs) {
    if (model[output.value].use_count == 1) continue;
    node<caffe_traits> copy_node{.op = copy, .inputs = {output.value}};
    copy_node.outputs.push_back({{}, model[output.value].known.type()});
    output.value = {model.add(std::move(copy_node)), 0};
  }
  model.set_outputs(std::move(outputs));
}

/// Caffe cannot store an input's initial value, but an input that is not fed is zero, which is how most states start.
inline void require_zero_initial_values(const caffe_graph& model) {
  vec<blocker> blockers;
  for (const port& input : model.inputs()) {
    const tensor& initial = input.initial_value;
    if (initial && !are_identical(initial, make_splat_tensor(initial.element(), initial.shape())))
      blockers.push_back({"input " + quote(input.name), "Caffe cannot store an initial value other than zero"});
  }
  if (!blockers.empty()) throw refusal("convert to caffe", blockers, extraction_hint);
}

inline void write_model(caffe_graph model, const destination& output, report& conversion_report) {
  caffe_family::require_static_inputs(model, caffe_traits::name);
  require_zero_initial_values(model);
  conversion_report.target_ops = op_count(model);
  conversion_report.weight_bytes = weight_bytes(model);
  isolate_outputs(model);
  conversion_report.renamed_ports.append(assign_names(model));
  if (!std::ranges::is_sorted(model.outputs(), {}, &port::name))
    conversion_report.note("Caffe lists its outputs in the order of their names");
  if (!output.path()) return output.write([&](sink& stream) { net_writer(model, stream, nullptr).write(); });
  const file_pair paths(*output.path());
  const auto get_weights_path = [&](const std::filesystem::path& definition) {
    return definition == paths.definition ? paths.weights : file_pair(definition).weights;
  };
  staged_pair files(paths.definition, get_weights_path, output.guard);
  net_proto weights;
  // The name also keeps the file of a model without weights from being empty.
  weights.name = model.info.name.empty() ? "model" : model.info.name;
  net_writer(model, files.model(), &weights).write();
  proto::encoder(weights, net_proto::schema()).write_to(files.companion());
  files.commit();
}

}  // namespace nnx::formats::caffe

#pragma once

#include <map>
#include <nnx/formats/caffe2/fills.hpp>
#include <nnx/formats/caffe2/value_info.hpp>
#include <nnx/formats/common/caffe_family/export.hpp>
#include <nnx/formats/common/serializer.hpp>

namespace nnx::formats::caffe2 {

/// The init net and the predict net of a graph.
class net_pair {
 public:
  net_def init_net;
  net_def predict_net;

  explicit net_pair(const caffe2_graph& model) : model_(model) {
    predict_net.name = model.info.name.empty() ? "model" : model.info.name;
    init_net.name = predict_net.name + "_init";
    for (const node_id id : model.nodes()) {
      for (const output_slot& slot : model[id].outputs) blob_names_.reserve(slot.name);
    }
    for (const port& input : model.inputs()) {
      predict_net.external_inputs.push_back(input.name);
      if (input.initial_value)
        append_op(init_net, make_fill_op(input.initial_value, std::nullopt)).outputs.push_back(input.name);
    }
    for (const node_id id : model.ops()) add_node(model[id]);
    for (const port& output : model.outputs()) predict_net.external_outputs.push_back(output.name);
  }

 private:
  static operator_def& append_op(net_def& net, const op& operation) {
    operator_def& definition = net.ops.emplace_back();
    definition.type = operation.type;
    definition.arguments = operation.arguments;
    definition.engine = operation.engine;
    return definition;
  }

  void add_node(const node<caffe2_traits>& current) {
    const auto& quantizations = current.op.input_quantizations;
    operator_def& definition = append_op(predict_net, current.op);
    for (size_t i = 0; i < current.inputs.size(); ++i) {
      definition.inputs.push_back(
          get_blob_name(current.inputs[i], i < quantizations.size() ? quantizations[i] : std::nullopt));
    }
    for (const output_slot& slot : current.outputs) definition.outputs.push_back(slot.name);
    if (current.op.needs_extra_output)
      definition.outputs.push_back(blob_names_.make_unique_name(definition.outputs[0] + "_spare"));
  }

  /// The name of the blob that holds value `id`. For a constant, adds a fill op at its first use with `parameters`,
  /// since an Int8 blob includes its scale and zero point.
  std::string get_blob_name(value_id id, const std::optional<quantization>& parameters) {
    const output_slot& slot = model_[id];
    if (model_[id.node].kind != role::constant) return slot.name;
    const std::string key =
        parameters ? cat(id.node, " ", parameters->scales[0], " ", parameters->zero_points[0]) : to_text(id.node);
    std::string& name = constant_blob_names_[key];
    if (!name.empty()) return name;
    name = filled_names_.reserve(slot.name) ? slot.name : blob_names_.make_unique_name(slot.name);
    append_op(init_net, make_fill_op(slot.known.constant, parameters)).outputs.push_back(name);
    predict_net.external_inputs.push_back(name);
    return name;
  }

  const caffe2_graph& model_;
  name_pool blob_names_;
  /// The names of the constants that have a fill op.
  name_pool filled_names_;
  /// By node id and quantization parameters.
  std::map<std::string, std::string> constant_blob_names_;
};

inline void write_model(caffe2_graph model, const destination& output, report& conversion_report) {
  caffe_family::require_static_inputs(model, caffe2_traits::name);
  conversion_report.target_ops = op_count(model);
  conversion_report.weight_bytes = weight_bytes(model);
  separate_outputs(model, op("Copy"), /*allow_direct=*/true);
  conversion_report.renamed_ports.append(assign_names(model));
  net_pair nets(model);
  const auto write_net = [](const net_def& net, sink& stream) {
    proto::encoder(net, net_def::schema()).write_to(stream);
  };
  if (!output.path()) {
    // One net, which fills its own weights. So only the model's inputs remain external.
    nets.predict_net.ops.insert_all(nets.predict_net.ops.begin(), nets.init_net.ops);
    nets.predict_net.external_inputs.resize(model.inputs().size());
    return output.write([&](sink& stream) { write_net(nets.predict_net, stream); });
  }
  staged_directory directory(*output.path(), output.guard, [](const std::string& name) {
    return is_one_of(name, "predict_net.pb predict_net.pbtxt init_net.pb init_net.pbtxt value_info.json");
  });
  directory.write("predict_net.pb", [&](sink& stream) { write_net(nets.predict_net, stream); });
  directory.write("init_net.pb", [&](sink& stream) { write_net(nets.init_net, stream); });
  directory.write(std::string(value_info_file_name),
                  [&](sink& stream) { stream.write(bytes_of(format_value_info(model))); });
  directory.commit();
}

}  // namespace nnx::formats::caffe2

#pragma once

#include <nnx/formats/caffe/import.hpp>
#include <nnx/graph/names.hpp>

/// A recurrent layer without `expose_hidden` keeps its state from one call of the net to the next. A core graph has no
/// hidden state, so that state becomes inputs and outputs.
namespace nnx::formats::caffe {

inline vec<node_id> find_stateful_layers(const caffe_graph& model) {
  vec<node_id> layer_ids;
  for (const node_id id : model.ops()) {
    const op& layer = model[id].op;
    if (is_one_of(layer.type, "LSTM RNN") && model[id].inputs.size() >= layer.blob_count + 2 &&
        model[id].outputs.size() == 1 && !layer.parameters["recurrent_param"].get_bool("expose_hidden"))
      layer_ids.push_back(id);
  }
  return layer_ids;
}

/// Replaces layer `id` by one with `expose_hidden`. Each state gets a new input `NAME` and a new output `NAME_next`.
inline void add_state_ports(caffe_graph& model, node_id id, int64_t stream_count, name_pool& port_names) {
  node<caffe_traits> layer = model[id];
  const bool is_lstm = layer.op.type == "LSTM";
  const integers shape{1, stream_count, layer.op.parameters["recurrent_param"].get_positive_int("num_output")};
  for (text_field& group : layer.op.parameters.fields) {
    if (group.name == "recurrent_param") group.fields = text_message(group.fields).set("expose_hidden", true).fields;
  }
  vec<std::string> state_names;
  for (const std::string_view suffix : split_text(is_lstm ? "_h _c" : "_h", ' ')) {
    state_names.push_back(port_names.make_unique_name(cat(layer.source ? layer.source->name : layer.op.type, suffix)));
    layer.inputs.insert(layer.inputs.end() - layer.op.blob_count,
                        model.add_input(state_names.back(), {element_type::f32, to_dims(shape)}));
    model.input(model.inputs().size() - 1).initial_value = make_splat_tensor(element_type::f32, shape);
    layer.outputs.emplace_back();
  }
  const node_id replacement = model.add(std::move(layer));
  model.replace_uses({id, 0}, {replacement, 0});
  model.erase_if_unused(id);
  for (std::uint32_t index = 0; index < state_names.size(); ++index) {
    model.add_output({.name = port_names.make_unique_name(state_names[index] + "_next"),
                      .value = {replacement, index + 1},
                      .updated_input = state_names[index]});
  }
}

/// Adds state ports to each of `layer_ids` whose stream count is static. That count needs shape inference over the
/// whole net, so the reader cannot do this: the input shapes may still change after it has run.
inline caffe_graph expose_recurrent_state(caffe_graph model, const vec<node_id>& layer_ids) {
  // Imports a copy whose outputs are the layers' `cont` bottoms, which have the shape [steps, streams].
  caffe_graph cont_graph = model;
  vec<port> cont_ports;
  for (const node_id id : layer_ids) cont_ports.push_back({.value = model[id].inputs[1]});
  cont_graph.set_outputs(std::move(cont_ports));
  const core_graph typed_graph = to_core<caffe_traits>(cont_graph, /*preserve_source_ops=*/true);

  name_pool port_names;
  for (const port& input : model.inputs()) port_names.reserve(input.name);
  for (const port& output : model.outputs()) port_names.reserve(output.name);
  for (size_t i = 0; i < layer_ids.size(); ++i) {
    const fact& cont = typed_graph[typed_graph.outputs()[i].value].known;
    if (cont.has_rank() && cont.rank() == 2 && cont.size(1).is_static() && !resets_every_stream(cont))
      add_state_ports(model, layer_ids[i], cont.size(1).value(), port_names);
  }
  model.compact();
  return model;
}

}  // namespace nnx::formats::caffe

namespace nnx {

/// Imports a Caffe graph into the core dialect, and turns the state of its recurrent layers into ports. With
/// `preserve_source_ops`, for a model that goes back to Caffe, those layers stay unchanged.
inline core_graph to_core(const caffe_graph& model, bool preserve_source_ops = false) {
  const vec<node_id> layer_ids = preserve_source_ops ? vec<node_id>() : formats::caffe::find_stateful_layers(model);
  return layer_ids.empty() ? to_core<caffe_traits>(model, preserve_source_ops)
                           : to_core<caffe_traits>(formats::caffe::expose_recurrent_state(model, layer_ids));
}

}  // namespace nnx

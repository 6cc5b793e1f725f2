#pragma once

#include <map>
#include <nnx/formats/common/serializer.hpp>
#include <nnx/formats/tflite/builtin_nodes.hpp>
#include <nnx/formats/tflite/write_metadata.hpp>
#include <nnx/formats/tflite/write_subgraph.hpp>

namespace nnx::formats::tflite {

/// Returns the shape of `x` as an int32 vector, which is a constant if the shape is static.
inline value_id add_shape(tflite_graph& scope, value_id x) {
  const tensor_type type = scope[x].known;
  if (type.is_static()) return add_i32_list(scope, type.sizes());
  const tensor_type shape_type{element_type::i32, type.has_rank() ? dims{type.rank()} : make_unknown_dims(1)};
  return add_builtin_op(scope, make_i32_shape_op(), {x}, shape_type);
}

/// Gives each output a separate tensor where it needs one. TFLite has no identity op, so the copy is a RESHAPE to the
/// same shape. `allow_direct` is passed to `separate_outputs`.
inline void copy_shared_outputs(tflite_graph& scope, bool allow_direct) {
  const node_id first_copy = scope.size();
  separate_outputs(scope, op("RESHAPE"), allow_direct);
  for (node_id id = first_copy, end = scope.size(); id < end; ++id) {
    const value_id original = scope[id].inputs[0];
    const value_id shape = add_shape(scope, original);
    scope[id].inputs.emplace_back();
    scope.set_input({id, 1}, shape);
    scope[id].op = make_data_movement_op("RESHAPE", scope[original.node].op.get_output_quantization(original.port));
  }
  scope.compact();
}

/// Removes the state outputs that equal their inputs, since those variables need no assignment.
inline void remove_identity_updates(tflite_graph& model) {
  std::map<std::string, value_id> inputs_by_name;
  for (const port& input : model.inputs()) inputs_by_name[input.name] = input.value;
  vec<port> outputs = model.outputs();
  outputs.erase_if([&](const port& output) {
    return !output.updated_input.empty() && inputs_by_name[output.updated_input] == output.value;
  });
  model.set_outputs(std::move(outputs));
}

/// For each of `ports` that is not state, the entry of `source_ports` with its name, updated for the conversion. A
/// port that the source file lacks gets empty details.
inline vec<port_details> match_ports(const tflite_graph& model, const vec<port>& ports,
                                     const vec<port_details>& source_ports) {
  std::multimap<std::string_view, const port_details*> unmatched;
  for (const port_details& candidate : source_ports) unmatched.emplace(candidate.name, &candidate);
  vec<port_details> matches;
  for (const port& current : ports) {
    if (is_state_port(current)) continue;
    port_details& match = matches.emplace_back();
    const auto candidate = unmatched.lower_bound(current.name);
    if (candidate == unmatched.end() || candidate->first != current.name) continue;
    match = *unmatched.extract(candidate).mapped();
    const auto permutation = model.info.permutations.find(current.name);
    if (permutation != model.info.permutations.end() && permutation->second.size() == match.default_shape.size())
      match.default_shape = permute(match.default_shape, permutation->second);
    const bool is_range_stale = match.type.element != model[current.value].known.element ||
                                model.info.preprocessed_inputs.contains(current.name);
    if (is_range_stale) match.min = match.max = {};
  }
  return matches;
}

/// Writes the TensorMap tables of a signature's inputs or outputs. A port without a key in the source file gets its
/// name as its key.
inline flat_offset write_tensor_maps(file_writer& file, vec<port> ports, const integers& tensor_indices,
                                     const vec<port_details>& details) {
  ports.erase_if(is_state_port);
  name_pool used_keys;
  for (const port_details& match : details) {
    for (const std::string& key : match.keys) used_keys.reserve(key);
  }
  vec<flat_offset> tensor_maps;
  for (size_t i = 0; i < ports.size(); ++i) {
    vec<std::string> keys = details[i].keys;
    if (keys.empty()) keys.push_back(used_keys.make_unique_name(ports[i].name));
    for (const std::string& key : keys) {
      tensor_maps.push_back(
          file.add_table({{tensor_map_slot::name, file.add_string(key)},
                          {tensor_map_slot::tensor_index, static_cast<std::uint32_t>(tensor_indices[i])}}));
    }
  }
  return file.add_table_vector(tensor_maps);
}

/// Writes `model` as subgraph `subgraph_index`, and returns its SignatureDef table.
inline flat_offset write_signature(tflite_graph model, const std::string& key, size_t subgraph_index,
                                   model_tables& tables, report& conversion_report) {
  const header* source_header = find_header(model.info);
  const vec<port_details> input_details =
      match_ports(model, model.inputs(), source_header != nullptr ? source_header->inputs : vec<port_details>());
  const vec<port_details> output_details =
      match_ports(model, model.outputs(), source_header != nullptr ? source_header->outputs : vec<port_details>());
  subgraph_writer writer(tables, static_cast<int64_t>(subgraph_index));
  // This precedes `assign_names`, which may rename a shared variable in only one signature.
  for (const port& input : model.inputs()) writer.variable_names.push_back(input.name);
  remove_identity_updates(model);
  for_each_graph(model, [&](tflite_graph& scope) { copy_shared_outputs(scope, /*allow_direct=*/&scope == &model); });
  conversion_report.renamed_ports.append(assign_names(model));
  conversion_report.target_ops += op_count(model);
  const auto attach_details = [&](vec<port> ports, const vec<port_details>& details) {
    ports.erase_if(is_state_port);
    for (size_t i = 0; i < ports.size(); ++i) writer.details_by_value.emplace(ports[i].value.key(), details[i]);
  };
  attach_details(model.inputs(), input_details);
  attach_details(model.outputs(), output_details);
  writer.write(model);
  file_writer& file = tables.file;
  return file.add_table(
      {{signature_slot::inputs, write_tensor_maps(file, model.inputs(), writer.input_indices, input_details)},
       {signature_slot::outputs, write_tensor_maps(file, model.outputs(), writer.output_indices, output_details)},
       {signature_slot::signature_key, file.add_string(key)},
       {signature_slot::subgraph_index, static_cast<std::uint32_t>(subgraph_index)}});
}

/// Writes a whole file. If it would exceed `max_inline_file_size` bytes, its buffers are stored by file offset.
inline void write_signatures(vec<tflite_graph> signatures, const destination& output, report& conversion_report,
                             size_t max_inline_file_size = max_flatbuffer_size) {
  for (const tflite_graph& model : signatures)
    note_unstored_content(model.info, find_header(model.info) != nullptr, tflite_traits::stores_metadata,
                          conversion_report);
  const destination guarded_output = protect_source(signatures.front().info, output, conversion_report);
  metadata_writer metadata(signatures, conversion_report);
  model_tables tables;
  file_writer& file = tables.file;
  file.max_inline_file_size = max_inline_file_size;
  file.deduplicates_buffers = signatures.size() > 1;
  tables.subgraphs.resize(signatures.size());
  conversion_report.target_ops = 0;
  conversion_report.weight_bytes = weight_bytes(signatures.front());
  const vec<std::string> keys = get_signature_keys(signatures);
  vec<flat_offset> signature_tables;
  for (size_t i = 0; i < signatures.size(); ++i)
    signature_tables.push_back(write_signature(std::move(signatures[i]), keys[i], i, tables, conversion_report));
  if (file.deduplicates_buffers) conversion_report.weight_bytes = file.get_buffer_byte_count();
  if (tables.initializer_index) subgraph_writer(tables, *tables.initializer_index).write_initializer();
  vec<file_writer::field> fields = metadata.write_fields(file, tables.op_versions, conversion_report);
  fields.append({{model_slot::version, schema_version},
                 {model_slot::operator_codes, file.add_table_vector(tables.operator_codes)},
                 {model_slot::subgraphs, file.add_table_vector(tables.subgraphs)},
                 {model_slot::signature_defs, file.add_table_vector(signature_tables)}});
  guarded_output.write([&](sink& stream) {
    const size_t model_size = file.write_file(fields, stream);
    metadata.write_associated_files(stream, model_size);
  });
}

inline void write_model(tflite_graph model, const destination& output, report& conversion_report,
                        size_t max_inline_file_size = max_flatbuffer_size) {
  write_signatures(make_signature_list(std::move(model)), output, conversion_report, max_inline_file_size);
}

}  // namespace nnx::formats::tflite

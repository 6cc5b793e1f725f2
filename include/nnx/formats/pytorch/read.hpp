#pragma once

#include <nnx/formats/pytorch/graph_reader.hpp>
#include <nnx/formats/pytorch/port_names.hpp>
#include <nnx/formats/pytorch/weights.hpp>

namespace nnx::formats::pytorch {

/// Reads the top-level graph of a program. Its signature says which inputs are weights and which outputs are updates.
class program_reader {
 public:
  program_reader(json::element graph_module, const weight_table& weights)
      : signature_(graph_module.at("signature")),
        weights_(&weights),
        namer_(graph_module),
        scope_(graph_module.at("graph"), state_.decoder) {}

  pytorch_graph read() && {
    read_inputs();
    reader_.read_nodes(scope_, 0);
    read_outputs();
    add_state_ports();
    model_.eliminate_dead_nodes();
    return std::move(model_);
  }

 private:
  struct named_tensor_id {
    std::string name;
    tensor_id id;
    /// The content before any write.
    value_id initial_content;
  };

  /// Returns the specs of the inputs or the outputs, of which there is one for each of `operands`.
  vec<json::element, 4> get_specs(std::string_view key, const vec<operand>& operands) const {
    vec<json::element, 4> specs = signature_.at(key).get_items();
    if (specs.size() != operands.size())
      fail("the signature has ", specs.size(), " ", key, "; the graph needs ", operands.size());
    return specs;
  }

  static size_t count_specs(const vec<json::element, 4>& specs, std::string_view kinds) {
    size_t count = 0;
    for (const json::element spec : specs) count += is_one_of(spec.get_variant().first, kinds) ? 1 : 0;
    return count;
  }

  void check_port_is_real(tensor_id id, std::string_view name) const {
    if (reader_.tensors.get_meta(id)->is_complex)
      fail("the port ", quote(name),
           " is complex; pass real tensors, with torch.view_as_real and torch.view_as_complex");
  }

  void read_inputs() {
    const vec<operand> inputs = decode_flat_operands(scope_.record["inputs"]);
    const vec<json::element, 4> specs = get_specs("input_specs", inputs);
    const vec<std::string> names = namer_.get_input_names();
    const bool has_names = names.size() == count_specs(specs, "user_input constant_input");
    for (size_t i = 0, position = 0; i < specs.size(); ++i) {
      const auto [kind, spec] = specs[i].get_variant();
      if (is_one_of(kind, "parameter buffer tensor_constant custom_obj")) {
        add_weight(inputs[i], spec.at(cat(kind, "_name")).get_string());
      } else if (is_one_of(kind, "user_input constant_input")) {
        const std::string name = has_names ? names[position++] : inputs[i].name;
        if (!inputs[i].name.empty()) {
          add_user_input(inputs[i], port_names_.make_unique_name(name));
        } else if (has_names && !inputs[i].is_none()) {
          model_.info.notes.push_back(cat("the argument ", quote(name),
                                          " is not a port, because the export fixed it to ", inputs[i].format_value()));
        }
      } else if (kind != "token") {
        fail("nnx does not support inputs of the kind ", quote(kind));
      } else if (!inputs[i].name.empty()) {
        scope_.bind(inputs[i].name, reader_.resolve_operand(scope_, {}));
      }
    }
  }

  void add_user_input(const operand& input, const std::string& name) {
    const tensor_id id = reader_.add_input(scope_, input, name);
    check_port_is_real(id, name);
    user_inputs_.push_back({name, id, reader_.tensors.read(id)});
  }

  void add_weight(const operand& input, const std::string& name) {
    const weight& entry = weights_->get_weight(name);
    const auto [tied, is_new] = weight_indices_.emplace(entry.get_identity(), stored_weights_.size());
    if (is_new) {
      const meta_ptr declared = scope_.decode_meta(input);
      if (!declared || !are_compatible(declared->get_graph_type(), entry.meta->get_graph_type()))
        fail("the weight ", quote(name), " is stored as ", entry.meta->get_graph_type(),
             ", but the graph declares another type");
      const value_id content = model_.add_constant(weights_->read_tensor(name), name);
      stored_weights_.push_back({name, reader_.tensors.add_owner(content, declared), content});
      if (!entry.meta->layout->sizes.contains(0)) ++view_counts_[entry.path];
    }
    const tensor_id id = stored_weights_[tied->second].id;
    weight_ids_[name] = id;
    scope_.bind(input.name, id);
  }

  void read_outputs() {
    const vec<operand> outputs = decode_flat_operands(scope_.record["outputs"]);
    const vec<json::element, 4> specs = get_specs("output_specs", outputs);
    vec<std::string> names = namer_.get_output_names();
    if (names.size() != count_specs(specs, "user_output loss_output")) names = vec<std::string>(specs.size());
    vec<std::pair<std::string, operand>> results;
    for (size_t i = 0, position = 0; i < specs.size(); ++i) {
      const auto [kind, spec] = specs[i].get_variant();
      if (is_one_of(kind, "user_output loss_output")) {
        const std::string& name = names[position++];
        if (!outputs[i].is_none()) results.emplace_back(name, outputs[i]);
      } else if (is_one_of(kind, "gradient_to_parameter gradient_to_user_input")) {
        results.emplace_back(
            spec.at(cat(kind.substr(std::string_view("gradient_to_").size()), "_name")).get_string() + "_grad",
            outputs[i]);
      } else if (is_one_of(kind, "buffer_mutation parameter_mutation")) {
        const std::string name = spec.at(cat(kind.substr(0, kind.find('_')), "_name")).get_string();
        if (!weight_ids_.contains(name)) fail("the program updates ", quote(name), ", which is not one of its weights");
        final_contents_[weight_ids_[name]] = reader_.tensors.read(reader_.resolve_operand(scope_, outputs[i]));
      } else if (kind == "user_input_mutation") {
        final_contents_[scope_.get_tensor_id(spec.at("user_input_name").get_string())] =
            reader_.tensors.read(reader_.resolve_operand(scope_, outputs[i]));
      } else if (kind != "token") {
        fail("nnx does not support outputs of the kind ", quote(kind));
      }
    }
    for (size_t i = 0; i < results.size(); ++i) {
      const auto& [name, result] = results[i];
      const std::string default_name = results.size() == 1 ? "output" : cat("output_", i);
      const tensor_id id = reader_.resolve_operand(scope_, result);
      model_.add_output({port_names_.make_unique_name(name.empty() ? default_name : name), reader_.tensors.read(id),
                         reader_.tensors.get_meta(id)->get_graph_type()});
      check_port_is_real(id, model_.outputs().back().name);
    }
  }

  /// The content of an input or a weight after the call, or no value if the program does not update it.
  value_id find_final_content(tensor_id id) {
    if (final_contents_.contains(id)) return final_contents_[id];
    return reader_.tensors.is_written(id) ? reader_.tensors.read(id) : value_id();
  }

  void add_state_ports() {
    for (const named_tensor_id& input : user_inputs_) {
      if (find_final_content(input.id))
        model_.info.omitted_content.push_back(cat("the in-place update of the input ", quote(input.name),
                                                  ", which the caller sees only if forward returns it"));
    }
    vec<std::pair<value_id, value_id>> replacements;
    for (const named_tensor_id& state : stored_weights_) {
      const value_id next_content = find_final_content(state.id);
      if (!next_content) continue;
      if (view_counts_[weights_->get_weight(state.name).path] > 1)
        fail("the program updates ", quote(state.name),
             ", which shares its storage with another weight; clone() it when it is registered");
      const tensor initial_value = model_[state.initial_content].known.constant;
      const tensor_type type = fact(initial_value).type();
      const std::string name = port_names_.make_unique_name(state.name);
      model_.add_output({port_names_.make_unique_name(name + "_next"), next_content, type, {}, name});
      replacements.emplace_back(state.initial_content, model_.add_input(name, type));
      model_.input(model_.inputs().size() - 1).initial_value = initial_value;
    }
    // This comes last, because the next content of one state may be the initial content of another.
    for (const auto& [constant, input] : replacements) model_.replace_uses(constant, input);
  }

  json::element signature_;
  const weight_table* weights_;
  port_namer namer_;
  program_state state_;
  name_scope scope_;
  pytorch_graph model_;
  graph_reader reader_{model_, state_};
  name_pool port_names_;
  vec<named_tensor_id> user_inputs_;
  /// One entry for each set of tied weights, and its index by `weight::get_identity`.
  vec<named_tensor_id> stored_weights_;
  std::map<std::string, size_t> weight_indices_;
  std::map<std::string, tensor_id> weight_ids_;
  /// The number of distinct weights in each storage, by its path.
  std::map<std::string, size_t> view_counts_;
  /// The updates that a program without in-place ops returns as outputs.
  std::map<tensor_id, value_id> final_contents_;
};

/// PyTorch checks the range of each dynamic dimension when it runs the program, which no target does.
inline void note_dimension_ranges(json::element constraints, pytorch_graph& model) {
  // The export assumes that a dynamic size is at least 2, but accepts 0 and 1 at run time.
  constexpr int64_t default_minimum = 2;
  std::map<std::string, json::element> ranges;
  for (const auto& [symbol, range] : constraints.get_members()) ranges.emplace(symbol, range);
  for (const port& input : model.inputs()) {
    for (const dim& size : input.declared_type.shape()) {
      const auto entry = ranges.extract(size.get_label());
      if (!entry) continue;
      const json::element maximum = entry.mapped()["max_val"];
      const int64_t minimum = entry.mapped()["min_val"] ? entry.mapped()["min_val"].get_int() : 0;
      if (minimum <= default_minimum && !maximum) continue;
      model.info.notes.push_back(cat("the export is valid for sizes from ", minimum,
                                     maximum ? cat(" to ", maximum.get_int()) : " on", " of the dimension ", size,
                                     " of ", quote(input.name), "; the result does not check that"));
    }
  }
}

/// Returns the name of the program to read, and lists the others in `omitted_content`.
inline std::string select_program(const pt2_archive& archive, std::string_view requested_name,
                                  vec<std::string>& omitted_content) {
  vec<std::string> names;
  for (const std::string& file_name : archive.list_files("models/")) {
    if (file_name.ends_with(".json") && !file_name.starts_with("._"))
      names.push_back(file_name.substr(0, file_name.rfind('.')));
  }
  if (names.empty() && !archive.list_files("data/aotinductor/").empty())
    fail("it is an AOTInductor package, which holds compiled code and no graph; save the program with ",
         torch_export_call);
  if (names.empty()) fail("the archive has no program in 'models/'; save one with ", torch_export_call);
  std::string name(requested_name);
  if (name.empty()) name = names.contains("model") ? "model" : names[0];
  if (!names.contains(name)) fail("it has no program ", quote(name), "; its programs are ", join(names, ", "));
  for (const std::string& other : names) {
    if (other != name) omitted_content.push_back(cat("the program ", quote(other), " (--signature selects it)"));
  }
  return name;
}

inline pytorch_graph read_model(const source& input, std::string_view requested_name) {
  const pt2_archive archive(input);
  vec<std::string> omitted_content;
  const std::string name = select_program(archive, requested_name, omitted_content);
  const blob& text = archive.get_file(cat("models/", name, ".json"));
  const json::document document(text.text());
  const json::element program = document.root();
  if (const int64_t major = program.at("schema_version").at("major").get_int(); major != schema_major_version) {
    fail("its schema has the major version ", major, ", and nnx reads version ", schema_major_version,
         major > schema_major_version ? "; update nnx, or export the model with an older PyTorch"
                                      : "; export the model again with a current PyTorch");
  }
  const weight_table weights(archive, name);
  pytorch_graph model = program_reader(program.at("graph_module"), weights).read();
  note_dimension_ranges(program["range_constraints"], model);
  text.release_pages();
  for (const std::string& path : archive.list_files("extra/"))
    omitted_content.push_back(cat("the extra file ", quote(path)));
  model.info.omitted_content.append(omitted_content);
  model.info.name = name;
  // The export has evaluated all Python code that depends on the static sizes.
  model.info.sizes_are_folded = true;
  return model;
}

}  // namespace nnx::formats::pytorch

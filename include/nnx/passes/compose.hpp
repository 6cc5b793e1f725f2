#pragma once

#include <nnx/ops/elementwise.hpp>
#include <nnx/ops/foreign.hpp>
#include <nnx/passes/set_shapes.hpp>

namespace nnx {
namespace detail {

/// Clones two models into one graph.
class model_composer {
 public:
  model_composer(const core_graph& first, const core_graph& second, vec<port_connection> connections,
                 report& conversion_report)
      : first_(first), second_(second), connections_(std::move(connections)), report_(conversion_report) {}

  core_graph run() {
    if (connections_.empty()) connections_.push_back(find_only_connection());
    values first_inputs;
    for (const port& input : first_.inputs())
      first_inputs.push_back(add_input(input, input.name, first_[input.value].known));
    const values first_outputs = clone_into(builder_, first_, first_inputs);
    for (size_t i = 0; i < first_outputs.size(); ++i) {
      const port& output = first_.outputs()[i];
      if (output.updated_input.empty() && std::ranges::contains(connections_, output.name, &port_connection::from))
        continue;
      used_names_.reserve(output.name);
      result_.add_output({output.name, first_outputs[i].id(), output.declared_type, {}, output.updated_input});
    }
    values second_inputs(second_.inputs().size());
    for (const port_connection& connection : connections_) {
      const size_t index = find_input_index(second_.inputs(), connection.to);
      if (second_inputs[index]) fail("the input ", quote(connection.to), " of the second model is connected twice");
      second_inputs[index] =
          connect(find_source(connection.from, first_inputs, first_outputs), second_.inputs()[index], connection);
    }
    std::map<std::string, std::string> input_names;
    for (size_t i = 0; i < second_inputs.size(); ++i) {
      const port& input = second_.inputs()[i];
      if (second_inputs[i]) continue;
      input_names[input.name] = choose_name(input.name);
      second_inputs[i] = add_input(input, input_names[input.name], translate_dims(second_[input.value].known));
    }
    const values second_outputs = clone_into(builder_, second_, second_inputs);
    for (size_t i = 0; i < second_outputs.size(); ++i) {
      const port& output = second_.outputs()[i];
      result_.add_output({choose_name(output.name), second_outputs[i].id(), {}, {}, input_names[output.updated_input]});
    }
    merge_infos();
    result_.eliminate_dead_nodes();
    return std::move(result_);
  }

 private:
  static vec<std::string> list_plain_ports(const vec<port>& ports) {
    vec<std::string> names;
    for (const port& current : ports) {
      if (!is_state_port(current)) names.push_back(current.name);
    }
    return names;
  }

  port_connection find_only_connection() const {
    const vec<std::string> outputs = list_plain_ports(first_.outputs());
    const vec<std::string> inputs = list_plain_ports(second_.inputs());
    if (outputs.size() != 1 || inputs.size() != 1) {
      fail("the first model has the outputs ", join_quoted(outputs), ", and the second the inputs ",
           join_quoted(inputs), "; pair them with --connect OUTPUT=INPUT");
    }
    return {outputs[0], inputs[0]};
  }

  value add_input(const port& original, const std::string& name, const tensor_type& type) {
    used_names_.reserve(name);
    const value input = builder_.input(name, type);
    result_.input(result_.inputs().size() - 1).initial_value = original.initial_value;
    return input;
  }

  value find_source(const std::string& name, const values& inputs, const values& outputs) const {
    vec<std::string_view> names;
    for (const port& output : first_.outputs()) names.emplace_back(output.name);
    for (const port& input : first_.inputs()) names.emplace_back(input.name);
    const size_t index = std::ranges::find(names, name) - names.begin();
    if (index == names.size()) fail("the first model has no port named ", quote(name), suggest_names(name, names));
    return index < outputs.size() ? outputs[index] : inputs[index - outputs.size()];
  }

  /// A static size of the second model may be in its constants, so it needs the same static size.
  value connect(value x, const port& input, const port_connection& connection) {
    const tensor_type& type = second_[input.value].known;
    bool fits = is_lossless_cast(type.element, x.element()) && type.kind == x.known().kind &&
                are_compatible({{}, type.optional_shape}, x.known());
    for (int64_t axis = 0; fits && type.has_rank() && axis < type.rank(); ++axis) {
      fits = x.known().has_rank() && (!type.size(axis).is_static() || x.size(axis).is_static());
      if (fits && !type.size(axis).is_static()) bindings_.emplace_back(type.size(axis), x.size(axis));
    }
    if (!fits || input.initial_value) {
      fail("cannot connect ", quote(connection.from), " (", x.known().type(), ") to ",
           input.initial_value ? "the state " : "", quote(connection.to), " (", type, ")",
           fits ? "" : "; --shape and --type change the inputs of either model");
    }
    return cast_to(x, type.element);
  }

  /// A dimension of the second model follows a connected input. Otherwise it is independent of the first model's.
  tensor_type translate_dims(tensor_type type) const {
    for (int64_t axis = 0; type.has_rank() && axis < type.rank(); ++axis) {
      dim& size = (*type.optional_shape)[axis];
      const auto* binding = std::ranges::find(bindings_, size, &std::pair<dim, dim>::first);
      const auto has_size = [&](const port& input) {
        return first_[input.value].known.optional_shape.value_or(dims()).contains(size);
      };
      if (binding != bindings_.end()) {
        size = binding->second;
      } else if (!size.is_static() && std::ranges::any_of(first_.inputs(), has_size)) {
        size = dim::symbol(size.get_label() + "_2");
      }
    }
    return type;
  }

  std::string choose_name(const std::string& name) {
    std::string unique_name = used_names_.make_unique_name(name);
    if (unique_name != name) report_.renamed_ports.push_back({name, name, unique_name});
    return unique_name;
  }

  static bool has_foreign_op(const core_graph& model) {
    bool is_found = false;
    for_each_graph(model, [&](const core_graph& scope) {
      for (const node_id id : scope.ops()) is_found |= scope[id].op.as<ops::foreign>() != nullptr;
    });
    return is_found;
  }

  /// What only a format can store describes one model, and is kept only for an op that nnx does not know.
  void merge_infos() {
    model_info& info = result_.info;
    info.name = first_.info.name;
    info.description = first_.info.description;
    info.sizes_are_folded = info.is_extracted = true;
    for (const core_graph* model : {&first_, &second_}) {
      for (const auto& entry : model->info.metadata) {
        if (info.metadata.contains(entry)) continue;
        if (std::ranges::contains(info.metadata, entry.first, &std::pair<std::string, std::string>::first)) {
          info.omitted_content.push_back("the second model's metadata " + quote(entry.first));
        } else {
          info.metadata.push_back(entry);
        }
      }
      info.files.append(model->info.files);
      info.notes.append(model->info.notes);
      info.omitted_content.append(model->info.omitted_content);
      info.omitted_content.append(model->info.native_content);
      if (!has_foreign_op(*model)) continue;
      require(info.native_format.empty(), "both models have ops that nnx does not know; at most one may");
      info.native_format = model->info.native_format;
      info.native_data = model->info.native_data;
    }
    if (info.description.empty()) info.description = second_.info.description;
    if (!second_.info.description.empty() && info.description != second_.info.description)
      info.omitted_content.emplace_back("the second model's description");
  }

  const core_graph& first_;
  const core_graph& second_;
  vec<port_connection> connections_;
  report& report_;
  core_graph result_;
  builder builder_{result_};
  name_pool used_names_;
  /// The dynamic dimensions of the connected inputs, and the first model's dimensions that they get.
  vec<std::pair<dim, dim>> bindings_;
};

}  // namespace detail

/// Joins two models. Each connection feeds an input of `second` from an output or an input of `first`; it may be
/// omitted if there is only one of each. The result has the ports that are not connected, those of `first` first. A
/// port of `second` whose name is taken gets a suffix, which `conversion_report` records.
inline core_graph compose(const core_graph& first, const core_graph& second, const vec<port_connection>& connections,
                          report& conversion_report) {
  return detail::model_composer(first, second, connections, conversion_report).run();
}

}  // namespace nnx

#pragma once

#include <nnx/graph/names.hpp>
#include <nnx/graph/port_options.hpp>
#include <nnx/passes/signatures.hpp>

namespace nnx {

/// Renames inputs and outputs, all at once, so that two can swap names: `rename_ports{{{"input.1", "image"}}}`.
struct rename_ports {
  using dialect = core_traits;
  static constexpr std::string_view name = "rename_ports";
  static constexpr bool is_required_for_every_signature = true;
  /// The new names.
  vec<port_rename> renames{};

  /// Returns the pass with only the names that apply to the signature at `index`.
  rename_ports for_signature(const vec<core_graph>& signatures, size_t index) const {
    rename_ports result = *this;
    result.renames.erase_if(
        [&](const port_rename& entry) { return !detail::is_port_of_signature(entry.from, signatures, index); });
    return result;
  }

  /// The name that the port `port_name` has after this pass.
  std::string get_new_name(const std::string& port_name) const {
    const port_rename* entry = std::ranges::find(renames, port_name, &port_rename::from);
    return entry != renames.end() ? entry->to : port_name;
  }

  void operator()(core_graph& model, report& conversion_report) const {
    vec<port*> ports;
    for (size_t i = 0; i < model.inputs().size(); ++i) ports.push_back(&model.input(i));
    for (size_t i = 0; i < model.outputs().size(); ++i) ports.push_back(&model.output(i));
    check_names(ports);
    // An intermediate tensor gives up its name to a port.
    for (const node_id id : model.nodes()) {
      for (output_slot& slot : model[id].outputs) {
        const bool is_renamed = std::ranges::contains(renames, slot.name, &port_rename::from);
        slot.name =
            !is_renamed && std::ranges::contains(renames, slot.name, &port_rename::to) ? "" : get_new_name(slot.name);
      }
    }
    for (port* current : ports) {
      current->name = get_new_name(current->name);
      current->updated_input = get_new_name(current->updated_input);
    }
    for (std::string& input_name : model.info.preprocessed_inputs) input_name = get_new_name(input_name);
    rename_keys(model.info.permutations);
    rename_keys(conversion_report.port_scales);
  }

 private:
  void check_names(const vec<port*>& ports) const {
    vec<std::string_view> names;
    for (const port* current : ports) names.emplace_back(current->name);
    for (const port_rename& entry : renames) {
      if (!names.contains(entry.from))
        fail("the model has no port named ", quote(entry.from), detail::suggest_names(entry.from, names));
      if (entry.to.empty() || get_new_name(entry.from) != entry.to)
        fail("the port ", quote(entry.from), " needs exactly one new name that is not empty");
      for (const port* other : ports) {
        if (other->name != entry.from && get_new_name(other->name) == entry.to)
          fail("cannot rename ", quote(entry.from), " to ", quote(entry.to), ", because the port ", quote(other->name),
               " would have the same name");
      }
    }
  }

  template <class T>
  void rename_keys(std::map<std::string, T>& entries) const {
    for (auto& [key, content] : std::exchange(entries, {})) entries[get_new_name(key)] = std::move(content);
  }
};

}  // namespace nnx

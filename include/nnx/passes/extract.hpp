#pragma once

#include <nnx/graph/names.hpp>
#include <nnx/passes/pass.hpp>

namespace nnx {

/// Extracts the subgraph between named tensors, which become its ports in the listed order.
struct extract {
  using dialect = any_dialect;
  static constexpr std::string_view name = "extract";
  /// The tensors that become inputs. Inputs of the model that the subgraph still needs follow them.
  vec<std::string> inputs{};
  /// The tensors that become outputs. If empty, the model's outputs are kept.
  vec<std::string> outputs{};

  /// Returns the pass for the signature at `index`. An extracted subgraph has only the first signature.
  template <class Traits>
  std::optional<extract> for_signature(const vec<graph<Traits>>& /*signatures*/, size_t index) const {
    return index == 0 || (inputs.empty() && outputs.empty()) ? std::optional(*this) : std::nullopt;
  }

  template <class Traits>
  void operator()(graph<Traits>& model) const {
    if (inputs.empty() && outputs.empty()) return;
    const value_ids original_port_values = get_port_values(model);
    const vec<port> original_inputs = model.inputs();
    const facts types = infer_port_types(model);
    vec<port> new_outputs = outputs.empty() ? model.outputs() : vec<port>();
    for (size_t i = 0; i < outputs.size(); ++i) {
      check_unique(outputs, outputs[i]);
      const port* existing = std::ranges::find(model.outputs(), outputs[i], &port::name);
      const port output{outputs[i], find_value(model, outputs[i]), types[inputs.size() + i]};
      new_outputs.push_back(existing != model.outputs().end() ? *existing : output);
    }
    value_ids input_values;
    for (const std::string& input_name : inputs) input_values.push_back(find_value(model, input_name));
    model.set_outputs(std::move(new_outputs));
    vec<port> new_inputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      check_unique(inputs, inputs[i]);
      const port* existing = std::ranges::find(original_inputs, input_values[i], &port::value);
      if (existing == original_inputs.end()) {
        model[input_values[i]].name.clear();
        model.replace_uses(input_values[i], model.add_input(inputs[i], types[i]));
      }
      new_inputs.push_back(existing != original_inputs.end() ? *existing : model.inputs().back());
    }
    for (node_id id = model.size(); id-- > 0;) model.erase_with_dead_producers(id);
    for (const port& input : original_inputs) {
      if (model[input.value].use_count > 0 && !input_values.contains(input.value)) new_inputs.push_back(input);
    }
    model.set_inputs(std::move(new_inputs));
    model.info.is_extracted |= get_port_values(model) != original_port_values;
    model.compact();
  }

 private:
  static void check_unique(const vec<std::string>& names, const std::string& tensor_name) {
    if (const auto count = std::ranges::count(names, tensor_name); count > 1)
      fail("extract: the tensor ", quote(tensor_name), " is listed ", count, " times; expected once");
  }

  template <class Traits>
  static value_ids get_port_values(const graph<Traits>& model) {
    value_ids port_values;
    for (const port& input : model.inputs()) port_values.push_back(input.value);
    for (const port& output : model.outputs()) port_values.push_back(output.value);
    return port_values;
  }

  /// The types of `inputs`, followed by those of `outputs`. A file rarely declares the type of an intermediate tensor,
  /// so a graph of a format's dialect is copied and imported to infer them.
  template <class Traits>
  facts infer_port_types(const graph<Traits>& model) const {
    vec<std::string> names = inputs;
    names.append(outputs);
    facts types;
    for (const std::string& tensor_name : names) types.emplace_back(model[find_value(model, tensor_name)].known.type());
    if constexpr (std::is_same_v<Traits, core_traits>) {
      for (const std::string& input_name : inputs) {
        const fact& info = model[find_value(model, input_name)].known;
        if (info.constant || info.symbolic_elements)
          fail("cannot cut at ", quote(input_name), ", whose value was folded; put extract right after the reader");
      }
    } else {
      graph<Traits> copy = model;
      vec<port> ports;
      for (const std::string& tensor_name : names) ports.push_back({tensor_name, find_value(copy, tensor_name)});
      copy.set_outputs(std::move(ports));
      const core_graph imported = to_core(copy);
      for (size_t i = 0; i < types.size(); ++i) {
        fact inferred = imported[imported.outputs()[i].value].known.type();
        if (are_compatible(inferred, types[i])) inferred.refine(types[i]);
        // An expression over the dimensions of the original inputs has no meaning in the subgraph.
        for (int64_t axis = 0; inferred.has_rank() && axis < inferred.rank(); ++axis) {
          dim& size = (*inferred.optional_shape)[axis];
          if (!size.is_static() && !size.is_symbol()) size = dim::unknown();
        }
        types[i] = inferred;
      }
    }
    return types;
  }
};

}  // namespace nnx

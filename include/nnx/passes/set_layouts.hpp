#pragma once

#include <nnx/analysis/permutations.hpp>
#include <nnx/graph/names.hpp>
#include <nnx/graph/port_options.hpp>
#include <nnx/ops/all.hpp>
#include <nnx/passes/signatures.hpp>
#include <unordered_set>

namespace nnx {

namespace detail {

enum class port_direction : std::uint8_t { input, output };

/// Whether an op treats axis 1 of its first input and of its output as channels.
inline bool has_channels_first(const op& operation) {
  return operation.as<ops::conv>() != nullptr || operation.as<ops::conv_transpose>() != nullptr ||
         operation.as<ops::max_pool>() != nullptr || operation.as<ops::average_pool>() != nullptr ||
         operation.as<ops::batch_norm>() != nullptr || operation.as<ops::instance_norm>() != nullptr ||
         operation.as<ops::depth_to_space>() != nullptr || operation.as<ops::space_to_depth>() != nullptr ||
         operation.as<ops::local_response_norm>() != nullptr;
}

/// The axis of a port that the nearest layout-dependent op treats as channels. The search is breadth-first, forward
/// from an input or backward from an output, through ops that preserve the rank.
inline std::optional<int64_t> find_channel_axis(const core_graph& model, value_id start, port_direction direction) {
  const bool is_forward = direction == port_direction::input;
  const fact& type = model[start].known;
  if (!type.has_rank() || type.rank() < 3) return std::nullopt;
  // Each entry is a value, and the axis of the port that each of its axes corresponds to.
  vec<std::pair<value_id, integers>> queue{{start, make_index_range(0, type.rank())}};
  std::unordered_set<std::uint64_t> visited_nodes;
  for (size_t next = 0; next < queue.size(); ++next) {
    const auto [id, port_axes] = queue[next];
    for (const use edge : is_forward ? model.get_uses(id) : vec<use>{{id.node, 0}}) {
      const core_node& node = model[edge.node];
      if (node.kind != role::op || !visited_nodes.insert(edge.node).second) continue;
      if (has_channels_first(node.op) && edge.input == 0) return port_axes[1];
      const auto* transpose = node.op.as<ops::transpose>();
      const bool preserves_rank = node.op.kind() == op_kind::elementwise || node.op.as<ops::resize>() != nullptr ||
                                  transpose != nullptr ||
                                  node.op.get_reduced_axes(get_operands(model, node)) == integers();
      if (!preserves_rank) continue;
      for (const value_id neighbor : is_forward ? value_ids{{edge.node, 0}} : node.inputs) {
        if (!neighbor || !model[neighbor].known.has_rank() || model[neighbor].known.rank() != type.rank()) continue;
        integers axes = port_axes;
        if (transpose != nullptr)
          axes = permute(axes, is_forward ? transpose->permutation : invert_permutation(transpose->permutation));
        queue.emplace_back(neighbor, std::move(axes));
      }
    }
  }
  return std::nullopt;
}

}  // namespace detail

/// Changes ports between channels-first and channels-last layout. The current layout of a port is determined from the
/// ops that use it, never from its shape. If that fails for a named port, it is assumed to have the opposite layout.
struct set_layouts {
  using dialect = core_traits;
  static constexpr std::string_view name = "set_layouts";
  static constexpr bool needs_core_ops = true;
  /// The requested layouts. An entry with a port's name takes precedence over an entry without a name.
  vec<port_layout> layouts{};

  /// Returns the pass with only the layouts that apply to the signature at `index`.
  set_layouts for_signature(const vec<core_graph>& signatures, size_t index) const {
    set_layouts result = *this;
    result.layouts.erase_if([&](const port_layout& layout) {
      return !layout.name.empty() && !detail::is_port_of_signature(layout.name, signatures, index);
    });
    return result;
  }

  void operator()(core_graph& model) const {
    if (layouts.empty()) return;
    check_port_names(model);
    builder build(model);
    vec<port> inputs = model.inputs();
    vec<port> outputs = model.outputs();
    for (port& output : outputs) {
      const integers permutation = compute_permutation(model, output, detail::port_direction::output);
      if (permutation.empty()) continue;
      if (model[output.value].name == output.name && model[output.value.node].kind == role::op)
        model[output.value].name.clear();
      output.value = make_transpose({build, output.value}, permutation).id();
      output.declared_type = model[output.value].known;
      model.info.note_permutation(output.name, permutation);
    }
    model.set_outputs(std::move(outputs));
    for (port& input : inputs) {
      const integers permutation = compute_permutation(model, input, detail::port_direction::input);
      if (permutation.empty()) continue;
      const fact& original = model[input.value].known;
      input.declared_type = {original.element, detail::permute(original.shape(), permutation)};
      const value new_input = build.input(input.name, input.declared_type);
      model.replace_uses(input.value, make_transpose(new_input, detail::invert_permutation(permutation)).id());
      input.value = new_input.id();
      model.info.note_permutation(input.name, permutation);
    }
    model.set_inputs(std::move(inputs));
    model.compact();
  }

 private:
  void check_port_names(const core_graph& model) const {
    vec<std::string_view> port_names;
    for (const port& input : model.inputs()) port_names.emplace_back(input.name);
    for (const port& output : model.outputs()) port_names.emplace_back(output.name);
    for (const port_layout& layout : layouts) {
      if (!layout.name.empty() && !port_names.contains(layout.name))
        fail("the model has no port named ", quote(layout.name), detail::suggest_names(layout.name, port_names));
    }
  }

  /// The permutation from a port's current layout to the requested one. Empty if the port does not change.
  integers compute_permutation(const core_graph& model, const port& model_port,
                               detail::port_direction direction) const {
    const port_layout* layout = std::ranges::find(layouts, model_port.name, &port_layout::name);
    const bool is_named = layout != layouts.end();
    if (!is_named) layout = std::ranges::find(layouts, std::string(), &port_layout::name);
    if (layout == layouts.end()) return {};
    const fact& type = model[model_port.value].known;
    if (detail::is_state_port(model_port)) {
      if (is_named) fail("cannot change the layout of the port ", quote(model_port.name), ", because it is state");
      return {};
    }
    if (!type.has_rank() || type.rank() < 3) {
      if (!is_named) return {};
      fail("cannot change the layout of the port ", quote(model_port.name), ": its type is ", type.type(),
           "; expected a rank of at least 3");
    }
    const std::optional<int64_t> channel_axis = detail::find_channel_axis(model, model_port.value, direction);
    if (!is_named && !channel_axis) return {};
    const int64_t requested_axis = layout->channels_last ? type.rank() - 1 : 1;
    const int64_t current_axis = channel_axis.value_or(type.rank() - requested_axis);
    if (current_axis == requested_axis) return {};
    integers permutation = detail::make_index_range(0, type.rank());
    permutation.erase(permutation.begin() + current_axis);
    permutation.insert(permutation.begin() + requested_axis, current_axis);
    return permutation;
  }
};

}  // namespace nnx

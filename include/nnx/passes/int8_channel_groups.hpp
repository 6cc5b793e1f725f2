#pragma once

#include <nnx/passes/int8_plan.hpp>
#include <unordered_set>

namespace nnx::detail {

/// Tensors whose channels can be multiplied by common positive factors, which the layers that read them divide out.
struct channel_group {
  int64_t axis = 0;
  value_ids members{};
  /// The layers and normalizations that absorb the factors. Without any, a new op multiplies the only member.
  vec<node_id> producers{};
  vec<node_id> consumers{};
};

/// Finds the disjoint channel groups at the inputs of a plan's layers.
class channel_group_finder {
 public:
  explicit channel_group_finder(const int8_plan& plan) : plan_(plan), model_(plan.get_model()) {}

  vec<channel_group> find_groups() {
    vec<channel_group> groups;
    std::unordered_set<std::uint64_t> assigned_values;
    for (const node_id id : model_.ops()) {
      const std::optional<int8_layer> layer = plan_.find_adjustable_layer(id);
      if (!layer || layer->node[0].is_constant() || assigned_values.contains(layer->node[0].id().key())) continue;
      const value_id input = layer->node[0].id();
      channel_group group{layer->channel_axis, {input}};
      if (visited_values_.contains(input.key()) || !extend_group(group)) {
        // A new multiplication is cheap only where the tensor is float32 anyway.
        if (plan_.is_integer(input.node) || plan_.get_target().is_fully_integer) continue;
        group = {layer->channel_axis, {input}};
        for (const use consumer : model_.get_uses(input)) {
          if (is_layer_on_axis(consumer.node, group.axis)) group.consumers.push_back(consumer.node);
        }
      }
      for (const value_id member : group.members) assigned_values.insert(member.key());
      groups.push_back(std::move(group));
    }
    return groups;
  }

 private:
  /// Adds every tensor that must be scaled with the first member. Returns whether no other op would see the factors.
  bool extend_group(channel_group& group) {
    bool is_closed = true;
    std::unordered_set<std::uint64_t> member_keys{group.members[0].key()};
    const auto add_member = [&](value_id id) {
      if (!member_keys.insert(id.key()).second) return;
      // A tensor that an earlier search reached belongs to another axis's group.
      visited_values_.contains(id.key()) ? void(is_closed = false) : void(group.members.push_back(id));
    };
    for (size_t index = 0; index < group.members.size(); ++index) {
      const value_id member = group.members[index];
      if (is_layer_on_axis(member.node, group.axis) || is_scalable_norm(member.node, group.axis)) {
        group.producers.push_back(member.node);
      } else {
        const size_t input_count = count_scaled_inputs(member.node, group.axis);
        is_closed &= input_count != 0;
        for (size_t i = 0; i < input_count; ++i) add_member(model_[member.node].inputs[i]);
      }
      const vec<use> uses = model_.get_uses(member);
      is_closed &= uses.size() == model_[member].use_count;
      for (const use consumer : uses) {
        if (consumer.input == 0 && is_layer_on_axis(consumer.node, group.axis)) {
          group.consumers.push_back(consumer.node);
        } else if (consumer.input < count_scaled_inputs(consumer.node, group.axis)) {
          add_member({consumer.node, 0});
        } else {
          is_closed &= model_[consumer.node].op.as<ops::shape_of>() != nullptr;
        }
      }
    }
    visited_values_.merge(member_keys);
    return is_closed;
  }

  bool is_layer_on_axis(node_id id, int64_t axis) const {
    const std::optional<int8_layer> layer = plan_.find_adjustable_layer(id);
    return layer && layer->channel_axis == axis;
  }

  bool is_scalable_norm(node_id id, int64_t axis) const {
    if (model_[id].kind != role::op || !is_one_of(model_[id].op.name(), "layer_norm rms_norm")) return false;
    const node_call node = plan_.get_node(id);
    const auto is_channel_vector = [&](value x) {
      return x.is_constant() && x.shape() == dims{node.output().size(axis)};
    };
    return axis == node.output().rank() - 1 && is_channel_vector(node[1]) && (!node[2] || is_channel_vector(node[2]));
  }

  /// The number of leading inputs whose factors pass through to the output, or 0 if the op does not commute with them.
  size_t count_scaled_inputs(node_id id, int64_t axis) const {
    if (model_[id].kind != role::op || model_[id].outputs.size() != 1) return 0;
    const node_call node = plan_.get_node(id);
    const value y = node.output();
    const auto has_same_channels = [&](value x) {
      return x && !x.is_constant() && x.element() == element_type::f32 && x.known().has_rank() &&
             y.known().has_rank() && std::min(x.rank(), y.rank()) > axis && x.size(axis).is_static() &&
             x.size(axis) == y.size(axis);
    };
    if (!has_same_channels(node[0])) return 0;
    if (ops::add.made(y) || ops::sub.made(y))
      return has_same_channels(node[1]) && node[0].rank() == node[1].rank() ? 2 : 0;
    return commutes_with_factors(node, axis) ? 1 : 0;
  }

  static bool commutes_with_factors(const node_call& node, int64_t axis) {
    const auto is_after_channels = [&](int64_t other_axis) { return other_axis > axis; };
    if (const auto* reduce = node.as<ops::reduce>())
      return reduce->function == reducer::mean && std::ranges::all_of(reduce->axes, is_after_channels);
    // The factors never take a channel beyond the widest one, so an upper limit clips only what the quantized range
    // does.
    if (node.as<ops::clip>() != nullptr) return node[1].get_scalar() == 0 && (!node[2] || node[2].get_scalar() > 0);
    if (is_view(node.output())) return axis == 1 && node[0].size(0) == node.output().size(0);
    const std::string_view name = node.node().op.name();
    return is_one_of(name, "relu leaky_relu") || (axis == 1 && is_one_of(name, "max_pool average_pool"));
  }

  const int8_plan& plan_;
  const core_graph& model_;
  std::unordered_set<std::uint64_t> visited_values_;
};

}  // namespace nnx::detail

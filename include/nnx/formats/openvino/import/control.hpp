#pragma once

#include <nnx/formats/openvino/import/rule.hpp>

/// Import rules for If, Loop, TensorIterator and ReadValue.
namespace nnx::formats::openvino {

/// `arguments` has one element for each input of a body.
inline void require_bound_parameters(const values& arguments) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!arguments[i]) fail("port_map has no entry for body parameter ", i);
  }
}

inline values import_if(const source_node& node) {
  vec<core_graph> bodies(2);
  for (size_t i = 0; i < bodies.size(); ++i) {
    const port_map& map = node.op.port_maps[i];
    builder body(bodies[i]);
    values captures;
    for (const value& input : node.inputs()) captures.push_back(body.input({}, input.known()));
    values arguments(node.bodies()[i].inputs().size());
    for (const port_map_entry& entry : map.inputs) arguments[entry.internal_index] = captures[entry.external_index];
    require_bound_parameters(arguments);
    const values results = clone_into(body, node.bodies()[i], arguments, {.tolerate_type_errors = true});
    for (const port_map_entry& entry : map.outputs) body.output({}, results[entry.internal_index]);
    bodies[i].eliminate_dead_nodes();
  }
  values inputs{reshape_to_scalar(node[0])};
  inputs.append(node.inputs());
  return node.owner().add(ops::branch{}, inputs, std::move(bodies), node.size());
}

/// Imports Loop, whose first two inputs are an iteration count and a condition, and TensorIterator, which runs once for
/// each slice of its inputs.
class loop_importer {
 public:
  explicit loop_importer(const source_node& node)
      : node_(node), map_(node.op.port_maps[0]), body_(bodies_[0], folding::small, &node.owner()) {}

  values run() {
    const value iteration = body_.input({}, {element_type::i64, dims{}});
    const value condition = body_.input({}, {element_type::boolean, dims{}});
    const core_graph& source_body = node_.bodies()[0];
    values arguments(source_body.inputs().size());
    values inputs{make_iteration_limit(),
                  is_loop() ? reshape_to_scalar(node_[1]) : node_.owner().constant(tensor::scalar(true))};
    // The shape of a loop-carried value may change between iterations, so it is left to the loop's type inference.
    for (const port_map_entry& entry : map_.inputs) {
      if (!is_carried(entry)) continue;
      const value initial_value = inputs.push_back(node_[entry.external_index]);
      arguments[entry.internal_index] = body_.input({}, {initial_value.element(), std::nullopt});
      carried_outputs_.push_back(*entry.back_edge);
    }
    for (const port_map_entry& entry : map_.inputs) {
      const tensor_type& declared = source_body.inputs()[entry.internal_index].declared_type;
      if (!entry.has_external_port()) {
        arguments[entry.internal_index] =
            unsqueeze_to_rank(cast_to(iteration, declared.element), declared.has_rank() ? declared.rank() : 0);
      } else if (!is_carried(entry)) {
        const value input = node_[entry.external_index];
        arguments[entry.internal_index] =
            entry.slicing ? make_iteration_slice(input, *entry.slicing, iteration) : body_.capture(input);
      }
    }
    require_bound_parameters(arguments);
    add_body_outputs(clone_into(body_, source_body, arguments, {.tolerate_type_errors = true}), condition);
    inputs.append(body_.get_captures());
    bodies_[0].eliminate_dead_nodes();
    return make_layer_outputs(
        node_.owner().add(ops::loop{std::ssize(carried_outputs_)}, inputs, bodies_, body_.get_captures().size()));
  }

 private:
  bool is_loop() const { return node_.op.type == "Loop"; }

  static bool is_carried(const port_map_entry& input) {
    return input.back_edge && !input.slicing && input.has_external_port();
  }
  /// Whether the core loop stacks this output's values from all iterations.
  bool is_scan_output(const port_map_entry& output) const {
    return output.has_external_port() && (output.slicing || !carried_outputs_.contains(output.internal_index));
  }

  /// Declines unless the slices cover an axis of `size` elements exactly once.
  static void require_full_coverage(const slice_parameters& slicing, const dim& size) {
    const auto is_last = [&](int64_t bound) { return bound == -1 || size == bound || size - 1 == bound; };
    const auto [axis, start, end, stride, part_size] = slicing;
    const bool spans_axis = stride > 0 ? start == 0 && is_last(end) : is_last(start) && end == 0;
    if (!spans_axis || part_size < 1 || (stride != part_size && stride != -part_size)) {
      decline("port_map slices axis ", axis, " of size ", size, " with start=", start, ", end=", end,
              ", stride=", stride, " and part_size=", part_size,
              "; nnx supports only adjacent slices that cover the axis");
    }
  }

  /// Returns an absent value if there is no limit. A negative count of Loop means no limit.
  value make_iteration_limit() const {
    value limit;
    if (is_loop() && node_[0].get_scalar().value_or(0) >= 0) {
      limit = reshape_to_scalar(cast_to_i64(node_[0]));
      if (!limit.known().elements()[0].is_non_negative())
        limit = where(limit < 0, node_.owner().constant(tensor::scalar(slice_to_end)), limit);
    }
    for (const port_map_entry& entry : map_.inputs) {
      if (!entry.slicing) continue;
      const value input = node_[entry.external_index];
      require_full_coverage(*entry.slicing, input.size(entry.slicing->axis));
      const value slice_count = reshape_to_scalar(make_dim(input, entry.slicing->axis)) / entry.slicing->part_size;
      limit = limit ? ops::min(limit, slice_count) : slice_count;
    }
    if (!limit && !is_loop()) decline("port_map slices no input, so the iteration count is unknown");
    return limit;
  }

  value make_iteration_slice(value input, const slice_parameters& slicing, value iteration) {
    const value start = slicing.stride > 0 ? iteration * slicing.part_size
                                           : make_dim(input, slicing.axis) - (iteration + 1) * slicing.part_size;
    return make_gather(body_.capture(input), slicing.axis,
                       start + make_range(body_.make_i64_list({slicing.part_size})));
  }

  void add_body_outputs(const values& results, value condition) {
    for (const port_map_entry& entry : map_.outputs) {
      if (!entry.has_external_port()) condition = reshape_to_scalar(results[entry.internal_index]);
    }
    body_.output({}, condition);
    for (const int64_t index : carried_outputs_) body_.output({}, results[index]);
    for (const port_map_entry& entry : map_.outputs) {
      if (is_scan_output(entry)) body_.output({}, results[entry.internal_index]);
    }
  }

  /// `stack` has one slice for each iteration along axis 0. Concatenates them along `slicing.axis`.
  static value concatenate_iterations(value stack, const slice_parameters& slicing) {
    const int64_t axis = tensor_type::normalize_axis(slicing.axis, stack.rank() - 1);
    if (slicing.stride < 0) stack = make_reverse(stack, 0);
    if (stack.size(axis + 1) == 1) return move_axis(make_squeeze(stack, {axis + 1}), 0, axis);
    const value y = move_axis(stack, 0, axis);
    return make_dynamic_reshape(
        y, {make_shape(y, 0, axis), make_dim(y, axis) * make_dim(y, axis + 1), make_shape(y, axis + 2)});
  }

  values make_layer_outputs(const values& loop_results) const {
    values outputs;
    size_t scan_index = carried_outputs_.size();
    for (const port_map_entry& entry : map_.outputs) {
      if (is_scan_output(entry)) {
        const value stack = loop_results[scan_index++];
        outputs.push_back(entry.slicing ? concatenate_iterations(stack, *entry.slicing)
                                        : make_gather_item(stack, 0, -1));
      } else if (entry.has_external_port()) {
        outputs.push_back(
            loop_results[std::ranges::find(carried_outputs_, entry.internal_index) - carried_outputs_.begin()]);
      }
    }
    return outputs;
  }

  const source_node& node_;
  const port_map& map_;
  vec<core_graph> bodies_ = vec<core_graph>(1);
  builder body_;
  /// For each loop-carried value, the index of the body output that updates it.
  integers carried_outputs_;
};

inline values import_loop(const source_node& node) { return loop_importer(node).run(); }

/// The reader has appended the variable's input port to the layer's inputs. A model that is written as IR again
/// preserves the layer, and with it the computation of the initial value.
inline values import_read_value(const source_node& node) {
  node.set_preservation(preservation_policy::always);
  return {node[node.size() - 1]};
}

inline void add_control_imports(import_table& table) {
  table.add(
      {{"If", import_if}, {"Loop", import_loop}, {"TensorIterator", import_loop}, {"ReadValue", import_read_value}});
}

}  // namespace nnx::formats::openvino

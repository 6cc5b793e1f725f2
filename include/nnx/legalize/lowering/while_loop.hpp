#pragma once

#include <nnx/legalize/lowering/common.hpp>
#include <nnx/support/function_ref.hpp>

/// Lowers `ops::loop` to a while loop: a condition graph and a body graph over one list of state tensors.
namespace nnx::lowering {

/// Whether `body` has no sequence or optional values.
inline bool has_only_tensors(const core_graph& body) {
  for (const node_id id : body.nodes()) {
    for (const output_slot& output : body[id].outputs) {
      if (!output.known.is_tensor()) return false;
    }
  }
  return true;
}

inline void require_only_tensors(const core_graph& body) {
  if (!has_only_tensors(body)) decline("the target has no sequences or optionals");
}

/// Builds a while loop whose state is, in this order: the iteration index, the maximum iteration count, the condition,
/// the loop-carried values, the captures that are not constants, and two tensors for each scan output. Those two are
/// the flattened concatenation of its elements so far, and the shape of the last element.
class while_loop_builder {
 public:
  /// The iteration index and the maximum iteration count have the type `index_type`.
  explicit while_loop_builder(const node_call& node, element_type index_type = element_type::i64)
      : node_(node),
        index_type_(index_type),
        body_(node.bodies()[0]),
        carried_count_(node.as<ops::loop>()->carried_count) {}

  /// Returns the results of the core loop. `make_while(inputs, types, bodies)` and `make_target_reshape(x, sizes,
  /// type)` add the target's ops.
  values make_loop(function_ref<values(const values&, const facts&, vec<core_graph>)> make_while,
                   function_ref<value(value, value, const fact&)> make_target_reshape) {
    require_only_tensors(body_);
    const values initial_state = make_initial_state();
    const values state = make_while(initial_state, state_types_, {make_condition_graph(), make_body_graph()});
    const value iteration_count = state[iteration_slot];
    values results(state.begin() + first_carried_slot, state.begin() + first_carried_slot + carried_count_);
    for (size_t slot = first_scan_slot_; slot < state.size(); slot += 2) {
      const fact& type = node_.output(static_cast<std::uint32_t>(results.size())).known();
      const value elements = make_slice(state[slot], 0, 1, slice_to_end);
      if (type.is_static()) {
        results.push_back(make_reshape(elements, type.sizes()));
        continue;
      }
      const value sizes = make_size_list(node_.owner(), {make_reshape(cast_to_i64(iteration_count), {1}),
                                                         make_slice(state[slot + 1], 0, 1, slice_to_end)});
      results.push_back(make_target_reshape(elements, cast_to_i32(sizes), type));
    }
    return results;
  }

 private:
  /// Indices into the state.
  static constexpr size_t iteration_slot = 0;
  static constexpr size_t limit_slot = 1;
  static constexpr size_t condition_slot = 2;
  static constexpr size_t first_carried_slot = 3;
  /// The core loop's body takes the iteration index and the condition first, and returns the condition first.
  static constexpr size_t first_carried_input = 2;
  static constexpr size_t first_carried_output = 1;

  /// A constant capture is copied into the body, so that kernels can see that it is constant.
  bool is_constant_capture(size_t input_index) const {
    return input_index >= first_carried_input + carried_count_ &&
           node_.inputs_and_captures()[input_index].is_constant();
  }

  /// Also sets `state_types_` and `first_scan_slot_`.
  values make_initial_state() {
    builder& outer = node_.owner();
    const value max_iteration_count = node_[0];
    const value condition = node_[1];
    value limit =
        max_iteration_count ? reshape_to_scalar(max_iteration_count) : outer.constant(tensor::scalar(slice_to_end));
    if (index_type_ == element_type::i32) limit = cast_to_i32(clipped(limit, 0, INT32_MAX));
    values state{make_scalar_like(limit, 0), limit,
                 condition ? reshape_to_scalar(condition) : outer.constant(tensor::scalar(true))};
    for (const value& x : state) state_types_.push_back(x.known().type());
    for (size_t i = first_carried_input; i < body_.inputs().size(); ++i) {
      if (is_constant_capture(i)) continue;
      state.push_back(node_.inputs_and_captures()[i]);
      state_types_.push_back(body_[body_.inputs()[i].value].known.type());
    }
    first_scan_slot_ = state.size();
    for (size_t i = first_carried_output + carried_count_; i < body_.outputs().size(); ++i) {
      // Some kernels mishandle empty tensors, so the elements and the shape each start with one dummy entry.
      const fact& type = detail::get_output_info(body_, i);
      // The result has this initial shape if the loop runs zero times.
      integers shape{0};
      for (const dim& size : type.shape()) shape.push_back(size.is_static() ? size.value() : 0);
      state.append({make_reshape(outer.make_scalar(0, type.element), {1}), outer.make_i64_list(shape)});
      state_types_.append({{type.element, make_unknown_dims(1)}, state.back().known().type()});
    }
    return state;
  }

  values add_state_inputs(builder& build) const {
    values state;
    for (const fact& type : state_types_) state.push_back(build.input({}, type));
    return state;
  }

  core_graph make_condition_graph() const {
    core_graph result;
    builder build(result);
    const values state = add_state_inputs(build);
    build.output({}, ops::logical_and(state[iteration_slot] < state[limit_slot], state[condition_slot]));
    return result;
  }

  core_graph make_body_graph() const {
    core_graph result;
    builder build(result);
    values state = add_state_inputs(build);
    const value condition = state[condition_slot];
    const fact& condition_type = body_[body_.inputs()[1].value].known;
    values arguments{cast_to_i64(state[iteration_slot]),
                     condition_type.has_rank() ? unsqueeze_to_rank(condition, condition_type.rank()) : condition};
    size_t slot = first_carried_slot;
    for (size_t i = first_carried_input; i < body_.inputs().size(); ++i) {
      arguments.push_back(is_constant_capture(i) ? build.constant(node_.inputs_and_captures()[i].constant())
                                                 : state[slot++]);
    }
    const values outputs = clone_into(build, body_, arguments, {.tolerate_type_errors = true});
    state[iteration_slot] = state[iteration_slot] + 1;
    state[condition_slot] = reshape_to_scalar(outputs[0]);
    std::copy_n(outputs.begin() + first_carried_output, carried_count_, state.begin() + first_carried_slot);
    for (size_t i = first_carried_output + carried_count_; i < outputs.size(); ++i, slot += 2) {
      state[slot] = make_concat({state[slot], make_reshape(outputs[i], {-1})}, 0);
      state[slot + 1] = make_size_list(build, {0, make_shape(outputs[i])});
    }
    for (const value& x : state) build.output({}, x);
    result.eliminate_dead_nodes();
    return result;
  }

  const node_call& node_;
  element_type index_type_;
  const core_graph& body_;
  size_t carried_count_;
  facts state_types_;
  size_t first_scan_slot_ = 0;
};

}  // namespace nnx::lowering

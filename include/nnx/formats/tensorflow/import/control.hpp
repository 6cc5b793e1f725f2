#pragma once

#include <nnx/formats/tensorflow/import/lists.hpp>

namespace nnx::formats::tensorflow {

/// Imports a While as the core's loop. TensorFlow carries counters, limits and result lists as ordinary state. Here
/// they become the iteration index, the iteration count and scan outputs, so that shapes stay known and the loop can be
/// unrolled.
class loop_importer {
 public:
  explicit loop_importer(const source_node& node)
      : node_(node), outer_(node.owner()), initial_state_(node.inputs()), kinds_(node.size(), state_kind::carried) {
    for (const value& x : node.inputs_and_captures()) {
      if (!x.known().has_rank()) decline_dynamic_shape("the rank of an input is unknown");
    }
    for (size_t k = 0; k < node.size(); ++k) {
      if (get_body().outputs()[k].value == get_body().inputs()[k].value) kinds_[k] = state_kind::invariant;
    }
  }

  values run() {
    classify_state();
    set_initial_list_shapes();
    vec<core_graph> bodies(1);
    builder inner(bodies[0], folding::small, &outer_);
    values inputs{iteration_count_,
                  iteration_count_ ? outer_.constant(tensor::scalar(true)) : make_condition(outer_, initial_state_)};
    for (size_t k = 0; k < initial_state_.size(); ++k) {
      if (is_carried(k)) inputs.push_back(initial_state_[k]);
    }
    const int64_t carried_count = std::ssize(inputs) - 2;
    build_body(inner);
    bodies[0].eliminate_dead_nodes();
    inputs.append(inner.get_captures());
    const values results = outer_.add(ops::loop{carried_count}, inputs, std::move(bodies), inner.get_captures().size());
    return make_final_state(results, carried_count);
  }

 private:
  /// What an element of the While's state becomes. The last two are lists that get one element on each iteration, in
  /// order: a `scanned_list` is a scan output, and a `concatenated_list` is a carried tensor that grows.
  enum class state_kind : std::uint8_t { invariant, carried, counter, scanned_list, concatenated_list };

  const core_graph& get_condition() const { return node_.bodies()[0]; }
  const core_graph& get_body() const { return node_.bodies()[1]; }
  bool is_carried(size_t k) const {
    return kinds_[k] == state_kind::carried || kinds_[k] == state_kind::concatenated_list;
  }
  static bool has_port(const integers& ports, size_t k) { return ports.contains(static_cast<int64_t>(k)); }

  /// Clones `function`, the condition or the body, into `build`, and returns its results for `state`.
  values inline_function(builder& build, const core_graph& function, values state) const {
    state.append(node_.captures());
    return clone_into(build, function, state, {.keep_names = false, .tolerate_type_errors = true});
  }

  value make_condition(builder& build, const values& state) const {
    const value condition = reshape_to_scalar(build.capture(inline_function(build, get_condition(), state)[0]));
    if (condition.element() == element_type::boolean) return condition;
    // Its producer may be deferred until a shape is known, and then has no type yet.
    return build.add_typed(ops::cast{element_type::boolean}, {condition}, {{element_type::boolean, dims{}}})[0];
  }

  /// Shapes may change between iterations, so the loop op infers them. Until then, each write to a list is deferred.
  value add_unranked_input(builder& build, size_t k) const {
    return build.input({}, {initial_state_[k].element(), std::nullopt});
  }

  /// The element that a deferred list write stores, or an absent value if `list` is not the result of one.
  static value get_written_element(value list) {
    const auto* write = list.get_producer_as<ops::foreign>();
    if (write == nullptr) return {};
    if (write->type == "TensorListPushBack") return list.input(1);
    return is_one_of(write->type, "TensorListSetItem TensorArrayWriteV3") ? list.input(2) : value();
  }

  /// The index of `x` in `state`, if it is an integer scalar to which each iteration adds 1.
  std::optional<size_t> find_counter(value x, const values& state, const values& next_state) const {
    const size_t k = std::ranges::find(state, x) - state.begin();
    if (k == state.size() || !is_integer(x.element()) || initial_state_[k].rank() != 0 ||
        kinds_[k] == state_kind::invariant || !ops::add.made(next_state[k]))
      return std::nullopt;
    const auto is_increment = [&](size_t counter_input) {
      const value step = next_state[k].input(1 - counter_input);
      return next_state[k].input(counter_input) == x && step.get_scalar() == 1 && step.rank() == 0;
    };
    return is_increment(0) || is_increment(1) ? std::optional(k) : std::nullopt;
  }

  /// Sets `kinds_` and `iteration_count_`, from a copy of one iteration in a scratch graph.
  void classify_state() {
    core_graph scratch;
    builder build(scratch, folding::small, &outer_);
    values state = initial_state_;
    for (size_t k = 0; k < state.size(); ++k) {
      if (kinds_[k] != state_kind::invariant) state[k] = add_unranked_input(build, k);
    }
    const values next_state = inline_function(build, get_body(), state);
    const values conditions = inline_function(build, get_condition(), state);
    classify_lists(state, next_state);
    iteration_count_ = find_iteration_count(conditions, state, next_state);
    for (size_t k = 0; iteration_count_ && k < state.size(); ++k) {
      if (find_counter(state[k], state, next_state)) kinds_[k] = state_kind::counter;
    }
  }

  /// Finds the lists that the loop only appends to.
  void classify_lists(const values& state, const values& next_state) {
    for (const int64_t k : node_.op.lists.all) {
      const value initial_list = initial_state_[k];
      const value next_list = next_state[k];
      const bool is_unread =
          kinds_[k] != state_kind::invariant && state[k].use_count() == 1 && next_list.use_count() == 0;
      if (!is_unread || !get_written_element(next_list) || next_list.input(0) != state[k]) continue;
      const auto counter = find_counter(next_list.input(1), state, next_state);
      const bool has_index = !!next_list.input(2);
      const bool is_append =
          has_index ? counter && initial_state_[*counter].get_scalar() == 0 : initial_list.size(0) == 0;
      const bool has_no_content = initial_list.size(0) == 0 || initial_list.rank() == 1;
      if (has_index && !is_append && initial_list.size(0) == 1) unread_single_lists_.push_back(k);
      if (!is_append) continue;
      kinds_[k] = has_port(node_.op.lists.concatenated, k) && has_no_content ? state_kind::concatenated_list
                                                                             : state_kind::scanned_list;
    }
  }

  /// Returns an absent value unless the condition is a conjunction of `counter < invariant` terms.
  value find_iteration_count(values conditions, const values& state, const values& next_state) const {
    value iteration_count;
    while (!conditions.empty()) {
      const value condition = conditions.back();
      conditions.pop_back();
      if (ops::logical_and.made(condition)) {
        conditions.append({condition.input(0), condition.input(1)});
        continue;
      }
      const auto counter =
          ops::less.made(condition) ? find_counter(condition.input(0), state, next_state) : std::nullopt;
      const value limit = counter ? hoist_invariant(condition.input(1)) : value();
      if (!limit) return {};
      const value start = initial_state_[*counter];
      const value bound =
          ops::max(cast_to_i64(reshape_to_scalar(start.get_scalar() == 0 ? limit : limit - start)), 0.0);
      iteration_count = iteration_count ? ops::min(iteration_count, bound) : bound;
    }
    return iteration_count;
  }

  /// Computes `x` before the loop. Returns an absent value if it depends on the state, or on a chain of more than
  /// `max_depth` ops.
  value hoist_invariant(value x, int max_depth = 6) const {
    if (&x.owner() == &outer_) return x;
    if (x.is_constant()) return outer_.constant(x.constant());
    if (x.producer().kind == role::input) {
      for (const value& captured : x.owner().get_captures()) {
        if (x.owner().capture(captured) == x) return captured;
      }
      return {};
    }
    if (max_depth == 0 || x.producer().op.kind() == op_kind::non_foldable || !x.producer().bodies.empty()) return {};
    values inputs = call(x.owner(), x.producer()).inputs();
    for (value& input : inputs) {
      if (!input) continue;
      input = hoist_invariant(input, max_depth - 1);
      if (!input) return {};
    }
    return outer_.add(x.producer().op, inputs)[x.id().port];
  }

  /// Expresses a dimension inside the loop by a value from before it, unless it may vary between iterations.
  std::optional<size_segment> find_outer_dim(const dim& size) const {
    if (size.is_static()) return size.value();
    for (const value& x : node_.inputs_and_captures()) {
      for (int64_t axis = 0; x.known().has_rank() && axis < x.rank(); ++axis) {
        if (x.size(axis) == size) return make_dim(x, axis);
      }
    }
    return std::nullopt;
  }

  /// The same, but declines if there is no such value.
  size_segment hoist_dim(const dim& size) const {
    if (const auto outer_size = find_outer_dim(size)) return *outer_size;
    decline_dynamic_shape("the elements of a list in a loop may differ in shape");
  }

  /// A carried list whose element shape is not known yet must start with the shape that an iteration gives it.
  void set_initial_list_shapes() {
    const auto needs_shape = [&](int64_t k) {
      return kinds_[k] == state_kind::concatenated_list || (is_carried(k) && initial_state_[k].rank() == 1);
    };
    if (std::ranges::none_of(node_.op.lists.all, needs_shape)) return;
    core_graph scratch;
    builder build(scratch, folding::small, &outer_);
    const values next_state = inline_function(build, get_body(), initial_state_);
    for (const int64_t k : node_.op.lists.all) {
      if (!needs_shape(k)) continue;
      const bool is_concatenated = kinds_[k] == state_kind::concatenated_list;
      vec<size_segment> sizes{is_concatenated ? size_segment(0) : size_segment(make_dim(initial_state_[k], 0))};
      // If each iteration replaces the whole list, its initial dimensions have no effect.
      const bool is_replaced =
          has_port(unread_single_lists_, k) && next_state[k].get_producer_as<ops::unsqueeze>() != nullptr;
      for (int64_t axis = is_concatenated ? 2 : 1; axis < next_state[k].rank(); ++axis) {
        const dim& size = next_state[k].size(axis);
        sizes.push_back(is_replaced ? find_outer_dim(size).value_or(1) : hoist_dim(size));
      }
      if (is_concatenated || sizes.size() > 1)
        initial_state_[k] = make_expand(make_scalar_like(initial_state_[k], 0), sizes);
    }
  }

  void build_body(builder& inner) const {
    const value iteration = inner.input({}, {element_type::i64, dims{}});
    const value condition = inner.input({}, {element_type::boolean, dims{}});
    values state = initial_state_;
    for (size_t k = 0; k < state.size(); ++k) {
      if (is_carried(k)) state[k] = add_unranked_input(inner, k);
    }
    for (size_t k = 0; k < state.size(); ++k) {
      if (kinds_[k] == state_kind::counter) state[k] = make_counter_value(k, iteration);
      // An unranked dummy, so that the list write stays deferred. The write's result is never used.
      if (kinds_[k] == state_kind::scanned_list)
        state[k] = inner.add_typed(ops::identity{}, {iteration}, {{initial_state_[k].element(), std::nullopt}})[0];
    }
    values next_state = inline_function(inner, get_body(), state);
    inner.output({}, iteration_count_ ? condition : make_condition(inner, next_state));
    for (size_t k = 0; k < state.size(); ++k) {
      if (kinds_[k] == state_kind::concatenated_list) {
        next_state[k] =
            inner.add_typed(ops::concat{}, {state[k], get_written_element(next_state[k])}, {state[k].known()})[0];
      }
      if (is_carried(k)) inner.output({}, next_state[k]);
    }
    for (size_t k = 0; k < state.size(); ++k) {
      if (kinds_[k] == state_kind::scanned_list) inner.output({}, get_written_element(next_state[k]));
    }
  }

  /// The value of counter `k` after `iteration_count` iterations.
  value make_counter_value(size_t k, value iteration_count) const {
    const value increment = cast_to(iteration_count, initial_state_[k].element());
    return initial_state_[k].get_scalar() == 0 ? increment : increment + initial_state_[k];
  }

  /// List `k` after the loop: `rows`, the scan output, followed by the initial elements that no iteration wrote.
  value make_final_list(size_t k, value rows) const {
    // Unless the list is only stacked, TensorFlow allows elements of different shapes, which `hoist_dim` declines.
    for (int64_t axis = 1; axis < rows.rank() && !has_port(node_.op.lists.stacked, k); ++axis)
      hoist_dim(rows.size(axis));
    const value list = initial_state_[k];
    if (list.size(0) == 0 || list.size(0) == rows.size(0)) return rows;
    return make_concat(
        {rows, make_slice(set_element_shape(list, make_shape(rows, 1)), 0, make_dim(rows, 0), slice_to_end)}, 0);
  }

  /// The outputs of the While, from the `results` of the core loop.
  values make_final_state(const values& results, size_t carried_count) const {
    values state = initial_state_;
    size_t carried_index = 0;
    size_t scan_index = carried_count;
    for (size_t k = 0; k < state.size(); ++k) {
      if (is_carried(k)) state[k] = results[carried_index++];
      if (kinds_[k] == state_kind::counter) state[k] = make_counter_value(k, iteration_count_);
      if (kinds_[k] == state_kind::scanned_list) state[k] = make_final_list(k, results[scan_index++]);
      if (kinds_[k] == state_kind::concatenated_list) state[k] = make_unsqueeze(state[k], {0});
    }
    return state;
  }

  const source_node& node_;
  builder& outer_;
  values initial_state_;
  vec<state_kind> kinds_;
  /// The lists of one element that the loop writes and does not read.
  integers unread_single_lists_;
  /// Absent unless counters alone decide when the loop ends.
  value iteration_count_;
};

/// A scalar condition is true unless it is zero, and any other tensor is true unless it is empty.
inline values import_if(const source_node& node) {
  value condition = node[0];
  if (condition.rank() != 0) condition = reshape_to_scalar(make_axes_product(condition, 0, condition.rank()));
  values inputs{cast_to(condition, element_type::boolean)};
  inputs.append(node.captures());
  return node.owner().add(ops::branch{}, inputs, node.bodies(), node.captures().size());
}

inline void add_control_rules(import_table& table) {
  table.add({{"If", import_if}, {"While", [](const source_node& node) { return loop_importer(node).run(); }}});
}

}  // namespace nnx::formats::tensorflow

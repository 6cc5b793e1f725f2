#pragma once

#include <nnx/graph/names.hpp>
#include <nnx/graph/port_options.hpp>
#include <nnx/ir/clone.hpp>
#include <nnx/passes/signatures.hpp>
#include <nnx/passes/size_tracing/trace_sizes.hpp>

namespace nnx {
namespace detail {

/// An empty name stands for the only input that is not state.
inline size_t find_input_index(const vec<port>& inputs, std::string_view input_name) {
  vec<std::string_view> names;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].name == input_name) return i;
    if (!inputs[i].initial_value) names.emplace_back(inputs[i].name);
  }
  if (!input_name.empty()) fail("the model has no input named ", quote(input_name), suggest_names(input_name, names));
  if (names.size() != 1)
    fail("the model has ", count_of(names.size(), "input"), ", so a shape needs the form NAME=1,3,224,224");
  return find_input_index(inputs, names[0]);
}

/// Infers the types, and folds the small constants, that follow from the present types of the inputs.
inline void infer_types_again(core_graph& model) {
  facts input_infos;
  for (const port& input : model.inputs()) input_infos.push_back(model[input.value].known);
  model = specialize_graph(model, input_infos, {.keep_unreachable = true});
}

}  // namespace detail

/// Overrides the shapes that a model declares for its inputs: `set_shapes{{{"image", {1, 3, 224, 224}}}}`. Directly
/// after the reader it can set any shape. If that changes a static size, the constants that hold it are rewritten, and
/// a node where that is impossible becomes invalid. In a later stage it can only give sizes to dynamic dimensions.
struct set_shapes {
  using dialect = any_dialect;
  static constexpr std::string_view name = "set_shapes";
  /// A shape that does not fit is the caller's mistake, so it fails the conversion and does not drop a signature.
  static constexpr bool is_required_for_every_signature = true;
  /// The new shapes, by input name.
  vec<named_shape> shapes{};

  /// Returns the pass with only the shapes that apply to the signature at `index`. A shape applies to the first
  /// signature that has such an input, and to each later one whose input is compatible with it.
  template <class Traits>
  set_shapes for_signature(const vec<graph<Traits>>& signatures, size_t index) const {
    set_shapes result = *this;
    result.shapes.erase_if([&](const named_shape& requested) {
      if (!detail::is_port_of_signature(requested.name, signatures, index)) return true;
      bool is_first = true;
      for (size_t i = 0; i < index; ++i)
        is_first = is_first && !detail::is_port_of_signature(requested.name, signatures, i);
      const auto accepts_shape = [&](const port& input) {
        return input.name == requested.name &&
               are_compatible(input.declared_type, {input.declared_type.element, requested.shape});
      };
      return !is_first && std::ranges::none_of(signatures[index].inputs(), accepts_shape);
    });
    return result;
  }

  template <class Traits>
  void operator()(graph<Traits>& model) const {
    report ignored;
    (*this)(model, ignored);
  }

  template <class Traits>
  void operator()(graph<Traits>& model, report& conversion_report) const {
    if (shapes.empty()) return;
    const vec<port> original_inputs = get_typed_inputs(model);
    vec<bool> is_requested(original_inputs.size());
    bool contradicts_declaration = false;
    dim_bindings bindings;
    for (const named_shape& requested : shapes) {
      const size_t index = detail::find_input_index(model.inputs(), requested.name);
      port& input = model.input(index);
      fact& info = model[input.value].known;
      const dims shape = keep_dim_names(requested.shape, info);
      contradicts_declaration |= info.has_rank() && !unify_shapes(shape, info.shape(), bindings);
      if (contradicts_declaration && (model.info.sizes_are_folded || detail::has_import_overrides(model))) {
        fail("cannot change the input ", quote(input.name), " from ", info.type(), " to ", shape,
             ": its sizes have been folded into constants, by an earlier stage or by expressions in the file");
      }
      input.declared_type.optional_shape = info.optional_shape = shape;
      is_requested[index] = true;
    }
    // An input that is not in `shapes` follows the inputs with which it shares symbolic dimensions.
    for (size_t i = 0; i < model.inputs().size(); ++i) {
      port& input = model.input(i);
      fact& info = model[input.value].known;
      if (!info.optional_shape || is_requested[i]) continue;
      substitute_dims(*info.optional_shape, bindings);
      input.declared_type = info;
    }
    const graph<Traits> original =
        contradicts_declaration ? restore_static_sizes(model, original_inputs) : graph<Traits>();
    for (size_t i = 0; i < model.outputs().size(); ++i) reset_dims(model.output(i).declared_type);
    for (const node_id id : model.ops()) {
      for (output_slot& output : model[id].outputs) {
        if (contradicts_declaration) reset_dims(output.known);
        if (output.known.optional_shape) substitute_dims(*output.known.optional_shape, bindings);
      }
    }
    if constexpr (std::is_same_v<Traits, core_traits>) {
      detail::infer_types_again(model);
    } else if (contradicts_declaration) {
      detail::trace_sizes(original, model, conversion_report);
    }
  }

 private:
  /// Pairs of a dynamic dimension and the dimension that replaces it.
  using dim_bindings = vec<std::pair<dim, dim>>;

  template <class Traits>
  static vec<port> get_typed_inputs(const graph<Traits>& model) {
    vec<port> inputs = model.inputs();
    for (port& input : inputs) input.declared_type = model[input.value].known;
    return inputs;
  }

  /// Undoes the changes of static sizes. The dynamic dimensions keep their new values, as no constant can hold them.
  template <class Traits>
  static graph<Traits> restore_static_sizes(graph<Traits> model, const vec<port>& original_inputs) {
    for (const port& input : original_inputs) {
      const tensor_type& original = input.declared_type;
      std::optional<dims>& shape = model[input.value].known.optional_shape;
      if (!original.has_rank() || !shape) continue;
      if (std::ssize(*shape) != original.rank()) shape = original.shape();
      for (int64_t axis = 0; axis < original.rank(); ++axis) {
        if (original.size(axis).is_static()) (*shape)[axis] = original.size(axis);
      }
    }
    return model;
  }

  /// An unnamed dynamic dimension does not replace one that is dynamic already.
  static dims keep_dim_names(dims shape, const tensor_type& declared) {
    if (!declared.has_rank() || declared.rank() != std::ssize(shape)) return shape;
    for (int64_t axis = 0; axis < declared.rank(); ++axis) {
      if (shape[axis].is_symbol() && shape[axis].get_label().empty() && !declared.size(axis).is_static())
        shape[axis] = declared.size(axis);
    }
    return shape;
  }

  /// Binds the dynamic dimensions of `declared` to those of `requested`. Returns false if `requested` contradicts the
  /// rank, a static dimension or an earlier binding.
  static bool unify_shapes(const dims& requested, const dims& declared, dim_bindings& bindings) {
    if (requested.size() != declared.size()) return false;
    for (size_t axis = 0; axis < declared.size(); ++axis) {
      const dim* bound = find_binding(declared[axis], bindings);
      if (bound == nullptr && !declared[axis].is_static()) {
        bindings.emplace_back(declared[axis], requested[axis]);
      } else if ((bound != nullptr ? *bound : declared[axis]) != requested[axis]) {
        return false;
      }
    }
    return true;
  }

  static const dim* find_binding(const dim& size, const dim_bindings& bindings) {
    for (const auto& [original, replacement] : bindings) {
      if (original == size) return &replacement;
    }
    return nullptr;
  }

  static void substitute_dims(dims& shape, const dim_bindings& bindings) {
    for (dim& size : shape) {
      if (const dim* bound = find_binding(size, bindings)) size = *bound;
    }
  }

  /// Keeps only the rank of a shape.
  static void reset_dims(tensor_type& type) {
    if (type.optional_shape) type.optional_shape = make_unknown_dims(type.rank());
  }
};

}  // namespace nnx

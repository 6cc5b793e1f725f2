#pragma once

#include <nnx/eval/feeds.hpp>
#include <nnx/ops/shape.hpp>
#include <nnx/passes/set_shapes.hpp>

namespace nnx {

/// Replaces inputs by constants, and folds the shapes and branches that follow from them. A value is converted to the
/// input's element type, and broadcast to its shape.
struct set_constants {
  using dialect = core_traits;
  static constexpr std::string_view name = "set_constants";
  static constexpr bool is_required_for_every_signature = true;
  /// The values, by input name.
  named_tensors constants{};

  /// Returns the pass with only the constants that apply to the signature at `index`.
  set_constants for_signature(const vec<core_graph>& signatures, size_t index) const {
    set_constants result = *this;
    result.constants.erase_if(
        [&](const named_tensor& entry) { return !detail::is_port_of_signature(entry.name, signatures, index); });
    return result;
  }

  void operator()(core_graph& model) const {
    // A constant with the whole shape fixes the dimensions that other inputs share with it.
    set_shapes known_shapes;
    for (const named_tensor& entry : constants) {
      const fact& type = model[model.inputs()[detail::find_input_index(model.inputs(), entry.name)].value].known;
      const dims shape = to_dims(entry.content.shape());
      if (type.has_rank() && are_compatible(type, {type.element, shape}))
        known_shapes.shapes.push_back({entry.name, shape});
    }
    known_shapes(model);
    for (const named_tensor& entry : constants) replace_input(model, entry);
    detail::infer_types_again(model);
  }

 private:
  void replace_input(core_graph& model, const named_tensor& entry) const {
    vec<port> inputs = model.inputs();
    const port& input = inputs[detail::find_input_index(inputs, entry.name)];
    const std::string description = "the constant for the input " + quote(entry.name);
    if (std::ranges::contains(model.outputs(), entry.name, &port::updated_input))
      fail("cannot replace the input ", quote(entry.name), " by a constant, because it is state");
    const tensor_type type = model[input.value].known;
    builder build(model);
    const value content = build.constant(detail::convert_checked(entry.content, type.element, description));
    const bool has_whole_shape = !type.has_rank() || type.shape() == content.shape();
    model.replace_uses(input.value, (has_whole_shape ? content : broadcast_constant(content, type, description)).id());
    inputs.erase(&input);
    model.set_inputs(std::move(inputs));
    model.compact();
  }

  value broadcast_constant(value content, const tensor_type& type, const std::string& description) const {
    const auto fail_mismatch = [&] {
      fail(description, " has the shape ", content.shape(), "; expected ", type.shape());
    };
    if (content.rank() > type.rank()) fail_mismatch();
    content = unsqueeze_to_rank(content, type.rank());
    vec<size_segment> sizes;
    for (int64_t axis = 0; axis < type.rank(); ++axis) {
      const dim& size = type.size(axis);
      if (content.size(axis) != 1 && content.size(axis) != size) fail_mismatch();
      const value source =
          size.is_static() ? content.owner().make_i64_list({size.value()}) : find_dim(content.owner(), size);
      if (!source)
        fail(description, " cannot fill ", type, ", since no other input has the dimension ", size,
             "; give an array of the whole shape, or --shape");
      sizes.push_back(source);
    }
    return make_expand(content, sizes);
  }

  /// Reads `size` from an input that remains.
  value find_dim(builder& build, const dim& size) const {
    for (const port& input : build.target().inputs()) {
      const dims shape = build.target()[input.value].known.optional_shape.value_or(dims());
      if (shape.contains(size) && find_tensor(constants, input.name) == nullptr)
        return make_dim({build, input.value}, std::ranges::find(shape, size) - shape.begin());
    }
    return {};
  }
};

}  // namespace nnx

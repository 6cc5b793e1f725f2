#pragma once

#include <nnx/analysis/dim_expression.hpp>
#include <nnx/ops/foreign.hpp>
#include <nnx/passes/set_shapes.hpp>

namespace nnx {

/// Gives a size to symbolic dimensions of the inputs, wherever they occur: `set_dims{{{"batch", 1}}}`. A dimension such
/// as "length + 1" is computed if all of its names get a size.
struct set_dims {
  using dialect = core_traits;
  static constexpr std::string_view name = "set_dims";
  static constexpr bool is_required_for_every_signature = true;
  /// The sizes, by the dimension's name.
  vec<named_size> sizes{};

  /// Returns the pass without the dimensions that only other signatures have.
  set_dims for_signature(const vec<core_graph>& signatures, size_t index) const {
    set_dims result = *this;
    result.sizes.erase_if([&](const named_size& entry) {
      const auto has_dim = [&](const core_graph& model) { return list_labels(model).contains(entry.name); };
      return !has_dim(signatures[index]) && std::ranges::any_of(signatures, has_dim);
    });
    return result;
  }

  void operator()(core_graph& model) const {
    const vec<std::string> labels = list_labels(model);
    for (const named_size& entry : sizes) {
      if (labels.contains(entry.name)) continue;
      fail("no input has a dimension named ", quote(entry.name),
           labels.empty() ? "; --shape sets a whole shape" : "; the names are " + detail::join_quoted(labels));
    }
    for (const port& input : model.inputs()) substitute_sizes(model[input.value].known);
    for (size_t i = 0; i < model.outputs().size(); ++i) substitute_sizes(model.output(i).declared_type);
    for (const node_id id : model.ops()) {
      if (model[id].op.as<ops::foreign>() == nullptr) continue;
      ops::foreign updated = *model[id].op.as<ops::foreign>();
      for (fact& type : updated.declared_types) substitute_sizes(type);
      model[id].op = updated;
    }
    detail::infer_types_again(model);
  }

 private:
  static vec<std::string> list_labels(const core_graph& model) {
    vec<std::string> labels;
    for (const port& input : model.inputs()) {
      for (const dim& size : model[input.value].known.optional_shape.value_or(dims())) {
        const std::string label = size.is_static() ? "" : size.get_label();
        if (!label.empty() && !labels.contains(label)) labels.push_back(label);
      }
    }
    return labels;
  }

  void substitute_sizes(tensor_type& type) const {
    if (!type.optional_shape) return;
    for (dim& size : *type.optional_shape) {
      if (const std::optional<int64_t> number = detail::evaluate_dim_label(size.get_label(), sizes)) size = *number;
    }
  }
};

}  // namespace nnx

#pragma once

#include <nnx/formats/common/import.hpp>
#include <nnx/formats/tensorflow/traits.hpp>
#include <nnx/legalize/lowering/import_layers.hpp>
#include <nnx/legalize/lowering/import_math.hpp>
#include <nnx/legalize/lowering/import_shape.hpp>

namespace nnx::formats::tensorflow {

using namespace lowering;

using source_node = import_context<tensorflow_traits>;
using import_rule = rule_function<source_node>;
using import_table = rule_table<import_rule>;

/// Adapts a rule that reads only the node's inputs.
template <values (*Rule)(const call&)>
values import_without_attributes(const source_node& node) {
  return Rule(node);
}

/// Adds `rule` for each of the space-separated `op_names`.
inline void add_for_each_op(import_table& table, std::string_view op_names, import_rule::pointer rule) {
  for (const std::string_view name : split_text(op_names, ' ')) table.add({{name, rule}});
}

/// The only element of `x`. Declines if `x` is not constant.
inline int64_t get_constant_int(value x) { return x.constant().item<int64_t>(); }

/// Returns the single element of `x` as an int64 tensor of shape [1].
inline value make_count(value x) { return make_reshape(cast_to_i64(x), {1}); }

/// `x` where `condition` is true, and zero elsewhere.
inline value mask_with_zeros(value condition, value x) { return where(condition, x, make_scalar_like(x, 0)); }

/// A tensor with the type and the shape of `x`, filled with `fill_value`.
inline value make_full_like(value x, double fill_value) {
  return make_expand(make_scalar_like(x, fill_value), {make_shape(x)});
}

/// Sums over `axes`, and removes them.
inline value make_sum(value x, const integers& axes) { return reduced(reducer::sum, x, axes, /*keep_dims=*/false); }

}  // namespace nnx::formats::tensorflow

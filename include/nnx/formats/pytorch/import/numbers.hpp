#pragma once

#include <nnx/formats/pytorch/import/arithmetic.hpp>

/// Python numbers that are computed at run time, mostly from sizes. The rules compute on lists of one element, because
/// that is the form in which sizes are read and used.
namespace nnx::formats::pytorch {

inline value to_number(const source_node& node, value list) { return reshape_to_scalar(node.cast_to_result(list)); }

inline value get_number(const source_node& node, size_t position, element_type element) {
  return cast_to(to_one_element_list(node[node.get_name(position)]), element);
}

template <const auto& Function>
value import_number_pair(const source_node& node) {
  const element_type operand_type = promote_types(node.self().element(), node[node.get_name(1)].element());
  const element_type element = promote_types(operand_type, node.get_result_type());
  return to_number(node, Function(get_number(node, 0, element), get_number(node, 1, element)));
}

template <const auto& Function>
value import_one_number(const source_node& node) {
  return to_number(node, Function(get_number(node, 0, node.get_result_type())));
}

/// Unlike `floor_mod`, this keeps the symbolic value of a size.
inline value make_python_remainder(value a, value b) {
  return is_float(a.element()) || !b.is_constant() ? ops::floor_mod(a, b) : a - make_floor_quotient(a, b) * b;
}

inline value make_number_power(value base, value exponent) {
  return exponent.get_scalar() == 2 ? base * base : ops::pow(base, exponent);
}
inline value make_number_and(value a, value b) {
  return is_integer(a.element()) ? ops::bit_and(a, b) : ops::logical_and(a, b);
}
inline value make_number_or(value a, value b) {
  return is_integer(a.element()) ? ops::bit_or(a, b) : ops::logical_or(a, b);
}

/// The layout of the first argument, which must not depend on the data.
inline const memory_layout& get_input_layout(const source_node& node) {
  const value_meta& meta = node.get_meta(node.get_name(0));
  if (!meta.layout) decline("the strides of its input depend on the data");
  return *meta.layout;
}

inline value import_stride(const source_node& node) {
  const memory_layout& layout = get_input_layout(node);
  const int64_t axis = node.get_axis("dim");
  if (is_static(node.get_meta("self").shape) && layout.has_static_offset && layout.is_dense())
    return node.owner().constant(tensor::scalar(layout.strides[axis]));
  if (!layout.is_dense())
    decline("its input has the strides ", layout.strides, " for the sizes ", layout.sizes,
            "; nnx computes strides only for dense tensors");
  const integers axis_order = layout.get_axis_order();
  const int64_t position = invert_permutation(axis_order)[axis];
  return to_number(node, make_axes_product(make_transpose(node.self(), axis_order), position + 1, node.self().rank()));
}

inline value import_storage_offset(const source_node& node) {
  if (!get_input_layout(node).has_static_offset) decline("the storage offset of its input depends on dynamic sizes");
  return node.owner().constant(tensor::scalar(get_input_layout(node).offset));
}

inline value import_is_contiguous(const source_node& node) {
  constexpr int64_t contiguous_format = 1;
  if (const int64_t format = node.get_int("memory_format", contiguous_format); format != contiguous_format)
    decline("memory_format is number ", format, "; nnx supports only torch.contiguous_format");
  return node.owner().constant(tensor::scalar(get_input_layout(node).is_contiguous()));
}

inline void add_number_rules(import_table& table) {
  add_overloads(
      table, {
                 {"sym_size.int",
                  [](const source_node& node) { return to_number(node, make_dim(node.self(), node.get_axis("dim"))); }},
                 {"sym_numel",
                  [](const source_node& node) {
                    return to_number(node, make_axes_product(node.self(), 0, node.self().rank()));
                  }},
                 {"sym_stride.int", import_stride},
                 {"sym_storage_offset", import_storage_offset},
                 {"sym_is_contiguous", import_is_contiguous},
                 {"item _local_scalar_dense math.trunc torch.sym_int torch.sym_float _operator.pos",
                  [](const source_node& node) { return to_number(node, to_one_element_list(node.self())); }},
                 {"_operator.add", import_number_pair<ops::add>},
                 {"_operator.sub", import_number_pair<ops::sub>},
                 {"_operator.mul", import_number_pair<ops::mul>},
                 {"_operator.truediv", import_number_pair<ops::div>},
                 {"_operator.floordiv", import_number_pair<make_python_floor_divide>},
                 {"_operator.mod", import_number_pair<make_python_remainder>},
                 {"_operator.pow", import_number_pair<make_number_power>},
                 {"_operator.eq", import_number_pair<ops::equal>},
                 {"_operator.ne", import_number_pair<make_not_equal>},
                 {"_operator.lt", import_number_pair<ops::less>},
                 {"_operator.le", import_number_pair<ops::less_equal>},
                 {"_operator.gt", import_number_pair<ops::greater>},
                 {"_operator.ge", import_number_pair<ops::greater_equal>},
                 {"_operator.and_", import_number_pair<make_number_and>},
                 {"_operator.or_", import_number_pair<make_number_or>},
                 {"_operator.lshift", import_number_pair<make_left_shift>},
                 {"_operator.rshift", import_number_pair<make_right_shift>},
                 {"torch.sym_max", import_number_pair<ops::max>},
                 {"torch.sym_min", import_number_pair<ops::min>},
                 {"_operator.neg", import_one_number<ops::neg>},
                 {"torch.sym_not", import_one_number<ops::logical_not>},
                 {"torch._sym_sqrt", import_one_number<ops::sqrt>},
                 {"torch.sym_ite",
                  [](const source_node& node) {
                    const element_type element = node.get_result_type();
                    return to_number(node, where(get_number(node, 0, element_type::boolean),
                                                 get_number(node, 1, element), get_number(node, 2, element)));
                  }},
             });
}

}  // namespace nnx::formats::pytorch

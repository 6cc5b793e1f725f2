#pragma once

#include <nnx/formats/common/import.hpp>
#include <nnx/formats/pytorch/import/promotion.hpp>
#include <nnx/formats/pytorch/import/sizes.hpp>
#include <nnx/formats/pytorch/traits.hpp>

namespace nnx {
namespace formats::pytorch {

/// The argument of an import rule. It finds the op's arguments by their names in the op's schema. A number may be a
/// literal or may be computed at run time, and the getters for constants decline the latter.
class source_node : public import_context<pytorch_traits>, public attribute_reader {
 public:
  explicit source_node(const import_context<pytorch_traits>& context) : import_context(context) {}

  /// Null if the argument is absent or `None`. The argument then counts as read.
  const argument* find(std::string_view name) const { return attribute_tracker::record_read(op.find_argument(name)); }
  bool has(std::string_view name) const { return find(name) != nullptr; }
  /// Marks the space-separated `names` as read, for arguments that do not affect the result.
  void ignore(std::string_view names) const {
    for (const std::string_view name : split_text(names, ' ')) find(name);
  }

  /// The name of the argument at `position`, for a rule that serves schemas with different names.
  std::string_view get_name(size_t position) const {
    if (position >= op.arguments.size()) fail("required argument ", position, " is missing");
    return op.arguments[position].name;
  }

  /// The tensor or number `name`, or an omitted value. A literal is a scalar.
  value operator[](std::string_view name) const { return has(name) ? to_value(get_operand(name)) : value(); }
  /// The same in the type `element`.
  value get_as(std::string_view name, element_type element) const {
    return has(name) ? cast_to((*this)[name], element) : value();
  }
  /// The same in the type of the first result.
  value get_as_result(std::string_view name) const { return get_as(name, get_result_type()); }
  /// The first argument, which most schemas call `self` or `input`.
  value self() const { return to_value(get_operand(get_name(0))); }

  /// A list of tensors, with an omitted value for each `None`.
  values get_tensors(std::string_view name) const {
    values list;
    for (const operand& item : get_items(name)) list.push_back(to_value(item));
    return list;
  }

  /// A list of integers that may be computed at run time. It is empty if the argument is absent.
  size_list get_sizes(std::string_view name) const {
    size_list sizes;
    for (const operand& item : get_items(name)) {
      if (item.is_none() || is_float(item.element)) throw_attribute_type_error(name, "an integer");
      sizes.push_back(item.meta ? to_size_segment(to_value(item)) : item.integer);
    }
    return sizes;
  }
  /// One such integer, as a list of one element.
  value get_size(std::string_view name, std::optional<int64_t> default_value = {}) const {
    if (has(name) || !default_value) return make_size_list(owner(), {to_size_segment(to_value(get_operand(name)))});
    return owner().make_i64_list({*default_value});
  }

  /// An axis of the first argument, as a non-negative number. PyTorch gives a scalar the axes 0 and -1.
  int64_t get_axis(std::string_view name, std::optional<int64_t> default_value = {}) const {
    return tensor_type::normalize_axis(default_value ? get_int(name, *default_value) : get_int(name),
                                       std::max<int64_t>(self().rank(), 1));
  }

  /// A constant number at full precision.
  double get_double(std::string_view name, double default_value) const {
    return read_attribute<double>(name).value_or(default_value);
  }
  /// Whether the number `name` is absent or equals the constant `default_value`.
  bool has_default(std::string_view name, double default_value) const {
    return !has(name) || (*this)[name].get_scalar() == default_value;
  }

  template <class T>
  std::optional<T> read_attribute(std::string_view name) const {
    if (!has(name)) return std::nullopt;
    if constexpr (std::is_same_v<T, std::string>) {
      if (!find(name)->text) throw_attribute_type_error(name, "a string");
      return find(name)->text;
    } else if constexpr (std::is_arithmetic_v<T>) {
      return to_number<T>(get_operand(name), name);
    } else {
      T numbers;
      for (const operand& item : get_items(name))
        numbers.push_back(to_number<std::decay_t<decltype(numbers[0])>>(item, name));
      return numbers;
    }
  }

  /// What the file states about a result.
  const value_meta& get_result(size_t index = 0) const {
    if (index >= op.results.size() || !op.results[index]) fail("result ", index, " is missing");
    return *op.results[index];
  }
  element_type get_result_type(size_t index = 0) const { return get_result(index).element; }
  value cast_to_result(value x) const { return cast_to(x, get_result_type()); }

  /// What the file states about a tensor argument.
  const value_meta& get_meta(std::string_view name) const {
    if (!get_operand(name).meta) throw_attribute_type_error(name, "a tensor");
    return *get_operand(name).meta;
  }

  /// The type to which PyTorch promotes these arguments, widened to that of the result. A 16-bit float type becomes
  /// `f32` if it would round a Python number, because PyTorch's kernels do not round those.
  element_type get_compute_type(std::initializer_list<std::string_view> names) const {
    type_promotion promotion;
    for (const std::string_view name : names) {
      if (has(name)) promotion.add((*this)[name], !get_operand(name).is_tensor());
    }
    const element_type element = promote_types(promotion.get_result(), get_result_type());
    if (!is_float(get_result_type()) || bit_width(element) >= 32) return element;
    for (const std::string_view name : names) {
      if (!has(name) || get_operand(name).is_tensor()) continue;
      const std::optional<double> number = (*this)[name].get_scalar();
      if (!number || tensor::scalar(*number).as(element).item<double>() != *number) return element_type::f32;
    }
    return element;
  }

 private:
  std::span<const operand> get_items(std::string_view name) const {
    const argument* found = find(name);
    return found != nullptr ? std::span<const operand>(found->items) : std::span<const operand>();
  }

  const operand& get_operand(std::string_view name) const {
    const std::span<const operand> items = get_items(name);
    if (items.size() != 1) fail("the argument ", quote(name), " has ", count_of(items.size(), "value"), "; expected 1");
    return items[0];
  }

  value to_value(const operand& item) const {
    if (item.meta) return call::operator[](item.input_index);
    if (item.is_none()) return {};
    return owner().constant(is_float(item.element) ? tensor::scalar(item.real)
                                                   : tensor::scalar(item.integer).as(item.element));
  }

  template <class T>
  T to_number(const operand& item, std::string_view name) const {
    if (item.is_none() || (std::is_integral_v<T> && is_float(item.element)))
      throw_attribute_type_error(name, std::is_integral_v<T> ? "an integer" : "a number");
    if (!item.meta) return std::is_integral_v<T> ? static_cast<T>(item.integer) : static_cast<T>(item.real);
    if (!to_value(item).is_constant())
      decline_dynamic_shape("the argument ", quote(name), " is computed at run time, but must be a constant");
    return to_value(item).constant().template item<T>();
  }
};

using import_rule = rule_function<source_node>;
using import_table = rule_table<import_rule>;

/// One rule for the overloads that `names` lists, with spaces between them.
struct overload_rule {
  overload_rule(std::string_view overload_names, values (*function)(const source_node&))
      : names(overload_names), rule(function) {}
  /// For an op with one result.
  overload_rule(std::string_view overload_names, value (*function)(const source_node&))
      : names(overload_names), rule(std::function<values(const source_node&)>([function](const source_node& node) {
          return values{function(node)};
        })) {}

  std::string_view names;
  import_rule rule;
};

inline void add_overloads(import_table& table, std::initializer_list<overload_rule> rules) {
  for (const overload_rule& entry : rules) {
    for (const std::string_view name : split_text(entry.names, ' ')) table.add({{name, entry.rule}});
  }
}

/// Extends `Rule`, which works along an axis, to scalars. PyTorch treats those as lists of one element.
template <auto Rule>
values accept_scalar(const source_node& node) {
  if (node.self().rank() > 0) return {Rule(node)};
  values inputs = node.inputs();
  inputs[0] = make_reshape(inputs[0], {1});
  values results{Rule(source_node(node.with_inputs(inputs)))};
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i] && node.get_result(i).shape.empty()) results[i] = reshape_to_scalar(results[i]);
  }
  return results;
}

inline constexpr std::string_view training_hint = "; call model.eval() before the export";

}  // namespace formats::pytorch

/// The import rules of PyTorch. The members are defined in `formats/pytorch/import.hpp`.
template <>
struct import_rules<pytorch_traits> {
  /// A function from a source node to core values.
  using rule = formats::pytorch::import_rule;
  /// The rule for an op. It is empty if the op is unknown.
  static rule find(const formats::pytorch::op& operation);
  /// Calls `op_rule`, and checks its results against the types that the file states.
  static values apply(const rule& op_rule, const import_context<pytorch_traits>& context);
  /// Declines if the rule did not read an argument that could affect the result.
  static void check_unread_attributes(const formats::pytorch::op& operation, const attribute_tracker& tracker);
  /// Explains why `find` returned no rule.
  static std::string describe_unsupported_op(const formats::pytorch::op& operation);
  /// Does nothing, since the file states every type.
  static void infer_fallback_types(const formats::pytorch::op& /*operation*/, const call& /*arguments*/,
                                   facts& /*outputs*/) {}
};

}  // namespace nnx

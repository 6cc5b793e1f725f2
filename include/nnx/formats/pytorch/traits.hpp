#pragma once

#include <nnx/formats/pytorch/value_meta.hpp>
#include <nnx/graph/custom_attribute.hpp>
#include <nnx/graph/graph.hpp>

namespace nnx {
namespace formats::pytorch {

/// One item of an argument: `None`, a literal, or an input of the node.
struct operand {
  /// For a literal, `boolean`, `i64` or `f64`. It is `unknown` for `None`.
  element_type element = element_type::unknown;
  int64_t integer = 0;
  /// Every literal has its value here, too.
  double real = 0;
  /// The name of the value in the file. It is empty unless the operand is an input.
  std::string name{};
  meta_ptr meta{};
  size_t input_index = 0;

  bool is_none() const { return element == element_type::unknown && name.empty(); }
  bool is_tensor() const { return meta && !meta->is_number; }

  std::string format_value() const {
    if (meta) return cat("%", input_index);
    if (is_none()) return "None";
    return is_float(element) ? to_text(real) : to_text(integer);
  }
};

/// An argument of an op. One that was left at its default is absent from the file.
struct argument {
  std::string name{};
  /// One item, unless `is_list`, and none for a string.
  vec<operand, 1> items{};
  std::optional<std::string> text{};
  bool is_list = false;
  bool is_keyword = false;

  bool is_none() const { return !is_list && !text && items[0].is_none(); }

  std::string format_value() const {
    if (text) return quote(*text);
    vec<std::string> texts;
    for (const operand& item : items) texts.push_back(item.format_value());
    return is_list ? cat("[", join(texts, ","), "]") : texts[0];
  }
};

/// Marks the inverse of a view op. Its last input is the new content of the view, and its one output is the tensor that
/// the view refers to, with that content.
struct write_back {
  /// Which output of the view op is written.
  size_t view_index = 0;
  /// Which input is the viewed tensor.
  size_t base_index = 0;
};

/// A call of an operator overload.
struct op {
  /// Such as `add.Tensor` or `torchvision.nms`. It omits the namespace `aten` and the overload `default`.
  std::string name{};
  vec<argument> arguments{};
  /// The stated type of each result. It is null for `None`.
  vec<meta_ptr, 1> results{};
  bool is_aten = false;
  /// Whether the file has the in-place or `out=` form. `name` is that of the form that returns a new tensor.
  bool is_in_place = false;
  std::optional<pytorch::write_back> write_back{};
  /// If set, the reader found that the op cannot be converted.
  std::string unsupported_reason{};

  /// The name without the overload, for an ATen op.
  std::string_view get_base_name() const { return std::string_view(name).substr(0, name.find('.')); }

  /// Null if the argument is absent or `None`.
  const argument* find_argument(std::string_view argument_name) const {
    for (const argument& candidate : arguments) {
      if (candidate.name == argument_name && !candidate.is_none()) return &candidate;
    }
    return nullptr;
  }
};

}  // namespace formats::pytorch

/// The dialect of PyTorch's exported programs: ATen operators without side effects.
struct pytorch_traits {
  /// An operator overload with its arguments and the types that the file states.
  using op = formats::pytorch::op;
  /// The dialect's name in messages and in the text form.
  static constexpr std::string_view name = "pytorch";

  /// The name of the overload, such as "add.Tensor".
  static std::string_view name_of(const op& operation) { return operation.name; }
  /// Returns `text`, since nnx does not write this format.
  static std::string legal_name(std::string text) { return text; }
  /// Whether the op returns its input.
  static bool is_passthrough(const op& operation) {
    return detail::is_one_of(operation.name, "alias clone contiguous detach lift_fresh_copy") &&
           !operation.write_back && operation.unsupported_reason.empty();
  }

  /// The literal arguments, with which another format can store an unknown op.
  static std::optional<custom_attributes> get_custom_attributes(const op& operation) {
    if (operation.is_in_place || operation.write_back || !operation.unsupported_reason.empty()) return std::nullopt;
    custom_attributes attributes;
    for (const formats::pytorch::argument& source : operation.arguments) {
      custom_attribute attribute{.name = source.name, .text = source.text};
      size_t literal_count = 0;
      for (const formats::pytorch::operand& item : source.items) {
        if (item.meta || item.is_none()) continue;
        ++literal_count;
        if (is_float(item.element) && source.is_list) {
          if (!attribute.floats) attribute.floats.emplace();
          attribute.floats->push_back(static_cast<float>(item.real));
        } else if (source.is_list) {
          attribute.list.push_back(item.integer);
        } else if (is_float(item.element)) {
          attribute.real = static_cast<float>(item.real);
        } else {
          attribute.integer = item.integer;
        }
      }
      if (literal_count == source.items.size()) {
        attributes.push_back(std::move(attribute));
      } else if (literal_count > 0) {
        return std::nullopt;
      }
    }
    return attributes;
  }

  /// Formats each argument other than a single tensor as `name=value`. `%1` stands for input 1.
  static vec<std::string> attributes_of(const op& operation) {
    vec<std::string> attributes;
    for (const formats::pytorch::argument& source : operation.arguments) {
      if (source.is_list || source.text || !source.items[0].is_tensor())
        attributes.push_back(cat(escape_control_characters(source.name), "=", source.format_value()));
    }
    if (operation.write_back) attributes.push_back(cat("written_view=", operation.write_back->view_index));
    return attributes;
  }
};

/// A graph in the PyTorch dialect.
using pytorch_graph = graph<pytorch_traits>;

}  // namespace nnx

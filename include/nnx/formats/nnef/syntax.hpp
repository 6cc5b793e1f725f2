#pragma once

#include <nnx/formats/nnef/lexer.hpp>
#include <nnx/formats/nnef/term.hpp>

/// The syntax tree of an NNEF document. Its names are views into the document's text.
namespace nnx::formats::nnef {

enum class expression_kind : std::uint8_t {
  /// An omitted optional operand.
  absent,
  literal,
  /// `text` is the name.
  identifier,
  array,
  tuple,
  /// For these three, `text` is the operator or the built-in function.
  unary,
  binary,
  builtin,
  /// `a if condition else b`. The operands are in that order.
  conditional,
  /// `sequence[index]`.
  subscript,
  /// `sequence[begin:end]`. Each bound may be `absent`.
  range,
  /// The operands are one array for each loop variable in `names`, the condition or `absent`, and the yielded item.
  comprehension,
  /// `text` is the op. `names` has the parameter name of each operand, or an empty one for a positional argument.
  invocation,
};

struct expression {
  expression_kind kind = expression_kind::absent;
  text_position position{};
  std::string_view text{};
  vec<expression> operands{};
  vec<std::string_view> names{};
  /// The type in an invocation's angle brackets, if it has them.
  std::string_view type_argument{};
  /// The value of a literal.
  term literal = 0;
};

/// The statement `lvalue = rvalue;`.
struct assignment {
  expression lvalue;
  expression rvalue;
};

/// A parameter or a result of a fragment.
struct parameter {
  std::string_view name{};
  bool is_tensor = false;
  bool is_array = false;
  /// The element type that a literal gets when it is passed as this tensor. It is `unknown` for a generic tensor.
  element_type element = element_type::unknown;
  std::optional<expression> default_value{};
};

/// The declaration of an op, which is a standard one or is defined in the document. A primitive has no body.
struct fragment {
  std::string_view name{};
  vec<parameter> parameters{};
  vec<parameter> results{};
  /// The `T` of `fragment name<? = T>`.
  std::string_view default_type_argument{};
  vec<assignment> body{};
};

}  // namespace nnx::formats::nnef

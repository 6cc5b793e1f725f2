#pragma once

#include <nnx/formats/nnef/lexer.hpp>
#include <nnx/formats/nnef/term.hpp>
#include <nnx/graph/graph.hpp>
#include <nnx/legalize/attribute_reader.hpp>

namespace nnx {
namespace formats::nnef {

/// The maximum rank that a tensor file can store.
inline constexpr int64_t max_stored_rank = 8;

using attribute_list = vec<std::pair<std::string, term>>;

enum class op_category : std::uint8_t {
  /// An invocation in `graph.nnef`.
  invocation,
  /// An entry of `graph.quant`: a quantization op that annotates a tensor. On a variable that is stored as integers,
  /// it gives the real values of those integers.
  annotation,
  /// An invocation of a custom op, which the writer declares as a fragment without a body.
  custom,
};

/// A primitive or a standard compound op. The fragments that a document defines are expanded by the reader.
struct op : attribute_reader {
  op() = default;
  op(std::string op_name, attribute_list op_attributes = {}, op_category initial_category = op_category::invocation)
      : name(std::move(op_name)), attributes(std::move(op_attributes)), category(initial_category) {}

  std::string name;
  attribute_list attributes;
  op_category category = op_category::invocation;
  /// The type in angle brackets. Only `cast` uses it.
  element_type type_argument = element_type::unknown;

  bool is_annotation() const { return category == op_category::annotation; }

  /// Null if the attribute is absent.
  const term* find_attribute(std::string_view attribute_name) const {
    for (const auto& [key, attribute] : attributes) {
      if (key == attribute_name) return attribute_tracker::record_read(&attribute);
    }
    return nullptr;
  }

  template <class T>
  std::optional<T> read_attribute(std::string_view attribute_name) const {
    const term* attribute = find_attribute(attribute_name);
    if (attribute == nullptr) return std::nullopt;
    const auto check_type = [&](bool is_expected_type, const char* expected_type) {
      if (!is_expected_type)
        throw_attribute_type_error(attribute_name, cat(expected_type, ", but is ", attribute->describe()));
    };
    if constexpr (std::is_same_v<T, int64_t>) {
      check_type(attribute->is(term_kind::integer), "an integer");
      return attribute->get_integer();
    } else if constexpr (std::is_same_v<T, bool>) {
      check_type(attribute->is(term_kind::logical), "true or false");
      return attribute->get_logical();
    } else if constexpr (std::is_same_v<T, float>) {
      check_type(attribute->is_number(), "a scalar");
      return static_cast<float>(attribute->get_scalar());
    } else if constexpr (std::is_same_v<T, std::string>) {
      check_type(attribute->is(term_kind::string), "a string");
      return attribute->get_string();
    } else {
      static_assert(std::is_same_v<T, integers>, "no standard NNEF op has an attribute of this type");
      bool is_integer_array = attribute->has_items();
      for (size_t i = 0; is_integer_array && i < attribute->get_items().size(); ++i)
        is_integer_array = attribute->get_items()[i].is(term_kind::integer);
      check_type(is_integer_array, "an array of integers");
      return attribute->get_integers();
    }
  }
};

}  // namespace formats::nnef

/// The NNEF dialect: the op traits of `nnef_graph`.
struct nnef_traits {
  /// The op of a node: a name and attributes.
  using op = formats::nnef::op;
  /// The format's name in options and reports.
  static constexpr std::string_view name = "nnef";
  /// Metadata is written as comments.
  static constexpr bool stores_metadata = true;

  /// The op's name, such as `conv`.
  static std::string_view name_of(const op& operation) { return operation.name; }
  /// Whether the op returns its input unchanged.
  static bool is_passthrough(const op& operation) { return operation.name == "copy"; }

  /// Formats each attribute as `name=value`.
  static vec<std::string> attributes_of(const op& operation) {
    vec<std::string> formatted;
    for (const auto& [key, attribute] : operation.attributes) formatted.push_back(key + '=' + attribute.to_string());
    return formatted;
  }

  /// Converts `text` to an identifier that is also short enough for a file name: `/layer1/conv.0` becomes
  /// `layer1_conv_0`.
  static std::string legal_name(std::string text) {
    constexpr size_t max_length = 200;
    if (is_identifier(text) && !formats::nnef::is_keyword(text) && text.size() <= max_length) return text;
    // The end of a long name is its most specific part. Two characters are reserved for the prefix and suffix below.
    const size_t start = text.size() - std::min(text.size(), max_length - 2);
    std::string identifier;
    for (const char character : std::string_view(text).substr(start)) {
      if (detail::is_identifier_part(character)) {
        identifier += character;
      } else if (!identifier.empty() && identifier.back() != '_') {
        identifier += '_';
      }
    }
    if (identifier.ends_with('_')) identifier.pop_back();
    if (!is_identifier(identifier)) return 't' + identifier;
    return formats::nnef::is_keyword(identifier) ? identifier + '_' : identifier;
  }
};

/// A graph of NNEF ops.
using nnef_graph = graph<nnef_traits>;

}  // namespace nnx

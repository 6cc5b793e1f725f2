#pragma once

#include <algorithm>
#include <memory>
#include <nnx/graph/node.hpp>

namespace nnx::formats::nnef {

/// NNEF's types. A `scalar` is a floating-point number, and a `logical` is a boolean.
enum class term_kind : std::uint8_t { integer, scalar, logical, string, tensor, array, tuple };

/// The value of an NNEF expression or attribute. It is immutable, so copies share their string or items.
class term {
 public:
  /// The maximum of `get_value_count`.
  static constexpr size_t max_value_count = size_t{1} << 22U;
  /// The maximum nesting depth of arrays and tuples.
  static constexpr int max_depth = 64;

  template <std::integral Integer>
  term(Integer number)
      : kind_(std::is_same_v<Integer, bool> ? term_kind::logical : term_kind::integer),
        integer_(static_cast<int64_t>(number)) {}
  term(double number) : kind_(term_kind::scalar), scalar_(number) {}
  term(std::string text) : kind_(term_kind::string), text_(std::make_shared<const std::string>(std::move(text))) {}
  term(const char* text) : term(std::string(text)) {}
  term(value_id id) : kind_(term_kind::tensor), tensor_(id) {}
  term(const integers& numbers) : term(term_kind::array, {numbers.begin(), numbers.end()}) {}
  /// An array or a tuple.
  term(term_kind kind, vec<term> items) : kind_(kind) {
    for (const term& item : items) {
      value_count_ += item.value_count_;
      depth_ = std::max(depth_, item.depth_ + 1);
    }
    if (value_count_ > max_value_count) fail("an array has ", value_count_, " values; the limit is ", max_value_count);
    if (depth_ > max_depth) fail("an array has nesting depth ", depth_, "; the limit is ", max_depth);
    items_ = std::make_shared<const vec<term>>(std::move(items));
  }

  bool is(term_kind kind) const { return kind_ == kind; }
  bool is_number() const { return is(term_kind::integer) || is(term_kind::scalar); }
  bool has_items() const { return is(term_kind::array) || is(term_kind::tuple); }
  /// Counts this term and its items, recursively.
  size_t get_value_count() const { return value_count_; }

  // These getters throw `error` for a term of another kind.
  int64_t get_integer() const { return check_kind(is(term_kind::integer), "an integer").integer_; }
  /// Also accepts an integer.
  double get_scalar() const {
    return check_kind(is_number(), "a scalar").is(term_kind::scalar) ? scalar_ : static_cast<double>(integer_);
  }
  bool get_logical() const { return check_kind(is(term_kind::logical), "true or false").integer_ != 0; }
  const std::string& get_string() const { return *check_kind(is(term_kind::string), "a string").text_; }
  value_id get_tensor() const { return check_kind(is(term_kind::tensor), "a tensor").tensor_; }
  const vec<term>& get_items() const { return *check_kind(has_items(), "an array").items_; }
  integers get_integers() const {
    integers numbers;
    for (const term& item : get_items()) numbers.push_back(item.get_integer());
    return numbers;
  }

  bool operator==(const term& other) const {
    if (is(term_kind::integer) && other.is(term_kind::integer)) return integer_ == other.integer_;
    if (is_number() && other.is_number()) return get_scalar() == other.get_scalar();
    if (kind_ != other.kind_) return false;
    if (has_items()) return get_items() == other.get_items();
    if (is(term_kind::string)) return get_string() == other.get_string();
    return integer_ == other.integer_ && tensor_ == other.tensor_;
  }

  /// The literal in NNEF's syntax. A tensor has none, and gives "a tensor" for error messages.
  std::string to_string() const {
    if (is(term_kind::integer)) return to_text(integer_);
    if (is(term_kind::logical)) return integer_ != 0 ? "true" : "false";
    if (is(term_kind::string)) return quote(get_string());
    if (is(term_kind::tensor)) return "a tensor";
    if (is(term_kind::scalar)) {
      // Without a decimal point, the literal could be read as an integer.
      std::string digits = to_text(static_cast<float>(scalar_));
      if (!digits.contains('.')) digits.insert(std::min(digits.find('e'), digits.size()), ".0");
      return digits;
    }
    std::string text = is(term_kind::array) ? "[" : "(";
    for (const term& item : get_items()) text += (text.size() > 1 ? ", " : "") + item.to_string();
    return text + (is(term_kind::array) ? "]" : ")");
  }

  /// Like `to_string`, but abbreviates a long array, for error messages.
  std::string describe() const {
    constexpr size_t max_printed_value_count = 16;
    return value_count_ > max_printed_value_count ? "an array of " + count_of(items_->size(), "item") : to_string();
  }

 private:
  const term& check_kind(bool is_expected_kind, std::string_view expected) const {
    if (!is_expected_kind) fail("expected ", expected, ", but found ", describe());
    return *this;
  }

  term_kind kind_;
  int depth_ = 0;
  size_t value_count_ = 1;
  /// Also holds a logical.
  int64_t integer_ = 0;
  double scalar_ = 0;
  value_id tensor_;
  std::shared_ptr<const std::string> text_;
  std::shared_ptr<const vec<term>> items_;
};

using terms = vec<term>;

/// The element type that represents NNEF's `tensor<type_name>`, or `unknown` for any other name.
inline element_type parse_type_name(std::string_view type_name) {
  if (type_name == "scalar") return element_type::f32;
  if (type_name == "integer") return element_type::i32;
  return type_name == "logical" ? element_type::boolean : element_type::unknown;
}

/// The NNEF type of tensors with this element type.
inline std::string_view get_type_name(element_type element) {
  if (is_float(element)) return "scalar";
  return is_integer(element) ? "integer" : "logical";
}

/// The element type that stores `element` in a form that every NNEF runtime loads: f32, i32 or bool.
inline element_type get_portable_type(element_type element) { return parse_type_name(get_type_name(element)); }

}  // namespace nnx::formats::nnef

#pragma once

#include <algorithm>
#include <atomic>
#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <boost/smart_ptr/intrusive_ref_counter.hpp>
#include <memory>
#include <nnx/graph/integers.hpp>
#include <span>

namespace nnx {

class dim;
template <>
inline constexpr size_t inline_capacity<dim> = 4;

/// A dimension: an integer, or a polynomial over symbols such as `12*batch`. Dimensions that compare equal are equal
/// whenever the model runs; others may be. An expression that grows too large becomes a new unknown.
class dim {
 public:
  /// A static dimension. The default is 0.
  dim() = default;
  template <std::integral Integer>
  dim(Integer number) : constant_(static_cast<int64_t>(number)) {}

  /// A named dimension. A name that exporters give to every dynamic dimension ("?", "None") makes a new unknown.
  static dim symbol(std::string_view name) {
    if (!is_identifier(name) || name == "None" || name == "unk") return unknown(name);
    return from_atom({.key = std::string(name), .label = std::string(name)});
  }

  /// A dimension that equals only its own copies.
  static dim unknown(std::string_view label = {}) {
    return from_atom({.key = make_unique_key(), .label = std::string(label)});
  }

  /// An integer that may be negative, as an element of a shape argument can be.
  static dim unknown_integer() { return from_atom({.key = make_unique_key(), .may_be_negative = true}); }

  /// Whether it is an integer.
  bool is_static() const { return !terms_; }
  /// That integer. Throws `unsupported` for a dynamic dimension.
  int64_t value() const {
    if (terms_) detail::decline_dynamic_shape("a size must be fixed, but is ", format(false));
    return constant_;
  }

  /// Whether it is at least 0 for all values of its symbols.
  bool is_non_negative() const {
    return constant_ >= 0 && std::ranges::all_of(terms(), [](const term& summand) {
             return summand.coefficient > 0 &&
                    std::ranges::none_of(summand.factors, [](const auto& factor) { return factor->may_be_negative; });
           });
  }

  /// The name to store in a file: a symbol's name, an expression over named symbols, or an empty string.
  std::string get_label() const {
    if (const atom* symbol_atom = get_single_atom()) return symbol_atom->label;
    std::string text = format(false);
    return text.contains('?') ? std::string() : text;
  }

  /// A string that two dimensions share if and only if they compare equal.
  std::string key() const { return format(true); }

  /// Whether it is one symbol, named or not.
  bool is_symbol() const { return get_single_atom() != nullptr && get_single_atom()->operands.empty(); }

  friend bool operator==(const dim& a, const dim& b) {
    return a.constant_ == b.constant_ &&
           (a.terms_ == b.terms_ || (a.terms_ && b.terms_ && a.terms_->terms == b.terms_->terms));
  }

  /// Arithmetic, which throws `error` on 64-bit overflow.
  friend dim operator+(const dim& a, const dim& b) {
    const int64_t constant = detail::checked_add(a.constant_, b.constant_);
    if (a.is_static() && b.is_static()) return constant;
    vec<term> sum(a.terms().begin(), a.terms().end());
    sum.append(b.terms().begin(), b.terms().end());
    return normalize(constant, std::move(sum));
  }

  friend dim operator*(const dim& a, const dim& b) {
    if (a.is_static() && b.is_static()) return detail::checked_multiply(a.constant_, b.constant_);
    vec<term> product;
    for (const term& left : a.get_terms_with_constant()) {
      for (term right : b.get_terms_with_constant()) {
        right.coefficient = detail::checked_multiply(left.coefficient, right.coefficient);
        right.factors.append(left.factors);
        product.push_back(std::move(right));
      }
    }
    return normalize(0, std::move(product));
  }

  friend dim operator-(const dim& a) { return a * -1; }
  friend dim operator-(const dim& a, const dim& b) { return a + -b; }

  /// The quotient, if the division has no remainder for any values of the symbols.
  friend std::optional<dim> divide_exactly(const dim& a, const dim& b) {
    if (b == 0) return std::nullopt;
    if (a == b) return 1;
    const vec<term> divisor = b.get_terms_with_constant();
    if (divisor.size() != 1) return std::nullopt;
    if (b == -1) return -a;
    vec<term> quotient = a.get_terms_with_constant();
    for (term& current_term : quotient) {
      if (current_term.coefficient % divisor[0].coefficient != 0) return std::nullopt;
      current_term.coefficient /= divisor[0].coefficient;
      for (const auto& factor : divisor[0].factors) {
        const auto match = std::find_if(current_term.factors.begin(), current_term.factors.end(),
                                        [&](const auto& candidate) { return candidate->key == factor->key; });
        if (match == current_term.factors.end()) return std::nullopt;
        current_term.factors.erase(match);
      }
    }
    return normalize(0, std::move(quotient));
  }

  /// The quotient, rounded down. `divisor` must be positive.
  friend dim floor_divide(const dim& a, int64_t divisor) {
    if (divisor <= 0) fail("the dimension ", a, " is divided by ", divisor, "; the divisor must be positive");
    const int64_t remainder = a.constant_ % divisor + (a.constant_ % divisor < 0 ? divisor : 0);
    const int64_t quotient = a.constant_ / divisor - (a.constant_ % divisor < 0 ? 1 : 0);
    if (a.is_static()) return quotient;
    const dim variable = a - a.constant_;
    if (const auto exact = divide_exactly(variable, divisor)) return *exact + quotient;
    return make_function_atom("div", variable + remainder, divisor, variable.is_non_negative()) + quotient;
  }

  /// The quotient, rounded up.
  friend dim ceil_divide(const dim& a, int64_t divisor) { return floor_divide(a + divisor - 1, divisor); }

  /// The smaller of two dimensions.
  friend dim minimum(const dim& a, const dim& b) {
    if (a.is_static() && b.is_static()) return std::min(a.constant_, b.constant_);
    if ((b - a).is_non_negative()) return a;
    if ((a - b).is_non_negative()) return b;
    const bool is_result_non_negative = a.is_non_negative() && b.is_non_negative();
    return a.is_static() ? make_function_atom("min", b, a, is_result_non_negative)
                         : make_function_atom("min", a, b, is_result_non_negative);
  }

  /// The result of broadcasting two dimensions, assuming that they are compatible, or nothing if they cannot be.
  friend std::optional<dim> broadcast(const dim& a, const dim& b) {
    if (a == b || b == 1) return a;
    if (a == 1) return b;
    if (a.is_static() && b.is_static()) return std::nullopt;
    if (a.is_static() || a.absorbs(b)) return a;
    if (b.is_static() || b.absorbs(a)) return b;
    return a.key() < b.key() ? make_function_atom("broadcast", a, b, true)
                             : make_function_atom("broadcast", b, a, true);
  }

  /// Formats it as in the text form. An unnamed unknown is `?`.
  friend std::string to_text(const dim& size) { return size.format(false); }

 private:
  /// A symbol, or a function of two dimensions that is not a polynomial.
  struct atom {
    std::string key{};
    std::string label{};
    std::string_view function{};
    vec<dim, 0> operands{};
    bool may_be_negative = false;
  };

  struct term {
    int64_t coefficient;
    vec<std::shared_ptr<const atom>> factors;

    std::string key() const {
      std::string text;
      for (const auto& factor : factors) text += factor->key + '*';
      return text;
    }
    bool operator==(const term& other) const {
      return coefficient == other.coefficient &&
             std::equal(factors.begin(), factors.end(), other.factors.begin(), other.factors.end(),
                        [](const auto& a, const auto& b) { return a->key == b->key; });
    }
  };

  struct polynomial : boost::intrusive_ref_counter<polynomial> {
    explicit polynomial(vec<term> sum) : terms(std::move(sum)) {}
    vec<term> terms;
  };

  static constexpr size_t max_term_count = 8;
  static constexpr size_t max_key_length = 256;

  /// All keys have the same length, so that unknowns sort by age however many graphs came before.
  static std::string make_unique_key() {
    static std::atomic<std::uint64_t> serial = 10'000'000'000'000;
    return cat("?", serial++);
  }

  static dim from_atom(atom symbol) {
    dim result;
    result.terms_ = new polynomial({term{1, {std::make_shared<const atom>(std::move(symbol))}}});
    return result;
  }

  static dim make_function_atom(std::string_view function, const dim& a, const dim& b, bool is_result_non_negative) {
    std::string key = cat(function, "(", a.key(), ",", b.key(), ")");
    if (key.size() > max_key_length) return is_result_non_negative ? unknown() : unknown_integer();
    std::string label = key.contains('?') ? std::string() : key;
    return from_atom({std::move(key), std::move(label), function, {a, b}, !is_result_non_negative});
  }

  static dim normalize(int64_t constant, vec<term> summands) {
    vec<term> merged;
    for (term& current_term : summands) {
      auto& factors = current_term.factors;
      factors = detail::permute(factors, detail::argsort(factors.size(), [&](int64_t a, int64_t b) {
                                  return factors[a]->key < factors[b]->key;
                                }));
      const std::string key = current_term.key();
      if (key.size() > max_key_length) return unknown_integer();
      const auto position =
          std::find_if(merged.begin(), merged.end(), [&](const term& summand) { return summand.key() >= key; });
      if (current_term.factors.empty()) {
        constant = detail::checked_add(constant, current_term.coefficient);
      } else if (position != merged.end() && position->key() == key) {
        position->coefficient = detail::checked_add(position->coefficient, current_term.coefficient);
      } else {
        merged.insert(position, std::move(current_term));
      }
    }
    merged.erase_if([](const term& summand) { return summand.coefficient == 0; });
    if (merged.size() > max_term_count) return unknown_integer();
    dim result = constant;
    if (!merged.empty()) result.terms_ = new polynomial(std::move(merged));
    return result;
  }

  std::span<const term> terms() const {
    return terms_ ? std::span<const term>(terms_->terms) : std::span<const term>();
  }

  vec<term> get_terms_with_constant() const {
    vec<term> result(terms().begin(), terms().end());
    if (constant_ != 0) result.push_back({constant_, {}});
    return result;
  }

  const atom* get_single_atom() const {
    const bool is_single_atom =
        constant_ == 0 && terms().size() == 1 && terms()[0].coefficient == 1 && terms()[0].factors.size() == 1;
    return is_single_atom ? terms()[0].factors[0].get() : nullptr;
  }

  /// Whether broadcasting with `other` leaves this dimension unchanged. `min(n, 512)` is either `n` or a shape error.
  bool absorbs(const dim& other) const {
    const atom* self_atom = get_single_atom();
    if (self_atom != nullptr && self_atom->function == "broadcast") {
      for (const dim& operand : self_atom->operands) {
        if (operand == other || operand.absorbs(other)) return true;
      }
    }
    const atom* bound = other.get_single_atom();
    return bound != nullptr && bound->function == "min" && bound->operands[0] == *this &&
           bound->operands[1].is_static() && bound->operands[1].constant_ > 1;
  }

  std::string format(bool uses_keys) const {
    std::string text;
    for (const term& current_term : get_terms_with_constant()) {
      vec<std::string> factors;
      if (current_term.coefficient != 1 || current_term.factors.empty())
        factors.push_back(to_text(current_term.coefficient));
      for (const auto& factor : current_term.factors) {
        const std::string label = factor->label.empty() ? "?" : escape_control_characters(factor->label);
        factors.push_back(uses_keys ? factor->key : label);
      }
      text += cat(text.empty() || current_term.coefficient < 0 ? "" : "+", join(factors, "*"));
    }
    return text.empty() ? "0" : text;
  }

  int64_t constant_ = 0;
  boost::intrusive_ptr<const polynomial> terms_;
};

/// A shape.
using dims = vec<dim>;

/// Formats a shape, such as `[N,3,224,224]`.
inline std::string to_text(const dims& shape) { return '[' + join(shape, ",") + ']'; }
/// Converts static sizes to a shape.
inline dims to_dims(const integers& sizes) { return {sizes.begin(), sizes.end()}; }

/// Whether every dimension is an integer.
inline bool is_static(const dims& shape) {
  return std::ranges::all_of(shape, [](const dim& size) { return size.is_static(); });
}

namespace detail {

inline integers get_static_sizes(const dims& shape) {
  integers sizes;
  sizes.reserve(shape.size());
  for (const dim& size : shape) sizes.push_back(size.value());
  return sizes;
}

}  // namespace detail

/// The product of dimensions, which is 1 for none.
inline dim product(std::span<const dim> sizes) {
  dim total = 1;
  for (const dim& size : sizes) total = total * size;
  return total;
}

/// The product of sizes. Throws `error` on overflow.
inline int64_t product(std::span<const int64_t> sizes) {
  int64_t total = 1;
  for (const int64_t size : sizes) total = detail::checked_multiply(total, size);
  return total;
}

namespace detail {

/// Returns the element count, with zero and dynamic dimensions counted as 1. Throws if the shape exceeds the limits.
template <class Size>
int64_t check_shape(const vec<Size>& shape) {
  if (shape.size() > max_tensor_rank) fail("a tensor has rank ", shape.size(), "; the limit is ", max_tensor_rank);
  int64_t extent = 1;
  for (const Size& entry : shape) {
    const dim& size = entry;
    if (!size.is_static() || size.value() == 0) continue;
    if (size.value() < 0) fail("the shape ", shape, " has a negative size");
    if (__builtin_mul_overflow(extent, size.value(), &extent) || extent > max_element_count)
      fail("the shape ", shape, " exceeds the limit of 2^48 elements");
  }
  return extent;
}

}  // namespace detail

/// A shape of `rank` distinct unknown dimensions.
inline dims make_unknown_dims(size_t rank) {
  if (rank > 2 * detail::max_tensor_rank) fail("a tensor has rank ", rank, "; the limit is ", detail::max_tensor_rank);
  dims shape(rank);
  for (dim& size : shape) size = dim::unknown();
  return shape;
}

}  // namespace nnx

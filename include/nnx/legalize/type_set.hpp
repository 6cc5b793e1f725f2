#pragma once

#include <cstdint>
#include <initializer_list>
#include <nnx/graph/element_type.hpp>
#include <utility>

namespace nnx {

/// A set of element types, usable in constant expressions.
class type_set {
 public:
  /// The empty set.
  constexpr type_set() = default;
  /// The set of `types`.
  constexpr type_set(std::initializer_list<element_type> types) {
    for (const element_type type : types) bits_ |= get_bit(type);
  }

  /// The set of every element type.
  static constexpr type_set all() { return type_set(~std::uint32_t{0}); }

  /// Whether `type` is in the set.
  constexpr bool contains(element_type type) const { return (bits_ & get_bit(type)) != 0; }
  /// The union.
  constexpr type_set operator|(type_set other) const { return type_set(bits_ | other.bits_); }
  /// The intersection.
  constexpr type_set operator&(type_set other) const { return type_set(bits_ & other.bits_); }
  /// Whether both sets have the same types.
  constexpr bool operator==(const type_set&) const = default;

 private:
  constexpr explicit type_set(std::uint32_t bits) : bits_(bits) {}
  static constexpr std::uint32_t get_bit(element_type type) { return std::uint32_t{1} << std::to_underlying(type); }

  std::uint32_t bits_ = 0;
};

}  // namespace nnx

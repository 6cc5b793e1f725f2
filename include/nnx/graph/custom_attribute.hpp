#pragma once

#include <nnx/graph/integers.hpp>
#include <nnx/support/text.hpp>

namespace nnx {

/// An attribute of a custom op, in one of the types that every format has. Set exactly one of the value members.
struct custom_attribute {
  /// The attribute's name.
  std::string name;
  /// An integer value.
  std::optional<int64_t> integer{};
  /// A floating-point value.
  std::optional<float> real{};
  /// A string value.
  std::optional<std::string> text{};
  /// A list of floats.
  std::optional<vec<float>> floats{};
  /// A list of integers. It is the value if no other member is set.
  integers list{};

  /// The value as text. A list has commas between its numbers, and no brackets.
  std::string format_value() const {
    if (integer) return to_text(*integer);
    if (real) return to_text(*real);
    if (text) return *text;
    return floats ? join(*floats, ",") : join(list, ",");
  }
};

/// All attributes of a custom op.
using custom_attributes = vec<custom_attribute>;

}  // namespace nnx

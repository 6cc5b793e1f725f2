#pragma once

#include <string_view>

namespace nnx {

/// The version of the library, as `major.minor.patch`.
inline constexpr std::string_view version = "0.1.0";

}  // namespace nnx

#pragma once

#include <nnx/legalize/promote_types.hpp>

namespace nnx::formats::tensorflow {

/// The element type in which a node is computed, even if its op has a kernel for the node's type. The kernels for
/// float16 and for narrow integers accumulate in that type, and Grappler rewrites them to ops that have no such kernel.
inline element_type select_compute_type(const node_call& node) {
  using enum element_type;
  const nnx::op& operation = node.node().op;
  const element_type type = node[0].element();
  if (nnx::detail::only_copies_elements(operation) ||
      is_one_of(operation.name(),
                "bit_and bit_cast bit_not bit_or bit_xor branch cast channels_last custom gather_elements gather_nd "
                "loop random scatter_elements shift_left shift_right"))
    return type;
  if (is_float(type)) return is_lossless_cast(f32, type) ? f32 : type;
  if (!is_integer(type)) return type;
  if (is_one_of(operation.name(), "max_pool resize")) return is_lossless_cast(f32, type) ? f32 : type;
  if (is_lossless_cast(i32, type)) return i32;
  return is_lossless_cast(i64, type) ? i64 : type;
}

}  // namespace nnx::formats::tensorflow

#pragma once

#include <nnx/support/text.hpp>

/// The limits on a model. Each is far above what real models need; docs/safety.md lists them.
namespace nnx::detail {

/// Maximum rank of a tensor.
inline constexpr size_t max_tensor_rank = 32;
/// Maximum number of elements of a tensor, with empty axes counted as 1, so that no stride or offset can overflow.
inline constexpr int64_t max_element_count = int64_t{1} << 48U;
/// Maximum length of a list that nnx computes from shapes alone, such as the indices of a gather.
inline constexpr int64_t max_list_length = int64_t{1} << 24U;
/// Maximum number of outputs of one node.
inline constexpr int64_t max_output_count = int64_t{1} << 16U;
/// Maximum nesting depth of bodies and function calls.
inline constexpr int max_nesting_depth = 32;
/// Maximum number of nodes that inlining functions or unrolling loops may add.
inline constexpr int64_t max_added_node_count = 1'000'000;
/// Maximum total size of a model's splat and sparse constants.
inline constexpr size_t max_expanded_bytes = size_t{1} << 30U;

}  // namespace nnx::detail

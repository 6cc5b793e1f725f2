#pragma once

#include <algorithm>
#include <nnx/graph/limits.hpp>
#include <nnx/legalize/type_set.hpp>
#include <nnx/support/vec.hpp>
#include <span>

/// Tables of the element types and ranks that a runtime has kernels for. A format's schema usually allows far more.
namespace nnx {

/// The element types and ranks that a runtime accepts for one operand of one of the target's ops.
struct kernel_constraint {
  /// The value of `operand` that stands for the op's first output.
  static constexpr int first_output = -1;

  /// The name of the op in the target format.
  std::string_view op_name;
  /// The supported element types.
  type_set types = type_set::all();
  /// The index of an input, or `first_output`.
  int operand = 0;
  /// The maximum supported rank.
  int max_rank = detail::max_tensor_rank;
  /// The first opset version that this constraint applies to, in a format that has versions.
  int64_t first_version = 0;
  /// The last such version, inclusive.
  int64_t last_version = INT64_MAX;
};

/// The kernel constraints of one runtime. An op without a row is unconstrained.
struct kernel_table {
  /// The name of the runtime, for error messages.
  std::string_view runtime_name;
  /// The constraints, sorted by `op_name`.
  std::span<const kernel_constraint> rows;

  /// The rows that apply to `op_name` in opset `version`.
  vec<kernel_constraint> find_constraints(std::string_view op_name, int64_t version = 0) const {
    vec<kernel_constraint> constraints;
    auto row = std::ranges::lower_bound(rows, op_name, {}, &kernel_constraint::op_name);
    for (; row != rows.end() && row->op_name == op_name; ++row) {
      if (row->first_version <= version && version <= row->last_version) constraints.push_back(*row);
    }
    return constraints;
  }
};

}  // namespace nnx

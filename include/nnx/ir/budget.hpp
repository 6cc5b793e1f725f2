#pragma once

#include <limits>
#include <nnx/graph/graph.hpp>

namespace nnx {

/// The remaining resource limits of an evaluation. A unit of work is about one byte read or written, or one nanosecond.
struct budget {
  /// The value of a limit that is not enforced.
  static constexpr int64_t unlimited = std::numeric_limits<int64_t>::max();
  /// The fixed cost of running one op, in units of work.
  static constexpr int64_t work_per_op = 2048;

  /// The remaining loop iterations, summed over all loops.
  int64_t iterations = unlimited;
  /// The remaining units of work.
  int64_t work = unlimited;
  /// The remaining bytes for the large constants that export rules compute, such as index tables.
  int64_t table_bytes = unlimited;

  /// Subtracts `amount` from `work`. Call it before running the kernel. Throws `error` if `amount` exceeds `work`.
  void spend(int64_t amount) {
    if (work == unlimited) return;
    if (amount > work) fail("the computation needs ", amount, " units of work; the remaining work limit is ", work);
    work -= amount;
  }

  /// Subtracts one from `iterations`. Throws `error` if none remain.
  void spend_iteration() { require(iterations-- > 0, "loop: the iteration count exceeds the iteration limit"); }

  /// Returns the budget for folding the constants of a model: about a quarter of a second, plus an allowance that is
  /// proportional to the stored size of the model.
  static budget make_for_folding(const detail::graph_size& size) {
    constexpr size_t base_work = size_t{1} << 28U;
    constexpr size_t base_table_bytes = size_t{64} << 20U;
    constexpr size_t work_factor = 8;
    constexpr size_t table_factor = 4;
    const size_t stored_bytes = size.weight_bytes - size.expanded_bytes;
    return {.work = static_cast<int64_t>(base_work + work_factor * (stored_bytes + work_per_op * size.op_count)),
            .table_bytes = static_cast<int64_t>(base_table_bytes + table_factor * stored_bytes)};
  }
};

}  // namespace nnx

#pragma once

#include <nnx/ops/control.hpp>
#include <nnx/ops/normalization.hpp>

namespace nnx {

/// Builds the determinant of each square matrix in the last two axes of the floating-point `x`, as a loop of Gaussian
/// elimination with partial pivoting.
inline value make_determinant(value x) {
  detail::require_same_size(x.size(-2), x.size(-1), "determinant: the row and column counts");
  const value size = make_dim(x, -1);
  const value batch_size = detail::make_axes_product(x, 0, x.rank() - 2);
  const value matrices = make_dynamic_reshape(promote_to_f32(x), {batch_size, size, size});
  const value one = make_scalar_like(matrices, 1);
  const value row_indices = make_unsqueeze(make_range(size), {1});
  // Rows are not swapped. A mask of zeros and ones marks those that have not been a pivot row yet.
  const auto eliminate_column = [&](value iteration, const values& carried) {
    const value matrix = carried[0];
    const value is_unused = carried[1];
    const value determinant = carried[2];
    const value column = make_unsqueeze(make_gather(matrix, 2, iteration), {2});
    const value pivot_index = make(ops::arg_reduce{.largest = true, .axis = 1, .keep_dims = true},
                                   {where(is_unused > 0, ops::abs(column), -one)});
    const value is_pivot = cast_to(ops::equal(row_indices, pivot_index), one.element());
    const value pivot = reduced(reducer::sum, column * is_pivot, {1});
    const value pivot_row = reduced(reducer::sum, matrix * is_pivot, {1});
    const value swap_count = reduced(reducer::sum, is_unused * cast_to(row_indices < pivot_index, one.element()), {1});
    const value sign = 1 - (swap_count - ops::floor(swap_count * 0.5) * 2) * 2;
    const value factors = column * is_unused / where(ops::equal(pivot, 0.0), one, pivot);
    return values{matrix - factors * pivot_row, is_unused - is_pivot, determinant * pivot * sign};
  };
  const values results =
      counted_loop(size, {matrices, make_expand(one, {batch_size, size, 1}), make_expand(one, {batch_size, 1, 1})},
                   eliminate_column);
  return cast_to(make_dynamic_reshape(results[2], {make_shape(x, 0, x.rank() - 2)}), x.element());
}

}  // namespace nnx

#pragma once

#include <algorithm>
#include <nnx/kernels/gemm.hpp>
#include <nnx/ops/shape.hpp>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

namespace nnx {
namespace detail {

/// Returns the permutation that swaps the last two of `rank` axes.
inline integers get_matrix_transpose_permutation(int64_t rank) {
  integers permutation = make_index_range(0, rank);
  std::swap(permutation[rank - 2], permutation[rank - 1]);
  return permutation;
}

}  // namespace detail

namespace ops {

/// `matmul(a, b, bias?)` is the matrix product as in NumPy, plus `bias`. All operands have one numeric type.
///
/// - `a`: [batch..., m, k], or [batch..., k, m] with `transpose_a`
/// - `b`: [batch..., k, n], or [batch..., n, k] with `transpose_b`, the layout of a fully connected layer's weights
/// - `bias`: any shape that broadcasts to the output
///
/// The batch axes broadcast, and the output is [batch..., m, n]. An operand of rank 1 is a vector [k], and the output
/// then lacks its axis `m` or `n`.
struct matmul {
  static constexpr std::string_view name = "matmul";
  /// Whether the last two axes of `a` are swapped before the product.
  bool transpose_a = false;
  /// Whether the last two axes of `b` are swapped before the product.
  bool transpose_b = false;

  void attributes(attribute_visitor& visit) { visit("transpose_a", transpose_a)("transpose_b", transpose_b); }

  facts infer(const operands& in) const {
    const element_type element = get_common_element_type(in);
    kernel::get_compute_type(element);
    if (!in[0].has_rank() || !in[1].has_rank()) return {{element, std::nullopt}};
    const int64_t min_a_rank = transpose_a ? 2 : 1;
    const int64_t min_b_rank = transpose_b ? 2 : 1;
    if (in[0].rank() < min_a_rank || in[1].rank() < min_b_rank)
      fail("matmul: the operands have the ranks ", in[0].rank(), " and ", in[1].rank(), "; expected at least ",
           min_a_rank, " and ", min_b_rank);
    require_same_size(get_inner_size(in), in[1].size(transpose_b || in[1].rank() == 1 ? -1 : -2),
                      "the inner sizes of the matrices");
    dims shape = broadcast_shapes(get_batch_shape(in[0].shape()), get_batch_shape(in[1].shape()));
    if (in[0].rank() > 1) shape.push_back(in[0].size(transpose_a ? -1 : -2));
    if (in[1].rank() > 1) shape.push_back(in[1].size(transpose_b ? -2 : -1));
    if (in.has(2) && !are_compatible({element, broadcast_shapes(shape, in[2].shape())}, {element, shape})) {
      fail("matmul: the bias shape ", in[2].shape(), " does not broadcast to the output shape ", shape);
    }
    return {{element, std::move(shape)}};
  }

  dim count_macs(const operands& in, const fact& output) const { return product(output.shape()) * get_inner_size(in); }

  tensors run(const kernel_call& in) const {
    const element_type type = kernel::get_compute_type(in[0].element());
    tensor a = transpose_a ? kernel::transpose(in[0], get_matrix_transpose_permutation(in[0].rank())).as(type)
                           : in[0].as(type);
    const tensor b = in[1].as(type);
    const int64_t k = a.shape().back();
    const int64_t n = b.rank() == 1 ? 1 : b.shape()[b.rank() - (transpose_b ? 2 : 1)];
    // If `b` is a single matrix, the batch axes of `a` merge into the rows of one product.
    if (b.rank() <= 2 || a.rank() == 1) a = a.with_shape({product(std::span(a.shape()).first(a.rank() - 1)), k});
    const int64_t m = a.shape()[a.rank() - 2];
    const integers batch =
        get_static_sizes(broadcast_shapes(to_dims(get_batch_shape(a.shape())), to_dims(get_batch_shape(b.shape()))));
    const tensor_buffer out(type, in.output_shape());
    const int64_t width = kernel::get_copy_width(type);
    const auto get_batch_strides = [&](const tensor& x) {
      return kernel::get_broadcast_strides(get_batch_shape(x.shape()), batch.size());
    };
    kernel::strided_loop(batch, {get_batch_strides(a), get_batch_strides(b), kernel::get_dense_strides(batch)})
        .for_each([&](const auto& offsets) {
          kernel::multiply_matrices(type, m, n, k, {a.data<std::byte>() + offsets[0] * m * k * width, k},
                                    {b.data<std::byte>() + offsets[1] * k * n * width, transpose_b ? k : n},
                                    transpose_b, out.data() + offsets[2] * m * n * width, n);
        });
    return in.has(2) ? run_node(add, {out.result(), in[2].as(type)}) : tensors{out.result()};
  }

  /// Removes one feature per call (the bias, a vector operand, the transposes), so that a target keeps those that it
  /// supports.
  values decompose(const call& in) const {
    const value a = in[0];
    const value b = in[1];
    if (const value bias = in[2]) return {make(*this, {a, b}) + bias};
    if (a.rank() == 1) return {make_squeeze(make(*this, {make_unsqueeze(a, {0}), b}), {b.rank() == 1 ? -1 : -2})};
    if (b.rank() == 1) return {make_squeeze(make(*this, {a, make_unsqueeze(b, {1})}), {-1})};
    if (!transpose_a && !transpose_b) return {};
    return {make(matmul{}, {transpose_a ? make_transpose(a, get_matrix_transpose_permutation(a.rank())) : a,
                            transpose_b ? make_transpose(b, get_matrix_transpose_permutation(b.rank())) : b})};
  }

 private:
  const dim& get_inner_size(const operands& in) const { return in[0].size(transpose_a ? -2 : -1); }

  template <class Size>
  static vec<Size> get_batch_shape(const vec<Size>& shape) {
    return {shape.begin(), shape.end() - std::min<size_t>(shape.size(), 2)};
  }
};

}  // namespace ops

/// Builds `ops::matmul` without transposes or a bias.
inline value matrix_product(value a, value b) { return make(ops::matmul{}, {a, b}); }
/// Builds a fully connected layer, `x * transpose(weights) + bias`. `weights` is [output features, input features].
inline value dense(value x, value weights, value bias = {}) {
  return make(ops::matmul{.transpose_b = true}, {x, weights, bias});
}

}  // namespace nnx

#pragma once

#include <algorithm>
#include <cstdint>
#include <nnx/kernels/indexing.hpp>
#include <nnx/ops/shape.hpp>
#include <optional>
#include <string_view>
#include <utility>

namespace nnx {

/// How a scatter combines an update with the existing element. `none` replaces the element.
enum class scatter_reduction : std::uint8_t { none, add, mul, max, min };
/// The text-form spellings of `scatter_reduction`, in declaration order.
constexpr std::string_view get_enum_names(scatter_reduction /*mode*/) { return "none add mul max min"; }

namespace detail {

/// Returns the op that combines an element with its update. It is unused for `scatter_reduction::none`.
inline const ops::binary& get_scatter_op(scatter_reduction mode) {
  switch (mode) {
    case scatter_reduction::add: return ops::add;
    case scatter_reduction::mul: return ops::mul;
    case scatter_reduction::max: return ops::max;
    default: return ops::min;
  }
}

/// Returns a copy of `matrix` in which `rows` are replaced by, or combined with, the rows of `updates`.
inline tensor scatter_matrix_rows(const tensor& matrix, const integers& rows, const tensor& updates,
                                  scatter_reduction mode) {
  const element_type element =
      mode == scatter_reduction::none ? matrix.element() : kernel::get_compute_type(matrix.element());
  const tensor typed_updates = updates.as(element);
  const tensor_buffer out(element, matrix.shape());
  const int64_t length = matrix.shape()[1];
  const int64_t row_bytes = length * kernel::get_copy_width(element);
  if (updates.element_count() != std::ssize(rows) * length)
    fail("scatter: the updates have ", updates.element_count(), " elements; the indices select ",
         std::ssize(rows) * length);
  const tensor original = matrix.as(element);
  std::copy_n(original.data<std::byte>(), original.byte_size(), out.data());
  const ops::binary& function = get_scatter_op(mode);
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    std::byte* row = out.data() + rows[i] * row_bytes;
    const std::byte* update = typed_updates.data<std::byte>() + i * row_bytes;
    if (mode == scatter_reduction::none) {
      std::copy_n(update, row_bytes, row);
    } else {
      function.loops.select_loop(element, function.name())(row, 1, update, 1, row, length);
    }
  }
  return out.result();
}

inline void check_index_type(const fact& indices) {
  if (!is_integer(indices.element)) fail("the indices have type ", indices.element, "; expected an integer type");
}

inline void check_update_type(const fact& x, const fact& updates) {
  if (x.element != updates.element)
    fail("scatter: the updates have type ", updates.element, "; expected the type of the data, ", x.element);
}

}  // namespace detail

namespace ops {

/// `gather(x, indices)` selects slices of `x` along `axis`. `indices` is an integer tensor of any shape; a negative
/// index counts from the end. The output has the shape of `x` with `axis` replaced by the shape of `indices`.
struct gather {
  static constexpr std::string_view name = "gather";
  static constexpr op_kind kind = op_kind::data_movement;
  /// The axis to index.
  int64_t axis = 0;

  void attributes(attribute_visitor& visit) { visit("axis", axis); }
  values reorder(const call& in, const integers& permutation) const {
    return permute_axis_attribute(*this, in, permutation);
  }
  std::optional<integers> get_reduced_axes(const operands& in) const {
    const fact& indices = in[1];
    if (!indices.has_rank() || indices.rank() > 1) return std::nullopt;
    return indices.rank() == 0 ? integers{axis} : integers{};
  }

  facts infer(const operands& in) const {
    check_index_type(in[1]);
    if (!in[0].has_rank() || !in[1].has_rank()) return {{in[0].element, std::nullopt}};
    check_axis(axis, in[0].rank());
    dims shape = in[0].shape();
    shape.insert_all(shape.erase(shape.begin() + axis), in[1].shape());
    return {{in[0].element, std::move(shape)}};
  }

  tensors run(const kernel_call& in) const {
    integers indices = in[1].to_vector<int64_t>();
    for (int64_t& index : indices) index = kernel::checked_index(index, in[0].shape()[axis]);
    return {kernel::take(in[0], axis, indices).with_shape(in.output_shape())};
  }
};

}  // namespace ops

/// Builds `ops::gather`. `axis` may be negative.
inline value make_gather(value x, int64_t axis, value indices) { return make(ops::gather{x.axis(axis)}, {x, indices}); }
inline value make_gather(value x, int64_t axis, const integers& indices) {
  return make_gather(x, axis, x.owner().make_i64_list(indices));
}
/// Returns the slice of `x` at `index` along `axis`, with that axis removed.
inline value make_gather_item(value x, int64_t axis, int64_t index) {
  return make_gather(x, axis, x.owner().constant(tensor::scalar(index)));
}

namespace ops {

/// `gather_elements(x, indices)` selects single elements: for axis 0, `output[i][j] = x[indices[i][j]][j]`. `indices`
/// is an integer tensor of the rank of `x`; a negative index counts from the end. The output has the shape of
/// `indices`.
struct gather_elements {
  static constexpr std::string_view name = "gather_elements";
  static constexpr op_kind kind = op_kind::data_movement;
  /// The axis whose coordinate the indices replace.
  int64_t axis = 0;

  void attributes(attribute_visitor& visit) { visit("axis", axis); }

  facts infer(const operands& in) const {
    check_index_type(in[1]);
    check_axis(axis, in[0].rank());
    if (in[0].rank() != in[1].rank())
      fail("the indices have rank ", in[1].rank(), "; expected the rank of the data, ", in[0].rank());
    return {{in[0].element, in[1].shape()}};
  }

  tensors run(const kernel_call& in) const {
    return {kernel::take(in[0].with_shape({in[0].element_count()}), 0,
                         kernel::compute_element_indices(in[0].shape(), in[1], axis))
                .with_shape(in[1].shape())};
  }

  values decompose(const call& in) const {
    const integers flat_indices = kernel::compute_element_indices(in[0].sizes(), in[1].constant(), axis);
    return {make_reshape(make_gather(make_reshape(in[0], {-1}), 0, flat_indices), in[1].sizes())};
  }
};

/// `gather_nd(x, indices)` selects slices of `x` by coordinate tuples. `indices` is an integer tensor [batch...,
/// outer..., k], whose last axis holds coordinates for the `k` axes of `x` after the batch axes. The output is
/// [batch..., outer..., remaining axes of `x`...].
struct gather_nd {
  static constexpr std::string_view name = "gather_nd";
  static constexpr op_kind kind = op_kind::data_movement;
  /// The number of leading axes that `x` and `indices` share. Text form: `batch_axes`.
  int64_t batch_rank = 0;

  void attributes(attribute_visitor& visit) { visit("batch_axes", batch_rank); }

  facts infer(const operands& in) const {
    check_index_type(in[1]);
    check_axis(batch_rank, std::min(in[0].rank(), in[1].rank()));
    const int64_t indexed_rank = batch_rank + in[1].size(-1).value();
    if (indexed_rank > in[0].rank())
      fail("the indices address ", indexed_rank, " axes, but the data has rank ", in[0].rank());
    for (int64_t axis = 0; axis < batch_rank; ++axis)
      require_same_size(in[0].size(axis), in[1].size(axis), "the batch sizes");
    dims shape(in[1].shape().begin(), in[1].shape().end() - 1);
    shape.append(in[0].shape().begin() + indexed_rank, in[0].shape().end());
    return {{in[0].element, std::move(shape)}};
  }

  tensors run(const kernel_call& in) const {
    const auto [matrix, rows] = kernel::get_matrix_and_row_indices(in[0], in[1], batch_rank);
    return {kernel::take(matrix, 0, rows).with_shape(in.output_shape())};
  }

  values decompose(const call& in) const {
    const value x = in[0];
    const int64_t indexed_rank = batch_rank + in[1].size(-1).value();
    const integers rows = kernel::compute_row_indices(x.sizes(), in[1].constant(), batch_rank);
    return {make_dynamic_reshape(make_gather(flatten_to_matrix(x, indexed_rank), 0, rows),
                                 {make_shape(in[1], 0, -1), make_shape(x, indexed_rank, x.rank())})};
  }
};

/// `scatter_elements(x, indices, updates)` returns a copy of `x` with `updates` written to the elements that
/// `gather_elements(x, indices)` reads. `updates` has the element type of `x` and the shape of `indices`.
struct scatter_elements {
  static constexpr std::string_view name = "scatter_elements";
  /// The axis whose coordinate the indices replace.
  int64_t axis = 0;
  /// How an update is combined with the existing element.
  scatter_reduction mode = scatter_reduction::none;

  void attributes(attribute_visitor& visit) { visit("axis", axis)("mode", mode); }

  facts infer(const operands& in) const {
    gather_elements{axis}.infer(in);
    check_update_type(in[0], in[2]);
    return {in[0].type()};
  }

  tensors run(const kernel_call& in) const {
    const integers flat_indices = kernel::compute_element_indices(in[0].shape(), in[1], axis);
    return {scatter_matrix_rows(in[0].with_shape({in[0].element_count(), 1}), flat_indices, in[2], mode)
                .with_shape(in[0].shape())};
  }
};

/// `scatter_nd(x, indices, updates)` returns a copy of `x` with `updates` written to the slices that `gather_nd(x,
/// indices)` reads. `updates` has the type and shape of the output of that `gather_nd`.
struct scatter_nd {
  static constexpr std::string_view name = "scatter_nd";
  /// How an update is combined with the existing element.
  scatter_reduction mode = scatter_reduction::none;

  void attributes(attribute_visitor& visit) { visit("mode", mode); }

  facts infer(const operands& in) const {
    if (in[0].has_rank() && in[1].is_static()) gather_nd{}.infer(in);
    check_update_type(in[0], in[2]);
    return {in[0].type()};
  }

  tensors run(const kernel_call& in) const {
    const auto [matrix, rows] = kernel::get_matrix_and_row_indices(in[0], in[1], 0);
    return {scatter_matrix_rows(matrix, rows, in[2], mode).with_shape(in[0].shape())};
  }

  /// With constant indices, each output row is a known row of the data or of the updates, so a gather can select it.
  values decompose(const call& in) const {
    if (mode != scatter_reduction::none)
      decline("scatter_nd: the reduction mode is ", mode, "; only mode none has a decomposition");
    const value matrix = flatten_to_matrix(in[0], in[1].size(-1).value());
    const integers rows = kernel::compute_row_indices(in[0].sizes(), in[1].constant(), 0);
    integers source_rows = make_index_range(0, matrix.size(0).value());
    for (int64_t i = 0; i < std::ssize(rows); ++i) source_rows[rows[i]] = std::ssize(source_rows) + i;
    const value combined = make_concat({matrix, make_reshape(in[2], {std::ssize(rows), matrix.size(1).value()})}, 0);
    return {make_reshape(make_gather(combined, 0, source_rows), in[0].sizes())};
  }
};

/// `nonzero(x)` returns the coordinates of the nonzero elements of `x` in row-major order, as `i64` [rank, count]. A
/// scalar is treated as a list of one element.
struct nonzero {
  static constexpr std::string_view name = "nonzero";

  facts infer(const operands& in) const {
    return {{element_type::i64,
             dims{in[0].has_rank() ? dim(std::max<int64_t>(in[0].rank(), 1)) : dim::unknown(), dim::unknown()}}};
  }

  tensors run(const kernel_call& in) const {
    const tensor mask = in[0].as(element_type::boolean);
    const integers shape = mask.rank() == 0 ? integers{1} : mask.shape();
    integers coordinates(shape.size());
    integers nonzero_coordinates;
    for (int64_t i = 0, count = mask.element_count(); i < count; ++i, kernel::advance(coordinates, shape)) {
      if (mask.data<std::uint8_t>()[i] != 0) nonzero_coordinates.append(coordinates);
    }
    return {kernel::transpose(
        tensor::of({std::ssize(nonzero_coordinates) / std::ssize(shape), std::ssize(shape)}, nonzero_coordinates),
        {1, 0})};
  }
};

}  // namespace ops
}  // namespace nnx

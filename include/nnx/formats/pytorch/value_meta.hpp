#pragma once

#include <memory>
#include <nnx/graph/tensor_type.hpp>
#include <optional>

namespace nnx::formats::pytorch {

/// How a tensor lay in its storage for the example inputs of the export. Strides and the offset count elements.
struct memory_layout {
  integers sizes{};
  integers strides{};
  int64_t offset = 0;
  /// Whether `offset` is the same for all inputs.
  bool has_static_offset = true;

  /// The axes from the outermost in memory to the innermost.
  integers get_axis_order() const {
    if (is_contiguous()) return make_index_range(0, std::ssize(sizes));
    return argsort(sizes.size(), [&](int64_t a, int64_t b) { return strides[a] > strides[b]; });
  }

  /// Whether the elements are adjacent when the axes are traversed in `axis_order`.
  bool is_dense_in(const integers& axis_order) const {
    if (sizes.contains(0)) return true;
    int64_t expected_stride = 1;
    for (size_t i = axis_order.size(); i-- > 0; expected_stride *= sizes[axis_order[i]]) {
      if (sizes[axis_order[i]] != 1 && strides[axis_order[i]] != expected_stride) return false;
    }
    return true;
  }

  bool is_contiguous() const { return is_dense_in(make_index_range(0, std::ssize(sizes))); }
  bool is_dense() const { return is_dense_in(get_axis_order()); }

  /// The number of storage elements from the first element of the tensor to its last.
  int64_t get_extent() const {
    if (sizes.contains(0)) return 0;
    int64_t extent = 1;
    for (size_t axis = 0; axis < sizes.size(); ++axis)
      extent = checked_add(extent, checked_multiply(sizes[axis] - 1, strides[axis]));
    return extent;
  }

  /// Whether two elements may have the same address, as after `expand`.
  bool may_overlap() const {
    if (sizes.contains(0)) return false;
    const integers axis_order = get_axis_order();
    int64_t extent = 1;
    for (size_t i = axis_order.size(); i-- > 0;) {
      const int64_t axis = axis_order[i];
      if (sizes[axis] > 1 && strides[axis] < extent) return true;
      extent = checked_add(extent, checked_multiply(sizes[axis] - 1, strides[axis]));
    }
    return false;
  }
};

/// What the file states about a tensor, or about a Python number that is computed at run time.
struct value_meta {
  /// For a complex tensor, the type of each of its two parts.
  element_type element = element_type::unknown;
  dims shape{};
  bool is_complex = false;
  /// Whether it is a symbolic integer, float or boolean. It is then a scalar in the graph.
  bool is_number = false;
  std::string device{};
  /// Absent if it depends on the data.
  std::optional<memory_layout> layout{};

  /// The type in the graph, where a complex tensor has an extra last axis for its real and imaginary parts.
  tensor_type get_graph_type() const {
    tensor_type type{element, shape};
    if (is_complex) type.optional_shape->push_back(2);
    return type;
  }
};

using meta_ptr = std::shared_ptr<const value_meta>;

}  // namespace nnx::formats::pytorch

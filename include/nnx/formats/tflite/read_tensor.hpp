#pragma once

#include <nnx/eval/packed_tensors.hpp>
#include <nnx/formats/tflite/traits.hpp>
#include <nnx/graph/lazy_constants.hpp>
#include <nnx/io/flatbuffer.hpp>
#include <nnx/kernels/strided.hpp>

/// Reads the type, quantization and data of a Tensor table.
namespace nnx::formats::tflite {

inline element_type read_element_type(const flatbuffer_table& tensor_table) {
  return get_element_type(tensor_table.get_number<std::int8_t>(tensor_slot::type));
}

/// Reads the type of a tensor that must have a rank, such as an input. An empty shape is a scalar.
inline tensor_type read_ranked_type(const flatbuffer_table& tensor_table) {
  const integers shape_signature = tensor_table.get_vector<int32_t>(tensor_slot::shape_signature);
  const integers shape = tensor_table.get_vector<int32_t>(tensor_slot::shape);
  if (shape.size() > max_tensor_rank) {
    fail("tensor ", quote(tensor_table.get_string(tensor_slot::name)), " has rank ", shape.size(), "; the maximum is ",
         max_tensor_rank);
  }
  dims sizes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const bool is_dynamic = shape[axis] < 0 || (shape_signature.size() == shape.size() && shape_signature[axis] < 0);
    sizes.push_back(is_dynamic ? dim::unknown() : shape[axis]);
  }
  return {read_element_type(tensor_table), std::move(sizes)};
}

/// Older converters wrote an empty shape for an unknown rank too, so it is a scalar only if `has_rank` is set.
inline tensor_type read_type(const flatbuffer_table& tensor_table) {
  tensor_type type = read_ranked_type(tensor_table);
  if (type.rank() == 0 && tensor_table.get_number<std::uint8_t>(tensor_slot::has_rank) == 0)
    type.optional_shape.reset();
  return type;
}

/// The tensor's BlockwiseQuantization table, or a null table.
inline flatbuffer_table find_blockwise_table(const flatbuffer_table& tensor_table) {
  const flatbuffer_table table = tensor_table.get_table(tensor_slot::quantization);
  const bool is_blockwise =
      table.get_number<std::uint8_t>(quantization_slot::details_type) == quantization_details_code::blockwise;
  return is_blockwise ? table.get_table(quantization_slot::details) : flatbuffer_table();
}

/// Blockwise parameters are other tensors of the subgraph, which `read_parameter(index)` returns if they are constants.
inline quantization_ptr read_block_quantization(const flatbuffer_table& tensor_table,
                                                function_ref<tensor(int64_t)> read_parameter) {
  const flatbuffer_table table = find_blockwise_table(tensor_table);
  const std::string name = quote(tensor_table.get_string(tensor_slot::name));
  if (const std::optional<int> slot = table.find_unknown_slot(blockwise_slot::count))
    fail("tensor ", name, " has a value in slot ", *slot,
         " of its blockwise quantization; nnx reads only blocks along rows");
  const integers shape = tensor_table.get_vector<int32_t>(tensor_slot::shape);
  const element_type element = read_element_type(tensor_table);
  const int64_t block_size = table.get_number<int32_t>(blockwise_slot::block_size);
  if (shape.size() != 2 || !is_signed_integer(element) || block_size < 1 || shape[1] % block_size != 0) {
    fail("tensor ", name, " is ", element, shape, " with blocks of ", block_size,
         "; expected a matrix of signed integers whose rows divide into blocks");
  }
  const integers block_shape{shape[0], shape[1] / block_size};
  const tensor scales = read_parameter(table.get_number<int32_t>(blockwise_slot::scales));
  if (!scales || scales.element() != element_type::f16 || scales.element_count() != product(block_shape))
    fail("the block scales of tensor ", name, " are not a constant of f16", block_shape);
  const tensor zero_points = read_parameter(table.get_number<int32_t>(blockwise_slot::zero_points));
  // A writer that omits the field leaves it at 0, which may be the index of any tensor.
  if (table.has_field(blockwise_slot::zero_points) && zero_points && !all_equal(zero_points.to_vector<int64_t>(), 0))
    fail("tensor ", name, " has nonzero block zero points, which LiteRT's kernels ignore or reject");
  const auto blocks = std::make_shared<const quantization_blocks>(
      block_size, cast_lazily(scales.with_shape(block_shape), element_type::f32));
  return std::make_shared<const quantization>(quantization{.axis = 1, .blocks = blocks});
}

/// Reads parameters per tensor or per axis.
inline quantization_ptr read_quantization(const flatbuffer_table& tensor_table) {
  const flatbuffer_table table = tensor_table.get_table(tensor_slot::quantization);
  if (const int details_type = table.get_number<std::uint8_t>(quantization_slot::details_type); details_type != 0) {
    fail("tensor ", quote(tensor_table.get_string(tensor_slot::name)), " has quantization details of type ",
         details_type, "; nnx reads only blockwise ones (2), on constants");
  }
  quantization result{table.get_vector<float, float>(quantization_slot::scale),
                      table.get_vector<int64_t>(quantization_slot::zero_point),
                      table.get_number<int32_t>(quantization_slot::quantized_dimension)};
  if (!is_integer(read_element_type(tensor_table)) || result.scales.empty() || result.scales == vec<float>{0})
    return nullptr;
  result.zero_points.resize(result.scales.size(), result.zero_points.empty() ? 0 : result.zero_points[0]);
  // Some converters give a bias the quantized dimension of its filter.
  if (tensor_table.get_vector<int32_t>(tensor_slot::shape).size() == 1) result.axis = 0;
  return std::make_shared<const quantization>(std::move(result));
}

/// Whether a float tensor has the `min` and `max` that calibration records for a later quantizer.
inline bool has_calibration_range(const flatbuffer_table& tensor_table) {
  return is_float(read_element_type(tensor_table)) &&
         !tensor_table.get_table(tensor_slot::quantization).get_bytes(quantization_slot::min, sizeof(float)).empty();
}

/// Decodes SparsityParameters. There is one level for each axis of the tensor and of its blocks, in traversal order.
/// Each level is dense or in compressed sparse row (CSR) form.
class sparse_reader {
 public:
  sparse_reader(const flatbuffer_table& sparsity, const integers& shape) {
    const integers traversal_order = sparsity.get_vector<int32_t>(sparsity_slot::traversal_order);
    const integers block_map = sparsity.get_vector<int32_t>(sparsity_slot::block_map);
    const vec<flatbuffer_table> dim_metadata = sparsity.get_tables(sparsity_slot::dim_metadata);
    const size_t level_count = shape.size() + block_map.size();
    if (level_count > max_tensor_rank)
      fail("a sparse tensor has ", level_count, " axes and block axes; the maximum is ", max_tensor_rank);
    if (sort_integers(traversal_order) != make_index_range(0, static_cast<int64_t>(level_count)))
      fail("a sparse tensor's traversal_order is ", traversal_order, "; expected a permutation of ", level_count,
           " axes");
    if (dim_metadata.size() != level_count)
      fail("a sparse tensor's dim_metadata has ", dim_metadata.size(), " entries; expected ", level_count);
    // A block axis has the stride of the axis that it divides, and that axis then advances by whole blocks.
    integers strides = kernel::get_dense_strides(shape);
    for (size_t i = 0; i < block_map.size(); ++i) {
      const int64_t element_stride = strides[block_map[i]];
      const flatbuffer_table& block_level = dim_metadata[invert_permutation(traversal_order)[shape.size() + i]];
      strides.push_back(element_stride);
      strides[block_map[i]] =
          checked_multiply(element_stride, block_level.get_number<int32_t>(dim_metadata_slot::dense_size));
    }
    for (size_t i = 0; i < level_count; ++i) {
      const flatbuffer_table& table = dim_metadata[i];
      levels_.push_back({.stride = strides[traversal_order[i]],
                         .dense_size = table.get_number<int32_t>(dim_metadata_slot::dense_size),
                         .is_sparse = table.get_number<std::uint8_t>(dim_metadata_slot::format) != 0,
                         .segments = read_index_vector(table, dim_metadata_slot::array_segments_type),
                         .indices = read_index_vector(table, dim_metadata_slot::array_indices_type)});
    }
  }

  /// `data` has the stored elements. All other elements are zero.
  tensor expand(element_type element, const integers& shape, const blob& data) const {
    // No level has more entries than the file has elements or segments, which bounds the memory for the offsets.
    size_t max_entry_count = data.size();
    for (const level& current : levels_) max_entry_count = std::max(max_entry_count, current.segments.size());
    integers offsets{0};
    for (const level& current : levels_) offsets = compute_offsets(current, offsets, product(shape), max_entry_count);
    return make_sparse_tensor(element, shape, offsets, data);
  }

 private:
  struct level {
    int64_t stride;
    int64_t dense_size;
    bool is_sparse;
    integers segments;
    integers indices;
  };

  /// Reads a SparseIndexVector union, whose tag is in `type_slot` and whose table is in the next slot.
  static integers read_index_vector(const flatbuffer_table& dim_metadata, int type_slot) {
    const flatbuffer_table table = dim_metadata.get_table(type_slot + 1);
    switch (dim_metadata.get_number<std::uint8_t>(type_slot)) {
      case sparse_index_code::int32_vector: return table.get_vector<int32_t>(0);
      case sparse_index_code::uint16_vector: return table.get_vector<std::uint16_t>(0);
      default: return table.get_vector<std::uint8_t>(0);
    }
  }

  /// The offset in the dense tensor of each entry of `current`, from the offsets of the previous level's entries.
  static integers compute_offsets(const level& current, const integers& row_offsets, int64_t element_count,
                                  size_t max_entry_count) {
    integers offsets;
    for (size_t row = 0; row < row_offsets.size(); ++row) {
      const int64_t end = current.is_sparse ? current.segments[row + 1] : current.dense_size;
      for (int64_t i = current.is_sparse ? current.segments[row] : 0; i < end; ++i) {
        const int64_t index = current.is_sparse ? current.indices[i] : i;
        const int64_t offset = checked_add(row_offsets[row], checked_multiply(index, current.stride));
        if (offset < 0 || offset >= element_count)
          fail("a sparse tensor's element offset ", offset, " is out of range for ", element_count, " elements");
        if (offsets.size() >= max_entry_count)
          fail("a sparse tensor's dim_metadata describes more than the ", max_entry_count, " entries that it stores");
        offsets.push_back(offset);
      }
    }
    return offsets;
  }

  vec<level> levels_;
};

/// `data` has an int32 header, followed by the characters. The header has the string count, the offset of each string,
/// and the end offset.
inline tensor read_string_tensor(const integers& shape, const blob& data) {
  const int64_t header_length = product(shape) + 2;
  const blob header_bytes = data.slice(0, byte_size(element_type::i32, {header_length}));
  const integers offsets = tensor(element_type::i32, {header_length}, header_bytes).to_vector<int64_t>();
  vec<std::string> strings;
  for (int64_t i = 1; i + 1 < header_length; ++i)
    strings.emplace_back(data.slice(offsets[i], offsets[i + 1] - offsets[i]).text());
  return tensor::strings(shape, strings);
}

/// `data` is the tensor's buffer.
inline tensor read_constant(const flatbuffer_table& tensor_table, const blob& data) {
  const integers shape = tensor_table.get_vector<int32_t>(tensor_slot::shape);
  const element_type element = read_element_type(tensor_table);
  const size_t byte_count = byte_size(element, shape);
  if (element == element_type::string) return read_string_tensor(shape, data);
  if (const flatbuffer_table sparsity = tensor_table.get_table(tensor_slot::sparsity))
    return sparse_reader(sparsity, shape).expand(element, shape, data);
  return {element, shape, data.slice(0, std::min(byte_count, data.size()))};
}

}  // namespace nnx::formats::tflite

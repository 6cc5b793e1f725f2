#pragma once

#include <nnx/kernels/tensor_region.hpp>
#include <nnx/ops/shape.hpp>

namespace nnx::detail {

/// Runs an op, and releases the mapped pages of its inputs.
inline tensor run_and_release(const op& operation, const tensors& inputs) {
  tensor result = run_node(operation, inputs).front();
  for (const tensor& input : inputs) {
    if (input) input.bytes().release_pages();
  }
  return result;
}

/// A lazy constant that can compute any region of its result from one region of each input. Chains of elementwise ops
/// and transposes therefore stream, whatever the size of the weights.
class blockwise_buffer final : public lazy_buffer {
 public:
  static bool supports(const op& operation, const tensors& inputs, const integers& shape) {
    if (operation.as<ops::transpose>() != nullptr || operation.as<ops::expand>() != nullptr) return true;
    const auto is_broadcastable = [&](const tensor& x) {
      const auto is_broadcastable_size = [](int64_t size, int64_t result_size) {
        return size == 1 || size == result_size;
      };
      return !x || (bit_width(x.element()) >= 8 && x.rank() <= std::ssize(shape) &&
                    std::equal(x.shape().begin(), x.shape().end(), shape.end() - x.rank(), is_broadcastable_size));
    };
    return operation.kind() == op_kind::elementwise && std::ranges::all_of(inputs, is_broadcastable);
  }

  /// `operation` must be one for which `supports` is true.
  static tensor make_tensor(const op& operation, const tensors& inputs, element_type element, const integers& shape,
                            size_t cost) {
    return {
        element, shape,
        blob(std::make_shared<blockwise_buffer>(operation, inputs, element, shape, cost), byte_size(element, shape))};
  }

  blockwise_buffer(const op& operation, const tensors& inputs, element_type element, const integers& shape, size_t cost)
      : lazy_buffer(byte_size(element, shape) / shape[find_outermost_axis(shape)],
                    choose_rows_per_block(operation, inputs, element, shape), cost,
                    [this](size_t first, size_t count) { return generate_rows(first, count); }),
        op_(operation),
        inputs_(inputs),
        element_(element),
        shape_(shape),
        source_(find_stored_source(operation, inputs, shape)) {}

  /// The buffer behind `x`, or null if there is none or if it widens or repeats its stored weights.
  static const blockwise_buffer* find_streaming_buffer(const tensor& x) {
    const blockwise_buffer* buffer = find_buffer(x);
    return buffer != nullptr && buffer->source_.size >= x.byte_size() && buffer->op_.as<ops::expand>() == nullptr
               ? buffer
               : nullptr;
  }

  /// Returns `region` of any tensor. If one of these buffers is behind it, only that region is computed.
  static tensor get_region(const tensor& x, const tensor_region& region) {
    const blockwise_buffer* buffer = find_buffer(x);
    return buffer != nullptr ? buffer->compute_region(region) : read_region(x, region);
  }

  const op& get_op() const { return op_; }
  const tensors& inputs() const { return inputs_; }

 private:
  /// A transpose of a larger matrix reads it in several bands. Allocators keep blocks below 16 MiB for reuse.
  static constexpr size_t max_band_size = size_t{15} << 20U;
  static_assert(max_band_size <= max_mapped_size);

  /// The stored weights at the start of a chain of these buffers.
  struct stored_source {
    /// The axis of the result that is their outermost one.
    int64_t axis = 0;
    size_t size = 0;
    bool stays_mapped = true;
  };

  static const blockwise_buffer* find_buffer(const tensor& x) {
    const auto* found = dynamic_cast<const blockwise_buffer*>(x.bytes().store());
    return found != nullptr && found->shape_ == x.shape() && found->element_ == x.element() ? found : nullptr;
  }

  static size_t count_data_inputs(const op& operation, const tensors& inputs) {
    return operation.kind() == op_kind::elementwise ? inputs.size() : 1;
  }

  static stored_source find_stored_source(const op& operation, const tensors& inputs, const integers& shape) {
    const auto has_full_size = [&](const tensor& x) { return x && x.element_count() == product(shape); };
    const tensor* end = inputs.begin() + count_data_inputs(operation, inputs);
    const tensor* full_size_input = std::find_if(inputs.begin(), end, has_full_size);
    if (full_size_input == end) return {find_outermost_axis(shape)};
    const blockwise_buffer* inner = find_buffer(*full_size_input);
    stored_source source = inner != nullptr
                               ? inner->source_
                               : stored_source{find_outermost_axis(full_size_input->shape()),
                                               full_size_input->byte_size(), is_within_mapping_limit(*full_size_input)};
    const auto* transpose = operation.as<ops::transpose>();

    source.axis = transpose != nullptr ? invert_permutation(transpose->permutation)[source.axis]
                                       : source.axis + std::ssize(shape) - full_size_input->rank();
    return source;
  }

  static size_t choose_rows_per_block(const op& operation, const tensors& inputs, element_type element,
                                      const integers& shape) {
    // With fewer, a transposition would use too little of each page that it reads.
    constexpr size_t min_column_count = 64;
    const int64_t axis = find_outermost_axis(shape);
    const size_t row_size = byte_size(element, shape) / shape[axis];
    const stored_source source = find_stored_source(operation, inputs, shape);
    size_t count = stream_block_size / row_size;
    if (source.axis != axis)
      count = source.stays_mapped ? std::max(count, min_column_count) : max_band_size / (source.size / shape[axis]);
    for (const tensor& input : inputs) {
      if (input && find_buffer(input) == nullptr) count = std::max(count, input.bytes().block_size() / row_size);
    }
    return count > kernel::tile_size ? count - count % kernel::tile_size : std::max<size_t>(count, 1);
  }

  /// The region of the input `x` that `region` of the result depends on.
  tensor_region get_input_region(const tensor& x, const tensor_region& region) const {
    const auto* transpose = op_.as<ops::transpose>();
    if (transpose == nullptr) return region.get_broadcast_source(x.shape());
    const integers inverse = invert_permutation(transpose->permutation);
    return {permute(region.start, inverse), permute(region.sizes, inverse)};
  }

  tensor compute_region(const tensor_region& region) const {
    const auto* transpose = op_.as<ops::transpose>();
    if (transpose != nullptr && find_buffer(inputs_[0]) == nullptr) {
      const tensor_buffer out(element_, region.sizes);
      copy_region(inputs_[0], get_input_region(inputs_[0], region), transpose->permutation, out.data());
      return out.result();
    }
    tensors operands = inputs_;
    for (tensor& x : std::span(operands).first(count_data_inputs(op_, inputs_))) {
      if (x) x = get_region(x, get_input_region(x, region));
    }
    return op_.as<ops::expand>() != nullptr ? kernel::broadcast_to(operands[0].materialize(), region.sizes)
                                            : run_and_release(op_, operands);
  }

  /// A lazy constant for one region, over a copy of the stored weights that it needs.
  tensor restrict_to_region(const tensor_region& region) const {
    tensors operands = inputs_;
    for (tensor& x : std::span(operands).first(count_data_inputs(op_, inputs_))) {
      if (x)
        x = find_buffer(x) != nullptr ? find_buffer(x)->restrict_to_region(get_input_region(x, region))
                                      : read_region(x, get_input_region(x, region)).materialize();
    }
    return make_tensor(op_, operands, element_, region.sizes, cost());
  }

  /// Rows that cut across large stored weights are computed from one band of those, which bounds the memory in use.
  blob generate_rows(size_t first, size_t count) const {
    const int64_t axis = find_outermost_axis(shape_);
    tensor_region region{integers(shape_.size()), shape_};
    region.start[axis] = static_cast<int64_t>(first);
    region.sizes[axis] = static_cast<int64_t>(count);
    return (source_.axis == axis || source_.stays_mapped ? compute_region(region) : restrict_to_region(region)).bytes();
  }

  op op_;
  tensors inputs_;
  element_type element_;
  integers shape_;
  stored_source source_;
};

}  // namespace nnx::detail

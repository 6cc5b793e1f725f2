#pragma once

#include <algorithm>
#include <limits>
#include <nnx/ops/reduction.hpp>
#include <nnx/ops/window.hpp>
#include <nnx/support/function_ref.hpp>
#include <span>
#include <string_view>

namespace nnx {
namespace detail {

/// Estimates the units of work of a pooling kernel, which reads one 8-byte index per window element.
inline int64_t estimate_pooling_work(const window& window, const kernel_call& in) {
  return checked_multiply(int64_t{sizeof(int64_t)} * product(window.size), product(in.output_shape()));
}

/// Returns one strided slice of `x` per element of the unpadded `window`, in row-major order. Each holds the input
/// elements that this window element reads.
inline values make_window_slices(value x, const window& window) {
  constexpr int64_t max_slice_count = 4096;
  if (product(window.size) > max_slice_count)
    decline("the window size ", window.size, " is too large to decompose into slices; the maximum is ", max_slice_count,
            " elements");
  values slices;
  integers window_index(window.rank());
  do {
    integers starts;
    integers ends;
    for (size_t axis = 0; axis < window.rank(); ++axis) {
      starts.push_back(window_index[axis] * window.dilations[axis]);
      const int64_t trailing_count = window.get_effective_kernel_size(axis) - 1 - starts.back();
      ends.push_back(trailing_count == 0 ? slice_to_end : -trailing_count);
    }
    const ops::slice slice{make_index_range(x.rank() - std::ssize(window_index), x.rank()), window.strides};
    slices.push_back(make(slice, {x, x.owner().make_i64_list(starts), x.owner().make_i64_list(ends)}));
  } while (kernel::advance(window_index, window.size));
  return slices;
}

}  // namespace detail

namespace ops {

/// `max_pool(x)` takes the maximum of each window, ignoring padding. `x` is numeric [batch, channels, spatial...], and
/// the output has the same layout and type. With `with_indices`, a second output of the same shape holds the `i64`
/// index of each maximum in the flattened `x`.
struct max_pool {
  static constexpr std::string_view name = "max_pool";
  /// The window size, strides, dilations and padding.
  nnx::window window{};
  /// Whether the op also returns the indices of the maxima. Text form: `positions`.
  bool with_indices = false;

  void attributes(attribute_visitor& visit) {
    window.attributes(visit);
    visit("positions", with_indices);
    window = window.completed();
  }

  facts infer(const operands& in) const {
    const dims shape = window.get_output_shape(in[0], in[0].has_rank() ? in[0].size(1) : dim::unknown());
    facts results{{in[0].element, shape}};
    if (with_indices) results.emplace_back(element_type::i64, shape);
    return results;
  }

  tensors run(const kernel_call& in) const {
    in.remaining_budget.spend(estimate_pooling_work(window, in));
    return kernel::get_window_compute_type(in[0].element()) == element_type::f32 ? run_as<float>(in)
                                                                                 : run_as<double>(in);
  }

  /// Moves the padding into a `pad` op, for runtimes that require the padding to be smaller than the window.
  values decompose(const call& in) const {
    if (with_indices || !window.is_padded()) return {};
    const value lowest = in.owner().constant(kernel::get_identity_element(reducer::max, in[0].element()));
    return {make(max_pool{window.without_padding()},
                 {make_window_padding(in[0], window.without_ceil_mode(in[0].shape()), lowest)})};
  }

 private:
  template <class T>
  tensors run_as(const kernel_call& in) const {
    const tensor_buffer out(element_type_of<T>, in.output_shape());
    const tensor_buffer max_indices(element_type::i64, with_indices ? in.output_shape() : integers{0});
    const auto reduce_window = [&](const T* plane, std::span<const int64_t> indices, int64_t stride,
                                   int64_t plane_start, int64_t output_index) {
      T maximum = std::numeric_limits<T>::lowest();
      int64_t max_index = -1;
      for (size_t i = 0; i < indices.size(); i += stride) {
        if (indices[i] < 0 || (max_index >= 0 && !(plane[indices[i]] > maximum))) continue;
        max_index = indices[i];
        maximum = plane[max_index];
      }
      out.data<T>()[output_index] = maximum;
      if (with_indices) max_indices.data<int64_t>()[output_index] = plane_start + max_index;
    };
    const kernel::window_geometry geometry = get_window_geometry(window.resolve_padding(in.inputs[0].shape()));
    kernel::for_each_window<T>(in[0].as(element_type_of<T>), geometry, in.output_shape(), reduce_window);
    return with_indices ? tensors{out.result(), max_indices.result()} : tensors{out.result()};
  }
};

/// `average_pool(x)` takes the mean of each window. `x` is numeric [batch, channels, spatial...], and the output has
/// the same layout and type.
struct average_pool {
  static constexpr std::string_view name = "average_pool";
  /// The window size, strides, dilations and padding.
  nnx::window window{};
  /// Whether padding elements count as zeros in the mean. The extra elements that `window.ceil_mode` adds never count.
  /// Text form: `counts_padding`.
  bool count_include_pad = false;

  void attributes(attribute_visitor& visit) {
    window.attributes(visit);
    visit("counts_padding", count_include_pad);
    window = window.completed();
  }

  facts infer(const operands& in) const { return max_pool{window}.infer(in); }

  tensors run(const kernel_call& in) const {
    in.remaining_budget.spend(estimate_pooling_work(window, in));
    return {kernel::get_window_compute_type(in[0].element()) == element_type::f32 ? run_as<float>(in)
                                                                                  : run_as<double>(in)};
  }

  /// Sums one slice per window element, and divides by the number of elements that count at each position.
  values decompose(const call& in) const {
    const auto sum_windows = [&](value padded) {
      value sum;
      for (const value& slice : make_window_slices(padded, window)) sum = sum ? sum + slice : slice;
      return sum;
    };
    return {compute_with_padding(in[0], sum_windows, static_cast<double>(product(window.size)))};
  }

  /// Computes this op on `x` from `pool_unpadded`, which returns `factor` times the mean of each window of an input
  /// that is padded already.
  value compute_with_padding(value x, function_ref<value(value)> pool_unpadded, double factor = 1) const {
    const nnx::window resolved = window.without_ceil_mode(x.shape());
    const value pooled = pool_unpadded(make_window_padding(x, resolved));
    if (!resolved.is_padded() || (count_include_pad && !window.ceil_mode))
      return factor == 1 ? pooled : pooled * (1 / factor);
    if (const dims plane_shape = get_single_channel_shape(x); is_static(plane_shape))
      return pooled * x.owner().constant(make_correction_factors(get_static_sizes(plane_shape), x.element(), factor));

    // Pooling a mask of the elements that count gives the divisor.
    const value one = make_scalar_like(x, 1);
    const value ones = make_expand(one, {1, 1, make_shape(x, 2)});
    value mask;
    if (count_include_pad && window.mode == padding::explicit_pads) {
      integers surplus = resolved.after;
      for (size_t axis = 0; axis < surplus.size(); ++axis) surplus[axis] -= window.after[axis];
      mask = make_pad(make_pad(ones, window.before, window.after, pad_mode::constant, one), integers(surplus.size()),
                      surplus);
    } else {
      mask = make_window_padding(ones, resolved, count_include_pad ? one : value());
    }
    return pooled / max(pool_unpadded(mask), factor / static_cast<double>(product(window.size)));
  }

  /// Returns a [1, 1, spatial...] constant for an input of shape `sizes`. Each element is the window size divided by
  /// the number of elements that count at that position, and by `divisor`. It converts a mean over all window elements
  /// to the mean that this op computes.
  tensor make_correction_factors(const integers& sizes, element_type element, double divisor = 1) const {
    const nnx::window explicit_window = window.resolve_padding(to_dims(sizes));
    integers shape = get_static_sizes(explicit_window.get_output_shape({{}, to_dims(sizes)}, 1));
    shape[0] = 1;
    const auto compute_factor = [=, includes_padding = count_include_pad](int64_t position) {
      double factor = 1;
      for (size_t axis = explicit_window.rank(); axis-- > 0; position /= shape[axis + 2]) {
        const auto count_elements_before = [&](int64_t bound) {
          const int64_t distance =
              std::max<int64_t>(bound - position % shape[axis + 2] * explicit_window.strides[axis], 0);
          return std::min((distance + explicit_window.dilations[axis] - 1) / explicit_window.dilations[axis],
                          explicit_window.size[axis]);
        };
        const int64_t low = includes_padding ? 0 : explicit_window.before[axis];
        const int64_t high =
            explicit_window.before[axis] + sizes[axis + 2] + (includes_padding ? explicit_window.after[axis] : 0);
        const int64_t element_count = std::max<int64_t>(count_elements_before(high) - count_elements_before(low), 1);
        factor *= static_cast<double>(explicit_window.size[axis]) / static_cast<double>(element_count);
      }
      return factor / divisor;
    };
    const auto generate_factors = [=](size_t first, size_t count) {
      vec<double> factors(count);
      for (size_t i = 0; i < count; ++i) factors[i] = compute_factor(static_cast<int64_t>(first + i));
      return tensor::list(factors).as(element).bytes();
    };
    check_list_length(check_shape(shape));
    return make_lazy_constant(element, shape, 0, generate_factors);
  }

 private:
  template <class T>
  tensor run_as(const kernel_call& in) const {
    const tensor_buffer out(element_type_of<T>, in.output_shape());
    const int64_t min_counted_index = count_include_pad ? kernel::in_padding : 0;
    const auto reduce_window = [&](const T* plane, std::span<const int64_t> indices, int64_t stride,
                                   int64_t /*plane_start*/, int64_t output_index) {
      double sum = 0;
      double element_count = 0;
      for (size_t i = 0; i < indices.size(); i += stride) {
        sum += indices[i] < 0 ? 0 : plane[indices[i]];
        element_count += indices[i] >= min_counted_index ? 1 : 0;
      }
      out.data<T>()[output_index] = static_cast<T>(element_count == 0 ? 0 : sum / element_count);
    };
    const kernel::window_geometry geometry = get_window_geometry(window.resolve_padding(in.inputs[0].shape()));
    kernel::for_each_window<T>(in[0].as(element_type_of<T>), geometry, in.output_shape(), reduce_window);
    return out.result();
  }
};

}  // namespace ops
}  // namespace nnx

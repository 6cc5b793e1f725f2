#pragma once

#include <nnx/graph/port_options.hpp>
#include <nnx/graph/tensor_type.hpp>

/// Seeded inputs, for a comparison without user data.
namespace nnx::detail {

inline constexpr int64_t default_dynamic_size = 32;

/// Maps `uniform`, from -1 to 1, to a plausible element: floats as they are, 8-bit integers over their whole range, and
/// wider integers to 0 or 1, since those may be masks. An index is below `index_limit`, if that is positive.
inline float make_sample_element(float uniform, element_type element, int64_t index_limit) {
  if (is_float(element)) return uniform;
  if (index_limit > 0) {
    const int64_t limit =
        bit_width(element) < 32 ? std::min(index_limit, get_integer_range(element).second + 1) : index_limit;
    return static_cast<float>(std::floor((uniform + 1.0) / 2 * static_cast<double>(std::min<int64_t>(limit, 1 << 24))));
  }
  if (element == element_type::i8) return std::floor(uniform * 128);
  if (element == element_type::u8) return std::floor(uniform * 128) + 128;
  return uniform > -0.5F ? 1 : 0;
}

/// A dynamic dimension is 1 on the first axis and `dynamic_size` on the others. Equal dimensions get equal sizes.
/// `index_limits` is empty, or has an entry for each input.
inline named_tensors make_sample_feeds(const vec<std::pair<std::string, tensor_type>>& inputs,
                                       int64_t dynamic_size = default_dynamic_size, const integers& index_limits = {}) {
  // Knuth's 64-bit linear congruential generator, which is the same on every platform.
  constexpr std::uint64_t multiplier = 6364136223846793005U;
  constexpr std::uint64_t increment = 1442695040888963407U;
  std::uint64_t random_state = 1;
  dims dynamic_dims;
  integers chosen_sizes;
  const auto choose_size = [&](const dim& size, bool is_first_axis) {
    if (size.is_static()) return size.value();
    const size_t index = std::ranges::find(dynamic_dims, size) - dynamic_dims.begin();
    if (index == dynamic_dims.size()) {
      dynamic_dims.push_back(size);
      chosen_sizes.push_back(is_first_axis ? 1 : dynamic_size);
    }
    return chosen_sizes[index];
  };
  named_tensors feeds;
  for (const auto& [name, type] : inputs) {
    if (!type.has_rank() || !type.is_tensor() || !is_computable(type.element))
      fail("cannot generate values for the input ", quote(name), " of type ", type, "; give --shape or --feed");
    integers shape;
    for (const dim& size : type.shape()) shape.push_back(choose_size(size, shape.empty()));
    const int64_t index_limit = index_limits.empty() ? 0 : index_limits[feeds.size()];
    const tensor_buffer buffer(element_type::f32, shape);
    for (float& element : std::span(buffer.data<float>(), buffer.element_count())) {
      random_state = random_state * multiplier + increment;
      const auto top_24_bits = static_cast<float>(random_state >> 40U);
      element = make_sample_element(top_24_bits / (1U << 23U) - 1, type.element, index_limit);
    }
    feeds.push_back({name, buffer.result().as(type.element)});
  }
  return feeds;
}

}  // namespace nnx::detail

#pragma once

#include <cstdint>
#include <nnx/ops/indexing.hpp>
#include <string_view>

/// Builds interpolation from gathers and arithmetic, for coordinates that are known only at run time.
namespace nnx {

/// The interpolation method of `ops::resize` and `ops::grid_sample`.
enum class interpolation : std::uint8_t { nearest, linear, cubic };
/// The text-form spellings of `interpolation`, in declaration order.
constexpr std::string_view get_enum_names(interpolation /*mode*/) { return "nearest linear cubic"; }

namespace detail {

/// One neighbor of each sample: its `i32` index, and its weight. An omitted weight is 1.
struct sample_term {
  value index;
  value weight;
};

/// Converts whole floating-point coordinates to `i32` indices into an axis of `size` elements.
inline value make_clamped_index(value coordinate, value size) {
  return cast_to(ops::max(ops::min(coordinate, size - 1), 0.0), element_type::i32);
}

/// Builds the weight of a neighbor at `distance`, for the linear or the cubic filter.
inline value make_filter_weight(interpolation mode, value distance, double cubic_a) {
  const value d = ops::abs(distance);
  if (mode == interpolation::linear) return ops::max(1 - d, 0.0);
  // Each polynomial is 0 at both ends of the other's interval, so clamping the distance selects between them.
  const value inner = ops::min(d, 1.0);
  const value outer = ops::min(ops::max(d, 1.0), 2.0) - 2;
  return (inner - 1) * ((inner * (cubic_a + 2) - 1) * inner - 1) + (outer + 1) * outer * outer * cubic_a;
}

/// Returns every pair of a term in `outer` and a term in `inner`. The latter index an axis of `inner_size` elements.
inline vec<sample_term> combine_sample_terms(const vec<sample_term>& outer, value inner_size,
                                             const vec<sample_term>& inner) {
  vec<sample_term> terms;
  for (const sample_term& a : outer) {
    const value first_index = a.index * inner_size;
    for (const sample_term& b : inner)
      terms.push_back({first_index + b.index, a.weight && b.weight ? a.weight * b.weight : b.weight});
  }
  return terms;
}

/// Reads the pixels of `x`, which is [batch, channels, spatial...], that each term indexes in row-major order. Returns
/// them weighted and combined, with the shape of the indices followed by the channels.
inline value gather_pixels(value x, const vec<sample_term>& terms, const ops::binary& combine) {
  const value image = move_axis(x, 1, -1);
  const value pixels = make_dynamic_reshape(image, {make_axes_product(image, 0, x.rank() - 1), make_dim(x, 1)});
  value result;
  for (const sample_term& term : terms) {
    value samples = make_gather(pixels, 0, term.index);
    if (term.weight) samples = samples * make_unsqueeze(cast_to(term.weight, x.element()), {-1});
    result = result ? combine(result, samples) : samples;
  }
  return result;
}

}  // namespace detail
}  // namespace nnx

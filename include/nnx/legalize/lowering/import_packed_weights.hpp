#pragma once

#include <nnx/eval/quantized_matrix.hpp>
#include <nnx/legalize/importer.hpp>

/// Recognizes 4-bit weights that a format dequantizes with plain arithmetic, which constant folding would expand.
namespace nnx::lowering {

/// The data of `x` as it is stored, if `x` is a constant behind views and at most one cast.
inline tensor find_stored_constant(value x) {
  if (!x.known().is_static()) return {};
  value source = x;
  while (is_view(source)) source = source.input(0);
  const tensor stored = find_viewed_constant(source.get_producer_as<ops::cast>() != nullptr ? source.input(0) : source);
  return stored ? stored.with_shape(x.sizes()) : tensor();
}

/// Broadcasts `zero_points` to `shape` in the packed type `element`. Returns an absent tensor if that cannot hold them.
inline tensor pack_zero_points(const tensor& zero_points, element_type element, const integers& shape) {
  if (zero_points.element() == element && zero_points.shape() == shape) return zero_points;
  if (zero_points.element_count() != 1 && zero_points.shape() != shape) return {};
  const auto [low, high] = get_integer_range(element);
  const vec<float> numbers = zero_points.to_vector<float>();
  const tensor_buffer packed(element, shape);
  std::byte* output = packed.fill_zeros().data();
  for (size_t i = 0, count = packed.element_count(); i < count; ++i) {
    const double number = numbers[i % numbers.size()];
    if (number != std::round(number) || number < static_cast<double>(low) || number > static_cast<double>(high))
      return {};
    write_packed_code(output, i, bit_width(element), static_cast<unsigned>(static_cast<int>(number)));
  }
  return packed.result();
}

/// Returns `centered * scale` as a `dequantize` op, if `centered` is a cast of packed constant integers, optionally
/// minus zero points, and `scale` is a constant that is broadcast along one axis. Otherwise returns no value.
inline value recognize_packed_weights(value centered, value scale) {
  const bool has_zero_points = ops::sub.made(centered);
  const tensor levels = find_stored_constant(has_zero_points ? centered.input(0) : centered);
  if (!levels || !is_integer(levels.element()) || bit_width(levels.element()) >= 8 || !is_float(centered.element()) ||
      centered.known().optional_shape != to_dims(levels.shape()) || levels.element_count() == 0)
    return {};
  const tensor scales = find_stored_constant(scale);
  if (!scales || !is_float(scales.element()) || scales.rank() != levels.rank()) return {};
  integers shape = levels.shape();
  integers parameter_shape = scales.shape();
  int64_t axis = std::ranges::mismatch(shape, parameter_shape).in1 - shape.begin();
  if (axis == levels.rank() || parameter_shape[axis] != 1 || scales.element_count() * shape[axis] != product(shape) ||
      !std::equal(shape.begin() + axis + 1, shape.end(), parameter_shape.begin() + axis + 1))
    return {};
  tensor zero_points;
  if (has_zero_points) {
    const tensor stored = find_stored_constant(centered.input(1));
    if (stored) zero_points = pack_zero_points(stored, levels.element(), parameter_shape);
    if (!zero_points) return {};
  }
  const int64_t block_size = shape[axis];
  if (levels.rank() > 2 && axis > 0) {  // the axis before it counts the blocks
    shape.erase(shape.begin() + axis);
    parameter_shape.erase(parameter_shape.begin() + axis);
    shape[--axis] *= block_size;
  }
  builder& build = centered.owner();
  const value weights = make(ops::dequantize{{axis, block_size}},
                             {build.constant(levels.with_shape(shape)),
                              build.constant(cast_lazily(scales, centered.element()).with_shape(parameter_shape)),
                              zero_points ? build.constant(zero_points.with_shape(parameter_shape)) : value()});
  return make_reshape(weights, levels.shape());
}

/// The import rule for a format's multiplication.
template <class Traits>
values import_multiply(const import_context<Traits>& node) {
  const value weights = node.size() == 2 && node[0] && node[1] ? recognize_packed_weights(node[0], node[1]) : value();
  if (!weights) return import_as<ops::mul>(node);
  node.set_preservation(preservation_policy::never);
  return {weights};
}

}  // namespace nnx::lowering

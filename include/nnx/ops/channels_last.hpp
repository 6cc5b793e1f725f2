#pragma once

#include <nnx/ops/shape.hpp>
#include <string_view>

namespace nnx {
namespace detail {

/// Returns the permutation from [batch, channels, spatial...] to [batch, spatial..., channels].
inline integers get_channels_last_permutation(int64_t rank) {
  integers permutation = make_index_range(2, rank);
  permutation.insert(permutation.begin(), 0);
  permutation.push_back(1);
  return permutation;
}

}  // namespace detail

namespace ops {

/// `channels_last(x, ...)` applies an op with a fixed layout, such as `conv`, to an `x` of shape [batch, spatial...,
/// channels]. The output has the same layout. The other operands are those of the wrapped op and keep their layout.
struct channels_last {
  /// The wrapped op, whose attributes are printed after its name. Text form: `op`.
  op inner{};

  std::string_view name() const { return "channels_last"; }
  void attributes(attribute_visitor& visit) const {
    if (inner.name().empty()) return;
    visit.texts.push_back(cat("op=", inner.name()));
    visit.texts.append(inner.attributes());
  }

  facts infer(const operands& in) const {
    const integers permutation = get_channels_last_permutation(in[0].rank());
    const fact channels_first_input(in[0].element, permute(in[0].shape(), invert_permutation(permutation)));
    vec<const fact*> inputs = in.all();
    inputs[0] = &channels_first_input;
    return {{channels_first_input.element, permute(infer_outputs(inner, operands(inputs))[0].shape(), permutation)}};
  }

  values decompose(const call& in) const {
    const integers permutation = get_channels_last_permutation(in[0].rank());
    values inputs = in.inputs();
    inputs[0] = make_transpose(in[0], invert_permutation(permutation));
    return {make_transpose(make(inner, inputs), permutation)};
  }
};

}  // namespace ops

namespace detail {

/// Builds the equivalent of `operation` on channels-first values as a `channels_last` op between two transposes.
inline value wrap_as_channels_last(const op& operation, values inputs) {
  const integers permutation = get_channels_last_permutation(inputs[0].rank());
  inputs[0] = make_transpose(inputs[0], permutation);
  return make_transpose(make(ops::channels_last{operation}, inputs), invert_permutation(permutation));
}

/// Applies `operation` to a channels-last first input by transposing that input and the output. It builds no
/// `channels_last` op.
inline value apply_channels_last(const op& operation, const values& inputs) {
  return ops::channels_last{operation}.decompose(call(inputs[0].owner(), inputs))[0];
}

}  // namespace detail

}  // namespace nnx

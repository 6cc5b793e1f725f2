#pragma once

#include <nnx/analysis/quantization.hpp>
#include <nnx/formats/common/export.hpp>
#include <nnx/formats/nnef/tensor_file.hpp>
#include <nnx/ir/clone.hpp>
#include <nnx/ops/convolution.hpp>
#include <nnx/ops/normalization.hpp>
#include <nnx/ops/resize.hpp>

/// What NNEF's export rules are written with.
namespace nnx::formats::nnef {

using target_node = export_call<nnef_traits>;
using export_rule = rule_function<target_node>;
using export_table = rule_table<export_rule>;

/// Declines a type that no NNEF tensor can have.
inline void check_storable(const tensor_type& type) {
  if (!type.is_tensor()) decline("NNEF has no sequences or optionals");
  if (!type.is_static()) decline_dynamic_shape("NNEF needs fixed shapes");
  if (type.element == element_type::f64) decline("NNEF's runtimes compute in float32, not float64");
  if (!is_computable(type.element)) decline("NNEF has no tensors of type ", type.element);
  if (type.rank() > max_stored_rank)
    decline("a tensor has rank ", type.rank(), "; NNEF's maximum is ", max_stored_rank);
  if (product(type.shape()) == 0) decline("NNEF has no empty tensors, such as ", type);
}

/// Replaces `node` with `target_op`. Declines if NNEF cannot store one of its inputs or outputs.
inline values emit_op(const target_node& node, op target_op, values inputs) {
  for (const output_slot& slot : node.node().outputs) check_storable(slot.known);
  for (const value& input : inputs) {
    check_storable(input.known());
    // The cast declines if an integer needs more than 32 bits.
    if (input.is_constant() && is_integer(input.element())) cast_to_portable_type(input.constant());
  }
  target_op.type_argument = node.output().element();
  return node.emit(std::move(target_op), std::move(inputs));
}

/// Replaces `node` with the standard op `name`.
inline values emit(const target_node& node, std::string_view name, values inputs, attribute_list attributes = {}) {
  return emit_op(node, {std::string(name), std::move(attributes)}, std::move(inputs));
}

[[noreturn]] inline void throw_non_float_operand(element_type element) {
  decline("NNEF computes only with floats, which cannot represent every ", element, " value");
}

/// Like `emit`, for an op that is defined only on `scalar` tensors, as all of NNEF's arithmetic is.
inline values emit_float_op(const target_node& node, std::string_view name, values inputs,
                            attribute_list attributes = {}) {
  if (!is_float(inputs[0].element())) throw_non_float_operand(inputs[0].element());
  return emit(node, name, std::move(inputs), std::move(attributes));
}

/// Reshapes `x` to `sizes`. A constant with one use is stored in the new shape, which needs no op.
inline value reshape_operand(value x, const integers& sizes) {
  if (x.sizes() == sizes) return x;
  const bool is_shared = x.use_count() > 1;
  if (is_quantized_constant(x) && !is_shared) {
    if (const value weights = reshape_quantized_weights(x, sizes)) return weights;
  }
  const value result =
      x.is_constant() && !is_shared ? x.owner().constant(x.constant().with_shape(sizes)) : make_reshape(x, sizes);
  if (result.is_constant()) name_if_unnamed(result, x.owner().target()[x.id()].name);
  return result;
}

/// Adds leading unit axes up to `rank`, because NNEF broadcasts with shapes aligned on the left. Rank 0 needs none.
inline value prepend_unit_axes(value x, int64_t rank) {
  integers sizes = x.sizes();
  if (!sizes.empty()) sizes.insert_all(sizes.begin(), integers(rank - std::ssize(sizes), 1));
  return reshape_operand(x, sizes);
}

/// The inputs of an elementwise `node`, with leading unit axes up to the rank of its output.
inline values align_inputs_with_output(const target_node& node) {
  values inputs = node.inputs();
  for (value& input : inputs) input = prepend_unit_axes(input, node.output().rank());
  return inputs;
}

/// Reshapes a vector of C elements to [1, C], so that it broadcasts along the channel axis.
inline value reshape_to_channel_axis(value vector) { return reshape_operand(vector, {1, vector.size(0).value()}); }

/// The value of a `padding` attribute: one (begin, end) tuple for each axis.
inline term make_padding_attribute(const integers& pads_begin, const integers& pads_end) {
  terms pairs;
  for (size_t i = 0; i < pads_begin.size(); ++i)
    pairs.emplace_back(term_kind::tuple, terms{pads_begin[i], pads_end[i]});
  return {term_kind::array, std::move(pairs)};
}

/// Declines a `number` that is infinite, NaN or subnormal as a float.
inline term make_scalar_literal(double number) {
  if (!std::isnormal(static_cast<float>(number)) && number != 0) decline("NNEF has no literal for ", number);
  return number;
}

}  // namespace nnx::formats::nnef

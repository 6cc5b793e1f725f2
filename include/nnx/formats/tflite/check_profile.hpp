#pragma once

#include <algorithm>
#include <nnx/formats/tflite/kernels.hpp>
#include <nnx/graph/name_index.hpp>
#include <nnx/graph/report.hpp>

/// Checks a finished graph against a profile. Export rules are not enough for that: the ops of a TFLite source bypass
/// them, and later passes fuse and remove ops. Each `find_..._violation` returns a message, or an empty string.
namespace nnx::formats::tflite {

inline constexpr size_t micro_max_concatenation_inputs = 10;

/// The minimum rank of the GPU delegate's slices and pads.
inline constexpr int64_t gpu_min_rank = 3;

/// An op with the types of its operands. An absent input is null.
struct op_signature {
  const op& operation;
  vec<const fact*> inputs{};
  vec<const fact*> outputs{};

  bool has_input(size_t index) const { return index < inputs.size() && inputs[index] != nullptr; }
};

template <class Traits>
op_signature get_op_signature(const op& operation, const graph<Traits>& scope, const node<Traits>& current) {
  op_signature signature{operation};
  for (const value_id input : current.inputs) signature.inputs.push_back(input ? &scope[input].known : nullptr);
  for (const output_slot& slot : current.outputs) signature.outputs.push_back(&slot.known);
  return signature;
}

inline std::string find_kernel_violation(tflite_profile profile, const op_signature& signature) {
  const std::string& name = signature.operation.name;
  // This kernel copies bytes of any element type.
  if (name == "RESHAPE" && profile == tflite_profile::micro) return {};
  // The tables list QUANTIZE's output types for a float input. Every runtime also converts int8 to uint8.
  if (name == "QUANTIZE" && signature.inputs[0]->element == element_type::i8 &&
      signature.outputs[0]->element == element_type::u8)
    return {};
  const bool is_quantized =
      is_one_of(name, "QUANTIZE DEQUANTIZE") || (signature.operation.is_quantized() && name != "CAST");
  const kernel_kind kind = is_quantized ? kernel_kind::quantized : kernel_kind::unquantized;
  const std::string_view runtime_name = get_kernel_table(profile).runtime_name;
  for (const kernel_constraint& constraint : find_op_constraints(profile, name, kind)) {
    const bool is_output = constraint.operand == kernel_constraint::first_output;
    if (constraint.types == type_set() && !is_quantized) return cat(runtime_name, " has no ", name, " kernel");
    if (!is_output && !signature.has_input(constraint.operand)) continue;
    const fact& operand = is_output ? *signature.outputs[0] : *signature.inputs[constraint.operand];
    if (!constraint.types.contains(operand.element))
      return cat(runtime_name, " has no ", name, " kernel for ", is_output ? "output type " : "", operand.element);
    if (operand.rank() > constraint.max_rank) {
      return cat(runtime_name, " has no ", name, " kernel for rank ", operand.rank(), "; the maximum is ",
                 constraint.max_rank);
    }
  }
  return {};
}

inline std::string find_micro_shape_violation(const fact& info) {
  if (!info.has_rank() || !info.shape().contains(0)) return {};
  return cat("TFLite Micro cannot allocate a tensor without elements, and the shape is ", info.shape());
}

inline std::string find_micro_lstm_violation(const op_signature& signature) {
  constexpr size_t input_gate_weights = 1;
  if (!signature.has_input(input_gate_weights))
    return cat("TFLite Micro's LSTM has no coupled gates, and input ", input_gate_weights, " is absent");
  // Three peepholes, the projection with its bias, and four layer normalization coefficients.
  for (const size_t index : {9, 10, 11, 16, 17, 20, 21, 22, 23}) {
    if (signature.has_input(index))
      return cat("TFLite Micro's LSTM has no peepholes, projection or layer normalization, and input ", index,
                 " is set");
  }
  return {};
}

inline std::string find_micro_violation(const op_signature& signature) {
  const op& operation = signature.operation;
  const fact& output = *signature.outputs[0];
  if (std::string message = find_micro_shape_violation(output); !message.empty()) return message;
  if (operation.name == "CONCATENATION" && signature.inputs.size() > micro_max_concatenation_inputs) {
    return cat("CONCATENATION has ", signature.inputs.size(), " inputs; TFLite Micro's maximum is ",
               micro_max_concatenation_inputs);
  }
  if (operation.get_input_quantization(1) && is_float(output.element))
    return cat("TFLite Micro has no ", operation.name, " kernel for ", output.element,
               " activations with integer weights");
  if (operation.name == "DEQUANTIZE" && operation.is_quantized() && !operation.input_quantizations[0]->is_per_tensor())
    return cat("DEQUANTIZE has ", operation.input_quantizations[0]->scales.size(), " scales; TFLite Micro supports 1");
  return operation.name == "UNIDIRECTIONAL_SEQUENCE_LSTM" ? find_micro_lstm_violation(signature) : std::string();
}

inline std::string find_gpu_strided_slice_violation(const op_signature& signature) {
  for (const std::string_view mask_name : {"ellipsis_mask", "new_axis_mask", "shrink_mask"}) {
    if (const int64_t mask = signature.operation.get_int(mask_name, 0); mask != 0)
      return cat("STRIDED_SLICE has ", mask_name, "=", mask, "; the GPU delegate requires 0");
  }
  const integers strides = signature.inputs[3]->constant.to_vector<int64_t>();
  if (std::ranges::any_of(strides, [](int64_t stride) { return stride < 0; }))
    return cat("STRIDED_SLICE has the strides ", strides, "; the GPU delegate requires positive strides");
  return {};
}

/// These checks follow LiteRT's gpu_compatibility.cc and the delegate's op parsers.
inline std::string find_gpu_violation(const op_signature& signature) {
  const op& operation = signature.operation;
  for (const fact* input : signature.inputs) {
    if (input != nullptr && input->rank() > gpu_max_rank)
      return cat("an input has rank ", input->rank(), "; the GPU delegate's maximum is ", gpu_max_rank);
  }
  const fact& x = *signature.inputs[0];
  const element_type output_type = signature.outputs[0]->element;
  if (operation.name == "CAST" && x.element != element_type::f32 && output_type != element_type::f32)
    return cat("the GPU delegate has no CAST from ", x.element, " to ", output_type);
  if (operation.name == "GATHER") {
    const fact& indices = *signature.inputs[1];
    if (indices.rank() != 1 || indices.element != element_type::i32)
      return cat("GATHER's indices are ", indices.type(), "; the GPU delegate requires i32 indices of rank 1");
  }
  if (is_one_of(operation.name, "SLICE STRIDED_SLICE PAD PADV2 MIRROR_PAD") && x.rank() < gpu_min_rank)
    return cat("the input of ", operation.name, " has rank ", x.rank(), "; the GPU delegate's minimum is ",
               gpu_min_rank);
  if (operation.name == "MIRROR_PAD" && operation.get_bool("symmetric"))
    return "MIRROR_PAD has the mode SYMMETRIC; the GPU delegate supports only REFLECT";
  return operation.name == "STRIDED_SLICE" ? find_gpu_strided_slice_violation(signature) : std::string();
}

/// Why the runtime of `profile`, which is not `cpu`, cannot run an op.
inline std::string find_profile_violation(tflite_profile profile, const op_signature& signature) {
  constexpr std::string_view ops_with_constant_parameters =
      "BROADCAST_TO MEAN MIRROR_PAD PAD REDUCE_MAX REDUCE_MIN REDUCE_PROD RESHAPE RESIZE_BILINEAR "
      "RESIZE_NEAREST_NEIGHBOR SLICE SPLIT_V STRIDED_SLICE SUM TILE TRANSPOSE";
  const std::string& name = signature.operation.name;
  if (signature.operation.is_custom) return cat("the profile allows only builtin ops, and ", quote(name), " is custom");
  for (const vec<const fact*>* operands : {&signature.inputs, &signature.outputs}) {
    for (const fact* operand : *operands) {
      // The message omits the shape, so that the refusal lists all such nodes under one cause.
      if (operand != nullptr && !operand->is_static())
        return "the profile needs static shapes; set each input's shape with --shape NAME=1,3,224,224";
    }
  }
  if (std::string message = find_kernel_violation(profile, signature); !message.empty()) return message;
  if (is_one_of(name, ops_with_constant_parameters)) {
    for (size_t index = 1; index < signature.inputs.size(); ++index) {
      if (signature.has_input(index) && !signature.inputs[index]->constant)
        return cat("the profile needs a constant for input ", index, " of ", name);
    }
  }
  return profile == tflite_profile::micro ? find_micro_violation(signature) : find_gpu_violation(signature);
}

/// Throws `refusal` with every node and output of `model` that violates `profile`.
inline void check_profile(tflite_profile profile, const tflite_graph& model) {
  if (profile == tflite_profile::cpu) return;
  vec<blocker> blockers;
  name_pool reported_nodes;
  for_each_graph(model, [&](const tflite_graph& scope) {
    for (const node_id id : scope.ops()) {
      std::string message = find_profile_violation(profile, get_op_signature(scope[id].op, scope, scope[id]));
      if (!message.empty() && reported_nodes.reserve(scope[id].description()))
        blockers.push_back({scope[id].description(), std::move(message)});
    }
  });
  if (profile == tflite_profile::micro) {
    for (const port& output : model.outputs()) {
      const fact& info = model[output.value].known;
      if (std::string message = find_micro_shape_violation(info); !message.empty())
        blockers.push_back({cat("output ", quote(output.name), ": ", info.type()), std::move(message)});
    }
  }
  if (!blockers.empty()) throw refusal("satisfy the profile", std::move(blockers), extraction_hint);
}

}  // namespace nnx::formats::tflite

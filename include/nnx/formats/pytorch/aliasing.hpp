#pragma once

#include <nnx/formats/pytorch/traits.hpp>

/// Which ATen ops modify an argument, and which return a tensor that shares its memory with one.
namespace nnx::formats::pytorch {

/// Renames an in-place op such as `add_.Tensor` or `__iand__.Tensor` to its functional form. Returns whether it was
/// one.
inline bool remove_in_place_marker(op& operation) {
  const std::string_view base_name = operation.get_base_name();
  if (is_one_of(base_name, "__iand__ __ior__ __ixor__ __ilshift__ __irshift__")) {
    operation.name.erase(2, 1);
    return true;
  }
  if (!base_name.ends_with('_') || base_name.ends_with("__")) return false;
  operation.name.erase(base_name.size() - 1, 1);
  return true;
}

/// Removes the argument `out`, and renames an overload such as `add.out` or `add.Scalar_out` accordingly.
inline std::optional<argument> take_out_argument(op& operation) {
  const argument* found = operation.find_argument("out");
  if (found == nullptr) return std::nullopt;
  argument out = *found;
  operation.arguments.erase(found);
  if (operation.name.ends_with(".out") || operation.name.ends_with("_out"))
    operation.name.erase(operation.name.size() - 4);
  return out;
}

enum class aliasing : std::uint8_t { copy, view, unknown };

/// Whether result `i` refers to item `i` of the first argument. For other views, all results refer to that argument.
inline bool views_list_items(const op& operation) {
  return is_one_of(operation.get_base_name(), "atleast_1d atleast_2d atleast_3d broadcast_tensors meshgrid");
}

/// Whether the op addresses the storage of its input, and not the input's own elements.
inline bool addresses_storage(const op& operation) {
  return operation.is_aten && is_one_of(operation.get_base_name(), "as_strided as_strided_copy resize");
}

inline bool is_argument_nonzero(const op& operation, std::string_view name) {
  const argument* found = operation.find_argument(name);
  return found != nullptr && (found->items.size() != 1 || found->items[0].meta || found->items[0].real != 0);
}

/// `to` and `contiguous` return their input if it already has the requested type, device and strides.
inline aliasing get_conversion_aliasing(const op& operation, const value_meta& input, const value_meta& result) {
  if (input.element != result.element || input.is_complex != result.is_complex || input.device != result.device ||
      is_argument_nonzero(operation, "copy"))
    return aliasing::copy;
  if (operation.name != "contiguous" && operation.find_argument("memory_format") == nullptr) return aliasing::view;
  if (!input.layout || !result.layout) return aliasing::unknown;
  const bool is_unchanged =
      input.layout->strides == result.layout->strides && input.layout->offset == result.layout->offset;
  return is_unchanged ? aliasing::view : aliasing::copy;
}

/// A reshape that copies has a contiguous result. A view has one only if its input is contiguous too.
inline aliasing get_reshape_aliasing(const value_meta& input, const value_meta& result) {
  if (!input.layout || !result.layout) return aliasing::unknown;
  return input.layout->is_contiguous() || !result.layout->is_contiguous() ? aliasing::view : aliasing::copy;
}

/// Whether `result` shares the memory of `input`, which is in the first argument. It covers the ops without an import
/// rule as well, so that no write through one of them is lost.
inline aliasing get_aliasing(const op& operation, const value_meta& input, const value_meta& result) {
  constexpr std::string_view view_names =
      "_conj _neg_view _reshape_alias _unsafe_view adjoint alias as_strided broadcast_to chunk conj detach diagonal "
      "dsplit expand expand_as hsplit imag lift_fresh linalg_diagonal mH mT matrix_H moveaxis movedim narrow numpy_T "
      "permute positive real requires_grad resize resolve_conj resolve_neg select slice split split_with_sizes squeeze "
      "swapaxes swapdims t tensor_split transpose unbind unflatten unfold unsafe_chunk unsafe_split "
      "unsafe_split_with_sizes unsqueeze view view_as view_as_complex view_as_real vsplit";
  const std::string_view name = operation.get_base_name();
  if (!operation.is_aten) return aliasing::copy;
  if (is_one_of(name, view_names) || views_list_items(operation)) return aliasing::view;
  if (is_one_of(name, "flatten ravel reshape reshape_as")) return get_reshape_aliasing(input, result);
  if (is_one_of(name, "contiguous to type_as")) return get_conversion_aliasing(operation, input, result);
  if (is_one_of(name, "alpha_dropout dropout feature_alpha_dropout feature_dropout"))
    return is_argument_nonzero(operation, "train") && is_argument_nonzero(operation, "p") ? aliasing::copy
                                                                                          : aliasing::view;
  const bool is_rearrangement = name == "einsum" && operation.find_argument("tensors") != nullptr &&
                                operation.find_argument("tensors")->items.size() == 1;
  const bool may_return_input = is_one_of(name,
                                          "_autocast_to_full_precision _autocast_to_reduced_precision cartesian_prod "
                                          "conj_physical pin_memory slice_inverse sum_to_size to_dense");
  return is_rearrangement || may_return_input ? aliasing::unknown : aliasing::copy;
}

}  // namespace nnx::formats::pytorch

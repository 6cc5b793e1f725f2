#pragma once

#include <nnx/formats/pytorch/import/activation.hpp>
#include <nnx/formats/pytorch/import/arithmetic.hpp>
#include <nnx/formats/pytorch/import/complex.hpp>
#include <nnx/formats/pytorch/import/control.hpp>
#include <nnx/formats/pytorch/import/convolution.hpp>
#include <nnx/formats/pytorch/import/creation.hpp>
#include <nnx/formats/pytorch/import/gradients.hpp>
#include <nnx/formats/pytorch/import/indexing.hpp>
#include <nnx/formats/pytorch/import/linear.hpp>
#include <nnx/formats/pytorch/import/math.hpp>
#include <nnx/formats/pytorch/import/normalization.hpp>
#include <nnx/formats/pytorch/import/numbers.hpp>
#include <nnx/formats/pytorch/import/pooling.hpp>
#include <nnx/formats/pytorch/import/quantization.hpp>
#include <nnx/formats/pytorch/import/rearrange.hpp>
#include <nnx/formats/pytorch/import/recurrent.hpp>
#include <nnx/formats/pytorch/import/reduction.hpp>
#include <nnx/formats/pytorch/import/sampling.hpp>
#include <nnx/formats/pytorch/import/scatter.hpp>
#include <nnx/formats/pytorch/import/sorting.hpp>
#include <nnx/formats/pytorch/import/views.hpp>
#include <nnx/formats/pytorch/import/write_back.hpp>

namespace nnx {
namespace formats::pytorch {

/// The import rules for real tensors, by overload name.
inline import_table& imports() {
  static import_table table{add_activation_rules,   add_arithmetic_rules,    add_control_rules,   add_convolution_rules,
                            add_creation_rules,     add_gradient_rules,      add_indexing_rules,  add_linear_rules,
                            add_math_rules,         add_normalization_rules, add_number_rules,    add_pooling_rules,
                            add_quantization_rules, add_rearrangement_rules, add_recurrent_rules, add_reduction_rules,
                            add_sampling_rules,     add_scatter_rules,       add_sorting_rules,   add_view_rules};
  return table;
}

/// The rules for ops with a complex input or result.
inline import_table& complex_imports() {
  static import_table table{add_complex_rules};
  return table;
}

inline vec<std::string> list_imported_ops() {
  vec<std::string> names = imports().list_names();
  for (std::string& name : complex_imports().list_names()) {
    if (imports().find_in_table(name) == nullptr) names.push_back(std::move(name));
  }
  return permute(names, argsort(names.size(), [&](int64_t a, int64_t b) { return names[a] < names[b]; }));
}

/// The overload names of an in-place op do not always match those of its functional form.
inline import_rule find_rule(const import_table& table, const op& operation) {
  if (const import_rule* rule = table.find(operation.name)) return *rule;
  if (!operation.is_in_place || !operation.is_aten) return {};
  for (const char* overload : {"", ".Tensor", ".Tensor_Tensor", ".int"}) {
    if (const import_rule* rule = table.find(cat(operation.get_base_name(), overload))) return *rule;
  }
  return {};
}

/// Declines if `result` does not have the type that the file states. The file may also know more static sizes, because
/// PyTorch solves for them; a reshape then records those.
inline value match_stated_type(value result, const tensor_type& stated) {
  if (!are_compatible(result.known(), stated))
    decline("nnx computes a result of type ", result.known().type(), ", but the file states ", stated);
  if (!result.known().has_rank()) return result;
  const auto is_only_stated = [&](int64_t axis) {
    return stated.size(axis).is_static() && !result.size(axis).is_static();
  };
  const integers axes = make_index_range(0, result.rank());
  if (std::ranges::none_of(axes, is_only_stated)) return result;
  size_list sizes;
  for (const int64_t axis : axes)
    sizes.push_back(is_only_stated(axis) ? size_segment(stated.size(axis).value()) : make_dim(result, axis));
  return make_dynamic_reshape(result, sizes);
}

}  // namespace formats::pytorch

inline auto import_rules<pytorch_traits>::find(const formats::pytorch::op& operation) -> rule {
  using namespace formats::pytorch;
  if (!has_complex_value(operation)) return find_rule(imports(), operation);
  if (rule complex_rule = find_rule(complex_imports(), operation)) return complex_rule;
  return make_partwise_rule(find_rule(imports(), operation), operation);
}

inline values import_rules<pytorch_traits>::apply(const rule& op_rule, const import_context<pytorch_traits>& context) {
  using namespace formats::pytorch;
  const source_node node(context);
  if (!node.op.unsupported_reason.empty()) decline(node.op.unsupported_reason);
  // In a loop body, this defers the rule until the loop supplies the shapes.
  for (const value& input : node.inputs_and_captures()) input.rank();
  if (node.op.write_back) return {import_write_back(op_rule, node)};
  values results = op_rule(node);
  for (size_t i = 0; i < std::min(results.size(), node.op.results.size()); ++i) {
    if (!results[i] || !node.op.results[i]) continue;
    if (node.op.is_in_place) results[i] = cast_to(results[i], node.get_result_type(i));
    results[i] = match_stated_type(results[i], node.op.results[i]->get_graph_type());
  }
  return results;
}

inline void import_rules<pytorch_traits>::check_unread_attributes(const formats::pytorch::op& operation,
                                                                  const attribute_tracker& tracker) {
  // These arguments select a type, which the file also states for the result, or a device, a memory layout, a kernel
  // or the behavior of the gradient.
  constexpr std::string_view irrelevant_names =
      "allow_tf32 assume_unique benchmark compute_mode copy cudnn_enable cudnn_enabled deterministic device dtype "
      "half_to_float implicit layout memory_format momentum non_blocking out_dtype out_int32 output_dtype path "
      "pin_memory "
      "requires_grad scale_grad_by_freq sorted sparse sparse_grad stable";
  for (const formats::pytorch::argument& candidate : operation.arguments) {
    if (!candidate.is_none() && !tracker.is_read(&candidate) && !detail::is_one_of(candidate.name, irrelevant_names))
      attribute_reader::throw_unread_attribute(candidate.name, candidate.format_value());
  }
}

inline std::string import_rules<pytorch_traits>::describe_unsupported_op(const formats::pytorch::op& operation) {
  return cat(
      "nnx has no import rule for this op", formats::pytorch::has_complex_value(operation) ? " on complex tensors" : "",
      operation.is_aten ? "; calling run_decompositions() on the program before it is saved may replace the op" : "");
}

}  // namespace nnx

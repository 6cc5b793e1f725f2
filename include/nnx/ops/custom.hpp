#pragma once

#include <memory>
#include <nnx/graph/print.hpp>
#include <nnx/ir/clone.hpp>
#include <nnx/ops/foreign.hpp>
#include <string>
#include <string_view>

namespace nnx::ops {

/// `custom(inputs...)` is an op whose kernel the host application supplies. A writer stores it as a custom op of the
/// target format. It takes any inputs, and has one output for each of `result_types`.
struct custom {
  static constexpr std::string_view name = "custom";
  static constexpr op_kind kind = op_kind::non_foldable;
  /// The op type under which the runtime looks up the kernel.
  std::string type{};
  /// The attributes that are passed to the kernel. Each is printed under its own name.
  custom_attributes attribute_values{};
  /// The types of the outputs.
  facts result_types{};

  void attributes(attribute_visitor& visit) const {
    if (!type.empty()) visit.texts.push_back("type=" + quote_text_form_string(type));
    for (const custom_attribute& attribute : attribute_values)
      visit.texts.push_back(
          cat(escape_control_characters(attribute.name), "=", quote_text_form_string(attribute.format_value())));
  }

  facts infer(const operands& /*in*/) const { return result_types; }

  /// Throws `unsupported` if the element type of an output is unknown. Export rules call it.
  void check_result_types() const {
    for (size_t i = 0; i < result_types.size(); ++i) {
      if (result_types[i].element == element_type::unknown)
        decline("custom op ", quote(type), " needs the type of output ", i,
                ", which the source model does not declare; state it with --type TENSOR=f32");
    }
  }
};

/// `offloaded(inputs...)` is a subgraph that another runtime executes; its inputs and outputs are those of the
/// subgraph. It holds the subgraph as a serialized model, and is written as the custom op `NnxOffload_FORMAT`, whose
/// first input is the bytes of that model.
struct offloaded {
  static constexpr std::string_view name = "offloaded";
  static constexpr std::string_view type_prefix = "NnxOffload_";
  static constexpr op_kind kind = op_kind::non_foldable;
  /// The format of `model`.
  std::string format{};
  /// The serialized subgraph. The text form shows only its size and hash.
  blob model{};
  /// The same subgraph in core ops, for the evaluator.
  std::shared_ptr<const core_graph> subgraph{};

  void attributes(attribute_visitor& visit) const {
    if (subgraph)
      visit.texts.append(
          {"format=" + format, cat("bytes=", model.size()), cat("hash=", std::hash<std::string_view>{}(model.text()))});
  }

  facts infer(const operands& in) const {
    if (in.size() != subgraph->inputs().size())
      fail("offloaded: the input count is ", in.size(), "; expected ", subgraph->inputs().size());
    return get_result_types();
  }

  facts get_result_types() const {
    facts results;
    for (const port& out : subgraph->outputs()) results.emplace_back((*subgraph)[out.value].known.type());
    return results;
  }

  tensors run(const kernel_call& in) const {
    tensors inputs;
    for (size_t i = 0; i < in.inputs.size(); ++i) inputs.push_back(in[i]);
    return interpret(*subgraph, inputs, in.remaining_budget);
  }

  values decompose(const call& in) const {
    values inputs = in.inputs();
    inputs.insert(inputs.begin(), in.owner().constant({element_type::u8, {static_cast<int64_t>(model.size())}, model}));
    return make_all(custom{cat(type_prefix, format), {}, get_result_types()}, inputs);
  }
};

}  // namespace nnx::ops

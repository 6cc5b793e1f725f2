#pragma once

#include <nnx/formats/nnef/standard_ops.hpp>
#include <nnx/formats/nnef/traits.hpp>

/// `graph.quant`. Each entry annotates a tensor with a quantization op: `"name": op(arguments);`.
namespace nnx::formats::nnef {

/// The invocation of each entry, by tensor name.
using quant_entries = std::map<std::string, expression, std::less<>>;

/// The result has views into `text`.
inline quant_entries parse_quant_file(std::string_view text) {
  quant_entries entries;
  parser input(text);
  while (input.peek().kind != token_kind::end_of_file) {
    const expression key = input.parse_expression();
    if (key.kind != expression_kind::literal || !key.literal.is(term_kind::string))
      throw document_error(key.position, "expected a tensor name in quotes");
    const std::string& name = key.literal.get_string();
    input.expect(":");
    expression invocation = input.parse_expression();
    if (invocation.kind != expression_kind::invocation)
      throw document_error(invocation.position, cat("expected a quantization op for tensor ", quote(name)));
    if (!entries.emplace(name, std::move(invocation)).second)
      throw document_error(key.position, cat("tensor ", quote(name), " has two entries"));
    input.expect(";");
  }
  return entries;
}

/// Converts a tensor argument of an entry, which is a number or nested arrays of numbers.
inline tensor convert_literal_to_tensor(const term& literal, element_type element) {
  integers shape;
  terms level{literal};
  while (level[0].has_items()) {
    const int64_t length = shape.push_back(std::ssize(level[0].get_items()));
    require(length > 0, "a tensor argument has an empty array");
    terms next_level;
    for (const term& row : level) {
      if (std::ssize(row.get_items()) != length)
        fail("the rows of a tensor argument have different lengths: ", length, " and ", row.get_items().size());
      next_level.append(row.get_items());
    }
    level = std::move(next_level);
  }
  vec<double> numbers;
  for (const term& number : level) numbers.push_back(number.get_scalar());
  return tensor::of(shape, numbers).as(element);
}

inline term convert_tensor_to_literal(const tensor& content) {
  if (content.rank() == 0)
    return is_float(content.element()) ? term(content.item<double>()) : term(content.item<int64_t>());
  const integers row_shape(content.shape().begin() + 1, content.shape().end());
  terms rows;
  for (int64_t row = 0; row < content.shape()[0]; ++row)
    rows.push_back(convert_tensor_to_literal(content.slice_rows(row, 1).with_shape(row_shape)));
  return {term_kind::array, std::move(rows)};
}

/// Input 0 of `annotation` is the annotated tensor. Its other inputs are constants, and are written as literals.
inline std::string format_quant_entry(const nnef_graph& model, const node<nnef_traits>& annotation) {
  vec<std::string> arguments;
  for (size_t i = 1; i < annotation.inputs.size(); ++i) {
    const term literal = convert_tensor_to_literal(model[annotation.inputs[i]].known.constant);
    arguments.push_back(cat(get_standard_ops().at(annotation.op.name).parameters[i].name, " = ", literal.to_string()));
  }
  for (const auto& [key, attribute] : annotation.op.attributes)
    arguments.push_back(key + " = " + attribute.to_string());
  return cat("\"", annotation.outputs[0].name, "\": ", annotation.op.name, "(", join(arguments, ", "), ");\n");
}

}  // namespace nnx::formats::nnef

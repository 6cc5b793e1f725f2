#pragma once

#include <nnx/formats/common/serializer.hpp>
#include <nnx/formats/nnef/container.hpp>
#include <nnx/formats/nnef/quant_file.hpp>
#include <nnx/formats/nnef/tensor_file.hpp>

namespace nnx::formats::nnef {

/// Encodes a graph as a flat document, its tensor files and `graph.quant`. The graph's names must be legal and unique.
class document_writer {
 public:
  explicit document_writer(const nnef_graph& model) : model_(model), is_declared_(model.size()) {}

  vec<member_file> encode_files() {
    std::string name = nnef_traits::legal_name(model_.info.name.empty() ? "model" : model_.info.name);
    if (get_standard_ops().contains(name)) name += "_graph";
    write_comments();
    text_ +=
        cat("graph ", name, "(", format_ports(model_.inputs()), ") -> (", format_ports(model_.outputs()), ")\n{\n");
    for (const port& input : model_.inputs()) write_input(input);
    for (const node_id id : model_.ops()) {
      if (model_[id].op.is_annotation()) {
        write_annotation(model_[id]);
      } else {
        write_invocation(model_[id]);
      }
    }
    write_updates();
    text_ += "}\n";
    text_.insert(0, declarations_.empty()
                        ? "version 1.0;\n\n"
                        : cat("version 1.0;\nextension KHR_enable_fragment_definitions;\n\n", declarations_, "\n"));
    files_.insert(files_.begin(), {std::string(document_name), {blob::copy(bytes_of(text_))}});
    if (!quant_text_.empty()) files_.push_back({std::string(quant_file_name), {blob::copy(bytes_of(quant_text_))}});
    return std::move(files_);
  }

 private:
  /// tract lacks the op `constant`, so small constants are tensor files too until there are this many files.
  static constexpr size_t min_file_count_for_inline_constants = 2000;

  /// State ports are omitted, because they are written as variables and updates.
  static std::string format_ports(const vec<port>& ports) {
    vec<std::string_view> names;
    for (const port& current : ports) {
      if (!current.initial_value && current.updated_input.empty()) names.emplace_back(current.name);
    }
    return join(names, ", ");
  }

  /// NNEF can store metadata only as comments.
  void write_comments() {
    for (const std::string_view line : split_text(model_.info.description, '\n')) write_comment(line);
    for (const auto& [key, text] : model_.info.metadata) write_comment(cat(key, ": ", text));
    if (!text_.empty()) text_ += '\n';
  }

  /// Writes only printable ASCII, so that no character of `text` can end the comment.
  void write_comment(std::string_view text) {
    text_ += "# ";
    for (const char character : escape_control_characters(text))
      text_ += static_cast<unsigned char>(character) > '~' ? '?' : character;
    text_ += '\n';
  }

  void write_input(const port& input) {
    if (input.initial_value) return write_variable(input.name, {cast_to_portable_type(input.initial_value)});
    const fact& type = model_[input.value].known;
    write_assignment(input.name,
                     cat("external<", get_type_name(type.element), ">(shape = ", term(type.sizes()).to_string(), ")"));
  }

  void write_updates() {
    const auto is_state = [](const port& output) { return !output.updated_input.empty(); };
    if (std::ranges::none_of(model_.outputs(), is_state)) return;
    name_pool identifiers;
    for (const node_id id : model_.nodes()) {
      for (const output_slot& slot : model_[id].outputs) identifiers.reserve(slot.name);
    }
    for (const port& output : model_.outputs()) {
      if (!is_state(output)) continue;
      write_assignment(identifiers.make_unique_name(output.updated_input + "_updated"),
                       cat("update(", output.updated_input, ", ", output.name, ")"));
    }
  }

  void write_assignment(std::string_view lvalue, std::string_view rvalue) {
    text_.append("    ").append(lvalue).append(" = ").append(rvalue).append(";\n");
  }

  void write_variable(const std::string& name, const stored_tensor& stored) {
    // Labels are case-insensitive, like the names on some file systems, so `name` may need a suffix.
    const std::string label = name + labels_.make_unique_name(to_lower_case(name)).substr(name.size());
    const std::string_view type_name = stored.is_quantized ? "scalar" : get_type_name(stored.content.element());
    write_assignment(name, cat("variable<", type_name, ">(shape = ", term(stored.content.shape()).to_string(),
                               ", label = '", label, "')"));
    files_.push_back({label + ".dat", encode_tensor_file(stored)});
  }

  /// The elements of a small float tensor as literals. Infinity, NaN and subnormal numbers have no literal.
  static std::optional<terms> convert_to_literals(const tensor& content) {
    constexpr int64_t max_literal_count = 16;
    if (content.element_count() > max_literal_count || !is_float(content.element())) return std::nullopt;
    terms literals;
    for (const float number : content.to_vector<float>()) {
      if (!std::isnormal(number) && number != 0) return std::nullopt;
      literals.emplace_back(double{number});
    }
    return literals;
  }

  /// Returns the identifier or the literal for `input`. A constant that is not a literal is declared at its first use.
  std::string declare_argument(value_id input) {
    const output_slot& slot = model_[input];
    if (model_[input.node].kind != role::constant || is_declared_[input.node]) return slot.name;
    const tensor content = cast_to_portable_type(slot.known.constant);
    const std::optional<terms> literals = convert_to_literals(content);
    if (literals && content.rank() == 0) return literals->front().to_string();
    is_declared_[input.node] = true;
    if (literals && files_.size() >= min_file_count_for_inline_constants) {
      write_assignment(slot.name, cat("constant<scalar>(shape = ", term(content.shape()).to_string(),
                                      ", value = ", term(term_kind::array, *literals).to_string(), ")"));
    } else {
      write_variable(slot.name, {content});
    }
    return slot.name;
  }

  /// An entry of `graph.quant` refers to an identifier, so this defines one unless the input already has that name.
  void write_annotation(const node<nnef_traits>& annotation) {
    const output_slot& input = model_[annotation.inputs[0]];
    const std::string& name = annotation.outputs[0].name;
    if (is_integer(input.known.element) && input.known.constant) {
      write_variable(name, {.content = input.known.constant, .is_quantized = true});
    } else if (input.name != name) {
      write_assignment(name, cat("copy(", declare_argument(annotation.inputs[0]), ")"));
    }
    quant_text_ += format_quant_entry(model_, annotation);
  }

  static std::string format_attribute_type(const term& attribute) {
    const bool is_array = attribute.has_items();
    const term& item = is_array && !attribute.get_items().empty() ? attribute.get_items()[0] : attribute;
    std::string_view type_name = "integer";
    if (item.is(term_kind::scalar)) type_name = "scalar";
    if (item.is(term_kind::string)) type_name = "string";
    return cat(type_name, is_array ? "[]" : "");
  }

  /// Declares a fragment for the custom op of `current`, once for each signature. Returns the fragment's name.
  std::string declare_custom_op(const node<nnef_traits>& current) {
    vec<std::string> parameters;
    vec<std::string> results;
    for (const value_id input : current.inputs)
      parameters.push_back(
          cat("input", parameters.size(), ": tensor<", get_type_name(model_[input].known.element), ">"));
    for (const auto& [key, attribute] : current.op.attributes)
      parameters.push_back(cat(key, ": ", format_attribute_type(attribute)));
    for (const output_slot& slot : current.outputs)
      results.push_back(cat("output", results.size(), ": tensor<", get_type_name(slot.known.element), ">"));
    const std::string signature = cat("(", join(parameters, ", "), ") -> (", join(results, ", "), ");\n");
    std::string& name = fragment_names_by_signature_[current.op.name + signature];
    if (!name.empty()) return name;
    const std::string identifier = nnef_traits::legal_name(current.op.name);
    name =
        fragment_names_.make_unique_name(get_standard_ops().contains(identifier) ? "custom_" + identifier : identifier);
    declarations_ += cat("fragment ", name, signature);
    return name;
  }

  void write_invocation(const node<nnef_traits>& current) {
    const bool is_custom = current.op.category == op_category::custom;
    const auto standard = get_standard_ops().find(current.op.name);
    if (!is_custom && standard == get_standard_ops().end())
      fail("cannot write ", current.description(), ": it is not a standard op");
    const bool takes_array = !is_custom && standard->second.parameters[0].is_array;
    const bool returns_array = !is_custom && standard->second.results[0].is_array;
    vec<std::string> arguments;
    for (const value_id input : current.inputs) arguments.push_back(declare_argument(input));
    if (takes_array) arguments = {cat("[", join(arguments, ", "), "]")};
    for (const auto& [key, attribute] : current.op.attributes) arguments.push_back(key + " = " + attribute.to_string());
    vec<std::string_view> results;
    for (const output_slot& slot : current.outputs) results.emplace_back(slot.name);
    std::string callee = is_custom ? declare_custom_op(current) : current.op.name;
    if (callee == "cast") callee += cat("<", get_type_name(current.op.type_argument), ">");
    write_assignment(returns_array ? cat("[", join(results, ", "), "]") : join(results, ", "),
                     callee + '(' + join(arguments, ", ") + ')');
  }

  const nnef_graph& model_;
  /// For each constant node, whether it has a statement yet.
  vec<bool> is_declared_;
  std::string text_;
  std::string quant_text_;
  /// The fragment declarations of custom ops, which precede `text_`.
  std::string declarations_;
  std::map<std::string, std::string> fragment_names_by_signature_;
  name_pool fragment_names_;
  vec<member_file> files_;
  /// In lower case.
  name_pool labels_;
};

/// An NNEF graph cannot declare one identifier twice, even as an input and an output.
inline void rename_duplicate_ports(nnef_graph& model, report& conversion_report) {
  name_pool identifiers;
  name_pool earlier_names;
  for (const port& input : model.inputs()) earlier_names.reserve(input.name);
  for (const auto* ports : {&model.inputs(), &model.outputs()}) {
    for (const port& current : *ports) identifiers.reserve(nnef_traits::legal_name(current.name));
  }
  for (size_t i = 0; i < model.outputs().size(); ++i) {
    std::string& name = model.output(i).name;
    if (name.empty() || earlier_names.reserve(name)) continue;
    const std::string duplicate = nnef_traits::legal_name(name);
    name = identifiers.make_unique_name(duplicate);
    conversion_report.renamed_ports.push_back({duplicate, duplicate, name});
  }
}

inline void report_retyped_ports(const nnef_graph& model, report& conversion_report) {
  for (const auto* ports : {&model.inputs(), &model.outputs()}) {
    for (const port& current : *ports) {
      const element_type element = model[current.value].known.element;
      if (element == element_type::unknown || element == get_portable_type(element)) continue;
      conversion_report.retyped_ports.push_back({current.name, to_text(element), std::string(get_type_name(element))});
    }
  }
}

/// Gives the result of an op the name of the annotation that is its only use, which saves a `copy`.
inline void merge_annotation_names(nnef_graph& model) {
  for (const node_id id : model.ops()) {
    if (!model[id].op.is_annotation()) continue;
    const value_id input = model[id].inputs[0];
    const node<nnef_traits>& producer = model[input.node];
    if (producer.kind == role::op && !producer.op.is_annotation() && model[input].use_count == 1)
      model[input].name = model[id].outputs[0].name;
  }
}

inline void write_model(nnef_graph model, const destination& output, report& conversion_report) {
  const auto is_external = [](const port& input) { return !input.initial_value; };
  require(std::ranges::any_of(model.inputs(), is_external) && !model.outputs().empty(),
          "cannot convert to nnef: an NNEF graph needs an input and an output");
  report_retyped_ports(model, conversion_report);
  rename_duplicate_ports(model, conversion_report);
  constexpr bool allow_direct_outputs = true;
  separate_outputs(model, {"copy"}, allow_direct_outputs);
  for (port_change& change : assign_names(model)) conversion_report.renamed_ports.push_back(std::move(change));
  merge_annotation_names(model);
  conversion_report.target_ops = op_count(model);
  for (const node_id id : model.ops()) {
    if (!model[id].op.is_annotation()) continue;
    --conversion_report.target_ops;
    conversion_report.note(
        "the scales are in graph.quant; for a runtime that does not read that, convert with --dequantize");
  }
  conversion_report.weight_bytes = weight_bytes(model);
  write_container(document_writer(model).encode_files(), output);
}

}  // namespace nnx::formats::nnef

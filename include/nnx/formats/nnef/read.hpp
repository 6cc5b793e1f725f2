#pragma once

#include <nnx/formats/nnef/evaluator.hpp>
#include <nnx/io/comments.hpp>

namespace nnx::formats::nnef {

/// Reads a document into a flat graph. It executes each statement as soon as it is parsed, so the syntax tree of the
/// graph's body is never in memory as a whole.
class document_reader {
 public:
  /// `quant_text` is the content of `graph.quant`, or empty.
  document_reader(std::string_view document, std::string_view quant_text, container_reader& container)
      : document_(document), parser_(document), builder_(container), evaluator_(document, quant_text, builder_) {}

  nnef_graph read_graph() {
    read_version();
    while (parser_.accept("extension")) read_extensions();
    while (parser_.peek().is("fragment")) read_fragment();
    parser_.expect("graph");
    nnef_graph& model = builder_.model;
    model.info.name = parser_.expect_identifier();
    const vec<token> input_names = read_port_names();
    parser_.expect("->");
    const vec<token> output_names = read_port_names();
    parser_.expect("{");
    while (!parser_.accept("}")) evaluator_.execute_graph_statement(parser_.parse_assignment());
    if (parser_.peek().kind != token_kind::end_of_file) parser_.throw_unexpected_token("the end of the file");
    builder_.check_quantized_variables();
    evaluator_.check_quant_entries();
    set_inputs(input_names);
    for (const token& name : output_names)
      model.add_output({std::string(name.text), evaluator_.get_graph_tensor(name)});
    builder_.add_state_ports();
    model.compact();
    return std::move(model);
  }

 private:
  void read_version() {
    parser_.expect("version");
    if (!parser_.peek().text.starts_with("1.")) parser_.throw_unexpected_token("version 1.0");
    parser_.consume();
    parser_.expect(";");
  }

  /// Reads what follows the keyword `extension`.
  void read_extensions() {
    do {
      const token name = parser_.peek();
      reject_tract_name(name.text, name.position, document_);
      if (!name.is("KHR_enable_fragment_definitions") && !name.is("KHR_enable_operator_expressions"))
        throw document_error(name.position, cat("nnx does not support the extension ", quote(name.text)));
      parser_.consume();
      parser_.accept(",");
    } while (!parser_.accept(";"));
  }

  void read_fragment() {
    const text_position position = parser_.consume().position;
    reject_tract_name(parser_.peek().text, position, document_);
    evaluator_.define_fragment(parser_.parse_fragment(), position);
  }

  vec<token> read_port_names() {
    vec<token> names;
    parser_.expect("(");
    while (!parser_.accept(")")) {
      if (!names.empty()) parser_.expect(",");
      names.push_back(parser_.peek());
      parser_.expect_identifier();
    }
    return names;
  }

  /// Names the inputs that `external` has added, and orders them as the graph's declaration does.
  void set_inputs(const vec<token>& names) {
    nnef_graph& model = builder_.model;
    vec<port> inputs;
    for (const token& name : names) {
      // If the input is annotated, its name is bound to the annotation's result.
      const value_id bound = evaluator_.get_graph_tensor(name);
      const value_id input = model[bound.node].op.is_annotation() ? model[bound.node].inputs[0] : bound;
      const auto is_same_input = [&](const port& earlier) { return earlier.value == input; };
      if (model[input.node].kind != role::input || std::ranges::any_of(inputs, is_same_input))
        throw document_error(name.position, cat("input ", quote(name.text), " must be defined by a separate external"));
      model[bound].name.clear();
      model[input].name = name.text;
      inputs.push_back({model[input].name, input, model[input].known});
    }
    if (inputs.size() != model.inputs().size())
      fail("the graph declares ", count_of(inputs.size(), "input"), ", but has ",
           count_of(model.inputs().size(), "external"));
    model.set_inputs(std::move(inputs));
  }

  std::string_view document_;
  parser parser_;
  graph_builder builder_;
  statement_evaluator evaluator_;
};

/// The comment lines before the graph's declaration, where the writer puts a model's description and metadata.
inline vec<std::string_view> read_header_comments(std::string_view document) {
  vec<std::string_view> comments;
  for (std::string_view line : split_text(strip_byte_order_mark(document.substr(0, document.find("\ngraph"))), '\n')) {
    if (!line.starts_with('#')) continue;
    line.remove_prefix(line.starts_with("# ") ? 2 : 1);
    comments.push_back(line.substr(0, line.find('\r')));
  }
  return comments;
}

inline nnef_graph read_model(const source& input) {
  container_reader container(input);
  const blob document = container.open_file(std::string(document_name));
  try {
    const std::string quant_name(quant_file_name);
    const blob quant_file = container.has_file(quant_name) ? container.open_file(quant_name) : blob();
    nnef_graph model = document_reader(document.text(), quant_file.text(), container).read_graph();
    container.record_files(model.info);
    const vec<std::string_view> comments = read_header_comments(document.text());
    model.info.description = join(comments, "\n");
    record_omitted_comments(document.text(), model.info.omitted_content, comments.size());
    return model;
  } catch (const document_error& cause) {
    const std::string_view file_type_error = detect_unsupported_file_type(document);
    if (!file_type_error.empty()) fail(document_name, ": ", file_type_error);
    fail(document_name, ", ", cause.what());
  }
}

}  // namespace nnx::formats::nnef

#pragma once

#include <nnx/formats/common/options.hpp>
#include <nnx/io/source.hpp>
#include <nnx/ir/attributes.hpp>

namespace nnx {

/// Lists the options of a reader or a writer, and sets them from text. One member function serves both:
///
///     void visit_options(option_visitor& visit) { visit("opset", opset, "The ONNX opset to write"); }
class option_visitor {
 public:
  /// Sets each visited option that has an entry in `values`, which must outlive this object.
  explicit option_visitor(const option_values& values) : values_(&values) {}

  /// The options that were visited.
  vec<option_spec> specs;

  /// A flag.
  void operator()(std::string_view name, bool& field, std::string_view help) {
    if (const std::string* text = add_option({name, "", help})) field = parse_choice(name, *text, "false true") == 1;
  }
  /// An integer.
  void operator()(std::string_view name, std::optional<int64_t>& field, std::string_view help) {
    const std::string* text = add_option({name, "N", help});
    if (text == nullptr) return;
    field = parse_number<int64_t>(*text);
    if (!field) fail("option ", quote(name), " is ", quote(*text), "; expected an integer");
  }
  /// A string.
  void operator()(std::string_view name, std::string& field, std::string_view help) {
    if (const std::string* text = add_option({name, "NAME", help})) field = *text;
  }
  /// The path of another input file.
  void operator()(std::string_view name, std::optional<source>& field, std::string_view help) {
    if (const std::string* text = add_option({name, "FILE", help})) field = *text;
  }
  /// An enumerator, by its name.
  template <named_enum Enum>
  void operator()(std::string_view name, Enum& field, std::string_view help) {
    if (const std::string* text = add_option({name, "NAME", help}))
      field = static_cast<Enum>(parse_choice(name, *text, get_enum_names(field)));
  }

 private:
  /// Returns the option's value, or null if it has none.
  const std::string* add_option(const option_spec& spec) {
    specs.push_back(spec);
    const auto entry = values_->find(spec.name);
    return entry != values_->end() ? &entry->second : nullptr;
  }

  static size_t parse_choice(std::string_view name, std::string_view text, std::string_view choices) {
    const std::optional<size_t> index = detail::find_word_index(choices, text);
    if (!index)
      fail("option ", quote(name), " is ", quote(text), "; expected one of: ", join(split_text(choices, ' '), "; "));
    return *index;
  }

  const option_values* values_;
};

}  // namespace nnx

#pragma once

#include <nnx/graph/print.hpp>

namespace nnx {
namespace detail {

template <class Traits>
class dot_writer {
 public:
  std::string text;

  void write(const graph<Traits>& scope) {
    const size_t scope_index = scope_count_++;
    const auto get_dot_id = [&](node_id id) { return cat("n", scope_index, "_", id); };
    const auto write_edge = [&](value_id from, const std::string& to) {
      const fact& type = scope[from].known;
      const bool has_type = type.element != element_type::unknown || type.has_rank();
      text += cat(get_dot_id(from.node), " -> ", to,
                  " [label=", quote_label({has_type ? " " + to_text(type.type()) : ""}), "]\n");
    };
    for (const port& input_port : scope.inputs()) write_port(get_dot_id(input_port.value.node), input_port.name);
    for (const node_id id : scope.ops()) {
      const node<Traits>& current = scope[id];
      vec<std::string> lines{std::string(Traits::name_of(current.op))};
      if (current.source && !current.source->name.empty()) lines.push_back(current.source->name);
      for (const value_id input : current.inputs) {
        if (input && scope[input.node].kind == role::constant)
          lines.push_back(to_text(scope[input].known.constant, max_value_count));
      }
      for (const size_t first = lines.size(); const std::string& attribute : Traits::attributes_of(current.op)) {
        if (lines.size() == first || lines.back().size() + attribute.size() + 2 > max_line_length) lines.emplace_back();
        lines.back() += lines.back().empty() ? attribute : "  " + attribute;
      }
      const bool has_weights =
          std::any_of(lines.begin() + 1, lines.end(), [](const std::string& line) { return line.ends_with("{...}"); });
      text += cat(get_dot_id(id), " [label=", quote_label(lines), has_weights ? " fillcolor=\"#cfe2f3\"" : "", "]\n");
      for (const value_id input : current.inputs) {
        if (input && scope[input.node].kind != role::constant) write_edge(input, get_dot_id(id));
      }
      for (const graph<Traits>& body : current.bodies) {
        const std::string anchor = cat("n", scope_count_, "_out0");
        text += cat("subgraph cluster_", scope_count_, " {\nlabel=", quote_label({"body of " + lines[0]}),
                    " style=dashed\n");
        write(body);
        text += body.outputs().empty() ? "}\n" : cat("}\n", anchor, " -> ", get_dot_id(id), " [style=dotted]\n");
      }
    }
    for (size_t i = 0; i < scope.outputs().size(); ++i) {
      const port& output_port = scope.outputs()[i];
      write_port(cat("n", scope_index, "_out", i), output_port.name);
      if (scope[output_port.value.node].kind != role::constant)
        write_edge(output_port.value, cat("n", scope_index, "_out", i));
    }
  }

 private:
  static constexpr size_t max_line_length = 44;
  static constexpr int64_t max_value_count = 6;

  void write_port(const std::string& id, const std::string& name) {
    text += cat(id, " [label=", quote_label({name}), " shape=oval style=filled fillcolor=\"#d9ead3\"]\n");
  }

  /// Escapes every character that DOT would interpret. A long line keeps its end, which distinguishes similar names.
  static std::string quote_label(const vec<std::string>& lines) {
    constexpr size_t max_line_count = 9;
    std::string quoted = "\"";
    for (size_t i = 0; i < std::min(lines.size(), max_line_count); ++i) {
      const std::string& line = lines[i];
      if (quoted.size() > 1) quoted += "\\n";
      const std::string escaped = escape_control_characters(
          line.size() > max_line_length ? "..." + line.substr(line.size() - max_line_length + 3) : line);
      for (const char character : escaped) {
        if (character == '"' || character == '\\') quoted += '\\';
        quoted += character == '&' ? "&amp;" : std::string(1, character);
      }
    }
    return quoted + (lines.size() > max_line_count ? "\\n...\"" : "\"");
  }

  size_t scope_count_ = 0;
};

}  // namespace detail

/// The graph in Graphviz's DOT language. Constants are listed in the ops that read them, and edges show their types.
template <class Traits>
std::string to_dot(const graph<Traits>& model) {
  detail::dot_writer<Traits> writer;
  writer.write(model);
  return "digraph {\nranksep=0.25 nslimit=5 fontname=Helvetica fontsize=10\n"
         "node [shape=box style=\"rounded,filled\" fillcolor=\"#f3f3f3\" fontname=Helvetica fontsize=10 height=0.3]\n"
         "edge [fontname=Helvetica fontsize=9 color=\"#666666\" fontcolor=\"#555555\" arrowsize=0.6]\n" +
         writer.text + "}\n";
}

}  // namespace nnx

#pragma once

#include <nnx/formats/common/descriptor.hpp>
#include <set>

#include "text_output.hpp"

/// Which ops each format reads and writes, from the tables of its rules.
namespace nnx::cli {

inline std::string format_op_lists(format_list formats) {
  std::string text;
  for (const runtime_format& format : formats) {
    if (format.name != format.dialect) continue;
    const vec<std::string> imported_ops = format.list_imported_ops();
    const vec<std::string> exported_ops = format.list_exported_ops();
    text += cat(format.name, " reads ", imported_ops.size(), " ops:\n", wrap_list(imported_ops, "  "));
    if (!format.is_writable) continue;
    text += cat(format.name, " writes ", exported_ops.size(), " core ops, and others as simpler ones where it can:\n",
                wrap_list(exported_ops, "  "));
  }
  return text;
}

inline std::string format_op_page(format_list formats) {
  std::string import_sections;
  std::string heading = "| Core op |";
  std::string separator = "| --- |";
  vec<vec<std::string>> columns;
  std::set<std::string> core_op_names;
  for (const runtime_format& format : formats) {
    if (format.name != format.dialect) continue;
    vec<std::string> imported_ops = format.list_imported_ops();
    for (std::string& name : imported_ops) name = cat("`", name, "`");
    import_sections += cat("\n### ", format.name, ": ", imported_ops.size(), " ops\n\n", wrap_list(imported_ops, ""));
    if (!format.is_writable) continue;
    heading += cat(" ", format.name, " |");
    separator += " --- |";
    for (const std::string& name : columns.emplace_back(format.list_exported_ops())) core_op_names.insert(name);
  }
  std::string rows;
  for (const std::string& name : core_op_names) {
    rows += cat("| `", name, "` |");
    for (const vec<std::string>& column : columns) rows += column.contains(name) ? " yes |" : " |";
    rows += '\n';
  }
  return cat(
      "# Ops\n\n`nnx ops --markdown` generates this page from the rule tables. A rule may still decline some types or "
      "attributes.\n\n## Reading\n",
      import_sections,
      "\n## Writing\n\nA core op without a rule is written as simpler ops where it has a decomposition, and refused "
      "otherwise.\n\n",
      heading, "\n", separator, "\n", rows);
}

}  // namespace nnx::cli

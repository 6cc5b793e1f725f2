#pragma once

#include <nnx/formats/common/descriptor.hpp>

/// Finds formats in a list, and checks options against their descriptors.
namespace nnx::detail {

/// The format called `name` or, if that is empty, the format that `path` indicates. Null if there is none.
inline const runtime_format* find_format(format_list formats, std::string_view name,
                                         const std::optional<std::filesystem::path>& path = {}) {
  for (const runtime_format& format : formats) {
    if (format.name == name) return &format;
  }
  if (!name.empty() || !path) return nullptr;
  for (const runtime_format& format : formats) {
    for (const std::string_view extension : split_text(format.extensions, ' ')) {
      if (has_extension(*path, extension)) return &format;
    }
  }
  std::error_code ignored;
  for (const runtime_format& format : formats) {
    if (!format.marker_file.empty() && std::filesystem::exists(*path / format.marker_file, ignored)) return &format;
  }
  return nullptr;
}

inline std::string join_format_names(format_list formats) {
  vec<std::string_view> names;
  for (const runtime_format& format : formats) names.push_back(format.name);
  return join(names, ", ");
}

inline const runtime_format& get_format(format_list formats, std::string_view name) {
  const runtime_format* format = find_format(formats, name);
  if (format == nullptr) fail("there is no format ", quote(name), "; the formats are ", join_format_names(formats));
  return *format;
}

inline const runtime_format& get_source_format(format_list formats, std::string_view name, const source& input) {
  if (!name.empty()) return get_format(formats, name);
  if (const runtime_format* format = find_format(formats, {}, input.path())) return *format;
  std::error_code ignored;
  if (!input.path() || !std::filesystem::is_directory(*input.path(), ignored)) {
    if (const std::string_view cause = detect_unsupported_file_type(input.content()); !cause.empty())
      fail("cannot read ", input.description(), ": ", cause);
  }
  fail("cannot tell the format of ", input.description(), "; name one of ", join_format_names(formats), " with --from");
}

inline const runtime_format& get_target_format(format_list formats, std::string_view name, const destination& output) {
  if (!name.empty()) return get_format(formats, name);
  if (const runtime_format* format = find_format(formats, {}, output.path())) return *format;
  fail("cannot tell the format to write from ", output.path() ? quote(output.path()->native()) : "a byte vector",
       "; name one of ", join_format_names(formats), " with --to");
}

inline bool has_option(const vec<option_spec>& specs, std::string_view name) {
  return std::any_of(specs.begin(), specs.end(), [&](const option_spec& spec) { return spec.name == name; });
}

/// Throws for an option in `values` that `format` does not have. `specs` is `reader_options` or `writer_options`.
inline void check_option_names(format_list formats, const runtime_format& format,
                               vec<option_spec> runtime_format::* specs, const option_values& values) {
  for (const auto& entry : values) {
    if (has_option(format.*specs, entry.first)) continue;
    vec<std::string_view> owners;
    for (const runtime_format& other : formats) {
      if (has_option(other.*specs, entry.first)) owners.push_back(other.name);
    }
    fail("option ", quote(entry.first), " does not apply to ",
         specs == &runtime_format::reader_options ? "reading " : "writing ", format.name,
         owners.empty() ? "" : cat("; it applies to ", join(owners, ", ")));
  }
}

inline stage_list make_read_stages(format_list formats, const runtime_format& format, const read_selection& selection) {
  check_option_names(formats, format, &runtime_format::reader_options, selection.format_options);
  return format.make_read_stages(selection);
}

inline stage_list make_write_stages(format_list formats, const runtime_format& format, const option_values& options) {
  check_option_names(formats, format, &runtime_format::writer_options, options);
  return format.make_write_stages(options);
}

}  // namespace nnx::detail

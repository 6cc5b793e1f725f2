#pragma once

#include <nnx/io/blob.hpp>

/// Recognizes files that are often passed instead of a model. Each `detect_` function returns an error message, or an
/// empty string if it does not recognize the file.
namespace nnx::detail {

/// Detects what a failed download leaves: a Git LFS pointer or an HTML page. It is also safe on raw weights, which
/// never start like these.
inline std::string_view detect_placeholder_file(const blob& content) {
  constexpr size_t max_examined_size = 1024;
  std::string_view text = strip_byte_order_mark(content.text().substr(0, max_examined_size));
  if (text.starts_with("version https://git-lfs")) return "it is a Git LFS pointer; `git lfs pull` fetches the model";
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  const std::string lower_case = to_lower_case(std::string(text));
  if (lower_case.starts_with("<!doctype html") || lower_case.starts_with("<html>") || lower_case.starts_with("<html "))
    return "it is an HTML page; download the raw file";
  return {};
}

/// The Python code that writes a PyTorch model in the form that nnx reads.
inline constexpr std::string_view torch_export_call =
    "torch.export.save(torch.export.export(model.eval(), example_inputs), 'model.pt2')";

/// Detects HDF5, and a `.keras` archive by the name of its first member.
inline std::string_view detect_keras_file(const blob& content) {
  const std::string_view start = content.text().substr(0, 64);
  if (!start.starts_with("\x89HDF") && !(start.starts_with("PK\3\4") && start.contains("metadata.json"))) return {};
  return "it is a Keras file; in Python, keras.saving.load_model(PATH).export(\"saved_model\") writes a SavedModel, "
         "which nnx reads";
}

/// Detects an empty file, a placeholder, UTF-16 text, and the model formats of other frameworks.
inline std::string_view detect_unsupported_file_type(const blob& content) {
  using namespace std::string_view_literals;
  const std::string_view text = content.text();
  if (text.empty()) return "the file is empty";
  static const std::string pickle_message =
      cat("it is a PyTorch pickle, and nnx never unpickles; load it into its model, and then call ", torch_export_call);
  if (const std::string_view message = detect_keras_file(content); !message.empty()) return message;
  if (text.starts_with("PK\3\4"))
    return "it is a zip archive, as PyTorch saves; give it the extension .pt2, or name the format pytorch";
  if (text.starts_with("\x80\x02\x8a\x0a")) return pickle_message;
  // safetensors starts with the 64-bit size of its JSON header, whose upper half is zero, and then that header.
  if (text.size() > 10 && text.substr(4, 6) == "\0\0\0\0{\""sv)
    return "it is a safetensors file, which has weights but no graph; load them into their model, and export that";
  if (has_utf16_byte_order_mark(text)) return "it is text in UTF-16; save it as UTF-8";
  return detect_placeholder_file(content);
}

/// Throws `error` with `message`, the result of a `detect_` function, unless that is empty.
inline void throw_if_detected(std::string_view message) {
  if (!message.empty()) fail(message);
}

}  // namespace nnx::detail

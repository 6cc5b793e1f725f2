#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <nnx/graph/quantization.hpp>
#include <nnx/support/error.hpp>
#include <optional>

namespace nnx {

/// A port whose name or type a conversion had to change.
struct port_change {
  /// The port's name in the source.
  std::string port;
  /// Its name or type in the source.
  std::string from;
  /// Its name or type in the result.
  std::string to;
};

/// What a conversion did that its user should know.
struct report {
  /// The name of the format that was read.
  std::string source_format;
  /// The name of the format that was written.
  std::string target_format;
  /// The number of ops that were read.
  size_t source_ops = 0;
  /// The number of ops that were written.
  size_t target_ops = 0;
  /// The size of the written constants.
  size_t weight_bytes = 0;
  /// The ports whose names the target cannot hold.
  vec<port_change> renamed_ports;
  /// The ports whose element types changed.
  vec<port_change> retyped_ports;
  /// For each op that the target lacks, the number of nodes that were decomposed.
  std::map<std::string, size_t> expanded_ops;
  /// The tensors and ports that kept their name but changed their layout. Each equals the source's, transposed by its
  /// entry.
  std::map<std::string, vec<int64_t>> permutations;
  /// The quantization parameters of each port whose type was changed by quantizing or dequantizing.
  std::map<std::string, quantization> port_scales;
  /// After `quantize_int8`, the SQNR in decibels of the least accurate output on the calibration samples.
  std::optional<double> sqnr;
  /// Messages for the user, without duplicates.
  vec<std::string> notes;
  /// What the source holds and the result does not, each as a noun phrase. A conversion with any cannot replace its
  /// source.
  vec<std::string> dropped_content;
  /// After a verification: the types of the inputs of each comparison.
  vec<std::string> verified_inputs;

  /// Records a decomposed op, which is counted if `is_source_op`. `approximation` says how the result differs, if by
  /// more than rounding.
  void note_expansion(std::string_view op_name, std::string_view approximation, bool is_source_op) {
    if (is_source_op) ++expanded_ops[std::string(op_name)];
    if (!approximation.empty()) note(std::string(approximation));
  }

  /// Adds `content` to `dropped_content` and to `notes`.
  void note_dropped(const std::string& content) {
    if (!dropped_content.contains(content)) dropped_content.push_back(content);
    note("dropped: " + content);
  }

  /// Adds `text` to `notes`, unless it is there.
  void note(std::string text) {
    if (!notes.contains(text)) notes.push_back(std::move(text));
  }
};

/// A node or a port that prevents a conversion.
struct blocker {
  /// The node or port, by its name in the source.
  std::string where;
  /// Why it cannot be converted.
  std::string cause;
};

/// The error for a model that cannot be converted or evaluated. It lists every blocker at once.
class refusal : public error {
 public:
  /// The message is "cannot", `action`, the blockers grouped by cause, and `hint`.
  refusal(std::string_view action, vec<blocker> blockers, std::string_view hint)
      : error(format_message(action, blockers, hint)),
        blockers_(std::make_shared<const vec<blocker>>(std::move(blockers))) {}

  /// The nodes and ports at fault.
  const vec<blocker>& blockers() const { return *blockers_; }

  /// The same refusal, without the last occurrence of `sentence` in its message.
  refusal omit_hint(std::string_view sentence) const {
    std::string message = what();
    if (const size_t offset = message.rfind(sentence); offset != std::string::npos)
      message.erase(offset, sentence.size());
    refusal result = *this;
    static_cast<error&>(result) = error(message);
    return result;
  }

 private:
  static std::string format_message(std::string_view action, const vec<blocker>& blockers, std::string_view hint) {
    std::map<std::string, size_t> index_of_cause;
    vec<std::string> paragraphs;
    for (const blocker& current : blockers) {
      const auto [entry, is_new] = index_of_cause.emplace(current.cause, paragraphs.size());
      if (is_new) paragraphs.push_back("\n  " + current.cause + ":");
      paragraphs[entry->second] += "\n    " + current.where;
    }
    return cat("cannot ", action, ", because of ", count_of(blockers.size(), "blocker"), join(paragraphs, ""), "\n",
               hint);
  }

  std::shared_ptr<const vec<blocker>> blockers_;
};

namespace detail {

inline constexpr std::string_view extraction_hint =
    "To leave these nodes out, cut the graph with --input and --output.";
inline constexpr std::string_view offloading_hint = " To leave them to another runtime, use --offload.";

}  // namespace detail

}  // namespace nnx

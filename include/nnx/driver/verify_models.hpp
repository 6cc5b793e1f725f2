#pragma once

#include <nnx/driver/load.hpp>
#include <nnx/eval/feeds.hpp>
#include <nnx/eval/verify.hpp>

namespace nnx {
namespace detail {

/// Loads two models, pairs their signatures, and compares each pair.
class file_comparison {
 public:
  file_comparison(format_list formats, const source& reference, const source& candidate, const convert_options& options,
                  const permutations_by_name& permutations)
      : formats_(formats),
        reference_(reference),
        candidate_(candidate),
        options_(options),
        permutations_(permutations) {
    const option_values& reader_options = options.selection.format_options;
    if (const auto entry = reader_options.find("signature"); entry != reader_options.end()) key_ = entry->second;
  }

  vec<signature_verdict> run() const {
    read_selection selection = options_.selection;
    vec<core_graph> candidates;
    if (get_source_format(formats_, options_.to, candidate_).stores_signatures)
      candidates = load_signatures(formats_, candidate_, options_.to);
    const auto has_key = [&](const vec<core_graph>& signatures) { return find_signature(signatures, key_) != nullptr; };
    if (candidates.size() > 1 && !is_extracted() && (key_.empty() || has_key(candidates))) {
      selection.format_options.erase("signature");
      const vec<core_graph> references = load_signatures(formats_, reference_, options_.from, selection);
      if (references.size() > 1 && (key_.empty() || has_key(references)))
        return compare_signatures(references, candidates);
    }

    const core_graph reference = load(formats_, reference_, options_.from, options_.selection);
    // The reader's options are for the first model. The second gets only a signature that it has.
    option_values reader_options;
    if (!key_.empty() && has_key(candidates)) reader_options["signature"] = key_;
    core_graph candidate = candidates.size() == 1
                               ? std::move(candidates.front())
                               : load(formats_, candidate_, options_.to, {.format_options = reader_options});
    candidate = align_candidate(std::move(candidate), reference, reader_options);
    return {{std::nullopt, verify(reference, candidate, get_feeds(reference), permutations_)}};
  }

 private:
  bool is_extracted() const { return !options_.selection.inputs.empty() || !options_.selection.outputs.empty(); }

  named_tensors get_feeds(const core_graph& reference) const {
    return options_.feeds.empty() ? named_tensors() : select_feeds(reference, options_.feeds);
  }

  /// A report prefixes the tensors of each signature after the first with its key and a colon.
  permutations_by_name select_permutations(const std::string& key) const {
    permutations_by_name selected;
    for (const auto& [name, permutation] : permutations_) {
      if (name.starts_with(key + ':')) selected[name.substr(key.size() + 1)] = permutation;
    }
    return selected;
  }

  /// Pairs signatures by key. The option "signature" selects one, and feeds without it select the first.
  vec<signature_verdict> compare_signatures(const vec<core_graph>& references,
                                            const vec<core_graph>& candidates) const {
    vec<signature_verdict> verdicts;
    for (const core_graph& reference : references) {
      const std::string& key = reference.info.signature_key;
      const bool is_first = &reference == &references.front();
      const bool is_selected = key_.empty() ? is_first : key == key_;
      if (!is_selected && (!key_.empty() || !options_.feeds.empty())) continue;
      const permutations_by_name permutations = is_first ? permutations_ : select_permutations(key);
      const core_graph* candidate = is_first && key.empty() ? &candidates.front() : find_signature(candidates, key);
      std::optional<verdict> result = verdict{"the second model has no such signature"};
      if (candidate != nullptr) {
        result = is_selected ? verify(reference, *candidate, get_feeds(reference), permutations)
                             : verify_if_evaluable(reference, *candidate, {}, permutations);
      }
      verdicts.push_back({key, std::move(result)});
    }
    return verdicts;
  }

  /// Whether `converted` has the names of `original`, as a writer legalizes them.
  static bool have_matching_names(const vec<port>& original, const vec<port>& converted) {
    return std::ranges::equal(original, converted, [](const port& a, const port& b) {
      return normalize_port_name(a.name) == normalize_port_name(b.name) || b.name == 't' + a.name;
    });
  }

  /// Gives the second model the shapes and the cut of the first, unless it was written with those already.
  core_graph align_candidate(core_graph candidate, const core_graph& reference,
                             const option_values& reader_options) const {
    read_selection selection = options_.selection;
    const bool has_same_ports = have_matching_names(reference.inputs(), candidate.inputs()) &&
                                have_matching_names(reference.outputs(), candidate.outputs());
    if (!is_extracted() || has_same_ports) {
      selection = {.shapes = options_.selection.shapes};
      selection.shapes.erase_if([&](const named_shape& shape) {
        return !std::ranges::contains(candidate.inputs(), shape.name, &port::name);
      });
      if (selection.shapes.empty()) return candidate;
    }
    selection.format_options = reader_options;
    return load(formats_, candidate_, options_.to, selection);
  }

  format_list formats_;
  const source& reference_;
  const source& candidate_;
  const convert_options& options_;
  const permutations_by_name& permutations_;
  /// The value of the option "signature", or an empty string.
  std::string key_;
};

}  // namespace detail

/// Loads two models and compares them with `verify`. Of `options`, it uses `from` and `to` for their formats,
/// `selection` for the first, and `feeds`. The result has several entries if both models have several signatures.
inline vec<signature_verdict> verify_models(format_list formats, const source& reference, const source& candidate,
                                            const convert_options& options = {},
                                            const permutations_by_name& permutations = {}) {
  return detail::translate_exceptions(
      [&] { return detail::file_comparison(formats, reference, candidate, options, permutations).run(); });
}

}  // namespace nnx

#pragma once

#include <nnx/analysis/permutations.hpp>
#include <nnx/eval/compare.hpp>
#include <nnx/eval/dequantized_view.hpp>
#include <nnx/eval/sample_search.hpp>
#include <nnx/eval/weight_tolerance.hpp>

namespace nnx {

/// The result of `verify`.
struct verdict {
  /// Describes the difference. It is empty if the models agree.
  std::string mismatch_message;
  /// The number of outputs that agree.
  size_t compared_output_count = 0;
  /// If a model is quantized or has float16 weights: the accuracy of each tensor that both models have, in order.
  vec<layer_sqnr> layers{};
  /// The types of the inputs of each comparison. If the models differ, they do so on the last.
  vec<std::string> inputs{};

  /// Whether the models agree.
  explicit operator bool() const { return mismatch_message.empty(); }
};

/// The result for one signature of a file.
struct signature_verdict {
  /// The signature's key, if both models have several.
  std::optional<std::string> key;
  /// Absent if nnx cannot evaluate the signature.
  std::optional<verdict> result;
};

/// Functions that compute the outputs of two models, in order, in place of nnx's evaluator. Either may be empty.
struct model_runners {
  /// Runs the reference.
  std::function<named_tensors(const named_tensors& feeds)> reference{};
  /// Runs the candidate.
  std::function<named_tensors(const named_tensors& feeds)> candidate{};
};

/// For each tensor whose layout a conversion changed, the permutation that transposes the source's into the result's.
using permutations_by_name = std::map<std::string, integers>;

namespace detail {

/// Removes the characters that formats replace, so that `conv/1` matches `conv_1`.
inline std::string normalize_port_name(std::string_view name) {
  std::string normalized(name);
  std::erase_if(normalized, [](char character) { return !is_identifier_part(character) || character == '_'; });
  return normalized;
}

/// For each of `ports`, the index of its counterpart in `others`: by name if every name is there, or else by position.
inline integers match_ports(const vec<port>& ports, const vec<port>& others) {
  integers indices;
  for (const port& current : ports)
    indices.push_back(std::ranges::find(others, current.name, &port::name) - others.begin());
  return indices.contains(std::ssize(others)) ? make_index_range(0, std::ssize(ports)) : indices;
}

inline vec<port> get_required_inputs(const core_graph& model) {
  vec<port> inputs = model.inputs();
  inputs.erase_if([](const port& input) { return !!input.initial_value; });
  return inputs;
}

/// Null if the tensor has none, or one of another rank.
inline const integers* find_permutation(const permutations_by_name& permutations, const std::string& name,
                                        int64_t rank) {
  const auto entry = permutations.find(name);
  const bool is_valid = entry != permutations.end() && sort_integers(entry->second) == make_index_range(0, rank);
  return is_valid ? &entry->second : nullptr;
}

inline tensor to_candidate_layout(const named_tensor& reference, const permutations_by_name& permutations) {
  const integers* permutation = find_permutation(permutations, reference.name, reference.content.rank());
  return permutation != nullptr ? kernel::transpose(reference.content.materialize(), *permutation) : reference.content;
}

inline std::string describe_first_divergence(const named_tensors& references, const named_tensors& results,
                                             const permutations_by_name& permutations) {
  std::map<std::string, vec<const tensor*>> results_by_name;
  for (const named_tensor& result : results)
    results_by_name[normalize_port_name(result.name)].push_back(&result.content);
  for (const named_tensor& reference : references) {
    const vec<const tensor*>& matches = results_by_name[normalize_port_name(reference.name)];
    if (matches.size() != 1) continue;
    const tensor expected = to_candidate_layout(reference, permutations);
    // A writer may store a constant under its name in another rank, which is no divergence.
    if (matches[0]->shape() != expected.shape()) continue;
    if (const auto difference = describe_difference(*matches[0], expected))
      return cat("the first tensor that differs is ", quote(reference.name), ": ", *difference, "\n");
  }
  return {};
}

/// The fraction of an output's norm that the model's reduced precision may account for.
inline double get_norm_tolerance(const core_graph& model) {
  constexpr double quantized_tolerance = 0.05;
  constexpr double float16_tolerance = 0.01;
  if (has_quantization(model)) return quantized_tolerance;
  for (const node_id id : model.nodes()) {
    if (model[id].kind == role::constant && model[id].outputs[0].known.element == element_type::f16)
      return float16_tolerance;
  }
  return 0;
}

/// `permutations` does not list every intermediate tensor, so the best match among the common layouts counts.
inline vec<layer_sqnr> compute_layer_sqnrs(const named_tensors& references, const named_tensors& results,
                                           const permutations_by_name& permutations) {
  std::map<std::string, const tensor*> results_by_name;
  for (const named_tensor& result : results) results_by_name[normalize_port_name(result.name)] = &result.content;
  vec<layer_sqnr> layers;
  for (const named_tensor& reference : references) {
    const tensor* actual = results_by_name[normalize_port_name(reference.name)];
    if (actual == nullptr || !is_float(reference.content.element()) || !is_float(actual->element())) continue;
    tensors layouts{to_candidate_layout(reference, permutations).materialize()};
    if (reference.content.rank() > 2) {
      const integers channels_last = get_channels_last_permutation(reference.content.rank());
      layouts.append({kernel::transpose(layouts[0], channels_last),
                      kernel::transpose(layouts[0], invert_permutation(channels_last))});
    }
    std::optional<double> best_sqnr;
    for (const tensor& expected : layouts) {
      if (expected.shape() == actual->shape())
        best_sqnr = std::max(compute_sqnr(*actual, expected), best_sqnr.value_or(-HUGE_VAL));
    }
    if (best_sqnr) layers.push_back({reference.name, *best_sqnr});
  }
  return layers;
}

class model_comparison {
 public:
  model_comparison(const core_graph& reference, const core_graph& candidate, const permutations_by_name& permutations,
                   const model_runners& runners)
      : reference_(reference), candidate_(candidate), permutations_(permutations), runners_(runners) {}

  verdict run(const named_tensors& feeds) const {
    if (inputs_.size() != candidate_inputs_.size() || reference_.outputs().size() != candidate_.outputs().size()) {
      return {cat("one model has ", count_of(inputs_.size(), "input"), " and ",
                  count_of(reference_.outputs().size(), "output"), ", the other ", candidate_inputs_.size(), " and ",
                  candidate_.outputs().size())};
    }
    const vec<port> counterparts = permute(candidate_inputs_, match_ports(inputs_, candidate_inputs_));
    facts input_types;
    for (const port& input : reference_.inputs()) input_types.push_back(reference_[input.value].known);
    for (size_t i = 0; i < inputs_.size(); ++i) {
      fact& type = input_types[std::ranges::find(reference_.inputs(), inputs_[i].value, &port::value) -
                               reference_.inputs().begin()];
      const fact candidate_type = get_type_in_reference_layout(counterparts[i], inputs_[i].name);
      if (!are_compatible({candidate_type.element, type.optional_shape}, candidate_type)) {
        return {cat("the input ", quote(inputs_[i].name), " is ", type.type(), " in one model and ",
                    candidate_type.type(), " in the other")};
      }
      type.refine(candidate_type);
    }
    const auto run_reference = [&](const named_tensors& inputs) {
      return runners_.reference ? runners_.reference(inputs) : evaluate(reference_, inputs);
    };
    report_progress("verify");
    vec<evaluated_sample> samples;
    if (feeds.empty()) {
      samples = sample_search(reference_, input_types, run_reference).run();
    } else {
      samples.push_back({feeds, run_reference(feeds), describe_feeds(feeds)});
    }
    verdict result;
    vec<std::string> descriptions;
    for (const evaluated_sample& sample : samples) {
      descriptions.push_back(sample.description);
      verdict current = compare_outputs(sample, convert_feeds(sample.feeds, counterparts));
      if (!current || descriptions.size() == 1) result = std::move(current);
      if (!result) break;
    }
    result.inputs = std::move(descriptions);
    return result;
  }

 private:
  fact get_type_in_reference_layout(const port& candidate_input, const std::string& reference_name) const {
    fact type = candidate_[candidate_input.value].known;
    if (const integers* permutation =
            type.has_rank() ? find_permutation(permutations_, reference_name, type.rank()) : nullptr)
      type.optional_shape = permute(type.shape(), invert_permutation(*permutation));
    return type;
  }

  /// Gives the reference's feeds the candidate's names, element types and layouts.
  named_tensors convert_feeds(const named_tensors& feeds, const vec<port>& counterparts) const {
    named_tensors converted;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const tensor* feed = find_tensor(feeds, inputs_[i].name);
      if (feed == nullptr) continue;
      const port& input = counterparts[i];
      const bool takes_floats = is_float(candidate_[input.value].known.element);
      const tensor content = candidate_view_.quantize(
          input.value, takes_floats ? reference_view_.dequantize(inputs_[i].value, *feed) : *feed);
      converted.push_back({input.name, to_candidate_layout({inputs_[i].name, content}, permutations_)});
    }
    return converted;
  }

  verdict compare_outputs(const evaluated_sample& sample, const named_tensors& candidate_feeds) const {
    const named_tensors& feeds = sample.feeds;
    const named_tensors& references = sample.outputs;
    const named_tensors results =
        runners_.candidate ? runners_.candidate(candidate_feeds) : evaluate(candidate_, candidate_feeds);
    const bool has_intermediates = !runners_.reference && !runners_.candidate;
    const integers output_indices = match_ports(reference_.outputs(), candidate_.outputs());
    const double norm_tolerance = std::max(
        {get_norm_tolerance(reference_), get_norm_tolerance(candidate_), get_weight_tolerance(reference_, candidate_)});
    vec<layer_sqnr> layers;
    if (norm_tolerance > 0 && has_intermediates) {
      layers = compute_layer_sqnrs(reference_view_.collect_intermediate_tensors(feeds),
                                   candidate_view_.collect_intermediate_tensors(candidate_feeds), permutations_);
    }
    for (size_t i = 0; i < references.size(); ++i) {
      tensor actual = results[output_indices[i]].content;
      tensor expected = to_candidate_layout(references[i], permutations_);
      if (is_float(actual.element()) != is_float(expected.element())) {
        actual = candidate_view_.dequantize(candidate_.outputs()[output_indices[i]].value, actual);
        expected = reference_view_.dequantize(reference_.outputs()[i].value, expected);
      }
      const auto difference = describe_difference(actual, expected, norm_tolerance);
      if (!difference) continue;
      const std::string message = cat("the output ", quote(references[i].name), " differs: ", *difference);
      // Every rounded tensor differs slightly, so the ratios say more than the first difference does.
      if (!layers.empty() || !has_intermediates) return {message, i, layers};
      return {describe_first_divergence(evaluate(reference_, feeds, {.keep_all = true}),
                                        evaluate(candidate_, candidate_feeds, {.keep_all = true}), permutations_) +
                  message,
              i};
    }
    return {{}, references.size(), layers};
  }

  const core_graph& reference_;
  const core_graph& candidate_;
  const permutations_by_name& permutations_;
  const model_runners& runners_;
  vec<port> inputs_ = get_required_inputs(reference_);
  vec<port> candidate_inputs_ = get_required_inputs(candidate_);
  dequantized_view reference_view_{reference_};
  dequantized_view candidate_view_{candidate_};
};

}  // namespace detail

/// Evaluates two models on the same inputs and compares their outputs. `feeds` uses the names of `reference`; if it is
/// empty, seeded inputs are generated, in two sizes if any dimension is dynamic. If an output differs, the result also
/// names the first intermediate tensor that does. `permutations` is that of the report that came with `candidate`.
inline verdict verify(const core_graph& reference, const core_graph& candidate, const named_tensors& feeds = {},
                      const permutations_by_name& permutations = {}, const model_runners& runners = {}) {
  return detail::model_comparison(reference, candidate, permutations, runners).run(feeds);
}

namespace detail {

/// As `verify`, but returns nothing if `reference` itself cannot be evaluated, as with a signature that parses strings.
inline std::optional<verdict> verify_if_evaluable(const core_graph& reference, const core_graph& candidate,
                                                  const named_tensors& feeds,
                                                  const permutations_by_name& permutations) {
  try {
    return verify(reference, candidate, feeds, permutations);
  } catch (const error&) {
    try {
      verify(reference, reference, feeds);
    } catch (const error&) {
      return std::nullopt;
    }
    throw;
  }
}

}  // namespace detail
}  // namespace nnx

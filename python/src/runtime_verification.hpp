#pragma once

#include <nnx/driver/precision.hpp>
#include <nnx/eval/feeds.hpp>
#include <nnx/passes/rename_ports.hpp>

#include "bisection.hpp"

namespace nnx::python {

/// Two models differ.
class verification_error : public error {
 public:
  explicit verification_error(std::string_view message, std::optional<divergence> first = {})
      : error(message), first_(std::make_shared<const std::optional<divergence>>(std::move(first))) {}

  const std::optional<divergence>& get_divergence() const { return *first_; }

 private:
  std::shared_ptr<const std::optional<divergence>> first_;
};

/// Two models agree. `Verification` in nnx/_results.py describes the members.
struct verification {
  size_t output_count = 0;
  vec<std::string> inputs{};
  std::optional<latency_measurement> source_latency{};
  std::optional<latency_measurement> target_latency{};
  vec<std::string> notes{};
};

struct runtime_verification_options {
  runtime_callbacks runtimes;
  /// Where to save the subgraph that differs. Empty for nowhere.
  std::filesystem::path reproducer_directory{};
};

/// Gives feeds the names that their ports have after `selection`.
inline named_tensors rename_feeds(named_tensors feeds, const read_selection& selection) {
  const rename_ports renaming{selection.renames};
  for (named_tensor& feed : feeds) feed.name = renaming.get_new_name(feed.name);
  return feeds;
}

/// Compares a model with its source, each in its own runtime.
class runtime_comparison {
 public:
  /// `options` are those that `target` was converted from `input` with.
  runtime_comparison(const source& input, const convert_options& options, const runtime_model& target,
                     const runtime_verification_options& settings)
      : settings_(&settings),
        source_(settings.runtimes, "the source", get_source_format(compiled::get_formats(), options.from, input), input,
                get_unedited_selection(options.selection)),
        target_(&target),
        reference_(compiled::load(input, options.from, get_unedited_selection(options.selection))) {
    // The runtime has the source without its edits. As outputs, its inputs tell what to feed it after them.
    const auto output_count = std::ssize(reference_.outputs());
    for (const port& tapped : get_required_inputs(reference_))
      reference_.add_output({"source input " + tapped.name, tapped.value});
    convert_options without_renames = options;
    without_renames.selection.renames.clear();
    reference_ = compiled::edit_model(std::move(reference_), without_renames);
    feeds_ = options.feeds.empty() ? make_precision_feeds(reference_, options.precision)
                                   : select_feeds(reference_, options.feeds);
    feeds_ = rename_feeds(std::move(feeds_), options.selection);
    reference_ = compiled::edit_model(std::move(reference_), {.selection = {.renames = options.selection.renames}});

    const vec<port> outputs = reference_.outputs();
    source_feed_graph_ = reference_;
    source_feed_graph_.set_outputs({outputs.begin() + output_count, outputs.end()});
    source_feed_graph_.eliminate_dead_nodes();
    reference_.set_outputs({outputs.begin(), outputs.begin() + output_count});
  }

  /// Throws `verification_error` if the models differ.
  verification run(const permutations_by_name& permutations) {
    const model_runners runners{[this](const named_tensors& feeds) { return run_source(feeds); },
                                [this](const named_tensors& feeds) { return run_target(feeds); }};
    const verdict outcome = verify(reference_, target_->get_graph(), feeds_, permutations, runners);
    if (!outcome) throw_mismatch(outcome);
    verification result{outcome.compared_output_count, outcome.inputs};
    report_progress("measure latency");
    const sample* shared = std::ranges::find_if(samples_, [](const sample& entry) { return entry.source.model; });
    const sample& timed = shared != samples_.end() ? *shared : samples_.front();
    if (timed.source.model != nullptr) result.source_latency = source_.measure_latency(timed.source.feeds);
    result.target_latency = target_->measure_latency(timed.target.feeds);
    for (const sample& entry : samples_) {
      if (entry.source.model == nullptr)
        result.notes.push_back("the source does not take " + entry.description +
                               ", so nnx's evaluator ran in its place");
    }
    if (target_->has_other_signatures())
      result.notes.push_back("only the signature " + quote(target_->get_graph().info.signature_key) + " was compared");
    return result;
  }

 private:
  static constexpr size_t max_listed_node_count = 8;

  /// One set of inputs, as each model takes it.
  struct sample {
    std::string description;
    /// It has no model if the source does not take these shapes.
    model_call source{};
    model_call target{};
  };

  static read_selection get_unedited_selection(const read_selection& selection) {
    return {selection.shapes, selection.inputs, selection.outputs, selection.format_options};
  }

  bool accepts_feeds(const named_tensors& feeds) const {
    try {
      bind_feeds(source_.get_graph(), feeds);
      return true;
    } catch (const error&) {
      return false;
    }
  }

  /// `verify` runs the source on each sample first, and leaves out one whose shapes it has tried already.
  named_tensors run_source(const named_tensors& reference_feeds) {
    const vec<port> inputs = get_required_inputs(source_.get_graph());
    named_tensors feeds = evaluate(source_feed_graph_, reference_feeds);
    for (size_t i = 0; i < feeds.size(); ++i) feeds[i].name = inputs[i].name;
    const sample added{describe_feeds(reference_feeds), {accepts_feeds(feeds) ? &source_ : nullptr, feeds}};
    const named_tensors outputs =
        added.source.model != nullptr ? edit_outputs(source_.run(feeds)) : evaluate(reference_, reference_feeds);
    if (samples_.empty() || samples_.back().description != added.description) samples_.push_back(added);
    return outputs;
  }

  named_tensors edit_outputs(named_tensors outputs) const {
    for (size_t i = 0; i < outputs.size(); ++i) {
      const port& edited = reference_.outputs()[i];
      const element_type element = reference_[edited.value].known.element;
      outputs[i].name = edited.name;
      if (element != source_.get_graph()[source_.get_graph().outputs()[i].value].known.element &&
          is_computable(element))
        outputs[i].content = outputs[i].content.as(element);
    }
    return outputs;
  }

  named_tensors run_target(const named_tensors& feeds) {
    samples_[target_call_count_++].target = {target_, feeds};
    return target_->run(feeds);
  }

  static std::string format_nodes(const vec<std::string>& descriptions) {
    const size_t listed_count = std::min(descriptions.size(), max_listed_node_count);
    const vec<std::string> listed(descriptions.end() - listed_count, descriptions.end());
    return cat(listed_count < descriptions.size() ? "..., " : "", join(listed, ", "));
  }

  [[noreturn]] void throw_mismatch(const verdict& outcome) const {
    if (target_call_count_ == 0) throw verification_error(outcome.mismatch_message);
    const sample& failed = samples_[target_call_count_ - 1];
    std::string message =
        cat("the models differ in their runtimes, on ", failed.description, "\n", outcome.mismatch_message);
    if (failed.source.model == nullptr) throw verification_error(message);
    report_progress("bisect");
    const vec<port>& target_outputs = target_->get_graph().outputs();
    const size_t output_index = outcome.compared_output_count;
    bisection search(failed.source, failed.target, source_.get_graph().outputs()[output_index],
                     target_outputs[match_ports(reference_.outputs(), target_outputs)[output_index]]);
    const std::optional<divergence> first = search.run();
    if (!first) throw verification_error(message + "\nno node is named, since the models agree after nnx has cut them");
    message += cat("\nthe first tensor that differs is ", quote(first->tensor_name), ": ", first->difference,
                   "\n  in the source, it comes from ", format_nodes(first->node_descriptions[0]), "\n  in ",
                   target_->get_description(), ", from ", format_nodes(first->node_descriptions[1]));
    if (const std::filesystem::path& directory = settings_->reproducer_directory; !directory.empty()) {
      try {
        translate_exceptions([&] { search.save_reproducer(directory); });
        message += "\nwrote a reproducer to " + quote(directory.native());
      } catch (const error& cause) {
        message += cat("\nthe reproducer is incomplete: ", cause.what());
      }
    }
    throw verification_error(message, first);
  }

  const runtime_verification_options* settings_;
  runtime_model source_;
  const runtime_model* target_;
  /// The source with its edits.
  core_graph reference_;
  /// For `reference_`. If there are none, `verify` generates them.
  named_tensors feeds_;
  /// Computes the source's inputs from those of `reference_`.
  core_graph source_feed_graph_;
  vec<sample> samples_;
  size_t target_call_count_ = 0;
};

}  // namespace nnx::python

#pragma once

#include <nnx/driver/format_registry.hpp>
#include <nnx/driver/stage_runner.hpp>
#include <nnx/eval/verify.hpp>

#include "../../tools/compiled/formats.hpp"

namespace nnx::python {

using namespace detail;

/// One call of a model file. `Request` in nnx_runtimes/dispatch.py has the same members.
struct runtime_request {
  /// Names the model in errors.
  std::string description;
  std::string_view format_name;
  std::filesystem::path path;
  option_values options;
  named_tensors feeds;
  vec<std::string> output_names;
  bool has_cut_inputs = false;
  bool has_cut_outputs = false;
};

struct latency_measurement {
  std::string runtime_name;
  double seconds = 0;
};

/// The formats' own runtimes. Both functions throw `error` if the runtime is missing or fails.
struct runtime_callbacks {
  std::function<tensors(const runtime_request&)> run_model;
  std::function<latency_measurement(const runtime_request&)> measure_latency;
};

/// A model file that runs in its format's own runtime, whole or in part.
class runtime_model {
 public:
  /// `selection` has only shapes, cuts and reader options. `writer_options` are those that the file was written with.
  runtime_model(const runtime_callbacks& runtimes, const std::string& description, const runtime_format& format,
                const source& input, const read_selection& selection, option_values writer_options = {})
      : runtimes_(&runtimes),
        format_(&format),
        selection_(selection),
        writer_options_(std::move(writer_options)),
        whole_{description, format.name, {}, selection.format_options, {}, {}} {
    whole_.path = input.path().value_or(get_file_path(directory_.path(), "model"));
    if (!input.path()) destination(whole_.path).write([&](sink& out) { input.content().write_to(out); });
    whole_.options.insert(writer_options_.begin(), writer_options_.end());
    // A GraphDef need not declare its shapes. Any other file runs at the shapes that it declares.
    if (format.name != "tensorflow")
      selection_.shapes.erase_if([&](const named_shape& shape) { return !selection.inputs.contains(shape.name); });
    if (cuts_in_runtime()) {
      whole_.has_cut_inputs = !selection.inputs.empty();
      whole_.has_cut_outputs = !selection.outputs.empty();
    } else if (!selection.inputs.empty() || !selection.outputs.empty()) {
      const std::filesystem::path selected_path = get_file_path(directory_.path(), "selected");
      write_subgraph(selection.inputs, selection.outputs, selected_path);
      whole_.path = selected_path;
      whole_.options = writer_options_;
      selection_ = {};
    }
    graph_ = compiled::load(whole_.path, format.name, selection_);
  }

  /// The file as nnx reads it.
  const core_graph& get_graph() const { return graph_; }
  const std::string& get_description() const { return whole_.description; }
  bool can_write_subgraphs() const { return format_->is_writable && selection_.inputs.empty(); }

  /// Only one signature runs.
  bool has_other_signatures() const {
    return format_->stores_signatures && compiled::load_signatures(whole_.path, format_->name, selection_).size() > 1;
  }

  std::filesystem::path get_file_path(const std::filesystem::path& directory, std::string_view stem) const {
    return directory / cat(stem, split_text(format_->extensions, ' ').front());
  }

  /// Returns the outputs of `get_graph()`.
  named_tensors run(const named_tensors& feeds) const {
    const tensors results = runtimes_->run_model(make_request(feeds));
    // A runtime keeps state to itself, so those outputs come from the evaluator.
    const bool has_state = results.size() < graph_.outputs().size();
    named_tensors outputs = has_state ? evaluate(graph_, feeds) : named_tensors(results.size());
    for (size_t i = 0, result_index = 0; i < outputs.size(); ++i) {
      const port& output = graph_.outputs()[i];
      if (is_state_port(output)) continue;
      const tensor& result = results[result_index++];
      // NumPy has no bfloat16.
      const bool is_widened = graph_[output.value].known.element == element_type::bf16;
      outputs[i] = {output.name, is_widened ? result.as(element_type::bf16) : result};
    }
    return outputs;
  }

  latency_measurement measure_latency(const named_tensors& feeds) const {
    return runtimes_->measure_latency(make_request(feeds));
  }

  /// Computes one tensor. The nodes before it run as they do in the whole model, with the runtime's fusions.
  tensor fetch_tensor(const std::string& name, const named_tensors& feeds) const {
    if (!cuts_in_runtime()) return run_subgraph({}, name, feeds, get_file_path(directory_.path(), "subgraph")).result;
    if (std::ranges::contains(graph_.outputs(), name, &port::name)) return *find_tensor(run(feeds), name);
    runtime_request request = make_request(feeds);
    request.output_names = {name};
    request.has_cut_outputs = true;
    return runtimes_->run_model(request).front();
  }

  struct subgraph_call {
    named_tensors feeds;
    tensor result;
  };

  /// Writes the nodes from `input_names` to `output_name` to `path`, and runs that file. `known_tensors` has the values
  /// of `input_names` and of the model's inputs.
  subgraph_call run_subgraph(const vec<std::string>& input_names, const std::string& output_name,
                             const named_tensors& known_tensors, const std::filesystem::path& path) const {
    const report written = write_subgraph(input_names, {output_name}, path);
    const core_graph subgraph = compiled::load_unchecked(path, format_->name);
    runtime_request request{"a part of " + whole_.description, format_->name, path, writer_options_, {},
                            {subgraph.outputs().front().name}};
    for (const port& input : get_required_inputs(subgraph)) {
      const port_change* change = std::ranges::find(written.renamed_ports, input.name, &port_change::to);
      const tensor* feed =
          find_tensor(known_tensors, change != written.renamed_ports.end() ? change->from : input.name);
      if (feed == nullptr) fail("the input ", quote(input.name), " of a part of ", whole_.description, " has no value");
      request.feeds.push_back({input.name, *feed});
    }
    return {request.feeds, runtimes_->run_model(request).front()};
  }

 private:
  /// These runtimes feed and fetch any tensor by name.
  bool cuts_in_runtime() const { return is_one_of(format_->name, "pytorch tensorflow"); }

  runtime_request make_request(const named_tensors& feeds) const {
    runtime_request request = whole_;
    request.feeds = feeds;
    for (const port& output : graph_.outputs()) {
      if (!is_state_port(output)) request.output_names.push_back(output.name);
    }
    return request;
  }

  /// Cuts in the format's own dialect. An import and an export could repair the fault that is being looked for.
  report write_subgraph(const vec<std::string>& input_names, const vec<std::string>& output_names,
                        const std::filesystem::path& path) const {
    read_selection selection = selection_;
    selection.inputs = input_names;
    selection.outputs = output_names;
    stage_list stages = format_->make_read_stages(selection);
    stages.push_back(format_->make_write_stages({}).back());
    report written;
    conversion_state state{whole_.path, path, written};
    run_stages(stages, state);
    return written;
  }

  const runtime_callbacks* runtimes_;
  const runtime_format* format_;
  read_selection selection_;
  option_values writer_options_;
  runtime_request whole_;
  temporary_directory directory_;
  core_graph graph_;
};

}  // namespace nnx::python

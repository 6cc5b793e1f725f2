#pragma once

#include <nnx/analysis/downstream_uses.hpp>
#include <nnx/eval/input_sizes.hpp>
#include <nnx/eval/sample_feeds.hpp>
#include <nnx/ops/indexing.hpp>

/// Chooses seeded inputs on which a model runs.
namespace nnx::detail {

/// The size of the smallest axis that `x` indexes, or 0 if it is no index.
inline int64_t find_index_limit(value x) {
  const auto keeps_values = [](value result) {
    const op& operation = result.producer().op;
    return is_integer(result.element()) &&
           (operation.kind() == op_kind::view || operation.kind() == op_kind::data_movement ||
            operation.kind() == op_kind::concatenation || is_one_of(operation.name(), "cast identity"));
  };
  int64_t limit = 0;
  const auto visit_use = [&](value result, size_t input_index) {
    std::optional<int64_t> axis;
    if (const auto* gather = result.get_producer_as<ops::gather>()) axis = gather->axis;
    if (const auto* gather = result.get_producer_as<ops::gather_elements>()) axis = gather->axis;
    if (const auto* scatter = result.get_producer_as<ops::scatter_elements>()) axis = scatter->axis;
    if (input_index != 1 || !axis || !result.input(0).known().is_static()) return false;
    const int64_t size = result.input(0).size(*axis).value();
    limit = limit == 0 ? size : std::min(limit, size);
    return false;
  };
  if (is_integer(x.element())) reaches_use(x, visit_use, keeps_values);
  return limit;
}

/// Inputs of a model, and its outputs for them.
struct evaluated_sample {
  named_tensors feeds;
  named_tensors outputs;
  /// The type of each feed, and its range if it holds indices.
  std::string description;
};

inline std::string describe_feeds(const named_tensors& feeds, const integers& index_limits = {}) {
  vec<std::string> texts;
  for (const named_tensor& feed : feeds) {
    const int64_t limit = texts.size() < index_limits.size() ? index_limits[texts.size()] : 0;
    texts.push_back(cat(escape_control_characters(feed.name), ": ", fact(feed.content).type(),
                        limit > 0 ? cat(" below ", limit) : ""));
  }
  return texts.empty() ? "none" : join(texts, ", ");
}

/// One line for each of the descriptions of samples.
inline std::string format_verified_inputs(const vec<std::string>& descriptions, std::string_view indent = {}) {
  std::string text;
  for (const std::string& description : descriptions) text += cat(indent, "inputs: ", description, "\n");
  return text;
}

class sample_search {
 public:
  using runner = function_ref<named_tensors(const named_tensors&)>;

  /// `input_types` has an entry for each input of `model`. `run_model` evaluates that.
  sample_search(const core_graph& model, facts input_types, runner run_model)
      : model_(model), input_types_(std::move(input_types)), run_model_(run_model) {}

  /// Returns one sample or, if the inputs have dynamic dimensions, two of different sizes where the model allows that.
  vec<evaluated_sample> run() const {
    // Image models need sizes that they can halve several times, and some work at one size only.
    constexpr std::array<initial_sizes, 4> first_sizes{{{1, 32}, {1, 224}, {1, 256}, {1, 4}}};
    constexpr std::array<initial_sizes, 5> second_sizes{{{2, 48, 16}, {2, 64}, {2, 224}, {2, 256}, {2, 3}}};
    vec<evaluated_sample> samples;
    if (can_solve()) {
      const input_size_solver solver(model_, input_types_);
      add_sample(solver, std::span(first_sizes).first(solver.has_variables() ? first_sizes.size() : 1), samples);
      if (solver.has_variables()) add_sample(solver, second_sizes, samples);
    }
    // The plainest inputs get the last try, and its error is reported.
    if (samples.empty()) samples.push_back(make_sample(input_types_, {}));
    return samples;
  }

 private:
  bool can_solve() const {
    for (size_t i = 0; i < input_types_.size(); ++i) {
      if (!model_.inputs()[i].initial_value && !input_types_[i].has_rank()) return false;
    }
    return true;
  }

  void add_sample(const input_size_solver& solver, std::span<const initial_sizes> starts,
                  vec<evaluated_sample>& samples) const {
    const auto try_run = [&](core_graph& solved) {
      builder build(solved);
      facts types;
      integers index_limits;
      for (size_t i = 0; i < input_types_.size(); ++i) {
        const value input(build, solved.inputs()[i].value);
        types.push_back(input.known());
        if (!model_.inputs()[i].initial_value) index_limits.push_back(find_index_limit(input));
      }
      try {
        evaluated_sample sample = make_sample(types, index_limits);
        if (samples.empty() || sample.description != samples.back().description) samples.push_back(std::move(sample));
        return true;
      } catch (const refusal&) {
        throw;
      } catch (const error&) {
        throw_if_stopped();
        return false;
      }
    };
    for (const initial_sizes& start : starts) {
      if (solver.solve(start, try_run)) return;
    }
  }

  evaluated_sample make_sample(const facts& types, const integers& index_limits) const {
    vec<std::pair<std::string, tensor_type>> inputs;
    for (size_t i = 0; i < types.size(); ++i) {
      if (!model_.inputs()[i].initial_value) inputs.emplace_back(model_.inputs()[i].name, types[i]);
    }
    const named_tensors feeds = make_sample_feeds(inputs, default_dynamic_size, index_limits);
    return {feeds, run_model_(feeds), describe_feeds(feeds, index_limits)};
  }

  const core_graph& model_;
  facts input_types_;
  runner run_model_;
};

}  // namespace nnx::detail

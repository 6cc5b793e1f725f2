#pragma once

#include <nnx/analysis/dim_expression.hpp>
#include <nnx/ir/clone.hpp>
#include <nnx/support/context.hpp>

namespace nnx::detail {

/// The sizes from which a search for valid input shapes starts.
struct initial_sizes {
  /// For a dynamic dimension that first occurs on axis 0.
  int64_t batch_size;
  /// For the first other one.
  int64_t size;
  /// How much larger each further named dimension is.
  int64_t step = 0;
};

/// Finds sizes for the dynamic dimensions of a model's inputs, such that the model runs. A file rarely states how
/// they are related, as that a mask covers the past and the new tokens. So while inference fails, one size is replaced
/// by a combination of the others, if that lets inference get further.
class input_size_solver {
 public:
  /// `input_types` has an entry for each input of `model`, and each that is not state must have a rank.
  input_size_solver(const core_graph& model, facts input_types) : model_(model), input_types_(std::move(input_types)) {
    for (size_t i = 0; i < input_types_.size(); ++i) {
      for (int64_t axis = 0; !model.inputs()[i].initial_value && axis < input_types_[i].rank(); ++axis) {
        const dim& size = input_types_[i].size(axis);
        if (size.is_static() || variables_.contains(size)) continue;
        variables_.push_back(size);
        is_batch_.push_back(axis == 0);
      }
    }
  }

  bool has_variables() const { return !variables_.empty(); }

  /// Calls `try_run` on the model with static input shapes and valid types, until that returns true. Returns whether it
  /// has. Valid types do not rule out an index that is out of range.
  bool solve(const initial_sizes& start, function_ref<bool(core_graph&)> try_run) const {
    constexpr int max_trial_count = 256;
    constexpr int max_run_count = 6;
    int remaining_trials = max_trial_count;
    int remaining_runs = max_run_count;
    trial best = infer_types(make_initial_sizes(start));
    if (best.is_valid && try_run(best.inferred)) return true;
    for (bool has_improved = true; std::exchange(has_improved, false);) {
      for (const auto& [index, size] : list_changes(best)) {
        if (remaining_trials-- == 0) return false;
        throw_if_stopped();
        integers sizes = best.sizes;
        sizes[index] = size;
        trial next = infer_types(sizes);
        if (next.is_valid && try_run(next.inferred)) return true;
        if (next.is_valid && --remaining_runs == 0) return false;
        has_improved = !best.is_valid && (next.is_valid || (next.inferred.size() > best.inferred.size() &&
                                                            next.failed_source != best.failed_source));
        if (!has_improved) continue;
        best = std::move(next);
        break;
      }
    }
    return false;
  }

 private:
  struct trial {
    integers sizes;
    /// The nodes up to the one that has failed.
    core_graph inferred{};
    source_location_ptr failed_source{};
    bool is_valid = false;
  };

  integers make_initial_sizes(const initial_sizes& start) const {
    integers sizes;
    vec<named_size> symbols;
    int64_t next_size = start.size;
    for (size_t i = 0; i < variables_.size(); ++i) {
      sizes.push_back(is_batch_[i] ? start.batch_size : start.size);
      if (!is_identifier(variables_[i].get_label())) continue;
      if (!is_batch_[i]) sizes.back() = std::exchange(next_size, next_size + start.step);
      symbols.push_back({variables_[i].get_label(), sizes.back()});
    }
    for (size_t i = 0; i < variables_.size(); ++i)
      sizes[i] = evaluate_dim_label(variables_[i].get_label(), symbols).value_or(sizes[i]);
    return sizes;
  }

  trial infer_types(const integers& sizes) const {
    trial result{sizes};
    builder build(result.inferred);
    values inputs;
    for (size_t i = 0; i < input_types_.size(); ++i) {
      fact type = input_types_[i];
      for (int64_t axis = 0; type.has_rank() && axis < type.rank(); ++axis) {
        const size_t index = std::ranges::find(variables_, type.size(axis)) - variables_.begin();
        if (index < sizes.size()) (*type.optional_shape)[axis] = sizes[index];
      }
      inputs.push_back(build.input(model_.inputs()[i].name, type));
    }
    try {
      clone_into(build, model_, inputs, {.keep_names = false});
      result.is_valid = true;
    } catch (const error&) {
      result.failed_source = build.source;
    }
    return result;
  }

  /// Pairs of a variable's index and a size to try. The sums of two other lengths come first.
  vec<std::pair<size_t, int64_t>> list_changes(const trial& failed) const {
    vec<std::pair<size_t, int64_t>> changes;
    integers lengths;
    for (size_t i = 0; i < variables_.size(); ++i) {
      // One length may be the variable's own, and two more are needed for a sum.
      if (!is_batch_[i] && std::ranges::count(lengths, failed.sizes[i]) < 3) lengths.push_back(failed.sizes[i]);
    }
    for (size_t i = 0; i < variables_.size(); ++i) {
      if (is_batch_[i]) continue;
      integers others = lengths;
      others.erase(std::ranges::find(others, failed.sizes[i]));
      for (size_t a = 0; a < others.size(); ++a) {
        for (size_t b = 0; b < a; ++b) {
          if (!changes.contains({i, others[a] + others[b]})) changes.emplace_back(i, others[a] + others[b]);
        }
      }
    }
    for (const int64_t size : failed.is_valid ? integers() : list_candidates(failed)) {
      for (size_t i = 0; i < variables_.size(); ++i) {
        if (size != failed.sizes[i]) changes.emplace_back(i, size);
      }
    }
    return changes;
  }

  /// The size 1 comes last, since it can hide a mismatch by broadcasting.
  integers list_candidates(const trial& failed) const {
    constexpr int64_t max_size = 1 << 16;
    integers candidates;
    const auto add_candidate = [&](int64_t size) {
      if (size > 1 && size <= max_size && !candidates.contains(size)) candidates.push_back(size);
    };
    for (const int64_t size : failed.sizes) {
      for (const int64_t related : {size, size + 1, size - 1, size * 2, size / 2}) add_candidate(related);
    }
    for (const node_id id : model_.ops()) {
      if (model_[id].source != failed.failed_source) continue;
      for (const value_id input : model_[id].inputs) {
        for (const dim& size : input ? model_[input].known.optional_shape.value_or(dims()) : dims()) {
          if (size.is_static()) add_candidate(size.value());
        }
      }
    }
    candidates.push_back(1);
    return candidates;
  }

  const core_graph& model_;
  facts input_types_;
  dims variables_;
  vec<bool> is_batch_;
};

}  // namespace nnx::detail

#pragma once

#include <algorithm>
#include <nnx/graph/name_index.hpp>
#include <nnx/graph/report.hpp>
#include <nnx/ir/clone.hpp>
#include <nnx/support/function_ref.hpp>
#include <optional>
#include <string>

/// Finds out whether static input shapes remove blockers, by exporting the graph again with sample sizes.
namespace nnx::detail {

/// Erases each `static_shape_remedy` from `cause`, and returns whether there was any.
inline bool erase_shape_remedy(std::string& cause) {
  const size_t original_size = cause.size();
  while (cause.contains(static_shape_remedy)) cause.erase(cause.find(static_shape_remedy), static_shape_remedy.size());
  return cause.size() != original_size;
}

class shape_probe {
 public:
  /// `list_blockers` exports a graph.
  shape_probe(const core_graph& model, function_ref<vec<blocker>(core_graph&)> list_blockers)
      : model_(model), list_blockers_(list_blockers) {
    for (const port& input : model.inputs()) {
      const fact& type = model[input.value].known;
      if (!type.is_tensor()) continue;
      if (!type.has_rank()) unranked_inputs_.push_back(quote(input.name));
      for (const dim& size : type.optional_shape.value_or(dims())) {
        if (size.is_static() || dynamic_dims_.contains(size)) continue;
        dynamic_dims_.push_back(size);
        if (size == type.size(0)) leading_dims_.push_back(size);
      }
    }
  }

  /// Returns a line that names the input dimensions to fix, or an empty string if that removes none of `blockers`.
  /// Appends the blockers that appear only once those are fixed. `blames_shapes` says whether a rule has declined a
  /// dynamic shape, which decides if the graph cannot be sampled.
  std::string make_hint(vec<blocker>& blockers, bool blames_shapes) {
    if (!unranked_inputs_.empty())
      return blames_shapes ? cat("Give the shape of ", join(unranked_inputs_, " and "), " with --shape.\n") : "";
    if (dynamic_dims_.empty()) return {};
    const std::optional<vec<blocker>> remaining = find_valid_sample();
    if (!remaining) return blames_shapes ? cat("It may help to ", describe_remedy(dynamic_dims_)) : "";
    const name_pool original_locations = get_locations(blockers);
    const name_pool remaining_locations = get_locations(*remaining);
    const auto removed_count = std::ranges::count_if(
        blockers, [&](const blocker& current) { return !remaining_locations.contains(get_location(current)); });
    if (removed_count == 0) return {};
    for (const blocker& current : *remaining) {
      if (!original_locations.contains(get_location(current))) blockers.push_back(current);
    }
    return cat(remaining->empty() ? "To convert the model" : cat("To remove ", removed_count, " of these blockers"),
               ", ", describe_remedy(find_required_dims(remaining->size())));
  }

 private:
  /// The location without a port's type, which has the sample sizes.
  static std::string get_location(const blocker& current) {
    return current.where.substr(0, current.where.rfind("': "));
  }

  static name_pool get_locations(const vec<blocker>& blockers) {
    name_pool locations;
    for (const blocker& current : blockers) locations.reserve(get_location(current));
    return locations;
  }

  /// The blockers with `fixed_dims` at the sample size, or nothing if the graph is invalid with that size.
  std::optional<vec<blocker>> export_sample(const dims& fixed_dims) const {
    constexpr int64_t max_batch_size = 2;
    facts inputs;
    for (const port& input : model_.inputs()) {
      std::optional<dims>& shape = inputs.push_back(model_[input.value].known).optional_shape;
      if (!shape) continue;
      for (dim& size : *shape) {
        if (fixed_dims.contains(size))
          size = leading_dims_.contains(size) ? std::min(sample_size_, max_batch_size) : sample_size_;
      }
    }
    try {
      core_graph sample = specialize_graph(model_, inputs, {});
      return list_blockers_(sample);
    } catch (const error&) {
      return std::nullopt;
    }
  }

  /// Sets `sample_size_`, and returns the blockers that remain with all dimensions fixed.
  std::optional<vec<blocker>> find_valid_sample() {
    for (const int64_t size : {64, 224, 1}) {
      sample_size_ = size;
      if (auto remaining = export_sample(dynamic_dims_)) return remaining;
    }
    return std::nullopt;
  }

  /// The dimensions that cannot stay dynamic without more than `blocker_count` blockers.
  dims find_required_dims(size_t blocker_count) const {
    // Each trial exports the whole graph.
    constexpr size_t max_trial_count = 16;
    dims required_dims = dynamic_dims_;
    for (size_t i = 0; i < std::min(dynamic_dims_.size(), max_trial_count) && required_dims.size() > 1; ++i) {
      dims candidate = required_dims;
      candidate.erase_if([&](const dim& size) { return size == dynamic_dims_[i]; });
      const std::optional<vec<blocker>> remaining = export_sample(candidate);
      if (remaining && remaining->size() <= blocker_count) required_dims = std::move(candidate);
    }
    return required_dims;
  }

  std::string describe_remedy(const dims& required_dims) const {
    vec<std::string> inputs;
    for (const port& input : model_.inputs()) {
      const dims shape = model_[input.value].known.optional_shape.value_or(dims());
      vec<std::string> axes;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (!required_dims.contains(shape[axis])) continue;
        axes.push_back(cat("axis ", axis, shape[axis].get_label().empty() ? "" : cat(" (", shape[axis], ")")));
      }
      if (!axes.empty()) inputs.push_back(cat(join(axes, " and "), " of the input ", quote(input.name)));
    }
    return cat("use --shape to fix ", join(inputs, ", and "), ".\n");
  }

  const core_graph& model_;
  function_ref<vec<blocker>(core_graph&)> list_blockers_;
  vec<std::string> unranked_inputs_;
  /// The distinct dynamic dimensions of the inputs, and those among them that are typically a batch size.
  dims dynamic_dims_;
  dims leading_dims_;
  int64_t sample_size_ = 1;
};

}  // namespace nnx::detail

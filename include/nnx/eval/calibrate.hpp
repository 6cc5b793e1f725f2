#pragma once

#include <nnx/analysis/quantization.hpp>
#include <nnx/eval/evaluate.hpp>
#include <nnx/eval/feeds.hpp>

/// Turns calibration data into the feeds of a model.
namespace nnx::detail {

/// Splits one port's samples into one tensor for each evaluation.
inline tensors split_into_batches(const std::string& name, const tensor_type& port_type, const tensor& samples) {
  if (samples.is_sequence()) return samples.items();  // samples of different shapes
  const bool is_stacked = port_type.has_rank() && samples.rank() == port_type.rank() + 1;
  const bool has_static_batch = port_type.has_rank() && port_type.rank() > 0 && port_type.size(0).is_static();
  const int64_t batch_size = !is_stacked && has_static_batch ? port_type.size(0).value() : 1;
  if (samples.rank() == 0 || samples.shape()[0] == 0 || batch_size < 1 || samples.shape()[0] % batch_size != 0)
    fail("the samples of ", quote(name), " are ", samples.shape(), ", which is no whole number of ", port_type);
  tensors batches;
  for (int64_t first = 0; first < samples.shape()[0]; first += batch_size) {
    const tensor rows = samples.slice_rows(first, batch_size);
    batches.push_back(is_stacked ? rows.with_shape({samples.shape().begin() + 1, samples.shape().end()}) : rows);
  }
  return batches;
}

/// The feeds of each evaluation, in the element types of the ports.
inline vec<named_tensors> make_calibration_feeds(const core_graph& model, const named_tensors& samples) {
  const named_tensors arrays = select_feeds(model, samples);
  vec<named_tensors> feeds;
  for (const named_tensor& array : arrays) {
    const port& input = *std::ranges::find(model.inputs(), array.name, &port::name);
    const tensors batches = split_into_batches(input.name, model[input.value].known, array.content);
    if (!feeds.empty() && feeds.size() != batches.size()) {
      fail("the calibration data has ", batches.size(), " samples of ", quote(input.name), ", but ", feeds.size(),
           " of ", quote(arrays[0].name));
    }
    feeds.resize(batches.size());
    for (size_t i = 0; i < batches.size(); ++i) feeds[i].push_back({input.name, batches[i]});
  }
  return feeds;
}

inline tensor transpose_stacked_samples(const tensor& samples, integers permutation) {
  if (samples.is_sequence()) {
    tensors items = samples.items();
    for (tensor& item : items) item = transpose_stacked_samples(item, permutation);
    return tensor::sequence(samples.element(), std::move(items));
  }
  const bool is_stacked_on_new_axis = samples.rank() == std::ssize(permutation) + 1;
  if (is_stacked_on_new_axis) {
    for (int64_t& axis : permutation) ++axis;
    permutation.insert(permutation.begin(), 0);
  }
  return samples.rank() == std::ssize(permutation) ? kernel::transpose(samples.materialize(), permutation) : samples;
}

/// Returns the samples of each input in its current layout, which `set_layouts` may have changed.
inline named_tensors transpose_samples(const core_graph& model, const named_tensors& arrays) {
  named_tensors samples = select_feeds(model, arrays);
  for (named_tensor& array : samples) {
    const auto entry = model.info.permutations.find(array.name);
    if (entry == model.info.permutations.end()) continue;
    array.content = transpose_stacked_samples(array.content, entry->second);
  }
  return samples;
}

}  // namespace nnx::detail

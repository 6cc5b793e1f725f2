#pragma once

#include <nnx/formats/tensorflow/read/trace.hpp>

namespace nnx::formats::tensorflow {

/// TensorFlow expresses a dilated convolution as an undilated one between SpaceToBatchND and BatchToSpaceND. If
/// `batch_to_space` ends that pattern, this adds the dilated convolution and returns its result. Otherwise it returns
/// an absent value.
inline value_id try_trace_dilated_convolution(graph_trace& trace, const trace_step& batch_to_space) {
  const auto is_produced_by = [&](value_id id, std::string_view op_names) {
    return is_one_of(trace[id].op.name, op_names) && trace[id].region == batch_to_space.region;
  };
  const auto get_integers = [&](value_id id) {
    const tensor constant = trace.get_constant(id);
    return constant ? constant.to_vector<int64_t>() : integers();
  };
  // Matches backwards: an optional bias, and the convolution. A 1-D convolution is between ExpandDims and Squeeze.
  value_ids chain;
  value_id chain_input = batch_to_space.inputs[0];
  const auto match = [&](std::string_view op_names) {
    if (!is_produced_by(chain_input, op_names)) return false;
    chain_input = trace[chain.push_back(chain_input)].inputs[0];
    return true;
  };
  const bool has_bias = match("BiasAdd");
  const bool is_1d = match("Squeeze");
  if (!match("Conv2D Conv3D DepthwiseConv2dNative")) return {};
  const value_id convolution = chain.back();
  if ((is_1d && !match("ExpandDims")) || !is_produced_by(chain_input, "SpaceToBatchND")) return {};

  const trace_step& space_to_batch = trace[chain_input];
  const op& convolution_op = trace[convolution].op;
  integers dilations = get_integers(space_to_batch.inputs[1]);
  if (dilations.empty() || dilations != get_integers(batch_to_space.inputs[1]) ||
      convolution_op.get_string("padding", "") != "VALID" || !all_equal(convolution_op.get_ints("strides"), 1) ||
      !all_equal(convolution_op.get_ints("dilations"), 1))
    return {};
  for (const value_id link : chain) {
    if (trace[link].op.get_string("data_format", "").starts_with("NC")) return {};
  }
  if (is_1d) {
    const integers inserted_axes = get_integers(trace[chain.back()].inputs[1]);
    const op& squeeze = trace[chain[has_bias ? 1 : 0]].op;
    if ((inserted_axes != integers{1} && inserted_axes != integers{-3}) ||
        squeeze.get_ints("squeeze_dims") != inserted_axes)
      return {};
    dilations.insert(dilations.begin(), 1);
  }
  // The batch axis and the channel axis.
  dilations.insert(dilations.begin(), 1);
  dilations.push_back(1);
  if (dilations.size() != convolution_op.get_ints("strides").size()) return {};

  // With a stride of 1, cropping the result equals padding the input less.
  const value_id spatial_pads =
      trace.add_derived_op(batch_to_space, "Sub", {space_to_batch.inputs[2], batch_to_space.inputs[2]});
  // Padding that matrix adds rows of zeros for the batch axis and the channel axis.
  const value_id extra_rows = trace.add_constant(batch_to_space.region, tensor::of<int32_t>({2, 2}, {1, 1, 0, 0}));
  const value_id pads = trace.add_derived_op(batch_to_space, "Pad", {spatial_pads, extra_rows});
  value_id result = trace.add_derived_op(batch_to_space, "Pad", {space_to_batch.inputs[0], pads});
  for (; !chain.empty(); chain.pop_back()) {
    trace_step copy = trace[chain.back()];
    copy.name = chain.size() == 1 ? batch_to_space.name : std::string();
    copy.inputs[0] = result;
    if (chain.back() == convolution) copy.op.set_attribute("dilations").list.emplace_back().i = dilations;
    result = trace.add(std::move(copy));
  }
  return result;
}

}  // namespace nnx::formats::tensorflow

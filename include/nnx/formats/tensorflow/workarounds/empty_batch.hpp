#pragma once

#include <nnx/analysis/permutations.hpp>
#include <nnx/ir/clone.hpp>
#include <nnx/ops/activation.hpp>
#include <nnx/ops/convolution.hpp>
#include <nnx/ops/matmul.hpp>
#include <nnx/ops/reduction.hpp>
#include <nnx/ops/slicing.hpp>
#include <unordered_map>

namespace nnx::formats::tensorflow {

/// For an empty batch, oneDNN's convolutions return the shape of their input. This pass pads an empty batch to one
/// sample before each region of convolutions and other per-sample ops, and slices it off afterwards. Neither op copies
/// a non-empty batch, and no op is inserted between those that Grappler fuses.
class empty_batch_padder {
 public:
  explicit empty_batch_padder(core_graph& scope) : scope_(scope), builder_(scope) {}

  void run() {
    const node_id node_count = scope_.size();
    for (node_id id = 0; id < node_count; ++id) {
      if (scope_[id].kind != role::op) continue;
      const node_call node(builder_, id);
      if (is_convolution(node) && node[0].size(0) == 0) compute_on_one_sample(node);
      if (starts_region(node) || continues_region(node)) compute_on_padded_batch(node);
    }
    if (scope_.size() > node_count) scope_.eliminate_dead_nodes();
  }

 private:
  struct padded_value {
    value content;
    value original_batch_size;
  };

  static bool is_convolution(const node_call& node) {
    const auto* layer = node.as<ops::channels_last>();
    return layer != nullptr && layer->inner.as<ops::conv>() != nullptr;
  }

  static bool starts_region(const node_call& node) { return is_convolution(node) && !node[0].size(0).is_static(); }

  /// For a batch whose size is statically 0.
  void compute_on_one_sample(const node_call& node) {
    builder_.source = node.node().source;
    values inputs = node.inputs();
    inputs[0] = make_expand(make_scalar_like(node[0], 0), {1, make_shape(node[0], 1)});
    scope_.replace_uses(node.output().id(), make_slice(make(node.node().op, inputs), 0, 0, 0).id());
  }

  /// Whether every input may have the batch axis, and not only the first.
  static bool batches_all_inputs(const node_call& node) {
    const auto* concat = node.as<ops::concat>();
    return node.node().op.kind() == op_kind::elementwise || (concat != nullptr && concat->axis != 0);
  }

  /// Whether an op computes each sample of its first input independently.
  static bool is_per_sample(const node_call& node) {
    if (const auto* layer = node.as<ops::channels_last>())
      return is_one_of(layer->inner.name(), "conv max_pool average_pool");
    if (const auto* reduce = node.as<ops::reduce>()) return !reduce->axes.contains(0);
    if (const auto* transpose = node.as<ops::transpose>()) return transpose->permutation[0] == 0;
    if (const auto* matmul = node.as<ops::matmul>())
      return node[0].rank() > 2 && !matmul->transpose_a && node[1].is_constant() && node[1].rank() == 2;
    if (node.as<ops::pad>() == nullptr || !node[1].is_constant()) return false;
    const integers pads = node[1].to_integers();
    return pads[0] == 0 && pads[node[0].rank()] == 0;
  }

  static bool has_same_batch(value x, value y) {
    return x && x.known().has_rank() && x.rank() == y.rank() && x.size(0) == y.size(0);
  }

  bool continues_region(const node_call& node) const {
    const values inputs = node.inputs();
    const auto is_padded = [&](const value& x) { return padded_values_.contains(x.id().key()); };
    if (std::ranges::none_of(inputs, is_padded) || node.node().outputs.size() != 1) return false;
    const value y = node.output();
    if (!is_float(y.element()) || !y.known().has_rank()) return false;
    if (!batches_all_inputs(node)) return is_padded(node[0]) && is_per_sample(node);
    const auto is_broadcast = [&](const value& x) {
      return node.as<ops::concat>() == nullptr && x.known().has_rank() && (x.rank() < y.rank() || x.size(0) == 1);
    };
    return std::ranges::all_of(inputs, [&](const value& x) { return !x || has_same_batch(x, y) || is_broadcast(x); });
  }

  const padded_value& get_padded(value x) {
    padded_value& padded = padded_values_[x.id().key()];
    if (padded.content) return padded;
    const value batch_size = make_dim(x, 0);
    vec<size_segment> pads(2 * x.rank(), 0);
    pads[x.rank()] = ops::max(1 - batch_size, 0.0);
    // oneDNN would fuse a pad of zeros into the convolution, and ignore its batch axis.
    const values inputs{x, make_size_list(builder_, pads), make_scalar_like(x, 1)};
    return padded = {builder_.add_typed(ops::pad{}, inputs, {x.known().type()})[0], batch_size};
  }

  void compute_on_padded_batch(const node_call& node) {
    builder_.source = node.node().source;
    const value y = node.output();
    values inputs = node.inputs();
    value batch_size;
    for (value& x : std::span(inputs).first(batches_all_inputs(node) ? inputs.size() : 1)) {
      if (batches_all_inputs(node) && !has_same_batch(x, y)) continue;
      const padded_value& padded = get_padded(x);
      x = padded.content;
      batch_size = padded.original_batch_size;
    }
    const value result = builder_.add_typed(node.node().op, inputs, {y.known().type()})[0];
    name_if_unnamed(result, std::exchange(scope_[y.id()].name, {}));
    const value unpadded = builder_.add_typed(ops::slice{{0}, {1}}, {result, builder_.make_i64_list({0}), batch_size},
                                              {y.known().type()})[0];
    padded_values_[unpadded.id().key()] = {result, batch_size};
    scope_.replace_uses(y.id(), unpadded.id());
  }

  core_graph& scope_;
  builder builder_;
  std::unordered_map<std::uint64_t, padded_value> padded_values_;
};

}  // namespace nnx::formats::tensorflow

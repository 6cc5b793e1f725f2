#pragma once

#include <nnx/analysis/permutations.hpp>
#include <nnx/eval/lazy_folding.hpp>
#include <nnx/ops/convolution.hpp>
#include <nnx/ops/indexing.hpp>
#include <nnx/ops/slicing.hpp>
#include <nnx/passes/rule_helpers.hpp>
#include <unordered_map>

/// The implementation of `fold_shuffles`.
namespace nnx::detail {

/// The size of axis 1, if that is static and `x` has the type and rank of a convolution's input. Otherwise 0.
inline int64_t get_static_channel_count(value x) {
  const bool is_image = x && x.known().is_tensor() && is_float(x.element()) && x.known().has_rank() && x.rank() > 2;
  return is_image && x.size(1).is_static() ? x.size(1).value() : 0;
}

/// Splits the channel axis into axes of the sizes `factors`, transposes them by `permutation`, and merges them again.
struct channel_shuffle {
  integers factors;
  integers permutation;
};

/// Matches `y = view(transpose(view(x)))` that moves only channels.
inline std::optional<channel_shuffle> match_channel_shuffle(value y) {
  const auto* transpose = is_view(y) ? get_single_use_producer<ops::transpose>(y.input(0)) : nullptr;
  if (transpose == nullptr) return std::nullopt;
  const value split = y.input(0).input(0);
  const int64_t channel_count = get_static_channel_count(y);
  if (!has_one_use(split) || !is_view(split) || !split.known().has_rank() || channel_count == 0 ||
      !rules::has_same_shape(split.input(0), y))
    return std::nullopt;
  int64_t first_axis = 0;
  for (dim batch = 1; first_axis < split.rank() && batch != y.size(0); ++first_axis)
    batch = batch * split.size(first_axis);
  channel_shuffle shuffle;
  integers expected_permutation = make_index_range(0, split.rank());
  for (int64_t axis = first_axis; axis < split.rank() && product(shuffle.factors) < channel_count; ++axis) {
    if (!split.size(axis).is_static()) return std::nullopt;
    shuffle.factors.push_back(split.size(axis).value());
    expected_permutation[axis] = transpose->permutation[axis];
    shuffle.permutation.push_back(transpose->permutation[axis] - first_axis);
  }
  if (product(shuffle.factors) != channel_count || expected_permutation != transpose->permutation) return std::nullopt;
  return shuffle;
}

/// Tracks each channel from its producer to the convolutions that read it, and rebuilds those without the shuffles.
class shuffle_rewriter {
 public:
  explicit shuffle_rewriter(core_graph& scope) : scope_(scope), builder_(scope), shuffle_roles_(scope.size()) {}

  /// Returns whether the graph changed.
  bool run() {
    if (!find_shuffles()) return false;
    const vec<bool> requires_channel_order = find_order_dependent_nodes();
    vec<std::pair<value, value>> replacements;
    try {
      for (const node_id id : scope_.ops()) {
        const node_call node(builder_, id);
        builder_.source = node.node().source;
        if (can_absorb_shuffle(node) && has_channel_map(node[0]))
          replacements.emplace_back(node.output(), rebuild_convolution(node));
        if (!requires_channel_order[id] && is_channelwise(node)) propagate_channel_maps(node);
      }
    } catch (const unsupported&) {
      replacements.clear();
    }
    for (const auto& [original, replacement] : replacements) {
      name_if_unnamed(replacement, scope_[original.id()].name);
      scope_.replace_uses(original.id(), replacement.id());
    }
    scope_.eliminate_dead_nodes();
    return !replacements.empty();
  }

 private:
  /// A shuffle is two `inner` nodes, a view and a transpose, followed by the view that is its `result`.
  enum class shuffle_role : std::uint8_t { none, inner, result };

  /// With more ranges, the slices would cost more than the shuffles.
  static constexpr size_t max_range_count = 10;
  /// XNNPACK leaves a concatenation of more inputs to TFLite's interpreter.
  static constexpr size_t max_concat_input_count = 5;

  /// For each channel of a value, its index in `channels_`.
  using channel_map = integers;

  bool find_shuffles() {
    bool found = false;
    for (const node_id id : scope_.ops()) {
      const value y(builder_, {id, 0});
      if (!match_channel_shuffle(y)) continue;
      shuffle_roles_[y.input(0).id().node] = shuffle_roles_[y.input(0).input(0).id().node] = shuffle_role::inner;
      shuffle_roles_[id] = shuffle_role::result;
      found = true;
    }
    return found;
  }

  /// For each node, whether a consumer requires its channels in their original order.
  vec<bool> find_order_dependent_nodes() {
    vec<bool> requires_channel_order(scope_.size());
    for (const port& output : scope_.outputs()) requires_channel_order[output.value.node] = true;
    for (node_id id = scope_.size(); id-- > 0;) {
      if (scope_[id].kind != role::op) continue;
      const node_call node(builder_, id);
      if (can_absorb_shuffle(node) || (!requires_channel_order[id] && is_channelwise(node))) continue;
      for (const value_id input : node.node().inputs) {
        if (input) requires_channel_order[input.node] = true;
      }
    }
    return requires_channel_order;
  }

  /// Shared weights do not qualify, because they would be stored twice.
  static bool has_permutable_weights(const node_call& conv) {
    const value weights = conv[1];
    const value bias = conv[2];
    return weights.is_constant() && has_one_use(weights) && (!bias || bias.is_constant());
  }

  static bool can_absorb_shuffle(const node_call& node) {
    const auto* conv = node.as<ops::conv>();
    return conv != nullptr && conv->groups == 1 && get_static_channel_count(node[0]) > 0 &&
           has_permutable_weights(node);
  }

  /// Whether each output channel depends on one channel of one input.
  bool is_channelwise(const node_call& node) const {
    const value x = node[0];
    const value y = node.output();
    if (shuffle_roles_[y.id().node] != shuffle_role::none) return true;
    const int64_t channel_count = get_static_channel_count(x);
    if (channel_count == 0) return false;
    if (const auto* split = node.as<ops::split>()) return split->axis == 1;
    if (node.node().outputs.size() != 1 || get_static_channel_count(y) == 0) return false;
    if (const auto* concat = node.as<ops::concat>()) {
      const auto has_static_channels = [](value input) { return get_static_channel_count(input) > 0; };
      return concat->axis == 1 && std::ranges::all_of(node.inputs(), has_static_channels);
    }
    if (const auto* conv = node.as<ops::conv>()) {
      const bool is_depthwise = conv->groups == channel_count && get_static_channel_count(y) == channel_count;
      return is_depthwise && has_permutable_weights(node);
    }
    if (const auto* slice = node.as<ops::slice>()) {
      dims shape = x.shape();
      shape[1] = y.size(1);
      return shape == y.shape() && all_equal(slice->steps, 1) && node[1].is_constant() && node[2].is_constant();
    }
    return node.node().op.kind() == op_kind::elementwise && rules::has_same_shape(x, y) &&
           std::ranges::all_of(node.inputs(1), [](value input) { return !input || input.get_scalar(); });
  }

  bool has_channel_map(value x) const { return x && channel_maps_.contains(x.id().key()); }

  void set_channel_map(value x, channel_map map) {
    total_map_size_ += std::ssize(map);
    check_list_length(total_map_size_);
    channel_maps_[x.id().key()] = std::move(map);
  }

  /// If `x` has no map, its channels are appended to `channels_`.
  channel_map get_channel_map(value x) {
    if (has_channel_map(x)) return channel_maps_.at(x.id().key());
    const int64_t first = std::ssize(channels_);
    const int64_t channel_count = get_static_channel_count(x);
    total_map_size_ += channel_count;
    check_list_length(total_map_size_);
    for (int64_t index = 0; index < channel_count; ++index) channels_.emplace_back(x, index);
    return make_index_range(first, std::ssize(channels_));
  }

  channel_map concatenate_channel_maps(const call& concat) {
    channel_map map;
    for (const value& input : concat.inputs()) {
      map.append(get_channel_map(input));
      check_list_length(std::ssize(map));
    }
    return map;
  }

  void propagate_channel_maps(const node_call& node) {
    const value y = node.output();
    const shuffle_role node_role = shuffle_roles_[y.id().node];
    if (node_role == shuffle_role::result) return set_channel_map(y, shuffle_channel_map(y));
    const bool has_mapped_input = std::ranges::any_of(node.inputs(), [&](value x) { return has_channel_map(x); });
    if (!has_mapped_input || node_role == shuffle_role::inner) return;
    if (node.as<ops::concat>() != nullptr) return set_channel_map(y, concatenate_channel_maps(node));
    if (node.as<ops::split>() == nullptr && node.as<ops::slice>() == nullptr) return rebuild_channelwise_op(node);
    const channel_map input_map = get_channel_map(node[0]);
    int64_t first = get_first_channel(node);
    for (const value& output : builder_.get_outputs(y.id().node)) {
      const int64_t end = first + get_static_channel_count(output);
      set_channel_map(output, permute(input_map, make_index_range(first, end)));
      first = end;
    }
  }

  /// The first input channel that a slice or a split selects.
  static int64_t get_first_channel(const node_call& node) {
    const auto* slice = node.as<ops::slice>();
    const value starts = node[1];
    const value ends = node[2];
    for (size_t i = 0; slice != nullptr && i < slice->axes.size(); ++i) {
      if (slice->axes[i] == 1)
        return slice_range(get_static_channel_count(node[0]), starts.to_integers()[i], ends.to_integers()[i], 1).first;
    }
    return 0;
  }

  /// The channel map of `y`, which is the result of a shuffle.
  channel_map shuffle_channel_map(value y) {
    const auto [factors, permutation] = match_channel_shuffle(y).value_or(channel_shuffle());
    const value x = y.input(0).input(0).input(0);
    const bool bypasses_concat = !has_channel_map(x) && get_single_use_producer<ops::concat>(x) != nullptr &&
                                 is_channelwise(node_call(builder_, x.id().node));
    const channel_map input_map =
        bypasses_concat ? concatenate_channel_maps(call(builder_, x.producer())) : get_channel_map(x);
    return run_node(ops::transpose{permutation}, {tensor::of(factors, input_map)})[0].to_vector<int64_t>();
  }

  /// Applies a depthwise convolution or an elementwise op to the unshuffled channels.
  void rebuild_channelwise_op(const node_call& node) {
    const auto [unshuffled, permutation] = gather_channel_ranges(node[0]);
    values inputs = node.inputs();
    inputs[0] = unshuffled;
    for (size_t i = 1; i < inputs.size() && node.as<ops::conv>() != nullptr; ++i) {
      if (inputs[i]) inputs[i] = permute_weights(inputs[i], 0, permutation);
    }
    const value result = make(node.node().op, inputs);
    set_channel_map(node.output(), permute(get_channel_map(result), invert_permutation(permutation)));
  }

  value rebuild_convolution(const node_call& conv) {
    const auto [unshuffled, permutation] = gather_channel_ranges(conv[0]);
    return make(conv.node().op, {unshuffled, permute_weights(conv[1], 1, permutation), conv[2]});
  }

  value permute_weights(value weights, int64_t axis, const integers& indices) {
    return builder_.constant(fold_op(ops::gather{axis}, {weights.constant(), tensor::list(indices)}, weights.known()));
  }

  /// Concatenates the channels of `x` as contiguous ranges of the tensors that produce them. Returns that tensor and,
  /// for each of its channels, the index of that channel in `x`. Later consumers of `x` reuse the tensor.
  std::pair<value, integers> gather_channel_ranges(value x) {
    const channel_map map = get_channel_map(x);
    const integers permutation = argsort(map.size(), [&](int64_t a, int64_t b) { return map[a] < map[b]; });
    const channel_map sorted = permute(map, permutation);
    values ranges;
    for (size_t start = 0, end = 1; start < sorted.size(); ++end) {
      const bool continues_range =
          end < sorted.size() && sorted[end] == sorted[end - 1] + 1 && channels_[sorted[end]].second > 0;
      if (continues_range) continue;
      if (ranges.size() == max_range_count) decline("the channels form more than ", max_range_count, " ranges");
      const auto [source, first] = channels_[sorted[start]];
      const auto count = static_cast<int64_t>(end - start);
      start = end;
      const bool is_whole_tensor = count == get_static_channel_count(source);
      ranges.push_back(is_whole_tensor ? source : make_slice(source, 1, first, first + count));
    }
    while (ranges.size() > max_concat_input_count) {
      value* end = ranges.begin() + std::min(max_concat_input_count, ranges.size() - max_concat_input_count + 1);
      ranges[0] = make_concat(values(ranges.begin(), end), 1);
      ranges.erase(ranges.begin() + 1, end);
    }
    const value result = ranges.size() == 1 ? ranges[0] : make_concat(ranges, 1);
    set_channel_map(x, permute(get_channel_map(result), invert_permutation(permutation)));
    return {result, permutation};
  }

  core_graph& scope_;
  builder builder_;
  vec<shuffle_role> shuffle_roles_;
  /// Each entry is a tensor that is computed at run time, and the index of a channel in it.
  vec<std::pair<value, int64_t>> channels_;
  std::unordered_map<std::uint64_t, channel_map> channel_maps_;
  /// The number of entries in `channels_` and in all maps. It is limited, because it depends on the model's shapes.
  int64_t total_map_size_ = 0;
};

}  // namespace nnx::detail

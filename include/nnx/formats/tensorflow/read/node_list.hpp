#pragma once

#include <nnx/formats/tensorflow/traits.hpp>
#include <nnx/graph/name_index.hpp>
#include <nnx/ir/attributes.hpp>

namespace nnx::formats::tensorflow {

inline bool is_placeholder(const node_def& node) { return is_one_of(node.op, "Placeholder PlaceholderV2 _Arg"); }

/// A parsed input of a node: "^node", "node" or "node:1" in a graph, and "argument" or "node:result:0" in a function.
struct tensor_name {
  explicit tensor_name(std::string_view text) : is_control(text.starts_with('^')) {
    text.remove_prefix(is_control ? 1 : 0);
    const size_t first_colon = text.find(':');
    node = text.substr(0, first_colon);
    if (first_colon == std::string_view::npos) return;
    const size_t last_colon = text.rfind(':');
    const auto parsed_index = parse_number<std::uint16_t>(text.substr(last_colon + 1));
    if (first_colon == last_colon && !parsed_index && is_identifier(text.substr(first_colon + 1))) {
      result = text.substr(first_colon + 1);
      return;
    }
    if (!parsed_index) fail(quote(text), " is not the name of a tensor");
    index = *parsed_index;
    if (first_colon != last_colon) result = text.substr(first_colon + 1, last_colon - first_colon - 1);
  }

  bool is_control;
  std::string_view node;
  /// The name of the op's output argument. It is empty outside functions.
  std::string_view result;
  std::uint32_t index = 0;
};

/// The output index of the output argument `result`. Returns nothing unless the op is known to have several.
inline std::optional<size_t> find_builtin_result_index(std::string_view op_name, std::string_view result) {
  constexpr std::array<std::array<std::string_view, 2>, 15> multi_output_ops{{
      {"FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3",
       "y batch_mean batch_variance reserve_space_1 reserve_space_2 reserve_space_3"},
      {"FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3", "x_backprop scale_backprop offset_backprop"},
      {"BlockLSTM BlockLSTMV2 LSTMBlockCell", "i cs f o ci co h"},
      {"GRUBlockCell", "r u c h"},
      {"BroadcastGradientArgs", "r0 r1"},
      {"CombinedNonMaxSuppression", "nmsed_boxes nmsed_scores nmsed_classes valid_detections"},
      {"NonMaxSuppressionV4", "selected_indices valid_outputs"},
      {"NonMaxSuppressionV5", "selected_indices selected_scores valid_outputs"},
      {"MaxPoolWithArgmax", "output argmax"},
      {"SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits", "loss backprop"},
      {"TopK TopKV2", "values indices"},
      {"Unique UniqueWithCounts", "y idx count"},
      {"TensorListPopBack", "output_handle tensor"},
      {"TensorListConcat TensorListConcatV2", "tensor lengths"},
      {"Switch", "output_false output_true"},
  }};
  for (const auto& [op_names, results] : multi_output_ops) {
    if (is_one_of(op_name, op_names)) return find_word_index(results, result).value_or(split_text(results, ' ').size());
  }
  if (op_name == "TensorArrayV3") return result == "flow" ? 1 : 0;
  return is_one_of(result, "lengths value_index idx") ? std::optional(1) : std::nullopt;
}

/// The nodes of a graph or a function, indexed by name.
class node_list {
 public:
  explicit node_list(const vec<node_def>& nodes) : nodes_(&nodes) {
    for (size_t i = 0; i < nodes.size(); ++i) {
      if (!index_.emplace(nodes[i].name, i).second) fail("two nodes are named ", quote(nodes[i].name));
    }
  }

  size_t size() const { return nodes_->size(); }
  const node_def& operator[](size_t index) const { return (*nodes_)[index]; }
  /// The index of the node `name`, or null.
  const std::uint64_t* find(std::string_view name) const { return index_.find(name); }

  /// The op of the node that produces `input`. It is empty for a function argument.
  std::string_view get_producer_op(std::string_view input) const {
    const std::uint64_t* index = find(tensor_name(input).node);
    return index != nullptr ? std::string_view((*this)[*index].op) : std::string_view();
  }

  /// The nodes that `roots` depend on: producers first, and otherwise in file order. Back edges of loops are ignored.
  integers sort_topologically(integers roots) const {
    enum class visit_state : std::uint8_t { unreachable, unvisited, on_stack, finished };
    struct stack_frame {
      size_t node_index;
      size_t next_input;
    };
    vec<visit_state> states(size(), visit_state::unreachable);
    while (!roots.empty()) {
      const int64_t index = roots.back();
      roots.pop_back();
      if (std::exchange(states[index], visit_state::unvisited) == visit_state::unvisited) continue;
      for (const std::string& input : (*this)[index].input) {
        if (const std::uint64_t* producer = find(tensor_name(input).node))
          roots.push_back(static_cast<int64_t>(*producer));
      }
    }
    integers order;
    vec<stack_frame> stack;
    for (size_t root = 0; root < size(); ++root) {
      if (states[root] != visit_state::unvisited) continue;
      states[root] = visit_state::on_stack;
      for (stack.push_back({root, 0}); !stack.empty();) {
        stack_frame& frame = stack.back();
        const node_def& current = (*this)[frame.node_index];
        if (frame.next_input == current.input.size()) {
          states[frame.node_index] = visit_state::finished;
          order.push_back(static_cast<int64_t>(frame.node_index));
          stack.pop_back();
          continue;
        }
        const std::uint64_t* producer = find(tensor_name(current.input[frame.next_input++]).node);
        if (producer == nullptr || states[*producer] == visit_state::finished ||
            is_back_edge(current, (*this)[*producer].op))
          continue;
        if (states[*producer] == visit_state::on_stack) fail("the graph has a cycle through ", quote(current.name));
        states[*producer] = visit_state::on_stack;
        stack.push_back({*producer, 0});
      }
    }
    return order;
  }

  static bool is_back_edge(const node_def& consumer, std::string_view producer_op) {
    return consumer.op.ends_with("Merge") && producer_op.ends_with("NextIteration");
  }

 private:
  const vec<node_def>* nodes_;
  name_index index_;
};

}  // namespace nnx::formats::tensorflow

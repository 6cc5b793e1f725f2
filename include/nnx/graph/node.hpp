#pragma once

#include <map>
#include <nnx/graph/tensor_type.hpp>

namespace nnx {

/// The index of a node in its graph.
using node_id = std::uint32_t;

/// One output of one node. A default-constructed one stands for an omitted optional input.
struct value_id {
  /// The `node` of an omitted input.
  static constexpr node_id no_node = ~node_id{0};

  /// The producer.
  node_id node = no_node;
  /// The index among its outputs.
  std::uint32_t port = 0;

  /// Whether it refers to a value.
  explicit operator bool() const { return node != no_node; }
  bool operator==(const value_id&) const = default;
  /// The inverse of `key`.
  static value_id from_key(std::uint64_t key) {
    return {static_cast<node_id>(key >> 32U), static_cast<std::uint32_t>(key)};
  }
  /// Both members in one integer, for use as a hash key.
  std::uint64_t key() const { return std::uint64_t{node} << 32U | port; }
};

template <>
inline constexpr size_t inline_capacity<value_id> = 2;
/// A list of values.
using value_ids = vec<value_id>;

/// A node as the source file has it. Every node that it turns into refers to it, so that messages can name it.
struct source_location {
  /// The op's name in the source format.
  std::string op;
  /// The node's name, which may be empty.
  std::string name;
  /// Anything else that helps to find it, such as "making 'y'" or "at line 12".
  std::string detail;

  /// All of it, for a message.
  std::string description() const {
    return cat(escape_control_characters(op), name.empty() ? "" : " ", name.empty() ? "" : quote(name),
               detail.empty() ? "" : " ", detail);
  }
};

/// Shared by all nodes that come from one source node.
using source_location_ptr = std::shared_ptr<const source_location>;

/// One output of a node.
struct output_slot {
  /// The tensor's name, which may be empty.
  std::string name{};
  /// Its type, and its content if that is known.
  fact known{};
  /// The number of node inputs and graph outputs that read it.
  std::uint32_t use_count = 0;
};

/// The kind of a node. A `removed` node stays in the graph until `compact`.
enum class role : std::uint8_t { op, input, constant, removed };

template <class Traits>
class graph;

namespace detail {
struct import_override;
}

/// A node in the dialect `Traits`.
template <class Traits>
struct node {
  /// Whether it is an op, an input or a constant.
  role kind = role::op;
  /// The op and its attributes, if `kind` is `role::op`.
  typename Traits::op op{};
  /// The operands, followed by the captured values.
  value_ids inputs{};
  /// The results. An input or a constant has exactly one.
  vec<output_slot, 1> outputs{};
  /// The nested graphs. Their use of the outer scope is explicit: the last `captures` inputs of this node are the last
  /// inputs of each body. Use counts, reachability and rewrites therefore need no special case for scopes.
  vec<graph<Traits>> bodies{};
  /// The number of captured values.
  std::uint32_t captures = 0;
  /// The source node that this one comes from, or null.
  source_location_ptr source{};
  /// If `set_shapes` has found that the node's constants hold old sizes: what the import builds in its place.
  std::shared_ptr<const detail::import_override> import_override{};

  /// The node as error messages name it.
  std::string description() const {
    if (source) return source->description();
    return cat(escape_control_characters(Traits::name_of(op)), " making ",
               quote(outputs.empty() ? "" : outputs.front().name));
  }
};

/// An input or output of a graph.
struct port {
  /// The port's name.
  std::string name{};
  /// The value that it provides or reads.
  value_id value{};
  /// The type that the source file states, which may be wrong for an output.
  tensor_type declared_type{};
  /// For a state input, its value in the first call. State is a pair of ports.
  tensor initial_value{};
  /// For a state output, the name of the input that takes its value in the next call.
  std::string updated_input{};
};

/// A model's metadata and provenance.
struct model_info {
  /// The model's name.
  std::string name;
  /// Its documentation string.
  std::string description;
  /// Its key-value metadata, in order.
  vec<std::pair<std::string, std::string>> metadata;
  /// The key of the signature that this graph is, in a format that has them.
  std::string signature_key;
  /// Whether `extract` has changed the ports, so that metadata about them is stale.
  bool is_extracted = false;
  /// The inputs that `preprocess` has changed, whose metadata is stale too.
  vec<std::string> preprocessed_inputs;
  /// Whether the inputs' declared sizes have been folded into constants, so that other sizes would be wrong.
  bool sizes_are_folded = false;
  /// The files that the model was read from. An output replaces one only if nothing is lost.
  vec<std::filesystem::path> files;
  /// The reader's remarks for the report.
  vec<std::string> notes;
  /// What the source holds and the reader did not read, each as a noun phrase: "the optimizer's variables".
  vec<std::string> omitted_content;
  /// What only the source's format can store again, each as a noun phrase: "2 associated files".
  vec<std::string> native_content;
  /// A message for each declared type that the model's ops contradict.
  vec<std::string> type_mismatches;
  /// The tensors that kept their name but changed their layout. Each equals the source's, transposed by its entry.
  std::map<std::string, integers> permutations;
  /// The name of the dialect that `native_data` belongs to.
  std::string_view native_format;
  /// Format-specific data that only that format's writer can store again.
  std::shared_ptr<const void> native_data;

  /// Records that a tensor was transposed by `permutation`, in addition to any earlier change.
  void note_permutation(const std::string& tensor_name, const integers& permutation) {
    integers& combined = permutations[tensor_name];
    combined = combined.size() == permutation.size() ? detail::permute(combined, permutation) : permutation;
    if (detail::is_identity_permutation(combined)) permutations.erase(tensor_name);
  }
};

}  // namespace nnx

#pragma once

#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <boost/smart_ptr/intrusive_ref_counter.hpp>
#include <cstdint>
#include <map>
#include <nnx/ir/attributes.hpp>
#include <nnx/ir/budget.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace nnx {

struct core_traits;
/// A graph of core ops.
using core_graph = graph<core_traits>;
class value;
/// A list of values, such as the inputs or outputs of a node.
using values = vec<value, 3>;
class call;

/// The argument of a type rule: the types and constants of a node's inputs, and its bodies.
class operands {
 public:
  /// A null pointer in `inputs` is an omitted optional input.
  explicit operands(vec<const fact*> inputs, const vec<core_graph>* bodies = nullptr)
      : inputs_(std::move(inputs)), bodies_(bodies) {}

  /// Returns the number of inputs, including omitted ones and captures.
  size_t size() const { return inputs_.size(); }
  /// Whether input `index` is present.
  bool has(size_t index) const { return index < inputs_.size() && inputs_[index] != nullptr; }
  /// Returns input `index`. Throws `error` if it is omitted.
  const fact& operator[](size_t index) const {
    if (!has(index)) fail("input ", index, " is missing");
    return *inputs_[index];
  }
  /// Returns all inputs, with null for an omitted one.
  const vec<const fact*>& all() const { return inputs_; }
  /// Returns the subgraphs of a control-flow op.
  const vec<core_graph>& bodies() const;

 private:
  vec<const fact*> inputs_;
  const vec<core_graph>* bodies_;
};

/// The argument of a kernel: the materialized inputs, and the output types that the op's type rule inferred.
struct kernel_call {
  /// The inputs, all of which are constants.
  const operands& inputs;
  /// The output types. It is empty for an op with bodies.
  const facts& outputs;
  /// A kernel charges this for any work beyond reading its inputs and writing its outputs.
  budget& remaining_budget;

  /// Whether input `index` is present.
  bool has(size_t index) const { return inputs.has(index); }
  /// Returns the data of input `index`. Throws `error` if it is omitted.
  const tensor& operator[](size_t index) const { return inputs[index].constant; }
  /// Returns the shape of output `index`.
  integers output_shape(size_t index = 0) const { return outputs[index].sizes(); }
  /// Allocates an uninitialized buffer for output `index`.
  tensor_buffer allocate(size_t index = 0) const { return {outputs[index].element, output_shape(index)}; }
};

/// What generic code may assume about an op.
enum class op_kind : std::uint8_t {
  /// No assumption holds.
  other,
  /// Each output element depends only on the input elements at the same index, after broadcasting.
  elementwise,
  /// Changes only the shape of its first input.
  view,
  /// Copies elements of its first input. The other inputs select them.
  data_movement,
  /// Copies elements of all its inputs.
  concatenation,
  /// Is never constant-folded: its result is random or unknown, or its inputs must keep their stored form.
  non_foldable,
};

/// A type-erased core op. An op is a struct with `name` (a static member or a member function) and any of these
/// members:
///
///     // What generic passes may assume.
///     static constexpr op_kind kind;
///     // Lists the data members. An op with data members needs this, or `has_no_attributes` if its name implies them.
///     void attributes(attribute_visitor&);
///     static constexpr bool has_no_attributes = true;
///     // The type rule.
///     facts infer(const operands&) const;
///     // The kernel.
///     tensors run(const kernel_call&) const;
///     // The equivalent in simpler ops, or an empty list. It substitutes for a missing type rule or kernel.
///     values decompose(const call&) const;
///     // Values that replace the op as it is added, or an empty list.
///     values fold(const call&) const;
///     // Specializes the bodies for the types of the inputs.
///     void specialize(const operands&, vec<core_graph>& bodies) const;
///     // The equivalent op for a first input that is transposed by `permutation`.
///     values reorder(const call&, const integers& permutation) const;
///     // The axes that the op removes. It accompanies `reorder` if the rank changes.
///     std::optional<integers> get_reduced_axes(const operands&) const;
///     // The number of multiply-accumulate operations.
///     dim count_macs(const operands&, const fact& output) const;
///     // A description of how `decompose` differs from the op, if by more than rounding.
///     std::string_view approximation() const;
class op {
 public:
  op() = default;
  /// Stores a copy of `concrete`.
  template <class Op>
    requires(!std::is_same_v<Op, op>) && (requires { Op::name; } || requires(Op candidate) { candidate.name(); })
  op(const Op& concrete) : impl_(new model<Op>(concrete)) {}

  /// Returns the stored op if it is an `Op`, or else null.
  template <class Op>
  const Op* as() const {
    return impl_ && impl_->type_id == &type_tag<Op> ? &model<Op>::get_concrete(*impl_) : nullptr;
  }

  /// Whether both ops have the same type, name and attributes.
  bool is_equivalent_to(const op& other) const {
    return impl_->type_id == other.impl_->type_id && name() == other.name() && attributes() == other.attributes();
  }

  /// Returns the name in the text form.
  std::string_view name() const { return impl_ ? impl_->name : ""; }
  /// Returns what generic code may assume about the op.
  op_kind kind() const { return impl_->kind; }
  /// Describes how the decomposition differs from the op. It is empty if they differ only in rounding.
  std::string_view approximation() const { return impl_->approximation; }
  /// Whether the op defines `infer`.
  bool has_type_rule() const { return impl_->infer != nullptr; }
  /// Whether the op defines `run`.
  bool has_kernel() const { return impl_->run != nullptr; }
  /// Whether the op defines `fold`.
  bool has_fold() const { return impl_->fold != nullptr; }

  /// Returns the attributes that differ from their defaults, each as `key=value`.
  vec<std::string> attributes() const {
    if (impl_->visit == nullptr) return {};
    attribute_visitor actual;
    attribute_visitor defaults;
    impl_->visit(impl_.get(), actual, nullptr);
    impl_->visit(nullptr, defaults, nullptr);
    actual.texts.erase_if([&](const std::string& text) { return defaults.texts.contains(text); });
    return std::move(actual.texts);
  }

  /// Returns a copy whose attributes are parsed from `unparsed`, and erases the entries that it consumed.
  op copy_with_attributes(std::map<std::string, std::string>& unparsed) const {
    attribute_visitor parser(unparsed);
    op result = *this;
    if (impl_->visit != nullptr) impl_->visit(impl_.get(), parser, &result);
    return result;
  }

  /// Applies the type rule. Requires `has_type_rule()`.
  facts infer(const operands& in) const { return impl_->infer(*impl_, in); }
  /// Runs the kernel. Requires `has_kernel()`.
  tensors run(const kernel_call& in) const { return impl_->run(*impl_, in); }
  /// Returns the number of multiply-accumulate operations, or 0 if the op does not define it.
  dim count_macs(const operands& in, const fact& output) const {
    return impl_->count_macs != nullptr ? impl_->count_macs(*impl_, in, output) : 0;
  }

  /// Returns the axes of the first input that the op removes, or nothing if the op does not support `reorder`.
  std::optional<integers> get_reduced_axes(const operands& in) const {
    if (impl_->reorder == nullptr) return std::nullopt;
    return impl_->get_reduced_axes != nullptr ? impl_->get_reduced_axes(*impl_, in) : integers();
  }

  /// Builds the equivalent op for a first input that is transposed by `permutation`. Leaves `out` unchanged if the op
  /// does not define `reorder`.
  void reorder(const call& in, const integers& permutation, values& out) const {
    if (impl_->reorder != nullptr) impl_->reorder(*impl_, in, permutation, out);
  }
  /// Builds the equivalent in simpler ops. Leaves `out` unchanged if the op does not define `decompose`.
  void decompose(const call& in, values& out) const {
    if (impl_->decompose != nullptr) impl_->decompose(*impl_, in, out);
  }
  /// Stores the values that replace the op in `out`. Leaves `out` unchanged if the op does not define `fold`.
  void fold(const call& in, values& out) const {
    if (impl_->fold != nullptr) impl_->fold(*impl_, in, out);
  }
  /// Specializes `bodies` for the input types `in`, if the op defines `specialize`.
  void specialize(const operands& in, vec<core_graph>& bodies) const {
    if (impl_->specialize != nullptr) impl_->specialize(*impl_, in, bodies);
  }

 private:
  /// Its address identifies the type `Op` without RTTI.
  template <class Op>
  static constexpr char type_tag = 0;

  /// Holds function pointers instead of virtual functions, so that no code is generated for the members that an op
  /// lacks.
  struct erased : boost::intrusive_ref_counter<erased> {
    virtual ~erased() = default;

    const void* type_id = nullptr;
    std::string_view name;
    std::string_view approximation;
    op_kind kind = op_kind::other;
    /// Visits a copy of the op (of a default-constructed op, for null), and stores the copy if the last argument is not
    /// null.
    void (*visit)(const erased*, attribute_visitor&, op*) = nullptr;
    facts (*infer)(const erased&, const operands&) = nullptr;
    tensors (*run)(const erased&, const kernel_call&) = nullptr;
    void (*decompose)(const erased&, const call&, values&) = nullptr;
    void (*fold)(const erased&, const call&, values&) = nullptr;
    void (*specialize)(const erased&, const operands&, vec<core_graph>&) = nullptr;
    void (*reorder)(const erased&, const call&, const integers&, values&) = nullptr;
    std::optional<integers> (*get_reduced_axes)(const erased&, const operands&) = nullptr;
    dim (*count_macs)(const erased&, const operands&, const fact&) = nullptr;
  };

  template <class Op>
  struct model final : erased {
    static_assert(
        std::is_empty_v<Op> || requires { &Op::attributes; } || requires { Op::has_no_attributes; },
        "nnx::op: an op with data members needs `void attributes(attribute_visitor&)`, which lists each of them");

    explicit model(const Op& operation) : concrete(operation) {
      type_id = &type_tag<Op>;
      if constexpr (requires { concrete.name(); }) {
        name = concrete.name();
      } else {
        name = Op::name;
      }
      if constexpr (requires { concrete.kind; }) kind = concrete.kind;
      if constexpr (requires { &Op::approximation; }) approximation = concrete.approximation();
      if constexpr (requires { &Op::attributes; }) visit = &visit_copy;
      if constexpr (requires { &Op::infer; }) infer = &call_infer;
      if constexpr (requires { &Op::run; }) run = &call_run;
      if constexpr (requires { &Op::decompose; }) decompose = &call_decompose;
      if constexpr (requires { &Op::fold; }) fold = &call_fold;
      if constexpr (requires { &Op::specialize; }) specialize = &call_specialize;
      if constexpr (requires { &Op::reorder; }) reorder = &call_reorder;
      if constexpr (requires { &Op::get_reduced_axes; }) get_reduced_axes = &call_get_reduced_axes;
      if constexpr (requires { &Op::count_macs; }) count_macs = &call_count_macs;
    }

    [[gnu::always_inline]] static const Op& get_concrete(const erased& self) {
      return static_cast<const model&>(self).concrete;
    }
    static facts call_infer(const erased& self, const operands& in) { return get_concrete(self).infer(in); }
    static tensors call_run(const erased& self, const kernel_call& in) { return get_concrete(self).run(in); }
    static void call_decompose(const erased& self, const call& in, values& out) {
      out = get_concrete(self).decompose(in);
    }
    static void call_fold(const erased& self, const call& in, values& out) { out = get_concrete(self).fold(in); }
    static void call_specialize(const erased& self, const operands& in, vec<core_graph>& bodies) {
      get_concrete(self).specialize(in, bodies);
    }
    static void call_reorder(const erased& self, const call& in, const integers& permutation, values& out) {
      out = get_concrete(self).reorder(in, permutation);
    }
    static std::optional<integers> call_get_reduced_axes(const erased& self, const operands& in) {
      return get_concrete(self).get_reduced_axes(in);
    }
    static dim call_count_macs(const erased& self, const operands& in, const fact& output) {
      return get_concrete(self).count_macs(in, output);
    }
    static void visit_copy(const erased* self, attribute_visitor& visitor, op* result) {
      Op copy = self != nullptr ? get_concrete(*self) : Op{};
      copy.attributes(visitor);
      if (result != nullptr) *result = copy;
    }

    Op concrete;
  };

  boost::intrusive_ptr<const erased> impl_;
};

/// The traits of the core dialect, which every importer produces and every exporter consumes.
struct core_traits {
  /// The type of a node's op.
  using op = nnx::op;
  /// The name of the dialect.
  static constexpr std::string_view name = "core";

  /// Returns the name of `operation` in the text form.
  static std::string_view name_of(const op& operation) { return operation.name(); }
  /// Returns the attributes of `operation` that differ from their defaults, each as `key=value`.
  static vec<std::string> attributes_of(const op& operation) { return operation.attributes(); }
  /// Returns `text` unchanged: the core dialect allows any value name.
  static std::string legal_name(std::string text) { return text; }
  /// Whether `operation` returns its input unchanged.
  static bool is_passthrough(const op& operation) { return operation.name() == "identity"; }
};

/// A node of a `core_graph`.
using core_node = node<core_traits>;

inline const vec<core_graph>& operands::bodies() const {
  static const vec<core_graph> no_bodies;
  return bodies_ != nullptr ? *bodies_ : no_bodies;
}

namespace detail {

inline operands get_operands(const core_graph& model, const core_node& node) {
  vec<const fact*> inputs;
  inputs.reserve(node.inputs.size());
  for (const value_id input : node.inputs) inputs.push_back(input ? &model[input].known : nullptr);
  return operands(std::move(inputs), &node.bodies);
}

}  // namespace detail

}  // namespace nnx

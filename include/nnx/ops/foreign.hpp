#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <nnx/graph/custom_attribute.hpp>
#include <nnx/ir/builder.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace nnx {

/// Whether a conversion to the source's own format preserves a source op or uses the result of its import rule.
enum class preservation_policy : std::uint8_t {
  /// Preserve the op if the rule builds more than one core op.
  if_shorter,
  /// Preserve the op unless all of its results are constants.
  always,
  /// Use the result of the rule.
  never,
};

namespace detail {

/// The result of an import rule.
struct expansion {
  values results;
  preservation_policy preservation = preservation_policy::if_shorter;

  /// Applies `preservation`. `first` is the first node that the rule built in `model`.
  bool should_preserve_source_op(const core_graph& model, node_id first) const {
    const auto is_computed = [](const value& result) { return result && !result.is_constant(); };
    if (preservation == preservation_policy::never || std::ranges::none_of(results, is_computed)) return false;
    int op_count = 0;
    for (node_id id = first; id < model.size(); ++id) op_count += model[id].kind == role::op ? 1 : 0;
    return preservation == preservation_policy::always || op_count > 1;
  }
};

}  // namespace detail

namespace ops {

/// `foreign(inputs...)` holds an op of a file format in a core graph, and is printed under that op's own type. The same
/// format writes it back unchanged. Any other format needs its expansion into core ops, and fails with `reason` if
/// there is none.
struct foreign {
  /// Why the op is not expanded.
  enum class state : std::uint8_t {
    /// It has no import rule.
    unknown,
    /// Its import rule needs a rank or a constant that is not yet known. The rule is retried whenever types are
    /// inferred.
    waiting,
    /// Its import rule succeeds, but the target is the source format, which expresses it as one op.
    kept,
    /// It violates the specification of its format.
    invalid,
    /// An export rule built it with `make_target_op`.
    lowered,
  };

  /// `merge_duplicates` never compares these ops.
  static constexpr bool has_no_attributes = true;

  /// Why the op is not expanded.
  state status = state::unknown;
  /// What generic passes may assume.
  op_kind kind = op_kind::non_foldable;
  /// The name of the op's dialect.
  std::string_view format{};
  /// The op type in its format.
  std::string type{};
  /// The error message for a target that cannot write the op.
  std::string reason{};
  /// The op in the dialect `format`. Read it with `get_source`.
  std::shared_ptr<const void> source{};
  /// Runs the import rule. It may be empty.
  std::function<expansion(const call&)> expand{};
  /// The output types, as far as the source model declares them.
  facts declared_types{};
  /// The user's shape function, which overrides `declared_types`. It may be empty.
  std::function<facts(const operands&)> type_rule{};
  /// The number of trailing inputs that are captures of the bodies.
  size_t captures = 0;
  /// Whether the target can write the op back unchanged.
  bool may_be_preserved = false;
  /// The attributes of an unknown op, if other formats can represent all of them.
  std::optional<custom_attributes> portable_attributes{};

  std::string_view name() const { return type; }
  bool is_lowered() const { return status == state::lowered; }

  /// Returns the op in the dialect `Traits`, or null if it belongs to another dialect.
  template <class Traits>
  const typename Traits::op* get_source() const {
    return format == Traits::name ? static_cast<const typename Traits::op*>(source.get()) : nullptr;
  }

  facts infer(const operands& in) const {
    facts results;
    if (type_rule) {
      results = type_rule(in);
      if (results.size() != declared_types.size())
        fail("the shape function returns ", count_of(results.size(), "type"), " for ",
             count_of(declared_types.size(), "output"));
    } else if (status == state::kept) {
      results = detail::infer_through_decomposition(*this, in, folding::small, nullptr);
    } else {
      results = declared_types;
    }
    results.resize(declared_types.size());
    return results;
  }

  values decompose(const call& in) const {
    if (!expand) decline(reason);
    values results = expand(call(in.owner(), in.inputs_and_captures(), in.bodies(), captures)).results;
    results.resize(declared_types.size());
    return results;
  }

  values fold(const call& in) const {
    if (!expand) return {};
    const node_id first = in.owner().target().size();
    try {
      return select_lowering(in, expand(in), first);
    } catch (const unsupported&) {
      return {};
    }
  }

  /// Returns the results of `expanded` or, if the source op is to be preserved, adds this op with their types. `first`
  /// is the first node of the expansion.
  values select_lowering(const call& in, expansion expanded, node_id first) const {
    expanded.results.resize(declared_types.size());
    if (!may_be_preserved || !expanded.should_preserve_source_op(in.owner().target(), first))
      return std::move(expanded.results);
    foreign preserved_op = *this;
    preserved_op.status = state::kept;
    preserved_op.kind = op_kind::other;
    facts types;
    for (const value& result : expanded.results) types.push_back(result ? result.known() : fact());
    return in.owner().add_typed(preserved_op, in.inputs_and_captures(), std::move(types), in.bodies(), captures);
  }
};

}  // namespace ops
}  // namespace nnx

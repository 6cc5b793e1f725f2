#pragma once

#include <algorithm>
#include <nnx/ir/builder.hpp>

namespace nnx {

/// An import or export rule: a function, or a closure, from a `Node` to core values. It is not `std::function`,
/// which would instantiate several templates for each of about a thousand built-in rules.
template <class Node>
class rule_function {
 public:
  /// The type of a rule that captures nothing.
  using pointer = values (*)(const Node&);

  /// An empty rule, which must not be called.
  rule_function() = default;
  /// Wraps a function.
  rule_function(pointer function) : function_(function) {}
  /// Wraps a closure.
  explicit rule_function(std::function<values(const Node&)> closure) : closure_(std::move(closure)) {}

  /// Whether there is a rule.
  explicit operator bool() const { return function_ != nullptr || closure_; }
  /// Applies the rule.
  values operator()(const Node& node) const { return function_ != nullptr ? function_(node) : closure_(node); }

 private:
  pointer function_ = nullptr;
  std::function<values(const Node&)> closure_;
};

/// A format's import or export rules, by op name. The table is shared by all threads, so add to it before the first
/// conversion, or use `context::rules`.
template <class Rule>
class rule_table {
 public:
  /// The type of the rules.
  using rule_type = Rule;

  /// An op name and its rule.
  struct row {
    /// Takes a function, or a lambda without captures.
    row(std::string_view op_name, typename Rule::pointer function) : name(op_name), rule(function) {}
    /// Takes any other callable.
    template <class Closure>
      requires(!std::is_convertible_v<Closure, typename Rule::pointer> && std::is_class_v<Closure>)
    row(std::string_view op_name, Closure closure) : name(op_name), rule(std::move(closure)) {}
    /// For an export table: takes the target op that has the same inputs and meaning, and the version that has it.
    row(std::string_view op_name, const char* target_op_name, int64_t version = 0)
        : name(op_name), rule(target_op_name, version) {}

    /// It must outlive the table, as a string literal does.
    std::string_view name;
    /// The rule for that op.
    Rule rule;
  };

  /// Calls each function, which adds the rules of one op family.
  rule_table(std::initializer_list<void (*)(rule_table&)> families = {}) {
    for (const auto add_family : families) add_family(*this);
  }

  /// Adds rules. A rule replaces any earlier one of the same name.
  void add(std::initializer_list<row> rows) {
    for (const row& added : rows) {
      const size_t* position = find_position(added.name);
      if (position != sorted_rows_.end() && rows_[*position].name == added.name)
        position = sorted_rows_.erase(position);
      sorted_rows_.insert(position, rows_.size());
      rows_.push_back(added);
    }
  }

  /// The rule for an op in the current context, or null.
  const Rule* find(std::string_view name) const {
    const context* current = detail::current_context;
    const Rule* extension = current != nullptr ? current->rules.find(*this, name) : nullptr;
    return extension != nullptr ? extension : find_in_table(name);
  }

  /// The same without the context's rules.
  const Rule* find_in_table(std::string_view name) const {
    const size_t* position = find_position(name);
    return position != sorted_rows_.end() && rows_[*position].name == name ? &rows_[*position].rule : nullptr;
  }

  /// The names of the ops that have a rule in the table itself, sorted.
  vec<std::string> list_names() const {
    vec<std::string> names;
    for (const size_t index : sorted_rows_) names.emplace_back(rows_[index].name);
    return names;
  }

 private:
  const size_t* find_position(std::string_view name) const {
    return std::partition_point(sorted_rows_.begin(), sorted_rows_.end(),
                                [&](size_t index) { return rows_[index].name < name; });
  }

  vec<row> rows_;
  /// Indices into `rows_`, by name. Inserting an index is cheaper than moving rules, and each start builds the tables.
  vec<size_t> sorted_rows_;
};

}  // namespace nnx

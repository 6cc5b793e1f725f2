#pragma once

#include <nnx/support/vec.hpp>

namespace nnx {

/// Records which attributes an import rule reads while this object lives. A rule that skips an attribute with a
/// non-default value would misread its node, so the importer treats that node as unsupported.
class attribute_tracker {
 public:
  /// Starts recording on this thread.
  attribute_tracker() : outer_(std::exchange(current, this)) {}
  attribute_tracker(const attribute_tracker&) = delete;
  attribute_tracker& operator=(const attribute_tracker&) = delete;
  ~attribute_tracker() { current = outer_; }

  /// Each format's attribute lookup calls this with the entry that it finds. Returns `attribute`.
  template <class Attribute>
  static const Attribute* record_read(const Attribute* attribute) {
    if (current != nullptr && attribute != nullptr && !current->is_read(attribute)) current->read_.push_back(attribute);
    return attribute;
  }

  /// Whether the rule has looked up this entry.
  bool is_read(const void* attribute) const { return read_.contains(attribute); }

 private:
  /// Ops are immutable and shared between threads, so they cannot hold this state.
  static inline thread_local attribute_tracker* current = nullptr;

  attribute_tracker* outer_;
  vec<const void*, 8> read_;
};

}  // namespace nnx

#pragma once

#include <nnx/support/text.hpp>

namespace nnx::detail {

/// A hash map from names to numbers, in three flat arrays. On a graph of 200,000 nodes, `std::unordered_map` spent a
/// sixth of a conversion on allocating and freeing its entries.
class name_index {
 public:
  /// Returns the name's number, which is `initial_number` if the name is new, and whether it is. The next call
  /// invalidates the reference.
  std::pair<std::uint64_t&, bool> emplace(std::string_view name, std::uint64_t initial_number) {
    if (2 * entries_.size() >= slots_.size()) grow();
    const auto hash = static_cast<std::uint32_t>(std::hash<std::string_view>{}(name));
    slot& bucket = slots_[find_slot(name, hash)];
    if (bucket.entry != 0) return {entries_[bucket.entry - 1].number, false};
    entries_.push_back({text_.size(), name.size(), initial_number});
    text_ += name;
    bucket = {hash, static_cast<std::uint32_t>(entries_.size())};
    return {entries_.back().number, true};
  }

  const std::uint64_t* find(std::string_view name) const {
    if (slots_.empty()) return nullptr;
    const slot& bucket = slots_[find_slot(name, static_cast<std::uint32_t>(std::hash<std::string_view>{}(name)))];
    return bucket.entry != 0 ? &entries_[bucket.entry - 1].number : nullptr;
  }

 private:
  struct slot {
    std::uint32_t hash = 0;
    std::uint32_t entry = 0;  // counted from 1
  };

  struct name_entry {
    size_t start;
    size_t size;
    std::uint64_t number;
  };

  size_t find_slot(std::string_view name, std::uint32_t hash) const {
    for (size_t index = hash & (slots_.size() - 1);; index = (index + 1) & (slots_.size() - 1)) {
      const slot& bucket = slots_[index];
      if (bucket.entry == 0) return index;
      if (bucket.hash == hash &&
          std::string_view(text_).substr(entries_[bucket.entry - 1].start, entries_[bucket.entry - 1].size) == name)
        return index;
    }
  }

  void grow() {
    vec<slot> larger(slots_.empty() ? 16 : 2 * slots_.size());
    for (const slot& bucket : slots_) {
      size_t index = bucket.hash & (larger.size() - 1);
      while (bucket.entry != 0 && larger[index].entry != 0) index = (index + 1) & (larger.size() - 1);
      if (bucket.entry != 0) larger[index] = bucket;
    }
    slots_ = std::move(larger);
  }

  vec<slot> slots_;
  vec<name_entry> entries_;
  std::string text_;
};

/// A set of names that can make new unique ones.
class name_pool {
 public:
  bool contains(std::string_view name) const { return next_suffix_.find(name) != nullptr; }
  /// Adds `name`, and returns whether it was new.
  bool reserve(std::string_view name) { return next_suffix_.emplace(name, 2).second; }

  /// Adds and returns `preferred_name`, with a suffix from `_2` on if it is taken.
  std::string make_unique_name(const std::string& preferred_name) {
    std::string name = preferred_name;
    while (!reserve(name)) name = cat(preferred_name, "_", next_suffix_.emplace(preferred_name, 2).first++);
    return name;
  }

 private:
  name_index next_suffix_;
};

}  // namespace nnx::detail

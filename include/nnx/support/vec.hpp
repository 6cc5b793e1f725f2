#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <new>
#include <nnx/support/namespaces.hpp>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

namespace nnx {

namespace detail {

/// `index` is printed as a signed number, since a huge one is nearly always a converted negative one.
[[noreturn, gnu::cold]] inline void throw_index_out_of_range(std::size_t index, std::size_t size) {
  std::string message = "index ";
  message += std::to_string(static_cast<std::ptrdiff_t>(index));
  message += " is out of range for a list of size ";
  message += std::to_string(size);
  throw std::out_of_range(message);
}

[[noreturn, gnu::cold]] inline void throw_negative_range_length(std::ptrdiff_t length) {
  throw std::out_of_range(std::string("an iterator range has the negative length ").append(std::to_string(length)));
}

}  // namespace detail

/// The default number of elements that a `vec<T>` stores without allocating. Each node of a graph has several short
/// lists, so specialize it for a small type that is used in them.
template <class T>
inline constexpr std::size_t inline_capacity = std::is_arithmetic_v<T> || std::is_pointer_v<T> ? 4 : 0;

namespace detail {

template <class T, std::size_t Count>
struct inline_storage {
  [[gnu::always_inline]] T* data() { return reinterpret_cast<T*>(bytes); }
  alignas(T) std::byte bytes[Count * sizeof(T)];  // NOLINT(bugprone-sizeof-expression)
};

/// Without inline storage, `T` may be incomplete.
template <class T>
struct inline_storage<T, 0> {
  [[gnu::always_inline]] T* data() { return nullptr; }
};

}  // namespace detail

/// A small vector with a subset of `std::vector`'s interface. It converts to and from `std::vector`. Every index is
/// checked, because many come from files: an invalid one throws `std::out_of_range`.
///
/// It exists for compile time. An unoptimized build emits about 140 functions for each `std::vector<T>`, and about 20
/// for this. For the same reason it uses plain loops and casts instead of standard algorithms and `std::move`.
template <class T, std::size_t Inline = inline_capacity<T>>
class vec {
 public:
  /// The element type.
  using value_type = T;
  /// The type of sizes and indices.
  using size_type = std::size_t;
  /// Iterators are pointers.
  using iterator = T*;
  /// The iterator of a `const vec`.
  using const_iterator = const T*;

  /// An empty vector.
  vec() {}  // NOLINT(modernize-use-equals-default): that would zero the inline storage
  /// `count` value-initialized elements.
  explicit vec(std::size_t count) : vec() { resize(count); }
  /// `count` copies of `fill_value`.
  vec(std::size_t count, const T& fill_value) : vec() { resize(count, fill_value); }
  /// Copies `elements`.
  vec(std::initializer_list<T> elements) : vec(elements.begin(), elements.end()) {}
  template <class Allocator>
  vec(const std::vector<T, Allocator>& elements) : vec(elements.begin(), elements.end()) {}
  /// Copies a range of random-access iterators.
  template <class Iterator, class = decltype(*Iterator{}, Iterator{} - Iterator{})>
  vec(Iterator first, Iterator last) : vec() {
    append(first, last);
  }
  vec(const vec& other) : vec(other.begin(), other.end()) {}
  vec(vec&& other) noexcept {
    if (Inline > 0 && other.begin_ == other.storage_.data()) {
      other.relocate_elements(end_);
      end_ += other.end_ - other.begin_;
    } else {
      begin_ = other.begin_;
      end_ = other.end_;
      capacity_end_ = other.capacity_end_;
    }
    other.begin_ = other.end_ = other.storage_.data();
    other.capacity_end_ = other.begin_ + Inline;
  }
  vec& operator=(const vec& other) { return this == &other ? *this : *this = vec(other); }
  vec& operator=(vec&& other) noexcept {
    if (empty()) return this == &other ? *this : reconstruct_from(other);
    vec temporary(static_cast<vec&&>(other));  // `other` may be a member of one of this vector's elements
    return reconstruct_from(temporary);
  }
  ~vec() {
    truncate(begin_);
    if (begin_ != storage_.data()) ::operator delete(begin_);
  }

  /// Copies the elements into a `std::vector`.
  template <class Allocator>
  operator std::vector<T, Allocator>() const {
    return std::vector<T, Allocator>(begin_, end_);
  }

  /// The number of elements.
  std::size_t size() const { return static_cast<std::size_t>(end_ - begin_); }
  /// Whether there are no elements.
  bool empty() const { return begin_ == end_; }
  /// The number of elements that fit without a reallocation.
  std::size_t capacity() const { return static_cast<std::size_t>(capacity_end_ - begin_); }
  /// An iterator to the first element.
  T* begin() { return begin_; }
  const T* begin() const { return begin_; }
  /// An iterator past the last element.
  T* end() { return end_; }
  const T* end() const { return end_; }
  /// The contiguous elements.
  T* data() { return begin_; }
  const T* data() const { return begin_; }
  /// The element at `index`. Throws `std::out_of_range` unless `index < size()`.
  T& operator[](std::size_t index) { return *get_checked_pointer(index); }
  const T& operator[](std::size_t index) const { return *get_checked_pointer(index); }
  /// The first element. Throws `std::out_of_range` if there is none.
  T& front() { return *get_checked_pointer(0); }
  const T& front() const { return *get_checked_pointer(0); }
  /// The last element. Throws `std::out_of_range` if there is none.
  T& back() { return *get_checked_pointer(size() - 1); }
  const T& back() const { return *get_checked_pointer(size() - 1); }

  /// Compares the sizes and the elements.
  bool operator==(const vec& other) const {
    bool is_equal = size() == other.size();
    for (std::size_t i = 0; is_equal && i < size(); ++i) is_equal = begin_[i] == other.begin_[i];
    return is_equal;
  }

  /// Whether an element equals `key`.
  bool contains(const T& key) const {
    for (const T* element = begin_; element != end_; ++element) {
      if (*element == key) return true;
    }
    return false;
  }

  /// Raises the capacity to at least `count`.
  void reserve(std::size_t count) {
    if (count <= capacity()) return;
    if (count > PTRDIFF_MAX / sizeof(T)) throw std::bad_alloc();
    T* allocation = static_cast<T*>(::operator new(count * sizeof(T)));
    relocate_elements(allocation);
    end_ = allocation + size();
    if (begin_ != storage_.data()) ::operator delete(begin_);
    begin_ = allocation;
    capacity_end_ = allocation + count;
  }

  /// Appends `element` and returns the new last element. The argument may be an element of this vector.
  T& push_back(T element) {
    reserve_additional(1);
    ::new (end_) T(static_cast<T&&>(element));
    return *end_++;
  }
  /// Appends an element that is constructed from the arguments, and returns it.
  T& emplace_back() {
    reserve_additional(1);
    ::new (end_) T();
    return *end_++;
  }
  template <class... Arguments>
  T& emplace_back(Arguments&&... arguments) {
    return push_back(T(static_cast<Arguments&&>(arguments)...));
  }
  /// Removes the last element. Throws `std::out_of_range` if there is none.
  void pop_back() { truncate(&back()); }
  /// Removes all elements, and keeps the capacity.
  void clear() { truncate(begin_); }

  /// Sets the size to `count`. New elements are value-initialized, or are copies of `fill_value`.
  void resize(std::size_t count) {
    for (prepare_resize(count); size() < count; ++end_) ::new (end_) T();
  }
  // NOLINTNEXTLINE(performance-unnecessary-value-param): `fill_value` may be an element, which a reallocation moves
  void resize(std::size_t count, T fill_value) {
    for (prepare_resize(count); size() < count; ++end_) ::new (end_) T(fill_value);
  }

  /// Appends copies of a range, which must not be part of this vector.
  template <class Iterator>
  void append(Iterator first, Iterator last) {
    if (last - first < 0) detail::throw_negative_range_length(last - first);
    reserve_additional(static_cast<std::size_t>(last - first));
    for (T* next = end_; first != last; ++first) {
      ::new (next) T(*first);
      end_ = ++next;
    }
  }
  void append(const vec& elements) { append(elements.begin(), elements.end()); }

  /// Inserts `element` before `position`, and returns an iterator to it.
  T* insert(const T* position, T element) {
    const auto index = static_cast<std::size_t>(position - begin_);
    if (index == size()) return &push_back(static_cast<T&&>(element));
    get_checked_pointer(index);
    push_back(static_cast<T&&>(back()));
    for (T* target = end_ - 2; target != begin_ + index; --target) *target = static_cast<T&&>(target[-1]);
    begin_[index] = static_cast<T&&>(element);
    return begin_ + index;
  }

  /// Inserts `elements` before `position`, and returns an iterator to the first of them.
  T* insert_all(const T* position, vec elements) {
    const auto index = static_cast<std::size_t>(position - begin_);
    if (index > size()) detail::throw_index_out_of_range(index, size());
    elements.reserve(elements.size() + size() - index);
    for (T* tail = begin_ + index; tail != end_; ++tail) elements.push_back(static_cast<T&&>(*tail));
    truncate(begin_ + index);
    for (T& element : elements) push_back(static_cast<T&&>(element));
    return begin_ + index;
  }

  /// Removes a range or one element, and returns an iterator to the element that followed it.
  T* erase(const T* first, const T* last) {
    const auto first_index = static_cast<std::size_t>(first - begin_);
    const auto last_index = static_cast<std::size_t>(last - begin_);
    if (first_index > size()) detail::throw_index_out_of_range(first_index, size());
    if (first > last) detail::throw_negative_range_length(last - first);
    if (last_index > size()) detail::throw_index_out_of_range(last_index - 1, size());
    if (first != last) {
      T* target = begin_ + first_index;
      for (T* tail = begin_ + last_index; tail != end_; ++tail) *target++ = static_cast<T&&>(*tail);
      truncate(target);
    }
    return begin_ + first_index;
  }
  T* erase(const T* position) { return erase(position, position + 1); }

  /// Removes the elements that satisfy `predicate`, and keeps the order of the others.
  template <class Predicate>
  void erase_if(const Predicate& predicate) {
    T* target = begin_;
    for (T* element = begin_; element != end_; ++element) {
      if (predicate(*element)) continue;
      if (target != element) *target = static_cast<T&&>(*element);
      ++target;
    }
    truncate(target);
  }

 private:
  vec& reconstruct_from(vec& other) noexcept {
    this->~vec();
    return *::new (this) vec(static_cast<vec&&>(other));
  }

  T* get_checked_pointer(std::size_t index) const {
    // This does not call `size()`, which an unoptimized build would not inline.
    const auto count = static_cast<std::size_t>(end_ - begin_);
    if (index >= count) detail::throw_index_out_of_range(index, count);
    return begin_ + index;
  }

  /// Moves the elements to uninitialized memory at `target`, and destroys the originals.
  void relocate_elements(T* target) noexcept {
    for (T* element = begin_; element != end_; ++element, ++target) {
      ::new (target) T(static_cast<T&&>(*element));
      element->~T();
    }
  }

  /// Ensures capacity for `count` more elements. The capacity grows geometrically.
  void reserve_additional(std::size_t count) {
    if (count <= static_cast<std::size_t>(capacity_end_ - end_)) return;
    const std::size_t growth = count > size() ? count : size();
    // `reserve` rejects such a count, but the sum could wrap around to a small one.
    reserve(count > PTRDIFF_MAX ? count : size() + growth);
  }

  void prepare_resize(std::size_t count) {
    if (count < size()) {
      truncate(begin_ + count);
    } else {
      reserve_additional(count - size());
    }
  }

  void truncate(T* new_end) {
    if constexpr (!std::is_trivially_destructible_v<T>) {
      while (end_ != new_end) (--end_)->~T();
    }
    end_ = new_end;
  }

  [[no_unique_address]] detail::inline_storage<T, Inline> storage_;
  T* begin_ = storage_.data();
  T* end_ = begin_;
  T* capacity_end_ = begin_ + Inline;
};

}  // namespace nnx

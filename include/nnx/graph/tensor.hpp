#pragma once

#include <nnx/graph/dim.hpp>
#include <nnx/graph/element_conversion.hpp>
#include <nnx/io/blob.hpp>
#include <nnx/support/function_ref.hpp>

namespace nnx {

/// The size of a tensor in bytes. Throws `error` if the shape exceeds the limits.
inline size_t byte_size(element_type element, const integers& shape) {
  detail::check_shape(shape);
  return (static_cast<size_t>(product(shape) * bit_width(element)) + 7) / 8;
}

namespace detail {

template <class T>
void check_element_type(element_type actual) {
  static_assert(std::is_arithmetic_v<T> || std::is_same_v<T, std::byte> || std::is_void_v<T>,
                "nnx::tensor: data<T>() needs an arithmetic type or std::byte");
  if constexpr (std::is_arithmetic_v<T>) {
    // Booleans are stored as bytes, and a file may hold any nonzero byte for true.
    const bool reads_booleans = std::is_same_v<T, std::uint8_t> && actual == element_type::boolean;
    if (actual != element_type_of<T> && !reads_booleans)
      fail("a tensor of ", actual, " is accessed as ", element_type_of<T>, "; convert it with as() first");
  }
}

}  // namespace detail

/// An immutable row-major array that is cheap to copy. During evaluation it may instead be a sequence of tensors, and
/// an optional is a sequence of at most one. A string tensor holds its strings as `items`.
class tensor {
 public:
  /// An absent tensor.
  tensor() = default;

  /// Shares `bytes`, which must have exactly the size that the type and shape need.
  tensor(element_type element, integers shape, blob bytes) {
    if (const size_t expected_size = nnx::byte_size(element, shape); expected_size != bytes.size()) {
      fail("a tensor of ", element, shape, " needs ", expected_size, " bytes, but has ", bytes.size());
    }
    body_ = std::make_shared<const body>(body{element, std::move(shape), std::move(bytes), {}, false});
  }

  /// Copies `numbers` into a tensor of that shape.
  template <class T>
  static tensor of(integers shape, const vec<T>& numbers) {
    return {element_type_of<T>, std::move(shape), blob::copy(bytes_of(numbers.data(), numbers.size()))};
  }
  /// Copies `numbers` into a tensor of rank 1.
  template <class T>
  static tensor list(const vec<T>& numbers) {
    return of({std::ssize(numbers)}, numbers);
  }
  /// A tensor of rank 0.
  template <class T>
  static tensor scalar(T number) {
    return {element_type_of<T>, {}, blob::copy(bytes_of(&number, 1))};
  }

  /// A sequence of tensors.
  static tensor sequence(element_type element, vec<tensor> items) {
    // An optional may hold a sequence. A loop could nest them without end.
    for (const tensor& item : items)
      require(!item.is_sequence() || item.items().empty() || (items.size() == 1 && !item.items()[0].is_sequence()),
              "sequences nest too deeply; only an optional may hold a sequence");
    return tensor(body{element, {}, {}, std::move(items), true});
  }

  /// A string tensor.
  static tensor strings(integers shape, const vec<std::string>& texts) {
    nnx::byte_size(element_type::string, shape);
    if (product(shape) != std::ssize(texts))
      fail("a string tensor of shape ", shape, " has ", texts.size(), " strings");
    vec<tensor> items;
    items.reserve(texts.size());
    for (const std::string& text : texts) {
      items.emplace_back(element_type::u8, integers{std::ssize(text)}, blob::copy(bytes_of(text)));
    }
    return tensor(body{element_type::string, std::move(shape), {}, std::move(items), false});
  }

  /// Whether the tensor is present. The other members throw `error` if it is not.
  explicit operator bool() const { return body_ != nullptr; }
  /// The element type.
  element_type element() const { return get().element; }
  /// The sizes of the axes.
  const integers& shape() const { return get().shape; }
  /// The number of axes.
  int64_t rank() const { return std::ssize(shape()); }
  /// The number of elements.
  int64_t element_count() const { return product(shape()); }
  /// The stored bytes, which may be mapped or lazy.
  const blob& bytes() const { return get().bytes; }
  /// Their number.
  size_t byte_size() const { return bytes().size(); }
  /// Whether it is a sequence or an optional.
  bool is_sequence() const { return get().is_sequence; }
  /// The tensors of a sequence, or the strings of a string tensor as `u8` tensors.
  const vec<tensor>& items() const { return get().items; }

  /// The same bytes in another shape.
  tensor with_shape(integers new_shape) const {
    if (element() != element_type::string) return {element(), std::move(new_shape), bytes()};
    return tensor(body{element(), std::move(new_shape), {}, items(), false});
  }

  /// Rows `first` to `first + count` of the first axis, without copying.
  tensor slice_rows(size_t first, size_t count) const {
    integers sliced_shape = shape();
    const size_t row_size = byte_size() / static_cast<size_t>(std::max<int64_t>(sliced_shape[0], 1));
    sliced_shape[0] = static_cast<int64_t>(count);
    return {element(), std::move(sliced_shape), bytes().slice(first * row_size, count * row_size)};
  }

  /// The same tensor, with its bytes computed if they are lazy.
  tensor materialize() const { return bytes().is_lazy() ? tensor(element(), shape(), bytes().materialize()) : *this; }

  /// The tensor in `target_type`, in memory and aligned, so that `data` can read it.
  tensor as(element_type target_type) const {
    if (target_type == element()) {
      blob aligned = bytes().materialize(std::max<size_t>(byte_width(target_type), 1));
      return aligned.is_same_view(bytes()) ? *this : tensor(target_type, shape(), std::move(aligned));
    }
    std::byte* out = nullptr;
    blob converted = blob::allocate(nnx::byte_size(target_type, shape()), out);
    detail::convert_elements(element(), bytes().materialize().bytes().data(), target_type, out, element_count());
    return {target_type, shape(), std::move(converted)};
  }

  /// Throws unless the elements are of type `T` and aligned for it, as `as` returns them. `std::byte` reads any tensor.
  template <class T>
  const T* data() const {
    const std::byte* start = bytes().bytes().data();
    detail::check_element_type<T>(element());
    if constexpr (std::is_arithmetic_v<T>) {
      if (reinterpret_cast<std::uintptr_t>(start) % alignof(T) != 0)
        fail("the data of a tensor of ", element(), " is not aligned to ", alignof(T), " bytes; call as() first");
    }
    return reinterpret_cast<const T*>(start);
  }

  /// Copies the elements, converted to `T`.
  template <class T>
  vec<T> to_vector() const {
    vec<T> numbers(element_count());
    detail::convert_elements(element(), bytes().materialize().bytes().data(), element_type_of<T>,
                             reinterpret_cast<std::byte*>(numbers.data()), numbers.size());
    bytes().release_pages();
    return numbers;
  }

  /// The first element, converted to `T`.
  template <class T>
  T first() const {
    T number{};
    const blob start = bytes().slice(0, std::max<size_t>(byte_width(element()), 1)).materialize();
    detail::convert_elements(element(), start.bytes().data(), element_type_of<T>, reinterpret_cast<std::byte*>(&number),
                             1);
    start.release_pages();
    return number;
  }

  /// The only element, converted to `T`. Throws `error` if there is not exactly one.
  template <class T>
  T item() const {
    if (element_count() != 1) fail("one value is needed, but the shape is ", shape());
    return first<T>();
  }

 private:
  struct body {
    element_type element;
    integers shape;
    blob bytes;
    vec<tensor> items;
    bool is_sequence;
  };

  explicit tensor(body content) : body_(std::make_shared<const body>(std::move(content))) {}

  const body& get() const {
    require(body_ != nullptr, "a required tensor is absent");
    return *body_;
  }

  std::shared_ptr<const body> body_;
};

/// A list of tensors.
using tensors = vec<tensor>;

/// A tensor that a kernel is still filling.
class tensor_buffer {
 public:
  /// Allocates uninitialized memory.
  tensor_buffer(element_type element, const integers& shape)
      : tensor_(element, shape, blob::allocate(byte_size(element, shape), data_)) {}

  /// The elements, which must be of type `T`.
  template <class T = std::byte>
  T* data() const {
    detail::check_element_type<T>(tensor_.element());
    return reinterpret_cast<T*>(data_);
  }
  /// Sets every byte to zero.
  const tensor_buffer& fill_zeros() const {
    std::fill_n(data_, tensor_.byte_size(), std::byte{0});
    return *this;
  }
  /// The tensor. Do not write to the buffer after sharing it.
  const tensor& result() const { return tensor_; }
  /// The number of elements.
  int64_t element_count() const { return tensor_.element_count(); }

 private:
  std::byte* data_ = nullptr;
  tensor tensor_;
};

namespace detail {

/// Visits the elements in flat blocks that are loaded one at a time, so that weights need not be in memory at once.
inline void for_each_block(const tensor& content, function_ref<void(const tensor&)> visit) {
  const size_t width = byte_width(content.element());
  const size_t block = content.bytes().block_size() / width * width;
  for (size_t offset = 0; offset < content.byte_size(); offset += block) {
    const blob block_data =
        content.bytes().slice(offset, std::min(block, content.byte_size() - offset)).materialize(width);
    visit({content.element(), {static_cast<int64_t>(block_data.size() / width)}, block_data});
    block_data.release_pages();
  }
}

}  // namespace detail

/// Whether two tensors have the same element type, shape and bits.
inline bool are_identical(const tensor& a, const tensor& b) {
  if (a.element() != b.element() || a.shape() != b.shape() || a.items().size() != b.items().size()) return false;
  for (size_t i = 0; i < a.items().size(); ++i) {
    if (!are_identical(a.items()[i], b.items()[i])) return false;
  }
  if (a.bytes().is_same_view(b.bytes())) return true;
  const size_t block = std::max(a.bytes().block_size(), b.bytes().block_size());
  for (size_t offset = 0; offset < a.byte_size(); offset += block) {
    const size_t compared_size = std::min(block, a.byte_size() - offset);
    const blob left = a.bytes().slice(offset, compared_size).materialize();
    const blob right = b.bytes().slice(offset, compared_size).materialize();
    const bool is_equal = left.text() == right.text();
    left.release_pages();
    right.release_pages();
    if (!is_equal) return false;
  }
  return true;
}

}  // namespace nnx

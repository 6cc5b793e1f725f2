#pragma once

#include <cstddef>
#include <nnx/support/text.hpp>
#include <span>
#include <string_view>
#include <vector>

namespace nnx {

/// A read-only view of contiguous bytes.
using byte_span = std::span<const std::byte>;

/// A view of the bytes of `text`.
inline byte_span bytes_of(std::string_view text) {
  return {reinterpret_cast<const std::byte*>(text.data()), text.size()};
}

/// The bytes of `count` objects. Unlike `std::as_bytes`, it instantiates no `std::span<T>`, which is slow to compile.
template <class T>
byte_span bytes_of(const T* objects, std::size_t count) {
  return {reinterpret_cast<const std::byte*>(objects), count * sizeof(T)};
}

class blob;

/// A sequential output stream of bytes.
class sink {
 public:
  sink() = default;
  sink(const sink&) = delete;
  sink& operator=(const sink&) = delete;
  virtual ~sink() = default;

  /// Appends `bytes`, which need not outlive the call.
  virtual void write(byte_span bytes) = 0;

  /// Appends a blob by storing a reference to it, and returns true. If it returns false, as it does by default,
  /// `blob::write_to` passes the bytes to `write` instead.
  virtual bool write_by_reference(const blob& /*bytes*/) { return false; }
};

namespace detail {

/// Appends to a vector, which must outlive it.
class memory_sink final : public sink {
 public:
  explicit memory_sink(std::vector<std::byte>& buffer) : buffer_(&buffer) {}
  void write(byte_span bytes) override { buffer_->insert(buffer_->end(), bytes.begin(), bytes.end()); }

 private:
  std::vector<std::byte>* buffer_;
};

}  // namespace detail

}  // namespace nnx

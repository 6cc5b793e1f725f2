#pragma once

#include <array>
#include <cstring>
#include <nnx/io/blob.hpp>

namespace nnx::detail {

/// Advances a CRC-32C state by one zero bit, which multiplies it by x modulo the CRC's polynomial.
constexpr std::uint32_t shift_crc32c_bit(std::uint32_t state) {
  constexpr std::uint32_t reflected_polynomial = 0x82f63b78U;
  return (state >> 1U) ^ (state & 1U) * reflected_polynomial;
}

/// Computes the CRC-32C of the bytes that are written to it, and forwards them to `next` unless that is null.
class crc32c_sink final : public sink {
 public:
  explicit crc32c_sink(sink* next = nullptr) : next_(next) {}

  void write(byte_span bytes) override {
    if (next_ != nullptr) next_->write(bytes);
#ifdef __x86_64__
    // With the table alone, the checksum would take several times as long as copying the weights.
    if (__builtin_cpu_supports("sse4.2")) bytes = update_with_sse42(bytes);
#endif
    for (const std::byte byte : bytes)
      state_ = byte_table[(state_ ^ std::to_integer<std::uint32_t>(byte)) & 0xffU] ^ (state_ >> 8U);
  }

  std::uint32_t get_checksum() const { return ~state_; }

 private:
  static constexpr std::array<std::uint32_t, 256> byte_table = [] {
    std::array<std::uint32_t, 256> table{};
    for (std::uint32_t byte = 0; byte < table.size(); ++byte) {
      table[byte] = byte;
      for (int bit = 0; bit < 8; ++bit) table[byte] = shift_crc32c_bit(table[byte]);
    }
    return table;
  }();

#ifdef __x86_64__
  static constexpr size_t lane_size = 4096;
  static constexpr size_t word_size = sizeof(std::uint64_t);

  /// Advances `state` by `lane_size` zero bytes, which multiplies it by x^(8 * lane_size) modulo the polynomial.
  static std::uint32_t shift_by_lane(std::uint32_t state) {
    // The bit order is reflected, so the highest bit is the coefficient of x^0.
    constexpr std::uint32_t one = 1U << 31U;
    constexpr std::uint32_t factor = [] {
      std::uint32_t power = one;
      for (size_t byte = 0; byte < lane_size; ++byte) power = byte_table[power & 0xffU] ^ (power >> 8U);
      return power;
    }();
    std::uint32_t product = 0;
    for (std::uint32_t bit = one; bit != 0; bit >>= 1U) {
      product ^= (factor & bit) != 0 ? state : 0;
      state = shift_crc32c_bit(state);
    }
    return product;
  }

  [[gnu::target("sse4.2")]] static std::uint32_t update_with_word(std::uint32_t state, const std::byte* address) {
    std::uint64_t word = 0;
    std::memcpy(&word, address, word_size);
    return static_cast<std::uint32_t>(__builtin_ia32_crc32di(state, word));
  }

  /// Processes the whole words of `bytes`, and returns the remainder. The instruction has a latency of three cycles, so
  /// three lanes are interleaved and then combined.
  [[gnu::target("sse4.2")]] byte_span update_with_sse42(byte_span bytes) {
    std::uint32_t state = state_;
    for (; bytes.size() >= 3 * lane_size; bytes = bytes.subspan(3 * lane_size)) {
      std::uint32_t second_lane = 0;
      std::uint32_t third_lane = 0;
      for (const std::byte* word = bytes.data(); word != bytes.data() + lane_size; word += word_size) {
        state = update_with_word(state, word);
        second_lane = update_with_word(second_lane, word + lane_size);
        third_lane = update_with_word(third_lane, word + 2 * lane_size);
      }
      state = shift_by_lane(shift_by_lane(state) ^ second_lane) ^ third_lane;
    }
    for (; bytes.size() >= word_size; bytes = bytes.subspan(word_size)) state = update_with_word(state, bytes.data());
    state_ = state;
    return bytes;
  }
#endif

  sink* next_;
  std::uint32_t state_ = ~std::uint32_t{0};
};

}  // namespace nnx::detail

#pragma once

#include <nnx/eval/lazy_folding.hpp>
#include <nnx/formats/nnef/traits.hpp>
#include <nnx/io/file_signatures.hpp>

/// NNEF's `.dat` files: a header of 128 bytes, followed by the elements, which the specification calls items.
namespace nnx::formats::nnef {

enum class item_type : std::uint32_t {
  floating,
  unsigned_integer,
  quantized_unsigned,
  quantized_signed,
  signed_integer,
  logical
};

struct tensor_header {
  std::array<std::uint8_t, 4> magic_and_version{0x4e, 0xef, 1, 0};
  /// In bytes.
  std::uint32_t data_size = 0;
  std::uint32_t rank = 0;
  std::array<std::uint32_t, max_stored_rank> extents{};
  std::uint32_t bits_per_item = 0;
  /// An `item_type` in the low 16 bits, and a vendor code in the high 16 bits.
  std::uint32_t item_type_code = 0;
  std::array<std::uint32_t, 19> parameters{};
};
static_assert(sizeof(tensor_header) == 128);

/// The content of a tensor file.
struct stored_tensor {
  tensor content;
  /// Whether its integers represent scalars, with the parameters in `graph.quant`.
  bool is_quantized = false;
};

inline item_type get_item_type(const tensor_header& header) {
  const std::uint32_t code = header.item_type_code;
  // One edition of the specification printed the binary codes as if they were hexadecimal.
  if (code == 0x10) return item_type::quantized_unsigned;
  if (code == 0x11) return item_type::quantized_signed;
  if (code == 0x100) return item_type::signed_integer;
  if (code == 0x101) return item_type::logical;
  if (code > std::to_underlying(item_type::logical))
    fail("unknown item type ", code, code >> 16U != 0 ? "; it is a vendor extension, as in tract's dialect" : "");
  // Older files have one code for all integers, and the signedness in the first parameter.
  const auto type = static_cast<item_type>(code);
  return type == item_type::unsigned_integer && header.parameters[0] != 0 ? item_type::signed_integer : type;
}

/// Expands items of any width to i64. They are packed with the most significant bit first.
inline tensor unpack_items(const blob& data, const integers& shape, std::uint32_t bits_per_item, bool is_signed) {
  const tensor_buffer unpacked(element_type::i64, shape);
  const byte_span bytes = data.bytes();
  for (int64_t i = 0, count = unpacked.element_count(); i < count; ++i) {
    std::uint64_t number = 0;
    for (size_t bit = i * bits_per_item; bit < (i + 1U) * size_t{bits_per_item}; ++bit)
      number = number << 1U | (std::to_integer<unsigned>(bytes[bit / 8]) >> (7 - bit % 8) & 1U);
    const bool is_negative = is_signed && number >> (bits_per_item - 1) != 0;
    unpacked.data<int64_t>()[i] =
        static_cast<int64_t>(is_negative ? number - (std::uint64_t{1} << bits_per_item) : number);
  }
  return unpacked.result();
}

/// Packs eight booleans into each byte, with the most significant bit first.
inline blob pack_booleans(const tensor& content) {
  const vec<std::uint8_t> booleans = content.to_vector<std::uint8_t>();
  vec<std::uint8_t> packed((booleans.size() + 7) / 8);
  for (size_t i = 0; i < booleans.size(); ++i) packed[i / 8] |= booleans[i] != 0 ? 0x80U >> (i % 8) : 0;
  return tensor::list(packed).bytes();
}

inline tensor_header read_tensor_header(const blob& file) {
  tensor_header header;
  if (file.size() >= sizeof header) std::memcpy(&header, file.bytes().data(), sizeof header);
  if (file.size() < sizeof header || header.magic_and_version != tensor_header().magic_and_version) {
    throw_if_detected(detect_unsupported_file_type(file));
    fail("the file (", file.size(), " bytes) does not start with the header of an NNEF tensor file of version 1.0");
  }
  file.release_pages();
  if (header.rank > max_stored_rank) fail("the header has rank ", header.rank, "; the maximum is ", max_stored_rank);
  if (header.bits_per_item < 1 || header.bits_per_item > 64)
    fail("the header has ", header.bits_per_item, " bits per item; expected 1 to 64");
  return header;
}

inline stored_tensor read_tensor_file(const blob& file) {
  const tensor_header header = read_tensor_header(file);
  const std::uint32_t bits = header.bits_per_item;
  const integers shape(header.extents.begin(), header.extents.begin() + header.rank);
  const size_t data_size = (static_cast<size_t>(checked_multiply(product(shape), bits)) + 7) / 8;
  // An early writer made the header 4 bytes too long.
  const size_t data_offset = sizeof header + (file.size() == sizeof header + 4 + data_size ? 4 : 0);
  if (header.data_size != data_size || file.size() != data_offset + data_size) {
    fail("shape ", shape, " with ", bits, " bits per item needs ", data_size, " bytes, but the header declares ",
         header.data_size, " and the file has ", file.size() - data_offset);
  }
  const blob data = file.slice(data_offset, data_size);
  const item_type type = get_item_type(header);
  const bool is_signed = type == item_type::signed_integer || type == item_type::quantized_signed;
  const char* integer_prefix = is_signed ? "i" : "u";
  const auto element = parse_element_type(cat(type == item_type::floating ? "f" : integer_prefix, bits));
  if (type == item_type::floating && !element) fail("the items are floats of ", bits, " bits; expected 16, 32 or 64");
  const tensor content =
      element && is_computable(*element) ? tensor(*element, shape, data) : unpack_items(data, shape, bits, is_signed);
  if (type == item_type::logical) return {content.as(element_type::boolean)};
  if (type != item_type::quantized_signed && type != item_type::quantized_unsigned) return {content};
  const element_type byte_type = is_signed ? element_type::i8 : element_type::u8;
  return {.content = bits < 8 ? content.as(byte_type) : content, .is_quantized = true};
}

/// Casts `content` to its `get_portable_type`. Declines if an integer does not fit.
inline tensor cast_to_portable_type(const tensor& content) {
  const element_type element = get_portable_type(content.element());
  if (element == content.element()) return content;
  if (element == element_type::i32 && is_computable(content.element()) &&
      !is_lossless_cast(element, content.element())) {
    for (const double number : content.to_vector<double>()) {
      if (number < INT32_MIN || number > INT32_MAX)
        decline("NNEF's runtimes store integers in 32 bits, but a constant has the value ", number);
    }
  }
  return fold_op(ops::cast{element}, {content}, {element, to_dims(content.shape())});
}

inline item_type choose_item_type(const stored_tensor& stored) {
  const element_type element = stored.content.element();
  if (stored.is_quantized)
    return is_signed_integer(element) ? item_type::quantized_signed : item_type::quantized_unsigned;
  if (element == element_type::boolean) return item_type::logical;
  return is_float(element) ? item_type::floating : item_type::signed_integer;
}

/// Returns the file's header and its data. A tensor that is not quantized must have a portable type.
inline vec<blob> encode_tensor_file(const stored_tensor& stored) {
  const tensor& content = stored.content;
  const bool is_logical = content.element() == element_type::boolean;
  const blob data = is_logical ? pack_booleans(content) : content.bytes();
  if (data.size() > UINT32_MAX || content.rank() > max_stored_rank) {
    fail("an NNEF tensor file cannot store ", fact(content).type(), "; the limits are ", UINT32_MAX, " bytes and rank ",
         max_stored_rank);
  }
  tensor_header header{.data_size = static_cast<std::uint32_t>(data.size()),
                       .rank = static_cast<std::uint32_t>(content.rank()),
                       .bits_per_item = is_logical ? 1U : bit_width(content.element()),
                       .item_type_code = std::to_underlying(choose_item_type(stored))};
  std::ranges::copy(content.shape(), header.extents.begin());
  return {blob::copy(bytes_of(&header, 1)), data};
}

}  // namespace nnx::formats::nnef

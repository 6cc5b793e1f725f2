#pragma once

#include <nnx/eval/evaluate.hpp>
#include <nnx/io/archive.hpp>
#include <nnx/kernels/strided.hpp>

/// NumPy's `.npy` and `.npz` files, for feeds and results.
namespace nnx {
namespace detail {

inline constexpr std::string_view npy_magic = "\x93NUMPY";

/// Returns a code such as `f4`, or an empty string if NumPy has no such type.
inline std::string get_npy_type_code(element_type element) {
  if (!is_computable(element) || element == element_type::bf16) return {};
  return get_element_type_info(element).kind + to_text(byte_width(element));
}

/// The text after `'key':` in `header`, up to one of `terminators`, without quotes, parentheses and spaces.
inline std::string get_npy_header_field(std::string_view header, std::string_view key, std::string_view terminators) {
  const size_t found = header.find(cat("'", key, "':"));
  if (found == std::string_view::npos) fail("its header has no ", key);
  header.remove_prefix(found + key.size() + 3);
  std::string field(header.substr(0, header.find_first_of(terminators)));
  std::erase_if(field, [](char c) { return c == ' ' || c == '\'' || c == '('; });
  return field;
}

inline blob reverse_byte_order(const blob& data, size_t element_size) {
  std::byte* swapped_data = nullptr;
  blob swapped = blob::allocate(data.size(), swapped_data);
  const byte_span bytes = data.bytes();
  for (size_t offset = 0; offset < bytes.size(); offset += element_size)
    std::ranges::reverse_copy(bytes.subspan(offset, element_size), swapped_data + offset);
  return swapped;
}

/// Throws `unsupported` for an array of strings, objects or complex numbers.
inline tensor read_npy(const blob& file) {
  // The magic string is followed by two version bytes and the size of the header, which has 2 bytes in version 1.
  constexpr size_t version_offset = npy_magic.size();
  constexpr size_t length_offset = version_offset + 2;
  if (file.size() <= length_offset + sizeof(std::uint32_t) || !file.text().starts_with(npy_magic))
    fail("it is not a NumPy array: its ", file.size(), " bytes do not start with an .npy header");
  const size_t length_field_size = file.text()[version_offset] == 1 ? 2 : 4;
  std::uint32_t header_size = 0;
  std::memcpy(&header_size, file.bytes().data() + length_offset, length_field_size);
  const std::string_view header = file.slice(length_offset + length_field_size, header_size).text();
  const std::string type_code = get_npy_header_field(header, "descr", ",}");
  auto element = element_type::boolean;
  while (is_computable(element) && (type_code.size() < 2 || get_npy_type_code(element) != type_code.substr(1))) {
    element = static_cast<element_type>(static_cast<int>(element) + 1);
  }
  if (!is_computable(element)) decline("its type ", quote(type_code), " is not a real number");
  integers shape;
  const std::string sizes = get_npy_header_field(header, "shape", ")");
  for (const std::string_view size : split_text(sizes, ',')) shape.push_back(parse_number<int64_t>(size).value_or(-1));
  blob data = file.slice(length_offset + length_field_size + header_size, byte_size(element, shape));
  if (type_code[0] == '>') data = reverse_byte_order(data, byte_width(element));
  if (get_npy_header_field(header, "fortran_order", ",}") != "True") return {element, shape, data};
  integers reversed_axes = make_index_range(0, std::ssize(shape));
  std::ranges::reverse(reversed_axes);
  return kernel::transpose({element, permute(shape, reversed_axes), data}, reversed_axes);
}

inline member_file make_npy_member(const named_tensor& array) {
  if (array.content.is_sequence() || !is_numeric(array.content.element())) {
    fail("cannot save ", quote(array.name), ": a NumPy file cannot hold ", fact(array.content).type());
  }
  const tensor content =
      get_npy_type_code(array.content.element()).empty() ? array.content.as(element_type::f32) : array.content;
  std::string header =
      cat("{'descr': '<", get_npy_type_code(content.element()), "', 'fortran_order': False, 'shape': (",
          join(content.shape(), ", "), content.rank() == 1 ? ",)}" : ")}");
  // The data starts at a multiple of 64 bytes, after the magic string, the version, the length and the header.
  constexpr size_t alignment = 64;
  constexpr size_t prefix_size = npy_magic.size() + 4;
  header.append(alignment - 1 - (header.size() + prefix_size) % alignment, ' ').push_back('\n');
  const std::string version_and_length{1, 0, static_cast<char>(header.size() % 256),
                                       static_cast<char>(header.size() / 256)};
  return {array.name + ".npy", {blob::copy(bytes_of(cat(npy_magic, version_and_length, header))), content.bytes()}};
}

inline named_tensors read_npz_arrays(const source& input, bool tolerates_other_types) {
  named_tensors arrays;
  std::string location;
  try {
    for (const auto& [name, file] : read_archive(input)) {
      location = ", array " + quote(name);
      named_tensor& array = arrays.push_back({name.ends_with(".npy") ? name.substr(0, name.size() - 4) : name, {}});
      try {
        array.content = read_npy(file);
      } catch (const unsupported&) {
        if (!tolerates_other_types) throw;
        array.content = tensor::strings({0}, {});
      }
    }
  } catch (const error& cause) {
    fail(input.description(), location, ": ", cause.what());
  }
  return arrays;
}

}  // namespace detail

/// Reads the arrays of an `.npz` file. It needs libarchive.
inline named_tensors read_npz(const source& input) {
  return detail::read_npz_arrays(input, /*tolerates_other_types=*/false);
}

/// Writes an `.npy` file. The array's name appears only in errors.
inline void write_npy(const named_tensor& array, const destination& output) {
  const auto [name, parts] = detail::make_npy_member(array);
  output.write([&](sink& out) {
    for (const blob& part : parts) part.write_to(out);
  });
}

/// Writes an `.npz` file. Element types that NumPy lacks, such as bfloat16, are saved as float32.
inline void write_npz(const named_tensors& arrays, const destination& output) {
  vec<detail::member_file> members;
  std::unordered_set<std::string_view> saved_names;
  for (const named_tensor& array : arrays) {
    if (saved_names.insert(array.name).second) members.push_back(detail::make_npy_member(array));
  }
  output.write([&](sink& out) { detail::write_archive(members, detail::archive_kind::zip, out); });
}

}  // namespace nnx

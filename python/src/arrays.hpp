#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <nnx/graph/port_options.hpp>

/// Tensors as NumPy arrays, and text as Python strings. Each function needs the GIL.
namespace nnx::python {

namespace nb = nanobind;

/// A name from a model need not be UTF-8. It comes back from Python with the same bytes.
inline nb::object make_string(std::string_view text) {
  return nb::bytes(text.data(), text.size()).attr("decode")("utf-8", "surrogateescape");
}

/// Takes `str` or `bytes`.
inline std::string read_string(nb::handle text) {
  const auto bytes = nb::cast<nb::bytes>(nb::isinstance<nb::str>(text) ? text.attr("encode")("utf-8", "surrogateescape")
                                                                       : nb::borrow(text));
  return {bytes.c_str(), bytes.size()};
}

inline nb::list make_strings(const vec<std::string>& texts) {
  nb::list strings;
  for (const std::string& text : texts) strings.append(make_string(text));
  return strings;
}

/// NumPy lacks the narrow types, so they get a wider one that holds every value.
inline element_type get_numpy_element(element_type element) {
  if (element == element_type::bf16) return element_type::f32;
  if (is_computable(element) || !is_numeric(element)) return element;
  if (is_float(element)) return element_type::f32;
  return is_signed_integer(element) ? element_type::i8 : element_type::u8;
}

inline nb::dlpack::dtype get_dlpack_type(element_type element) {
  using enum nb::dlpack::dtype_code;
  nb::dlpack::dtype_code code = element == element_type::boolean ? Bool : Complex;
  if (is_float(element)) code = Float;
  if (is_integer(element)) code = is_signed_integer(element) ? Int : UInt;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(bit_width(element)), 1};
}

/// The array is read-only, and shares the tensor's bytes if they are stored in a type of NumPy's. A sequence becomes a
/// list.
inline nb::object make_array(const tensor& content) {
  const std::vector<size_t> shape(content.shape().begin(), content.shape().end());
  if (content.is_sequence() || content.element() == element_type::string) {
    nb::list items;
    for (const tensor& item : content.items())
      items.append(content.is_sequence() ? make_array(item) : make_string(item.bytes().materialize().text()));
    if (content.is_sequence()) return items;
    nb::list sizes;
    for (const size_t size : shape) sizes.append(size);
    return nb::module_::import_("numpy").attr("array")(items, "object").attr("reshape")(sizes);
  }
  const element_type element = get_numpy_element(content.element());
  auto stored = std::make_unique<tensor>(element == content.element() ? content.materialize() : content.as(element));
  const void* const data = stored->byte_size() > 0 ? stored->data<std::byte>() : static_cast<const void*>(stored.get());
  const nb::capsule owner(stored.release(), [](void* pointer) noexcept { delete static_cast<tensor*>(pointer); });
  return nb::cast(
      nb::ndarray<nb::numpy, nb::ro>(data, shape.size(), shape.data(), owner, nullptr, get_dlpack_type(element)));
}

inline nb::dict make_arrays(const named_tensors& contents) {
  nb::dict arrays;
  for (const auto& [name, content] : contents) arrays[make_string(name)] = make_array(content);
  return arrays;
}

/// Copies a C-contiguous array, or a list of them as a sequence.
inline tensor read_tensor(nb::handle object) {
  if (nb::isinstance<nb::list>(object)) {
    tensors items;
    for (const nb::handle item : object) items.push_back(read_tensor(item));
    const element_type element = items.empty() ? element_type::unknown : items.front().element();
    return tensor::sequence(element, std::move(items));
  }
  const auto array = nb::cast<nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>>(object);
  for (auto index = std::to_underlying(element_type::boolean); index <= std::to_underlying(element_type::u64);
       ++index) {
    const auto element = static_cast<element_type>(index);
    if (get_dlpack_type(element) != array.dtype()) continue;
    return {element, integers(array.shape_ptr(), array.shape_ptr() + array.ndim()),
            blob::copy({static_cast<const std::byte*>(array.data()), array.nbytes()})};
  }
  fail("an array of ", read_string(nb::str(object.attr("dtype"))), " cannot be evaluated or compared");
}

/// Takes pairs of a name and an array.
inline named_tensors read_named_tensors(nb::handle pairs) {
  named_tensors contents;
  for (const nb::handle pair : pairs) contents.push_back({read_string(pair[0]), read_tensor(pair[1])});
  return contents;
}

}  // namespace nnx::python

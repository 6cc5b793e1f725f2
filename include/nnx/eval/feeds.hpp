#pragma once

#include <cmath>
#include <nnx/eval/npz.hpp>

/// Inputs as NumPy users save them, for evaluation, verification and calibration.
namespace nnx {
namespace detail {

inline bool is_image_file(std::string_view content) {
  constexpr std::array<std::string_view, 7> signatures{"\x89PNG", "\xff\xd8\xff", "GIF8", "BM", "RIFF", "II*", "MM"};
  return std::ranges::any_of(signatures, [&](std::string_view signature) { return content.starts_with(signature); });
}

/// Converts `content` to `element`. A float may be rounded to another float type; any other change of a value throws
/// an `error` that starts with `description`.
inline tensor convert_checked(const tensor& content, element_type element, std::string_view description) {
  if (content.element() == element || element == element_type::unknown) return content;
  if (content.is_sequence()) {
    tensors items = content.items();
    for (tensor& item : items) item = convert_checked(item, element, description);
    return tensor::sequence(element, std::move(items));
  }
  if (!is_computable(content.element()) || !is_computable(element)) {
    fail(description,
         is_numeric(content.element()) ? cat(" is ", content.element()) : " is not an array of real numbers",
         "; expected ", element);
  }
  if (is_lossless_cast(element, content.element())) return content.as(element);
  for_each_block(content, [&](const tensor& block) {
    const vec<double> numbers = block.to_vector<double>();
    const vec<double> converted = block.as(element).to_vector<double>();
    for (size_t i = 0; i < numbers.size(); ++i) {
      const bool fits =
          is_float(element) ? std::isfinite(converted[i]) == std::isfinite(numbers[i]) : converted[i] == numbers[i];
      if (!fits)
        fail(description, " has the ", content.element(), " value ", numbers[i], ", which ", element, " cannot hold");
    }
  });
  return content.as(element);
}

}  // namespace detail

/// Reads an `.npz` file, or an `.npy` file as one array named `arr_0`. An array that does not hold numbers becomes an
/// empty string tensor, so that it is an error only if it is used.
inline named_tensors read_arrays(const source& input) {
  std::error_code ignored;
  const bool is_directory = input.path() && std::filesystem::is_directory(*input.path(), ignored);
  const blob content = is_directory ? blob() : input.content();
  if (is_directory || detail::is_image_file(content.text())) {
    fail("cannot read ", input.description(), ": it is ", is_directory ? "a directory" : "an image",
         ". Load and preprocess your data as your application does, and save the arrays with "
         "numpy.savez(\"samples.npz\", INPUT_NAME=array)");
  }
  if (!content.text().starts_with(detail::npy_magic))
    return detail::read_npz_arrays(input, /*tolerates_other_types=*/true);
  try {
    return {{"arr_0", detail::read_npy(content)}};
  } catch (const error& cause) {
    fail(input.description(), ": ", cause.what());
  }
}

/// Picks an array for each input of `model`, and converts it to the input's element type. Other arrays are ignored,
/// and shapes are not checked. An input takes the array of its name, or else the one that `numpy.savez` names after the
/// input's position; a model's only input also takes the only array.
inline named_tensors select_feeds(const core_graph& model, const named_tensors& arrays) {
  const auto required_count =
      std::ranges::count_if(model.inputs(), [](const port& input) { return !input.initial_value; });
  named_tensors feeds;
  size_t position = 0;
  for (const port& input : model.inputs()) {
    const tensor_type& type = model[input.value].known;
    const tensor* array = find_tensor(arrays, input.name);
    if (!input.initial_value) {
      if (array == nullptr) array = find_tensor(arrays, cat("arr_", position));
      if (array == nullptr && required_count == 1 && arrays.size() == 1) array = &arrays[0].content;
      ++position;
    }
    if (array != nullptr) {
      feeds.push_back(
          {input.name, detail::convert_checked(*array, type.element, "the array for the input " + quote(input.name))});
    } else if (!input.initial_value) {
      vec<std::string> names;
      for (const named_tensor& other : arrays) names.push_back(quote(other.name));
      fail("the input ", quote(input.name), " (", type, ") is not fed", names.empty() ? "" : "; the arrays are ",
           join(names, ", "));
    }
  }
  return feeds;
}

}  // namespace nnx

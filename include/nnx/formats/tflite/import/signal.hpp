#pragma once

#include <nnx/formats/tflite/import/rule.hpp>
#include <nnx/ops/fourier.hpp>

namespace nnx::formats::tflite {

/// The real and imaginary components of input 0. The core has no complex arithmetic, so they are computed from the
/// input of the RFFT2D that produces it. That op then becomes dead.
inline values make_complex_components(const source_node& node) {
  value spectrum = node[0];
  while (is_view(spectrum)) spectrum = spectrum.input(0);
  const auto* producer = spectrum.get_producer_as<ops::foreign>();
  if (producer == nullptr || producer->type != "RFFT2D")
    decline("the input of ", node.op.name,
            " is not from an RFFT2D, the only source of complex values that nnx supports");
  const integers fft_lengths = spectrum.input(1).to_integers();
  value pairs = make_fourier_transform(make_unsqueeze(spectrum.input(0), {-1}),
                                       {.length = fft_lengths[1], .inverse = false, .one_sided = true});
  if (fft_lengths[0] != 1 || pairs.size(-3) != 1)
    pairs = move_axis(make_fourier_transform(move_axis(pairs, -3, -2),
                                             {.length = fft_lengths[0], .inverse = false, .one_sided = false}),
                      -2, -3);
  node.set_preservation(preservation_policy::never);
  const auto make_component = [&](int64_t index) {
    return spectrum == node[0] ? make_gather_item(pairs, -1, index)
                               : make_reshape(make_gather_item(pairs, -1, index), node[0].sizes());
  };
  return {make_component(0), make_component(1)};
}

inline void add_signal_rules(import_table& table) {
  table.add({{"REAL", [](const source_node& node) { return values{make_complex_components(node)[0]}; }},
             {"IMAG", [](const source_node& node) { return values{make_complex_components(node)[1]}; }},
             {"COMPLEX_ABS", [](const source_node& node) {
                const values components = make_complex_components(node);
                return values{ops::sqrt(components[0] * components[0] + components[1] * components[1])};
              }}});
}

}  // namespace nnx::formats::tflite

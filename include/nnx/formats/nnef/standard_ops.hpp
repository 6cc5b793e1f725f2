#pragma once

#include <map>
#include <nnx/formats/nnef/parser.hpp>

/// The signatures of NNEF's standard ops.
namespace nnx::formats::nnef {

/// Ops that have the same signature.
struct signature_row {
  /// Separated by spaces.
  std::string_view names;
  /// The tensors, then a semicolon and the attributes. A tensor is `scalar` unless it has a suffix: `?` for generic,
  /// `#` for integer, `!` for logical. A final `*` makes it an array of tensors, and `=` gives a default value.
  std::string_view parameters;
  /// The number of results, or `*` for one array of tensors.
  std::string_view results = "1";
};

#define NNX_NNEF_WINDOW "border='constant' padding=[] stride=[] dilation=[]"

inline constexpr signature_row signature_rows[] = {
    {"external", "; shape"},
    {"variable", "; shape label"},
    {"constant", "; shape value"},
    {"update", "variable? value?"},
    {"neg rcp exp log sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh abs sign floor ceil round", "x"},
    {"sqr sqrt rsqr rsqrt log2 sigmoid relu gelu silu softplus", "x"},
    {"copy", "x?"},
    {"not", "x!"},
    {"add sub mul div pow lt gt le ge eq ne min max", "x y"},
    {"and or", "x! y!"},
    {"select", "condition! true_value? false_value?"},
    {"clamp", "x a b"},
    {"cast", "input?"},
    {"prelu", "x alpha"},
    {"leaky_relu", "x ; alpha"},
    {"elu", "x ; alpha=1.0"},
    {"selu", "x ; alpha=1.67326319 lambda=1.05070102"},
    {"softabs", "x ; epsilon"},
    {"softmax", "x ; axes=[1]"},
    {"matmul", "A B ; transposeA=false transposeB=false"},
    {"linear", "input filter bias=0.0"},
    {"conv", "input filter bias=0.0 ; " NNX_NNEF_WINDOW " groups=1"},
    {"deconv", "input filter bias=0.0 ; " NNX_NNEF_WINDOW " output_shape=[] groups=1"},
    {"separable_conv", "input plane_filter point_filter bias=0.0 ; " NNX_NNEF_WINDOW " groups=1"},
    {"separable_deconv", "input plane_filter point_filter bias=0.0 ; " NNX_NNEF_WINDOW " output_shape=[] groups=1"},
    {"box", "input ; size " NNX_NNEF_WINDOW " normalize=false"},
    {"debox", "input ; size " NNX_NNEF_WINDOW " output_shape=[] normalize=false"},
    {"max_pool avg_pool rms_pool argmax_pool", "input ; size " NNX_NNEF_WINDOW},
    {"max_pool_with_index", "input ; size " NNX_NNEF_WINDOW, "2"},
    {"sample", "input index# ; size " NNX_NNEF_WINDOW},
    {"desample", "input index# ; size " NNX_NNEF_WINDOW " output_shape=[]"},
    {"nearest_downsample area_downsample nearest_upsample", "input ; factor"},
    {"multilinear_upsample", "input ; factor method='symmetric' border='replicate'"},
    {"sum_reduce", "input ; axes normalize=false"},
    {"max_reduce min_reduce mean_reduce argmax_reduce argmin_reduce", "input ; axes"},
    {"all_reduce any_reduce", "input! ; axes"},
    {"moments", "input ; axes", "2"},
    {"reshape", "input? ; shape axis_start=0 axis_count=-1"},
    {"squeeze unsqueeze transpose", "input? ; axes"},
    {"split", "value? ; axis ratios", "*"},
    {"unstack", "value? ; axis", "*"},
    {"concat stack", "values?* ; axis"},
    {"slice", "input? ; axes begin end stride=[]"},
    {"pad", "input ; padding border='constant' value=0.0"},
    {"tile", "input? ; repeats"},
    {"gather", "input? indices# ; axis=0"},
    {"copy_n", "x? ; times", "*"},
    {"add_n", "x*"},
    {"local_response_normalization", "input ; size alpha=1.0 beta=0.5 bias=1.0"},
    {"local_mean_normalization", "input ; size"},
    {"local_variance_normalization local_contrast_normalization", "input ; size bias=0.0 epsilon=0.0"},
    {"l1_normalization l2_normalization", "input ; axes bias=0.0 epsilon=0.0"},
    {"batch_normalization", "input mean variance offset scale ; epsilon"},
    {"avg_roi_pool max_roi_pool", "input rois batch_index# ; output_size"},
    {"roi_resample", "input rois batch_index# ; output_size method='symmetric'"},
    {"avg_roi_align max_roi_align", "input rois batch_index# ; output_size sampling_rate resize_method='symmetric'"},
    {"min_max_linear_quantize", "x min max ; bits signed symmetric"},
    {"linear_quantize", "x min max ; bits"},
    {"zero_point_linear_quantize", "x zero_point# scale ; bits signed symmetric"},
    {"logarithmic_quantize", "x max ; bits"},
};

#undef NNX_NNEF_WINDOW

inline element_type parse_type_suffix(char suffix) {
  switch (suffix) {
    case '?': return element_type::unknown;
    case '#': return element_type::i32;
    case '!': return element_type::boolean;
    default: return element_type::f32;
  }
}

/// The declaration of a row's ops, without a name.
inline fragment parse_signature(const signature_row& row) {
  fragment declaration{.default_type_argument = "scalar"};
  bool is_tensor = true;
  for (const std::string_view word : split_text(row.parameters, ' ')) {
    if (word == ";") {
      is_tensor = false;
      continue;
    }
    const size_t name_length = std::min(word.find_first_of("?#!*="), word.size());
    const char suffix = name_length < word.size() ? word[name_length] : ' ';
    parameter& added = declaration.parameters.push_back({.name = word.substr(0, name_length),
                                                         .is_tensor = is_tensor,
                                                         .is_array = word.ends_with('*'),
                                                         .element = parse_type_suffix(suffix)});
    if (suffix == '=') added.default_value = parser(word.substr(name_length + 1)).parse_expression();
  }
  declaration.results.resize(row.results == "2" ? 2 : 1,
                             {.name = "result", .is_tensor = true, .is_array = row.results == "*"});
  return declaration;
}

/// The declarations of the standard ops, by name. They have no bodies, because each has an import rule instead.
inline const std::map<std::string_view, fragment>& get_standard_ops() {
  static const auto standard_ops = [] {
    std::map<std::string_view, fragment> declarations;
    for (const signature_row& row : signature_rows) {
      fragment declaration = parse_signature(row);
      for (const std::string_view name : split_text(row.names, ' ')) {
        declaration.name = name;
        declarations.emplace(name, declaration);
      }
    }
    return declarations;
  }();
  return standard_ops;
}

}  // namespace nnx::formats::nnef

#pragma once

#include <nnx/formats/tensorflow/traits.hpp>

namespace nnx::formats::tensorflow {

/// What a file must declare for the ops that nnx writes, besides the attributes that their rules set.
struct op_signature {
  std::string_view op_names;
  /// The names of the output arguments, space-separated. Inside a function, inputs refer to these.
  std::string_view results;
  /// The type attributes, each as "name=operand". The operand is the index of an input, or `y` for the output. The type
  /// attributes of indices and sizes are omitted, so they have their default, int32.
  std::string_view type_attributes = "T=0";
};

inline op_signature get_signature(std::string_view name) {
  static constexpr std::array<op_signature, 25> table{{
      {"Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor Invert IsNan Log Neg Reciprocal Round Rsqrt "
       "Sigmoid Sign Sin Sinh Sqrt Square Tan Tanh Transpose",
       "y"},
      {"AddV2 BitwiseAnd BitwiseOr BitwiseXor Div Equal FloorMod Greater GreaterEqual LeftShift Less LessEqual Maximum "
       "Minimum Mod Mul NotEqual Pow RealDiv RightShift Sub",
       "z"},
      {"LogicalAnd LogicalOr", "z", ""},
      {"LogicalNot", "y", ""},
      {"Elu LeakyRelu Relu Relu6 Softplus", "activations"},
      {"Cumprod Cumsum", "out"},
      {"ResizeBilinear ResizeNearestNeighbor", "resized_images"},
      {"Conv2DBackpropInput Conv3DBackpropInputV2 SelectV2 Split", "output", "T=1"},
      {"TensorScatterAdd TensorScatterMax TensorScatterMin TensorScatterUpdate UnsortedSegmentMin UnsortedSegmentProd",
       "output", "T=0 Tindices=1"},
      {"AddN", "sum"},
      {"Bitcast", "output", "T=0 type=y"},
      {"Cast", "y", "SrcT=0 DstT=y"},
      {"GatherV2", "output", "Tparams=0 Tindices=1 Taxis=2"},
      {"If While", "output", ""},
      {"LogSoftmax", "logsoftmax"},
      {"MatMul", "product"},
      {"NonMaxSuppressionV3", "selected_indices"},
      {"RandomStandardNormal RandomUniform", "output", "T=0 dtype=y"},
      {"Range", "output", "Tidx=0"},
      {"Shape", "output", "T=0 out_type=y"},
      {"Softmax", "softmax"},
      {"StridedSlice", "output", "T=0 Index=1"},
      {"TopKV2", "values indices"},
      {"UniqueWithCountsV2", "y idx count"},
      {"Where", "index"},
  }};
  const auto* found =
      std::ranges::find_if(table, [&](const op_signature& row) { return is_one_of(name, row.op_names); });
  return found != table.end() ? *found : op_signature{name, "output"};
}

}  // namespace nnx::formats::tensorflow

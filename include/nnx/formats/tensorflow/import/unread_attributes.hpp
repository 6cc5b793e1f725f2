#pragma once

#include <nnx/formats/tensorflow/traits.hpp>
#include <nnx/legalize/irrelevant_attributes.hpp>

/// The attributes that an import rule may leave unread. Any other unread attribute makes its node unsupported.
namespace nnx::formats::tensorflow {

/// An attribute that a rule reads only in some modes. In the other modes, it must have its default value.
struct attribute_default {
  std::string_view name;
  /// As `format_attribute_value` formats it.
  std::string_view formatted_value;
  /// Space-separated.
  std::string_view op_names;
};

/// tests/end_to_end/test_tensorflow_attributes.py checks both tables against TensorFlow's op registry.
inline constexpr auto attribute_default_table = std::to_array<attribute_default>({
    {"explicit_paddings", "[]",
     "Conv Conv2D Conv2DBackpropFilter Conv2DBackpropInput DepthwiseConv2dNative DepthwiseConv2dNativeBackpropFilter "
     "DepthwiseConv2dNativeBackpropInput MaxPool MaxPoolGrad"},
    {"Truncate", "false", "Cast"},
});

inline constexpr auto irrelevant_attribute_table = std::to_array<irrelevant_attributes>({
    // The types and the number of the inputs.
    {"Index N SrcT T TI TInput T_threshold Ta Taxis Tb Tblock_shape Tcond Tcrops Tdim Tidx Tin Tindex Tindices Tk "
     "Tlabels Tlen Tmultiples Tnumsegments Tpaddings Tparams Tperm Tsegmentids Tshape Tshift U"},
    // Output types and counts that follow from the inputs.
    {"Tout", "Angle Complex ComplexAbs If Imag LookupTableFind LookupTableFindV2 Real"},
    {"Tcomplex Treal", "FFT FFT2D IFFT IFFT2D IRFFT IRFFT2D RFFT RFFT2D"},
    {"dtype",
     "ReadVariableOp ResourceGather ResourceGatherNd TensorArrayConcatV3 TensorArrayGatherV3 TensorArrayReadV3"},
    {"element_dtype shape_type",
     "EmptyTensorList TensorListConcat TensorListConcatV2 TensorListElementShape TensorListFromTensor "
     "TensorListGather TensorListGetItem TensorListPopBack TensorListPushBack TensorListReserve TensorListScatter "
     "TensorListScatterIntoExistingList TensorListScatterV2 TensorListSetItem TensorListStack"},
    {"shape_type", "ConcatOffset"},
    {"index_type", "Fill"},
    {"num_partitions num_split", "DynamicPartition SplitV"},
    // Hints for kernels, gradients and the scheduler.
    {"use_cudnn_on_gpu", "Conv2D Conv2DBackpropFilter Conv2DBackpropInput"},
    {"grad_a grad_b grad_x grad_y", "BatchMatMul BatchMatMulV2 BatchMatMulV3 MatMul"},
    {"sparse_gradient",
     "SparseSegmentMean SparseSegmentMeanWithNumSegments SparseSegmentSqrtN SparseSegmentSqrtNWithNumSegments "
     "SparseSegmentSum SparseSegmentSumWithNumSegments"},
    {"parallel_iterations", "While"},
    // Assertions, which hold whenever TensorFlow returns a result.
    {"validate_indices", "Gather ResourceGather SparseToDense"},
    {"shape", "AccumulateNV2"},
    {"groups batch_dims", "Conv"},
    {"output_shapes", "If While"},
    {"num_elements element_shape element_shape_except0", "TensorArrayConcatV3 TensorListConcat TensorListStack"},
    {"clear_after_read identical_element_shapes tensor_array_name", "TensorArrayV3"},
    // The reader has resolved these. It copies `dynamic_size` to each op on the array, where only writes need it.
    {"body cond else_branch then_branch", "If While"},
    {"dynamic_size resize_if_index_out_of_bounds",
     "TensorArrayConcatV3 TensorArrayGatherV3 TensorArrayReadV3 TensorArraySizeV3 TensorArrayV3"},
    // TensorFlow specifies neither the random sequence nor the order of unsorted results.
    {"seed seed2", "RandomStandardNormal RandomUniform"},
    {"sorted", "TopK TopKV2"},
    // These have an effect only in the modes in which their rule reads them, or which it declines.
    {"align", "MatrixDiagPartV3 MatrixDiagV3 MatrixSetDiagV3"},
    {"exponential_avg_factor", "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3"},
    {"narrow_range", "Dequantize QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeAndDequantizeV4"},
});

inline bool has_listed_default(std::string_view op_name, const attribute& entry) {
  return std::ranges::any_of(attribute_default_table, [&](const attribute_default& row) {
    return row.name == entry.key && is_one_of(op_name, row.op_names) &&
           row.formatted_value == format_attribute_value(entry.value);
  });
}

/// A name that starts with an underscore is an annotation of TensorFlow's runtime, and is always accepted.
inline void check_unread_attributes(const op& operation, const attribute_tracker& tracker) {
  for (const attribute& entry : operation.attributes) {
    if (tracker.is_read(&entry.value) || entry.key.starts_with('_') ||
        is_irrelevant(irrelevant_attribute_table, operation.name, entry.key) ||
        has_listed_default(operation.name, entry))
      continue;
    attribute_reader::throw_unread_attribute(entry.key, format_attribute_value(entry.value));
  }
}

}  // namespace nnx::formats::tensorflow

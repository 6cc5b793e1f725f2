#pragma once

#include <nnx/legalize/kernel_table.hpp>

/// The output of `python -m tests.conformance.tensorflow_kernels`.
namespace nnx::formats::tensorflow {
namespace kernel_rows {

using enum element_type;

// clang-format off
inline constexpr type_set types_0{i8, i16, i32, i64, f16, bf16, f32, f64};
inline constexpr type_set types_1{f16, bf16, f32, f64, c64, c128};
inline constexpr type_set types_2{i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64, c64, c128};
inline constexpr type_set types_3{boolean, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64};
inline constexpr type_set types_4{f16, bf16, f32, f64};
inline constexpr type_set types_5{bf16, f32};
inline constexpr type_set types_6{i16, i32, i64, f16, bf16, f32, f64, c64, c128};
inline constexpr type_set types_7{i8, i16, i32, i64, u8, u16, u32, u64};
inline constexpr type_set types_8{boolean, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64, c64, c128, string};
inline constexpr type_set types_9{i32, f16, bf16, f32, f64};
inline constexpr type_set types_10{i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64};
inline constexpr type_set types_11{f16, f32};
inline constexpr type_set types_12{i32, i64, f16, bf16, f32, f64, c64, c128};
inline constexpr type_set types_13{i8, i16, i32, i64, u8, u16, f16, bf16, f32, f64};
inline constexpr type_set types_14{i32, i64, f32, f64};
inline constexpr type_set types_15{i8, i16, i32, i64, f16, bf16, f32, f64, c64, c128};
inline constexpr type_set types_16{i32, i64, f16, bf16, f32, f64};
inline constexpr type_set types_17{f32};
inline constexpr type_set types_18{boolean, i8, i16, i32, i64, u8, u32, u64, f16, bf16, f32, f64, c64, c128, string};
inline constexpr type_set types_19{boolean, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64, string};
inline constexpr type_set types_20{boolean, i8, i16, i32, i64, u8, u16, u32, u64, bf16, f32, f64, c64, c128};

inline constexpr auto all = std::to_array<kernel_constraint>({
    {"Abs", types_0},
    {"Acos", types_1},
    {"Acosh", types_1},
    {"AddN", types_2},
    {"AddV2", types_2},
    {"ArgMax", types_3, 0, 7},
    {"ArgMin", types_3, 0, 7},
    {"Asin", types_1},
    {"Asinh", types_1},
    {"Atan", types_1},
    {"Atanh", types_1},
    {"AvgPool", types_4},
    {"AvgPool3D", types_5},
    {"BatchMatMulV2", types_6, 0, 12},
    {"BiasAdd", types_2},
    {"Bitcast", types_2},
    {"BitwiseAnd", types_7},
    {"BitwiseOr", types_7},
    {"BitwiseXor", types_7},
    {"BroadcastTo", types_8},
    {"Ceil", types_4},
    {"ConcatV2", types_8},
    {"Conv2D", types_9},
    {"Conv2DBackpropInput", types_9, 1},
    {"Conv3D", types_4},
    {"Conv3DBackpropInputV2", types_4, 1},
    {"Cos", types_1},
    {"Cosh", types_1},
    {"Cumprod", types_2},
    {"Cumsum", types_2},
    {"DepthToSpace", types_8},
    {"DepthwiseConv2dNative", types_4},
    {"Div", types_2},
    {"Elu", types_4},
    {"Equal", types_8},
    {"Erf", types_4},
    {"Exp", types_1},
    {"Floor", types_4},
    {"FloorMod", types_10},
    {"GatherV2", types_8},
    {"Greater", types_10},
    {"GreaterEqual", types_10},
    {"Invert", types_7},
    {"IsNan", types_4},
    {"LRN", types_11},
    {"LeakyRelu", types_4},
    {"LeftShift", types_7},
    {"Less", types_10},
    {"LessEqual", types_10},
    {"Log", types_1},
    {"LogSoftmax", types_4},
    {"MatMul", types_12},
    {"Max", types_10},
    {"MaxPool", types_13},
    {"MaxPool3D", types_5},
    {"Maximum", types_10},
    {"Mean", types_2},
    {"Min", types_10},
    {"Minimum", types_10},
    {"MirrorPad", types_8, 0, 5},
    {"Mod", types_14},
    {"Mul", types_2},
    {"Neg", types_15},
    {"NonMaxSuppressionV3", types_11},
    {"NotEqual", types_8},
    {"PadV2", types_8, 0, 6},
    {"Pow", types_15},
    {"Prod", types_2},
    {"RandomStandardNormal", types_4, kernel_constraint::first_output},
    {"RandomUniform", types_4, kernel_constraint::first_output},
    {"Range", types_16},
    {"RealDiv", types_1},
    {"Reciprocal", types_1},
    {"Relu", types_10},
    {"Relu6", types_10},
    {"Reshape", types_8},
    {"ResizeBilinear", types_13},
    {"ResizeBilinear", types_17, kernel_constraint::first_output},
    {"ResizeNearestNeighbor", types_13},
    {"RightShift", types_7},
    {"Round", types_16},
    {"Rsqrt", types_1},
    {"SelectV2", types_8, 1},
    {"Shape", types_8},
    {"Sigmoid", types_1},
    {"Sign", types_15},
    {"Sin", types_1},
    {"Sinh", types_1},
    {"Softmax", types_4, 0, 5},
    {"Softplus", types_4},
    {"SpaceToDepth", types_8},
    {"Split", types_8, 1},
    {"SplitV", types_8},
    {"Sqrt", types_1},
    {"Square", types_2},
    {"StridedSlice", types_8, 0, 8},
    {"Sub", types_2},
    {"Sum", types_2},
    {"Tan", types_1},
    {"Tanh", types_1},
    {"TensorScatterAdd", types_2},
    {"TensorScatterMax", types_10},
    {"TensorScatterMin", types_10},
    {"TensorScatterUpdate", types_8},
    {"Tile", types_18},
    {"TopKV2", types_10},
    {"Transpose", types_8},
    {"UniqueWithCountsV2", types_19},
    {"UnsortedSegmentMin", types_10},
    {"UnsortedSegmentProd", types_2},
    {"Where", types_20, 0, 8},
});
// clang-format on

}  // namespace kernel_rows

/// What TensorFlow has on the CPU both with and without oneDNN, for the ops that nnx writes.
inline constexpr kernel_table cpu_kernels{"TensorFlow", kernel_rows::all};

}  // namespace nnx::formats::tensorflow

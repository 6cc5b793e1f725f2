"""Checks each imported builtin op against LiteRT: in the evaluator, in ONNX, and converted back to TFLite."""

import numpy as np
import pytest

from .support import check_targets, f32, make_random_tensor
from .tflite_models import ModelInput, StateVariable, Subgraph, i32, make_tflite_case, make_tflite_graph

X, Y, IMAGE, VOLUME = (
    make_random_tensor(2, 3, 4),
    make_random_tensor(3, 1, seed=1),
    make_random_tensor(2, 5, 6, 4),
    make_random_tensor(1, 4, 5, 6, 2),
)
DIVIDEND, DIVISOR = i32([-7, 7, -7, 7, 0]), i32([2, -2, -5, 5, 3])
BOXES = f32([[0, 0, 1, 1], [0, 0.1, 1, 1.1], [0, 10, 1, 11], [0, 0, 1, 1]])
BOOL_OUTPUT, INT32_OUTPUT = {"types": [np.bool_]}, {"types": [np.int32]}
STRIDES = {"strideW": 2, "strideH": 1}


def make_op_case(name, first, *other_operands, options=None, **fields):
    """`first` becomes a model input, unless an operand already is a `ModelInput`."""
    inputs = (
        [first, *other_operands]
        if any(type(operand) is ModelInput for operand in other_operands)
        else [ModelInput(first), *other_operands]
    )
    return pytest.param(name, inputs, options, fields, id=name)


def make_lstm_weights(hidden_size, coupled=False, peepholes=False, projection_size=0, seed=0):
    def make_gate_weights(*shape, count=4):
        weights = [make_random_tensor(*shape, seed=seed + gate) for gate in range(count)]
        return [None, *weights[1:]] if coupled else weights

    projection = (
        [make_random_tensor(projection_size, hidden_size), make_random_tensor(projection_size)]
        if projection_size
        else [None, None]
    )
    peephole_weights = make_gate_weights(hidden_size, count=3) if peepholes else [None] * 3
    return [
        *make_gate_weights(hidden_size, 4),
        *make_gate_weights(hidden_size, projection_size or hidden_size),
        *peephole_weights,
        *make_gate_weights(hidden_size),
        *projection,
    ]


def make_states(*shapes):
    return [StateVariable(np.zeros(shape, np.float32)) for shape in shapes]


def make_rnn_operands(seed):
    return [
        make_random_tensor(5, 4, seed=seed),
        make_random_tensor(5, 5, seed=seed),
        make_random_tensor(5, seed=seed),
        *make_states((2, 5)),
    ]


UNARY = "ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOGISTIC LOG_SOFTMAX NEG RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 ROUND SIGN"
FUSED_TANH = {"fusedActivationFunction": 4}
OP_CASES = [
    *(make_op_case(name, X * 4) for name in [*UNARY.split(), "SIN", "SQUARE", "TANH", "ZEROS_LIKE", "MATRIX_DIAG"]),
    *(
        make_op_case("CAST", f32([-3e9, -200.5, -1.5, 300.7, 7e4, 3e9, 1e19]), types=[type_code])
        for type_code in "bBhHi"
    ),
    *(
        make_op_case(
            "STRIDED_SLICE",
            make_random_tensor(8),
            i32([begin]),
            i32([length]),
            i32([step]),
            options="StridedSlice",
            offset=True,
        )
        for begin, length, step in [(-3, 3, 1), (-30, 3, 1), (20, -3, -1), (-2, -3, -1)]
    ),
    make_op_case("FLOOR_DIV", f32([1, 2, 0.3, 0.7, -1]), f32([0.1])),
    *(make_op_case(name, abs(X)) for name in ["LOG", "SQRT", "RSQRT"]),
    *(
        make_op_case(name, X, Y)
        for name in ["MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE", "FLOOR_DIV", "FLOOR_MOD", "PRELU"]
    ),
    *(
        make_op_case(name, X, Y, options=name.title(), fusedActivationFunction=2)
        for name in ["ADD", "SUB", "MUL", "DIV"]
    ),
    *(
        make_op_case(name, DIVIDEND, DIVISOR, **INT32_OUTPUT)
        for name in ["FLOOR_DIV", "FLOOR_MOD", "DIV", "BITWISE_XOR"]
    ),
    *(
        make_op_case(name, X.round(), Y.round(), **BOOL_OUTPUT)
        for name in ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]
    ),
    *(make_op_case(name, X > 0, Y > 0, **BOOL_OUTPUT) for name in ["LOGICAL_AND", "LOGICAL_OR"]),
    *(
        make_op_case(name, X, i32([-1, 0, 2]), options="Reducer")
        for name in ["SUM", "MEAN", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN"]
    ),
    *(
        make_op_case(name, X > 0, i32([0]), options="Reducer", keepDims=True, **BOOL_OUTPUT)
        for name in ["REDUCE_ANY", "REDUCE_ALL"]
    ),
    *(
        make_op_case(f"UNSORTED_SEGMENT_{reduction}", X, i32([[0, 2, -1], [2, 0, 0]]), i32(4))
        for reduction in ["SUM", "PROD", "MAX", "MIN"]
    ),
    *(
        make_op_case(f"{variant}_POOL_2D", IMAGE, options="Pool2D", filterWidth=3, filterHeight=2, **STRIDES)
        for variant in ["MAX", "AVERAGE", "L2"]
    ),
    *(
        make_op_case(name, IMAGE, i32(size), options=table, alignCorners=mode == 1, halfPixelCenters=mode == 2)
        for name, table in [("RESIZE_BILINEAR", "ResizeBilinear"), ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor")]
        for mode in range(3)
        for size in ([9, 3], [10, 21])
    ),
    make_op_case("LOGICAL_NOT", X > 0, **BOOL_OUTPUT),
    make_op_case("RIGHT_SHIFT", DIVIDEND, i32([1, 2, 40, -1, 0]), **INT32_OUTPUT),
    make_op_case("POW", abs(X), Y),
    make_op_case("ATAN2", X.round(), make_random_tensor(2, 3, 4, seed=2).round()),
    make_op_case("ADD_N", X, X * 2, X * X),
    make_op_case("SELECT", np.array([True, False]), X, -X),
    make_op_case("SELECT_V2", X > 0, Y, X),
    make_op_case("CAST", X * 4, **INT32_OUTPUT),
    make_op_case("BITCAST", X, **INT32_OUTPUT),
    make_op_case("DEQUANTIZE", X.astype(np.float16)),
    make_op_case("FAKE_QUANT", X, options="FakeQuant", min=-0.7, max=1.1, numBits=4),
    make_op_case("LEAKY_RELU", X, options="LeakyRelu", alpha=0.3),
    make_op_case("GELU", X, options="Gelu", approximate=True),
    make_op_case("SOFTMAX", X, options="Softmax", beta=2),
    make_op_case("L2_NORMALIZATION", X, options="L2Norm"),
    make_op_case(
        "LOCAL_RESPONSE_NORMALIZATION",
        IMAGE,
        options="LocalResponseNormalization",
        radius=2,
        bias=1,
        alpha=0.2,
        beta=0.5,
    ),
    make_op_case("RESHAPE", X, i32([4, -1])),
    make_op_case("RESHAPE", X, options="Reshape", newShape=[-1, 6]),
    make_op_case("SQUEEZE", make_random_tensor(1, 3, 1), options="Squeeze"),
    make_op_case("EXPAND_DIMS", X, i32(-1)),
    make_op_case("TRANSPOSE", X, i32([2, 0, 1])),
    make_op_case("CONCATENATION", X, X * 2, options="Concatenation", axis=-2),
    make_op_case("PACK", X, X * 2, options="Pack", axis=-1, valuesCount=2),
    make_op_case("UNPACK", X, options="Unpack", axis=1, num=3, types=[np.float32] * 3),
    make_op_case("SPLIT", i32(2), ModelInput(X), options="Split", numSplits=2, types=[np.float32] * 2),
    make_op_case("SPLIT_V", X, i32([1, -1]), i32(-1), options="SplitV", numSplits=2, types=[np.float32] * 2),
    make_op_case("SLICE", X, i32([1, 0, 1]), i32([1, -1, 2])),
    make_op_case(
        "STRIDED_SLICE",
        X,
        i32([0, 0, 0]),
        i32([0, 0, 0]),
        i32([1, 1, 1]),
        options="StridedSlice",
        ellipsisMask=1,
        newAxisMask=6,
    ),
    make_op_case(
        "STRIDED_SLICE",
        X,
        i32([-1, 2, 1]),
        i32([0, 0, 9]),
        i32([1, -1, 2]),
        options="StridedSlice",
        shrinkAxisMask=1,
        endMask=2,
    ),
    make_op_case("PAD", X, i32([[0, 1], [2, 0], [1, 1]])),
    make_op_case("PADV2", X, i32([[0, 1], [2, 0], [1, 1]]), f32(3)),
    *(
        make_op_case("MIRROR_PAD", X, i32([[0, 1], [2, 0], [1, 3]]), options="MirrorPad", mode=mode)
        for mode in range(2)
    ),
    make_op_case("TILE", X, i32([2, 1, 3])),
    make_op_case("BROADCAST_TO", Y, i32([2, 3, 4])),
    make_op_case("BROADCAST_ARGS", i32([3, 1]), i32([2, 1, 4]), **INT32_OUTPUT),
    make_op_case("FILL", i32([2, 3]), ModelInput(f32(1.5))),
    make_op_case("RANGE", i32(7), i32(1), i32(-2), **INT32_OUTPUT),
    make_op_case("SHAPE", X, options="Shape", outType=2, **INT32_OUTPUT),
    make_op_case("RANK", X, **INT32_OUTPUT),
    make_op_case("REVERSE_V2", X, i32([1])),
    make_op_case("REVERSE_SEQUENCE", X, i32([3, 2]), options="ReverseSequence", seqDim=2, batchDim=0),
    make_op_case("DEPTH_TO_SPACE", make_random_tensor(1, 2, 3, 8), options="DepthToSpace", blockSize=2),
    make_op_case("SPACE_TO_DEPTH", make_random_tensor(1, 4, 6, 2), options="SpaceToDepth", blockSize=2),
    make_op_case("SPACE_TO_BATCH_ND", IMAGE, i32([2, 3]), i32([[1, 0], [2, 1]])),
    make_op_case("BATCH_TO_SPACE_ND", make_random_tensor(12, 2, 3, 2), i32([2, 3]), i32([[1, 0], [2, 1]])),
    make_op_case("GATHER", X, i32([[2, 0]]), options="Gather", axis=1),
    make_op_case("GATHER", X, i32([[3, 0], [1, 1]]), options="Gather", axis=2, batchDims=1),
    make_op_case("GATHER_ND", X, i32([[1, 2], [0, 1]])),
    make_op_case("EMBEDDING_LOOKUP", i32([1, 0, 1]), X),
    make_op_case("SCATTER_ND", i32([[3], [1], [3]]), ModelInput(make_random_tensor(3, 2)), i32([5, 2])),
    make_op_case(
        "SPARSE_TO_DENSE", i32([[0, 1], [2, 0]]), i32([3, 2]), ModelInput(f32([4, 5])), f32(-1), options="SparseToDense"
    ),
    make_op_case("SEGMENT_SUM", make_random_tensor(3, 2), i32([0, 0, 1])),
    make_op_case("DYNAMIC_UPDATE_SLICE", X, ModelInput(make_random_tensor(1, 2, 2)), ModelInput(i32([1, 2, 1]))),
    make_op_case("MATRIX_SET_DIAG", X, make_random_tensor(2, 3)),
    make_op_case("ONE_HOT", i32([[0, 2], [-1, 1]]), i32(3), f32(2), f32(-1), options="OneHot", axis=1),
    make_op_case("WHERE", X > 0, types=[np.int64]),
    make_op_case("UNIQUE", f32([3, 1, 3, 2, 1]), options="Unique", types=[np.float32, np.int32]),
    make_op_case("CUMSUM", X, i32(1), options="Cumsum", exclusive=True, reverse=True),
    make_op_case("ARG_MAX", X, i32(1), options="ArgMax", outputType=2, **INT32_OUTPUT),
    make_op_case("ARG_MIN", X, i32(-1), options="ArgMin", outputType=4, types=[np.int64]),
    make_op_case("TOPK_V2", X, i32(2), types=[np.float32, np.int32]),
    make_op_case(
        "NON_MAX_SUPPRESSION_V4", BOXES, f32([0.9, 0.8, 0.95, 0.7]), i32(3), f32(0.5), f32(0), types=[np.int32] * 2
    ),
    make_op_case(
        "NON_MAX_SUPPRESSION_V5",
        BOXES,
        f32([0.9, 0.8, 0.95, 0.7]),
        i32(3),
        f32(0.5),
        f32(0),
        f32(0),
        types=[np.int32, np.float32, np.int32],
    ),
    make_op_case(
        "FULLY_CONNECTED", X, make_random_tensor(5, 6), None, options="FullyConnected", fusedActivationFunction=1
    ),
    make_op_case(
        "FULLY_CONNECTED",
        X,
        make_random_tensor(5, 4),
        make_random_tensor(5),
        options="FullyConnected",
        keepNumDims=True,
    ),
    make_op_case("BATCH_MATMUL", X, make_random_tensor(5, 3), options="BatchMatMul", adjX=True, adjY=True),
    make_op_case(
        "CONV_2D",
        IMAGE,
        make_random_tensor(6, 3, 2, 2),
        make_random_tensor(6),
        options="Conv2D",
        dilationHFactor=2,
        fusedActivationFunction=3,
        **STRIDES,
    ),
    make_op_case(
        "DEPTHWISE_CONV_2D",
        IMAGE,
        make_random_tensor(1, 3, 3, 8),
        make_random_tensor(8),
        options="DepthwiseConv2D",
        depthMultiplier=2,
        **STRIDES,
    ),
    make_op_case(
        "TRANSPOSE_CONV",
        i32([2, 5, 11, 3]),
        make_random_tensor(3, 2, 4, 4),
        ModelInput(IMAGE),
        make_random_tensor(3),
        options="TransposeConv",
        **STRIDES,
    ),
    make_op_case(
        "TRANSPOSE_CONV",
        i32([2, 6, 14, 3]),
        make_random_tensor(3, 2, 3, 4),
        ModelInput(IMAGE),
        options="TransposeConv",
        padding=1,
        **STRIDES,
    ),
    make_op_case(
        "CONV_3D",
        VOLUME,
        make_random_tensor(2, 3, 2, 2, 3),
        make_random_tensor(3),
        options="Conv3D",
        strideD=2,
        **STRIDES,
    ),
    make_op_case(
        "CONV_3D_TRANSPOSE",
        i32([1, 8, 5, 12, 3]),
        make_random_tensor(2, 3, 3, 3, 2),
        ModelInput(VOLUME),
        options="Conv3D",
        strideD=2,
        **STRIDES,
    ),
    make_op_case("RNN", make_random_tensor(2, 4), *make_rnn_operands(0), options="RNN", **FUSED_TANH),
    make_op_case("UNIDIRECTIONAL_SEQUENCE_RNN", X, *make_rnn_operands(0), options="SequenceRNN", **FUSED_TANH),
    make_op_case(
        "BIDIRECTIONAL_SEQUENCE_RNN",
        X,
        *make_rnn_operands(0),
        *make_rnn_operands(1),
        None,
        None,
        None,
        options="BidirectionalSequenceRNN",
        mergeOutputs=True,
        **FUSED_TANH,
    ),
    make_op_case(
        "SVDF",
        make_random_tensor(2, 4),
        make_random_tensor(6, 4),
        make_random_tensor(6, 5),
        make_random_tensor(3),
        *make_states((2, 30)),
        options="SVDF",
        rank=2,
    ),
    make_op_case(
        "LSTM",
        make_random_tensor(2, 4),
        *make_lstm_weights(5, peepholes=True, projection_size=3),
        *make_states((2, 3), (2, 5)),
        *[make_random_tensor(5)] * 4,
        options="LSTM",
        projClip=0.5,
        **FUSED_TANH,
    ),
    make_op_case(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        X,
        *make_lstm_weights(5, coupled=True),
        *make_states((3, 5), (3, 5)),
        options="UnidirectionalSequenceLSTM",
        timeMajor=True,
        cellClip=0.4,
        **FUSED_TANH,
    ),
    make_op_case(
        "BIDIRECTIONAL_SEQUENCE_LSTM",
        X,
        *make_lstm_weights(5),
        *make_lstm_weights(5, seed=9),
        *make_states(*[(2, 5)] * 4),
        *[None] * 9,
        options="BidirectionalSequenceLSTM",
        timeMajor=False,
        types=[np.float32] * 2,
        **FUSED_TANH,
    ),
]


@pytest.mark.parametrize(("name", "inputs", "options", "fields"), OP_CASES)
def test_op(tmp_path, name, inputs, options, fields):
    graph = make_tflite_graph()
    graph.add_op(name, inputs, options, **fields)
    check_targets(make_tflite_case(tmp_path, graph), ["run", "onnx", "tflite"])


@pytest.mark.parametrize("condition", [False, True])
def test_if(tmp_path, condition):
    graph = make_tflite_graph()
    graph.add_op(
        "IF", [ModelInput(np.array([condition])), ModelInput(X)], "If", thenSubgraphIndex=1, elseSubgraphIndex=2
    )
    for name in ("NEG", "EXP"):
        Subgraph(graph.model).add_op(name, [ModelInput(X)])
    check_targets(make_tflite_case(tmp_path, graph), ["run", "onnx", "tflite", "nnef"])


def test_while_whose_state_grows(tmp_path):
    graph = make_tflite_graph()
    graph.add_op("WHILE", [ModelInput(Y)], "While", condSubgraphIndex=1, bodySubgraphIndex=2)
    condition, body = Subgraph(graph.model), Subgraph(graph.model)
    (total,) = condition.add_op("SUM", [*condition.add_op("ABS", [ModelInput(Y)]), i32([0, 1])], "Reducer")
    condition.add_op("LESS", [total, f32(20)], types=[np.bool_])
    body.add_op("CONCATENATION", [ModelInput(Y), f32([[3]])], "Concatenation")
    check_targets(make_tflite_case(tmp_path, graph), ["run", "onnx", "tflite"])


@pytest.mark.parametrize("op_name", ["REAL", "IMAG", "COMPLEX_ABS"])
def test_spectrum(tmp_path, op_name):
    graph = make_tflite_graph()
    spectrum = graph.add_op("RFFT2D", [ModelInput(X), i32([2, 8])], types=[np.complex64])
    graph.add_op(op_name, spectrum)
    check_targets(make_tflite_case(tmp_path, graph), ["run", "onnx", "tflite"])

"""Small files that exceed a resource limit. Each function writes one and returns its path."""

import gzip
import tarfile

import numpy as np
import onnx

from . import tflite_models
from .support import i64, make_onnx_model, make_random_tensor, write_nnef

X = make_random_tensor(1)


def write_onnx_model(directory, body, x=X, shape=None, **model_options):
    model = make_onnx_model(body, {"x": x}, {}, shapes={"x": shape}, **model_options)
    model.graph.output.add(name="y")
    onnx.save(model, directory / "m.onnx")
    return directory / "m.onnx"


def write_exponential_onnx_functions(directory, depth=30):
    header = '<domain: "local", opset_import: ["": 17, "local": 1]>'
    functions = [f"{header} f{i} (a) => (c) {{ b = local.f{i + 1}(a) c = local.f{i + 1}(b) }}" for i in range(depth)]
    functions.append(f"{header} f{depth} (a) => (c) {{ c = Sin(a) }}")
    return write_onnx_model(directory, "y = local.f0(x)", functions="\n".join(functions))


def write_exponential_tensorflow_functions(directory, depth=30):
    def format_function(index, body):
        ports = 'input_arg { name: "a" type: DT_FLOAT } output_arg { name: "r" type: DT_FLOAT }'
        return f'function {{ signature {{ name: "f{index}" {ports} }} {body} ret {{ key: "r" value: "c:r:0" }} }}'

    calls = 'node_def {{ name: "b" op: "f{0}" input: "a" }} node_def {{ name: "c" op: "f{0}" input: "b:r:0" }}'
    functions = [format_function(i, calls.format(i + 1)) for i in range(depth)]
    functions.append(format_function(depth, 'node_def { name: "c" op: "Sin" input: "a" }'))
    (directory / "m.pbtxt").write_text(
        'node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } } '
        f'node {{ name: "y" op: "f0" input: "x" }} library {{ {" ".join(functions)} }}'
    )
    return directory / "m.pbtxt"


def write_exponential_tflite_subgraphs(directory, depth=30):
    graph = tflite_models.make_tflite_graph()
    model = graph.model
    for callee in range(1, depth + 1):
        inputs = [np.array(True), tflite_models.ModelInput(X)]
        graph.add_op("IF", inputs, "If", thenSubgraphIndex=callee, elseSubgraphIndex=callee)
        graph = tflite_models.Subgraph(model)
    graph.add_op("SIN", [tflite_models.ModelInput(X)])
    return tflite_models.save_tflite(model, directory / "m.tflite")


def write_recursive_tflite_subgraph(directory):
    graph = tflite_models.make_tflite_graph()
    graph.add_op("IF", [np.array(True), tflite_models.ModelInput(X)], "If", thenSubgraphIndex=0, elseSubgraphIndex=0)
    return tflite_models.save_tflite(graph.model, directory / "m.tflite")


def write_recursive_nnef_fragment(directory):
    path = write_nnef(directory, "y = f(x);", {"x": X}, ["y"])
    fragment = "fragment f(a: tensor<scalar>) -> (b: tensor<scalar>) { b = f(a); }\ngraph "
    (path / "graph.nnef").write_text((path / "graph.nnef").read_text().replace("graph ", fragment))
    return path


def write_exponential_nnef_fragments(directory, depth=60):
    path = write_nnef(directory, "y = f0(x);", {"x": X}, ["y"])
    signature = "(a: tensor<scalar>) -> (b: tensor<scalar>)"
    fragments = [f"fragment f{i}{signature} {{ b = f{i + 1}(f{i + 1}(a)); }}" for i in range(depth)]
    fragments.append(f"fragment f{depth}{signature} {{ b = sin(a); }}\ngraph ")
    (path / "graph.nnef").write_text((path / "graph.nnef").read_text().replace("graph ", "\n".join(fragments)))
    return path


def write_repeated_tflite_name(directory):
    graph = tflite_models.make_tflite_graph()
    graph.add_op("SIN", [tflite_models.ModelInput(X)])
    graph.table.tensors[0].name = "n" * 500_000
    graph.table.inputs *= 100_000
    return tflite_models.save_tflite(graph.model, directory / "m.tflite")


def write_huge_tflite_state(directory):
    graph = tflite_models.make_tflite_graph()
    graph.add_op("SIN", [tflite_models.StateVariable(X)])
    graph.table.tensors[0].shape = [1 << 20, 1 << 20]
    return tflite_models.save_tflite(graph.model, directory / "m.tflite")


def write_huge_tflite_resize(directory):
    graph = tflite_models.make_tflite_graph()
    inputs = [tflite_models.ModelInput(make_random_tensor(1, 3, 3, 1)), tflite_models.i32([3, 1 << 30])]
    graph.add_op("RESIZE_NEAREST_NEIGHBOR", inputs, "ResizeNearestNeighbor", alignCorners=True)
    return tflite_models.save_tflite(graph.model, directory / "m.tflite")


def write_nested_loops(directory, depth, iteration_count=1000, step="Sin(v0)"):
    body = f"w0 = {step}"
    for level in range(depth):
        ports = f"(int64 i{level}, bool c{level}, float[?] v{level}) => (bool d{level}, float[?] w{level})"
        inner = f"g{level} {ports} {{ d{level} = Identity(c{level}) {body} }}"
        start, result = ("x", "y") if level == depth - 1 else (f"v{level + 1}", f"w{level + 1}")
        body = f"{result} = Loop(n, , {start}) <body = {inner}>"
    return write_onnx_model(directory, body, weights={"n": i64(iteration_count)})


def write_nested_branches(directory, depth=33):
    """Writes the wire format directly, because protobuf's parsers have a lower nesting limit."""

    def encode_field(number, content):
        size, varint_prefix = len(content), b""
        while size > 127:
            size, varint_prefix = size >> 7, varint_prefix + bytes([size & 127 | 128])
        return bytes([number << 3 | 2]) + varint_prefix + bytes([size]) + content

    graph = b""
    for _ in range(depth + 1):
        graph = encode_field(
            1, encode_field(4, b"If") + encode_field(5, encode_field(1, b"then_branch") + encode_field(6, graph))
        )
    (directory / "m.onnx").write_bytes(b"\x08\x08" + encode_field(7, graph) + encode_field(8, b"\x10\x11"))
    return directory / "m.onnx"


def write_sparse_constants(directory, count, size):
    path = write_onnx_model(directory, f"y = Sum(x, {', '.join(f's{i}' for i in range(count))})")
    model = onnx.load(path)
    for i in range(count):
        entries, indices = onnx.numpy_helper.from_array(X, f"s{i}"), onnx.numpy_helper.from_array(i64([i]))
        model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(entries, indices, [size]))
    onnx.save(model, path)
    return path


def write_archive_of_zeros(directory):
    member = tarfile.TarInfo("graph.nnef")
    member.size = 4 << 30
    (directory / "m.tgz").write_bytes(gzip.compress(member.tobuf()) + gzip.compress(bytes(16 << 20)) * 256)
    return directory / "m.tgz"


def write_huge_constant_matmul(directory):
    body = "c = ConstantOfShape<value=float[1]{1}>(s) p = MatMul(c, c) t = ReduceSum<keepdims=0>(p) y = Add(x, t)"
    return write_onnx_model(directory, body, weights={"s": i64([20_000, 20_000])})


def write_infinite_loop(directory):
    inner = "g (int64 i, bool c, float v) => (bool d, float w) { w = Abs(v) d = GreaterOrEqual(w, v) }"
    return write_onnx_model(
        directory, f"t = Loop(, , one) <body = {inner}> y = Add(x, t)", weights={"one": np.float32(1)}
    )

"""GraphDef, checkpoint and SavedModel files: ports, variables, state, and errors for invalid files."""

import json

import numpy as np
import onnx
import pytest

from ..conformance.cases import Case
from ..conformance.onnx_runtime import run_onnx_runtime
from ..conformance.tensorflow_runtime import run_graph
from .support import check_targets, f32, list_op_types, make_onnx_case, make_random_tensor, run_nnx
from .tensorflow_support import make_graph_case, make_port_name_options, run_eagerly

SAVE_SCRIPT = """
    m = tf.Module()
    m.kernel, m.rows, m.calls = tf.Variable(w(40, 30)), tf.Variable(w(5, 30)), tf.Variable([1.0, 2], name='calls')
    layer = tf.function(lambda a: tf.while_loop(lambda i, b: i < 2, lambda i, b: (i + 1, tf.tanh(b @ m.kernel @ tf.transpose(m.kernel))), (0, a))[1])
    def serve(b, a):
        tf.debugging.assert_positive(a + 1)
        return {'sum': layer(b) @ m.kernel + tf.gather(m.rows, a), 'again': a}
    def count(a):
        before = m.calls.read_value()
        m.calls.assign_add(a)
        return {'before': before, 'after': m.calls + 0}
    serve = tf.function(serve, input_signature=[tf.TensorSpec([None, 40], name='b'), tf.TensorSpec([None], 'int32', name='a')])
    count = tf.function(count, input_signature=[tf.TensorSpec([2], name='a')])
    options = tf.saved_model.SaveOptions(experimental_sharding_callback=tf.train.experimental.MaxShardSizePolicy(%d))
    tf.saved_model.save(m, directory + '/source', {'serving_default': serve, 'count': count}, options)
    feeds = {'a': np.int32([4, 0, 2]), 'b': w(3, 40)}
    feeds, dict(sorted(serve(**feeds).items()))
    """


def make_saved_model_case(directory, max_shard_size=1 << 20):
    return Case("source", directory / "source", [run_eagerly(directory, SAVE_SCRIPT % max_shard_size)])


def list_port_names(model, *options):
    summary = json.loads(run_nnx("inspect", model, "--json", *options))
    return [[port["name"] for port in summary[direction]] for direction in ("inputs", "outputs")]


@pytest.mark.parametrize("max_shard_size", [1 << 20, 2000])
def test_saved_model(tmp_path, max_shard_size):
    case = make_saved_model_case(tmp_path, max_shard_size)
    assert (len(list(case.model.glob("variables/*.data-*"))) > 1) == (max_shard_size == 2000)
    check_targets(case, ("run", "onnx", "tflite", "tensorflow", "saved_model"))


def test_signatures_and_state(tmp_path):
    model = make_saved_model_case(tmp_path).model
    assert "only 'serving_default' is read" in run_nnx("convert", model, tmp_path / "a.onnx")
    assert "it has 'count', 'serving_default'" in run_nnx("inspect", model, "--signature", "other", status=1)
    assert list_port_names(model, "--output", "again") == [["a"], ["again"]]
    assert list_port_names(model, "--signature", "count") == [["a", "calls"], ["after", "before", "calls_next"]]
    expected = {"after": f32([11, 22]), "before": f32([1, 2])}
    counter_case = Case("source", model, [({"a": f32([10, 20])}, expected)], {"stateful"})
    check_targets(counter_case, ("run", "onnx", "tensorflow", "saved_model"), ["--signature", "count"])
    reload_script = "m = tf.saved_model.load(directory + '/out.saved_model')\n[m.signatures['count'](a=tf.ones(2))['after'] for _ in range(2)]"
    np.testing.assert_array_equal(run_eagerly(tmp_path, reload_script), [[2, 3], [3, 4]])


@pytest.mark.parametrize(
    ("file", "corrupt", "message"),
    [
        ("variables/variables.data-00000-of-00001", lambda data: bytes(byte ^ 1 for byte in data), "its checksum is wrong"),
        ("variables/variables.data-00000-of-00001", lambda data: data[:10], "the file ends early"),
        ("variables/variables.data-00000-of-00001", lambda _: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ("variables/variables.index", lambda data: data[:9] + b"?" + data[10:], "wrong checksum"),
        ("variables/variables.index", lambda data: data[:-1], "does not end with a table's footer"),
        ("variables/variables.index", None, "variables.index"),
        ("saved_model.pb", lambda data: data[: len(data) // 2], "corrupt or truncated"),
    ],
)  # fmt: skip
def test_corruption_is_reported(tmp_path, file, corrupt, message):
    model = make_saved_model_case(tmp_path).model
    if corrupt:
        (model / file).write_bytes(corrupt((model / file).read_bytes()))
    else:
        (model / file).unlink()
    assert message in run_nnx("convert", model, tmp_path / "out.onnx", status=1)


@pytest.mark.parametrize("resources", [False, True])
def test_checkpoint_of_training_graph(tmp_path, resources):
    source = f"""
        kernel = v1.get_variable('kernel', [4, 3], use_resource={resources})
        table = v1.get_variable('table', [200, 3], partitioner=v1.fixed_size_partitioner(3), use_resource={resources})
        logits = tf.add(x(-2, 4) @ kernel, tf.convert_to_tensor(table)[150], 'logits')
        labels = v1.placeholder('int32', [None], 'labels')
        v1.train.AdamOptimizer().minimize(tf.reduce_mean(op.SparseSoftmaxCrossEntropyWithLogits(features=logits, labels=labels)[0]))
        logits
        """
    case = make_graph_case(tmp_path, source, "source.meta")
    check_targets(case, ("run", "onnx"), ["--output", "y0"])
    message = run_nnx("convert", case.model, tmp_path / "out.onnx", status=1)
    assert "--output" in message and "'logits'" in message and "gradients" not in message


def test_ports_are_inferred_or_selected(tmp_path):
    source = """
        a = x(2, 4)
        with tf.control_dependencies([tf.Assert(tf.reduce_all(a < 9), [a])]), tf.device('/cpu:0'):
            parts = tf.split(tf.exp(a, 'powers'), 2, 1, name='parts')
        [parts[1] * x(2), tf.cond(a[0, 0] > 0, lambda: a, lambda: -a)]
        """
    case = make_graph_case(tmp_path, source, control_flow=1)
    assert list_port_names(case.model) == [["x0", "x1"], ["y0", "y1"]]
    assert list_port_names(case.model, "--input", "powers:0", "--output", "parts:1") == [["powers:0"], ["parts:1"]]
    assert list_port_names(case.model, "--input", "parts:1", "--output", "y0") == [["parts:1", "x1"], ["y0"]]
    assert "did you mean 'powers'" in run_nnx("inspect", case.model, "--output", "power", status=1)


def test_pbtxt_with_bom_crlf_tabs_and_comments(tmp_path):
    case = make_graph_case(
        tmp_path,
        "tf.while_loop(lambda i, a: i < 2, lambda i, a: (i + 1, a @ w(3, 3) * 0.5), (0, x(2, 3)))[1]",
        "source.pbtxt",
    )
    run_nnx("convert", case.model, tmp_path / "clean.onnx")
    irregular_path = tmp_path / "IRREGULAR.PBTXT"
    irregular_path.write_bytes(
        b"\xef\xbb\xbf# saved by hand\r\n" + case.model.read_bytes().replace(b"\n", b"\r\n").replace(b"  ", b"\t")
    )
    run_nnx("convert", irregular_path, tmp_path / "irregular.onnx")
    assert (tmp_path / "irregular.onnx").read_bytes() == (tmp_path / "clean.onnx").read_bytes()
    run_nnx("convert", irregular_path, tmp_path / "out.pbtxt", "--verify")
    feeds, expected = case.samples[0]
    np.testing.assert_allclose(run_graph(tmp_path / "out.pbtxt", feeds)["y0"], expected["y0"], 1e-4)


def test_graph_without_values_of_its_variables(tmp_path):
    model = tmp_path / "source.pbtxt"
    model.write_text(
        'node { name: "v" op: "VariableV2" attr { key: "dtype" value { type: DT_FLOAT } } } node { name: "y" op: "Relu" input: "v" }'
    )
    message = run_nnx("convert", model, tmp_path / "out.onnx", status=1)
    assert "no values for its variables" in message and "'v'" in message


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('node { name: "y" op: "Relu" input: "missing" }', "'missing', which is not in the graph"),
        ('node { name: "y" op: "Relu" input: "z" } node { name: "z" op: "Relu" input: "y" }', "cycle"),
        ('node { name: "y" op: "NoOp" } node { name: "y" op: "NoOp" }', "two nodes are named 'y'"),
        ('node { name: "y" op: "f" } library { function { signature { name: "f" } node_def { name: "n" op: "f" } } }', "'f' calls itself"),
        ('node { name: "c" op: "Placeholder" } node { name: "y" op: "Exit" input: "c" }', "outside any loop"),
    ],
)  # fmt: skip
def test_inconsistent_graph_is_rejected(tmp_path, text, message):
    (tmp_path / "source.pbtxt").write_text(text)
    assert message in run_nnx("inspect", tmp_path / "source.pbtxt", "--output", "y", status=1)


def test_unknown_op_is_preserved_and_blocks_other_formats(tmp_path):
    case = make_graph_case(tmp_path, "tf.nn.relu(tf.linalg.inv(tf.exp(x(3, 3)), name='inverse')) * 2")
    check_targets(case, ["tensorflow"])
    assert "MatrixInverse 'inverse'" in run_nnx("convert", case.model, tmp_path / "out.onnx", status=1)


def test_tensor_lists_with_varying_shapes_are_rejected(tmp_path):
    source = "a = x(4)\ntf.while_loop(lambda i, t: i < 3, lambda i, t: (i + 1, t.write(i, a[: i + 1])), (0, tf.TensorArray('float32', 3, infer_shape=False)))[1].read(1)"
    case = make_graph_case(tmp_path, source)
    assert "may differ in shape" in run_nnx(
        "convert", case.model, tmp_path / "out.onnx", *make_port_name_options(case), status=1
    )


def test_random_ops_are_not_folded_or_merged(tmp_path):
    source = """
        sample = lambda: tf.random.uniform([4000])
        [sample() - sample(), tf.random.normal([4000]), tf.while_loop(lambda i, a: i < 2, lambda i, a: (i + 1, sample() - a), (0, tf.zeros(4000)))[1]]
        """
    model = make_graph_case(tmp_path, source).model
    assert "not the same values" in run_nnx("convert", model, tmp_path / "out.onnx")
    assert list_op_types(tmp_path / "out.onnx").count("Loop") == 1
    run_nnx("convert", model, tmp_path / "out.pb")
    run_nnx("run", model, "--save", tmp_path / "run.npz")
    for results in (
        run_onnx_runtime(tmp_path / "out.onnx", {}),
        run_graph(tmp_path / "out.pb", {}),
        np.load(tmp_path / "run.npz"),
    ):
        np.testing.assert_allclose(
            [(y.mean(), y.var()) for y in results.values()], [(0, 1 / 6), (0, 1), (0, 1 / 6)], 0.15, 0.08
        )
    assert "RandomUniform" in run_nnx("convert", model, tmp_path / "out.nnef", status=1)


def test_ports_keep_any_name_and_their_order(tmp_path):
    feeds = {"input.1": make_random_tensor(2, 3), "A b:0": make_random_tensor(3), "unused": make_random_tensor(1)}
    case = make_onnx_case(tmp_path, '"/z/out" = Sub("input.1", "A b:0") "0" = Neg("/z/out")', feeds, ["/z/out", "0"])
    check_targets(case, ("saved_model", "saved_model+onnx", "tensorflow", "tensorflow+onnx"))
    assert list_port_names(tmp_path / "out.saved_model") == [list(feeds), ["/z/out", "0"]]


TRAIN_SCRIPT = """
    m = tf.saved_model.load(directory + '/out.saved_model')
    serve, image = m.signatures['serving_default'], w(2, 3, 6, 6)
    loss = lambda: tf.reduce_sum(serve(x=image)['y'] ** 2)
    with tf.GradientTape() as tape:
        before = loss()
    gradients = [tf.convert_to_tensor(gradient) for gradient in tape.gradient(before, serve.trainable_variables)]
    for variable, gradient in zip(serve.trainable_variables, gradients):
        variable.assign_sub(gradient * 1e-4)
    tf.saved_model.save(m, directory + '/tuned', m.signatures)
    [list(v.shape) for v in serve.trainable_variables], [tf.norm(gradient) for gradient in gradients], before, loss(), image, serve(x=image)['y']
    """


def test_one_gradient_step_changes_trainable_weights(tmp_path):
    body = """
        c = Conv<pads=[1,1,1,1]>(x, w, b) r = Relu(c) d = Conv<group=4>(r, dw) p = GlobalAveragePool(d) f = Flatten(p)
        y = Loop<body = g (int64 i, bool condition, float[N,4] a) => (bool next_condition, float[N,4] next) { next_condition = Identity(condition) t = MatMul(a, m) next = Tanh(t) }>(n, "", f)
        """
    weights = {
        "w": make_random_tensor(4, 3, 3, 3) / 9,
        "b": make_random_tensor(4),
        "dw": make_random_tensor(4, 1, 3, 3) / 3,
        "m": make_random_tensor(4, 4),
        "n": np.array(2),
    }
    case = make_onnx_case(tmp_path, body, {"x": make_random_tensor(2, 3, 6, 6)}, weights=weights)
    check_targets(case, ("saved_model", "saved_model+onnx"), ["--trainable"])
    shapes, gradient_norms, before, after, image, tuned = run_eagerly(tmp_path, TRAIN_SCRIPT)
    assert sorted(shapes) == [[3, 3, 3, 4], [3, 3, 4, 1], [4], [4, 4]]
    assert min(gradient_norms) > 0 and after < before
    check_targets(Case("tuned", tmp_path / "tuned", [({"x": image}, {"y": tuned})]), ["onnx"])
    assert "it applies to saved_model" in run_nnx("convert", case.model, tmp_path / "a.pb", "--trainable", status=2)


def test_only_saved_model_is_replaced(tmp_path):
    source = make_onnx_case(
        tmp_path, "y = MatMul(x, w)", {"x": make_random_tensor(2, 3)}, weights={"w": make_random_tensor(3, 2)}
    ).model
    output_directory = tmp_path / "out"
    contents = []
    for _ in range(2):
        run_nnx("convert", source, output_directory, "--to", "saved_model", "--trainable", "--verify")
        contents.append({path.name: path.read_bytes() for path in output_directory.rglob("*") if path.is_file()})
    assert contents[0] == contents[1] and len(contents[0]) == 3
    (output_directory / "notes.txt").write_text("mine")
    assert "'notes.txt'" in run_nnx("convert", source, output_directory, status=1)


def test_model_over_2_gb_uses_variables(tmp_path):
    """The weights are a sparse file, so only the output uses disk space."""
    row_count, byte_count = 2**19 + 8, (2**19 + 8) * 4096
    with (tmp_path / "table.bin").open("wb") as file:
        file.seek(byte_count - 4096)
        file.write(make_random_tensor(1024).tobytes())
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 17]> g (int64 x) => (float[1024] y) { y = Gather(table, x) }'
    )
    table = model.graph.initializer.add(
        name="table", data_type=onnx.TensorProto.FLOAT, dims=[row_count, 1024], data_location=onnx.TensorProto.EXTERNAL
    )
    table.external_data.add(key="location", value="table.bin")
    onnx.save(model, tmp_path / "source.onnx")
    assert "--to saved_model" in run_nnx("convert", tmp_path / "source.onnx", tmp_path / "out.pb", status=1)
    check_targets(
        Case("source", tmp_path / "source.onnx", [({"x": np.array(row_count - 1)}, {"y": make_random_tensor(1024)})]),
        ["saved_model"],
    )
    (tmp_path / "out.saved_model/variables/variables.data-00000-of-00001").unlink()

"""inspect --draw, and the generated table of ops."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx

from .support import make_onnx_case, make_random_tensor, run_nnx

SPECIAL_NAME = 'a"b\\N<i>&lt;\n];x->y'


def write_model_with_special_name(directory):
    body = "c = Conv(x, w) y = If(k) <then_branch = t () => (float[1,2,2,2] p) { p = Relu(c) }, else_branch = e () => (float[1,2,2,2] q) { q = Neg(c) }>"
    case = make_onnx_case(
        directory,
        body,
        {"x": make_random_tensor(1, 3, 4, 4), "k": np.array(True)},
        weights={"w": make_random_tensor(2, 3, 3, 3)},
    )
    model = onnx.load(case.model)
    model.graph.node[0].name = SPECIAL_NAME
    onnx.save(model, case.model)
    return case.model


def test_drawing_has_ops_subgraphs_types_and_escaped_names(tmp_path):
    run_nnx("inspect", write_model_with_special_name(tmp_path), "--draw", tmp_path / "graph.svg")
    texts = [
        item.text.strip() for item in ElementTree.parse(tmp_path / "graph.svg").iter("{http://www.w3.org/2000/svg}text")
    ]
    assert {"x", "y", "conv", "relu", "neg", "f32[1,2,2,2]", SPECIAL_NAME.replace("\n", "\\x0a")} <= set(texts)


def test_dot_file_is_written_without_graphviz(tmp_path):
    arguments = ["inspect", write_model_with_special_name(tmp_path), "--draw", tmp_path / "graph.svg"]
    assert "not installed" in run_nnx(*arguments, env={"PATH": str(tmp_path)})
    assert (tmp_path / "graph.dot").read_text().startswith("digraph")
    assert not (tmp_path / "graph.svg").exists()
    assert "exists" in run_nnx(*arguments, env={"PATH": str(tmp_path)}, status=1)


def test_table_of_ops_is_current():
    assert (Path(__file__).parents[2] / "docs" / "ops.md").read_text() == run_nnx("ops", "--markdown")

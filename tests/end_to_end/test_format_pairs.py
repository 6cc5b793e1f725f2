"""Converts a small CNN between every pair of formats, and checks it in the target's runtime."""

import dataclasses
import itertools
import re

import pytest

from ..conformance.caffe_runtimes import is_runtime_missing
from .support import check_targets, make_onnx_case, make_random_tensor, run_nnx

FILES = {
    "onnx": "model.onnx",
    "nnef": "model.nnef",
    "tflite": "model.tflite",
    "tensorflow": "model.pb",
    "saved_model": "model.saved_model",
    "caffe": "model.prototxt",
    "caffe2": "model.caffe2",
    "openvino": "model.xml",
}

# Height and width differ and the padding is not SAME, so that a layout or padding bug changes the output.
CNN = """
    c = Conv<strides=[2,2], pads=[1,1,1,1]>(x, filter, bias)
    n = BatchNormalization(c, scale, shift, mean, variance)
    r = Relu(n)
    d = Conv<group=4, pads=[1,1,1,1]>(r, depthwise)
    s = Add(d, r)
    m = MaxPool<kernel_shape=[2,2], strides=[2,2]>(s)
    a = AveragePool<kernel_shape=[2,2], strides=[2,2]>(r)
    j = Concat<axis=1>(m, a)
    f = Flatten(j)
    g = Gemm<transB=1>(f, dense, offset)
    y = Softmax<axis=1>(g)
"""
WEIGHTS = {
    "filter": make_random_tensor(4, 3, 3, 3) / 3,
    **{name: make_random_tensor(4, seed=seed) for seed, name in enumerate(["bias", "scale", "shift", "mean"])},
    "variance": abs(make_random_tensor(4, seed=4)) + 1,
    "depthwise": make_random_tensor(4, 1, 3, 3) / 3,
    "dense": make_random_tensor(5, 48) / 8,
    "offset": make_random_tensor(5),
}


def test_every_format_is_listed(tmp_path):
    names = re.search(r"the formats are (.*)", run_nnx("inspect", tmp_path / "model", "--from", "none", status=2))[1]
    assert set(names.split(", ")) == {*FILES, "pytorch"}


@pytest.mark.parametrize(("source", "target"), list(itertools.product(FILES, repeat=2)))
def test_pair(tmp_path, source, target):
    if is_runtime_missing(target):
        pytest.skip(f"{target} is not installed")
    case = make_onnx_case(tmp_path, CNN, {"x": make_random_tensor(2, 3, 8, 12)}, weights=WEIGHTS)
    run_nnx("convert", case.model, tmp_path / FILES[source], "--to", source)
    check_targets(dataclasses.replace(case, model=tmp_path / FILES[source]), [target])

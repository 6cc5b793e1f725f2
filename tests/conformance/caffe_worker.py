"""Runs models for `caffe_runtimes`, in the Python of Caffe's or Caffe2's own environment, which is as old as 3.6.

Each line of input is a request. It runs in a child process, since Caffe aborts on a model that it rejects.
"""

import importlib
import json
import os
import sys
import traceback
from pathlib import Path
from typing import Any

import numpy as np


def run_caffe(model: Path, feeds: "dict[str, Any]", train: bool, call_count: int) -> "dict[str, Any]":
    """The outputs of the last call. With `train`, the layers get random weights, which are saved beside the model."""
    import caffe

    weights = str(model.with_suffix(".caffemodel"))
    net = caffe.Net(str(model), caffe.TEST)
    if train:
        random = np.random.RandomState(0)
        for name, blobs in net.params.items():
            low = 0.5 if net.layer_dict[name].type == "BatchNorm" else -1
            for blob in blobs:
                blob.data[...] = random.uniform(low, 1, blob.data.shape)
        net.save(weights)
    elif Path(weights).exists():
        net.copy_from(weights)
    if net.layers[0].type == "MemoryData":
        (images,) = feeds.values()
        net.set_input_arrays(images, np.zeros(len(images), np.float32))
    elif [name for name in net.inputs if f"{name}_next" not in net.outputs] != list(feeds):
        raise ValueError(f"the inputs are {net.inputs}, not {list(feeds)}")
    for name, array in feeds.items():
        if net.blobs[name].data.shape != array.shape or array.dtype != np.float32:
            raise ValueError(f"{name} has the shape {net.blobs[name].data.shape}")
        net.blobs[name].data[...] = array
    for _ in range(call_count):
        net.forward()
    return {name: net.blobs[name].data for name in net.outputs}


def run_caffe2(model: Path, feeds: "dict[str, Any]") -> "dict[str, Any]":
    from caffe2.proto import caffe2_pb2
    from caffe2.python import workspace
    from google.protobuf import text_format

    def load_net(stem: str) -> Any:
        if (model / f"{stem}.pb").exists():
            return caffe2_pb2.NetDef.FromString((model / f"{stem}.pb").read_bytes())
        return text_format.Parse((model / f"{stem}.pbtxt").read_text(), caffe2_pb2.NetDef())

    description = json.loads((model / "value_info.json").read_text(encoding="utf-8"))
    declared = [(name, tuple(shape)) for name, (_, shape) in description.items()]
    if declared != [(name, array.shape) for name, array in feeds.items()]:
        raise ValueError(f"the inputs are {declared}")
    workspace.RunNetOnce(load_net("init_net"))
    for name, array in feeds.items():
        workspace.FeedBlob(name, array)
    predict = load_net("predict_net")
    workspace.RunNetOnce(predict)
    return {name: workspace.FetchBlob(name) for name in predict.external_output}


def handle_request(framework: str, model: str, temporary_directory: str, train: bool, call_count: int) -> None:
    with np.load(Path(temporary_directory) / "feeds.npz") as archive:
        feeds = {str(name): archive[f"arr_{index}"] for index, name in enumerate(archive["names"])}
    results = (
        run_caffe(Path(model), feeds, train, call_count) if framework == "caffe" else run_caffe2(Path(model), feeds)
    )
    np.savez(Path(temporary_directory) / "results.npz", *results.values(), names=np.array(list(results), str))


def serve_requests(framework: str) -> None:
    importlib.import_module("caffe" if framework == "caffe" else "caffe2.python.workspace")
    for line in sys.stdin:
        request = json.loads(line)
        child = os.fork()
        if child == 0:
            log = os.open(Path(request["temporary_directory"]) / "log", os.O_WRONLY | os.O_CREAT)
            os.dup2(log, 1)
            os.dup2(log, 2)
            try:
                handle_request(framework, **request)
            except Exception:
                traceback.print_exc(limit=0)
                os._exit(1)
            os._exit(0)
        print(os.waitpid(child, 0)[1], flush=True)


if __name__ == "__main__":
    serve_requests(sys.argv[1])

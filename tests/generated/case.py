"""The part of a generated graph between some inputs and outputs, as an ONNX model with its expected results."""

import json
from dataclasses import dataclass, replace

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .graph import CALL_COUNT


@dataclass(frozen=True)
class GeneratedCase:
    opset: int
    outputs: tuple
    cuts: frozenset = frozenset()
    """Computed tensors that are fed as inputs."""
    calls: tuple = tuple(range(CALL_COUNT))
    is_static: bool = False
    """Whether the inputs are declared with the sizes of the only call."""

    def list_tensors(self):
        """Producers come first."""
        visited = {}

        def visit(x):
            if x not in visited:
                for operand in () if x in self.cuts else x.operands:
                    visit(operand)
                visited[x] = None

        for output in self.outputs:
            visit(output)
        return list(visited)

    def list_inputs(self):
        return [x for x in self.list_tensors() if x in self.cuts or not (x.node or x.is_constant)]

    def list_computed(self):
        return [x for x in self.list_tensors() if x.node and x not in self.cuts]

    def get_feeds(self):
        return [{x.name: x.values[call] for x in self.list_inputs()} for call in self.calls]

    def make_model(self):
        def make_value_info(x, shape):
            return helper.make_tensor_value_info(x.name, helper.np_dtype_to_tensor_dtype(x.dtype), shape)

        def get_declared_shape(x):
            if self.is_static:
                return x.values[self.calls[0]].shape
            return [size if isinstance(size, int) else "n" + "_".join(map(str, size)) for size in x.shape]

        graph = helper.make_graph(
            list({x.node.output[0]: x.node for x in self.list_computed()}.values()),
            "generated",
            [make_value_info(x, get_declared_shape(x)) for x in self.list_inputs()],
            [make_value_info(x, [None] * x.rank) for x in self.outputs],
            [numpy_helper.from_array(x.values[0], x.name) for x in self.list_tensors() if x.is_constant],
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)

    def list_reductions(self):
        """Smaller cases, the most promising first."""
        computed = [x for x in self.list_computed() if not x.is_internal]
        if len(computed) > 1:
            yield from (replace(self, outputs=(x,)) for x in computed if (x,) != self.outputs)
        if len(self.outputs) > 2:
            yield from (replace(self, outputs=tuple(y for y in self.outputs if y is not x)) for x in self.outputs)
        for x in reversed(computed):
            if x not in self.outputs and len(x.node.output) == 1:
                yield replace(self, cuts=self.cuts | {x})
        if len(self.calls) > 1:
            yield from (replace(self, calls=(call,)) for call in self.calls)
        elif not self.is_static and not all(x.is_static for x in self.list_inputs()):
            yield replace(self, is_static=True)

    def save(self, directory, target):
        """In the layout of the conformance runner's `faults` suite."""
        directory.mkdir(parents=True, exist_ok=True)
        onnx.save(self.make_model(), directory / "model.onnx")
        for call, feeds in zip(self.calls, self.get_feeds(), strict=True):
            np.savez(directory / f"inputs{call}.npz", **feeds)
            np.savez(directory / f"expected{call}.npz", **{x.name: x.values[call] for x in self.outputs})
        description = {
            "inputs": [x.name for x in self.list_inputs()],
            "outputs": [x.name for x in self.outputs],
            "tags": sorted(frozenset().union(*(x.tags for x in self.outputs))),
            "targets": [target],
        }
        (directory / "case.json").write_text(json.dumps(description))

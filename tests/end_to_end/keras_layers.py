"""Exports one Keras layer as a SavedModel. Tests call this through `call_in_tensorflow`."""

from keras import layers, tree

from ..exports.keras_models import KerasModel
from ..exports.ports import Port, make_float_port


def export_recurrent_layer(source, directory, dimensions, sample_sizes):
    """`source` is an expression in `x`, `mask`, the states `h` and `c`, and the names in `keras.layers`."""
    batch, length = dimensions
    ports = {
        "x": make_float_port(batch, length, 5),
        # The mask has gaps, and selects no step of some sequences.
        "mask": Port(dimensions, lambda random, shape: random.random(shape) < random.random((shape[0], 1)) * 1.5 - 0.3),
        "h": make_float_port(batch, 4),
        "c": make_float_port(batch, 4),
    }
    code = compile(source, "<layer>", "eval")

    def build(**inputs):
        return {f"y{index}": y for index, y in enumerate(tree.flatten(eval(code, vars(layers) | inputs)))}

    used_ports = {name: port for name, port in ports.items() if name in code.co_names}
    return KerasModel(build, used_ports, sample_sizes).export(directory)

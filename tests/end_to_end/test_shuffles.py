"""Folding of channel shuffles into convolution filters, for the targets that apply it."""

import numpy as np
import pytest

from .support import check_targets, i64, make_onnx_case, make_random_tensor, run_nnx

TARGETS = {"tflite": "out.tflite", "openvino": "out.xml"}
CHANNEL_COUNT = 12


class Network:
    """Each method adds nodes, and returns a tensor as its name and its number of channels."""

    def __init__(self):
        self.lines, self.weights = [], {}

    def add_constant(self, array):
        self.weights[name := f"c{len(self.weights)}"] = array
        return name

    def add(self, call, channel_count):
        self.lines.append(f"t{len(self.lines)} = {call}")
        return f"t{len(self.lines) - 1}", channel_count

    def add_conv(self, x, channel_count, groups=1):
        seed = len(self.weights)
        weights = self.add_constant(make_random_tensor(channel_count, x[1] // groups, 3, 3, seed=seed) / 6)
        bias = self.add_constant(make_random_tensor(channel_count, seed=seed))
        return self.add(f"Conv <group = {groups}, pads = [1, 1, 1, 1]> ({x[0]}, {weights}, {bias})", channel_count)

    def add_depthwise(self, x):
        return self.add_conv(x, x[1], x[1])

    def add_clip(self, x):
        return self.add(f"Clip ({x[0]}, , {self.add_constant(np.array(0.5, np.float32))})", x[1])

    def add_concat(self, *parts):
        return self.add(f"Concat <axis = 1> ({', '.join(name for name, _ in parts)})", sum(size for _, size in parts))

    def add_slice(self, x, start, end, step=1):
        bounds = ", ".join(self.add_constant(i64([number])) for number in (start, end, 1, step))
        return self.add(f"Slice ({x[0]}, {bounds})", len(range(x[1])[start:end:step]))

    def add_split(self, x, first):
        names = f"t{len(self.lines)}", f"u{len(self.lines)}"
        self.lines.append(
            f"{', '.join(names)} = Split <axis = 1> ({x[0]}, {self.add_constant(i64([first, x[1] - first]))})"
        )
        return (names[0], first), (names[1], x[1] - first)

    def add_rearrangement(self, x, sizes, permutation):
        reshaped, _ = self.add(f"Reshape ({x[0]}, {self.add_constant(i64(sizes))})", 0)
        transposed, _ = self.add(f"Transpose <perm = {permutation}> ({reshaped})", 0)
        return self.add(f"Reshape ({transposed}, {self.add_constant(i64([-1, x[1], 4, 3]))})", x[1])

    def add_shuffle(self, x, groups=2):
        return self.add_rearrangement(x, [-1, groups, x[1] // groups, 4, 3], [0, 2, 1, 3, 4])

    def add_block(self, x):
        bypass, branch = self.add_split(x, x[1] // 2)
        return self.add_shuffle(self.add_concat(bypass, self.add_conv(branch, branch[1])))


def convert_and_inspect(directory, network, results, batch=2):
    """Checks the conversion to each target, and returns the converted graphs in the text form."""
    names = [name for name, _ in results]
    shapes = {name: ["n", size, 4, 3] for name, size in [("x", CHANNEL_COUNT), *results]} if batch == "n" else None
    feeds = {"x": make_random_tensor(3 if shapes else batch, CHANNEL_COUNT, 4, 3)}
    check_targets(
        make_onnx_case(directory, " ".join(network.lines), feeds, names, weights=network.weights, shapes=shapes),
        TARGETS,
    )
    return [run_nnx("inspect", directory / name, "--graph") for name in TARGETS.values()]


X = ("x", CHANNEL_COUNT)
FOLDABLE_CASES = {
    "blocks": lambda network: [network.add_conv(network.add_block(network.add_block(network.add_block(X))), 4)],
    "slices": lambda network: [
        network.add_conv(network.add_slice(s, *ends), 2)
        for s in [network.add_shuffle(X, 3)]
        for ends in ((1, 5), (-7, 99))
    ],
    "single channels": lambda network: [
        network.add_conv(network.add_clip(network.add_depthwise(s)), 2) for s in [network.add_shuffle(X, 4)] * 2
    ],
    "a channel twice": lambda network: [
        network.add_conv(network.add_concat(s, X, network.add_slice(s, 2, 4)), 3) for s in [network.add_shuffle(X)]
    ],
    "many runs": lambda network: [
        network.add_conv(network.add_shuffle(network.add_concat(*(network.add_conv(X, 1) for _ in range(10)))), 2)
    ],
    "three factors": lambda network: [
        network.add_conv(network.add_rearrangement(X, [-1, 2, 3, 2, 12], [0, 3, 1, 2, 4]), 3)
    ],
}
UNFOLDABLE_CASES = {
    "an output": lambda network: [s := network.add_shuffle(X), network.add_conv(s, 3)],
    "groups": lambda network: [network.add_conv(network.add_shuffle(X), 6, 3)],
    "two filters a channel": lambda network: [network.add_conv(network.add_conv(network.add_shuffle(X), 24, 12), 2)],
    "a sum": lambda network: [network.add_conv(network.add(f"Add ({network.add_shuffle(X)[0]}, x)", CHANNEL_COUNT), 2)],
    "a factor for each channel": lambda network: [
        network.add_conv(
            network.add(
                f"Mul ({network.add_shuffle(X)[0]}, {network.add_constant(make_random_tensor(CHANNEL_COUNT, 1, 1))})",
                CHANNEL_COUNT,
            ),
            2,
        )
    ],
    "strided slice": lambda network: [network.add_conv(network.add_slice(network.add_shuffle(X), 11, 0, -1), 2)],
    "spatial transpose": lambda network: [
        network.add_conv(network.add_rearrangement(X, [-1, 2, 6, 4, 3], [0, 2, 1, 4, 3]), 2)
    ],
    "too many runs": lambda network: [
        network.add_conv(network.add_shuffle(network.add_concat(*(network.add_conv(X, 1) for _ in range(12)))), 2)
    ],
}


def has_shuffle(text):
    """Layout transposes have rank 4 and known permutations, so any other transpose is a channel shuffle."""
    transposes = [line for line in text.splitlines() if "= transpose(" in line]
    return any(line.split("order=[")[1].split("]")[0] not in ("0,3,1,2", "0,2,3,1", "3,0,1,2") for line in transposes)


@pytest.mark.parametrize("batch", [1, 2, "n"])
@pytest.mark.parametrize("name", FOLDABLE_CASES)
def test_shuffles_are_folded_into_filters(tmp_path, name, batch):
    network = Network()
    assert not any(map(has_shuffle, convert_and_inspect(tmp_path, network, FOLDABLE_CASES[name](network), batch)))


@pytest.mark.parametrize("name", UNFOLDABLE_CASES)
def test_unfoldable_shuffles_are_preserved(tmp_path, name):
    network = Network()
    assert all(map(has_shuffle, convert_and_inspect(tmp_path, network, UNFOLDABLE_CASES[name](network))))


def test_axes_after_dynamic_dimension_are_not_channels(tmp_path):
    body = "a = Reshape (x, apart) m = Transpose <perm = [0, 1, 3, 2]> (a) s = Shape (x) b = Reshape (m, s) y = Conv (b, w)"
    weights = {"apart": i64([1, -1, 2, 3]), "w": make_random_tensor(2, 6, 1)}
    shapes = {"x": [1, 6, "length"], "y": [1, 2, "length"]}
    check_targets(
        make_onnx_case(tmp_path, body, {"x": make_random_tensor(1, 6, 5)}, weights=weights, shapes=shapes), TARGETS
    )


@pytest.mark.parametrize("seed", range(20))
def test_random_channel_maps(tmp_path, seed):
    random, network, tensors = np.random.default_rng(seed), Network(), [X]

    def choose_recent_tensor():
        return tensors[-random.integers(1, min(len(tensors), 3) + 1)]

    for _ in range(12):
        x = choose_recent_tensor()
        groups = [count for count in (2, 3, 4) if x[1] % count == 0]
        match random.integers(8):
            case 0 | 1 | 2 if groups:
                tensors.append(network.add_shuffle(x, random.choice(groups)))
            case 3 if x[1] > 1:
                tensors.extend(network.add_split(x, random.integers(1, x[1])))
            case 4:
                tensors.append(network.add_concat(x, choose_recent_tensor()))
            case 5:
                tensors.append(network.add_clip(network.add_depthwise(x)))
            case _:
                tensors.append(network.add_concat(x, network.add_conv(x, 6 - x[1] % 6)))
    convert_and_inspect(tmp_path, network, [network.add_conv(x, 2) for x in tensors[-2:]])

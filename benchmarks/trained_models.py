"""Trained float models as ONNX files, with real inputs. They are downloaded from huggingface.co on first use."""

import importlib.resources
import shutil
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from PIL import Image

from tests.conformance.cases import Array, Arrays

SAMPLE_COUNT = 48
IMAGE_SIZE = 224
TOKEN_COUNT = 128
PHOTOGRAPHS = ["astronaut.png", "chelsea.png", "coffee.png", "ihc.png", "motorcycle_left.png", "rocket.jpg"]


@dataclass(frozen=True)
class TrainedModel:
    repository: str
    takes_text: bool = False
    is_transformer: bool = True


MODELS = {
    "resnet18": TrainedModel("timm/resnet18.a1_in1k", is_transformer=False),
    "minilm": TrainedModel("sentence-transformers/all-MiniLM-L6-v2", takes_text=True),
    "resnet50": TrainedModel("timm/resnet50.a1_in1k", is_transformer=False),
    "dinov2-small": TrainedModel("facebook/dinov2-small"),
    "e5-small-v2": TrainedModel("intfloat/e5-small-v2", takes_text=True),
    "distilbert": TrainedModel("distilbert/distilbert-base-uncased", takes_text=True),
}


def crop_photographs(count: int) -> Array:
    """Returns random crops of scikit-image's photographs, normalized as for ImageNet, as [count, 1, 3, H, W]."""
    random = np.random.default_rng(0)
    crops = []
    for index in range(count):
        with (importlib.resources.files("skimage") / "data" / PHOTOGRAPHS[index % len(PHOTOGRAPHS)]).open("rb") as file:
            image = Image.open(file).convert("RGB")
        size = int(min(image.size) * random.uniform(0.4, 1))
        left, top = (int(random.integers(0, extent - size + 1)) for extent in image.size)
        crops.append(np.asarray(image.resize((IMAGE_SIZE, IMAGE_SIZE), box=(left, top, left + size, top + size))))
    normalized = (np.array(crops) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return np.ascontiguousarray(normalized.transpose(0, 3, 1, 2)[:, None], np.float32)


def tokenize_manual(repository: str, count: int) -> Arrays:
    """Returns disjoint passages of Python's manual, each array as [count, 1, tokens]."""
    import transformers

    words = " ".join(dict.fromkeys(topics.values())).split()
    starts = np.random.default_rng(0).permutation(len(words) // TOKEN_COUNT)[:count] * TOKEN_COUNT
    passages = [" ".join(words[start : start + TOKEN_COUNT]) for start in starts]
    tokens = transformers.AutoTokenizer.from_pretrained(repository)(passages, truncation=True, max_length=TOKEN_COUNT)
    return {name: np.array(tokens[name], np.int64)[:, None] for name in ("input_ids", "attention_mask")}


def export_model(model: TrainedModel, feeds: Arrays, path: Path) -> None:
    import timm
    import torch
    import transformers

    class Encoder(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.encoder = transformers.AutoModel.from_pretrained(model.repository, attn_implementation="eager")

        def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
            hidden_state: torch.Tensor = self.encoder(*inputs).last_hidden_state
            return hidden_state

    module = Encoder() if model.is_transformer else timm.create_model(f"hf_hub:{model.repository}", pretrained=True)
    inputs = tuple(torch.from_numpy(array) for array in feeds.values())
    torch.onnx.export(module.eval(), inputs, path, input_names=list(feeds), opset_version=20, external_data=False)


def prepare_model(name: str, root: Path) -> Path:
    """Returns a directory with float.onnx, calibration.npz and evaluation.npz. The two sets of samples are disjoint."""
    directory, model = root / name, MODELS[name]
    if (directory / "float.onnx").exists():
        return directory
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    count = 2 * SAMPLE_COUNT
    samples = tokenize_manual(model.repository, count) if model.takes_text else {"image": crop_photographs(count)}
    for file, part in (("calibration.npz", slice(SAMPLE_COUNT)), ("evaluation.npz", slice(SAMPLE_COUNT, None))):
        np.savez(directory / file, allow_pickle=False, **{port: array[part] for port, array in samples.items()})
    export_model(model, {port: array[0] for port, array in samples.items()}, directory / "float.onnx")
    return directory


def load_samples(path: Path) -> list[Arrays]:
    arrays = dict(np.load(path))
    return [dict(zip(arrays, sample, strict=True)) for sample in zip(*arrays.values(), strict=True)]

"""Builds a Llama-style language model with a key-value cache as ONNX, from its published weights."""

import json
from pathlib import Path
from pydoc_data.topics import topics

import ml_dtypes
import numpy as np
import onnx
import safetensors
from huggingface_hub import snapshot_download
from onnx import numpy_helper
from tokenizers import Tokenizer

from tests.conformance.cases import Array, Arrays

MAX_LENGTH = 512
PROLOGUE = """
    h0 = Gather(embed_tokens, input_ids)
    cos = Gather(cosines, position_ids)
    sin = Gather(sines, position_ids)
"""
LAYER = """
    n@ = RMSNormalization<epsilon={epsilon}>(h@, input_layernorm@)
    q@ = MatMul(n@, q_proj@)
    k@ = MatMul(n@, k_proj@)
    v@ = MatMul(n@, v_proj@)
    rq@ = RotaryEmbedding<num_heads={query_heads}>(q@, cos, sin)
    rk@ = RotaryEmbedding<num_heads={key_heads}>(k@, cos, sin)
    a@, present_key@, present_value@ = Attention<is_causal=1, q_num_heads={query_heads}, kv_num_heads={key_heads}>(
        rq@, rk@, v@, "", past_key@, past_value@)
    o@ = MatMul(a@, o_proj@)
    s@ = Add(h@, o@)
    m@ = RMSNormalization<epsilon={epsilon}>(s@, post_attention_layernorm@)
    g@ = MatMul(m@, gate_proj@)
    u@ = MatMul(m@, up_proj@)
    e@ = Sigmoid(g@)
    f@ = Mul(g@, e@)
    p@ = Mul(f@, u@)
    d@ = MatMul(p@, down_proj@)
    h{next} = Add(s@, d@)
"""
EPILOGUE = """
    last = RMSNormalization<epsilon={epsilon}>(h{count}, norm)
    logits = MatMul(last, head)
"""


class LanguageModel:
    def __init__(self, name: str) -> None:
        self.directory = Path(snapshot_download(name, allow_patterns=["*.json", "*.safetensors"], max_workers=1))
        self.config = json.loads((self.directory / "config.json").read_text())
        self.head_size = self.config["hidden_size"] // self.config["num_attention_heads"]
        self.cache_names = [
            f"{kind}{layer}" for layer in range(self.config["num_hidden_layers"]) for kind in ("key", "value")
        ]

    def get_float_size(self) -> int:
        """The bytes of the distinct weights as float32. They are published as bfloat16."""
        return 2 * (self.directory / "model.safetensors").stat().st_size

    def load_weights(self) -> Arrays:
        """Layers get the layout [inputs, outputs] and a name that ends in their index."""
        weights = {}
        for key, entry in safetensors.deserialize((self.directory / "model.safetensors").read_bytes()):
            array = np.frombuffer(entry["data"], ml_dtypes.bfloat16).astype(np.float32).reshape(entry["shape"])
            parts = key.split(".")
            is_layer = parts[1] == "layers"
            weights[parts[-2] + (parts[2] if is_layer else "")] = array.T if is_layer else array
        frequencies = self.config["rope_theta"] ** -np.linspace(0, 1, self.head_size // 2, endpoint=False)
        angles = np.outer(np.arange(MAX_LENGTH), frequencies)
        return dict(sorted(weights.items())) | {
            "head": weights["embed_tokens"].T,  # exporters store the tied output layer as a transposed copy
            "cosines": np.cos(angles).astype(np.float32),
            "sines": np.sin(angles).astype(np.float32),
        }

    def save_onnx(self, path: Path) -> None:
        count, key_heads = self.config["num_hidden_layers"], self.config["num_key_value_heads"]
        fields = {
            "epsilon": self.config["rms_norm_eps"],
            "query_heads": self.config["num_attention_heads"],
            "key_heads": key_heads,
            "count": count,
        }
        layers = [LAYER.format(next=index + 1, **fields).replace("@", str(index)) for index in range(count)]
        inputs = ["int64[batch, length] input_ids", "int64[batch, length] position_ids"]
        outputs = [f"float[batch, length, {self.config['vocab_size']}] logits"]
        for name in self.cache_names:
            inputs.append(f"float[batch, {key_heads}, past, {self.head_size}] past_{name}")
            outputs.append(f"float[batch, {key_heads}, total, {self.head_size}] present_{name}")
        model = onnx.parser.parse_model(
            f'<ir_version: 11, opset_import: ["": 23]> llama ({", ".join(inputs)}) => ({", ".join(outputs)}) '
            f"{{ {PROLOGUE} {''.join(layers)} {EPILOGUE.format(**fields)} }}"
        )
        for index, node in enumerate(model.graph.node):
            node.name = f"{node.op_type}_{index}"
        model.graph.initializer.extend(
            numpy_helper.from_array(array, name) for name, array in self.load_weights().items()
        )
        onnx.save(model, path)

    def load_token_sequences(self, count: int, length: int, seed: int) -> Array:
        """Passages of Python's manual. Even and odd seeds draw from disjoint topics."""
        tokenizer = Tokenizer.from_file(str(self.directory / "tokenizer.json"))
        texts = sorted(topics.items())
        half = len(texts) // 2
        tokens = tokenizer.encode("\n".join(text for _, text in (texts[half:] if seed % 2 else texts[:half]))).ids
        passages = np.array(tokens[: len(tokens) // length * length], np.int64).reshape(-1, length)
        return np.random.default_rng(seed).permutation(passages)[:count]

    def make_prompt_feeds(self, tokens: Array) -> Arrays:
        """The inputs for a batch of token sequences, with an empty cache."""
        empty = np.zeros((len(tokens), self.config["num_key_value_heads"], 0, self.head_size), np.float32)
        positions = np.tile(np.arange(tokens.shape[1]), (len(tokens), 1))
        return {"input_ids": tokens, "position_ids": positions} | {f"past_{name}": empty for name in self.cache_names}

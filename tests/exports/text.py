"""Transformers for text: decoders with a key-value cache, encoders and encoder-decoders."""

from typing import Any

import torch
import transformers

from .ports import VOCABULARY_SIZE, make_float_port, make_mask_port, make_token_port
from .torch_export import Tensors, TorchModel

HIDDEN_SIZE = 32
HEAD_COUNT = 4
HEAD_SIZE = HIDDEN_SIZE // HEAD_COUNT
ENCODER_SIZES = [{"batch": 2, "length": 7, "target_length": 4}, {"batch": 3, "length": 19, "target_length": 1}]
DECODER_SIZES = [
    {"batch": 2, "length": 5, "past": 3, "total": 8},
    {"batch": 1, "length": 1, "past": 11, "total": 12},
    # The prompt: the cache is empty, and a padding token attends to nothing.
    {"batch": 3, "length": 9, "past": 0, "total": 9},
]


def make_network(auto_class: Any, model_type: str, attention: str, **config: Any) -> Any:
    """`attention` is "sdpa" or "eager". `config` overrides the sizes of a network with one small layer."""
    sizes = {
        "vocab_size": VOCABULARY_SIZE,
        "hidden_size": HIDDEN_SIZE,
        "intermediate_size": 48,
        "num_attention_heads": HEAD_COUNT,
        "num_hidden_layers": 1,
        "pad_token_id": 0,
        "bos_token_id": 1,
        "eos_token_id": 2,
    }
    return auto_class.from_config(
        transformers.AutoConfig.for_model(model_type, **sizes | config), attn_implementation=attention
    )


def make_decoder(model_type: str, attention: str, **config: Any) -> TorchModel:
    network = make_network(transformers.AutoModelForCausalLM, model_type, attention, **config)
    layers = range(network.config.num_hidden_layers)
    cache_port = make_float_port("batch", config.get("num_key_value_heads", HEAD_COUNT), "past", HEAD_SIZE)

    def run(inputs: Tensors) -> Tensors:
        cache = transformers.DynamicCache([(inputs[f"past_key_{i}"], inputs[f"past_value_{i}"]) for i in layers])
        result = network(inputs["input_ids"], attention_mask=inputs["attention_mask"], past_key_values=cache)
        outputs = {"logits": result.logits}
        for index, (keys, values, _) in enumerate(cache):
            outputs |= {f"present_key_{index}": keys, f"present_value_{index}": values}
        return outputs

    ports = {
        "input_ids": make_token_port("batch", "length"),
        "attention_mask": make_mask_port("batch", "total", side="left"),
        **{f"past_{kind}_{index}": cache_port for index in layers for kind in ("key", "value")},
    }
    return TorchModel(network, run, ports, DECODER_SIZES)


def make_llama() -> TorchModel:
    return make_decoder("llama", "sdpa", num_key_value_heads=2, num_hidden_layers=2)


def make_mistral() -> TorchModel:
    return make_decoder("mistral", "sdpa", num_key_value_heads=1, sliding_window=4)


def make_gemma2() -> TorchModel:
    """The first layer has a sliding window, and both have a soft cap."""
    return make_decoder(
        "gemma2",
        "eager",
        num_key_value_heads=2,
        num_hidden_layers=2,
        head_dim=HEAD_SIZE,
        query_pre_attn_scalar=HEAD_SIZE,
        sliding_window=4,
        attn_logit_softcapping=2.0,
    )


def make_qwen3() -> TorchModel:
    return make_decoder("qwen3", "eager", num_key_value_heads=2, head_dim=HEAD_SIZE)


def make_gpt2() -> TorchModel:
    return make_decoder("gpt2", "eager", n_positions=64)


def make_gpt_neox() -> TorchModel:
    """The rotary embedding covers a part of each head."""
    return make_decoder("gpt_neox", "sdpa", rotary_pct=0.5)


def make_bloom() -> TorchModel:
    """The attention has an ALiBi bias, and merges the batch axis with the head axis."""
    return make_decoder("bloom", "eager")


def make_encoder(model_type: str, attention: str, **config: Any) -> TorchModel:
    network = make_network(transformers.AutoModel, model_type, attention, **config)
    ports = {"input_ids": make_token_port("batch", "length"), "attention_mask": make_mask_port("batch", "length")}
    return TorchModel(network, lambda inputs: dict(network(**inputs)), ports, ENCODER_SIZES)


def make_bert() -> TorchModel:
    return make_encoder("bert", "sdpa", num_hidden_layers=2)


def make_roberta() -> TorchModel:
    return make_encoder("roberta", "eager")


def make_modernbert() -> TorchModel:
    """The second layer has a sliding window."""
    return make_encoder("modernbert", "sdpa", num_hidden_layers=2, local_attention=4, cls_token_id=1, sep_token_id=2)


def make_deberta() -> TorchModel:
    return make_encoder("deberta-v2", "eager", relative_attention=True, position_buckets=8, pos_att_type=["p2c", "c2p"])


def make_clip_text() -> TorchModel:
    return make_encoder("clip_text_model", "sdpa")


def make_torch_encoder() -> TorchModel:
    """PyTorch's own encoder layer, whose padding mask is -inf."""
    network = torch.nn.TransformerEncoderLayer(HIDDEN_SIZE, HEAD_COUNT, 48)

    def run(inputs: Tensors) -> Tensors:
        return {"output": network(inputs["features"], src_key_padding_mask=inputs["attention_mask"] == 0)}

    ports = {
        "features": make_float_port("length", "batch", HIDDEN_SIZE),
        "attention_mask": make_mask_port("batch", "length"),
    }
    return TorchModel(network, run, ports, ENCODER_SIZES)


def make_encoder_decoder(model_type: str, attention: str, **config: Any) -> TorchModel:
    network = make_network(transformers.AutoModelForSeq2SeqLM, model_type, attention, **config)
    ports = {
        "input_ids": make_token_port("batch", "length"),
        "attention_mask": make_mask_port("batch", "length"),
        "decoder_input_ids": make_token_port("batch", "target_length"),
    }
    return TorchModel(
        network, lambda inputs: {"logits": network(**inputs, use_cache=False).logits}, ports, ENCODER_SIZES
    )


def make_t5() -> TorchModel:
    return make_encoder_decoder("t5", "eager", d_kv=HEAD_SIZE, d_ff=48, num_decoder_layers=1)


def make_bart() -> TorchModel:
    return make_encoder_decoder(
        "bart", "sdpa", decoder_layers=1, decoder_attention_heads=HEAD_COUNT, encoder_ffn_dim=48, decoder_ffn_dim=48
    )

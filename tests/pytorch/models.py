"""The models of the sweep: small seeded configurations of torchvision's, timm's and transformers' families."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch

from .capture import Function


@dataclass
class Model:
    module: torch.nn.Module
    samples: list[dict[str, torch.Tensor]]
    """The export uses the first. The second has other sizes, and is tested if the program accepts them."""
    dynamic_axes: dict[str, list[int]]


def randomize_weights(module, inputs):
    """Randomizes constant weights, and gives batch norms the statistics of data, so that every layer matters."""
    with torch.no_grad():
        for parameter in module.parameters():
            if parameter.is_floating_point() and (parameter == parameter.flatten()[:1]).all():
                parameter.add_(torch.randn_like(parameter) * 0.1)
        module.eval()
        norms = [layer for layer in module.modules() if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm)]
        for norm in norms:
            norm.train().momentum = None
        if norms:
            module(**inputs)
        for norm in norms:
            norm.eval().running_var.clamp_(min=0.1 * float(norm.running_var.mean()))
    return module


def make_image_model(network, shape):
    module = Function(lambda image, network: network(image), network=network)
    randomize_weights(module, {"image": torch.randn(4, *shape)})
    return Model(module, [{"image": torch.randn(batch, *shape)} for batch in (2, 1)], {"image": [0]})


def make_torchvision_model(name, shape=(3, 64, 64), **options):
    import torchvision

    return make_image_model(torchvision.models.get_model(name, **options), shape)


def make_torchvision_class(expression, shape, *arguments, **options):
    """For the families whose named models are all large. `expression` names the constructor."""
    import torchvision

    return make_image_model(eval(expression, vars(torchvision.models))(*arguments, **options), shape)


def make_optical_flow_model():
    import torchvision

    module = Function(
        lambda first, second, network: network(first, second, 2)[-1],
        network=torchvision.models.optical_flow.raft_small(),
    )
    return Model(module.eval(), [{"first": torch.randn(1, 3, 128, 128), "second": torch.randn(1, 3, 128, 128)}], {})


def make_detection_model(name, size):
    """The backbone and the head. torchvision's postprocessing branches on the data in Python, and does not export."""
    import torchvision

    def detect(image, network):
        return network.head(list(network.backbone(image).values()))

    network = torchvision.models.get_model(name, weights_backbone=None, num_classes=3)
    module = randomize_weights(Function(detect, network=network), {"image": torch.randn(2, 3, size, size)})
    return Model(module, [{"image": torch.randn(1, 3, size, size)}], {})


def make_timm_model(name, size=64, **options):
    import timm

    return make_image_model(timm.create_model(name, num_classes=10, **options), (3, size, size))


TEXT_CONFIG = {
    "vocab_size": 99,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "initializer_range": 0.2,
    "use_cache": False,
}


def make_text_inputs(batch, length):
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[0, -2:] = 0
    return {"input_ids": torch.randint(3, 99, (batch, length)), "attention_mask": mask}


def make_translation_inputs(batch, length):
    return make_text_inputs(batch, length) | {"decoder_input_ids": torch.randint(3, 99, (batch, length - 3))}


def make_image_inputs(batch, _length):
    return {"pixel_values": torch.randn(batch, 3, 32, 32)}


def make_audio_inputs(batch, length):
    return {"input_values": torch.randn(batch, 40 * length)}


def make_transcription_inputs(batch, length):
    return {"input_features": torch.randn(batch, 8, 20), "decoder_input_ids": torch.randint(3, 99, (batch, length))}


def make_caption_inputs(batch, length):
    return make_text_inputs(batch, length) | make_image_inputs(batch, length)


def make_transformers_model(model_type, make_inputs=make_text_inputs, head="AutoModel", **options):
    import transformers

    defaults = transformers.AutoConfig.for_model(model_type)
    settings = {name: value for name, value in TEXT_CONFIG.items() if hasattr(defaults, name)} | options
    network = getattr(transformers, head).from_config(transformers.AutoConfig.for_model(model_type, **settings))

    def call(network, **inputs):
        return {name: value for name, value in network(**inputs).items() if isinstance(value, torch.Tensor)}

    samples = [make_inputs(2, 9), make_inputs(3, 14)]
    dynamic_axes = {name: [0, 1] if tensor.ndim == 2 else [0] for name, tensor in samples[0].items()}
    return Model(randomize_weights(Function(call, network=network), samples[0]), samples, dynamic_axes)


def list_torchvision_models():
    small = {"num_classes": 10}
    models = {
        name: partial(make_torchvision_model, name, **small)
        for name in (
            "alexnet",
            "efficientnet_b0",
            "mnasnet0_5",
            "mobilenet_v2",
            "mobilenet_v3_small",
            "regnet_y_400mf",
            "resnet18",
            "shufflenet_v2_x0_5",
            "squeezenet1_1",
            "convnext_tiny",
            "vgg11_bn",
        )
    }
    # At 64 by 64, its batch statistics make it so ill-conditioned that PyTorch's f32 and f64 results differ by 15%.
    models["efficientnet_v2_s"] = partial(make_torchvision_model, "efficientnet_v2_s", (3, 160, 160), **small)
    models["googlenet"] = partial(make_torchvision_model, "googlenet", aux_logits=False, init_weights=False, **small)
    models["inception_v3"] = partial(
        make_torchvision_model,
        "inception_v3",
        (3, 80, 80),
        aux_logits=False,
        init_weights=False,
        transform_input=True,
        **small,
    )
    for name in ("deeplabv3_mobilenet_v3_large", "fcn_resnet50", "lraspp_mobilenet_v3_large"):
        models[name] = partial(make_torchvision_model, name, weights_backbone=None, **small)
    for name in ("r3d_18", "mc3_18", "r2plus1d_18"):
        models[name] = partial(make_torchvision_model, name, (3, 4, 32, 32), **small)
    for name, size in (
        ("ssdlite320_mobilenet_v3_large", 96),
        ("retinanet_resnet50_fpn", 64),
        ("fcos_resnet50_fpn", 64),
    ):
        models[name] = partial(make_detection_model, name, size)
    image = (3, 64, 64)
    swin = {"embed_dim": 16, "depths": [2, 2], "num_heads": [2, 4], **small}
    return models | {
        "densenet": partial(make_torchvision_class, "DenseNet", image, 8, (2, 2, 2), 16, **small),
        "resnext": partial(
            make_torchvision_class,
            "lambda **k: ResNet(resnet.Bottleneck, [1] * 4, **k)",
            image,
            groups=8,
            width_per_group=4,
            **small,
        ),
        "vit": partial(make_torchvision_class, "VisionTransformer", image, 64, 16, 2, 4, 32, 64, **small),
        "swin": partial(make_torchvision_class, "SwinTransformer", image, [4, 4], window_size=[5, 5], **swin),
        "swin_v2": partial(
            make_torchvision_class,
            "lambda **k: SwinTransformer(block=swin_transformer.SwinTransformerBlockV2, "
            "downsample_layer=swin_transformer.PatchMergingV2, **k)",
            image,
            patch_size=[4, 4],
            window_size=[4, 4],
            **swin,
        ),
        "swin3d": partial(
            make_torchvision_class, "video.SwinTransformer3d", (3, 8, 32, 32), [2, 4, 4], window_size=[2, 3, 3], **swin
        ),
        "maxvit": partial(make_torchvision_class, "MaxVit", image, (64, 64), 16, 4, [16, 32], [1, 1], 8, 0.0, **small),
        "mvit": partial(
            make_torchvision_class,
            "lambda: video.MViT((32, 32), 4, "
            "[video.mvit.MSBlockConfig(2, 16, 16, [3] * 3, [3] * 3, [1, 2, 2], [1, 2, 2])] * 2, "
            "True, True, True, True)",
            (3, 4, 32, 32),
        ),
        "s3d": partial(make_torchvision_class, "lambda: video.S3D().features", (3, 8, 64, 64)),
        "raft": make_optical_flow_model,
    }


def list_timm_models(table):
    return {name: partial(make_timm_model, name, **options) for name, options in table.items()}


def list_transformers_models(table):
    return {name: partial(make_transformers_model, name, **options) for name, options in table.items()}


VIT = {"img_size": 64, "depth": 2}
TIMM_MODELS = {
    "beit_base_patch16_224": VIT | {"embed_dim": 48},
    "cait_xxs24_224": VIT,
    "coatnet_nano_rw_224": {"img_size": 64},
    "convit_tiny": VIT,
    "mobileone_s0": {},
    "convnextv2_atto": {},
    "cspdarknet53": {},
    "deit_tiny_distilled_patch16_224": VIT,
    "dla34": {},
    "dpn68": {},
    "edgenext_xx_small": {},
    "efficientformer_l1": {"size": 224, "depths": (1, 1, 1, 2)},
    "efficientvit_b0": {},
    "eva02_tiny_patch14_224": {"size": 56, "img_size": 56, "depth": 2},
    "fastvit_t8": {},
    "ghostnet_050": {},
    "gmlp_ti16_224": {"img_size": 64},
    "halonet26t": {"size": 256},
    "hrnet_w18_small": {},
    "levit_128s": {"img_size": 64},
    "mixer_s16_224": {"img_size": 64},
    "mobilevit_xxs": {},
    "nf_regnet_b0": {},
    "pit_ti_224": {"img_size": 64, "depth": [1, 1, 1]},
    "poolformer_s12": {},
    "pvt_v2_b0": {},
    "repvgg_a0": {},
    "resnest14d": {},
    "tf_efficientnet_lite0": {},
    "xcit_nano_12_p16_224": VIT,
}
DECODER = {"head": "AutoModelForCausalLM"}
GROUPED = DECODER | {"num_key_value_heads": 2, "head_dim": 8}
TRANSLATION = {"make_inputs": make_translation_inputs}
BART = {
    "d_model": 32,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "encoder_attention_heads": 4,
    "decoder_attention_heads": 4,
    "encoder_ffn_dim": 48,
    "decoder_ffn_dim": 48,
}
VISION = {"make_inputs": make_image_inputs, "image_size": 32, "patch_size": 8}
AUDIO = {
    "make_inputs": make_audio_inputs,
    "conv_dim": (16, 16),
    "conv_stride": (4, 2),
    "conv_kernel": (8, 3),
    "num_conv_pos_embeddings": 8,
    "num_conv_pos_embedding_groups": 2,
}
TOWER = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 1, "num_attention_heads": 4}
TWO_TOWERS = {
    "make_inputs": make_caption_inputs,
    "text_config": TOWER | {"vocab_size": 99},
    "vision_config": TOWER | {"image_size": 32, "patch_size": 8},
}
TRANSFORMERS_MODELS = {
    "albert": {},
    "bart": TRANSLATION | BART,
    "bert": {},
    "bloom": DECODER,
    "clip": TWO_TOWERS,
    "deberta-v2": {"relative_attention": True, "position_buckets": 8, "pos_att_type": ["p2c", "c2p"]},
    "dinov2": VISION | {"image_size": 48},
    "distilbert": {"hidden_dim": 48},
    "falcon": DECODER,
    "gemma2": GROUPED | {"sliding_window": 4},
    "gpt2": DECODER,
    "gpt_neox": DECODER,
    "gptj": DECODER | {"rotary_dim": 4},
    "llama": GROUPED,
    "mixtral": GROUPED | {"num_local_experts": 4},
    "modernbert": {"local_attention": 4, "cls_token_id": 1, "sep_token_id": 2},
    "mpnet": {},
    "opt": DECODER | {"ffn_dim": 48, "word_embed_proj_dim": 16},
    "phi3": DECODER,
    "qwen3": GROUPED,
    "roberta": {},
    "segformer": {
        "make_inputs": make_image_inputs,
        "num_attention_heads": [1, 2, 5, 8],
        "depths": [1] * 4,
        "sr_ratios": [4, 2, 1, 1],
    },
    "t5": TRANSLATION | {"d_kv": 8, "d_ff": 48},
    "wav2vec2": AUDIO,
    "whisper": BART | {"make_inputs": make_transcription_inputs, "num_mel_bins": 8, "max_source_positions": 10},
}

# These were chosen after the import rules were written.
HELD_OUT_TIMM_MODELS = {
    "crossvit_tiny_240": {"size": 240},
    "davit_tiny": {"depths": (1, 1, 1, 1)},
    "focalnet_tiny_srf": {},
    "mambaout_femto": {"depths": (1, 1, 1, 1)},
    "sequencer2d_s": {"size": 56, "img_size": 56, "layers": (1, 1, 1, 1)},
    "skresnet18": {},
    "tiny_vit_5m_224": {"depths": (1, 1, 1, 1)},
    "twins_svt_small": {"depths": (2, 1, 1, 1)},
}
ONE_LAYER = {"num_hidden_layers": 1}
HELD_OUT_TRANSFORMERS_MODELS = {
    "codegen": DECODER | ONE_LAYER | {"rotary_dim": 4},
    "cohere": GROUPED | ONE_LAYER,
    "convbert": ONE_LAYER | {"embedding_size": 32},
    "fnet": ONE_LAYER
    | {"make_inputs": lambda batch, length: {"input_ids": make_text_inputs(batch, length)["input_ids"]}},
    "gpt_bigcode": DECODER | ONE_LAYER,
    "m2m_100": TRANSLATION | BART,
    "mpt": DECODER | ONE_LAYER,
    "roformer": ONE_LAYER | {"embedding_size": 32},
    "siglip": TWO_TOWERS,
    "wavlm": AUDIO | ONE_LAYER,
    "xlm": ONE_LAYER,
    "yolos": VISION | {"image_size": (48, 64), "num_detection_tokens": 3},
}

MODELS: dict[str, Callable[[], Model]] = {
    f"{library}.{name}": make_model
    for library, models in {
        "transformers": list_transformers_models(TRANSFORMERS_MODELS),
        "timm": list_timm_models(TIMM_MODELS),
        "torchvision": list_torchvision_models(),
        "held_out": list_transformers_models(HELD_OUT_TRANSFORMERS_MODELS) | list_timm_models(HELD_OUT_TIMM_MODELS),
    }.items()
    for name, make_model in models.items()
}

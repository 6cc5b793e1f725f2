"""Networks for images: classification, segmentation, detection and diffusion."""

from typing import Any

import diffusers
import timm
import torch
import torchvision
import transformers
from diffusers.models.autoencoders import vae
from torch.nn import functional
from torchvision.models import detection

from .ports import Port, Sizes, make_float_port, make_token_port
from .torch_export import Tensors, TorchModel

IMAGE_PORT = make_float_port("batch", 3, "height", "width")
IMAGE_SIZES = [{"batch": 2, "height": 64, "width": 80}, {"batch": 1, "height": 99, "width": 70}]


def make_image_model(network: Any, sizes: list[Sizes] = IMAGE_SIZES, port: Port = IMAGE_PORT) -> TorchModel:
    def run(inputs: Tensors) -> Tensors:
        result = network(inputs["image"])
        return dict(result) if isinstance(result, dict) else {"output": result}

    return TorchModel(network, run, {"image": port}, sizes)


def make_dinov2() -> TorchModel:
    """The position embedding is interpolated to the size of the image."""
    config = transformers.Dinov2Config(
        hidden_size=32, num_hidden_layers=1, num_attention_heads=4, image_size=40, patch_size=8
    )
    return make_image_model(transformers.Dinov2Model(config))


def make_swin() -> TorchModel:
    """The second layer shifts its windows."""
    network = timm.models.SwinTransformer(32, embed_dim=16, depths=(2,), num_heads=(2,), window_size=4, num_classes=10)
    return make_image_model(network, port=make_float_port("batch", 3, 32, 32))


def make_convnext() -> TorchModel:
    return make_image_model(timm.models.ConvNeXt(depths=(1,) * 4, dims=(8, 8, 16, 16), use_grn=True, num_classes=10))


def make_efficientnet() -> TorchModel:
    return make_image_model(timm.create_model("test_efficientnet", num_classes=10))


def make_resnet() -> TorchModel:
    """The shortcuts of ResNet-D have average pools with `ceil_mode`."""
    return make_image_model(timm.create_model("test_resnet", num_classes=10))


def make_squeezenet() -> TorchModel:
    """The max pools have `ceil_mode`."""
    return make_image_model(torchvision.models.squeezenet1_1(num_classes=10))


def make_segformer() -> TorchModel:
    config = transformers.SegformerConfig(
        num_encoder_blocks=2,
        depths=[1, 1],
        sr_ratios=[4, 1],
        hidden_sizes=[8, 16],
        patch_sizes=[7, 3],
        strides=[4, 2],
        num_attention_heads=[1, 2],
        mlp_ratios=[2, 2],
        decoder_hidden_size=16,
    )
    return make_image_model(transformers.SegformerForSemanticSegmentation(config))


def make_backbone(channel_count: int) -> Any:
    make_block = torchvision.ops.Conv2dNormActivation
    return torch.nn.Sequential(make_block(3, 8, stride=2), make_block(8, channel_count, stride=2))


def make_deeplab() -> TorchModel:
    backbone = torchvision.models._utils.IntermediateLayerGetter(make_backbone(8), {"1": "out"})
    head = torchvision.models.segmentation.deeplabv3.ASPP(8, (2, 5), 16)
    return make_image_model(torchvision.models.segmentation.DeepLabV3(backbone, head))


class FlowUNet(torch.nn.Module):
    """Predicts optical flow and warps the image by it, as frame interpolation does."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = torch.nn.Conv2d(3, 8, 3, padding=1, padding_mode="replicate")
        self.middle = torch.nn.Conv2d(8, 8, 3, padding=1, padding_mode="reflect")
        self.up = torch.nn.ConvTranspose2d(8, 8, 4, stride=2, padding=1)
        self.head = torch.nn.Conv2d(16, 2, 1)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        skip = functional.instance_norm(self.stem(image)).relu()
        coarse = self.up(self.middle(functional.max_pool2d(skip, 3, ceil_mode=True)).relu())
        flow = self.head(torch.cat([skip, functional.interpolate(coarse, skip.shape[2:])], 1))
        return functional.grid_sample(image, flow.tanh().permute(0, 2, 3, 1), padding_mode="border", align_corners=True)


def make_flow_unet() -> TorchModel:
    return make_image_model(FlowUNet())


def make_detr() -> TorchModel:
    backbone = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], layer_type="basic", out_features=["stage2"]
    )
    config = transformers.DetrConfig(
        backbone_config=backbone,
        d_model=32,
        num_queries=6,
        **{
            f"{stack}_{key}": size for stack in ("encoder", "decoder") for key, size in (("layers", 1), ("ffn_dim", 48))
        },
    )
    network = transformers.DetrForObjectDetection(config)

    def run(inputs: Tensors) -> Tensors:
        result = network(inputs["image"])
        return {"logits": result.logits, "boxes": result.pred_boxes}

    return TorchModel(network, run, {"image": IMAGE_PORT}, IMAGE_SIZES)


def make_mask_rcnn() -> TorchModel:
    """The proposal network and the box and mask heads, with RoiAlign and non-maximum suppression."""
    backbone = make_backbone(8)
    backbone.out_channels = 8
    network = detection.MaskRCNN(
        backbone,
        rpn_anchor_generator=detection.rpn.AnchorGenerator(((16, 32),), ((0.5, 2.0),)),
        rpn_pre_nms_top_n_test=40,
        rpn_post_nms_top_n_test=12,
        box_roi_pool=torchvision.ops.MultiScaleRoIAlign(["0"], 3, 2),
        box_head=detection.faster_rcnn.TwoMLPHead(8 * 3 * 3, 16),
        box_predictor=detection.faster_rcnn.FastRCNNPredictor(16, 3),
        mask_roi_pool=torchvision.ops.MultiScaleRoIAlign(["0"], 4, 2),
        mask_head=detection.mask_rcnn.MaskRCNNHeads(8, (8,), 1),
        mask_predictor=detection.mask_rcnn.MaskRCNNPredictor(8, 8, 3),
        min_size=64,
        max_size=128,
    )
    ports = {"image": make_float_port(3, "height", "width")}
    return TorchModel(network, lambda inputs: network([inputs["image"]])[0], ports, IMAGE_SIZES, uses_dynamo=False)


def make_diffusion_unet() -> TorchModel:
    network = diffusers.UNet2DConditionModel(
        down_block_types=("DownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "UpBlock2D"),
        block_out_channels=(8, 16),
        layers_per_block=1,
        norm_num_groups=4,
        cross_attention_dim=12,
        attention_head_dim=2,
    )

    def run(inputs: Tensors) -> Tensors:
        return {"noise": network(inputs["latent"], inputs["timestep"], inputs["text"]).sample}

    ports = {
        "latent": make_float_port("batch", 4, "height", "width"),
        "timestep": make_token_port("batch"),
        "text": make_float_port("batch", "length", 12),
    }
    sizes = [{"batch": 2, "height": 8, "width": 12, "length": 5}, {"batch": 1, "height": 14, "width": 6, "length": 9}]
    return TorchModel(network, run, ports, sizes)


def make_vae_decoder() -> TorchModel:
    network = vae.Decoder(
        3, up_block_types=("UpDecoderBlock2D",) * 2, block_out_channels=(8, 8), layers_per_block=0, norm_num_groups=4
    )
    return make_image_model(network, [{"batch": 2, "height": 8, "width": 12}, {"batch": 1, "height": 11, "width": 5}])

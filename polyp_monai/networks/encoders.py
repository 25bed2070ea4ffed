"""Encoders: an RGB batch in [0, 1] becomes four feature maps, finest first."""

from pathlib import Path
from typing import Any

import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from polyp_monai.errors import UsageError
from polyp_monai.networks.layers import ConvNorm, resize_like
from polyp_monai.networks.positions import keep_positions_on_device
from polyp_monai.networks.weights import load_pretrained

DINOV2 = "vit_small_patch14_dinov2"
_DINOV2_NAMES = {DINOV2, f"{DINOV2}.lvd142m", "dinov2_small", "dinov2-small", "facebook/dinov2-small"}


class Encoder(nn.Module):
    """Normalises as the pretrained weights expect, and resizes to a size that the backbone can take.

    Attributes:
        backbone: the pretrained part.
        channels: the width of each of the four levels.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, backbone: Any, channels: list[int], multiple: int, fixed_size: int = 0) -> None:
        super().__init__()
        self.backbone = backbone
        self.channels = channels
        self.multiple = multiple
        self.fixed_size = fixed_size
        self.register_buffer("mean", torch.tensor(backbone.pretrained_cfg["mean"]).view(1, 3, 1, 1))
        self.register_buffer("std", torch.tensor(backbone.pretrained_cfg["std"]).view(1, 3, 1, 1))

    def conform(self, image: Tensor) -> Tensor:
        size = [(side + self.multiple - 1) // self.multiple * self.multiple for side in image.shape[-2:]]
        if self.fixed_size:
            size = [self.fixed_size, self.fixed_size]
        if size[0] != image.shape[-2] or size[1] != image.shape[-1]:
            image = F.interpolate(image, size=size, mode="bilinear", align_corners=False)
        return (image - self.mean) / self.std

    def layers(self) -> list[list[nn.Parameter]]:
        """The backbone's parameters from input to output, in groups for freezing and layer-wise rate decay."""
        return [group for child in self.backbone.children() if (group := list(child.parameters()))]


class PyramidEncoder(Encoder):
    """The last four levels of any timm model that has a feature pyramid."""

    def __init__(self, name: str, pretrained: bool | str | Path) -> None:
        if not timm.is_model(name):
            raise UsageError(f"Unknown encoder {name!r}. Use a name from timm.list_models(), such as 'pvt_v2_b2'.")
        backbone: Any = timm.create_model(name, features_only=True)
        strides = backbone.feature_info.reduction()
        if len(set(strides)) < 4:
            raise UsageError(
                f"The encoder {name!r} has strides {strides}, not a pyramid of four levels. "
                f"Of the plain transformers, only {DINOV2!r} has an adapter."
            )
        if pretrained:
            load_pretrained(backbone, name, pretrained)
        keep_positions_on_device(backbone)
        config = backbone.pretrained_cfg
        fixed_size = config["input_size"][-1] if config.get("fixed_input_size") else 0
        super().__init__(backbone, backbone.feature_info.channels()[-4:], strides[-1], fixed_size)
        self.channels_last = str(getattr(backbone, "output_fmt", "")).endswith("NHWC")

    def forward(self, image: Tensor) -> list[Tensor]:
        levels = self.backbone(self.conform(image))[-4:]
        return [level.permute(0, 3, 1, 2) if self.channels_last else level for level in levels]


class DinoEncoder(Encoder):
    """DINOv2-small as a pyramid.

    Every third block gives a level. The first two are upsampled 4 and 2 times, and a small convolutional stem
    adds to the first the edges that 14-pixel patches lose.
    """

    def __init__(self, pretrained: bool | str | Path) -> None:
        backbone: Any = timm.create_model(DINOV2)
        if pretrained:
            load_pretrained(backbone, DINOV2, pretrained, repository="facebook/dinov2-small")
        super().__init__(backbone, [32, 96, 384, 384], multiple=14)
        self.stem = nn.Sequential(ConvNorm(3, 16, stride=2), ConvNorm(16, 32, stride=2))
        self.fine = ConvNorm(384, 32, 1, relu=False)
        self.middle = ConvNorm(384, 96, 1, relu=False)

    def forward(self, image: Tensor) -> list[Tensor]:
        image = self.conform(image)
        patches = self.backbone.patch_embed.proj(image)
        batch, width, rows, columns = patches.shape
        learned = self.backbone.pos_embed[:, 1:].reshape(1, 37, 37, width).permute(0, 3, 1, 2)
        positions = F.interpolate(learned, size=[rows, columns], mode="bicubic", align_corners=False)
        class_token = (self.backbone.cls_token + self.backbone.pos_embed[:, :1]).expand(batch, -1, -1)
        tokens = torch.cat([class_token, (patches + positions).flatten(2).transpose(1, 2)], dim=1)
        taps = []
        for index, block in enumerate(self.backbone.blocks):
            tokens = block(tokens)
            if index % 3 == 2:
                tap = self.backbone.norm(tokens[:, 1:])
                taps.append(tap.reshape(batch, rows, columns, width).permute(0, 3, 1, 2))
        edges = self.stem(image)
        middle = F.interpolate(self.middle(taps[1]), scale_factor=2.0, mode="bilinear", align_corners=False)
        return [edges + resize_like(self.fine(taps[0]), edges), middle, taps[2], taps[3]]

    def layers(self) -> list[list[nn.Parameter]]:
        vit = self.backbone
        embedding = [vit.cls_token, vit.pos_embed, *vit.patch_embed.parameters()]
        return [embedding, *(list(block.parameters()) for block in vit.blocks), list(vit.norm.parameters())]


def create_encoder(name: str, pretrained: bool | str | Path) -> Encoder:
    """Build an encoder by its timm name. `pretrained` is true (the hub), false (random) or a weights file."""
    if isinstance(pretrained, str):
        pretrained = {"true": True, "false": False}.get(pretrained.lower(), pretrained)
    if name in _DINOV2_NAMES:
        return DinoEncoder(pretrained)
    return PyramidEncoder(name.removeprefix("timm/"), pretrained)

"""CFA-PVT and its ablations."""

from pathlib import Path

from polyp_monai.networks.base import PolypNetwork
from polyp_monai.networks.cfapvt.decoder import CFADecoder
from polyp_monai.networks.encoders import create_encoder


class CFAPVT(PolypNetwork):
    """CFA-PVT. See `PolypNetwork` for shapes.

    Args:
        encoder: a timm pyramid model, or `vit_small_patch14_dinov2`.
        pretrained: true (download the encoder's weights), false, or a weights file.
        bridging: false replaces stage bridging by the sum of stages 2 to 4.
        enhancement: false removes the feature enhancement module.
        adaptive: false removes the global adaptive module's context block.
        width: the decoder's width.
        presence: add a head that judges whether the frame holds a polyp.
        half_turn: outside training, average with the answer for the frame upside down, at twice the cost.
        second_look: outside training, look closer at a frame that the first look leaves in doubt.
        prompts: add a decoder for clicks and boxes, which the `prompt` recipe trains.
    """

    def __init__(
        self,
        encoder: str = "pvt_v2_b2",
        pretrained: bool | str | Path = True,
        *,
        bridging: bool = True,
        enhancement: bool = True,
        adaptive: bool = True,
        width: int = 32,
        presence: bool = False,
        half_turn: bool = False,
        second_look: bool = False,
        prompts: bool = False,
    ) -> None:
        pyramid = create_encoder(encoder, pretrained)
        decoder = CFADecoder(pyramid.channels, width, bridging, enhancement, adaptive)
        super().__init__(pyramid, decoder, presence, half_turn, second_look, prompts)
